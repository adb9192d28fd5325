"""Functions of PostgreSQL and of well-known extensions are kept, or are refused for a true reason."""

import pytest

from faults import both_modes, raises
from harness import assert_matches_query

TABLE = "CREATE TABLE t (id int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'Élan'), (2, 'straße')"
KEPT = {
    "citext": "SELECT s::citext = 'élan' AS same, strpos(s::citext, 'A'), citextsend(s::citext) FROM t",
    "cube": "SELECT cube(id) <-> cube(3) AS far FROM t",
    "earthdistance": "SELECT earth_distance(ll_to_earth(id, 0), ll_to_earth(50, id)) FROM t",
    "intagg": "SELECT id, int_array_aggregate(id) FROM t GROUP BY id",
    "fuzzystrmatch": "SELECT soundex(s), levenshtein(s, 'plan') FROM t",
    "hstore": "SELECT hstore(t) -> 's' AS s, e.* FROM t, each(hstore(s, s)) e",
    "intarray": "SELECT sort(ARRAY[id, 2]) & ARRAY[2] AS both FROM t",
    "pg_trgm": "SELECT similarity(s, 'strasse'), s <-> 'plan' AS far FROM t",
    "pgcrypto": "SELECT digest(s, 'sha256') FROM t",
    "unaccent": "SELECT unaccent(s), unaccent('unaccent', s) AS named FROM t",
    "uuid-ossp": "SELECT uuid_generate_v5(uuid_ns_url(), s) FROM t",
    "postgis": """SELECT ST_AsText(ST_Transform(p, 3857)), ST_AsGeoJSON(t.*, 'p'),
                  ST_Distance(p::geography, 'POINT(0 0)'), ST_MakeLine(p) OVER (PARTITION BY id)
                  FROM (SELECT id, ST_SetSRID(ST_MakePoint(id, 50), 4326) AS p FROM t) t""",
    "vector": "SELECT id FROM t ORDER BY ARRAY[id, 1]::vector <-> '[3, 1]', id LIMIT 2",
}
REFUSED = {
    "pg_trgm": ("SELECT set_limit(0.5) FROM t", "can change while its arguments stay the same"),
    "pgcrypto": ("SELECT gen_salt('md5') FROM t", "can change while its arguments stay the same"),
    "tablefunc": ("SELECT * FROM crosstab('SELECT s, s, s FROM t') AS (a text, b text)", "given as text.*FILTER"),
}


def install(db, extension):
    if not db.value("SELECT count(*) FROM pg_available_extensions WHERE name = %s", extension):
        pytest.skip(f"{extension} is not installed")
    db.execute(f'{TABLE}; CREATE EXTENSION "{extension}" CASCADE')


@pytest.mark.parametrize("extension", KEPT)
def test_kept(shared_db, extension):
    install(shared_db, extension)
    for mode in ("async", "immediate"):
        shared_db.keep(f"by_{mode}", KEPT[extension], f"kept.maintain = '{mode}', kept.require_incremental")
    shared_db.sync()  # until the worker has set the replica identity, a delete costs a recompute
    shared_db.execute("INSERT INTO t VALUES (3, 'naïve'); DELETE FROM t WHERE id = 1")
    for mode in ("async", "immediate"):
        assert_matches_query(shared_db, f"by_{mode}", KEPT[extension])
        assert shared_db.status(f"by_{mode}", "recomputes") == 0


@pytest.mark.parametrize("extension", REFUSED)
def test_refused(shared_db, extension):
    install(shared_db, extension)
    query, reason = REFUSED[extension]
    with raises("0A000", f"(?s){reason}"):
        shared_db.keep("v", query)


@both_modes
def test_the_thresholds_of_pg_trgm_are_pinned(module_server, shared_db, mode):
    db = shared_db
    install(db, "pg_trgm")
    query = "SELECT s, s % 'plan' AS whole, 'plan' <% s AS word, s %>> 'plan' AS strict FROM t"
    db.execute("SET pg_trgm.similarity_threshold = 0.1; SET pg_trgm.word_similarity_threshold = 0.9")
    db.keep("v", query, f"{mode}, kept.require_incremental")
    insert = "INSERT INTO t VALUES ({}, 'the planets'), ({}, 'plank')"
    writer = module_server.connect()  # which has not loaded the library
    writer.execute(insert.format(3, 4))
    assert writer.value("SELECT show_limit()") == 0.3
    writer.execute("SET pg_trgm.strict_word_similarity_threshold = 1;" + insert.format(5, 6))
    assert_matches_query(db, "v", query)
    assert db.execute("SELECT DISTINCT whole, word FROM v WHERE s = 'the planets'") == [(True, False)]
    assert db.execute("SELECT DISTINCT strict FROM v WHERE s = 'plank'") == [(True,)]
    assert writer.value("SELECT kept.verify('v')") == 0
    db.execute("SET pg_trgm.similarity_threshold = 0.9; ALTER MATERIALIZED VIEW v RESET (kept.settings)")
    assert db.column("SELECT DISTINCT whole FROM v") == [False]


