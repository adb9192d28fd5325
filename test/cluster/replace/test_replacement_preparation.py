"""A replacement readies the indexes of new keys, and the sinks that take new columns, before it locks the view."""

import pytest

from faults import raises
from harness import assert_matches_query
from replacing import APPLY, NEW, OLD, READ, ROWS, assert_follows, keep_views, or_replace, prepared, set_mode, write

DECLARED = "(id int PRIMARY KEY, g int, n int)"
TOTAL = f"SELECT sum(read) FROM ({READ}) counts (name, read)"


@pytest.fixture(autouse=True)
def view(db):
    """An index on the view tells how much a session has read whenever it writes a row."""
    keep_views(db)
    db.execute(f"""CREATE FUNCTION noted(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
                   BEGIN RAISE NOTICE 'has read %', ({TOTAL}); RETURN n; END $$;
                   CREATE INDEX ON v (noted(n)) WHERE id = 1; CREATE EXTENSION amcheck""")


def commit_having_read_little(applier):
    at_first_write = next(int(notice.split()[-1]) for notice in applier.notices if "has read" in notice)
    assert applier.value(TOTAL) - at_first_write < ROWS / 10
    applier.execute("COMMIT")


def assert_keys_are_trusted(db, count=1):
    assert db.column("SELECT status FROM kept.keys") == ["confirmed"] * count
    indexes = db.column("SELECT indexrelid FROM pg_index WHERE indrelid = 'v'::regclass AND indisunique")
    assert len(indexes) == count
    for index in indexes:
        db.execute("SELECT bt_index_parent_check(%s, true)", index)


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
@pytest.mark.parametrize("maintain", ["async", "immediate", "manual"])
@pytest.mark.parametrize("in_one_step", [True, False])
def test_a_new_key_s_index_is_built_while_the_view_is_written(server, db, in_one_step, maintain, isolation):
    set_mode(db, maintain)
    if not in_one_step:
        db.keep("r", NEW, f"kept.replaces = 'v', kept.schema = '{DECLARED[1:-1]}'")
        db.sync()
    statement = or_replace(NEW, DECLARED) if in_one_step else APPLY
    with prepared(server, db, f"SET TRANSACTION ISOLATION LEVEL {isolation}; {statement}") as applier:
        if maintain != "manual":
            write(db)
            db.execute("INSERT INTO t SELECT i, 0, i FROM generate_series(9000, 9099) i")
            db.sync("v")
    commit_having_read_little(applier)
    assert_keys_are_trusted(db)
    assert db.value("SELECT count(*) FROM pg_class WHERE relname LIKE 'v\\_kept\\_rows%'") == 0
    assert_matches_query(db, "v", NEW) if maintain == "manual" else assert_follows(db, NEW)


def test_a_key_that_was_updated_in_place_meanwhile_is_found_by_its_new_value(server, db):
    db.execute("ALTER TABLE t ALTER n SET NOT NULL, ADD UNIQUE (n); DROP INDEX v_noted_idx")
    db.sync()
    page = "SELECT (ctid::text::point)[0] FROM v WHERE id = 7"
    before = db.value(page)
    with prepared(server, db, or_replace(OLD, "(id int PRIMARY KEY, g int, n int NOT NULL UNIQUE)")) as applier:
        db.execute("UPDATE t SET n = -7 WHERE id = 7")
        db.sync("v")
        assert db.value(page) == before
    applier.execute("COMMIT")
    assert_keys_are_trusted(db, 2)
    db.sync()
    db.execute("SET enable_seqscan = off; SET enable_bitmapscan = off")
    assert "v_n_key" in db.column("EXPLAIN SELECT id FROM v WHERE n IN (7, -7)")[0]
    assert db.column("SELECT id FROM v WHERE n = -7") == [7] and db.column("SELECT id FROM v WHERE n = 7") == []


def test_an_older_snapshot_does_not_use_the_new_index(server, db):
    old = server.connect()
    old.execute("SET enable_seqscan = off; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute("DELETE FROM t WHERE id = 7")
    db.sync()
    db.execute(or_replace(NEW, DECLARED))
    assert old.column("SELECT n FROM v WHERE id = 7") == [7]


@pytest.mark.parametrize("in_one_step", [True, False])
def test_a_lost_key_is_regained_without_a_pass_over_the_rows(server, db, in_one_step):
    db.execute(or_replace(OLD, DECLARED))
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; INSERT INTO t VALUES (7, 7, 8)")
    db.sync()
    query = f"SELECT id, min(g) AS g, min(n) AS n FROM ({NEW}) new GROUP BY id"
    if not in_one_step:
        db.keep("r", query, "kept.replaces = 'v'")
    with prepared(server, db, or_replace(query) if in_one_step else APPLY) as applier:
        db.execute("INSERT INTO t VALUES (8, 8, 9)")
        db.sync("v")
    commit_having_read_little(applier)
    assert_keys_are_trusted(db)
    assert_follows(db, query)


@pytest.mark.parametrize("when", ["before", "meanwhile", "only in the new query"])
def test_an_enforced_key_that_the_rows_violate_is_refused(server, db, when):
    repeat = "INSERT INTO t VALUES (7, 7, 7)"
    db.execute(or_replace(OLD + " WHERE (id, g) <> (7, 7)" if when == "only in the new query" else OLD, DECLARED))
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    db.sync()
    if when != "meanwhile":
        db.execute(repeat)
        db.sync()
    with raises("23505", r"\(id\)=\(7\) is duplicated"):
        with prepared(server, db, or_replace(OLD, DECLARED + " WITH (enforce_keys = true)")):
            if when == "meanwhile":
                db.execute(repeat)
                db.sync("v")


@pytest.mark.parametrize("maintain", ["immediate", "manual"])
def test_a_violated_key_is_refused_where_the_view_s_writes_are_not_logged(new_server, maintain):
    db = new_server({"wal_level": "minimal", "max_wal_senders": 0}).connect()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, g int, n int); INSERT INTO t VALUES (7, 7, 7); BEGIN")
    db.keep("v", OLD, f"kept.maintain = '{maintain}'")
    with raises("23505", r"\(id\)=\(7\) is duplicated"):
        db.execute(or_replace(OLD + " UNION ALL SELECT 7, 0, 0", DECLARED + " WITH (enforce_keys = true)"))


