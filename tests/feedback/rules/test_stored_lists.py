"""Lists in both databases, the files that follow them, and the mirror of the cards with a fraud label."""

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import func, select, update

from dubio.clock import DAY, HOUR
from dubio.errors import InputError
from dubio.feedback.review.auth import audit
from dubio.feedback.review.db.tables import list_entries
from dubio.feedback.rules import lists
from dubio.feedback.rules.fraud_cards import Labelled, Mirror
from dubio.feedback.rules.list_files import ListFollower
from dubio.feedback.updaters.fraud_cards import NO_CARDS
from dubio.stream.profiles.packing import Keys
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rollout.announcements import ListFiles
from dubio.stream.rules.checks import Names
from dubio.stream.rules.definitions import ListDefinition
from dubio.stream.rules.lists import load_members

TOKENS = Tokens()


@pytest.fixture
def eva(office):
    analyst = office.hire("eva", "analyst")
    office.do(lists.create, analyst, ListDefinition(name="cards", field="card_id"), Names())
    return analyst


def entries(office, name="cards", count=100, **options):
    return office.do(lists.entries, office.do(lists.get, name), count, **options)


def values(office, name="cards"):
    return {entry.value for entry in entries(office, name)}


def rows(office):
    return office.do(lambda turn: turn.sql.scalar(select(func.count()).select_from(list_entries)))


def test_an_investigator_adds_and_lifts_a_card_by_its_number_which_is_stored_nowhere(office, eva, ana):
    office.do(lists.add, ana, "cards", ["4111 1111 1111 1111"], TOKENS, "Stolen.", office.time + HOUR)
    (entry,) = entries(office)
    assert entry.value == TOKENS.card("4111111111111111") != "4111111111111111"
    assert (entry.author, entry.why, entry.at, entry.until) == (
        "ana",
        "Stolen.",
        office.time,
        office.time + HOUR,
    )

    assert office.do(lists.remove, ana, "cards", ["4111111111111111", "other"], TOKENS, "Found.") == 1
    assert not entries(office)
    lift = office.do(audit.latest, 1)[0]
    assert (lift.actor, lift.detail) == ("ana", f"cards: {entry.value}. Found.")


def test_an_import_is_one_row_of_the_audit_trail_and_its_pages_hold_each_value_once(office, eva, monkeypatch):
    monkeypatch.setattr(lists, "AT_ONCE", 20)
    given, trail = [f"c'\"\\é-{n}" for n in range(50)], len(office.do(audit.latest, 99))
    lists.add_many(office, eva, "cards", given, "An alert.")
    assert len(office.do(audit.latest, 99)) == trail + 1
    first = entries(office, count=30)
    assert [one.value for one in first + entries(office, before=first[-1].revision)] == given[::-1]

    monkeypatch.setattr(lists, "MOST_ENTRIES", 50)
    with pytest.raises(InputError, match="50 values at most"):
        office.do(lists.add, eva, "cards", ["one more"], TOKENS, "")


def test_a_file_follows_its_list_by_the_news_alone_and_old_files_go(office, eva, tmp_path):
    def listed(*cards):
        follower.prune(announced := office.do(follower.files, office.do(lists.every)))
        members = load_members(announced.files[0].place)
        return members.look_up(Keys.of(np.array(cards, object)), np.full(len(cards), office.time)).tolist()

    follower = ListFollower(tmp_path / "lists", ListFiles())
    office.do(lists.add, eva, "cards", ["a", "b"], TOKENS, "")
    assert listed("a", "b", "c") == [1, 1, 0]
    # A change that is no news would show only if the list were read again.
    office.do(lambda turn: turn.sql.execute(update(list_entries).values(until=1)))
    office.do(lists.add, eva, "cards", ["b", "c"], TOKENS, "", office.time + HOUR)
    office.do(lists.remove, eva, "cards", ["b"], TOKENS, "")
    assert listed("a", "b", "c") == [1, 0, 1]
    office.time += HOUR
    assert listed("a", "b", "c") == [1, 0, 0]

    for card in "defghijk":
        office.do(lists.add, eva, "cards", [card], TOKENS, "")
        assert listed(card) == [1]
    assert len(list((tmp_path / "lists").iterdir())) == 5 + 1  # and the empty `fraud-cards`


def test_expired_entries_and_deleted_lists_are_swept_but_no_removal_before_it_is_followed(office, eva):
    office.do(lists.add, eva, "cards", ["lasting", "lifted"], TOKENS, "")
    office.do(lists.add, eva, "cards", ["brief"], TOKENS, "", office.time + HOUR)
    followed = office.do(lists.every)
    office.do(lists.remove, eva, "cards", ["lifted"], TOKENS, "")
    office.time += 2 * DAY
    office.do(lists.sweep, followed)
    assert (values(office), office.do(lists.size, followed[0]), rows(office)) == ({"lasting"}, 1, 2)

    office.do(lists.drop, eva, "cards")
    office.do(lists.create, eva, ListDefinition(name="cards", field="card_id"), Names())
    assert not values(office)
    office.do(lists.sweep, [])
    assert rows(office) == 0


@pytest.fixture
def blocked(office):
    """The cards that are listed once a service, which has just started, sees these (card, payment, hour)."""
    start = office.time

    def blocked(*labels, now=start):
        frame = [(card, id, "chargeback", now + hour * HOUR, now + 30 * DAY) for card, id, hour in labels]
        Mirror(office).follow(Labelled(pd.DataFrame(frame, columns=NO_CARDS.columns), now))
        return values(office, "fraud-cards")

    return blocked


def test_a_card_is_listed_while_its_label_stands_and_a_persons_entry_is_left_alone(office, ana, blocked):
    office.do(lists.add, ana, "fraud-cards", ["mine"], TOKENS, "A call.")
    assert blocked(("c\0", "t-1", 0), ("mine", "t-2", 0)) == {"c\0", "mine"}
    assert entries(office, "fraud-cards")[0].why == "A fraud label (chargeback) on the payment t-1."
    assert blocked() == {"mine"}
    assert blocked(("old", "t-3", 0), now=office.time - 400 * DAY) == {"mine", "old"}
    office.time += 30 * DAY
    assert values(office, "fraud-cards") == {"mine"}


def test_a_lift_holds_until_another_payment_is_found_to_be_a_fraud(office, ana, blocked):
    assert blocked(("c", "t-2", 2)) == {"c"}
    office.do(lists.remove, ana, "fraud-cards", ["c"], TOKENS, "A new PIN.")
    assert not blocked(("c", "t-2", 2))
    assert not blocked(("c", "t-2", 5)), "a second label on the same payment"
    assert not blocked(("c", "t-1", 1)), "one that was known before"
    assert not blocked()
    assert not blocked(("c", "t-2", 2)), "blocking was switched off and on"
    assert blocked(("c", "t-3", 3)) == {"c"}
    assert not blocked(("c", "t-2", 2)), "that was withdrawn"
