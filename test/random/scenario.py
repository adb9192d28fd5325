"""One round of the test: tables, views, and the writes to check them under."""

import re
from dataclasses import dataclass
from random import Random

import psycopg2.errors
from harness import Session

import tables
from fragment import Fragment
from functions import definitions
from queries import OPERATORS, projected, random_query

FEATURES = frozenset([*OPERATORS, *tables.OPTIONAL, "clock", "plain_view", "ordinary_matview", "kept_source"])
RESET = "DROP SCHEMA IF EXISTS scratch CASCADE; CREATE SCHEMA scratch; SET search_path = scratch"
START = "2031-03-08 12:05:00-05:00"
ZONE = "America/New_York"
MOST_ROWS = 300
MOST_SOURCE_ROWS = 12


@dataclass(frozen=True)
class View:
    name: str
    query: Fragment
    kind: str  # "kept", or as a source for those "VIEW" or "MATERIALIZED VIEW"

    def text(self) -> str:
        """The query, after the functions that it calls."""
        return ";\n".join([*definitions(self.query), str(self.query)])

    def create(self, options: str) -> str:
        if self.kind == "kept":
            return f"CREATE MATERIALIZED VIEW {self.name} WITH ({options}) AS\n{self.query}"
        return f"CREATE {self.kind} {self.name} AS\n{self.query}"


@dataclass(frozen=True)
class Write:
    """Writes with equal numbers share a transaction. The views are checked after each batch."""

    batch: int
    transaction: int
    statement: str


@dataclass(frozen=True)
class Scenario:
    rows: list[str]
    views: list[View]
    writes: list[Write]
    hours: list[int]  # by which the clock jumps before each batch

    def setup(self) -> list[str]:
        text = " ".join([*self.rows, *(v.text() for v in self.views), *(w.statement for w in self.writes)])
        used = [create for name, create in tables.DEFINITIONS.items() if re.search(rf"\b{name}", text)]
        return [RESET, *used, *self.rows]

    def batches(self) -> list[list[str]]:
        """The transactions of each batch."""
        grouped: dict[int, dict[int, list[str]]] = {}
        for write in self.writes:
            grouped.setdefault(write.batch, {}).setdefault(write.transaction, []).append(write.statement)
        return [[";\n".join(["BEGIN", *each, "COMMIT"]) for each in batch.values()] for batch in grouped.values()]

    def script(self, options: str) -> str:
        """The scenario for psql, ending with the last view's rows and its query's."""
        views = [each for view in self.views for each in (*definitions(view.query), view.create(options))]
        statements = [*self.setup(), *views, "CALL kept.sync()"]
        for batch, hours in zip(self.batches(), self.hours):
            statements += [f"-- The clock jumps by {hours} h"] * (hours > 0) + [*batch, "CALL kept.sync()"]
        statements.append("SELECT matview, state, strategy, recomputes, error FROM kept.views")
        statements += [f"TABLE {view.name};\n{view.query}" for view in self.views[-1:]]
        return "".join(f"{statement};\n" for statement in [f"-- It is {START} in {ZONE}", *statements])


def row_count(session: Session, query: Fragment) -> int | None:
    """None for the rare query that PostgreSQL itself cannot plan."""
    try:
        count = f"SELECT count(ROW(counted.*)) FROM ({query}) counted"
        return int(session.value(";".join([*definitions(query), count])))
    except psycopg2.errors.FeatureNotSupported:
        return None
    except psycopg2.Error as error:
        raise RuntimeError(f"the generator made a bad query: {query}") from error


def source_kind(random: Random, features: frozenset[str]) -> str:
    kinds = {"kept_source": ["kept"] * 4, "plain_view": ["VIEW"] * 2, "ordinary_matview": ["MATERIALIZED VIEW"]}
    return random.choice([kind for name in kinds if name in features for kind in kinds[name]] or [""])


def random_views(session: Session, random: Random, features: frozenset[str], count: int, size: int) -> list[View]:
    views: list[View] = []
    sources = tables.readable(features)
    room = len(sources) * 3 // 2
    while sum(view.kind == "kept" for view in views) < count:
        name, kind = f"v{len(views) + 1}", source_kind(random, features)
        is_source = kind and len(sources) < room and random.random() < 0.3
        query = random_query(random, features, sources, min(size, 2) if is_source else size)
        rows = row_count(session, query)
        if rows is None or rows > (MOST_SOURCE_ROWS if is_source else MOST_ROWS):
            continue
        # A query that starts empty tends to stay so, which tests little.
        if rows == 0 and random.random() < 0.8:
            continue
        if is_source:
            session.execute(f"CREATE TABLE {name} AS {query}")
            sources.append(name)
            views.append(View(name, query, kind))
        else:
            views.append(View(name, projected(random, query) if random.random() < 0.2 else query, "kept"))
    return views


def random_scenario(
    session: Session, seed: int, features: frozenset[str], *, views: int, size: int, batches: int
) -> Scenario:
    random = Random(seed)
    targets = tables.writable(features)
    rows = tables.initial_rows(random, targets) + tables.indexes(random, targets)
    writes = [
        Write(batch, transaction, statement)
        for batch in range(batches)
        for transaction in range(random.choice([1, 1, 2, 3]))
        for statement in tables.transaction(random, targets)
    ]
    session.execute(";".join([RESET, *tables.DEFINITIONS.values(), *rows]))
    hours = [random.choice([0, 0, 1, 5, 13, 24, 31]) if "clock" in features else 0 for _ in range(batches)]
    return Scenario(rows, random_views(session, random, features, views, size), writes, hours)
