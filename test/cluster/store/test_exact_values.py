"""Values are neither cut nor rounded, and an older snapshot sees one whole version."""

from random import Random

import pytest

from faults import both_modes, raises
from harness import assert_matches_query

APPEND = """CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW v (id int PRIMARY KEY, a text NOT NULL,
            b text NOT NULL, c int8 NOT NULL) WITH (add_columns = true) AS SELECT id, a, a, id FROM t$$)"""
REPLACE = "CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT id, x + 100 FROM t')"


@both_modes
@pytest.mark.parametrize("declared, value", [("name", "s"), ("name", "s::varchar"), ("name[]", "ARRAY[s]")])
def test_a_name_is_not_cut(shared_db, mode, declared, value):
    shared_db.execute("CREATE TABLE t (s text); INSERT INTO t VALUES (repeat('a', 63)), (NULL)")
    shared_db.keep("v", f"SELECT {value} FROM t", f"{mode}, kept.schema = 's {declared}'")
    with raises("22001", "too long for type name"):
        shared_db.execute("INSERT INTO t VALUES (repeat('é', 32))")
        shared_db.sync("v")


def test_variances_of_numerics_with_many_decimals(shared_db):
    db, random = shared_db, Random(1)
    db.execute("CREATE TABLE t (id serial PRIMARY KEY, g int, n numeric)")
    db.execute("INSERT INTO t (g, n) VALUES (0, 0), (0, 1e-500 - 1e-16000)")
    calls = ", ".join(f"{name}(n) AS {name}" for name in ("var_samp", "var_pop", "stddev_samp", "stddev_pop"))
    db.keep("v", f"SELECT g, {calls} FROM t GROUP BY g", "kept.maintain = 'immediate'")
    assert_matches_query(db, "v")
    for _ in range(60):
        scales = random.choices([0, 3, 250, 499, 500, 4000, 8191, 8192, 16383], k=2)
        terms = " - ".join(f"{random.randrange(1, 10)}e-{scale}" for scale in scales)
        db.execute(f"INSERT INTO t (g, n) VALUES ({random.randrange(6)}, {terms})")
        db.execute("DELETE FROM t WHERE id = %s", random.randrange(40))
        assert_matches_query(db, "v")
    assert db.status("v", "(strategy, recomputes)::text") == "(incremental,0)"


@both_modes
def test_an_older_snapshot_reads_an_appended_column_as_null(server, db, mode):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a text NOT NULL); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    db.keep("v", "TABLE t", f"{mode}, kept.schema = 'id int PRIMARY KEY, a text NOT NULL'")
    db.execute("CREATE FUNCTION inlined() RETURNS TABLE (id int) STABLE AS 'SELECT id FROM v' LANGUAGE sql")
    db.sync()
    db.execute("SET jit = on; SET jit_above_cost = 0")
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    server.execute(APPEND)
    assert db.execute("SELECT b, c FROM v") == [(None, None)] * 2
    assert db.value("SELECT count(*) FROM v WHERE b IS NULL") == 2
    assert db.value("SELECT count(*) FROM v WHERE c IS NOT NULL") == 0
    db.execute("COMMIT")
    assert db.execute("SELECT b, c FROM v ORDER BY id") == [("a", 1), ("b", 2)]
    assert "One-Time Filter: false" in str(db.execute("EXPLAIN SELECT FROM v WHERE b IS NULL"))


@both_modes
@pytest.mark.parametrize("read", ["v", "out"])
@pytest.mark.parametrize("written", [True, False])
def test_a_replacing_transaction_sees_no_mixture(server, db, mode, read, written):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, x int); INSERT INTO t VALUES (1, 1), (2, 2)")
    db.keep("v", "TABLE t", f"{mode}, kept.freeze")
    db.execute("CREATE TABLE out (LIKE t INCLUDING ALL); CALL kept.create_sink('out', 'v', 'out')")
    db.sync()
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    if written:
        server.execute("UPDATE t SET x = 5 WHERE id = 1")
        server.execute("CALL kept.sync()")
    db.execute(REPLACE)
    if written:
        with raises("40001"):
            db.execute(f"TABLE {read}")
    else:
        assert db.execute(f"TABLE {read} ORDER BY id") == [(1, 101), (2, 102)]
