"""Random tables, with constraints that prove a key and constraints that only look as if they did."""

from dataclasses import dataclass
from random import Random

# So few values that rows collide, with pairs that one equality tells apart and another does not.
VALUES = {
    "int4": ["1", "2", "3"],
    "int8": ["1", "2", "9007199254740992", "9007199254740993"],
    "numeric": ["1", "1.0", "1.004", "2"],
    "float8": ["'0'", "'-0'", "1", "9007199254740992"],
    "text": ["'a'", "'A'", "'a '", "'ab'"],
    "folded": ["'a'", "'A'", "'b'"],
    "bpchar": ["'a'", "'a '", "'b'"],
    "bool": ["true", "false"],
}
TYPES = ["int4"] * 6 + ["text", "folded", "numeric"] + list(VALUES)
SET_UP = """
    DO $$ BEGIN
        CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
        CREATE COLLATION nocase FROM "POSIX";
    END $$;
    CREATE DOMAIN folded AS text COLLATE nocase;
    CREATE PROCEDURE insert_what_fits(statements text[]) LANGUAGE plpgsql AS $$
    DECLARE statement text;
    BEGIN
        FOREACH statement IN ARRAY statements LOOP
            BEGIN EXECUTE statement; EXCEPTION WHEN integrity_constraint_violation THEN NULL; END;
        END LOOP;
    END $$;
"""
PREDICATES = ["flag", "NOT flag", "flag IS NULL", "flag IS TRUE", "flag IS NOT TRUE"]


def literal(random: Random, kind: str) -> str:
    return f"({random.choice(VALUES[kind])})::{kind}"


@dataclass
class Table:
    name: str
    columns: dict[str, str]
    statements: list[str]
    targets: list[str]

    def random_inserts(self, random: Random) -> list[str]:
        def row() -> str:
            return ", ".join("NULL" if random.random() < 0.2 else literal(random, k) for k in self.columns.values())

        count = random.choice([0, 2, 4, 8, 12, 12, 12])
        return [f"INSERT INTO {random.choice(self.targets)} VALUES ({row()})" for _ in range(count)]


def random_constraint(random: Random, table: str, columns: dict[str, str]) -> str:
    names = random.sample(["a", "b", "c"], random.choice([1, 1, 1, 2]))
    key, first = ", ".join(names), names[0]
    choices = [
        f"ALTER TABLE {table} ADD UNIQUE ({key})",
        f"ALTER TABLE {table} ADD UNIQUE NULLS NOT DISTINCT ({key})",
        f"ALTER TABLE {table} ADD UNIQUE NULLS NOT DISTINCT ({key}) INITIALLY DEFERRED",
        f"CREATE UNIQUE INDEX ON {table} ({key}) NULLS NOT DISTINCT WHERE {random.choice(PREDICATES)}",
        f"CREATE UNIQUE INDEX ON {table} (({first}::text)) NULLS NOT DISTINCT",
    ]
    for name in (name for name, kind in columns.items() if kind in ("text", "folded")):
        collation = '"C"' if columns[name] == "folded" else "nocase"
        choices += [f"CREATE UNIQUE INDEX ON {table} ({name} COLLATE {collation}) NULLS NOT DISTINCT"] * 4
    return random.choice(choices)


def random_table(random: Random, name: str) -> Table:
    columns = {"a": random.choice(TYPES), "b": random.choice(TYPES), "c": "int4", "flag": "bool"}
    listed = ", ".join(f"{n} {k}{' NOT NULL' * (n != 'flag' and random.random() < 0.3)}" for n, k in columns.items())
    table = Table(name, columns, [f"CREATE TABLE {name} ({listed})"], [name])
    constrained, layout = name, random.random()
    if layout < 0.1:
        table.statements.append(f"CREATE TABLE {name}_child () INHERITS ({name})")
        table.targets.append(f"{name}_child")
    elif layout < 0.2:
        constrained = f"{name}_one"
        table.statements[0] += " PARTITION BY LIST (c)"
        table.statements.append(f"CREATE TABLE {name}_one PARTITION OF {name} FOR VALUES IN (1)")
        table.statements.append(f"CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT")
    if random.random() < 0.6:
        table.statements.append(f"ALTER TABLE {constrained} ADD PRIMARY KEY ({random.choice(['a', 'a', 'a, b'])})")
    table.statements += [random_constraint(random, constrained, columns) for _ in range(random.randint(0, 2))]
    return table
