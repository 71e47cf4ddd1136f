import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from dubio.errors import InputError
from dubio.models.policy.policy import Costs, Policy
from dubio.offline.evaluation import evaluate
from tests.offline.outcomes import BY_ENTROPY, bits, outcomes_of, typical_outcomes

OUTCOMES = typical_outcomes()


def summarise(outcomes, policy=BY_ENTROPY, **options):
    return json.loads(json.dumps(evaluate(outcomes, policy, **options).summary(), allow_nan=False))


@pytest.fixture(scope="module")
def summary():
    return summarise(OUTCOMES, top_cards=5)


def test_headline_figures_agree_with_scikit_learn(summary):
    is_fraud, probability = OUTCOMES.is_fraud, OUTCOMES.probability
    wrong, uncertain = (probability > 0.5) != is_fraud, OUTCOMES.entropy > 0.4
    expected = {
        "rows": 1500,
        "frauds": is_fraud.sum(),
        "roc_auc": metrics.roc_auc_score(is_fraud, probability),
        "average_precision": metrics.average_precision_score(is_fraud, probability),
        "f1": metrics.f1_score(is_fraud, probability > 0.5),
        "review_rate": OUTCOMES.reviewed.mean(),
        "uacc": metrics.accuracy_score(wrong, uncertain),
        "usen": metrics.recall_score(wrong, uncertain),
        "uspe": metrics.recall_score(~wrong, ~uncertain),
        "upre": metrics.precision_score(wrong, uncertain),
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    assert summary["error_auc"]["entropy"] == pytest.approx(metrics.roc_auc_score(wrong, OUTCOMES.entropy))


def test_every_interval_holds_its_measure(summary):
    assert {"cost", "roc_auc", "usen", "card_precision", "recall_at_fpr_0.01"} <= summary["intervals"].keys()
    for name, (low, high) in summary["intervals"].items():
        assert low <= summary[name] <= high, name


def test_methods_keep_their_order_and_are_judged_by_their_own_entropy(summary):
    assert list(summary["methods"]) == ["single network", "EMCD"]
    matrix = summary["methods"]["single network"]["matrix"]
    assert matrix["tu"] + matrix["fu"] == (bits(OUTCOMES.probability**2) > 0.4).sum()


def test_the_review_rate_is_as_decided_while_the_trade_off_follows_entropy():
    outcomes = replace(
        outcomes_of([1, 0, 0, 0], [0.01, 0.01, 0.01, 0.4]),
        reviewed=np.array([True, False, False, True]),
        reasons=np.array(["unfamiliar", "certain", "certain", "uncertain"], dtype=object),
    )
    summary = summarise(outcomes, replace(BY_ENTROPY, threshold=0.45))
    (by_entropy,) = (row for row in summary["trade_off"] if row["threshold"] == 0.45)
    assert (summary["review_rate"], summary["routing"]["missed_fraud"]["count"]) == (0.5, 0)
    assert (by_entropy["reviewed"]["share"], by_entropy["missed_fraud"]["count"]) == (0.25, 1)
    assert summary["reasons"]["unfamiliar"] == {"rows": 1, "share": 0.25, "frauds": 1, "reviewed": 1}


def test_a_reviewed_payment_costs_what_its_action_does_unless_it_can_be_held():
    # The actions are not the likelier classes, so nothing but the decisions' own columns gives these figures.
    outcomes = replace(
        outcomes_of([1, 1, 1, 0, 0, 0, 0], [0.01] * 7),
        amounts=np.array([1000.0, 100, 300, 200, -50, 10, 10]),
        reviewed=np.array([1, 0, 0, 1, 0, 0, 0], dtype=bool),
        declined=np.array([0, 0, 1, 1, 1, 0, 0], dtype=bool),
    )
    summary = summarise(outcomes, Policy(0, "expected-loss", Costs(1, 20, 0.5, 2), budget=0.01))
    money = "lost_to_fraud", "lost_to_false_declines", "cost", "saved"
    assert [summary[key] for key in money] == [1020 + 120, 102 + 2, 1244, 1460 - 1244]
    assert [summary["if_held"][key] for key in money] == [120, 2, 122, 1460 - 122]
    assert summary["false_declines"] == {"count": 2, "share": 0.5, "amount": 200, "amount_share": 200 / 220}
    assert summary["if_held"]["false_declines"]["share"] == 0.25
    assert (summary["missed_fraud"]["count"], summary["routing"]["missed_fraud"]["count"]) == (2, 1)
    assert summary["policy"] == "expected-loss"
    assert summary["policy_description"] == "expected-loss within a 1% review budget"


def test_the_papers_measures_are_the_same_under_a_policy_of_money(summary):
    by_money = summarise(OUTCOMES, Policy(25, "expected-loss"), top_cards=5)
    for key in ("threshold", "matrix", "uacc", "usen", "uspe", "upre", "sweep", "methods"):
        assert by_money[key] == summary[key], key


def test_card_precision_is_the_mean_over_days():
    # One payment on each of three days, and two are fraud.
    assert summarise(outcomes_of([1, 0, 1], [0.9] * 3), top_cards=1)["card_precision"] == pytest.approx(2 / 3)


def test_without_cards_there_are_intervals_but_no_card_precision():
    summary = summarise(replace(OUTCOMES, cards=np.full(1500, None)))
    assert summary["card_precision"] is summary["intervals"]["card_precision"] is None
    assert summary["intervals"]["roc_auc"][0] < summary["roc_auc"]


def test_no_frauds_and_no_errors_give_nulls():
    summary = summarise(outcomes_of([0, 0, 0], [0, 0.01, 0.02]))
    for name in ("roc_auc", "average_precision", "precision", "recall", "f1", "usen", "upre"):
        assert summary[name] is summary["intervals"][name] is None, name
    assert (summary["uacc"], summary["review_rate"]) == (1, 0)


def test_card_precision_of_no_cards_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        evaluate(OUTCOMES, BY_ENTROPY, top_cards=0)
