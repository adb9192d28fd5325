"""Random queries, made of the operators that keep, make and destroy keys."""

from dataclasses import dataclass
from itertools import count
from random import Random

from sources import PREDICATES, VALUES, Table, literal

# (from, to, template). About half of them can merge values.
CONVERSIONS = [
    ("int4", "int8", "{}::int8"),
    ("int4", "numeric", "{}::numeric(30, 2)"),
    ("int4", "float8", "{}::float8"),
    ("int4", "text", "{}::text"),
    ("int4", "int4", "({} / 2)"),
    ("int4", "int4", "nullif({}, 1)"),
    ("int4", "bool", "{}::bool"),
    ("int8", "float8", "{}::float8"),
    ("int8", "numeric", "{}::numeric"),
    ("numeric", "numeric", "{}::numeric(30, 2)"),
    ("numeric", "text", "{}::text"),
    ("numeric", "int8", "{}::int8"),
    ("float8", "text", "{}::text"),
    ("text", "text", "{}::varchar(1)::text"),
    ("text", "text", "lower({})"),
    ("text", "text", "substring({} FROM 'b')"),
    ("text", "bpchar", "{}::bpchar"),
    ("text", "folded", "{}::folded"),
    ("folded", "text", '({}::text COLLATE "default")'),
    ("bpchar", "text", "{}::text"),
    ("bool", "int4", "{}::int4"),
]
TAGS: list[list[str]] = [[], ["1", "2", "3", "NULL::int4"], ["1", "1.0", "2"], ["'a'::folded", "'A'::folded"]]
NUMBERS = {"int4", "int8", "numeric", "float8"}


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


@dataclass(frozen=True)
class Select:
    sql: str
    kinds: list[str]  # of its columns, which are named c0, c1, ...


def listed(values: list[Value]) -> str:
    return ", ".join(value.sql for value in values)


def select(values: list[Value], rest: str, modifier: str = "") -> Select:
    outputs = ", ".join(f"{value.sql} AS c{i}" for i, value in enumerate(values))
    return Select(f"SELECT {modifier}{outputs} {rest}", [value.kind for value in values])


