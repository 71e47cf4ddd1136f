"""Reading Kafka: telling records from notices, their headers, and reading a topic up to its present end."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing
from operator import methodcaller

from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, ListOffsetsResultInfo, OffsetSpec  # type: ignore[attr-defined]

from ...errors import OutageError, ServiceError
from ..records import Received
from ..settings import Settings
from . import clients

BOUNDED = {
    "queued.max.messages.kbytes": 32 * 1024,
    # A fetch is unpacked whole, and may grow a hundredfold.
    "fetch.max.bytes": 2 * 2**20,
}
"""Settings that bound a consumer's memory."""

EARLIEST, LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]

_PASSING = {
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    # A broker that has just started may not know its topics yet.
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
}
_headers = methodcaller("headers")
"""Once warm, a plain call would skip the check that turns the library's stray error into a `SystemError`."""

_log = logging.getLogger(__name__)


_GROUP = "dubio-reader"
_POLL = 0.02
_STEP = 64
_LEADERLESS = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_LONGEST_SILENCE = 6 * clients.PATIENCE


def require_lost(reset: KafkaError) -> None:
    """librdkafka also gives an offset up when it merely fails to look it up, as while a leader changes."""
    if not any(words in reset.str().lower() for words in ("out of range", "truncation")):
        raise OutageError(f"Kafka does not tell where to go on reading: {reset.str()}")


def is_record(message: Message) -> bool:
    """False for a notice that can be lived with. One that may mean skipped records is raised."""
    if (error := message.error()) is None:
        return True
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        require_lost(error)
        raise ServiceError(
            f"Partition {message.partition()} of {message.topic()} no longer holds the next record to "
            "read: retention has removed it. To go on without what is lost, reset the group's offsets "
            "with kafka-consumer-groups."
        )
    if error.code() not in _PASSING:
        raise ServiceError(f"Reading {message.topic() or 'Kafka'} fails: {error.str()}")
    _log.warning("Kafka: %s", error.str())
    return False


def headers_of(record: Message) -> dict[str, str]:
    """Empty if a name is not UTF-8. Ask only once, for confluent-kafka then crashes on a half-made list."""
    try:
        headers = _headers(record)
    except SystemError:
        return {}
    return {name: (value or b"").decode(errors="replace") for name, value in headers} if headers else {}


def received(record: Message) -> Received:
    """The record as a plain value. This asks for its headers, so nothing else may."""
    return Received(
        record.key(),
        record.value(),
        headers_of(record),
        record.timestamp()[1],
        record.topic() or "",
        record.partition() or 0,
        record.offset() or 0,
    )


def read_to_end(
    settings: Settings, topic: str, since: int = 0, at_once: int = 200, *, aborted_too: bool = False
) -> Iterator[list[Message]]:
    """Every committed record that Kafka received from `since` (in milliseconds) until now, in batches.

    Some that arrive meanwhile come too. Transactions that are open now are waited for, since committed
    records may lie behind them. With `aborted_too` nothing is waited for.
    """
    config: dict[str, object] = {"enable.partition.eof": True, "queued.max.messages.kbytes": 16 * 1024}
    config |= {"isolation.level": "read_uncommitted"} if aborted_too else {}
    try:
        starts, ends = _bounds(settings, topic, max(since, 0))
        with closing(clients.consumer(settings, _GROUP, config)) as consumer:
            consumer.assign(starts)
            yield from _batches(consumer, topic, ends, at_once)
    except KafkaException as failure:
        raise OutageError(f"Reading {topic} fails: {failure.args[0].str()}") from failure


def read_backwards(settings: Settings, topic: str, partition: int, first: int, end: int) -> Iterator[Message]:
    """The committed records of a partition from offset `first` up to `end`, the latest first."""
    config = {"enable.partition.eof": True} | BOUNDED
    with closing(clients.consumer(settings, _GROUP, config)) as consumer:
        while first < end:
            consumer.assign([TopicPartition(topic, partition, start := max(first, end - _STEP))])
            records = [one for some in _batches(consumer, topic, {partition: end}, _STEP) for one in some]
            yield from (record for record in reversed(records) if (record.offset() or 0) < end)
            end = start


def watermarks(settings: Settings, topic: str) -> dict[int, tuple[int, int]]:
    """Each partition's first offset, and the next one that it will give out."""
    admin, places = clients.admin(settings), clients.partitions(settings, topic)
    firsts, ends = (list_offsets(admin, places, which) for which in (EARLIEST, LATEST))
    return {place.partition: (first.offset, ends[place].offset) for place, first in firsts.items()}


def list_offsets(
    admin: AdminClient, places: list[TopicPartition], which: OffsetSpec
) -> dict[TopicPartition, ListOffsetsResultInfo]:
    """For a partition whose broker is away, librdkafka may give `OFFSET_INVALID` and no error."""
    answers = admin.list_offsets(dict.fromkeys(places, which), request_timeout=clients.PATIENCE)
    if wait(answers.values(), 2 * clients.PATIENCE).not_done or any(
        answer.result().offset == OFFSET_INVALID for answer in answers.values()
    ):
        raise OutageError(f"Kafka does not tell the offsets of {places[0].topic}.")
    return {place: answer.result() for place, answer in answers.items()}


def _bounds(settings: Settings, topic: str, since: int) -> tuple[list[TopicPartition], dict[int, int]]:
    """Where to start and to end, in each partition that has a record so recent."""
    wanted = [TopicPartition(topic, place.partition, since) for place in clients.partitions(settings, topic)]
    deadline = time.monotonic() + clients.PATIENCE
    with closing(clients.consumer(settings, _GROUP, {"isolation.level": "read_uncommitted"})) as observer:
        while True:
            try:
                found = observer.offsets_for_times(wanted, clients.PATIENCE)
                if failed := next((place.error for place in found if place.error), None):
                    raise KafkaException(failed)
                starts = [place for place in found if place.offset >= 0]
                ends = {
                    one.partition: observer.get_watermark_offsets(one, clients.PATIENCE)[1] for one in starts
                }
                return starts, ends
            except KafkaException as failure:
                if failure.args[0].code() not in _LEADERLESS or time.monotonic() > deadline:
                    raise
                time.sleep(0.1)


def _batches(consumer: Consumer, topic: str, ends: dict[int, int], at_once: int) -> Iterator[list[Message]]:
    progressed = time.monotonic()
    while ends:
        records, reached = [], {}
        for message in consumer.consume(at_once, _POLL):
            if (error := message.error()) is None:
                records.append(message)
                reached[message.partition()] = (message.offset() or 0) + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                reached[message.partition()] = message.offset() or 0
            elif error.code() != KafkaError._TRANSPORT:
                raise KafkaException(error)
        if records:
            yield records
        if reached.keys() & ends.keys():
            progressed = time.monotonic()
        elif time.monotonic() > progressed + _LONGEST_SILENCE:
            raise OutageError(
                f"Kafka does not send the end of partition {min(ends)} of {topic}. Its broker is away, or a "
                "producer has left a transaction open."
            )
        ends = {partition: end for partition, end in ends.items() if reached.get(partition, 0) < end}
