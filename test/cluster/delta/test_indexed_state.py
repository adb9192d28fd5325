"""Operators that step through an index, on more rows and odder values than the random test has."""

import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from math import isqrt

import psycopg2
import pytest

from harness import assert_matches_query, difference, wait_until

MODES = pytest.mark.parametrize("maintain", ["async", "immediate"])

# `body` and `amount` are now and then too long for a btree.
TABLE = """
CREATE FUNCTION noise(seed int, n int) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(md5((seed * i)::text), '') FROM generate_series(1, n) i);
CREATE FUNCTION row_for(
    id int, OUT g int, OUT k int, OUT at timestamptz, OUT body text, OUT amount numeric, OUT x float8)
RETURN (nullif((random() * 3)::int, 3), nullif((random() * 40)::int, 7),
        timestamptz '2020-01-25' + (random() * 2400)::int * interval '1 hour',
        nullif(chr(97 + (random() * 5)::int), 'c') || noise(id, CASE WHEN random() < 0.2 THEN 200 ELSE 1 END),
        (random() * 90)::int +
            CASE WHEN random() < 0.1 THEN ('0.' || translate(noise(id, 250), 'abcdef', '123456'))::numeric ELSE 0 END,
        nullif((random() * 1000)::int, 500) / 7::float8);
CREATE TABLE t (id serial PRIMARY KEY, g int, k int, at timestamptz, body text, amount numeric, x float8);
CREATE PROCEDURE stir(writes int) BEGIN ATOMIC
    DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY random() LIMIT writes);
    UPDATE t SET (k, body, x) = (SELECT k, body, x FROM row_for(id))
    WHERE id IN (SELECT id FROM t ORDER BY random() LIMIT writes);
    INSERT INTO t (g, k, at, body, amount, x) SELECT r.* FROM generate_series(1, writes) i, row_for(i) r;
END;
SELECT setseed(0.5);
CALL stir(400)"""

