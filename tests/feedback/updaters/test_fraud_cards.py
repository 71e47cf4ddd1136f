"""Which cards the loop lists, from ledgers written by hand."""

import pytest

from dubio.clock import DAY
from dubio.feedback.loop import Loop, Plan
from dubio.feedback.retraining.registry import Registry
from dubio.stream.state.stores import MemoryStore
from tests.feedback.ledgers import label_rows, scored_rows


@pytest.fixture
def loop(ledger, tmp_path):
    rows = scored_rows(["a1", "a2", "b1", "none"], 1, card_id=["a", "a", "b", None])
    ledger.scored.append(rows, {}, DAY)
    return Loop(Plan(), ledger, Registry(tmp_path / "models"), lambda: MemoryStore({}), None)


@pytest.fixture
def told(loop, ledger):
    def listed(ids, day, *label):
        ledger.labels.append(label_rows(ids, day, *label), {}, 0)
        loop.tick(day * DAY)
        return {
            row.card_id: (row.transaction_id, row.source, row.until / DAY)
            for row in loop.fraud_cards.itertuples()
        }

    return listed


def test_a_card_is_listed_for_thirty_days_from_its_latest_fraud_s_first_label(told, loop):
    assert told(["a1", "none"], 5, True, "customer") == {"a": ("a1", "customer", 35)}
    assert told("a1", 6) == {"a": ("a1", "chargeback", 35)}
    assert told("b1", 8) == {"a": ("a1", "chargeback", 35), "b": ("b1", "chargeback", 38)}
    assert told("a2", 200) == {"a": ("a2", "chargeback", 230)}
    before = loop.fraud_cards
    loop.tick(230 * DAY - 1)
    assert loop.fraud_cards is before
    loop.tick(230 * DAY)
    assert loop.fraud_cards.empty


def test_a_withdrawn_or_overruled_label_takes_its_card_back(told):
    told(["a1", "b1"], 2, True, "investigator")
    told("a2", 3)
    assert told("b1", 4, False, "customer") == {"a": ("a2", "chargeback", 33)}
    assert told("a2", 5, None) == {"a": ("a1", "investigator", 32)}
    assert told("a1", 6, None, "investigator") == {}


def test_a_failed_challenge_lists_no_card_and_a_passed_one_clears_none(told):
    assert told("a1", 2, True, "authentication") == {}
    assert told("a1", 4, True, "investigator") == {"a": ("a1", "investigator", 34)}
    assert told("a1", 5, False, "authentication") == {"a": ("a1", "investigator", 34)}


def test_a_card_s_own_declines_renew_it_only_by_a_verdict_of_fraud(told, ledger):
    told("a1", 2)
    blocked = scored_rows(["a3", "a4"], 20, declined=True, card_id=["a"] * 2, rule=["fraud-cards"] * 2)
    ledger.scored.append(blocked, {}, 20 * DAY)
    assert told("a3", 21, False, "investigator") == {"a": ("a1", "chargeback", 32)}
    assert told("a4", 22, True, "investigator") == {"a": ("a4", "investigator", 52)}


def test_a_label_that_overtakes_its_payment_lists_the_card_when_that_comes(told, ledger):
    assert told("c1", 3) == {}
    ledger.scored.append(scored_rows(["c1"], 2, card_id=["c"]), {}, 3 * DAY)
    assert told("b1", 4, False) == {"c": ("c1", "chargeback", 33)}
