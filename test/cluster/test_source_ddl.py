"""DDL on what a view reads, and on the view itself."""

import pytest

from faults import TABLE, TOTALS, WRITE, assert_follows, diagnosis, keep_totals, problems, raises
from harness import assert_matches_query, wait_until

PARTITIONED = """
    CREATE TABLE t (id int PRIMARY KEY, g int, n int) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5);
    CREATE TABLE high PARTITION OF t FOR VALUES FROM (5) TO (1000);
    INSERT INTO t SELECT i, i % 3, i FROM generate_series(1, 9) i;
    CREATE TABLE other (n int, g int, id int PRIMARY KEY);
    INSERT INTO other VALUES (7, 7, -1)"""
ATTACH_OTHER = "ALTER TABLE t ATTACH PARTITION other FOR VALUES FROM (-9) TO (0)"
CHILD = f"{TABLE}; CREATE TABLE child (x text, n int, g int, id int NOT NULL); INSERT INTO child VALUES ('', 7, 7, 0)"
FUNCTION = "CREATE OR REPLACE FUNCTION f(n int) RETURNS int IMMUTABLE"

# Each step leaves the result as it is, or is described by decoded rows.
HARMLESS = [
    "ALTER TABLE t ADD COLUMN note text DEFAULT 'old'",
    "ALTER TABLE t ADD COLUMN dice float8 DEFAULT random()",
    f"{WRITE}; ALTER TABLE t ALTER note TYPE varchar(9); {WRITE}; ALTER TABLE t DROP note; {WRITE}",
    "ALTER TABLE t RENAME n TO m; UPDATE t SET m = -m; ALTER TABLE t RENAME m TO n",
    "ALTER TABLE t RENAME TO u; DELETE FROM u WHERE id = 1; ALTER TABLE u RENAME TO t",
    "ALTER TABLE t SET SCHEMA anchor; UPDATE anchor.t SET g = 0; ALTER TABLE anchor.t SET SCHEMA public",
    "VACUUM FULL t",
    f"{WRITE}; CLUSTER t USING t_pkey; {WRITE}",
    "CREATE INDEX CONCURRENTLY ON t (g)",
    "REINDEX TABLE CONCURRENTLY t",
    "VACUUM FULL v",
    "VACUUM FULL",
]

# The set-up, the query, and steps that each change its result with no decoded row.
CHANGING = {
    "truncate": (TABLE, TOTALS, [f"{WRITE}; TRUNCATE t; INSERT INTO t VALUES (2, 2, 2)"]),
    "truncate a partition": (PARTITIONED, TOTALS, ["TRUNCATE low"]),
    "attach and drop": (PARTITIONED, TOTALS, [f"{ATTACH_OTHER}; UPDATE other SET n = 8", "DROP TABLE low"]),
    "detach": (PARTITIONED, TOTALS, ["UPDATE low SET n = 0; ALTER TABLE t DETACH PARTITION low; DELETE FROM low"]),
    "detach concurrently": (PARTITIONED, TOTALS, ["ALTER TABLE t DETACH PARTITION low CONCURRENTLY"]),
    "rewrite while detached": (
        f"{PARTITIONED}; {ATTACH_OTHER}",
        TOTALS,
        [f"ALTER TABLE t DETACH PARTITION other; ALTER TABLE other ALTER n TYPE int USING n + 1; {ATTACH_OTHER}"],
    ),
    "inheritance": (CHILD, TOTALS, ["ALTER TABLE child INHERIT t", "ALTER TABLE child NO INHERIT t"]),
    "replica identity": (
        TABLE,
        TOTALS,
        [f"ALTER TABLE t REPLICA IDENTITY {kind}; {WRITE}" for kind in ("DEFAULT", "NOTHING", "USING INDEX t_pkey")],
    ),
    "function": (
        f"{TABLE}; {FUNCTION} RETURN n + 1",
        "SELECT g, sum(f(n)) FROM t GROUP BY g",
        [f"{FUNCTION} RETURN n + 2", f"{FUNCTION} LANGUAGE plpgsql AS 'BEGIN RETURN -n; END'"],
    ),
    "function called by another": (
        f"""{TABLE}; {FUNCTION} RETURN n + 1;
            CREATE FUNCTION e(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.f(n); END'""",
        "SELECT id, e(n) FROM t",
        [f"{FUNCTION} RETURN n + 2"],
    ),
    "plain view": (
        f"{TABLE}; CREATE TABLE u AS SELECT 1 AS g, 1 AS n; CREATE VIEW p AS SELECT g, n FROM t",
        "SELECT g, sum(n) FROM p GROUP BY g",
        ["CREATE OR REPLACE VIEW p AS SELECT g, n FROM t WHERE n > 4 UNION TABLE u"],
    ),
    "ordinary materialized view": (
        f"{TABLE}; CREATE MATERIALIZED VIEW m AS TABLE t; CREATE UNIQUE INDEX ON m (id)",
        "SELECT id, m.n, t.g FROM m JOIN t USING (id)",
        ["REFRESH MATERIALIZED VIEW m", "REFRESH MATERIALIZED VIEW CONCURRENTLY m"],
    ),
    "enum value": (
        f"{TABLE}; CREATE TYPE mood AS ENUM ('sad', 'glad'); ALTER TABLE t ADD mood mood DEFAULT 'sad'",
        "SELECT mood::text, count(*) FROM t GROUP BY 1",
        ["ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'"],
    ),
    "whole rows": (
        f"{TABLE}; ALTER TABLE t ADD x int DEFAULT 1",
        "SELECT id, to_jsonb(t) FROM t",
        [
            "ALTER TABLE t RENAME x TO y",
            "ALTER TABLE t ALTER y TYPE int USING y + 1",
            "ALTER TABLE t DROP y, ADD y int DEFAULT 7",
            "ALTER TABLE t DROP y",
        ],
    ),
}


