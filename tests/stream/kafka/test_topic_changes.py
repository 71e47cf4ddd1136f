"""Scorers whose topics grow or are made again, and whose group loses its offsets."""

import json
import signal
import subprocess
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
from redis import Redis

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.infra.shadow import Shadow
from dubio.offline.publishing import transaction_events
from dubio.stream.kafka.positions import GROUP
from dubio.stream.rollout.announcements import Listener
from tests.conftest import wait_until
from tests.deployment import add_partitions, decisions, make_again, read, scorer, send, wait_until_decided

pytestmark = pytest.mark.long


@pytest.fixture
def payments(history):
    """Without refunds and other currencies, which a card does not remember."""
    some = history.transactions[:700]
    events = transaction_events(some[(some.amounts > 0) & (some.currencies == "EUR")][:600])
    return [(event.record.key, event.record.value) for event in events]


def sent(payments):
    return Counter(json.loads(value)["transaction_id"] for _, value in payments)


def decided(settings):
    return Counter(decision["transaction_id"] for decision in decisions(settings))


def wait_for(payments, settings, *scorers):
    """Not by the group's offsets, which are what is in doubt here."""

    def is_done():
        assert all(process.poll() is None for process in scorers), "a scorer has exited"
        return sent(payments).keys() <= decided(settings).keys()

    wait_until(is_done, pause=0.3)


def remembered(settings):
    """How many payments the cards hold."""
    redis = Redis.from_url(settings.redis)
    return sum(map(len, redis.mget(redis.keys(f"{settings.prefix}dubio:1:card:*")))) // 16


def expire_offsets(settings):
    """Kafka deletes a group when its offsets expire."""
    admin, group = clients.admin(settings), settings.prefix + GROUP
    wait_until(lambda: not admin.delete_consumer_groups([group])[group].exception())


def test_added_partitions_are_taken_up_and_cards_that_move_keep_their_payments(settings, model, payments):
    shadow = Shadow.of(settings, "beside")
    # So that its client never looks for new partitions by itself.
    unaided = replace(settings, kafka=("topic.metadata.refresh.interval.ms=3600000",))
    with scorer(settings, model) as live, scorer(unaided, model, "--shadow", "beside") as beside:
        wait_until(lambda: Topic.MODELS.named(shadow) in clients.cluster(settings).topics)
        wait_until(lambda: has_offsets(shadow))
        send(settings, *payments[:200])
        wait_for(payments[:200], shadow, beside)
        for topic in (Topic.TRANSACTIONS, Topic.APPROVED, Topic.SCORED):
            add_partitions(settings, topic, 5)
        send(settings, *payments[200:])
        for deployment in (settings, shadow):
            wait_for(payments, deployment, live, beside)
    for deployment in (settings, shadow):
        assert decided(deployment) == sent(payments)
        assert remembered(deployment) == len(payments)
    assert {record.partition() for record in read(settings, Topic.APPROVED)} == set(range(5))


def has_offsets(settings):
    with closing(clients.consumer(settings, GROUP)) as group:
        places = clients.partitions(settings, Topic.TRANSACTIONS.named(settings))
        return all(place.offset >= 0 for place in clients.committed(group, places))


def test_topics_that_are_made_again_are_read_from_their_beginning(settings, model, payments):
    with scorer(settings, model) as process:
        send(settings, *payments[:100])
        wait_until_decided(settings, process)
        # Meanwhile the new topic grows past the old offsets, so that nothing is out of range.
        process.send_signal(signal.SIGSTOP)
        make_again(settings, Topic.TRANSACTIONS)
        send(settings, *payments[100:500])
        process.send_signal(signal.SIGCONT)
        wait_for(payments[:500], settings, process)

        make_again(settings, Topic.SCORED, partitions=1)
        send(settings, *payments[500:])
        wait_for(payments, settings, process)
    assert decided(settings) == sent(payments)
    assert remembered(settings) == len(payments)


def test_a_group_whose_offsets_have_expired_goes_on_where_it_stopped(settings, model, payments):
    with scorer(settings, model) as process:
        send(settings, *payments[:300])
        wait_until_decided(settings, process)
        send(settings, (b"a", b"a batch with nothing to score"))
        wait_until_decided(settings, process)
    expire_offsets(settings)
    # As for a model without cards, Redis has no say.
    redis = Redis.from_url(settings.redis)
    redis.delete(*redis.keys(f"{settings.prefix}dubio:1:card*"))
    add_partitions(settings, Topic.TRANSACTIONS, 4)
    send(settings, *payments[300:])
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
    assert decided(settings) == sent(payments)
    assert len(read(settings, Topic.DEAD_LETTERS)) == 1


def test_without_offsets_or_a_record_of_them_a_scorer_decides_nothing(settings, model, payments):
    with scorer(settings, model) as process:
        send(settings, *payments[:50])
        wait_until_decided(settings, process)
    chunks = [(None, record.value()) for record in read(settings, Topic.SCORED)]
    make_again(settings, Topic.SCORED)
    send(settings, *chunks, topic=Topic.SCORED)  # without their headers, as release 0.1 wrote them
    expire_offsets(settings)
    with scorer(settings, model, stderr=subprocess.PIPE) as process:
        assert "--reset-offsets" in process.communicate(timeout=120)[1]
    assert (process.returncode, decided(settings)) == (1, sent(payments[:50]))


def test_announcements_are_heard_on_added_partitions_and_in_a_topic_made_again(settings):
    def say(version, partition):
        message = json.dumps({"format": 1, "version": version, "place": "", "hash": ""})
        producer = clients.producer(settings)
        producer.produce(Topic.MODELS.named(settings), message, b"bundle", partition)
        assert producer.flush(60) == 0

    def hear(version):
        wait_until(lambda: listener.listen(0.1) or listener.bundle.version == version, 60)

    say("first", 0)
    with closing(Listener(settings)) as listener:
        make_again(settings, Topic.MODELS)
        say("second", 0)
        hear("second")
        add_partitions(settings, Topic.MODELS, 3)
        say("third", 2)
        hear("third")
        say("fourth", 1)
        hear("fourth")
    with closing(Listener(settings)) as listener:
        assert listener.bundle.version == "fourth"
