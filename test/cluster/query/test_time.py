"""The time as a value and in comparisons. The server's clock is set, so no test waits for a step."""

import re

import pytest

from faults import raises, statistics
from harness import Server, assert_matches_query, difference, row_texts, wait_until
from harness.clock import Clock

TICK = "kept.tick = '1 min'"
TABLES = """
CREATE TABLE loaf (id int PRIMARY KEY, oven int, baked timestamptz, score int, remark text);
INSERT INTO loaf VALUES (1, 1, now() - interval '2 days', 5, NULL), (2, 2, now(), 7, NULL), (3, 3, now(), 7, NULL);
CREATE VIEW oven_idle AS SELECT oven, extract(epoch FROM now() - max(baked)) AS idle FROM loaf GROUP BY oven;
CREATE TABLE ferry (id int PRIMARY KEY, sailed date);
INSERT INTO ferry VALUES (1, current_date), (2, current_date - 2);
CREATE TABLE person (id int PRIMARY KEY, born date, zone text);
INSERT INTO person VALUES (1, '2000-03-10', 'Asia/Kathmandu'), (2, '1996-02-29', 'Pacific/Apia'), (3, NULL, NULL);
CREATE TABLE permit (id int PRIMARY KEY, opens timestamptz, closes timestamptz);
INSERT INTO permit VALUES (1, now() - interval '1 day', now() - interval '1 hour'), (2, 'infinity', now()),
                          (3, '294276-12-30', NULL), (4, '-infinity', '-infinity')"""
WRITES = """INSERT INTO loaf SELECT max(id) + 1, 0, now(), 6 FROM loaf;
            INSERT INTO ferry SELECT max(id) + 1, current_date - 1 FROM ferry;
            INSERT INTO permit SELECT max(id) + 1, now(), now() + interval '90 min' FROM permit;
            UPDATE person SET born = born + 1 WHERE id = 2"""

