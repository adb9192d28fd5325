"""Random queries: one function for each operator, nesting through Context.source.

Every query has exactly one right answer as a bag of row text. Whatever picks among rows is given a
total order, and whatever picks among equal numerics (1.0, 1.00) has its output's scale trimmed.
"""

from dataclasses import replace
from random import Random
from typing import Callable

import functions
from context import Budget, Context
from expressions import (
    COMPARISONS,
    TYPES,
    aggregate,
    column,
    condition,
    expression,
    link,
    literal,
    scalar_subquery,
    subquery_test,
    total_order,
    where,
)
from fragment import COLUMNS, Fragment, listed, select_list, sql


def outputs(context: Context) -> Fragment:
    return select_list([expression(context, kind) for kind in TYPES])


def select(context: Context, sources: Fragment, filtered: float = 0.3) -> Fragment:
    return sql("query", "SELECT {} FROM {}{}", outputs(context), sources, where(context, filtered))


def with_trimmed_scale(context: Context, inner: Fragment) -> Fragment:
    return sql("query", "SELECT a, b, trim_scale(n) AS n, t FROM ({}) " + context.alias(), inner)


def filter_(context: Context) -> Fragment:
    source, alias = context.source()
    return select(context.reading(alias), source, filtered=0.8)


def join_condition(context: Context, left: list[str], right: str, needs_equality: bool) -> Fragment:
    both = context.reading(*left, right)
    others = [*COMPARISONS, "IS NOT DISTINCT FROM", "BETWEEN", "BETWEEN", "OPEN"]
    operator = "=" if needs_equality or context.chance(0.6) else context.pick(others)
    test = link(context, context.reading(*left).local, context.reading(right).local, operator)
    if context.chance(0.6):
        return test
    connective = "AND" if needs_equality else context.pick(["AND", "OR"])
    return sql("bool", "({} {} {})", test, connective, condition(both, 1))


def join_of(context: Context, kinds: list[str]) -> Fragment:
    tree, first = context.source()
    aliases = [first]
    while len(aliases) == 1 or (context.chance(0.3) and context.spend()):
        source, alias = context.source()
        kind = context.pick(kinds)
        if kind == "CROSS":
            tree = sql("", "({} CROSS JOIN {})", tree, source)
        else:
            # PostgreSQL itself runs a full join only with an equality.
            on = join_condition(context, aliases, alias, needs_equality=kind == "FULL")
            left, right = context.random.sample([tree, source], 2)
            tree = sql("", "({} {} JOIN {} ON {})", left, kind, right, on)
        aliases.append(alias)
    return select(context.reading(*aliases), tree)


def join(context: Context) -> Fragment:
    return join_of(context, ["INNER"] * 5 + ["CROSS"])


def outer_join(context: Context) -> Fragment:
    return join_of(context, ["LEFT", "LEFT", "RIGHT", "FULL", "FULL", "INNER"])


def narrow_link(context: Context, left: str, right: str) -> Fragment:
    """An equality, a test of an array, a bound on a difference, or a choice of two of those."""
    def one() -> Fragment:
        if context.chance(0.6):
            return link(context, context.reading(left).local, context.reading(right).local, "=")
        if context.chance(0.3):
            (value, array), name = context.random.sample([left, right], 2), context.pick("abn")
            return Fragment("bool", f"({value}.{name} = ANY (ARRAY[{array}.a, {array}.{context.pick('abn')}]))")
        first, second = context.random.sample([f"{left}.{context.pick('abn')}", f"{right}.{context.pick('abn')}"], 2)
        forms = ["abs({0}) <= 1", "{0} BETWEEN -1 AND 2", "({0}) * -2.0 < 3", "1 > {0} AND {0} >= -1", "{0} > 1"]
        return Fragment("bool", f"({context.pick(forms).format(f'{first}::numeric - {second}')})"
                        if context.chance(0.3) else f"({context.pick(forms).format(f'{first} - {second}')})")

    return one() if context.chance(0.7) else sql("bool", "({} OR {})", one(), one())


