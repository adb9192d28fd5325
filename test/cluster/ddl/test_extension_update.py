"""ALTER EXTENSION ... UPDATE, and databases whose SQL is not of the loaded library's version."""

from pathlib import Path

import psycopg2
import pytest

from harness import assert_matches_query, wait_until

SETUP = """
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 1);
CREATE MATERIALIZED VIEW v WITH (kept.schema = 'n int PRIMARY KEY, total int8') AS SELECT n, sum(id) FROM t GROUP BY n;
CALL kept.sync();
"""
REFUSED = [
    "CREATE MATERIALIZED VIEW w WITH (kept.freeze) AS TABLE t",
    "ALTER MATERIALIZED VIEW v SET (kept.maintain = 'manual')",
    "REFRESH MATERIALIZED VIEW v",
    "SELECT kept.show_create('v')",
    "TABLE kept.keys",
    "TABLE kept.views",
    "CALL kept.sync()",
]


@pytest.fixture
def add_script(server):
    """Adds an upgrade script to the staged install, for one test."""
    folder = Path(server.run("pg_config", "--sharedir").strip()) / "extension"
    added = []

    def add(start, end, text):
        added.append(folder / f"pg_kept--{start}--{end}.sql")
        added[-1].write_text(text)
        added[-1].chmod(0o644)

    yield add
    for path in added:
        path.unlink()


def version_of(db):
    return db.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_kept'")


def test_an_older_database_works_again_once_it_is_updated(server, db, add_script):
    server.psql(SETUP)
    current = version_of(db)
    # The older version lacks one routine.
    add_script(current, "0.0.1", "DROP FUNCTION kept.graph;")
    add_script("0.0.1", current, (Path(__file__).parents[3] / "control/parts/90_graph.sql").read_text())
    db.execute("ALTER EXTENSION pg_kept UPDATE TO '0.0.1'")
    server.restart()

    db = server.connect()
    for statement in REFUSED:
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="(?s)0.0.1.*pg_kept UPDATE"):
            db.execute(statement)
    assert any("ALTER EXTENSION pg_kept UPDATE" in str(row) for row in db.execute("SELECT * FROM kept.doctor()"))
    wait_until(lambda: "worker" in server.log() and "is at version 0.0.1" in server.log(), "the worker's complaint")
    db.execute("INSERT INTO t VALUES (2, 1), (3, 2); ALTER TABLE t ADD COLUMN more int; CREATE INDEX ON t (n)")
    assert db.execute("TABLE v") == [(1, 1)]
    assert "CREATE MATERIALIZED VIEW public.v" in server.run("pg_dump")

    db.execute("ALTER EXTENSION pg_kept UPDATE")
    assert version_of(db) == current and "public.v" in db.value("SELECT kept.graph()")
    assert_matches_query(db, "v")
    assert db.value("SELECT status FROM kept.keys") == "confirmed"


def test_a_newer_database_asks_for_a_restart(server, db, add_script):
    server.psql(SETUP)
    add_script(version_of(db), "10.0.0", "")
    db.execute("ALTER EXTENSION pg_kept UPDATE TO '10.0.0'")
    with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="Install pg_kept 10.0.0, and restart"):
        db.execute("REFRESH MATERIALIZED VIEW v")
    db.execute("DROP MATERIALIZED VIEW v; DROP EXTENSION pg_kept")


def rewrite(db, matview, statement):
    """Runs DML on a materialized view, by calling it a table for that long."""
    kind = f"UPDATE pg_class SET relkind = '{{}}', relhasrules = {{}} WHERE oid = '{matview}'::regclass"
    rules = db.value("SELECT relhasrules FROM pg_class WHERE oid = %s::regclass", matview)
    db.execute(f"{kind.format('r', False)}; {statement}; {kind.format('m', rules)}")


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_state_of_an_older_format_is_rebuilt(server, db, maintain):
    db.execute("CREATE TABLE t AS SELECT id, id % 3 AS n FROM generate_series(1, 30) id")
    db.keep("v", """WITH RECURSIVE r AS (TABLE t UNION SELECT r.id + 100, t.n FROM r JOIN t ON t.id = r.id + 1)
                    SELECT n, sum(id), count(DISTINCT id / 4), min(id), lag(n) OVER (ORDER BY n) FROM r GROUP BY n""",
            f"kept.maintain = '{maintain}'")
    db.sync()
    recomputes = db.status("v", "recomputes")
    server.configure({"max_worker_processes": 0})
    server.restart()

    # The format's number is a part of the signature. Rules that trusted this state would give wrong sums.
    db = server.connect()
    states = db.column(r"SELECT oid::regclass FROM pg_class WHERE relname LIKE 'kept\_state\_%' AND relkind = 'm'")
    assert states
    for state in states:
        rewrite(db, state, f"DELETE FROM {state}")
    rewrite(db, "kept.view_ledger", "UPDATE kept.view_ledger SET signature = signature # 1")
    server.configure({"max_worker_processes": 24})
    server.restart()

    db = server.connect()
    for turn in (31, 32):
        db.execute("INSERT INTO t VALUES (%s, 1)", turn)
        assert_matches_query(db, "v")
        assert db.status("v", "recomputes") == recomputes + 1
