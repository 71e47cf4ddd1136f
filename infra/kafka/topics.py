"""Dubio's topics: their names, their settings, and making them."""

import logging
import re
import time
from enum import StrEnum
from functools import cache

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.cimpl import NewTopic

from ...errors import InputError, ServiceError, one_of
from ..settings import Settings
from . import clients

PARTITIONS = 6
RETENTION_DAYS = 35
"""Longer than the longest feature window, so that card state can be rebuilt from `transactions`."""

BROKER_DEFAULT = -1

_log = logging.getLogger(__name__)


class Topic(StrEnum):
    """Dubio's Kafka topics, by their names without a deployment's prefix."""

    TRANSACTIONS = "transactions"
    APPROVED = "decisions.approved"
    DECLINED = "decisions.declined"
    CHALLENGE = "decisions.challenge"
    REVIEW = "decisions.review"
    LABELS = "labels"
    DEAD_LETTERS = "dead-letters"
    SCORED = "scored"
    MODELS = "models"

    def named(self, settings: Settings) -> str:
        """This topic's name in a deployment."""
        owner = settings.live if self is Topic.TRANSACTIONS else settings
        return _names(owner.prefix, tuple(owner.topic_name))[self]


def create_topics(
    settings: Settings, partitions: int = PARTITIONS, replicas: int = BROKER_DEFAULT
) -> list[str]:
    """Make the topics that do not exist yet, and return their names. The others are left as they are."""
    existing = clients.cluster(settings).topics
    wanted = [
        NewTopic(topic.named(settings), _partitions(topic, partitions), replicas, config=_config(topic))
        for topic in Topic
        if topic.named(settings) not in existing
    ]
    if not wanted:
        return []
    admin = clients.admin(settings)
    for name, outcome in admin.create_topics(wanted, request_timeout=3 * clients.PATIENCE).items():
        try:
            outcome.result()
        except KafkaException as error:
            is_denied = error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
            if is_denied and name == Topic.CHALLENGE.named(settings):
                _log.warning('This user may not make "%s", which only --challenge needs.', name)
                wanted = [topic for topic in wanted if topic.topic != name]
            elif error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise ServiceError(f'Kafka refuses to make "{name}": {error.args[0].str()}') from error
    # The controller confirms a topic a moment before the brokers know of it.
    deadline = time.monotonic() + clients.PATIENCE
    while time.monotonic() < deadline and {t.topic for t in wanted} - clients.cluster(settings).topics.keys():
        time.sleep(0.02)
    return [topic.topic for topic in wanted]


def require_topics(settings: Settings, *topics: Topic) -> None:
    """Fail early on a mistyped prefix, before a broker makes topics with its own defaults."""
    existing = clients.cluster(settings).topics
    if missing := [topic.named(settings) for topic in topics if topic.named(settings) not in existing]:
        raise ServiceError(
            f"Kafka at {settings.bootstrap} lacks the topics {', '.join(missing)}. "
            "Make them with `dubio topics`, or check --prefix, --topic-name and this user's ACLs."
        )


@cache
def _names(prefix: str, own_names: tuple[str, ...]) -> dict[Topic, str]:
    """A name of the user's own takes no prefix."""
    names = {topic: prefix + topic.value for topic in Topic}
    for setting in own_names:
        topic, _, name = map(str.strip, setting.partition("="))
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
            raise InputError(
                f'--topic-name takes TOPIC=NAME, with a name that Kafka allows; "{setting}" is not.'
            )
        names[one_of(list(Topic), topic, "The topic in --topic-name")] = name
    if len(set(names.values())) < len(names):
        raise InputError("--topic-name gives two of Dubio's topics one name. Each needs its own.")
    return names


def _partitions(topic: Topic, partitions: int) -> int:
    return 1 if topic is Topic.MODELS else partitions


def _config(topic: Topic) -> dict[str, str]:
    if topic is Topic.MODELS:
        return {"cleanup.policy": "compact"}
    return {
        "retention.ms": str(RETENTION_DAYS * 24 * 3600 * 1000),
        # The broker's clock stamps each record, so a producer's wrong one cannot hasten retention.
        "message.timestamp.type": "LogAppendTime",
    }
