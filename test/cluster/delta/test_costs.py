"""A change reads as many rows at ten times the size, with no index but the primary key.

The fill of a join on a range does not compare every pair of rows.
"""

import re

import pytest

from faults import statistics
from harness import Server, difference
from harness.shapes import (APPEND, APPEND_SHIFT, CORRECT, DELETE_OLDEST, MOVE_SHIFT, RENAME_DEVICE, RENAME_SHARD,
                            RENAME_SHIFT, SHAPES, Shape, ranked, window)


class Partitioned(Shape):
    def setup(self, rows):
        return f"""{super().setup(rows)}; ALTER TABLE events RENAME TO plain;
                   CREATE TABLE events (LIKE plain, PRIMARY KEY (id, at)) PARTITION BY RANGE (at);
                   CREATE TABLE early PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2020-01-01 12:00');
                   CREATE TABLE late PARTITION OF events DEFAULT;
                   INSERT INTO events TABLE plain; CREATE INDEX ON events (at); ANALYZE events"""


class Indexed(Shape):
    def setup(self, rows):
        return f"""{Shape('events, shifts', '', '').setup(rows)};
                   CREATE INDEX ON shifts ((id % 2), starts); CREATE INDEX ON events (kind, at)"""


CORRECT_TIME = "UPDATE events SET at = at + '1 s' WHERE id = (SELECT max(id) - 10 FROM events)"
# Rings of ten, each with a way in at its first node.
RINGS = """WITH RECURSIVE reached AS (SELECT id FROM nodes WHERE id % 10 = 0 AND parent > 0 UNION
           SELECT n.id FROM reached r JOIN nodes n ON n.id = r.id / 10 * 10 + (r.id + 1) % 10) TABLE reached"""
CHAIN = "SELECT a.id, c.score FROM events a JOIN events b ON b.id = a.id + 1 JOIN events c ON c.id = b.id + 1 WHERE "
LAST = """b.id % 2 = a.id % 2
    AND b.starts = (SELECT max(starts) FROM shifts WHERE id % 2 = a.id % 2 AND starts < a.starts)"""
AS_OF_CHANGES = f"{RENAME_SHIFT}; {MOVE_SHIFT}; {APPEND_SHIFT}"


def of_kind(value, condition="true", change=APPEND):
    return Shape(f"""SELECT id, {value} AS result FROM events JOIN (SELECT kind, max(price) AS most, sum(id) AS total,
                     count(*) AS size FROM events GROUP BY 1) s USING (kind) WHERE {condition}""", change, "id")


