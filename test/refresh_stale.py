"""Times kept.refresh_stale against a stock REFRESH, after a change to one month of nycflights13.

    make stage && FLIGHTS_DATA=folder python3 test/refresh_stale.py

The folder holds the data and its load.sql.
"""

import os
import statistics
import sys
import time

from harness import Server, Session, difference

RUNS = 9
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
    db.keep("daily", QUERY, "kept.maintain = 'manual', kept.partition_by = 'day'")


def stale_after(db: Session, change: str) -> list[str]:
    db.execute(change)
    db.sync("daily")
    return db.column("SELECT target ->> 0 FROM kept.stale_partitions('daily') WHERE is_stale ORDER BY 1")


def milliseconds(db: Session, statement: str) -> float:
    start = time.perf_counter()
    db.execute(statement)
    return (time.perf_counter() - start) * 1000


def measure(db: Session) -> None:
    ours, stock = [], []
    for run in range(RUNS):
        stale = stale_after(db, f"UPDATE monthly SET dep_delay = dep_delay + 1 WHERE month = 3 AND day = {run + 1}")
        assert stale == [f"2013-03-{day:02}" for day in range(1, 32)], stale
        ours.append(milliseconds(db, "CALL kept.refresh_stale('daily')"))
        stock.append(milliseconds(db, "REFRESH MATERIALIZED VIEW stock"))
        assert not difference(db, "daily", "TABLE stock")
    print("a change in March: the 31 days of March are stale")
    for name, times in (("kept.refresh_stale", ours), ("stock REFRESH", stock)):
        print(f"{name}: median {statistics.median(times):.1f} ms of {RUNS}, {min(times):.1f} to {max(times):.1f}")
    print(f"ratio of medians: {statistics.median(stock) / statistics.median(ours):.1f}")
    stale = stale_after(db, "UPDATE airlines SET name = upper(name) WHERE carrier = 'HA'")
    assert len(stale) == 365, stale
    print("a change to airlines: all 365 days are stale")


if __name__ == "__main__":
    data = os.environ.get("FLIGHTS_DATA") or sys.exit(__doc__)
    with Server({"shared_buffers": "256MB"}).start() as scratch, scratch.connect() as session:
        load(scratch, session, data)
        measure(session)
