"""Scalar expressions. None can fail, and none depends on the order in which rows are read."""

from dataclasses import replace

import functions
from context import Context
from fragment import COLUMNS, SIMPLEST, Fragment, sql

TYPES = list(COLUMNS.values())
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]
LITERALS = {
    "int": ["0", "1", "2", "3", "4"],
    "numeric": ["0.0", "1", "1.0", "1.00", "2.5", "2.50", "-0.125", "3.75"],
    "text": ["''", "'x'", "'X'", "'y'", "'é'", "'it''s'"],
}

# A template, then the types of its arguments.
FUNCTIONS: dict[str, list[tuple[str, ...]]] = {
    "int": [
        ("({} + {})", "int", "int"),
        ("({} - {})", "int", "int"),
        ("({} % 2)", "int"),
        ("({} / nullif({}, 0))", "int", "int"),
        ("greatest({}, {})", "int", "int"),
        ("length({})", "text"),
        ("({})::int", "bool"),
    ],
    "numeric": [
        ("({} + {})", "numeric", "numeric"),
        ("({} * {})", "numeric", "int"),
        ("round({}, 1)", "numeric"),
        ("({})::numeric", "int"),
    ],
    "text": [
        ("({} || {})", "text", "text"),
        ("lower({})", "text"),
        ("left({}, 1)", "text"),
        ("concat({}, {})", "text", "int"),
        ("({})::text", "numeric"),
    ],
    "bool": [
        ("({} AND {})", "bool", "bool"),
        ("({} OR {})", "bool", "bool"),
        ("({} OR {})", "bool", "bool"),
        ("(NOT {})", "bool"),
        ("({} IS NOT TRUE)", "bool"),
        ("({} IN (0, 2, {}))", "int", "int"),
        ("({} LIKE 'x%')", "text"),
    ],
}

# A round starts on this day at 12:05, the day before clocks change, and its clock then jumps by whole hours. These
# all change on the hour, so a view and its query agree although they read the clock at other instants, or by ticks.
TODAY = "date '2031-03-08'"
START = "timestamptz '2031-03-08 12:00-05'"
AT = f"({START} + ({{0}} % 5) * interval '11 hours')"
OF_THE_TIME = {
    "int": [
        f"((current_date - {TODAY}) % 4)",
        f"((now()::date - {TODAY} + {{0}}) % 3)",
        "(extract(hour FROM now())::int % 3)",
        f"(extract(day FROM age({TODAY} - ({{0}} % 5)::int))::int % 4)",
        "(extract(day FROM date_bin('7 hours', now(), '2031-01-01'))::int % 3)",
        f"((now() AT TIME ZONE CASE WHEN {{0}} > 1 THEN 'Asia/Tokyo' ELSE 'UTC' END)::date - {TODAY})",
        f"(extract(day FROM now() + '3 days' - {AT})::int % 4)",
        f"((coalesce({AT}, now())::date - {TODAY}) % 4)",
        f"(extract(hour FROM least({AT}, now()))::int % 5)",
        f"((greatest(now() - interval '1 day', {AT}, NULL)::date - {TODAY}) % 4)",
        f"(extract(hour FROM CASE WHEN {{0}} > 2 THEN now() WHEN {{0}} > 0 THEN {AT} END)::int % 3)",
    ],
    "numeric": [
        "extract(dow FROM date_trunc('day', now()))",
        f"extract(dow FROM date_trunc('day', greatest({START} + '9 hours', least(now(), {AT}))))",
    ],
    "text": [
        "to_char(now(), 'am')",
        "left(to_char(current_date + ({0} % 5)::int, 'dy'), 1)",
        f"to_char(coalesce(nullif({AT}, {START}), least(now(), {START} + '2 days')), 'am')",
    ],
    "bool": [
        f"({AT} < now())",
        f"({AT} < current_date)",
        f"({TODAY} + ({{0}} % 5)::int = current_date)",
        f"(now() - {AT} < '7 hours')",
        f"(tstzrange({AT}, {AT} + '1 day') @> now())",
        f"(age(now(), {AT}) < '1 day')",
        f"(extract(day FROM now() - {AT}) = 1)",
        f"(coalesce({AT}, now()) > now() - interval '5 hours')",
        f"(least({AT}, now())::date = current_date)",
    ],
}

