"""Limits, many views, many databases, and a worker's memory. With KEPT_LONG_TESTS=1 they run at full size."""

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faults import LONG, TABLE, WRITE, assert_follows, keep_totals, long_test, problems, raises, worker_pid
from harness import assert_matches_query, large_queries
from harness.large_queries import CHAINS, LARGE_QUERIES, doubling_ctes, each

pytestmark = pytest.mark.once

TOO_LARGE = {
    "nested 64 deep": "SELECT * FROM (" * 70 + "TABLE t" + ") s" * 70,
    "may name 256 tables": "SELECT count(*) FROM t WHERE " + " OR ".join(["EXISTS (TABLE t)"] * 260),
    "may have 100 CTEs": doubling_ctes("SELECT a.id FROM c{i} a JOIN c{i} b USING (id)", 101),
    "may have 64 inputs": "SELECT t.id FROM t" + "".join(f" JOIN t t{i} USING (id)" for i in range(64)),
    "too many operators": f"WITH c AS ({each(100, 'SELECT n + {i} AS n FROM t', ' UNION ALL ')}) "
                          + each(100, "SELECT n + {i} FROM c", " UNION ALL "),
}


def private_mb(pid):
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_a_query_past_a_limit_is_refused(shared_db, limit):
    shared_db.execute(TABLE)
    with raises("54001", limit):
        shared_db.keep("v", TOO_LARGE[limit])


def test_views_that_double_at_each_level_are_refused_before_they_are_expanded(shared_db):
    shared_db.execute(f"{TABLE}; CREATE VIEW p0 AS SELECT id FROM t")
    for i in range(40):
        shared_db.execute(f"CREATE VIEW p{i + 1} AS TABLE p{i} UNION ALL TABLE p{i}")
    shared_db.execute("SET statement_timeout = '5s'")
    with raises("54001", "may name 256 tables"):
        shared_db.keep("v", "TABLE p40")


@pytest.mark.parametrize("name", ["nested CTEs", "UNION branches", "count(DISTINCT) calls", "left joins"])
def test_a_cancelled_create_leaves_nothing_behind(shared_db, name):
    """The sleep takes the timeout on a machine that is fast enough to finish."""
    db = shared_db
    db.execute(large_queries.TABLE)
    query, size = (LARGE_QUERIES | CHAINS)[name]
    create = f"CREATE MATERIALIZED VIEW v WITH (kept.maintain = 'immediate') AS {query(size)}"
    traces = """SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_trigger),
                       (SELECT count(*) FROM pg_seclabel), (SELECT count(*) FROM kept.views)"""
    db.keep("other", "TABLE t", "kept.maintain = 'immediate'")
    before = db.execute(traces)
    for milliseconds in (2, 10, 50, 250):
        with raises("57014", "statement timeout"):
            db.execute(f"SET LOCAL statement_timeout = {milliseconds}; "
                       f"DO $$ BEGIN {create}; PERFORM pg_sleep(60); END $$")
        assert db.execute(traces) == before
    db.keep("v", query(2), "kept.maintain = 'immediate'")
    db.execute("UPDATE t SET v = v + 1")
    assert_matches_query(db, "v")
    assert_matches_query(db, "other")


def test_a_wide_join_is_kept(shared_db):
    shared_db.execute(TABLE)
    shared_db.keep("v", "SELECT t.id, t23.n FROM t" + "".join(f" JOIN t t{i} USING (id)" for i in range(24)))
    assert_follows(shared_db)


def test_the_longest_chain(shared_db):
    db = shared_db
    db.execute(TABLE)
    db.keep("v1", "TABLE t")
    for i in range(2, 65):
        db.keep(f"v{i}", f"SELECT id, g, n + 1 AS n FROM v{i - 1}")
    with raises("54001", "64 deep"):
        db.keep("v65", "TABLE v64")
    db.execute(WRITE)
    assert_matches_query(db, "v64", "SELECT id, g, n + 63 FROM t")


def test_many_views_and_databases(server, db):
    views, databases = (200, 10) if LONG else (20, 2)
    db.execute(TABLE)
    for i in range(views):
        db.keep(f"v{i}", f"SELECT g, sum(n + {i}), max(n) FROM t GROUP BY g")
    for i in range(databases):
        server.execute(f"CREATE DATABASE d{i}")
        with server.connect(f"d{i}") as other:
            other.execute("CREATE EXTENSION pg_kept")
            keep_totals(other)
            other.execute(WRITE)
    db.execute(WRITE)
    server.restart("immediate")

    db = server.connect()
    db.execute(WRITE)
    for i in range(views):
        assert_matches_query(db, f"v{i}")
    for i in range(databases):
        other = server.connect(f"d{i}")
        worker_pid(other)
        assert_follows(other)
    assert problems(db) == []
    print(f"{views} views, {databases} databases: the worker has {private_mb(worker_pid(db)):.0f} MB")


@pytest.mark.settings({"max_wal_size": "4GB"})
@pytest.mark.settings({} if LONG else {"kept.memory_limit": "16MB"})
def test_a_large_transaction_stays_under_the_memory_limit(server, db):
    rows = 10_000_000 if LONG else 100_000
    db.execute("CREATE TABLE t (id int, g int, n int, note text); ALTER TABLE t REPLICA IDENTITY FULL")
    db.keep("v", "SELECT g, count(*), sum(n), max(length(note)) FROM t GROUP BY g")
    db.sync()
    worker, before = worker_pid(db), db.status("v", "recomputes")
    idle = peak = private_mb(worker)

    def write():
        db.execute(f"INSERT INTO t SELECT i, mod(i, 1000), i, repeat('x', {1 if LONG else 300}) || i "
                   f"FROM generate_series(1, {rows}) i")
        db.execute("CALL kept.sync(timeout => '1 hour')")

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(write)
        while not writing.done():
            peak = max(peak, private_mb(worker))
            time.sleep(0.01)
        writing.result()
    assert_matches_query(db, "v")
    assert db.status("v", "recomputes") == before
    print(f"{rows} rows: {idle:.0f} MB before, {peak:.0f} MB at most")
    assert os.environ.get("SANITIZE") or (peak < 256 if LONG else peak - idle < 16)


@long_test
def test_memory_is_flat_over_many_batches(server, db):
    batches = int(os.environ.get("KEPT_BATCHES", 1_000_000))
    keep_totals(db)
    script = "SET kept.synchronous_commit = on; UPDATE t SET n = mod(n + 1, 100) WHERE id = 1"
    worker, sizes = worker_pid(db), []
    for _ in range(10):
        server.run("pgbench", "-n", "-t", batches // 10, "-f", "-", input=script)
        sizes.append(round(private_mb(worker), 2))
    assert_matches_query(db, "v")
    print(f"{db.status('v', 'batches')} batches; MB after each tenth: {sizes}")
    assert db.status("v", "batches") >= batches and sizes[-1] - sizes[1] < 1
