"""Random queries, partitionings and changes, under 'manual' views.

After each change: every target whose rows differ from the query's was reported stale, kept.refresh_stale
makes the view equal to its query and leaves nothing stale, the statistics cover the rows, and no filter's
result depends on skipping. The oracle is PostgreSQL's own answer to the query.
"""

import argparse
import json
import re
import sys
import time
from collections import Counter
from random import Random

from harness import Server, Session, row_texts
from queries import FIELDS, FILTERS, PARTITIONINGS, random_query
from sources import Sources

STEPS = 5
OF_VIEW = "matview = 'v'::regclass"


class Case:
    def __init__(self, db: Session, seed: int, totals: Counter[str]) -> None:
        self.db, self.totals, self.random = db, totals, Random(seed)
        self.script: list[str] = []
        self.sources = Sources(self.random)
        self.query = random_query(self.random)
        self.partition_by = self.random.choice(PARTITIONINGS)
        self.fields = {field: 0 for field in self.random.sample(FIELDS, 2)}

    def run(self, statement: str) -> None:
        self.script.append(statement + ";")
        self.db.execute(statement)

    def play(self) -> None:
        self.run("DROP SCHEMA IF EXISTS s CASCADE; CREATE SCHEMA s; SET search_path = s")
        self.run(self.sources.create())
        options = f"kept.maintain = 'manual', kept.partition_by = $${self.partition_by}$$"
        self.run(f"CREATE MATERIALIZED VIEW v WITH ({options}) AS {self.query}")
        for field in self.fields:
            self.run(f"SELECT kept.add_field('v', $${field}$$)")
            self.fields[field] = self.db.value("SELECT kept.add_field('v', %s)", field)
        self.check_plan()
        for _ in range(STEPS):
            for _ in range(self.random.choice([1, 1, 2])):
                self.run(self.sources.change(re.findall(r"\b[abc]\b", self.query)))
            self.check_staleness()
            self.check_statistics()
            self.check_skipping()

    def rows_by_target(self, rows: str) -> Counter[tuple[str, str]]:
        found = self.db.execute(f"SELECT jsonb_build_array({self.partition_by})::text, r::text FROM {rows} r")
        return Counter((target, row) for target, row in found)

    def stale(self) -> set[str]:
        return set(self.db.column("SELECT target::text FROM kept.stale_partitions('v') WHERE is_stale"))

    def check_plan(self) -> None:
        plan = self.db.value("SELECT kept.dependencies_plan('v')")
        listed = row_texts(self.db, "SELECT * FROM kept.dependencies('v')")
        assert row_texts(self.db, plan) == listed, "the plan does not yield the dependencies"

    def check_staleness(self) -> None:
        stored, wanted = self.rows_by_target("v"), self.rows_by_target(f"({self.query})")
        differing = {target for target, _ in (stored - wanted) + (wanted - stored)}
        stale = self.stale()
        assert differing <= stale, f"not reported stale: {differing - stale}"
        self.totals["targets that differed"] += len(differing)
        self.totals["targets reported stale"] += len(stale)
        self.totals["targets left fresh"] += len({target for target, _ in stored} - stale)
        self.run("CALL kept.refresh_stale('v')")
        assert self.rows_by_target("v") == wanted, "the refreshed view differs from its query"
        assert not self.stale(), "a target is stale after the refresh"

    def check_statistics(self) -> None:
        for field, number in {"d": 1, "x": 3, **self.fields}.items():
            kind = self.db.value(f"SELECT data_type FROM kept.fields WHERE {OF_VIEW} AND field_id = {number}")
            wrong = self.db.execute(f"""
                SELECT * FROM (SELECT jsonb_build_array({self.partition_by}) AS target, min({field}), max({field}),
                                      count(*) AS rows, count({field}) FROM v GROUP BY 1) actual
                FULL JOIN (SELECT * FROM kept.field_stats WHERE {OF_VIEW} AND field_id = {number}) s USING (target)
                WHERE (row_count = rows AND null_count = rows - count AND
                       (count = 0 OR lower_bound::{kind} <= min AND max <= upper_bound::{kind})) IS NOT TRUE""")
            assert not wrong, f"the statistics of {field} are wrong: {wrong}"

    def check_skipping(self) -> None:
        for _ in range(4):
            filters = [make(self.random) for make in self.random.sample(FILTERS, self.random.choice([1, 1, 2]))]
            query = "SELECT * FROM v WHERE " + self.random.choice([" AND ", " OR "]).join(filters)
            self.db.execute("SET kept.enable_skipping = off")
            expected = row_texts(self.db, query)
            self.db.execute("SET kept.enable_skipping = on")
            assert row_texts(self.db, query) == expected, f"skipping changes {query}"
            plan = self.db.value(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")
            self.totals["targets skipped"] += plan[0]["Plan"].get("Targets Skipped", 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the first case; each next one adds 1")
    parser.add_argument("--cases", type=int, default=25)
    arguments = parser.parse_args()
    totals: Counter[str] = Counter()
    failed = 0
    start = time.monotonic()
    with Server().start() as server, server.connect() as db:
        db.execute("CREATE EXTENSION pg_kept; SET enable_indexscan = off; SET enable_bitmapscan = off")
        db.execute('CREATE COLLATION IF NOT EXISTS pg_catalog."de-x-icu" FROM "POSIX"')  # on a server with no ICU
        # It keeps the worker and its slot from one case to the next.
        db.execute("CREATE TABLE anchor (n int)")
        db.keep("anchored", "TABLE anchor", "kept.maintain = 'manual'")
        for seed in range(arguments.seed, arguments.seed + arguments.cases):
            case = Case(db, seed, totals)
            try:
                case.play()
            except Exception as error:
                failed += 1
                print(*case.script, f"-- seed {seed}: {error}", sep="\n")
                if db.connection.closed:
                    print(server.log()[-2000:])
                    break
        crashes = server.crashes()
    # A run in which everything is stale, or nothing is skipped, shows nothing.
    vacuous = arguments.cases >= 10 and min(totals.values(), default=0) == 0
    print(*crashes, json.dumps(totals), f"{time.monotonic() - start:.0f} s", sep="\n")
    failed += bool(crashes) + vacuous
    print(f"{max(arguments.cases - failed, 0)} passed, {failed} failed")
    return int(failed > 0)


sys.exit(main())
