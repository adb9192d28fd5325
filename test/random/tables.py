"""The source tables, and random writes that cannot fail."""

from random import Random

from expressions import LITERALS
from fragment import COLUMNS

# The second partition and the child lay out their columns differently from their parents.
DEFINITIONS = {
    "keyed": "CREATE TABLE keyed (a int PRIMARY KEY, b int, n numeric, t text)",
    "paired": "CREATE TABLE paired (a int, b int, n numeric, t text NOT NULL, PRIMARY KEY (a, b))",
    "keyless": "CREATE TABLE keyless (a int, b int, n numeric, t text)",
    "partitioned": """CREATE TABLE partitioned (id serial, a int, b int, n numeric, t text, PRIMARY KEY (id, a))
  PARTITION BY RANGE (a);
CREATE TABLE partitioned_low PARTITION OF partitioned FOR VALUES FROM (0) TO (2);
CREATE TABLE partitioned_rest (t text, n numeric, b int, a int NOT NULL, id int NOT NULL);
ALTER TABLE partitioned ATTACH PARTITION partitioned_rest DEFAULT""",
    "inherited": """CREATE TABLE inherited (id serial PRIMARY KEY, a int, b int, n numeric, t text);
CREATE TABLE inherited_child (note text, t text, n numeric, b int, a int, id serial PRIMARY KEY);
ALTER TABLE inherited_child INHERIT inherited""",
    "product_mod_7": """CREATE FUNCTION product_mod_7_step(int8, int8) RETURNS int8 IMMUTABLE STRICT
  RETURN $1 * (abs($2) % 6 + 1) % 7;
CREATE AGGREGATE product_mod_7(int8) (sfunc = product_mod_7_step, stype = int8, initcond = 1)""",
}
KEYS = {"keyed": "a", "paired": "ab"}
NOT_NULL = {"keyed": "a", "paired": "abt", "partitioned": "a"}
OPTIONAL = ("keyless", "partitioned", "inherited")


def readable(features: frozenset[str]) -> list[str]:
    names = ["keyed", "paired", *(name for name in OPTIONAL if name in features)] * 2
    return names + (["ONLY inherited"] if "inherited" in features else [])


def writable(features: frozenset[str]) -> list[str]:
    return [name.replace("ONLY inherited", "inherited_child") for name in dict.fromkeys(readable(features))]


def value(random: Random, table: str, name: str) -> str:
    if name not in NOT_NULL.get(table, "") and random.random() < 0.2:
        return "NULL"
    return random.choice(LITERALS[COLUMNS[name]])


def some_rows(random: Random, table: str) -> str:
    name = random.choice(list(COLUMNS))
    chosen = value(random, table, name)
    return f"{name} IS NULL" if chosen == "NULL" else f"{name} {random.choice(['=', '=', '=', '>'])} {chosen}"


def insert(random: Random, table: str, copies: int = 1) -> str:
    row = f"({', '.join(value(random, table, name) for name in COLUMNS)})"
    if table in KEYS:
        upsert = f"ON CONFLICT ({', '.join(KEYS[table])}) DO UPDATE SET n = excluded.n, t = excluded.t"
        return f"INSERT INTO {table} VALUES {row} {upsert}"
    return f"INSERT INTO {table} (a, b, n, t) VALUES {', '.join([row] * copies)}"


def update(random: Random, table: str) -> str:
    name = random.choice(list(COLUMNS))
    new = value(random, table, name)
    if name in KEYS.get(table, ""):
        free = f"NOT EXISTS (SELECT FROM {table} WHERE {name} = {new})"
        return f"UPDATE {table} SET {name} = {new} WHERE {name} = {value(random, table, name)} AND {free}"
    if name == "n" and random.random() < 0.3:
        new = "round(n, 3)"
    return f"UPDATE {table} SET {name} = {new} WHERE {some_rows(random, table)}"


def delete(random: Random, table: str) -> str:
    if random.random() < 0.06:
        return f"DELETE FROM {table}"
    if table == "keyless" and random.random() < 0.5:
        one_copy = f"SELECT ctid FROM keyless k ORDER BY k::text LIMIT 1 OFFSET {random.randrange(4)}"
        return f"DELETE FROM keyless WHERE ctid = ({one_copy})"
    return f"DELETE FROM {table} WHERE {some_rows(random, table)}"


def write(random: Random, tables: list[str]) -> str:
    table, roll = random.choice(tables), random.random()
    if roll < 0.45:
        return insert(random, table, copies=random.choice([1, 1, 1, 2]))
    if roll < 0.75:
        return update(random, table)
    if roll < 0.96:
        return delete(random, table)
    return f"SAVEPOINT undone; {delete(random, table)}; {insert(random, table)}; ROLLBACK TO undone"


def initial_rows(random: Random, tables: list[str]) -> list[str]:
    sizes = {table: random.choice([0, 3, 4, 5, 5, 6, 6, 7]) for table in tables}
    return [insert(random, table, random.choice([1, 1, 1, 2])) for table in tables for _ in range(sizes[table])]


def indexes(random: Random, tables: list[str]) -> list[str]:
    """Rules use these in place of states of their own."""

    def index() -> str:
        names = random.sample(list(COLUMNS), random.choice([1, 1, 2, 2, 3]))
        keys = ", ".join(name + random.choice(["", "", "", " DESC", " NULLS FIRST"]) for name in names)
        method = f"hash ({names[0]})" if random.random() < 0.1 else f"btree ({keys})"
        return f"CREATE INDEX ON {random.choice(tables)} USING {method}"

    return [index() for _ in range(random.choice([0, 0, 8, 30]))]


def transaction(random: Random, tables: list[str]) -> list[str]:
    """After many commands, the scans of an immediate view's rules pass over removed rows."""
    many = f"DO $$ BEGIN FOR i IN 0..100 LOOP DELETE FROM {tables[0]} WHERE false; END LOOP; END $$"
    return [many] * (random.random() < 0.3) + [write(random, tables) for _ in range(random.choice([1, 2, 4, 6, 9]))]
