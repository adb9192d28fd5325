"""Medians of interleaved runs, so that a noisy machine moves every contender alike."""

import re
import tempfile
import time
from contextlib import contextmanager
from statistics import median
from typing import Callable, Iterator, Mapping

from harness import Server, Session

SETTINGS = {"fsync": "on", "shared_buffers": "512MB", "max_wal_size": "8GB", "checkpoint_timeout": "1h",
            "kept.recompute_when_cheaper": "on"}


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
    """Every kept view must equal PostgreSQL's answer to its query, or the run's figure means nothing."""
    digest = "SELECT count(*), sum(hashtextextended(ROW(digested.*)::text, 0)) FROM ({}) digested"
    with server.connect() as session:
        session.sync()
        for view, query in session.execute("SELECT matview::text, pg_get_viewdef(matview) FROM kept.views"):
            rows, expected = (session.execute(digest.format(text)) for text in (f"TABLE {view}", query.rstrip(";")))
            assert rows == expected, f"{view} differs from its query"


def checked(server: Server, run: Callable[[], float], may_recompute: bool = False) -> Callable[[], float]:
    """The same run, after which the server's kept views are checked, if it has any."""

    def run_and_check() -> float:
        recomputes = "SELECT sum(recomputes) FROM kept.views"
        before = server.value(recomputes)
        figure = run()
        require_equal(server)
        assert may_recompute or server.value(recomputes) == before, "a view was recomputed"
        return figure

    return run_and_check if server.value("SELECT to_regnamespace('kept') IS NOT NULL") else run
