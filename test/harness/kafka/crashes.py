"""Crashes under load. Afterwards each message must be in its table once, and the sink's topic equal to the view."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterable

import psycopg2

from ..compare import assert_matches_query
from ..wait import wait_until
from .pipeline import AVRO, Pipeline, record

KINDS = ("server", "task", "terminate", "worker", "broker")
GROUPS = 200
SINK_STATUS = "SELECT md5(value) FROM kept.kafka_status WHERE relation = 'odd'::regclass"
PID = "SELECT max(pid) FROM pg_stat_activity WHERE backend_type = %s"


class Crashes:
    def __init__(self, pipeline: Pipeline, seed: int = 1) -> None:
        self.pipeline, self.server = pipeline, pipeline.server
        self.produced = 0
        self.latest: dict[str, int] = {}
        self._random = random.Random(seed)
        self._done = threading.Event()

    def _keep_producing(self) -> None:
        encode = self.pipeline.schema("events-value", record("event", id="long"))
        while not self._done.wait(0.02):
            ids = range(self.produced, self.produced + 20)
            self.pipeline.produce("events", [(str(i % GROUPS), encode({"id": i})) for i in ids])
            self.latest |= {str(i % GROUPS): i for i in ids}
            self.produced = ids.stop

    def _ask(self, sql: str, *parameters: Any) -> Any:
        try:
            return self.server.value(sql, *parameters)
        except psycopg2.OperationalError:
            return None

    def _await_flow(self) -> None:
        """Until both the table and the sink are writing again, so that the next crash meets them at work."""
        for progress in ("SELECT count(*) FROM events", SINK_STATUS):
            seen = set()

            def has_moved() -> bool:
                seen.add(self._ask(progress))
                return len(seen - {None}) > 2

            wait_until(has_moved, progress, timeout=180)

    def _crash(self, kind: str) -> None:
        process = "pg_kept worker" if kind == "worker" else "pg_kept kafka"
        pid = wait_until(lambda: int(self._ask(PID, process) or 0), process)
        self._done.wait(self._random.uniform(0, 0.1))
        if kind == "server":
            self.server.restart("immediate")
        elif kind == "terminate":
            self.server.execute("SELECT pg_terminate_backend(%s)", pid)
        elif kind == "broker":
            self.pipeline.cluster.stop()
            self.pipeline.cluster.start()
        else:
            self.server.kill_process(pid)

    def run(self, kinds: Iterable[str]) -> None:
        pipeline = self.pipeline
        pipeline.cluster.create_topic("events", 3)
        pipeline.schema("events-value", record("event", id="long"))
        pipeline.table("events", f"{AVRO} INCLUDE KEY")
        pipeline.table("latest", f"{AVRO} ENVELOPE UPSERT", "events")
        # Keys keep leaving it and coming back.
        pipeline.db.keep("odd", "SELECT key, count(*), sum(id) FROM events GROUP BY key HAVING count(*) % 3 > 0")
        pipeline.sink("odd", "odd", "(key)")
        with ThreadPoolExecutor() as pool:
            producer = pool.submit(self._keep_producing)
            try:
                for kind in kinds:
                    self._await_flow()
                    self._crash(kind)
                self._await_flow()
            finally:
                self._done.set()
        producer.result()

        pipeline.db = self.server.connect()
        assert pipeline.synced("events", "id") == [(i,) for i in range(self.produced)]
        assert pipeline.synced("latest", "key, id") == sorted(self.latest.items())
        assert_matches_query(pipeline.db, "odd")
        pipeline.await_sink("odd", "TABLE odd")
