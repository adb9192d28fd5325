"""Seeded random schemas and their evolutions, as pg_kept_kafka and as Apache's Avro library for Python read them.

That library knows neither aliases nor enums' defaults, so test_kafka_tables.py has those.
"""

import io
import itertools
import json
import os
import random
import struct
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import avro.io
import avro.schema
import pytest

from harness.kafka import AVRO

pytestmark = pytest.mark.once

SEEDS = range(40 if os.environ.get("KEPT_LONG_TESTS") else 1)
TABLES, WRITERS, MESSAGES = 12, 3, 10
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
PROMOTED_FROM = {"long": ["int"], "float": ["int"], "double": ["int", "long", "float"]}
PLAIN = ["boolean", "int", "long", "float", "double", "string", "bytes"]
LOGICAL = {"date": "int", "time-millis": "int", "time-micros": "long", "timestamp-millis": "long",
           "timestamp-micros": "long", "decimal": "bytes"}
NO_DEFAULT = object()


def kind_of(schema):
    return "union" if isinstance(schema, list) else schema if isinstance(schema, str) else (
        schema.get("logicalType") or schema["type"])


class Generator(random.Random):
    names = (f"n{number}" for number in itertools.count())

    def record(self, depth, width):
        fields = [{"name": next(self.names), "type": self.schema(depth - 1)} for _ in range(width)]
        for field in fields:
            if (default := self.default(field["type"])) is not NO_DEFAULT and self.random() < 0.6:
                field["default"] = default
        return {"type": "record", "name": next(self.names), "fields": fields}

    def schema(self, depth, kinds=("record", "array", "map", "union")):
        kind = self.choice([*PLAIN, *LOGICAL, "enum", "fixed", *(kinds * 3 if depth > 0 else ())])
        if kind == "record":
            return self.record(depth, self.randint(0, 4))
        if kind in ("array", "map"):
            return {"type": kind, "items" if kind == "array" else "values": self.schema(depth - 1)}
        if kind == "union":  # of branches that the library's writer tells apart by the value
            other = self.schema(depth - 1, ("record", "array", "map"))
            extra = [] if kind_of(other) in ("string", "enum") or self.random() < 0.6 else ["string"]
            return self.sample(["null", other, *extra], 2 + len(extra))
        if kind in LOGICAL:
            return {"type": LOGICAL[kind], "logicalType": kind, "precision": 25, "scale": self.randint(0, 9)}
        if kind in ("enum", "fixed"):
            return {"type": kind, "name": next(self.names), "symbols": list("abcde"), "size": self.randint(1, 5)}
        return kind

    def default(self, schema):
        if isinstance(schema, list):
            return self.default(schema[0])
        defaults = {"null": None, "boolean": True, "int": -7, "long": 2**40, "double": 0.25, "string": 'é"',
                    "enum": "c", "array": [], "map": {}}
        return defaults.get(kind_of(schema), NO_DEFAULT)

    def writer_for(self, reader):
        """A schema that the reader's can read."""
        kind = kind_of(reader)
        if kind == "union":
            branches = [self.writer_for(branch) for branch in self.sample(reader, self.randint(1, len(reader)))]
            return branches[0] if self.random() < 0.2 else branches
        if kind == "record":
            fields = [{"name": field["name"], "type": self.writer_for(field["type"])} for field in reader["fields"]
                      if "default" not in field or self.random() < 0.5] + self.record(2, self.randint(0, 2))["fields"]
            return reader | {"fields": self.sample(fields, len(fields))}
        if kind == "enum":
            return reader | {"symbols": self.sample(reader["symbols"], self.randint(1, 5))}
        if kind in ("array", "map"):
            part = "items" if kind == "array" else "values"
            written = self.writer_for(reader[part])  # the library promotes no item, unless it is in a union
            return reader | {part: written} if kind_of(written) == kind_of(reader[part]) else reader
        return self.choice([kind, *PROMOTED_FROM[kind]]) if kind in PROMOTED_FROM else reader

    def integer(self, bits):
        limit = 2**(bits - 1)
        return self.choice([0, -1, limit - 1, -limit, self.randint(-999, 999), self.randrange(-limit, limit)])

    def text(self):
        return "".join(self.choices(['a', ' ', '"', "\\", ",", "{", "}", "\t", "\n", "\x01", "é", "😀", "NULL", "\\."],
                                    k=self.randint(0, 5)))

    def datum(self, schema):
        moment = EPOCH + timedelta(milliseconds=self.randint(-2**41, 2**42))
        return {
            "null": lambda: None,
            "boolean": lambda: self.random() < 0.5,
            "int": lambda: self.integer(32),
            "long": lambda: self.integer(64),
            "float": lambda: self.uniform(-1, 1) * 10.0**self.randint(-30, 30),
            "double": lambda: self.uniform(-1, 1) * 10.0**self.randint(-300, 300),
            "string": self.text,
            "bytes": lambda: self.randbytes(self.randint(0, 5)),
            "fixed": lambda: self.randbytes(schema["size"]),
            "enum": lambda: self.choice(schema["symbols"]),
            "date": lambda: date.fromordinal(self.randint(1, 3_000_000)),
            "time-millis": moment.time,
            "time-micros": lambda: moment.replace(microsecond=self.randrange(10**6)).time(),
            "timestamp-millis": lambda: moment,
            "timestamp-micros": lambda: moment.replace(microsecond=self.randrange(10**6)),
            "decimal": lambda: Decimal(self.integer(80)).scaleb(-schema["scale"]),
            "array": lambda: [self.datum(schema["items"]) for _ in range(self.randint(0, 3))],
            "map": lambda: {self.text(): self.datum(schema["values"]) for _ in range(self.randint(0, 3))},
            "record": lambda: {field["name"]: self.datum(field["type"]) for field in schema["fields"]},
            "union": lambda: self.datum(self.choice(schema)),
        }[kind_of(schema)]()


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def agrees(schema, theirs, ours):
    """Ours is as to_jsonb gives it."""
    kind = kind_of(schema)
    if theirs is None or ours is None:
        return theirs is ours
    if kind == "union":
        others = [branch for branch in schema if branch not in ("null", "string")]
        return theirs == ours if isinstance(theirs, str) else agrees(others[0], theirs, ours)
    if kind == "record":
        return theirs.keys() == ours.keys() and all(
            agrees(field["type"], theirs[field["name"]], ours[field["name"]]) for field in schema["fields"])
    if kind == "map":
        return theirs.keys() == ours.keys() and all(agrees(schema["values"], theirs[key], ours[key]) for key in ours)
    if kind == "array":
        return len(theirs) == len(ours) and all(agrees(schema["items"], *pair) for pair in zip(theirs, ours))
    if kind in ("float", "double"):
        return single(theirs) == single(float(ours)) if kind == "float" else float(theirs) == float(ours)
    if isinstance(theirs, (date, time)):
        return theirs == type(theirs).fromisoformat(ours)
    return ours == ("\\x" + theirs.hex() if isinstance(theirs, bytes) else theirs)


