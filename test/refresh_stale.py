"""Times kept.refresh_stale against a stock REFRESH, after a change to one month of nycflights13.

    make bench-stale FLIGHTS_DATA=folder

The folder holds the data and its load.sql. Processor time is the session's own, so it is not given for a
parallel plan; unlike elapsed time, it means something on a busy machine too.
"""

import os
import statistics
import sys
import time
from itertools import cycle
from pathlib import Path
from typing import Callable, NamedTuple

from harness import Server, Session, difference

RUNS = 31
QUERY = """
    SELECT {day} AS day, name AS airline, count(*) AS flights, avg(dep_delay) AS delay
    FROM monthly JOIN airlines USING (carrier) GROUP BY 1, 2
"""


class Layout(NamedTuple):
    key: str
    bounds: Callable[[int], str]
    day: str


LAYOUTS = [
    Layout(
        "RANGE (time_hour)",
        lambda month: f"FROM ('2013-{month}-01') TO ('2013-{month}-01'::date + interval '1 month')",
        "time_hour::date",
    ),
    Layout("LIST (month)", lambda month: f"IN ({month})", "make_date(year, month, day)"),
]


def partition(db: Session, layout: Layout) -> None:
    db.execute(f"CREATE TABLE monthly (LIKE flights) PARTITION BY {layout.key}")
    for month in range(1, 13):
        db.execute(f"CREATE TABLE monthly_{month} PARTITION OF monthly FOR VALUES {layout.bounds(month)}")
    db.execute("INSERT INTO monthly TABLE flights")
    db.execute("VACUUM ANALYZE")


def stale_after(db: Session, change: str) -> list[str]:
    db.execute(change)
    db.sync("daily")
    return db.column("SELECT target ->> 0 FROM kept.stale_partitions('daily') WHERE is_stale ORDER BY 1")


def milliseconds(db: Session, statement: str) -> tuple[float, float]:
    """Elapsed, and on a processor."""

    def clocks() -> tuple[int, int]:
        return time.perf_counter_ns(), int(Path(f"/proc/{db.pid}/schedstat").read_text().split()[0])

    start = clocks()
    db.execute(statement)
    end = clocks()
    return (end[0] - start[0]) / 1e6, (end[1] - start[1]) / 1e6


def measure(db: Session, layout: Layout) -> None:
    query = QUERY.format(day=layout.day)
    db.execute(f"CREATE MATERIALIZED VIEW stock AS {query}")
    db.keep("daily", query, "kept.maintain = 'manual', kept.partition_by = 'day'")
    days = cycle(range(1, 32))

    def after_change(statement: str) -> tuple[float, float]:
        """Each contender starts alike: from a vacuumed month, with one day of it changed."""
        db.execute("VACUUM monthly_3")
        stale = stale_after(db, f"UPDATE monthly SET dep_delay = dep_delay + 1 WHERE month = 3 AND day = {next(days)}")
        assert [target[:7] for target in stale] == ["2013-03"] * 31, stale
        return milliseconds(db, statement)

    ours, serial, planned = [], [], []
    for _ in range(RUNS):
        planned.append(after_change("REFRESH MATERIALIZED VIEW stock"))
        db.execute("SET max_parallel_workers_per_gather = 0")
        serial.append(after_change("REFRESH MATERIALIZED VIEW stock"))
        db.execute("RESET max_parallel_workers_per_gather")
        ours.append(after_change("CALL kept.refresh_stale('daily')"))
        assert not difference(db, "daily", query)
    print(f"== {layout.key}: a change in March leaves March's 31 targets stale")
    comparisons = ("processor time", serial, 1), ("elapsed, serial", serial, 0), ("elapsed, as planned", planned, 0)
    for title, stock, clock in comparisons:
        theirs, mine = (statistics.median(run[clock] for run in runs) for runs in (stock, ours))
        print(f"{title}: stock REFRESH {theirs:.1f} ms, kept.refresh_stale {mine:.1f} ms, ratio {theirs / mine:.1f}")
    stale = stale_after(db, "UPDATE airlines SET name = name || '.' WHERE carrier = 'HA'")
    assert len(stale) == 365, stale
    print("a change to airlines leaves all 365 stale")


if __name__ == "__main__":
    data = os.environ.get("FLIGHTS_DATA") or sys.exit(__doc__)
    settings = {"shared_buffers": "256MB", "timezone": "America/New_York"}
    with Server(settings).start() as scratch, scratch.connect() as session:
        scratch.psql(r"\i load.sql", cwd=data)
        session.execute("CREATE EXTENSION pg_kept")
        for each in LAYOUTS:
            partition(session, each)
            measure(session, each)
            session.execute("DROP TABLE monthly CASCADE")
