"""Kafka clusters and a schema registry on loopback, for the tests of pg_kept_kafka."""

from .broker import Broker
from .cluster import Cluster, MockCluster
from .pipeline import AVRO, Pipeline, record
from .registry import Registry

__all__ = ["AVRO", "Broker", "Cluster", "MockCluster", "Pipeline", "Registry", "record"]
