"""A sink's final rows, and the key that it takes when none is given."""

import pytest

from faults import both_modes, raises
from harness import wait_until

EVENTS = """CREATE TABLE events (day date NOT NULL, n int) PARTITION BY RANGE (day);
            CREATE TABLE old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2001-01-01');
            CREATE TABLE new PARTITION OF events DEFAULT;
            INSERT INTO events VALUES ('2000-01-01', 1), ('2000-01-02', 2), ('2999-01-01', 3), ('2999-01-02', 4)"""
DAILY = "SELECT day, sum(n) AS total FROM events GROUP BY day"
SINK = "CALL kept.create_sink('s', 'v', 'out', final => %s)"
PAST = "day < current_date - 35"


def await_totals(db, totals):
    db.sync()
    wait_until(lambda: db.column("SELECT total FROM out ORDER BY day") == totals, f"totals {totals}")
    db.await_sink("ready")


def make_target(server, db, foreign, columns):
    if not foreign:
        return db.execute(f"CREATE TABLE out ({columns})")
    db.execute(f"CREATE TABLE stored ({columns})")
    db.execute(
        """CREATE EXTENSION postgres_fdw;
           CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %s, port '5432', dbname 'postgres');
           CREATE USER MAPPING FOR postgres SERVER here OPTIONS (user 'postgres');
           CREATE FOREIGN TABLE out (day date, total int8) SERVER here OPTIONS (table_name 'stored')""",
        str(server.folder),
    )


@both_modes
@pytest.mark.parametrize("foreign", [False, True])
def test_a_rollup_outlives_its_partitions(module_server, shared_db, mode, foreign):
    db = shared_db
    db.execute(EVENTS)
    db.keep("v", DAILY, mode)
    make_target(module_server, db, foreign, "day date, total int8 UNIQUE")
    db.execute("INSERT INTO out VALUES ('1999-01-01', 90), ('2000-01-02', 92), ('2998-01-01', 98)")
    with raises("55000", "would delete 1 row"):
        db.execute(SINK, PAST)
    db.execute("DELETE FROM out WHERE total = 98")
    db.execute(SINK, PAST)
    await_totals(db, [90, 1, 92, 3, 4])
    db.execute("UPDATE events SET n = n + 10; INSERT INTO events VALUES ('2000-01-03', 5)")
    await_totals(db, [90, 1, 92, 5, 13, 14])
    db.execute("UPDATE events SET n = 27 - n")  # two rows exchange their unique totals
    await_totals(db, [90, 1, 92, 5, 14, 13])
    db.execute("DROP TABLE old; DELETE FROM events WHERE n = 13")
    await_totals(db, [90, 1, 92, 5, 14])
    db.execute("UPDATE out SET total = 0 WHERE total = 14; CALL kept.repair_sink('s')")
    await_totals(db, [90, 1, 92, 5, 14])
    db.execute("TRUNCATE events")
    await_totals(db, [90, 1, 92, 5])


def test_a_row_becomes_final_and_the_condition_follows_renames(shared_db):
    db = shared_db
    db.execute(f"{EVENTS}; CREATE TABLE out (gone int, c1 bool, day date, total int8); ALTER TABLE out DROP gone")
    db.execute("CREATE FUNCTION large(int8) RETURNS bool IMMUTABLE RETURN $1 > 100")
    db.keep("v", DAILY, "kept.maintain = 'immediate'")
    db.execute(SINK, "c1 OR large(total) -- null for the others")
    db.execute("UPDATE out SET c1 = true WHERE total = 1; UPDATE events SET n = 200 WHERE n = 2")
    db.execute('ALTER TABLE out RENAME c1 TO "is closed"; ALTER FUNCTION large RENAME TO big')
    assert db.value("SELECT final FROM kept.sinks") == '("is closed" OR public.big(total))'
    db.execute("UPDATE events SET n = n + 1")
    await_totals(db, [1, 200, 4, 5])
    db.execute("DROP FUNCTION big; DELETE FROM events")
    assert "final condition is no longer valid" in db.value("SELECT error FROM kept.sinks")
    assert db.value("SELECT count(*) FROM out") == 4
    db.execute("CREATE FUNCTION big(int8) RETURNS bool IMMUTABLE RETURN $1 > 100")
    await_totals(db, [1, 200])


@pytest.mark.once
def test_a_dump_holds_final_rows_and_their_condition(server, db):
    db.execute(f"{EVENTS}; CREATE TABLE out (day date PRIMARY KEY, total int8); SET DateStyle = 'SQL, DMY'")
    db.keep("v", DAILY)
    db.execute(SINK, "day < '02/01/2000'")
    db.execute("DROP TABLE old")
    db.sync()
    db.execute("CREATE DATABASE restored")
    server.psql(server.run("pg_dump"), dbname="restored")
    restored = server.connect("restored")
    restored.execute("UPDATE events SET n = 0")
    await_totals(restored, [1, 0, 0])


@pytest.mark.once
def test_bad_conditions_and_default_keys(shared_db):
    db = shared_db
    db.execute(f"{EVENTS}; CREATE TABLE out (day date, total int8)")
    db.keep("v", DAILY, "kept.maintain = 'manual'")
    for sqlstate, conditions in {
        "42601": ["", "true, true", "true) OR (true", "true; SELECT 1"],
        "42703": ["nope"],
        "42804": ["total"],
        "42803": ["sum(total) > 0"],
        "42P02": ["$1"],
        "42P17": ["random() < 1"],
        "0A000": ["day < (SELECT now())", "generate_series(1, 2) > 1"],
    }.items():
        for condition in conditions:
            with raises(sqlstate):
                db.execute(SINK, condition)
    db.keep("bag", "SELECT day, n AS total FROM events", "kept.maintain = 'manual'")
    with raises("22023", "has no declared key"):
        db.execute("CALL kept.create_sink('s', 'bag', 'out')")
    db.execute(SINK, None)
    assert db.execute("SELECT key_columns, enforced, final FROM kept.sinks") == [(["day"], True, None)]
