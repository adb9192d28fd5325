"""The statements of one transaction do not read the rows that its earlier ones removed, and miss no others."""

import random

import pytest

from harness import assert_matches_query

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


@pytest.mark.once
@pytest.mark.parametrize("statement", STATEMENTS)
@pytest.mark.parametrize("query", QUERIES)
def test_later_statements_read_little_more_than_earlier_ones(shared_db, query, statement):
    db = shared_db
    db.execute(TABLE)
    db.keep("v", QUERIES[query], IMMEDIATE)

    def read_by_statements(first):
        counts = """SELECT sum(pg_stat_get_xact_blocks_fetched(oid) + pg_stat_get_xact_tuples_returned(oid))::int8
                    FROM pg_class"""
        before = db.value(counts)
        db.execute(loop(STATEMENTS[statement], first, first + 999))
        return db.value(counts) - before

    db.execute("BEGIN")
    first, _, last = [read_by_statements(first) for first in (1, 1001, 2001)]
    db.execute("COMMIT")
    assert 0 < last < 2 * first  # five times as many, if each looked at them all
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
