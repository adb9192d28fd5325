"""Of a large group, a limit or an extreme stores only a reserve of rows, and reads the group when that runs out."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from harness import difference

SPARE = 1000  # the smallest reserve

# `amount` has equal values that are written differently, and `body` is now and then too long for a btree.
TABLE = """
CREATE FUNCTION row_for(i int, OUT g int, OUT k int, OUT at timestamptz, OUT body text, OUT amount numeric, OUT x real)
RETURN (CASE WHEN i % 10 < 6 THEN 0 WHEN i % 100 = 99 THEN 1 END, nullif((random() * 4000)::int, 7),
        timestamptz '2020-01-01' + i * interval '1 min',
        md5(random()::text) || CASE WHEN i % 50 = 0 THEN repeat('.', 2000) ELSE '' END,
        round((random() * 3000)::int, i % 3),
        CASE i % 700 WHEN 0 THEN 'NaN' WHEN 1 THEN '-inf' WHEN 2 THEN '-0' WHEN 3 THEN NULL
                     ELSE random() - 0.1 END::real);
CREATE TABLE t (id serial PRIMARY KEY, g int, k int, at timestamptz, body text, amount numeric, x real);
SELECT setseed(0.5);
INSERT INTO t (g, k, at, body, amount, x) SELECT r.* FROM generate_series(1, 14000) i, row_for(i) r;
ANALYZE t"""

QUERIES = [
    "SELECT g, min(at), max(at), max(body), min(k), count(*) FROM t GROUP BY g",
    "SELECT max(x) + 0 AS high, min(x) + 0 AS low, trim_scale(min(amount)) FROM t",
    "SELECT g::numeric(9, 2) + 0 AS g, max(k) FILTER (WHERE x > 0), mode() WITHIN GROUP (ORDER BY k) FROM t GROUP BY 1",
    "SELECT id FROM t ORDER BY at DESC, id LIMIT 100",
    "SELECT id FROM t ORDER BY body, id LIMIT 5 OFFSET 1200",
    "SELECT id FROM t ORDER BY k / 100 NULLS FIRST FETCH FIRST 50 ROWS WITH TIES",
    "SELECT DISTINCT ON (g) id FROM t ORDER BY g, x DESC NULLS LAST, id",
    "SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY g ORDER BY amount) AS place FROM t) t WHERE place <= 3",
    "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY g ORDER BY k DESC, x) AS place FROM t) t WHERE place <= 30",
    "SELECT id FROM t o WHERE NOT EXISTS (SELECT FROM t WHERE g = o.g AND k > o.k) AND g = 0 AND k > 0",
]
ORDERS = ["at", "at DESC", "k NULLS FIRST", "k DESC", "body", "body DESC", "amount", "x DESC NULLS LAST", "x"]

STORED_ROWS = r"""SELECT sum(pg_stat_get_xact_tuples_inserted(oid)) FROM pg_class
                  WHERE relname ~ '^kept_state_\d+_\d+$'"""
SCANS = "SELECT pg_stat_get_xact_numscans('t'::regclass)"


def random_change(dice):
    rows = f"""SELECT id FROM t WHERE {dice.choice(['true', 'g = 0', 'g IS NULL'])} ORDER BY {dice.choice(ORDERS)}
               LIMIT {dice.choice([1, 40, 600, 1300, 2500])}"""
    return dice.choice([
        f"DELETE FROM t WHERE id IN ({rows})",
        f"UPDATE t SET (g, k, at, body, amount, x) = (SELECT * FROM row_for(id + 5)) WHERE id IN ({rows})",
        f"""WITH gone AS (DELETE FROM t WHERE id IN ({rows}) RETURNING id)
            INSERT INTO t (g, k, at, body, amount, x) SELECT r.* FROM gone, row_for(id * 7 % 20000) r"""])


def keep_all(db, maintain):
    db.execute(TABLE)
    db.keep_each(QUERIES, f"kept.maintain = '{maintain}', kept.require_incremental")
    db.sync()
    return db.value("SELECT sum(recomputes) FROM kept.views")


def faults_of(db):
    db.sync()
    return [query for number, query in enumerate(QUERIES) if difference(db, f"v{number}", query)]


@pytest.mark.parametrize("maintain, seed", [("async", 1), ("immediate", 2)])
def test_views_follow_changes_at_the_ends_of_their_groups(db, maintain, seed):
    recomputes = keep_all(db, maintain)
    dice = random.Random(seed)
    refilled = "INSERT INTO t (g, k, at, body, amount, x) SELECT r.* FROM generate_series(1, 300) i, row_for(i * 31) r"
    for change in [random_change(dice) for _ in range(14)] + ["DELETE FROM t WHERE g = 0", refilled]:
        db.execute(change)
        assert faults_of(db) == [], change
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


def test_a_recompute_chooses_the_reserves_anew(db):
    keep_all(db, "immediate")
    db.execute("DELETE FROM t WHERE id <= 900; INSERT INTO t (g, at) SELECT 2, at FROM t")
    for number in range(len(QUERIES)):
        db.execute(f"REFRESH MATERIALIZED VIEW CONCURRENTLY v{number}")
    db.execute("DELETE FROM t WHERE at < '2020-01-04' OR k < 900")
    assert faults_of(db) == []


@pytest.mark.parametrize("query", ["SELECT min(n) FROM t", "SELECT id FROM t ORDER BY n LIMIT 10",
                                   "SELECT id FROM t ORDER BY n FETCH FIRST 10 ROWS WITH TIES"])
@pytest.mark.parametrize("rows", [20_000, 200_000])
def test_always_deleting_the_first_reads_the_table_once_for_each_reserve(db, query, rows):
    db.execute(f"""CREATE TABLE t (id int PRIMARY KEY, n int);
                   INSERT INTO t SELECT i, i FROM generate_series(1, {rows}) i; ANALYZE t; BEGIN""")
    db.keep("v", query, "kept.maintain = 'immediate'")
    spare = max(SPARE, rows // 64)
    assert spare / 65 < db.value(STORED_ROWS) < spare / 40 + 12  # in runs, beside the leading rows
    before = db.value(SCANS)
    db.execute(f"""DO $$ BEGIN FOR i IN 1..{spare * 5 // 2} BY 10 LOOP
                       DELETE FROM t WHERE id BETWEEN i AND i + 9;
                   END LOOP; END $$""")
    assert db.value(SCANS) - before == 2
    assert not difference(db, "v", query)


def test_a_slow_refill_is_no_reason_to_recompute(db):
    query = "SELECT min(n) FROM t WHERE md5(repeat('x', effort)) <> ''"
    db.execute("""CREATE TABLE t (n int PRIMARY KEY, effort int);
                  INSERT INTO t SELECT n, 1 FROM generate_series(1, 3000) n""")
    db.keep("v", query)
    # Each of these is far quicker than the least time that rules are given, and all together are far slower.
    for first in range(4000, 5000, 20):
        db.execute("INSERT INTO t SELECT n, 600000 FROM generate_series(%s, %s) n", first, first + 19)
        db.sync()
    recomputes = db.status("v", "recomputes")
    db.execute("DELETE FROM t WHERE n < 2000")
    db.sync()
    assert (db.value("TABLE v"), db.status("v", "recomputes")) == (2000, recomputes)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
@pytest.mark.parametrize("width, most_stored", [(1100, 2000), (20_000, None)])
def test_reserves_that_do_not_fit_in_memory_are_smaller_or_whole(db, width, most_stored):
    db.execute(f"""CREATE TABLE t AS SELECT i AS id, i % 2 AS g, repeat('.', {width}) AS body
                   FROM generate_series(1, 6000) i; BEGIN""")
    db.keep("v", "SELECT DISTINCT ON (g) id, body FROM t ORDER BY g, id DESC", "kept.maintain = 'immediate'")
    assert db.value(STORED_ROWS) < most_stored if most_stored else db.value(STORED_ROWS) > 5000
    db.execute("DELETE FROM t WHERE id > 2500")
    assert db.column("SELECT id FROM v ORDER BY 1") == [2499, 2500]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_writers_share_a_reserve(server, db, isolation):
    queries = ["SELECT g, min(n), max(n) FROM t GROUP BY g", "SELECT DISTINCT ON (g) id FROM t ORDER BY g, n, id"]
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, g int, n int);
                  INSERT INTO t SELECT i, i % 2, i FROM generate_series(1, 20000) i""")
    for number, query in enumerate(queries):
        db.keep(f"v{number}", query, "kept.maintain = 'immediate'")

    # Each moves its own rows from the first end into the gap, so that a refill must see what the others wrote.
    def write(writer):
        with server.connect() as session:
            session.execute(f"SET default_transaction_isolation = '{isolation}'")
            for step in range(30):
                first = 1 + 75 * (4 * step + writer)
                while not attempt(session, f"UPDATE t SET n = n + 2500 WHERE id BETWEEN {first} AND {first + 74}"):
                    pass

    def attempt(session, statement):
        try:
            session.execute(statement)
        except psycopg2.errors.SerializationFailure:
            return False
        return True

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))  # raises any writer's error
    for bound in (2600, 6000, 11000):
        assert not any(difference(db, f"v{number}", query) for number, query in enumerate(queries))
        db.execute("DELETE FROM t WHERE n < %s", bound)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == 0