WIDER = f"SELECT id, g, n, CASE WHEN id = 1 THEN 'first' END AS note FROM ({NEW}) new"
COLUMNS = "(id int PRIMARY KEY, g int, n int, note text) WITH (add_columns = true)"
LOGGED_TABLE = """CREATE TABLE out (note text, id int8 PRIMARY KEY, g int, n numeric); CREATE TABLE written (id int8);
                  CALL kept.create_sink('out', 'v', 'out', '{id}');
                  CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
                  BEGIN INSERT INTO public.written VALUES (coalesce(NEW.id, OLD.id)); RETURN NULL; END $$;
                  CREATE TRIGGER log AFTER INSERT OR UPDATE OR DELETE ON out FOR EACH ROW EXECUTE FUNCTION log()"""
SINK = "SELECT id, g, n, note FROM out"


@pytest.mark.parametrize("maintain", ["async", "immediate"])
@pytest.mark.parametrize("default", ["NULL", "'none'"])
def test_a_sink_takes_new_columns_without_a_pass_over_its_table(server, db, maintain, default):
    set_mode(db, maintain)
    db.execute(LOGGED_TABLE)
    db.execute(f"UPDATE out SET note = 'stray' WHERE id IN (1, 9); ALTER TABLE out ALTER note SET DEFAULT {default}")
    db.execute("ANALYZE")
    with prepared(server, db, or_replace(WIDER, COLUMNS)) as applier:
        write(db)
        db.sync("v")
        db.execute("DELETE FROM written")
    commit_having_read_little(applier)
    assert sorted(db.execute(SINK)) == sorted(db.execute(WIDER))
    assert sorted(db.column("TABLE written")) == ([1, 9] if default == "NULL" else [0, 1, 9])
    assert db.column("SELECT state FROM kept.sinks") == ["ready"]


def test_a_sink_s_table_cannot_gain_the_column_behind_the_preparation(server, db):
    db.execute(LOGGED_TABLE + "; ALTER TABLE out DROP note")
    with prepared(server, db, or_replace(WIDER, COLUMNS)) as applier, raises("55P03"):
        db.execute("SET LOCAL lock_timeout = 1; ALTER TABLE out ADD note text")
    commit_having_read_little(applier)


@pytest.mark.parametrize("key", ["id::text", "id::varchar", 'id::text COLLATE "C"'])
def test_a_sink_finds_a_removed_text_key_by_the_view_s_own_index(server, db, key):
    db.execute("CREATE TABLE out (id text PRIMARY KEY, n int)")
    db.keep("texts", f"SELECT {key} AS id, max(n) AS n FROM t GROUP BY 1", "kept.maintain = 'immediate'")
    db.execute("CALL kept.create_sink('out', 'texts', 'out', '{id}'); ANALYZE")
    with server.connect() as writer:
        writer.execute("BEGIN; DELETE FROM t WHERE id = 9")
        assert dict(writer.execute(READ))["texts"] < 10
        assert writer.value("SELECT count(*) FROM out") == ROWS - 1


@pytest.mark.parametrize("maintain", ["async", "immediate"])
def test_a_replacement_right_after_a_sink_s_table_gains_the_view_s_column(db, maintain):
    set_mode(db, maintain)
    db.execute(LOGGED_TABLE + "; ALTER TABLE out DROP note")
    db.execute(or_replace(WIDER, COLUMNS))
    db.execute("ALTER TABLE out ADD note text; DELETE FROM written")
    db.execute(or_replace(WIDER + " WHERE id <> 5"))
    db.await_sink("ready")
    assert sorted(db.execute(SINK)) == sorted(db.execute(WIDER + " WHERE id <> 5"))
    assert sorted(db.column("TABLE written")) == [1, 5]


def test_a_sink_takes_a_column_that_was_renamed_to_one_of_the_view_s(db):
    db.execute(LOGGED_TABLE + "; ALTER TABLE out RENAME note TO remark")
    db.execute(or_replace(WIDER, COLUMNS))
    db.execute("ALTER TABLE out RENAME remark TO note; DELETE FROM written")
    db.execute(or_replace(WIDER + " WHERE id <> 5"))
    assert sorted(db.execute(SINK)) == sorted(db.execute(WIDER + " WHERE id <> 5"))
    assert sorted(db.column("TABLE written")) == [1, 5]