def cycle(context: Context) -> Fragment:
    """A chain of joins, whose ends are compared if it has more than two inputs."""
    # A CTE may be a large join already, and its cube would be too large to compute.
    context = replace(context, sources=tuple(name for name in context.sources if "with_" not in name))
    tree, first = context.source()
    aliases = [first]
    for _ in range(context.pick([1, 2, 2, 3])):
        source, alias = context.source()
        kind = context.pick(["INNER"] * 5 + ["LEFT"])
        tree = sql("", "{} {} JOIN {} ON {}", tree, kind, source, narrow_link(context, aliases[-1], alias))
        aliases.append(alias)
    ends = link(context, context.reading(first).local, context.reading(aliases[-1]).local, context.pick(COMPARISONS))
    closing = sql("", " WHERE {}", ends) if len(aliases) > 2 else sql("", "")
    return sql("query", "SELECT {} FROM {}{}", outputs(context.reading(*aliases)), tree, closing)


def join_using(context: Context) -> Fragment:
    (left, first), (right, second) = context.source(), context.source()
    kind = context.pick(["INNER", "LEFT", "RIGHT", "FULL"])
    both = context.reading(first, second)
    merged = replace(both, computed=(Fragment("int", "a"),) * 4)
    template = "SELECT {} FROM {} {} JOIN {} USING (a){}"
    return sql("query", template, outputs(merged), left, kind, right, where(both))


def subquery(context: Context) -> Fragment:
    source, alias = context.source()
    context = context.reading(alias)
    if context.chance(0.35):
        scalar = context.random.randrange(len(TYPES))
        values = [(scalar_subquery if i == scalar else column)(context, kind) for i, kind in enumerate(TYPES)]
        return sql("query", "SELECT {} FROM {}{}", select_list(values), source, where(context))
    shape = context.pick(["{0}", "{0}", "({0} AND {1})", "({0} OR {1})", "CASE WHEN {1} THEN {0} ELSE true END"])
    test = sql("bool", shape, subquery_test(context), *([condition(context, 1)] if "{1}" in shape else []))
    return sql("query", "SELECT {} FROM {} WHERE {}", outputs(context), source, test)


def against_summary(context: Context) -> Fragment:
    """Compares each row with an aggregate of all rows, or of its group."""
    (source, alias), (inner, summed), summary = context.source(), context.source(), context.alias()
    rows, group, kind = context.reading(alias), context.reading(summed), context.pick(["int", "numeric"])
    calls = sql("", "{} AS low, {} AS high", aggregate(group, kind), aggregate(group, kind))
    form = context.pick(["CROSS", "INNER", "LEFT", "window", "apart", "limit"])
    low, high = f"{summary}.low", f"{summary}.high"
    if form == "window":
        over = f" OVER ({context.pick(['', f'PARTITION BY {context.pick(rows.local)}'])})"
        bounds = [aggregate(rows, kind, over=over) for _ in range(2)]
        joined = sql("", f"(SELECT *, {{}} AS low, {{}} AS high FROM {{}}) {summary}", *bounds, source)
        rows = context.reading(summary)
    elif form == "CROSS":
        joined = sql("", f"{{}} CROSS JOIN (SELECT {{}} FROM {{}}) {summary}", source, calls, inner)
    elif form == "limit":
        first = f"(SELECT {{}} AS low, {{}} AS high FROM {{}} ORDER BY 1, 2 LIMIT 1) {summary}"
        joined = sql("", f"{{}} CROSS JOIN {first}", source, column(group, "int"), column(group, "int"), inner)
    elif form == "apart":
        key, second, joined = context.pick("abnt"), context.alias(), source
        high = f"{second}.high"
        for name, result in ((summary, "low"), (second, "high")):
            totals = f"(SELECT {summed}.{key} AS k, {{}} AS {result} FROM {{}} GROUP BY 1) {name}"
            joined = sql("", f"{{}} {context.pick(['INNER', 'LEFT'])} JOIN {totals} ON {name}.k = {alias}.{key}",
                         joined, aggregate(group, kind), inner)
    else:
        key = context.pick("abnt")
        totals = f"(SELECT {summed}.{key} AS k, {{}} FROM {{}} GROUP BY 1) {summary}"
        joined = sql("", f"{{}} {form} JOIN {totals} ON k = {alias}.{key}", source, calls, inner)

    def test() -> Fragment:
        operator = context.pick(COMPARISONS)
        forms = [f"{{}} {operator} {low}", f"{high} - {low} {operator} {{}}", f"{{}} BETWEEN {low} AND {high}",
                 f"{{}} {operator} coalesce({high}, 1)", f"({low} > 1 OR {{}} {operator} {high})",
                 f"abs({{}} - {low}) {operator} 2 * {high}",
                 f"({high} - {{}}::numeric) / nullif({low}, 0) {operator} 0.5",
                 f"{low} {operator} {high} * {{}}::numeric + 1", f"{{}} * {low} {operator} {high}",
                 f"CASE WHEN {low} <> 0 THEN {{}}::numeric / {low} {operator} 0.5 END"]
        return sql("bool", f"({context.pick(forms)})", expression(rows, kind, 1))

    values = [column(rows, each) for each in TYPES]
    if context.chance(0.4):
        return sql("query", "SELECT {} FROM {} WHERE {}", select_list(values), joined, test())
    values[0] = sql("int", "CASE WHEN {} THEN 1 WHEN NOT {} THEN 2 END", test(), test())
    return sql("query", "SELECT {} FROM {}", select_list(values), joined)


