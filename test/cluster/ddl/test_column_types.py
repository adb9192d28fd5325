"""ALTER TABLE ... ALTER COLUMN ... TYPE under kept views."""

from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from faults import raises
from harness import assert_matches_query, row_texts, wait_until

MODES = ["async", "immediate", "manual"]
COLUMNS = "id int PRIMARY KEY, name varchar(20), n int, m bigint"
ROWS = "INSERT INTO t SELECT i, 'n' || i % 3, i, i FROM generate_series(1, 9) i"
TOTALS = "SELECT name, max(n) AS most, count(*) FROM t GROUP BY name"
CATALOG = """SELECT c.oid, c.relkind, c.relispopulated, c.relacl, format_type(atttypid, atttypmod), attnotnull,
             ev_action FROM pg_class c JOIN pg_attribute ON attrelid = c.oid LEFT JOIN pg_rewrite ON ev_class = c.oid
             WHERE relnamespace = 'public'::regnamespace"""


@pytest.fixture
def db(shared_db):
    shared_db.execute(f"CREATE TABLE t ({COLUMNS}); {ROWS}")
    return shared_db


def types(db, relation):
    return db.column(
        "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 "
        "ORDER BY attnum",
        relation,
    )


def follows(db, views, write):
    """Each view equals its query as it was written, before and after a write that it takes incrementally."""
    for view, query in views.items():
        assert_matches_query(db, view, query)
    recomputes = {view: db.status(view, "recomputes") for view in views}
    db.execute(write)
    for view, query in views.items():
        manual = db.status(view, "maintain") == "manual"
        if manual:
            db.execute(f"REFRESH MATERIALIZED VIEW {view}")
        assert_matches_query(db, view, query)
        assert manual or db.status(view, "recomputes") == recomputes[view]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("partitioned", [False, True])
def test_a_chain_takes_the_new_types(db, mode, partitioned):
    if partitioned:
        db.execute(f"""DROP TABLE t; CREATE TABLE t ({COLUMNS}) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5);
            CREATE TABLE high PARTITION OF t DEFAULT; {ROWS}""")
    views = {
        "v": TOTALS,
        "above": "SELECT name, most + t.n AS more FROM v JOIN t USING (name)",
        "top": "SELECT max(more) FROM above",
        "other_columns": "SELECT sum(count) FROM v",
        "part": f"SELECT n FROM {'high' if partitioned else 't'}",
    }
    for view, query in views.items():
        db.keep(view, query, f"kept.maintain = '{mode}'")
    db.execute("""CREATE UNIQUE INDEX by_name ON v (lower(name)) INCLUDE (most); COMMENT ON INDEX by_name IS 'mine';
        GRANT SELECT (most) ON v TO PUBLIC; CREATE TABLE copy (name text PRIMARY KEY, most int8, count int8);
        CALL kept.create_sink('to_copy', 'v', 'copy', key => ARRAY['name'])""")
    db.sync()
    identity = """SELECT 'v'::regclass::oid, pg_get_indexdef('by_name'::regclass), obj_description('by_name'::regclass),
                  has_column_privilege('public', 'v', 'most', 'SELECT')"""
    change = "ALTER TABLE t ALTER name TYPE varchar(50), ALTER n TYPE bigint USING n * 2"
    before, catalog, rows = db.execute(identity), row_texts(db, CATALOG), row_texts(db, "TABLE above")
    db.execute(f"BEGIN; {change}; ROLLBACK")
    assert row_texts(db, CATALOG) == catalog and row_texts(db, "TABLE above") == rows
    follows(db, views, "UPDATE t SET n = n + 1 WHERE id = 7")

    db.execute(f"BEGIN; UPDATE t SET n = 70 WHERE id = 7; {change}; UPDATE t SET n = 80 WHERE id = 8; COMMIT")
    if mode == "manual":
        db.execute("; ".join(f"REFRESH MATERIALIZED VIEW {view}" for view in views))
    assert types(db, "v") == ["character varying(50)", "bigint", "bigint"] and types(db, "top") == ["bigint"]
    assert db.execute(identity) == before
    follows(db, views, "INSERT INTO t VALUES (10, repeat('x', 50), 5000000000)")
    assert row_texts(db, "TABLE copy") == row_texts(db, TOTALS)


