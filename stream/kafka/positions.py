"""The scorers' offsets in `transactions`, and their recovery after Kafka has expired the group's.

Each record of `scored` tells in a header where its batch left its scorer's partitions. It is written in the
same transaction as the group's offsets, and is kept as long as the transactions that it speaks of.
"""

import logging
from collections.abc import Iterable
from contextlib import closing
from typing import Self

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ...errors import OutageError, ServiceError
from ...infra.kafka import clients
from ...infra.kafka.reading import headers_of, read_backwards, watermarks
from ...infra.kafka.topic_watch import Layout, is_other_topic
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings

GROUP = "dubio-scorer"
HEADER = "dubio-position"

Offsets = dict[int, int]
"""For each partition, the offset of the next record."""

_ARROW_STREAM = b"\xff\xff\xff\xff"
_HAS_MEMBERS = KafkaError.UNKNOWN_MEMBER_ID, KafkaError.ILLEGAL_GENERATION, KafkaError.REBALANCE_IN_PROGRESS
_log = logging.getLogger(__name__)


class Position(msgspec.Struct, frozen=True):
    """A scorer's offsets after a batch, as stored in a header of the `scored` topic."""

    topic_id: str
    partitions: int
    offsets: Offsets

    @classmethod
    def of(cls, chunk: Message) -> Self | None:
        try:
            return msgspec.json.decode(headers_of(chunk).get(HEADER, ""), type=cls)
        except msgspec.DecodeError:
            return None

    @property
    def headers(self) -> dict[str, str]:
        return {HEADER: msgspec.json.encode(self).decode()}


def to_commit(topic: str, topic_id: str, offsets: Offsets) -> list[TopicPartition]:
    """Offsets with the topic's id: a commit in flight while a topic is recreated lands on the new one."""
    return [TopicPartition(topic, partition, offset, topic_id) for partition, offset in offsets.items()]


def committed(group: Consumer, topic: str, topic_id: str, partitions: Iterable[int]) -> Offsets:
    """The group's committed offsets in the topic of this id."""
    wanted = [TopicPartition(topic, partition) for partition in partitions]
    found = clients.committed(group, wanted) if wanted else []
    return {
        p.partition: p.offset for p in found if p.offset >= 0 and not is_other_topic(p.metadata, topic_id)
    }


def restore(settings: Settings, layout: Layout) -> None:
    """Give a group without offsets those that it had. A new shadow gets those of the live scorers.

    Kafka forgets a group's offsets all at once, and this sets them all at once. So afterwards a partition
    without one is new, and is read from its beginning.
    """
    topic = Topic.TRANSACTIONS.named(settings)

    def standing(group: Consumer) -> Offsets:
        return committed(group, topic, layout.id, range(layout.partitions))

    with closing(clients.consumer(settings, GROUP)) as group:
        if standing(group):
            return
        try:
            offsets = last_scored(settings, layout)
        except ServiceError:
            if standing(group):  # another scorer has begun meanwhile
                return
            raise
        if offsets is None and settings.live is not settings:
            with closing(clients.consumer(settings.live, GROUP)) as live:
                offsets = standing(live)
        if not offsets or standing(group):
            return
        try:
            # As no member, which Kafka allows only while the group has none: no scorer's work is undone.
            group.commit(offsets=to_commit(topic, layout.id, offsets), asynchronous=False)
            _log.warning("%s%s had no offsets, and goes on from %s.", settings.prefix, GROUP, offsets)
        except KafkaException as failure:
            if failure.args[0].code() not in _HAS_MEMBERS:
                raise
        if not offsets.keys() <= standing(group).keys():
            raise OutageError(f"Kafka does not yet take the offsets of {settings.prefix}{GROUP}.")


def last_scored(settings: Settings, layout: Layout) -> Offsets | None:
    """The offsets by the `scored` topic; None if nothing was ever scored. Raises if that cannot tell."""
    topic, scored = Topic.TRANSACTIONS.named(settings), Topic.SCORED.named(settings)
    held = watermarks(settings, scored)
    if not any(end for _, end in held.values()):
        return None
    wanted = {partition for partition, (first, end) in watermarks(settings, topic).items() if first < end}
    offsets: Offsets = {}
    partitions, has_gaps, predates_topic = 0, any(first for first, _ in held.values()), False
    # Chunks fall on any partition, so each is searched for its own latest word.
    for partition, (first, end) in held.items():
        seen = set[int]()
        for chunk in read_backwards(settings, scored, partition, first, end):
            if not (position := Position.of(chunk)):
                if not (chunk.value() or b"").startswith(_ARROW_STREAM):
                    continue
                has_gaps = True  # an earlier release wrote it
                break
            if is_other_topic(position.topic_id, layout.id):
                predates_topic = True
                break
            offsets |= {p: max(offset, offsets.get(p, 0)) for p, offset in position.offsets.items()}
            partitions = max(partitions, position.partitions)
            seen |= position.offsets.keys()
            if wanted.intersection(range(partitions)) <= seen:
                break
    unknown = wanted.intersection(range(partitions or layout.partitions)) - offsets.keys()
    if unknown and has_gaps and not predates_topic:
        raise ServiceError(
            f"The group {settings.prefix}{GROUP} has no offsets, and {scored} does not tell how far "
            f"partition {min(unknown)} of {topic} was decided. Starting at its beginning could decide "
            "payments twice. Set the offsets with kafka-consumer-groups --reset-offsets: --to-datetime with "
            "the time at which the scorers stopped, or --to-earliest if none of the topic was decided."
        )
    return offsets
