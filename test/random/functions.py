"""Calls of SQL functions with random bodies. A function is named after its definition, so it can shrink."""

from dataclasses import dataclass, replace
from hashlib import md5
from typing import Callable

from context import Context
from fragment import COLUMNS, Fragment

MARKS = ["", "", "STABLE", "IMMUTABLE"]
PARAMETERS = ["int", "int", "numeric", "text"]


@dataclass(frozen=True)
class Call(Fragment):
    """Its first child is the body, and the others are the arguments. The template is the definition."""

    def name(self) -> str:
        return "f_" + md5(self.template.format(self.children[0]).encode()).hexdigest()[:8]

    def definition(self) -> str:
        return f"CREATE OR REPLACE FUNCTION {self.name()}{self.template.format(self.children[0])}"

    def __str__(self) -> str:
        # The argument of an int may be a bigint, such as a count.
        arguments = (f"({value})::{kind}" for value, kind in zip(self.children[1:], PARAMETERS))
        return f"{self.name()}({', '.join(arguments)})"


def definitions(query: Fragment) -> list[str]:
    """Of the functions that it calls, each after those that its body calls."""
    calls = [node for node in query.descendants() if isinstance(node, Call)]
    return [call.definition() for call in reversed(calls)]


def call(context: Context, kind: str, body: Callable[[Context], Fragment], arguments: list[Fragment]) -> Fragment:
    """A function of that type. With no kind, it gives a set of rows."""
    parameters = tuple(Fragment(each, f"${number}") for number, each in enumerate(PARAMETERS, 1))
    result = kind or f"TABLE ({', '.join(f'{name} {each}' for name, each in COLUMNS.items())})"
    traits = f"{context.pick(MARKS)} {context.pick(['', '', 'STRICT'])}"
    quoting = context.pick(["BEGIN ATOMIC {}; END", "SET search_path = scratch AS $body$ {} $body$"])
    template = f"({', '.join(PARAMETERS)}) RETURNS {result} LANGUAGE sql {traits} {quoting}"
    sources = tuple(name for name in context.sources if not name.startswith("with_"))
    inside = replace(context, sources=sources, local=(), computed=(), outer=parameters)
    return Call(kind, template, (body(inside), *arguments))