@pytest.mark.parametrize("mode", MODES)
def test_a_declared_view_keeps_its_schema(db, mode):
    schema = "id bigint PRIMARY KEY, name text NOT NULL, n numeric"
    views = {"v": "SELECT id, name, n FROM t", "above": "SELECT sum(n) FROM v"}
    db.keep("v", views["v"], f"kept.maintain = '{mode}', kept.schema = '{schema}'")
    db.keep("above", views["above"], f"kept.maintain = '{mode}'")
    db.execute("CREATE VIEW plain AS TABLE v")
    db.sync()
    declared = db.value("SELECT kept.schema_of('v')")
    for change in ("id TYPE bigint", "name TYPE text", "n TYPE int USING n + 1", "n TYPE numeric USING n / 4.0"):
        db.execute(f"ALTER TABLE t ALTER {change}")
        assert_matches_query(db, "v", views["v"])
        assert db.value("SELECT kept.schema_of('v')") == declared
    assert "::" not in db.value("SELECT pg_get_viewdef('v')")
    if mode == "manual":
        db.execute("REFRESH MATERIALIZED VIEW above")
    follows(db, views, "INSERT INTO t VALUES (5000000000, repeat('x', 99), 0.5)")
    assert db.value("SELECT indisunique FROM pg_index WHERE indrelid = 'v'::regclass")


def test_a_column_that_takes_a_new_type_is_named(db):
    db.keep("v", TOTALS)
    db.execute("ALTER TABLE t ALTER n TYPE bigint")
    assert 'NOTICE:  column "most" of materialized view "v" takes the type bigint\n' in db.connection.notices


def test_a_declared_type_with_no_implicit_cast_stops_the_statement(db):
    db.keep("v", "SELECT id, n FROM t", "kept.schema = 'id numeric, amount bigint'")
    with pytest.raises(psycopg2.errors.DatatypeMismatch, match='column "amount" of materialized view "v"') as refusal:
        db.execute("ALTER TABLE t ALTER n TYPE numeric")
    cure = "ALTER MATERIALIZED VIEW public.v SET (kept.maintain = 'async'), RESET (kept.schema)"
    assert cure in refusal.value.diag.message_hint
    db.execute(f"{cure}; ALTER TABLE t ALTER n TYPE numeric")
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.schema = 'id numeric, amount numeric')")
    assert_matches_query(db, "v", "SELECT id, n FROM t")


def test_a_declared_length_is_still_checked(db):
    db.keep("v", "SELECT name FROM t", "kept.freeze, kept.maintain = 'immediate'")
    db.execute("ALTER TABLE t ALTER name TYPE varchar(50)")
    db.execute("ALTER TABLE t ALTER name TYPE text")
    (warning,) = [notice for notice in db.notices if "WARNING" in notice]
    assert '"name" of materialized view "v" stays character varying(20)' in warning
    with raises("22001"):
        db.execute("UPDATE t SET name = repeat('x', 21)")


AS_WRITTEN = [
    ("SELECT coalesce(n, m) FROM t", "n TYPE numeric USING n / 4.0"),
    ("SELECT n / 2 AS half, n::numeric / 2 AS exactly FROM t", "n TYPE float8"),
    ("SELECT id, name, count(*) FROM t GROUP BY id", "id TYPE bigint"),
    ("SELECT CASE WHEN id > 2 THEN n END FROM t", "n TYPE text"),
    (
        "SELECT id, CASE name WHEN 'n1' THEN 1 END FROM t WHERE name <> 'n0' AND name IN ('n1', 'n2')",
        "name TYPE kind USING name::text::kind",
    ),
    ("SELECT name FROM t UNION SELECT 'x' ORDER BY 1 LIMIT 3", 'name TYPE text COLLATE "C"'),
    ("SELECT * FROM t a JOIN t b USING (n, id, name, m) WHERE n IN (SELECT max(n) FROM t)", "n TYPE smallint"),
    ("WITH c AS (SELECT id, sum(n) OVER (ORDER BY id) FROM t) TABLE c", "n TYPE numeric(8, 2)"),
    ("SELECT n::int FROM (SELECT m FROM t) query(n)", "m TYPE numeric USING m / 4.0"),
]


