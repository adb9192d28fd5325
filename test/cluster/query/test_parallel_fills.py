"""A session's fill has parallel workers where a stock view would, unless it calls a user's function."""

import pytest

from faults import raises
from harness import assert_matches_query

pytestmark = pytest.mark.settings({"parallel_setup_cost": 0, "parallel_tuple_cost": 0, "log_min_messages": "debug1",
                                   "min_parallel_table_scan_size": 0, "max_parallel_maintenance_workers": 0})
TABLE = """CREATE TABLE t (id int PRIMARY KEY, g int, at timestamptz, body text);
           INSERT INTO t SELECT i, i % 100, now() - i * interval '1 hour', md5(i::text)
           FROM generate_series(1, 20000) i; ANALYZE t"""


def workers_started(server):
    return server.log().count('starting background worker process "parallel worker')


@pytest.mark.parametrize("maintain, query", [
    ("async", "SELECT id FROM t WHERE at > now() - interval '30 days 30 min'"),
    ("async", "SELECT id, rank() OVER (PARTITION BY g ORDER BY body) FROM t WHERE id % 3 = 0"),
    ("immediate", "SELECT a.g, min(b.body), array_agg(b.id ORDER BY b.id) FROM t a JOIN t b ON b.g = a.id GROUP BY 1")])
def test_rows_from_workers_are_kept(server, db, maintain, query):
    db.execute(f"{TABLE}; CREATE ROLE maker; ALTER TABLE t OWNER TO maker; GRANT ALL ON SCHEMA public TO maker")
    db.execute("SET ROLE maker; BEGIN; DELETE FROM t WHERE id % 11 = 0")
    before = workers_started(server)
    db.keep("v", query, f"kept.maintain = '{maintain}', kept.require_incremental")
    db.execute("COMMIT; RESET ROLE")
    assert workers_started(server) > before
    db.execute("UPDATE t SET g = g + 1, at = at + '1 day' WHERE id % 7 = 0")
    assert_matches_query(db, "v")
    assert db.status("v", "strategy") == "incremental"


def test_a_users_function_runs_where_its_reads_are_checked(server, db):
    db.execute(f"""{TABLE}; CREATE FUNCTION is_odd(n int) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
                   AS 'BEGIN RETURN n % 2 = 1; END'""")
    before = workers_started(server)
    db.keep("v", "SELECT id FROM t WHERE is_odd(id)", "kept.maintain = 'immediate'")
    assert workers_started(server) == before
    assert_matches_query(db, "v")


def test_a_fill_needs_no_temporary_file_that_its_query_does_not(db):
    db.execute(f"{TABLE}; SET temp_file_limit = '1MB'")
    db.keep("v", "SELECT id, repeat(body, 20) AS body FROM t WHERE md5(body) > '1'", "kept.require_incremental")
    assert_matches_query(db, "v")


def test_an_error_in_a_worker_is_the_views(db):
    db.execute(TABLE)
    with raises("22012", "division by zero"):
        db.keep("v", "SELECT id FROM t WHERE 1 / (id - 19000) > 0")