@pytest.mark.parametrize("mode", ["async", "immediate", "manual"])
def test_a_threshold_that_was_not_set_is_the_default_in_every_session(module_server, shared_db, mode):
    db = shared_db
    install(db, "pg_trgm")
    near = "CREATE OR REPLACE FUNCTION near(s text) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN {}; END $$"
    db.execute(near.format("RETURN false"))
    db.keep("v", "SELECT id, near(s) FROM t WHERE id > 2", f"kept.maintain = '{mode}'")
    db.execute(near.format("RETURN s OPERATOR(public.%) 'abcdef'"))
    db.sync()
    # The similarities are 0.3 and 0.09. The last setting is shown as 0.3.
    for i, threshold in enumerate(["0.9", "0.01", "0.3000004"], 2):
        writer = module_server.connect(options=f"-c pg_trgm.similarity_threshold={threshold}")
        writer.execute("INSERT INTO t VALUES (%s, 'abcxy'), (%s, 'axyz')", 2 * i, 2 * i + 1)
        writer.execute("ALTER MATERIALIZED VIEW v SET (kept.notify = 'changed')")
        if mode == "manual":
            writer.execute("REFRESH MATERIALIZED VIEW v")
        assert_matches_query(db, "v")
        assert writer.value("SELECT kept.verify('v')") == 0
        if threshold == "0.9":
            assert writer.value("SELECT show_limit()") == 0.9
            assert '"pg_trgm.similarity_threshold": "0.3"' in writer.value("SELECT kept.show_create('v')")
    assert db.column("SELECT near FROM v ORDER BY id") == [True, False] * 3


def test_the_dictionary_of_unaccent_is_followed(shared_db):
    install(shared_db, "unaccent")
    shared_db.keep("v", "SELECT unaccent(s) FROM t")
    shared_db.execute("""ALTER TEXT SEARCH DICTIONARY unaccent RENAME TO former;
                         CREATE TEXT SEARCH DICTIONARY unaccent (TEMPLATE = simple)""")
    assert_matches_query(shared_db, "v")
    assert "straße" in shared_db.column("TABLE v")


@both_modes
def test_the_name_of_a_collation_is_followed(shared_db, mode):
    shared_db.execute('CREATE COLLATION plain FROM "C"')
    shared_db.execute("CREATE TABLE t (s text COLLATE plain); INSERT INTO t VALUES ('')")
    shared_db.keep("v", "SELECT COLLATION FOR (s) FROM t", mode)
    shared_db.execute("ALTER COLLATION plain RENAME TO bytes")
    shared_db.sync()
    assert shared_db.column("TABLE v") == ["public.bytes"]


@both_modes
def test_tableoid_tells_the_partitions_apart(shared_db, mode):
    db = shared_db
    db.execute("""CREATE TABLE bin (id int PRIMARY KEY, kg int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF bin FOR VALUES FROM (0) TO (10); CREATE TABLE spare (kg int, id int PRIMARY KEY);
        CREATE TABLE high PARTITION OF bin FOR VALUES FROM (10) TO (20); CREATE TABLE label (part oid, name text);
        INSERT INTO bin VALUES (1, 4), (2, 5), (11, 6); INSERT INTO spare VALUES (7, 21);
        INSERT INTO label VALUES ('low'::regclass, 'l')""")
    db.keep("v", """SELECT b.tableoid::regclass AS part, name, l.tableoid AS own, max(kg) FROM bin b
                    LEFT JOIN label l ON part = b.tableoid WHERE b.tableoid <> 0 GROUP BY 1, 2, 3""", mode)
    db.sync()
    for step in ("UPDATE bin SET id = 12 WHERE id = 2", "INSERT INTO label VALUES ('high'::regclass, 'h')",
                 "DELETE FROM bin WHERE id = 11; INSERT INTO low VALUES (3, 9)"):
        db.execute(step)
        assert_matches_query(db, "v")
    assert db.status("v", "(strategy, recomputes)::text") == "(incremental,0)"
    for step in ("ALTER TABLE bin ATTACH PARTITION spare FOR VALUES FROM (20) TO (30)", "UPDATE bin SET kg = 1",
                 "TRUNCATE high", "ALTER TABLE bin DETACH PARTITION low", "DROP TABLE spare"):
        db.execute(step)
        assert_matches_query(db, "v")