VALUES = [
    "current_date", "now()::date", "localtimestamp::date", "'today'::text::date", "date_trunc('minute', now())",
    "date_trunc('HOURS', localtimestamp)", "date_trunc('day', now(), 'Asia/Tokyo')", "extract(year FROM now())",
    "date_part('dow', now() + 2 * interval '1 day')", "extract(hour FROM localtime)", "to_char(now(), 'YYYY-MM')",
    """to_char(now(), '"Passes at" HH24:MI')""", "(now() AT TIME ZONE 'Asia/Kolkata')::date",
    "(now() - interval '1 second')::date", "(now() - interval '1 month')::date", "current_timestamp(0)::date",
    "date_bin('15 min', now(), '2001-01-01')", "date_bin('7 hours', now(), current_date::timestamptz)",
    "to_timestamp(floor(extract(epoch FROM now()) / 300) * 300)", "extract(epoch FROM now())::int8 / 86400",
    "(SELECT current_date + 1)", "age(born)", "extract(year FROM age(born))", "current_date - born",
    "(now() AT TIME ZONE zone)::date", "date_trunc('day', now(), zone)",
    "CASE WHEN born < current_date THEN 100 / (current_date - born) END", "to_char(born, 'MM') = to_char(now(), 'MM')",
]
PLACES = [
    """SELECT d::date AS day, count(f.id) AS trips
       FROM generate_series(current_date - 6, current_date, interval '1 day') d
       LEFT JOIN ferry f ON f.sailed = d::date GROUP BY 1""",
    "SELECT id, date_trunc('week', now())::date AS since, current_date AS until FROM loaf",
    """SELECT id FROM permit WHERE CASE WHEN opens < '2200-01-01' THEN now() <= opens + interval '1 month'
       ELSE false END AND closes <= now()""",
    "SELECT n, count(id) FROM generate_series(0, 6) n LEFT JOIN ferry ON sailed = current_date - n GROUP BY n",
    """SELECT day, id FROM (SELECT current_date - n AS day FROM generate_series(0, 6) n) days
       JOIN loaf ON baked >= day AND baked < day + 1""",
    """WITH RECURSIVE days AS (SELECT current_date - 3 AS day UNION ALL SELECT day + 1 FROM days
       WHERE day < current_date) SELECT day, (SELECT count(*) FROM ferry WHERE sailed = day) FROM days""",
    "SELECT id, generate_series(greatest(sailed, current_date - 2), current_date, '1 day') FROM ferry",
    "SELECT current_date - sailed AS days, count(*), array_agg(id ORDER BY id) FROM ferry GROUP BY 1",
    "SELECT current_date AS day, sum(current_date - sailed), max(age(sailed)) FROM ferry",
    "SELECT id, 1000 / (current_date - sailed) AS rate FROM ferry WHERE sailed < current_date",
    """SELECT id, sum(current_date - sailed) OVER (ORDER BY id), rank() OVER (ORDER BY (current_date - sailed) % 3)
       FROM ferry""",
    "SELECT id FROM ferry ORDER BY (current_date - sailed) % 3, id LIMIT 2",
    "SELECT id FROM loaf ORDER BY id LIMIT extract(dow FROM now())",
    "SELECT l.id, f.day FROM loaf l FULL JOIN (SELECT id, current_date AS day FROM ferry) f ON f.id = l.id + 1",
    """SELECT id, current_date - (SELECT max(sailed) FROM ferry WHERE ferry.id BETWEEN loaf.id - 9 AND loaf.id) AS days
       FROM loaf""",
    "SELECT id FROM loaf WHERE current_date - 1 IN (SELECT sailed FROM ferry)",
    "WITH run AS (SELECT now() AS at) SELECT id, at::date, date_trunc('hour', at) FROM run, ferry",
    "SELECT day, current_date AS today, count(*) FROM (SELECT current_date AS day FROM ferry) s GROUP BY ROLLUP (day)",
    "SELECT sailed FROM ferry UNION SELECT current_date",
    """SELECT id, coalesce(closes, now())::date AS until, extract(hour FROM least(closes, now())) AS hour,
       date_trunc('day', greatest(opens, least(now(), closes), NULL)) AS latest,
       to_char(CASE id WHEN 1 THEN now() WHEN 2 THEN opens END, 'HH24') AS hh,
       extract(month FROM coalesce(NULL, nullif(opens, '294276-12-30'), now() - interval '1 day')) AS month,
       100 / CASE WHEN opens > now() AND id = 0 THEN 0 ELSE 1 END AS share FROM permit""",
    """SELECT coalesce(closes, now())::date AS day, count(*), coalesce(max(closes), now())::date AS last FROM permit
       GROUP BY 1 HAVING coalesce(closes, now())::date > '2031-03-08'""",
    "SELECT (SELECT count(*) FROM ferry WHERE sailed = max(least(closes, now())::date)) FROM permit",
    "SELECT id, until::date FROM (SELECT id, coalesce(closes, now()) AS until FROM permit) p",
    """SELECT id, (SELECT name FROM (VALUES ('new', interval '1 hour'), ('fresh', '1 day')) grade (name, most)
                   WHERE now() - baked < most ORDER BY most LIMIT 1) FROM loaf""",
    "SELECT id FROM permit WHERE least(closes, now())::date IN (SELECT sailed FROM ferry)",
    "SELECT id FROM loaf WHERE now() - interval '1 hour' > ALL (SELECT baked FROM loaf l WHERE l.oven = loaf.oven)",
    """SELECT id, now() < ANY (SELECT closes FROM permit WHERE id = loaf.id) AS open,
       now() >= ALL (SELECT opens FROM permit WHERE id <> 2 AND id <> 3) AS begun FROM loaf""",
]
# Over a minute, an hour, midnight, the hour that is skipped, a month's end, the repeated hour, and a year's end.
TIMES = ["2031-03-08 22:51-05:00", "2031-03-08 23:17-05:00", "2031-03-09 00:01-05:00", "2031-03-09 03:01-04:00",
         "2031-03-10 09:03-04:00", "2031-04-01 00:01-04:00", "2031-11-02 01:31-04:00", "2031-11-02 01:02-05:00",
         "2032-01-01 00:01-05:00"]


@pytest.fixture
def server():
    with Server({"TimeZone": "America/New_York", "autovacuum": "off"}) as server:
        yield server
        print(*server.log().splitlines()[-40:], sep="\n")
        assert server.crashes() == []