WINDOWS = [
    "rank() OVER (ORDER BY k DESC), dense_rank() OVER (ORDER BY k DESC), count(x) OVER (ORDER BY k DESC)",
    "row_number() OVER (PARTITION BY g ORDER BY body NULLS FIRST, id), rank() OVER (ORDER BY amount DESC NULLS LAST)",
    "sum(x) OVER w, avg(x) OVER w, avg(k) OVER w, min(body) OVER w FROM t WINDOW w AS (PARTITION BY g ORDER BY at, id)",
    "sum(k) OVER (ORDER BY at DESC, id ROWS BETWEEN UNBOUNDED PRECEDING AND 3 PRECEDING)",
    "count(*) FILTER (WHERE k > 9) OVER (ORDER BY k, id ROWS BETWEEN UNBOUNDED PRECEDING AND 2 FOLLOWING)",
    "sum(k) OVER (ORDER BY at RANGE BETWEEN '1 month' PRECEDING AND '1 day' FOLLOWING)",
    "sum(k) OVER (PARTITION BY g ORDER BY at DESC RANGE BETWEEN '1 day' FOLLOWING AND '1 month' FOLLOWING)",
    "max(x) OVER (ORDER BY amount RANGE BETWEEN 2.5 PRECEDING AND 0.5 PRECEDING)",
    "sum(k) OVER (ORDER BY k GROUPS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE GROUP)",
    "lag(x, 3) OVER w, lead(k, 2, -1) OVER w, nth_value(x, 5) OVER w FROM t WINDOW w AS (ORDER BY body DESC, id)",
    """last_value(x) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING), lead(k) OVER w, sum(k) OVER w
       FROM t WINDOW w AS (PARTITION BY g ORDER BY x, id)""",
    "ntile(4) OVER (PARTITION BY g ORDER BY x, id), max(x) OVER (PARTITION BY g)",
    """stddev(x) OVER w, var_pop(x::real) OVER w, corr(x, k) FILTER (WHERE k > 3) OVER w, regr_count(x, k) OVER w,
       stddev(k) OVER w, var_pop(nullif(k, 3) / 7.0) OVER w, avg(at - '2020-01-01') OVER w,
       stddev_pop(CASE WHEN id % 97 = 0 THEN 'inf' ELSE k * 1e20 END) OVER w
       FROM t WINDOW w AS (PARTITION BY g ORDER BY at, id)""",
    """avg(k) OVER (w ROWS BETWEEN 2 FOLLOWING AND UNBOUNDED FOLLOWING),
       min(x) OVER (w ROWS BETWEEN 3 PRECEDING AND UNBOUNDED FOLLOWING) FROM t WINDOW w AS (ORDER BY k, id)""",
    """percent_rank() OVER w, cume_dist() OVER w, bit_and(-k::int2) OVER (PARTITION BY k),
       nth_value(k, 9) OVER (w RANGE BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
       FROM t WINDOW w AS (PARTITION BY g ORDER BY k)""",
    "min(at) OVER (PARTITION BY body, g), k > avg(k) OVER (PARTITION BY g), x <> max(x) OVER ()",
    """rank() OVER w <= 20, dense_rank() OVER w NOT IN (1, 3), row_number() OVER (PARTITION BY g ORDER BY k, id) > 2
       FROM t WINDOW w AS (PARTITION BY g ORDER BY k DESC)""",
    "CASE WHEN k = 0 THEN NULL WHEN x / k > (SELECT avg(k) FROM t) THEN 1 END FROM t",
]
QUERIES = [f"SELECT id, {calls}" + ("" if " FROM t" in calls else " FROM t") for calls in WINDOWS] + [
    "SELECT g, min(body), max(body), min(amount), max(at) FROM t GROUP BY g",
    """SELECT g, percentile_disc(ARRAY[0, 0.25, NULL, 1]) WITHIN GROUP (ORDER BY body DESC),
       percentile_cont(ARRAY[[0.1], [0.5]]) WITHIN GROUP (ORDER BY x), mode() WITHIN GROUP (ORDER BY k) FROM t
       GROUP BY g""",
    "SELECT percentile_cont(0.37) WITHIN GROUP (ORDER BY at - '2020-01-01'), avg(at - '2020-01-01'), sum(k::money) "
    "FROM t",
    "SELECT id FROM t ORDER BY body DESC, amount, id LIMIT 70",
    "SELECT id FROM t ORDER BY k NULLS FIRST FETCH FIRST 20 ROWS WITH TIES",
    "SELECT id, rank() OVER w, sum(x::int) OVER w FROM t WINDOW w AS (ORDER BY k DESC) ORDER BY k DESC, id LIMIT 9",
    """SELECT * FROM (SELECT id, lead(x, 2) OVER w, row_number() OVER w AS place FROM t
       WINDOW w AS (PARTITION BY g ORDER BY x, id)) t WHERE place < 4""",
    """SELECT id, count(*) OVER (ORDER BY CASE WHEN k < 20 THEN k ELSE (k - 30.5) * 'inf'::float8 END
       RANGE 'inf' PRECEDING) FROM t""",
    "SELECT id FROM t WHERE 50 - (SELECT avg(k) FROM t) * 1.5 <= k",
    """SELECT g, count(*) FILTER (WHERE k < low OR k > high) FROM t
       LEFT JOIN (SELECT g, avg(k) - stddev(k) AS low, avg(k) + stddev(k) AS high FROM t GROUP BY g) s USING (g)
       GROUP BY g""",
    """SELECT id, low IS NOT NULL, CASE WHEN low > 0 THEN k > 90 / low END FROM t
       LEFT JOIN (SELECT g, min(k) AS low FROM t WHERE g > 0 GROUP BY g) s USING (g)""",
    "SELECT id, EXISTS (SELECT FROM t WHERE at::date = o.at::date AND g <> o.g) FROM t o",
    """SELECT a.has, b.x FROM (SELECT 1 AS one, EXISTS (SELECT FROM t) AS has FROM t GROUP BY g) a
       FULL JOIN t b ON true WHERE a.one <> b.id""",
    "SELECT id FROM t o WHERE id IN (SELECT k FROM t WHERE id <> o.id)",
    "SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY g ORDER BY k DESC) AS place FROM t) t WHERE 4 > place",
    "SELECT * FROM (SELECT id, rank() OVER (ORDER BY g DESC) AS place FROM t) t WHERE place IN (1, 70)",
    "SELECT DISTINCT ON (body) id FROM t ORDER BY body, amount DESC, id",
    "SELECT a.id, b.id AS b FROM t a JOIN t b ON a.body = b.body AND a.amount = b.k::int8",
    "SELECT a.id, b.id AS b FROM t a LEFT JOIN t b ON b.amount BETWEEN a.x AND a.x + 0.1 AND a.g IS NOT DISTINCT "
    "FROM b.g",
    "SELECT a.id, b.id AS b FROM t a JOIN t b ON a.at::date = b.at AND a.k < 5",
    "SELECT a.id, count(*) FROM t a JOIN t b ON int4range(a.k, a.k + a.g) && int4range(b.k, b.k + 1) "
    "AND b.id % 50 = 0 GROUP BY 1",
    """WITH RECURSIVE r AS (SELECT 0 AS k UNION SELECT t.id % 41 FROM r JOIN t ON t.k = r.k
       AND t.id % 7 = 0) TABLE r""",
]


