"""A user's function runs as that user, whoever has pg_kept act, and a view shows no role more than it may see."""

import re

import pytest

from faults import both_modes, raises
from harness import assert_matches_query, wait_until

# who() stands wherever opening, planning or checking something evaluates an expression.
ALICES = """
    CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN; CREATE SCHEMA a AUTHORIZATION alice; SET ROLE alice;
    CREATE FUNCTION a.who() RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RAISE LOG 'ran as %', current_user; RETURN 0; END $$;
    CREATE DOMAIN a.checked AS int CHECK (VALUE >= a.who());
    CREATE TABLE a.t (id int NOT NULL, g int, n a.checked) PARTITION BY RANGE ((id + a.who()));
    CREATE TABLE a.part PARTITION OF a.t FOR VALUES FROM (0) TO (100);
    CREATE UNIQUE INDEX ON a.part (id) WHERE a.who() = 0; CREATE UNIQUE INDEX ON a.part ((id + a.who()));
    CREATE TABLE a.out (g int PRIMARY KEY, total int8 CHECK (total >= a.who()));
    INSERT INTO a.t VALUES (1, 1, 1), (2, 2, 2)"""
QUERY = "SELECT g, sum(n + a.who()) AS total FROM a.part WHERE id > a.who() GROUP BY g LIMIT 10 + a.who()"
ADMINISTRATION = [
    *(f"TABLE kept.{view}" for view in ("views", "keys", "sinks", "fields", "field_stats", "progress")),
    *(f"SELECT kept.{routine}('a.v')" for routine in ("verify", "explain", "schema_of", "show_create")),
    *(f"SELECT kept.{routine}('a.whole')" for routine in ("dependencies", "dependencies_plan", "stale_partitions")),
    "SELECT kept.doctor(), kept.graph()",
    "CALL kept.replan()",
    "CALL kept.refresh_stale('a.whole')",
    "REFRESH MATERIALIZED VIEW a.v",
    "ALTER MATERIALIZED VIEW a.v SET (kept.schema = 'g int UNIQUE NULLS NOT DISTINCT, total int8')",
    "ALTER MATERIALIZED VIEW a.v RESET (kept.schema)",
    "ALTER MATERIALIZED VIEW a.v SET (kept.freeze, kept.partition_by = 'g + a.who()')",
    "SELECT kept.add_field('a.v', 'total + a.who()')",
    "CALL kept.create_sink('out', 'a.v', 'a.out')",
    "CALL kept.repair_sink('out')",
    "CALL kept.apply_replacement('a.v', 'a.next')",
    "CALL kept.drop_sink('out')",
    "ALTER MATERIALIZED VIEW a.v SET (kept.maintain = 'manual')",
    "ALTER MATERIALIZED VIEW a.v RESET (kept.maintain, kept.freeze, kept.partition_by)",
    "ALTER MATERIALIZED VIEW a.v SET (kept.maintain = 'async')",
    "DROP MATERIALIZED VIEW a.v, a.whole",
]


def runners(server):
    return set(re.findall(r"LOG:  ran as (\w+)", server.log()))


@both_modes
def test_a_superuser_administers_another_roles_views(server, db, mode):
    db.execute(f"{ALICES}; RESET ROLE")
    alice = server.connect(user="alice")
    alice.keep("a.v", QUERY, mode)
    alice.keep("a.next", QUERY + " - 1", "kept.replaces = 'a.v', kept.freeze")
    whole = "SELECT id, n FROM a.t WHERE id > a.who()"
    alice.keep("a.whole", whole, "kept.maintain = 'manual', kept.partition_by = 'id + a.who()'")
    alice.execute("CREATE INDEX ON a.v ((g + a.who())) WHERE total > a.who()")
    for statement in ADMINISTRATION:
        alice.execute("UPDATE a.t SET n = n + 1")
        db.sync()
        server.connect().execute(statement)
        assert runners(server) == {"alice"}, statement
    assert "wrong role" not in server.log()


