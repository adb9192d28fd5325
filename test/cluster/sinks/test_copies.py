"""A new sink deletes nothing unasked, and a copy of a database leaves the original's targets alone."""

import shutil

import pytest

from faults import both_modes, diagnosis, problems, raises
from harness import Server, wait_until

SOURCE = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1), (2, 2)"
CREATE_SINK = "CALL kept.create_sink('s', 'v', 'out'{})"
STATE = "SELECT state FROM kept.sinks"


def link(db, remote):
    remote.execute("CREATE TABLE out (id int PRIMARY KEY, n int)")
    db.execute(
        """CREATE EXTENSION postgres_fdw;
           CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port '5432', dbname 'postgres');
           CREATE USER MAPPING FOR postgres SERVER remote OPTIONS (user 'postgres');
           CREATE FOREIGN TABLE out (id int, n int) SERVER remote""",
        str(remote.folder),
    )


def await_rows(remote, ids):
    wait_until(lambda: remote.value("SELECT array(SELECT id FROM out ORDER BY id)") == ids, f"rows {ids}")


@pytest.fixture
def remote(new_server):
    return new_server({"shared_preload_libraries": ""}, extension=False)


def start_sink(db, remote, mode="kept.maintain = 'async'"):
    link(db, remote)
    db.execute(SOURCE)
    db.keep("v", "TABLE t", f"{mode}, kept.freeze")
    db.execute(CREATE_SINK.format(""))
    db.sync()
    await_rows(remote, [1, 2])


def assert_paused_until_repaired(copy, remote):
    copy.execute("DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (9, 9)")
    copy.execute("REFRESH MATERIALIZED VIEW v")
    copy.sync()
    command = diagnosis(copy, "this database is a copy")
    assert copy.value(STATE) == "paused"
    tasks = "SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'courier' AND datname = current_database()"
    wait_until(lambda: copy.value(tasks) == 0, "the copy's sink task to leave")
    await_rows(remote, [1, 2])
    copy.execute(command)
    await_rows(remote, [2, 9])


def assert_goes_on(db, remote):
    db.execute("INSERT INTO t VALUES (3, 3)")
    await_rows(remote, [1, 2, 3])
    wait_until(lambda: problems(db) == [], "kept.doctor() to be content")


@pytest.mark.parametrize("foreign", [False, True])
@pytest.mark.parametrize("rows, lost", [("(1, 0), (7, 0), (8, 0)", "2 rows"), ("(2, 0), (NULL, 0)", "1 row ")])
def test_a_sink_deletes_only_when_asked(db, remote, foreign, rows, lost):
    link(db, remote) if foreign else db.execute("CREATE TABLE out (id int, n int)")
    remote.execute("DROP TABLE IF EXISTS out; CREATE TABLE out (id int, n int)")
    db.execute(f"{SOURCE}; INSERT INTO out VALUES {rows}")
    db.keep("v", "TABLE t", "kept.freeze")
    before = db.execute("TABLE out")
    with raises("55000", f"would delete {lost}"):
        db.execute(CREATE_SINK.format(""))
    assert db.execute("TABLE out") == before and db.execute(STATE) == []
    db.execute(CREATE_SINK.format(", overwrite => true"))
    await_rows(db, [1, 2])


def test_a_sink_updates_rows_that_have_children(db):
    db.execute(f"""{SOURCE}; CREATE TABLE out (id int PRIMARY KEY, n int UNIQUE); INSERT INTO out VALUES (1, 0);
                   CREATE TABLE child (id int REFERENCES out ON DELETE CASCADE); INSERT INTO child VALUES (1)""")
    db.keep("v", "TABLE t", "kept.freeze")
    db.execute(CREATE_SINK.format(""))
    # To delete the rows and insert them again would be the only way.
    db.execute("UPDATE t SET n = 3 - n")
    db.sync()
    assert db.value(STATE) == "error" and db.column("TABLE child") == [1]


@both_modes
@pytest.mark.parametrize("how", ["script", "archive", "template"])
def test_a_copy_in_the_same_server(server, remote, mode, how):
    server.execute("CREATE DATABASE original")
    with server.connect("original") as db:
        db.execute("CREATE EXTENSION pg_kept")
        start_sink(db, remote, mode)
    server.execute("CREATE DATABASE copy" + (" TEMPLATE original" if how == "template" else ""))
    if how == "script":
        server.psql(server.run("pg_dump", dbname="original"), dbname="copy")
    if how == "archive":
        server.run("pg_dump", "-Fc", "-f", server.folder / "dump", dbname="original")
        server.run("pg_restore", "-e", "-j2", "-d", "copy", server.folder / "dump")
    original = server.connect("original")
    original.await_sink("ready")
    assert_paused_until_repaired(server.connect("copy"), remote)


