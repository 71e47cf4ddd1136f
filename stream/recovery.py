"""Bringing card state up to what Kafka has committed.

Redis is outside Kafka's transaction and is written after it. So it may trail: by a batch after a crash, by
more when it comes back old or empty. The missing records are read again here, and produce nothing.
"""

import logging
from collections.abc import Iterator
from contextlib import closing
from threading import Event

from confluent_kafka import KafkaError, Message, TopicPartition

from ..errors import ServiceError
from ..infra import kafka
from ..infra.settings import Settings
from ..infra.topics import Topic
from ..models.bundle import Contract
from .decoding import Decoder
from .derivation import derive
from .source import GROUP, is_record
from .stores import Store

_BATCH = 4096
_POLL = 0.1

_log = logging.getLogger(__name__)


def catch_up(
    settings: Settings, store: Store, contract: Contract, partition: int, start: int, end: int, stop: Event
) -> None:
    """Apply a partition's records from `start` up to `end`, unless stopped or another writer gets ahead."""
    _log.info("Rebuilding card state from offsets %d to %d of partition %d.", start, end, partition)
    decoder = Decoder(contract.schema)
    for records, reached in _reread(settings, partition, start, end):
        if stop.is_set():
            return
        arrivals = decoder.decode(records)
        state, checkpoints = store.read(arrivals.transactions, [partition])
        _, cards = derive(arrivals.transactions, arrivals.sent_at, state, contract)
        if checkpoints[partition] != start or not store.write(cards, checkpoints, {partition: reached}):
            return
        start = reached


def _reread(settings: Settings, partition: int, start: int, end: int) -> Iterator[tuple[list[Message], int]]:
    """The records that Kafka still holds, in batches, each with the offset that it reaches."""
    topic = Topic.TRANSACTIONS.named(settings)
    with closing(kafka.consumer(settings, GROUP, {"enable.partition.eof": True})) as reader:
        reader.assign([TopicPartition(topic, partition, start)])
        silence = 0.0
        while start < end:
            messages = reader.consume(min(_BATCH, end - start), _POLL)
            silence = 0 if messages else silence + _POLL
            if silence > 6 * kafka.PATIENCE:
                raise ServiceError(f"Kafka does not send partition {partition} of {topic}, to rebuild cards.")
            records = []
            for message in messages:
                if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                    start = end
                elif is_record(message):
                    offset = message.offset() or 0
                    records += [message] if offset < end else []
                    start = max(start, min(offset + 1, end))
            if messages:
                yield records, start