def test_harmless_ddl_costs_no_recompute(shared_db):
    db = shared_db
    keep_totals(db)
    before = db.status("v", "recomputes")
    for step in HARMLESS:
        db.execute(step)
        assert_follows(db)
        assert db.status("v", "recomputes") == before, step


@pytest.mark.parametrize("case", CHANGING)
def test_ddl_that_changes_the_result(shared_db, case):
    db = shared_db
    setup, query, steps = CHANGING[case]
    db.execute(setup)
    db.keep("v", query)
    db.keep("above", "SELECT v::text AS row FROM v")
    for step in steps:
        assert_follows(db)
        db.execute(step)
        assert_matches_query(db, "above", f"SELECT q::text FROM ({query}) q")
    assert_follows(db)


@pytest.mark.parametrize("key", ["PRIMARY KEY (id)", "UNIQUE (id), REPLICA IDENTITY USING INDEX t_id_key"])
def test_a_rewrite_of_the_key_of_a_map(shared_db, key):
    db = shared_db
    db.execute(f"{TABLE}; ALTER TABLE t DROP CONSTRAINT t_pkey; ALTER TABLE t ADD {key}")
    db.keep("v", TOTALS, "kept.old_rows = 'map'")
    db.sync()
    before = db.status("v", "recomputes")
    for step in ("VACUUM FULL t", "REINDEX TABLE CONCURRENTLY t"):
        db.execute(step)
        assert_follows(db)
        assert db.status("v", "recomputes") == before, step
    db.execute("ALTER TABLE t ALTER id TYPE int USING id + 100; UPDATE t SET n = 0")
    assert_follows(db)


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_definitions_that_the_query_does_not_show(shared_db, maintain):
    db = shared_db
    aggregate = "CREATE OR REPLACE AGGREGATE total(int) (STYPE = int, SFUNC = {}, INITCOND = {})"
    db.execute(f"""{TABLE}; {FUNCTION} RETURN n + 1; {aggregate.format("int4pl", 0)};
        CREATE FUNCTION e(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.f(n); END';
        CREATE FUNCTION spare(n int) RETURNS int IMMUTABLE RETURN n;
        CREATE VIEW p AS SELECT g, e(n) FROM t""")
    db.keep("v", "SELECT g, total(e) FROM p GROUP BY g", f"kept.maintain = '{maintain}'")
    for step in (
        aggregate.format("int4pl", 2),
        aggregate.format("int4mul", 2),
        f"DROP FUNCTION f; {FUNCTION} RETURN n + 2",
        "DROP FUNCTION f; ALTER FUNCTION spare RENAME TO f",
    ):
        db.sync()
        db.execute(step)
        assert_matches_query(db, "v")


def test_a_new_enum_value_under_an_immediate_view(shared_db):
    db = shared_db
    db.execute(f"{TABLE}; CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE t ADD mood mood DEFAULT 'sad'")
    db.keep("v", "SELECT id, enum_range(mood) FROM t", "kept.maintain = 'immediate'")
    db.keep("labels", "SELECT id, mood::text FROM t", "kept.maintain = 'immediate'")
    db.execute("ALTER TYPE mood ADD VALUE 'glad'")
    assert_matches_query(db, "labels")
    with raises("55P04"):
        db.execute("TABLE v")
    db.execute(WRITE)
    assert_matches_query(db, "v")


def test_definitions_lock_only_the_immediate_views_that_they_change(module_server, shared_db):
    db = shared_db
    db.execute(f"{TABLE}; {FUNCTION} RETURN n; CREATE TABLE u (n int); CREATE TYPE mood AS ENUM ('sad')")
    db.keep("v", "SELECT f(n) FROM t", "kept.maintain = 'immediate'")
    db.keep("w", "TABLE u", "kept.maintain = 'immediate'")
    migration = module_server.connect()
    migration.execute("BEGIN; LOCK u")
    db.execute("""BEGIN; SET LOCAL lock_timeout = '10s'; ALTER FUNCTION f COST 5; ALTER TYPE mood ADD VALUE 'glad';
                   CREATE OR REPLACE FUNCTION mine() RETURNS int RETURN 1""")
    assert db.column("SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384") == []
    db.execute("COMMIT")
    migration.execute("COMMIT")


