"""Crash recovery: rebuilding profiles and claims up to what Kafka has committed.

Redis is outside Kafka's transaction and is written after it. So it may trail: by a batch after a crash, by
more when it comes back old or empty. The missing records are read again here, and produce nothing. Which of
them counted is not decided anew: those that did not have a dead letter.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from threading import Event

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from ... import clock
from ...errors import OutageError
from ...infra import health
from ...infra.kafka import clients
from ...infra.kafka.reading import BOUNDED, headers_of, is_record, read_to_end, received
from ...infra.kafka.topics import Topic
from ...infra.records import Received
from ...infra.settings import Settings
from ..codecs.json import Decoder
from ..currencies import Rates, convert
from ..decider import Decider
from ..erasures import Erasures
from ..kafka.positions import GROUP
from ..profiles.engine import profiles_of
from ..profiles.packing import Changes
from ..rollout.announcements import announced_erasures
from .answers import ANSWERS
from .deduplication import marked_as_supplements, reclaim
from .pending import marks_of
from .stores import Store

_BATCH = 4096
_POLL = 0.1
_CLOCK_SKEW = clock.MINUTE

_log = logging.getLogger(__name__)


class Recovery:
    """Replays the committed records of one topic into a store. A claim lasts for `lifetime`."""

    def __init__(
        self, settings: Settings, topic_id: str, lifetime: int, rates: Callable[[], Rates], stop: Event
    ) -> None:
        self._settings, self._topic_id, self._lifetime = settings, topic_id, lifetime
        self._rates, self._stop, self._topic = rates, stop, Topic.TRANSACTIONS.named(settings)

    def catch_up(
        self,
        store: Store,
        decider: Decider,
        decoder: Decoder,
        tables: Sequence[str],
        partition: int,
        offsets: range,
    ) -> None:
        """Add the records at these offsets to these tables, unless stopped or overtaken."""
        start, end, feed, claimed_since = offsets.start, offsets.stop, None, clock.now() - self._lifetime
        _log.info("Rebuilding Redis from offsets %d to %d of partition %d.", start, end, partition)
        traffic = [table for table in tables if table != ANSWERS]
        for records, reached in self._counted(partition, offsets, 0 if traffic else claimed_since):
            health.waiting("scoring", f"Partition {partition} is being read again, up to offset {end}.")
            arrivals, before = decoder.decode(records), {partition: start}
            arrivals = arrivals.only(~marked_as_supplements(arrivals), [])
            updates, tokens = (
                dict.fromkeys(tables, Changes()),
                [one.token for one in arrivals.served.values()],
            )
            if ANSWERS in tables and (recent := arrivals.sent_at > claimed_since).any():
                claim = partial(store.claim, lifetime=self._lifetime, before=before)
                if (others := reclaim(arrivals.only(recent, []), self._topic_id, claim)) is None:
                    return
                tokens += others
            if traffic:
                kept = arrivals.only(~self._erasures.cover(arrivals.transactions), [])
                batch = convert(kept.transactions, decider.contract, self._rates())
                state, _ = store.read(profiles_of(decider.contract).wanted(batch))
                profiled = decider.profile(batch, kept.sent_at, kept.live, state, feed)
                updates |= {table: profiled.derived.updates[table] for table in traffic}
                feed = profiled.feed
            if not store.write(updates, before, {partition: reached}, self._topic_id, marks_of(tokens)):
                return
            start = reached

    @cached_property
    def _erasures(self) -> Erasures:
        return announced_erasures(self._settings)

    def _counted(self, partition: int, offsets: range, since: int) -> Iterator[tuple[list[Received], int]]:
        """Batches of the records since then that have no dead letter, each with the offset it reaches."""
        refused = None
        with closing(
            clients.consumer(self._settings, GROUP, {"enable.partition.eof": True} | BOUNDED)
        ) as reader:
            start = max(
                offsets.start, self._first_since(reader, partition, since, offsets.stop) if since else 0
            )
            if start == offsets.stop:
                yield [], start
            for messages, reached in self._reread(reader, partition, start, offsets.stop):
                records = list(map(received, messages))
                if records and refused is None:
                    refused = self._refused(partition, offsets, records[0].sent_at)
                yield [one for one in records if not refused or not _is_among(one, refused)], reached

    def _first_since(self, reader: Consumer, partition: int, since: int, end: int) -> int:
        (found,) = reader.offsets_for_times([TopicPartition(self._topic, partition, since)], clients.PATIENCE)
        if found.error:
            raise OutageError(f"Kafka does not tell the offsets of {self._topic}: {found.error.str()}")
        return min(found.offset, end) if found.offset >= 0 else end

    def _refused(self, partition: int, offsets: range, since: int) -> set[tuple[int, str | None]]:
        """Each dead letter's offset and time. The time tells it from one of a topic that has been deleted."""
        letters, refused = Topic.DEAD_LETTERS.named(self._settings), set()
        for records in read_to_end(self._settings, letters, since - _CLOCK_SKEW, _BATCH):
            health.alive("scoring")
            for letter in map(headers_of, records):
                with suppress(KeyError, ValueError):
                    is_own = letter["topic"] == self._topic and int(letter["partition"]) == partition
                    if is_own and int(letter["offset"]) in offsets:
                        refused.add((int(letter["offset"]), letter.get("sent_at")))
        return refused

    def _reread(
        self, reader: Consumer, partition: int, start: int, end: int
    ) -> Iterator[tuple[list[Message], int]]:
        """The records that Kafka still holds, in batches, each with the offset that it reaches."""
        reader.assign([TopicPartition(self._topic, partition, start)])
        silence = 0.0
        while start < end and not self._stop.is_set():
            messages = reader.consume(min(_BATCH, end - start), _POLL)
            silence = 0 if messages else silence + _POLL
            if silence > clients.PATIENCE:
                raise OutageError(f"Kafka does not send partition {partition} of {self._topic} again.")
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


def _is_among(record: Received, refused: set[tuple[int, str | None]]) -> bool:
    """The letters of an earlier release have no time."""
    return (record.offset, str(record.sent_at)) in refused or (record.offset, None) in refused
