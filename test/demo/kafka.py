"""The body of make demo-kafka: the manual's walk, on a scratch server and a real broker."""

from harness import Server
from harness.kafka import Broker, Pipeline, Registry
from harness.kafka.walk import Walk

print("Starting PostgreSQL, Apache Kafka and a double of the schema registry\n", flush=True)
with Server() as server, Broker() as broker, Registry() as registry:
    pipeline = Pipeline(server.start(), broker, registry).connect()
    Walk(pipeline, lambda text: print(text.rstrip() + "\n", flush=True)).run()
