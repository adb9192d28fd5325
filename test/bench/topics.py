"""pg_kept_kafka, with a real broker: a snapshot against COPY, the time from a message to a view, and idle tables."""

import os
import time
from pathlib import Path
from statistics import median, quantiles

from harness import Server, wait_until
from harness.kafka import AVRO, Broker, Pipeline, Registry, record
from timing import medians, seconds, server_with

MESSAGES = 1_000_000
IDLE_TABLES = 10
TASK = "SELECT max(pid) FROM pg_stat_activity WHERE backend_type = 'pg_kept kafka'"
ROWS = "SELECT count(*), sum(hashtextextended(ROW(id, item, quantity)::text, 0)) FROM {}"


def avro_long(natural: int) -> bytes:
    groups = [2 * natural >> shift & 0x7F for shift in range(0, natural.bit_length() + 1, 7)]
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


def peak_private_megabytes(pid: int) -> float:
    """The most that it has had resident, less the shared buffers that it has touched."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return (int(status["VmHWM"].split()[0]) - int(status["RssShmem"].split()[0])) / 1024


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Topics:
    def __init__(self, server: Server, pipeline: Pipeline) -> None:
        self.server, self.pipeline, self.db = server, pipeline, pipeline.db
        self.encode = pipeline.schema("orders-value", record("order", id="long", item="string", quantity="int"))
        self.key = pipeline.schema("orders-key", record("key", id="long"))
        self.peak = 0.0

    def _message(self, number: int) -> tuple[bytes, bytes]:
        """The Avro library would take minutes for them all."""
        item = f"item {number % 1000}".encode()
        value = avro_long(number) + avro_long(len(item)) + item + avro_long(number % 7)
        return self.key.header + avro_long(number), self.encode.header + value

    def fill(self) -> None:
        self.pipeline.cluster.create_topic("orders", 4)
        for start in range(0, MESSAGES, 50_000):
            self.pipeline.produce("orders", map(self._message, range(start, start + 50_000)))
        self.pipeline.execute("CREATE SOURCE orders FROM KAFKA CONNECTION kafka (TOPIC 'orders')")
        self.db.execute("CREATE TABLE expected AS SELECT i::int8 id, 'item ' || i % 1000 item, i % 7 quantity "
                        f"FROM generate_series(0, {MESSAGES - 1}) i; COPY expected TO '{self.server.folder}/rows'")

    def _timed(self, *statements: str) -> float:
        self.db.execute("CHECKPOINT")
        taken = seconds(self.db, *statements)
        assert self.db.execute(ROWS.format("loaded")) == self.db.execute(ROWS.format("expected"))
        if pid := self.db.value(TASK):
            self.peak = max(self.peak, peak_private_megabytes(pid))
        self.db.execute("DROP TABLE loaded")
        wait_until(lambda: not self.db.value(TASK), "the task to leave")
        return taken

    def snapshot(self, envelope: str, key: str, runs: int) -> float:
        create = f"CALL kept.execute('CREATE TABLE loaded FROM SOURCE orders FORMAT {AVRO} ENVELOPE {envelope}')"
        plain = f"CREATE TABLE loaded (id int8 NOT NULL {key}, item text NOT NULL, quantity int NOT NULL)"
        taken = medians({"table": lambda: self._timed(create, "CALL kept.sync_source('loaded', '10 min')"),
                         "copy": lambda: self._timed(plain, f"COPY loaded FROM '{self.server.folder}/rows'")}, runs)
        print(f"  ENVELOPE {envelope}: {taken['table']:.2f} s, and COPY {taken['copy']:.2f} s", flush=True)
        return taken["copy"] / taken["table"]

    def latencies(self) -> list[float]:
        self.pipeline.cluster.create_topic("clicks")
        self.pipeline.table("clicks", "TEXT")
        self.db.keep("counted", "SELECT count(*) FROM clicks")
        self.pipeline.synced("clicks")
        self.db.sync()
        samples = []
        for count in range(1, 201):
            time.sleep(0.05)
            start = time.perf_counter()
            self.pipeline.produce("clicks", ["click"])
            while self.db.value("TABLE counted") < count:
                time.sleep(0.0002)
            samples.append(1000 * (time.perf_counter() - start))
        return samples

    def idle(self, duration: int) -> float:
        for number in range(1, IDLE_TABLES):
            self.pipeline.table(f"idle_{number}", "TEXT", "clicks")
            self.pipeline.synced(f"idle_{number}")
        pid = self.db.value(TASK)
        before = processor_seconds(pid)
        time.sleep(duration)
        return 100 * (processor_seconds(pid) - before) / duration / IDLE_TABLES


def measure(runs: int, idle_seconds: int) -> dict[str, float]:
    with server_with("pg_kept") as server, Broker(optimized=True) as broker, Registry() as registry:
        topics = Topics(server, Pipeline(server, broker, registry).connect())
        topics.fill()
        figures = {"appended": topics.snapshot("NONE", "", runs),
                   "upserted": topics.snapshot("UPSERT", "PRIMARY KEY", runs)}
        latencies = topics.latencies()
        return figures | {"peak MB": topics.peak, "message to view, median ms": median(latencies),
                          "99th percentile ms": quantiles(latencies, n=100)[98],
                          "percent of a core for an idle table": topics.idle(idle_seconds)}
