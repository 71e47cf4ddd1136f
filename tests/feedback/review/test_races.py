"""Each rival has connections of its own, and they start at the same instant."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from threading import Barrier

import pytest

from dubio.clock import HOUR
from dubio.feedback.review import cases, claims, queue
from dubio.feedback.review.errors import ConflictError
from dubio.feedback.review.queue import Filters
from dubio.infra.settings import Settings
from tests.feedback.review.reviews import Office

ROUNDS = 15


def race(*rivals):
    """What each returned; None for a conflict."""
    start = Barrier(len(rivals))

    def run(rival):
        start.wait()
        with suppress(ConflictError):
            return rival()

    with ThreadPoolExecutor(len(rivals)) as threads:
        return list(threads.map(run, rivals))


@pytest.fixture
def other(office):
    with closing(Office(office.settings)) as other:
        yield other


def assert_one_final_decision_each(office):
    assert Counter(one["transaction_id"] for one in office.waiting("decisions")) == Counter(
        map(str, range(ROUNDS))
    )
    assert office.do(queue.pulse).open_cases == 0


def test_of_two_claims_on_a_card_one_wins(office, other, ana, ben):
    for n in range(ROUNDS):
        first, second = (office.open(f"{n}{half}", card=str(n)) for half in "ab")
        claimed = race(
            partial(office.do, claims.claim, ana, first), partial(other.do, claims.claim, ben, second)
        )
        assert claimed.count(None) == 1


def test_people_who_ask_for_the_next_case_at_once_get_different_cards(office):
    for n in range(12):
        office.open(str(n), card=str(n // 2))
    people = [office.hire(f"p{n}") for n in range(8)]
    claimed = race(*(partial(office.do, claims.claim_next, one, Filters()) for one in people))
    assert sorted(case.card_id for case in claimed if case) == list("012345")


def test_of_two_verdicts_one_counts(office, other, ana, ben):
    for n in range(ROUNDS):
        case = office.open(str(n))
        (winner,) = filter(
            None, race(partial(office.decide, ana, case, True), partial(other.decide, ben, case, False))
        )
        assert office.waiting("decisions")[-1]["route"] == ("declined" if winner.is_fraud else "approved")
    assert_one_final_decision_each(office)
    assert len(office.waiting("labels")) == ROUNDS


def test_a_verdict_against_the_deadline_leaves_one_final_decision_and_its_label(office, other, ana):
    other.time += 5 * HOUR
    for n in range(ROUNDS):
        case = office.open(str(n))
        overdue = other.do(cases.overdue)
        verdict, _ = race(partial(office.decide, ana, case, True), partial(other.do, cases.expire, overdue))
        by = office.waiting("decisions")[-1]["decided_by"]
        assert (verdict.kind, by) in [("final", "investigator"), ("late", "deadline")]
    assert_one_final_decision_each(office)
    assert len(office.waiting("labels")) == ROUNDS


def test_services_that_start_together_make_the_database_once(database_url, tmp_path):
    settings = Settings(home=tmp_path, database=database_url)
    for opened in race(*[partial(Office, settings)] * 4):
        with closing(opened):
            assert opened.do(queue.pulse).open_cases == 0