def test_a_replica_identity_is_put_back_as_the_tables_owner(server, db):
    db.execute(f"""{ALICES}; CREATE TABLE a.u (id int NOT NULL); CREATE UNIQUE INDEX i ON a.u (id);
                   ALTER TABLE a.u REPLICA IDENTITY USING INDEX i""")
    db.keep("a.v", "TABLE a.u")
    db.sync()
    db.execute("DROP INDEX a.i; CREATE UNIQUE INDEX i ON a.u ((id + a.who())); DROP MATERIALIZED VIEW a.v")
    wait_until(lambda: db.value("SELECT count(*) FROM pg_seclabel") == 0, "the worker's attempt")
    assert runners(server) == {"alice"} and "wrong role" not in server.log()


def test_a_callers_own_statements_run_its_functions(server, db):
    db.execute(f"""{ALICES}; RESET ROLE; CREATE FUNCTION noted() RETURNS event_trigger LANGUAGE plpgsql
                   AS 'BEGIN PERFORM a.who(); END';
                   CREATE EVENT TRIGGER e ON ddl_command_end EXECUTE FUNCTION noted()""")
    alice = server.connect(user="alice")
    alice.execute("SELECT kept.infer_schema(%s)", QUERY)
    alice.execute(f"EXPLAIN (schema) {QUERY}")
    alice.execute(f"EXPLAIN ANALYZE CREATE MATERIALIZED VIEW a.v WITH (kept.partition_by = 'g + a.who()') AS {QUERY}")
    alice.execute("CALL kept.execute(%s)", f"CREATE OR REPLACE MATERIALIZED VIEW a.v AS {QUERY} + 1")
    alice.execute("REFRESH MATERIALIZED VIEW a.v; ALTER TABLE a.t ADD more int DEFAULT a.who()")
    assert alice.column("SELECT total FROM a.v WHERE g + a.who() = 1 + a.who()") == [1]
    assert_matches_query(alice, "a.v")


@pytest.mark.parametrize("attributes", ["", "BYPASSRLS"])
def test_statistics_are_hidden_with_the_rows(server, db, attributes):
    db.execute(f"CREATE ROLE bob LOGIN {attributes}; CREATE TABLE t AS SELECT i % 2 AS n FROM generate_series(1, 9) i")
    db.keep("v", "TABLE t", "kept.security_invoker")
    db.execute("ANALYZE v; GRANT SELECT ON v TO bob")
    bob = server.connect(user="bob")
    bob.execute("""CREATE FUNCTION pg_temp.inlined() RETURNS SETOF name STABLE LANGUAGE sql
                   AS 'SELECT tablename FROM pg_stats';
                   CREATE FUNCTION pg_temp.leak(int, int) RETURNS bool LANGUAGE plpgsql STABLE
                   AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
                   CREATE OPERATOR pg_temp.=== (LEFTARG = int, RIGHTARG = int, FUNCTION = pg_temp.leak,
                                                RESTRICT = eqsel);
                   PREPARE shown AS SELECT count(*) FROM pg_stats WHERE tablename = 'v'""")
    counts = ["EXECUTE shown", "SELECT count(*) FROM pg_temp.inlined() n WHERE n = 'v'"]
    assert [bob.value(count) for count in counts] == [0, 0] and bob.status("v", "rows") is None
    parallel = "debug_parallel_query" if bob.connection.server_version >= 160000 else "force_parallel_mode"
    assert bob.value(f"SET LOCAL {parallel} = on; SELECT count(*) FROM pg_stats WHERE tablename = 'v'") == 0
    with raises("42501"):
        bob.execute("EXPLAIN SELECT FROM v WHERE n OPERATOR(pg_temp.===) 1")
    assert bob.notices == []
    db.execute("GRANT SELECT ON t TO bob")
    assert [bob.value(count) for count in counts] == [1, 1] and bob.status("v", "rows") == 9


@pytest.mark.parametrize(
    "options, told", [("kept.freeze", True), ("kept.maintain = 'manual'", True), ("kept.security_invoker", False)]
)
def test_a_notice_says_who_sees_past_row_level_security(shared_db, options, told):
    shared_db.execute("CREATE TABLE t (id int); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE VIEW plain AS TABLE t")
    shared_db.keep("v", "TABLE plain", options)
    assert any('row-level security on "t"' in notice for notice in shared_db.notices) == told
