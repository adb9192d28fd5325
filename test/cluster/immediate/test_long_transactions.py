"""The statements of one transaction do not read the rows that its earlier ones removed, and miss no others."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import raises
from harness import assert_matches_query, wait_until

IMMEDIATE = "kept.maintain = 'immediate', kept.require_incremental"
TABLE = """CREATE TABLE t (id int PRIMARY KEY, g int, v int);
           INSERT INTO t SELECT i, 1, i FROM generate_series(1, 4000) i; ANALYZE t"""
TOTALS = """SELECT * FROM (SELECT g::{0}, count(*) FROM t GROUP BY 1) a
            JOIN (SELECT g::{0}, sum(v) FROM t GROUP BY 1) b USING (g)"""
QUERIES = {
    "totals": "SELECT count(*), sum(v) FROM t",
    "extremes": "SELECT g, min(v), max(v) FROM t GROUP BY g",
    "extremes_by_index": "SELECT min(id), max(id) FROM t",
    "first": "SELECT id FROM t ORDER BY v, id LIMIT 3",
    "last": "SELECT DISTINCT ON (g) g, id FROM t ORDER BY g, v DESC, id",
    "first_by_index": "SELECT id, v FROM t ORDER BY id LIMIT 3",
    "last_by_index": "SELECT id FROM t ORDER BY id DESC LIMIT 3",
    "modes": "SELECT mode() WITHIN GROUP (ORDER BY v) FROM t",
    "lags": "SELECT id, lag(v) OVER (ORDER BY id) FROM t",
    "largest": "SELECT g, count(*) FROM t GROUP BY g ORDER BY 2 DESC, 1 LIMIT 3",
    "ranks": "SELECT g, rank() OVER (ORDER BY count(*)) FROM t GROUP BY g",
    "joined": TOTALS.format("int"),
    "joined_by_hash": TOTALS.format("text"),
}
STATEMENTS = {
    "insert": "INSERT INTO t VALUES (4000 + i, 1, 4000 + i)",
    "savepoint": "BEGIN INSERT INTO t VALUES (-i, 1, -i); EXCEPTION WHEN others THEN NULL; END",
    "delete the first": "DELETE FROM t WHERE id = i",
    "delete the last": "DELETE FROM t WHERE id = 4001 - i",
}


def loop(statement, first, last):
    return f"DO $$ BEGIN FOR i IN {first}..{last} LOOP {statement}; END LOOP; END $$"


def assert_reads_stay_flat(db, statement):
    def read_by_statements(first):
        counts = """SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid))::int8
                    FROM pg_class"""
        before = db.value(counts)
        db.execute(loop(statement, first, first + 999))
        return db.value(counts) - before

    db.execute("BEGIN")
    first, _, last = [read_by_statements(first) for first in (1, 1001, 2001)]
    db.execute("COMMIT")
    assert 0 < last < 2 * first  # five times as many, if each looked at them all
    assert_matches_query(db, "v")


@pytest.mark.once
@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize("query", QUERIES)
def test_later_statements_read_little_more_than_earlier_ones(shared_db, query, statement):
    shared_db.execute(TABLE)
    shared_db.keep("v", QUERIES[query], IMMEDIATE)
    assert_reads_stay_flat(shared_db, STATEMENTS[statement])


@pytest.mark.parametrize("statement", [
    STATEMENTS["insert"], "INSERT INTO t VALUES (-i, 2, 0); DELETE FROM t WHERE id = -i"
], ids=["updated", "removed and added"])
def test_a_unique_key_is_not_compared_with_each_of_its_earlier_versions(shared_db, statement):
    shared_db.execute(TABLE)
    shared_db.keep("v", "SELECT g, count(*) FROM t GROUP BY g", IMMEDIATE)
    shared_db.execute("CREATE UNIQUE INDEX ON v (g); CREATE INDEX ON v (count)")
    assert_reads_stay_flat(shared_db, statement)


@pytest.mark.parametrize("rows", ["(-1, 1, 7)", "(-1, 1, 0), (-2, 1, 0)"], ids=["an old row", "two new rows"])
def test_a_unique_index_still_refuses_a_duplicate(db, rows):
    db.execute(TABLE)
    db.keep("v", "SELECT id, v FROM t", IMMEDIATE)
    db.execute("CREATE UNIQUE INDEX ON v (v); BEGIN")
    db.execute(loop("INSERT INTO t VALUES (0, 1, 0); DELETE FROM t WHERE id = 0", 1, 2000))
    with raises("23505", "duplicate key"):
        db.execute(f"INSERT INTO t VALUES {rows}")


def test_a_unique_index_still_waits_for_another_writer_of_the_key(server, db):
    db.execute(TABLE)
    db.keep("v", "SELECT id, v FROM t", IMMEDIATE)
    db.execute("CREATE UNIQUE INDEX ON v (v)")
    other = server.connect()
    other.execute("BEGIN; INSERT INTO t VALUES (-1, 1, 0)")
    db.execute("BEGIN; SET lock_timeout = '100ms';" + loop(STATEMENTS["insert"], 1, 100))
    with raises("55P03", "lock timeout"):
        db.execute("INSERT INTO t VALUES (-2, 1, 0)")


def test_the_first_writer_of_a_key_does_not_wait_for_the_second(server, db):
    db.execute(TABLE)
    db.keep("v", "SELECT id, g, v FROM t", IMMEDIATE)
    db.execute("CREATE UNIQUE INDEX ON v (v); CREATE INDEX ON v (g)")
    first, second = server.connect(), server.connect()
    for writer in (first, second):
        writer.execute("BEGIN;" + loop("DELETE FROM t WHERE false", 1, 200))
    first.execute("INSERT INTO t VALUES (-1, 1, 0)")
    with ThreadPoolExecutor() as pool:
        insert = pool.submit(second.execute, "INSERT INTO t VALUES (-2, 1, 0); COMMIT")
        wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the second to wait")
        first.execute("UPDATE t SET g = 2 WHERE id = -1; DELETE FROM t WHERE id = -1; COMMIT")
        insert.result()
    assert_matches_query(db, "v")


@pytest.mark.parametrize("seed", range(4))
def test_rollbacks_and_inserts_bring_rows_to_where_earlier_statements_found_none(shared_db, seed):
    db, rng = shared_db, random.Random(seed)
    db.execute(TABLE)
    for name, query in QUERIES.items():
        db.keep(name, query, IMMEDIATE)
    db.execute("BEGIN;" + loop("UPDATE t SET v = v + 1 WHERE id = 2000", 1, 30))
    depth = 0
    for _ in range(120):
        action, order = rng.random(), rng.choice(["id", "id DESC", "v", "v DESC"])
        if action < 0.15:
            db.execute("SAVEPOINT s")
            depth += 1
        elif action < 0.35 and depth:
            db.execute(rng.choice(["RELEASE s", "ROLLBACK TO s; RELEASE s", "ROLLBACK TO s; RELEASE s"]))
            depth -= 1
        elif action < 0.7:
            count = rng.choice([1, 1, 1, 3, 900]) if db.value("SELECT count(*) FROM t") > 900 else 1
            db.execute(f"DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY {order} LIMIT {count})")
        else:
            row = rng.randrange(4000), rng.choice([1, 1, 2]), rng.randrange(4000)
            db.execute(f"INSERT INTO t VALUES {row} ON CONFLICT (id) DO UPDATE SET v = excluded.v")
        assert_matches_query(db, rng.choice(list(QUERIES)))
    db.execute("COMMIT")
    for name in QUERIES:
        assert db.status(name, "recomputes") == 0
        assert_matches_query(db, name)


def test_a_cursor_still_reads_the_rows_that_were_removed_after_it_was_opened(db):
    db.execute(TABLE)
    db.keep("v", QUERIES["first_by_index"], IMMEDIATE)
    db.execute("BEGIN; SET LOCAL enable_seqscan = off; DECLARE early CURSOR FOR SELECT id FROM t ORDER BY id")
    db.execute(loop(STATEMENTS["delete the first"], 1, 2000))
    assert db.column("FETCH ALL early") == list(range(1, 4001))


def test_a_writer_leaves_the_index_entries_by_which_others_find_its_claims(db):
    db.execute("CREATE EXTENSION pageinspect; CREATE TABLE hits (page int)")
    db.keep("counts", "SELECT page, count(*) FROM hits GROUP BY page", IMMEDIATE)
    index = db.value("SELECT oid::regclass::text FROM pg_class WHERE relname ~ '^kept_state_.*_rows$'")
    db.execute("BEGIN;" + loop("INSERT INTO hits VALUES (i)", 1, 100))
    ((live, dead),) = db.execute("SELECT live_items, dead_items FROM bt_page_stats(%s, 1)", index)
    db.execute("COMMIT")
    assert live > 100 and dead == 0
