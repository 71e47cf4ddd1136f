"""Micro-batches from the partitions that the consumer group gives this scorer."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from threading import Event
from typing import Any

from confluent_kafka import Consumer, Message, TopicPartition

from ...errors import OutageError
from ...infra.kafka import clients
from ...infra.kafka.reading import BOUNDED, is_record, received
from ...infra.kafka.topic_watch import TopicWatch
from ...infra.kafka.topics import Topic
from ...infra.records import Received
from ...infra.settings import Settings
from ..codecs.messages import DECISION_HEADER
from . import positions
from .batch_size import Pace
from .positions import GROUP, Offsets, Position

IDLE = 0.25
"""Seconds without a record after which an empty batch is given."""
LINGERING_STEPS, LINGERING_STEP = 25, 0.01
READING = BOUNDED | {
    "partition.assignment.strategy": "cooperative-sticky",
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 500,
    # Records that retention removed before they were decided must not be skipped in silence.
    "auto.offset.reset": "error",
}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """The raw records of one micro-batch, with the offsets needed to commit them."""

    records: list[Received]
    before: Offsets  # where each partition of this scorer is committed
    after: Offsets  # where each partition that moves will be
    membership: Any  # the group's generation when the records were read; the broker refuses a stale one
    confirm: Callable[[], None]  # returns if the records are of the topic that they are taken for


class Source:
    """The scorer's Kafka consumer.

    It raises `TopicChangedError` when its topic grows or is recreated; a new `Source` then takes over.
    """

    def __init__(self, settings: Settings, pace: Pace) -> None:
        self.topic = Topic.TRANSACTIONS.named(settings)
        self._pace, self._watch = pace, TopicWatch(settings, self.topic)
        self.layout = self._watch.layouts[self.topic]
        positions.restore(settings, self.layout)
        self._committed: Offsets = {}
        self._unrecorded: set[int] = set()
        self._rebalanced = self._is_closing = self.has_joined = False
        self._consumer = clients.consumer(settings, GROUP, READING)
        self._consumer.subscribe([self.topic], self._on_assign, self._on_revoke, self._on_lost)

    def batches(self, stop: Event) -> Iterator[Batch]:
        """Batches, which may be empty. Each must be answered with `advance` or `rewind`."""
        limit = self._pace.first_limit
        while not stop.is_set():
            self._watch.check()
            # Taken first: the broker checks the generation, not who owns a partition.
            membership = self._consumer.consumer_group_metadata()
            self._rebalanced = False
            records, notices = self._fill(limit)
            # In a topic that was made again, librdkafka goes on at the old offsets without a word.
            confirm = self._watch.confirm_later() if records or notices else self._watch.check
            if notices:
                confirm()  # first, for it would be their cause
                for notice in notices:
                    is_record(notice)
            after = {record.partition: record.offset + 1 for record in records}
            # Committing even the start makes it show if retention passes it.
            starts = {partition: self._committed[partition] for partition in self._unrecorded}
            batch = Batch(records, dict(self._committed), starts | after, membership, confirm)
            if self._rebalanced:
                self.rewind(batch)
            else:
                begun = time.monotonic()
                yield batch
                limit = self._pace.next_limit(limit, len(records), time.monotonic() - begun)

    def offsets(self, batch: Batch) -> list[TopicPartition]:
        """The offsets to commit with the batch."""
        return positions.to_commit(self.topic, self.layout.id, batch.after)

    def position(self, batch: Batch) -> Position:
        """Where this scorer will stand once the batch is committed."""
        return Position(*self.layout, batch.before | batch.after)

    def advance(self, batch: Batch) -> None:
        """Move past a batch that has been committed."""
        self._committed |= batch.after
        self._unrecorded.clear()

    def rewind(self, batch: Batch) -> None:
        """The batch is dropped: read again what is still ours of it."""
        for partition in batch.after.keys() & self._committed.keys():
            if batch.after[partition] != self._committed[partition]:
                self._consumer.seek(self._position(partition))

    def is_overtaken(self, batch: Batch) -> bool:
        """Whether another scorer has committed in its partitions, as after a long pause of this one."""
        return not self._offsets_of(batch.before).items() <= batch.before.items()

    def lags(self) -> Offsets:
        """Each partition's consumer lag, as of the last fetch."""
        ends = {
            p: self._consumer.get_watermark_offsets(self._position(p), cached=True) for p in self._committed
        }
        return {partition: max(end - self._committed[partition], 0) for partition, (_, end) in ends.items()}

    def close(self) -> None:
        self._is_closing = True
        self._consumer.close()

    def _fill(self, limit: int) -> tuple[list[Received], list[Message]]:
        """A batch's records, and Kafka's notices among them."""
        records, notices = list[Received](), list[Message]()

        def take(most: int, seconds: float) -> None:
            for message in self._consumer.consume(most, seconds) if most else ():
                if message.error() is None:
                    records.append(received(message))
                else:
                    notices.append(message)

        take(1, IDLE)
        take(limit - 1 if records else 0, self._pace.batch_wait)
        # Nobody waits for the payments that `dubio serve` has answered, so they share a commit with many.
        for _ in range(LINGERING_STEPS):
            if 0 < len(records) < limit and all(DECISION_HEADER in record.headers for record in records):
                take(limit - len(records), LINGERING_STEP)
        return records, notices

    def _position(self, partition: int) -> TopicPartition:
        return TopicPartition(self.topic, partition, self._committed[partition])

    def _offsets_of(self, partitions: Iterable[int]) -> Offsets:
        return positions.committed(self._consumer, self.topic, self.layout.id, partitions)

    def _starts(self, partitions: set[int]) -> Offsets:
        """The oldest offsets of partitions that are new to the group."""
        starts: Offsets = {}
        for partition in partitions:
            place = TopicPartition(self.topic, partition)
            if not (ends := self._consumer.get_watermark_offsets(place, clients.PATIENCE)):
                raise OutageError(f"Kafka does not say where partition {partition} of {self.topic} begins.")
            starts[partition] = ends[0]
            if ends[0]:
                _log.warning("Partition %d starts at offset %d: all before it is gone.", partition, ends[0])
        return starts

    def _on_assign(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        if self._is_closing:  # a consumer that is leaving its group would wait in vain for offsets
            return
        self._rebalanced = self.has_joined = True
        partitions = {place.partition for place in places}
        committed = self._offsets_of(partitions)
        starts = self._starts(partitions - committed.keys())
        self._committed |= committed | starts
        self._unrecorded |= starts.keys()
        consumer.incremental_assign([self._position(partition) for partition in partitions])
        _log.info("Scoring partitions %s of %s.", sorted(self._committed), self.topic)

    def _on_revoke(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._rebalanced = True
        for place in places:
            self._committed.pop(place.partition, None)
            self._unrecorded.discard(place.partition)

    def _on_lost(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self.has_joined = False
        self._on_revoke(consumer, places)
