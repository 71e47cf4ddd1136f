"""Kafka clients, all set up alike."""

import logging
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata  # type: ignore[attr-defined]

from ...errors import InputError, OutageError
from ..settings import Settings
from .diagnostics import explanation, is_refusal
from .msk_iam import with_login
from .properties import properties

PATIENCE = 10.0
"""Seconds to wait for the answer to one request."""

_GREETINGS = (1.0, 2.0, 4.0)
"""Seconds to wait for the list of topics, each time. A refusal is noticed only between them."""

_Client = TypeVar("_Client")

LOG = logging.getLogger("dubio.kafka")
"""librdkafka's."""
_HARMLESS = (
    "and will be ignored by this",  # all clients are given the same settings, also those meant for others
    "Coordinator load in progress: retrying",  # a new broker's answer to its first producer
)
LOG.addFilter(lambda record: not any(words in record.getMessage() for words in _HARMLESS))


def producer(settings: Settings, overrides: dict[str, Any] | None = None) -> Producer:
    config = {
        "enable.idempotence": True,
        # If a partition turns a producer's first batch away and takes its second, as one that is just
        # getting its leader does, the first is reported as delivered and is lost (KAFKA-15591).
        "max.in.flight": 1,
        # Java's partitioner: a card must land on one partition, whoever produces it.
        "partitioner": "murmur2_random",
        "compression.type": "lz4",
        "queue.buffering.max.kbytes": 128 * 1024,
    }
    return _client(Producer, settings, config | (overrides or {}))


def consumer(settings: Settings, group: str, overrides: dict[str, Any] | None = None) -> Consumer:
    """A reader of committed records that commits nothing by itself."""
    config = {
        "group.id": settings.prefix + group,
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
    }
    return _client(Consumer, settings, config | (overrides or {}))


def admin(settings: Settings, overrides: dict[str, Any] | None = None) -> AdminClient:
    # Its failures are raised; librdkafka's own account of each attempt would only repeat them.
    return _client(AdminClient, settings, {"log_level": 0} | (overrides or {}))


def cluster(settings: Settings) -> ClusterMetadata:
    """The brokers and their topics."""
    reports: list[str] = []
    client = admin(settings, {"error_cb": lambda error: reports.append(error.str())})
    for patience in _GREETINGS:
        try:
            return client.list_topics(timeout=patience)
        except KafkaException as error:
            client.poll(0)
            reports.append(error.args[0].str())
        if is_refusal(reports):
            break
    raise OutageError(explanation(settings.bootstrap, reports))


def partitions(settings: Settings, *topics: str) -> list[TopicPartition]:
    """Every partition of these topics, at its beginning."""
    known = cluster(settings).topics
    if unknown := [name for name in topics if name not in known or not known[name].partitions]:
        raise OutageError(f"Kafka does not know {unknown[0]}. A broker that has just started may not yet.")
    return [TopicPartition(name, p, OFFSET_BEGINNING) for name in topics for p in known[name].partitions]


def committed(consumer: Consumer, places: list[TopicPartition]) -> list[TopicPartition]:
    """The group's offsets, once its coordinator has settled and aborted what a dead member left open."""
    deadline = time.monotonic() + 6 * PATIENCE
    while True:
        try:
            found = consumer.committed(places, timeout=6 * PATIENCE)
            if failed := next((place.error for place in found if place.error), None):
                raise KafkaException(failed)
            return found
        except KafkaException as error:
            if error.args[0].code() != KafkaError.NOT_COORDINATOR or time.monotonic() > deadline:
                raise OutageError(
                    f"Kafka does not tell the group's offsets: {error.args[0].str()}"
                ) from error
            time.sleep(0.1)


def send(
    producer: Producer,
    topic: str,
    key: bytes | None,
    value: bytes | None,
    headers: Any = None,
    on_delivery: Callable[[KafkaError | None, Message], None] | None = None,
    partition: int = -1,
) -> None:
    """Queue one record, waiting for room if the broker is slower than we are. Partition -1 is the key's."""
    while True:
        try:
            if headers is None and on_delivery is None:  # keywords would add a fifth to the call
                return producer.produce(topic, value, key, partition)
            return producer.produce(topic, value, key, partition, headers=headers, on_delivery=on_delivery)
        except BufferError:
            producer.poll(0.01)


def deliver(
    producer: Producer, topic: str, records: Iterable[tuple[bytes | None, bytes | None, Any]]
) -> None:
    """Send records of key, value and headers, and return only when the broker has them all."""
    errors: list[KafkaError | None] = []
    for record in records:
        send(producer, topic, *record, on_delivery=lambda error, _: errors.append(error))
    undelivered = producer.flush(6 * PATIENCE)
    if (error := next(filter(None, errors), None)) or undelivered:
        raise OutageError(
            f"Kafka does not take a message for {topic}: {error.str() if error else 'no answer'}."
        )


def _client(kind: Callable[[dict[str, Any]], _Client], settings: Settings, tuning: dict[str, Any]) -> _Client:
    try:
        return kind(_common(settings) | tuning | with_login(properties(settings), settings.bootstrap))
    except KafkaException as error:
        reason = error.args[0].str().partition(": ")[2] or error.args[0].str()
        if "No provider for SASL mechanism GSSAPI" in reason:
            raise InputError(
                "sasl.mechanism is GSSAPI or is not set, and this build of confluent-kafka has no Kerberos. "
                "Name another mechanism, or build confluent-kafka from source on a librdkafka that has it."
            ) from None
        raise InputError(
            f"librdkafka cannot work with its settings ({reason}). Check --kafka and --kafka-config."
        ) from None


def _common(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap.servers": settings.bootstrap,
        "client.id": "dubio",
        "logger": LOG,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        # The default of 100 ms would be the tail of every transaction's latency.
        "retry.backoff.ms": 10,
        # By default, added partitions would go unnoticed for five minutes.
        "topic.metadata.refresh.interval.ms": 10_000,
        # It would follow that interval down, and clients would forget their topics in a short outage.
        "metadata.max.age.ms": 900_000,
    }
