"""Distinct values, and groups that are only counted, share stored rows."""

import random

import pytest

from harness import assert_matches_query
from lookups import assert_follow

MODES = pytest.mark.parametrize("mode", ["kept.maintain = 'async'", "kept.maintain = 'immediate'"])

# The texts of alike() have one hash, as have 1 and 4294967296, and 2 and 8589934592.
TABLES = """
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN tag AS varchar(9000) CHECK (VALUE <> 'none');
CREATE FUNCTION row_for(i int, OUT n int, OUT big int8, OUT word tag, OUT day date, OUT mood mood, OUT price numeric)
RETURN (nullif(i * 7 % 1900, 14),
        (ARRAY[NULL, 1, 4294967296, 2, 8589934592, -9223372036854775808, i, i / 2])[1 + i % 8],
        (ARRAY[NULL, '', 'w' || i / 3, (SELECT string_agg(md5(j::text), '') FROM generate_series(0, i % 3 * 130) j)]
              || alike())[1 + i % 6]::tag,
        date '2000-01-01' + nullif(i % 700, 0), (enum_range(NULL::mood))[i % 3], round(i % 900, i % 2));
CREATE TABLE a AS SELECT i AS id, r.* FROM generate_series(1, 3000) i, row_for(i) r;
CREATE TABLE b AS SELECT i AS id, r.* FROM generate_series(1, 1500) i, row_for(i * 5) r;
ANALYZE"""
ALIKE = """CREATE TABLE alike AS SELECT array_agg(i::text) AS words FROM generate_series(1, 200000) i
           GROUP BY hashtext(i::text) HAVING count(*) = 2 ORDER BY 1 LIMIT 1;
           CREATE FUNCTION alike() RETURNS text[] RETURN (TABLE alike)"""

WITH_A_JOIN = [
    "SELECT id FROM a WHERE n IN (SELECT n FROM b)",
    "SELECT id FROM a WHERE n IN (SELECT big FROM b)",
    "SELECT id FROM a WHERE big NOT IN (SELECT n FROM b WHERE n > 0)",
    "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.word = a.word AND b.day = a.day)",
    "SELECT id, word::text IN (SELECT word FROM b WHERE mood = 'low') AS seen FROM a",
    "SELECT a.id, b.id AS other FROM a FULL JOIN b USING (day, mood)",
    "SELECT id, (SELECT count(*) FROM b WHERE b.big = a.big) FROM a",
    "SELECT id FROM a WHERE id % 9 < (SELECT count(word) FROM b WHERE b.day = a.day)",
    "SELECT id FROM a JOIN (SELECT DISTINCT n FROM b) d ON d.n IS NOT DISTINCT FROM a.n",
    "SELECT id, d.n FROM a JOIN (SELECT DISTINCT n FROM b) d ON d.n BETWEEN a.n AND a.n + 1",
    "SELECT id, d.mood FROM a, (SELECT DISTINCT mood FROM b) d",
    "SELECT a.id, b.id AS other, d.mood FROM a LEFT JOIN b USING (day), (SELECT DISTINCT mood FROM b) d",
]
WITH_NO_JOIN = [
    *(f"SELECT {columns} FROM a {operation} SELECT {columns} FROM b"
      for columns in ("big", "word, mood") for operation in ("INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL")),
    "SELECT mood, count(DISTINCT word), sum(DISTINCT big) FROM a GROUP BY 1",
    """SELECT day, count(*), count(big) AS bigs, count(*) FILTER (WHERE n > 9) AS late FROM a
       GROUP BY 1 HAVING count(n) > 3""",
    "SELECT n, count(*) FROM a GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5",
]
NOT_PACKED = [
    "SELECT n, count(*) FROM a GROUP BY 1",
    "SELECT id FROM a WHERE price IN (SELECT price FROM b)",
    "SELECT id, d.day FROM a JOIN (SELECT DISTINCT n, day FROM b) d USING (n)",
    "SELECT n FROM a GROUP BY 1 HAVING sum(id) > 3000",
]


def random_change(dice):
    table, step = dice.choice("ab"), dice.choice([2, 40, 1400])
    rows = f"id % {step} = {dice.randrange(step)}"
    return dice.choice([
        f"UPDATE {table} SET (n, big, word, day, mood, price) = (SELECT * FROM row_for(id + {step} + 1)) WHERE {rows}",
        f"DELETE FROM {table} WHERE {rows}",
        f"WITH gone AS (DELETE FROM a WHERE {rows} RETURNING *) INSERT INTO b TABLE gone",
        f"INSERT INTO a SELECT * FROM b WHERE {rows}"])


def packed(db, queries):
    return [query for n, query in enumerate(queries) if ", packed" in db.value(f"SELECT kept.explain('v{n}')")]


@MODES
@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_views_follow_changes_of_values_that_share_a_hash(db, mode):
    db.execute(f"{ALIKE}; {TABLES}")
    assert db.value("SELECT hashint8(1) = hashint8(4294967296) AND cardinality(alike()) = 2")
    queries = WITH_A_JOIN + WITH_NO_JOIN + NOT_PACKED
    dice = random.Random(mode)
    assert_follow(db, queries, mode, [random_change(dice) for _ in range(12)] + ["DELETE FROM b"])
    assert packed(db, queries) == WITH_A_JOIN + (WITH_NO_JOIN if "async" in mode else [])
    assert db.column("SELECT matview::text FROM kept.views WHERE kept.verify(matview) > 0") == []


@pytest.mark.parametrize("query", ["SELECT n FROM t INTERSECT SELECT n FROM few",
                                   "SELECT n FROM few WHERE n IN (SELECT n FROM t)",
                                   "SELECT count(DISTINCT n) FROM t"])
@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_a_value_takes_little_room(db, query):
    db.execute("""CREATE TABLE few (n int PRIMARY KEY); INSERT INTO few VALUES (1), (-1);
                  CREATE TABLE t AS SELECT i % 100000 AS n FROM generate_series(1, 150000) i""")
    db.keep("v", query)
    assert 8 < db.status("v", "state_bytes") / 100_000 < 36
    for change in ("DELETE FROM t WHERE n % 3 = 1", "INSERT INTO t SELECT -n FROM t", "REFRESH MATERIALIZED VIEW v",
                   "DELETE FROM t WHERE n < 0"):
        db.execute(change)
        assert_matches_query(db, "v")


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_many_rows_of_few_values_need_no_file(db):
    db.execute("CREATE TABLE t AS SELECT i % 1000 AS n FROM generate_series(1, 300000) i; SET temp_file_limit = 0")
    db.keep("v", "SELECT count(DISTINCT n) FROM t")
    assert (db.value("TABLE v"), db.status("v", "strategy")) == (1000, "incremental")


def test_writers_of_a_view_with_no_join_lock_only_their_values_after_a_change_of_mode(server, db):
    db.execute("CREATE TABLE a AS SELECT generate_series(1, 100) AS n; CREATE TABLE b AS SELECT 1 AS n")
    db.keep("v", "TABLE a INTERSECT TABLE b")
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'immediate')")
    db.execute("BEGIN; INSERT INTO b VALUES (2)")
    server.execute("SET lock_timeout = '10s'; INSERT INTO b VALUES (3)")
    db.execute("COMMIT; ALTER MATERIALIZED VIEW v SET (kept.maintain = 'async'); DELETE FROM a WHERE n = 2")
    assert_matches_query(db, "v")
    assert ", packed" in db.value("SELECT kept.explain('v')")