def lateral(context: Context) -> Fragment:
    source, outer = context.source()
    inner, alias = query(context.reading(outer).subquery()), context.alias()
    both = context.reading(outer, alias)
    on = condition(both, 1) if context.chance(0.3) else sql("bool", "true")
    kind = context.pick(["INNER", "LEFT"])
    return select(both, sql("", "{} {} JOIN LATERAL ({}) {} ON {}", source, kind, inner, alias, on))


def nearest(context: Context) -> Fragment:
    """The rows that come just before or after each outer row, in each way that it is written."""
    (outers, outer), (inners, inner) = context.source(), context.source()
    own, around = context.reading(inner).local, context.reading(outer).local
    value = f"{inner}.{context.pick('aabn')}"
    bounds = [f"{value} {context.pick(['<', '<=', '>', '>='])} {outer}.{context.pick('abn')}"
              for _ in range(context.pick([1, 1, 2]))]
    tests = sql("bool", " AND ".join(bounds))
    if context.chance(0.5):
        tests = sql("bool", "{} AND {}", tests, link(context, own, around, "="))
    order = f"{value}{context.pick(['', ' DESC', ' DESC NULLS LAST'])}, {total_order(context, inner)}"
    kind, found = context.pick(["INNER", "LEFT"]), context.alias()
    if context.chance(0.25):
        table, name = context.pick(context.sources), context.pick("abn")
        tests = sql("bool", f"{inner}.{name} {context.pick(['<', '<=', '>', '>='])} {outer}.{name}"
                    + context.pick(["", f" AND {inner}.t = {outer}.t"]))
        if context.chance(0.4):
            totals = [aggregate(replace(context.reading(inner), outer=()), each) for each in TYPES[1:]]
            return sql("query", f"SELECT {{}} FROM keyed {outer} {kind} JOIN keyed {inner} ON {{}} GROUP BY {outer}.a",
                       select_list([Fragment("int", f"{outer}.a"), *totals]), tests)
        total = f"(SELECT {{}} FROM {{}} {inner} WHERE {{}})"
        row = [sql(each, total, aggregate(replace(context.reading(inner), outer=()), each), table, tests)
               if context.chance(0.4) else Fragment(each, f"{outer}.{shown}") for shown, each in COLUMNS.items()]
        return sql("query", f"SELECT {{}} FROM {{}} {outer}", select_list(row), table)
    if context.chance(0.25):
        extreme = f"(SELECT trim_scale({context.pick(['min', 'max'])}({value})) FROM {{}} WHERE {{}})"
        return sql("query", f"SELECT {outer}.a, {outer}.b, {extreme} AS n, {outer}.t FROM {{}}", inners, tests, outers)
    if context.chance(0.3):
        return sql("query", f"""SELECT DISTINCT ON ({outer}.a) {outer}.a, {inner}.b, {inner}.n, {inner}.t
                   FROM {{}} {kind} JOIN {{}} ON {{}} ORDER BY {outer}.a, {order}""", outers, inners, tests)
    limit = context.pick(["LIMIT 1", "LIMIT 1", "LIMIT 3", "LIMIT 2 OFFSET 1"])
    rows = f"{{}} {kind} JOIN LATERAL (SELECT * FROM {{}} WHERE {{}} ORDER BY {order} {limit}) {found} ON true"
    return select(context.reading(outer, found), sql("", rows, outers, inners, tests))


