"""Databases and worker names share kept.max_workers processes."""

import random
import threading

import pytest

from faults import GATE, LONG, TABLE, TOTALS, WORKERS, WRITE, diagnosis, keep_totals, problems, raises, wait_for_gate
from harness import assert_matches_query, difference, wait_until

PROCESSES = "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'pg_kept%'"
ONE_PROCESS = {"kept.max_workers": 2}


def new_databases(server, count, setup=TABLE):
    server.execute("CREATE DATABASE pattern")
    with server.connect("pattern") as pattern:
        pattern.execute(f"CREATE EXTENSION pg_kept; {setup}")
    for number in range(count):
        server.execute(f"CREATE DATABASE d{number} TEMPLATE pattern")
    return [server.connect(f"d{number}") for number in range(count)]


def two_databases(server, db):
    """Each has the view v."""
    (other,) = new_databases(server, 1)
    other.keep("v", TOTALS)
    other.sync()
    keep_totals(db)
    return other


def put_to_sleep(db, other):
    wait_until(lambda: other.sync() or not db.column(WORKERS), "the worker to give its process up")


def catches_up(db, view="v", query=TOTALS):
    """With no kept.sync to wake its worker."""
    differing = f"(TABLE {view} EXCEPT ALL {query}) UNION ALL ({query} EXCEPT ALL TABLE {view})"
    wait_until(lambda: db.value(f"SELECT count(*) FROM ({differing}) d") == 0, f"{view} to catch up")


class Census:
    """The most processes that pg_kept has at once, while the block runs."""

    def __init__(self, server):
        self.session, self.most, self.done = server.connect(), 0, threading.Event()
        self.thread = threading.Thread(target=self.count)

    def count(self):
        while not self.done.wait(0.01):
            self.most = max(self.most, self.session.value(PROCESSES))

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()


@pytest.mark.settings({"max_worker_processes": 8, "max_replication_slots": 60, "max_connections": 150})
def test_many_databases_stay_current_on_the_default_processes_through_a_crash(server, db):
    assert db.value("SHOW kept.max_workers") == "5"
    sessions = new_databases(server, 50 if LONG else 9)
    with Census(server) as census:
        for session in sessions:
            session.keep("v", TOTALS)
        for session in sessions:
            session.sync()
        before = [session.status("v", "recomputes") for session in sessions]
        for session in random.Random(1).choices(sessions, k=4 * len(sessions)):
            session.execute(WRITE)
        for session in sessions:
            catches_up(session)
    assert census.most == 5
    for session in sessions:
        session.execute(WRITE)
    server.restart("immediate")
    for number, recomputes in enumerate(before):
        session = server.connect(f"d{number}")
        catches_up(session)
        session.sync()
        assert session.status("v", "(state, lag, recomputes)::text") == f"(ready,00:00:00,{recomputes})"
        assert problems(session) == []


@pytest.mark.once
@pytest.mark.settings({"max_worker_processes": 8, "max_replication_slots": 10})
def test_naming_workers_starves_neither_parallel_queries_nor_other_databases(server, db):
    db.execute("CREATE ROLE eve; CREATE SCHEMA e AUTHORIZATION eve; SET ROLE eve")
    db.execute("CREATE TABLE e.t (id int PRIMARY KEY)")
    with Census(server) as census:
        db.execute("; ".join(f"CREATE MATERIALIZED VIEW e.v{i} WITH (kept.worker = w{i}) AS TABLE e.t"
                             for i in range(70)))
        states = "SELECT count(*) FILTER (WHERE state = 'ready') FROM kept.views"
        wait_until(lambda: db.value(states) == 8, "eight workers to get a slot")
        assert "will not be kept current until a replication slot is free" in db.notices[-1]
        db.execute("RESET ROLE; INSERT INTO e.t VALUES (1)")
        (other,) = new_databases(server, 1)
        other.keep("v", TOTALS)
        other.execute(WRITE)
        assert_matches_query(other, "v")
        db.execute(f"SET {'force_parallel_mode' if server.version < 16 else 'debug_parallel_query'} = on")
        assert "Workers Launched: 1" in str(db.column("EXPLAIN (ANALYZE) SELECT count(*) FROM e.t"))
        db.execute("RESET ALL")
    assert census.most <= 5 and db.value("SELECT count(*) FROM pg_replication_slots") == 9
    wait_until(lambda: sum("no replication slot is free" in problem for problem in problems(db)) == 62, "the doctor")

    ready = db.value("SELECT string_agg(matview::text, ',') FROM kept.views WHERE state = 'ready'")
    db.execute(f"DROP MATERIALIZED VIEW {ready}")
    wait_until(lambda: db.value(states) == 7, "the next workers to get the slots")