def keep_all(db, queries, maintain):
    db.keep_each(queries, f"kept.maintain = '{maintain}'")
    db.sync()
    return db.value("SELECT sum(recomputes) FROM kept.views")


def assert_all_follow(db, queries, recomputes):
    db.sync()
    for number, query in enumerate(queries):
        assert not difference(db, f"v{number}", query), query
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


@MODES
@pytest.mark.settings({"timezone": "America/New_York", "kept.memory_limit": "8MB"})
def test_views_follow_small_and_large_changes(db, maintain):
    db.execute(TABLE)
    recomputes = keep_all(db, QUERIES, maintain)
    for writes in (1, 1, 2, 5, 30, 1, 300):
        db.execute("CALL stir(%s)", writes)
        assert_all_follow(db, QUERIES, recomputes)
    assert set(db.column("SELECT kept.verify(matview) FROM kept.views")) == {0}


def has_no_other(own, other):
    return f"SELECT id, x FROM t o WHERE {own} AND NOT EXISTS (SELECT FROM t WHERE {other})"


FIRST_OF_GROUPS = [has_no_other(*parts) for parts in [
    ("true", "g = o.g AND k > o.k"), ("x > 50", "o.k > k AND o.g = g AND at::date = o.at::date"),
    ("k < 30 AND id > 9", "k < 30 AND -g < -o.g"), ("true", "k = o.k AND amount < o.amount"),
    ("true", "amount = o.amount AND body > o.body")]]
OTHER_ANTI_JOINS = [has_no_other(*parts) for parts in [
    ("true", "g = o.g AND k >= o.k"), ("true", "g = o.k AND k > o.g"), ("true", "k < 30 AND g = o.g AND k > o.k"),
    ("true", "g = o.g AND k > o.k AND x > o.x"), ("true", "g = o.g AND k > o.k + 1"), ("true", "k = o.k")]]