COUNTED = {
    "NOT IN": "SELECT id FROM devices WHERE id NOT IN (SELECT score FROM events)",
    "IN as a value": "SELECT id, id IN (SELECT score FROM events) FROM devices",
    "a count for each row": "SELECT id, (SELECT count(*) FROM events WHERE score = d.id) FROM devices d",
    "one group's count": """SELECT id, n FROM devices,
                            (SELECT score, count(*) AS n FROM events GROUP BY 1) c WHERE score = 7""",
    "a join with an EXCEPT": """SELECT id FROM devices
                                JOIN (SELECT score FROM events EXCEPT SELECT device FROM events) e ON score = id""",
}
FEW_ROWS = {
    "filtered rows": "events e WHERE score < 4",
    "rows of which an index finds too many": "events e WHERE id > 0 AND score < 4",
    "filtered rows with a left join": "events e LEFT JOIN devices d ON d.id = e.device WHERE score < 4",
    "a filtered join": "events e JOIN devices d ON d.id = e.device WHERE score < 4",
    "rows that a subquery picks": "events e WHERE score IN (SELECT id FROM devices WHERE id < 4)",
    "a join that starts with its least selective table": """devices k JOIN events e ON e.kind = k.id
        JOIN devices d ON d.id = e.device WHERE k.id < 10 AND d.id = 7""",
}
ALL = SHAPES | {
    **{f"{name}, from the outer side": Shape(query, "UPDATE devices SET id = -id WHERE id IN (25, -25)", "id")
       for name, query in COUNTED.items()},
    "one row's left join, beside a total": Shape("""SELECT d.id, (SELECT count(*) FROM shifts) FROM devices d
                                                    LEFT JOIN events e ON e.device = d.id WHERE d.id = 25""",
                                                 APPEND_SHIFT, "id"),
    "a limit's counts, beside a total": Shape("""
        SELECT d.id, n, (SELECT count(*) FROM shifts) FROM (SELECT id FROM devices ORDER BY id LIMIT 5) d
        JOIN (SELECT score, count(*) AS n FROM events GROUP BY 1) c ON score = d.id""", APPEND_SHIFT, "id"),
    **{f"{name}, beside a total": Shape(f"SELECT e.id, (SELECT count(*) FROM shifts) FROM {rows}", APPEND_SHIFT, "id")
       for name, rows in FEW_ROWS.items()},
    "filtered rows, beside a total and a first row": Shape("""
        SELECT id, (SELECT starts FROM shifts ORDER BY id DESC LIMIT 1), (SELECT count(*) FROM devices) FROM events
        WHERE score < 4""", APPEND_SHIFT, "id"),
    "each row beside a few groups": Shape("""
        SELECT id, name, x FROM devices, (SELECT device, max(x) AS x FROM events GROUP BY 1) e
        WHERE device IN (5, 6)""", RENAME_DEVICE, "id"),
    "each row beside one that is found by its label": Shape(
        "SELECT d.id, name, x FROM devices d LEFT JOIN events e ON label = md5('7')", RENAME_DEVICE, "id"),
    "p95 by hour, over partitions": Partitioned(SHAPES["p95 by hour"].query, APPEND, "hour"),
    "totals before, by a left join": Shape("""SELECT a.id, count(b.id) FROM shifts a
                                              LEFT JOIN shifts b ON b.starts < a.starts GROUP BY 1""",
                                           APPEND_SHIFT, "id"),
    "totals of a few rows": Shape("""SELECT id, (SELECT sum(score) FROM events WHERE kind = e.kind AND at <= e.at)
                                     FROM events e WHERE id < 9""", CORRECT, "id"),
    "a history with an index on its key": Indexed("""SELECT e.id, s.id AS s FROM events e JOIN shifts s
        ON s.id % 2 = e.kind AND e.at >= s.starts AND (s.ends IS NULL OR e.at < s.ends)""", CORRECT_TIME, "id"),
    "a chain whose ends differ": Shape(CHAIN + "a.kind <> c.kind", CORRECT, "id"),
    "a chain whose ends are equal": Shape(CHAIN + "a.kind % 2 = c.kind % 2", CORRECT, "id"),
    "a chain of left joins whose ends are equal": Shape("""SELECT a.id, c.score FROM events a
        LEFT JOIN events b ON b.id = a.id + 1 LEFT JOIN events c ON c.kind % 2 = a.kind % 2 AND c.id = b.id + 1""",
                                                        CORRECT, "id"),
    "two ways to one parent, in one list": Shape("""SELECT e.id, e.score, s.name FROM devices z, devices d, shifts s,
        events e WHERE d.id = e.device AND z.id = d.id % 3 AND s.id = e.id / 10 AND s.id % 3 = z.id""",
                                                 f"{CORRECT}; {RENAME_SHIFT}; {RENAME_DEVICE}", "id"),
    "a chain whose ends are in order": Shape(CHAIN + "a.at < c.at", CORRECT, "id"),
    "two ways to one parent": Shape("""SELECT e.id, e.score, s.name FROM events e JOIN devices d ON d.id = e.device
        JOIN devices z ON z.id = d.id % 3 JOIN shifts s ON s.id = e.id / 10 AND s.id % 3 = z.id""",
                                    f"{CORRECT}; {RENAME_SHIFT}; {RENAME_DEVICE}", "id"),
    "a range after an order of keys": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b ON a.id % 2 = b.id % 2
        AND a.id < b.id AND b.starts BETWEEN a.starts AND a.starts + '2 h'""", RENAME_SHIFT, "id"),
    "a distance": Shape("""SELECT a.id, b.name FROM shifts a LEFT JOIN shifts b
                           ON abs(extract(epoch FROM a.starts - b.starts)) / 60 < 30""", RENAME_SHIFT, "id"),
    "in an array, with no index": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b
        ON a.id % 2 = b.id % 2 AND b.starts = ANY (ARRAY[a.starts, a.starts + '40 min'])""", RENAME_SHIFT, "id"),
    "a cycle that begins with its widest join": Shape("""SELECT e.id, d.name, s.name AS shift FROM devices d
        JOIN shifts s ON s.id % 3 = d.id % 3 JOIN events e ON e.device = d.id AND e.id / 20 = s.id""",
                                                      f"{RENAME_SHIFT}; {RENAME_DEVICE}", "id"),
    "a tenant's rows that are equal": Shape("""SELECT d.name, a.id, b.score FROM devices d JOIN events a
        ON a.kind = d.id JOIN events b ON b.kind = d.id AND b.label = a.label""", CORRECT, "id"),
    "either column, in a tenant": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b
        ON a.id % 2 = b.id % 2 AND (a.starts = b.starts OR a.ends = b.ends + '40 min')""", RENAME_SHIFT, "id"),
    "a rank in a CASE": window("CASE rank() OVER (ORDER BY at DESC)::int WHEN 1 THEN 'new' WHEN 2 THEN 'old' END",
                               APPEND),
    "distinct ends and totals": Shape("""SELECT DISTINCT id % 2 AS half, first_value(x) OVER (w ORDER BY at) AS first,
        first_value(x) OVER (w ORDER BY at DESC), count(*) OVER w FROM events WINDOW w AS (PARTITION BY id % 2)""",
                                      APPEND, "half"),
    "distinct totals": Shape("SELECT DISTINCT kind, sum(score) OVER (PARTITION BY kind) FROM events", CORRECT, "kind"),
    "in two columns": Shape("""SELECT d.id, d.name FROM devices d
        WHERE EXISTS (SELECT FROM events e WHERE d.id IN (e.device, e.score))""", f"{CORRECT}; {RENAME_DEVICE}", "id"),
    "the last two, by a CTE": Shape("""WITH r AS (SELECT kind, x, row_number() OVER (PARTITION BY kind ORDER BY at DESC)
        AS n FROM events) SELECT kind, a.x - b.x AS step FROM r a JOIN r b USING (kind) WHERE a.n = 1 AND b.n = 2""",
                                    APPEND, "kind"),
    "an array by hour, over partitions": Partitioned(SHAPES["array_agg by hour"].query, CORRECT, "hour"),
    "an array by kind and day": Indexed("SELECT kind, at::date, array_agg(score ORDER BY id) FROM events GROUP BY 1, 2",
                                        CORRECT, "kind"),
    "a rank that is cast in a subquery": Shape("""SELECT id, place = 1 AS latest, place = ANY ('{2,3}') AS recent FROM
        (SELECT id, (row_number() OVER (PARTITION BY kind ORDER BY at DESC))::int AS place FROM events) e""",
                                               APPEND, "id"),
    "a rank in a list": ranked("rank() OVER (ORDER BY at DESC)", "place = ANY ('{1,3}')", APPEND),
    "last before, by a left join on max": Shape("""SELECT a.id, b.name FROM shifts a LEFT JOIN shifts b
        ON b.id % 2 = a.id % 2 AND b.starts = (SELECT max(starts) FROM shifts WHERE id % 2 = a.id % 2
                                               AND starts < a.starts)""", f"{RENAME_SHIFT}; {APPEND_SHIFT}", "id"),
    "last before, by a max that reads both": Indexed("""SELECT a.id, b.name FROM shifts a JOIN shifts b
        ON b.id % 2 = a.id % 2 AND a.id % 9 = 0
        WHERE b.starts = (SELECT max(starts) FROM shifts WHERE id % 2 = b.id % 2 AND starts < a.starts)""",
                                                     f"{RENAME_SHIFT}; {MOVE_SHIFT}", "id"),
    "last before, by max in a subquery": Shape(f"SELECT a.id, (SELECT name FROM shifts b WHERE {LAST}) FROM shifts a",
                                               AS_OF_CHANGES, "id"),
    "last before, by max in LATERAL": Shape(f"""SELECT a.id, name FROM (SELECT id, starts FROM shifts) a
        LEFT JOIN LATERAL (SELECT name FROM shifts b WHERE {LAST}) b ON true""", AS_OF_CHANGES, "id"),
    "last before, by max in EXISTS": Shape(f"""SELECT id FROM shifts a
        WHERE EXISTS (SELECT FROM shifts b WHERE {LAST} AND length(name) % 2 = 0)""", AS_OF_CHANGES, "id"),
    "last before, by IN": Shape(f"SELECT a.id, b.name FROM shifts a JOIN shifts b ON {LAST.replace('= (', 'IN (')}",
                                AS_OF_CHANGES, "id"),
    "last before, by a right join": Shape(f"SELECT a.id, b.name FROM shifts a RIGHT JOIN shifts b ON {LAST}",
                                          AS_OF_CHANGES, "id"),
    "last before, by a right join on both": Shape(f"""SELECT a.id, b.name FROM shifts a RIGHT JOIN shifts b
        ON {LAST.replace('WHERE id % 2 = a', 'WHERE id % 2 = b')}""", AS_OF_CHANGES, "id"),
    "last before, by its key": Shape("""SELECT a.id, b.name FROM shifts a, shifts b WHERE a.id > 9 AND b.id =
        (SELECT id FROM shifts WHERE starts < a.starts ORDER BY starts DESC LIMIT 1)""",
                                     f"{RENAME_SHIFT}; {APPEND_SHIFT}", "id"),
    "the last day before an instant": Shape("""SELECT a.id, b.name FROM shifts a, LATERAL (SELECT name FROM
        (SELECT id, name, date '2020-01-01' + id AS day FROM shifts) s
        WHERE id % 2 = a.id % 2 AND day <= a.starts + a.id * interval '1 day' ORDER BY day DESC LIMIT 1) b""",
                                            f"{RENAME_SHIFT}; {APPEND_SHIFT}", "id"),
    "a difference of floats, in a tenant": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b
        ON a.id % 2 = b.id % 2 AND b.id / 2.5::float8 - a.id / 2.5::float8 BETWEEN 0 AND 2""", RENAME_SHIFT, "id"),
    "an address in a network": Shape("""SELECT e.id, d.name FROM events e
        LEFT JOIN devices d ON inet '10.0.0.0' + e.id <<= set_masklen(inet '10.0.0.0' + d.id * 16, 28)""",
                                     f"{RENAME_DEVICE}; {APPEND}", "id"),
    "a range of addresses": Shape("""SELECT e.id, d.name FROM events e JOIN devices d
        ON inet '10.0.0.0' + e.id BETWEEN inet '10.0.0.0' + d.id * 20 AND inet '10.0.0.19' + d.id * 20""",
                                  f"{RENAME_DEVICE}; {APPEND}", "id"),
    "an open range of text, in a tenant": Shape("""SELECT a.id, b.name FROM shards a LEFT JOIN shards b
        ON a.id / 500 = b.id / 500 AND a.high >= b.low AND (b.high IS NULL OR a.high < b.high)""", RENAME_SHARD, "id"),
    "the last text before": Shape("""SELECT a.id, b.name FROM shards a,
        LATERAL (SELECT name FROM shards WHERE low < a.low ORDER BY low DESC LIMIT 1) b""", RENAME_SHARD, "id"),
    "after the least text": Shape("""WITH padded AS (SELECT id, lpad(id::text, 9, '0') AS word FROM events)
        SELECT id FROM padded WHERE word > (SELECT min(word) FROM padded)""", DELETE_OLDEST, "id"),
    "far from two results of its group": Shape("""SELECT id FROM events e WHERE abs(price - (SELECT avg(price)
        FROM events WHERE kind = e.kind)) > 1.5 * (SELECT stddev(price) FROM events WHERE kind = e.kind)""",
                                               DELETE_OLDEST, "id"),
    "above two results of its group": Shape("""SELECT id FROM events e WHERE price > (SELECT avg(price)
        FROM events WHERE kind = e.kind) + (SELECT stddev(price) FROM events WHERE kind = e.kind)""",
                                            DELETE_OLDEST, "id"),
    "after the tenth": Shape("SELECT id FROM events WHERE at > (SELECT at FROM events ORDER BY at OFFSET 9 LIMIT 1)",
                             DELETE_OLDEST, "id"),
    "a range in either order": Shape("""SELECT a.id, b.name FROM shards a JOIN shards b
        ON a.low BETWEEN SYMMETRIC b.high AND b.low""", RENAME_SHARD, "id"),
    "a share of the total": Shape("SELECT id FROM events WHERE price / (SELECT max(price) FROM events) > 0.5",
                                  APPEND, "id"),
    "a share behind a guard": of_kind("CASE WHEN most = 0 THEN false ELSE price / most > 0.5 END"),
    "classes of shares": of_kind("CASE WHEN price / most > 0.8 THEN 'A' WHEN price / most > 0.5 THEN 'B' END"),
    "between two shares": of_kind("1", "price / most BETWEEN 0.5 AND 0.8"),
    "a share of reals": of_kind("price::real / most::real > 0.5"),
    "a share of a cast total": of_kind("id::float8 / total::float8 > 0.0001", change=DELETE_OLDEST),
    "a share of money": Shape("""SELECT id, id::money / total > 0.0001 AS large FROM events
        JOIN (SELECT kind, sum(id::money) AS total FROM events GROUP BY 1) s USING (kind)""", DELETE_OLDEST, "id"),
    "a product of integers": of_kind("id * size > total", change=DELETE_OLDEST),
    "a share of a subquery's result": Shape("""SELECT id FROM events e
        WHERE price / nullif((SELECT max(price) FROM events WHERE kind = e.kind), 0) > 0.5""", APPEND, "id"),
    "near the latest": Shape("SELECT id FROM events WHERE (SELECT max(at) FROM events) - at < '1 day'", APPEND, "id"),
    "far from two results": Shape("""SELECT id FROM events WHERE abs(price - (SELECT avg(price) FROM events))
                                     > (SELECT stddev(price) FROM events)""", DELETE_OLDEST, "id"),
    "an outlier of its partition": window("""abs(price - avg(price) OVER (PARTITION BY kind))
        / nullif(stddev(price) OVER (PARTITION BY kind), 0) > 1""", DELETE_OLDEST),
    "above its group's average by a margin": Shape("""SELECT id FROM shifts s
        WHERE id - (SELECT avg(id) FROM shifts WHERE id % 2 = s.id % 2) > 10""", APPEND_SHIFT, "id"),
    "a cycle that is cut off": Shape(RINGS, "UPDATE nodes SET parent = -parent WHERE id = 500", "id"),
}
SIZES = (1500, 15000)
MODES = ("async", "immediate")
KINDS_OF_STATE = ["median", "min", "join", "top 100", "running total", "reachability"]
QUIET = {"autovacuum": "off", "client_min_messages": "warning", "max_locks_per_transaction": 256}

