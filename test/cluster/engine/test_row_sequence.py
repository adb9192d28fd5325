"""Without ORDER BY, queries count on the sequence of UNION ALL, of VALUES and of a set in the select list."""

import pytest

from faults import both_modes
from harness import assert_matches_query

TABLES = """
    CREATE TABLE port (id int PRIMARY KEY, name text); CREATE TABLE boat (id int PRIMARY KEY, port int);
    INSERT INTO port VALUES (1, 'north'), (2, 'south'); INSERT INTO boat VALUES (1, 1), (2, 2), (3, 9), (4, NULL);
    CREATE FUNCTION names(p int) RETURNS SETOF text BEGIN ATOMIC
        SELECT name FROM port WHERE id = p UNION ALL SELECT unnest(ARRAY['z', 'a']) UNION ALL SELECT 'b'; END;
    CREATE FUNCTION name_or_default(p int) RETURNS text BEGIN ATOMIC
        SELECT name FROM port WHERE id = p UNION ALL SELECT 'a default'; END"""
STEPS = ["SELECT", "INSERT INTO port VALUES (9, 'new'); INSERT INTO boat VALUES (5, 1)",
         "DELETE FROM port WHERE id = 2; UPDATE port SET name = 'west' WHERE id = 1"]
WORDS = "(SELECT id, unnest(ARRAY['z', name, 'a']) AS word FROM port) words"
QUERIES = [
    "SELECT id, name_or_default(port) FROM boat",
    "SELECT id, (SELECT name FROM port WHERE id = port UNION ALL SELECT 'a default' LIMIT 1) FROM boat",
    "(SELECT name FROM port ORDER BY name DESC) UNION ALL SELECT 'a total' LIMIT 3",
    "SELECT id, names.* FROM boat, names(port) WITH ORDINALITY",
    "SELECT * FROM names(1) WITH ORDINALITY",
    "SELECT id, ARRAY(SELECT names(port)) FROM boat",
    "SELECT id, (VALUES (port), ((SELECT max(id) FROM port)), (0) LIMIT 1) FROM boat",
    "SELECT n FROM (VALUES (9), (2), (1)) v (n) WHERE (SELECT count(*) FROM port WHERE id = n) > 0 LIMIT 1",
    "SELECT id, (SELECT unnest(ARRAY['z', name, 'a']) FROM port WHERE id = port LIMIT 1) FROM boat",
    "SELECT unnest(ARRAY['z', name, 'a']) FROM port ORDER BY id DESC LIMIT 4",
    "SELECT unnest(ARRAY['z', name, 'a']) FROM port ORDER BY id DESC FETCH FIRST 1 ROW WITH TIES",
    f"SELECT id, string_agg(word, ' ') FROM {WORDS} GROUP BY id",
    f"SELECT *, row_number() OVER (PARTITION BY id) FROM {WORDS}",
]


@both_modes
def test_rows_come_in_the_sequence_that_postgresql_gives(shared_db, mode):
    db = shared_db
    db.execute(TABLES)
    for number, query in enumerate(QUERIES):
        db.keep(f"v{number}", query, mode)
    for step in STEPS:
        db.execute(step)
        for number, query in enumerate(QUERIES):
            assert_matches_query(db, f"v{number}", query)
    assert db.value("SELECT sum(recomputes) FROM kept.views WHERE matview::text LIKE 'v%'") == 0


@pytest.mark.once
def test_a_new_row_of_a_union_renumbers_no_other(shared_db):
    db = shared_db
    db.execute(TABLES)
    db.keep("v", "SELECT row_number() OVER (), id FROM (SELECT -id AS id FROM port UNION ALL SELECT id FROM boat) s")
    db.sync()
    before = db.execute("TABLE v ORDER BY 1")
    db.execute("INSERT INTO port VALUES (3, 'east')")
    db.sync()
    assert db.execute("TABLE v ORDER BY 1") == [*before, (7, -3)]
