"""Dumps and upgrades bring views back maintained. KEPT_UPGRADE_TO names the pg_config of a later server."""

import os

import pytest

from faults import TABLE, TOTALS, WRITE, assert_follows, problems, raises
from harness import Server, wait_until

SETUP = f"""
    CREATE ROLE keeper;
    GRANT CREATE ON SCHEMA public TO keeper;
    SET ROLE keeper;
    {TABLE};
    CREATE MATERIALIZED VIEW v WITH (kept.freeze) AS {TOTALS};
    CREATE MATERIALIZED VIEW above WITH (kept.freeze) AS SELECT DISTINCT count FROM v;
    CREATE MATERIALIZED VIEW apart WITH (kept.worker = 'second', kept.old_rows = 'map') AS {TOTALS};
    RESET ROLE;
    CALL kept.sync();
"""
DESCRIBED = """SELECT matview::text, state, kept.schema_of(matview), worker,
                      ARRAY(SELECT status FROM kept.keys k WHERE k.matview = v.matview)
               FROM kept.views v ORDER BY 1"""


def assert_came_back(db, described):
    for view in ("v", "above", "apart"):
        assert_follows(db, view)
    assert db.execute(DESCRIBED) == described and problems(db) == []
    with raises("2BP01"):
        db.execute("DROP EXTENSION pg_kept")
    db.execute("DROP MATERIALIZED VIEW v, above, apart")
    identity = "SELECT relreplident FROM pg_class WHERE oid = 't'::regclass"
    wait_until(lambda: db.value(identity) == "d", "the replica identity to be put back")


def test_dumps(server, db):
    server.psql(SETUP)
    described = db.execute(DESCRIBED)
    script, archive = server.run("pg_dump"), server.folder / "dump"
    server.run("pg_dump", "-Fd", "-j", 2, "-f", archive)
    assert "kept_state" not in script and "ledger" not in script

    for name in ("plain", "parallel"):
        server.execute(f'CREATE DATABASE "{name}"')
    server.psql(script, dbname="plain")
    server.run("pg_restore", "-e", "-j", 3, "-d", "parallel", archive)
    server.run("pg_restore", "-e", "--clean", "-d", "postgres", archive)
    for name in ("plain", "parallel", "postgres"):
        assert_came_back(server.connect(name), described)


@pytest.mark.parametrize("dumped", [[], ["--schema-only"]])
def test_dumps_without_data(server, db, dumped):
    server.psql(SETUP)
    described = db.execute(DESCRIBED)
    schema, archive = server.run("pg_dump", "-s"), server.folder / "dump"
    server.run("pg_dump", "-Fd", "-f", archive, *dumped)
    for name in ("plain", "parallel"):
        server.execute(f'CREATE DATABASE "{name}"')
    server.psql(schema, dbname="plain")
    server.run("pg_restore", "-e", "--schema-only", "-j", 3, "-d", "parallel", archive)
    server.run("pg_restore", "-e", "--schema-only", "--clean", "-1", "-d", "postgres", archive)
    for name in ("plain", "parallel", "postgres"):
        restored = server.connect(name)
        restored.execute("INSERT INTO t VALUES (1, 1, 1)")
        assert_came_back(restored, described)


def test_pg_upgrade(server, db):
    server.psql(SETUP)
    described = db.execute(DESCRIBED)
    db.execute(f"ALTER MATERIALIZED VIEW v SET (kept.max_lag = '1 hour'); {WRITE}")
    checksums = db.value("SHOW data_checksums")
    server.stop()
    with Server(pg_config=os.environ.get("KEPT_UPGRADE_TO")) as new:
        if new.version >= 18 and checksums == "off":
            new.run_as_server_user("pg_checksums", "--disable", "--no-sync", new.data)
        new.upgrade_from(server)
        assert_came_back(new.start().connect(), described)
        assert new.crashes() == []
        print(f"upgraded from {server.version} to {new.version}")
