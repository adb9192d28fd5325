"""A lookup finds every row that matches, also at the edges of its types and time zones."""

import re

import pytest
from psycopg2.errors import DivisionByZero

from faults import both_modes
from harness import difference
from lookups import assert_follow

BUCKETS = [f"date_trunc('{unit}', at)" for unit in ("minute", "hour", "day", "week", "month", "quarter", "year")] + [
    "at::date", "date(plain)", "date_trunc('DAYS', plain)", "date_bin('7 hours', at, '2001-01-01 00:00+00')",
    "date_bin('3 days', plain, '2040-01-01')"]
# Midnight comes twice, a day is skipped, a day comes twice, and summer time is four days ahead.
ZONES = [("America/Havana", "2021-11-07"), ("Pacific/Apia", "2011-12-30"), ("America/Sitka", "1867-10-19"),
         ("Europe/Berlin", "2021-10-31"), ("AAA48BBB-48,M3.2.0,M11.1.0", "2021-11-07")]


@both_modes
@pytest.mark.parametrize("zone, day", ZONES)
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
    "a.x - b.x BETWEEN 0 AND 0.1", "a.i = b.i AND a.n - b.n > -1 AND b.id - a.id < 9", "a.n IN (b.n, -b.n)",
    "abs(a.id::int2 - b.id::int2) < 2",
    "abs((a.id / 10.0)::real - (b.id / 10.0)::real) <= 0.1::real"]


@both_modes
@pytest.mark.settings({"timezone": "America/New_York"})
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


def test_explain_tells_what_a_new_result_of_a_group_reads(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, x float8, y float8, list int[])")
    mean, spread = (f"(SELECT {call}(x) FROM t WHERE g = o.g)" for call in ("avg", "stddev"))
    between, whole = "the rows between it and the old one", "all rows that it is joined to"
    reads = {f"x > {mean}": {between}, f"abs(x - {mean}) > 2 * {spread}": {between}, f"x > {mean} * y": {whole},
             f"x = {mean}": set(), f"x > {mean} OR y > 0": {between},
             "list > (SELECT min(list) FROM t WHERE g = o.g)": {whole}}
    for number, (condition, expected) in enumerate(reads.items()):
        db.keep(f"v{number}", f"SELECT id FROM t o WHERE {condition}")
        plan = db.value("SELECT kept.explain(%s)", f"v{number}")
        assert set(re.findall("a new result of an aggregate reads (.*)", plan)) == expected, plan


@both_modes
@pytest.mark.settings({"timezone": "America/New_York"})
def test_two_local_times_that_are_one_instant_are_one_match(db, mode):
    db.execute("""CREATE TABLE a (at timestamptz PRIMARY KEY); INSERT INTO a VALUES ('2021-03-14 03:30');
                  CREATE TABLE b (at timestamp PRIMARY KEY);
                  INSERT INTO b VALUES ('2021-03-14 02:30'), ('2021-03-14 03:30')""")
    queries = ["SELECT at FROM a WHERE at IN (TABLE b)", "SELECT at, EXISTS (SELECT FROM b WHERE at = a.at) FROM a"]
    assert_follow(db, queries, mode, ["DELETE FROM b WHERE at = '2021-03-14 02:30'", "DELETE FROM b"])


@both_modes
def test_a_value_of_both_sides_of_a_left_join_is_compared_after_it(db, mode):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, n numeric); INSERT INTO t VALUES (0, 1, 1), (1, 1, 3)")
    joined = "t a LEFT JOIN LATERAL (SELECT a.n FROM t r, t s WHERE r.n = a.n) b ON true"
    value = "coalesce(b.n, 1)"
    queries = [f"SELECT {value}, a.g, array_agg(a.id ORDER BY a.id) FROM {joined} GROUP BY 1, 2",
               f"SELECT c.id, a.id AS a FROM t c JOIN ({joined}) ON a.g = c.g AND {value} = c.id",
               f"""SELECT c.id, a.id AS a FROM t c JOIN ({joined}) ON a.g = c.g
                   JOIN t d ON d.id = c.id AND {value} = d.id"""]
    assert_follow(db, queries, mode, ["UPDATE t SET n = 0 WHERE id = 0", "UPDATE t SET g = 2",
                                      "INSERT INTO t VALUES (2, 2, 1)", "DELETE FROM t WHERE id = 1"])


