"""A database with connections `kafka` and `registry`, and both ends of its topics. Messages are encoded by Apache's
Avro library, and a sink's are decoded by Confluent's client."""

import io
import json
from typing import Any, Iterable

import avro.io
import avro.schema
from confluent_kafka.avro import CachedSchemaRegistryClient, MessageSerializer

from ..server import Server
from ..wait import wait_until
from .cluster import Cluster
from .registry import Registry

AVRO = "AVRO USING CONFLUENT SCHEMA REGISTRY CONNECTION registry"
Pair = tuple[bytes | str | None, bytes | str | None]


def record(name: str, /, **fields: Any) -> dict[str, Any]:
    """A field is a type, or a tuple of a type and a default."""
    described = [{"name": field, "type": kind[0], "default": kind[1]} if isinstance(kind, tuple)
                 else {"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": described}


class Encoder:
    def __init__(self, number: int, schema: Any) -> None:
        self.id = number
        self.header = b"\0" + number.to_bytes(4, "big")
        self._writer = avro.io.DatumWriter(avro.schema.parse(json.dumps(schema)))

    def __call__(self, datum: Any) -> bytes:
        out = io.BytesIO()
        self._writer.write(datum, avro.io.BinaryEncoder(out))
        return self.header + out.getvalue()


class Pipeline:
    def __init__(self, server: Server, cluster: Cluster, registry: Registry, dbname: str = "postgres") -> None:
        self.server, self.cluster, self.registry = server, cluster, registry
        self.db = server.connect(dbname)
        self.producer = cluster.producer()
        self._decoder = MessageSerializer(CachedSchemaRegistryClient({"url": registry.url}))

    def connect(self) -> "Pipeline":
        self.db.execute("CREATE EXTENSION pg_kept_kafka CASCADE")
        self.execute(f"""
            CREATE CONNECTION kafka TO KAFKA (BROKER '{self.cluster.address}', SECURITY PROTOCOL PLAINTEXT);
            CREATE CONNECTION registry TO CONFLUENT SCHEMA REGISTRY (URL '{self.registry.url}')""")
        return self

    def execute(self, statements: str) -> None:
        self.db.execute("CALL kept.execute(%s)", statements)

    def schema(self, subject: str, schema: Any) -> Encoder:
        return Encoder(self.registry.register(subject, schema), schema)

    def produce(self, topic: str, messages: Iterable[bytes | str | Pair], partition: int = -1) -> None:
        """Each is a value, or a key and a value. They are acknowledged when it returns."""
        errors: list[Any] = []
        self.producer.list_topics(topic, timeout=120)  # or a new topic waits for a timer's second
        for message in messages:
            key, value = message if isinstance(message, tuple) else (None, message)
            self.producer.produce(topic, value, key, partition, on_delivery=lambda error, _: errors.append(error))
        assert self.producer.flush(120) == 0 and not any(errors), set(map(str, errors))

    def table(self, name: str, clauses: str, topic: str | None = None, connection: str = "kafka") -> None:
        """With a source of the same name."""
        self.execute(f"""CREATE SOURCE {name} FROM KAFKA CONNECTION {connection} (TOPIC '{topic or name}');
                         CREATE TABLE {name} FROM SOURCE {name} FORMAT {clauses}""")

    def sink(self, name: str, view: str, key: str, form: str = "JSON") -> None:
        """To a topic of the same name."""
        self.execute(f"CREATE SINK {name} FROM {view} INTO KAFKA CONNECTION kafka (TOPIC '{name}') "
                     f"KEY {key} FORMAT {form} ENVELOPE UPSERT")

    def synced(self, table: str, columns: str = "*", order: str = "1") -> list[tuple[Any, ...]]:
        self.db.execute("CALL kept.sync_source(%s)", table)
        return self.db.execute(f"SELECT {columns} FROM {table} ORDER BY {order}")

    def status(self, table: str, column: str = "state") -> Any:
        return self.db.value(f"SELECT {column} FROM kept.sources WHERE relation = %s::regclass", table)

    def await_error(self, table: str) -> str:
        wait_until(lambda: bool(self.status(table) == "error"), f"{table} to fail")
        return str(self.status(table, "error"))

    def sink_status(self, sink: str, column: str = "state") -> Any:
        return self.db.value(f"SELECT {column} FROM kept.sinks WHERE name = %s", sink)

    def decode(self, data: bytes | None) -> Any:
        return None if data is None else self._decoder.decode_message(data) if data[0] == 0 else json.loads(data)

    def published(self, topic: str) -> list[dict[str, Any]]:
        """The last value of each key. It fails on a message that changes nothing, as one that came twice would."""
        state: dict[bytes, bytes] = {}
        for message in self.cluster.messages(topic):
            assert state.get(message.key()) != message.value(), f"offset {message.offset()} of {topic} is a repeat"
            state[message.key()] = message.value()
        return sorted((self.decode(value) for value in state.values() if value is not None), key=_in_order)

    def await_sink(self, topic: str, query: str) -> None:
        """Until the topic holds the query's rows, which JSON must be able to give."""
        self.db.sync()
        wanted = sorted(self.db.column(f"SELECT to_json(q) FROM ({query}) q"), key=_in_order)
        try:
            wait_until(lambda: self.published(topic) == wanted, "the sink")
        except TimeoutError:
            assert self.published(topic) == wanted, self.db.execute("TABLE kept.sinks")


def _in_order(row: Any) -> str:
    return json.dumps(row, sort_keys=True, default=str)