@pytest.fixture
def clock(server):
    clock = Clock(server)
    clock.set("2031-03-08 22:50-05:00")
    return clock


@pytest.fixture
def db(server, clock):
    session = server.start().connect()
    session.execute(f"CREATE EXTENSION pg_kept; {TABLES}")
    return session


def keep_all(db, queries, options="kept.require_incremental"):
    views = {f"v{number}": query for number, query in enumerate(queries)}
    for view, query in views.items():
        db.keep(view, query, options)
    db.sync()
    return views


def faults_of(db, views):
    db.sync()
    return [f"{query}: {found}" for view, query in views.items() if (found := difference(db, view, query))]


def counts(db, column):
    db.sync()
    return dict(db.execute(f"SELECT matview::text, {column} FROM kept.views"))


def test_steps_are_kept_anywhere_by_the_rules(clock, db):
    views = keep_all(db, [f"SELECT id, {value} AS value FROM person" for value in VALUES] + PLACES)
    before = counts(db, "(state, strategy, recomputes)::text")
    assert {status.rpartition(",")[0] for status in before.values()} == {"(ready,incremental"}
    for number, time in enumerate(TIMES):
        clock.set(time)
        if number % 3 == 1:
            db.sync()
        if number % 3 != 0:
            db.execute(WRITES)
        assert faults_of(db, views) == [], time
    assert counts(db, "(state, strategy, recomputes)::text") == before
    assert db.value("SELECT sum(kept.verify(matview)) FROM kept.views") == 0


def test_what_moves_at_every_instant_needs_a_tick(db):
    for value in ["now()", "now() - baked", "extract(day FROM now() - baked)", "date_trunc('second', now())",
                  "to_char(now(), 'HH24:MI:SS')", "date_bin('59 s', now(), '2001-01-01')", "extract(epoch FROM now())",
                  "extract(julian FROM now())", "date_trunc(remark, now())", "date_bin('1 h', now(), baked)",
                  "extract(epoch FROM now())::int8 / 30", "localtime", "now()::text", "coalesce(baked, now())",
                  "date_trunc('second', least(baked, now()))"]:
        with raises("0A000") as refusal:
            db.keep("v", f"SELECT id, {value} AS moving FROM loaf")
        assert 'column "moving"' in refusal.value.diag.message_detail, value
        assert "kept.tick" in refusal.value.diag.message_hint
    with raises("0A000") as refusal:
        db.keep("v", "SELECT oven, current_date, idle AS rest FROM oven_idle")
    assert re.search('"idle" of view "oven_idle".*"rest"', refusal.value.diag.message_detail)
    for tick in ("0", "999 ms", "-1 min", "often", "2 years"):
        with raises("22023"):
            db.keep("v", "SELECT now()", f"kept.tick = '{tick}'")
    with raises("0A000") as refusal:
        db.keep("v", "SELECT current_date AS day FROM loaf", "kept.maintain = 'immediate'")
    assert 'column "day"' in refusal.value.diag.message_detail
    assert "kept.tick" not in refusal.value.diag.message_hint


TICKED = [
    "SELECT {now} AS as_of, id FROM loaf",
    "SELECT oven, extract(epoch FROM {now} - max(baked)) AS idle FROM loaf GROUP BY oven",
    "SELECT id, {now} - baked AS age, current_date FROM loaf WHERE baked > now() - interval '1 day'",
    "SELECT * FROM (SELECT id, {now} - baked AS age FROM loaf) s WHERE age > '1 min'",
    "SELECT {now} - baked AS age, {now} - baked > '5 min' AS old, count(*) FROM loaf GROUP BY {now} - baked",
    "SELECT id FROM loaf ORDER BY score / (extract(epoch FROM {now} - baked) + 3600) DESC, id LIMIT 2",
    "SELECT oven FROM loaf GROUP BY oven HAVING min({now} - baked) < '1 day'",
    "SELECT id, (SELECT {now} - baked FROM loaf WHERE oven = ferry.id + 2) AS age FROM ferry",
    "SELECT id FROM ferry WHERE sailed < (SELECT min({now} - score * interval '1 h') FROM loaf)",
    "SELECT at, count(id) FROM generate_series({now} - interval '1 h', {now}, '20 min') at"
    " LEFT JOIN loaf ON baked <= at GROUP BY at",
]


