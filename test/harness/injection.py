"""Makes one step of a server process fail, through the library in test/faults."""

import os
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Iterator

from .server import TEST_FOLDER
from .session import Session

STEPS = ("palloc", "new", "write", "interrupt")
FOLDER = TemporaryDirectory(prefix="pg_kept-inject-")


@cache
def library(name: str = "inject") -> Path:
    pg_config = os.environ.get("PG_CONFIG") or "pg_config"
    headers = subprocess.check_output([pg_config, "--includedir-server"], text=True).strip()
    built = Path(FOLDER.name) / f"{name}.so"
    built.parent.chmod(0o755)
    source = TEST_FOLDER / "faults" / f"{name}.cpp"
    includes = ["-isystem", headers, "-idirafter", str(TEST_FOLDER.parent / "control" / "compat")]
    subprocess.check_call(["c++", "-std=c++20", "-O1", "-shared", "-fPIC", *includes, "-o", built, source])
    built.chmod(0o755)
    return built


def settings() -> dict[str, object]:
    return {"shared_preload_libraries": f"pg_kept, {library()}"}


@dataclass
class Fault:
    """Once it is disarmed: how many such steps were taken, and whether one has failed."""

    steps: int = 0
    struck: bool = False


class Injector:
    """Its session is its own, and never fails."""

    def __init__(self, session: Session) -> None:
        self.session = session
        session.execute(
            """CREATE OR REPLACE FUNCTION public.fail_at(text, int8, int) RETURNS void LANGUAGE c AS %s;
               CREATE OR REPLACE FUNCTION public.disarm() RETURNS int8 LANGUAGE c AS %s""",
            *[str(library())] * 2,
        )

    @contextmanager
    def failing(self, step: str, count: int, pid: int = 0) -> Iterator[Fault]:
        """The step fails when that process, or with none the background workers, have come to it so often."""
        fault = Fault()
        self.session.execute("SELECT public.fail_at(%s, %s, %s)", step, count, pid)
        try:
            yield fault
        finally:
            left = self.session.value("SELECT public.disarm()")
            fault.steps, fault.struck = count - left, left <= 0
