"""The Kafka transaction: a batch's records and its offsets are all written, or none."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from ..errors import OutageError, ServiceError
from ..infra import kafka
from ..infra.detached import detached
from ..infra.settings import Settings
from ..infra.topics import Topic
from .records import Fields

TRANSACTION_TIMEOUT = 6
"""Seconds. Short, for an open transaction holds up every `read_committed` reader."""
ATTEMPTS = 2
MOST_ABORTS = 10
"""Prompt ones in a row, which a topic that refuses our records would cause for ever."""
GRACE = 2
"""Seconds by which a call may overrun its own timeout."""

_FENCED = KafkaError._FENCED, KafkaError.PRODUCER_FENCED
_REBALANCED = KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS
_log = logging.getLogger(__name__)


class Sink:
    def __init__(self, settings: Settings, name: str, written: Counter[str] | None = None) -> None:
        """`written` counts the committed records by topic."""
        self._written = Counter[str]() if written is None else written
        self._topics = {topic: topic.named(settings) for topic in Topic}
        config = {
            "transactional.id": f"{settings.prefix}dubio-{name}",
            "transaction.timeout.ms": TRANSACTION_TIMEOUT * 1000,
        }
        self._producer, self._aborts = kafka.producer(settings, config), 0
        self.trouble: str | None = None
        """Why the last transaction was aborted, unless by a rebalance."""
        # Fences this instance's earlier run, and aborts what that left open.
        _persist(self._producer.init_transactions)
        # A topic first met inside a transaction would wait up to a second for its metadata.
        for topic in self._topics.values():
            self._producer.list_topics(topic, kafka.PATIENCE)

    def commit(self, records: Iterable[Fields], offsets: list[TopicPartition], membership: Any) -> bool:
        """False if Kafka aborted the transaction. `membership` names the consumer group of the offsets.

        After an exception the sink is spent, and only a new one learns whether the transaction counted.
        """
        begun = time.monotonic()
        try:
            self._transact(records, offsets, membership)
        except KafkaException as failure:
            # Kafka ends an overdue transaction by fencing too; only the time tells the two apart.
            error, is_prompt = failure.args[0], time.monotonic() - begun < TRANSACTION_TIMEOUT - 1
            if error.code() in _FENCED and is_prompt:
                raise ServiceError(f"Another process has taken this one's name: {error.str()}") from failure
            if error.fatal():
                raise
            # `produce` does not say whether its failure can be aborted; if not, this raises.
            _log.warning("Aborting a batch, to try it again: %s", error.str())
            _persist(self._producer.abort_transaction)
            if error.code() not in _REBALANCED:
                self.trouble = f"Kafka aborts transactions: {error.str()}"
                self._aborts += is_prompt
            if self._aborts >= MOST_ABORTS:
                raise ServiceError(f"Kafka refuses every batch: {error.str()}") from failure
            return False
        self._aborts, self.trouble = 0, None
        return True

    def _transact(self, records: Iterable[Fields], offsets: list[TopicPartition], membership: Any) -> None:
        producer, sent = self._producer, dict.fromkeys(Topic, 0)
        producer.begin_transaction()
        for topic, key, value, headers in records:
            kafka.send(producer, self._topics[topic], key, value, headers)
            sent[topic] += 1
        _persist(lambda timeout: producer.send_offsets_to_transaction(offsets, membership, timeout))
        _persist(producer.commit_transaction)
        self._written.update({topic.value: count for topic, count in sent.items() if count})


def _persist(call: Callable[[float], object]) -> None:
    """Repeat a transactional call while Kafka says that it may yet succeed."""
    for _ in range(ATTEMPTS):
        try:
            _bounded(call)
            return
        except KafkaException as failure:
            if not (error := failure.args[0]).retriable():
                raise
            _log.warning("Kafka is slow to answer: %s", error.str())
    raise OutageError(f"Kafka does not complete transactions: {error.str()}.")


def _bounded(call: Callable[[float], object]) -> None:
    """In a thread that can be left behind, for its producer's successor to fence.

    When the group's coordinator has gone, librdkafka may ignore the timeout and never return:
    https://github.com/confluentinc/librdkafka/issues/5456
    """
    try:
        detached(partial(call, kafka.PATIENCE)).result(kafka.PATIENCE + GRACE)
    except TimeoutError:
        raise OutageError("Kafka's client does not return from a transaction.") from None
