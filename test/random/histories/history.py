"""One history: a server of its own, and events that are drawn from its seed."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from random import Random
from threading import Event
from typing import Any, Callable, Iterator

import psycopg2
from harness import Server, Session, difference, injection, wait_until

import database
import tables
from scenario import FEATURES, random_views

MODES = ["kept.maintain = 'async'", "kept.maintain = 'immediate'"]
CANCELLED = ("57014", "55P03")
INTERNAL_ERROR = re.compile(r"XX00\d (ERROR|FATAL)|\d{5} WARNING: .*(leak|not closed|you don't own|still active)")
# PostgreSQL's decoding ends its process when it has no memory to begin a subtransaction. The worker starts again.
REPLAY_WITHOUT_MEMORY = "worker: XX000 FATAL:  RollbackAndReleaseCurrentSubTransaction: unexpected state DEFAULT"


@contextmanager
def meanwhile(work: Callable[[], None], done: Event) -> Iterator[None]:
    """The work runs in a thread, and must end when `done` is set."""
    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            yield
        finally:
            done.set()
        working.result()


class History:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.lines: list[str] = []
        self.views: dict[str, str] = {}
        self.made = 0
        small_memory = {"kept.memory_limit": "8MB"} if self.random.random() < 0.8 else {}
        self.server = Server(injection.settings() | small_memory | {
            "search_path": "scratch", "client_min_messages": "error",
            "log_line_prefix": "%m [%p] %b: %e ", "jit": "on", "autovacuum_naptime": "1s"})

    def __enter__(self) -> "History":
        return self

    def __exit__(self, *_: object) -> None:
        self.server.destroy()

    def transcript(self) -> str:
        log, crashes = self.server.log().splitlines(), self.server.crashes()
        start = log.index(crashes[0]) - 10 if crashes else len(log) - 40
        return "\n".join([*self.lines, *(f"-- {line}" for line in log[max(start, 0):][:40])])

    def run(self, statement: str, session: Session | None = None) -> list[tuple[Any, ...]]:
        self.lines.append(f"{statement};")
        return (session or self.db).execute(statement)

    def attempt(self, statement: str, *codes: str | None) -> None:
        try:
            self.run(statement)
        except psycopg2.Error as error:
            self.lines.append(f"-- {error.pgcode}")
            if error.pgcode not in codes:
                raise

    def connect(self) -> None:
        self.db, self.other = self.server.connect(), self.server.connect()
        self.injector = injection.Injector(self.server.connect())

    def set_up(self) -> None:
        self.server.start().execute("CREATE EXTENSION pg_kept; CREATE SCHEMA scratch")
        self.connect()
        rows = tables.initial_rows(self.random, database.SMALL_TABLES)
        self.run(";\n".join([*tables.DEFINITIONS.values(), *rows, database.TABLES]))
        self.keep("sunk", database.SUNK, f"{self.random.choice(MODES)}, kept.freeze")
        self.run("CALL kept.create_sink('copy', 'sunk', 'copy')")
        for _ in range(5):
            self.create_view()

    def keep(self, name: str, query: str, options: str) -> None:
        self.run(f"CREATE MATERIALIZED VIEW {name} WITH ({options}) AS {query}")
        self.views[name] = query

    def play(self, events: int, only: list[str] | None, played: Counter[str]) -> None:
        kinds: list[tuple[Callable[[], None], int]] = [
            (self.transaction, 8), (self.create_view, 1), (self.drop_view, 1), (self.maintenance, 4),
            (self.cancelled_maintenance, 4), (self.end_process, 1), (self.injected_error, 4)]
        kinds = [(event, weight) for event, weight in kinds if not only or event.__name__ in only]
        self.set_up()
        before = self.check()
        for _ in range(events):
            (event,) = self.random.choices([event for event, _ in kinds], [weight for _, weight in kinds])
            self.lines.append(f"-- {event.__name__}")
            # An error that was injected while its states were filled leaves a view to be recomputed.
            stateless = self.db.column("SELECT matview::regclass::text FROM kept.view_ledger WHERE stateless = 1")
            event()
            played[event.__name__] += 1
            after = self.check()
            # A recompute would hide a wrong change.
            if event == self.transaction and any(after[name] != before[name] for name in before.keys() - stateless):
                raise AssertionError(f"a transaction caused a recompute: from {before} to {after}")
            before = after

    def check(self) -> dict[str, int]:
        """Returns each view's count of recomputes."""
        self.db.execute("CALL kept.sync(timeout => '60 s')")
        for name, query in self.views.items():
            if found := difference(self.db, name, query):
                raise AssertionError(f"{name} {found}")
        self.db.await_sink("ready")
        if found := difference(self.db, "copy", "TABLE sunk"):
            raise AssertionError(f"the sink {found}")
        lines = [line for line in self.server.log().splitlines() if REPLAY_WITHOUT_MEMORY not in line]
        if reports := self.server.crashes() + list(filter(INTERNAL_ERROR.search, lines)):
            raise AssertionError("\n".join(reports))
        return {name: count for name, count in self.db.execute("SELECT matview::text, recomputes FROM kept.views")}

    def transaction(self) -> None:
        self.run("BEGIN" + self.random.choice(["", "", " ISOLATION LEVEL REPEATABLE READ"]))
        if self.random.random() < 0.05:
            self.run("SET LOCAL jit_above_cost = 0")
        for step in database.statements(self.random, self.random.random() < 0.4):
            if step:
                self.run(step)
            else:
                self.other.execute("SELECT pg_logical_emit_message(true, 'flush', '')")
                self.other.execute("CALL kept.sync()")
        ending = self.random.choice(["COMMIT"] * 4 + ["ROLLBACK", "COMMIT PREPARED 'p'", "ROLLBACK PREPARED 'p'"])
        if "PREPARED" in ending:
            self.run("PREPARE TRANSACTION 'p'")
        self.run(ending)

    def create_view(self) -> None:
        self.made += 1
        query = self.random.choice(database.QUERIES)
        if self.random.random() < 0.4:
            features = FEATURES - {"clock", "plain_view", "ordinary_matview", "kept_source", "sql_function"}
            query = str(random_views(self.db, self.random, features, 1, 3)[0].query)
        options = self.random.choice([*MODES, *MODES, "kept.worker = 'x'", "kept.worker = 'y'"])
        self.keep(f"v{self.made}", query, options)

    def drop_view(self) -> None:
        name = self.random.choice(list(self.views))
        if name != "sunk":
            self.run(f"DROP MATERIALIZED VIEW {name}")
            del self.views[name]

    def command(self) -> str:
        name = self.random.choice(list(self.views))
        stored = self.db.column("""SELECT oid::regclass FROM pg_class WHERE relkind = 'm'
                                   ORDER BY regexp_replace(relname, '[0-9]', '', 'g'), oid""")
        relation = self.random.choice([name, "docs", "dated_low", stored[int(self.random.random() * len(stored))]])
        pending = self.db.column("SELECT inhdetachpending FROM pg_inherits WHERE inhrelid = 'dated_high'::regclass")
        how = " FINALIZE" if pending == [True] else self.random.choice(["", " CONCURRENTLY"])
        detach = f"DETACH PARTITION dated_high{how}"
        attach = "ATTACH PARTITION dated_high FOR VALUES FROM (10) TO (20)"
        mode = self.random.choice(MODES)
        return self.random.choice([
            f"REINDEX TABLE CONCURRENTLY {relation}",
            f"REINDEX TABLE CONCURRENTLY {relation}",
            f"VACUUM {self.random.choice(['FULL', 'FREEZE', 'ANALYZE'])} {relation}",
            "CREATE INDEX CONCURRENTLY ON docs (g)",
            "CLUSTER docs USING docs_pkey",
            f"TRUNCATE {self.random.choice(['dated_low', 'kinds'])}",
            f"ALTER TABLE {self.random.choice(['docs', 'kinds'])} ADD IF NOT EXISTS more float8 DEFAULT random()",
            "ALTER TABLE docs DROP IF EXISTS more",
            *[f"ALTER TABLE dated {detach if pending else attach}"] * 3,
            "CREATE TABLE IF NOT EXISTS dated_new PARTITION OF dated FOR VALUES FROM (20) TO (30)",
            """DROP TABLE IF EXISTS dated_new; CREATE TABLE dated_new PARTITION OF dated FOR VALUES FROM (20) TO (30);
               INSERT INTO dated VALUES (20, 0), (21, 1)""",
            f"REFRESH MATERIALIZED VIEW {name}",
            f"ALTER MATERIALIZED VIEW {name} SET ({mode})",
            f"ALTER MATERIALIZED VIEW {name} SET (kept.worker = '{self.random.choice('xy')}')",
            f"ALTER MATERIALIZED VIEW {name} SET ({mode}), RESET (kept.worker)",
            f"CALL kept.execute($q$CREATE OR REPLACE MATERIALIZED VIEW {name} AS {self.views[name]}$q$)",
        ])

    @contextmanager
    def under_load(self) -> Iterator[None]:
        """Another session writes meanwhile, a statement at a time."""
        done, random = Event(), Random(self.random.random())

        def write() -> None:
            while not done.is_set():
                self.other.execute(database.write(random, False))

        with meanwhile(write, done):
            yield

    def maintenance(self) -> None:
        command = self.command()
        # FINALIZE locks the partition and then waits for older snapshots: PostgreSQL's own deadlock with any writer.
        with nullcontext() if command.endswith("FINALIZE") else self.under_load():
            self.run(command)

    def cancelled_maintenance(self) -> None:
        command = self.command()
        blocker = self.random.choice(["", "TABLE dated", "UPDATE docs SET n = n + 1 WHERE id = 1", "TABLE sunk"])
        if blocker:
            self.run(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {blocker}", self.other)
        with self.cancelled_after(self.random.choice([1, 2, 4, 8, 16, 50, 120])):
            self.attempt(command, *CANCELLED)
        self.await_quiet()
        self.run("COMMIT", self.other)

    @contextmanager
    def cancelled_after(self, milliseconds: int) -> Iterator[None]:
        """By requests, which an idle session ignores. A statement_timeout can strike after its statement has ended."""
        self.lines.append(f"-- a cancel every {milliseconds} ms")
        done = Event()

        def cancel() -> None:
            while not done.wait(milliseconds / 1000):
                self.db.connection.cancel()

        with meanwhile(cancel, done):
            yield

    def await_quiet(self) -> None:
        """A cancel can be late."""
        def answers() -> bool:
            with suppress(psycopg2.errors.QueryCanceled):
                return bool(self.db.value("SELECT true"))
            return False

        wait_until(answers, "the session to be quiet")

    def end_process(self) -> None:
        self.run(database.write(self.random, True))
        if self.random.random() < 0.6:
            self.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type ~ '^pg_kept'")
            return
        self.lines.append("-- an immediate shutdown")
        self.server.restart("immediate")
        self.connect()

    def injected_error(self) -> None:
        step, in_worker = self.random.choice(injection.STEPS), self.random.random() < 0.5
        count = int(10 ** self.random.uniform(0, 2 if step == "write" else 4))
        statement = database.write(self.random, step == "write") if self.random.random() < 0.7 else self.command()
        self.lines.append(f"-- {step} {count} fails in {'a worker' if in_worker else 'the session'}")
        with self.injector.failing(step, count, 0 if in_worker else self.db.pid):
            self.attempt(statement, "53200", "53100", "57014", None)
            self.other.execute("CALL kept.sync()")
        if self.db.connection.closed:
            self.db = self.server.connect()
        self.await_quiet()
        self.db.execute("CALL kept.sync()")
        # Such a view would try again by itself: after ten seconds, or with no worker at the next write.
        failed = "SELECT matview::text, maintain FROM kept.views WHERE error ~ 'memory|space|alloc'"
        for name, mode in self.db.execute(failed):
            self.run(f"CALL kept.resume('{name}')" if mode == "async" else f"REFRESH MATERIALIZED VIEW {name}")
