"""Everyday views over tables that have only a primary key, each with a change that alters few of its rows."""

import re
from dataclasses import dataclass

# Each has {rows} rows, or a twentieth of that.
TABLES = {
    "events": """CREATE TABLE events AS
        SELECT id, id / 20 AS device, id % 10 AS kind, timestamptz '2020-01-01' + id * interval '1 min' AS at,
               (id * 7919::int8 % {rows})::int AS score, sin(id) AS x, cos(id * 3) AS y, md5(id::text) AS label,
               'd' || id / 20 AS code, (id / 7.0)::numeric AS price, '' AS note
        FROM generate_series(1, {rows}) id""",
    "devices": """CREATE TABLE devices AS
        SELECT id, 'D' || id AS code, 'name' AS name, (ARRAY['UTC', 'Asia/Tokyo', 'America/Lima'])[id % 3 + 1] AS zone
        FROM generate_series(0, {rows} / 20) id""",
    "shifts": """CREATE TABLE shifts AS
        SELECT id, starts, starts + interval '19 min' AS ends, tstzrange(starts, starts + interval '20 min') AS during,
               'name' AS name
        FROM generate_series(0, {rows} / 20) id,
        LATERAL (SELECT timestamptz '2020-01-01' + id * interval '20 min') s (starts)""",
    "shards": """CREATE TABLE shards AS
        SELECT id, lpad(to_hex(id * width), 8, '0') AS low, lpad(to_hex((id + 1) * width), 8, '0') AS high,
               'name' AS name
        FROM generate_series(0, {rows} / 20) id, div(4294967295, {rows} / 20 + 1) n, int8(n) width""",
    "nodes": """CREATE TABLE nodes AS
        SELECT id, nullif(id / 4, 0) AS parent FROM generate_series(1, {rows}) id""",
}

APPEND = """INSERT INTO events SELECT id + 1, device, kind, at + interval '1 min', -id, x / 2, y, label, code,
            price, note
            FROM events ORDER BY id DESC LIMIT 1"""
APPEND_NOW = APPEND.replace("at + interval '1 min'", "now()")
DELETE_OLDEST = "DELETE FROM events WHERE id = (SELECT min(id) FROM events)"
DELETE_NEWEST = "DELETE FROM events WHERE id = (SELECT max(id) FROM events)"
CORRECT = "UPDATE events SET x = x + 0.25, score = score + 1 WHERE id = 500"
MOVE_BELOW_THE_MEDIAN = "UPDATE events SET x = -x WHERE id = 500"
ANNOTATE = "UPDATE events SET note = note || '.' WHERE id = 500"
RENAME_DEVICE = "UPDATE devices SET name = name || '.' WHERE id = 25"
RENAME_SHIFT = "UPDATE shifts SET name = name || '.' WHERE id = 25"
RENAME_SHARD = "UPDATE shards SET name = name || '.' WHERE id = 25"
MOVE_SHIFT = "UPDATE shifts SET starts = starts + interval '1 s' WHERE id = 40"
APPEND_SHIFT = "INSERT INTO shifts SELECT id + 1, starts + interval '20 min' FROM shifts ORDER BY id DESC LIMIT 1"
MOVE_LEAF = "UPDATE nodes SET parent = parent - 1 WHERE id = (SELECT max(id) FROM nodes)"
JOINED = "devices d JOIN events e ON e.device = d.id"


@dataclass(frozen=True)
class Shape:
    query: str
    change: str  # can be repeated
    key: str  # what a stock view would be indexed on
    exact: bool = True  # PostgreSQL's own answer has the same digits

    @property
    def reads_the_time(self) -> bool:
        return bool(re.search(r"now\(\)|current_date", self.query))

    def setup(self, rows: int) -> str:
        used = [name for name in TABLES if re.search(rf"\b{name}\b", self.query)]
        keyed = "{}; ALTER TABLE {name} ADD PRIMARY KEY (id); ANALYZE {name}"
        return ";".join(keyed.format(TABLES[name].format(rows=rows), name=name) for name in used)