# Rows from tables and entries from indexes, for each schema: its own, and those of its view's states.
ROWS_READ = r"""
SELECT coalesce(v.relnamespace, t.relnamespace)::regnamespace::text, sum(pg_stat_get_tuples_returned(c.oid))::int8
FROM pg_class c
JOIN pg_class t ON t.oid = coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = c.oid), c.oid)
LEFT JOIN pg_class v ON v.oid = substring(t.relname FROM '^kept_state_(\d+)')::oid
GROUP BY 1"""


def rows_read(db):
    return dict(statistics(db, ROWS_READ))


@pytest.fixture
def quiet():
    with Server(QUIET) as server:
        server.start().execute("CREATE EXTENSION pg_kept")
        yield server
        assert server.crashes() == []


def create(db, mode, names):
    schemas = {(name, size): f"s{number}_{size}" for number, name in enumerate(names) for size in SIZES}
    for (name, size), schema in schemas.items():
        db.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {ALL[name].setup(size)}")
        db.keep("v", ALL[name].query, f"kept.maintain = '{mode}', kept.require_incremental")
    return schemas


def is_quick(db, view):
    """With no index, PostgreSQL answers some of the queries in time that grows as the square of their rows."""
    query = db.value("SELECT pg_get_viewdef(%s::regclass)", view)
    return db.value(f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]["Total Cost"] < 1e6