def as_of(context: Context) -> Fragment:
    """Joins each row to those that have a value which a subquery finds for it."""
    (outers, outer), (inners, inner), (sought, found) = context.source(), context.source(), context.source()
    key, value = context.pick("abnt"), context.pick("ab")
    tests = f"{found}.{key} = {context.pick([outer, inner])}.{key}" + context.pick(
        ["", f" AND {found}.{value} {context.pick(['<', '<=', '>'])} {outer}.{context.pick('ab')}"] * 2 + [" AND true"])
    subquery = context.pick([f"SELECT max({found}.{value}) FROM {{}} WHERE {tests}",
                             f"SELECT {found}.{value} FROM {{}} WHERE {tests} ORDER BY 1 LIMIT 1"])
    same_key = context.pick([f"{inner}.{key} = {outer}.{key}"] * 3 + [f"{inner}.a <> {outer}.b"])
    kind = context.pick(["INNER", "INNER", "LEFT", "LEFT", "RIGHT"])
    matches = f"{same_key} AND {inner}.{value} {context.pick(['=', '=', 'IN'])} ({subquery})"
    joined = f"{{}} {kind} JOIN {{}} ON {matches}"
    if kind != "RIGHT" and context.chance(0.5):
        result = context.pick([f"{inner}.*", f"count(*)::int AS a, min({inner}.b) AS b, sum({inner}.a) AS n, "
                               f"max({inner}.t) AS t"])
        joined = f"{{}} {kind} JOIN LATERAL (SELECT {result} FROM {{}} WHERE {matches}) {inner} ON true"
    return select(context.reading(outer, inner), sql("", joined, outers, inners, sought), 0)


def set_function(context: Context) -> Fragment:
    source, outer = context.source()
    row = context.reading(outer)
    kind, template, *arguments = context.pick([
        ("int", "generate_series(1, {} % 4)", "int"),
        ("int", "unnest(ARRAY[{}, {}])", "int", "int"),
        ("text", "string_to_table(left({}, 3), NULL)", "text"),
        ("text", "jsonb_array_elements_text(jsonb_build_array({}, {}))", "text", "numeric"),
    ])
    call = sql("", template, *(column(row, argument) for argument in arguments))
    if context.chance(0.3):
        values = [call if each == kind and context.chance(0.8) else column(row, each) for each in TYPES]
        return sql("query", "SELECT {} FROM {}{}", select_list(values), source, where(row))
    alias = context.alias()
    made = (Fragment(kind, f"{alias}.value"), Fragment("int", f"{alias}.place"))
    joined = f"{{}} {context.pick(['INNER', 'LEFT'])} JOIN {{}} WITH ORDINALITY {alias} (value, place) ON true"
    return select(replace(row, local=row.local + made * 2), sql("", joined, source, call))


def sql_function(context: Context) -> Fragment:
    source, outer = context.source()
    row, alias = context.reading(outer), context.alias()
    rows = functions.call(context, "", query, [expression(row, kind, 1) for kind in functions.PARAMETERS])
    if context.chance(0.2):
        return sql("query", "SELECT ({}).* FROM {}{}", rows, source, where(row))
    joined = sql("", "{} {} JOIN {} {} ON true", source, context.pick(["INNER", "LEFT"]), rows, alias)
    return select(context.reading(outer, alias), joined)


def values(context: Context) -> Fragment:
    cell = column if context.outer and context.chance(0.5) else literal
    rows = [sql("", "({})", listed([cell(context, kind) for kind in TYPES])) for _ in range(3)]
    return sql("query", "SELECT * FROM (VALUES {}) {} (a, b, n, t)", listed(rows), context.alias())


