"""Crash recovery: rebuilding profiles and deduplication windows up to what Kafka has committed.

Redis is outside Kafka's transaction and is written after it. So it may trail: by a batch after a crash, by
more when it comes back old or empty. The ids for deduplication are not stored at all. The missing records
are read again here, and produce nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from threading import Event

from confluent_kafka import KafkaError, Message, TopicPartition

from ... import clock
from ...errors import OutageError
from ...infra import health
from ...infra.kafka import clients
from ...infra.kafka.reading import BOUNDED, headers_of, is_record, read_to_end, received
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ...models.bundle import Contract
from ..codecs.arrivals import Arrivals
from ..codecs.json import Decoder
from ..currencies import Rates, convert
from ..dead_letters.letter import DUPLICATES
from ..decider import Decider
from ..kafka.positions import GROUP, Offsets
from ..profiles.engine import profiles_of
from ..redaction.tokens import Tokens
from .deduplication import DeduplicationWindow, deduplicate
from .stores import Store

_BATCH = 4096
_POLL = 0.1
_CLOCK_SKEW = clock.MINUTE

_log = logging.getLogger(__name__)


class Recovery:
    """Replays committed records to rebuild a scorer's state.

    It serves one topic and one contract, since the contract decides what is a valid transaction.
    """

    def __init__(
        self,
        settings: Settings,
        window: int,
        stop: Event,
        tokens: Tokens,
        rates: Callable[[], Rates],
        topic_id: str,
        contract: Contract,
    ) -> None:
        self._settings, self._size, self._stop, self._topic_id = settings, window, stop, topic_id
        self.decoder = Decoder.of(contract, tokens)
        self._rates = rates
        self._windows: dict[int, DeduplicationWindow] = {}
        self._unchecked_since = clock.LATEST
        """When Kafka received the oldest record that was read again, and not yet held against the letters."""

    def windows_at(self, committed: Offsets) -> dict[int, DeduplicationWindow] | None:
        """The windows of just these partitions; None if stopped before they are ready."""
        for partition, offset in committed.items():
            self._recall(partition, offset)
        self._forget_refused()
        if committed:  # a scorer that joins anew is likely to get its partitions back
            self._windows = {partition: self._windows[partition] for partition in committed}
        return None if self._stop.is_set() else self._windows

    def catch_up(
        self, store: Store, decider: Decider, tables: list[str], partition: int, start: int, end: int
    ) -> None:
        """Add the records from `start` up to `end` to these tables, unless stopped or overtaken."""
        _log.info("Rebuilding profiles from offsets %d to %d of partition %d.", start, end, partition)
        self._recall(partition, start)
        self._forget_refused()
        feed, contract = None, decider.contract
        for arrivals, reached in self._replay(partition, end):
            batch = convert(arrivals.transactions, contract, self._rates())
            state, _ = store.read(profiles_of(contract).wanted(batch))
            profiled = decider.profile(batch, arrivals.sent_at, arrivals.live, state, feed)
            updates, feed = {table: profiled.derived.updates[table] for table in tables}, profiled.feed
            if not store.write(updates, {partition: start}, {partition: reached}, self._topic_id):
                return
            start = reached

    def _recall(self, partition: int, offset: int) -> None:
        first, window = max(offset - self._size, 0), self._windows.get(partition)
        if not window or not first <= window.reached <= offset:
            self._windows[partition] = DeduplicationWindow(self._size, first)
        for _ in self._replay(partition, offset):
            pass

    def _forget_refused(self) -> None:
        """An earlier model or setting may have refused what is read now. That has no decision yet."""
        if self._unchecked_since == clock.LATEST:
            return
        letters, origin = (topic.named(self._settings) for topic in (Topic.DEAD_LETTERS, Topic.TRANSACTIONS))
        since = self._unchecked_since - _CLOCK_SKEW
        refused = defaultdict[int, set[int]](set)
        for records in read_to_end(self._settings, letters, since, _BATCH, aborted_too=True):
            health.alive("scoring")
            for letter in map(headers_of, records):
                if letter.get("topic") == origin and letter.get("cause") not in DUPLICATES:
                    with suppress(KeyError, ValueError):
                        refused[int(letter["partition"])].add(int(letter["offset"]))
        for partition in refused.keys() & self._windows.keys():
            self._windows[partition].forget(refused[partition])
        self._unchecked_since = clock.LATEST

    def _replay(self, partition: int, end: int) -> Iterator[tuple[Arrivals, int]]:
        """Move the partition's window on to `end`, and give the transactions that counted on the way."""
        window = self._windows[partition]
        for records, reached in self._reread(partition, window.reached, end) if window.reached < end else ():
            health.waiting("scoring", f"Partition {partition} is being read again, up to offset {end}.")
            arrivals, batch_ids = deduplicate(self.decoder.decode(map(received, records)), self._windows)
            window.remember(batch_ids.get(partition), reached)
            if reached > end - self._size:
                self._unchecked_since = int(arrivals.sent_at.min(initial=self._unchecked_since))
            yield arrivals, reached

    def _reread(self, partition: int, start: int, end: int) -> Iterator[tuple[list[Message], int]]:
        """The records that Kafka still holds, in batches, each with the offset that it reaches."""
        topic = Topic.TRANSACTIONS.named(self._settings)
        config = {"enable.partition.eof": True} | BOUNDED
        with closing(clients.consumer(self._settings, GROUP, config)) as reader:
            reader.assign([TopicPartition(topic, partition, start)])
            silence = 0.0
            while start < end and not self._stop.is_set():
                messages = reader.consume(min(_BATCH, end - start), _POLL)
                silence = 0 if messages else silence + _POLL
                if silence > clients.PATIENCE:
                    raise OutageError(f"Kafka does not send partition {partition} of {topic} again.")
                records = []
                for message in messages:
                    if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                        # Not `end`: a new leader may not yet show all that is committed.
                        start = max(start, min(message.offset() or 0, end))
                    elif is_record(message):
                        offset = message.offset() or 0
                        records += [message] if offset < end else []
                        start = max(start, min(offset + 1, end))
                if messages:
                    yield records, start
