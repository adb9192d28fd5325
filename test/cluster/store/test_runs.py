"""Entries that follow each other in a view's own index, or in an ordered input, share a stored row."""

import random
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from harness import difference

MODES = pytest.mark.parametrize("maintain", ["async", "immediate"])

# Each type's least and greatest values, neighbours that a float cannot tell apart, and nulls.
TABLES = """
CREATE FUNCTION one_of(VARIADIC anycompatiblearray) RETURNS anycompatible LANGUAGE sql
AS 'SELECT $1[1 + floor(random() * cardinality($1))]';
CREATE FUNCTION row_for(i int, OUT g int, OUT big int8, OUT small int2, OUT x float8, OUT at timestamptz, OUT day date,
                        OUT body text)
RETURN (nullif((random() * 4)::int, 4),
        one_of(NULL, -9223372036854775808, 9223372036854775807, 9007199254740992 + i % 40, -i, i),
        one_of(NULL, -32768, 32767, i % 200 - 100)::int2,
        one_of(NULL, 'NaN', 'inf', '-inf', '-0', 0, 1e-200 * i, -1e300 + 1e290 * i, random()),
        one_of(NULL, 'infinity', '-infinity', timestamptz '9000-01-01' + i * interval '1 us'),
        one_of(NULL, 'infinity', '-infinity', date '2000-01-01' + i % 900 - 450),
        repeat(md5(i::text), CASE WHEN i % 200 = 0 THEN 400 ELSE i % 3 END));
SELECT setseed(0.25);
CREATE TABLE t AS SELECT i AS id, r.* FROM generate_series(1, 3000) i, row_for(i) r;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE TABLE keyless AS SELECT g, small, body FROM t WHERE id <= 1500;
CREATE TABLE groups AS SELECT g, 0 AS low, 40 AS high FROM generate_series(0, 3) g;
ANALYZE"""

QUERIES = [
    """SELECT g, percentile_disc(ARRAY[0.3, 0.5, 0.9]) WITHIN GROUP (ORDER BY big),
              percentile_disc(0.4) WITHIN GROUP (ORDER BY small DESC) FROM t GROUP BY g""",
    """SELECT percentile_disc(0.6) WITHIN GROUP (ORDER BY x) + 0, percentile_disc(0.5) WITHIN GROUP (ORDER BY at),
              min(day), max(day) FROM t""",
    "SELECT id, body FROM t ORDER BY big DESC NULLS LAST, x NULLS FIRST, at, id LIMIT 900 OFFSET 300",
    "SELECT id FROM t ORDER BY day DESC, big NULLS FIRST FETCH FIRST 1000 ROWS WITH TIES",
    "SELECT t.id, low FROM t JOIN groups USING (g)",
    "SELECT k.*, low FROM keyless k JOIN groups ON k.g IS NOT DISTINCT FROM nullif(groups.g, 3)",
    "SELECT t.id, low FROM t JOIN groups ON t.g = groups.g AND small BETWEEN low AND high",
    "SELECT t.id, groups.g FROM t JOIN groups ON big > low AND big < high * 50",
    "SELECT g, md5(string_agg(body, '' ORDER BY id)) FROM t GROUP BY g",
    "SELECT id, percent_rank() OVER (PARTITION BY g, left(body, 1) > '3' ORDER BY body, id) FROM t",
    "SELECT id, cume_dist() OVER (PARTITION BY round(g, id % 2) ORDER BY id) FROM t",
]


def keep_all(db, queries, maintain):
    db.keep_each(queries, f"kept.maintain = '{maintain}', kept.require_incremental")


def assert_follow(db, queries, changes):
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    for change in changes:
        db.execute(change)
        db.sync()
        assert [query for number, query in enumerate(queries) if difference(db, f"v{number}", query)] == [], change
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


