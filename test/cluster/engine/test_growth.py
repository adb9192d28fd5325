"""What must grow no faster than the job: the memory that compiles a large query, and the time that a batch
may take."""

import os

import pytest

from faults import raises
from harness import assert_matches_query
from harness.large_queries import (CORRELATED, LARGE_QUERIES, LATERAL_CASE, LATERAL_LEFT, LATERAL_SCALAR, LATERAL_TABLE,
                                   TABLE, cube, each, laterals, nested_scalars, peak_mb, with_columns)

pytestmark = pytest.mark.once

WRITE = "UPDATE t SET v = v + 7 WHERE id < 5; DELETE FROM t WHERE id = 9; INSERT INTO t VALUES (21, NULL)"


def nested(levels, source="t"):
    return ("SELECT id, CASE WHEN v > 0 THEN v + 1 ELSE 0 END AS v FROM (" * levels + f"SELECT id, v FROM {source}"
            + " OFFSET 0) s" * levels)


LARGE = {name: query(size) for name, (query, size) in LARGE_QUERIES.items()} | {
    "nested subqueries in a join": f"SELECT a.id, t.id AS other FROM ({nested(24)}) a JOIN t ON t.v + 20 = a.v",
    "nested subqueries under LATERAL": f"SELECT o.id, a.v FROM t o, LATERAL ({nested(24, 't WHERE id = o.v')}) a",
    "chained LATERALs": laterals(LATERAL_CASE, 18),
    "chained LATERALs in left joins": laterals(LATERAL_LEFT, 18),
    "chained LATERALs that read a table": laterals(LATERAL_TABLE, 18),
    "chained LATERALs with scalar subqueries": laterals(LATERAL_SCALAR, 18),
    "chained LATERALs under another":
        f"SELECT o.id, a.v FROM t o LEFT JOIN LATERAL ({laterals(LATERAL_CASE, 18, CORRELATED)}) a ON true",
    "chained LATERALs that a condition guards":
        laterals(LATERAL_LEFT, 18, "t o, LATERAL (SELECT o.id, 40 / (o.v - 3) AS v) l0") + " WHERE o.v <> 3",
    "chained LATERALs over a join": laterals(LATERAL_CASE, 18, "t o, t l0") + " WHERE o.v = l0.id AND l18.v > 0",
    "a CUBE of 12 columns": cube(2**12),
    "nested scalar subqueries": nested_scalars(16),
    "subqueries of each kind in a select list": with_columns(
        """(SELECT count(*) FROM t s WHERE s.v = t.id + {i}) AS a{i},
           (SELECT v FROM t s WHERE s.id = t.v + {i}) AS b{i},
           EXISTS (SELECT FROM t s WHERE s.id = t.v - {i})""", 30),
    "correlated subqueries": with_columns("(SELECT sum(s.id + {i}) FROM t s WHERE s.v = t.id)", 150),
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_query_is_kept_in_little_memory(shared_db, name):
    db = shared_db
    db.execute(TABLE)
    before = peak_mb(db)
    db.keep("v", LARGE[name], "kept.maintain = 'immediate', kept.require_incremental")
    db.execute(WRITE)
    assert peak_mb(db) - before < 150 or "SANITIZE" in os.environ
    assert db.status("v", "recomputes") == 0
    assert_matches_query(db, "v")


@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN"])
def test_an_equality_in_each_branch_of_an_or_may_be_written_either_way(shared_db, join):
    shared_db.execute(TABLE)
    query = f"SELECT a.id, b.id AS other FROM t a {join} t b ON a.v = b.id AND a.id < 9 OR b.id = a.v AND 9 < a.id"
    shared_db.keep("v", query, "kept.maintain = 'immediate', kept.require_incremental")
    shared_db.execute(WRITE)
    assert_matches_query(shared_db, "v", query)


def test_more_stored_operators_than_the_limit_are_recomputed(shared_db):
    db = shared_db
    db.execute(TABLE)
    query = "SELECT " + each(600, "count(DISTINCT id % {odd}) AS c{i}") + " FROM t"
    with raises("0A000", "more than 512 stored operators"):
        db.keep("v", query, "kept.require_incremental")
    db.keep("v", query, "kept.maintain = 'immediate'")
    db.execute(WRITE)
    assert db.status("v", "strategy") == "recompute"
    assert_matches_query(db, "v")


@pytest.mark.parametrize("extreme, other", [("min", 2), ("max", 0)])
@pytest.mark.parametrize("leaves, stays", [("1.0", "1.00"), ("1.00", "1.0")])
def test_the_search_for_the_next_extreme_starts_at_the_equals_of_the_last(shared_db, extreme, other, leaves, stays):
    db = shared_db
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, v numeric); INSERT INTO t VALUES (1, {leaves}), (2, {other})")
    db.keep("v", f"SELECT {extreme}(v) AS best FROM t", "kept.maintain = 'immediate'")
    db.execute(f"INSERT INTO t VALUES (3, {stays}), (4, NULL); DELETE FROM t WHERE id = 1")
    assert db.value("SELECT best::text FROM v") == stays


