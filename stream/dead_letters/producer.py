"""Exactly-once delivery of the dead letters of the ledger's topics.

They go out before the ledger moves past their records, so a crash has those read again. The Kafka
transaction that sends them therefore records how far it got, as the offsets of a group of its own,
each with the id of its topic.
"""

import logging
from contextlib import closing

from confluent_kafka import TopicPartition

from ...errors import OutageError
from ...infra.kafka import clients
from ...infra.kafka.topic_watch import is_other_topic
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ..kafka.sink import Sink
from ..redaction.records import Redaction
from ..redaction.tokens import Tokens
from .letter import DeadLetter, count_dead_letters

GROUP = "dubio-dead-letters"

_log = logging.getLogger(__name__)


class DeadLetterProducer:
    """Sends each dead letter exactly once.

    After any error, make a new one: only that knows what has been sent.
    """

    def __init__(self, settings: Settings, tokens: Tokens) -> None:
        self._settings, self._redaction = settings, Redaction(tokens, fields=settings.label_fields)
        self._sink: Sink | None = None

    def send(self, origin: Topic, topic_id: str, letters: list[DeadLetter]) -> None:
        if not letters:
            return
        # First, for this fences any earlier one: only then are the offsets final.
        self._sink = self._sink or Sink(self._settings, "ledger")
        topic = origin.named(self._settings)
        ends = {partition: offset + 1 for partition, offset in map(_place, letters)}
        with closing(clients.consumer(self._settings, GROUP)) as group:
            found = clients.committed(group, [TopicPartition(topic, partition) for partition in ends])
            membership = group.consumer_group_metadata()
        sent = {p.partition: 0 if is_other_topic(p.metadata, topic_id) else p.offset for p in found}
        if not (letters := [one for one in letters if _place(one)[1] >= sent[_place(one)[0]]]):
            return
        offsets = [TopicPartition(topic, p, max(end, sent[p]), topic_id) for p, end in ends.items()]
        if not self._sink.commit(
            [letter.outgoing(self._redaction) for letter in letters], offsets, membership
        ):
            raise OutageError(f"Kafka does not take the dead letters of {topic}.")
        count_dead_letters(origin, letters)
        _log.warning(
            "%d records of %s are dead letters, the first as: %s", len(letters), topic, letters[0].cause
        )


def _place(letter: DeadLetter) -> tuple[int, int]:
    return letter.record.partition, letter.record.offset
