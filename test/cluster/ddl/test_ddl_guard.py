"""DDL that would make a kept view impossible to keep is refused, and names the view."""

import pytest

from faults import assert_follows, raises
from harness import wait_until

SETUP = """
    DO $$ BEGIN CREATE ROLE keeper; CREATE ROLE stranger; EXCEPTION WHEN duplicate_object THEN END $$;
    DROP FOREIGN DATA WRAPPER IF EXISTS nowhere CASCADE;
    CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
    CREATE UNLOGGED TABLE loose (id int, g int, n int);
    CREATE FOREIGN TABLE remote (id int, g int, n int) SERVER far;
    SET ROLE keeper;
    CREATE TABLE t (id int, g int, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1000);
    INSERT INTO t VALUES (1, 1, 1), (2, 2, 2);
    CREATE TABLE parent AS SELECT 1 AS g;
    CREATE TABLE guarded AS SELECT 1 AS g;
    ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
    CREATE FUNCTION inner_f(n int) RETURNS int IMMUTABLE RETURN n;
    CREATE FUNCTION f(n int) RETURNS int IMMUTABLE RETURN inner_f(n);
    CREATE FUNCTION plus(a int, b int) RETURNS int IMMUTABLE RETURN a + b;
    CREATE OPERATOR #+# (LEFTARG = int, RIGHTARG = int, FUNCTION = plus);
    CREATE FUNCTION step(a int, b int) RETURNS int IMMUTABLE STRICT LANGUAGE plpgsql AS 'BEGIN RETURN a + b; END';
    CREATE AGGREGATE total(int) (SFUNC = step, STYPE = int);
    CREATE FUNCTION dice(a int, b int) RETURNS int VOLATILE STRICT RETURN a + random()::int;
    CREATE VIEW p AS SELECT g FROM parent UNION ALL TABLE guarded;
    CREATE MATERIALIZED VIEW v WITH (kept.require_incremental) AS
        SELECT g, total(f(n) #+# 1) FROM t WHERE g IN (TABLE p) GROUP BY g;
    RESET ROLE"""
RANGE = "FOR VALUES FROM (1000) TO (2000)"
DICE = "RETURNS int STRICT RETURN random()"

