"""Queries that give (d, k, x) with one right answer, and what a view over one is partitioned and filtered by."""

from random import Random
from typing import Callable

from sources import DAYS, TABLES

PARTITIONINGS = ["d", "d", "d", "d / 6", "d / 4, k", "k", "kept.bucket(3, d)", "x", "d + k", "d IS NULL, d > 11"]

NAME = "(ARRAY['a', 'Ä', 'B', 'b', 'z', 'é', 'E'])[x]"
FIELDS = ["d + k", "-x", f"lower({NAME})", f'{NAME} COLLATE "de-x-icu"']

CONDITIONS = [
    "l.d = r.d",
    "l.d = r.d",
    "l.d = r.d AND l.k = r.k",
    "l.d = r.d AND l.x > r.x",
    "l.d / 6 = r.d / 6",
    "l.d = r.d + 3",
    "r.d BETWEEN l.d - 3 AND l.d",
    "l.d < r.d AND r.x = 1",
    "l.k = r.k AND l.x = r.x",
    "l.d = r.x",
    "l.d IS NOT DISTINCT FROM r.d",
    "(l.d = r.d OR l.x = r.x + 7)",
    "l.d = r.d AND l.k = 1",
]
KEYS = ["d", "d", "d / 6", "k", "d, k"]

UNARY = [
    "SELECT * FROM {0} l WHERE x > 2",
    "SELECT * FROM {0} l WHERE d < 15 OR k = 1",
    "SELECT * FROM {0} l WHERE k IS NULL OR d IS NULL OR d > 9",
    "SELECT d + 2 AS d, k, x FROM {0} l",
    "SELECT coalesce(d, 5) AS d, x / 3 AS k, k AS x FROM {0} l",
    "SELECT CASE WHEN x > 5 THEN d ELSE k END AS d, k, x FROM {0} l",
    "SELECT DISTINCT d, k, x / 5 AS x FROM {0} l",
    "SELECT DISTINCT ON ({key}) * FROM {0} l ORDER BY {key}, x, d, k",
    "SELECT d, k, sum(x)::int AS x FROM {0} l GROUP BY d, k",
    "SELECT d / 6 * 6 AS d, max(k) AS k, count(*)::int AS x FROM {0} l GROUP BY 1",
    "SELECT d, min(k) AS k, sum(x)::int AS x FROM {0} l GROUP BY d HAVING count(*) = 1",
    "SELECT max(d) AS d, k, count(x)::int AS x FROM {0} l GROUP BY k",
    "SELECT d, k, count(*)::int AS x FROM {0} l GROUP BY ROLLUP (d, k)",
    "SELECT 3 AS d, min(k) AS k, count(*)::int AS x FROM {0} l",
    "SELECT d, k, sum(x) OVER (PARTITION BY {key})::int AS x FROM {0} l",
    "SELECT d, k, rank() OVER (PARTITION BY {key} ORDER BY x)::int AS x FROM {0} l",
    "SELECT d, k, count(*) OVER (ORDER BY d)::int AS x FROM {0} l",
    "SELECT * FROM {0} l ORDER BY x, d, k LIMIT 4",
    "SELECT * FROM {0} l ORDER BY d, k, x OFFSET 2",
    "SELECT g AS d, k, x FROM {0} l, generate_series(d, d + 1) g",
    "WITH w AS (SELECT * FROM {0} l) SELECT l.d, r.k, r.x FROM w l JOIN w r ON {on}",
    "SELECT g AS d, k, x FROM generate_series(0, 12, 2) g LEFT JOIN {0} r ON r.d = g",
    "SELECT * FROM {0} l UNION ALL VALUES (1, 1, 1), (20, 2, 2)",
    "WITH RECURSIVE w AS (SELECT * FROM {0} l UNION SELECT d + 9, k, x FROM w WHERE d < 9) TABLE w",
]
BINARY = [
    "SELECT l.d, r.k, l.x + r.x AS x FROM {0} l {join} {1} r ON {on}",
    "SELECT r.d, l.k, r.x FROM {0} l {join} {1} r ON {on}",
    "SELECT coalesce(l.d, r.d) AS d, l.k, r.x FROM {0} l FULL JOIN {1} r ON l.d = r.d",
    "SELECT r.d, l.k, l.x FROM {0} l FULL JOIN {1} r ON l.d = r.d AND l.x < r.x",
    "SELECT l.* FROM {0} l LEFT JOIN {1} r ON {on} WHERE r.d IS NULL",
    "SELECT l.d, l.k, r.x FROM {0} l {join} {1} r ON {on} WHERE coalesce(r.k, 1) = 1",
    "SELECT * FROM {0} l WHERE {maybe_not} EXISTS (SELECT FROM {1} r WHERE {on})",
    "SELECT * FROM {0} l WHERE d {maybe_not} IN (SELECT d FROM {1} r WHERE x < 7)",
    "SELECT * FROM {0} l WHERE x = 1 OR {maybe_not} EXISTS (SELECT FROM {1} r WHERE {on})",
    "SELECT * FROM {0} l WHERE x >= ALL (SELECT x FROM {1} r WHERE {on})",
    "SELECT * FROM {0} l WHERE x > (SELECT avg(x) FROM {1} r)",
    "SELECT d, k, (SELECT count(*)::int FROM {1} r WHERE {on}) AS x FROM {0} l",
    "SELECT d, k, (SELECT x FROM {1} r WHERE {on} ORDER BY x LIMIT 1) AS x FROM {0} l",
    "SELECT t.d, l.k, t.x FROM {0} l, LATERAL (SELECT * FROM {1} r WHERE {on} ORDER BY x, d LIMIT 2) t",
    "SELECT l.d, l.k, t.x FROM {0} l LEFT JOIN LATERAL (SELECT sum(x)::int AS x FROM {1} r WHERE {on} GROUP BY k) t"
    " ON true",
    "SELECT * FROM {0} l UNION ALL SELECT * FROM {1} r",
    "SELECT d, k / 2 AS k, 0 AS x FROM {0} l {set_operation} SELECT d, k / 2, 0 FROM {1} r",
]