def random_change(dice):
    order = dice.choice(["big", "x DESC", "day", "random()", "random()"])
    rows = f"id IN (SELECT id FROM t ORDER BY {order} LIMIT {dice.choice([1, 2, 30, 1200])})"
    return dice.choice([
        f"UPDATE t SET (g, big, small, x, at, day, body) = (SELECT * FROM row_for(id * 3)) WHERE {rows}",
        f"""WITH gone AS (DELETE FROM t WHERE {rows} RETURNING id)
            INSERT INTO t SELECT -id, r.* FROM gone, row_for(abs(id) + 1) r""",
        f"UPDATE keyless SET g = (g + 1) % 4 WHERE small < {dice.choice([-100, -95, 50])}",
    ]) + f"; UPDATE groups SET low = low - 7, high = high + 3 WHERE g = {dice.randrange(4)}"


@MODES
def test_views_follow_changes_among_extreme_values(db, maintain):
    db.execute(TABLES)
    keep_all(db, QUERIES, maintain)
    dice = random.Random(maintain)
    assert_follow(db, QUERIES, [random_change(dice) for _ in range(14)] + ["DELETE FROM t WHERE g IS DISTINCT FROM 1"])


WORD = 2**64
ODD = 0x9E3779B97F4A7C15


def combined(first, second):
    return ((first ^ first >> 29) * ODD + second) % WORD


def first_of(hash, second):
    mixed = (hash - second) * pow(ODD, -1, WORD) % WORD
    return mixed ^ mixed >> 29 ^ mixed >> 58


