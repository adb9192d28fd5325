"""Tables a, b and c of (d int, k int, x int), each partitioned at random, and changes to them."""

from random import Random

DAYS = 24
TABLES = "abc"


class Sources:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.attached: dict[str, str] = {}  # each partition's bounds
        self.detached: dict[str, str] = {}

    def create(self) -> str:
        return ";\n".join(statement for table in TABLES for statement in self._create(table))

    def _create(self, table: str) -> list[str]:
        key, bounds = self._partitioning()
        statements = [f"CREATE TABLE {table} (d int, k int, x int) {key}"]
        for number, bound in enumerate(bounds):
            name = f"{table}_{number}"
            self.attached[name] = bound
            nested = self.random.random() < 0.15
            statements.append(f"CREATE TABLE {name} PARTITION OF {table} {bound}" + nested * " PARTITION BY LIST (k)")
            if nested:
                statements.append(f"CREATE TABLE {name}_one PARTITION OF {name} FOR VALUES IN (1)")
                statements.append(f"CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT")
        return [*statements, self._insert(table, self.random.randint(0, 30))]

    def _partitioning(self) -> tuple[str, list[str]]:
        kind = self.random.choice(["range"] * 5 + ["expression", "list", "hash", "none"])
        if kind == "range":
            width = self.random.choice([3, 4, 6, 8])
            ranges = [f"FOR VALUES FROM ({low}) TO ({low + width})" for low in range(0, DAYS, width)]
            return "PARTITION BY RANGE (d)", [*ranges, "DEFAULT"]
        if kind == "hash":
            return "PARTITION BY HASH (d)", [f"FOR VALUES WITH (MODULUS 3, REMAINDER {n})" for n in range(3)]
        if kind == "none":
            return "", []
        key = "k" if kind == "list" else "(d / 6)"
        lists = [f"FOR VALUES IN ({values})" for values in ("0", "1", "2, 3")]
        return f"PARTITION BY LIST ({key})", [*lists, "DEFAULT"]

    def _value(self, below: int) -> str:
        return "NULL" if self.random.random() < 0.06 else str(self.random.randrange(below))

    def _insert(self, table: str, count: int) -> str:
        rows = [f"({self._value(DAYS)}, {self._value(4)}, {self._value(10)})" for _ in range(count)]
        return f"INSERT INTO {table} VALUES {', '.join(rows)}" if rows else f"ANALYZE {table}"

    def change(self, tables: list[str]) -> str:
        """One statement. While a partition is detached, no row is added to its table."""
        table = self.random.choice(tables)
        day = self.random.randrange(DAYS)
        some = f"d BETWEEN {day} AND {day + 2}"
        choices = [f"UPDATE {table} SET x = {self._value(10)} WHERE {some}", f"DELETE FROM {table} WHERE {some}"]
        away = [name for name in self.detached if name[0] == table]
        if away and self.random.random() < 0.6:
            bound = self.attached[away[0]] = self.detached.pop(away[0])
            edit = self.random.choice(["", f"UPDATE {away[0]} SET x = x + 1; "])
            return f"{edit}ALTER TABLE {table} ATTACH PARTITION {away[0]} {bound}"
        if not away:
            choices += [self._insert(table, 1), self._insert(table, 1), self._insert(table, 2)]
            choices.append(f"UPDATE {table} SET d = {self._value(DAYS)}, k = {self._value(4)} WHERE {some}")
        partitions = [name for name in self.attached if name[0] == table]
        if not partitions or self.random.random() < 0.8:
            return self.random.choice(choices)
        name = self.random.choice(partitions)
        if self.random.random() < 0.4:
            return f"TRUNCATE {name}"
        bound = self.attached.pop(name)
        if self.random.random() < 0.3:
            self.attached[name] = bound
            return f"DROP TABLE {name}; CREATE TABLE {name} PARTITION OF {table} {bound}"
        self.detached[name] = bound
        return f"ALTER TABLE {table} DETACH PARTITION {name}"
