"""The tables and views of a history. Beside the random test's own, some hold many rows and large values."""

from random import Random

import tables

TABLES = """
CREATE TABLE docs (id int PRIMARY KEY, g int NOT NULL, n numeric, body text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
CREATE TABLE kinds (g int PRIMARY KEY, name text);
CREATE TABLE dated (id int PRIMARY KEY, g int) PARTITION BY RANGE (id);
CREATE TABLE dated_low PARTITION OF dated FOR VALUES FROM (0) TO (10);
CREATE TABLE dated_high PARTITION OF dated FOR VALUES FROM (10) TO (20);
CREATE TABLE copy (g int PRIMARY KEY, count int8, sum numeric);
INSERT INTO docs SELECT i, i % 5, i, repeat('d', i % 7 * 900) FROM generate_series(1, 60) i;
INSERT INTO kinds SELECT i, 'kind ' || i FROM generate_series(0, 3) i;
INSERT INTO dated SELECT i, i % 5 FROM generate_series(0, 19, 2) i"""
SUNK = "SELECT g, count(*), sum(n) FROM docs GROUP BY g"
QUERIES = [
    "SELECT id, md5(body) FROM docs WHERE id % 50 < 9",
    "SELECT id, body FROM docs WHERE id BETWEEN 0 AND 40",
    "SELECT name, count(*), sum(length(body)), max(id) FROM docs LEFT JOIN kinds USING (g) GROUP BY name",
    "SELECT id, n FROM docs ORDER BY n DESC, id LIMIT 5",
    "SELECT name, count(*), sum(id) FROM dated JOIN kinds USING (g) GROUP BY name",
    "SELECT g, variance(id) FROM dated GROUP BY g",
    "SELECT g, name FROM kinds k WHERE NOT EXISTS (SELECT FROM docs WHERE g = k.g AND id < 0)",
]
SMALL_TABLES = tables.writable(frozenset(tables.OPTIONAL))


def body(random: Random) -> str:
    return random.choice(["'short'", "'short'", "NULL", "repeat('x', CASE i % 5 WHEN 0 THEN 3000 ELSE 9 END)"])


def write(random: Random, large: bool) -> str:
    """One statement that cannot fail."""
    first, group = random.randrange(-20, 80), random.randrange(5)
    rows = f"generate_series({first}, {first + (random.choice([600, 5000]) if large else random.randrange(4))}) i"
    conflict = random.choice(["NOTHING", "UPDATE SET n = docs.n + 1", "UPDATE SET body = excluded.body"])
    upsert = f"INSERT INTO docs SELECT i, i % 5, i, {body(random)} FROM {rows} ON CONFLICT (id) DO {conflict}"
    huge = f"""INSERT INTO docs VALUES ({first}, 0, 0, repeat('h', {random.choice([300000, 1500000])}))
               ON CONFLICT (id) DO UPDATE SET body = excluded.body"""
    choices = [upsert, upsert, huge, "DELETE FROM docs WHERE id > 50", f"UPDATE docs SET n = n + 1 WHERE g = {group}"]
    # PostgreSQL spills this, and then streams it. It sends no abort for such a subtransaction.
    load = """DELETE FROM docs WHERE id > 10000; INSERT INTO docs SELECT i, 1, 1 FROM generate_series(10001, 15000) i;
               UPDATE docs SET body = repeat('h', 8000000) WHERE id = 15000"""
    choices.append(load)
    if large:
        return random.choice(choices)
    return random.choice([
        upsert,
        f"DELETE FROM docs WHERE id = {first}",
        f"UPDATE docs SET g = {group} WHERE id = {first}",
        f"INSERT INTO kinds VALUES ({group}, 'new') ON CONFLICT (g) DO UPDATE SET name = 'kind ' || {first % 3}",
        f"DELETE FROM kinds WHERE g = {group}",
        f"INSERT INTO dated VALUES ({first % 10}, {group}) ON CONFLICT (id) DO UPDATE SET g = {group}",
        f"UPDATE dated SET g = {group} WHERE id % 7 = {first % 7}",
        # PostgreSQL itself locks the parent after the partition, and so would deadlock with DETACH.
        f"WITH parent AS (SELECT FROM ONLY dated) INSERT INTO dated_high VALUES ({10 + first % 10}, {group}) "
        f"ON CONFLICT (id) DO UPDATE SET g = {group}",
        tables.insert(random, random.choice(SMALL_TABLES)),
        tables.update(random, random.choice(SMALL_TABLES)),
        tables.delete(random, random.choice(SMALL_TABLES)),
    ])


def statements(random: Random, large: bool, depth: int = 0) -> list[str | None]:
    """A transaction's body, with savepoints and EXCEPTION clauses. None is where the workers catch up with it."""
    steps: list[str | None] = []
    for _ in range(random.randrange(1, 4)):
        roll = random.random() if depth < 2 else 1
        if roll < 0.35:
            ending = random.choice(["RELEASE", "ROLLBACK TO", "ROLLBACK TO"])
            steps += [f"SAVEPOINT s{depth}", *statements(random, large, depth + 1), None, f"{ending} s{depth}"]
        elif roll < 0.5:
            ending = random.choice(["NULL", "RAISE 'undo'"])
            block = f"{write(random, large)}; {write(random, large)}; {ending}"
            steps.append(f"DO $$ BEGIN {block}; EXCEPTION WHEN raise_exception THEN NULL; END $$")
        else:
            steps.append(write(random, large and random.random() < 0.7))
    return steps
