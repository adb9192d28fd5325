"""kept.exact_reads, and the warning of kept.sync that names it."""

import psycopg2
import pytest

from faults import raises
from harness import difference, row_texts

SHOP = """CREATE TABLE t (id int PRIMARY KEY, g int, n int, at timestamptz DEFAULT '2020-01-01 23:00+00');
          INSERT INTO t SELECT i, i % 2, i FROM generate_series(1, 4) i"""
TOTALS = "SELECT g, sum(n) AS total FROM t GROUP BY g"


@pytest.fixture
def db(shared_db):
    shared_db.execute(SHOP)
    return shared_db


@pytest.mark.parametrize("mode", ["async", "immediate", "manual"])
def test_a_transaction_reads_its_own_writes(db, mode):
    db.keep("v", TOTALS, f"kept.maintain = '{mode}', kept.schema = 'g int PRIMARY KEY, total numeric'")
    db.keep("above", "SELECT max(total) FROM v", f"kept.maintain = '{mode}'")
    db.sync()
    db.execute("BEGIN; SET LOCAL kept.exact_reads = on; INSERT INTO t VALUES (5, 7, 50)")
    assert not difference(db, "v", TOTALS)
    assert db.execute("SELECT max, pg_typeof(max)::text FROM above") == [(50, "numeric")]
    db.execute("ROLLBACK")
    db.sync()
    assert db.value("TABLE above") == 6


READS = [
    "SELECT * FROM {}",
    "SELECT to_jsonb(x) FROM {} x",
    "SELECT DISTINCT g FROM {}",
    "SELECT max(g) FROM {}",
    "SELECT t.id FROM t LEFT JOIN {} x USING (g) WHERE x.total > 5",
    "SELECT id FROM t WHERE g IN (SELECT g FROM {} WHERE total > t.id * 9)",
    "WITH c AS MATERIALIZED (TABLE {}) SELECT * FROM c UNION ALL SELECT * FROM c",
    "SELECT * FROM {0} UNION ALL SELECT * FROM {0}",
    "SELECT * FROM {}_plain",
    "SELECT * FROM {}_inlined()",
    "SELECT * FROM {}_cached()",
]


def test_every_way_of_reading(module_server, db):
    db.keep("v", TOTALS, "kept.freeze")
    db.execute(f"CREATE VIEW q AS {TOTALS}")
    for name in "vq":
        db.execute(f"""CREATE VIEW {name}_plain AS TABLE {name};
            CREATE FUNCTION {name}_inlined() RETURNS SETOF {name} STABLE LANGUAGE sql AS 'TABLE {name}';
            CREATE FUNCTION {name}_cached() RETURNS SETOF {name} LANGUAGE plpgsql
            AS 'BEGIN RETURN QUERY TABLE {name}; END'""")
    db.execute("PREPARE p AS SELECT count(*) FROM v; EXECUTE p; SELECT v_cached()")
    db.execute("BEGIN; INSERT INTO t VALUES (5, 7, 50); SET LOCAL kept.exact_reads = on")
    db.execute("SET LOCAL parallel_setup_cost = 0; SET LOCAL min_parallel_table_scan_size = 0")
    for read in READS:
        assert row_texts(db, read.format("v")) == row_texts(db, read.format("q")), read
    assert db.value("EXECUTE p") == 3
    assert db.column("UPDATE t SET n = total FROM v WHERE v.g = t.g AND id = 5 RETURNING n") == [50]
    db.execute("DECLARE c CURSOR FOR SELECT count(*) FROM v; DELETE FROM t")
    assert db.value("FETCH c") == 3
    with raises("0A000", "system column"):
        db.execute("SELECT ctid FROM v")
    db.execute("ROLLBACK; CALL kept.pause('v'); INSERT INTO t VALUES (5, 7, 50)")
    assert db.value("EXECUTE p") == 2
    assert len(module_server.psql("SET kept.exact_reads = on; COPY v TO STDOUT").splitlines()) == 3


def test_it_goes_by_the_statements_snapshot(module_server, db):
    db.keep("v", "SELECT count(*) FROM t")
    db.execute("SET kept.exact_reads = on; BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE t")
    module_server.execute("DELETE FROM t")
    assert db.value("TABLE v") == 4
    db.execute("COMMIT")
    assert db.value("TABLE v") == 0


def test_it_needs_no_stored_rows(db):
    db.keep("empty", f"{TOTALS} WITH NO DATA")
    db.keep("failed", "SELECT id, 100 / n AS share FROM t", "kept.assert_not_null = 'share'")
    db.execute("UPDATE t SET n = 0 WHERE id = 1")
    db.sync()
    db.execute("SET kept.exact_reads = on; BEGIN; UPDATE t SET n = 1")
    assert not difference(db, "empty") and not difference(db, "failed")
    db.execute("UPDATE t SET n = NULL")
    with raises("23502"):
        db.execute("TABLE failed")


