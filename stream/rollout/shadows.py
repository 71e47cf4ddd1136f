"""Finding and removing shadow deployments, which score live traffic without affecting it."""

import re
from itertools import islice

from confluent_kafka import KafkaError, KafkaException

from ...errors import InputError, ServiceError
from ...infra.kafka import clients
from ...infra.kafka.topics import Topic
from ...infra.redis import connect, explained, tags_of
from ...infra.settings import Settings
from ...infra.shadow import Shadow
from ..kafka.positions import GROUP


def existing_shadow(live: Settings, name: str) -> Shadow:
    shadow = Shadow.of(live, name)
    if Topic.SCORED.named(shadow) not in clients.cluster(live).topics:
        raise _unknown(live, name)
    return shadow


def remove_shadow(live: Settings, name: str) -> tuple[int, int]:
    """Delete its group, topics and Redis keys, and count the last two. A run that failed can be repeated."""
    shadow, admin = Shadow.of(live, name), clients.admin(live)
    own = {shadow.prefix + topic.value for topic in Topic}  # not `named`, which gives the live transactions
    topics = sorted(own & clients.cluster(live).topics.keys())
    group = shadow.prefix + GROUP
    try:
        admin.delete_consumer_groups([group], request_timeout=clients.PATIENCE)[group].result()
    except KafkaException as failure:
        if failure.args[0].code() == KafkaError.NON_EMPTY_GROUP:
            raise InputError(f'The shadow "{name}" is running. Stop its scorers first.') from failure
        if failure.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
            raise ServiceError(f"Kafka does not delete {group}: {failure.args[0].str()}") from failure
    for topic in topics:
        if error := admin.delete_topics([topic], request_timeout=3 * clients.PATIENCE)[topic].exception():
            raise ServiceError(f"Kafka does not delete {topic}: {error.args[0].str()}")
    removed = 0
    for tag in tags_of(live):
        with connect(live, tag=tag) as redis, explained(redis):
            keys = redis.scan_iter(f"{shadow.prefix}dubio:" + (f"?:{{{tag}}}:*" if tag else "*"), count=1000)
            while some := list(islice(keys, 1000)):
                redis.unlink(*some)
                removed += len(some)
    if not topics and not removed:
        raise _unknown(live, name)
    return len(topics), removed


def _unknown(live: Settings, name: str) -> InputError:
    shape = re.compile(rf"{re.escape(live.prefix)}shadow\.([^.]+)\.{Topic.SCORED}")
    names = sorted(found[1] for found in map(shape.fullmatch, clients.cluster(live).topics) if found)
    others = f"There are: {', '.join(names)}." if names else "Check --prefix, if it should be there."
    return InputError(f'There is no shadow "{name}". `dubio score MODEL --shadow {name}` starts it. {others}')