def test_a_tick_moves_the_other_uses(clock, db):
    keep_all(db, [query.format(now="now()") for query in TICKED], "kept.tick = '10 min', kept.require_incremental")
    db.keep("idle", "SELECT * FROM oven_idle", "kept.tick = '10 min'")
    rounded = "date_bin('10 min', now(), '2001-01-01')"
    views = {f"v{number}": query.format(now=rounded) for number, query in enumerate(TICKED)}
    views["idle"] = views["v1"]
    before = counts(db, "(strategy, recomputes)::text")
    for time in TIMES[:5]:
        clock.set(time)
        db.execute(WRITES)
        assert faults_of(db, views) == [], time
    assert counts(db, "(strategy, recomputes)::text") == before
    assert db.value("SELECT sum(kept.verify(matview)) FROM kept.views") == 0

    db.execute("ALTER MATERIALIZED VIEW v0 SET (kept.tick = '1 h')")
    assert_matches_query(db, "v0", TICKED[0].format(now="date_trunc('hour', now())"))
    with raises("0A000"):
        db.execute("ALTER MATERIALIZED VIEW v0 RESET (kept.tick)")


@pytest.mark.once
def test_a_comparison_stays_exact_beside_a_tick(clock, db):
    db.keep("v", "SELECT id, now() AS as_of FROM loaf WHERE baked > now() - interval '3 min'", "kept.tick = '1 h'")
    assert db.value("SELECT count(*) FROM v") == 2
    clock.advance(minutes=4)
    db.sync()
    assert db.value("SELECT count(*) FROM v") == 0


@pytest.mark.once
def test_a_replacement_inherits_the_tick(clock, db):
    db.keep("v", "SELECT id, now() AS as_of FROM loaf", "kept.tick = '1 h'")
    db.keep("r", "SELECT -id AS id, now() AS as_of FROM loaf", "kept.replaces = 'v'")
    db.execute("CALL kept.apply_replacement('v', 'r')")
    clock.advance(minutes=90)
    db.sync()
    assert_matches_query(db, "v", "SELECT -id, date_trunc('hour', now()) FROM loaf")


@pytest.mark.once
def test_a_step_comes_by_itself_in_the_pinned_zone(clock, db):
    db.execute("SET TimeZone = 'Asia/Kathmandu'")
    db.keep("v", "SELECT current_date::text AS day")
    db.keep("ticking", "SELECT now() AS as_of", "kept.tick = '1 s'")
    db.execute("RESET TimeZone")
    clock.set("2031-03-09 23:50:00+05:45")
    db.sync()
    assert db.value("TABLE v") == "2031-03-09"
    clock.set("2031-03-09 23:59:59+05:45")
    db.sync()
    tick = db.value("TABLE ticking")
    wait_until(lambda: db.value("TABLE v") == "2031-03-10" and db.value("TABLE ticking") > tick, "the step")


def rows_read(db):
    return dict(statistics(db, r"""SELECT relname::text, pg_stat_get_tuples_returned(oid) FROM pg_class
                                   WHERE relname LIKE 'big%' OR relname LIKE 'kept\_state%'"""))


@pytest.mark.once
def test_nothing_is_done_between_steps_and_a_step_writes_what_it_changes(clock, db):
    db.execute("""CREATE TABLE big (id int PRIMARY KEY, born date);
                  INSERT INTO big SELECT n, date '2001-01-01' + n FROM generate_series(0, 364) n""")
    query = "SELECT id, extract(year FROM age(born)) AS years FROM big"
    db.keep("v", query)
    db.keep("whole", "SELECT sum(id) OVER (ROWS extract(day FROM now())::int PRECEDING) FROM big")
    db.sync()
    read, before = rows_read(db), counts(db, "(batches, recomputes)::text")
    for _ in range(3):
        clock.advance(minutes=20)
        db.execute(WRITES)
        db.sync()
    assert (rows_read(db), counts(db, "(batches, recomputes)::text")) == (read, before)
    assert db.value("SELECT kept.verify('v')") == 0

    versions = "SELECT id, xmin::text FROM v"
    stored = set(db.execute(versions))
    clock.advance(minutes=20)
    assert_matches_query(db, "v")
    assert_matches_query(db, "whole")
    assert [id for id, _ in set(db.execute(versions)) - stored] == [67]
    assert "Value of the time: a step reads all of its input" in db.value("SELECT kept.explain('v')")
    assert db.status("whole", "strategy") == "recompute"