@MODES
def test_an_anti_join_that_finds_the_first_of_each_group_is_a_limit(db, maintain):
    queries = FIRST_OF_GROUPS + OTHER_ANTI_JOINS
    db.execute(TABLE)
    recomputes = keep_all(db, queries, maintain)
    for number, query in enumerate(queries):
        assert ("Anti join" in db.value(f"SELECT kept.explain('v{number}')")) == (query in OTHER_ANTI_JOINS), query
    for writes in (0, 1, 5, 200):
        db.execute("CALL stir(%s)", writes)
        assert_all_follow(db, queries, recomputes)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_more_groups_than_fit_in_memory(db):
    queries = ["SELECT g, min(x), percentile_disc(0.5) WITHIN GROUP (ORDER BY x), sum(x) FROM t GROUP BY g"]
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, g int, x float8);
                  INSERT INTO t SELECT i, i % 3000, i * 37 % 101 FROM generate_series(1, 12000) i""")
    recomputes = keep_all(db, queries, "async")
    db.execute("UPDATE t SET x = 100 - x WHERE id % 7 < 3")
    assert_all_follow(db, queries, recomputes)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_groups_that_do_not_fit_in_memory_are_not_written_for_each_of_their_rows(db):
    query = "SELECT g, count(*), max(id::text) FROM t GROUP BY g"
    db.execute("CREATE TABLE t AS SELECT i AS id, i % 10000 AS g FROM generate_series(1, 100000) i")
    updates = "SELECT sum(n_tup_upd) FROM pg_stat_xact_sys_tables WHERE relname ~ '^kept_state_'"
    db.execute("BEGIN")
    db.keep("v", query, "kept.maintain = 'immediate'")
    assert db.value(updates) == 0
    db.execute("INSERT INTO t SELECT -id, g FROM t; DELETE FROM t WHERE id % 3 = 0")
    assert db.value(updates) == 20_000
    assert not difference(db, "v", query)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_groups_that_outgrow_memory_are_written_early_and_visited_again(db):
    queries = ["SELECT g, max(body), min(n), percentile_disc(0.5) WITHIN GROUP (ORDER BY n) FROM t GROUP BY g"]
    rows = "SELECT i % 400 AS g, {} * i AS n, repeat('{}', i / 400 % 3 * 2000) AS body FROM generate_series(0, 1199) i"
    db.execute(f"CREATE TABLE t AS {rows.format(1, 'a')}")
    recomputes = keep_all(db, queries, "immediate")
    assert_all_follow(db, queries, recomputes)
    db.execute(f"WITH gone AS (DELETE FROM t WHERE n < 400) INSERT INTO t {rows.format(2, 'bbb')} WHERE i >= 400")
    assert_all_follow(db, queries, recomputes)


@pytest.mark.settings({"kept.memory_limit": "8MB"})
def test_more_groups_wait_for_their_next_value_than_fit_in_memory(db):
    queries = ["SELECT g, min(v), percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM t GROUP BY g"]
    db.execute("CREATE TABLE t AS SELECT i % 60000 AS g, i AS v FROM generate_series(1, 120000) i")
    recomputes = keep_all(db, queries, "immediate")
    db.execute("DELETE FROM t WHERE v <= 60000")
    assert_all_follow(db, queries, recomputes)


@MODES
@pytest.mark.parametrize("type", ["text", "numeric", "interval"])
def test_the_next_extremes_from_the_users_index_outlast_their_queries(db, maintain, type):
    queries = ["SELECT g, min(a), max(a), min(b), max(b) FROM t GROUP BY g"]
    db.execute(f"""CREATE TABLE t AS SELECT i AS id, i % 3 AS g, i::text::{type} AS a, (i * 7)::text::{type} AS b
                   FROM generate_series(100, 130) i; CREATE INDEX ON t (g, a); CREATE INDEX ON t (g, b)""")
    recomputes = keep_all(db, queries, maintain)
    db.execute("DELETE FROM t WHERE id NOT BETWEEN 105 AND 125")
    assert_all_follow(db, queries, recomputes)


def test_the_extremes_of_a_whole_table_are_built_from_its_index_and_ask_it_only_when_they_leave(db):
    query = "SELECT min(n), max(n), max(id) AS last FROM t"
    read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
              WHERE relname IN ('t', 't_pkey', 't_n_idx')"""
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, n int); CREATE INDEX ON t (n);
                  INSERT INTO t SELECT i, nullif(i / 2, 7) FROM generate_series(2, 9000) i; ANALYZE t; BEGIN""")
    before = db.value(read)
    db.keep("v", query, "kept.maintain = 'immediate'")
    built = db.value(read)
    db.execute("INSERT INTO t VALUES (0, 50), (9001, 5000)")
    assert db.value(read) == built < before + 20
    for change in ("DELETE FROM t WHERE id = 2", "DELETE FROM t WHERE id = 3", "DELETE FROM t WHERE n IS NOT NULL",
                   "DELETE FROM t", "INSERT INTO t VALUES (5, NULL), (4, 4)", "UPDATE t SET n = id + 1, id = -id"):
        db.execute(change)
        assert not difference(db, "v", query), change
    assert db.status("v", "recomputes") == 0


def test_writers_share_ordered_state(server, db):
    queries = [QUERIES[2], "SELECT g, min(x), percentile_disc(0.5) WITHIN GROUP (ORDER BY k) FROM t GROUP BY g",
               "SELECT DISTINCT ON (g) id FROM t ORDER BY g, x, id", "SELECT k, array_agg(x ORDER BY id) FROM t "
               "GROUP BY k"]
    db.execute(TABLE)
    recomputes = keep_all(db, queries, "immediate")

    def write(seed):
        dice = random.Random(seed)
        with server.connect() as session:
            for _ in range(40):
                session.execute("UPDATE t SET x = %s, k = %s WHERE id = %s", *map(dice.randrange, (99, 9, 400)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))  # raises any writer's error
    assert_all_follow(db, queries, recomputes)


@MODES
def test_row_numbers_stay_with_their_rows(db, maintain):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT i, i FROM generate_series(1, 50) i")
    query = "SELECT row_number() OVER () AS number, id % 25 AS g, sum(n) FROM t GROUP BY 2"
    db.keep("v", query, f"kept.maintain = '{maintain}'")

    def numbers():
        db.sync()
        return dict(db.execute("SELECT g, number FROM v"))

    first = numbers()
    db.execute("UPDATE t SET n = -n WHERE id % 3 = 0; INSERT INTO t VALUES (-1, 0)")
    assert numbers() == first | {-1: 26}
    db.execute("DELETE FROM t WHERE id % 25 = 4")
    assert numbers() == {g: number for g, number in first.items() if g != 4} | {-1: first[4]}


def exact_results(xs, ys):
    def root(value):
        return Fraction(isqrt(int(value * 4**2000)), 2**2000)

    n, x_mean, y_mean = len(xs), Fraction(sum(xs), len(xs)), Fraction(sum(ys), len(ys))
    xx, xy = (sum((x - x_mean) * other for x, other in zip(xs, others)) for others in (xs, ys))
    yy = sum((y - y_mean) * y for y in ys)
    pairs = {"covar_pop": xy / n, "covar_samp": xy / (n - 1), "corr": xy / root(xx * yy), "regr_count": n,
             "regr_avgx": x_mean, "regr_avgy": y_mean, "regr_sxx": xx, "regr_sxy": xy, "regr_syy": yy,
             "regr_slope": xy / xx, "regr_intercept": y_mean - x_mean * xy / xx, "regr_r2": xy * xy / (xx * yy)}
    singles = {"sum": sum(xs), "avg": x_mean, "var_pop": xx / n, "var_samp": xx / (n - 1),
               "stddev_pop": root(xx / n), "stddev_samp": root(xx / (n - 1))}
    return {f"{name}(x)": value for name, value in singles.items()} | {
        f"{name}(y, x)": value for name, value in pairs.items()}


@MODES
def test_floats_are_rounded_once(db, maintain):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, x float8, y float8); SET extra_float_digits = 3")
    calls = ", ".join(f"{call} AS c{number}" for number, call in enumerate(exact_results([1, 2], [1, 2])))
    db.keep("v", f"SELECT {calls} FROM t", f"kept.maintain = '{maintain}'")
    dice, rows = random.Random(1), {}
    for step in range(60):
        if step % 3 == 2 and len(rows) > 3:
            gone = dice.choice(list(rows))
            del rows[gone]
            db.execute("DELETE FROM t WHERE id = %s", gone)
        else:
            rows[step] = [dice.uniform(-1, 1) * 10.0 ** dice.choice([-120, -3, 0, 0, 17, 100]) for _ in "xy"]
            db.execute("INSERT INTO t VALUES (%s, %s, %s)", step, *map(repr, rows[step]))
        if len(rows) < 2:
            continue
        xs, ys = ([Fraction(row[i]) for row in rows.values()] for i in (0, 1))
        db.sync()
        expected = exact_results(xs, ys)
        assert dict(zip(expected, db.execute("TABLE v")[0])) == {call: float(value) for call, value in expected.items()}
    assert db.value("SELECT kept.verify('v')") == 0


FLOAT_CALLS = [f"{name}({x})" for name in ("sum", "avg", "var_pop", "stddev") for x in ("x", "x::float4")] + [
    f"{name}(y, x)" for name in """corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept regr_r2
                                  regr_slope regr_sxx regr_sxy regr_syy""".split()]


def test_floats_that_are_special_or_few(db):
    """On two such rows, PostgreSQL's own results are right to a float4's digits."""
    values = ["NULL", "'NaN'", "'inf'", "'-inf'", "'-0'", "1", "3"]
    pairs = [f"{x}::float8, {y}::float8" for x in values for y in values[:3] + values[-2:]]
    db.execute(f"""CREATE TABLE pairs AS SELECT row_number() OVER () AS n, *
                   FROM (VALUES ({'), ('.join(pairs)})) p (x, y);
                   CREATE TABLE t (g int8, x float8, y float8, extra bool)""")
    # Adding zero hides the sign of a zero, which for all but a sum rests on the formula.
    calls = [call if call.startswith("sum") else f"({call} + 0)::float4" for call in FLOAT_CALLS]
    query = f"SELECT g, ROW({', '.join(calls)})::text FROM t GROUP BY g"
    db.keep("v", query, "kept.maintain = 'immediate', kept.require_incremental")
    db.execute("""INSERT INTO t SELECT a.n * 100 + b.n, r.* FROM pairs a, pairs b,
                  LATERAL (VALUES (a.x, a.y, false), (b.x, b.y, true)) r""")
    assert not difference(db, "v", query)
    db.execute("DELETE FROM t WHERE extra")
    assert not difference(db, "v", query)


@MODES
def test_a_recursion_loses_a_cycle_that_loses_its_way_in(db, maintain):
    queries = [f"WITH RECURSIVE r AS (SELECT id FROM t WHERE parent IS NULL {union} SELECT t.id FROM r JOIN t "
               "ON parent = r.id) TABLE r"
               for union in ("UNION", "UNION ALL")]
    db.execute("CREATE TABLE t (id int PRIMARY KEY, parent int); INSERT INTO t SELECT i, nullif(i - 1, 0) "
               "FROM generate_series(1, 9) i")
    recomputes = keep_all(db, queries, maintain)
    for parent in (7, 1, 3, 2):
        db.execute("UPDATE t SET parent = %s WHERE id = 3", parent)
        assert_all_follow(db, queries, recomputes)


# Equal numbers can be written in two ways. A number and its negative hash alike, and are not equal.
@pytest.mark.parametrize("sign", ["1", "round(1, e.id % 2)", "1.0 - e.id % 2 * 2"])
def test_a_recursion_is_filled_with_each_row_at_its_least_depth(db, sign):
    queries = [f"""WITH RECURSIVE r (id, sign) AS (SELECT 1, 1::numeric UNION
                   SELECT e.target, {sign} FROM r JOIN edge e ON e.source = r.id) SELECT id, sign::int FROM r"""]
    db.execute("""CREATE TABLE edge (id int PRIMARY KEY, source int, target int);
                  INSERT INTO edge SELECT i, i % 3000, hashint4(i) & 4095 FROM generate_series(1, 6000) i""")
    recomputes = keep_all(db, queries, "immediate")
    for part in (97, 11, 3):
        assert_all_follow(db, queries, recomputes)
        db.execute(f"DELETE FROM edge WHERE id % {part} = 2")
    assert_all_follow(db, queries, recomputes)


@pytest.mark.settings({"temp_file_limit": "8MB"})
def test_an_endless_recursion_stops_where_its_query_would(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, next int); INSERT INTO t VALUES (1, 2), (2, 3)")
    db.keep("v", "WITH RECURSIVE r AS (SELECT 1 AS id UNION ALL SELECT next FROM r JOIN t USING (id)) TABLE r",
            "kept.maintain = 'immediate'")
    with pytest.raises(psycopg2.errors.ConfigurationLimitExceeded):
        db.execute("UPDATE t SET next = 1 WHERE id = 2")
    assert_matches_query(db, "v")


@MODES
def test_own_indexes_follow_the_users(db, maintain):
    db.execute("""CREATE TABLE p (id int PRIMARY KEY, name text); INSERT INTO p SELECT i, i FROM generate_series(1,
                  20) i;
                  CREATE TABLE c (id int PRIMARY KEY, p int); INSERT INTO c SELECT i, i % 20 FROM generate_series(1,
                  99) i""")
    db.keep("v", "SELECT name, p FROM c JOIN p ON p.id = c.p", f"kept.maintain = '{maintain}'")

    def after(statement):
        db.execute(statement)
        db.execute("UPDATE p SET name = name || '.' WHERE id = 3; UPDATE c SET p = p + 1 WHERE id % 10 = 2")
        assert_matches_query(db, "v")
        return db.status("v", "(state_bytes > 0, strategy)::text"), db.status("v", "recomputes")

    _, recomputes = after("SELECT")
    assert after("CREATE INDEX CONCURRENTLY by_p ON c (p)") == ("(t,incremental)", recomputes)
    assert after("REFRESH MATERIALIZED VIEW v")[0] == "(f,incremental)"
    assert after("DROP INDEX by_p")[0] == "(t,incremental)"
    for change in ("ALTER id TYPE int USING id + 1000", "DROP CONSTRAINT c_pkey", "ADD PRIMARY KEY (id)"):
        assert after(f"ALTER TABLE c {change}")[0] == "(t,incremental)"


@MODES
def test_a_new_column_does_not_make_a_view_take_up_an_index(db, maintain):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, x int); CREATE TABLE u (LIKE t INCLUDING ALL);
                  INSERT INTO t SELECT i, i FROM generate_series(1, 200) i; INSERT INTO u TABLE t""")
    queries = ["SELECT t.id, u.x FROM t JOIN u USING (x)"]
    recomputes = keep_all(db, queries, maintain)
    db.execute("CREATE INDEX ON u (x); ALTER TABLE t ADD z int")
    db.execute("UPDATE t SET x = x + 1 WHERE id = 1")
    assert_all_follow(db, queries, recomputes)


