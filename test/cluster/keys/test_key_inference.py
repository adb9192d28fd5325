"""Key inference and planning, where one session or one expected file cannot show them."""

import pytest


def test_constraints_of_postgresql_18(server, db):
    if server.version < 18:
        pytest.skip("needs PostgreSQL 18")
    db.execute("CREATE TABLE t (id int UNIQUE); ALTER TABLE t ADD CONSTRAINT filled NOT NULL id NOT VALID")
    assert db.value("SELECT kept.infer_schema('TABLE t')") == "id integer"
    db.execute("ALTER TABLE t VALIDATE CONSTRAINT filled")
    assert db.value("SELECT kept.infer_schema('TABLE t')") == "id integer NOT NULL, UNIQUE (id)"

    db.execute("CREATE TABLE periods (id int4range, valid daterange, PRIMARY KEY (id, valid WITHOUT OVERLAPS))")
    assert "UNIQUE" not in db.value("SELECT kept.infer_schema('SELECT id FROM periods')")


def test_an_older_snapshot_does_not_trust_a_key_that_came_back(server, db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    db.keep("v", "TABLE t", "kept.maintain = 'manual', kept.schema = 'id int PRIMARY KEY'")
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1)")
    db.execute("REFRESH MATERIALIZED VIEW v")
    reader = server.connect()
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")

    db.execute("DELETE FROM t; ALTER TABLE t ADD PRIMARY KEY (id)")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert db.value("SELECT status FROM kept.keys") == "confirmed"
    assert reader.column("SELECT id FROM v") == [1, 1]
    assert reader.column("SELECT DISTINCT id FROM v") == [1]