@pytest.mark.parametrize("stop", ["fast", "immediate"])
@pytest.mark.once
def test_steps_that_pass_while_the_server_is_down(clock, server, db, stop):
    views = keep_all(db, [PLACES[0], "SELECT day, current_date - day AS ago, trips FROM v0", TICKED[0].format(
        now="date_trunc('hour', now())")])
    before = counts(db, "recomputes")
    for time in (TIMES[1], TIMES[4], TIMES[2]):  # at last the clock is set back
        db.execute(WRITES)
        server.stop(stop)
        clock.set(time)
        db = server.start().connect()
        assert faults_of(db, views) == [], time
    assert counts(db, "recomputes") == before


HORIZONS = [
    "at > now() - interval '30 days'", "at <= now() + interval '1 month'", "now() - at < interval '5 days'",
    "at - now() > interval '-400 days'", "extract(epoch FROM now() - at) / 86400 < n", "at::date = current_date - 45",
    "at >= date_trunc('year', now(), zone)", "at >= date_trunc('month', localtimestamp) - interval '11 months'",
    "at > now() AT TIME ZONE zone", "at > now() - interval '3 days' OR at < now() - interval '90 days'",
    "abs(extract(epoch FROM now() - at)) < 900000", "at > now() - n * interval '1 day'",
    "localtimestamp + interval '1 month -3 days' * (id % 7) <= at",
]
CUTOFFS = [
    "SELECT b.id, z.id AS zone FROM big b JOIN zones z ON z.id = b.n WHERE b.at >= date_trunc('month', now(), z.name)",
    "SELECT b.id, name FROM big b LEFT JOIN zones z ON z.id = b.n AND z.id > 5 WHERE b.at > now() - interval '9 days'",
    """SELECT z.name, count(*) FROM zones z JOIN (SELECT n AS zone, at FROM big WHERE at > now() - interval '1 year') b
       ON z.id = b.zone GROUP BY 1""",
]
# The rows that the time has passed are in these, or can be.
NO_CUTOFFS = [
    "SELECT b.id, z.name FROM big b JOIN zones z ON z.id = b.n WHERE b.at < now() - interval '9 days'",
    "SELECT b.id, z.name FROM big b JOIN zones z ON z.id = b.n WHERE NOT b.at > now() - interval '9 days'",
    "SELECT b.id, z.name FROM big b JOIN zones z ON z.id = b.n WHERE b.at > now() - interval '9 days' OR z.id = 3",
    "SELECT b.id, z.name, b.at > now() - interval '9 days' AS recent FROM big b JOIN zones z ON z.id = b.n",
    """WITH joined AS MATERIALIZED (SELECT b.id, b.at FROM big b JOIN zones z ON z.id = b.n)
       SELECT id FROM joined WHERE at > now() - interval '9 days' UNION ALL SELECT id FROM joined WHERE id % 9 = 0""",
]
NO_HORIZONS = ["at < now() - n * interval '1 day'", "at > now() + id * interval '1 day'", "n > extract(day FROM now())"]