def faults_of_changes(db, schemas):
    db.execute("RESET search_path")
    db.sync()
    recomputes = dict(db.execute("SELECT matview::text, recomputes FROM kept.views"))
    before = rows_read(db)
    for _ in range(3):
        for (name, _size), schema in schemas.items():
            db.execute(f"SET search_path = {schema}; {ALL[name].change}")
        db.sync()
    after = rows_read(db)
    faults = []
    for name in dict.fromkeys(name for name, _ in schemas):
        few, many = (after[schemas[name, size]] - before[schemas[name, size]] for size in SIZES)
        view = f"{schemas[name, SIZES[-1]]}.v"
        if not 0 < many <= few * 1.5 + 30:
            faults.append(f"{name} read {few} and then {many} rows:\n{db.value('SELECT kept.explain(%s)', view)}")
        if db.status(view, "(strategy, recomputes)::text") != f"(incremental,{recomputes[view]})":
            faults.append(f"{name} was recomputed")
        compared = view if is_quick(db, view) else f"{schemas[name, SIZES[0]]}.v"
        if difference(db, compared) if ALL[name].exact else db.value("SELECT kept.verify(%s)", compared):
            faults.append(f"{name} differs from its query")
    return "\n".join(faults)


@pytest.mark.parametrize("mode", MODES)
def test_ten_times_the_rows_cost_no_more(quiet, mode):
    db = quiet.connect()
    names = [name for name, shape in ALL.items() if mode == "async" or not shape.reads_the_time]
    assert faults_of_changes(db, create(db, mode, names)) == ""


