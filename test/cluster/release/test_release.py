"""What release 0.1.0 stored opens whole: its data folder after an update, and its dumps.

The release is built from this repository's history, once for each server.
"""

import os
import subprocess
from pathlib import Path

import pytest

from faults import TABLE, TOTALS, WRITE, assert_follows, problems, raises
from harness import Server, assert_matches_query, difference, wait_until

CHECKOUT = Path(__file__).resolve().parents[3]
RELEASE = "de29d54"
HAS_HISTORY = subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=CHECKOUT, capture_output=True).returncode == 0
pytestmark = [pytest.mark.once, pytest.mark.skipif(not HAS_HISTORY, reason="needs the git history")]

STORED = f"""
    CREATE EXTENSION pg_kept; CREATE EXTENSION postgres_fdw; CREATE ROLE trusted; {TABLE};
    REVOKE ALL ON PROCEDURE kept.create_sink FROM PUBLIC; GRANT EXECUTE ON PROCEDURE kept.create_sink TO trusted;
    CREATE MATERIALIZED VIEW v WITH (kept.freeze, kept.notify = 'x', kept.partition_by = 'g') AS {TOTALS};
    ALTER MATERIALIZED VIEW v RESET (kept.notify);
    CREATE MATERIALIZED VIEW at_once WITH (kept.maintain = 'immediate') AS SELECT g, variance(n) FROM t GROUP BY g;
    CREATE MATERIALIZED VIEW by_hand WITH (kept.maintain = 'manual') AS {TOTALS};
    CREATE MATERIALIZED VIEW above WITH (kept.worker = 'second') AS SELECT DISTINCT count FROM v;
    CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', dbname 'template1');
    CREATE USER MAPPING FOR postgres SERVER here OPTIONS (user 'postgres');
    CREATE FOREIGN TABLE far (g int, count int8, sum int8, max int) SERVER here;
    CALL kept.create_sink('far', 'v', 'far');

    CREATE TABLE big (id int PRIMARY KEY, body text); ALTER TABLE big ALTER body SET STORAGE EXTERNAL;
    CREATE MATERIALIZED VIEW undone WITH (kept.freeze) AS SELECT id FROM big;
    CREATE TABLE near (id int PRIMARY KEY); CALL kept.create_sink('near', 'undone', 'near');
    CREATE TABLE searched AS SELECT 'running' AS s; CREATE TEXT SEARCH CONFIGURATION cfg (COPY = english);
    CREATE MATERIALIZED VIEW stale WITH (kept.maintain = 'immediate') AS SELECT to_tsvector('cfg', s) FROM searched;
    ALTER TEXT SEARCH CONFIGURATION cfg ALTER MAPPING FOR asciiword WITH simple;

    CREATE TABLE words (s text, l varchar[]); INSERT INTO words VALUES ('short', '{{short}}');
    CREATE MATERIALIZED VIEW named WITH (kept.maintain = 'immediate', kept.schema = 's name, l name[]') AS TABLE words;
    CREATE MATERIALIZED VIEW cut WITH (kept.maintain = 'immediate', kept.schema = 's name') AS
    SELECT (s || repeat('x', 70))::name FROM words;
    CREATE UNLOGGED TABLE listed (n int);
    CREATE FUNCTION parts() RETURNS TABLE (part text, changed_at timestamptz)
    BEGIN ATOMIC SELECT 'all', timestamptz '2020-01-01'; END;
    CALL kept.register_source('listed', 'parts');
    CREATE MATERIALIZED VIEW of_listed WITH (kept.maintain = 'manual') AS TABLE listed;
    CALL kept.sync();
"""
UNDONE = """BEGIN; INSERT INTO big VALUES (0, ''); SAVEPOINT s; INSERT INTO big SELECT generate_series(1, 5000);
            INSERT INTO big VALUES (-1, repeat('x', 8000000))"""
VIEWS = ["v", "at_once", "above", "undone", "stale"]
DESCRIBED = "SELECT oid::regclass::text, kept.show_create(oid) FROM pg_class WHERE relname = ANY (%s) ORDER BY 1"
OBJECTS = """SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::text),
                    CASE classid WHEN 'pg_proc'::regclass THEN
                      (SELECT pg_get_functiondef(oid) FROM pg_proc WHERE oid = objid AND prokind <> 'a') END,
                    ARRAY(SELECT attname || ' ' || atttypid FROM pg_attribute WHERE attrelid = objid ORDER BY attnum)
             FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
             WHERE extname = 'pg_kept' AND deptype = 'e' AND classid <> 'pg_type'::regclass ORDER BY 1"""
