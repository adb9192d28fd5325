"""Which row a view fails on, what its readers get, and what it costs the others."""

import psycopg2
import pytest

from faults import GATE, diagnosis, raises, terminate_worker, wait_for_gate
from harness import assert_matches_query, row_texts, wait_until

SHOP = """CREATE TABLE shops (name varchar(9) PRIMARY KEY, rate int);
          CREATE TABLE t (id int PRIMARY KEY, shop varchar(9), n int, code text DEFAULT '1');
          INSERT INTO shops SELECT 's' || i, 1 FROM generate_series(0, 9) i;
          INSERT INTO t SELECT i, 's' || i % 10, i FROM generate_series(1, 1000) i"""
GROW = "INSERT INTO t SELECT i, 's' || i % 10, 1 FROM generate_series(1001, 12000) i; ANALYZE t"
ZERO = "UPDATE t SET n = 0 WHERE id = 777"
ROW = "public.t (id)=(777)"
SHARES = "SELECT id, 100 / n AS share FROM t"

# counted(n) is n. The sequence tells how many rows were evaluated, whatever was rolled back.
COUNTED = """CREATE SEQUENCE calls; CREATE FUNCTION counted(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
             $$ BEGIN PERFORM nextval('public.calls'); RETURN n; END $$"""


@pytest.fixture
def db(shared_db):
    shared_db.execute(SHOP)
    return shared_db


def calls(db):
    return db.value("SELECT last_value FROM calls")


CASES = [
    (SHARES, ZERO, ROW),
    ("SELECT shop, sum(100 / n) FROM t GROUP BY 1 ORDER BY 2 LIMIT 3", ZERO, ROW),
    ("SELECT 100 / n FROM (SELECT n FROM t ORDER BY code, id OFFSET 0) sorted", ZERO, ROW),
    ("SELECT id, rank() OVER (PARTITION BY shop ORDER BY 100 / n) FROM t", ZERO, ROW),
    ("WITH c AS (SELECT shop, code::int FROM t) SELECT shop FROM c WHERE code > 0 UNION ALL SELECT name FROM shops",
     "UPDATE t SET code = 'x' WHERE id = 777", ROW),
    ("SELECT n / rate FROM t JOIN shops ON name = shop", "UPDATE shops SET rate = 0 WHERE name = 's7'",
     "public.shops (name)=(s7)"),
    ("SELECT rate / n FROM t JOIN shops ON name = shop", ZERO, ROW),
    ("SELECT 1 / coalesce(rate, 0) FROM t LEFT JOIN shops ON name = shop",
     "UPDATE t SET shop = 'no' WHERE id = 777", ROW),
    ("SELECT (SELECT max(100 / n) FROM t WHERE shop = name) FROM shops", ZERO, ROW),
    ("SELECT shop, 1 / sum(n) FROM t GROUP BY 1", "INSERT INTO t VALUES (0, 'new', 0)", "public.t (id)=(0)"),
    # Row 1 would fail if it were alone, and the two new ones fail only together.
    ("SELECT shop, 1 / (sum(n) - 1) FROM t GROUP BY 1", "INSERT INTO t VALUES (0, 'new', 3), (-1, 'new', -2)", None),
]  # fmt: skip


@pytest.mark.parametrize("query, damage, row", CASES)
def test_the_row_is_named(db, query, damage, row):
    db.keep("v", query)
    db.execute("CREATE TABLE t_before AS TABLE t")
    db.sync()
    db.execute(damage)
    db.sync()
    assert db.status("v") == "error" and db.status("v", "error_row") == row
    db.execute("UPDATE shops SET rate = 1; DELETE FROM t; INSERT INTO t TABLE t_before")
    assert_matches_query(db, "v")
    assert db.status("v", "error_row") is None


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, 100 / counted(n) AS share FROM t",
        "SELECT name, sum(rate / counted(n)) FROM t JOIN shops ON name = shop GROUP BY 1",
        "WITH c AS (SELECT shop, 100 / counted(n) AS share FROM t) SELECT shop, max(share) FROM c GROUP BY 1",
    ],
)
def test_a_large_view_is_not_recomputed_to_name_the_row(db, query):
    db.execute(f"{COUNTED}; {GROW}")
    db.keep("v", query)
    db.keep("twin", query, "kept.freeze")
    db.sync()
    before = calls(db)
    db.execute("UPDATE t SET n = id - 777 WHERE id BETWEEN 750 AND 799")
    db.sync()
    assert db.status("v", "error_row") == db.status("twin", "error_row") == ROW
    assert calls(db) - before < 2 * 10 * 50
    db.execute("DELETE FROM t WHERE id = 777")
    assert_matches_query(db, "v")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name, r.* FROM shops, LATERAL (SELECT max(100 / n) FROM t WHERE shop = name) r",
        "SELECT DISTINCT 100 / n FROM t JOIN shops ON name = shop",
    ],
)
def test_a_row_that_the_query_passes_over_is_no_error(db, query):
    db.execute(f"DELETE FROM shops WHERE name = 's7'; {GROW}")
    db.keep("v", query)
    db.sync()
    db.execute(ZERO)
    assert_matches_query(db, "v")
    assert db.status("v", "ARRAY[state, error_row]") == ["ready", None]
    db.execute("INSERT INTO shops VALUES ('s7', 1)")
    db.sync()
    assert db.status("v") == "error" and db.status("v", "error_row") is not None
    db.execute("DELETE FROM shops WHERE name = 's7'")
    assert_matches_query(db, "v")


