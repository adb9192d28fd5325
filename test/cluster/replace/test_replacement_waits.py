"""A replacement gives way to the readers, writers, DDL and workers that it meets."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import wait_for_gate
from harness import assert_matches_query, wait_until
from replacing import (APPLY, LOCKS, NEW, OLD, ROWS, SCALED, assert_follows, commit_and_check, keep_views, or_replace,
                       prepared, rows_read, set_mode, stopped_at_the_gate, write)

OUTWAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'virtualxid' AND backend_type ~ 'client'"


@pytest.fixture(autouse=True)
def view(db):
    keep_views(db)


def test_ddl_that_overtakes_every_start_is_not_waited_out(server, db):
    """Each computation of the query stops at a gate of its own, and a function that it calls is replaced meanwhile."""
    define = "CREATE OR REPLACE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql RETURN {}"
    db.execute(define.format(0))
    query, applier, keeper = f"SELECT id, g, n + step() AS n FROM ({NEW}) new", server.connect(), server.connect()
    db.execute("""CREATE OR REPLACE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
                  BEGIN PERFORM pg_advisory_lock(gate), pg_advisory_unlock(gate) FROM public.step() gate;
                  RETURN n; END $$""")
    at_the_gate = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid = %s"
    keeper.execute("SELECT pg_advisory_lock(gate) FROM generate_series(0, 2) gate")
    with ThreadPoolExecutor() as pool, keeper:
        applying = pool.submit(applier.execute, "BEGIN; " + or_replace(query))
        for step in (1, 2, 3):
            wait_until(lambda: db.value(at_the_gate, step - 1), "the query to be computed")
            assert db.column(LOCKS) == []
            db.execute(define.format(step))
            keeper.execute("SELECT pg_advisory_unlock(%s)", step - 1)
    applying.result()
    commit_and_check(applier, db, query, computed=4, delays=1)


def test_ddl_that_waits_for_the_applier_and_stops_the_worker_is_let_through(server, db):
    db.execute("CREATE TABLE factors (g int, f int); INSERT INTO factors VALUES (1, 2)")
    db.keep("r", SCALED, "kept.replaces = 'v'")
    db.sync()
    recomputes, migrator = db.status("v", "recomputes"), server.connect()
    with ThreadPoolExecutor() as pool:
        try:
            with prepared(server, db, APPLY) as applier:
                migrating = pool.submit(migrator.execute, "ALTER TABLE factors ADD note text")
                wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", migrator.pid), "the DDL to wait")
                write(db)
            migrating.result(timeout=60)
        finally:
            migrator.connection.cancel()  # or the pool would wait for ever after a failure
    commit_and_check(applier, db, SCALED, computed=0)
    assert db.status("v", "recomputes") == recomputes


def test_both_views_can_be_recomputed_during_the_preparation(server, db):
    totals = "SELECT g AS id, g, max(n) + {} AS n FROM t GROUP BY g"
    db.execute("CREATE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql RETURN 1")
    db.execute(or_replace(totals.format("step()")))
    db.keep("r", totals.format("-step()"), "kept.replaces = 'v'")
    db.sync()
    with prepared(server, db, APPLY) as applier:
        db.execute("CREATE OR REPLACE FUNCTION step() RETURNS int IMMUTABLE LANGUAGE sql RETURN 2")
        for view in ("v", "r"):
            assert_matches_query(db, view)
    commit_and_check(applier, db, totals.format(-2), computed=0)


@pytest.mark.parametrize("ending", ["COMMIT", "ALTER TABLE t ADD note text; COMMIT"])
@pytest.mark.parametrize("clauses", ["", "(id int PRIMARY KEY, g int, n int)"])
def test_writers_do_not_stay_queued_while_an_open_one_is_waited_for(server, db, clauses, ending):
    set_mode(db, "immediate")
    writer, applier = server.connect(), server.connect()
    awaited = "SELECT count(*) FROM pg_stat_activity WHERE pid = %s AND wait_event = 'virtualxid'"
    readers = [server.connect() for _ in range(1 if clauses else 2)]  # a new key wants its lock a step sooner
    readers[0].execute("BEGIN; SELECT FROM v")
    with ThreadPoolExecutor() as pool, writer, readers[0], readers[-1]:
        applying = pool.submit(applier.execute, or_replace(NEW, clauses))
        for reader, successor in zip(readers, [*readers[1:], writer]):
            wait_until(lambda: reader.pid in db.value("SELECT pg_blocking_pids(%s)", applier.pid), "a wait")
            successor.execute("BEGIN; " + ("UPDATE t SET n = 0 WHERE id = 5" if successor is writer else "TABLE v"))
            reader.execute("COMMIT")
        wait_until(lambda: writer.pid in db.value("SELECT pg_blocking_pids(%s)", applier.pid), "a wait")
        wait_until(lambda: db.value(awaited, applier.pid), "the applier to leave the queue")
        write(db)
        writer.execute(ending)
    applying.result()
    assert_follows(db, NEW)


def test_a_reader_that_came_during_the_query_is_waited_for_before_the_lock(server, db):
    reader = server.connect()
    with ThreadPoolExecutor() as pool:
        db.execute("SELECT pg_advisory_lock(1)")
        applying = pool.submit(rows_read, server.connect(), or_replace(NEW))
        try:
            wait_for_gate(db, "client backend")
            reader.execute("BEGIN; SELECT FROM v")
            db.execute("SELECT pg_advisory_unlock(1)")
            wait_until(lambda: db.value(OUTWAITING), "the applier to wait for the reader")
            write(db)
            assert_matches_query(db, "v", OLD)
        finally:
            reader.close()
            db.execute("SELECT pg_advisory_unlock_all()")
        assert applying.result()["t"] < 1.1 * ROWS
    assert_follows(db, NEW)


@pytest.mark.parametrize("clauses", ["", "(id int PRIMARY KEY, g int, n int)"])
def test_a_reader_that_came_while_the_rows_were_written_is_given_way_to(server, db, clauses):
    db.execute("CREATE INDEX ON v (gated(n)) WHERE n < 0")
    query, reader = "SELECT id, g, CASE WHEN id = 1 THEN -1 ELSE n END AS n FROM t", server.connect()
    with stopped_at_the_gate(server, db, or_replace(query, clauses)) as applying, reader:
        assert "ExclusiveLock" in db.column(LOCKS)
        reader.execute("BEGIN; SELECT FROM v WHERE id = 1")
        db.execute("SELECT pg_advisory_unlock(1)")
        wait_until(lambda: db.value(OUTWAITING) and not db.column(LOCKS), "the applier to give up its locks")
        write(db)
        assert_matches_query(db, "v", OLD)
    applying.result()
    assert_follows(db, query)


@pytest.mark.parametrize("statement", [or_replace(NEW), APPLY])
def test_a_reader_that_goes_on_to_migrate_is_let_through(server, db, statement):
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.execute("CALL kept.pause('r')")
    reader, applier = server.connect(), server.connect()
    with ThreadPoolExecutor() as pool:
        db.execute("SELECT pg_advisory_lock(1)")
        applying = pool.submit(applier.execute, statement)
        try:
            wait_for_gate(db, "client backend")
            reader.execute("BEGIN; SELECT FROM v")
            db.execute("SELECT pg_advisory_unlock(1)")
            waited = """SELECT count(*) FROM pg_stat_activity
                        WHERE pid = %s AND wait_event = 'virtualxid' AND query_start < now() - interval '1.5 s'"""
            wait_until(lambda: db.value(waited, applier.pid), "the applier to wait past deadlock_timeout")
            reader.execute("ALTER TABLE t ADD note text; COMMIT")
        finally:
            reader.close()
            db.execute("SELECT pg_advisory_unlock_all()")
        applying.result()
    assert_matches_query(db, "v", NEW)


def test_a_view_that_is_locked_again_before_its_worker_has_met_it_is_not_recomputed(server, db):
    db.execute("CREATE TABLE factors (g int, f int); ALTER TABLE factors REPLICA IDENTITY FULL")
    db.keep("other", "SELECT count(*) FROM t")
    locker = server.connect()
    with prepared(server, db, or_replace(SCALED)) as applier:
        write(db)
        db.execute("INSERT INTO factors VALUES (1, 2)")
        db.sync()
    recomputes = applier.status("v", "recomputes")
    with ThreadPoolExecutor() as pool, applier:
        locking = pool.submit(locker.execute, "BEGIN; ALTER MATERIALIZED VIEW v ALTER n SET STORAGE plain")
        wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", locker.pid), "the next lock to be asked for")
        applier.execute("COMMIT")
        locking.result()
    db.execute("INSERT INTO factors VALUES (2, 3)")
    write(db)
    db.sync("other")
    locker.execute("ROLLBACK")
    assert_matches_query(db, "v", SCALED)
    assert db.status("v", "recomputes") == recomputes