MAY_CALL = "SELECT has_function_privilege(%s, 'kept.create_sink'::regproc, 'EXECUTE')"


def run(*command, **options):
    subprocess.run(command, check=True, **({"cwd": CHECKOUT} | options))


def stage_release(version):
    source = CHECKOUT / "build" / f"release-{version}"
    if not source.exists():
        source.mkdir(parents=True)
        run("sh", "-c", f"git archive {RELEASE} | tar -x -C build/{source.name}")
    settings = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "SANITIZE", "WERROR")}
    run("make", "-s", f"-j{os.cpu_count()}", "OPT=-O0", "UNITS=1", cwd=source, env=settings)
    built = source / "build" / f"pg{version}"
    run("test/server", "stage", built / "pg_kept.so", built / "pg_kept--0.1.0.sql", source / "control/pg_kept.control")


@pytest.fixture(scope="module")
def released():
    """A server with this checkout's library, on what the release left. Its views hold two kinds of wrong row."""
    with Server() as server:
        try:
            stage_release(server.version)
            server.start().connect("template1").execute("CREATE TABLE far (g int, count int8, sum int8, max int)")
            server.psql(STORED)
            db, writer = server.connect(), server.connect()
            writer.execute(UNDONE)
            db.execute("CREATE TABLE flushes_the_wal ()")
            db.sync()
            writer.execute("ROLLBACK TO s; COMMIT")
            db.sync()
            assert difference(db, "undone") and difference(db, "stale") and db.value("SELECT count(*) FROM near") > 1
            db.execute("INSERT INTO near VALUES (-5)")
            described, dump = db.execute(DESCRIBED, VIEWS), server.run("pg_dump")
            server.disconnect()
            server.stop()
        finally:
            run("make", "-s", "stage")
        yield server.start(), described, dump
        assert server.crashes() == []


def assert_whole(db, described):
    for view in VIEWS:
        assert_matches_query(db, view)
    assert db.execute(DESCRIBED, VIEWS) == described and not difference(db, "by_hand")
    assert db.column("TABLE near") == [0]
    assert_follows(db, "v")
    assert_follows(db, "at_once")
    for change in ("s = repeat('x', 64)", "l = ARRAY[repeat('x', 64)]"):
        with raises("22001", "type name"):
            db.execute(f"UPDATE words SET {change}")
    assert_matches_query(db, "cut")
    db.execute("REFRESH MATERIALIZED VIEW of_listed")
    assert db.column("SELECT is_stale FROM kept.stale_partitions('of_listed')") == [False]
    assert db.execute("SELECT FROM pg_seclabel WHERE objoid = 'listed'::regclass") == []
    db.execute("DROP MATERIALIZED VIEW v CASCADE")
    wait_until(lambda: db.value("SELECT relreplident FROM pg_class WHERE relname = 't'") == "d", "the former identity")


def test_its_dump_restores(released):
    server, described, dump = released
    server.execute("CREATE DATABASE restored TEMPLATE template0")
    server.psql(dump, dbname="restored")
    db = server.connect("restored")
    assert db.execute("SELECT name, state FROM kept.sinks ORDER BY 1") == [("far", "paused"), ("near", "ready")]
    assert "kept" not in server.run("pg_dump", "-t", "t", dbname="restored")
    assert db.value(MAY_CALL, "trusted") and not db.value(MAY_CALL, "pg_monitor")
    assert_whole(db, described)


def test_its_data_is_right_after_the_update(released):
    server, described, _ = released
    db = server.connect()
    assert db.value("SELECT count(*) FROM v") == 3 and "ALTER EXTENSION pg_kept UPDATE" in problems(db)[0]
    db.execute("ALTER EXTENSION pg_kept UPDATE")
    assert not difference(db, "stale")
    assert db.value("SELECT label::jsonb -> 'populated' FROM pg_seclabels WHERE objname = 'v'") is True
    assert "kept" not in server.run("pg_dump", "-t", "t")
    assert db.value(MAY_CALL, "trusted") and not db.value(MAY_CALL, "pg_monitor")

    server.execute("CREATE DATABASE fresh TEMPLATE template0")
    fresh = server.connect("fresh")
    fresh.execute("CREATE EXTENSION pg_kept")
    assert db.execute(OBJECTS) == fresh.execute(OBJECTS)

    db.execute(WRITE)
    db.execute("REFRESH MATERIALIZED VIEW by_hand")
    wait_until(lambda: not difference(db, "far", TOTALS) and problems(db) == [], "the foreign sink to go on")
    assert_whole(db, described)
