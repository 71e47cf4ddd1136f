"""Suggesting rules for attacks among the simulator's payments."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.attacks import attack
from benchmarks.suggestions import trial
from dubio.clock import DAY
from dubio.demo.simulator import simulate
from dubio.errors import InputError
from dubio.feedback.rules.backtester import Backtester
from dubio.models.policy.policy import Policy
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.offline.rule_tests import as_ledger
from dubio.stream.decider import Decider
from tests.feedback.ledgers import label_rows, scored_rows

START = pd.Timestamp("2025-01-11 09:00Z")


@pytest.fixture(scope="module")
def payments():
    return simulate(cards=1000, days=16, seed=50)


def ledger_of(*frames):
    frame = pd.concat(frames).drop(columns=["is_fraud", "fraud_type"])
    return as_ledger(Period.read([frame], Reading()), None, DAY)


def test_a_rule_from_20_cases_stops_an_attack_that_the_model_misses_and_spares_genuine_payments(
    payments, bundle
):
    found = trial(payments, attack("one address", payments, START, 50), Decider(bundle, Policy()))
    assert found["model"] < 0.2
    assert found["stopped"] >= 0.9
    assert found["genuine"] < 0.001
    assert "203.0.113.7" not in found["rule"]


@pytest.mark.parametrize("kind", ["rotating addresses", "slow pattern"])
def test_an_attack_without_one_source_is_stopped_too(payments, kind):
    found = trial(payments, attack(kind, payments, START, 50))
    assert found["stopped"] >= 0.9
    assert found["genuine"] < 0.001


def test_a_few_unrelated_cases_and_an_attack_long_under_way_do_not_mislead(payments):
    attacked, earlier = attack("one address", payments, START, 50), payments[payments.timestamp < START]
    with ledger_of(earlier, attacked) as ledger:
        backtester = Backtester(ledger)
        ledger.labels.append(
            label_rows([*attacked.transaction_id[-17:], *earlier.transaction_id[-3:]], ledger.now / DAY),
            {},
            ledger.now,
        )
        found = backtester.suggest()
    assert (found.cases, found.covered, found.rule.mode) == (20, 17, "shadow")
    assert 270 <= found.backtest.hit.payments <= 315


def test_cases_with_nothing_in_common_get_no_rule(payments):
    with ledger_of(payments) as ledger:
        backtester, ids = Backtester(ledger), payments.transaction_id[-5000::250].tolist()
        assert "No short rule" in backtester.suggest(ids).why_none
        assert "takes 5 cases" in backtester.suggest(ids[:2]).why_none
        with pytest.raises(InputError, match='no payment "t-x"'):
            backtester.suggest([*ids, "t-x"])


def test_a_surge_is_far_more_reviews_than_usual_and_audits_make_none(ledger):
    ledger.scored.append(
        scored_rows(range(500), np.linspace(1, 8, 500), reviewed=True, chance=1), {}, 8 * DAY
    )
    ledger.scored.append(
        scored_rows(range(500, 600), np.full(100, 8), reviewed=True, chance=0.1), {}, 8 * DAY
    )
    assert Backtester(ledger).surge() is None

    ledger.scored.append(scored_rows(range(600, 630), np.full(30, 8), reviewed=True, chance=1), {}, 8 * DAY)
    ledger.labels.append(label_rows(600, 8, False, "investigator"), {}, 8 * DAY)
    surge = Backtester(ledger).surge()
    assert (surge.reviews, round(surge.usual)) == (33, 3)
    assert sorted(map(int, surge.ids)) == [497, 498, 499, *range(601, 630)]
