"""What can change a result with no write to a source is followed, or refused."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faults import GATE, both_modes, needs_mounts, raises, wait_for_gate
from harness import assert_matches_query, difference, wait_until

WORDS = "CREATE TABLE t (id int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'the running'), (2, 'z'), (3, 'ä')"
SEARCH = """CREATE TEXT SEARCH DICTIONARY dic (TEMPLATE = simple);
    CREATE TEXT SEARCH CONFIGURATION cfg (COPY = english);
    ALTER TEXT SEARCH CONFIGURATION cfg ALTER MAPPING FOR asciiword WITH dic; SET default_text_search_config = cfg;
    ALTER TABLE t ADD c regconfig DEFAULT 'cfg';
    CREATE FUNCTION vector(s text) RETURNS tsvector IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN to_tsvector('public.cfg', s); END $$"""
PARTITIONED = """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES (1), (11)"""
STORED = """CREATE TABLE t (id int PRIMARY KEY, s text); CREATE TYPE pair AS (note text, day date);
    CREATE FUNCTION day(s text) RETURNS date IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN s::date; EXCEPTION WHEN OTHERS THEN RETURN NULL; END $$"""
# A plain view's query, and two ways to fill it in that give plans of one shape.
REDEFINED = {
    "a literal in VALUES": ("SELECT id AS n FROM t JOIN (VALUES (1), ({})) k ON column1 = id", 2, 3),
    "a row of VALUES": ("SELECT id AS n FROM t, (VALUES (1), (2){}) k", "", ", (3)"),
    "the output of a recomputed part": (
        "SELECT {} AS n FROM (SELECT DISTINCT ON (id) id, -id AS minus, generate_series(1, 2) FROM t ORDER BY id) k",
        "id", "minus"),
}


def assert_changes(db, statement):
    before = sorted(db.column("SELECT v::text FROM v"))
    db.execute(statement)
    assert_matches_query(db, "v")
    assert sorted(db.column("SELECT v::text FROM v")) != before


@both_modes
@pytest.mark.parametrize("vector", ["to_tsvector('cfg', s)", "to_tsvector(s)", "to_tsvector(c, s)", "vector(s)"])
def test_text_search(shared_db, mode, vector):
    shared_db.execute(f"{WORDS}; {SEARCH}")
    shared_db.keep("v", f"SELECT id, {vector} FROM t", mode)
    assert_changes(shared_db, "ALTER TEXT SEARCH DICTIONARY dic (stopwords = english)")
    assert_changes(shared_db, "ALTER TEXT SEARCH CONFIGURATION cfg ALTER MAPPING FOR asciiword WITH english_stem")
    assert_changes(shared_db, "ALTER TEXT SEARCH CONFIGURATION cfg DROP MAPPING FOR asciiword")


@both_modes
@pytest.mark.parametrize("case", REDEFINED)
def test_a_plain_view_that_changes_in_one_detail(shared_db, mode, case):
    query, before, after = REDEFINED[case]
    shared_db.execute(f"{WORDS}; CREATE VIEW plain AS {query.format(before)}")
    shared_db.keep("v", "TABLE plain", mode)
    assert_changes(shared_db, f"CREATE OR REPLACE VIEW plain AS {query.format(after)}")


@both_modes
def test_what_values_are_computed_from(shared_db, mode):
    function = "CREATE OR REPLACE FUNCTION f() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN {}; END'"
    shared_db.execute(f"{WORDS}; CREATE TYPE mood AS ENUM ('glad'); {function.format(1)}")
    shared_db.keep("v", "SELECT id, column1 FROM t, (VALUES (f()), ('glad'::mood::text)) k", mode)
    assert_changes(shared_db, function.format(2))
    assert_changes(shared_db, "ALTER TYPE mood RENAME VALUE 'glad' TO 'sad'")


@both_modes
def test_another_configuration_costs_no_recompute(shared_db, mode):
    shared_db.execute(WORDS)
    shared_db.keep("v", "SELECT id, to_tsvector('english', s) FROM t", mode)
    shared_db.sync()
    before = shared_db.status("v", "recomputes")
    shared_db.execute(SEARCH)
    shared_db.sync()
    assert shared_db.status("v", "recomputes") == before


@both_modes
def test_a_new_collation_version(server, db, mode):
    if not db.value("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("the server has no ICU")
    db.execute(f"{WORDS}; CREATE COLLATION c (PROVIDER = icu, LOCALE = 'und')")
    db.keep("v", "SELECT max(s COLLATE c) FROM t", mode)
    db.sync()
    assert db.column("TABLE v") == ["z"]
    # Swedish rules stand for those of a new library, which would have a new version too.
    column = "colllocale" if server.version >= 17 else "colliculocale"
    server.configure({"max_worker_processes": 0})
    server.restart()
    server.execute(f"UPDATE pg_collation SET {column} = 'sv' WHERE collname = 'c'")
    server.configure({"max_worker_processes": 8})
    server.restart()
    db = server.connect()
    wait_until(lambda: db.column("TABLE v") == ["ä"], "the view to follow by itself")


@pytest.mark.settings({"max_worker_processes": 0})
def test_a_sync_waits_for_the_recompute_that_another_has_begun(server, db):
    db.execute(f"{WORDS}; {GATE}")
    db.keep("v", "SELECT sum(gated(id)) FROM t", "kept.maintain = 'immediate'")
    db.execute("UPDATE pg_proc SET prosrc = replace(prosrc, 'RETURN n', 'RETURN -n') WHERE proname = 'gated'")
    server.restart()
    db = server.connect()
    db.execute("SELECT pg_advisory_lock(1)")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(server.connect().sync)
        try:
            wait_for_gate(db, "client backend")
            with raises("57014", "timed out"):
                db.execute("CALL kept.sync(timeout => '100 ms')")
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        db.sync()
        assert db.column("TABLE v") == [-6]
        first.result()


@needs_mounts
@both_modes
def test_new_time_zone_data(server, db, mode):
    found = re.search("--with-system-tzdata=([^']*)", server.run("pg_config", "--configure"))
    zones = Path(found[1] if found else server.run("pg_config", "--sharedir").strip() + "/timezone")
    db.execute("CREATE TABLE t (zone text, at timestamptz); INSERT INTO t VALUES ('Asia/Tokyo', '2020-01-01 00:00Z')")
    db.keep("v", "SELECT extract(hour FROM at AT TIME ZONE zone) FROM t", mode)
    db.sync()
    recomputes = db.status("v", "recomputes")
    server.restart()
    server.execute("CALL kept.sync()")
    assert server.connect().status("v", "recomputes") == recomputes
    server.stop()
    shutil.copy(zones / "Asia/Dubai", server.folder / "zone")
    server.start_with_mounts(f"mount --bind {server.folder}/zone {zones}/Asia/Tokyo")
    db = server.connect()
    db.sync()
    assert db.column("TABLE v") == [4]


@both_modes
def test_the_owners_name(server, db, mode):
    db.execute(f"{WORDS}; CREATE ROLE dora SUPERUSER; SET ROLE dora")
    db.keep("v", "SELECT DISTINCT current_user FROM t", mode)
    db.execute("RESET ROLE; ALTER ROLE dora RENAME TO nora")
    db.sync()
    assert db.column("TABLE v") == ["nora"]
    server.connect("template1").execute("ALTER ROLE nora RENAME TO cora")
    wait_until(lambda: db.column("TABLE v") == ["cora"], "a rename in another database")


@both_modes
@pytest.mark.parametrize(
    "value, fixed, moving",
    [
        ("s::timestamptz", "2020-01-01 10:00", " NOW "),
        ("s::date", "2020-01-01", "tomorrow"),
        ("s::timestamp", "epoch", "today 10:00"),
        ("s::time", "10:00", "now"),
        ("s::date[]", "{2020-01-01}", "{2020-01-01,yesterday}"),
        ("s::daterange", "[2020-01-01,)", "[today,)"),
        ("day(s)", "not today", "today"),
        ("jsonb_populate_record(NULL::pair, s::jsonb)", '{"note": "now"}', '{"day": "now"}'),
        ("(SELECT day FROM json_to_record(s::json) r(note text, day date))", '{"note": "now"}', '{"day": "today"}'),
    ],
)
def test_stored_text_that_names_the_time(shared_db, mode, value, fixed, moving):
    db = shared_db
    db.execute(STORED)
    db.keep("v", f"SELECT id, {value} AS value FROM t", mode)
    db.execute("INSERT INTO t VALUES (1, %s)", fixed)
    assert_matches_query(db, "v")
    with raises("0A000", "cannot read the stored text"):
        db.execute("INSERT INTO t VALUES (2, %s)", moving)
        db.sync("v")
    db.execute("DELETE FROM t WHERE id = 2")
    assert_matches_query(db, "v")


@pytest.mark.parametrize(
    "value, named",
    [
        ("pg_column_size(s)", "pg_column_size"),
        ("to_jsonb(r)", "type regclass"),
        ("format('%s', r)", "type regclass"),
        ("array_to_string(ARRAY[r], '')", "type regclass"),
        ("to_json(t)", "type public.t"),
        ("to_json(ROW(id, r))", "type regclass"),
        ("(SELECT json_agg(r))", "type regclass"),
        ("xmlelement(name a, r)", "type regclass"),
        ("ARRAY[r]::text", "type regclass"),
        ("textsend(s)", "textsend"),
        ("pg_partition_root(r)", "pg_partition_root"),
        ("clock AT TIME ZONE 'Europe/Oslo'", "timezone"),
        ("clock AT TIME ZONE s", "timezone"),
        ("s::time::timetz", "timetz"),
        ("s::timetz", "timetz_in"),
        ("date_in(textout(s))", "date_in"),
        ("ts_debug(s)::text", "ts_debug"),
    ],
)
def test_refusals(shared_db, value, named):
    shared_db.execute("CREATE TABLE t (id int, s text, r regclass, clock timetz); SET TimeZone = 'Europe/Oslo'")
    with raises("0A000", named):
        shared_db.keep("v", f"SELECT {value} AS value FROM t")


def test_their_harmless_forms_are_kept(shared_db):
    shared_db.execute("""CREATE TABLE t (s text, r regclass, clock timetz); SET TimeZone = 'UTC';
                         INSERT INTO t VALUES ('10:00', 't', '12:00+03')""")
    shared_db.keep("v", "SELECT r, to_jsonb(s), pg_typeof(r), clock AT TIME ZONE 'UTC', s::time::timetz FROM t")
    assert_matches_query(shared_db, "v")


def test_a_table_stays_logged_while_another_source_is_locked(server, db):
    db.execute("CREATE TABLE dim (id int PRIMARY KEY); CREATE TABLE fact (id int PRIMARY KEY)")
    db.keep("v", "SELECT * FROM fact JOIN dim USING (id)")
    db.sync()
    db.execute("BEGIN; ALTER TABLE dim ADD note text")
    with raises("0A000", 'unlogged table "fact"'):
        server.execute("ALTER TABLE fact SET UNLOGGED")


@both_modes
def test_set_expression_with_the_same_text(module_server, shared_db, mode):
    if module_server.version < 17:
        pytest.skip("needs PostgreSQL 17")
    function = "CREATE OR REPLACE FUNCTION f(int) RETURNS int IMMUTABLE RETURN $1 * "
    shared_db.execute(f"{function} 2; CREATE TABLE g (id int PRIMARY KEY, y int GENERATED ALWAYS AS (f(id)) STORED)")
    shared_db.execute("INSERT INTO g VALUES (1)")
    shared_db.keep("v", "SELECT y FROM g", mode)
    shared_db.sync()
    assert_changes(shared_db, f"{function} 3; ALTER TABLE g ALTER y SET EXPRESSION AS (f(id))")


@pytest.mark.parametrize(
    "setting, counted",
    [("gin_fuzzy_search_limit = 10; SET enable_seqscan = off", "*"), ("transform_null_equals = on", "f(id)")],
)
def test_a_writers_own_settings(shared_db, setting, counted):
    db = shared_db
    db.execute("""CREATE TABLE g AS SELECT id, ARRAY[1] AS tags FROM generate_series(1, 5000) id;
                  CREATE INDEX ON g USING gin (tags); ANALYZE g; CREATE TABLE w (tag int PRIMARY KEY);
                  CREATE FUNCTION f(n int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT n = NULL'""")
    query = f"SELECT tag, count({counted}) FROM w JOIN g ON tags @> ARRAY[tag] GROUP BY 1"
    db.keep("v", query, "kept.maintain = 'immediate'")
    db.execute(f"SET {setting}")
    db.execute("INSERT INTO w VALUES (1); RESET ALL")
    assert not difference(db, "v")


@both_modes
@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_cancelled_detach(server, db, mode, isolation):
    db.execute(PARTITIONED)
    db.keep("v", "TABLE p", mode)
    db.sync()
    reader = server.connect()
    reader.execute("BEGIN; TABLE p")
    db.execute("SET lock_timeout = '200ms'; SET default_transaction_isolation = %s", isolation)
    with raises("55P03"):
        db.execute("ALTER TABLE p DETACH PARTITION high CONCURRENTLY")
    reader.execute("COMMIT")
    db.execute("RESET ALL")
    db.sync()
    assert db.column("TABLE v") == [1]
    finish = "ALTER TABLE p DETACH PARTITION high FINALIZE"
    for step in ("INSERT INTO p VALUES (2); INSERT INTO high VALUES (12)", finish):
        db.execute(step)
        assert_matches_query(db, "v")
