"""From the topics `scored` and `labels` into the ledger."""

import time
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from threading import Event

import pyarrow as pa
from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from ..errors import OutageError, ServiceError
from ..infra import health, kafka
from ..infra.consuming import BOUNDED, is_record
from ..infra.settings import Settings
from ..infra.topics import Topic
from ..stream.dead_letters import DeadLetter, Refusal
from ..stream.decisions import TIME
from ..stream.scored import read_chunk
from . import metrics
from .event_clock import EventClock
from .journal import Journal
from .labels import decode_labels
from .ledger import Ledger
from .undertaker import Undertaker

MOST_PENDING = 64 * 2**20
"""Bytes of records held before they are written, on a backlog."""

_NO_ROWS = pa.schema({"timestamp": TIME}).empty_table()


class Intake:
    """The ledger's files say where to go on, so after any error a new intake takes up from there."""

    def __init__(self, settings: Settings, ledger: Ledger, skip_lost: bool = False) -> None:
        self._ledger = ledger
        self._scored, self._labels = Topic.SCORED.named(settings), Topic.LABELS.named(settings)
        self._clock = EventClock(ledger.now)
        self._pending: list[Message] = []
        self._pending_bytes = 0
        self._heard = time.monotonic()
        self._reached: dict[str | None, dict[int, int]] = {self._scored: {}, self._labels: {}}
        self._undertaker = Undertaker(settings)
        config = {"enable.partition.eof": True, "auto.offset.reset": "earliest" if skip_lost else "error"}
        self._consumer = kafka.consumer(settings, "dubio-feedback", BOUNDED | config)
        offsets = {self._scored: ledger.scored.mark.offsets, self._labels: ledger.labels.mark.offsets}
        places = [
            TopicPartition(
                place.topic, place.partition, offsets[place.topic].get(place.partition, OFFSET_BEGINNING)
            )
            for place in kafka.partitions(settings, *offsets)
        ]
        self._consumer.assign(places)
        self._behind: set[tuple[str | None, int | None]] = {
            (place.topic, place.partition) for place in places
        }

    def read_for(self, seconds: float, stop: Event) -> None:
        """Read this long, and on until each partition has been at its end once; then write it all down."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not stop.is_set():
            self._poll()
            health.alive("ledger")
        awaited = set(self._behind)
        while awaited and not stop.is_set():
            awaited -= self._poll()
            if time.monotonic() > max(self._heard, deadline) + kafka.PATIENCE:
                raise OutageError(f"Kafka does not send the rest of {self._scored} and {self._labels}.")
        self._flush(caught_up=not awaited)

    def close(self) -> None:
        self._consumer.close()

    def _poll(self) -> set[tuple[str | None, int | None]]:
        """Take in some records, and return the partitions that came to their end."""
        ended = set()
        for record in self._consumer.consume(200, 0.05):
            place, error = (record.topic(), record.partition()), record.error()
            self._heard = time.monotonic()
            if error and error.code() == KafkaError._PARTITION_EOF:
                self._behind.discard(place)
                ended.add(place)
                # Past the commit marker, which retention may be the last to remove.
                self._reached[place[0]][place[1] or 0] = record.offset() or 0
            elif error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise ServiceError(
                    f"Partition {place[1]} of {place[0]} does not hold the record that {self._ledger.folder} "
                    "needs next: retention has removed it, or the ledger is of another Kafka. To go on "
                    "without what is lost, start once with --skip-lost."
                )
            elif is_record(record):
                self._behind.add(place)
                self._reached[place[0]] |= _offsets_after([record])
                self._pending.append(record)
                self._pending_bytes += len(record)
        if self._pending_bytes > MOST_PENDING:
            self._flush(caught_up=False)
            health.alive("ledger")
            self._heard = time.monotonic()
        return ended

    def _flush(self, caught_up: bool) -> None:
        records, self._pending, self._pending_bytes = self._pending, [], 0
        journal, reached = self._ledger.labels, self._reached[self._labels]
        if _is_news(reached, journal):
            rows, dead_letters = decode_labels(record for record in records if record.topic() == self._labels)
            self._undertaker.send(Topic.LABELS, dead_letters)
            journal.append(rows, reached, self._ledger.now)
            for source, labels in Counter(rows["source"].to_pylist()).items():
                metrics.LABELS.labels(source).inc(labels)
        self._write_scored([record for record in records if record.topic() == self._scored], caught_up)

    def _write_scored(self, records: list[Message], caught_up: bool) -> None:
        chunks: list[tuple[Message, pa.Table]] = []
        dead_letters = []
        for record in records:
            try:
                chunks.append((record, rows := read_chunk(record.value())))
                self._clock.observe(rows, record.timestamp()[1])
            except Refusal as refusal:
                dead_letters.append(DeadLetter(record, refusal.cause, refusal.detail))
        self._undertaker.send(Topic.SCORED, dead_letters)
        now = self._clock.advance() if caught_up else self._ledger.now
        journal, reached = self._ledger.scored, self._reached[self._scored]
        # Models may differ in their columns, and a file has one schema.
        runs = [list(run) for _, run in groupby(chunks, key=lambda chunk: chunk[1].schema)]
        for run in runs:
            written, tables = zip(*run, strict=True)
            journal.append(
                pa.concat_tables(tables), reached if run is runs[-1] else _offsets_after(written), now
            )
        if _is_news(reached, journal) or now > self._ledger.now:
            journal.append(_NO_ROWS, reached, now)


def _is_news(offsets: dict[int, int], journal: Journal) -> bool:
    recorded = journal.mark.offsets
    return any(offset != recorded.get(partition, 0) for partition, offset in offsets.items())


def _offsets_after(records: Iterable[Message]) -> dict[int, int]:
    return {record.partition() or 0: (record.offset() or 0) + 1 for record in records}
