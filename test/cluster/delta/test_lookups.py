"""A lookup finds every row that matches, also at the edges of its types and time zones."""

import pytest

from faults import both_modes
from harness import difference

SETTINGS = {"kept.recompute_when_cheaper": "off"}


def assert_follow(db, queries, mode, writes):
    for number, query in enumerate(queries):
        db.keep(f"v{number} (first)", query, f"{mode}, kept.require_incremental")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    for write in ["SELECT", *writes]:
        db.execute(write)
        db.sync()
        for number, query in enumerate(queries):
            assert not difference(db, f"v{number}", query), (write, query)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


BUCKETS = [f"date_trunc('{unit}', at)" for unit in ("minute", "hour", "day", "week", "month", "quarter", "year")] + [
    "at::date", "date(plain)", "date_trunc('DAYS', plain)", "date_bin('7 hours', at, '2001-01-01 00:00+00')",
    "date_bin('3 days', plain, '2040-01-01')"]
# Midnight comes twice, a day is skipped, a day comes twice, and summer time is four days ahead.
ZONES = [("America/Havana", "2021-11-07"), ("Pacific/Apia", "2011-12-30"), ("America/Sitka", "1867-10-19"),
         ("Europe/Berlin", "2021-10-31"), ("AAA48BBB-48,M3.2.0,M11.1.0", "2021-11-07")]


@both_modes
@pytest.mark.parametrize("zone, day", ZONES)
@pytest.mark.settings(SETTINGS)
def test_a_time_bucket_is_found_by_the_index_on_its_time(db, mode, zone, day):
    db.execute("SET timezone = %s", zone)
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, at timestamptz, plain timestamp, n int DEFAULT 0);
                  CREATE INDEX ON t (at); CREATE INDEX ON t (plain);
                  INSERT INTO t (at) SELECT %s::timestamptz + i * interval '47 min' FROM generate_series(-220, 220) i;
                  INSERT INTO t (at) VALUES (NULL), (NULL), ('infinity'), ('-infinity'), ('1999-12-31 23:59:59.999');
                  UPDATE t SET plain = at""", day)
    queries = [f"SELECT {bucket}, array_agg(n ORDER BY id) FROM t GROUP BY 1" for bucket in BUCKETS]
    assert_follow(db, queries, mode, [f"UPDATE t SET n = id WHERE {rows}" for rows in
                                      ("id = 221", "id % 7 = 0", "id > 441", "id % 31 = 5")])
    for number in range(len(queries)):
        assert "view's own" not in db.value("SELECT kept.explain(%s)", f"v{number}")


@both_modes
@pytest.mark.settings(SETTINGS)
def test_a_join_finds_a_bucket_at_the_ends_of_time(db, mode):
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, at timestamp); CREATE INDEX ON t (at);
                  INSERT INTO t (at) VALUES ('4713-01-01 05:00 BC'), ('294276-12-31 23:59'), ('1950-06-06 06:00');
                  CREATE TABLE days (start timestamp, day date PRIMARY KEY)""")
    queries = [f"SELECT id, day FROM days LEFT JOIN t ON {each}"
               for each in ("date_trunc('day', at) = start", "at::date = day")]
    assert_follow(db, queries, mode, ["INSERT INTO days SELECT at::date, at::date FROM t",
                                      "INSERT INTO days VALUES ('infinity', 'infinity'), (NULL, '300000-01-01')"])
    assert 'in index "t_at_idx"' in db.value("SELECT kept.explain('v0')")


NUMBERS = """CREATE TABLE t (id serial PRIMARY KEY, x float8, n numeric, i int8, day date, at timestamptz);
    CREATE PROCEDURE fill(step int) BEGIN ATOMIC
        INSERT INTO t (x, n, i, day, at)
        SELECT v::float8, v::numeric, 4611686018427387904 + (k + step) % 9, date '2021-03-10' + (k::int + step) % 9,
               timestamptz '2021-03-13 12:00' + (k + step) % 9 * interval '12 hours'
        FROM unnest('{0, -0, 0.1, 0.3, 0.4, 1e-120, 1e250, -1e250, 1e15, 1000000000000000.1, NaN, Infinity, -Infinity,
                      NULL}'::text[]) WITH ORDINALITY u (v, k);
    END;
    CALL fill(0)"""
DIFFERENCES = [
    "abs(a.x - b.x) <= 0.1", "abs(b.n - a.n) <= 0.1", "a.n - b.n < 0.2 AND b.n - a.n <= 0", "a.i - b.i BETWEEN 1 AND 2",
    "2 >= abs(a.day - b.day)", "a.at - b.at BETWEEN '-1 day' AND '12 hours'", "a.x >= b.x AND (b.x - a.x) * -10 <= 1",
    "b.at > a.at AND extract(epoch FROM b.at - a.at) / 3600 <= 24", "a.x = b.x OR a.i = b.i OR abs(a.day - b.day) < 2",
    "a.n IN (b.n, -b.n)", "abs(a.id::int2 - b.id::int2) < 2",
    "abs((a.id / 10.0)::real - (b.id / 10.0)::real) <= 0.1::real"]


