"""Staleness where it takes several sessions, restarts, files or another kind of server."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg2
import pytest

from faults import worker_pid
from harness import difference, wait_until

TABLES = """
    CREATE TABLE t (month int, n int) PARTITION BY LIST (month);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
    CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3);
    INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)
"""
MANUAL = "kept.maintain = 'manual', kept.partition_by = 'month'"
QUERY = "SELECT month, sum(n) FROM t GROUP BY month"


def make_view(db):
    db.execute(TABLES)
    db.keep("v", QUERY, MANUAL)
    db.sync("v")


def stale(db):
    return db.column("SELECT (target ->> 0)::int FROM kept.stale_partitions('v') WHERE is_stale ORDER BY 1")


def refresh(db):
    db.execute("CALL kept.refresh_stale('v')")
    assert not difference(db, "v")


def test_staleness_goes_by_what_the_refresh_saw(server, db):
    make_view(db)
    early, refresher = server.connect(), server.connect()
    early.execute("BEGIN; INSERT INTO t VALUES (1, 10)")
    db.execute("INSERT INTO t VALUES (1, 20)")
    refresh(db)
    assert stale(db) == []
    early.execute("COMMIT")
    assert stale(db) == [1]

    # The last writer of t2 is the refresh itself, but the one before it was not seen.
    refresher.execute("BEGIN; INSERT INTO t VALUES (2, 10); CALL kept.refresh_stale('v')")
    db.execute("INSERT INTO t VALUES (2, 20)")
    db.sync("v")
    assert db.value("SELECT sum FROM v WHERE month = 2") == 2  # and readers go on
    refresher.execute("COMMIT")
    assert stale(db) == [2]

    db.execute("BEGIN; INSERT INTO t VALUES (3, 10); PREPARE TRANSACTION 'p'")
    refresh(db)
    db.execute("COMMIT PREPARED 'p'")
    assert stale(db) == [3]
    for n in range(200):
        db.execute("INSERT INTO t VALUES (1, %s)", n)
    assert stale(db) == [1, 3]
    refresh(db)
    assert stale(db) == []


def test_one_refresh_is_enough_when_the_notes_begin_anew(server, db):
    db.execute("CREATE TABLE unrelated ()")
    make_view(db)
    refresher, worker = server.connect(), worker_pid(db)
    session = refresher.pid
    waiting = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
    wait_until(lambda: db.value(waiting, worker), "the worker to sleep")
    with ThreadPoolExecutor() as pool:
        os.kill(worker, signal.SIGSTOP)
        try:
            for n in range(100):  # more writers than a note lists
                db.execute("INSERT INTO t VALUES (1, %s)", n)
            refreshed = pool.submit(refresh, refresher)
            wait_until(lambda: db.value(waiting, session), "the refresh to wait for the worker")
            db.execute("INSERT INTO unrelated DEFAULT VALUES")
        finally:
            os.kill(worker, signal.SIGCONT)
        refreshed.result()
    assert stale(db) == []


def test_changes_before_the_slot_is_made_are_found(server, db):
    db.execute(TABLES)
    in_the_way = server.connect()
    in_the_way.execute("BEGIN; SELECT pg_current_xact_id()")
    db.keep("v", QUERY, MANUAL)
    db.execute("DELETE FROM t WHERE month = 2")
    with pytest.raises(psycopg2.errors.QueryCanceled):
        db.execute("CALL kept.sync('v', '50 ms')")
    in_the_way.execute("COMMIT")
    db.sync("v")
    assert stale(db) == [2]


def test_only_needed_partitions_are_read(db):
    make_view(db)
    db.execute("UPDATE t SET n = 0 WHERE month = 3")
    scans = "SELECT array_agg(pg_stat_get_xact_numscans(t) ORDER BY t::text) FROM unnest('{t1,t2,t3}'::regclass[]) t"
    db.execute("BEGIN")
    before = db.value(scans)
    db.execute("CALL kept.refresh_stale('v')")
    assert [after > earlier for after, earlier in zip(db.value(scans), before)] == [False, False, True]
    db.execute("COMMIT")


def test_restarts_and_a_lost_slot_lose_no_change(server, db):
    make_view(db)
    db.execute("UPDATE t SET n = 0 WHERE month = 1")
    server.restart("immediate")
    db = server.connect()
    db.sync("v")
    assert stale(db) == [1]
    refresh(db)

    server.stop()
    for slot in (server.data / "pg_replslot").iterdir():
        shutil.rmtree(slot)
    server.configure({"max_replication_slots": 0})
    server.start()
    server.execute("UPDATE t SET n = 0 WHERE month = 2")
    server.configure({"max_replication_slots": 4})
    server.restart()
    db = server.connect()
    db.sync("v")
    assert 2 in stale(db)
    refresh(db)
    assert stale(db) == []

    db.execute("DROP MATERIALIZED VIEW v")
    wait_until(lambda: db.value("SELECT count(*) FROM pg_replication_slots") == 0, "the slot to be dropped")


@pytest.mark.settings({"wal_level": "replica"})
def test_without_a_feed_everything_is_stale(new_server, server, db):
    make_view(db)
    assert stale(db) == [1, 2, 3]
    db.execute("UPDATE t SET n = 0 WHERE month = 1")
    refresh(db)
    assert stale(db) == [1, 2, 3]
    standby = new_server(standby_of=server).connect()
    assert stale(standby) == [1, 2, 3]
    assert standby.execute("SELECT * FROM v WHERE month = 1") == [(1, 0)]


def test_files_take_part_through_a_registered_function(server, db):
    def write(month, *numbers):
        db.execute(f"COPY (SELECT {month}, unnest(%s)) TO '{server.data}/{month}.csv' (FORMAT csv)", list(numbers))
        db.execute("INSERT INTO loads VALUES (%s, clock_timestamp())", month)

    db.execute("""
        CREATE EXTENSION file_fdw;
        CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE TABLE loads (month int, at timestamptz);
        CREATE FUNCTION months() RETURNS TABLE (part text, month int, changed_at timestamptz)
        BEGIN ATOMIC SELECT month || '.csv', month, max(at) FROM loads GROUP BY month; END;
        CREATE FOREIGN TABLE t (month int, n int) SERVER files OPTIONS (program 'cat *.csv', format 'csv')
    """)
    write(1, 1, 2)
    write(2, 3)
    db.keep("v", QUERY, MANUAL)
    refresh(db)
    assert stale(db) == [1, 2]

    with pytest.raises(psycopg2.errors.InvalidFunctionDefinition):
        db.execute("CALL kept.register_source('t', 'pi')")
    with pytest.raises(psycopg2.errors.WrongObjectType):
        db.execute("CALL kept.register_source('loads', 'months')")
    db.execute("CALL kept.register_source('t', 'months')")
    refresh(db)
    assert stale(db) == []
    plan = db.value("SELECT kept.dependencies_plan('v')")
    assert sorted(db.execute(plan)) == db.execute("SELECT * FROM kept.dependencies('v')") == [([1], "t"), ([2], "t")]
    write(2, 4)
    write(3, 5)
    assert stale(db) == [2, 3]
    refresh(db)
    (server.data / "1.csv").unlink()
    db.execute("DELETE FROM loads WHERE month = 1")
    assert stale(db) == [1]
    refresh(db)

    db.execute("ALTER TABLE loads RENAME TO gone; DROP FUNCTION months")
    assert stale(db) == [2, 3]
    assert "could not list the parts" in db.notices[-1]


def test_fields_and_their_ids_survive_a_dump(server, db):
    make_view(db)
    db.execute("CALL kept.drop_field('v', kept.add_field('v', 'sum + 1')); SELECT kept.add_field('v', '-sum')")
    db.execute("CREATE DATABASE copy")
    server.psql(server.run("pg_dump"), dbname="copy")
    copy = server.connect("copy")
    for catalog in ("kept.fields", "kept.field_stats"):
        assert copy.execute(f"TABLE {catalog}") == db.execute(f"TABLE {catalog}") != []
    assert copy.value("SELECT kept.add_field('v', 'sum + 1')") == 5
    copy.sync("v")
    assert stale(copy) == []


def test_an_old_snapshot_skips_by_its_own_bounds(server, db):
    db.execute(TABLES)
    db.keep("v", QUERY, "kept.partition_by = 'month'")
    db.sync()
    reader = server.connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("UPDATE t SET n = 50 WHERE month = 2")
    db.sync()
    query = "SELECT month FROM v WHERE sum = 2"
    assert (reader.column(query), db.column(query)) == ([2], [])
    assert "  Targets Skipped: 2" in reader.column(f"EXPLAIN ANALYZE {query}")