def grouped(context: Context, clause: Callable[[list[Fragment]], Fragment], least_keys: int) -> Fragment:
    source, alias = context.source()
    if least_keys:
        # Before 18, PostgreSQL mixes up two grouping columns that a flattened subquery makes the same.
        source = sql("", "(SELECT * FROM {} OFFSET 0) " + alias, source)
    rows = context.reading(alias)
    keys = context.random.sample(rows.local, context.random.randint(least_keys, least_keys + 2))
    computed = [aggregate(rows, kind) for kind in ("int", "numeric", "text", "int")]
    computed += [sql("numeric", "trim_scale({})", str(key)) for key in keys if key.kind == "numeric"]
    if least_keys:
        computed.append(sql("int", "grouping({})", ", ".join(map(str, keys))))
    plain_keys = tuple(key for key in keys if key.kind != "numeric")
    if not least_keys and context.chance(0.25):
        keys.append(Fragment("int", f"({alias}.b % 2)"))
        computed.append(keys[-1])
    groups = replace(rows, local=plain_keys, computed=tuple(computed))
    having = sql("", " HAVING {}", condition(groups)) if context.chance(0.25) else sql("", "")
    group_by = sql("", " GROUP BY {}", clause(keys)) if keys else sql("", "")
    return sql("query", "SELECT {} FROM {}{}{}{}", outputs(groups), source, where(rows), group_by, having)


def group(context: Context) -> Fragment:
    return grouped(context, listed, least_keys=0)


def grouping_sets(context: Context) -> Fragment:
    forms = ["ROLLUP ({0})", "CUBE ({0})", "GROUPING SETS (({0}), ({1}), ())", "GROUPING SETS (({0}), ({0}))"]
    form = context.pick([*forms, "{1}, ROLLUP ({0})"])
    return grouped(context, lambda keys: sql("", form, listed(keys), keys[-1]), least_keys=1)


def distinct(context: Context) -> Fragment:
    source, alias = context.source()
    rows = context.reading(alias)
    # Constant columns make duplicates likely.
    narrow = select_list([expression(rows, kind) if context.chance(0.6) else literal(rows, kind) for kind in TYPES])
    return with_trimmed_scale(context, sql("", "SELECT DISTINCT {} FROM {}{}", narrow, source, where(rows)))


def distinct_on(context: Context) -> Fragment:
    source, alias = context.source()
    rows = context.reading(alias)
    keys = ", ".join(map(str, context.random.sample(rows.local, context.random.randint(1, 2))))
    template = "SELECT DISTINCT ON ({0}) {1} FROM {2}{3} ORDER BY {0}, {4}"
    return sql("query", template, keys, outputs(rows), source, where(rows), total_order(context, alias))


def set_operation(context: Context) -> Fragment:
    operator = context.pick(["UNION", "INTERSECT", "EXCEPT"]) + context.pick(["", " ALL"])
    # Columns that are the same constant on both sides make matches likely.
    constants = {name: literal(context, kind) for name, kind in COLUMNS.items() if context.chance(0.5)}

    def side() -> Fragment:
        source, alias = context.source()
        rows = context.reading(alias)
        row = select_list([constants.get(name) or column(rows, kind) for name, kind in COLUMNS.items()])
        return sql("query", "SELECT {} FROM {}{}", row, source, where(rows))

    if context.chance(0.25):
        return sql("query", "({}) UNION ALL ({})", side(), side())
    combined = sql("", "({}) {} ({})", side(), operator, side())
    if context.chance(0.2) and context.spend():
        combined = sql("", "({}) {} ({})", combined, context.pick(["UNION", "EXCEPT ALL", "INTERSECT"]), side())
    return with_trimmed_scale(context, combined)


def frame(context: Context) -> str:
    bounds = ["UNBOUNDED PRECEDING", "2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING"]
    start = context.pick([0, 0, 0, 1, 2, 3, 4])
    end = context.pick([*bounds[max(start, 1):], "CURRENT ROW" if start < 4 else "1 FOLLOWING", "UNBOUNDED FOLLOWING"])
    excluded = context.pick(["", "", "", "", " EXCLUDE GROUP", " EXCLUDE TIES", " EXCLUDE CURRENT ROW"])
    return f"BETWEEN {bounds[start]} AND {end}{excluded}"


