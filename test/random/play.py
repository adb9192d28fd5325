"""Runs a scenario and finds the first way in which a view goes wrong."""

import re
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import cycle
from typing import ContextManager, Iterator

import psycopg2
from harness import Server, Session, about_to_lock, difference, wait_until
from harness.clock import Clock

from scenario import START, Scenario, View


class Failure(Exception):
    """Kind "invalid" blames the scenario: PostgreSQL itself refused it."""

    def __init__(self, kind: str, detail: str, view: str | None = None) -> None:
        super().__init__(f"{view or 'the round'}: {kind}: {detail.strip()}")
        self.kind, self.view = kind, view


@contextmanager
def errors_are(kind: str, view: str | None = None) -> Iterator[None]:
    try:
        yield
    except psycopg2.Error as error:
        if error.pgcode is None:
            raise Failure("crash", str(error), view) from None
        raise Failure(kind if kind == "invalid" else f"{kind} ({error.pgcode})", str(error), view) from None


class Player:
    def __init__(self, server: Server, clock: Clock, options: str) -> None:
        self.server, self.clock, self.options = server, clock, options
        self.session = server.connect()

    def prepare(self) -> None:
        """A view that outlives the rounds saves making a slot and a worker for each."""
        self.session.execute("CREATE TABLE public.anchor (id int PRIMARY KEY)")
        self.session.keep("public.anchored", "TABLE public.anchor")

    def play(self, scenario: Scenario) -> Failure | None:
        crashes = len(self.server.crashes())
        failure = None
        try:
            self._play(scenario)
        except Failure as found:
            failure = found
        self.session.close()
        wait_until(self._connect, "the server to accept connections").close()
        if any(scenario.hours):
            self.server.stop()
            self.clock.set(START)
            self.server.start()
        self.session = self.server.connect()
        reports = self.server.crashes()[crashes:]
        return Failure("crash", "\n".join(reports)) if reports else failure

    def _connect(self) -> Session | None:
        try:
            return self.server.connect()
        except psycopg2.OperationalError:
            return None

    def _play(self, scenario: Scenario) -> None:
        with errors_are("failed set-up"):
            self.session.execute(";".join(scenario.setup()))
        for view in scenario.views:
            with errors_are("invalid", view.name):
                self.session.execute(view.text())
            with errors_are("refused", view.name):
                self.session.execute(self.create_statement(view))
        kept = [view for view in scenario.views if view.kind == "kept"]
        baseline = self.check(kept, None)
        for batch, hours in zip(scenario.batches(), scenario.hours):
            self.clock.advance(hours=hours)
            with self.during_batch(scenario, baseline):
                for transaction in batch:
                    with errors_are("failed write"):
                        self.session.execute(transaction)
            self.check(kept, baseline)

    def during_batch(self, scenario: Scenario, baseline: dict[str, int]) -> ContextManager[None]:
        return nullcontext()

    def create_statement(self, view: View) -> str:
        return view.create(self.options)

    def check(self, views: list[View], baseline: dict[str, int] | None) -> dict[str, int]:
        """Returns each view's count of recomputes. Sources come first, so the first at fault is blamed."""
        with errors_are("failed sync"):
            self.session.execute("CALL kept.sync(timeout => '30 s')")
            rows = self.session.execute("SELECT matview::text, state, strategy, recomputes, error FROM kept.views")
        statuses = {name: status for name, *status in rows}
        for view in views:
            state, strategy, recomputes, error = statuses[view.name]
            if state != "ready":
                raise Failure(f"in state {state}", str(error), view.name)
            if strategy != "incremental" and not self.only_reads_much(view):
                raise Failure("not incremental", f"its strategy is {strategy}", view.name)
            self.compare(view)
            if baseline and recomputes != baseline[view.name]:
                raise Failure("recomputed", f"from {baseline[view.name]} to {recomputes} times", view.name)
        return {view.name: statuses[view.name][2] for view in views}

    def only_reads_much(self, view: View) -> bool:
        """Some rules read all of an input, as for a join on <>, and say so. They are rules all the same."""
        headline = self.session.value("SELECT kept.explain(%s)", view.name).splitlines()[0]
        parts = headline.rstrip(".").partition("recomputed on a change: ")[2].split("; ")
        known = "no index can serve|every row|whole partition|stored in order|OFFSET without|one side of a bound"
        return all(re.search(known, part) for part in parts)

    def compare(self, view: View) -> None:
        with errors_are("failed read", view.name):
            found = difference(self.session, view.name, str(view.query))
        if found:
            raise Failure("wrong rows", found, view.name)


class Replacer(Player):
    """Every other batch is written after CREATE OR REPLACE has computed each view, which must then catch up."""

    def _play(self, scenario: Scenario) -> None:
        self.turns = cycle([True, False])
        super()._play(scenario)

    def during_batch(self, scenario: Scenario, baseline: dict[str, int]) -> ContextManager[None]:
        read = " ".join(view.text() for view in scenario.views)
        unread = [view for view in scenario.views if view.kind == "kept" and not re.search(rf"\b{view.name}\b", read)]
        is_due = next(self.turns)
        return self.replacing(unread, baseline) if is_due and unread else nullcontext()

    @contextmanager
    def replacing(self, views: list[View], baseline: dict[str, int]) -> Iterator[None]:
        with ExitStack() as stack, errors_are("failed replacement"):
            sessions = {stack.enter_context(self.server.connect()): view for view in views}
            statements = {
                session: f"""SET search_path = scratch; SET client_min_messages = notice;
                             CALL kept.execute($q$CREATE OR REPLACE MATERIALIZED VIEW {view.name} AS {view.query}$q$)"""
                for session, view in sessions.items()}
            with about_to_lock(self.server, [f"scratch.{view.name}" for view in views], statements):
                yield
            for session, view in sessions.items():
                baseline[view.name] += 1
                if any("maintenance waits" in notice for notice in session.notices):
                    raise Failure("computed twice", "its replacement did not catch up", view.name)


class GeneratorCheck(Player):
    """Tests the test: an ordinary view, refreshed under other plans and row orders, must equal its query too."""

    OTHER_PLANS = "".join(f"SET LOCAL enable_{method} = off; " for method in ("hashagg", "hashjoin", "seqscan"))
    TABLES = "SELECT relname FROM pg_class WHERE relnamespace = 'scratch'::regnamespace AND relkind = 'r'"
    SHUFFLE = "WITH o AS (DELETE FROM ONLY {0} RETURNING *) INSERT INTO {0} SELECT * FROM o ORDER BY md5(o.*::text)"

    def prepare(self) -> None:
        pass

    def create_statement(self, view: View) -> str:
        return view.create("fillfactor = 100")

    def check(self, views: list[View], baseline: dict[str, int] | None) -> dict[str, int]:
        for view in views:
            with errors_are("failed refresh", view.name):
                self.session.execute(f"{self.OTHER_PLANS}REFRESH MATERIALIZED VIEW {view.name}")
        for table in self.session.column(self.TABLES):
            self.session.execute(self.SHUFFLE.format(table))
        for view in views:
            self.compare(view)
        return {}
