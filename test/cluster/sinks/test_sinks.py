"""Sinks under load, across crashes and to other servers, and kept.notify. Their rules are in sql/sinks.sql."""

import pytest

from harness import assert_matches_query, wait_until

TARGET = "(g int, total int8, UNIQUE NULLS NOT DISTINCT (g))"
TOTALS = "SELECT g, sum(n) AS total FROM t GROUP BY g"
DIFFERS = "SELECT count(*) FROM ((TABLE v EXCEPT ALL TABLE out) UNION ALL (TABLE out EXCEPT ALL TABLE v)) d"
CREATE_SINK = "CALL kept.create_sink('out', 'v', 'out', key => ARRAY['g'], overwrite => true)"
SINK_TASKS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_kept courier'"


@pytest.fixture(autouse=True)
def source(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, n int); ALTER TABLE t REPLICA IDENTITY FULL")
    db.execute("INSERT INTO t SELECT i, nullif(i % 10, 0), i FROM generate_series(1, 100) i")


def change(db):
    """Updates groups, the null one among them, and exchanges one for a new one."""
    db.execute("UPDATE t SET n = n + 1 WHERE id <= 20")
    db.execute("UPDATE t SET g = (SELECT max(g) + 1 FROM t) WHERE g = (SELECT min(g) FROM t)")
    db.sync()


def await_arrival(db, remote):
    wanted = db.execute(f"{TOTALS} ORDER BY g")
    wait_until(lambda: remote.execute("TABLE out ORDER BY g") == wanted, "the other server to have the rows")


def link(db, remote):
    remote.execute(f"CREATE TABLE out {TARGET}; INSERT INTO out VALUES (-1, 0)")
    db.execute(
        """CREATE EXTENSION postgres_fdw;
           CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port '5432', dbname 'postgres');
           CREATE USER MAPPING FOR postgres SERVER remote OPTIONS (user 'postgres');
           CREATE FOREIGN TABLE out (g int, total int8) SERVER remote""",
        str(remote.folder),
    )


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_a_local_target_equals_its_view_in_every_snapshot(server, db, tmp_path, maintain):
    db.keep("v", TOTALS, f"kept.maintain = '{maintain}'")
    db.execute(f"CREATE TABLE out {TARGET}; {CREATE_SINK}")
    db.keep("downstream", "SELECT count(*), sum(total * g) FROM out")
    (tmp_path / "writer").write_text(
        "\\set id random(1, 100)\nUPDATE t SET n = n + 1, g = nullif((n + :id) % 60, 0) WHERE id = :id;\n"
    )
    writers = server.spawn("pgbench", "-n", "-c2", "-T3600", "-R300", "--random-seed=1", "-f", tmp_path / "writer")
    seen = set()

    def compare():
        assert db.value(DIFFERS) == 0
        assert writers.poll() is None, writers.communicate()
        seen.add(db.value("SELECT sum(total) FROM out"))
        return len(seen) >= 20

    wait_until(compare, "20 versions of the target")
    if maintain == "async":  # a batch writes the target after the views that read it
        db.keep("mixed", "SELECT g, v.total, out.total AS written FROM v JOIN out USING (g)")
        assert [db.value("SELECT kept.verify(%s)", view) for view in ["downstream", "mixed"] * 10] == [0] * 20
    assert db.value("SELECT state FROM kept.sinks") == "ready"
    server.restart("immediate")
    db = server.connect()
    assert db.value(DIFFERS) == 0
    assert_matches_query(db, "v")
    assert db.value(DIFFERS) == 0
    assert_matches_query(db, "downstream")


def test_a_local_target_that_refuses_a_row_does_not_stop_the_view(db):
    db.keep("v", TOTALS)
    db.execute(f"CREATE TABLE out {TARGET}; ALTER TABLE out ADD CONSTRAINT small CHECK (g < 10); {CREATE_SINK}")
    change(db)
    assert_matches_query(db, "v")
    assert db.execute("SELECT state, error ~ 'small' FROM kept.sinks") == [("error", True)]
    db.execute("ALTER TABLE out DROP CONSTRAINT small")
    db.await_sink("ready")
    change(db)
    assert db.value(DIFFERS) == 0
    wait_until(lambda: not db.column(SINK_TASKS), "the sink task to leave")
    holders = "SELECT pid FROM pg_locks WHERE locktype IN ('object', 'advisory')"
    wait_until(lambda: not db.column(holders), "its lock to go with it")


def test_a_sink_whose_key_is_lost_runs_across_a_restart(server, db):
    db.keep("v", "SELECT id, n FROM t", "kept.schema = 'id int PRIMARY KEY, n int'")
    db.execute("CREATE TABLE out (id int PRIMARY KEY, n int); CALL kept.create_sink('out', 'v', 'out')")
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 1, -1), (1, 1, -2)")
    db.sync()
    server.restart()
    db = server.connect()
    for _ in range(3):
        db.sync()
        assert db.execute("SELECT enforced, state FROM kept.sinks") == [(False, "ready")]
        held = db.value("SELECT n FROM out WHERE id = 1")
        assert held in db.column("SELECT n FROM t WHERE id = 1")
        db.execute("DELETE FROM t WHERE id = 1 AND n = %s", held)
    db.sync()
    assert db.value(DIFFERS) == 0
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    wait_until(lambda: db.value("SELECT enforced FROM kept.sinks"), "the key to be trusted again")


