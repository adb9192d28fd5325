"""Times kept.refresh_stale against a stock REFRESH, after a change to one month of nycflights13.

    make bench-stale FLIGHTS_DATA=folder

The folder holds the data and its load.sql. Processor time is the session's own, so it is not given for a
parallel plan; unlike elapsed time, it means something on a busy machine too.
"""

import os
import statistics
import sys
import time
from pathlib import Path

from harness import Server, Session, difference

RUNS = 15
QUERY = """
    SELECT make_date(year, month, day) AS day, name AS airline, count(*) AS flights, avg(dep_delay) AS delay
    FROM monthly JOIN airlines USING (carrier) GROUP BY 1, 2
"""


def load(server: Server, db: Session, folder: str) -> None:
    server.psql(r"\i load.sql", cwd=folder)
    db.execute("CREATE EXTENSION pg_kept; CREATE TABLE monthly (LIKE flights) PARTITION BY LIST (month)")
    for month in range(1, 13):
        db.execute(f"CREATE TABLE monthly_{month} PARTITION OF monthly FOR VALUES IN ({month})")
    db.execute("INSERT INTO monthly TABLE flights")
    db.execute("VACUUM ANALYZE")
    db.execute(f"CREATE MATERIALIZED VIEW stock AS {QUERY}")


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


def measure(db: Session, partition_by: str, in_march: int, in_all: int) -> None:
    db.keep("daily", QUERY, f"kept.maintain = 'manual', kept.partition_by = $${partition_by}$$")
    ours, serial, parallel = [], [], []
    for run in range(RUNS):
        stale = stale_after(db, f"UPDATE monthly SET dep_delay = dep_delay + 1 WHERE month = 3 AND day = {run + 1}")
        assert [target[:7] for target in stale] == ["2013-03"] * in_march, stale
        parallel.append(milliseconds(db, "REFRESH MATERIALIZED VIEW stock"))
        db.execute("SET max_parallel_workers_per_gather = 0")
        serial.append(milliseconds(db, "REFRESH MATERIALIZED VIEW stock"))
        ours.append(milliseconds(db, "CALL kept.refresh_stale('daily')"))
        db.execute("RESET max_parallel_workers_per_gather")
        assert not difference(db, "daily", "TABLE stock")
    print(f"== by {partition_by}: a change in March leaves {in_march} of {in_all} targets stale, all in March")
    comparisons = ("processor time", serial, 1), ("elapsed", serial, 0), ("elapsed, stock in parallel", parallel, 0)
    for title, stock, clock in comparisons:
        theirs, mine = (statistics.median(run[clock] for run in runs) for runs in (stock, ours))
        print(f"{title}: stock REFRESH {theirs:.1f} ms, kept.refresh_stale {mine:.1f} ms, ratio {theirs / mine:.1f}")
    stale = stale_after(db, "UPDATE airlines SET name = upper(name) WHERE carrier = 'HA'")
    assert len(stale) == in_all, stale
    print("a change to airlines leaves all stale")
    db.execute("DROP MATERIALIZED VIEW daily")


if __name__ == "__main__":
    data = os.environ.get("FLIGHTS_DATA") or sys.exit(__doc__)
    with Server({"shared_buffers": "256MB"}).start() as scratch, scratch.connect() as session:
        load(scratch, session, data)
        measure(session, "day", 31, 365)
        measure(session, "date_trunc('month', day::timestamp)", 1, 12)
