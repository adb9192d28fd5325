"""A reserve is chosen by the first bytes of its sort keys, where those tell the order."""

import pytest

from harness import assert_matches_query

# Some differ in their first byte, some only after the eighth, and some are compressed.
TEXT = """CASE i % 5 WHEN 0 THEN md5(i::text) WHEN 1 THEN 'same start' || md5(i::text) WHEN 2 THEN upper(md5(i::text))
          WHEN 3 THEN left('é' || i * 7919 % 1000, i % 6) ELSE md5(i::text) || repeat('.', 3000 * (i % 100 / 99)) END"""
VALUES = {
    "text by bytes": f'({TEXT}) COLLATE "C"',
    "varchar by bytes": f'({TEXT})::varchar COLLATE "C"',
    "char by bytes": f"(({TEXT})::char(3) || repeat(' ', i % 3) || repeat(E'\\t', i % 2))::bpchar COLLATE \"C\"",
    "text by a language": f'({TEXT}) COLLATE "und-x-icu"',
    "bytea": f"convert_to({TEXT}, 'UTF8')",
    "uuid": "overlay(md5(i::text) PLACING repeat('0', 20 * (i % 2)) FROM 1)::uuid",
    "inet": "set_masklen('0.0.0.0'::inet + (hashint4(i)::int8 & 4294967295), 8 + i % 25)",
}


@pytest.mark.parametrize("kind", VALUES)
@pytest.mark.parametrize("order", ["ASC", "DESC", "DESC NULLS LAST"])
def test_a_reserve_holds_the_leading_rows(db, kind, order):
    if "icu" in VALUES[kind] and not db.value("SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("the server has no ICU")
    db.execute(f"""CREATE TABLE t AS SELECT i AS id, CASE WHEN i % 97 > 0 THEN {VALUES[kind]} END AS value
                   FROM generate_series(1, 9000) i""")
    leading = f"SELECT id FROM t ORDER BY value {order}, id LIMIT 700"
    db.keep("v", leading, "kept.maintain = 'immediate', kept.require_incremental")
    for _ in range(12):
        assert_matches_query(db, "v")
        db.execute(f"DELETE FROM t WHERE id IN ({leading})")
    assert db.status("v", "recomputes") == 0
