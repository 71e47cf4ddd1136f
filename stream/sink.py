"""The Kafka transaction: a batch's records and its offsets are all written, or none."""

import faulthandler
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from ..errors import ServiceError
from ..infra import kafka
from ..infra.settings import Settings
from ..infra.topics import Topic
from .records import Fields

TRANSACTION_TIMEOUT = 10
"""Seconds. Short, for an open transaction holds up every `read_committed` reader."""
ATTEMPTS = 6
MOST_ABORTS = 10
"""In a row. A rebalance causes one; a topic that refuses our records would cause them for ever."""
WATCHDOG = 120
"""Seconds after which a call that ignores its own timeout ends the process."""

_STANDARD_ERROR = 2
_log = logging.getLogger(__name__)


class TransactionExpiredError(Exception):
    """Kafka ends a transaction that outlasts its timeout by fencing the producer, so the sink is spent."""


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
        # Fences this instance's earlier run, and aborts what that left open.
        _persist(self._producer.init_transactions)
        # A topic first met inside a transaction would wait up to a second for its metadata.
        for topic in self._topics.values():
            self._producer.list_topics(topic, kafka.PATIENCE)

    def commit(self, records: Iterable[Fields], offsets: list[TopicPartition], membership: Any) -> bool:
        """False if Kafka aborted the transaction. `membership` names the consumer group of the offsets."""
        begun = time.monotonic()
        try:
            return self._transact(records, offsets, membership)
        except KafkaException as failure:
            # The error is the same as when a successor takes this instance's name; only the time differs.
            if failure.args[0].fatal() and time.monotonic() - begun > TRANSACTION_TIMEOUT:
                raise TransactionExpiredError from failure
            raise

    def _transact(self, records: Iterable[Fields], offsets: list[TopicPartition], membership: Any) -> bool:
        producer, sent = self._producer, dict.fromkeys(Topic, 0)
        try:
            producer.begin_transaction()
            for topic, key, value, headers in records:
                kafka.send(producer, self._topics[topic], key, value, headers)
                sent[topic] += 1
            _persist(lambda timeout: producer.send_offsets_to_transaction(offsets, membership, timeout))
            _persist(producer.commit_transaction)
        except KafkaException as failure:
            if failure.args[0].fatal():
                raise
            # `produce` does not say whether its failure can be aborted; if not, this raises.
            _log.warning("Aborting a batch, to try it again: %s", failure.args[0].str())
            _persist(producer.abort_transaction)
            self._aborts += 1
            if self._aborts >= MOST_ABORTS:
                raise
            return False
        self._aborts = 0
        self._written.update({topic.value: count for topic, count in sent.items() if count})
        return True


def _persist(call: Callable[[float], object]) -> None:
    """Repeat a transactional call while Kafka says that it may yet succeed."""
    for _ in range(ATTEMPTS):
        faulthandler.dump_traceback_later(WATCHDOG, exit=True, file=_STANDARD_ERROR)
        try:
            call(kafka.PATIENCE)
            return
        except KafkaException as failure:
            if not (error := failure.args[0]).retriable():
                raise
            _log.warning("Kafka is slow to answer: %s", error.str())
        finally:
            faulthandler.cancel_dump_traceback_later()
    raise ServiceError(f"Kafka does not complete transactions: {error.str()}. Nothing is lost; start again.")
