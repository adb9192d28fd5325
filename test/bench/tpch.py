"""The TPC-H queries as kept views, against REFRESH.

The folder holds dbgen's dss.ddl and *.tbl, and q1.sql to q22.sql in PostgreSQL's dialect,
as qgen writes them or tidied.
"""

import re
from functools import partial
from itertools import count
from pathlib import Path
from statistics import geometric_mean
from typing import Iterator

import psycopg2
from harness import Server, Session, assert_matches_query

from timing import medians, seconds

KEYS = {
    "region": "r_regionkey",
    "nation": "n_nationkey",
    "supplier": "s_suppkey",
    "customer": "c_custkey",
    "part": "p_partkey",
    "partsupp": "ps_partkey, ps_suppkey",
    "orders": "o_orderkey",
    "lineitem": "l_orderkey, l_linenumber",
}
FOREIGN_KEYS = [
    "nation (n_regionkey)",
    "supplier (s_nationkey)",
    "customer (c_nationkey)",
    "partsupp (ps_suppkey)",
    "orders (o_custkey)",
    "lineitem (l_partkey, l_suppkey)",
    "lineitem (l_suppkey)",
]

# A thousandth of each of five tables: orders are replaced with their lines, and the rest is updated.
CHANGE = """
WITH gone AS (DELETE FROM orders WHERE (hashint4(o_orderkey) & 2147483647) % 1000 = {n} RETURNING *),
     lines AS (DELETE FROM lineitem WHERE l_orderkey IN (SELECT o_orderkey FROM gone) RETURNING *),
     added AS (
        INSERT INTO orders
        SELECT o_orderkey + 10000000, o_custkey, o_orderstatus, o_totalprice, o_orderdate - 40, o_orderpriority,
               o_clerk, o_shippriority, o_comment FROM gone)
INSERT INTO lineitem
SELECT l_orderkey + 10000000, l_partkey, l_suppkey, l_linenumber, l_quantity % 50 + 1, l_extendedprice + 1,
       l_discount, l_tax, l_returnflag, l_linestatus, l_shipdate - 40, l_commitdate, l_receiptdate, l_shipinstruct,
       l_shipmode, l_comment FROM lines;
UPDATE customer SET c_acctbal = c_acctbal + 500, c_nationkey = (c_nationkey + 1) % 25 WHERE c_custkey % 1000 = {n};
UPDATE part SET p_size = p_size % 50 + 1, p_name = reverse(p_name) WHERE p_partkey % 1000 = {n};
UPDATE partsupp SET ps_supplycost = ps_supplycost / 2, ps_availqty = ps_availqty / 2 WHERE ps_partkey % 1000 = {n} + 1
"""
CHANGE_NUMBERS = count()


def next_change() -> str:
    return CHANGE.format(n=next(CHANGE_NUMBERS) % 999)


def load(session: Session, folder: Path) -> None:
    session.execute((folder / "dss.ddl").read_text())
    for table, key in KEYS.items():
        with open(folder / f"{table}.tbl") as rows, session.connection.cursor() as cursor:
            if rows.readline().endswith("|\n"):
                session.execute(f"ALTER TABLE {table} ADD after_last_bar text")
            rows.seek(0)
            cursor.copy_expert(f"COPY {table} FROM STDIN (DELIMITER '|')", rows)
        session.execute(f"ALTER TABLE {table} DROP IF EXISTS after_last_bar, ADD PRIMARY KEY ({key})")
    for columns in FOREIGN_KEYS:
        session.execute(f"CREATE INDEX ON {columns}")
    session.execute("VACUUM ANALYZE")


def queries(session: Session, folder: Path, numbers: list[int]) -> Iterator[tuple[str, str]]:
    for number in numbers:
        text = re.sub(r"(?i)--.*|drop view \w+;|limit -1;|(?<=day) \(3\)", "", (folder / f"q{number}.sql").read_text())
        *preparation, query = re.sub(r"(?i);\s*limit", " LIMIT", text).strip().rstrip(";").split(";")
        for statement in preparation:
            session.execute(statement)
        yield f"q{number}", query


def wait_after_change(session: Session) -> float:
    session.execute("BEGIN;" + next_change())
    return seconds(session, "COMMIT", "CALL kept.sync()")


def checked_wait(session: Session, view: str, query: str) -> float:
    wait = wait_after_change(session)
    assert_matches_query(session, view, query)
    return wait


def accepted_by_pg_ivm(server: Server, folder: Path, numbers: list[int]) -> int:
    session = server.connect()
    session.execute((folder / "dss.ddl").read_text())
    accepted = 0
    for name, query in queries(session, folder, numbers):
        try:
            session.execute("SELECT pgivm.create_immv(%s, %s)", name, query)
            accepted += 1
        except psycopg2.Error:
            pass
    return accepted


def measure(server: Server, folder: Path, numbers: list[int], runs: int) -> dict[str, float]:
    session = server.connect(options="-c client_min_messages=warning")
    load(session, folder)
    session.keep("keeps_the_slot", "TABLE region")
    ratios = {}
    for name, query in queries(session, folder, numbers):
        session.execute(f"CREATE MATERIALIZED VIEW refreshed AS {query}")
        session.keep(name, query, "kept.require_incremental")
        session.sync()
        recomputes = session.status(name, "recomputes")
        for _ in range(3):  # so that the plans are made
            wait_after_change(session)
        refresh = partial(seconds, session, "REFRESH MATERIALIZED VIEW refreshed")
        times = medians({"refresh": refresh, "kept": partial(checked_wait, session, name, query)}, runs)
        assert session.status(name, "recomputes") == recomputes, f"{name} was recomputed"
        ratios[name] = times["refresh"] / times["kept"]
        print(f"  {name}: REFRESH {times['refresh'] * 1000:.0f} ms, kept {times['kept'] * 1000:.1f} ms", flush=True)
        session.execute(f"DROP MATERIALIZED VIEW refreshed, {name}")
    return {"geometric mean": geometric_mean(ratios.values()), "least": min(ratios.values())}
