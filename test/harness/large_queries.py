"""Queries that have many parts of one kind, by their number."""

import math
import re
from pathlib import Path
from typing import Callable

from .session import Session

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT i, i FROM generate_series(1, 20) i"


def each(count: int, text: str, separator: str = ", ") -> str:
    return separator.join(text.format(i=i, next=i + 1, odd=2 * i + 3) for i in range(count))


def pairs(count: int) -> str:
    return each(count, "({i}, {i})")


def nested_ctes(levels: int) -> str:
    step = "c{next} AS MATERIALIZED (SELECT id, CASE WHEN v > {i} THEN v ELSE 1 END AS v FROM c{i})"
    return f"WITH c0 AS (TABLE t), {each(levels, step)} TABLE c{levels}"


def doubling_ctes(step: str, levels: int) -> str:
    return f"WITH c0 AS (TABLE t), {each(levels, 'c{next} AS (' + step + ')')} TABLE c{levels}"


def laterals(step: str, levels: int, first: str = "t l0") -> str:
    return f"SELECT l0.id, l{levels}.v FROM {first} {each(levels, step, ' ')}"


def nested_scalars(levels: int) -> str:
    step = "(SELECT {{}} FROM (SELECT (l{i}.v + l{i}.v) % 97 AS v FROM t WHERE id = 3 OFFSET 0) l{next})"
    value = f"l{levels}.v"
    for i in reversed(range(levels)):
        value = step.format(i=i, next=i + 1).format(value)
    return f"SELECT id, {value} AS v FROM t l0"


# Each names the last one's column twice.
LATERAL_CASE = ", LATERAL (SELECT CASE WHEN l{i}.v > {i} THEN l{i}.v ELSE 1 END AS v OFFSET 0) l{next}"
LATERAL_LEFT = "LEFT JOIN LATERAL (SELECT (l{i}.v + l{i}.v) % 97 AS v OFFSET 0) l{next} ON true"
LATERAL_TABLE = ", LATERAL (SELECT (l{i}.v + l{i}.v + v) % 97 AS v FROM t WHERE id = l0.id OFFSET 0) l{next}"
LATERAL_SCALAR = (", LATERAL (SELECT (SELECT (l{i}.v + l{i}.v + v) % 97 FROM t WHERE id = l0.id) AS v OFFSET 0) "
                  "l{next}")
CORRELATED = "(SELECT id, v + o.v AS v FROM t WHERE id = o.v OFFSET 0) l0"

SELF_JOIN = "SELECT a.id, (a.v + b.v) % 20 + 1 AS v FROM c{i} a JOIN c{i} b ON b.id = a.v"
SELF_UNION = "SELECT id, v FROM c{i} WHERE v % 2 = 0 UNION ALL SELECT id, v + 3 FROM c{i} WHERE v % 2 = 1"


def with_columns(column: str, count: int, joins: str = "") -> str:
    return f"SELECT t.id, {each(count, column + ' AS c{i}')} FROM t {each(count, joins, ' ')}"


def cube(sets: int) -> str:
    columns = round(math.log2(sets))
    return (f"SELECT {each(columns, 'v % {odd} AS c{i}')}, grouping(v % 3, v % 5), count(*), max(id) FROM t "
            f"GROUP BY CUBE ({each(columns, 'v % {odd}')})")


def union(operator: str, count: int) -> str:
    return each(count, "SELECT id, v + {i} % 50 AS v, {i} AS branch FROM t WHERE v > {i} % 9", f" {operator} ")


# Each with a size near the largest that is kept.
LARGE_QUERIES: dict[str, tuple[Callable[[int], str], int]] = {
    "nested CTEs": (nested_ctes, 60),
    "UNION ALL branches": (lambda n: union("UNION ALL", n), 250),
    "UNION branches": (lambda n: union("UNION", n), 250),
    "count(DISTINCT) calls": (
        lambda n: f"SELECT v % 3 AS g, {each(n, 'count(DISTINCT id % {odd}) AS c{i}')} FROM t GROUP BY 1", 200),
    "FILTER calls": (lambda n: f"SELECT {each(n, 'sum(v) FILTER (WHERE id % {odd} = 0) AS c{i}')} FROM t", 600),
    "CUBE sets": (cube, 1280),
    "OR branches": (lambda n: "SELECT id, v FROM t WHERE " + each(n, "(v = {i} AND id >= {i})", " OR "), 1000),
    "rows after IN": (lambda n: f"SELECT id, v FROM t WHERE (id, v) IN ({pairs(n)})", 1000),
    "rows after NOT IN, as an output": (
        lambda n: f"SELECT v, (v, count(*)) NOT IN ({pairs(n)}) FROM t GROUP BY v", 1000),
}

# Each operator of these rests on all before it.
CHAINS: dict[str, tuple[Callable[[int], str], int]] = {
    "CTEs that join the last to itself": (lambda n: doubling_ctes(SELF_JOIN, n), 60),
    "CTEs that unite the last with itself": (lambda n: doubling_ctes(SELF_UNION, n), 60),
    "correlated subqueries": (lambda n: with_columns("(SELECT sum(s.id + {i}) FROM t s WHERE s.v = t.id)", n), 60),
    "EXISTS conditions": (lambda n: "SELECT id FROM t WHERE " + each(
        n, "EXISTS (SELECT FROM t s WHERE s.v = t.id AND s.id <> {i} + 15)", " AND "), 60),
    "inner joins": (lambda n: with_columns("t{i}.v", n, "JOIN t t{i} ON t{i}.id = t.v"), 60),
    "left joins": (lambda n: with_columns("t{i}.v", n, "LEFT JOIN t t{i} ON t{i}.id = t.v AND t{i}.v > {i} % 9"), 60),
}


def peak_mb(session: Session) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{session.pid}/status").read_text())[0]) / 1024
