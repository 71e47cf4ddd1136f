"""Detecting that a topic was recreated or has gained partitions."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicCollection, TopicPartition

from ...errors import OutageError
from ..settings import Settings
from . import clients

INTERVAL = 2.0
"""Seconds between two questions to Kafka."""

_NO_ID = "A" * 22
"""What a broker before Kafka 2.8 gives for every topic."""


class Layout(NamedTuple):
    """A topic's id and its number of partitions."""

    id: str
    """Kafka's topic id, which differs for a topic that was deleted and made again. Empty if it has none."""
    partitions: int


class TopicChangedError(OutageError):
    """A topic was recreated or has grown, so its clients and offsets must be set up again."""


def is_other_topic(stored_id: str | None, current_id: str) -> bool:
    """Whether offsets that were stored under one id are void. Without both ids, they are taken to hold."""
    return bool(stored_id and current_id and stored_id != current_id)


class TopicWatch:
    """Watches topics for changes from the `layouts` at its creation.

    Make it before the clients that rely on them.
    """

    def __init__(self, settings: Settings, *topics: str) -> None:
        self._admin, self._topics = clients.admin(settings), list(topics)
        cluster = clients.cluster(settings)
        # The demo's broker describes no topic, and never changes one.
        self._is_fixed = (cluster.cluster_id or "").startswith("mockCluster")
        if self._is_fixed:
            self.layouts = {name: Layout("", len(cluster.topics[name].partitions)) for name in topics}
        else:
            self.layouts = self._read(self._ask())
        self._pending: dict[str, Future[Any]] = {}

    def partitions(self) -> list[TopicPartition]:
        """Every one, at its beginning."""
        return [
            TopicPartition(name, partition, OFFSET_BEGINNING)
            for name, layout in self.layouts.items()
            for partition in range(layout.partitions)
        ]

    def check(self) -> None:
        """Raise `TopicChangedError` within seconds of a change. It never waits, and ignores outages."""
        if self._is_fixed or not all(answer.done() for answer in self._pending.values()):
            return
        answers, self._pending = self._pending, {}
        self._compare({name: _layout(one.result()) for name, one in answers.items() if not one.exception()})
        if time.monotonic() > self._asked_at + INTERVAL:
            self._pending = self._ask()

    def confirm(self) -> None:
        """Ask now, and wait. If this returns, all that was read before is of the topics in `layouts`."""
        self.confirm_later()()

    def confirm_later(self) -> Callable[[], None]:
        """Ask now. The function that is returned waits for the answer, as `confirm` does."""
        answers = {} if self._is_fixed else self._ask()
        return lambda: self._compare(self._read(answers))

    def _ask(self) -> dict[str, Future[Any]]:
        self._asked_at = time.monotonic()
        return self._admin.describe_topics(TopicCollection(self._topics), request_timeout=clients.PATIENCE)

    def _read(self, answers: dict[str, Future[Any]]) -> dict[str, Layout]:
        if wait(answers.values(), 2 * clients.PATIENCE).not_done:
            raise OutageError(f"Kafka does not describe {self._topics[0]}.")
        layouts = {}
        for name, answer in answers.items():
            try:
                layouts[name] = _layout(answer.result())
            except KafkaException as failure:
                if failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise OutageError(
                        f"Kafka does not know {name}. If it was deleted, make it again with `dubio topics`."
                    ) from failure
                raise OutageError(f"Kafka does not describe {name}: {failure.args[0].str()}") from failure
        return layouts

    def _compare(self, found: dict[str, Layout]) -> None:
        for name, now in found.items():
            before = self.layouts[name]
            if is_other_topic(before.id, now.id):
                raise TopicChangedError(f"{name} was deleted and made again.")
            # Kafka never takes a partition away, so fewer are the word of a broker that is behind.
            if now.partitions > before.partitions:
                raise TopicChangedError(
                    f"{name} has grown from {before.partitions} to {now.partitions} partitions."
                )


def _layout(description: Any) -> Layout:
    topic_id = str(description.topic_id)
    return Layout("" if topic_id == _NO_ID else topic_id, len(description.partitions))