@pytest.mark.once
def test_rows_that_the_time_has_passed_are_not_indexed_until_the_clock_is_set_back(clock, server, db):
    db.execute("""CREATE TABLE big (id int PRIMARY KEY, at timestamptz, n int, zone text);
                  INSERT INTO big SELECT i, now() + i * interval '11 hours', i % 50,
                                         (ARRAY['Pacific/Apia', 'UTC+160', 'UTC-160'])[abs(i) % 3 + 1]
                  FROM generate_series(-40000, 1000) i;
                  CREATE TABLE zones (id int PRIMARY KEY, name text);
                  INSERT INTO zones SELECT i, 'UTC-' || abs(i) % 12 FROM generate_series(-49, 49) i""")
    small = [f"SELECT id FROM big WHERE {condition}" for condition in HORIZONS] + CUTOFFS
    large = [f"SELECT id FROM big WHERE {condition}" for condition in NO_HORIZONS] + NO_CUTOFFS + [
        """SELECT b.id, f.id AS ferry FROM big b JOIN ferry f ON b.at BETWEEN f.sailed - 3000 AND f.sailed - 2990
           WHERE b.at < now()"""]
    views = keep_all(db, small + large)
    sizes, before = counts(db, "state_bytes"), counts(db, "recomputes")
    assert [sizes[view] < 270_000 for view in views] == [True] * len(small) + [False] * len(large)
    for time in ("2031-03-31 12:00-04:00", "2031-03-08 03:00-05:00", "2031-03-06 03:00-05:00", "2032-01-01 00:01-05:00",
                 "2028-02-29 00:01-05:00", "2028-03-31 00:01-04:00"):
        db.execute(f"UPDATE big SET at = at + interval '40 days' WHERE id % 97 = 0; {WRITES}")
        db.execute("UPDATE zones SET name = 'UTC+' || length(name) * abs(id) % 11 WHERE id % 5 = 0")
        server.stop("fast")
        clock.set(time)
        db = server.start().connect()
        assert faults_of(db, views) == [], time
    assert counts(db, "recomputes") == before


@pytest.mark.once
def test_views_on_views_step_together(clock, db):
    db.keep("below", "SELECT id, current_date AS day FROM ferry")
    db.keep("above", "SELECT id, current_date - day AS apart FROM below", "kept.notify = 'above'")
    db.sync()
    versions = "SELECT id, xmin::text, apart FROM above ORDER BY id"
    stored = db.execute(versions)
    clock.advance(days=1)
    assert_matches_query(db, "below")
    assert db.execute(versions) == stored

    db.execute("CALL kept.pause('below')")
    clock.advance(days=1)
    assert db.value("SELECT kept.verify('below') + kept.verify('above')") == 0
    db.execute("CALL kept.resume('below')")
    assert_matches_query(db, "below")
    assert_matches_query(db, "above")


@pytest.mark.once
def test_a_step_over_many_rows_does_not_give_way_to_a_recompute(clock, db):
    db.execute("CREATE TABLE big AS SELECT n, date '1950-01-01' + n % 20000 AS born FROM generate_series(1, 200000) n")
    db.keep("v", "SELECT n, extract(year FROM age(born)) FROM big")
    before = counts(db, "recomputes")
    clock.advance(days=1)
    assert counts(db, "recomputes") == before
    assert db.value("SELECT kept.verify('v')") == 0


@pytest.mark.once
def test_a_step_can_fail_and_the_next_can_mend_it(clock, db):
    db.keep("v", "SELECT id, 1 / (date '2031-03-09' - current_date) AS n FROM ferry")
    db.sync()
    clock.advance(days=1)
    wait_until(lambda: db.status("v") == "error", "the error")
    clock.advance(days=1)
    wait_until(lambda: db.status("v") == "ready", "the next day's step")
    assert_matches_query(db, "v")


@pytest.mark.once
def test_keys_sinks_replacements_and_dumps(clock, server, db):
    db.keep("v", PLACES[0], "kept.schema = 'day date, trips int8 NOT NULL, UNIQUE NULLS NOT DISTINCT (day)'")
    db.keep("stamped", "SELECT id, now() AS as_of FROM loaf",
            f"{TICK}, kept.schema = 'id int PRIMARY KEY, as_of timestamptz NOT NULL'")
    db.execute("CREATE TABLE target (id int PRIMARY KEY, as_of timestamptz)")
    db.execute("CALL kept.create_sink('out', 'stamped', 'target', key => '{id}')")
    clock.advance(days=1)
    db.execute("CALL kept.execute(%s)", f"CREATE OR REPLACE MATERIALIZED VIEW v AS {PLACES[0].replace('6', '3')}")
    db.execute("CALL kept.execute(%s)",
               "CREATE OR REPLACE MATERIALIZED VIEW stamped AS SELECT id, now() FROM loaf WHERE id > 1")
    clock.advance(days=1)
    assert_matches_query(db, "v")
    stamped = "SELECT id, date_trunc('minute', now()) FROM loaf WHERE id > 1"
    assert_matches_query(db, "stamped", stamped)
    assert row_texts(db, "TABLE target") == row_texts(db, stamped)

    dump = server.run("pg_dump")
    clock.advance(days=1)
    db.execute("CREATE DATABASE copy")
    server.psql(dump, dbname="copy")
    copy = server.connect("copy")
    assert_matches_query(copy, "v")
    clock.advance(days=1)
    assert_matches_query(copy, "stamped", stamped)
    assert_matches_query(copy, "v")