def test_lookups_that_only_a_search_of_all_join_orders_can_plan(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, b int, n numeric)")
    db.keep("v", """SELECT o.id, r.* FROM t o LEFT JOIN LATERAL (WITH w AS NOT MATERIALIZED (
        SELECT o.b, c.n FROM t k LEFT JOIN (SELECT n, CASE WHEN b = coalesce(high, 1) THEN 1
            WHEN NOT CASE WHEN low <> 0 THEN o.b::numeric / low > 0.5 END THEN 2 END AS a
            FROM t, (SELECT count(n) AS low, count(*) AS high FROM t) s) c ON a = k.id WHERE k.id <> o.b)
        SELECT y.b, greatest(x.b, y.b), x.n FROM w x JOIN w y ON x.n = y.n) r ON true""")
    db.sync()
    db.execute("INSERT INTO t VALUES (1, NULL, 2), (2, NULL, 2)")
    db.sync()
    assert not difference(db, "v") and db.status("v", "recomputes") == 0


def test_an_index_of_distinct_values_shares_stored_rows(db):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, code text); CREATE TABLE wanted (code text PRIMARY KEY);
                  INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 50000) i""")
    assert_follow(db, ["SELECT id FROM t JOIN wanted USING (code)"], "kept.maintain = 'async'",
                  ["INSERT INTO wanted SELECT md5(i::text) FROM generate_series(1, 60000, 100) i",
                   "UPDATE t SET code = md5('101') WHERE id % 1000 = 7", "DELETE FROM wanted WHERE code < '8'"])
    assert db.status("v0", "state_bytes") < 50000 * 30


# Each bound is null, zero, tiny, huge or no number at some time, and changes its sign.
THRESHOLDS = [
    "abs(x - low) > high", "abs(n - low_n) <= 2 * high_n", "(x - low) / nullif(high, 0) > 1", "low_n - n >= 0.1",
    "n * low_n < 0.12", "-abs(3 * (n + 1) - low_n) / 2 < high_n", "i - 4611686018427387904 - low_n > high_n",
    "abs((n - low_n) * high_n) - 1 > low_n", "last - at < '1 day'", "abs(day - last::date) > 2",
    "id::text > word"]
BOUNDS = ["0.3, 0.1", "0.4, 0.1", "0.1, 0.3", "0.2, -0.1", "-2, 0", "1e15, 1e-30", "0.1, NULL", "0, 1", "'NaN', 1",
          "1, 2", "1, 'Infinity'", "1e30, 3", "0.3, 0.1"]


@both_modes
def test_arithmetic_with_a_bound_that_moves(db, mode):
    db.execute(f"""{NUMBERS}; CALL fill(3); DELETE FROM t WHERE abs(x) BETWEEN 1e200 AND 1e300;
                   CREATE TABLE b (half int, low numeric, high numeric, at timestamptz);
                   INSERT INTO b VALUES (0), (1)""")
    bounds = """max(low) AS low_n, max(high) AS high_n, max(low::float8) AS low, max(high::float8) AS high,
                max(at) AS last, max(low::text) AS word"""
    queries = [form.format(bounds, test) for test in THRESHOLDS for form in (
        "SELECT id FROM t, (SELECT {} FROM b) b WHERE {}",
        "SELECT id, {1} FROM t LEFT JOIN (SELECT half, {0} FROM b GROUP BY 1) b ON half = id % 3")]
    low, high = (f"(SELECT max({bound}) FROM b WHERE half = id % 3)" for bound in ("low", "high"))
    queries += [f"SELECT id FROM t WHERE abs(n - {low}) > 2 * {high}", f"SELECT id, n - {low} <= {high} FROM t",
                f"SELECT id, n < coalesce({low}, 1) + {high} FROM t", f"SELECT id, n < greatest({low}, {high}) FROM t",
                f"SELECT id FROM t WHERE n - {low} < {high.replace('% 3', '% 2')}",
                """SELECT id FROM t JOIN (SELECT half, -half AS twin, max(low) AS low FROM b GROUP BY 1, 2) l
                   ON l.half = i % 2 AND twin = i % 2 JOIN (SELECT half, low AS own, max(high) AS high FROM b
                   GROUP BY 1, 2) h ON h.half = i % 2 AND own = n WHERE id > low + high"""]
    assert_follow(db, queries, mode, [
        f"""UPDATE b SET (low, high, at) = ({pair}, timestamptz '2021-03-13' + {step % 5} * interval '1 day')
            WHERE half <= {step % 2}; UPDATE t SET x = -x, n = -n WHERE id = {step + 1}"""
        for step, pair in enumerate(BOUNDS)])


SHARES = ["CASE WHEN d = 0 THEN NULL WHEN {0} / d > 0.3 THEN 'A' WHEN {0} / d > 0.1 THEN 'B' ELSE 'C' END",
          "CASE WHEN d <> 0 THEN ({0} - e) / d >= 0.1 END", "{0} * d <= e", "{0} / nullif(d, 0) < 0.1"]


@both_modes
def test_shares_of_each_type_behind_a_guard(db, mode):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(-20, 20);
                  CREATE TABLE b (half int, d numeric, e numeric); INSERT INTO b VALUES (0, 10, 1), (1, 0, 1)""")
    queries = [f"""SELECT id, {test.format(f'id::{kind}')} FROM t
                   LEFT JOIN (SELECT half, max(d::{kind}) AS d, max(e::{kind}) AS e FROM b GROUP BY 1) b
                   ON half = id % 3""" for kind in ("numeric", "real", "float8") for test in SHARES]
    queries += ["SELECT id FROM t, (SELECT max(d::int) AS d, max(e::int2) AS e FROM b) b WHERE id * d > e",
                "SELECT id FROM t, (SELECT max(abs(d) + 1)::money AS d FROM b) b WHERE id::money / d >= 0.1"]
    assert_follow(db, queries, mode, [f"UPDATE b SET (d, e) = ({pair}) WHERE half <= {step % 2}" for step, pair in
                                      enumerate(["0, 2", "30, 0", "29.999999, 0", "30.000002, 0", "-10, 1", "0, NULL",
                                                 "NULL, 3", "10, 3", "9.9999995, 3", "0, 0", "7, 70"])])


