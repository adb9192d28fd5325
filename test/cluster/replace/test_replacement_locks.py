"""What grows with a view's rows is done before a replacement takes its exclusive lock."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import raises, terminate_worker, wait_for_gate
from harness import assert_matches_query, wait_until
from replacing import (APPLY, DELAY, FACTORS, LOCKS, NEW, OLD, ROWS, SCALED, assert_follows, commit_and_check,
                       keep_views, or_replace, prepared, rows_read, set_mode, stopped_at_the_gate, write)

MODES = ["async", "immediate", "manual"]


@pytest.fixture(autouse=True)
def view(db):
    keep_views(db)


@pytest.mark.parametrize("after", MODES)
@pytest.mark.parametrize("before", MODES)
def test_the_view_is_maintained_while_or_replace_computes_its_query(server, db, before, after):
    set_mode(db, before)
    above = db.status("above", "recomputes")
    with stopped_at_the_gate(server, db, or_replace(NEW, f"WITH (maintain = '{after}')")) as applying:
        assert db.column(LOCKS) == []
        write(db)
        if before != "manual":
            assert_matches_query(db, "v", OLD)
        db.execute("CALL kept.pause('above')")
        stored = set(db.execute("SELECT id, xmin::text FROM v"))
    # A 'manual' view also takes its source's fingerprint.
    assert applying.result()["t"] < (2.1 if after == "manual" else 1.1) * ROWS
    written = {key for key, _ in set(db.execute("SELECT id, xmin::text FROM v")) - stored}
    assert written == {1} if "manual" not in (before, after) else 1 in written and len(written) < 5
    assert db.status("above", "recomputes") == above
    db.execute("CALL kept.resume('above')")
    db.sync()
    if after != "manual":
        return assert_follows(db, NEW)
    assert db.value("SELECT is_stale FROM kept.stale_partitions('v')")
    db.execute("CALL kept.refresh_stale('v')")
    assert_matches_query(db, "v", NEW)


def test_a_manual_view_is_fresh_after_or_replace_and_stale_only_where_written(db):
    db.execute("""CREATE TABLE parts (g int, n int) PARTITION BY LIST (g); INSERT INTO t VALUES (0, 0, 0);
                  CREATE TABLE ones PARTITION OF parts FOR VALUES IN (1);
                  CREATE TABLE twos PARTITION OF parts FOR VALUES IN (2); INSERT INTO parts VALUES (1, 1), (2, 2)""")
    db.execute(or_replace("SELECT n AS id, g, n FROM parts", "WITH (maintain = 'manual', partition_by = 'g')"))
    stale = "SELECT target::text FROM kept.stale_partitions('v') WHERE is_stale"
    assert db.column(stale) == []
    db.execute("INSERT INTO parts VALUES (2, 3)")
    assert db.column(stale) == ["[2]"]


@pytest.mark.parametrize("obstacle", [
    "CALL kept.pause('r')",
    "CREATE ROLE keeper; GRANT SELECT ON t TO keeper; ALTER MATERIALIZED VIEW r OWNER TO keeper",
])
def test_a_replacement_whose_rows_will_not_do_is_computed_before_the_lock(server, db, obstacle):
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.execute(obstacle)
    db.sync()
    with stopped_at_the_gate(server, db, APPLY) as applying:
        assert db.column(LOCKS) == []
        write(db)
        assert_matches_query(db, "v", OLD)
    assert applying.result()["t"] < 1.1 * ROWS
    assert_follows(db, NEW)


def test_the_transaction_s_own_writes_count_once(server, db):
    totals = "SELECT g AS id, gated(g) AS g, sum(n)::int AS n FROM t GROUP BY g"
    statements = f"""UPDATE t SET n = 0 WHERE id = 10; {or_replace(totals)}; UPDATE t SET n = 1 WHERE id = 11;
                     CREATE MATERIALIZED VIEW r WITH (kept.replaces = v) AS {totals} HAVING g > 0;
                     UPDATE t SET n = 2 WHERE id = 12; {APPLY}; UPDATE t SET n = 3 WHERE id = 13"""
    with stopped_at_the_gate(server, db, statements) as applying:
        write(db)
    applying.result()
    assert_follows(db, totals + " HAVING g > 0")


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_a_replacement_from_inside_a_write_counts_its_rows_once(server, db, maintain):
    set_mode(db, maintain)
    totals = "SELECT g AS id, gated(g) AS g, sum(n)::int AS n FROM t GROUP BY g"
    db.execute(f"""CREATE FUNCTION replace() RETURNS trigger LANGUAGE plpgsql AS $f$
                   BEGIN {or_replace(totals)}; RETURN NEW; END $f$;
                   CREATE TRIGGER replace BEFORE INSERT ON t
                   FOR EACH ROW WHEN (NEW.id = 9002) EXECUTE FUNCTION replace()""")
    with stopped_at_the_gate(server, db, "INSERT INTO t SELECT i, 1, i FROM generate_series(9001, 9003) i") as applying:
        assert db.column(LOCKS) == []
    applying.result()
    assert_follows(db, totals)


@pytest.mark.parametrize("maintain", ["async", "immediate"])
@pytest.mark.parametrize("change", ["UPDATE factors SET f = 3", "worker", "CHECKPOINT; VACUUM FREEZE t"])
def test_catching_up_needs_neither_a_worker_nor_old_rows(server, db, maintain, change):
    db.execute(FACTORS + "; CREATE INDEX ON t (g); ANALYZE t")
    set_mode(db, maintain)
    with prepared(server, db, or_replace(SCALED)) as applier:
        write(db)
        db.sync("v")
        for statement in change.split(";"):
            terminate_worker(db) if statement == "worker" else db.execute(statement)
    assert not any(DELAY in notice for notice in applier.notices)
    assert sorted(applier.execute("TABLE v")) == sorted(applier.execute(SCALED))
    applier.execute("COMMIT")
    assert_matches_query(db, "v", SCALED)


@pytest.mark.settings({"max_prepared_transactions": 1})
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK", "PREPARE TRANSACTION 'w'", None])
def test_a_writer_from_before_is_not_waited_for_and_counts_once_it_commits(server, db, ending):
    writer = server.connect()
    writer.execute("BEGIN; UPDATE t SET n = 0 WHERE id = 4000; SAVEPOINT s; DELETE FROM t WHERE id = 20")
    if ending and "PREPARE" in ending:
        writer.execute(ending)
        ending = "COMMIT PREPARED 'w'"
    with prepared(server, db, or_replace(NEW)) as applier:
        if ending:
            writer.execute(ending)
    commit_and_check(applier, db, NEW, computed=1)
    writer.execute("COMMIT")
    assert_follows(db, NEW)


def test_changes_whose_wal_is_gone_are_found_all_the_same(server, db):
    db.execute("DROP MATERIALIZED VIEW above")
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'immediate')")
    wait_until(lambda: db.value("SELECT count(*) = 0 FROM pg_replication_slots"), "the slot to go")
    with prepared(server, db, or_replace(NEW)) as applier:
        write(db)
        segment = db.value("SELECT pg_walfile_name(pg_current_wal_lsn())")
        db.execute("SELECT pg_switch_wal()")
        db.execute("CHECKPOINT")
        assert segment not in db.column("SELECT name FROM pg_ls_waldir()")
    commit_and_check(applier, db, NEW, computed=1)


RECURSIVE = f"WITH RECURSIVE r AS ({NEW} UNION SELECT DISTINCT -id, g, n FROM r) TABLE r"


@pytest.mark.parametrize("maintain", ["async", "immediate"])
@pytest.mark.parametrize(("query", "change", "held"), [
    (SCALED, "ALTER TABLE factors ATTACH PARTITION more DEFAULT", []),
    (RECURSIVE, "UPDATE t SET n = 0 WHERE id = 2", ["ShareLock"])])
def test_what_has_no_change_rule_is_computed_again_before_the_exclusive_lock(server, db, maintain, query, change, held):
    db.execute(FACTORS)
    db.execute("CREATE INDEX ON t (g)")  # or each computation would read t once more, for the view's own
    set_mode(db, maintain)
    with ThreadPoolExecutor() as pool:
        def watch_the_second_computation():
            try:
                wait_for_gate(db, "client backend")
                return db.column(LOCKS)
            finally:
                db.execute("SELECT pg_advisory_unlock(1)")

        with prepared(server, db, or_replace(query)) as applier:
            db.execute(change)
            db.execute("SELECT pg_advisory_lock(1)")
            locks = pool.submit(watch_the_second_computation)
    assert locks.result() == held
    commit_and_check(applier, db, query, computed=2, delays=len(held))
    db.execute("DROP MATERIALIZED VIEW v CASCADE")
    assert db.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'kept\\_state%'") == 0


@pytest.mark.parametrize("maintain", MODES)
@pytest.mark.parametrize("in_one_step", [True, False])
@pytest.mark.parametrize("source", [NEW, RECURSIVE], ids=["incremental", "recomputed"])
def test_appending_a_column_costs_no_further_computation(server, db, source, in_one_step, maintain):
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.schema = 'id int, g int, n int')")
    set_mode(db, maintain)
    query, columns = f"SELECT *, nullif(id, 1) IS NULL FROM ({source}) new", "id int, g int, n int, first bool"
    if not in_one_step:
        db.keep("r", query, f"kept.replaces = 'v', kept.add_columns = true, kept.schema = '{columns}'")
        db.sync()
    recomputes, applier = db.status("v", "recomputes"), server.connect()
    applier.execute(or_replace(query, f"({columns}) WITH (add_columns = true)") if in_one_step else APPLY)
    assert not [notice for notice in applier.notices if DELAY in notice]
    assert db.status("v", "recomputes") == recomputes + in_one_step
    assert_matches_query(db, "v", query)


def test_a_query_with_no_change_rule_is_computed_once(server, db):
    assert rows_read(server.connect(), or_replace(RECURSIVE))["t"] == ROWS
    assert db.status("v", "strategy") == "recompute"
    write(db)
    assert_matches_query(db, "v", RECURSIVE)


@pytest.mark.parametrize("statement", [or_replace(NEW), "REFRESH MATERIALIZED VIEW v"])
def test_an_older_snapshot_is_not_shown_a_mixture(server, db, statement):
    old = server.connect()
    old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("UPDATE t SET n = 50 WHERE id = 1")
    db.sync()
    old.execute(f"{statement}; SAVEPOINT s")
    with raises("40001"):
        old.execute("TABLE v")
    old.execute("ROLLBACK TO s; COMMIT")
    assert_matches_query(old, "v")


@pytest.mark.parametrize("retyped", [False, True])
def test_the_index_on_a_row_type_is_made_anew_only_if_that_has_changed(db, retyped):
    query = "SELECT g, ROW(g, n)::pair FROM t WHERE id > {}"
    db.execute("CREATE TYPE pair AS (g int, n int)")
    db.keep("pairs", query.format(0))
    db.sync()
    db.execute("CALL kept.pause('pairs')")
    if retyped:
        db.execute("ALTER TYPE pair DROP ATTRIBUTE n")
    only_index = "SELECT indexrelid FROM pg_index WHERE indrelid = 'pairs'::regclass"
    index = db.value(only_index)
    query = query.replace("ROW(g, n)", "ROW(g)") if retyped else query
    db.execute("CALL kept.execute(%s)", "CREATE OR REPLACE MATERIALIZED VIEW pairs AS " + query.format(10))
    assert (db.value(only_index) != index) == retyped
    assert sorted(db.execute("TABLE pairs")) == sorted(db.execute(query.format(10)))


def test_a_null_that_arrives_meanwhile_is_refused(server, db):
    with stopped_at_the_gate(server, db, or_replace(NEW, "WITH (ASSERT NOT NULL n)")) as applying:
        db.execute("UPDATE t SET n = NULL WHERE id = 2")
    with raises("23502", '"n" of materialized view "v"'):
        applying.result()


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_or_replace_under_load_never_goes_back_nor_computes_twice(server, db, maintain):
    mode = f"kept.maintain = '{maintain}'"
    db.keep("doubled", "SELECT id, g, 2 * n AS n FROM t", mode)
    db.execute("DROP MATERIALIZED VIEW v CASCADE")
    queries = [
        "SELECT g, sum(n) AS total FROM t GROUP BY g",
        "SELECT g, sum(n / 2) AS total FROM doubled GROUP BY g",
        "SELECT a.g, sum(b.n) AS total FROM t a JOIN t b USING (id) GROUP BY a.g",
        "SELECT g, sum(n) AS total FROM t WHERE now() > timestamptz '2001-01-01' + id * interval '1 s' GROUP BY g",
    ][:4 if maintain == "async" else 3]
    db.keep("v", queries[0], mode)
    db.keep("above", "SELECT sum(total) FROM v")
    db.sync()
    above = db.status("above", "recomputes")
    script = server.folder / "writes"
    script.write_text(f"\\set id random(1, {ROWS})\nUPDATE t SET n = n + 1 WHERE id = :id;")
    writers = server.spawn("pgbench", "-n", "-c", 2, "-R", 1000, "-T", 600, "--random-seed", 1, "-f", script)
    reader, applier, seen = server.connect(), server.connect(), []
    for query in queries * 4:
        before = db.status("v", "recomputes")
        with ThreadPoolExecutor() as pool:
            applying = pool.submit(applier.execute, or_replace(query))
            while not applying.done():
                seen.append(reader.value("SELECT sum(total) FROM v"))
            applying.result()
        seen.append(reader.value("SELECT sum(total) FROM v"))
        assert db.value("SELECT kept.verify('v')") == 0
        assert db.status("v", "recomputes") == before + 1
    assert seen == sorted(seen) and seen[0] < seen[-1] and writers.poll() is None
    assert not [notice for notice in applier.notices if DELAY in notice]
    assert db.value("SELECT kept.verify('above')") == 0 and db.status("above", "recomputes") == above


@pytest.mark.parametrize(("before", "after"), [(one, other) for one in MODES for other in MODES if one != other])
def test_a_change_of_mode_takes_over_the_rows(server, db, before, after):
    set_mode(db, before)
    db.keep("r", NEW, f"kept.replaces = 'v', kept.maintain = '{after}'")
    db.sync()
    read = rows_read(server.connect(), APPLY)
    assert read.get("t", 0) == 0 and read["v"] < 1.1 * ROWS
    assert db.value("SELECT row_count FROM kept.field_stats WHERE matview = 'v'::regclass AND field_id = 1") == ROWS
    if after != "manual":
        return assert_follows(db, NEW)
    stale = "SELECT is_stale FROM kept.stale_partitions('v')"
    assert not db.value(stale)
    write(db)
    assert db.value(stale)
    db.execute("CALL kept.refresh_stale('v')")
    assert_matches_query(db, "above", f"SELECT g, sum(n) FROM ({NEW}) new GROUP BY g")


def test_a_paused_target_takes_over_the_rows_and_stays_paused(server, db):
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.execute("CALL kept.pause('v')")
    write(db)
    assert rows_read(server.connect(), APPLY).get("t", 0) == 0
    assert db.status("v") == "paused" and sorted(db.execute("TABLE v")) == sorted(db.execute(NEW))
    write(db)
    db.execute("CALL kept.resume('v')")
    db.sync()
    assert_follows(db, NEW)


def test_a_target_in_error_takes_over_the_rows(server, db):
    db.execute("CREATE TABLE out (id int PRIMARY KEY, g int, n int); CALL kept.create_sink('out', 'v', 'out', '{id}')")
    db.execute(or_replace("SELECT id, g, 100 / n AS n FROM t"))
    db.keep("r", NEW, "kept.replaces = 'v'")
    db.execute("UPDATE t SET n = 0 WHERE id = 5")
    wait_until(lambda: db.status("v") == "error", "the view to fail")
    assert rows_read(server.connect(), APPLY).get("t", 0) == 0
    assert sorted(db.execute("TABLE v")) == sorted(db.execute("TABLE out")) == sorted(db.execute(NEW))
    db.sync()
    assert_follows(db, NEW)


def test_new_targets_are_measured_while_the_view_is_maintained(server, db):
    # Only the applier waits at the gate, on its way through the view's rows.
    db.execute("""CREATE FUNCTION part(id int, g int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
                  BEGIN RETURN CASE WHEN id = 2500 THEN public.gated(g) ELSE g END; END $$""")
    db.keep("r", OLD + " WHERE id <> 9", "kept.replaces = 'v', kept.partition_by = 'part(id, g)'")
    db.sync()
    with stopped_at_the_gate(server, db, APPLY) as applying:
        assert db.column(LOCKS) == []
        db.execute("UPDATE t SET g = 100 WHERE id IN (2, 4000); INSERT INTO t VALUES (0, 101, 0)")
        db.execute("DELETE FROM t WHERE g = 6 AND id < 100")
        assert_matches_query(db, "v", OLD)
    assert applying.result()["v"] < 1.9 * ROWS
    db.sync()
    for part in (1, 6, 100, 101):
        found = db.execute(f"SELECT * FROM v WHERE part(id, g) = {part}")
        assert sorted(found) == sorted(db.execute(f"{OLD} WHERE id <> 9 AND g = {part}"))
    counts = "SELECT target::text, row_count FROM kept.field_stats WHERE matview = 'v'::regclass AND field_id = 1"
    assert dict(db.execute(counts)) == dict(db.execute("SELECT format('[%s]', g), count(*) FROM v GROUP BY g"))
