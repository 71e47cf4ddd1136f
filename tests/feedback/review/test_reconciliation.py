"""A database that knows less than Kafka does: restored, new, or back from a time without cases."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import psycopg
import pytest
from confluent_kafka import TopicPartition
from sqlalchemy import make_url

from dubio.clock import DAY, HOUR, stamp
from dubio.feedback.review import cases, outbox, queue, verdicts
from dubio.feedback.review.auth import audit
from dubio.feedback.review.case_consumer import consuming_cases
from dubio.feedback.review.messages import final_decision
from dubio.feedback.review.progress import Progress
from dubio.feedback.review.relay import Relay
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.models.policy.policy import Costs
from tests.conftest import PARTITIONS, wait_until
from tests.deployment import read, send
from tests.feedback.review.delivery import FINAL, drain, sent
from tests.feedback.review.reviews import Office, review

ON_SQLITE = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def office(served_office):
    return served_office


def back_up(office):
    """Returns the way to restore it, which leaves the services running."""
    settings = office.settings
    if not settings.database:
        live, copy = settings.home / f"{settings.prefix}cases.sqlite", settings.home / "backup"

        def copy_file(source, target):
            with closing(sqlite3.connect(source)) as one, closing(sqlite3.connect(target)) as other:
                one.backup(other)

        copy_file(live, copy)
        return lambda: copy_file(copy, live)

    def administer(*statements):
        with psycopg.connect(host=url.query["host"], user="dubio", dbname="postgres", autocommit=True) as sql:
            for statement in statements:
                sql.execute(statement)

    url, copy = make_url(settings.database), f"backup_{uuid4().hex}"
    office.close()
    administer(f"CREATE DATABASE {copy} TEMPLATE {url.database}")
    return lambda: administer(
        f"DROP DATABASE {url.database} WITH (FORCE)", f"ALTER DATABASE {copy} RENAME TO {url.database}"
    )


def case(office, name):
    return office.do(cases.of_transactions, [name])[name]


def verdict(office, name):
    found = office.do(verdicts.latest, [number := case(office, name).id])[number]
    return found.by, found.kind, found.is_fraud, found.fraud_type


def finals(settings):
    return sorted((one["transaction_id"], one["action"], one["decided_by"]) for one in sent(settings, *FINAL))


def test_a_restored_database_takes_kafkas_decisions_and_verdicts_and_sends_none_again(office, settings, ana):
    played_back = review("corrected", timestamp=stamp(office.time - 900 * DAY))
    send(settings, *map(review, ["unsent", "open", "again", "left"]), played_back, topic=Topic.REVIEW)
    drain(office)
    office.decide(ana, case(office, "unsent").id, True)
    restore = back_up(office)

    send(settings, review("later"), (b"k", b"no review"), topic=Topic.REVIEW)
    drain(office)
    office.time += HOUR
    for name in ("open", "again", "later"):
        office.decide(ana, case(office, name).id, True, fraud_type="stolen")
    first = office.decide(ana, case(office, "corrected").id, True)
    office.decide(ana, first.case_id, False, corrects=first.id)
    drain(office)

    restore()
    office.time += HOUR
    assert office.decide(ana, case(office, "again").id, False).kind == "final"  # in a console, too early
    office.time += DAY
    drain(office)
    drain(office)  # which reads the last of it back

    declined = ["again", "corrected", "later", "open", "unsent"]
    assert finals(settings) == sorted(
        [*((name, "decline", "investigator") for name in declined), ("left", "approve", "deadline")]
    )
    assert {case(office, name).settlement[1:] for name in declined} == {("investigator", "declined")}
    assert {name: verdict(office, name) for name in declined} == {
        "again": ("ana", "late", False, None),
        "corrected": ("(recovered)", "correction", False, None),
        "later": ("(recovered)", "final", True, "stolen"),
        "open": ("(recovered)", "final", True, "stolen"),
        "unsent": ("ana", "final", True, None),
    }
    labels = sorted(label["transaction_id"] for label in sent(settings, Topic.LABELS))
    assert labels == sorted([*declined, "again", "corrected"])
    assert len(read(settings, Topic.DEAD_LETTERS)) == 1
    assert office.do(queue.pulse).open_cases == 0
    assert [entry.actor for entry in office.do(audit.latest, 9, case_id=case(office, "open").id)] == [
        "(recovered)"
    ]


def test_a_restore_under_the_running_service_is_noticed(office, settings, ana):
    send(settings, review("a"), topic=Topic.REVIEW)
    drain(office)
    restore = back_up(office)
    with consuming_cases(office.settings, Costs()):
        office.decide(ana, case(office, "a").id, True)
        send(settings, review("b"), topic=Topic.REVIEW)
        wait_until(lambda: office.do(cases.of_transactions, ["b"]) and not office.waiting(""))
        restore()
        office.time += DAY
        office.do(cases.expire, [case(office, "a").id])
        wait_until(lambda: office.do(cases.of_transactions, ["b"]) and not office.waiting(""))
    assert finals(settings) == [("a", "decline", "investigator")]
    assert case(office, "a").outcome == "declined"


def test_a_new_database_settles_just_what_the_lost_one_left_open(office, settings):
    send(settings, review("settled"), review("open"), topic=Topic.REVIEW)
    with closing(Office(replace(settings, home=settings.home / "lost"))) as lost:
        drain(lost)
        lost.decide(lost.hire("ana"), case(lost, "settled").id, True)
        drain(lost)
    office.time += DAY
    drain(office, has_run_before=True)
    assert finals(settings) == [("open", "approve", "deadline"), ("settled", "decline", "investigator")]
    assert verdict(office, "settled") == ("(recovered)", "final", True, None)


@ON_SQLITE
def test_a_new_database_leaves_a_review_whose_final_decision_retention_may_have_removed(office, settings):
    def settle(name, when):
        send(settings, message := review(name, card="c", now=when), topic=Topic.REVIEW)
        send(settings, final_decision(*message, "decline", "investigator", when)[1:3], topic=Topic.DECLINED)

    settle("removed", office.time - 36 * DAY)
    ends = [TopicPartition(Topic.DECLINED.named(settings), number, -1) for number in range(PARTITIONS)]
    admin = clients.admin(settings)
    for removal in admin.delete_records(ends).values():
        removal.result()
    settle("kept", office.time + HOUR)
    send(settings, review("open", now=office.time + HOUR), topic=Topic.REVIEW)
    office.time += DAY
    drain(office)
    assert finals(settings) == [("kept", "decline", "investigator"), ("open", "approve", "deadline")]


@ON_SQLITE
def test_what_another_tool_has_settled_meanwhile_is_not_settled_again(office, settings):
    drain(office)
    send(settings, theirs := review("theirs"), review("ours"), topic=Topic.REVIEW)
    final = json.loads(final_decision(*theirs, "decline", "investigator", office.time).value)
    send(settings, (b"k", json.dumps(final)), topic=Topic.DECLINED)
    office.time += DAY
    drain(office)
    assert finals(settings) == [("ours", "approve", "deadline"), ("theirs", "decline", "investigator")]


@ON_SQLITE
def test_a_database_of_format_1_with_sent_rows_needs_no_offsets_in_kafka(office, settings, ana, monkeypatch):
    office.decide(ana, office.open("a"), True)
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "remove", lambda *_: None)  # as if killed just after Kafka's commit
        Relay(settings, Progress(settings, office)).send()
    office.do(lambda turn: turn.sql.exec_driver_sql("UPDATE desk SET cases_from = 0"))
    drain(office)
    assert finals(settings) == [("a", "decline", "investigator")]
    assert len(sent(settings, Topic.LABELS)) == 1
