"""Replacements beside other sessions, and across restarts and dumps. Their rules are in sql/replacements.sql."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg2 import errors

from harness import assert_matches_query, wait_until

OLD = "SELECT id, n FROM t"
NEW = "SELECT id, CASE WHEN id <= 3 THEN 100 / n ELSE n END FROM t"
APPLY = "CALL kept.apply_replacement('v', 'r')"
PENDING = "SELECT matview::text, replaces::text FROM kept.views WHERE replaces IS NOT NULL"
# Whoever updates the sink's table then waits for this session.
STALL = """CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
           CREATE TRIGGER stall AFTER UPDATE ON out EXECUTE FUNCTION stall();
           SET lock_timeout = '30s'; SELECT pg_advisory_lock(1)"""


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
    db.execute(STALL)
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views WHERE replaces IS NULL")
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
    assert_follows(db, NEW)
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_writes_during_the_comparison_are_carried_over_without_a_recompute(server, db, maintain):
    totals = "SELECT id / 10 AS tens, sum(n), max(n) FROM t {} GROUP BY 1"
    queries = [totals.format(""), totals.format("JOIN odd USING (id)"), totals.format("WHERE n < 900")]
    db.execute("CREATE TABLE odd AS SELECT generate_series(1, 999, 2) AS id; ALTER TABLE odd REPLICA IDENTITY FULL")
    db.keep("totals", queries[0], f"kept.maintain = '{maintain}'")
    db.keep("above", "SELECT count(*), sum(sum) FROM totals", f"kept.maintain = '{maintain}'")
    db.sync()
    recomputes = db.status("totals", "recomputes")
    script = server.folder / "writes"
    script.write_text("\\set id random(1, 1000)\nUPDATE t SET n = n + 1 WHERE id = :id;")
    writers = server.spawn("pgbench", "-n", "-c", 2, "-R", 500, "-T", 600, "--random-seed", 1, "-f", script)
    for query in queries[1:] + queries * 2:
        db.keep("next", query, "kept.replaces = 'totals'")
        db.execute("CALL kept.apply_replacement('totals', 'next')")
        assert db.value("SELECT kept.verify('totals')") == 0
    assert writers.poll() is None
    writers.terminate()
    wait_until(lambda: not db.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"), "it")
    assert_matches_query(db, "totals", queries[-1])
    assert_matches_query(db, "above")
    assert db.status("totals", "recomputes") == recomputes
    assert db.status("totals", "rows") == db.value("SELECT count(*) FROM totals")


def test_applying_reads_no_source_and_the_target_only_once(server, db):
    db.execute("INSERT INTO t SELECT i, i FROM generate_series(1001, 20000) i")
    db.sync()
    applier = server.connect()
    applier.execute(f"BEGIN; {APPLY}")
    read = dict(applier.execute(
        "SELECT relname::text, seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables"))
    applier.execute("COMMIT")
    assert read["t"] == 0 and read["v"] < 21000
    assert_follows(db, NEW)


@pytest.mark.parametrize("partitioned", ["", ", kept.partition_by = 'tens'"])
def test_new_columns_get_their_statistics_with_no_scan_of_their_own(server, db, partitioned):
    db.execute("INSERT INTO t SELECT i, i FROM generate_series(1001, 20000) i")
    query = "SELECT id, id / 10000 AS tens{} FROM t"
    db.keep("wide", query.format(""), "kept.schema = 'id int PRIMARY KEY, tens int'" + partitioned)
    db.keep("wider", query.format(", CASE WHEN id IN (5, 7, 10001) THEN n END AS rare"),
            "kept.replaces = 'wide', kept.add_columns, kept.schema = 'id int PRIMARY KEY, tens int, rare int'")
    db.sync()
    applier = server.connect()
    applier.execute("BEGIN; CALL kept.apply_replacement('wide', 'wider')")
    read = applier.value("SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'wide'")
    applier.execute("COMMIT")
    assert read < 21000
    assert_matches_query(db, "wide")
    statistics = "SELECT f::text FROM kept.field_stats f WHERE matview = 'wide'::regclass ORDER BY 1"
    extended = db.column(statistics)
    db.execute("REFRESH MATERIALIZED VIEW wide WITH NO DATA; REFRESH MATERIALIZED VIEW wide")
    assert len(extended) == (9 if partitioned else 3) and extended == db.column(statistics)


@pytest.mark.parametrize("status", ["confirmed", "unconfirmed"])
def test_declared_keys_compare_as_sets_whether_confirmed_or_not(db, status):
    columns, pairs = "a int NOT NULL, b int NOT NULL", "SELECT DISTINCT a, b FROM pairs"
    db.execute("CREATE TABLE pairs (a int, b int, PRIMARY KEY (a, b)); INSERT INTO pairs VALUES (1, 2)")
    db.keep("p", "TABLE pairs", f"kept.schema = '{columns}, PRIMARY KEY (a, b)'")
    if status == "unconfirmed":
        db.execute("ALTER TABLE pairs DROP CONSTRAINT pairs_pkey")
    db.sync()
    key_status = "SELECT status FROM kept.keys WHERE matview = 'p'::regclass"
    assert db.column(key_status) == [status]
    with pytest.raises(errors.InvalidTableDefinition, match=r"Key \(a, b\) is missing from the replacement"):
        db.keep("next", pairs, f"kept.replaces = 'p', kept.schema = '{columns}'")
    db.keep("next", pairs, f"kept.replaces = 'p', kept.schema = '{columns}, CONSTRAINT other UNIQUE (b, a)'")
    db.execute("CALL kept.apply_replacement('p', 'next')")
    assert db.column(key_status) == ["confirmed"]
    assert db.value("SELECT count(*) FROM pg_index WHERE indrelid = 'p'::regclass") == 1
    assert_matches_query(db, "p", pairs)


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


def is_waiting(db, session):
    return db.value("SELECT cardinality(pg_blocking_pids(%s)) > 0", session.pid)


def test_an_idle_reader_holds_up_only_the_one_who_applies(server, db):
    reader, applier = server.connect(), server.connect()
    reader.execute("BEGIN; SELECT FROM v")
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(applier.execute, APPLY)
        try:
            wait_until(lambda: is_waiting(db, applier), "the reader")
            held = "SELECT mode FROM pg_locks WHERE pid = %s AND relation = 'v'::regclass AND mode ~ 'Exclusive'"
            assert db.column(held, applier.pid) == []
            assert_follows(db, OLD)
        finally:
            reader.execute("COMMIT")
        applying.result()
    assert_follows(db, NEW)


@pytest.mark.parametrize("maintain", ["async", "immediate"])
@pytest.mark.parametrize("in_one_step", [False, True])
def test_a_reader_that_arrives_meanwhile_may_go_on_to_write(server, db, maintain, in_one_step):
    db.execute(f"DROP MATERIALIZED VIEW r; ALTER MATERIALIZED VIEW v SET (kept.maintain = '{maintain}')")
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.sync()
    db.execute(STALL)
    reader, applier = server.connect(), server.connect()
    statement = f"CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v AS {NEW}')" if in_one_step else APPLY
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(applier.execute, statement)
        try:
            wait_until(lambda: is_waiting(db, applier), "the sink")
            reader.execute("BEGIN; SELECT FROM v")
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        try:
            reader.execute("UPDATE t SET n = 7 WHERE id = 9")
            db.execute("UPDATE t SET n = 8 WHERE id = 10")
            reader.sync("v")
            assert reader.value("SELECT n FROM v WHERE id = 10") == 8
        finally:
            reader.execute("COMMIT")
        applying.result()
    assert db.value("SELECT n FROM v WHERE id = 9") == 7
    assert_follows(db, NEW)


@pytest.mark.parametrize("option", ["kept.max_lag = '1 hour'", "kept.worker = 'other'"])
def test_the_target_never_goes_back_to_a_slower_replacement_s_version(server, db, option):
    db.execute(f"ALTER MATERIALIZED VIEW r SET ({option})")
    db.sync()
    script = server.folder / "writes"
    script.write_text("UPDATE t SET n = n + 1 WHERE id = 500;")
    server.spawn("pgbench", "-n", "-T", 600, "-f", script)
    reader, applier = server.connect(), server.connect()
    for _ in range(5):
        with ThreadPoolExecutor() as pool:
            applying, seen = pool.submit(applier.execute, APPLY), []
            while not applying.done():
                seen.append(reader.value("SELECT n FROM v WHERE id = 500"))
            applying.result()
        seen.append(reader.value("SELECT n FROM v WHERE id = 500"))
        assert seen == sorted(seen)
        db.execute("ALTER MATERIALIZED VIEW v RESET (kept.max_lag, kept.worker)")
        db.keep("r", NEW, f"kept.replaces = 'v', {option}")
        db.sync()


def test_changes_of_mode_fail_no_writer_that_also_reads(server, db):
    script = server.folder / "writes"
    script.write_text("BEGIN;\nSELECT count(*) FROM v;\nUPDATE t SET n = n + 1 WHERE id = 100 + :client_id;\nEND;")
    writers = server.spawn("pgbench", "-n", "-c", 2, "-R", 300, "-T", 600, "-f", script)
    db.execute("DROP MATERIALIZED VIEW r")
    for _ in range(4):
        db.keep("r", NEW, "kept.replaces = 'v', kept.maintain = 'immediate'")
        db.execute(APPLY)
        for maintain in ("async", "immediate", "async"):
            db.execute(f"ALTER MATERIALIZED VIEW v SET (kept.maintain = '{maintain}')")
    assert writers.poll() is None and "deadlock" not in server.log()


def test_a_manual_view_takes_over_the_rows_and_their_staleness(db):
    options = "kept.maintain = 'manual', kept.partition_by = 'id / 500'"
    stale = "SELECT count(*) FROM kept.stale_partitions('m') WHERE is_stale"
    db.keep("m", OLD, options)
    db.keep("next", "SELECT id, n + 1 AS n FROM t", f"{options}, kept.replaces = 'm'")
    db.execute("CALL kept.apply_replacement('m', 'next')")
    assert_matches_query(db, "m")
    assert (db.value(stale), db.status("m", "recomputes")) == (0, 0)

    db.keep("next", OLD, f"{options}, kept.replaces = 'm'")
    db.execute("UPDATE t SET n = 0 WHERE id = 10")
    db.execute("CALL kept.apply_replacement('m', 'next')")
    assert db.value("SELECT n FROM m WHERE id = 10") == 10 and db.value(stale) > 0
    db.execute("CALL kept.refresh_stale('m')")
    assert_matches_query(db, "m", OLD)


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
