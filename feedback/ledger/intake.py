"""Ingesting the topics `scored` and `labels` into the ledger."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from threading import Event

import pyarrow as pa
from confluent_kafka import Message

from ...errors import OutageError
from ...infra import health
from ...infra.kafka.cursor import Cursor, Position
from ...infra.kafka.reading import received
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ...stream.batches import TIME
from ...stream.codecs.scored import read_chunk
from ...stream.dead_letters.letter import DeadLetter, Refusal
from ...stream.dead_letters.producer import DeadLetterProducer
from ...stream.redaction.tokens import Tokens
from ...stream.rollout.announcements import announced_erasures
from .. import metrics
from ..labels.decoding import decode_labels
from .card_migration import replace_card_numbers, tokenised
from .erasure import without_erased, without_erased_labels
from .ledger import Ledger
from .sent_features import without_supplements
from .table import Table
from .watermark import Watermark

AT_ONCE = 200
MOST_PENDING = 64 * 2**20
"""Bytes of records held before they are written, on a backlog."""

_NO_ROWS = pa.schema({"timestamp": TIME}).empty_table()


class Intake:
    """The Kafka consumer that writes the ledger.

    The offsets are committed with the rows, so after any error a new intake resumes from there.
    """

    def __init__(self, settings: Settings, ledger: Ledger, skip_lost: bool = False) -> None:
        self._ledger = ledger
        self._scored, self._labels = Topic.SCORED.named(settings), Topic.LABELS.named(settings)
        self._watermark = Watermark(ledger.now)
        self._pending: list[Message] = []
        self._pending_bytes = 0
        self._tokens, self._erasures = Tokens(settings), announced_erasures(settings)
        replace_card_numbers(ledger, self._tokens)
        self._dead_letters = DeadLetterProducer(settings, self._tokens)
        stored = {self._scored: ledger.scored.mark.position, self._labels: ledger.labels.mark.position}
        self._cursor = Cursor(settings, "dubio-feedback", stored, skip_lost=skip_lost)

    def read_for(self, seconds: float, stop: Event, hurry: Event | None = None) -> None:
        """Read this long or until hurried, and on to each partition's end once; then write it all down."""
        try:
            for records in self._batches(time.monotonic() + seconds, stop, hurry or stop):
                self._pending += records
                self._pending_bytes += sum(map(len, records))
                if self._pending_bytes > MOST_PENDING:
                    self._flush(caught_up=False)
                health.alive("ledger")
        except OutageError:
            if self._pending:  # if their topic has been deleted, these are the only copies
                self._flush(caught_up=False)
            raise
        self._flush(caught_up=not stop.is_set())

    def close(self) -> None:
        self._cursor.close()

    def _batches(self, deadline: float, stop: Event, hurry: Event) -> Iterator[list[Message]]:
        while time.monotonic() < deadline and not stop.is_set() and not hurry.is_set():
            yield self._cursor.read(AT_ONCE, 0.05)
        yield from self._cursor.catch_up(AT_ONCE, stop)

    def _flush(self, caught_up: bool) -> None:
        records, self._pending, self._pending_bytes = self._pending, [], 0
        table, reached = self._ledger.labels, self._cursor.positions[self._labels]
        if _is_news(reached, table):
            rows, dead_letters = decode_labels(
                (received(r) for r in records if r.topic() == self._labels), self._tokens.settings
            )
            self._dead_letters.send(Topic.LABELS, reached.topic_id, dead_letters)
            rows = without_erased_labels(rows, self._erasures)
            table.append(tokenised(rows, self._tokens), reached.offsets, self._ledger.now, reached.topic_id)
            for source, labels in Counter(rows["source"].to_pylist()).items():
                metrics.LABELS.labels(source).inc(labels)
        self._write_scored([record for record in records if record.topic() == self._scored], caught_up)

    def _write_scored(self, records: list[Message], caught_up: bool) -> None:
        chunks: list[tuple[Message, pa.Table]] = []
        supplements, dead_letters = [], []
        for record in records:
            try:
                rows, more = without_supplements(read_chunk(record.value()))
                chunks.append((record, rows))
                supplements += [more] if len(more) else []
                self._watermark.observe(rows, record.timestamp()[1])
            except Refusal as refusal:
                dead_letters.append(DeadLetter(received(record), refusal.cause, refusal.detail))
        table, reached = self._ledger.scored, self._cursor.positions[self._scored]
        self._dead_letters.send(Topic.SCORED, reached.topic_id, dead_letters)
        now = self._watermark.advance() if caught_up else self._ledger.now
        # Before the offsets move on. A supplement that is written twice changes nothing.
        for _, alike in groupby(supplements, key=lambda more: more.schema):
            self._ledger.supplements.append(without_erased(pa.concat_tables(alike), self._erasures), {}, now)
        # Models may differ in their columns, and a file has one schema.
        runs = [list(run) for _, run in groupby(chunks, key=lambda chunk: chunk[1].schema)]
        for run in runs:
            written, tables = zip(*run, strict=True)
            offsets = reached.offsets if run is runs[-1] else _offsets_after(written)
            rows = without_erased(tokenised(pa.concat_tables(tables), self._tokens), self._erasures)
            table.append(rows, offsets, now, reached.topic_id)
        if _is_news(reached, table) or now > self._ledger.now:
            table.append(_NO_ROWS, reached.offsets, now, reached.topic_id)


def _is_news(reached: Position, table: Table) -> bool:
    topic_id, offsets = table.mark.position
    if offsets and topic_id != reached.topic_id:
        return True
    return any(offset != offsets.get(partition, 0) for partition, offset in reached.offsets.items())


def _offsets_after(records: Iterable[Message]) -> dict[int, int]:
    return {record.partition() or 0: (record.offset() or 0) + 1 for record in records}