REFUSED = {
    "ALTER TABLE low SET UNLOGGED": 'unlogged table "low"',
    "ALTER TABLE parent SET UNLOGGED": 'unlogged table "parent"',
    f"ALTER TABLE t ATTACH PARTITION loose {RANGE}": 'unlogged table "loose"',
    f"ALTER TABLE t ATTACH PARTITION remote {RANGE}": 'foreign table "remote"',
    f"CREATE UNLOGGED TABLE more PARTITION OF t {RANGE}": 'unlogged table "more"',
    f"CREATE FOREIGN TABLE more PARTITION OF t {RANGE} SERVER far": 'foreign table "more"',
    f"""CREATE TABLE more (LIKE t) PARTITION BY LIST (g); ALTER TABLE more ATTACH PARTITION loose DEFAULT;
        ALTER TABLE t ATTACH PARTITION more {RANGE}""": 'unlogged table "loose"',
    f"CREATE TABLE more PARTITION OF t {RANGE}": "logs no old rows",
    "ALTER TABLE loose INHERIT parent": 'unlogged table "loose"',
    "CREATE TEMP TABLE more () INHERITS (parent)": 'temporary table "more"',
    "ALTER TABLE guarded FORCE ROW LEVEL SECURITY": "row-level security",
    "ALTER TABLE guarded OWNER TO stranger": "row-level security",
    "ALTER TABLE t FORCE ROW LEVEL SECURITY; ALTER TABLE t ENABLE ROW LEVEL SECURITY": "row-level security",
    "ALTER VIEW p OWNER TO stranger": "row-level security",
    f"CREATE OR REPLACE FUNCTION f(n int) {DICE}": "volatile function random.*public.f",
    f"CREATE OR REPLACE FUNCTION inner_f(n int) {DICE}": "public.inner_f.*volatile function random",
    f"CREATE OR REPLACE FUNCTION plus(a int, b int) {DICE}": "volatile function random.*public.plus",
    "ALTER FUNCTION step VOLATILE": "volatile function public.step",
    "CREATE OR REPLACE AGGREGATE total(int) (SFUNC = dice, STYPE = int)": "public.dice.*volatile function random",
    """CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
       AS 'BEGIN RETURN (SELECT max(g) FROM public.parent); END'""": '"parent"',
    "CREATE OR REPLACE FUNCTION f(n int) RETURNS int RETURN (SELECT max(g) FROM loose)": 'unlogged table "loose"',
    "CREATE OR REPLACE VIEW p AS SELECT g FROM loose": 'unlogged table "loose"',
    "CREATE OR REPLACE VIEW p AS SELECT random()::int AS g": "volatile function random",
    'CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO p DO INSTEAD SELECT g FROM remote': "foreign table",
    "CREATE OR REPLACE VIEW p AS SELECT g FROM v": "read itself",
    """ALTER VIEW p OWNER TO postgres; ALTER TABLE guarded FORCE ROW LEVEL SECURITY;
       ALTER VIEW p SET (security_invoker)""": "row-level security",
}
ALLOWED = [
    f"SET LOCAL ROLE keeper; CREATE TABLE more PARTITION OF t {RANGE}",
    "ALTER TABLE parent ENABLE ROW LEVEL SECURITY",
    "ALTER FUNCTION f VOLATILE; ALTER FUNCTION inner_f VOLATILE; ALTER FUNCTION plus VOLATILE",
    "CREATE OR REPLACE FUNCTION f(n int) RETURNS int STABLE LANGUAGE sql AS 'SELECT n'",
    "CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE RETURN (SELECT max(g) FROM parent)",
    "CREATE OR REPLACE FUNCTION f(n int) RETURNS int STABLE RETURN n + 1",
    "CREATE OR REPLACE VIEW p AS SELECT g + 1 AS g FROM parent",
    "CREATE OR REPLACE FUNCTION unused() RETURNS int RETURN random()",
    "ALTER TABLE loose SET LOGGED; ALTER TABLE loose SET UNLOGGED",
]


@pytest.fixture
def db(shared_db):
    shared_db.execute(SETUP)
    shared_db.sync()
    return shared_db


def test_what_is_refused_and_what_is_not(db):
    for statement, cause in REFUSED.items():
        with raises("0A000", f'(?s)make materialized view "v" impossible to keep.*{cause}'):
            db.execute(statement)
            print("accepted:", statement)
    for statement in ALLOWED:
        db.execute(statement)
        assert_follows(db)


def test_the_hint_lets_the_statement_pass(db):
    db.execute("ALTER MATERIALIZED VIEW v RESET (kept.require_incremental), SET (kept.maintain = 'async')")
    with raises("0A000") as refusal:
        db.execute("ALTER TABLE parent SET UNLOGGED")
    db.execute(refusal.value.diag.message_hint.split("run ")[1])
    db.execute("ALTER TABLE parent SET UNLOGGED; REFRESH MATERIALIZED VIEW v")


def test_the_check_keeps_no_lock(db):
    db.execute("BEGIN; ALTER FUNCTION f COST 5")
    assert db.column("SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384") == []
    db.execute("COMMIT")


def test_what_a_lock_hides_from_the_check_puts_the_view_in_error(module_server, db):
    migration = module_server.connect()
    migration.execute("BEGIN; LOCK guarded")
    db.execute("ALTER FUNCTION step VOLATILE")
    migration.execute("COMMIT")
    wait_until(lambda: db.status("v") == "error", "the error state")
    with raises("0A000", "volatile function"):
        db.execute("TABLE v")
    db.execute("ALTER FUNCTION step IMMUTABLE")
    assert_follows(db)
