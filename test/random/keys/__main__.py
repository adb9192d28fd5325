"""Looks for rows that refute a key or a NOT NULL that pg_kept claims for a random query."""

import argparse
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass
from random import Random
from typing import Any

import psycopg2
from harness import Server, Session

from selects import Generator, Select
from sources import SET_UP, Table, random_table

# The implicit casts that a declared schema may ask for. Some of them merge values.
DECLARABLE = {
    "int4": ["int8", "numeric(20, 2)", "float4"],
    "int8": ["numeric", "float8"],
    "numeric": ["float8"],
    "text": ["varchar(40)", "char(40)"],
    "bpchar": ["text"],
}
ILL_FORMED = re.compile("collation mismatch|determine which collation|FULL JOIN is only supported")


@dataclass
class Claims:
    query: str
    refutations: dict[str, str]  # for each claim, a condition over the query's rows, q


def duplicates(key: str) -> str:
    return f"EXISTS (SELECT FROM q GROUP BY {key} HAVING count(*) > 1)"


def accepts(session: Session, schema: str, query: Select, refusals: str = "") -> bool:
    """Raises for any refusal but those that the pattern allows."""
    options = f"kept.maintain = 'manual', kept.schema = '{schema}'"
    try:
        session.execute(f"SAVEPOINT s; EXPLAIN CREATE MATERIALIZED VIEW v WITH ({options}) AS {query.sql}")
    except psycopg2.Error as error:
        if not re.search("no collation was derived" + refusals, str(error)):
            raise
        return False
    finally:
        session.execute("ROLLBACK TO s; RELEASE s")
    return True


def inferred_claims(session: Session, query: Select) -> dict[str, str]:
    schema = session.value("SELECT kept.infer_schema(%s)", query.sql)
    accepts(session, schema, query)
    keys = re.findall(r"UNIQUE (?:NULLS NOT DISTINCT )?\((.*?)\)", schema)
    columns = re.findall(r"(c\d+) (?:[^,]|,\d)* NOT NULL", schema)
    return {f"key ({key})": duplicates(key) for key in keys} | {
        f"{column} NOT NULL": f"EXISTS (SELECT FROM q WHERE {column} IS NULL)" for column in columns
    }


def declared_claim(session: Session, random: Random, query: Select) -> dict[str, str]:
    """A random key under random declared types, if pg_kept confirms it."""
    types = [random.choice([kind, *DECLARABLE.get(kind, [])]) for kind in query.kinds]
    key = [i for i in range(len(types)) if random.random() < 0.7] or [0]
    schema = ", ".join(f"c{i} {kind}" for i, kind in enumerate(types))
    schema += f", UNIQUE NULLS NOT DISTINCT ({', '.join(f'c{i}' for i in key)})"
    if not accepts(session, schema, query, "|cannot be confirmed|would round"):
        return {}
    casts = (f"c{i}" if types[i] == query.kinds[i] else f"c{i}::{types[i]}" for i in key)
    return {f"declared key in [{schema}]": duplicates(", ".join(casts))}


def unless_ill_formed(session: Session, sql: str) -> list[tuple[Any, ...]]:
    """No rows if PostgreSQL objects to what the generator made."""
    session.execute("SAVEPOINT s")
    try:
        return session.execute(sql)
    except psycopg2.Error as error:
        if not ILL_FORMED.search(str(error)):
            raise
        return []
    finally:
        session.execute("ROLLBACK TO s; RELEASE s")


def refuted(session: Session, claims: Claims) -> list[str]:
    if not claims.refutations:
        return []
    sql = f"WITH q AS MATERIALIZED ({claims.query}) SELECT {', '.join(claims.refutations.values())}"
    rows = unless_ill_formed(session, sql)
    return [claim for row in rows for claim, result in zip(claims.refutations, row) if result]


def random_claims(session: Session, random: Random, tables: list[Table]) -> Claims:
    while True:
        query = Generator(random, tables).query(random.choice([1, 1, 2, 2, 3]), [])
        try:
            if unless_ill_formed(session, f"EXPLAIN {query.sql}"):
                return Claims(query.sql, inferred_claims(session, query) | declared_claim(session, random, query))
        except psycopg2.Error:
            print(*(statement for table in tables for statement in table.statements), query.sql, sep=";\n")
            raise


def play(session: Session, seed: int, arguments: argparse.Namespace, totals: Counter[str]) -> bool:
    """One transaction, never committed, so that a deferred constraint is never checked."""
    random = Random(seed)
    tables = [random_table(random, f"t{i}") for i in range(3)]
    definitions = [statement for table in tables for statement in table.statements]
    session.execute("BEGIN; " + "; ".join(definitions))
    all_claims = [random_claims(session, random, tables) for _ in range(arguments.queries)]
    all_claims += [Claims(q.sql, inferred_claims(session, q)) for q in Generator(random, tables).whole_tables()]
    totals["queries"] += len(all_claims)
    totals.update("NOT NULL" if "NOT NULL" in c else c.split(" ")[0] for each in all_claims for c in each.refutations)
    failures = []
    for _ in range(arguments.fillings):
        inserts = [insert for table in tables for insert in table.random_inserts(random)]
        session.execute("SAVEPOINT empty; CALL insert_what_fits(%s::text[])", inserts)
        failures += [(claims.query, wrong, inserts) for claims in all_claims if (wrong := refuted(session, claims))]
        session.execute("ROLLBACK TO empty")
    session.execute("ROLLBACK")
    if failures:
        query, wrong, inserts = min(failures, key=lambda failure: len(failure[0]))
        print(f"-- With --seed {seed}, these rows refute: {'; '.join(wrong)}. Some inserts may be refused.")
        print(*definitions, *inserts, query, "", sep=";\n")
    return not failures


def main() -> int:
    parser = argparse.ArgumentParser(prog="make random-keys T=", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the first round; each further round adds one")
    parser.add_argument("--seconds", type=float, default=20, help="start no round after this long (default 20)")
    parser.add_argument("--queries", type=int, default=40, help="random ones in a round (default 40)")
    parser.add_argument("--fillings", type=int, default=3, help="of the tables, in a round (default 3)")
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    with Server({"jit": "off"}) as server:
        session = server.start().connect()
        session.execute("CREATE EXTENSION pg_kept;" + SET_UP)
        started, rounds, passed = time.monotonic(), 0, True
        while passed and time.monotonic() - started < arguments.seconds:
            passed = play(session, arguments.seed + rounds, arguments, totals)
            rounds += 1
    print(
        f"{totals['queries']} queries in {time.monotonic() - started:.1f} s: {totals['key']} inferred keys,",
        f"{totals['declared']} declared keys and {totals['NOT NULL']} non-null columns were checked. Rounds:",
    )
    print(f"{rounds - (not passed)} passed, {int(not passed)} failed")
    if not all(totals[kind] for kind in ("key", "declared", "NOT NULL")):
        raise RuntimeError("nothing was claimed of some kind, so nothing was tested")
    return int(not passed)


sys.exit(main())
