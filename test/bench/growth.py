"""What must grow no faster than the job, at ten times the size."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from statistics import median

import psycopg2.errors
from harness import Server, assert_matches_query
from harness.large_queries import CHAINS, LARGE_QUERIES, TABLE, cube, peak_mb

from timing import checked, medians, seconds, server_with

IMMEDIATE = "kept.maintain = 'immediate', kept.require_incremental"
NEAR_THE_LIMIT = {"correlated subqueries": 240, "EXISTS conditions": 240}  # too slow for the tests

TOTALS = "SELECT g, count(*), sum(id) FROM one GROUP BY g"
JOINED_TOTALS = f"SELECT * FROM ({TOTALS}) a JOIN (SELECT g, max(id) FROM one GROUP BY g) b USING (g)"


def create(server: Server, query: str, memory: dict[str, float], changes: dict[str, list[float]]) -> float:
    """The first change has the rules planned."""
    with server.connect() as session:
        session.execute(f"DROP TABLE IF EXISTS t; {TABLE}")
        before = peak_mb(session)
        took = seconds(session, f"CREATE MATERIALIZED VIEW v WITH ({IMMEDIATE}) AS {query}")
        changes.setdefault(query, []).append(seconds(session, "UPDATE t SET v = v + 1 WHERE id = 3"))
        memory[query] = peak_mb(session) - before
        assert_matches_query(session, "v", query)
        session.execute("DROP MATERIALIZED VIEW v")
    return took


def create_stock(server: Server, query: str) -> float:
    with server.connect() as session:
        return seconds(session, f"BEGIN; CREATE MATERIALIZED VIEW stock AS {query}; ROLLBACK")


def insert_into_one_group(server: Server, statements: int, query: str) -> float:
    with server.connect() as session:
        session.execute("CREATE TABLE one (id int PRIMARY KEY, g int)")
        session.keep("v", query, IMMEDIATE)
        took = seconds(session, f"""DO $$ BEGIN FOR i IN 1..{statements} LOOP
                                    INSERT INTO one VALUES (i, 1); END LOOP; END $$""")
        assert_matches_query(session, "v")
        session.execute("DROP TABLE one CASCADE")
    return took


def delete_leaders(server: Server, statements: int) -> float:
    with server.connect() as session:
        session.execute(f"""CREATE TABLE queue AS SELECT i AS id, i AS due FROM generate_series(1, {statements} + 3) i;
                            ALTER TABLE queue ADD PRIMARY KEY (id)""")
        session.keep("v", "SELECT id FROM queue ORDER BY due LIMIT 3", IMMEDIATE)
        took = seconds(session, f"""DO $$ BEGIN FOR i IN 1..{statements} LOOP
                                    DELETE FROM queue WHERE id = i; END LOOP; END $$""")
        assert_matches_query(session, "v")
        session.execute("DROP TABLE queue CASCADE")
    return took


def measure(runs: int) -> dict[str, float]:
    print("  | Of | Number | ms at a tenth | ms | Stock | First change, ms at a tenth | ms | MB at a tenth | MB |")
    with server_with("pg_kept") as server:
        for name, (query, size) in (LARGE_QUERIES | CHAINS).items():
            memory: dict[str, float] = {}
            changes: dict[str, list[float]] = {}
            size = NEAR_THE_LIMIT.get(name, size)
            few, many = query(size // 10), query(size)
            times = medians({text: partial(create, server, text, memory, changes) for text in (few, many)}, runs)
            stock = median(create_stock(server, many) for _ in range(runs))
            print(f"  | {name} | {size} | {times[few] * 1000:.0f} | {times[many] * 1000:.0f} | {stock * 1000:.0f} | "
                  f"{median(changes[few]) * 1000:.0f} | {median(changes[many]) * 1000:.0f} | "
                  f"{memory[few]:.0f} | {memory[many]:.0f} |", flush=True)
        loops: dict[str, Callable[[Server, int], float]] = {
            "on one group": partial(insert_into_one_group, query=TOTALS),
            "on both sides of a join": partial(insert_into_one_group, query=JOINED_TOTALS),
            "that delete a LIMIT's leader": delete_leaders,
        }
        return medians({f"seconds for {count:,} statements {name}": partial(loop, server, count)
                        for name, loop in loops.items() for count in (2000, 20000)}, runs)


def cancels(runs: int) -> dict[str, float]:
    """A timeout at each tenth of a creation. The wait includes the rollback."""

    def create_within(server: Server, query: str, milliseconds: int) -> float:
        with server.connect() as session:
            start = time.perf_counter()
            with suppress(psycopg2.errors.QueryCanceled):
                session.execute(f"""BEGIN; SET LOCAL statement_timeout = {milliseconds};
                                    CREATE MATERIALIZED VIEW v WITH ({IMMEDIATE}) AS {query}; ROLLBACK""")
            return (time.perf_counter() - start) * 1000

    queries = {name: query(NEAR_THE_LIMIT.get(name, size)) for name, (query, size) in (LARGE_QUERIES | CHAINS).items()}
    figures = {}
    with server_with("pg_kept") as server:
        server.execute(TABLE)
        for name, query in (queries | {"a CUBE of 12 columns": cube(2**12)}).items():
            whole = median(create_within(server, query, 0) for _ in range(runs))
            timeouts = [int(whole * tenth / 10) + 1 for tenth in range(1, 10)]
            figures[f"{name}, creation"] = whole
            figures[f"{name}, longest wait"] = max(
                median(create_within(server, query, timeout) for _ in range(runs)) - timeout for timeout in timeouts)
    return figures


def or_branches(runs: int) -> dict[str, float]:
    """Each way of writing the query has its own tables, and one transaction changes two of them."""
    joins = "sale.shop = shop.id AND sale.buyer = buyer.id"
    kinds = [f"shop.kind = {kind} AND buyer.kind = {kind}" for kind in (1, 2)]
    conditions = {"repeated": " OR ".join(f"{joins} AND {kind}" for kind in kinds),
                  "once": f"{joins} AND ({' OR '.join(kinds)})"}

    def change(server: Server, schema: str) -> float:
        with server.connect() as session:
            return seconds(session, f"""UPDATE {schema}.sale SET amount = amount + 1 WHERE id <= 400;
                UPDATE {schema}.shop SET kind = (kind + 1) % 10 WHERE id <= 8""", "CALL kept.sync()")

    figures = {}
    for sales in (50_000, 500_000):
        with server_with("pg_kept") as server, server.connect() as session:
            for schema, condition in conditions.items():
                session.execute(f"""CREATE SCHEMA {schema}; SET search_path = {schema};
                    CREATE TABLE shop (id int PRIMARY KEY, kind int); CREATE TABLE buyer (LIKE shop INCLUDING ALL);
                    CREATE TABLE sale (id int PRIMARY KEY, shop int, buyer int, amount int);
                    INSERT INTO shop SELECT i, i % 10 FROM generate_series(1, 7000) i;
                    INSERT INTO buyer SELECT i, i % 7 FROM generate_series(1, 10000) i;
                    INSERT INTO sale SELECT i, i % 7000 + 1, i % 9973 + 1, i % 200 FROM generate_series(1, {sales}) i;
                    ANALYZE shop, buyer, sale""")
                session.keep("v", f"SELECT sum(amount) FROM sale, shop, buyer WHERE {condition}")
            session.sync()
            times = medians({schema: checked(server, partial(change, server, schema)) for schema in conditions}, runs)
        figures[f"{sales:,} sales"] = times["repeated"] / times["once"]
        figures[f"{sales:,} sales, ms"] = times["repeated"] * 1000
    return figures


def overrun(runs: int) -> dict[str, float]:
    """The rules pair each of a's new rows with each of b's old ones, and then take all of that back."""

    def after_change(server: Server, *then: str) -> float:
        with server.connect() as session, server.connect() as holder:
            session.execute("""DROP TABLE IF EXISTS a, b CASCADE;
                               CREATE TABLE a AS SELECT i AS id, i AS x FROM generate_series(1, 300000) i;
                               CREATE TABLE b AS SELECT id, CASE WHEN id > 10000 THEN id ELSE 0 END AS x FROM a""")
            session.keep("v", "SELECT sum(a.id - b.id) FROM a JOIN b USING (x)")
            session.sync()
            holder.execute("BEGIN; REFRESH MATERIALIZED VIEW v")  # its lock holds the worker back
            session.execute("UPDATE a SET x = 0 WHERE id <= 10000; UPDATE b SET x = 1 - id WHERE id <= 10000")
            took = seconds(holder, *then, "COMMIT", "CALL kept.sync()")
            assert_matches_query(session, "v")
        return took

    with server_with("pg_kept") as server:
        server.connect().keep("keeps_the_worker", "SELECT 1 AS one")
        times = medians({"refresh": partial(after_change, server, "REFRESH MATERIALIZED VIEW v"),
                         "batch": partial(after_change, server)}, runs)
    return {"kept": times["batch"] / times["refresh"]}