def test_keys_of_partitions_views_and_tables_with_none(db):
    db.execute("""CREATE TABLE p (a int, b date, n int, PRIMARY KEY (a, b)) PARTITION BY LIST (a);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p DEFAULT;
        CREATE TABLE heap (n int); INSERT INTO p VALUES (1, '2020-01-01', 1)""")
    db.keep("of_p", "SELECT n FROM p", "kept.schema = 'n int NOT NULL'")
    db.keep("of_heap", "SELECT 1 / n FROM heap")
    db.keep("totals", "SELECT shop, min(n) FROM t GROUP BY 1")
    db.keep("of_view", "SELECT 1 / min FROM totals")
    db.execute(f"INSERT INTO p VALUES (2, '2020-01-02', NULL); INSERT INTO heap VALUES (1), (0); {ZERO}")
    db.sync()
    assert db.status("of_p", "error_row") == "public.p (a, b)=(2, 2020-01-02)"
    assert db.status("of_heap", "error_row") == "public.heap (ctid)=((0,2))"
    assert db.status("of_view", "error_row") == "public.totals (shop)=(s7)"
    db.execute("UPDATE t SET n = 1 WHERE id = 777")
    assert_matches_query(db, "of_view")


@pytest.mark.once
def test_only_those_who_may_read_the_table_see_it(module_server, db):
    db.keep("v", SHARES)
    db.keep("above", "SELECT count(*) FROM v")
    db.execute(f"CREATE ROLE tenant LOGIN; GRANT SELECT ON v, above TO tenant; {ZERO}")
    db.sync()
    tenant = module_server.connect(user="tenant")
    for grant, sees in [("SELECT", False), ("GRANT SELECT ON t TO tenant", True),
                        ("ALTER TABLE t ENABLE ROW LEVEL SECURITY", False)]:  # fmt: skip
        db.execute(grant)
        with raises("22012") as caught:
            tenant.execute("TABLE above")
        assert (ROW in caught.value.diag.message_detail) == sees
        assert tenant.status("above", "error_row") == (ROW if sees else None)
    assert diagnosis(db, f"public.v the view is in error: division by zero, on row {ROW}")


@pytest.mark.once
def test_a_pause_keeps_the_error(db):
    db.keep("v", SHARES)
    db.execute(ZERO)
    db.sync()
    db.execute("CALL kept.pause('v')")
    db.sync()
    assert db.status("v", "ARRAY[state, error, error_row]") == ["paused", "division by zero", ROW]
    assert diagnosis(db, "public.v the view is paused, and was in error: division by zero")
    db.execute("UPDATE t SET n = 1 WHERE id = 777; CALL kept.resume('v')")
    assert_matches_query(db, "v")
    assert db.status("v", "ARRAY[state, error, error_row]") == ["ready", None, None]


@pytest.mark.parametrize("keeps", ["v", "above"])
def test_readers_can_have_the_last_good_version(db, keeps):
    db.keep("v", SHARES)
    db.keep("above", "SELECT sum(share), sum(n) AS n FROM v JOIN t USING (id)")
    db.execute(f"ALTER MATERIALIZED VIEW {keeps} SET (kept.on_error = 'keep')")
    db.sync()
    rows = row_texts(db, "TABLE above")
    for write in (ZERO, "DELETE FROM t WHERE id < 9"):
        db.execute(write)
        db.sync()
    db.connection.notices.clear()
    assert row_texts(db, "SELECT a.* FROM above a, above b") == rows
    (warning,) = db.notices
    assert warning.startswith("WARNING") and "division by zero" in warning and ROW in warning
    assert db.status("v") == db.status("above") == "error"
    if keeps == "v":
        assert db.value("SELECT count(*) FROM v") == 1000
    else:
        with raises("22012"):
            db.execute("TABLE v")
    with raises("22012"):
        db.keep("new", "TABLE above")
    db.execute("UPDATE t SET n = 1 WHERE id = 777")
    assert_matches_query(db, "above")