def library_reads(writer, reader, messages):
    library = avro.io.DatumReader(*(avro.schema.parse(json.dumps(schema)) for schema in (writer, reader)))
    return [library.read(avro.io.BinaryDecoder(io.BytesIO(message[5:]))) for message in messages]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_schemas_and_evolutions(kafka, seed):
    generator, cases = Generator(seed), {}
    for topic in (f"t{number}" for number in range(TABLES)):
        reader, expected = generator.record(3, 8), []
        kafka.cluster.create_topic(topic)
        for writer in [*(generator.writer_for(reader) for _ in range(WRITERS)), reader]:
            encode = kafka.schema(f"{topic}-value", writer)
            messages = [encode(generator.datum(writer)) for _ in range(MESSAGES)]
            kafka.produce(topic, messages)
            expected += library_reads(writer, reader, messages)
        kafka.table(topic, f"{AVRO} INCLUDE OFFSET AS place")
        cases[topic] = reader, expected
    for topic, (reader, expected) in cases.items():
        rows = kafka.synced(topic, f"(to_jsonb({topic}) - 'place')::text", "place")
        for theirs, (ours,) in zip(expected, rows, strict=True):
            assert agrees(reader, theirs, json.loads(ours, parse_float=Decimal)), (reader, theirs, ours)