@pytest.mark.parametrize("query", ["SELECT id, {} FROM t", "SELECT {}::text, count(*) FROM t GROUP BY 1"])
def test_an_immediate_view_that_misses_a_row_is_recomputed(shared_db, query):
    db = shared_db
    db.execute(f"{TABLE}; ALTER TABLE t ADD body text DEFAULT 'dogs'")
    db.execute("CREATE TEXT SEARCH CONFIGURATION c (COPY = english)")
    db.keep("v", query.format("to_tsvector('public.c', body)"), "kept.maintain = 'immediate'")
    db.execute("ALTER TEXT SEARCH CONFIGURATION c ALTER MAPPING FOR asciiword WITH simple")
    db.execute("DELETE FROM t WHERE id = 1")
    assert db.status("v", "recomputes") == 1
    assert_follows(db)


@pytest.mark.parametrize("order", [("t", "u", "v"), ("v", "u", "t"), ("u", "v", "t")])
def test_a_migration_holds_back_only_the_views_that_it_locks(module_server, shared_db, order):
    db = shared_db
    db.execute(f"{TABLE}; CREATE TABLE u AS TABLE t; CREATE TABLE free (id int); CREATE TABLE w AS TABLE t")
    db.keep("v", "SELECT id, t.n + u.n + w.n AS n FROM t JOIN u USING (id) JOIN w USING (id)")
    db.keep("unlocked", "TABLE free")
    db.sync()
    migration = module_server.connect()
    migration.execute("SET deadlock_timeout = '20ms'; BEGIN")
    for relation in order:
        migration.execute(f"ALTER TABLE {relation} SET SCHEMA public")
        db.execute("UPDATE w SET n = n + 1; INSERT INTO free VALUES (1)")
        assert_matches_query(db, "unlocked")
    assert migration.pid in [pid for pid, _ in db.execute(diagnosis(db, "public.v the view is waiting for a lock"))]
    assert db.status("v", "lag > '0'")
    migration.execute(f"{WRITE}; COMMIT")
    assert_follows(db)
    assert problems(db) == []


def test_grants_do_not_collide_with_a_change_of_replica_identity(shared_db):
    db = shared_db
    db.execute(TABLE)

    def grant_and_look():
        db.execute("GRANT SELECT ON t TO PUBLIC; REVOKE SELECT ON t FROM PUBLIC")
        return db.value("SELECT relreplident FROM pg_class WHERE oid = 't'::regclass")

    for _ in range(3):
        db.keep("v", TOTALS)
        wait_until(lambda: any(grant_and_look() == "f" for _ in range(200)), "REPLICA IDENTITY FULL")
        db.execute("DROP MATERIALIZED VIEW v")
        wait_until(lambda: any(grant_and_look() == "d" for _ in range(200)), "the former identity")


def test_the_view_is_renamed_moved_and_given_away(shared_db):
    db = shared_db
    keep_totals(db)
    db.execute("CREATE ROLE heir; GRANT SELECT ON t TO heir; ALTER MATERIALIZED VIEW v OWNER TO heir")
    db.execute("ALTER MATERIALIZED VIEW v RENAME TO w; ALTER MATERIALIZED VIEW w SET SCHEMA anchor")
    db.execute("ALTER MATERIALIZED VIEW anchor.w RENAME sum TO total")
    assert_follows(db, "anchor.w")


@pytest.mark.parametrize(
    "drop",
    [
        "DROP MATERIALIZED VIEW v CASCADE",
        "ALTER TABLE t DROP n CASCADE",
        "DROP FUNCTION f CASCADE",
        "DROP DOMAIN d CASCADE",
        "DROP OWNED BY leaver CASCADE",
    ],
)
def test_a_cascade_leaves_nothing_behind(shared_db, drop):
    db = shared_db
    db.execute(f"{TABLE}; {FUNCTION} RETURN n; CREATE DOMAIN d AS int; DROP ROLE IF EXISTS leaver; CREATE ROLE leaver")
    db.execute("GRANT SELECT ON t TO leaver")
    db.sync()
    traces = """SELECT (SELECT count(*) FROM pg_class WHERE relkind = 'm'), (SELECT count(*) FROM pg_seclabel),
                       (SELECT count(*) FROM kept.view_ledger), (SELECT count(*) FROM kept.key_ledger),
                       (SELECT relreplident FROM pg_class WHERE oid = 't'::regclass)"""
    before = db.execute(traces)
    db.keep("v", "SELECT g, sum(f(n)), max(n::d) FROM t GROUP BY g", "kept.freeze")
    db.keep("above", "SELECT count(*) FROM v")
    db.sync()
    db.execute("ALTER MATERIALIZED VIEW v OWNER TO leaver")
    db.execute(drop)
    wait_until(lambda: db.execute(traces) == before, "every trace of the views to go")


def test_the_extension_cannot_be_dropped_from_under_a_view(shared_db):
    keep_totals(shared_db)
    with raises("2BP01", "materialized view v depends on extension pg_kept"):
        shared_db.execute("DROP EXTENSION pg_kept")
