"""Exactly once, whatever stops or joins."""

import json
import signal
import subprocess

import pytest
from confluent_kafka import TopicPartition
from redis import Redis

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.stream.profiles.packing import Changes
from dubio.stream.state.stores import RedisStore
from tests.deployment import decisions, scorer, send, wait_until_decided

pytestmark = pytest.mark.long

SMALL_BATCHES = ("--batch-size", 25)

# The moments at which a crash or a stall does most harm, which a signal from outside would seldom hit.
DIES = """
import os, signal, sys, time
from itertools import count
from dubio.cli.app import main
from dubio.infra.kafka import clients
from dubio.stream.kafka.sink import TRANSACTION_TIMEOUT
from dubio.stream.state.stores import RedisStore

calls, send, write = count(), clients.send, RedisStore.write

def send_and_die(producer, *record, **options):
    send(producer, *record, **options)
    if next(calls) == 200 and producer.flush(10) == 0:
        os.kill(os.getpid(), signal.SIGKILL)

def send_and_stall(producer, *record, **options):
    send(producer, *record, **options)
    if next(calls) == 200 and producer.flush(10) == 0:
        time.sleep(TRANSACTION_TIMEOUT + 4)

def die_before_writing(*arguments):
    if next(calls) == 5:
        os.kill(os.getpid(), signal.SIGKILL)
    return write(*arguments)

{}
sys.exit(main())
"""
INSIDE_A_TRANSACTION = ("-c", DIES.format("clients.send = send_and_die"))
BETWEEN_KAFKA_AND_REDIS = ("-c", DIES.format("RedisStore.write = die_before_writing"))
STALLS_IN_A_TRANSACTION = ("-c", DIES.format("clients.send = send_and_stall"))


@pytest.fixture
def warm(live_week, settings, repeatable_model):
    """The rehearsal with its backfill taken in."""
    live_week.backfill()
    with scorer(settings, repeatable_model) as process:
        wait_until_decided(settings, process)
    return live_week


def finish(live_week, repeatable_model):
    with scorer(live_week.settings, repeatable_model) as process:
        wait_until_decided(live_week.settings, process)
    live_week.check()


def keys(settings, pattern):
    return Redis.from_url(settings.redis).keys(f"{settings.prefix}dubio:1:{pattern}")


def profiles(settings):
    return keys(settings, "card*") + keys(settings, "traffic*")


def test_killed_scorer_leaves_one_decision_per_transaction(warm, settings, repeatable_model):
    warm.produce()
    for program in (INSIDE_A_TRANSACTION, BETWEEN_KAFKA_AND_REDIS):
        with scorer(settings, repeatable_model, *SMALL_BATCHES, program=program) as process:
            assert process.wait(120) == -signal.SIGKILL
    with scorer(settings, repeatable_model, *SMALL_BATCHES) as process:
        wait_until_decided(settings, process, share=0.9)
        process.kill()
    decided_before = len(decisions(settings))

    finish(warm, repeatable_model)
    assert (
        0 < decided_before < len(decisions(settings)) < len(decisions(settings, isolation="read_uncommitted"))
    )


def test_scorers_share_the_work_and_a_paused_one_does_no_harm(warm, settings, repeatable_model):
    flags = (*SMALL_BATCHES, "--json")
    with (
        scorer(settings, repeatable_model, *flags, stderr=subprocess.PIPE) as first,
        scorer(settings, repeatable_model, *flags, stderr=subprocess.PIPE) as second,
    ):
        for process in (first, second):
            assert any("Scoring partitions" in line and "[]" not in line for line in process.stderr)
        warm.produce(until="2025-02-05")
        wait_until_decided(settings, first, second, share=0.93)
        first.send_signal(signal.SIGSTOP)
        wait_until_decided(settings, second)
        first.send_signal(signal.SIGCONT)
        warm.produce(since="2025-02-05")
        wait_until_decided(settings, first, second)
        for process in (first, second):
            process.terminate()
            assert json.loads(process.communicate(timeout=60)[0])["decisions.approved"] > 0
    warm.check()


def test_scorer_goes_on_after_kafka_gave_up_on_its_transaction(warm, settings, repeatable_model):
    warm.produce()
    with scorer(settings, repeatable_model, *SMALL_BATCHES, program=STALLS_IN_A_TRANSACTION) as process:
        wait_until_decided(settings, process)
    warm.check()
    assert len(decisions(settings)) < len(decisions(settings, isolation="read_uncommitted"))


@pytest.mark.parametrize("redis_returns", ["empty", "old"])
def test_profiles_are_rebuilt_when_redis_loses_them(live_week, settings, repeatable_model, redis_returns):
    redis = Redis.from_url(settings.redis)
    live_week.backfill()
    with scorer(settings, repeatable_model) as process:
        wait_until_decided(settings, process)
        with redis.pipeline() as snapshot:
            names = profiles(settings)
            old = dict(zip(names, snapshot.mget(names).execute()[0], strict=True))
        live_week.produce(until="2025-02-04")
        wait_until_decided(settings, process)
        with redis.pipeline() as restore:
            restore.delete(*profiles(settings))
            if redis_returns == "old":
                restore.mset(old)
            restore.execute()
        live_week.produce(since="2025-02-04")
        wait_until_decided(settings, process)
    live_week.check()


def test_a_redis_that_is_ahead_of_kafka_stops_the_scorer(settings, model):
    assert RedisStore(settings).write({"card": Changes()}, {0: 0}, {0: 500})
    with scorer(settings, model, stderr=subprocess.PIPE) as process:
        assert "would count payments twice" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def test_records_removed_before_their_turn_stop_the_scorer(settings, model):
    send(settings, (b"d", b"on another partition"))
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
    send(settings, (b"a", b"lost"), (b"a", b"lost"))
    places = clients.partitions(settings, Topic.TRANSACTIONS.named(settings))
    admin = clients.admin(settings)
    for removal in admin.delete_records([TopicPartition(p.topic, p.partition, -1) for p in places]).values():
        removal.result()
    with scorer(settings, model, stderr=subprocess.PIPE) as process:
        assert "retention has removed it" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


def cards(settings):
    return Redis.from_url(settings.redis).mget(sorted(keys(settings, "card:*")))


def paid(letters):
    """A card's state, with a payment for each letter."""
    return b"".join(letter.encode() * 16 for letter in letters)


def paying(forgotten, gained):
    """What a batch does to the cards "1", "2" and so on."""
    names = [str(place + 1) for place in range(len(gained))]
    return {"card": Changes(names, [*map(paid, forgotten)], [b""] * len(names), [*map(paid, gained)], 60)}


def test_a_write_from_behind_the_checkpoint_changes_nothing(settings):
    store = RedisStore(settings)
    assert store.write(paying([""], "a"), {0: 0, 1: 0}, {0: 10})
    assert not store.write(paying([""], "b"), {0: 0, 1: 0}, {0: 5, 1: 5})
    assert Redis.from_url(settings.redis).mget(keys(settings, "card-checkpoint:*")) == [b"10"]
    assert cards(settings) == [paid("a")]


def test_two_scorers_that_read_one_card_at_once_both_add_to_it(settings):
    store = RedisStore(settings)
    assert store.write(paying([""] * 3, ["ab"] * 3), {0: 0}, {0: 1})
    assert store.write(paying(["", "a", "", ""], "cccc"), {0: 1}, {0: 2})
    assert store.write(paying(["", "a", "ab", ""], "DDDD"), {1: 0}, {1: 1})
    assert cards(settings) == [paid("abcD"), paid("bcD"), paid("cD"), paid("cD")]