ANY_TYPE_AGGREGATES: dict[str, list[str]] = {
    "int": ["count({0})", "count(DISTINCT {0})"],
    "numeric": [],
    "text": ["array_agg({0} ORDER BY ({0})::text)", "jsonb_agg({0} ORDER BY ({0})::text DESC)"],
}
# Where an aggregate picks among equal numerics, trim_scale hides whether it took 1.0 or 1.00.
# Quarters add up exactly as floats.
OF_PAIRS = ["corr", "covar_samp", "regr_slope", "regr_intercept", "regr_r2", "regr_sxy", "regr_avgx"]
AGGREGATES: dict[str, list[tuple[str, str]]] = {
    "int": [
        *[("count(*)", "int")] * 3,
        ("min({0})", "int"),
        ("max({0})", "int"),
        *[(f"bit_{name}({{0}})", "int") for name in ("and", "or", "xor")],
        ("product_mod_7({0})", "int"),
        ("percentile_disc(0.5) WITHIN GROUP (ORDER BY {0})", "int"),
        ("mode() WITHIN GROUP (ORDER BY {0})", "int"),
        ("(percentile_disc(ARRAY[0, 0.3, 1]) WITHIN GROUP (ORDER BY {0} DESC))[2]", "int"),
        ("regr_count({0}, {0} % 2)", "int"),
    ],
    "numeric": [
        *[(f"{name}({{0}})", kind) for name in ("sum", "sum", "avg") for kind in ("int", "numeric")],
        ("sum(DISTINCT {0})", "int"),
        ("var_samp({0})", "int"),
        ("stddev_pop({0})", "numeric"),
        ("min({0})", "numeric"),
        ("max({0})", "numeric"),
        ("sum(({0})::float8 / 4)", "int"),
        ("percentile_cont(0.5) WITHIN GROUP (ORDER BY {0})", "int"),
        ("percentile_cont(0.9) WITHIN GROUP (ORDER BY {0} DESC)", "numeric"),
        *[(f"{name}(({{0}})::float8 / 4)", "int") for name in ("avg", "var_pop", "stddev")],
        *[(f"{name}(({{0}})::float8, abs(({{0}}) - 2))", "int") for name in OF_PAIRS],
    ],
    "text": [
        ("min({0})", "text"),
        ("max({0})", "text"),
        ("string_agg({0}, ',' ORDER BY {0})", "text"),
        ("string_agg(DISTINCT {0}, '/' ORDER BY {0})", "text"),
        ("percentile_disc(0.7) WITHIN GROUP (ORDER BY {0})", "text"),
        ("mode() WITHIN GROUP (ORDER BY {0} DESC)", "text"),
        ("bool_and({0})", "bool"),
        ("bool_or({0})", "bool"),
    ],
}


def column(context: Context, kind: str) -> Fragment:
    visible = context.outer if context.outer and context.chance(0.2) else context.local + context.computed
    candidates = [candidate for candidate in visible if candidate.kind == kind]
    return context.pick(candidates) if candidates else Fragment(kind, SIMPLEST[kind])


def literal(context: Context, kind: str) -> Fragment:
    return Fragment(kind, f"({context.pick([*LITERALS[kind], 'NULL'])})::{kind}")


def wants_time(context: Context, probability: float) -> bool:
    return "clock" in context.features and context.chance(probability)


def of_the_time(context: Context, kind: str) -> Fragment:
    template = context.pick(OF_THE_TIME[kind])
    return sql(kind, template, *([column(context, "int")] if "{0}" in template else []))


