"""kept.release, and options in the places where they have nothing to do."""

import pytest

from faults import TABLE, TOTALS, WRITE, raises
from harness import row_texts

pytestmark = pytest.mark.once


@pytest.fixture
def db(shared_db):
    shared_db.execute(TABLE)
    return shared_db


@pytest.mark.parametrize("mode", ["async", "immediate", "manual"])
def test_release_leaves_an_ordinary_view(db, mode):
    db.keep("v", TOTALS, f"kept.maintain = '{mode}', kept.freeze, kept.partition_by = 'g', kept.notify = 'c'")
    db.execute("CREATE TABLE copy (g int UNIQUE, count int8, sum int8, max int); CREATE INDEX mine ON v (max)")
    db.execute("CALL kept.create_sink('to_copy', 'v', 'copy', key => ARRAY['g'])")
    db.sync()
    rows = row_texts(db, "TABLE v")
    db.execute("SET ROLE pg_monitor")
    with raises("42501"):
        db.execute("CALL kept.release('v')")
    db.execute("RESET ROLE; CALL kept.release('v')")
    db.execute(WRITE)
    db.sync()
    assert row_texts(db, "TABLE v") == row_texts(db, "TABLE copy") == rows
    assert db.column("SELECT indexname FROM pg_indexes WHERE tablename = 'v'") == ["mine"]
    assert db.execute("SELECT FROM pg_trigger UNION ALL SELECT FROM kept.sinks") == []
    with raises("42809", "not a kept view"):
        db.execute("CALL kept.release('v')")
    db.execute("REFRESH MATERIALIZED VIEW v")
    assert row_texts(db, "TABLE v") == row_texts(db, TOTALS)


def test_the_catalog_view_shows_the_options(db):
    db.keep("v", TOTALS, "kept.max_lag = '5 s', kept.on_error = 'keep'")
    options = db.status("v", "options")
    assert [options[f"kept.{name}"] for name in ("maintain", "max_lag", "on_error")] == ["async", "5 s", "keep"]
    db.execute("ALTER MATERIALIZED VIEW v RESET (kept.max_lag)")
    assert "kept.max_lag" not in db.status("v", "options")


def test_release_tells_of_old_rows(db):
    db.keep("v", TOTALS)
    db.execute("CALL kept.pause('v')")
    db.execute("CALL kept.release('v')")
    assert 'Its state was "paused"' in db.notices[-1]


def test_a_replacement_tells_of_the_settings_that_it_changes(db):
    db.keep("v", TOTALS)
    replace = f"CALL kept.execute($$CREATE OR REPLACE MATERIALIZED VIEW v AS {TOTALS}$$)"
    db.execute("SET TimeZone = 'Asia/Tokyo'")
    db.execute(replace)
    db.execute(replace)
    assert sum('TimeZone is now "Asia/Tokyo"' in notice for notice in db.notices) == 1


def test_a_released_view_needs_nothing_of_the_extension(db):
    query = "SELECT id, 'a' || g AS a, 'b' || g AS b, 'c' || g AS c, ARRAY['d' || g] AS d FROM t ORDER BY a, id"
    db.keep("v", query, "kept.schema = 'id int PRIMARY KEY, a varchar(9), b char(9), c name, d varchar(9)[]'")
    db.execute("CREATE VIEW above AS TABLE v; CALL kept.release('v')")
    assert "no check of their length" in db.notices[-1]
    definition = db.value("SELECT pg_get_viewdef('v')")
    db.execute(WRITE)
    db.execute("BEGIN; DROP EXTENSION pg_kept CASCADE; REFRESH MATERIALIZED VIEW v")
    wanted = row_texts(db, f"SELECT id, a::varchar(9), b::char(9), c::name, d::varchar(9)[] FROM ({query}) AS q")
    assert row_texts(db, "TABLE above") == row_texts(db, definition.rstrip(";")) == wanted
    db.execute("ROLLBACK")


def test_one_statement_creates_a_view_or_appends_to_it(db):
    for columns in ("id", "id, n"):
        statement = f"CREATE OR REPLACE MATERIALIZED VIEW v WITH (add_columns = true) AS SELECT {columns} FROM t"
        db.execute("CALL kept.execute(%s)", statement)
        assert row_texts(db, "TABLE v") == row_texts(db, f"SELECT {columns} FROM t")
    with raises("22023", "only for a replacement"):
        db.keep("w", "TABLE t", "kept.add_columns")


def test_an_option_that_the_mode_ignores_says_so_once(db):
    def ignored(statement):
        db.connection.notices.clear()
        db.execute(statement)
        return [notice.split('"')[1] for notice in db.notices if "is ignored" in notice]

    options = "kept.maintain = 'immediate', kept.max_lag = '1 s'"
    assert ignored(f"CREATE MATERIALIZED VIEW v WITH ({options}) AS TABLE t") == ["kept.max_lag"]
    assert ignored("ALTER MATERIALIZED VIEW v SET (kept.old_rows = 'wal')") == ["kept.old_rows"]
    assert ignored("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'async')") == []
    assert ignored("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'manual')") == ["kept.max_lag", "kept.old_rows"]
