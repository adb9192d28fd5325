"""Replacements beside other sessions, and across restarts and dumps. Their rules are in sql/replacements.sql."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg2 import errors

from harness import assert_matches_query, wait_until

OLD = "SELECT id, n FROM t"
NEW = "SELECT id, CASE WHEN id <= 3 THEN 100 / n ELSE n END FROM t"
APPLY = "CALL kept.apply_replacement('v', 'r')"
PENDING = "SELECT matview::text, replaces::text FROM kept.views WHERE replaces IS NOT NULL"


@pytest.fixture(autouse=True)
def views(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL")
    db.execute("INSERT INTO t SELECT i, i FROM generate_series(1, 1000) i")
    db.keep("v", OLD, "kept.schema = 'id int PRIMARY KEY, n int8'")
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.execute("CREATE TABLE out (id int PRIMARY KEY, n int8); CALL kept.create_sink('out', 'v', 'out')")
    db.sync()


def assert_follows(db, query):
    db.execute("UPDATE t SET n = n + 1 WHERE id IN (2, 500)")
    assert_matches_query(db, "v", query)
    assert sorted(db.execute("TABLE out")) == sorted(db.execute(query))


def test_readers_go_on_until_the_last_moment_and_dependents_get_the_difference(server, db):
    db.keep("copy", "SELECT * FROM v")
    db.execute(
        """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
           CREATE TRIGGER stall AFTER UPDATE ON out EXECUTE FUNCTION stall();
           SET lock_timeout = '30s'; SELECT pg_advisory_lock(1)"""
    )
    db.sync()
    recomputes = db.status("copy", "recomputes")
    stored = {name: set(db.execute(f"SELECT id, xmin::text FROM {name}")) for name in ("v", "copy", "out")}

    applier = server.connect()
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(applier.execute, APPLY)
        try:
            # The sink is written after the view's rows.
            wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", applier.pid) == [db.pid], "the sink")
            assert db.value("SELECT n FROM v WHERE id = 1") == 1
            db.execute("INSERT INTO t VALUES (1001, 7)")
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        applying.result()

    assert_matches_query(db, "copy", NEW)
    for name, before in stored.items():
        written = set(db.execute(f"SELECT id, xmin::text FROM {name}")) - before
        assert sorted(key for key, _ in written) == [1, 2, 3, 1001], name
    assert db.status("copy", "recomputes") == recomputes

    recomputes = db.status("v", "recomputes")
    assert_follows(db, NEW)
    assert db.status("v", "recomputes") == recomputes


def test_gives_up_on_lock_timeout_and_on_rollback(server, db):
    reader = server.connect()
    reader.execute("BEGIN; SELECT FROM v")
    with pytest.raises(errors.LockNotAvailable):
        db.execute("SET lock_timeout = '300ms';" + APPLY)
    reader.execute("COMMIT")
    assert_follows(db, OLD)
    db.execute(f"BEGIN; {APPLY}; ROLLBACK")
    assert_follows(db, OLD)
    assert_matches_query(db, "r", NEW)
    db.execute(APPLY)
    assert_follows(db, NEW)


def test_a_replacement_in_error_is_refused_and_a_target_in_error_is_mended(db):
    db.execute("UPDATE t SET n = 0 WHERE id = 1")
    wait_until(lambda: db.status("r") == "error", "the replacement to fail")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="in error"):
        db.execute(APPLY)
    assert_follows(db, OLD)

    db.execute("UPDATE t SET n = 1 WHERE id = 1")
    wait_until(lambda: db.status("r") == "ready", "the replacement to recover")
    db.execute(APPLY)
    db.execute("UPDATE t SET n = 0 WHERE id = 1")
    wait_until(lambda: db.status("v") == "error", "the view to fail")
    db.execute("CALL kept.execute(%s)", f"CREATE OR REPLACE MATERIALIZED VIEW v AS {OLD}")
    assert not [notice for notice in db.notices if "has failed" in notice]
    assert_follows(db, OLD)


def test_survives_a_crash_and_a_dump(server, db):
    server.restart("immediate")
    dump = server.folder / "dump"
    server.run("pg_dump", "-Fc", "-f", dump)
    server.execute("CREATE DATABASE restored")
    server.run("pg_restore", "--exit-on-error", "-j2", "-d", "restored", dump)
    for session in (server.connect(), server.connect("restored")):
        assert session.execute(PENDING) == [("r", "v")]
        assert_follows(session, OLD)
        assert_matches_query(session, "r", NEW)
        session.execute(APPLY)
        assert_follows(session, NEW)
        assert session.execute(PENDING) == []
