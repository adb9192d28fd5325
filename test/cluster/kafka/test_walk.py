import pytest

from harness.kafka.walk import Walk

pytestmark = pytest.mark.once


def test_a_schema_changes_under_a_producer_and_a_reader(own_kafka):
    Walk(own_kafka).run()