class Generator:
    def __init__(self, random: Random, tables: list[Table]) -> None:
        self.random = random
        self.tables = tables
        self.aliases = count()

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def some(self, values: list[Value], most: int) -> list[Value]:
        return self.random.sample(values, self.random.randint(1, min(most, len(values))))

    def converted(self, value: Value) -> Value:
        _, kind, template = self.random.choice([each for each in CONVERSIONS if each[0] == value.kind])
        return Value(template.format(value.sql), kind)

    def partner(self, value: Value, values: list[Value]) -> Value:
        alike = [other for other in values if other.kind == value.kind and other != value]
        return self.random.choice(alike) if alike else Value(literal(self.random, value.kind), value.kind)

    def expression(self, value: Value, scope: list[Value]) -> Value:
        draw = self.random.random()
        if draw < 0.15:
            return self.converted(value)
        if draw < 0.2:
            other = self.partner(value, scope).sql
            templates = ["coalesce({}, {})", "CASE WHEN {0} = {1} THEN {1} ELSE {0} END", "greatest({}, {})"]
            return Value(self.random.choice(templates).format(value.sql, other), value.kind)
        return value

    def outputs(self, scope: list[Value]) -> list[Value]:
        chosen = [value for value in scope if self.chance(0.8)][:7] or scope[:1]
        return [self.expression(value, scope) for value in chosen]

    def equality(self, left: list[Value], right: list[Value]) -> str:
        for _ in range(8):
            one, other = (self.expression(self.random.choice(side), side) for side in (left, right))
            kinds = {one.kind, other.kind}
            if kinds <= {"text", "folded"} and self.chance(0.5):
                return f"{one.sql}::folded COLLATE {self.random.choice(['nocase', 'ucs_basic'])} = {other.sql}::folded"
            if len(kinds) == 1 or kinds <= NUMBERS:
                return f"{one.sql} {self.random.choice(['='] * 8 + ['IS NOT DISTINCT FROM', '<='])} {other.sql}"
        return "true"

    def condition(self, scope: list[Value]) -> str:
        value, draw = self.random.choice(scope), self.random.random()
        flags = [each for each in scope if each.kind == "bool"]
        if draw < 0.2 and flags:
            return self.random.choice(PREDICATES).replace("flag", self.random.choice(flags).sql)
        if draw < 0.5:
            return f"{value.sql} IS {self.random.choice(['NOT NULL', 'NOT NULL', 'NULL'])}"
        if draw < 0.7:
            return self.equality([value], [Value(literal(self.random, value.kind), value.kind)])
        if draw < 0.85:
            return f"({self.condition(scope)} OR {self.condition(scope)})"
        return self.equality(scope, scope)

    def item(self, depth: int, outer: list[Value]) -> tuple[str, list[Value]]:
        alias = f"s{next(self.aliases)}"
        if depth <= 0 and not outer:
            table = self.random.choice(self.tables)
            return f"{table.name} {alias}", [Value(f"{alias}.{n}", kind) for n, kind in table.columns.items()]
        inner = self.query(depth, outer)
        return f"LATERAL ({inner.sql}) {alias}", [Value(f"{alias}.c{i}", k) for i, k in enumerate(inner.kinds)]

    def source(self, depth: int, outer: list[Value]) -> tuple[str, list[Value]]:
        """FROM and WHERE, which ties a lateral query to its outer row."""
        pass_down = depth > 1 and self.chance(0.5)
        item, scope = self.item(depth - 1, outer if pass_down else [])
        conditions = [self.equality(scope, outer)] if outer and not pass_down else []
        conditions += [self.condition(scope) for _ in range(self.random.choice([0, 0, 1, 1, 2]))]
        return f"FROM {item} WHERE {' AND '.join(conditions) or 'true'}", scope

    def whole_tables(self) -> list[Select]:
        """Deeper queries seldom let a wrong key of a table or of a cast show."""
        selects = []
        for table in self.tables:
            columns = [Value(name, kind) for name, kind in table.columns.items()]
            for values in (columns, [self.converted(column) for column in columns]):
                selects.append(select(values, f"FROM {table.name}"))
        return selects

    def query(self, depth: int, outer: list[Value]) -> Select:
        operators = [self.plain, self.join, self.join, self.join, self.full_join, self.grouped, self.distinct]
        operators += [self.limited, self.numbered, self.combined, self.subquery, self.function, self.constants]
        operators += [self.lateral_join] * (depth > 0)
        return self.random.choice(operators)(depth, outer)

    def plain(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        return select(self.outputs(scope + outer[:1]), rest)

    def join(self, depth: int, outer: list[Value]) -> Select:
        kind = self.random.choice(["INNER", "LEFT", "LEFT", "RIGHT"])
        lateral = kind != "RIGHT" and self.chance(0.35)
        left, left_scope = self.item(self.random.randrange(max(depth, 1)), outer if depth > 0 else [])
        right, right_scope = self.item(depth - 1, left_scope if lateral and depth > 0 else [])
        scope = left_scope + right_scope
        on = ["true" if lateral else self.equality(left_scope, right_scope)]
        on += [self.condition(scope) for _ in range(self.chance(0.4))]
        where = self.condition(scope) if self.chance(0.3) else "true"
        return select(self.outputs(scope), f"FROM {left} {kind} JOIN {right} ON {' AND '.join(on)} WHERE {where}")

    def lateral_join(self, depth: int, outer: list[Value]) -> Select:
        """The right side has keys that hold for one left row only, and is tied to the left's first column."""
        left, scope = self.item(0, [])
        right = self.random.choice([self.limited, self.distinct, self.grouped, self.numbered])(depth - 1, scope[:1])
        alias = f"s{next(self.aliases)}"
        scope += [Value(f"{alias}.c{i}", kind) for i, kind in enumerate(right.kinds)]
        kind = self.random.choice(["INNER", "INNER", "LEFT"])
        return select(self.outputs(scope + outer[:1]), f"FROM {left} {kind} JOIN LATERAL ({right.sql}) {alias} ON true")

    def full_join(self, depth: int, outer: list[Value]) -> Select:
        (left, left_scope), (right, right_scope) = self.item(depth - 1, []), self.item(0, [])
        pairs = [(one, other) for one in left_scope for other in right_scope if one.kind == other.kind]
        if not pairs:
            return self.plain(depth, outer)
        one, other = pairs[0] if self.chance(0.6) else self.random.choice(pairs)
        scope = left_scope + right_scope
        extra = f" AND {self.condition(scope)}" * self.chance(0.3)
        merged = Value(f"coalesce({one.sql}, {other.sql})", one.kind)
        rest = f"FROM {left} FULL JOIN {right} ON {one.sql} = {other.sql}{extra}"
        return select([merged, *self.outputs(scope)], rest)

    def grouped(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        keys = [self.expression(value, scope) for value in self.some(scope, 3)]
        shown = [key for key in keys if self.chance(0.85)]
        if self.chance(0.3):  # the stored form can split a group of equal values
            keys += [Value(f'{key.sql}::text COLLATE "C"', "text") for key in keys]
        calls = [Value("count(*)", "int8")]
        for value in [each for each in scope if each.kind in NUMBERS][:1]:
            calls.append(Value(f"max({value.sql})" + " FILTER (WHERE false)" * self.chance(0.2), value.kind))
        if self.chance(0.15):
            return select(calls, rest)
        grouping = self.random.choice(["{}"] * 4 + ["ROLLUP ({})", "GROUPING SETS (({0}), ({0}))"])
        if grouping != "{}" and self.chance(0.5):
            calls.append(Value(f"grouping({listed(keys)})", "int4"))
        return select(shown + calls, f"{rest} GROUP BY {grouping.format(listed(keys))}")

    def distinct(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        if self.chance(0.5):
            return select(self.outputs(self.some(scope, 2)), rest, "DISTINCT ")
        keys, outputs = listed(self.outputs(self.some(scope, 2))), self.outputs(scope)
        outputs += [Value("generate_series(1, 2)", "int4")] * self.chance(0.3)
        return select(outputs, rest + f" ORDER BY {keys}" * self.chance(0.5), f"DISTINCT ON ({keys}) ")

    def limited(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        limit = self.random.choice(["LIMIT 1", "LIMIT 1", "LIMIT 2", "FETCH FIRST 1 ROW WITH TIES", "OFFSET 1"])
        return select(self.outputs(scope), f"{rest} ORDER BY {self.random.choice(scope).sql} {limit}")

    def numbered(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        function = self.random.choice(["row_number", "row_number", "rank"])
        partition = f"PARTITION BY {listed(self.outputs(self.some(scope, 2)))}" * self.chance(0.7)
        inner = select([Value(f"{function}() OVER ({partition})", "int8"), *self.outputs(scope)], rest)
        bound = self.random.choice(["true", "true", "c0 = 1", "c0 <= 1", "c0 <= 2"])
        return Select(f"SELECT * FROM ({inner.sql}) numbered WHERE {bound}", inner.kinds)

    def combined(self, depth: int, outer: list[Value]) -> Select:
        branches: list[Select] = []
        tags = self.random.choice(TAGS)
        for _ in range(self.random.choice([2, 2, 3])):
            rest, scope = self.source(depth, outer)
            values = self.outputs(self.some(scope, 3))
            if branches:
                values = [self.partner(Value("", kind), scope) for kind in branches[0].kinds[bool(tags):]]
            tag = [Value(self.random.choice(tags), "folded" if len(tags) == 2 else "numeric")] if tags else []
            branches.append(select(tag + values, rest))
        operators = ["UNION ALL"] * 4 + ["UNION", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]
        sql = branches[0].sql
        for branch in branches[1:]:
            sql = f"({sql}) {self.random.choice(operators)} ({branch.sql})"
        columns = [Value(f"c{i}::{kind}", kind) for i, kind in enumerate(branches[0].kinds)]
        return select(columns, f"FROM ({sql}) combined")

    def subquery(self, depth: int, outer: list[Value]) -> Select:
        rest, scope = self.source(depth, outer)
        inner_rest, inner_scope = self.source(depth - 1, scope)
        value = self.random.choice(inner_scope)
        test = self.random.choice([f"EXISTS (SELECT {inner_rest})", f"{{}} IN (SELECT {value.sql} {inner_rest})"])
        test = "NOT " * self.chance(0.4) + test.format(self.partner(value, scope).sql)
        if self.chance(0.5):
            return select(self.outputs(scope), f"{rest} AND {test}")
        scalar = Value(f"(SELECT {value.sql} {inner_rest} LIMIT 1)", value.kind)
        return select([*self.outputs(scope), self.random.choice([scalar, Value(test, "bool")])], rest)

    def function(self, depth: int, outer: list[Value]) -> Select:
        item, scope = self.item(depth - 1, outer if depth > 0 else [])
        value = self.random.choice(scope)
        call = f"unnest(ARRAY[{value.sql}, {value.sql}])"
        if self.chance(0.3):
            return select([*self.outputs(scope), Value(call, value.kind)], f"FROM {item}")
        added = [Value("f.n", "int8"), Value("f.v", value.kind)]
        return select(self.outputs(added + scope), f"FROM {item}, {call} WITH ORDINALITY f(v, n)")

    def constants(self, depth: int, outer: list[Value]) -> Select:
        kinds = self.random.sample(list(VALUES), 2)
        size = self.random.randint(1, 3)
        rows = [f"({', '.join(literal(self.random, kind) for kind in kinds)})" for _ in range(size)]
        columns = [Value(f"column{i + 1}", kind) for i, kind in enumerate(kinds)]
        return select(self.outputs(columns), f"FROM (VALUES {', '.join(rows)}) constants")
