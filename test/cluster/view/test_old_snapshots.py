"""A snapshot from before a view got its rows is refused, and not shown an empty view."""

import pytest

from faults import raises

MODES = pytest.mark.parametrize("mode", ["async", "immediate", "manual"])
QUERY = "SELECT name, count(*) FROM t GROUP BY name"
EMPTY = "REFRESH MATERIALIZED VIEW v WITH NO DATA"
FILL = "REFRESH MATERIALIZED VIEW v"


@pytest.fixture
def db(shared_db, mode):
    shared_db.execute("CREATE TABLE t (name varchar(5)); INSERT INTO t VALUES ('a'), ('a')")
    shared_db.keep("v", QUERY, f"kept.maintain = '{mode}'")
    return shared_db


@pytest.fixture
def reader(module_server, db):
    session = module_server.connect(db.value("SELECT current_database()"))
    yield session
    session.execute("ROLLBACK")


@MODES
@pytest.mark.parametrize("read", ["TABLE v", "SELECT count(*) FROM t WHERE name IN (SELECT name FROM v)"])
@pytest.mark.parametrize("before, after", [
    ("SELECT", "ALTER TABLE t ALTER name TYPE text"), ("SELECT", f"{EMPTY}; {FILL}"), (EMPTY, FILL),
    ("DROP MATERIALIZED VIEW v", "CREATE MATERIALIZED VIEW v WITH (kept.maintain = '{mode}') AS " + QUERY),
], ids=["retyped", "emptied and filled", "first filled", "created"])
def test_rows_that_are_all_newer_are_not_read_as_none(db, reader, mode, before, after, read):
    db.execute(before)
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute(after.format(mode=mode))
    with raises("40001"):
        reader.execute(read)
    reader.execute("ROLLBACK")
    assert reader.value("SELECT count FROM v") == 2


@MODES
@pytest.mark.parametrize("statement", ["VACUUM FULL v", FILL, "GRANT SELECT ON v TO PUBLIC"])
def test_rows_that_stay_are_read(db, reader, statement):
    reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
    db.execute("INSERT INTO t VALUES ('a')")
    db.execute(statement)
    assert reader.value("SELECT count FROM v") == 2
