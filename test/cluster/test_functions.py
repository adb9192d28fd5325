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
    "a search path": f"{HEAD} LANGUAGE sql SET search_path = public AS 'SELECT x * r FROM rate'",
    "a parsed body": f"{HEAD} RETURN x * {READ}",
    "the caller's search path": f"""CREATE FUNCTION g() RETURNS int STABLE LANGUAGE sql AS 'TABLE rate';
                                    {HEAD} LANGUAGE sql SET search_path = public AS 'SELECT x * g()'""",
    "an operator": f"""CREATE FUNCTION g(x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT x * {READ}';
                       CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = g); {plpgsql("RETURN OPERATOR(public.##) x")}""",
    "a constant call": f"""CREATE FUNCTION g() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN {READ}; END';
                           CREATE FUNCTION f(x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT x * public.g()'""",
}
REFUSED = {
    "computed statement with EXECUTE": plpgsql("EXECUTE 'TABLE ' || 'public.rate' INTO r; RETURN r"),
    "uses function now": plpgsql("RETURN extract(second FROM now())"),
    "reads the current time": plpgsql("RETURN current_date - date '2000-01-01'"),
    "It reads the current time": plpgsql("RETURN 'today'::date - date '2000-01-01'"),
    "uses function random": f"{HEAD} LANGUAGE sql AS 'SELECT (random() * x)::int'",
    "uses function current_setting": plpgsql("RETURN current_setting('app.rate')"),
    "type regclass": plpgsql("RETURN length(x::regclass::text)"),
    'system table "pg_class"': plpgsql("RETURN count(*) FROM pg_class"),
    "which is a view": "CREATE VIEW rates AS TABLE rate;" + plpgsql("RETURN (TABLE public.rates)"),
    'unlogged table "rate"': "ALTER TABLE rate SET UNLOGGED;" + plpgsql("RETURN (TABLE public.rate)"),
    "is VOLATILE": "CREATE FUNCTION g() RETURNS int LANGUAGE sql AS 'TABLE public.rate';"
    + plpgsql("RETURN public.g()"),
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


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_followed_is_refused_before_any_row_shows_it(shared_db, cause):
    shared_db.execute(f"{TABLES}; TRUNCATE t; {REFUSED[cause]}")
    with raises("0A000", rf"(?s)with function public\..*{cause}"):
        shared_db.keep("v", "SELECT f(x) FROM t")


@both_modes
def test_a_body_that_only_computes_stays_incremental(shared_db, mode):
    body = """RAISE DEBUG '%', clock_timestamp(); EXECUTE 'SELECT $1 + 1' INTO rate USING x;
              RETURN rate + extract(year FROM t) + (WITH c AS (SELECT 1) TABLE c)"""
    shared_db.execute(f"""{TABLES}; {plpgsql(body, "rate int; t date := '2020-01-01'")}""")
    shared_db.keep("v", "SELECT f(x) FROM t", f"{mode}, kept.require_incremental")
    assert_matches_query(shared_db, "v")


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
    shared_db.execute(f"""{TABLES}; CREATE TYPE wrapped AS (x int);
        CREATE FUNCTION g(wrapped) RETURNS int IMMUTABLE LANGUAGE sql AS 'TABLE public.rate';
        CREATE CAST (wrapped AS int) WITH FUNCTION g; {plpgsql("RETURN ROW(x)::public.wrapped::int" + handler)}""")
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