@pytest.mark.parametrize("query, change", AS_WRITTEN)
def test_the_query_is_read_as_it_was_written(db, query, change):
    db.execute("CREATE TYPE kind AS ENUM ('n0', 'n1', 'n2')")
    db.keep("v", query)
    db.execute(f"ALTER TABLE t ALTER {change}; CREATE VIEW fresh AS {query}")
    assert types(db, "v") == types(db, "fresh")
    assert_matches_query(db, "v", query)
    db.execute("DELETE FROM t WHERE id IN (1, 9)")
    assert_matches_query(db, "v", query)


@pytest.mark.parametrize(
    "obstacle, sqlstate, text",
    [
        ("CREATE VIEW p AS SELECT n FROM t", "0A000", "used by a view or rule"),
        ("CREATE VIEW p AS SELECT most FROM v", "0A000", '"v" cannot follow .* used by a view'),
        ("CREATE TABLE holds (whole v)", "0A000", '"v" cannot follow .* uses its row type'),
        ("CREATE MATERIALIZED VIEW w WITH (kept.maintain = 'async') AS SELECT chr(n) FROM t", "42883", '"w" cannot'),
    ],
)
def test_what_stands_in_the_way_is_named(db, obstacle, sqlstate, text):
    db.keep("v", TOTALS)
    db.execute(obstacle)
    with pytest.raises(psycopg2.Error, match=text) as refusal:
        db.execute("ALTER TABLE t ALTER n TYPE bigint")
    assert refusal.value.pgcode == sqlstate
    assert refusal.value.diag.message_hint or "cannot follow" not in str(refusal.value)
    follows(db, {"v": TOTALS}, "DELETE FROM t WHERE id = 9")


def test_views_of_several_modes_in_the_migration_that_makes_them(db):
    views = {
        "v": "TABLE t",
        "joined": "SELECT count(*), sum(t.n + v.n) FROM v JOIN t USING (id)",
        "later": "SELECT name, max(n) FROM v GROUP BY 1",
        "of_child": "SELECT n, more FROM child",
    }
    db.execute("""CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE NOTICE 'altered %', ARRAY(SELECT object_identity FROM pg_event_trigger_ddl_commands()); END $$;
        CREATE EVENT TRIGGER tell ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION tell()""")
    db.execute("BEGIN; CREATE TABLE child (more int) INHERITS (t); INSERT INTO child VALUES (30, 'c', 3)")
    for (view, query), mode in zip(views.items(), ["immediate", "immediate", "async", "async"]):
        db.keep(view, query, f"kept.maintain = '{mode}'")
    db.execute("CREATE STATISTICS of_v ON id, n FROM v")
    db.execute("DO $$ BEGIN ALTER TABLE t ALTER n TYPE bigint USING n * 3, ADD extra int; END $$")
    db.execute("ALTER TABLE t DROP extra, ALTER n TYPE numeric; COMMIT")
    assert [notice for notice in db.notices if "altered" in notice] == ["NOTICE:  altered {public.t}\n"] * 2
    assert db.value("SELECT stxrelid::regclass::text FROM pg_statistic_ext") == "v"
    follows(db, views, "UPDATE t SET n = n + 0.5 WHERE id IN (1, 30)")


