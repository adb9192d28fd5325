"""What an immediate rollup costs eight writers that each insert into a group of their own."""

from functools import partial

from harness import Server

from timing import checked, medians, script_rate

ROLLUP = "SELECT sensor, date_trunc('hour', at) AS hour, count(*), sum(value) FROM kept_readings GROUP BY 1, 2"
TABLES = ("bare_readings", "kept_readings")


def throughput(server: Server, table: str, seconds: int) -> float:
    script = f"INSERT INTO {table} (sensor, at, value) VALUES (:client_id, now(), 1);"
    return script_rate(server, script, "-c", 8, "-j", 2, "-T", seconds)


def measure(server: Server, runs: int = 5, seconds: int = 3) -> dict[str, float]:
    """Needs a running server that has the extension."""
    with server.connect() as db:
        for table in TABLES:
            db.execute(f"CREATE TABLE {table} (id bigserial PRIMARY KEY, sensor int, at timestamptz, value int)")
        db.keep("hourly_readings", ROLLUP, "kept.maintain = 'immediate'")
        timers = {table: checked(server, partial(throughput, server, table, seconds)) for table in TABLES}
        bare, kept = medians(timers, runs).values()
        db.execute(f"DROP TABLE {', '.join(TABLES)} CASCADE")
    return {"rollup": kept / bare, "tps with no view": bare}
