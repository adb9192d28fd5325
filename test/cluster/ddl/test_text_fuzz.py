"""Mutates the texts that pg_kept parses itself. Each must be accepted whole, or refused cleanly."""

import random
import re

import psycopg2
import pytest

from harness import Server

ROUNDS = 1500
SCHEMA = '"é" bigint CONSTRAINT k PRIMARY KEY, s varchar(3) NULL, UNIQUE NULLS NOT DISTINCT (s, "é")'
CREATE = "CREATE MATERIALIZED VIEW v WITH (kept.maintain = manual, kept.{} = %s) AS TABLE t"
CASES = {
    "schema": (CREATE.format("schema"), SCHEMA),
    "assertions": (CREATE.format("assert_not_null"), 'id, "s"'),
    "lag": (CREATE.format("max_lag"), "1 day 2.5 s"),
    "settings": (CREATE.format("settings"), '{"TimeZone": "UTC", "DateStyle": "ISO, DMY"}'),
    "definitions": (
        "CALL kept.execute(%s)",
        f"CREATE MATERIALIZED VIEW IF NOT EXISTS public.v ({SCHEMA}) WITH (maintain = manual) AS TABLE t;",
    ),
    "clauses": (
        "CALL kept.execute(%s)",
        "CREATE OR REPLACE MATERIALIZED VIEW v (a, b) IN CLUSTER w "
        "WITH (ASSERT NOT NULL a, maintain = manual, ASSERT NOT NULL b) AS TABLE t",
    ),
    "label": (
        "CREATE MATERIALIZED VIEW v AS TABLE t; SECURITY LABEL FOR kept ON MATERIALIZED VIEW v IS %s",
        '{"format": 1, "schema": "declared", "not_null": ["id"], "options": {"maintain": "manual"}, '
        '"keys": [{"columns": ["id"], "primary": true, "name": "k"}], "settings": {"TimeZone": "UTC"}}',
    ),
}
NOISE = [
    *"()[]{},;.:=\"'\\-\n é名",
    *"-- /* */ $$ U&\"a\" E'\\ null true [] {} 0 -1 1e999 99999999999 infinity".split(),
    *"FOR REPLACEMENT ALTER SCHEMA SWAP APPLY USING NOT NULL LIKE DEFAULT serial".split(),
    "x" * 200,
]


def mutate(text: str, dice: random.Random) -> str:
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(dice.choice([1, 1, 2, 4])):
        at = dice.randrange(len(pieces) + 1)
        removed = dice.choice([0, 1, 1, 2, 5, len(pieces)])
        pieces[slice(at, at + removed)] = dice.choice([[], [dice.choice(NOISE)], dice.sample(pieces or [""], 1)])
    return "".join(pieces)


@pytest.mark.once
@pytest.mark.parametrize("case", CASES)
def test_mutated_text_is_accepted_or_refused_cleanly(server: Server, case: str) -> None:
    statement, sample = CASES[case]
    session = server.connect()
    session.execute("CREATE TABLE t (id int PRIMARY KEY, s text)")
    dice = random.Random(case)
    accepted = 0
    for text in [sample] + [mutate(sample, dice) for _ in range(ROUNDS)]:
        session.execute("BEGIN")
        try:
            session.execute(statement, text)
        except psycopg2.Error as error:
            assert text != sample and error.pgcode and not error.pgcode.startswith("XX"), f"{text!r}: {error}"
        else:
            accepted += 1
            # Whatever was accepted can be read back, and makes a view again.
            ((name, again),) = session.execute("SELECT matview::text, kept.show_create(matview) FROM kept.views")
            session.execute(f"DROP MATERIALIZED VIEW {name}; {again}")
        session.execute("ROLLBACK")
    assert 1 < accepted < ROUNDS
