"""A dump with no data has no REFRESH, so pg_kept fills the views once the restore is over."""

import pytest

from faults import GATE, TABLE, TOTALS, WORKERS, assert_follows, diagnosis, problems, raises, wait_for_gate
from harness import Server, assert_matches_query, wait_until

STATES = "SELECT matview::text, state FROM kept.views"
ROWS = "INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 9) i"


@pytest.fixture(autouse=True)
def views(db):
    db.execute(TABLE)
    db.keep("v", TOTALS, "kept.freeze")
    db.sync()
    db.execute("CREATE DATABASE copy")


def restore(server, *options):
    server.psql(server.run("pg_dump", *(options or ["--schema-only"])), dbname="copy")
    return server.connect("copy")


def restoring_session(server):
    """Restores the schema in a session that passes for pg_restore, and stays connected."""
    script = [line for line in server.run("pg_dump", "-s").splitlines() if not line.startswith("\\")]
    session = server.connect("copy", application_name="pg_restore")
    session.execute("\n".join(script))
    return session


def await_no_worker(db):
    wait_until(lambda: not db.column(WORKERS), "the worker to leave")


def test_what_had_rows_is_filled_with_no_call(server, db):
    db.keep("at_once", "SELECT g, count(*) FROM t GROUP BY g", "kept.maintain = 'immediate'")
    db.keep("one_row", "SELECT count(*) FROM t")
    db.keep("above", "SELECT * FROM v, one_row AS o(total)")
    db.keep("next", TOTALS + " HAVING count(*) > 1", "kept.replaces = 'v'")
    db.keep("by_hand", TOTALS, "kept.maintain = 'manual'")
    db.keep("never_filled", TOTALS + " WITH NO DATA", "kept.freeze")
    db.keep("emptied", TOTALS)
    db.execute("REFRESH MATERIALIZED VIEW emptied WITH NO DATA")
    copy = restore(server)
    filled = ["v", "at_once", "one_row", "above", "next"]
    wanted = dict.fromkeys(filled, "ready") | dict.fromkeys(["by_hand", "never_filled", "emptied"], "unpopulated")
    wait_until(lambda: dict(copy.execute(STATES)) == wanted, "the views to be filled")
    copy.execute(ROWS)
    for view in filled:
        assert_follows(copy, view)
    assert dict(copy.execute(STATES)) == wanted
    assert copy.column("SELECT DISTINCT status FROM kept.keys WHERE matview = 'v'::regclass") == ["confirmed"]


def test_nothing_is_filled_while_pg_restore_is_connected(server):
    restoring, copy = restoring_session(server), server.connect("copy")
    with raises("57014", "restored kept views"):
        copy.execute("CALL kept.sync(timeout => '1.5 s')")
    assert diagnosis(copy, f"restore in process {restoring.pid}") == "REFRESH MATERIALIZED VIEW public.v;"
    restoring.close()
    wait_until(lambda: copy.status("v") == "ready", "the view to be filled")


def test_a_session_that_stays_connected_gets_its_views(server):
    restoring = restoring_session(server)
    restoring.execute("SET application_name = 'migrations'")
    wait_until(lambda: restoring.status("public.v") == "ready", "the view to be filled")


def test_a_crash_before_the_fill(server):
    restoring_session(server).execute("CHECKPOINT")
    server.restart("immediate")
    copy = server.connect("copy")
    wait_until(lambda: copy.status("v") == "ready", "the view to be filled")


def test_a_restore_in_sections_finds_the_names_of_its_indexes_free(server, db):
    db.keep("keyless", "SELECT g, n FROM t")
    copy = restore(server, "--section=pre-data")
    copy.sync()
    await_no_worker(copy)
    assert set(dict(copy.execute(STATES)).values()) == {"unpopulated"}
    restore(server, "--section=data")
    restore(server, "--section=post-data", "--schema-only")
    for view in ("v", "keyless"):
        assert_follows(copy, view)
    indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"
    assert copy.column(indexes) == db.column(indexes)


def test_a_query_that_fails_on_empty_tables(server, db):
    for name, maintain in (("total", "async"), ("at_once", "immediate")):
        db.keep(name, "SELECT sum(n) FROM t", f"kept.maintain = '{maintain}', kept.schema = 'sum int8 NOT NULL'")
    db.keep("above", "SELECT sum + 1 AS next FROM total")
    copy = restore(server)
    copy.sync()
    assert dict(copy.execute(STATES)) == {"v": "ready", "total": "error", "above": "error", "at_once": "unpopulated"}
    with raises("23502"):
        copy.execute("TABLE total")
    copy.execute(ROWS)
    wait_until(lambda: copy.status("above") == "ready", "the views to recover")
    copy.execute(diagnosis(copy, "after the restore failed: null value"))
    for view in ("total", "above", "at_once"):
        assert_follows(copy, view)
    assert problems(copy) == []


@pytest.mark.parametrize("rows", [ROWS, ""])
def test_a_view_on_a_manual_one_follows_its_refresh(server, db, rows):
    db.keep("by_hand", TOTALS, "kept.maintain = 'manual'")
    db.keep("above", "SELECT g FROM by_hand")
    copy = restore(server)
    copy.sync()
    with raises("55000", '"by_hand" has not been populated'):
        copy.execute("TABLE above")
    copy.execute(f"{rows}; REFRESH MATERIALIZED VIEW by_hand")
    wait_until(lambda: copy.status("above") == "ready", "the view to recover")
    assert_matches_query(copy, "above")