CLOCKS = ["now() - at < '2 s'", "extract(epoch FROM now() - at) / 60 < 2 / 60.0", "at + '2 s' > now()",
          "(at AT TIME ZONE 'UTC') + wait > now() AT TIME ZONE zone", "at > now() - wait",
          "CASE WHEN id > 0 THEN at + interval '2 s' / id > now() ELSE false END"]


def test_rows_leave_as_time_passes(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, at timestamptz, zone text, wait interval)")
    queries = [f"SELECT id FROM t WHERE {condition}" for condition in CLOCKS]
    for number, query in enumerate(queries):
        db.keep(f"v{number}", query, "kept.require_incremental")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    db.execute("""INSERT INTO t VALUES (0, now(), 'UTC', '1 s'), (1, now(), 'UTC', '2 s'), (2, now() + '1 day',
                  'Asia/Tokyo', '3 s'),
                  (3, NULL, NULL, NULL), (4, now(), 'America/Lima', '1 day')""")
    wait_until(lambda: db.value("SELECT now() > at + '2.1 s' FROM t WHERE id = 1"), "the rows to be too old")
    wait_until(lambda: not any(difference(db, f"v{n}", query) for n, query in enumerate(queries)), "the rows to leave")
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


@MODES
def test_a_mode_counts_no_nulls_and_keeps_a_group_that_has_only_those(db, maintain):
    queries = ["SELECT g, mode() WITHIN GROUP (ORDER BY n) FROM t GROUP BY g",
               "SELECT g, mode() WITHIN GROUP (ORDER BY n DESC) FILTER (WHERE n > 1) FROM t GROUP BY g",
               "SELECT mode() WITHIN GROUP (ORDER BY n NULLS FIRST) FROM t",
               "SELECT g, (mode() WITHIN GROUP (ORDER BY ROW(n, n)::pair))::text FROM t GROUP BY g"]
    db.execute("""CREATE TYPE pair AS (a int, b int); CREATE TABLE t (g int, n int);
                  INSERT INTO t VALUES (1, NULL), (1, NULL), (1, 1), (2, NULL), (3, 2)""")
    recomputes = keep_all(db, queries, maintain)
    for change in ["DELETE FROM t WHERE n = 1", "INSERT INTO t VALUES (2, 5), (4, NULL)",
                   "UPDATE t SET n = NULL", "DELETE FROM t WHERE g < 3", "DELETE FROM t"]:
        assert_all_follow(db, queries, recomputes)
        db.execute(change)
    assert_all_follow(db, queries, recomputes)


