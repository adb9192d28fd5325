"""SQL as a tree, so that a failing query can be shrunk by replacing a node with a simpler one."""

from dataclasses import dataclass, replace
from typing import Iterator

# Every relation has these columns, so any relation can stand wherever another does.
COLUMNS = {"a": "int", "b": "int", "n": "numeric", "t": "text"}

SIMPLEST = {"int": "1", "numeric": "1.5", "text": "'x'::text", "bool": "true", "source": "keyed"}


@dataclass(frozen=True)
class Fragment:
    """Fragments of one kind (a type, "source" or "query") are interchangeable. Kind "" is just text."""

    kind: str
    template: str
    children: tuple["Fragment", ...] = ()

    def __str__(self) -> str:
        return self.template.format(*self.children)

    def descendants(self) -> Iterator["Fragment"]:
        for child in self.children:
            yield child
            yield from child.descendants()

    def simplifications(self) -> Iterator["Fragment"]:
        """Each tree that differs in one node, the boldest first. PostgreSQL may refuse some."""
        if self.children and self.kind in SIMPLEST:
            yield Fragment(self.kind, SIMPLEST[self.kind])
        if self.kind:
            yield from (node for node in self.descendants() if node.kind == self.kind)
        for i, child in enumerate(self.children):
            for simpler in child.simplifications():
                yield replace(self, children=(*self.children[:i], simpler, *self.children[i + 1:]))


def sql(kind: str, template: str, *children: Fragment | str) -> Fragment:
    return Fragment(kind, template, tuple(Fragment("", c) if isinstance(c, str) else c for c in children))


def listed(items: list[Fragment]) -> Fragment:
    return sql("", ", ".join("{}" for _ in items), *items)


def select_list(values: list[Fragment]) -> Fragment:
    return sql("", ", ".join(f"{{}} AS {name}" for name in COLUMNS), *values)