@pytest.mark.parametrize("mode", MODES)
def test_costs_hold_after_a_crash_a_replacement_and_with_little_memory(quiet, mode):
    db = quiet.connect()
    schemas = create(db, mode, KINDS_OF_STATE)
    for (name, _size), schema in schemas.items():
        db.execute(f"SET search_path = {schema}; {ALL[name].change}")
    quiet.restart("immediate")
    db = quiet.connect()
    assert faults_of_changes(db, schemas) == ""
    for (name, _size), schema in schemas.items():
        db.execute(f"SET search_path = {schema}")
        other = re.sub(r"FROM (events|nodes|devices d)\b(?! n)", r"FROM ONLY \1", ALL[name].query)  # with the same rows
        db.execute("CALL kept.execute(%s)", f"CREATE OR REPLACE MATERIALIZED VIEW v AS {other}")
    assert faults_of_changes(db, schemas) == ""
    quiet.configure({"kept.memory_limit": "8MB"})
    quiet.restart()
    db = quiet.connect()
    for schema in schemas.values():
        db.execute(f"REFRESH MATERIALIZED VIEW {schema}.v")
    assert faults_of_changes(db, schemas) == ""


@pytest.mark.parametrize("mode", MODES)
def test_costs_hold_after_pg_upgrade(quiet, mode):
    schemas = create(quiet.connect(), mode, KINDS_OF_STATE)
    quiet.stop()
    with Server(QUIET) as new:
        new.upgrade_from(quiet)
        assert faults_of_changes(new.start().connect(), schemas) == ""


