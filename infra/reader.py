"""Reading a topic up to its present end, for commands that look at what it holds."""

import time
from collections.abc import Iterator
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ..errors import OutageError
from . import kafka
from .settings import Settings

_GROUP = "dubio-reader"
_POLL = 0.02
_LEADERLESS = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_LONGEST_SILENCE = 6 * kafka.PATIENCE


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
        with closing(kafka.consumer(settings, _GROUP, config)) as consumer:
            consumer.assign(starts)
            yield from _batches(consumer, topic, ends, at_once)
    except KafkaException as failure:
        raise OutageError(f"Reading {topic} fails: {failure.args[0].str()}") from failure


def _bounds(settings: Settings, topic: str, since: int) -> tuple[list[TopicPartition], dict[int, int]]:
    """Where to start and to end, in each partition that has a record so recent."""
    wanted = [TopicPartition(topic, place.partition, since) for place in kafka.partitions(settings, topic)]
    deadline = time.monotonic() + kafka.PATIENCE
    with closing(kafka.consumer(settings, _GROUP, {"isolation.level": "read_uncommitted"})) as observer:
        while True:
            try:
                found = observer.offsets_for_times(wanted, kafka.PATIENCE)
                if failed := next((place.error for place in found if place.error), None):
                    raise KafkaException(failed)
                starts = [place for place in found if place.offset >= 0]
                ends = {
                    one.partition: observer.get_watermark_offsets(one, kafka.PATIENCE)[1] for one in starts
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
