"""Versions of the rules, concurrent edits, rollback and the second approver, on both databases."""

from datetime import date

import pytest
from msgspec.structs import replace

from dubio.errors import InputError
from dubio.feedback.review.auth import audit
from dubio.feedback.review.errors import ConflictError, ForbiddenError
from dubio.feedback.rules import changes, lists, versions
from dubio.feedback.rules.rulebook import Rulebook
from dubio.stream.rules.checks import Names
from dubio.stream.rules.definitions import ListDefinition, Rule

BIG = Rule(name="big", when="amount > 1000", then="decline")
SMALL = Rule(name="small", when="amount < 1", then="review")
SHOPS = ListDefinition(name="shops", field="merchant_id", then="decline")


@pytest.fixture
def eva(office):
    return office.hire("eva", "analyst")


@pytest.fixture
def boss(office):
    return office.hire("boss", "admin")


def edit(office, by, *items, based_on=None, why=""):
    base = office.do(versions.current) if based_on is None else office.do(versions.get, based_on)
    rulebook = base.rulebook
    for item in items:
        rulebook = rulebook.having(item)
    return changes.submit(office, office.settings, by, rulebook, why, based_on=base.number).result


def roll_back(office, by, to=None):
    base = office.do(versions.current).number
    return changes.roll_back(office, office.settings, by, to, "", based_on=base).result


def in_force(office):
    return list(office.do(versions.current).rulebook.items.values())


def test_a_rollback_is_a_new_version_and_all_are_on_record(office, eva, boss):
    edit(office, eva, BIG, why="Seen on 4111 1111 1111 1111.")
    edit(office, eva, replace(BIG, when="amount > 5"), SMALL)
    roll_back(office, boss)
    assert in_force(office) == [BIG]
    assert [(one.number, one.author, one.why, one.at) for one in office.do(versions.history, 9)] == [
        (3, "boss", "Back to version 1.", office.time),
        (2, "eva", "", office.time),
        (1, "eva", "Seen on •••• 1111.", office.time),
    ]
    assert office.do(audit.latest, 1)[0].detail == "version 3: changed big, deleted small. Back to version 1."


def test_of_two_edits_of_one_version_neither_is_lost(office, eva, boss):
    edit(office, eva, BIG)
    edit(office, eva, replace(BIG, mode="shadow"), based_on=1)
    edit(office, boss, SMALL, based_on=1)
    with pytest.raises(ConflictError, match='changed "big" meanwhile'):
        edit(office, boss, replace(BIG, when="amount > 2000"), based_on=1)
    assert in_force(office) == [replace(BIG, mode="shadow"), SMALL]


def test_only_analysts_write_rules_and_only_admins_set_the_second_approver(office, ana, eva):
    for refused in (
        lambda: edit(office, ana, BIG),
        lambda: office.do(lists.create, ana, SHOPS, Names()),
        lambda: office.do(versions.approve, ana, 1),
        lambda: office.do(versions.set_approval, eva, False),
    ):
        with pytest.raises(ForbiddenError):
            refused()


def test_a_live_change_waits_for_somebody_else_and_one_in_shadow_does_not(office, eva, boss):
    office.do(versions.set_approval, boss, True)
    edit(office, eva, shadow := replace(BIG, mode="shadow"))
    first, second = edit(office, eva, BIG), edit(office, eva, SMALL)
    with pytest.raises(ForbiddenError, match="Another analyst"):
        office.do(versions.approve, eva, first.id)
    assert in_force(office) == [shadow]

    office.do(versions.approve, boss, second.id)
    approved = office.do(versions.approve, boss, first.id)
    assert (approved.author, approved.approver, in_force(office)) == ("eva", "boss", [BIG, SMALL])
    office.do(versions.reject, boss, edit(office, eva, replace(BIG, until=date(2020, 1, 1))).id)
    assert (office.do(versions.pending), in_force(office)) == ([], [BIG, SMALL])


def test_neither_a_rollback_nor_a_list_gets_round_the_second_approver(office, eva, boss):
    office.do(lists.create, eva, SHOPS, Names())
    edit(office, eva, BIG)
    edit(office, eva, SHOPS)
    office.do(versions.set_approval, boss, True)
    roll_back(office, eva, 0)
    edit(office, eva, replace(SHOPS, then="approve"))
    edit(office, eva, replace(SHOPS, then=None))
    with pytest.raises(ConflictError, match="decides payments"):
        office.do(lists.drop, eva, "shops")
    office.do(lists.create, eva, replace(SHOPS, name="friends", then="approve"), Names())
    assert len(office.do(versions.pending)) == 3
    assert in_force(office) == [SHOPS, BIG]
    assert office.do(lists.get, "friends").definition.then is None


def test_a_list_that_a_rule_reads_stays_and_a_rule_without_its_list_does_not_return(office, eva):
    office.do(lists.create, eva, SHOPS, Names())
    edit(office, eva, replace(BIG, when="merchant_id IN list('shops')"))
    with pytest.raises(ConflictError, match='"big" reads this list'):
        office.do(lists.drop, eva, "shops")
    edit(office, eva, BIG)
    office.do(lists.drop, eva, "shops")
    with pytest.raises(InputError, match="no such list"):
        roll_back(office, eva)


def test_a_rulebook_of_the_first_format_is_read():
    stored = b"""{"format": 1, "filed": ["big"],
        "rules": [{"name": "big", "when": "amount > 1000", "then": "decline", "until": "2027-03-01"}],
        "deciding": [{"name": "shops", "field": "merchant_id", "then": "decline"}]}"""
    assert Rulebook.decode(stored) == Rulebook((replace(BIG, until=date(2027, 3, 1)),), (SHOPS,), {"big"})