def expression(context: Context, kind: str, depth: int = 2) -> Fragment:
    if kind == "bool":
        return condition(context, depth)
    if depth > 0 and wants_subquery(context, 0.04):
        return scalar_subquery(context, kind)
    if wants_time(context, 0.04):
        return of_the_time(context, kind)
    if depth > 0 and "sql_function" in context.features and context.chance(0.04) and context.spend():
        arguments = [expression(context, each, depth - 1) for each in functions.PARAMETERS]
        return functions.call(context, kind, lambda inside: function_body(inside, kind), arguments)
    if depth <= 0 or context.chance(0.65):
        return column(context, kind)
    if context.chance(0.2):
        branches = [expression(context, kind, depth - 1) for _ in range(2)]
        return sql(kind, "CASE WHEN {} THEN {} ELSE {} END", condition(context, depth - 1), *branches)
    if context.chance(0.2):
        return sql(kind, "coalesce({}, {})", expression(context, kind, depth - 1), literal(context, kind))
    return function_call(context, kind, depth)


def function_body(context: Context, kind: str) -> Fragment:
    """One expression, an aggregate, or rows of which only the first counts."""
    if context.chance(0.3):
        return sql("", "SELECT {}", expression(replace(context, local=context.outer, outer=()), kind))
    source, alias = context.source()
    rows = context.reading(alias)
    if context.chance(0.4):
        return sql("", "SELECT {} FROM {}{}", aggregate(rows, kind), source, where(rows))
    found = sql("", "SELECT {} FROM {}{} ORDER BY {}", expression(rows, kind), source, where(rows),
                total_order(rows, alias))
    return sql("", "({}) UNION ALL SELECT {}", found, literal(context, kind)) if context.chance(0.3) else found


def function_call(context: Context, kind: str, depth: int) -> Fragment:
    template, *arguments = context.pick(FUNCTIONS[kind])
    return sql(kind, template, *(expression(context, argument, depth - 1) for argument in arguments))


def condition(context: Context, depth: int = 2) -> Fragment:
    if wants_subquery(context, 0.12):
        return subquery_test(context)
    if depth > 0 and context.chance(0.3):
        return function_call(context, "bool", depth)
    if wants_time(context, 0.06):
        return of_the_time(context, "bool")
    kind = context.pick(TYPES)
    left = expression(context, kind, depth - 1)
    if context.chance(0.15):
        return sql("bool", context.pick(["({} IS NULL)", "({} IS NOT NULL)"]), left)
    right = expression(context, kind, depth - 1)
    if context.chance(0.95 if right == left else 0.25):
        right = literal(context, kind)
    return sql("bool", "({} {} {})", left, context.pick([*COMPARISONS, "IS DISTINCT FROM"]), right)


def link(context: Context, left: tuple[Fragment, ...], right: tuple[Fragment, ...], operator: str) -> Fragment:
    """Compares a column of one side with one of the other, or with two: for BETWEEN, and for an OPEN range."""
    kind = context.pick(["int", *TYPES])

    def one_of(side: tuple[Fragment, ...]) -> Fragment:
        return column(replace(context, local=side, outer=(), computed=()), kind)

    if operator == "BETWEEN":
        value, bounds = context.random.sample([left, right], 2)
        return sql("bool", "({} BETWEEN {} AND {})", one_of(value), one_of(bounds), one_of(bounds))
    if operator == "OPEN":
        value, bounds = context.random.sample([left, right], 2)
        forms = ["({0} >= {1} AND ({2} IS NULL OR {0} < {2}))", "(({0} >= {1} OR {1} IS NULL) AND {2} >= {0})",
                 "(({1} IS NULL OR {0} > {1}) AND ({2} IS NULL OR {0} <= {2}))"]
        return sql("bool", context.pick(forms), one_of(value), one_of(bounds), one_of(bounds))
    return sql("bool", "({} {} {})", one_of(left), operator, one_of(right))


def where(context: Context, probability: float = 0.3) -> Fragment:
    """A WHERE clause or nothing. In a subquery it usually correlates, with any level above."""
    tests = [condition(context)] if context.chance(probability) else []
    if context.outer and context.chance(0.7):
        tests.append(link(context, context.local, context.outer, context.pick(["=", "=", "BETWEEN", *COMPARISONS])))
    if len(tests) == 2:
        tests = [sql("bool", context.pick(["({} AND {})", "({} AND {})", "({} OR {})"]), *tests)]
    return sql("", " WHERE {}", *tests) if tests else sql("", "")