@both_modes
@pytest.mark.settings(SETTINGS | {"timezone": "America/New_York"})
def test_differences_and_alternatives(db, mode):
    db.execute(NUMBERS)
    queries = [form.format(condition) for condition in DIFFERENCES for form in (
        "SELECT a.id, b.id FROM t a LEFT JOIN t b ON {}",
        "SELECT id FROM t a WHERE NOT EXISTS (SELECT FROM t b WHERE b.id % 3 = 0 AND ({}))")]
    assert_follow(db, queries, mode, ["CALL fill(1)", "DELETE FROM t WHERE id % 2 = 0", "CALL fill(5)"])


ARRAYS = """CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE DOMAIN numbers AS int2[]; CREATE TYPE pair AS (n int8, name varchar);
    CREATE TABLE t (id serial PRIMARY KEY, n int8, list numbers, amounts numeric[], name varchar, names varchar[]);
    CREATE PROCEDURE fill(step int) BEGIN ATOMIC
        INSERT INTO t (n, list, amounts, name, names)
        SELECT nullif((k + step) % 5, 4), v::numbers, replace(v, '1,', '1.0,')::numeric[],
               (ARRAY['a', 'A', 'b'])[(k + step) % 4],
               translate(v, '0123', 'aAbB')::text[]
        FROM unnest(ARRAY['{}', NULL, '{1,1,2}', '{{0,1},{3,0}}', '{NULL}', '{3,NULL}', '[5:6]={2,0}'])
        WITH ORDINALITY u (v, k);
    END;
    CALL fill(0)"""
ELEMENTS = ["a.n = ANY (b.list)", "b.n = ANY (a.amounts)", "a.name = ANY (b.names) AND a.n = b.n",
            "a.n = ANY (b.list) AND a.id = ANY (b.list)", "b.id = ANY (a.list) OR a.n = b.n",
            "a.name COLLATE any_case = ANY (b.names)", "(a.n, a.name)::pair = ANY (ARRAY[(b.id, b.name)::pair])"]


@both_modes
@pytest.mark.once
@pytest.mark.settings(SETTINGS)
def test_the_elements_of_arrays(db, mode):
    db.execute(ARRAYS)
    queries = [form.format(condition) for condition in ELEMENTS for form in (
        "SELECT a.id, b.id FROM t a LEFT JOIN t b ON {}", "SELECT id, (SELECT count(*) FROM t b WHERE {}) FROM t a")]
    assert_follow(db, queries, mode, ["CALL fill(1)", "DELETE FROM t WHERE id % 2 = 0", "CALL fill(2)",
                                      "UPDATE t SET list = '{2,2}', n = 1 WHERE id % 3 = 0"])


def test_a_bound_on_one_side_beside_another_test_reads_all(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, name text, n numeric)")
    conditions = {"a.id < b.id": "incremental", "a.id < b.id AND a.name <> b.name": "incremental",
                  "a.id < b.id AND a.name LIKE b.name": "recompute", "a.n - b.n > 1": "recompute"}
    for number, condition in enumerate(conditions):
        db.keep(f"v{number}", f"SELECT a.id FROM t a JOIN t b ON {condition}")
    assert [db.status(f"v{number}", "strategy") for number in range(len(conditions))] == list(conditions.values())


@both_modes
@pytest.mark.settings({"timezone": "America/New_York"})
def test_two_local_times_that_are_one_instant_are_one_match(db, mode):
    db.execute("""CREATE TABLE a (at timestamptz PRIMARY KEY); INSERT INTO a VALUES ('2021-03-14 03:30');
                  CREATE TABLE b (at timestamp PRIMARY KEY);
                  INSERT INTO b VALUES ('2021-03-14 02:30'), ('2021-03-14 03:30')""")
    queries = ["SELECT at FROM a WHERE at IN (TABLE b)", "SELECT at, EXISTS (SELECT FROM b WHERE at = a.at) FROM a"]
    assert_follow(db, queries, mode, ["DELETE FROM b WHERE at = '2021-03-14 02:30'", "DELETE FROM b"])


def test_an_index_of_distinct_values_shares_stored_rows(db):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, code text); CREATE TABLE wanted (code text PRIMARY KEY);
                  INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 50000) i""")
    assert_follow(db, ["SELECT id FROM t JOIN wanted USING (code)"], "kept.maintain = 'async'",
                  ["INSERT INTO wanted SELECT md5(i::text) FROM generate_series(1, 60000, 100) i",
                   "UPDATE t SET code = md5('101') WHERE id % 1000 = 7", "DELETE FROM wanted WHERE code < '8'"])
    assert db.status("v0", "state_bytes") < 50000 * 30