def window(call: str, change: str) -> Shape:
    return Shape(f"SELECT id, note, {call} AS result FROM events", change, "id")


def ranked(call: str, condition: str, change: str) -> Shape:
    return Shape(f"SELECT * FROM (SELECT id, {call} AS place FROM events) e WHERE {condition}", change, "id")


def recursion(union: str, output: str, step: str) -> Shape:
    return Shape(f"""WITH RECURSIVE below AS (SELECT id, {output} FROM nodes WHERE parent IS NULL {union}
                     SELECT n.id, {step} FROM below b JOIN nodes n ON n.parent = b.id) TABLE below""", MOVE_LEAF, "id")


def timed(condition: str, source: str = "events e") -> Shape:
    return Shape(f"SELECT e.id FROM {source} WHERE {condition}", APPEND_NOW, "id")


SHAPES = {
    "integer sum": Shape("SELECT kind, sum(score) FROM events GROUP BY 1", CORRECT, "kind"),
    "sums of many groups": Shape("SELECT score / 4 AS band, sum(id) FROM events GROUP BY 1", CORRECT, "band"),
    "float sum and avg": Shape("SELECT kind, sum(x), avg(x) FROM events GROUP BY 1", CORRECT, "kind", exact=False),
    "stddev and corr": Shape("SELECT kind, stddev(x), corr(x, y) FROM events GROUP BY 1", CORRECT, "kind", exact=False),
    "sum of intervals": Shape("SELECT kind, sum(score * interval '1 s') FROM events GROUP BY 1", CORRECT, "kind"),
    "median": Shape("SELECT kind, percentile_cont(0.5) WITHIN GROUP (ORDER BY x) FROM events GROUP BY 1",
                    MOVE_BELOW_THE_MEDIAN, "kind"),
    "p95 by hour": Shape("""SELECT date_trunc('hour', at) AS hour, percentile_disc(0.95) WITHIN GROUP (ORDER BY x)
                            FROM events GROUP BY 1""", CORRECT, "hour"),
    "mode": Shape("SELECT kind, mode() WITHIN GROUP (ORDER BY device) FROM events GROUP BY 1", DELETE_OLDEST, "kind"),
    "min": Shape("SELECT kind, min(at), max(label) FROM events GROUP BY 1", DELETE_OLDEST, "kind"),
    "min by the primary key": Shape("SELECT min(id) FROM events", DELETE_OLDEST, "min"),
    "array_agg by hour": Shape("""SELECT date_trunc('hour', at) AS hour, array_agg(score ORDER BY id) FROM events
                                  GROUP BY 1""", CORRECT, "hour"),
    "sum beside string_agg": Shape("""SELECT kind, sum(score), string_agg(DISTINCT note, '') FROM events GROUP BY 1""",
                                   CORRECT, "kind"),
    "join": Shape(f"SELECT e.id, e.score, d.name FROM {JOINED}", RENAME_DEVICE, "id"),
    "join on an expression": Shape("SELECT e.id, d.name FROM devices d JOIN events e ON upper(e.code) = d.code",
                                   RENAME_DEVICE, "id"),
    "chain of left joins": Shape("""SELECT e.id, s.name FROM events e LEFT JOIN devices d ON d.id = e.device
                                    LEFT JOIN shifts s ON 'D' || s.id = d.code""", RENAME_SHIFT, "id"),
    "join on a range": Shape("SELECT e.id, s.name FROM shifts s JOIN events e ON e.at BETWEEN s.starts AND s.ends",
                             f"{RENAME_SHIFT}; {APPEND}", "id"),
    "join on a range type": Shape("SELECT e.id, s.name FROM events e LEFT JOIN shifts s ON s.during @> e.at",
                                  f"{RENAME_SHIFT}; {APPEND}", "id"),
    "join on an open range": Shape("""SELECT e.id, s.name FROM shifts s
                                      JOIN events e ON e.at >= s.starts AND (s.ends IS NULL OR e.at < s.ends)""",
                                   f"{RENAME_SHIFT}; {APPEND}", "id"),
    "join on a range of text": Shape("""SELECT e.id, s.name FROM shards s
        JOIN events e ON e.label >= s.low AND e.label < s.high""", f"{RENAME_SHARD}; {APPEND}", "id"),
    "join on a range, each pair once": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b
        ON a.id < b.id AND a.starts < b.ends + '5 min' AND a.ends + '5 min' > b.starts""", RENAME_SHIFT, "id"),
    "join on a difference": Shape("""SELECT a.id, b.name FROM shifts a
        JOIN shifts b ON b.starts > a.starts AND b.starts - a.starts < '1 hour'""", RENAME_SHIFT, "id"),
    "join on either of two columns": Shape("""SELECT a.id, b.name FROM shifts a
        JOIN shifts b ON a.id <> b.id AND (b.starts = a.ends + '1 min' OR b.ends = a.ends)""", RENAME_SHIFT, "id"),
    "join on an array": Shape("""SELECT a.id, b.name FROM shifts a
        LEFT JOIN shifts b ON b.id = ANY (ARRAY[a.id / 2, a.id + 1])""", RENAME_SHIFT, "id"),
    "chain whose ends are compared": Shape("""SELECT e.id, s.name FROM events e JOIN devices d ON d.id = e.device
        JOIN shifts s ON s.id = d.id WHERE e.kind % 2 = s.id % 2""", RENAME_SHIFT, "id"),
    "full join": Shape("SELECT e.id, d.name FROM devices d FULL JOIN events e ON e.device = d.id", RENAME_DEVICE, "id"),
    "last before, by LATERAL": Shape("""SELECT s.id, e.x FROM shifts s, LATERAL
                                        (SELECT x FROM events WHERE at <= s.starts ORDER BY at DESC LIMIT 1) e""",
                                     f"{CORRECT}; {MOVE_SHIFT}; {APPEND}", "id"),
    "next of its kind, by min": Shape("""SELECT id, (SELECT min(at) FROM events
                                         WHERE kind = s.id % 10 AND at > s.starts) FROM shifts s""",
                                      f"{DELETE_OLDEST}; {MOVE_SHIFT}", "id"),
    "last before, by DISTINCT ON": Shape("""SELECT DISTINCT ON (s.id) s.id, e.x FROM shifts s
                                            LEFT JOIN events e ON e.kind = s.id % 25 AND e.at <= s.starts
                                            ORDER BY s.id, e.at DESC""",
                                         f"{CORRECT}; {MOVE_SHIFT}", "id"),
    "last before, by a join on max": Shape("""SELECT a.id, b.name FROM shifts a JOIN shifts b ON b.id % 2 = a.id % 2
        AND b.starts = (SELECT max(starts) FROM shifts WHERE id % 2 = a.id % 2 AND starts < a.starts)""",
                                           f"{RENAME_SHIFT}; {MOVE_SHIFT}; {APPEND_SHIFT}", "id"),
    "latest by a left join on a subquery": Shape("""SELECT d.id, e.x FROM devices d LEFT JOIN events e
        ON e.id = (SELECT id FROM events WHERE device = d.id ORDER BY at DESC LIMIT 1)""",
                                                 f"{DELETE_NEWEST}; {CORRECT}", "id"),
    "running total by a subquery": Shape("""SELECT id, (SELECT sum(id) FROM shifts WHERE starts <= s.starts)
                                            FROM shifts s""", APPEND_SHIFT, "id"),
    "EXCEPT": Shape("SELECT score FROM events EXCEPT SELECT id FROM devices", CORRECT, "score"),
    "ROLLUP": Shape("SELECT kind, device, sum(score) FROM events GROUP BY ROLLUP (kind, device)", CORRECT, "kind"),
    "exists": Shape("SELECT id FROM events e WHERE EXISTS (SELECT FROM devices WHERE id = e.device "
                    "AND length(name) % 2 = 0)",
                    RENAME_DEVICE, "id"),
    "NOT IN": Shape("SELECT id FROM devices WHERE id NOT IN (SELECT device FROM events WHERE x > 0.9)", CORRECT, "id"),
    "at least all others": Shape("SELECT id FROM events WHERE at >= ALL (SELECT at FROM events)", APPEND, "id"),
    "latest by NOT EXISTS": Shape("""SELECT device, id FROM events e
                                     WHERE NOT EXISTS (SELECT FROM events WHERE device = e.device AND at > e.at)""",
                                  DELETE_NEWEST, "device"),
    "above the average": Shape("SELECT id FROM events WHERE price > 1.5 * (SELECT avg(price) FROM events)",
                               DELETE_OLDEST,
                               "id"),
    "CASE over the average": window("CASE WHEN price > (SELECT avg(price) FROM events) THEN 'high' END", DELETE_OLDEST),
    "within a deviation": Shape("""SELECT id FROM events, (SELECT avg(price), stddev(price) FROM events) s
                                   WHERE price BETWEEN avg - stddev AND avg + stddev""", DELETE_OLDEST, "id"),
    "above its group's average": Shape("""SELECT id FROM events e
                                          WHERE price > (SELECT avg(price) FROM events WHERE kind = e.kind)""",
                                       DELETE_OLDEST, "id"),
    "outliers": Shape("""SELECT id FROM events, (SELECT avg(price), stddev(price) FROM events) s
                         WHERE abs(price - avg) > 1.5 * stddev""", DELETE_OLDEST, "id"),
    "outliers of each group": Shape("""SELECT id FROM events JOIN (SELECT kind, avg(price), stddev(price) FROM events
        GROUP BY 1) s USING (kind) WHERE abs((price - avg) / stddev) > 1.5""", DELETE_OLDEST, "id"),
    "has another of its kind": Shape("""SELECT id FROM events e
                                        WHERE EXISTS (SELECT FROM events WHERE kind = e.kind AND id <> e.id)""",
                                     DELETE_OLDEST, "id"),
    "bit_or": Shape("SELECT kind, bit_or(score), bit_and(score) FROM events GROUP BY 1", CORRECT, "kind"),
    "jsonb_agg for each parent": Shape(f"SELECT d.id, d.name, jsonb_agg(e.score ORDER BY e.id) FROM {JOINED} "
                                       "GROUP BY d.id",
                                       CORRECT, "id"),
    "latest by DISTINCT ON": Shape("SELECT DISTINCT ON (device) device, id, x FROM events ORDER BY device, at DESC",
                                   DELETE_NEWEST, "device"),
    "latest by LATERAL": Shape("""SELECT d.id, e.x FROM devices d,
                                  LATERAL (SELECT x FROM events WHERE device = d.id ORDER BY at DESC LIMIT 1) e""",
                               DELETE_NEWEST, "id"),
    "top 100": Shape("SELECT id, label FROM events ORDER BY at DESC LIMIT 100", DELETE_NEWEST, "id"),
    "top 3 by row_number": Shape("""SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY kind ORDER BY at) AS place
                                    FROM events) e WHERE place <= 3""", DELETE_OLDEST, "id"),
    "top 3 by dense_rank": ranked("dense_rank() OVER (PARTITION BY kind ORDER BY at DESC)", "place <= 3", APPEND),
    "first rank, with many ties": ranked("rank() OVER (ORDER BY kind)", "place = 1", APPEND),
    "top 10 with its rank": Shape("SELECT id, rank() OVER (ORDER BY at DESC) FROM events ORDER BY at DESC LIMIT 10",
                                  APPEND, "id"),
    "latest with the one before": Shape("""SELECT * FROM (SELECT id, row_number() OVER w AS place, lead(x) OVER w
                                           FROM events WINDOW w AS (PARTITION BY kind ORDER BY at DESC)) e
                                           WHERE place = 1""", APPEND, "id"),
    "latest by DISTINCT first_value": Shape("""SELECT DISTINCT kind, first_value(x)
        OVER (PARTITION BY kind ORDER BY at DESC) FROM events""", APPEND, "kind"),
    "is the latest": window("row_number() OVER (PARTITION BY kind ORDER BY at DESC) = 1", APPEND),
    "all but the first": Shape("""SELECT id FROM (SELECT id, rank() OVER (ORDER BY at) AS place FROM events) e
                                  WHERE place > 1""", DELETE_OLDEST, "id"),
    "running total": window("sum(score) OVER (ORDER BY at)", APPEND),
    "running average": window("avg(x) OVER (PARTITION BY kind ORDER BY at)", APPEND),
    "running maximum": window("max(x) OVER (ORDER BY at)", "UPDATE events SET x = -abs(x) / 2 WHERE id = 500"),
    "running deviation": window("stddev(x) OVER (ORDER BY at) + variance(score) OVER (ORDER BY at)", APPEND),
    "remaining total": window("sum(score) OVER (ORDER BY at ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)",
                              DELETE_OLDEST),
    "maximum of its partition": window("max(price) OVER (PARTITION BY kind)", APPEND),
    "above its partition's average": window("price > avg(price) OVER (PARTITION BY kind)", DELETE_OLDEST),
    "percent_rank": window("percent_rank() OVER (PARTITION BY kind ORDER BY score)", CORRECT),
    "lag": window("lag(x) OVER (ORDER BY at)", CORRECT),
    "first_value": window("first_value(x) OVER (PARTITION BY kind ORDER BY at)", CORRECT),
    "last_value": window("last_value(x) OVER (ORDER BY at ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING)", CORRECT),
    "nth_value": window("nth_value(x, 3) OVER (PARTITION BY kind ORDER BY at)", CORRECT),
    "sum over three devices": window("sum(score) OVER (ORDER BY device GROUPS 2 PRECEDING)", CORRECT),
    "7-row average": window("avg(x) OVER (ORDER BY at ROWS 6 PRECEDING)", CORRECT),
    "sum over an hour": window("sum(score) OVER (ORDER BY at RANGE '1 hour' PRECEDING)", CORRECT),
    "rank, with a new last place": window("rank() OVER (ORDER BY score DESC)", APPEND),
    "rank, with another column changed": window("rank() OVER (ORDER BY kind)", ANNOTATE),
    "row_number() OVER ()": Shape("SELECT row_number() OVER () AS n, id FROM events", f"{DELETE_OLDEST}; {APPEND}", "n",
                                  exact=False),
    "recursive tree": recursion("UNION ALL", "ARRAY[id] AS path", "path || n.id"),
    "reachability": recursion("UNION", "id AS root", "root"),
    "last 30 days": timed("at > now() - interval '30 days'"),
    "age under 30 days": timed("now() - at < interval '30 days'"),
    "age in seconds": timed("extract(epoch FROM now() - at) / 60 < score"),
    "each row's own seconds": timed("at > now() - abs(score) * interval '1 s'"),
    "each row's own days": timed("at > now() - kind * interval '1 day'"),
    "today in each zone": timed("e.at >= date_trunc('day', now(), d.zone)", JOINED),
    "time in a CASE": timed("CASE WHEN kind > 0 THEN at + interval '1 day' / kind > now() ELSE false END"),
    # Each indexes or counts all rows of a table, for a small result that a stock view has after one quick pass.
    "join that few rows pass": Shape("SELECT d.id, e.x FROM devices d JOIN events e ON e.score = d.id", CORRECT, "id"),
    "INTERSECT": Shape("SELECT score FROM events INTERSECT SELECT id FROM devices", CORRECT, "score"),
    "IN, among many values": Shape("SELECT id FROM devices WHERE id IN (SELECT score FROM events)", CORRECT, "id"),
    "count(DISTINCT)": Shape("SELECT kind, count(DISTINCT score) FROM events GROUP BY 1", CORRECT, "kind"),
    "repeated values": Shape("SELECT score, count(*) FROM events GROUP BY 1 HAVING count(*) > 1", CORRECT, "score"),
}
