"""What the generator knows at one place in a query."""

from dataclasses import dataclass, field, replace
from itertools import count
from random import Random
from typing import Callable, Iterator, Sequence, TypeVar

from fragment import COLUMNS, Fragment, sql

T = TypeVar("T")


@dataclass
class Budget:
    """Shared by a whole query. Few operators over small tables keep every result small."""

    operators: int
    aliases: Iterator[int] = field(default_factory=lambda: count(1))


@dataclass(frozen=True)
class Context:
    random: Random
    budget: Budget
    features: frozenset[str]
    sources: tuple[str, ...]
    make_source: Callable[["Context"], Fragment]
    local: tuple[Fragment, ...] = ()
    outer: tuple[Fragment, ...] = ()
    # Aggregates and window functions, which would change their meaning inside a subquery.
    computed: tuple[Fragment, ...] = ()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def spend(self) -> bool:
        self.budget.operators -= 1
        return self.budget.operators >= 0

    def alias(self) -> str:
        return f"r{next(self.budget.aliases)}"

    def source(self) -> tuple[Fragment, str]:
        """A FROM item and its alias. It may refer to the queries around this one."""
        alias = self.alias()
        return sql("", "{} " + alias, self.make_source(self)), alias

    def reading(self, *aliases: str) -> "Context":
        columns = (Fragment(kind, f"{alias}.{name}") for alias in aliases for name, kind in COLUMNS.items())
        return replace(self, local=tuple(columns), computed=())

    def subquery(self) -> "Context":
        return replace(self, local=(), computed=(), outer=self.outer + self.local)

    def uncorrelated(self) -> "Context":
        return replace(self, outer=())