def test_it_has_the_views_settings_and_rights(module_server, db):
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.keep("days", "SELECT DISTINCT at::date::text FROM t")
    db.keep("numbers", "SELECT (CASE n WHEN 0 THEN 'secret' ELSE '1' END)::int FROM t")
    db.keep("invoked", "TABLE t", "kept.security_invoker")
    db.keep("hidden", "TABLE t")
    db.execute("CREATE ROLE reader LOGIN; GRANT SELECT ON days, numbers, invoked TO reader; UPDATE t SET n = 0")
    reader = module_server.connect(user="reader")
    reader.execute("SET TimeZone = 'UTC'; SET kept.exact_reads = on")
    assert reader.execute("SELECT *, current_setting('TimeZone') FROM days") == [("2020-01-02", "UTC")]
    for view in ("hidden", "invoked"):
        with raises("42501"):
            reader.execute(f"TABLE {view}")
    with raises("22P02", 'the query of materialized view "numbers" fails'):
        reader.execute("TABLE numbers")
    with pytest.raises(psycopg2.Error, match="does not exist|type internal"):
        reader.execute("SELECT * FROM kept.exact_rows(NULL, NULL::hidden)")


@pytest.mark.once
def test_a_reader_cannot_steer_the_owners_query(module_server, db):
    db.execute("""CREATE ROLE author; CREATE ROLE visitor LOGIN; CREATE TABLE log (n int);
        CREATE TABLE guarded AS TABLE t;
        GRANT ALL ON t, log, guarded TO author; GRANT CREATE ON SCHEMA public TO author;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY of_tenant ON guarded USING (g = current_setting('app.tenant')::int);
        CREATE FUNCTION logs() RETURNS int LANGUAGE sql AS 'INSERT INTO public.log VALUES (1) RETURNING n';
        SET ROLE author; SET app.tenant = 0""")
    steered = {
        "by_policy": "TABLE guarded",
        "by_setting": "SELECT * FROM t WHERE g = current_setting('app.tenant')::int",
        "by_role": "SELECT * FROM t WHERE session_user = 'visitor'",
        "writes": "SELECT logs()",
        "above": "SELECT sum(n) FROM by_setting",
    }
    for view, query in (steered | {"timed": "SELECT count(*), max(now() - at) > '1 day' AS old FROM t"}).items():
        db.keep(view, query, "kept.maintain = 'manual'")
        db.execute(f"GRANT SELECT ON {view} TO visitor")
    visitor = module_server.connect(user="visitor")
    visitor.execute("SET app.tenant = 1; SET kept.exact_reads = on")
    for view in steered:
        with raises("42501"):
            visitor.execute(f"TABLE {view}")
    assert db.value("SELECT count(*) FROM log") == 1
    db.execute("DELETE FROM t WHERE id = 2; SET kept.exact_reads = on")
    assert visitor.execute("TABLE timed") == [(3, True)] and db.value("TABLE above") == 4


def test_maintenance_goes_by_stored_rows(db):
    db.keep("v", TOTALS, "kept.maintain = 'manual'")
    db.keep("above", "SELECT sum(total) FROM v", "kept.maintain = 'manual'")
    db.execute("SET kept.exact_reads = on; DELETE FROM t; REFRESH MATERIALIZED VIEW above; RESET kept.exact_reads")
    assert db.value("TABLE above") == 10


@pytest.mark.parametrize(
    "statements, view, warns",
    [
        ("DELETE FROM t", None, True),
        ("SAVEPOINT a; DELETE FROM t; SAVEPOINT b", "above", True),
        ("SET LOCAL track_counts = off; DELETE FROM t", "v", True),
        ("SAVEPOINT a; DELETE FROM t; ROLLBACK TO a", None, False),
        ("DELETE FROM t WHERE false; INSERT INTO other VALUES (1)", None, False),
        ("DELETE FROM t", "at_once", False),
        ("SET LOCAL kept.exact_reads = on; DELETE FROM t", None, False),
    ],
)
def test_sync_warns_of_the_callers_own_writes(db, statements, view, warns):
    db.execute("CREATE TABLE other (id int)")
    db.keep("v", TOTALS)
    db.keep("above", "SELECT count(*) FROM v")
    db.keep("at_once", "SELECT count(*) FROM other", "kept.maintain = 'immediate'")
    db.sync()
    db.execute(f"BEGIN; {statements}")
    db.sync(view)
    db.execute("COMMIT")
    assert any("WARNING" in notice and "kept.exact_reads" in notice for notice in db.notices) == warns
