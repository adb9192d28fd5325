"""Declarations through dumps and drivers, and on servers that are not set up."""

import psycopg2
import pytest

from harness import Server, Session, assert_matches_query

SETUP = """
CREATE TABLE t (id int PRIMARY KEY, code text);
CREATE TABLE lost (id int PRIMARY KEY);
INSERT INTO t VALUES (1, 'a'), (2, 'b');
INSERT INTO lost VALUES (1);
CREATE MATERIALIZED VIEW "Typed" WITH (kept.schema = '"Id" bigint CONSTRAINT k PRIMARY KEY, code varchar(2)')
AS SELECT id, code FROM t ORDER BY id DESC;
CREATE MATERIALIZED VIEW above WITH (kept.schema = 'id numeric PRIMARY KEY') AS SELECT "Id" FROM "Typed";
CREATE MATERIALIZED VIEW twins WITH (kept.schema = 'a numeric, b float8', kept.maintain = 'manual')
AS SELECT count(*), count(code) FROM t UNION SELECT 0, 0;
CREATE MATERIALIZED VIEW doubted WITH (kept.schema = 'id int PRIMARY KEY') AS TABLE lost;
ALTER TABLE lost DROP CONSTRAINT lost_pkey;
INSERT INTO lost VALUES (1);
"""


def described(session: Session) -> list[object]:
    session.sync()
    return [
        session.execute("SELECT matview::text, kept.show_create(matview) FROM kept.views ORDER BY 1"),
        session.execute("SELECT matview::text, key_columns, status FROM kept.keys ORDER BY 1"),
        session.column("SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' ORDER BY 1"),
        session.column("SELECT attnotnull FROM pg_attribute WHERE attrelid = 'above'::regclass ORDER BY attnum"),
    ]


@pytest.mark.parametrize("restore", [["-j", "2"], ["--clean", "--if-exists", "--single-transaction"]])
def test_a_dump_brings_back_the_same_declarations(server: Server, restore: list[str]) -> None:
    server.psql(SETUP)
    before = described(server.connect())
    dump = server.folder / "dump"
    server.run("pg_dump", "-Fc", "-f", dump)
    database = "postgres" if "--clean" in restore else "restored"
    if database == "restored":
        server.execute("CREATE DATABASE restored")
    server.run("pg_restore", "--exit-on-error", "-d", database, *restore, dump)

    session = server.connect(database)
    assert described(session) == before
    session.execute("INSERT INTO t VALUES (3, 'c'); INSERT INTO lost VALUES (1)")
    for view in ('"Typed"', "above", "doubted"):
        assert_matches_query(session, view)
    session.execute("INSERT INTO t VALUES (4, 'too long')")
    with pytest.raises(psycopg2.errors.StringDataRightTruncation):
        session.execute('REFRESH MATERIALIZED VIEW "Typed"')


def test_pg_upgrade_brings_back_the_same_declarations(server: Server, new_server) -> None:
    server.psql(SETUP)
    before = described(server.connect())
    upgraded = new_server(extension=False)
    server.stop()
    upgraded.stop()
    upgraded.upgrade_from(server)

    session = upgraded.start().connect()
    assert described(session) == before
    session.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (1, 'a')")
    assert_matches_query(session, "above")


def test_the_extended_protocol_can_repeat_each_statement(server: Server) -> None:
    server.psql("CREATE TABLE t AS SELECT 1 AS id")
    script = """
        CREATE MATERIALIZED VIEW v WITH (kept.schema = 'id bigint PRIMARY KEY') AS SELECT DISTINCT id FROM t;
        ALTER MATERIALIZED VIEW v SET (kept.maintain = 'manual');
        REFRESH MATERIALIZED VIEW v;
        EXPLAIN (schema) TABLE v;
        SELECT 1 / count(*) FROM kept.views WHERE maintain = 'manual' AND declared;
        DROP MATERIALIZED VIEW v;
    """
    assert "processed: 3/3" in server.run("pgbench", "-n", "-M", "prepared", "-t", 3, "-f", "-", input=script)


def test_a_database_without_the_extension_is_told_the_command(server: Server) -> None:
    server.execute("CREATE DATABASE bare")
    session = server.connect("bare")
    session.execute("CREATE MATERIALIZED VIEW plain AS SELECT 1")
    for statement in (
        "CREATE MATERIALIZED VIEW v WITH (kept.freeze) AS SELECT 1",
        "ALTER MATERIALIZED VIEW plain SET (kept.freeze)",
        """SECURITY LABEL FOR kept ON MATERIALIZED VIEW plain IS '{"format": 1}'""",
    ):
        with pytest.raises(psycopg2.errors.ObjectNotInPrerequisiteState, match="CREATE EXTENSION pg_kept"):
            session.execute(statement)
    session.execute("REFRESH MATERIALIZED VIEW plain; DROP MATERIALIZED VIEW plain")
