"""kept.refresh_every."""

import pytest

from faults import GATE, TABLE, TOTALS, WRITE, diagnosis, problems, raises, wait_for_gate
from harness import difference, wait_until

OFTEN = "kept.maintain = 'manual', kept.refresh_every = '200 ms'"
pytestmark = pytest.mark.once


def is_refreshed(db, view="v", query=TOTALS):
    wait_until(lambda: not difference(db, view, query), f"{view} to be refreshed")


def passes_a_turn(db, view):
    for _ in range(2):
        last = db.status(view, "last_refreshed")
        wait_until(lambda: db.status(view, "last_refreshed") > last, "the next turn")


def test_a_schedule_survives_restarts_and_needs_no_slot(new_server):
    server = new_server({"wal_level": "replica"})
    db = server.connect()
    db.execute(TABLE)
    db.keep("v", TOTALS, OFTEN)
    db.keep("rare", TOTALS, "kept.maintain = 'manual', kept.refresh_every = '1 day'")
    for mode in (None, "fast", "immediate"):
        if mode:
            server.restart(mode)
            db = server.connect()
        db.execute(WRITE)
        is_refreshed(db)
    assert db.value("SELECT sum(count) FROM rare") == 9
    db.execute("ALTER MATERIALIZED VIEW v RESET (kept.refresh_every)")
    db.execute("ALTER MATERIALIZED VIEW rare SET (kept.refresh_every = '200 ms')")
    db.execute(WRITE)
    is_refreshed(db, "rare")
    passes_a_turn(db, "rare")
    assert difference(db, "v", TOTALS)


def test_only_stale_targets_are_refreshed(db):
    db.keep("clock", "SELECT clock_timestamp() AS at", OFTEN)
    first = db.value("TABLE clock")
    wait_until(lambda: db.value("TABLE clock") > first, "a volatile view to move")
    assert db.execute("TABLE pg_replication_slots") == []

    db.execute("""CREATE TABLE p (k int, n int) PARTITION BY LIST (k); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
                  CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (1, 1), (2, 2)""")
    query = "SELECT k, sum(n) FROM p GROUP BY k"
    db.keep("v", query, OFTEN + ", kept.partition_by = 'k'")
    db.sync()
    passes_a_turn(db, "v")
    refreshed = "SELECT refreshed_at FROM kept.stale_partitions('v') ORDER BY target::text"
    before, batches = db.column(refreshed), db.status("v", "batches")
    passes_a_turn(db, "v")
    assert db.status("v", "batches") == batches
    db.execute("INSERT INTO p VALUES (2, 5)")
    is_refreshed(db, "v", query)
    assert [now > then for now, then in zip(db.column(refreshed), before)] == [False, True]


def test_a_refresh_never_overlaps_itself_nor_delays_another(db):
    db.execute(f"{TABLE}; {GATE}")
    db.keep("slow", "SELECT gated(n) FROM t", OFTEN)
    db.keep("v", TOTALS, OFTEN)
    db.execute("SELECT pg_advisory_lock(1)")
    db.execute(WRITE)
    pid = wait_for_gate(db, "pg_kept refresher")
    for _ in range(2):
        db.execute(WRITE)
        is_refreshed(db)
    at_it = "SELECT pid FROM pg_locks WHERE relation = 'slow'::regclass AND mode = 'ExclusiveLock'"
    assert db.column(at_it) == [pid] and db.status("slow", "lag > '0'")
    db.execute("SELECT pg_terminate_backend(%s, 60000), pg_advisory_unlock(1)", pid)
    is_refreshed(db, "slow", "SELECT n FROM t")


def test_it_runs_as_the_owner_and_reports_a_failure(db):
    db.execute(f"{TABLE}; CREATE ROLE ann; GRANT SELECT ON t TO ann; GRANT CREATE ON SCHEMA public TO ann")
    db.execute("SET ROLE ann")
    db.keep("v", "SELECT current_user::text AS who, sum(100 / n) FROM t", OFTEN)
    db.execute("RESET ROLE")
    query = "SELECT 'ann'::text, sum(100 / n) FROM t"
    for harm, words, cure in (
        ("UPDATE t SET n = 0 WHERE id = 1", "division by zero", "UPDATE t SET n = 50 WHERE id = 1"),
        (f"REVOKE SELECT ON t FROM ann; {WRITE}", "permission denied", "GRANT SELECT ON t TO ann"),
    ):
        rows = db.execute("TABLE v")
        db.execute(harm)
        assert "kept.refresh_stale" in diagnosis(db, f"scheduled refresh failed: {words}")
        assert db.status("v") == "error" and words in db.status("v", "error") and db.execute("TABLE v") == rows
        row = "public.t (id)=(1)" if "zero" in words else None
        assert db.status("v", "error_row") == row and (not row or diagnosis(db, f"{words}, on row {row}"))
        db.execute(cure)
        is_refreshed(db, "v", query)
        assert (db.status("v"), db.status("v", "error"), problems(db)) == ("ready", None, [])


def test_the_option_is_checked(db):
    with raises("22023", "Only a 'manual' view"):
        db.keep("v", "SELECT 1", "kept.refresh_every = '1 min'")
    for value in ("0", "-1 s", "often"):
        with raises("22023", "invalid value"):
            db.keep("v", "SELECT 1", f"kept.maintain = 'manual', kept.refresh_every = '{value}'")
    db.keep("v", "SELECT 1", OFTEN)
    with raises("22023", "Only a 'manual' view"):
        db.execute("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'async')")
