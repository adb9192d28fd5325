"""A real Apache Kafka broker on loopback, from the jars that `test/setup kafka` puts in build/broker."""

import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic

from ..server import TEST_FOLDER
from ..wait import wait_until
from .cluster import Cluster

JARS = TEST_FOLDER.parent / "build" / "broker"
USER, PASSWORD = "reader", "sasl-s3cret"
LISTENERS = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", "SSL": "SSL", "MUTUAL": "SSL", "SASL_SSL": "SASL_SSL",
             "SASL_PLAINTEXT": "SASL_PLAINTEXT"}
LOGIN = "org.apache.kafka.common.security"


def make_certificate(path: Path, name: str = "IP:127.0.0.1") -> Path:
    """Writes a certificate that signs itself, and then its key."""
    made = subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2",
         "-subj", f"/CN={path.stem}", "-addext", f"subjectAltName={name}", "-keyout", "-"],
        check=True, capture_output=True, text=True).stdout
    key, start, certificate = made.partition("-----BEGIN CERTIFICATE")
    path.write_text(start + certificate + key)
    return path


def certificate_and_key(path: Path) -> tuple[str, str]:
    certificate, start, key = path.read_text().partition("-----BEGIN PRIVATE")
    return certificate, start + key


def _free_ports() -> dict[str, int]:
    with ExitStack() as sockets:
        ports = [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in LISTENERS]
    return dict(zip(LISTENERS, ports))


class Broker(Cluster):
    """`ports` has one for each of LISTENERS. MUTUAL asks for the certificate in `client`."""

    def __init__(self, optimized: bool = False) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="pg_kept-broker-"))
        self.ports = _free_ports()
        self.address = f"127.0.0.1:{self.ports['PLAINTEXT']}"
        self.certificate = make_certificate(self.folder / "broker.pem")
        self.client = make_certificate(self.folder / "client.pem")
        self._process: subprocess.Popen[bytes] | None = None
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true", "-cp", f"{JARS}/*",
                      "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", f"-XX:TieredStopAtLevel={4 if optimized else 1}"]
        self._settings = self.folder / "server.properties"
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
        formatting = ["kafka.tools.StorageTool", "format", "-t", "pgKeptTestCluster00000", "-c", str(self._settings),
                      "--add-scram", f"SCRAM-SHA-256=[name={USER},password={PASSWORD}]"]
        subprocess.run([*self._java, *formatting], check=True, stdout=subprocess.DEVNULL)

    def _properties(self) -> dict[str, object]:
        (self.folder / "trusted.pem").write_text(certificate_and_key(self.client)[0])
        listeners = {name: f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()}
        properties: dict[str, object] = {
            "process.roles": "broker,controller", "node.id": 1, "log.dirs": self.folder / "data",
            "listeners": ",".join(listeners.values()), "controller.listener.names": "CONTROLLER",
            "advertised.listeners": ",".join(text for name, text in listeners.items() if name != "CONTROLLER"),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in LISTENERS.items()),
            "controller.quorum.voters": f"1@127.0.0.1:{self.ports['CONTROLLER']}", "auto.create.topics.enable": "false",
            "num.partitions": 2, "num.network.threads": 1, "num.io.threads": 2,
            "offsets.topic.replication.factor": 1, "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1, "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            # So that retention, compaction and a restart take moments.
            "log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0, "log.cleaner.backoff.ms": 200,
            "log.cleaner.dedupe.buffer.size": 4 << 20, "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 200, "controller.quorum.election.timeout.ms": 200,
            "ssl.keystore.type": "PEM", "ssl.keystore.location": self.certificate,
            "ssl.truststore.type": "PEM", "ssl.truststore.location": self.folder / "trusted.pem",
            "listener.name.mutual.ssl.client.auth": "required", "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
        }
        plain = f'{LOGIN}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        for name in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
            properties[f"{name}.plain.sasl.jaas.config"] = plain
            properties[f"{name}.scram-sha-256.sasl.jaas.config"] = f"{LOGIN}.scram.ScramLoginModule required;"
        return properties

    def __enter__(self) -> "Broker":
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen([*self._java, "kafka.Kafka", self._settings], stdout=log, stderr=log)
        self._process = process
        self._admin = AdminClient(self.settings())

        def serves() -> bool:
            assert process.poll() is None, (self.folder / "log").read_text()[-3000:]
            try:
                found = self._admin.list_topics(timeout=0.5)
            except KafkaException:
                return False
            leaders = [partition.leader for topic in found.topics.values() for partition in topic.partitions.values()]
            return bool(found.brokers) and -1 not in leaders

        wait_until(serves, "the broker", timeout=180)

    def stop(self) -> None:
        """As a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def partitions(self, topic: str) -> int:
        found: Any = self._admin.list_topics(topic, timeout=30).topics[topic]
        return sum(partition.leader >= 0 for partition in found.partitions.values())

    def create_topic(self, topic: str, partitions: int = 1, **config: object) -> None:
        settings = {name.replace("_", "."): str(value) for name, value in config.items()}
        self._admin.create_topics([NewTopic(topic, partitions, 1, config=settings)])[topic].result()
        wait_until(lambda: self.partitions(topic) == partitions, "the topic")

    def add_partitions(self, topic: str, total: int) -> None:
        self._admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        wait_until(lambda: self.partitions(topic) == total, "the partitions")

    def delete_topic(self, topic: str) -> None:
        self._admin.delete_topics([topic])[topic].result()
        wait_until(lambda: self.partitions(topic) == 0, "the topic to go")
