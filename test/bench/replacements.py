"""How long a replacement that changes one row stops a view's writers, at two sizes and under a stream of updates."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from harness import Server, wait_until

from timing import medians, require_equal, server_with

SIZES = (10_000, 1_000_000)
COLUMNS = "id, g, CASE WHEN id = {} THEN 0 ELSE n END AS n"
WIDER = "(id int PRIMARY KEY, g int, n int, note text) WITH (add_columns = true)"
LOCKED = "SELECT count(*) FROM pg_locks WHERE pid = %s AND relation = %s AND granted AND mode = ANY (%s)"
EXCLUSIVE = ["ExclusiveLock", "AccessExclusiveLock"]
WRITERS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
SINK = """CREATE TABLE out (id int PRIMARY KEY, g int, n int, note text);
          CALL kept.create_sink('out', 'v', 'out', '{id}')"""


@dataclass(frozen=True)
class Case:
    maintain: str = "async"
    in_one_step: bool = True
    clauses: str = ""
    more_columns: str = ""
    setup: str = "SELECT"


CASES = {
    "apply": Case(in_one_step=False),
    "apply, immediate": Case("immediate", in_one_step=False),
    "or replace": Case(),
    "or replace, immediate": Case("immediate"),
    "or replace, manual": Case("manual"),
    "new key": Case(clauses="(id int PRIMARY KEY, g int, n int)"),
    "new column, manual": Case("manual", clauses=WIDER, more_columns=", NULL::text"),
    "new column in a sink": Case(clauses=WIDER, more_columns=", NULL::text", setup=SINK),
}


def milliseconds_locked(server: Server, statement: str, modes: list[str]) -> float:
    """For as long as pg_locks, read without a pause, shows a lock in one of these modes."""
    with server.connect() as applier, server.connect() as observer, ThreadPoolExecutor() as pool:
        view = observer.value("SELECT 'v'::regclass::oid")
        applying = pool.submit(applier.execute, statement)
        total, last = 0.0, time.perf_counter()
        while not applying.done():
            held = observer.value(LOCKED, applier.pid, view, modes)
            now = time.perf_counter()
            total, last = total + (now - last if held else 0), now
        applying.result()
    return 1000 * total


def replace_once(server: Server, rows: int, case: Case) -> float:
    table = f"rows_{rows}"
    new = f"SELECT {COLUMNS.format(2)}{case.more_columns} FROM {table}"
    script = server.folder / "updates"
    script.write_text(f"\\set id random(3, {rows})\nUPDATE {table} SET n = n + 1 WHERE id = :id;")
    with server.connect() as db:
        db.keep("v", f"SELECT {COLUMNS.format(1)} FROM {table}", f"kept.maintain = '{case.maintain}'")
        if not case.in_one_step:
            db.keep("r", new, "kept.replaces = 'v'")
        db.execute(case.setup)
        db.sync()
        db.execute("CHECKPOINT")
        writer = server.spawn("pgbench", "-n", "-R", 200, "-T", 600, "--random-seed", 1, "-f", script)
        one_step = f"CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW v {case.clauses} AS {new}$$)"
        statement = one_step if case.in_one_step else "CALL kept.apply_replacement('v', 'r')"
        # SHARE stops maintenance too, where there is any.
        modes = EXCLUSIVE if case.maintain == "manual" else [*EXCLUSIVE, "ShareLock"]
        figure = milliseconds_locked(server, statement, modes)
        writer.terminate()
        wait_until(lambda: not db.value(WRITERS), "the last update")
        if case.maintain == "manual":
            db.execute("CALL kept.refresh_stale('v')")
        require_equal(server)
        db.execute("DROP MATERIALIZED VIEW v; DROP TABLE IF EXISTS out")
    return figure


def measure(runs: int) -> dict[str, float]:
    figures: dict[str, float] = {}
    with server_with("pg_kept") as server:
        server.execute("CREATE MATERIALIZED VIEW keeps_the_worker WITH (kept.freeze) AS SELECT 1 AS one")
        for rows in SIZES:
            server.execute(f"""CREATE TABLE rows_{rows} (id int PRIMARY KEY, g int, n int);
                               INSERT INTO rows_{rows} SELECT i, i % 7, i FROM generate_series(1, {rows}) i""")
        server.execute("VACUUM ANALYZE")
        for name, case in CASES.items():
            sizes = {str(rows): partial(replace_once, server, rows, case) for rows in SIZES}
            small, large = medians(sizes, runs).values()
            figures |= {name: large / small, f"{name}, ms": large}
    return figures