@pytest.mark.settings({"kept.memory_limit": "8MB"})
@pytest.mark.parametrize("rows", [3000, 30000], ids=["in memory", "spilled"])
def test_a_parent_of_every_row_scans_its_children_and_updates_the_view_in_place(db, rows):
    db.execute(f"""CREATE TABLE parent (id int PRIMARY KEY, n int); INSERT INTO parent VALUES (1, 0);
                   CREATE TABLE child (id int PRIMARY KEY, parent int);
                   INSERT INTO child SELECT i, 1 FROM generate_series(1, {rows}) i""")
    db.keep("v", "SELECT c.id, n FROM child c JOIN parent p ON p.id = c.parent", "kept.maintain = 'immediate'")
    counts = """SELECT pg_stat_get_xact_numscans('child_pkey'::regclass), n_tup_upd, n_tup_del
                FROM pg_stat_xact_user_tables WHERE relid = 'v'::regclass"""
    db.execute("SELECT pg_stat_force_next_flush()")
    db.execute("BEGIN; UPDATE parent SET n = 1")
    ((probes, updated, deleted),) = db.execute(counts)
    db.execute("COMMIT")
    assert probes <= 2000 and (updated, deleted) == (rows, 0)
    assert_matches_query(db, "v")


@pytest.mark.parametrize("neighbours", [0, 1], ids=["in the worker", "beside another view"])
@pytest.mark.settings({"kept.recompute_when_cheaper": "on"})
def test_a_batch_that_outlasts_a_recompute_gives_way(db, neighbours):
    """The rules pair a's new rows with b's old ones, 400 million times, and then take all of that back."""
    db.execute("""CREATE TABLE a AS SELECT i AS id, i AS x FROM generate_series(1, 20000) i;
                  CREATE TABLE b AS SELECT id, 0 AS x FROM a""")
    db.keep("v", "SELECT sum(a.id - b.id) FROM a JOIN b USING (x)")
    for _ in range(neighbours):
        db.keep("other", "SELECT count(*) FROM a")
    db.sync()
    before = db.status("v", "recomputes")
    db.execute("UPDATE a SET x = 0; UPDATE b SET x = 1 - id")
    assert_matches_query(db, "v")
    assert db.status("v", "recomputes") == before + 1
    assert "longer than a recompute" in db.status("v", "last_recompute")


@pytest.mark.settings({"kept.recompute_when_cheaper": "on"})
def test_a_view_whose_batches_give_way_again_and_again_is_not_called_incremental(db):
    db.execute("""CREATE TABLE a AS SELECT i AS id, i AS x FROM generate_series(1, 20000) i;
                  CREATE TABLE b AS SELECT id, 0 AS x FROM a;
                  CREATE TABLE idle AS SELECT generate_series(1, 400000) AS x""")
    db.keep("v", "SELECT sum(a.id - b.id) FROM a JOIN b USING (x) WHERE NOT EXISTS (SELECT FROM idle WHERE x = -a.id)")
    db.sync()
    strategies = []
    # Each time, all rows of one table take the value that all of the other's give up.
    for joining, leaving in ("ab", "ba", "ab"):
        db.execute(f"UPDATE {joining} SET x = 0; UPDATE {leaving} SET x = -id")
        assert_matches_query(db, "v")
        strategies.append(db.status("v", "strategy"))
    db.execute("UPDATE a SET x = -1 WHERE id = 1")
    assert_matches_query(db, "v")
    assert [*strategies, db.status("v", "strategy")] == ["incremental", "incremental", "recompute", "incremental"]
