"""kept.progress shows a fill, a refresh or a rebuild while it runs, to those who may see it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import assert_matches_query, wait_until

# The query stops at its 700th row for as long as another session holds the advisory lock.
SETUP = """
CREATE TABLE t AS SELECT generate_series(1, 1000) AS id;
ANALYZE t;
CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql SET lock_timeout = 0 AS $$
BEGIN
  IF id = 700 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
  RETURN id;
END $$;
CREATE ROLE stranger LOGIN;
CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
"""
CREATE = "CREATE MATERIALIZED VIEW v WITH (kept.maintain = 'async') AS SELECT gate(id) FROM t"
PROGRESS = "SELECT phase, rows_done, rows_estimated FROM kept.progress"
AT_THE_GATE = [("computing rows", 699, 1000)]


@pytest.mark.parametrize(
    "statement",
    [CREATE, "REFRESH MATERIALIZED VIEW v", "TRUNCATE t; INSERT INTO t SELECT generate_series(1, 1000); ANALYZE t"],
    ids=["fill", "refresh", "rebuild"],
)
def test_progress_is_shown_until_the_work_ends(server, db, statement):
    db.execute(SETUP)
    if statement != CREATE:
        db.execute(CREATE)
        db.sync()
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        work = pool.submit(server.connect().execute, statement)
        try:
            wait_until(lambda: db.execute(PROGRESS) == AT_THE_GATE, "the query to reach the gate")
            ((pid, view),) = db.execute("SELECT pid, matview::oid FROM kept.progress")
            assert wait_until(lambda: db.value("SELECT pg_blocking_pids(%s)", pid)) == [db.pid]
            assert server.connect(user="monitor").execute(PROGRESS) == AT_THE_GATE
            assert server.connect(user="stranger").execute(PROGRESS) == []
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        work.result()
    assert_matches_query(db, "v")
    assert view == db.value("SELECT 'v'::regclass::oid") and db.execute(PROGRESS) == []


def test_a_failed_fill_leaves_no_progress(db):
    db.execute(SETUP)
    with pytest.raises(Exception, match="division by zero"):
        db.keep("v", "SELECT 1 / (id - 700) FROM t")
    assert db.execute(PROGRESS) == []