def window_functions(rows: Context, alias: str) -> list[Fragment]:
    def partition() -> str:
        return rows.pick(["", *(f"PARTITION BY {key} " for key in rows.local)])

    # One total order serves every function that tells identical rows apart: two could pair up either way.
    exact = f"{partition()}ORDER BY {total_order(rows, alias)}"
    peers = f"{partition()}ORDER BY {alias}.{rows.pick('ab')}{rows.pick(['', ' DESC'])}"
    windows = [partition(), peers, f"{peers} RANGE {frame(rows)}", f"{peers} GROUPS {frame(rows)}"]
    windows += [f"{exact} ROWS {frame(rows)}"] * 3
    ranks = [f"row_number() OVER ({exact})", f"ntile(2) OVER ({exact})"]
    ranks += [f"rank() OVER ({peers})"] * 2 + [f"rank() OVER ({exact})", f"dense_rank() OVER ({peers})"]
    ranks += [f"({rows.pick(['percent_rank', 'cume_dist'])}() OVER ({peers}) * 7)::int"]
    shift = rows.pick(["lag({})", "lead({}, 2)", "lag({}, -1)", "first_value({})", "last_value({})",
                       "nth_value({}, 2)"])
    framed = rows.pick([exact, f"{exact} ROWS {frame(rows)}"])
    shifted, summed = rows.pick(TYPES), rows.pick(TYPES)
    return [
        Fragment("int", rows.pick(ranks)),
        sql(shifted, f"{shift} OVER ({framed})", column(rows, shifted)),
        aggregate(rows, summed, over=f" OVER ({rows.pick(windows)})"),
    ]


def window(context: Context) -> Fragment:
    source, alias = context.source()
    rows = context.reading(alias)
    functions = context.random.sample(window_functions(rows, alias), context.random.randint(1, 3))
    row = [column(rows, kind) for kind in TYPES]
    for function in functions:
        row[context.pick([i for i, kind in enumerate(TYPES) if kind == function.kind])] = function
    return sql("query", "SELECT {} FROM {}{}", select_list(row), source, where(rows))


def distinct_partitions(context: Context) -> Fragment:
    source, alias = context.source()
    rows, name = context.reading(alias), context.pick("abt")
    key = f"({alias}.{name}{context.pick(['', ' % 2']) if name != 't' else ''})"

    def call(kind: str) -> Fragment:
        if context.chance(0.5):
            return aggregate(rows, kind, over=f" OVER (PARTITION BY {key})")
        window = f"PARTITION BY {key} ORDER BY {total_order(context, alias)}"
        return sql(kind, f"first_value({{}}) OVER ({window})", column(rows, kind))

    row = [Fragment(kind, key) if shown == name and context.chance(0.7) else call(kind)
           for shown, kind in COLUMNS.items()]
    return with_trimmed_scale(context, sql("", "SELECT DISTINCT {} FROM {}{}", select_list(row), source, where(rows)))


def top_per_group(context: Context) -> Fragment:
    source, alias = context.source()
    rows, ranked = context.reading(alias), context.alias()
    function = context.pick(["row_number", "rank", "dense_rank"])
    order = total_order(context, alias) if function == "row_number" else str(context.pick(rows.local))
    place = f"{function}() OVER (PARTITION BY {context.pick(rows.local)} ORDER BY {order})"
    inner = sql("", "SELECT a, b, n, t, {} AS place FROM {}{}", place, source, where(rows))
    bound = context.pick(["place = 1", "place <= 2", "place < 4", "3 > place", "place IN (1, 3)", "place > 1",
                          "place <> 2", "place NOT IN (1, 3)", "place = 1 OR b > 1", "place = 1 OR place = b"])
    template = f"SELECT {{}} FROM ({{}}) {ranked} WHERE {bound}"
    return sql("query", template, outputs(context.reading(ranked)), inner)