@pytest.mark.once
def test_changes_read_only_the_bad_row_until_it_is_mended(db):
    db.execute(COUNTED)
    db.keep("v", "SELECT id, 100 / counted(n) AS share FROM t")
    db.sync()
    before = calls(db)
    db.execute("UPDATE t SET n = 0 WHERE id IN (777, 999)")
    db.sync()
    assert db.status("v", "error_row") == ROW
    assert calls(db) - before < 2 * 1000 + 20  # the recompute is tried with its states and without
    terminate_worker(db)
    before = calls(db)
    for _ in range(10):
        db.execute("UPDATE t SET code = code || '1' WHERE id IN (5, 777)")
        db.sync()
    assert calls(db) - before < 50
    db.execute("UPDATE t SET n = 1 WHERE id = 777")
    wait_until(lambda: db.status("v", "error_row") == "public.t (id)=(999)", "the next bad row", 30)
    db.execute("DELETE FROM t WHERE id = 999")
    wait_until(lambda: db.status("v") == "ready", "the view to recover", 30)
    assert_matches_query(db, "v")


@pytest.mark.once
def test_writers_do_not_recompute_a_failed_immediate_view(db):
    db.execute(COUNTED)
    db.keep("v", "SELECT id, 100 / counted(n) AS share FROM t", "kept.maintain = 'immediate'")
    as_in_dump = "SET check_function_bodies = off; SET row_security = off; SELECT set_config('search_path', '', true)"
    db.execute(f"{as_in_dump}; UPDATE public.t SET n = 0 WHERE id = 777; RESET ALL")
    assert db.status("v", "error_row") == ROW
    before = calls(db)
    for _ in range(10):
        db.execute("UPDATE t SET n = n + 1 WHERE id = 5")
    assert calls(db) - before < 50
    db.execute("UPDATE t SET n = 1 WHERE id = 777")
    assert_matches_query(db, "v")


@pytest.mark.once
def test_no_commit_waits_for_a_retry(db):
    db.execute(f"{GATE}; {GROW}")
    db.keep("v", "SELECT shop, 1 / gated(sum(n)::int) FROM t GROUP BY 1")
    db.keep("above", "SELECT count(*) FROM v, t")
    db.keep("beside", "SELECT count(*) FROM t")
    db.execute("INSERT INTO t VALUES (0, 'new', 2), (-1, 'new', -2)")
    db.sync()
    db.execute("SELECT pg_advisory_lock(1); SET kept.synchronous_commit = on")
    for deleted in range(1, 4):
        db.execute("DELETE FROM t WHERE id = %s", deleted)
        assert db.value("TABLE beside") == 12002 - deleted
        wait_for_gate(db, "pg_kept rebuilder")
    db.execute("DELETE FROM t WHERE id = 0")
    assert not [notice for notice in db.notices if "WARNING" in notice]
    db.execute("SELECT pg_advisory_unlock(1)")
    assert_matches_query(db, "above")


@pytest.mark.once
def test_failing_views_do_not_have_the_others_redone(db):
    db.execute(COUNTED)
    db.keep("healthy", "SELECT id, counted(n) FROM t")
    for number in range(6):
        db.keep(f"v{number}", SHARES)
        db.keep(f"above{number}", f"SELECT count(*) FROM v{number} JOIN t USING (id)")
    db.sync()

    def cost(write):
        before = calls(db)
        db.execute(write)
        db.sync()
        return calls(db) - before

    assert cost(ZERO.replace("n = 0", "n = 7")) * 2 >= cost(ZERO)
    assert [db.status(f"above{number}") for number in range(6)] == ["error"] * 6
    assert_matches_query(db, "healthy")
    db.execute("DELETE FROM t WHERE id = 777")
    assert_matches_query(db, "above5")


@pytest.mark.once
def test_a_statement_that_runs_the_query_names_the_row_too(db):
    db.execute("CREATE TABLE parts (id int PRIMARY KEY, n int)")
    db.keep("v", "SELECT 100 / n FROM parts")
    db.execute("INSERT INTO parts VALUES (1, 1), (2, 0)")
    db.sync()
    for statement in "REFRESH MATERIALIZED VIEW v", "ALTER TABLE parts ALTER n TYPE bigint":
        with pytest.raises(psycopg2.errors.DivisionByZero) as refusal:
            db.execute(statement)
        assert refusal.value.diag.message_detail == "The query fails on row public.parts (id)=(2)."
