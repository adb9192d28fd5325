"""What the hooks cost a statement that reads no kept view. Valgrind counts instructions, which no noise moves."""

import re
import shutil
import subprocess

from accounts import Figures, bank
from harness import Server
from harness.server import TEST_FOLDER

STATEMENTS = {
    "reads": "SELECT abalance FROM pgbench_accounts WHERE aid = {}\n",
    "writes": "UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = {}\n",
}


def instructions(server: Server, statement: str, count: int) -> int:
    valgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={server.folder}/counts"]
    single_user = [str(server.bindir / "postgres"), "--single", "-D", str(server.data), "postgres"]
    done = subprocess.run(
        [str(TEST_FOLDER / "server"), "as-server-user", *valgrind, *single_user],
        input="".join(statement.format(number) for number in range(1, count + 1)),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "ERROR" not in done.stderr, done.stderr
    return int(re.findall(r"Collected : (\d+)", done.stderr)[0])


def cost(extension: str | None) -> Figures:
    with bank(extension, [], 1) as server:
        server.stop()
        costs = {
            name: (instructions(server, statement, 1100) - instructions(server, statement, 100)) / 1000
            for name, statement in STATEMENTS.items()
        }
        server.start()
    return costs


def measure() -> Figures:
    if not shutil.which("valgrind"):
        return {}
    bare, kept = cost(None), cost("pg_kept")
    return {f"{name}, in % more instructions": 100 * (kept[name] / bare[name] - 1) for name in STATEMENTS}
