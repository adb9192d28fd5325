"""What the tests do with any Kafka cluster, and librdkafka's mock of one."""

import ctypes
import time
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition


class Cluster:
    address: str

    def create_topic(self, topic: str, partitions: int = 1) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        return {"bootstrap.servers": self.address, "log_level": 0, "reconnect.backoff.max.ms": 200}

    def producer(self, **settings: Any) -> Any:
        own = {"enable.idempotence": True, "linger.ms": 1, "partitioner": "murmur2_random", "retry.backoff.ms": 20}
        producer = Producer(self.settings() | own | {name.replace("_", "."): item for name, item in settings.items()})
        producer.list_topics(timeout=30)  # connects it now, and not after a timer's half second
        return producer

    def messages(self, topic: str) -> list[Any]:
        """All that are committed, in each partition's order."""
        own = {"group.id": "tests", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 5}
        consumer = Consumer(self.settings() | own)
        try:
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            found, deadline = [], time.monotonic() + 60
            while unread:
                assert time.monotonic() < deadline, f"could not read {topic} to its end"
                if (message := consumer.poll(0.1)) is None:
                    continue
                if not message.error():
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
            return found
        finally:
            consumer.close()


class MockCluster(Cluster):
    """It keeps 5 MB of each partition, and shows aborted messages to every reader."""

    def __init__(self) -> None:
        self._library = library = ctypes.CDLL("librdkafka.so.1")
        for maker in (library.rd_kafka_conf_new, library.rd_kafka_new, library.rd_kafka_mock_cluster_new):
            maker.restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t(0))
        self._client = ctypes.c_void_p(library.rd_kafka_new(0, settings, None, ctypes.c_size_t(0)))
        self._cluster = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(self._client, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()

    def __enter__(self) -> "MockCluster":
        return self

    def __exit__(self, *_: object) -> None:
        self._library.rd_kafka_mock_cluster_destroy(self._cluster)
        self._library.rd_kafka_destroy(self._client)

    def create_topic(self, topic: str, partitions: int = 1) -> None:
        assert self._library.rd_kafka_mock_topic_create(self._cluster, topic.encode(), partitions, 1) == 0

    def stop(self) -> None:
        assert self._library.rd_kafka_mock_broker_set_down(self._cluster, 1) == 0

    def start(self) -> None:
        assert self._library.rd_kafka_mock_broker_set_up(self._cluster, 1) == 0
