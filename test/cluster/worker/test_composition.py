"""Kept views on kept views, the passing of time, and how much of a source a small change reads."""

import pytest

from faults import statistics
from harness import assert_matches_query, wait_until


def test_a_diamond_is_at_one_version_under_load(server, db, tmp_path):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, n int)")
    db.execute("INSERT INTO t SELECT i, i % 5, 0 FROM generate_series(1, 100) i")
    db.keep("base", "SELECT g, sum(n) AS n FROM t GROUP BY g")
    db.keep("evens", "SELECT sum(n) AS n FROM base WHERE g % 2 = 0")
    db.keep("odds", "SELECT sum(n) AS n FROM base WHERE g % 2 = 1")
    db.keep("gap", "SELECT evens.n + odds.n - (SELECT sum(n) FROM t) AS gap, evens.n FROM evens, odds")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    script = tmp_path / "writer.sql"
    script.write_text("\\set id random(1, 100)\nUPDATE t SET n = n + 1 WHERE id = :id;\n")
    writers = server.spawn("pgbench", "-n", "-c", 2, "-T", 300, "--random-seed", 1, "-f", script)
    seen = set()

    def has_moved_often():
        ((gap, evens),) = db.execute("TABLE gap")
        assert gap == 0
        seen.add(evens)
        return len(seen) >= 20

    wait_until(has_moved_often, "twenty versions of the diamond")
    assert [db.value("SELECT kept.verify(%s)", view) for view in ("base", "evens", "gap")] == [0, 0, 0]
    writers.terminate()
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


@pytest.mark.parametrize("now", ["now()", "('now'::text)::timestamptz", "'NOW'::varchar::timestamp(3)"])
def test_rows_enter_and_leave_with_no_write(db, now):
    db.execute("CREATE TABLE visits (id int PRIMARY KEY, at timestamptz)")
    db.keep("recent", f"SELECT id FROM visits WHERE at <= {now} AND at > {now} - interval '1 day'")
    db.keep("counted", "SELECT count(*), max(id) FROM recent")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    db.execute("INSERT INTO visits VALUES (1, now() - interval '1 day' + '2 s'), (2, now() + '2 s'), (0, now())")
    wait_until(lambda: db.column("SELECT id FROM recent ORDER BY id") == [0, 2], "one row to leave and one to enter")
    assert db.execute("TABLE counted") == [(2, 2)]
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


def test_a_row_type_gains_a_field(db):
    db.execute("CREATE TYPE pair AS (a int, b text); CREATE TABLE t (n int, p pair)")
    db.execute("INSERT INTO t SELECT i, ROW(i, 'x')::pair FROM generate_series(1, 4) i")
    db.keep("pairs", "SELECT p, ARRAY[p] AS listed FROM t")
    db.keep("whole", "SELECT t AS whole FROM t")
    db.sync()
    db.execute("ALTER TYPE pair ADD ATTRIBUTE c int; ALTER TABLE t ADD extra int")
    db.sync()
    recomputes = db.value("SELECT sum(recomputes) FROM kept.views")
    db.execute("DELETE FROM t WHERE n = 1; UPDATE t SET p.c = 5, extra = 1 WHERE n = 2")
    assert_matches_query(db, "pairs")
    assert_matches_query(db, "whole")
    assert db.value("SELECT sum(recomputes) FROM kept.views") == recomputes


LOCAL_QUERIES = [
    "SELECT p.id, c.n FROM parents p FULL JOIN children c ON c.parent = p.id",
    "SELECT id FROM parents WHERE id NOT IN (SELECT parent FROM children WHERE n > 2)",
    "SELECT id, (SELECT min(n) FROM children WHERE parent = p.id) FROM parents p",
    "SELECT id FROM parents p WHERE id < 0 OR EXISTS (SELECT FROM children WHERE parent = p.id AND n > p.id % 9)",
    "SELECT p.id, n FROM parents p, LATERAL (SELECT n FROM children WHERE parent = p.id ORDER BY n LIMIT 2) c",
    "SELECT parent, array_agg(n ORDER BY n), count(DISTINCT n) FROM children GROUP BY parent",
    "SELECT parent, n, rank() OVER (PARTITION BY parent ORDER BY n) FROM children",
    "SELECT id FROM parents EXCEPT ALL SELECT parent FROM children WHERE n = 0",
    "SELECT id FROM children ORDER BY id LIMIT 30",
    "SELECT id FROM parents WHERE id > (SELECT avg(id)::int FROM children)",
]
ROWS_READ = """SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_all_tables
               WHERE relname IN ('parents', 'children') OR relname ^@ 'kept_state_' OR relname ^@ 'local_'"""


def rows_read(db):
    return statistics(db, ROWS_READ)[0][0]


@pytest.mark.settings({"autovacuum": "off"})
def test_a_small_change_reads_few_rows(db):
    db.execute("""CREATE TABLE parents (id int PRIMARY KEY);
                  CREATE TABLE children (id int PRIMARY KEY, parent int, n int);
                  INSERT INTO parents SELECT generate_series(1, 3000);
                  INSERT INTO children SELECT i, i / 3, i % 7 FROM generate_series(1, 9000) i;
                  CREATE INDEX ON children (parent); ANALYZE""")
    for number, query in enumerate(LOCAL_QUERIES):
        db.keep(f"local_{number}", query)
    before = rows_read(db)
    db.execute("""DELETE FROM children WHERE parent = 7; UPDATE children SET n = n + 3 WHERE parent = 8;
                  INSERT INTO parents VALUES (5000); INSERT INTO children VALUES (0, 5000, 4), (-1, 6000, 4)""")
    assert 0 < rows_read(db) - before < 1000
    for number in range(len(LOCAL_QUERIES)):
        assert_matches_query(db, f"local_{number}")
