"""A partition or child that joins or leaves a source costs its own rows, and no recompute."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from random import Random
from threading import Event

import psycopg2
import pytest

from faults import GATE, both_modes, raises, terminate_worker, wait_for_gate
from harness import assert_matches_query, difference, wait_until

ASYNC, IMMEDIATE, MAP = "kept.maintain = 'async'", "kept.maintain = 'immediate'", "kept.old_rows = 'map'"
TABLES = """
    CREATE TABLE t (id int PRIMARY KEY, g int, n int, note text) PARTITION BY RANGE (id);
    ALTER TABLE t ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE mid PARTITION OF t FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
    CREATE TABLE mid_a PARTITION OF mid FOR VALUES FROM (10) TO (20);
    CREATE TABLE mid_b PARTITION OF mid DEFAULT;
    CREATE TABLE rest PARTITION OF t DEFAULT;
    INSERT INTO t SELECT i, i % 3, i, repeat('x', i % 2 * 3000) FROM generate_series(0, 39) i;
    CREATE TABLE other (gone int, note text, n int, g int, id int PRIMARY KEY); ALTER TABLE other DROP gone;
    INSERT INTO other SELECT 'other', i, i % 4, -i FROM generate_series(1, 8) i;
    CREATE TABLE d (g int PRIMARY KEY, name text); INSERT INTO d VALUES (0, 'a'), (1, 'b'), (3, 'c')"""
TOTALS = "SELECT g, count(*), sum(n) FROM t GROUP BY g"
VIEWS = {
    "totals": TOTALS,
    "counted": "SELECT count(*) FROM t",
    "plain": "SELECT id, n, md5(note) FROM t",
    "joined": "SELECT name, max(n), count(id) FROM d LEFT JOIN t USING (g) GROUP BY name",
    "paired": "SELECT a.id, b.n FROM t a JOIN t b ON b.id = a.n",
    "above": "SELECT id, count FROM totals JOIN t USING (g)",
}
ATTACH_OTHER = "ALTER TABLE t ATTACH PARTITION other FOR VALUES FROM (-99) TO (0)"
ATTACH_LOW = "ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)"
DETACH_LOW = "ALTER TABLE t DETACH PARTITION low"
NEW = "CREATE TABLE new PARTITION OF t FOR VALUES FROM (100) TO (200)"
WRITE = "UPDATE t SET n = n + 1 WHERE id % 2 = 0"

MOVES = [
    NEW,
    "INSERT INTO t VALUES (100, 1, 1, ''); UPDATE new SET n = 2",
    """CREATE TABLE newer PARTITION OF t FOR VALUES FROM (200) TO (300);
       INSERT INTO t VALUES (200, 5, 5, ''), (201, 1, 1, ''); UPDATE t SET id = id + 2 WHERE id >= 200""",
    f"UPDATE other SET n = 0 WHERE id = -1; {ATTACH_OTHER}; DELETE FROM other WHERE id = -2; UPDATE d SET name = 'b'",
    f"UPDATE low SET n = 0; {DETACH_LOW}; DELETE FROM low WHERE id < 3; UPDATE low SET g = 3",
    ATTACH_LOW,
    f"{DETACH_LOW}; UPDATE low SET n = 7; {ATTACH_LOW}",
    f"SAVEPOINT s; {DETACH_LOW}; ROLLBACK TO s; UPDATE low SET n = 8",
    "ALTER TABLE t DETACH PARTITION mid",
    "ALTER TABLE t ATTACH PARTITION mid FOR VALUES FROM (10) TO (30)",
    "ALTER TABLE mid DETACH PARTITION mid_b; ALTER TABLE t DETACH PARTITION rest",
    "VACUUM FULL other",
    "ALTER TABLE t DETACH PARTITION other CONCURRENTLY",
]
# What may happen to a table before the worker has taken out its rows.
AFTER_DETACH = [
    "DROP TABLE low",
    "TRUNCATE low",
    "ALTER TABLE low ALTER n TYPE int USING n + 1",
    f"ALTER TABLE low ALTER n TYPE int USING n + 1; {ATTACH_LOW}",
    "ALTER TABLE low DROP n, ADD n int DEFAULT 5",
    "ALTER TABLE low RENAME n TO x; ALTER TABLE low RENAME g TO n; ALTER TABLE low RENAME x TO g",
    "ALTER TABLE low REPLICA IDENTITY DEFAULT; UPDATE low SET n = 0",
]


def keep_all(db, mode, views=VIEWS):
    db.execute(TABLES)
    for name, query in views.items():
        db.keep(name, query, mode)
    db.sync()


def recomputes(db, views):
    return {name: db.status(name, "recomputes") for name in views}


@contextmanager
def expect_recomputes(db, views=VIEWS, count=0):
    """Afterwards the views equal their queries, and go on following writes."""
    before = recomputes(db, views)
    yield
    for step in ("SELECT", WRITE):
        db.execute(step)
        for name in views:
            assert_matches_query(db, name)
    assert recomputes(db, views) == {name: number + count for name, number in before.items()}


@pytest.mark.parametrize("mode", [ASYNC, MAP, IMMEDIATE])
def test_partitions_come_and_go(shared_db, mode):
    db = shared_db
    keep_all(db, mode)
    for step in MOVES:
        print(step)
        with expect_recomputes(db):
            db.execute(f"BEGIN; {step}; COMMIT" if ";" in step else step)


@both_modes
def test_children_come_and_go(shared_db, mode):
    db = shared_db
    db.execute("""CREATE TABLE t (id int, g int, n int); CREATE TABLE first () INHERITS (t);
        CREATE TABLE child (x text, n int, g int, id int); INSERT INTO child VALUES ('', 7, 7, 0);
        INSERT INTO t VALUES (1, 7, 1); CREATE VIEW p AS TABLE t""")
    db.keep("v", "SELECT g, sum(n) FROM (TABLE p UNION ALL SELECT id, g, n FROM child) rows GROUP BY g", mode)
    db.sync()
    for step in ("INHERIT", "NO INHERIT", "INHERIT"):
        with expect_recomputes(db, ["v"]):
            db.execute(f"UPDATE child SET n = n + 1; ALTER TABLE child {step} t")
    with expect_recomputes(db, ["v"], 1):
        db.execute("CREATE OR REPLACE VIEW p AS TABLE ONLY t")


@pytest.mark.parametrize("rest", ["TABLE up", "SELECT name, id FROM up, d"])
@both_modes
def test_a_query_with_no_rule_is_recomputed_only_for_rows(shared_db, mode, rest):
    db = shared_db
    keep_all(db, mode, {"v": f"""WITH RECURSIVE up AS (
        SELECT id FROM t WHERE g = 0 UNION SELECT t.id FROM up JOIN t ON t.id = up.id + 2) {rest}"""})
    before = db.status("v", "recomputes")
    db.execute(NEW)
    assert_matches_query(db, "v")
    assert db.status("v", "recomputes") == before
    for step in (ATTACH_OTHER, "ALTER TABLE t DETACH PARTITION other", "TRUNCATE low", "DROP TABLE mid"):
        db.execute(step)
        assert_matches_query(db, "v")


@pytest.mark.parametrize("step", AFTER_DETACH)
@both_modes
def test_a_table_changes_as_soon_as_it_is_detached(shared_db, mode, step):
    keep_all(shared_db, mode, {"totals": TOTALS})
    with expect_recomputes(shared_db, ["totals"], int(mode == ASYNC)):
        shared_db.execute(f"{DETACH_LOW}; {step}")


def test_an_immediate_view_reads_the_rows_that_are_about_to_go(shared_db):
    db = shared_db
    keep_all(db, IMMEDIATE)
    with raises("2BP01"):
        db.execute("CREATE VIEW holds_on AS TABLE low; DROP TABLE low")
    for step in (
        NEW,
        "TRUNCATE low; INSERT INTO t VALUES (1, 1, 1, '')",
        DETACH_LOW,
        "BEGIN; TRUNCATE mid; DROP TABLE rest; ROLLBACK",
        "DROP TABLE mid_a, new",
        "TRUNCATE mid",
        "BEGIN ISOLATION LEVEL REPEATABLE READ; DROP TABLE rest; COMMIT",
    ):
        with expect_recomputes(db):
            db.execute(step)


@pytest.mark.parametrize("trigger, step", [
    ("TRIGGER z BEFORE TRUNCATE ON low", "TRUNCATE low"),
    ("EVENT TRIGGER z ON ddl_command_start WHEN TAG IN ('DROP TABLE')", "DROP TABLE low"),
])
def test_a_trigger_writes_to_a_partition_that_is_about_to_go(shared_db, trigger, step):
    db = shared_db
    keep_all(db, IMMEDIATE, {"totals": TOTALS})
    db.execute(f"""CREATE FUNCTION late() RETURNS {"event_" * ("EVENT" in trigger)}trigger LANGUAGE plpgsql AS $$
        BEGIN UPDATE low SET n = n + 100; RETURN {"NULL" * ("EVENT" not in trigger)}; END $$;
        CREATE {trigger} EXECUTE FUNCTION late()""")
    with expect_recomputes(db, ["totals"], 1):
        db.execute(step)


@pytest.mark.parametrize("step", [DETACH_LOW, ATTACH_OTHER, "TRUNCATE low", "DROP TABLE low"])
def test_repeatable_read_does_not_move_rows_behind_its_snapshot(server, db, step):
    keep_all(db, IMMEDIATE, {"plain": VIEWS["plain"]})
    db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    server.execute("UPDATE low SET n = 0")
    with raises("40001"):
        db.execute(step)
    db.execute("ROLLBACK")
    assert not difference(db, "plain")


@both_modes
@pytest.mark.parametrize("size", [100, 20000])
def test_the_other_partitions_are_not_read(server, db, mode, size):
    db.execute(f"""{TABLES}; DROP TABLE rest; CREATE TABLE big PARTITION OF t FOR VALUES FROM (1000) TO (MAXVALUE);
                   INSERT INTO t SELECT i, i % 3, i FROM generate_series(1000, 1000 + {size}) i""")
    db.keep("totals", TOTALS, mode)
    db.keep("plain", VIEWS["plain"], mode)

    def rows_read():
        """A process reports its counts at the latest when it ends."""
        db.sync()
        if mode == ASYNC:
            terminate_worker(db)
        db.execute("SELECT pg_stat_force_next_flush()")
        return db.value("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'big'")

    before = rows_read()
    steps = [NEW, ATTACH_OTHER, DETACH_LOW, "ALTER TABLE t DETACH PARTITION other CONCURRENTLY"]
    for step in steps + ["TRUNCATE mid_a", "DROP TABLE mid"] * (mode == IMMEDIATE):
        db.execute(step)
        db.sync()
    assert rows_read() == before
    assert_matches_query(db, "totals")
    assert_matches_query(db, "plain")


@both_modes
@pytest.mark.settings({"kept.recompute_when_cheaper": "on"})
def test_most_of_a_large_source_leaves(db, mode):
    db.execute(f"""{TABLES}; CREATE TABLE big PARTITION OF t FOR VALUES FROM (1000) TO (MAXVALUE);
                   INSERT INTO big SELECT i, i % 3, i FROM generate_series(1000, 121000) i; ANALYZE t""")
    db.keep("totals", TOTALS, mode)
    db.sync()
    with expect_recomputes(db, ["totals"], 1):
        db.execute("ALTER TABLE t DETACH PARTITION big")
    before = db.status("totals", "recomputes")
    db.execute("ALTER TABLE t ATTACH PARTITION big FOR VALUES FROM (1000) TO (MAXVALUE)")
    assert_matches_query(db, "totals")
    # On a slow machine the batch may give way, but not for its size.
    assert db.status("totals", "recomputes") == before or "longer than" in db.status("totals", "last_recompute")


@pytest.mark.parametrize("stop", ["fast", "immediate"])
def test_a_turnover_outlasts_a_restart(server, db, stop):
    keep_all(db, "kept.max_lag = '1 hour'")
    before = recomputes(db, VIEWS)
    db.execute(f"UPDATE low SET n = 0; {DETACH_LOW}; DELETE FROM low WHERE id = 1; {ATTACH_OTHER}; {WRITE}")
    identity = "SELECT relreplident FROM pg_class WHERE relname = %s"
    wait_until(lambda: db.value(identity, "other") == "f", "the worker to notice")
    db.execute("UPDATE low SET g = 9; UPDATE other SET g = 8; SET synchronous_commit = on; UPDATE d SET name = 'e'")
    assert difference(db, "totals")
    server.restart(stop)
    db = server.connect()
    with expect_recomputes(db):
        pass
    assert recomputes(db, VIEWS) == before
    wait_until(lambda: db.value(identity, "low") == "d", "the identity to be put back")


@pytest.mark.parametrize("noted", [False, True])
def test_another_worker_leaves_a_new_partitions_identity_alone(db, noted):
    keep_all(db, "kept.worker = 'own', kept.max_lag = '1 hour'", {"totals": "SELECT g, sum(n) FROM t GROUP BY g"})
    db.execute("CREATE TABLE apart (id int PRIMARY KEY)")
    db.keep("beside", "TABLE apart", ASYNC)
    db.sync()
    identity = "SELECT (relreplident, xmin)::text FROM pg_class WHERE relname = 'other'"
    db.execute(ATTACH_OTHER)
    wait_until(lambda: db.value(identity).startswith("(f"), "the worker to notice")
    before = db.value(identity)
    if noted:
        db.execute("CALL kept.sync('totals')")
    db.execute("ALTER TABLE apart ADD n int; INSERT INTO apart VALUES (1)")
    db.execute("CALL kept.sync('beside')")
    assert db.value(identity) == before


def test_a_slow_turnover_moves_to_a_task(server, db):
    db.execute(GATE)
    views = {"slow": "SELECT id, gated(n) FROM t", "waiting": "TABLE d"}
    keep_all(db, ASYNC, views)
    with expect_recomputes(db, views):
        db.execute("SELECT pg_advisory_lock(1)")
        db.execute(f"UPDATE low SET n = 0; {DETACH_LOW}; DELETE FROM low WHERE id = 1; {ATTACH_OTHER}")
        db.execute("DELETE FROM d")
        wait_for_gate(db, "pg_kept rebuilder")
        db.execute("UPDATE other SET n = 1; UPDATE low SET n = 1; SELECT pg_advisory_unlock(1)")


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
@pytest.mark.parametrize("mode", [ASYNC, MAP, IMMEDIATE])
def test_partitions_move_under_writers(server, db, mode, isolation):
    views = {name: VIEWS[name] for name in ("totals", "plain", "joined")}
    db.execute(f"{TABLES}; ALTER TABLE t DETACH PARTITION rest")
    db.execute("ALTER TABLE low REPLICA IDENTITY FULL; ALTER TABLE other REPLICA IDENTITY FULL")
    for name, query in views.items():
        db.keep(name, query, mode)
    db.sync()
    done = Event()

    def write(seed):
        random, session, commits = Random(seed), server.connect(), 0
        session.execute("SET default_transaction_isolation = %s", isolation)
        # PostgreSQL's own DETACH can deadlock with a writer that names the partition. The writer is to give way.
        session.execute("SET deadlock_timeout = '200ms'")
        while not done.is_set():
            table, key = random.choice(["t", "low", "other"]), random.randrange(-8, 30)
            with suppress(psycopg2.errors.SerializationFailure, psycopg2.errors.DeadlockDetected):
                session.execute(f"UPDATE {table} SET n = n + 1, g = (g + 1) % 4 WHERE id = {key}")
                commits += 1
        return commits

    steps = [ATTACH_OTHER, DETACH_LOW, "ALTER TABLE t DETACH PARTITION other CONCURRENTLY", ATTACH_LOW]
    with expect_recomputes(db, views), ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, seed) for seed in range(3)]
        try:
            for turn, step in enumerate(steps * 6):
                db.execute(step)
                if turn % 3 == 0:
                    db.sync()
        finally:
            done.set()
        assert all(writer.result() for writer in writers)
