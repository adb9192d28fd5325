"""A row is decoded as its table was when it was written, whatever the worker has read of the catalog since."""

import pytest

from harness import assert_matches_query


@pytest.mark.parametrize("decoded_early", [False, True])
def test_rows_are_read_with_the_columns_that_they_had(server, db, decoded_early):
    db.execute("""CREATE TABLE t (unused int2, n int2);
                  CREATE TABLE other AS SELECT 7::int2 AS n;
                  INSERT INTO t SELECT 1, i FROM generate_series(1, 5) i""")
    db.keep("v", "SELECT sum(n) FROM (SELECT n FROM t UNION ALL TABLE other) both_tables")
    db.sync()
    recomputes = db.status("v", "recomputes")
    with server.connect() as writer:
        writer.execute("BEGIN; DELETE FROM t")
        if decoded_early:
            db.execute("CREATE TABLE flushes_the_wal ()")
            db.sync()
        writer.execute("ALTER TABLE t ALTER unused TYPE int4; COMMIT")  # which rewrites no row
    assert_matches_query(db, "v")
    assert db.status("v", "recomputes") == recomputes