def test_a_divisor_of_zero_fails_where_the_query_does(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, kind int, n numeric); INSERT INTO t VALUES (1, 0, 1), (2, 0, 0)")
    query = "SELECT id, CASE WHEN id > 2 THEN n / sum(n) OVER (PARTITION BY kind) > 0.5 END AS large FROM t"
    db.keep("v", query, "kept.maintain = 'immediate', kept.require_incremental")
    db.execute("UPDATE t SET n = 0; INSERT INTO t VALUES (3, 0, NULL)")
    assert not difference(db, "v", query)
    with pytest.raises(DivisionByZero):
        db.execute("UPDATE t SET n = 0")


@both_modes
def test_networks(db, mode):
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, address inet, network cidr);
                  CREATE PROCEDURE fill() BEGIN ATOMIC
                      INSERT INTO t (address, network) SELECT v, v::cidr FROM unnest('{0.0.0.0/0, 10.0.0.9/8, 10.0.0.1,
                          10.255.255.255, 10.0.0.0/31, 11.0.0.0, 255.255.255.255, ::/0, ::, ::a00:1, 2001:db8::1/32,
                          2001:db8::2, ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff, NULL}'::inet[]) v;
                  END; CALL fill()""")
    queries = [f"SELECT a.id, b.id FROM t a LEFT JOIN t b ON a.address {test}" for test in (
        "<< b.network", "<<= b.network", ">> b.address", ">>= b.network", "&& b.address",
        "BETWEEN b.network AND b.address")]
    assert_follow(db, queries, mode, ["CALL fill()", "DELETE FROM t WHERE id % 3 = 0", "UPDATE t SET id = -id"])


LAST_PRICE = "(SELECT max({0}) FROM p WHERE item = {1}.item AND {0} <= o.at)"
AS_OF = [f"SELECT o.id, p.id FROM o {join} p ON p.item = o.item AND p.{time} = {LAST_PRICE.format(time, owner)}"
         for join in ("JOIN", "LEFT JOIN", "RIGHT JOIN") for owner in "op" for time in ("at", "day", "local")] + [
    form.format(f"p.item = o.item AND p.{time} {test} {LAST_PRICE.format(time, owner)}")
    for time, test, owner in [("at", "=", "o"), ("local", "=", "p"), ("day", "IN", "o"), ("at", "<", "o")]
    for form in ("SELECT id, (SELECT sum(id) FROM p WHERE {}) FROM o", "SELECT o.id, p.id FROM o, p WHERE {}",
                 "SELECT o.id, p.id FROM o LEFT JOIN LATERAL (SELECT id FROM p WHERE {}) p ON p.id > 2",
                 "SELECT id, NOT EXISTS (SELECT FROM p WHERE {}) FROM o")] + [
    f"SELECT o.id, p.id FROM o JOIN p ON p.item = o.item WHERE o.id % 3 > 0 AND p.at = {LAST_PRICE.format('at', 'o')}",
    f"SELECT o.id, p.id, last FROM o LEFT JOIN (p CROSS JOIN LATERAL {LAST_PRICE.format('at', 'o')} m (last)) "
    "ON p.at = last AND p.id % 2 = 0",
    "SELECT o.id, p.id FROM o LEFT JOIN p ON p.id = (SELECT id FROM p WHERE item = o.item ORDER BY at, id LIMIT 1)",
    "SELECT o.id, (SELECT id FROM p WHERE item = o.item AND local < o.at ORDER BY local DESC, id LIMIT 1) FROM o",
    "SELECT o.id, ARRAY(SELECT id FROM p WHERE item = o.item AND local < o.at ORDER BY local DESC, id LIMIT 2) FROM o"]


@both_modes
@pytest.mark.settings({"timezone": "America/New_York"})
def test_the_last_row_before_each_where_clocks_change(db, mode):
    db.execute("""CREATE TABLE o (id serial PRIMARY KEY, item int, at timestamptz);
                  CREATE TABLE p (id serial PRIMARY KEY, item int, at timestamptz, day date, local timestamp);
                  CREATE PROCEDURE fill(step int) BEGIN ATOMIC
                      INSERT INTO o (item, at)
                      SELECT nullif(i % 3, 2), timestamptz '2021-03-14 01:00' + i * step * '1 min'::interval
                      FROM generate_series(0, 19) i;
                      INSERT INTO p (item, at, day, local) SELECT i % 2, t, date '2021-03-05' + i, t
                      FROM generate_series(0, 11) i,
                           LATERAL (SELECT timestamp '2021-03-14 01:30' + i * step * '1 min'::interval) s (t);
                  END; CALL fill(11)""")
    assert_follow(db, AS_OF, mode, ["CALL fill(7)", "DELETE FROM p WHERE id % 3 = 0", "UPDATE o SET item = 1 - item",
                                    "UPDATE p SET item = NULL, at = NULL WHERE id % 5 = 0", "DELETE FROM p"])
