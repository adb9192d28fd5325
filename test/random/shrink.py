"""Makes a failing scenario smaller for as long as it fails in the same way."""

import re
import time
from dataclasses import replace
from typing import Any, Iterator

from play import Failure, Player
from scenario import Scenario, View


def with_sources(views: list[View], name: str) -> list[View]:
    needed, kept = {name}, list[View]()
    for view in reversed(views):
        if view.name in needed:
            needed.update(re.findall(r"\bv\d+\b", view.text()))
            kept.insert(0, view)
    return kept


class Shrinker:
    def __init__(self, player: Player, scenario: Scenario, failure: Failure, seconds: float) -> None:
        self.player, self.scenario, self.failure = player, scenario, failure
        self.deadline = time.monotonic() + seconds

    def run(self) -> tuple[Scenario, Failure]:
        if self.failure.view:
            self.adopt(views=with_sources(self.scenario.views, self.failure.view))
        before = None
        while before != self.scenario:
            before = self.scenario
            for field in ("views", "writes", "rows"):
                self.drop_from(field)
            while any(self.adopt(views=views) for views in self.simpler_views()):
                pass
        return self.scenario, self.failure

    def adopt(self, **changes: Any) -> bool:
        if time.monotonic() > self.deadline:
            return False
        candidate = replace(self.scenario, **changes)
        failure = self.player.play(candidate)
        if failure is None or failure.kind != self.failure.kind:
            return False
        self.scenario, self.failure = candidate, failure
        return True

    def drop_from(self, field: str) -> None:
        width = len(getattr(self.scenario, field))
        while width:
            for start in reversed(range(0, len(getattr(self.scenario, field)), width)):
                items = getattr(self.scenario, field)
                self.adopt(**{field: items[:start] + items[start + width:]})
            width //= 2

    def simpler_views(self) -> Iterator[list[View]]:
        views = self.scenario.views
        for i, view in enumerate(views):
            for query in view.query.simplifications():
                yield [*views[:i], replace(view, query=query), *views[i + 1:]]
