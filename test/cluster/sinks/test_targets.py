"""What others do to a sink's table, and what they may learn of it."""

import pytest

from harness import wait_until

DIFFERS = """SELECT count(*) FROM ((TABLE v EXCEPT ALL SELECT id, x FROM out)
                                   UNION ALL (SELECT id, x FROM out EXCEPT ALL TABLE v)) d"""
STATE = "SELECT state FROM kept.sinks"


def keep_with_sink(db, maintain="async"):
    db.execute("""CREATE ROLE app; CREATE ROLE other; GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
                  CREATE TABLE t (id int PRIMARY KEY, x int); INSERT INTO t SELECT i, i FROM generate_series(1, 6) i;
                  CREATE TABLE out (id int, x int CHECK (x < 1000), secret text) PARTITION BY RANGE (id);
                  CREATE TABLE low PARTITION OF out FOR VALUES FROM (0) TO (4);
                  CREATE TABLE high PARTITION OF out FOR VALUES FROM (4) TO (10)""")
    db.keep("v", "TABLE t", f"kept.maintain = '{maintain}'")
    db.execute("CALL kept.create_sink('out', 'v', 'out')")
    db.sync()


def await_equal(db):
    wait_until(lambda: db.value(STATE) == "ready" and db.value(DIFFERS) == 0, "the table to equal the view")


def test_a_table_is_repaired_after_statements_that_change_its_rows(db):
    keep_with_sink(db)
    new_low = "CREATE TABLE low PARTITION OF out FOR VALUES FROM (0) TO (4)"
    for statement in (
        "TRUNCATE out",
        "TRUNCATE low",
        "ALTER TABLE out ALTER x TYPE int USING x * 100",
        "ALTER TABLE out DROP x; ALTER TABLE out ADD x int",
        f"DROP TABLE low; {new_low}",
        f"ALTER TABLE out DETACH PARTITION low; ALTER TABLE low RENAME TO former; {new_low}",
        "UPDATE former SET id = id + 10; ALTER TABLE out ATTACH PARTITION former FOR VALUES FROM (10) TO (20)",
    ):
        db.execute(f"BEGIN; {statement}")
        assert db.value(DIFFERS) > 0 and db.value(STATE) == "hydrating", statement
        db.execute("COMMIT")
        await_equal(db)


def test_a_repair_does_not_pass_a_statement_that_attaches_rows(server, db):
    keep_with_sink(db)
    db.execute("CREATE TABLE extra (LIKE out INCLUDING ALL); INSERT INTO extra VALUES (11, 1)")
    with server.connect() as holder, server.connect() as attacher:
        holder.execute("BEGIN; CREATE INDEX ON v (x)")  # keeps the repair from starting
        db.execute("TRUNCATE low")
        attacher.execute("BEGIN; ALTER TABLE out ATTACH PARTITION extra FOR VALUES FROM (10) TO (20)")
        holder.execute("ROLLBACK")
        wait_until(lambda: db.value(STATE) != "hydrating", "the repair to be tried")
        attacher.execute("COMMIT")
    await_equal(db)


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_a_column_that_the_table_gains_after_the_view_is_written(db, maintain):
    keep_with_sink(db, maintain)
    db.execute("CALL kept.execute('CREATE OR REPLACE MATERIALIZED VIEW v WITH (add_columns) AS SELECT *, -x y FROM t')")
    db.execute("ALTER TABLE out ADD note text, ADD y int")
    db.await_sink("ready")
    db.execute("UPDATE t SET x = 9 WHERE id = 1")
    db.sync()
    assert db.column("SELECT y FROM out ORDER BY id") == [-9, -2, -3, -4, -5, -6]


def test_other_statements_leave_a_sink_at_work(db):
    keep_with_sink(db)
    db.execute("""BEGIN; CREATE TABLE next PARTITION OF out FOR VALUES FROM (10) TO (20); DROP TABLE next;
                  ALTER TABLE out ALTER secret TYPE varchar, ADD note text; ALTER TABLE out DROP secret;
                  ALTER TABLE out RENAME x TO y; CREATE TABLE unrelated AS TABLE t; TRUNCATE unrelated""")
    assert db.value(STATE) == "ready"
    db.execute("DROP TABLE out; COMMIT; RESET ROLE")
    assert db.execute("TABLE kept.sink_ledger") == []


@pytest.mark.parametrize("hiding", ["USING (id < 3)", "FOR DELETE USING (false)"])
def test_a_policy_that_hides_rows_is_an_error_of_the_sink(db, hiding):
    keep_with_sink(db)
    db.execute("""ALTER TABLE out ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
                  CREATE POLICY own ON out USING (id = 1); CREATE POLICY every ON out TO app USING (true);
                  DELETE FROM t WHERE id = 6""")
    db.sync()
    assert db.value(STATE) == "ready" and db.value(DIFFERS) == 0
    db.execute(f"CREATE POLICY hiding ON out AS RESTRICTIVE {hiding}; DELETE FROM t WHERE id = 5")
    db.sync()
    assert "row-level security may hide rows" in db.value("SELECT error FROM kept.sinks")
    db.execute("DROP POLICY hiding ON out")
    await_equal(db)


def test_only_the_owner_sees_the_text_of_an_error(server, db):
    keep_with_sink(db, "immediate")
    db.execute("""UPDATE out SET secret = 'hunter2'; GRANT SELECT ON v TO other; GRANT SELECT, UPDATE ON t TO other;
                  RESET ROLE; CREATE ROLE watcher IN ROLE pg_monitor; SET ROLE other""")
    db.execute("UPDATE t SET x = 1000")
    assert db.connection.notices[-1].splitlines()[0] == 'WARNING:  sink "out" has failed'
    wait_until(lambda: "hunter2" in server.value("SELECT error FROM kept.sinks"), "the retry's error")
    for role in ("other", "watcher"):
        db.execute(f"SET ROLE {role}")
        assert db.execute("SELECT state, error FROM kept.sinks") == [("error", "the view's owner can see why")]
        findings = str(db.execute("TABLE kept.sinks") + db.execute("SELECT * FROM kept.doctor()"))
        assert "the sink from v to \"out\" is in error" in findings.replace("public.", "") and "hunter2" not in findings


def test_a_body_that_names_the_time_is_read_for_each_write(db):
    keep_with_sink(db, "immediate")
    db.execute("""CREATE FUNCTION stamp() RETURNS text STABLE LANGUAGE sql AS $$SELECT 'now'::timestamptz::text$$;
                  ALTER TABLE out ALTER secret SET DEFAULT stamp()""")
    for key in (7, 8, 9):
        now = db.value("INSERT INTO t VALUES (%s, 0) RETURNING now()", key)
        assert db.value("SELECT secret::timestamptz FROM out WHERE id = %s", key) == now


def test_a_temporary_table_that_a_crash_left_can_be_dropped(server, db):
    keep_with_sink(db)
    db.execute("RESET ROLE; CREATE TEMP TABLE scratch AS SELECT 1; CHECKPOINT")
    schema = db.value("SELECT pg_my_temp_schema()::regnamespace::text")
    server.restart("immediate")
    server.execute(f"DROP SCHEMA {schema} CASCADE")
    assert server.execute("SELECT FROM pg_class WHERE relname = 'scratch'") == []
