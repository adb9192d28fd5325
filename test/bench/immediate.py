"""What an immediate rollup costs eight writers that each insert into a group of their own."""

import re
import statistics
import sys

from harness import Server, difference

CLIENTS = 8
ROUNDS = 7
SECONDS = 3
ROLLUP = "SELECT sensor, date_trunc('hour', at) AS hour, count(*), sum(value) FROM {} GROUP BY 1, 2"


def throughput(server: Server, table: str) -> float:
    script = server.folder / f"{table}.sql"
    script.write_text(f"INSERT INTO {table} (sensor, at, value) VALUES (:client_id, now(), 1);")
    report = server.run("pgbench", "-n", "-c", CLIENTS, "-j", 2, "-T", SECONDS, "-f", script)
    (tps,) = re.findall(r"^tps = ([\d.]+)", report, re.MULTILINE)
    return float(tps)


def measure(server: Server) -> dict[str, float]:
    """Needs a running server that has the extension. Runs alternate, so that other load falls on both alike."""
    runs: dict[str, list[float]] = {"bare_readings": [], "kept_readings": []}
    with server.connect() as db:
        for table in runs:
            db.execute(f"CREATE TABLE {table} (id bigserial PRIMARY KEY, sensor int, at timestamptz, value int)")
        db.keep("hourly_readings", ROLLUP.format("kept_readings"), "kept.maintain = 'immediate'")
        for _ in range(ROUNDS):
            for table, results in runs.items():
                results.append(throughput(server, table))
        assert not difference(db, "hourly_readings"), "the view differs from its query"
        db.execute("DROP TABLE bare_readings, kept_readings CASCADE")
    bare, kept = (statistics.median(results) for results in runs.values())
    return {"tps with no view": bare, "tps with an immediate rollup": kept, "share of throughput kept": kept / bare}


if __name__ == "__main__":
    with Server(dict(setting.split("=") for setting in sys.argv[1:])) as scratch:
        scratch.start().execute("CREATE EXTENSION pg_kept")
        for name, figure in measure(scratch).items():
            print(f"{name}: {figure:.2f}")
