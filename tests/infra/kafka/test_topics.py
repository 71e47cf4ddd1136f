import time
from dataclasses import replace

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import ConfigResource

from dubio.errors import ServiceError
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic, create_topics, require_topics
from tests.deployment import read


def partition_counts(settings):
    return {
        name.removeprefix(settings.prefix): len(topic.partitions)
        for name, topic in clients.cluster(settings).topics.items()
        if name.startswith(settings.prefix)
    }


def config_of(settings, topic):
    admin = clients.admin(settings)
    (answer,) = admin.describe_configs([ConfigResource("topic", settings.prefix + topic)]).values()
    return {name: entry.value for name, entry in answer.result().items()}


def test_every_topic_is_made_and_models_has_one_partition(settings):
    assert partition_counts(settings) == {
        "transactions": 3,
        "decisions.approved": 3,
        "decisions.declined": 3,
        "decisions.challenge": 3,
        "decisions.review": 3,
        "labels": 3,
        "dead-letters": 3,
        "scored": 3,
        "models": 1,
    }


def test_transactions_are_kept_35_days_by_the_brokers_clock(settings):
    config = config_of(settings, "transactions")
    assert config["retention.ms"] == "3024000000"
    assert config["message.timestamp.type"] == "LogAppendTime"
    assert config["cleanup.policy"] == "delete"


def test_models_is_compacted(settings):
    assert config_of(settings, "models")["cleanup.policy"] == "compact"


def test_existing_topics_are_left_as_they_are(settings):
    assert create_topics(settings, partitions=5) == []
    assert partition_counts(settings)["transactions"] == 3


def test_mistyped_prefix_is_reported_and_makes_no_topic(settings):
    mistyped = replace(settings, prefix=settings.prefix + "x")
    name = Topic.LABELS.named(mistyped)
    producer = clients.producer(mistyped, {"allow.auto.create.topics": True})
    assert (
        producer.list_topics(name, timeout=30).topics[name].error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
    )
    with pytest.raises(ServiceError, match=f"lacks the topics {name}"):
        require_topics(mistyped, Topic.LABELS)


def test_first_records_to_a_new_topic_are_not_lost(settings):
    """A race, which a producer with several requests in flight loses about once in ten."""
    for attempt in range(15):
        fresh = replace(settings, prefix=f"{settings.prefix}{attempt}.")
        topics = create_topics(fresh)
        producer, topic = clients.producer(fresh, {"linger.ms": 1}), Topic.TRANSACTIONS.named(fresh)
        producer.list_topics(topic)
        for number in range(300):
            clients.send(producer, topic, b"%d" % number, b"{}")
            time.sleep(0.0004)
        assert producer.flush(60) == 0
        assert len(read(fresh, Topic.TRANSACTIONS)) == 300
        admin = clients.admin(fresh)
        for deletion in admin.delete_topics(topics).values():
            deletion.result()
