"""From `decisions.review` to the final decisions, on real Kafka."""

import json
import signal
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from dubio.clock import HOUR
from dubio.errors import ServiceError
from dubio.feedback.review import cases, queue
from dubio.feedback.review.case_consumer import consuming_cases
from dubio.feedback.review.progress import Progress
from dubio.feedback.review.relay import Relay
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.models.policy.policy import Costs
from tests.conftest import wait_until
from tests.deployment import add_partitions, feedback, make_again, read, send
from tests.feedback.review.delivery import FINAL, counted, drain
from tests.feedback.review.reviews import Office, review
from tests.forks import Forked

DIES = """
import os, signal, sys
from pathlib import Path
from dubio.feedback.review import progress, relay
from dubio.feedback.review.db import database
from dubio.infra.settings import Settings
from dubio.stream.kafka import sink

def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)

settings = Settings(bootstrap=sys.argv[1], prefix=sys.argv[2], home=Path(sys.argv[3]), database=sys.argv[4])
sending = relay.Relay(settings, progress.Progress(settings, database.Database(settings)))
persist = sink._persist
{}
sending.send()
"""
MOMENTS = {
    "before Kafka's commit": "sink._persist = lambda call: "
    "die(call.__self__.flush()) if call.__name__ == 'commit_transaction' else persist(call)",
    "after Kafka's commit": "relay.Relay._forget = die",
}


@pytest.fixture
def office(served_office):
    return served_office


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_relay_that_is_killed_leaves_one_final_decision_and_one_label(office, settings, ana, moment):
    for name in "ab":
        office.decide(ana, office.open(name), name == "a")
    arguments = [settings.bootstrap, settings.prefix, settings.home, office.settings.database]
    died = Forked([sys.executable, "-c", DIES.format(MOMENTS[moment]), *map(str, arguments)])
    assert died.wait() == -signal.SIGKILL
    assert len(office.waiting("decisions")) == 2
    assert counted(settings, *FINAL, isolation="read_uncommitted") == Counter("ab")

    office.decide(ana, office.open("c"), True)
    drain(office)
    wait_until(lambda: "c" in counted(settings, *FINAL) & counted(settings, Topic.LABELS))
    assert counted(settings, *FINAL) == counted(settings, Topic.LABELS) == Counter("abc")


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_second_relay_fences_the_first_and_a_new_database_is_not_taken_for_the_old(office, settings, ana):
    progress = Progress(settings, office)
    first = Relay(settings, progress)
    office.decide(ana, office.open("a"), True)
    Relay(settings, progress)
    with pytest.raises(ServiceError, match="fenced"):
        first.send()
    drain(office)

    with closing(Office(replace(settings, home=settings.home / "new"))) as new:
        new.decide(new.hire("ana"), new.open("b"), True)
        drain(new)
    wait_until(lambda: "b" in counted(settings, *FINAL))
    assert counted(settings, *FINAL) == Counter("ab")


def test_the_service_alone_settles_every_case_by_its_deadline_although_it_is_killed(office, settings):
    def reviews(names):
        return [review(name, card="c", window=2000, chance=0.2 + 0.6 * (int(name) % 2)) for name in names]

    names = [str(n) for n in range(3000)]
    with feedback(office.settings) as service:
        send(settings, *reviews(names[:10]), (b"k", b"not a review"), review("later"), topic=Topic.REVIEW)
        wait_until(lambda: len(counted(settings, *FINAL)) == 10)
        send(settings, *reviews(names), topic=Topic.REVIEW)
        wait_until(lambda: office.do(queue.backlog).settled_in_a_day["deadline"] > 10)
        service.kill()
    with consuming_cases(office.settings, Costs(), has_run_before=True):
        wait_until(lambda: len(counted(settings, *FINAL)) == len(names) and not office.waiting("decisions"))

    assert counted(settings, *FINAL) == Counter(names)
    for record in read(settings, Topic.DECLINED):
        decision = json.loads(record.value())
        assert (record.key(), decision["decided_by"], int(decision["transaction_id"]) % 2) == (
            b"c",
            "deadline",
            1,
        )
    assert [record.value() for record in read(settings, Topic.DEAD_LETTERS)] == [b"not a review"]
    assert office.do(queue.pulse).open_cases == 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_reviews_that_another_tool_may_have_settled_get_no_case_in_a_new_database(office, settings):
    send(settings, review("old", card="c", window=-HOUR), review("new", card="c"), topic=Topic.REVIEW)
    drain(office, has_run_before=True)
    assert list(office.do(cases.of_transactions, ["old", "new"])) == ["new"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_reviews_in_added_partitions_and_in_a_topic_made_again_are_all_settled(office, settings):
    def settle(count):
        names = [str(number) for number in range(len(sent), len(sent) + count)]
        sent.extend(names)
        producer, partitions = clients.producer(settings), len(clients.partitions(settings, topic))
        for number, name in enumerate(names):
            key, value = review(name, window=0)
            producer.produce(topic, value, key, partition=number % partitions)
        assert producer.flush(60) == 0

    def are_settled():
        return office.do(queue.backlog).settled_in_a_day.get("deadline") == len(sent)

    topic, sent = Topic.REVIEW.named(settings), []
    with consuming_cases(settings, Costs()):
        settle(10)
        wait_until(are_settled)
        add_partitions(settings, Topic.REVIEW, 5)
        settle(20)
        wait_until(are_settled, patience=30)
        make_again(settings, Topic.REVIEW)
        settle(40)  # more than there were, so that the old offsets are valid ones
        wait_until(are_settled, patience=30)
    make_again(settings, Topic.REVIEW)
    settle(80)
    office.time += HOUR
    drain(office)
    wait_until(lambda: len(counted(settings, *FINAL)) == len(sent))
    assert counted(settings, *FINAL) == Counter(sent)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_the_case_consumer_goes_on_after_the_database_has_failed(office, settings, caplog):
    def rename(turn, old, new):
        turn.sql.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    with consuming_cases(office.settings, Costs()):
        office.do(rename, "outbox", "away")
        send(settings, review("a", window=0), topic=Topic.REVIEW)
        wait_until(lambda: "nothing is lost" in caplog.text)
        office.do(rename, "away", "outbox")
        wait_until(lambda: counted(settings, *FINAL))
    assert counted(settings, *FINAL) == Counter("a")