def test_a_foreign_target_catches_up_and_holds_nothing_back(new_server, server, db):
    remote = new_server(extension=False)
    link(db, remote)
    db.keep("v", TOTALS)
    db.execute(CREATE_SINK)
    await_arrival(db, remote)
    db.await_sink("ready")
    change(db)
    await_arrival(db, remote)

    def assert_goes_on():
        change(db)
        assert_matches_query(db, "v")
        written = db.value("SELECT pg_current_wal_insert_lsn()")

        def released():
            db.execute("CHECKPOINT")
            assert db.value("SELECT kept.verify('v')") == 0  # has the worker confirm its position now
            return db.value("SELECT bool_and(restart_lsn >= %s) FROM pg_replication_slots", written)

        wait_until(released, "the slot to move on")

    blocker = remote.connect()
    blocker.execute("BEGIN; LOCK out")
    change(db)
    wait_until(lambda: remote.value("SELECT count(*) FROM pg_locks WHERE NOT granted"), "the sink task to wait")
    assert_goes_on()
    assert db.value("SELECT state FROM kept.sinks") == "ready", "the sink task gave up before the view went on"
    remote.stop("immediate")
    assert_goes_on()
    db.await_sink("error")
    remote.start()
    await_arrival(db, remote)
    db.await_sink("ready")
    assert db.value("SELECT count(*) FROM kept.sink_queue") == 0


def test_a_foreign_sink_survives_a_restart_and_a_dump(new_server, server, db):
    remote = new_server(extension=False)
    link(db, remote)
    db.keep("v", TOTALS, "kept.maintain = 'manual'")
    db.execute(CREATE_SINK)
    await_arrival(db, remote)
    remote.stop()
    change(db)
    db.execute("REFRESH MATERIALIZED VIEW v")
    server.stop()
    remote.start()
    server.start()
    db = server.connect()
    await_arrival(db, remote)

    dump = server.run("pg_dump")
    db.execute("CALL kept.drop_sink('out')")
    remote.execute("UPDATE out SET total = 0")
    db.execute("CREATE DATABASE restored")
    server.psql(dump, dbname="restored")
    with server.connect("restored") as restored:
        restored.await_sink("paused")
        restored.execute("CALL kept.repair_sink('out')")
        await_arrival(restored, remote)
        change(restored)
        restored.execute("REFRESH MATERIALIZED VIEW v")
        await_arrival(restored, remote)
    db.execute("DROP DATABASE restored")


def test_rows_that_trade_unique_values_keep_their_other_columns(db):
    db.keep("v", "SELECT id, n FROM t WHERE id <= 2")
    db.execute("CREATE TABLE out (id int PRIMARY KEY, n int UNIQUE, note text)")
    db.execute("CALL kept.create_sink('out', 'v', 'out', key => ARRAY['id'])")
    db.sync()
    db.execute("UPDATE out SET note = 'of ' || id")
    db.execute("UPDATE t SET n = 3 - n WHERE id <= 2")
    db.sync()
    assert db.execute("TABLE out ORDER BY id") == [(1, 2, "of 1"), (2, 1, "of 2")]


def test_a_view_reaches_a_subscriber(new_server, server, db):
    db.execute("DELETE FROM t WHERE g IS NULL")
    subscriber = new_server(extension=False)
    for side in (server, subscriber):
        side.execute("CREATE TABLE out (g int PRIMARY KEY, total int8)")
    db.keep("v", TOTALS)
    db.execute(f"{CREATE_SINK}; CREATE PUBLICATION totals FOR TABLE out")
    subscriber.execute("CREATE SUBSCRIPTION totals CONNECTION %s PUBLICATION totals", server.conninfo())
    await_arrival(db, subscriber)
    change(db)
    await_arrival(db, subscriber)


def test_notify_follows_each_batch_that_changed_the_view(server, db):
    db.keep("v", TOTALS)
    db.sync()
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.notify = 'Totals'); SET statement_timeout = '1min'")
    assert db.value("SELECT kept.verify('v')") == 0
    listener = server.connect()
    listener.execute('LISTEN "Totals"')

    def heard_after(sql):
        db.execute(sql)
        db.sync()
        db.execute("NOTIFY \"Totals\", 'end'")
        heard = listener.connection.notifies
        wait_until(lambda: listener.execute("SELECT 1") and heard and heard[-1].payload == "end", "the last word")
        payloads = [each.payload for each in heard[:-1]]
        heard.clear()
        return payloads

    assert heard_after("UPDATE t SET n = 0 WHERE id < 50") == ["public.v"]
    assert heard_after("UPDATE t SET id = -id") == []
    assert heard_after("REFRESH MATERIALIZED VIEW v") == []
    assert heard_after(f"CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v AS {TOTALS} HAVING g > 1')") == [
        "public.v"
    ]


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_statements_are_planned_anew_only_after_a_change_of_the_target(db, maintain):
    """The planner calls an IMMUTABLE function of constants, so a default of one shows when a plan was made."""
    db.keep("v", TOTALS, f"kept.maintain = '{maintain}'")
    db.execute(f"""CREATE FUNCTION planned() RETURNS text IMMUTABLE LANGUAGE plpgsql
                   AS 'BEGIN RETURN clock_timestamp(); END';
                   CREATE TABLE out {TARGET}; ALTER TABLE out ADD made text DEFAULT planned(); {CREATE_SINK}""")

    def add_group():
        group = db.value("INSERT INTO t SELECT max(id) + 1, max(g) + 1, 1 FROM t RETURNING g")
        db.sync()
        return db.value("SELECT made FROM out WHERE g = %s", group)

    wait_until(lambda: add_group() == add_group(), "a plan to be used twice")
    db.execute("CREATE OR REPLACE FUNCTION planned() RETURNS text IMMUTABLE LANGUAGE sql RETURN 'replaced'")
    assert add_group() == "replaced"
    db.execute("ALTER TABLE out ALTER made SET DEFAULT 'altered'")
    assert add_group() == "altered"
    db.execute("DROP FUNCTION planned(); ALTER TABLE out DROP made")
    change(db)
    assert db.value(DIFFERS) == 0