@pytest.mark.parametrize("calls, has_toast", [
    (["count(*)", "sum(n)", "min(id)"], False),
    ([f"sum(n + {i})" for i in range(400)], True),
    ([f"sum(n * 1e{i}::float8)" for i in range(16)], True)])
def test_totals_have_a_toast_table_only_if_they_can_be_long(db, calls, has_toast):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    queries = [f"SELECT {', '.join(calls)} FROM t"]
    recomputes = keep_all(db, queries, "immediate")
    db.execute("INSERT INTO t VALUES (0, 2)")
    assert_all_follow(db, queries, recomputes)
    toasted = "SELECT reltoastrelid <> 0 FROM pg_class WHERE relname ^@ 'kept_state_' AND relkind = 'm'"
    assert db.value(toasted) == has_toast


@MODES
def test_a_share_of_all_rows_is_tested_when_the_first_row_comes(db, maintain):
    db.execute("CREATE TABLE t (n int)")
    query = "SELECT n FROM (SELECT n, cume_dist() OVER (ORDER BY n) AS share FROM t) t WHERE (share * 7)::int < 4"
    db.keep("v0", query, f"kept.maintain = '{maintain}'")
    db.sync()
    recomputes = db.status("v0", "recomputes")
    db.execute("INSERT INTO t VALUES (1), (2), (3)")
    assert_matches_query(db, "v0")
    assert db.status("v0", "recomputes") == recomputes