def completing(values, hash):
    """The bigint after which the values have that hash, as a row and as a group."""
    partial = 0
    for value in values:
        partial = combined(partial, combined(combined(value % WORD, 1), 1))
    last = first_of(first_of((hash - combined(partial, 0)) % WORD, 1), 1)
    return (last + WORD // 2) % WORD - WORD // 2


@MODES
def test_rows_and_groups_that_share_a_hash(db, maintain):
    key = db.value("SELECT hashint4(1)")
    db.execute("""CREATE TABLE t (a int8, b int8, parent int DEFAULT 1, PRIMARY KEY (a, b));
                  CREATE TABLE parents AS SELECT 1 AS parent, 0 AS turn;
                  CREATE TABLE grouped (a int8, b int8, n int)""")
    for first, hash in ((0, 42), (700, 1 << 62), (1400, 1 << 63)):
        db.execute("INSERT INTO t SELECT * FROM unnest(%s::int8[], %s::int8[])", list(range(first, first + 700)),
                   [completing([key, a], hash) for a in range(first, first + 700)])
    for a, hash in ((1, 42), (2, 42), (3, ~42)):  # the bounds of a gap are under the complement
        db.execute("INSERT INTO grouped SELECT %s, %s, n * 3 + %s FROM generate_series(1, 5000) n",
                   a, completing([a], hash), a)
    assert db.value("SELECT count(DISTINCT kept.row_hash(hashint4(parent), a, b)) FROM t") == 3
    assert db.column("SELECT DISTINCT kept.row_hash(a, b) FROM grouped ORDER BY 1") == [~42, 42]

    queries = ["SELECT a, b, turn FROM t JOIN parents USING (parent)",
               "SELECT a, b, min(n), max(n) FROM grouped GROUP BY 1, 2",
               "SELECT a, b, percentile_disc(0.5) WITHIN GROUP (ORDER BY n) FROM grouped GROUP BY 1, 2"]
    db.execute("INSERT INTO t SELECT a, 0, a FROM generate_series(10000, 120000) a; ANALYZE")
    keep_all(db, queries, maintain)
    assert_follow(db, queries, [f"{change}; UPDATE parents SET turn = turn + 1" for change in (
        "UPDATE t SET parent = 2 WHERE a < 2100 AND a % 5 = 0; DELETE FROM grouped WHERE a = 1 AND n < 3030",
        "UPDATE t SET parent = 1 WHERE a < 2100; DELETE FROM grouped WHERE a = 3 AND n NOT BETWEEN 2900 AND 12100",
        "DELETE FROM t WHERE a < 1500; DELETE FROM grouped WHERE n < 3100",
        "INSERT INTO grouped SELECT a, b, n - 2000 FROM grouped WHERE n % 100 < 3")])


@pytest.mark.parametrize("query", [
    "SELECT t.id FROM t JOIN parents ON parents.id = t.parent",
    "SELECT id FROM t WHERE x > (SELECT avg(x) FROM t)",
    "SELECT parent, percentile_cont(0.9) WITHIN GROUP (ORDER BY x) FROM t GROUP BY 1"])
def test_an_entry_takes_less_room_than_the_header_of_a_row(db, query):
    db.execute("""CREATE TABLE parents (id int PRIMARY KEY);
                  CREATE TABLE t (id int PRIMARY KEY, parent int, x float8);
                  INSERT INTO t SELECT i, i % 500, sin(i) FROM generate_series(1, 100000) i""")
    db.keep("v", query)
    assert 8 < db.status("v", "state_bytes") / 100_000 < 28


@pytest.mark.parametrize("before", ["SELECT", "DELETE FROM t"])
@pytest.mark.parametrize("query", ["SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM t",
                                   "SELECT t.id FROM t JOIN parents ON parents.id = t.parent"])
def test_many_new_neighbours_are_not_each_searched_for(db, before, query):
    db.execute("""CREATE TABLE parents AS SELECT 1 AS id;
                  CREATE TABLE t (id int PRIMARY KEY, parent int);
                  INSERT INTO t SELECT i, 0 FROM generate_series(1, 20000) i""")
    db.keep("v", query, "kept.maintain = 'immediate'")
    entries = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^kept_state_.*order'"
    db.execute(f"BEGIN; {before}")
    start = db.value(entries)
    db.execute("INSERT INTO t SELECT i, 1 FROM generate_series(20001, 40000) i")
    assert 0 <= db.value(entries) - start < 5000
    assert not difference(db, "v", query)


def test_an_update_of_other_columns_leaves_an_index_alone(db):
    db.execute("""CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (0), (1);
                  CREATE TABLE t (id int PRIMARY KEY, parent int, balance int);
                  INSERT INTO t SELECT i, i % 2, 0 FROM generate_series(1, 1000) i""")
    db.keep("v", "SELECT t.id, balance FROM t JOIN parents ON parents.id = t.parent", "kept.maintain = 'immediate'")
    uses = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class WHERE relname ^@ 'kept_state_'"
    db.execute("BEGIN; UPDATE t SET balance = 1 WHERE id = 1")
    start = db.value(uses)
    db.execute("UPDATE t SET balance = 2 WHERE id % 10 = 0")
    assert db.value(uses) == start
    db.execute("UPDATE t SET parent = 0 WHERE id = 1")
    assert db.value(uses) > start


def test_a_partition_is_found_by_its_windows_own_index(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g text, n int)")
    db.keep("v", "SELECT id, percent_rank() OVER (PARTITION BY g ORDER BY n) FROM t")
    assert "an index of the view's own" not in db.value("SELECT kept.explain('v')")


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_writers_of_different_rows_share_a_run(server, db, isolation):
    query = "SELECT g, array_agg(id ORDER BY id) FROM t GROUP BY g"
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, g int);
                  INSERT INTO t SELECT i, i % 3 FROM generate_series(1, 400) i""")
    db.keep("v", query, "kept.maintain = 'immediate'")

    def write(writer):
        with server.connect() as session:
            session.execute(f"SET default_transaction_isolation = '{isolation}'")
            waiting = list(range(writer, 400, 4))
            while waiting:
                try:
                    session.execute("UPDATE t SET g = (g + 1) %% 3 WHERE id = %s", waiting[-1])
                    waiting.pop()
                except psycopg2.errors.SerializationFailure:
                    assert isolation == "REPEATABLE READ"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))  # raises any writer's error
    assert not difference(db, "v", query)
    assert db.status("v", "recomputes") == 0


@pytest.mark.parametrize("call", ["kept.seek(NULL, 0, 0, 1)", "kept.found_value(NULL, 0)"])
def test_sql_cannot_seek(db, call):
    with pytest.raises(psycopg2.errors.Error) as refusal:
        db.execute(f"SELECT {call}")
    assert refusal.value.pgcode in ("42883", "0A000")
