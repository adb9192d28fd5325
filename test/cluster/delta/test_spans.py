"""Ranges of values that are no numbers, such as text, are looked up in the order of their comparison."""

import re

import pytest

from faults import both_modes
from lookups import assert_follow

# Each gives a value for the number n. Some are too long for any index.
WORD = """(ARRAY['a', 'B', 'ä', '_', 'b ', 'Z'])[n % 6 + 1] || n % 17
          || CASE WHEN n % 19 = 0 THEN (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 300) i)
                  ELSE '' END"""
TYPES = {
    "text": WORD,
    'text COLLATE "C"': WORD,
    "text COLLATE loose": WORD,
    "word": WORD,
    "char(3)": "left(md5(n::text), n % 3)",
    "uuid": "md5((n % 40)::text)::uuid",
    "bytea": "int4send(n % 50)",
    "size": "(enum_range(NULL::size))[n % 3 + 1]",
    "pg_lsn": "'0/0'::pg_lsn + n % 30",
    "varbit": "(n % 20)::bit(5)",
}
CONDITIONS = ["a.v BETWEEN b.v AND b.w", "a.g = b.g AND a.v <= b.w AND b.v < a.w", "a.v = b.w",
              "a.id < 30 AND a.v BETWEEN SYMMETRIC b.v AND b.w",
              "a.g IS NOT DISTINCT FROM b.g AND (b.v IS NULL OR b.v <= a.v) AND (b.w IS NULL OR a.v < b.w)"]


@both_modes
def test_a_range_of_each_type(db, mode):
    icu = db.value("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'")
    db.execute("CREATE DOMAIN word AS varchar; CREATE TYPE size AS ENUM ('small', 'large');"
               "CREATE COLLATION loose " + ("(PROVIDER = icu, LOCALE = 'und-u-ks-level1', DETERMINISTIC = false)"
                                            if icu else 'FROM "POSIX"'))
    db.execute("ALTER TYPE size ADD VALUE 'medium' BEFORE 'large'")
    queries, writes = [], []
    for number, (kind, value) in enumerate(TYPES.items()):
        db.execute(f"""CREATE FUNCTION f{number}(n int) RETURNS {re.sub(" COLLATE.*", "", kind)}
                       RETURN CASE WHEN n % 11 <> 0 THEN {value} END;
                       CREATE TABLE t{number} (id serial PRIMARY KEY, g int, v {kind}, w {kind})""")
        insert = f"""INSERT INTO t{number} (g, v, w) SELECT nullif(n % 4, 0), f{number}(n), f{number}(n * 7 + 1)
                     FROM generate_series({{}}, {{}}) n"""
        db.execute(insert.format(1, 130))
        queries += [f"SELECT a.id, b.id AS b FROM t{number} a LEFT JOIN t{number} b ON {each}" for each in CONDITIONS]
        queries.append(f"""SELECT a.id, b.id AS b FROM t{number} a,
                           LATERAL (SELECT id FROM t{number} WHERE v <= a.w ORDER BY v DESC, id LIMIT 1) b""")
        writes.append([insert.format(131, 154), f"UPDATE t{number} SET v = w, w = v WHERE id IN (19, 22, 30)",
                       f"DELETE FROM t{number} WHERE id % 19 = 0 OR id = 3"])
    assert_follow(db, queries, mode, [";".join(step) for step in zip(*writes)])


@both_modes
def test_bounds_in_two_collations_or_types_are_not_one_range(db, mode):
    db.execute("""CREATE TABLE t (id serial PRIMARY KEY, v text, w text, n name, r int4range);
                  INSERT INTO t (v, w, n, r) SELECT chr(60 + i), chr(66 + i), chr(63 + i), int4range(i, i + 2)
                  FROM generate_series(1, 50) i""")
    queries = [f"SELECT a.id, b.id AS b FROM t a JOIN t b ON {each}" for each in (
        'a.v >= b.v AND a.v <= b.w COLLATE "C"', "a.v >= b.v AND a.n <= b.n", "a.r && b.r AND a.r < b.r")]
    assert_follow(db, queries, mode, ["UPDATE t SET v = lower(v) WHERE id % 9 = 0", "DELETE FROM t WHERE id = 20"])


def test_a_range_of_text_needs_no_rights_in_the_schema_kept(db):
    db.execute("""CREATE ROLE ranger; GRANT CREATE ON SCHEMA public TO ranger; REVOKE USAGE ON SCHEMA kept FROM PUBLIC;
                  SET ROLE ranger; CREATE TABLE t (id int PRIMARY KEY, low text, high text)""")
    db.keep("v", "SELECT a.id FROM t a JOIN t b ON a.low BETWEEN b.low AND b.high", "kept.maintain = 'immediate'")
    db.execute("INSERT INTO t VALUES (1, 'a', 'b')")
    assert db.column("TABLE v") == [1]


@pytest.mark.parametrize("order", ["i", "md5(i::text)"], ids=["rising", "scattered"])
def test_a_span_is_found_in_few_pages_after_a_long_common_start(db, order):
    db.execute(f"""CREATE FUNCTION code(i int) RETURNS text RETURN repeat('https://', 40) || lpad(i::text, 7, '0');
                   CREATE TABLE t (span text[]); CREATE INDEX spans ON t USING gist (span kept.span_ops);
                   INSERT INTO t VALUES (ARRAY[code(0), NULL]);
                   INSERT INTO t SELECT ARRAY[code(i * 10), code(i * 10 + 9)] FROM generate_series(1, 4000) i
                   ORDER BY {order}; SET enable_seqscan = off; SET enable_indexscan = off""")
    for value in range(15, 40000, 3973):
        [plan] = db.value("""EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON)
                             SELECT FROM t WHERE span OPERATOR(kept.&&&) ARRAY[code(%s), code(%s)]""", value, value)
        [scan] = plan["Plan"]["Plans"]
        assert scan["Actual Rows"] == 2
        assert scan["Shared Hit Blocks"] + scan["Shared Read Blocks"] <= 12
    assert db.value("SELECT pg_relation_size('spans') / 8192") > 50
    assert db.value("SELECT amvalidate(oid) FROM pg_opclass WHERE opcname = 'span_ops'")


def test_a_fill_does_not_look_up_values_that_are_too_long_to_index(db):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, v text);
                  INSERT INTO t SELECT i, lpad(i::text, 4, '0') || repeat('x', 1100) FROM generate_series(1, 250) i""")
    db.execute("BEGIN")
    db.keep("v", "SELECT id, (SELECT id FROM t WHERE v < a.v ORDER BY v DESC LIMIT 1) AS last FROM t a",
            "kept.maintain = 'immediate'")
    read = db.value("SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^kept_state'")
    db.execute("COMMIT")
    assert read < 250 * 40
    assert db.value("SELECT count(*) FROM v WHERE last = id - 1") == 249