RANGE_JOINS = [
    "SELECT e.id, s.id AS s FROM shifts s JOIN events e ON compared(e.id, s.id) AND e.at BETWEEN s.starts AND s.ends",
    "SELECT e.id, s.id AS s FROM events e LEFT JOIN shifts s ON compared(e.id, s.id) AND s.during @> e.at",
    """SELECT s.id, count(e.id) FROM shifts s
       LEFT JOIN events e ON compared(e.id, s.id) AND e.at >= s.starts AND e.at < s.ends GROUP BY 1""",
    """SELECT id FROM shifts s
       WHERE NOT EXISTS (SELECT FROM events e WHERE compared(e.id, s.id) AND e.at > s.starts AND e.at < s.ends
                                                    AND e.score < 50)""",
    """SELECT e.id, s.id AS s FROM shifts s
       JOIN events e ON compared(e.id, s.id) AND nullif(e.device, 3) IS NOT DISTINCT FROM nullif(s.id, 4)""",
    """SELECT e.id, s.id AS s FROM shifts s JOIN events e ON compared(e.id, s.id) AND s.during @> e.at
       WHERE upper(s.name) = 'NAME' AND lower(e.note) = ''""",
    """SELECT id FROM events e WHERE kind = 1 OR EXISTS (
           SELECT FROM shifts s WHERE compared(e.id, s.id) AND s.id % 2 = e.kind % 2 AND s.during @> e.at)""",
    "SELECT e.id, s.id AS s FROM shifts s JOIN events e ON compared(e.id, s.id) AND s.id + 1 IN (e.device, e.score)",
]


