"""A SQL function whose body is one query is kept as if written out, and means what its call means."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import both_modes, raises
from harness import Server, assert_matches_query, wait_until

TABLES = """
    CREATE TABLE port (id int PRIMARY KEY, gone int, name text, fee numeric); ALTER TABLE port DROP gone;
    CREATE TABLE boat (id int PRIMARY KEY, port int, tons int);
    INSERT INTO port VALUES (1, 'north', 1.26), (2, 'South', 2.5), (3, NULL, NULL), (4, 'east', 7);
    INSERT INTO boat VALUES (1, 1, 10), (2, 1, 20), (3, 2, 0), (4, NULL, 5), (5, 9, 5), (6, 3, NULL)"""
STEPS = [
    "UPDATE port SET name = 'west', fee = fee + 1 WHERE id = 1",
    "INSERT INTO boat VALUES (7, 2, 30), (8, NULL, 1), (9, 4, 2); INSERT INTO port VALUES (9, 'new', 0.44)",
    "DELETE FROM port WHERE id = 2; UPDATE boat SET port = 4, tons = 3 WHERE id = 1",
    "DELETE FROM boat WHERE id < 4",
]
ASYNC, IMMEDIATE, MANUAL = (f"kept.maintain = '{mode}'" for mode in ("async", "immediate", "manual"))


def function(head, body, traits=""):
    return f"CREATE OR REPLACE FUNCTION {head} LANGUAGE sql {traits} AS $$ {body} $$;"


NAME = function("name_of(p int) RETURNS text", "SELECT name FROM public.port WHERE id = p")
COUNT = "SELECT count(*) FROM public.boat WHERE port IS NOT DISTINCT FROM $1"
BOATS = function("boats(p int) RETURNS SETOF boat", "SELECT * FROM public.boat WHERE port = p ORDER BY tons DESC, id")
TONS = function("tons(p int) RETURNS SETOF int", "SELECT tons FROM public.boat WHERE port = p")
PORT = function("port_of(int) RETURNS port", "SELECT * FROM public.port WHERE id = $1")

WRITTEN_OUT = {
    "a lookup": (NAME, "SELECT id, name_of(port) FROM boat"),
    "a parsed body": ("""CREATE FUNCTION f(p int) RETURNS text BEGIN ATOMIC SELECT name FROM port WHERE id = p; END;
                         CREATE FUNCTION g(p int) RETURNS numeric RETURN (SELECT fee FROM port WHERE id = p) * p""",
                      "SELECT f(port), g(port) FROM boat"),
    "strict": (function("f(int) RETURNS int", COUNT, "STRICT") + function("g(int) RETURNS int", COUNT)
               + function("h(int, int) RETURNS int", "SELECT coalesce($1, 7)", "STRICT")
               + function("s(int) RETURNS SETOF int", "SELECT id FROM public.port", "STRICT"),
               "SELECT f(port), g(port), h(port, tons), s FROM boat LEFT JOIN s(port) ON true"),
    "the first row": (function("f(int) RETURNS int", "SELECT id FROM public.boat WHERE port = $1 ORDER BY id DESC")
                      + function("g(int) RETURNS int",
                                 "SELECT id FROM public.boat WHERE port = $1 ORDER BY id LIMIT 2 OFFSET 1")
                      + function("h(int) RETURNS int",
                                 "SELECT id FROM public.boat WHERE port = $1 UNION SELECT 3 ORDER BY 1"),
                      "SELECT f(id), g(id), h(id) FROM port"),
    "casts": (function("f(p numeric) RETURNS int", "SELECT fee FROM public.port WHERE id = p ORDER BY fee")
              + function("g(int8) RETURNS varchar", "SELECT id FROM public.port WHERE id = $1"),
              "SELECT f(port), g(port) FROM boat"),
    "defaults and names": (function("f(p int, extra int DEFAULT 2, VARIADIC rest int[] DEFAULT '{}') RETURNS numeric",
                                    "SELECT fee * extra + cardinality(rest) FROM public.port WHERE id = p")
                           + function("g(p int, q int) RETURNS int", "SELECT id - q FROM public.port WHERE id = p"),
                           "SELECT f(port) a, f(port, 3, 1, 1) b, g(q => tons, p => port) FROM boat"),
    "polymorphism": (function("f(p int, other anyelement) RETURNS anyelement",
                              "SELECT other FROM public.port WHERE id = p"),
                     "SELECT f(port, tons) a, f(port, 'x' || id) b, f(port, boat) c FROM boat"),
    "a collation": (function("f(t text) RETURNS int8", "SELECT count(*) FROM public.port WHERE lower(name) = lower(t)"),
                    """SELECT f(name COLLATE "POSIX"), COLLATION FOR (name COLLATE "POSIX") FROM port"""),
    "a path": (function("g(p int) RETURNS text", "SELECT name FROM port WHERE id = p")
               + function("f(p int) RETURNS text", "SELECT upper(g(p))", "SET search_path = public SET jit = off"),
               "SELECT f(port) FROM boat"),
    "a setting that is not pinned": (function("f(t text) RETURNS text", "SELECT quote_ident(t)",
                                              "SET quote_all_identifiers = on"), "SELECT f(name) FROM port"),
    "a condition": (function("at(b boat, p port) RETURNS bool", "SELECT b.port = p.id"),
                    "SELECT b.id, name FROM boat b JOIN port p ON at(b, p)"),
    "an operator": (NAME + "CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = name_of)", "SELECT ## port AS o FROM boat"),
    "nested calls": (NAME + function("next(int) RETURNS int", "SELECT id + 1 FROM public.port WHERE id = $1", "STRICT"),
                     "SELECT name_of(next(next(port))) FROM boat WHERE next(port) > 1"),
    "a guard": (function("f(t int) RETURNS int8", "SELECT count(*) FROM public.port WHERE id = 20 / t"),
                "SELECT CASE WHEN tons <> 0 THEN f(tons) END FROM boat"),
    "a view and a CTE": ("CREATE VIEW dear AS SELECT * FROM port WHERE fee > 2;" + function(
        "f(p int) RETURNS text", "WITH c AS (SELECT name FROM public.dear WHERE id = p) TABLE c"),
        "WITH c AS (TABLE boat) SELECT f(port), f((SELECT max(port) FROM c)) AS top FROM c"),
    "a row": (PORT, "SELECT port_of(port) AS whole, (port_of(port)).name, port_of(port) IS NULL AS lost FROM boat"),
    "a row in FROM": (PORT, "SELECT b.id AS boat, p.*, p AS whole FROM boat b, port_of(b.port) p"),
    "out arguments": (function("f(p int, OUT n int8, OUT most int)",
                               "SELECT count(*), max(tons) FROM public.boat WHERE port = p"),
                      "SELECT id, f.*, (f(id + 1)).n AS next FROM port, f(id)"),
    "a value in FROM": (NAME, "SELECT id, n FROM boat, name_of(port) n"),
    "a set": (BOATS, "SELECT p.name, b.* FROM port p LEFT JOIN boats(p.id) b ON b.tons > 2"),
    "a set's order": (BOATS, "SELECT p.id, array_agg(b.id) FROM port p, boats(p.id) b GROUP BY 1"),
    "ordinality": (BOATS, "SELECT p.id AS p, b.* FROM port p, boats(p.id) WITH ORDINALITY b"),
    "a definition list": (function("f() RETURNS SETOF record", "SELECT id, fee FROM public.port"),
                          "SELECT * FROM f() AS (id int8, fee numeric(5, 1))"),
    "a set in the select list": (TONS, "SELECT id, tons(id) + 1 AS t FROM port ORDER BY 1, 2 LIMIT 4"),
    "a set of rows in the select list": (BOATS, "SELECT name, (boats(id)).* FROM port"),
    "a set as an argument": (NAME, "SELECT id, name_of(generate_series(1, port % 4)) FROM boat"),
    "a group's key": (NAME, "SELECT name_of(port) || '!' AS n, sum(tons) FROM boat GROUP BY name_of(port)"),
    "an aggregate's argument": (NAME, "SELECT port, name_of(min(id)), max(name_of(id)) FROM boat GROUP BY 1"),
    "a grouped expression": (NAME, """SELECT name_of(id % 3 + tons % 2), count(*) FROM boat
                                      GROUP BY ROLLUP (id % 3 + tons % 2) HAVING name_of(id % 3 + tons % 2) <> 'x'
                                      OR count(*) > 2"""),
    "a window": (NAME, "SELECT id, name_of(rank() OVER (PARTITION BY port ORDER BY id)::int) FROM boat"),
}
CALLED = {
    "recursion": (function("f(p int) RETURNS numeric", "SELECT 0") + function(
        "f(p int) RETURNS numeric", "SELECT fee + coalesce(public.f(p + 1), 0) FROM public.port WHERE id = p"),
        "SELECT f(port) FROM boat"),
    "a time zone": (function("f(p int) RETURNS text", "SELECT to_timestamp(fee)::text FROM public.port WHERE id = p",
                             "SET timezone = 'Asia/Tokyo'"), "SELECT f(port) FROM boat"),
    "an argument in a grouping set": (function("f(p int, q int) RETURNS TABLE (a int, b int, n int8)",
                                               "SELECT p, q, count(*) FROM public.port GROUP BY ROLLUP (p)"),
                                      "SELECT id, f.* FROM boat, f(port, port)"),
    "the same written by hand": ("SELECT", """SELECT id, s.* FROM boat b,
                                 LATERAL (SELECT b.port, count(*) FROM port GROUP BY ROLLUP (b.port)) s"""),
    "sets side by side": (TONS, "SELECT tons(id), generate_series(1, 2) FROM port WHERE id = 3"),
}


def assert_kept(db, query, mode, strategy="incremental"):
    db.keep("v", query, mode)
    for step in ["SELECT", *STEPS]:
        db.execute(step)
        assert_matches_query(db, "v", query)
    assert db.value("SELECT kept.verify('v')") == 0
    assert db.status("v", "strategy") == strategy, db.value("SELECT kept.explain('v')")
    assert strategy == "recompute" or db.status("v", "recomputes") == 0


@both_modes
@pytest.mark.parametrize("case", WRITTEN_OUT)
def test_a_body_is_written_out(shared_db, case, mode):
    functions, query = WRITTEN_OUT[case]
    shared_db.execute(f"{TABLES}; {functions}")
    assert_kept(shared_db, query, mode)


@both_modes
@pytest.mark.parametrize("case", CALLED)
def test_a_call_that_must_stay_is_recomputed(shared_db, case, mode):
    functions, query = CALLED[case]
    shared_db.execute(f"{TABLES}; {functions}")
    assert_kept(shared_db, query, mode, "recompute")


def test_a_call_that_stays_reads_the_views_own_version(server, db):
    """A VOLATILE function would take a new snapshot, and see the write that it waits for."""
    gate = "CREATE FUNCTION gate() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN " \
           "PERFORM pg_advisory_xact_lock_shared(1); RETURN 0; END $$;"
    db.execute(f"{TABLES}; {gate} {CALLED['recursion'][0]}")
    db.keep("v", "SELECT fee, f(id + gate()) AS onwards FROM port WHERE id = 4")
    db.execute("CALL kept.pause('v'); SELECT pg_advisory_lock(1)")
    refresher = server.connect()
    blockers = f"SELECT pg_blocking_pids({refresher.pid})"
    with ThreadPoolExecutor() as pool:
        refresh = pool.submit(refresher.execute, "REFRESH MATERIALIZED VIEW v")
        try:
            wait_until(lambda: db.pid in db.value(blockers), "the refresh to reach the gate")
            db.execute("UPDATE port SET fee = 8")
        finally:
            db.execute("SELECT pg_advisory_unlock(1)")
        refresh.result()
    assert db.execute("TABLE v") == [(7, 7)]


def test_a_body_may_use_the_time(shared_db):
    shared_db.execute(TABLES + ";" + function("due(t int) RETURNS bool", "SELECT date '2000-01-01' + t * 999 < 'today'")
                      + function("age_of(t int) RETURNS interval", "SELECT now() - to_timestamp(t)"))
    with raises("0A000", "cannot be immediate and read the current time"):
        shared_db.keep("v", "SELECT due(tons) FROM boat", IMMEDIATE)
    with raises("0A000", r'stands in function public.age_of\(integer\), used by column "old"'):
        shared_db.keep("v", "SELECT id, age_of(tons) AS old FROM boat")
    assert_kept(shared_db, "SELECT id FROM boat WHERE due(tons)", ASYNC)


@both_modes
def test_keys_are_confirmed_through_a_body(shared_db, mode):
    db = shared_db
    db.execute(f"{TABLES}; {BOATS}")
    db.keep("v", "SELECT id, tons FROM boats(1)", f"{mode}, kept.schema = 'id int PRIMARY KEY, tons int'")
    db.execute(function("boats(p int) RETURNS SETOF boat", "SELECT b.* FROM public.boat b, public.port"))
    assert_matches_query(db, "v")
    assert db.value("SELECT status FROM kept.keys WHERE matview = 'v'::regclass") == "unconfirmed"


@both_modes
def test_ddl_on_a_body_and_its_tables_is_followed(shared_db, mode):
    db = shared_db
    outer = function("f(p int) RETURNS text", "SELECT g(p) || fee FROM port WHERE id = p",
                     "SET search_path = a, public")
    db.execute(f"""{TABLES}; DROP SCHEMA IF EXISTS a CASCADE; CREATE SCHEMA a; CREATE TABLE alias AS TABLE port;
                   {function("g(p int) RETURNS text", "SELECT name FROM public.port WHERE id = p")} {outer}""")
    query = "SELECT id, f(port) FROM boat"
    db.keep("v", query, mode)
    for step in (
        function("g(p int) RETURNS text", "SELECT max(name) FROM public.alias WHERE id = p"),
        "UPDATE alias SET name = 'other'",
        "ALTER TABLE port ALTER fee TYPE numeric USING fee + 1",
        "CREATE TABLE a.port (LIKE port INCLUDING ALL)",
        "INSERT INTO a.port VALUES (1, 'own', 3)",
        "TRUNCATE alias",
    ):
        db.execute(step)
        assert_matches_query(db, "v", query)
    for statement in ("DROP TABLE alias", "DROP TABLE a.port", "DROP FUNCTION g"):
        with raises("2BP01", "materialized view v depends on"):
            db.execute(statement)
    with raises("0A000", "would make .* impossible"):
        db.execute(function("g(p int) RETURNS text", "SELECT random()::text"))
    with raises("0A000", "would make .* impossible"):
        db.execute(function("g(p int) RETURNS text", "SELECT max(f) FROM public.v"))
    db.execute(function("g(p int) RETURNS text", "SELECT 'x'") + "DROP TABLE alias, public.port CASCADE")
    assert_matches_query(db, "v", query)
    db.execute("ALTER MATERIALIZED VIEW v SET (kept.maintain = 'manual'); DROP TABLE a.port")


@both_modes
def test_a_whole_row_has_the_fields_that_its_type_gains(shared_db, mode):
    query = "SELECT b.tons, to_jsonb(b) FROM port p, boats(p.id) b"
    shared_db.execute(f"{TABLES}; {BOATS}")
    shared_db.keep("v", query, mode)
    for step in ("ALTER TABLE boat ADD crew int DEFAULT 1, ADD flag text DEFAULT 'x'", "ALTER TABLE boat DROP crew",
                 "UPDATE boat SET flag = 'y' WHERE id = 1"):
        shared_db.execute(step)
        assert_matches_query(shared_db, "v", query)


@both_modes
@pytest.mark.parametrize("schema, written", [("late", "late"), ("postgres", '"$user"')])
def test_a_schema_of_the_path_may_come_later(shared_db, mode, schema, written):
    db, query = shared_db, "SELECT f(port) FROM boat"
    db.execute(TABLES + ";" + function("f(p int) RETURNS text", "SELECT name FROM port WHERE id = p",
                                       f"SET search_path = {written}, public"))
    db.keep("v", query, mode)
    db.sync()
    db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.port AS SELECT 1 AS id, 'own' AS name")
    db.sync()
    rows = db.column("SELECT DISTINCT f FROM v WHERE f IS NOT NULL")
    db.execute(f"DROP SCHEMA {schema} CASCADE")
    assert rows == ["own"]


def test_a_table_can_be_swapped_for_another_of_its_name(shared_db):
    db = shared_db
    db.execute(f"{TABLES}; {NAME}")
    db.keep("v", "SELECT name_of(port) FROM boat")
    db.execute("""CREATE TABLE new AS SELECT 1 AS id, 'new' AS name; ALTER TABLE port RENAME TO old;
                  ALTER TABLE new RENAME TO port; DROP TABLE old CASCADE""")
    assert_matches_query(db, "v")
    db.execute("ALTER TABLE port RENAME TO old")
    wait_until(lambda: db.status("v") == "error", "the error")
    db.execute("ALTER TABLE old RENAME TO port; UPDATE port SET name = 'back'")
    wait_until(lambda: db.status("v") == "ready", "the recovery")
    assert_matches_query(db, "v")


def test_a_writers_temporary_table_hides_no_source(shared_db):
    db = shared_db
    db.execute(TABLES + ";" + WRITTEN_OUT["a path"][0])
    db.keep("v", "SELECT f(port) FROM boat WHERE id = 7", IMMEDIATE)
    db.execute("CREATE TEMP TABLE port AS SELECT 1 AS id, 'own' AS name; INSERT INTO boat VALUES (7, 1, 1)")
    assert db.column("TABLE v") == ["NORTH"]


def test_rights(server, db):
    secret = function("secret(p int) RETURNS SETOF text", "SELECT name FROM public.port WHERE id = p",
                      "SECURITY DEFINER")
    db.execute(f"""{TABLES}; {NAME} {secret} CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN;
                   GRANT CREATE ON SCHEMA public TO ann; GRANT ALL ON boat TO ann;
                   {function("shown(p int) RETURNS text", "SELECT public.name_of(p)", "SECURITY DEFINER")}""")
    ann, bob = server.connect(user="ann"), server.connect(user="bob")
    with raises("42501", "table port"):
        ann.keep("v", "SELECT name_of(port) FROM boat")
    db.execute("REVOKE ALL ON FUNCTION name_of, shown FROM PUBLIC")
    with raises("42501", "function shown"):
        ann.keep("v", "SELECT shown(port) FROM boat")
    db.execute("GRANT ALL ON FUNCTION shown TO ann")

    # No boat is ever in port 4 before this view has gone.
    ann.execute("""CREATE FUNCTION told(t text) RETURNS bool IMMUTABLE COST 0.001 LANGUAGE plpgsql AS $$
                   BEGIN ASSERT t IS DISTINCT FROM 'east'; RETURN true; END $$""")
    ann.keep("v", "SELECT s FROM boat, secret(port) s WHERE told(s)", "kept.require_incremental")
    db.sync()  # a write from before the worker has its slot would cost a recompute
    db.execute("UPDATE port SET fee = 1, name = lower(name)")
    assert_matches_query(ann, "v")
    assert ann.status("v", "recomputes") == 0
    ann.execute("DROP MATERIALIZED VIEW v")

    ann.keep("v", "SELECT id, shown(port) FROM boat", "kept.require_incremental")
    db.keep("w", "SELECT name_of(port) FROM boat", "kept.security_invoker")
    db.execute(STEPS[0])
    assert_matches_query(ann, "v")
    db.execute("GRANT SELECT ON w, boat TO bob")
    for lacking, grant in (("function name_of", "ALL ON FUNCTION name_of"), ("table port", "SELECT ON port")):
        with raises("42501", lacking):
            bob.execute("TABLE w")
        db.execute(f"GRANT {grant} TO bob")
    assert_matches_query(bob, "w")
    db.execute("REVOKE ALL ON FUNCTION shown FROM ann")
    wait_until(lambda: db.status("v") == "error", "the error")


@pytest.mark.once
def test_a_row_that_no_call_reaches_is_shown_to_no_client(server, db):
    hidden = function("f(p int) RETURNS int", "SELECT max(id) FROM public.secret WHERE id = p AND s::int > 0",
                      "SECURITY DEFINER")
    db.execute(f"""{TABLES}; CREATE TABLE secret AS SELECT 77 AS id, 'hidden' AS s; {hidden} CREATE ROLE ann LOGIN;
                   GRANT CREATE ON SCHEMA public TO ann; GRANT ALL ON boat TO ann; GRANT TRIGGER ON secret TO ann""")
    ann = server.connect(user="ann")
    ann.execute("SET client_min_messages = log")
    ann.keep("v", "SELECT f(id) FROM boat", IMMEDIATE)
    assert '"hidden"' in server.log()
    assert "hidden" not in str([ann.notices, ann.execute("TABLE kept.views"), ann.execute("SELECT kept.doctor()")])


def test_dumps_and_upgrades_make_a_view_after_what_its_bodies_name(server, db):
    db.execute(f"{TABLES}; {NAME}")
    db.keep("z", "SELECT id, name FROM port", IMMEDIATE)
    db.execute(function("f(p int) RETURNS text", "SELECT public.name_of(p) || name FROM public.z WHERE id = p"))
    db.keep("a", "SELECT f(1)", IMMEDIATE)
    db.keep("b", "SELECT f(1)")
    db.sync()
    server.execute("CREATE DATABASE copy")
    server.psql(server.run("pg_dump"), dbname="copy")

    def assert_follows(session):
        with raises("2BP01"):
            session.execute("DROP FUNCTION name_of")
        session.execute(STEPS[0])
        session.sync()
        assert session.column("TABLE a UNION ALL TABLE b") == ["westwest"] * 2

    assert_follows(server.connect("copy"))
    server.execute("DROP DATABASE copy WITH (FORCE)")
    server.stop()
    with Server() as new:
        new.upgrade_from(server)
        assert_follows(new.start().connect())


def plpgsql(body, declared=""):
    return f"CREATE FUNCTION f(x int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ {declared} BEGIN {body}; END $$"


HELPER = "CREATE FUNCTION helper(int) RETURNS int IMMUTABLE RETURN $1 + 1;"
UNQUALIFIED = {
    "a table": ("42P01", function("f(x int) RETURNS int", "SELECT max(id) FROM port")),
    "a function": ("42883", HELPER + plpgsql("RETURN helper(x)")),
    "beside a record": ("42883", HELPER + plpgsql("SELECT x AS y INTO r; RETURN helper(r.y)", "DECLARE r record;")),
    "a variable's type": ("42704", "CREATE DOMAIN size AS int;" + plpgsql("s := x; RETURN s", "DECLARE s size;")),
    "a column's type": ("42P01", plpgsql("s := x; RETURN s", "DECLARE s port.id%TYPE;")),
    "a domain's check": ("42883", HELPER + function("g(int) RETURNS bool", "SELECT helper($1) > 0", "IMMUTABLE")
                         + "CREATE DOMAIN size AS int CHECK (g(VALUE));"
                         + "CREATE FUNCTION f(x int) RETURNS int RETURN x::size"),
    "two functions down": ("42883", HELPER + function("g(int) RETURNS int", "SELECT helper($1)", "IMMUTABLE")
                           + "CREATE FUNCTION f(x int) RETURNS int RETURN g(x)"),
    "a namesake": ("42725", "CREATE EXTENSION citext;" + function(
        "g(a citext, b citext) RETURNS bool", "SELECT a = b", "IMMUTABLE")
        + "CREATE FUNCTION f(x int) RETURNS int RETURN g('a', 'A')::int + x"),
}


@pytest.mark.parametrize("mode", [ASYNC, MANUAL])
@pytest.mark.parametrize("case", UNQUALIFIED)
def test_a_name_with_no_schema_is_found_at_creation(shared_db, case, mode):
    db, (code, functions) = shared_db, UNQUALIFIED[case]
    db.execute(f"{TABLES}; TRUNCATE boat; {functions}")
    with raises(code, 'without its schema.* stands in column "n"') as caught:
        db.keep("v", "SELECT f(id) AS n FROM boat", mode)
    db.execute(re.fullmatch("Run (ALTER FUNCTION .*)", caught.value.diag.message_hint)[1])
    db.keep("v", "SELECT f(id) AS n FROM boat", mode)
    db.execute("INSERT INTO boat VALUES (1)")
    if mode == MANUAL:
        db.execute("REFRESH MATERIALIZED VIEW v")
    assert_matches_query(db, "v")


@pytest.mark.parametrize("mode", [ASYNC, IMMEDIATE, MANUAL])
def test_a_replaced_function_may_not_find_a_namesake(shared_db, mode):
    db, same = shared_db, ("f(a citext) RETURNS bool", "SELECT a = 'SOUTH'")
    db.execute(f"{TABLES}; CREATE EXTENSION citext; {function(*same, 'SET search_path = public')}")
    db.keep("v", "SELECT f(name::citext) FROM port", mode)
    for statement in (function(*same), "ALTER FUNCTION f RESET ALL"):
        with raises("42725", '(?s)in place of public.citext_eq.*view "v".*SET search_path clause'):
            db.execute(statement)
    db.execute(function(*same, "STRICT SET search_path = public"))
    assert_matches_query(db, "v")


def test_a_name_that_only_a_call_shows_gets_the_hint_then(shared_db):
    db = shared_db
    body = plpgsql("SELECT x AS y INTO r; RETURN abs(r.y::text)", "DECLARE r record;")
    db.execute(f"{TABLES}; TRUNCATE boat; CREATE FUNCTION abs(text) RETURNS int IMMUTABLE RETURN 1; {body}")
    db.keep("v", "SELECT f(id) FROM boat", IMMEDIATE)
    with raises("42883") as caught:
        db.execute("INSERT INTO boat VALUES (1)")
    db.execute(re.search("ALTER FUNCTION .*", caught.value.diag.message_hint)[0])
    db.execute("INSERT INTO boat VALUES (1)")
    assert db.column("TABLE v") == [1]


PLACES = {
    "SELECT id, random() AS luck FROM boat": 'column "luck"',
    "SELECT id FROM boat WHERE xmin::text > ''": "the WHERE clause",
    "SELECT id, luck + 1 AS more FROM lucky": 'column "luck" of view "lucky", used by column "more"',
    "SELECT sum(luck) AS s FROM lucky GROUP BY id": 'column "luck" of view "lucky", used by column "s"',
    "SELECT round(random()) AS k FROM boat GROUP BY 1": 'column "k"',
    "SELECT id, who(id) AS w FROM boat": r'function public.who\(integer\), used by column "w"',
    "SELECT id, lately(id) AS n FROM boat": r'function public.lately\(integer\), used by column "n"',
    "SELECT (tableoid::regclass, id)::text AS label FROM boat": 'column "label"',
    "SELECT d AS throw FROM dice() d": r'function public.dice\(\), used by column "throw"',
}


@pytest.mark.parametrize("query", PLACES)
def test_a_refusal_says_where_the_construct_stands(shared_db, query):
    shared_db.execute(f"""{TABLES}; CREATE VIEW lucky AS SELECT id, random() AS luck FROM boat;
                          CREATE UNLOGGED TABLE visit (id int);"""
                      + function("who(int) RETURNS text", "SELECT session_user")
                      + function("lately(int) RETURNS int8", "SELECT count(*) FROM public.visit WHERE id = $1")
                      + function("dice() RETURNS SETOF float8", "SELECT random() FROM public.boat"))
    with raises("0A000", rf"It stands in {PLACES[query]}\."):
        shared_db.keep("v", query)


def test_the_hint_for_an_unmarked_function_in_another_language_mends_it(shared_db):
    shared_db.execute(f"{TABLES}; {plpgsql('RETURN x').replace('IMMUTABLE', '')}")
    with raises("0A000", "you then vouch") as caught:
        shared_db.keep("v", "SELECT f(id) FROM boat")
    shared_db.execute(re.search("ALTER FUNCTION .*?;", caught.value.diag.message_hint)[0])
    assert_kept(shared_db, "SELECT f(id) FROM boat", ASYNC)
