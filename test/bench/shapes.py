"""The cost of one change to each everyday shape, at two sizes."""

from functools import partial

import psycopg2
from harness import Server, Session, difference
from harness.shapes import SHAPES, Shape
from timing import medians, seconds, server_with

GROWTH = 10
CREATIONS = 3
QUICK_CREATIONS = 15  # of a view whose stock one takes under QUICK seconds, as short times are the noisiest
QUICK = 0.25
PATIENCE = 10  # seconds; with no index, some stock views take time that grows as the square of their rows


def fill(session: Session, shape: Shape, schema: str, rows: int) -> None:
    session.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {shape.setup(rows)}")
    session.execute("VACUUM FREEZE " + ", ".join(session.column("SELECT tablename FROM pg_tables "
                                                                "WHERE schemaname = %s", schema)))


def create_kept(session: Session, shape: Shape, mode: str) -> float:
    """The time includes a kept.sync, in which the worker takes the view up."""
    session.execute("DROP MATERIALIZED VIEW IF EXISTS v")
    session.sync()
    return seconds(session, f"CREATE MATERIALIZED VIEW v WITH (kept.maintain = '{mode}') AS {shape.query}",
                   "CALL kept.sync()")


def create_stock(session: Session, shape: Shape) -> float:
    session.execute("DROP MATERIALIZED VIEW IF EXISTS stock")
    session.sync()
    return seconds(session, f"""SET LOCAL statement_timeout = '{PATIENCE} s';
                   CREATE MATERIALIZED VIEW stock AS {shape.query}; CREATE INDEX ON stock ({shape.key})""")


def creation(session: Session, shape: Shape, mode: str) -> str:
    """Leaves the kept view, and gives its time and the ratio to a stock one with its index."""
    try:
        runs = QUICK_CREATIONS if create_stock(session, shape) < QUICK else CREATIONS
        times = medians({"stock": partial(create_stock, session, shape),
                         "kept": partial(create_kept, session, shape, mode)}, runs)
        kept, ratio = times["kept"], f"{times['kept'] / times['stock']:.1f}"
    except psycopg2.errors.QueryCanceled:
        kept = create_kept(session, shape, mode)
        ratio = f"under {max(kept / PATIENCE, 0.1):.1f}"
    return f"{kept * 1000:,.1f} | {ratio}"


def change(session: Session, shape: Shape, schema: str) -> float:
    session.execute(f"SET search_path = {schema}")
    return seconds(session, shape.change, "CALL kept.sync('v')")


def measure_shape(server: Server, shape: Shape, rows: int, runs: int, mode: str) -> str:
    with server.connect() as session:
        fill(session, shape, "few", rows)
        create_kept(session, shape, mode)
        fill(session, shape, "many", rows * GROWTH)
        created = creation(session, shape, mode)
        changes = {schema: partial(change, session, shape, schema) for schema in ("few", "many")}
        medians(changes, 1)
        recomputes = session.status("many.v", "recomputes")
        start = session.value("SELECT pg_current_wal_insert_lsn()")
        times = medians(changes, runs)
        wal = session.value("SELECT pg_current_wal_insert_lsn() - %s", start) / (2 * runs)
        assert session.status("many.v", "(strategy, recomputes)::text") == f"(incremental,{recomputes})"
        assert session.value("SELECT kept.verify('few.v')") == 0 and not (shape.exact and difference(session, "few.v"))
        state = session.status("many.v", "state_bytes")
        session.execute("DROP SCHEMA few, many CASCADE")
    return (f"{times['few'] * 1000:.1f} | {times['many'] * 1000:.1f} | {times['many'] / times['few']:.2f} | "
            f"{state / 2**20:.1f} | {wal / 1024:.1f} | {created}")


def measure(rows: int, runs: int, mode: str, only: list[str]) -> dict[str, float]:
    print(f"  | Shape | ms at {rows:,} | ms at {rows * GROWTH:,} | Ratio | State, MB | WAL, kB | Creation, ms | "
          "Over stock |")
    with server_with("pg_kept") as server:
        server.execute("CREATE MATERIALIZED VIEW keeps_the_worker WITH (kept.freeze) AS SELECT 1 AS one")
        for name, shape in SHAPES.items():
            if (not only or name in only) and (mode == "async" or not shape.reads_the_time):
                print(f"  | {name} | {measure_shape(server, shape, rows, 3 * runs, mode)} |", flush=True)
    return {"times the rows": GROWTH}