def with_filter(call: str, clause: str) -> str:
    return call.replace(")[2]", clause + ")[2]") if call.endswith(")[2]") else call + clause


def aggregate(context: Context, kind: str, over: str = "") -> Fragment:
    # An aggregate whose arguments named only outer columns would belong to the outer query.
    context = context.uncorrelated()
    choices = AGGREGATES[kind] + [(call, context.pick(TYPES)) for call in ANY_TYPE_AGGREGATES[kind]]
    if over:
        choices = [choice for choice in choices if "ORDER" not in choice[0] and "DISTINCT" not in choice[0]]
    call, argument = context.pick(choices)
    children = [expression(context, argument, 1)] if "{0}" in call else []
    template = call
    if context.chance(0.2):
        template = with_filter(template, f" FILTER (WHERE {{{len(children)}}})")
        children.append(condition(context, 1))
    template += over
    if kind == "numeric" and call.startswith(("min", "max")):
        template = f"trim_scale({template})"
    elif "float8" in call:
        # PostgreSQL rounds at every row, so its last digits rest on their order.
        template = f"round(({template})::numeric + 1e-9, 6)"
    elif "_cont" in call or (kind == "text" and not call.startswith(("m", "string"))):
        template = f"({template})::{kind}"
    return sql(kind, template, *children)


def total_order(context: Context, alias: str) -> str:
    """An ORDER BY list under which only identical rows tie."""
    directions = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]
    names = context.random.sample(list(COLUMNS), len(COLUMNS))
    return ", ".join([*(f"{alias}.{name}{context.pick(directions)}" for name in names), f"scale({alias}.n)"])


def wants_subquery(context: Context, probability: float) -> bool:
    return "subquery" in context.features and context.chance(probability) and context.spend()


def scalar_subquery(context: Context, kind: str) -> Fragment:
    if context.chance(0.2):
        alias = context.alias()
        value = column(context.subquery().reading(alias), kind)
        lookup = f"(SELECT {{}} FROM keyed {alias} WHERE {alias}.a = {{}})"
        return sql(kind, lookup, value, column(replace(context, computed=()), "int"))
    source, alias = context.subquery().source()
    inner = context.subquery().reading(alias)
    if context.chance(0.7):
        return sql(kind, "(SELECT {} FROM {}{})", aggregate(inner, kind), source, where(inner))
    first = "(SELECT {} FROM {}{} ORDER BY {} LIMIT 1)"
    return sql(kind, first, expression(inner, kind, 1), source, where(inner), total_order(inner, alias))


def subquery_test(context: Context) -> Fragment:
    source, alias = context.subquery().source()
    inner = context.subquery().reading(alias)
    rest = sql("", "FROM {}{}", source, where(inner))
    if context.chance(0.35):
        return sql("bool", context.pick(["EXISTS (SELECT {})", "(NOT EXISTS (SELECT {}))"]), rest)
    if context.chance(0.2):
        pairs = [column(side, kind) for side in (context, inner) for kind in ("int", "text")]
        template = "(({}, {}) " + context.pick(["IN", "NOT IN"]) + " (SELECT {}, {} {}))"
        return sql("bool", template, *pairs, rest)
    kind = context.pick(TYPES)
    test = context.pick(["IN", "NOT IN", *(f"{context.pick(COMPARISONS)} {each}" for each in ("ANY", "ALL"))])
    if wants_time(context, 0.15):
        times = [sql("", AT, column(side, "int")) for side in (context, inner)]
        moving = context.pick([sql("", "now()"), sql("", "now() + ({} - {})", times[0], sql("", START))])
        return sql("bool", "({} {} (SELECT {} {}))", moving, test, times[1], rest)
    return sql("bool", "({} {} (SELECT {} {}))", column(context, kind), test, expression(inner, kind, 1), rest)
