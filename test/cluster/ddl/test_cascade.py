"""kept.allow_cascade."""

import pytest

from faults import raises
from harness import assert_matches_query

pytestmark = pytest.mark.once
KEPT = "SELECT matview::text FROM kept.views WHERE matview::text NOT LIKE 'anchor.%' ORDER BY 1"


@pytest.fixture
def db(shared_db):
    shared_db.execute("""DROP SCHEMA IF EXISTS raw, mart CASCADE; CREATE SCHEMA raw; CREATE SCHEMA mart;
        CREATE TABLE raw.t (id int PRIMARY KEY, n int, spare int); INSERT INTO raw.t VALUES (1, 2, 3);
        CREATE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1; CREATE VIEW plain AS SELECT id, n FROM raw.t;
        CREATE MATERIALIZED VIEW ordinary AS SELECT spare FROM raw.t""")
    shared_db.keep("mart.v", "SELECT id, f(n) FROM plain")
    shared_db.keep("mart.above", "SELECT count(*) FROM mart.v", "kept.maintain = 'manual'")
    shared_db.execute("SET kept.allow_cascade = off")
    return shared_db


def test_no_statement_takes_a_kept_view_along(db):
    for statement in (
        "DROP TABLE raw.t",
        "DROP VIEW plain",
        "DROP FUNCTION f",
        "DROP SCHEMA raw",
        "DROP MATERIALIZED VIEW mart.v",
        "ALTER TABLE raw.t ADD more int, DROP n",
    ):
        with raises("2BP01", "CASCADE would drop materialized view"):
            db.execute(f"{statement} CASCADE")
    db.execute("ALTER TABLE raw.t DROP spare CASCADE; INSERT INTO raw.t VALUES (2, 2)")
    assert db.value("SELECT to_regclass('ordinary')") is None
    assert_matches_query(db, "mart.v")


@pytest.mark.parametrize(
    "statement",
    [
        "DROP MATERIALIZED VIEW IF EXISTS mart.v, nowhere.v, mart.above",
        "DROP SCHEMA IF EXISTS nowhere, mart",
        "RESET kept.allow_cascade; DROP TABLE raw.t",
    ],
)
def test_what_still_drops_it(db, statement):
    assert db.column(KEPT) == ["mart.above", "mart.v"]
    db.execute(f"{statement} CASCADE")
    assert db.column(KEPT) == []