def test_a_label_gives_an_owner_no_rights(server, db):
    db.execute("CREATE ROLE keeper; GRANT CREATE ON SCHEMA public TO keeper")
    db.execute("GRANT SELECT, TRIGGER ON t TO keeper; SET ROLE keeper")
    db.keep("at_once", TOTALS, "kept.maintain = 'immediate'")
    db.keep("later", TOTALS)
    db.execute("RESET ROLE")
    copy = restore(server, "--schema-only", "--no-privileges")
    copy.sync()
    assert dict(copy.execute(STATES)) == {"v": "ready", "at_once": "unpopulated", "later": "error"}
    assert ["permission denied" in problem for problem in problems(copy)] == [True, True]
    assert copy.value("SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass") == 0
    copy.execute("GRANT SELECT ON t TO keeper")
    wait_until(lambda: copy.status("later") == "ready", "the view to recover")


def test_a_load_of_data_is_not_failed_by_an_immediate_view(server, db):
    db.execute("CREATE TABLE u AS SELECT DISTINCT g FROM t")
    query = "SELECT id, u.g FROM t LEFT JOIN u USING (g)"
    db.keep("joined", query, "kept.maintain = 'immediate', kept.schema = 'id int, g int NOT NULL'")
    db.keep("above", "SELECT sum(g) FROM joined", "kept.maintain = 'immediate'")
    copy = restore(server)
    copy.sync()
    with raises("23502"):
        copy.execute(ROWS)
    restore(server, "--data-only", "--table=t")
    assert copy.status("joined") == "error"
    restore(server, "--data-only", "--table=u")
    assert copy.value("SELECT count(*) FROM joined") == 9
    assert_matches_query(copy, "above")


def test_one_view_that_cannot_be_locked_holds_up_no_other(server, db):
    db.keep("at_once", TOTALS, "kept.maintain = 'immediate'")
    db.keep("later", "SELECT id FROM t")
    db.keep("on_top", "SELECT g FROM at_once", "kept.maintain = 'immediate'")
    restoring, writer, copy = restoring_session(server), server.connect("copy"), server.connect("copy")
    writer.execute(f"BEGIN; {ROWS}")
    restoring.close()
    wait_until(lambda: copy.status("later") != "unpopulated", "the view to be filled")
    diagnosis(copy, "on_top the view is unpopulated until")
    writer.execute("COMMIT")
    copy.sync()
    assert_follows(copy, "on_top")


def test_no_free_process_is_a_named_problem(server):
    server.configure({"max_worker_processes": 1, "max_logical_replication_workers": 0})
    server.restart()
    assert "max_worker_processes" in diagnosis(restore(server), "no background worker is free to fill it")


def test_the_database_can_be_dropped_during_a_fill(server, db):
    db.execute(GATE)
    db.keep("slow", "SELECT gated(count(*)::int) FROM t")
    restoring, gate = restoring_session(server), server.connect("copy")
    gate.execute("SELECT pg_advisory_lock(1)")
    restoring.close()
    wait_for_gate(db, "pg_kept restorer")
    db.execute("DROP DATABASE copy WITH (FORCE)")
    wait_until(lambda: db.column("SELECT database FROM pg_replication_slots") == ["postgres"], "its slot to go")


@pytest.mark.parametrize("from_full_archive", [False, True])
def test_sinks_wait_for_the_user(server, db, from_full_archive):
    with Server() as remote:
        warehouse = remote.start().connect()
        warehouse.execute("CREATE TABLE out (g int, count int8, sum int8, max int)")
        db.execute(
            """CREATE EXTENSION postgres_fdw;
               CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port '5432', dbname 'postgres');
               CREATE USER MAPPING FOR postgres SERVER remote OPTIONS (user 'postgres');
               CREATE FOREIGN TABLE far (g int, count int8, sum int8, max int) SERVER remote OPTIONS (table_name 'out');
               CREATE TABLE near (LIKE far, PRIMARY KEY (g));
               CALL kept.create_sink('far', 'v', 'far'); CALL kept.create_sink('near', 'v', 'near')""",
            str(remote.folder),
        )
        wait_until(lambda: warehouse.value("SELECT count(*) FROM out") == 3, "the other server to have the rows")
        archive, data = server.folder / "dump", server.run("pg_dump", "--data-only", "--inserts")
        server.run("pg_dump", "-Fc", "-f", archive, *([] if from_full_archive else ["--schema-only"]))
        server.run("pg_restore", "-e", "--schema-only", "-d", "copy", archive)
        copy = server.connect("copy")
        copy.sync()
        copy.execute("REFRESH MATERIALIZED VIEW v")
        copy.execute("INSERT INTO t VALUES (100, 0, 0)")
        assert_matches_query(copy, "v")
        copy.execute("ALTER TABLE near RENAME TO nearby; ALTER TABLE nearby RENAME TO near")
        assert copy.column("SELECT state FROM kept.sinks") == ["paused", "paused"]
        assert diagnosis(copy, "far is paused").startswith("CALL kept.repair_sink('far');")
        assert copy.execute("TABLE near") == [] and warehouse.value("SELECT count(*) FROM out") == 3

        server.psql(data, dbname="copy")
        copy.execute("CALL kept.repair_sink('near')")
        assert dict(copy.execute("SELECT name, state FROM kept.sinks")) == {"far": "paused", "near": "ready"}
        copy.execute("REFRESH MATERIALIZED VIEW v; CALL kept.repair_sink('far')")
        wanted = copy.execute(TOTALS + " ORDER BY g")
        wait_until(lambda: warehouse.execute("TABLE out ORDER BY g") == wanted, "the other server to follow")
        assert copy.execute("TABLE near ORDER BY g") == wanted