@pytest.mark.once
def test_a_foreign_sink_drops_the_keys_that_it_had_queued(module_server, db):
    db.keep("v", "SELECT id, n FROM t")
    db.execute(
        """CREATE TABLE copy (id numeric PRIMARY KEY, n int); CREATE EXTENSION postgres_fdw;
           CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port '5432', dbname 'postgres');
           CREATE USER MAPPING FOR postgres SERVER here OPTIONS (user 'postgres');
           CREATE FOREIGN TABLE out (id numeric, n int) SERVER here OPTIONS (table_name 'copy')""",
        str(module_server.folder),
    )
    db.execute("CALL kept.create_sink('to_copy', 'v', 'out', key => ARRAY['id'])")
    wait_until(lambda: row_texts(db, "TABLE copy") == row_texts(db, "TABLE v"), "the sink")
    db.execute("ALTER TABLE copy ADD CONSTRAINT refuses CHECK (n > 0); UPDATE t SET n = 0 WHERE id = 1")
    db.sync()
    db.execute("ALTER TABLE t ALTER id TYPE numeric USING id + 0.5")
    db.execute("ALTER TABLE copy DROP CONSTRAINT refuses")
    wait_until(lambda: row_texts(db, "TABLE copy") == row_texts(db, "SELECT id, n FROM t"), "the sink")


def test_each_view_stays_in_its_state(db):
    db.keep("empty", f"{TOTALS} WITH NO DATA")
    db.keep("paused", TOTALS, "kept.partition_by = 'most / 5'")
    db.keep("failed", "SELECT 100 / n AS share FROM t", "kept.schema = 'share bigint'")
    db.execute("CALL kept.pause('paused'); UPDATE t SET n = 0 WHERE id = 1")
    db.sync()
    db.execute("ALTER TABLE t ALTER n TYPE bigint")
    db.sync()
    assert [db.status(view) for view in ("empty", "paused", "failed")] == ["unpopulated", "paused", "error"]
    db.execute("REFRESH MATERIALIZED VIEW empty; CALL kept.resume('paused'); UPDATE t SET n = 1 WHERE id = 1")
    views = {"empty": TOTALS, "paused": TOTALS, "failed": "SELECT 100 / n FROM t"}
    follows(db, views, "UPDATE t SET n = 5000000000 WHERE id = 2")


def test_another_roles_view_gets_none_of_the_table_owners_code(db):
    db.keep("v", "SELECT n + 1 AS next FROM t")
    db.execute("CREATE ROLE migrator; ALTER TABLE t OWNER TO migrator; SET ROLE migrator")
    db.execute("CREATE DOMAIN mine AS bigint; ALTER TABLE t ALTER n TYPE bigint")
    with raises("42501", "must be owner"):
        db.execute("ALTER TABLE t ALTER n TYPE mine")
    db.execute("RESET ROLE")
    assert types(db, "v") == ["bigint"]
    assert_matches_query(db, "v")


@pytest.mark.parametrize("mode", ["async", "immediate"])
def test_a_reader_that_goes_on_to_write_is_in_no_deadlock(module_server, db, mode):
    db.keep("v", TOTALS, f"kept.maintain = '{mode}'")
    db.sync()
    application = module_server.connect()
    application.execute("BEGIN; TABLE v")
    with ThreadPoolExecutor() as pool, application:
        migration = pool.submit(db.execute, "ALTER TABLE t ALTER n TYPE bigint")
        waits = "SELECT count(*) FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        wait_until(lambda: module_server.value(waits, application.pid), "the migration to wait")
        application.execute("UPDATE t SET n = 77 WHERE id = 1; COMMIT")
        migration.result()
    assert_matches_query(db, "v", TOTALS)


def test_a_restored_view_sheds_its_casts_too(module_server, db):
    db.keep("v", "SELECT name, n FROM t ORDER BY n", "kept.schema = 'name varchar(5), n numeric'")
    dump = module_server.run("pg_dump", "-t", "t", "-t", "v")
    db.execute("DROP TABLE t CASCADE")
    module_server.psql(dump)
    db.execute("ALTER TABLE t ALTER n TYPE numeric USING n / 4.0, ALTER name TYPE varchar(5)")
    assert "::" not in db.value("SELECT pg_get_viewdef('v')")
    assert_matches_query(db, "v", "SELECT name, n FROM t")