@pytest.mark.settings(ONE_PROCESS)
def test_what_wakes_a_sleeping_worker(server, db):
    other = two_databases(server, db)
    db.execute("CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1; CREATE TABLE events (at timestamptz)")
    db.keep("called", "SELECT f(n) FROM t")
    db.keep("lazy", TOTALS, "kept.max_lag = '1 s'")
    db.keep("lazier", TOTALS, "kept.max_lag = '1 h'")
    db.sync()
    recomputes = [db.status(view, "recomputes") for view in ("v", "lazy", "lazier")]

    put_to_sleep(db, other)
    assert db.status("v", "(state, lag)::text") == "(ready,00:00:00)" and problems(db) == []
    db.execute(WRITE)
    catches_up(db)
    put_to_sleep(db, other)
    catches_up(db, "lazy")
    put_to_sleep(db, other)
    assert db.status("lazier", "lag > '0'")
    assert_matches_query(db, "lazier")

    put_to_sleep(db, other)
    db.execute("SET kept.synchronous_commit = on")
    db.execute(WRITE)
    assert not difference(db, "v", TOTALS)
    db.execute("RESET kept.synchronous_commit")

    db.execute(f"BEGIN; {WRITE}; PREPARE TRANSACTION 'p'")
    put_to_sleep(db, other)
    db.execute("COMMIT PREPARED 'p'")
    catches_up(db)

    put_to_sleep(db, other)
    db.execute("CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN -$1")
    catches_up(db, "called", "SELECT -n FROM t")
    assert [db.status(view, "recomputes") for view in ("v", "lazy", "lazier")] == recomputes

    db.keep("due", "SELECT at FROM events WHERE at <= now()")
    db.execute("INSERT INTO events VALUES (now() + '1.5 s')")
    db.sync()
    put_to_sleep(db, other)
    catches_up(db, "due", "TABLE events")


@pytest.mark.once
@pytest.mark.settings(ONE_PROCESS)
def test_sleep_costs_no_recompute_to_a_view_that_is_failed_locked_or_being_filled(server, db):
    other = two_databases(server, db)
    db.execute("CREATE TABLE u AS SELECT 1 AS n; CREATE TABLE d AS SELECT 1 AS g")
    db.keep("failed", "SELECT 1 / n FROM u")
    db.keep("locked", "SELECT id FROM t JOIN d USING (g) WHERE n > 1000")
    db.sync()
    db.execute(f"UPDATE u SET n = 0; {WRITE}")
    db.sync()
    locker, creator = server.connect(), server.connect()
    locker.execute("BEGIN; LOCK d")
    db.execute("UPDATE t SET n = 2000 WHERE id = 1")
    wait_until(lambda: "waiting for a lock" in str(problems(db)), "the view to be held")
    recomputes = db.status("locked", "recomputes")
    for _ in range(2):
        put_to_sleep(db, other)
        db.sync("v")
    locker.execute("COMMIT")
    assert_matches_query(db, "locked")
    assert (db.status("locked", "recomputes"), db.status("failed")) == (recomputes, "error")

    creator.execute("BEGIN")
    creator.keep("late", TOTALS)
    db.execute(WRITE)
    db.sync("v")
    put_to_sleep(db, other)
    creator.execute("COMMIT")
    assert_matches_query(db, "late")
    assert db.status("late", "recomputes") == 0
    db.execute("UPDATE u SET n = 1")
    assert_matches_query(db, "failed")


@pytest.mark.once
@pytest.mark.settings(ONE_PROCESS)
def test_a_worker_that_waits_for_its_turn_shows_its_lag(server, db):
    other = two_databases(server, db)
    other.execute(GATE)
    other.keep("slow", "SELECT gated(n) FROM t")
    other.sync()
    put_to_sleep(db, other)
    other.execute("SELECT pg_advisory_lock(1)")
    other.execute(WRITE)
    wait_for_gate(db, "pg_kept worker")
    assert db.status("v", "lag = '0'")
    db.execute(WRITE)
    assert db.status("v", "lag > '0' AND lag_bytes > 0 AND state = 'ready'")
    with raises("57014", "waiting for its turn"):
        db.execute("CALL kept.sync(timeout => '500ms')")
    for command in diagnosis(db, "all of kept.max_workers are busy").split(";")[:-1]:
        db.execute(command)
    assert_matches_query(db, "v")
    other.execute("SELECT pg_advisory_unlock(1)")
    db.execute("ALTER SYSTEM RESET kept.max_workers")
    server.reload()
    wait_until(lambda: db.value(PROCESSES) == 2, "the pool to shrink")


