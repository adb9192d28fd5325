"""Views over real, untidy data: the nycflights13 tables, from the folder that FLIGHTS_DATA names."""

import os
from pathlib import Path

import pytest

from harness import assert_matches_query

CHECKOUT = Path(__file__).resolve().parents[3]
FOLDER = CHECKOUT / os.environ.get("FLIGHTS_DATA", "../shared/data/flights")

VIEWS = {
    "carrier_stats": (
        "carrier text PRIMARY KEY, flights int8 NOT NULL, delay numeric(6, 1)",
        "SELECT carrier, count(*), avg(dep_delay)::numeric(6, 1) FROM flights GROUP BY carrier",
    ),
    "routes": (
        "origin text, dest text, flights int8 NOT NULL, best int, worst int, UNIQUE NULLS NOT DISTINCT (origin, dest)",
        """SELECT o.name AS origin, d.name AS dest, count(*), min(arr_delay), max(arr_delay)
           FROM flights f JOIN airports o ON o.faa = f.origin JOIN airports d ON d.faa = f.dest
           GROUP BY o.name, d.name""",
    ),
    "fleets": (
        "airline text NOT NULL, built int, seats int8, miles numeric",
        """SELECT a.name, p.year, sum(p.seats), avg(f.distance)
           FROM flights f JOIN airlines a USING (carrier) JOIN planes p USING (tailnum) GROUP BY a.name, p.year""",
    ),
    "late_in_fog": (
        "time_hour timestamptz, carrier text, flight int, visibility numeric, PRIMARY KEY (time_hour, carrier, flight)",
        """SELECT f.time_hour, f.carrier, f.flight, w.visib
           FROM flights f JOIN weather w ON (w.origin, w.time_hour) = (f.origin, f.time_hour)
           WHERE f.dep_delay > 30 AND w.visib < 5""",
    ),
    "totals": (
        "flights int8 NOT NULL, departed int8 NOT NULL, longest int",
        "SELECT count(*) AS flights, count(dep_time) AS departed, max(air_time) FROM flights",
    ),
}

DIMENSION_CHANGES = [
    "UPDATE airlines SET name = name || ' ({day})' WHERE carrier IN ('UA', 'B6')",
    "UPDATE planes SET seats = seats + 1, year = nullif(year, 1985 + {day}) WHERE year = 1985 + {day}",
    "DELETE FROM planes WHERE tailnum LIKE 'N{day}%'",
    "UPDATE airports SET name = 'Chicago' WHERE faa = (ARRAY['ORD', 'MDW'])[{day} % 2 + 1]",
    "DELETE FROM airports WHERE faa = (SELECT min(dest) FROM flights JOIN airports ON faa = dest)",
    "UPDATE weather SET visib = visib / 4 WHERE month = 1 AND day = {day} - 1",
    "DELETE FROM flights WHERE arr_delay = (SELECT max(arr_delay) FROM flights)",
]


# On the first days, a day is a large part of the table, and recomputing would be a fair choice.
@pytest.mark.skipif(not (FOLDER / "load.sql").exists(), reason="FLIGHTS_DATA names no copy of the flights data")
def test_a_month_of_flights_arrives_day_by_day(server, db):
    server.psql(r"\i load.sql", cwd=FOLDER)
    db.execute("CREATE TABLE january AS SELECT * FROM flights WHERE month = 1; TRUNCATE flights")
    for view, (schema, query) in VIEWS.items():
        db.keep(view, query, f"kept.schema = '{schema}'")
    db.sync()
    recomputes = {view: db.status(view, "recomputes") for view in VIEWS}

    for day in range(1, 32):
        db.execute("INSERT INTO flights SELECT * FROM january WHERE day = %s", day)
        db.execute(";".join(DIMENSION_CHANGES[day % 2::2]).format(day=day))
        for view, (_, query) in VIEWS.items():
            assert_matches_query(db, view, query)

    assert all(db.status(view, "rows") > 0 for view in VIEWS)
    assert {view: db.status(view, "recomputes") for view in VIEWS} == recomputes