@pytest.mark.parametrize("query", RANGE_JOINS, ids=[
    "inner", "left", "grouped", "anti", "null-safe", "misjudged filters", "with an equality", "either column"])
@pytest.mark.settings({"track_functions": "all"})
def test_a_join_that_no_hash_serves_is_filled_without_comparing_every_pair(db, query):
    rows = 20000
    db.execute(Shape("events, shifts", "", "").setup(rows))
    # Being the cheapest condition, it sees every pair.
    db.execute("""CREATE FUNCTION compared(int, int) RETURNS bool IMMUTABLE COST 0.01 LANGUAGE plpgsql
                  AS 'BEGIN RETURN $1 <> $2; END'""")
    db.execute("BEGIN")
    db.keep("v", query, "kept.maintain = 'immediate'")
    pairs = db.value("SELECT pg_stat_get_xact_function_calls('compared'::regproc)")
    db.execute("COMMIT; CREATE INDEX ON events (at); CREATE INDEX ON shifts USING gist (during)")
    assert 0 < pairs < 3 * rows
    assert not difference(db, "v", query.replace("compared(e.id, s.id)", "e.id <> s.id"))


def test_a_range_that_finds_most_rows_is_not_filled_by_lookups(db):
    db.execute(Shape("events, shifts", "", "").setup(4000))
    db.execute("SELECT pg_stat_force_next_flush()")
    db.execute("BEGIN")
    db.keep("v", """SELECT count(*) FROM shifts s JOIN events e ON e.at BETWEEN s.starts AND s.ends + '1 year'""",
            "kept.maintain = 'immediate'")
    lookups = db.value("SELECT sum(pg_stat_get_xact_numscans(name)) FROM unnest(%s::regclass[]) name",
                       ["events_pkey", "shifts_pkey"])
    db.execute("COMMIT")
    assert 0 < lookups < db.value("TABLE v") / 50
    assert not difference(db, "v")
