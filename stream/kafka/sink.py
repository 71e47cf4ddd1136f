"""Exactly-once output: one Kafka transaction writes a batch's records and its offsets, or nothing.

librdkafka sends a request again after a timeout or a lost connection, and the first copy may still be on its
way. A commit does not name its transaction, so that copy would commit part of the next one (KAFKA-17754).
Hence a producer that may have sent anything twice is replaced: its successor's epoch voids what comes late.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from ...errors import OutageError, ServiceError
from ...infra.detached import detached
from ...infra.kafka import clients
from ...infra.kafka.topics import Topic
from ...infra.records import Fields
from ...infra.settings import Settings

TRANSACTION_TIMEOUT = 6
"""Seconds. Short, for an open transaction holds up every `read_committed` reader."""
ATTEMPTS = 2
MOST_ABORTS = 10
"""The limit on consecutive prompt aborts, which a topic that refuses our records would cause for ever."""
GRACE = 2
"""Seconds by which a call may overrun its own timeout."""
SLOW = 2
"""Seconds for a transaction, after which its producer is not trusted to have sent everything once."""
LONGEST_DELAY = 120
"""Seconds after a lost connection in which a request of our own may be what fences us."""

_FENCED = KafkaError._FENCED, KafkaError.PRODUCER_FENCED
_REBALANCED = KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS
_last_losses: dict[str, float] = {}
"""By transactional id, for a late request outlives its sink."""
_BY_KEY = repeat(-1)
_log = logging.getLogger(__name__)


class ProducerLog:
    """Passes librdkafka's log on, which is the only place where it tells of a lost request."""

    def __init__(self, transactional_id: str) -> None:
        self.transactional_id, self.has_lost = transactional_id, False

    def log(self, level: int, layout: str, facility: str, client: str, text: str) -> None:
        if facility == "REQTMOUT" or (facility == "FAIL" and "in state UP" in text):
            self.has_lost, _last_losses[self.transactional_id] = True, time.monotonic()
        clients.LOG.log(level, layout, facility, client, text)


def transactional_producer(settings: Settings, log: ProducerLog) -> Producer:
    """A producer with the log's transactional id. It fences no other until it is initialised."""
    config = {
        "transactional.id": log.transactional_id,
        "transaction.timeout.ms": TRANSACTION_TIMEOUT * 1000,
        "logger": log,
    }
    unsilenced = replace(settings, kafka=(*settings.kafka, "log_level=6", "log.connection.close=true"))
    return clients.producer(unsilenced, config)


class Sink:
    """A transactional Kafka producer that commits records and consumer offsets atomically."""

    def __init__(self, settings: Settings, name: str, written: Counter[str] | None = None) -> None:
        """`written` counts the committed records by topic."""
        self._settings, self._id, self._aborts = settings, f"{settings.prefix}dubio-{name}", 0
        self._written = Counter[str]() if written is None else written
        self._topics = {topic: topic.named(settings) for topic in Topic}
        self.trouble: str | None = None
        """Why the last transaction was aborted, unless by a rebalance."""
        self._connect()

    def commit(
        self,
        records: Iterable[Fields],
        offsets: Sequence[TopicPartition] = (),
        membership: Any = None,
        *,
        partitions: Iterable[int] = _BY_KEY,
    ) -> bool:
        """False if Kafka aborted the transaction. `membership` names the consumer group of the offsets.

        `partitions` has one for each record; with -1, its key decides.
        After an exception the sink is spent, and only a new one learns whether the transaction counted.
        """
        begun, is_committed = time.monotonic(), True
        try:
            self._transact(zip(records, partitions, strict=False), offsets, membership)
        except KafkaException as failure:
            self._abort(failure, is_prompt=time.monotonic() - begun < TRANSACTION_TIMEOUT - 1)
            is_committed = False
        else:
            self._aborts, self.trouble = 0, None
        self._poll_log()
        if self._producer_log.has_lost or time.monotonic() - begun > SLOW:
            _log.info("Going on with a new producer, after a slow transaction or a lost connection.")
            self._connect()
        return is_committed

    def _connect(self) -> None:
        self._producer_log = ProducerLog(self._id)
        self._producer = transactional_producer(self._settings, self._producer_log)
        try:
            # Fences this name's earlier producer, and aborts what that left open.
            _persist(self._producer.init_transactions)
        finally:
            self._poll_log()
        # A topic first met inside a transaction would wait up to a second for its metadata.
        for topic, name in self._topics.items():
            # Only step-up needs that topic, and asking for it by name could make it, or be refused.
            if (
                topic is not Topic.CHALLENGE
                or name in self._producer.list_topics(None, clients.PATIENCE).topics
            ):
                self._producer.list_topics(name, clients.PATIENCE)

    def _transact(
        self, records: Iterable[tuple[Fields, int]], offsets: Sequence[TopicPartition], group: Any
    ) -> None:
        producer, sent = self._producer, dict.fromkeys(Topic, 0)
        producer.begin_transaction()
        for (topic, key, value, headers), partition in records:
            clients.send(producer, self._topics[topic], key, value, headers, None, partition)
            sent[topic] += 1
        if offsets:
            _persist(lambda timeout: producer.send_offsets_to_transaction(list(offsets), group, timeout))
        _persist(producer.commit_transaction)
        self._written.update({topic.value: count for topic, count in sent.items() if count})

    def _abort(self, failure: KafkaException, is_prompt: bool) -> None:
        error = failure.args[0]
        self._poll_log()
        # Kafka also fences an overdue transaction, and on a late copy of our own request for an epoch.
        is_calm = time.monotonic() > _last_losses.get(self._id, -math.inf) + LONGEST_DELAY
        if error.code() in _FENCED and is_prompt and is_calm:
            raise ServiceError(f"Another process has taken this one's name: {error.str()}") from failure
        if error.fatal():
            raise failure
        # `produce` does not say whether its failure can be aborted; if not, this raises.
        _log.warning("Aborting a batch, to try it again: %s", error.str())
        _persist(self._producer.abort_transaction)
        if error.code() not in _REBALANCED:
            self.trouble = f"Kafka aborts transactions: {error.str()}"
            self._aborts += is_prompt
        if self._aborts >= MOST_ABORTS:
            raise ServiceError(f"Kafka refuses every batch: {error.str()}") from failure

    def _poll_log(self) -> None:
        with suppress(KafkaException):  # a fatal error, which the next transactional call raises too
            self._producer.poll(0)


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
        detached(partial(call, clients.PATIENCE)).result(clients.PATIENCE + GRACE)
    except TimeoutError:
        raise OutageError("Kafka's client does not return from a transaction.") from None
