"""librdkafka's built-in mock broker. It serves the demo, and nothing else.

It keeps 5 MiB a partition, forgets all when it stops, and does not isolate transactions.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Producer

from ..kafka import clients
from ..kafka.topics import Topic
from ..settings import HOME, Settings


@contextmanager
def builtin_broker(home: Path = HOME) -> Iterator[Settings]:
    """A broker on loopback, with Dubio's topics."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as host:
        for topic in Topic:  # asking for a topic makes it
            (broker,) = host.list_topics(topic.value, clients.PATIENCE).brokers.values()
        yield Settings(bootstrap=f"{broker.host}:{broker.port}", home=home)