COMPARISONS = [
    "valid @> now()", "now() <@ tstzrange(at, ends, '(]')", "valid && tstzrange(now(), now() + '3 h')",
    "tstzrange(now() - interval '1 day', NULL) @> at", "valid << tstzrange(now(), now(), '[]')",
    "daterange(at::date, ends::date) @> current_date", "(at, ends) OVERLAPS (now(), interval '2 h')",
    "age(now(), at) < '30 days'", "age(now(), at) >= '1 month 1 day 5 hours'", "'-1 day' < age(at, now())",
    "age(localtimestamp, at::timestamp) < id * interval '1 h'", "extract(year FROM age(now(), at)) >= 1",
    "extract(epoch FROM age(now(), at)) / 3600 < 800", "-90000 > date_part('epoch', age(at, now()))",
    "age(at) > '2 months'", "extract(day FROM now() - at) < 3", "extract(day FROM now() - at) <= -1.5",
    "id % 40 = date_part('days', now() - at)::int", "0 <> extract(day FROM at - now())",
    "floor(extract(epoch FROM now() - at) / 3600) > 30", "ceil(extract(epoch FROM now() - at) / 86400) >= id % 9",
    "(extract(epoch FROM now() - at) / 86400)::int < 2", "abs(extract(epoch FROM now() - at)) < 7200",
    "coalesce(ends, now()) - at > '1 day'", "coalesce(ends, now()) >= now()", "least(ends, now()) - at > '20 h'",
    "at > (SELECT now() - max(score) * interval '1 day' FROM loaf)",
    "at > now() - id * interval '1 min'", "now() + (id % 3 * interval '1 month 2 days' - id * interval '1 h') < ends",
    "at::timestamp <= localtimestamp - make_interval(days => id % 2, secs => id)", "at > now() - (ends - at)",
    "at > now() - make_interval(secs => id * 25.5)", "now() - interval '90 s' * -id <= ends",
    "age(coalesce(ends, now()), at) > '1 month'", "CASE WHEN id % 2 = 0 THEN now() ELSE ends END > at",
]


def test_comparisons_read_only_the_rows_that_cross(clock, db):
    """A row lies every 7 hours, for over a year before and two months after. All lie at 20 past the hour."""
    db.execute("""CREATE TABLE big (id int PRIMARY KEY, at timestamptz, ends timestamptz, valid tstzrange);
                  INSERT INTO big SELECT n, at, ends, CASE WHEN n % 11 > 0 THEN tstzrange(at, ends) ELSE 'empty' END
                  FROM generate_series(0, 1500) n,
                       LATERAL (SELECT timestamptz '2030-02-20 00:20' + n * interval '7 h' AS at) a,
                       LATERAL (SELECT CASE WHEN n % 3 > 0 THEN at + n % 50 * interval '1 h' END AS ends) e;
                  INSERT INTO big VALUES (-1, NULL, NULL, NULL); ANALYZE big""")
    db.execute("ALTER TABLE big ADD zone text DEFAULT 'Japan'; UPDATE big SET zone = 'UTC' WHERE id < 9; ANALYZE big")
    with_steps = ["SELECT id, current_date - at::date FROM big WHERE at > now() - interval '1 year'",
                  "SELECT id, (now() AT TIME ZONE zone)::date FROM big"]
    views = keep_all(db, [f"SELECT id FROM big WHERE {condition}" for condition in COMPARISONS] + with_steps)
    before = counts(db, "(strategy, recomputes)::text")
    read = rows_read(db)
    for _ in range(5):
        clock.advance(seconds=1)
        db.sync()
    # Each real second adds a few rows to every state's count, so the bound is on each relation and not on their sum.
    assert {name: rows - read[name] for name, rows in rows_read(db).items() if rows - read[name] >= 1000} == {}

    for hours in [1] * 5 + [7, 19, 24 * 20, 11] + [5] * 8 + [24 * 29, 13, 13, 13]:
        clock.advance(hours=hours)
        db.execute("UPDATE big SET at = at - interval '3 h' WHERE id %% 97 = %s", hours % 97)
        assert faults_of(db, views) == [], db.value("SELECT now()")
    assert counts(db, "(strategy, recomputes)::text") == before


