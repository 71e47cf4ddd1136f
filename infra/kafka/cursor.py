"""Consuming topics from offsets that the reader stores itself, together with its results."""

import logging
import time
from collections.abc import Iterator, Mapping
from threading import Event
from typing import NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from ...errors import OutageError, ServiceError
from ..settings import Settings
from . import clients
from .reading import BOUNDED, is_record, require_lost
from .topic_watch import TopicWatch, is_other_topic

_log = logging.getLogger(__name__)


class Position(NamedTuple):
    """The offset of the next record in each partition. One that is not named is read from its beginning."""

    topic_id: str
    offsets: Mapping[int, int]

    def within(self, topic: str, current_id: str) -> "Position":
        """Where to go on in the topic that now has this name."""
        if is_other_topic(self.topic_id, current_id):
            _log.warning("%s is not the topic that was read before, so it is read from its beginning.", topic)
            return Position(current_id, {})
        return Position(current_id or self.topic_id, self.offsets)

    def reaches(self, end: "Position") -> bool:
        offsets = {} if is_other_topic(self.topic_id, end.topic_id) else self.offsets
        return all(offsets.get(partition, 0) >= offset for partition, offset in end.offsets.items())


BEGINNING = Position("", {})


class Cursor:
    """A consumer that resumes from stored positions.

    It raises `TopicChangedError` when a topic grows or is recreated; a new `Cursor` then takes over.
    """

    def __init__(
        self, settings: Settings, group: str, stored: Mapping[str, Position], *, skip_lost: bool = False
    ) -> None:
        self._watch = TopicWatch(settings, *stored)
        self.positions = {
            name: stored[name].within(name, one.id) for name, one in self._watch.layouts.items()
        }
        """After the records that have been returned."""
        starts = [
            TopicPartition(topic, partition, self.positions[topic].offsets.get(partition, OFFSET_BEGINNING))
            for topic, layout in self._watch.layouts.items()
            for partition in range(layout.partitions)
        ]
        self._behind = {(start.topic, start.partition) for start in starts}
        self._awaited: set[tuple[str, int]] = set()
        config = {"enable.partition.eof": True, "auto.offset.reset": "earliest" if skip_lost else "error"}
        self._consumer = clients.consumer(settings, group, BOUNDED | config)
        self._consumer.assign(starts)

    def read(self, most: int, seconds: float) -> list[Message]:
        self._watch.check()
        if not (messages := self._consumer.consume(most, seconds)):
            return []
        # In a topic that was made again, librdkafka goes on at the old offsets without a word.
        self._watch.confirm()
        records, reached = [], {}
        for message in messages:
            topic, partition, error = message.topic() or "", message.partition() or 0, message.error()
            if error and error.code() == KafkaError._PARTITION_EOF:
                self._behind.discard((topic, partition))
                self._awaited.discard((topic, partition))
                # Past the commit marker, which retention may be the last to remove.
                reached[topic, partition] = message.offset() or 0
            elif error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                require_lost(error)
                raise ServiceError(
                    f"Partition {partition} of {topic} does not hold the record that is needed next: "
                    "retention has removed it, or Kafka has lost it. To go on without what is lost, start "
                    "once with --skip-lost."
                )
            elif is_record(message):
                self._behind.add((topic, partition))
                reached[topic, partition] = (message.offset() or 0) + 1
                records.append(message)
        for (topic, partition), offset in reached.items():
            topic_id, offsets = self.positions[topic]
            self.positions[topic] = Position(topic_id, {**offsets, partition: offset})
        return records

    def catch_up(self, most: int, stop: Event) -> Iterator[list[Message]]:
        """Read on until each partition has been at its end once, or `stop` is set."""
        self._awaited, heard = set(self._behind), time.monotonic()
        while self._awaited and not stop.is_set():
            awaited = len(self._awaited)
            yield (records := self.read(most, 0.05))
            if records or len(self._awaited) < awaited:
                heard = time.monotonic()
            elif time.monotonic() > heard + clients.PATIENCE:
                raise OutageError(f"Kafka does not send the rest of {min(self._awaited)[0]}.")

    def read_to(self, ends: Mapping[str, Position], most: int, stop: Event) -> Iterator[list[Message]]:
        """Read on to `ends`, or until `stop` is set. It waits for transactions that are open."""
        moved = time.monotonic()
        while behind := [name for name, end in ends.items() if not self.positions[name].reaches(end)]:
            if stop.is_set():
                return
            before = dict(self.positions)
            yield self.read(most, 0.05)
            if self.positions != before:
                moved = time.monotonic()
            elif time.monotonic() > moved + 3 * clients.PATIENCE:
                raise OutageError(f"Kafka does not send the rest of {behind[0]}.")

    def close(self) -> None:
        self._consumer.close()
