"""What the tests of faults share."""

import os
import subprocess
from contextlib import contextmanager

import psycopg2
import pytest

from harness import assert_matches_query, wait_until

LONG = bool(os.environ.get("KEPT_LONG_TESTS"))
long_test = pytest.mark.skipif(not LONG, reason="set KEPT_LONG_TESTS=1")

CAN_MOUNT = subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode == 0
needs_mounts = pytest.mark.skipif(not CAN_MOUNT, reason="needs a mount namespace")
both_modes = pytest.mark.parametrize("mode", ["kept.maintain = 'async'", "kept.maintain = 'immediate'"])

TABLE = """CREATE TABLE t (id int PRIMARY KEY, g int, n int);
           INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 9) i"""
TOTALS = "SELECT g, count(*), sum(n), max(n) FROM t GROUP BY g"
WRITE = "UPDATE t SET n = n + 1 WHERE id % 2 = 0; INSERT INTO t SELECT max(id) + 1, 1, 5 FROM t"
WORKERS = """SELECT pid FROM pg_stat_activity
             WHERE backend_type = 'pg_kept worker' AND datname = current_database()"""

# gated(n) is n, but does not return while a session holds advisory lock 1.
GATE = """CREATE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
          BEGIN
              WHILE NOT pg_try_advisory_lock_shared(1) LOOP PERFORM pg_sleep(0.01); END LOOP;
              PERFORM pg_advisory_unlock_shared(1);
              RETURN n;
          END $$"""


def keep_totals(db):
    db.execute(TABLE)
    db.keep("v", TOTALS)
    db.sync()


def assert_follows(db, view="v"):
    """The view equals its query, and after a write it does again without a recompute."""
    assert_matches_query(db, view)
    before = db.status(view, "recomputes")
    db.execute(WRITE)
    assert_matches_query(db, view)
    assert db.status(view, "(state, recomputes)::text") == f"(ready,{before})"


def worker_pid(db):
    return wait_until(lambda: db.column(WORKERS), "a worker")[0]


def terminate_worker(db):
    assert db.value("SELECT pg_terminate_backend(%s, 60000)", worker_pid(db))


def statistics(db, query):
    """The query's answer once the worker has handed in its counts, which it does as it ends."""
    db.sync()
    db.execute(f"SELECT pg_terminate_backend(pid, 60000) FROM ({WORKERS}) w; SELECT pg_stat_force_next_flush()")
    db.sync()
    return db.execute(query)


def wait_for_gate(db, backend_type):
    waiting = "SELECT max(pid) FROM pg_stat_activity WHERE backend_type = %s AND wait_event = 'PgSleep'"
    return wait_until(lambda: db.value(waiting, backend_type), f"a {backend_type} to reach the gate")


def problems(db):
    return db.column("SELECT concat_ws(' | ', kind, name, problem, command) FROM kept.doctor()")


def diagnosis(db, words):
    """Waits for kept.doctor() to name a problem in these words, and returns its command."""
    named = "SELECT max(command) FROM kept.doctor() WHERE strpos(name || ' ' || problem, %s) > 0"
    return wait_until(lambda: db.value(named, words), f"kept.doctor() to say {words!r}")


@contextmanager
def raises(sqlstate, match=None):
    with pytest.raises(psycopg2.Error, match=match) as caught:
        yield caught
    assert caught.value.pgcode == sqlstate, caught.value
