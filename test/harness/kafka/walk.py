"""The manual's walk: a topic's schema changes under a view, while a producer writes and a reader reads."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Callable

from ..compare import assert_matches_query
from .pipeline import AVRO, Pipeline, record

ITEMS = ("apple", "pear", "plum")
FIRST = record("order", id="long", item="string")
SECOND = record("order", id="long", item="string", quantity=("int", 0))


class Walk:
    def __init__(self, pipeline: Pipeline, say: Callable[[str], None] = lambda text: None) -> None:
        self.pipeline, self.say = pipeline, say
        self.produced = self.quantity = self.reads = 0
        self._done = threading.Event()
        self._encode = pipeline.schema("orders-value", FIRST)
        self._has_quantity = False
        self._lock = threading.Lock()

    def produce(self, count: int) -> None:
        with self._lock:
            ids = range(self.produced, self.produced + count)
            extra = [{"quantity": 1 + i % 5} if self._has_quantity else {} for i in ids]
            orders = [{"id": i, "item": ITEMS[i % 3], **more} for i, more in zip(ids, extra)]
            self.pipeline.produce("orders", map(self._encode, orders))
            self.produced += count
            self.quantity += sum(more.get("quantity", 0) for more in extra)

    def _keep_producing(self) -> None:
        while not self._done.wait(0.01):
            self.produce(3)

    def _keep_reading(self) -> None:
        with self.pipeline.server.connect() as reader:
            seen = 0
            for self.reads in itertools.takewhile(lambda _: not self._done.wait(0.002), itertools.count(1)):
                now = reader.value("SELECT coalesce(sum(orders), 0) FROM prod.orders_by_item")
                assert now >= seen, f"the reader saw {now} orders after {seen}"
                seen = now

    def _execute(self, statements: str) -> None:
        self.say("\n".join(line.strip() for line in statements.splitlines()))
        self.pipeline.execute(statements)

    def _show(self, relation: str) -> list[str]:
        self.pipeline.db.execute("CALL kept.sync_source(%s)", relation.removesuffix("_by_item"))
        self.pipeline.db.sync()
        self.say(self.pipeline.server.psql(f"SELECT * FROM {relation} ORDER BY 1 LIMIT 3"))
        return self.pipeline.db.column(
            "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum", relation)

    def _deploy(self, schema: str, outputs: str) -> None:
        self._execute(f"""CREATE SCHEMA {schema};
            CREATE TABLE {schema}.orders FROM SOURCE orders FORMAT {AVRO};
            CREATE MATERIALIZED VIEW {schema}.orders_by_item AS
            SELECT item, {outputs} FROM {schema}.orders GROUP BY item;""")

    def _change_schema(self) -> None:
        self.say("== 2. Upstream adds quantity, and prod.orders goes on without it")
        with self._lock:
            self._encode, self._has_quantity = self.pipeline.schema("orders-value", SECOND), True
        self.produce(100)
        assert self._show("prod.orders") == ["id", "item"]

        self.say("== 3. A second table from the same source has it, with 0 for the old messages")
        self._deploy("staging", "count(*) AS orders, sum(quantity) AS quantity")

        self.say("== 4. The swap waits for the snapshot and the view")
        self._execute("ALTER SCHEMA prod SWAP WITH staging;")
        self._execute("DROP SCHEMA staging CASCADE;")
        assert self._show("prod.orders_by_item") == ["item", "orders", "quantity"]

        self.say("== 5. A sink writes the view to another topic")
        self._execute(f"""CREATE SINK totals FROM prod.orders_by_item INTO KAFKA CONNECTION kafka (TOPIC 'totals')
            KEY (item) FORMAT {AVRO} ENVELOPE UPSERT;""")
        self._show("prod.orders_by_item")

    def run(self) -> None:
        pipeline = self.pipeline
        pipeline.cluster.create_topic("orders", 3)
        self.produce(3000)
        self.say("== 1. A source, a table and a view")
        self._execute("CREATE SOURCE orders FROM KAFKA CONNECTION kafka (TOPIC 'orders');")
        self._deploy("prod", "count(*) AS orders")
        with ThreadPoolExecutor() as pool:
            clients = [pool.submit(self._keep_producing), pool.submit(self._keep_reading)]
            try:
                self._show("prod.orders_by_item")
                self._change_schema()
            finally:
                self._done.set()
        for client in clients:
            client.result()

        totals = pipeline.synced("prod.orders", "count(*), count(DISTINCT id), sum(quantity)")
        assert totals == [(self.produced, self.produced, self.quantity)] and self.reads > 0
        sources = pipeline.db.execute("TABLE kept.sources")
        assert sources == [("prod.orders", "orders", "orders", "ready", 0, self._encode.id, None)], sources
        assert_matches_query(pipeline.db, "prod.orders_by_item")
        pipeline.await_sink("totals", "TABLE prod.orders_by_item")
        self.say("Confluent's client reads:\n" + "\n".join(map(str, pipeline.published("totals"))))
        self.say(f"All {self.produced} messages are there once. None of {self.reads} reads failed or went back.")