@pytest.mark.settings({"kept.resume_sinks": "on"})
def test_a_base_backup(server, db, remote):
    start_sink(db, remote)
    with Server() as copy:
        shutil.rmtree(copy.data)
        server.run_as_server_user("pg_basebackup", "-d", server.conninfo(), "-D", copy.data, "-c", "fast", "-N")
        copy.configure({"unix_socket_directories": copy.folder})
        assert_paused_until_repaired(copy.start().connect(), remote)


@both_modes
@pytest.mark.parametrize("resume", ["on", "off"])
def test_a_promotion(new_server, server, db, remote, mode, resume):
    start_sink(db, remote, mode)
    standby = new_server({"kept.resume_sinks": resume}, standby_of=server)
    server.stop()
    standby.promote()
    if resume == "off":
        return assert_paused_until_repaired(standby.connect(), remote)
    assert_goes_on(standby.connect(), remote)
    standby.restart()
    standby.execute("DELETE FROM t")
    await_rows(remote, [])


@pytest.mark.settings({"kept.resume_sinks": "on"})
@pytest.mark.parametrize("stop", ["fast", "immediate"])
def test_a_copy_of_the_files(server, db, remote, stop):
    start_sink(db, remote)
    server.stop(stop)
    original = server.folder / "original"
    server.data.rename(original)
    server.run_as_server_user("/bin/cp", "-a", original, server.data)
    assert_paused_until_repaired(server.start().connect(), remote)


@pytest.mark.parametrize("resume", ["on", "off"])
def test_the_same_files_at_another_path(server, db, remote, resume):
    """As those of a disk's snapshot are, they have the original's inodes."""
    start_sink(db, remote)
    server.stop()
    with Server() as copy:
        shutil.rmtree(copy.data)
        server.data.rename(copy.data)
        copy.configure({"unix_socket_directories": copy.folder, "kept.resume_sinks": resume})
        (assert_goes_on if resume == "on" else assert_paused_until_repaired)(copy.start().connect(), remote)


def test_a_crash(server, db, remote):
    start_sink(db, remote)
    server.restart("immediate")
    assert_goes_on(server.connect(), remote)


@pytest.mark.parametrize("old_starts", ["never", "first", "second"])
def test_pg_upgrade(server, db, remote, old_starts):
    start_sink(db, remote)
    server.stop()
    with Server() as new:
        new.upgrade_from(server)
        if old_starts == "first":
            server.start()
        copy = new.start().connect()
        if old_starts != "first":
            assert_goes_on(copy, remote)
        if old_starts == "never":
            return
        if old_starts == "second":
            server.start()
            await_rows(remote, [1, 2])
        copy.execute("DELETE FROM t")
        copy.sync()
        assert copy.value("SELECT state FROM kept.sinks") == "paused"
        assert_goes_on(server.connect(), remote)


def test_a_dump_of_a_source_restores_without_pg_kept(server, db, remote):
    db.execute(SOURCE)
    db.keep("v", "TABLE t")
    db.sync()
    assert db.value("SELECT relreplident FROM pg_class WHERE oid = 't'::regclass") == "f"
    remote.psql(server.run("pg_dump", "-t", "t"), "-1")
    assert remote.value("SELECT count(*) FROM t") == 2


def test_a_registered_source_restores_anywhere_and_stays_registered(server, db, remote):
    db.execute("""CREATE UNLOGGED TABLE u AS SELECT 1 AS n;
                  CREATE FUNCTION parts() RETURNS TABLE (part text, changed_at timestamptz)
                  BEGIN ATOMIC SELECT 'all', timestamptz '2020-01-01'; END;
                  CALL kept.register_source('u', 'parts'); ALTER FUNCTION parts RENAME TO listing""")
    db.keep("v", "TABLE u", "kept.maintain = 'manual'")
    remote.psql(server.run("pg_dump", "-t", "u"), "-1")
    assert remote.execute("UPDATE u SET n = 2 RETURNING n") == [(2,)]

    server.execute("CREATE DATABASE copy")
    server.psql(server.run("pg_dump"), dbname="copy")
    copy, stale = server.connect("copy"), "SELECT is_stale FROM kept.stale_partitions('v')"
    assert copy.column(stale) == [False]
    copy.execute("CALL kept.register_source('u', NULL)")
    assert copy.column(stale) == [True] and copy.execute("TABLE pg_trigger") == []