@pytest.mark.once
@pytest.mark.settings(ONE_PROCESS)
def test_busy_workers_take_turns(server, db, tmp_path):
    other = two_databases(server, db)
    (tmp_path / "write").write_text("UPDATE t SET n = n + 1 WHERE id = 1")
    for name in ("postgres", "d0"):
        server.spawn("pgbench", "-n", "-T", 600, "-R", 300, "-f", tmp_path / "write", dbname=name)
    recomputes = [session.status("v", "recomputes") for session in (db, other)]
    for session in (db, other) * 3:
        target = session.value("SELECT n + 10 FROM t WHERE id = 1")
        wait_until(lambda: session.value("SELECT max FROM v WHERE g = 1") >= target, "the worker's turn")
    assert [session.status("v", "recomputes") for session in (db, other)] == recomputes


@pytest.mark.settings(ONE_PROCESS)
def test_a_sleeping_worker_lets_go_of_the_wal(server, db):
    other = two_databases(server, db)
    put_to_sleep(db, other)
    epochs = [session.value("SELECT epoch FROM kept.worker_ledger") for session in (db, other)]
    filler = server.connect("pattern")
    for _ in range(2):
        position = db.value("SELECT pg_current_wal_lsn()")
        filler.execute("SELECT count(pg_logical_emit_message(false, 'x', repeat('x', 1000000))) "
                       "FROM generate_series(1, 20)")
        moved = "SELECT bool_and(restart_lsn > %s) FROM pg_replication_slots"
        wait_until(lambda: db.value(moved, position), "both slots to move", timeout=40)  # a minute's sleep would too
    assert [session.value("SELECT epoch FROM kept.worker_ledger") for session in (db, other)] == epochs


@pytest.mark.once
@pytest.mark.parametrize("processes", [2, 3])
def test_every_kind_of_task_gets_by_with_few_processes(new_server, processes):
    server = new_server({"kept.max_workers": processes})
    db = server.connect()
    server.execute("CREATE DATABASE remote")
    remote = server.connect("remote")
    remote.execute("CREATE TABLE target (id int PRIMARY KEY, n int)")
    db.execute(f"""{TABLE}; CREATE EXTENSION postgres_fdw;
        CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{server.folder}', dbname 'remote');
        CREATE USER MAPPING FOR CURRENT_USER SERVER remote OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE target (id int, n int) SERVER remote""")
    rows = "SELECT id, n FROM t"
    with Census(server) as census:
        db.keep("v", rows, "kept.freeze")
        db.keep("named", TOTALS, "kept.worker = 'second'")
        db.keep("scheduled", TOTALS, "kept.maintain = 'manual', kept.refresh_every = '1 s'")
        db.execute("CALL kept.create_sink('s', 'v', 'target')")
        for turn in range(3):
            db.execute(WRITE)
            catches_up(db, "named")
            catches_up(db, "scheduled")
            catches_up(db, "target", rows)
            # Only a comparison of the whole target would find this.
            if turn == 0:
                db.await_sink("ready")
                remote.execute("INSERT INTO target VALUES (-1, 0)")
                rows = f"({rows} UNION ALL SELECT -1, 0)"

        server.execute("CREATE DATABASE restored")
        server.psql(server.run("pg_dump", "--schema-only"), dbname="restored")
        restored = server.connect("restored")
        wait_until(lambda: restored.status("named") == "ready", "the restored view to be filled")
    assert census.most == processes


@pytest.mark.once
@pytest.mark.settings(ONE_PROCESS)
def test_a_sleeping_worker_outlasts_the_launcher_and_goes_with_its_database(server, db):
    other = two_databases(server, db)
    put_to_sleep(db, other)
    db.execute("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE backend_type = 'pg_kept launcher'")
    with Census(server) as census:
        db.execute(WRITE)
        catches_up(db)
    assert census.most <= 2
    put_to_sleep(other, db)
    other.close()
    server.execute("DROP DATABASE d0")
    db.execute(WRITE)
    assert_matches_query(db, "v")
    assert db.value("SELECT count(*) FROM pg_replication_slots") == 1 and "does not exist" not in server.log()