def test_the_time_against_a_list_has_a_rule(clock, db):
    query = "SELECT id FROM loaf WHERE now() > ALL (VALUES (baked + '1 hour'), (baked + score * interval '1 hour'))"
    views = keep_all(db, [query], "kept.maintain = 'async'")
    before = counts(db, "recomputes")
    for _ in range(3):
        clock.advance(hours=3)
        assert faults_of(db, views) == []
    assert counts(db, "recomputes") == before


@pytest.mark.once
def test_the_time_in_a_function_is_as_if_written_out(clock, db):
    db.execute("""CREATE FUNCTION days_since(day date) RETURNS int LANGUAGE sql AS 'SELECT current_date - day';
                  CREATE FUNCTION since(at timestamptz) RETURNS interval LANGUAGE sql STABLE AS 'SELECT now() - at'""")
    with raises("0A000", "the current time as an output") as refusal:
        db.keep("v", "SELECT since(baked) AS age FROM loaf")
    assert re.search('function.*since.*"age"', refusal.value.diag.message_detail)
    views = keep_all(db, ["SELECT days_since(sailed) FROM ferry", "SELECT id FROM loaf WHERE since(baked) < '1 day'"])
    db.keep("v", "SELECT since(baked) AS age FROM loaf", TICK)
    clock.advance(days=1, hours=1)
    assert faults_of(db, views | {"v": "SELECT date_trunc('minute', now()) - baked FROM loaf"}) == []


def test_a_function_that_is_called_sees_the_last_tick(clock, db):
    db.execute("""
        CREATE FUNCTION since(at timestamptz) RETURNS interval IMMUTABLE LANGUAGE plpgsql AS $$
            DECLARE r record; BEGIN SELECT at INTO r; RETURN now() - r.at; END $$;
        CREATE FUNCTION today() RETURNS date STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN 'today'::date; END $$;
        CREATE FUNCTION tokyo() RETURNS date SET timezone = 'Asia/Tokyo' RETURN current_date""")
    hour = "date_trunc('hour', now())"
    answers = {
        "SELECT id, since(baked) FROM loaf": f"SELECT id, {hour} - baked FROM loaf",
        "SELECT since('2031-01-01')": f"SELECT {hour} - '2031-01-01'",
        "SELECT today(), tokyo()": "SELECT current_date, tokyo()",
    }
    for query in answers:
        with raises("0A000", "(?s)It reads the current time.*kept.tick"):
            db.keep("v", query)
    views = {view: answers[query] for view, query in keep_all(db, answers, "kept.tick = '1 h'").items()}
    assert set(counts(db, "strategy").values()) == {"recompute"}
    for number, time in enumerate(TIMES[:5]):
        clock.set(time)
        if number % 2 == 0:
            db.execute(WRITES)
        assert faults_of(db, views) == [], time
    before = counts(db, "recomputes")
    clock.advance(minutes=30)
    assert counts(db, "recomputes") == before
    assert db.value("SELECT sum(kept.verify(matview)) FROM kept.views") == 0

    db.execute("BEGIN")
    started = db.value("SELECT now()")
    db.execute("REFRESH MATERIALIZED VIEW v0")
    assert db.value("SELECT now()") == started
    db.execute("COMMIT")
    db.execute("ALTER MATERIALIZED VIEW v1 SET (kept.tick = '10 min')")
    assert_matches_query(db, "v1", "SELECT date_bin('10 min', now(), '2001-01-01') - '2031-01-01'")


@pytest.mark.once
def test_a_comparison_that_no_index_serves_says_so(db):
    db.keep("v", "SELECT id FROM loaf WHERE extract(hour FROM now() - baked) < 3")
    assert db.status("v", "strategy") == "recompute"
    assert "reads all of its input every second" in db.value("SELECT kept.explain('v')")
