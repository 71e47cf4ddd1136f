"""Micro-batches from the partitions that the consumer group gives this scorer."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from ..errors import ServiceError
from ..infra import kafka
from ..infra.settings import Settings
from ..infra.topics import Topic
from .pace import Pace
from .stores import Offsets

GROUP = "dubio-scorer"
IDLE = 0.25
"""Seconds without a record after which an empty batch is given."""
READING = {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 8000,
    "heartbeat.interval.ms": 500,
    # Records that retention removed before they were decided must not be skipped in silence.
    "auto.offset.reset": "error",
    "queued.max.messages.kbytes": 32 * 1024,
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    records: list[Message]
    before: Offsets  # where each partition of this scorer is committed
    after: Offsets  # where each partition with records will be
    membership: Any  # the group's generation when the records were read; the broker refuses a stale one


class Source:
    def __init__(self, settings: Settings, pace: Pace) -> None:
        self.topic = Topic.TRANSACTIONS.named(settings)
        self._pace = pace
        self._committed: Offsets = {}
        self._rebalanced = False
        self._consumer = kafka.consumer(settings, GROUP, READING)
        self._consumer.subscribe([self.topic], self._on_assign, self._on_revoke, self._on_revoke)

    def batches(self, stop: Event) -> Iterator[Batch]:
        """Batches, which may be empty. Each must be answered with `advance` or `rewind`."""
        limit = self._pace.first_limit
        while not stop.is_set():
            # Taken first: the broker checks the generation, not who owns a partition.
            membership = self._consumer.consumer_group_metadata()
            self._rebalanced = False
            records = self._consumer.consume(1, IDLE)
            if records and limit > 1:
                records += self._consumer.consume(limit - 1, self._pace.batch_wait)
            records = [record for record in records if record.error() is None or is_record(record)]
            last = {record.partition(): record for record in records}
            after = {partition or 0: (record.offset() or 0) + 1 for partition, record in last.items()}
            batch = Batch(records, dict(self._committed), after, membership)
            if self._rebalanced:
                self.rewind(batch)
            else:
                begun = time.monotonic()
                yield batch
                limit = self._pace.next_limit(limit, len(records), time.monotonic() - begun)

    def advance(self, batch: Batch) -> None:
        """The batch is committed."""
        self._committed |= batch.after

    def rewind(self, batch: Batch) -> None:
        """The batch is dropped: read again what is still ours of it."""
        for partition in batch.after.keys() & self._committed.keys():
            self._consumer.seek(self._position(partition))

    def committed_in_kafka(self, partitions: Iterable[int]) -> Offsets:
        wanted = [TopicPartition(self.topic, partition) for partition in partitions]
        found = kafka.committed(self._consumer, wanted) if wanted else []
        return {place.partition: max(place.offset, 0) for place in found}

    def close(self) -> None:
        self._consumer.close()

    def _position(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic, partition, self._committed[partition] or OFFSET_BEGINNING)

    def _on_assign(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._rebalanced = True
        self._committed |= self.committed_in_kafka(place.partition for place in places)
        consumer.incremental_assign([self._position(place.partition) for place in places])
        _log.info("Scoring partitions %s of %s.", sorted(self._committed), self.topic)

    def _on_revoke(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._rebalanced = True
        for place in places:
            self._committed.pop(place.partition, None)


def is_record(message: Message) -> bool:
    """False for a notice that can be lived with. One that may mean skipped records is raised."""
    if (error := message.error()) is None:
        return True
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise ServiceError(
            f"Partition {message.partition()} of {message.topic()} no longer holds the next record to "
            "decide: retention has removed it. To go on without what is lost, reset the group's offsets "
            "with kafka-consumer-groups."
        )
    if error.code() not in (KafkaError._MAX_POLL_EXCEEDED, KafkaError._TRANSPORT):
        raise ServiceError(f"Reading {message.topic() or 'Kafka'} fails: {error.str()}")
    _log.warning("Kafka: %s", error.str())
    return False