def _relation(random: Random, depth: int) -> str:
    return f"({_select(random, depth)})" if depth > 0 and random.random() < 0.5 else random.choice(TABLES)


def _select(random: Random, depth: int) -> str:
    return random.choice(random.choice([UNARY, BINARY])).format(
        _relation(random, depth - 1),
        _relation(random, depth - 1),
        on=random.choice(CONDITIONS),
        key=random.choice(KEYS),
        join=random.choice(["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN"]),
        maybe_not=random.choice(["", "NOT"]),
        set_operation=random.choice(["UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL"]),
    )


def random_query(random: Random) -> str:
    return _select(random, 3)


def _compared(random: Random) -> str:
    return random.choice(["<", "<=", "=", "=", ">=", ">", "<>"])


FILTERS: list[Callable[[Random], str]] = [
    lambda r: f"d {_compared(r)} {r.randrange(DAYS)}",
    lambda r: f"{r.randrange(10)}::int8 {_compared(r)} x",
    lambda r: f"d IN ({r.randrange(DAYS)}, NULL, {r.randrange(DAYS)})",
    lambda r: f"{r.choice('dkx')} IS {r.choice(['', 'NOT'])} NULL",
    lambda r: f"d + k {_compared(r)} (SELECT {r.randrange(DAYS)})",
    lambda r: f"-x {_compared(r)} {-r.randrange(10)}",
    lambda r: f"kept.bucket(3, d) = {r.randrange(3)}",
    lambda r: f"lower({NAME}) {_compared(r)} '{r.choice('abez')}'",
    lambda r: f"{NAME} COLLATE \"{r.choice(['de-x-icu', 'de-x-icu', 'C'])}\" {_compared(r)} '{r.choice('aÄbBéE')}'",
]
