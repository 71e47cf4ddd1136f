import numpy as np
import pytest
from scipy.stats import entropy

from dubio.models.ensemble.uncertainty import Prediction
from dubio.models.policy.budget import within_budget
from dubio.models.policy.policy import Audit, Policy
from dubio.models.policy.traffic import Traffic, drift


def traffic(seed, rows=50_000, forced=0.001):
    rng = np.random.default_rng(seed)
    fraud = rng.beta(0.1, 3, rows)
    bits = entropy([fraud, 1 - fraud], base=2)
    return Traffic(
        fraud, bits, bits * rng.random(rows) / 5, rng.lognormal(4, 1, rows), rng.random(rows) < forced
    )


def picked(audit, ids, declined, version):
    return audit.draws(ids, version) < audit.chances(declined)


def reviewed(policy, traffic):
    ids, declined = np.arange(len(traffic)).astype(str), policy.declines(traffic.prediction, traffic.amounts)
    return (
        traffic.forced
        | policy.reviews(traffic.prediction, traffic.amounts)
        | picked(policy.audit, ids, declined, "v")
    )


def test_entropy_and_mutual_information_review_above_the_threshold_and_take_the_likelier_class():
    prediction = Prediction(np.array([0.01, 0.3, 0.6]), np.array([0.4, 0.88, 0.97]), np.array([0.2, 0.3, 0]))
    amounts = np.ones(3)
    assert Policy().reviews(prediction, amounts).tolist() == [False, True, True]
    assert Policy(0.1, "mutual-information").reviews(prediction, amounts).tolist() == [True, True, False]
    assert Policy().declines(prediction, amounts).tolist() == [False, False, True]


def test_expected_loss_weighs_the_amount():
    # Approving risks 152.25, 3.75 and 2.25; declining 89.25, 5.1 and 4.25.
    prediction, amounts = Prediction(np.full(3, 0.15), np.zeros(3), np.zeros(3)), np.array([1000, 10, -500])
    policy = Policy(10, "expected-loss")
    assert policy.doubt(prediction, amounts) == pytest.approx([89.25, 3.75, 2.25])
    assert (
        policy.declines(prediction, amounts).tolist()
        == policy.reviews(prediction, amounts).tolist()
        == [True, False, False]
    )


def test_audits_take_their_shares_and_depend_only_on_id_and_key():
    ids, declined = np.arange(100_000).astype(str), np.arange(100_000) % 2 == 0
    picks = picked(Audit(0.01, 0.2), ids, declined, "v1")
    assert (picks[~declined].mean(), picks[declined].mean()) == pytest.approx((0.01, 0.2), rel=0.1)
    assert (picked(Audit(0.01, 0.2, "v1"), ids[::-1], declined[::-1], "v2")[::-1] == picks).all()
    assert picked(Audit(0.01, 0.2, "secret"), ids, declined, "v1")[picks].mean() < 0.3


@pytest.mark.parametrize("name", ["entropy", "mutual-information", "expected-loss"])
def test_a_budget_holds_on_other_traffic_with_audits_and_forced_reviews_included(name):
    policy = within_budget(Policy(0, name, audit=Audit(0.01, 0.5), budget=0.02), traffic(0))
    assert reviewed(policy, traffic(1)).mean() == pytest.approx(0.02, rel=0.1)
    assert 0 < policy.audit.approvals < 0.01


def test_under_a_budget_a_threshold_is_a_floor():
    assert within_budget(Policy(0.9, budget=0.5), traffic(0)).threshold == 0.9


def test_drift_is_near_zero_for_like_scores_and_large_for_shifted_ones():
    usual, like = traffic(0).probability, traffic(1).probability
    assert drift(usual, like) < 0.01
    assert drift(usual, np.sqrt(like)) > 0.25