def limit(context: Context) -> Fragment:
    source, alias = context.source()
    rows, count = context.reading(alias), context.random.randint(1, 4)
    order = total_order(context, alias)
    ties = f"{context.pick(rows.local)} FETCH FIRST {count} ROWS WITH TIES"
    tail = context.pick([f"{order} LIMIT {count}", f"{order} LIMIT {count} OFFSET 2", f"{order} OFFSET 1", ties, order])
    return sql("query", "{} ORDER BY {}", sql("", "SELECT {} FROM {}{}", outputs(rows), source, where(rows)), tail)


def cte(context: Context) -> Fragment:
    name, definition = f"with_{context.alias()}", query(context)
    body = query(replace(context, sources=context.sources + (name,) * 2 * len(context.sources)))
    inlining = context.pick(["", "MATERIALIZED ", "NOT MATERIALIZED "])
    return sql("query", "WITH {} AS {}({}) SELECT * FROM ({}) {}", name, inlining, definition, body, context.alias())


def recursion(context: Context) -> Fragment:
    """UNION ends because it only passes values on, through any cycles. UNION ALL counts its steps in b."""
    # One that reads the queries around it is recomputed.
    context = replace(context.uncorrelated(), sources=tuple(name for name in context.sources if "with_" not in name))
    (first, start), (source, joined) = context.source(), context.source()
    name, found, every = f"with_{context.alias()}", context.alias(), context.chance(0.4)
    both = context.reading(found, joined)
    row = "{}::int8, {}::int8, trim_scale({}), {}"
    seeds = [column(context.reading(start), kind) for kind in TYPES]
    steps = [column(both, kind) for kind in TYPES]
    test = link(context, context.reading(found).local, context.reading(joined).local, "=")
    if every:
        seeds[1], steps[1] = Fragment("", "0"), Fragment("", f"({found}.b + 1)")
        test = sql("", f"{{}} AND {found}.b < 2", test)
    template = f"""WITH RECURSIVE {name} (a, b, n, t) AS (SELECT {{}} FROM {{}}{{}} UNION {'ALL' if every else ''}
        SELECT {{}} FROM {name} {found} JOIN {{}} ON {{}}{{}}) SELECT * FROM {name}"""
    return sql("query", template, sql("", row, *seeds), first, where(context.reading(start)), sql("", row, *steps),
               source, test, where(both))


OPERATORS: dict[str, tuple[Callable[[Context], Fragment], int]] = {
    "filter": (filter_, 2),
    "join": (join, 4),
    "outer_join": (outer_join, 6),
    "cycle": (cycle, 3),
    "join_using": (join_using, 1),
    "subquery": (subquery, 7),
    "against_summary": (against_summary, 3),
    "lateral": (lateral, 3),
    "nearest": (nearest, 2),
    "as_of": (as_of, 2),
    "set_function": (set_function, 2),
    "sql_function": (sql_function, 3),
    "values": (values, 1),
    "group": (group, 7),
    "grouping_sets": (grouping_sets, 2),
    "distinct": (distinct, 2),
    "distinct_on": (distinct_on, 2),
    "set_operation": (set_operation, 4),
    "window": (window, 5),
    "distinct_partitions": (distinct_partitions, 1),
    "recursion": (recursion, 2),
    "top_per_group": (top_per_group, 2),
    "limit": (limit, 3),
    "cte": (cte, 2),
}


def query(context: Context) -> Fragment:
    enabled = [entry for name, entry in OPERATORS.items() if name in context.features] or [(filter_, 1)]
    operators, weights = zip(*enabled)
    made: Fragment = context.random.choices(operators, weights)[0](context)
    return made


def nested_source(context: Context) -> Fragment:
    if context.chance(0.6) and context.spend():
        return sql("source", "({})", query(context))
    return sql("source", "{}", context.pick(context.sources))


def random_query(random: Random, features: frozenset[str], sources: list[str], size: int) -> Fragment:
    budget = Budget(operators=random.randint(0, size - 1))
    return query(Context(random, budget, features, tuple(sources), nested_source))


def projected(random: Random, inner: Fragment) -> Fragment:
    """Drops some columns, which makes duplicates and leaves parts of the query unused."""
    names = random.sample(list(COLUMNS), random.randint(1, len(COLUMNS) - 1))
    return sql("query", "SELECT {} FROM ({}) whole", ", ".join(names), inner)
