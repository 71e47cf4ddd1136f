import pytest

from dubio.feedback.review import claims
from dubio.feedback.review.claims import LEASE
from dubio.feedback.review.errors import ConflictError
from dubio.feedback.review.queue import Filters


@pytest.fixture
def next_for(office):
    office.open("x1", card="x", amount=900)
    office.open("y1", card="y", amount=500)
    office.open("x2", card="x", amount=10)

    def claim(account, **filters):
        case = office.do(claims.claim_next, account, Filters(**filters))
        return case and case.transaction_id

    return claim


def test_a_claim_takes_the_whole_card_and_its_cases_come_first(office, ana, ben, next_for):
    assert next_for(ana) == next_for(ana) == "x1"
    with pytest.raises(ConflictError, match="ana is working"):
        office.do(claims.claim, ben, 3)
    with pytest.raises(ConflictError, match="ana is working"):
        office.decide(ben, 3, True)
    office.decide(ana, 1, True)
    assert (next_for(ana), next_for(ben), next_for(office.hire("cy"))) == ("x2", "y1", None)

    office.decide(ana, 3, True)
    assert office.do(claims.claim, ben, office.open("x3", card="x")).claimed_by == "ben"
    assert next_for(ana) == "y1"  # a person holds one card


def test_a_lease_ends_unless_it_is_renewed(office, ana, ben, next_for):
    next_for(ana)
    office.time += LEASE - 1
    office.do(claims.renew, ana, 1)
    office.time += LEASE - 1
    assert next_for(ben, search="x") is None
    office.time += 1
    assert next_for(ben) == "x1"
    for too_late in (lambda: office.do(claims.renew, ana, 1), lambda: office.decide(ana, 1, True)):
        with pytest.raises(ConflictError):
            too_late()


def test_a_skipped_card_goes_to_others_and_a_released_one_to_anybody(office, ana, ben, next_for):
    next_for(ana)
    office.do(claims.release, ben, 1)
    assert next_for(ben, search="x") is None
    office.do(claims.skip, ana, 1)
    office.do(claims.skip, ana, 1)
    assert (next_for(ana), next_for(ben)) == ("y1", "x1")
    office.do(claims.release, ana, 2)
    office.do(claims.skip, ben, 1)
    assert (next_for(ben), next_for(ana)) == ("y1", None)


def test_payments_without_a_card_are_claimed_one_by_one(office, ana, ben):
    office.do(claims.claim, ana, office.open("a"))
    assert office.do(claims.claim, ben, office.open("b")).claimed_by == "ben"
