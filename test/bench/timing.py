"""Medians of interleaved runs, so that a noisy machine moves every contender alike."""

import re
import tempfile
import time
from contextlib import contextmanager
from statistics import median
from typing import Callable, Iterator, Mapping

from harness import Server, Session

SETTINGS = {"fsync": "on", "shared_buffers": "512MB", "max_wal_size": "8GB", "checkpoint_timeout": "1h"}


@contextmanager
def server_with(extension: str | None) -> Iterator[Server]:
    with Server(SETTINGS | {"shared_preload_libraries": extension or ""}) as server:
        server.start()
        if extension:
            server.execute(f"CREATE EXTENSION {extension}")
        yield server


def medians(contenders: Mapping[str, Callable[[], float]], runs: int) -> dict[str, float]:
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for run in range(runs):
        for name in list(contenders)[:: -1 if run % 2 else 1]:
            samples[name].append(contenders[name]())
    return {name: median(values) for name, values in samples.items()}


def seconds(session: Session, *statements: str) -> float:
    start = time.perf_counter()
    for statement in statements:
        session.execute(statement)
    return time.perf_counter() - start


def rate_in(pgbench_output: str) -> float:
    (rate,) = re.findall(r"tps = ([\d.]+)", pgbench_output)
    return float(rate)


def script_rate(server: Server, script: str, *options: object) -> float:
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(script)
        file.flush()
        return rate_in(server.run("pgbench", "-n", "-M", "prepared", "-f", file.name, *options))


def require_equal(server: Server) -> None:
    """Every kept view must equal its query, or the run's figure means nothing."""
    wrong = server.execute("SELECT matview::text FROM kept.views WHERE kept.verify(matview) <> 0")
    assert not wrong, f"{wrong} differ from their queries"
