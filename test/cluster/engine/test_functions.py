"""A function's mark is not believed: what its body reads is followed, or is refused by name."""

import pytest

from faults import both_modes, raises
from harness import assert_matches_query, wait_until

TABLES = """CREATE TABLE rate (r int); INSERT INTO rate VALUES (2);
            CREATE TABLE t (id int PRIMARY KEY, x int); INSERT INTO t VALUES (1, 10)"""
HEAD = "CREATE FUNCTION f(x int) RETURNS int IMMUTABLE"
READ = "(SELECT r FROM public.rate)"
IMMEDIATE = "kept.maintain = 'immediate'"


def plpgsql(body, declared="r int"):
    return f"{HEAD} LANGUAGE plpgsql AS $$ DECLARE {declared}; BEGIN {body}; END $$"


READERS = {
    "a return": plpgsql(f"RETURN x * {READ}", "unused int"),
    "select into": plpgsql("SELECT rate.r INTO n FROM public.rate; RETURN x * n", "n int"),
    "a default": plpgsql("RETURN x * n", f"n int := {READ}"),
    "a loop": plpgsql("FOR n IN TABLE public.rate LOOP RETURN x * n; END LOOP", "n int"),
    "a cursor": plpgsql("OPEN c; FETCH c INTO n; CLOSE c; RETURN x * n", "n int; c CURSOR FOR TABLE public.rate"),
    "a handler": plpgsql(f"RETURN 1 / (x - x); EXCEPTION WHEN OTHERS THEN RETURN x * {READ}", "n int"),
    "found": plpgsql("PERFORM FROM public.rate WHERE r = 2; RETURN FOUND::int", "n int"),
    "a literal statement": plpgsql("EXECUTE 'TABLE public.rate' INTO n; RETURN x * n", "n int"),
    "two statements": f"{HEAD} LANGUAGE sql SET search_path = public AS 'SELECT 1; SELECT x * r FROM rate'",
    "a stable mark": plpgsql(f"RETURN x * {READ}", "unused int").replace("IMMUTABLE", "STABLE"),
    "a volatile helper": "CREATE FUNCTION g() RETURNS int LANGUAGE sql AS 'TABLE public.rate';"
    + plpgsql("RETURN x * public.g()"),
    "the caller's search path": f"""CREATE FUNCTION g() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1; TABLE rate';
                                    {HEAD} LANGUAGE sql SET search_path = public AS 'SELECT x * g()'""",
    "an operator": f"""CREATE FUNCTION g(x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT x * {READ}';
                       CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = g); {plpgsql("RETURN OPERATOR(public.##) x")}""",
    "a view": "CREATE VIEW rates AS TABLE rate;" + plpgsql("RETURN x * (TABLE public.rates)"),
    "a constant call": f"""CREATE FUNCTION g() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN {READ}; END';
                           CREATE FUNCTION f(x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT x * public.g()'""",
}
CLOCK = "It reads the current time"
REFUSED = {
    "a computed statement": ("statement with EXECUTE", plpgsql("EXECUTE 'TABLE ' || 'public.rate' INTO r; RETURN r")),
    "now": (CLOCK, plpgsql("RETURN extract(second FROM now())")),
    "a keyword": (CLOCK, plpgsql("RETURN current_date - date '2000-01-01'")),
    "a time word": (CLOCK, plpgsql("RETURN 'today'::date - date '2000-01-01'")),
    "a time word as a default": (CLOCK, plpgsql("RETURN extract(second FROM d)", "d timestamptz := 'now'")),
    "a time word as an operand": (CLOCK, plpgsql("RETURN extract(second FROM 'now' - to_timestamp(x))")),
    "a default argument": (CLOCK, """CREATE FUNCTION g(at timestamptz DEFAULT now()) RETURNS int IMMUTABLE
                           RETURN extract(second FROM at AT TIME ZONE 'UTC');""" + plpgsql("RETURN public.g()")),
    "random": ("function random", f"{HEAD} LANGUAGE sql AS 'SELECT (random() * x)::int'"),
    "a sample": ("TABLESAMPLE", plpgsql("RETURN count(*) FROM public.rate TABLESAMPLE system (50)")),
    "an aggregate": ("function random", """CREATE FUNCTION g(int, int) RETURNS int LANGUAGE sql AS 'SELECT random()';
                     CREATE AGGREGATE a(int) (SFUNC = g, STYPE = int);""" + plpgsql("RETURN public.a(x)")),
    "a setting": ("function current_setting", plpgsql("RETURN current_setting('app.rate')")),
    "found": ("function current_setting", plpgsql("PERFORM WHERE current_setting('app.on') = '1'; RETURN FOUND::int")),
    "a name": ("regclass", plpgsql("RETURN length(x::regclass::text)")),
    "the catalog": ('system table "pg_class"', plpgsql("RETURN count(*) FROM pg_class")),
    "a stored view": ("is a materialized view",
                      "CREATE MATERIALIZED VIEW rates AS TABLE rate;" + plpgsql("RETURN (TABLE public.rates)")),
    "within a view": ("function random",
                      "CREATE VIEW rates AS SELECT random();" + plpgsql("RETURN (TABLE public.rates)")),
    "no feed": ('unlogged table "rate"', "ALTER TABLE rate SET UNLOGGED;" + plpgsql("RETURN (TABLE public.rate)")),
    "a write": ("is no query",
                plpgsql("WITH gone AS (DELETE FROM public.rate) SELECT u.y INTO u; RETURN 1", "u record")),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_table_that_a_function_reads_is_a_source(shared_db, reader):
    db = shared_db
    db.execute(f"{TABLES}; {READERS[reader]}")
    db.keep("v", "SELECT sum(f(x)) FROM t")
    assert db.status("v", "strategy") == "recompute"
    for step in ("UPDATE rate SET r = 3", "DELETE FROM t; INSERT INTO t VALUES (2, 1)", "UPDATE rate SET r = 2"):
        db.execute(step)
        assert_matches_query(db, "v")

    db.execute("TRUNCATE t")
    with raises("0A000", '(?s)with function (public.)?[fg].*It reads "rate"'):
        db.keep("w", "SELECT f(x) FROM t", IMMEDIATE)
    with raises("0A000", "cannot be kept incrementally with function"):
        db.keep("w", "SELECT f(x) FROM t", "kept.require_incremental")


@both_modes
def test_a_view_that_a_function_reads_can_be_replaced(shared_db, mode):
    db = shared_db
    db.execute(f"""{TABLES}; CREATE VIEW inner_rates AS SELECT 5 AS r; CREATE VIEW rates AS TABLE inner_rates;
                   {plpgsql("RETURN x * (TABLE public.rates)")}""")
    db.keep("v", "SELECT f(x) FROM t", mode)
    for step in ("CREATE OR REPLACE VIEW inner_rates AS SELECT 6 AS r",
                 "CREATE OR REPLACE VIEW rates AS SELECT 7 AS r"):
        db.execute(step)
        assert_matches_query(db, "v")


@pytest.mark.once
def test_a_function_reads_a_view_with_that_views_rights(server, db):
    db.execute(f"""{TABLES}; CREATE ROLE ann LOGIN; GRANT CREATE ON SCHEMA public TO ann; GRANT ALL ON t TO ann;
                   CREATE VIEW rates AS TABLE rate; {plpgsql("RETURN x * (TABLE public.rates)")}""")
    ann = server.connect(user="ann")
    with raises("42501", "rates"):
        ann.keep("v", "SELECT f(x) FROM t")
    db.execute("GRANT SELECT ON rates TO ann")
    ann.keep("v", "SELECT f(x) FROM t")
    db.execute("UPDATE rate SET r = 3")
    assert_matches_query(ann, "v")
    db.execute("ALTER VIEW rates SET (security_invoker)")
    wait_until(lambda: db.status("v") == "error", "the error")


@pytest.mark.parametrize("cause, functions", REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_followed_is_refused_before_any_row_shows_it(shared_db, cause, functions):
    shared_db.execute(f"{TABLES}; TRUNCATE t; {functions}")
    with raises("0A000", rf"(?s)with function public\..*{cause}"):
        shared_db.keep("v", "SELECT f(x) FROM t")


@both_modes
def test_a_body_that_only_computes_stays_incremental(shared_db, mode):
    body = """RAISE DEBUG '%', clock_timestamp(); EXECUTE 'SELECT $1 + 1' INTO rate USING x;
              RETURN rate + extract(year FROM t) + (WITH c AS (SELECT 1) TABLE c)"""
    shared_db.execute(f"""{TABLES}; {plpgsql(body, "rate int; t date := '2020-01-01'")}""")
    shared_db.keep("v", "SELECT f(x) FROM t", f"{mode}, kept.require_incremental")
    assert_matches_query(shared_db, "v")


ACCEPTED = {
    "a time word as a label": plpgsql("RETURN (label = 'tomorrow')::int + (d - d)",
                                      "label text := x::text; d date := '2020-01-01'"),
    "a test of a type": plpgsql("RETURN (pg_typeof(x) = 'integer'::regtype)::int"),
    "an assertion's message": plpgsql("ASSERT x > 0, 'at ' || now(); RETURN x"),
    "an overload that is not called": """CREATE FUNCTION g(int) RETURNS int IMMUTABLE RETURN 1;
        CREATE FUNCTION g(text) RETURNS int LANGUAGE sql AS 'SELECT (random() * 9)::int';"""
    + plpgsql("RETURN public.g(x)"),
    "a table with a CTE's name": f"""CREATE UNLOGGED TABLE c ();
        {HEAD} LANGUAGE sql SET search_path = public AS 'WITH c AS (SELECT x) TABLE c'""",
}


@pytest.mark.parametrize("body", ACCEPTED)
def test_a_body_is_judged_by_what_its_names_resolve_to(shared_db, body):
    shared_db.execute(f"{TABLES}; {ACCEPTED[body]}")
    shared_db.keep("v", "SELECT f(x) FROM t", "kept.require_incremental")
    assert_matches_query(shared_db, "v")


def test_a_setting_of_a_function_names_what_it_rests_on(shared_db):
    db = shared_db
    db.execute(f"""{TABLES}; CREATE TEXT SEARCH CONFIGURATION own (COPY = english);
        CREATE FUNCTION f(x int) RETURNS text IMMUTABLE LANGUAGE sql SET default_text_search_config = 'public.own'
            AS $$ SELECT to_tsvector('running ' || x)::text $$""")
    db.keep("v", "SELECT f(x) FROM t")
    db.execute("ALTER TEXT SEARCH CONFIGURATION own ALTER MAPPING FOR asciiword WITH simple")
    assert_matches_query(db, "v")


def test_the_name_that_pg_typeof_gives_is_followed(shared_db):
    db = shared_db
    db.execute("""CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (m mood); INSERT INTO t VALUES ('ok');
        CREATE FUNCTION f(m mood) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN pg_typeof(m); END'""")
    db.keep("v", "SELECT f(m) FROM t")
    db.execute("ALTER TYPE mood RENAME TO humour")
    db.sync()
    assert db.column("TABLE v") == ["public.humour"]


TIME_READERS = {
    "j jsonb": ("j", "(j ->> 'at')::timestamptz"),
    "r public.t": ("t", "r.s::timestamptz"),
    "s text": ("s", "timestamptz(s)"),
}


@pytest.mark.parametrize("argument", TIME_READERS)
def test_a_stored_time_word_is_found_in_any_argument(shared_db, argument):
    passed, value = TIME_READERS[argument]
    shared_db.execute(f"""CREATE TABLE t (s text, j jsonb); CREATE FUNCTION f({argument}) RETURNS timestamptz IMMUTABLE
                          LANGUAGE plpgsql AS $$ BEGIN RETURN {value}; END $$""")
    shared_db.keep("v", f"SELECT f({passed}) FROM t")
    shared_db.execute("""INSERT INTO t VALUES ('2020-01-01', '{"at": "2020-01-01"}')""")
    assert_matches_query(shared_db, "v")
    shared_db.execute("""INSERT INTO t VALUES ('now', '{"at": "now"}')""")
    wait_until(lambda: shared_db.status("v") == "error", "the error")


def test_a_cast_to_json_is_a_call(shared_db):
    shared_db.execute("""CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (m mood);
        CREATE FUNCTION g(mood) RETURNS json STABLE RETURN to_json(current_setting('app.rate'));
        CREATE CAST (mood AS json) WITH FUNCTION g""")
    with raises("0A000", "current_setting"):
        shared_db.keep("v", "SELECT to_jsonb(m) FROM t")


def test_ddl_on_the_table_is_followed(shared_db):
    db = shared_db
    db.execute(f"{TABLES}; {READERS['a return']}")
    db.keep("v", "SELECT f(x) FROM t")
    swap = "CREATE TABLE new AS SELECT 7 AS r; ALTER TABLE rate RENAME TO old; ALTER TABLE new RENAME TO rate"
    for step in ("ALTER TABLE rate ALTER r TYPE int USING r + 1", swap, "UPDATE rate SET r = 8", "TRUNCATE rate"):
        db.execute(step)
        assert_matches_query(db, "v")
    with raises("0A000", "unlogged"):
        db.execute("ALTER TABLE rate SET UNLOGGED")
    db.execute("DROP TABLE rate")
    wait_until(lambda: db.status("v") == "error", "the error")
    db.execute("CREATE TABLE rate AS SELECT 9 AS r")
    wait_until(lambda: db.status("v") == "ready", "the recovery")
    assert db.column("TABLE v") == [90]


@both_modes
@pytest.mark.parametrize("handler", ["", "; EXCEPTION WHEN OTHERS THEN RETURN 0"])
def test_a_read_that_no_body_shows_is_refused_when_it_happens(shared_db, mode, handler):
    body = plpgsql("SELECT x AS y INTO r; RETURN ROW(r.y)::public.wrapped::int" + handler, "r record")
    shared_db.execute(f"""{TABLES}; CREATE TYPE wrapped AS (x int);
        CREATE FUNCTION g(wrapped) RETURNS int IMMUTABLE LANGUAGE sql AS 'TABLE public.rate';
        CREATE CAST (wrapped AS int) WITH FUNCTION g; {body}""")
    with raises("0A000", 'function that reads "rate"'):
        shared_db.keep("v", "SELECT f(x) FROM t", mode)


def test_a_manual_view_cannot_tell_that_it_is_fresh(shared_db):
    shared_db.execute(f"{TABLES}; {READERS['a return']}")
    shared_db.keep("v", "SELECT f(x) FROM t", "kept.maintain = 'manual'")
    shared_db.execute("UPDATE rate SET r = 3")
    shared_db.execute("CALL kept.refresh_stale('v')")
    assert shared_db.column("TABLE v") == [30]


def test_a_reader_needs_rights_to_what_a_function_reads(server, db):
    db.execute(f"{TABLES}; {READERS['a return']}; CREATE ROLE bob LOGIN")
    db.keep("v", "SELECT f(x) FROM t", "kept.security_invoker")
    db.execute("GRANT SELECT ON t, v TO bob")
    bob = server.connect(user="bob")
    with raises("42501", 'reads "rate"'):
        bob.execute("TABLE v")
    db.execute("GRANT SELECT ON rate TO bob")
    assert bob.column("TABLE v") == [20]
