import os
import re
import shutil
import signal
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import psycopg2

from .session import Session
from .wait import wait_until

TEST_FOLDER = Path(__file__).resolve().parent.parent
CRASH = re.compile("|".join((TEST_FOLDER / "crash.patterns").read_text().splitlines()))
# By default a batch gives way to a recompute after some processor time. No test may depend on a machine's speed.
BY_THE_RULES: dict[str, object] = {"kept.recompute_when_cheaper": "off"}


def _run(*command: object, **options: Any) -> str:
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def _script_environment(pg_config: str) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"PG_CONFIG": pg_config}


def _script(pg_config: str, *arguments: object) -> str:
    return _run(TEST_FOLDER / "server", *arguments, env=_script_environment(pg_config))


@cache
def _bindir(pg_config: str) -> Path:
    return Path(_script(pg_config, "bindir").strip())


class Server:
    """A new cluster on a private socket, run from the install that `make stage` made."""

    def __init__(self, settings: dict[str, object] | None = None, pg_config: str | None = None) -> None:
        self.pg_config: str = pg_config or os.environ.get("PG_CONFIG") or "pg_config"
        self.bindir = _bindir(self.pg_config)
        self.folder = Path(tempfile.mkdtemp(prefix="pg_kept-"))
        self.data = self.folder / "data"
        self._sessions: list[Session] = []
        self._clients: list[subprocess.Popen[str]] = []
        self._killed: list[int] = []
        _script(self.pg_config, "init", self.folder)
        self.configure(BY_THE_RULES | (settings or {}))

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    @property
    def version(self) -> int:
        return int((self.data / "PG_VERSION").read_text())

    @property
    def running(self) -> bool:
        return (self.data / "postmaster.pid").exists()

    def configure(self, settings: dict[str, object]) -> None:
        """The settings take effect at the next start or reload."""
        with open(self.data / "postgresql.conf", "a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")

    def run_as_server_user(self, program: str, *arguments: object) -> str:
        return _script(self.pg_config, "as-server-user", self.bindir / program, *arguments)

    def _pg_ctl(self, *arguments: object) -> None:
        try:
            self.run_as_server_user("pg_ctl", "-D", self.data, "-l", self.folder / "log", *arguments)
        except RuntimeError as error:
            raise RuntimeError(f"{error}{self.log()[-3000:]}") from None

    def start_with_mounts(self, mounts: str) -> "Server":
        """Runs these commands first, in a mount namespace that only the server has. Needs root."""
        start = [self.bindir / "pg_ctl", "-D", self.data, "-l", self.folder / "log", "start"]
        inside = ["sh", "-c", f'{mounts} && exec "$@"', "sh", TEST_FOLDER / "server", "as-server-user", *start]
        _run("unshare", "--mount", *inside, env=_script_environment(self.pg_config))
        return self

    def start(self) -> "Server":
        self._pg_ctl("start")
        return self

    def stop(self, mode: str = "fast") -> None:
        """Mode "immediate" is a crash: the next start recovers from the WAL."""
        self._pg_ctl("-m", mode, "stop")

    def restart(self, mode: str = "fast") -> None:
        self.stop(mode)
        self.start()

    def reload(self) -> None:
        self._pg_ctl("reload")

    def promote(self) -> None:
        self._pg_ctl("promote")

    def upgrade_from(self, old: "Server") -> None:
        """Runs pg_upgrade, for which both servers must be stopped."""
        self.run_as_server_user("/usr/bin/env", "-C", self.folder, self.bindir / "pg_upgrade", "-NU", "postgres",
                                "-b", old.bindir, "-d", old.data, "-D", self.data)

    def standby(self, settings: dict[str, object] | None = None) -> "Server":
        """A started streaming standby of this server, for the caller to destroy."""
        standby = Server(pg_config=self.pg_config)
        shutil.rmtree(standby.data)
        self.run_as_server_user(
            "pg_basebackup", "-d", self.conninfo(), "-D", standby.data, "-R", "-c", "fast", "--no-sync"
        )
        standby.configure({"unix_socket_directories": standby.folder, **(settings or {})})
        return standby.start()

    def kill_process(self, pid: int) -> None:
        """Sends SIGKILL to one of this server's processes, and waits out the crash recovery."""
        known = self.value("SELECT count(*) FROM pg_stat_activity WHERE pid = %s", pid)
        assert known, f"process {pid} is not this server's"
        ready = "database system is ready to accept"
        starts = self.log().count(ready)
        self._killed.append(pid)
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: self.log().count(ready) > starts, "crash recovery")

    def disconnect(self) -> None:
        """Ends every client and session that was started through this object."""
        for client in self._clients:
            client.kill()
            client.communicate()
        for session in self._sessions:
            session.close()
        self._clients.clear()

    def destroy(self) -> None:
        self.disconnect()
        try:
            if self.running:
                self.stop("immediate")
        finally:
            shutil.rmtree(self.folder)

    def log(self) -> str:
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def crashes(self) -> list[str]:
        """The log's reports of crashes, but for those that kill_process caused."""
        caused = [f"(PID {pid}) was terminated by signal 9" for pid in self._killed]
        reports = filter(CRASH.search, self.log().splitlines())
        return [line for line in reports if not any(text in line for text in caused)]

    def conninfo(self, dbname: str = "postgres", user: str = "postgres") -> str:
        return str(psycopg2.extensions.make_dsn(host=self.folder, port=5432, dbname=dbname, user=user))

    def connect(self, dbname: str = "postgres", user: str = "postgres", **parameters: Any) -> Session:
        self._sessions.append(Session(dsn=self.conninfo(dbname, user), **parameters))
        return self._sessions[-1]

    def execute(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Runs on a connection of its own, so it works across restarts."""
        with Session(dsn=self.conninfo()) as session:
            return session.execute(sql, *parameters)

    def value(self, sql: str, *parameters: Any) -> Any:
        ((value,),) = self.execute(sql, *parameters)
        return value

    def _client_environment(self, dbname: str) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        return inherited | {"PGHOST": str(self.folder), "PGUSER": "postgres", "PGDATABASE": dbname}

    def run(self, program: str, *arguments: object, dbname: str = "postgres", **options: Any) -> str:
        """Runs a client such as pg_dump or pgbench, and returns its output. Failure raises."""
        return _run(self.bindir / program, *arguments, env=self._client_environment(dbname), **options)

    def spawn(
        self, program: str, *arguments: object, dbname: str = "postgres", piped: bool = False
    ) -> "subprocess.Popen[str]":
        """Starts a client in the background. It ends with the server at the latest."""
        client = subprocess.Popen(
            [self.bindir / program, *map(str, arguments)],
            env=self._client_environment(dbname),
            stdin=subprocess.PIPE if piped else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._clients.append(client)
        return client

    def psql(self, script: str, *arguments: object, **options: Any) -> str:
        return self.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", *arguments, input=script, **options)
