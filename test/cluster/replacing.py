"""What the tests of a replacement's locks share."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from faults import GATE, wait_for_gate
from harness import about_to_lock, assert_matches_query

ROWS = 5000
OLD = "SELECT id, g, n FROM t"
NEW = "SELECT id, g, CASE WHEN id = 1 THEN gated(n) + 1 ELSE n END AS n FROM t"
FACTORS = """CREATE TABLE factors (g int, f int) PARTITION BY LIST (g); CREATE TABLE more (g int, f int);
             CREATE TABLE ones PARTITION OF factors FOR VALUES IN (1);
             INSERT INTO factors VALUES (1, 2); INSERT INTO more VALUES (2, 5)"""
SCALED = f"SELECT id, g, n * coalesce(f, 1) AS n FROM ({NEW}) new LEFT JOIN factors USING (g)"
APPLY = "CALL kept.apply_replacement('v', 'r')"
READ = "SELECT relname::text, seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables"
LOCKS = """SELECT mode FROM pg_locks JOIN pg_stat_activity USING (pid)
           WHERE relation = 'v'::regclass AND backend_type = 'client backend' AND granted
             AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')"""
DELAY = "while its maintenance waits"


def or_replace(query, options=""):
    return f"CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW v {options} AS {query}$$)"


def keep_views(db):
    db.execute(GATE)
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, n int); ALTER TABLE t REPLICA IDENTITY FULL")
    db.execute(f"INSERT INTO t SELECT i, i % 7, i FROM generate_series(1, {ROWS}) i")
    db.keep("v", OLD)
    db.keep("above", "SELECT g, sum(n) FROM v GROUP BY g")
    db.sync()


def set_mode(db, maintain):
    db.execute(f"ALTER MATERIALIZED VIEW v SET (kept.maintain = '{maintain}')")
    db.sync()


@contextmanager
def prepared(server, db, statement):
    """Gives the statement's session, whose transaction stays open after the block."""
    applier = server.connect()
    with about_to_lock(server, ["v"], {applier: f"BEGIN; {statement}"}):
        assert db.column(LOCKS) == []
        yield applier


def write(db):
    db.execute("UPDATE t SET n = n + 1, g = g + 1 WHERE id IN (2, 3000)")
    db.execute("DELETE FROM t WHERE id = (SELECT max(id) FROM t); INSERT INTO t SELECT min(id) - 1, 3, 3 FROM t")


def assert_follows(db, query):
    assert_matches_query(db, "v", query)
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    write(db)
    assert_matches_query(db, "v", query)
    assert_matches_query(db, "above")
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes
    assert db.status("v", "rows") == db.value("SELECT count(*) FROM v")


def rows_read(session, statement):
    session.execute(f"BEGIN; {statement}")
    read = dict(session.execute(READ))
    session.execute("COMMIT")
    return read


@contextmanager
def stopped_at_the_gate(server, db, statement):
    """Runs the statement in another session, and gives the future of what it will have read."""
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(rows_read, server.connect(), statement)
        try:
            wait_for_gate(db, "client backend")
            yield applying
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")


def commit_and_check(applier, db, query, computed, delays=0):
    """The rows are current in the applier's own transaction, before any worker can have mended them."""
    assert round(dict(applier.execute(READ))["t"] / ROWS) == computed
    assert sum(DELAY in notice for notice in applier.notices) == delays
    assert sorted(applier.execute("TABLE v")) == sorted(applier.execute(query))
    applier.execute("COMMIT")
    assert_matches_query(db, "v", query)