def test_a_domain_whose_key_has_lost_its_spelling_is_read_again(db):
    db.execute("""CREATE TABLE t (id int, n numeric, b int); INSERT INTO t VALUES (1, 1.0, 5), (2, 1.00, 5);
                  CREATE TABLE wanted AS SELECT 1::numeric AS n""")
    query = """SELECT found.* FROM wanted w,
               LATERAL (SELECT id, (SELECT count(*) FROM t o WHERE o.id <> t.b) FROM t WHERE n = w.n) found"""
    db.keep("v", query, "kept.maintain = 'immediate'")
    for change in ("DELETE FROM t WHERE id = 1", "INSERT INTO t VALUES (1, 1.0, 5)", "DELETE FROM t WHERE id = 2"):
        db.execute(change)
        assert_matches_query(db, "v")
    assert db.status("v", "recomputes") == 0


@pytest.mark.parametrize("condition, is_copied",
                         [("id = 5", False), ("id < 5", False), ("true", False), ("n = 5", True)])
def test_filtered_rows_beside_a_total_are_copied_unless_an_index_finds_them(db, condition, is_copied):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int)")
    db.keep("v", f"SELECT id, (SELECT sum(n) FROM t) FROM t WHERE {condition}")
    assert ("Copy" in db.value("SELECT kept.explain('v')")) == is_copied
    db.keep("total", f"SELECT sum(id * (SELECT max(id) FROM t)) FROM t WHERE {condition}")
    assert "Copy" not in db.value("SELECT kept.explain('total')")
