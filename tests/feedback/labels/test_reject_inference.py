"""What retraining, the gate and the merchant features make of declines that no label follows."""

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.feedback.labels.estimates import Status
from dubio.feedback.labels.weights import training_set
from dubio.feedback.retraining.comparison import Comparison, shortfall_of
from dubio.feedback.updaters.outcomes import OutcomeUpdater
from dubio.models.ensemble.uncertainty import Prediction
from dubio.models.policy.policy import Policy
from dubio.stream.profiles.outcome_tables import BUCKET
from dubio.stream.profiles.profile import State
from dubio.stream.state.stores import MemoryStore
from tests.feedback.ledgers import label_rows, scored_rows


def add(ledger, name, count, probability=0.9, declined=True, version="v", reason=None, columns=None, **more):
    """Payments of day 10, at a merchant of this name."""
    ids = [f"{name}-{ledger.scored.mark.entries + n}" for n in range(count)]
    columns = {"fraud_probability": probability, "model_version": version, "merchant_id": name} | (
        columns or {}
    )
    columns |= {"reason": reason} if reason else {}
    days = np.random.default_rng(0).uniform(10, 11, count)
    rows = scored_rows(ids, days, declined=declined, **{k: [v] * count for k, v in columns.items()}, **more)
    ledger.scored.append(rows, {}, 100 * DAY)
    return ids


@pytest.fixture
def ledger(ledger):
    """With 40 frauds that went through, and were charged back within days."""
    ids = add(ledger, "missed", 40, probability=0.01, declined=False)
    ledger.labels.append(label_rows(ids, np.linspace(12, 14, 40)), {}, 0)
    return ledger


def lessons(ledger, bundle):
    return training_set(ledger, ledger.snapshot(), bundle.contract, impute=True, withdrawn={"bad"})[0]


def test_a_silent_decline_is_learned_at_its_probability_unless_it_was_made_blindly(ledger, bundle):
    add(ledger, "caught", 100)
    add(ledger, "by a model that was rolled back", 100, version="bad")
    add(ledger, "on a forced review", 100, reason="unfamiliar")
    ids = add(ledger, "on a broken feed", 100, reason="degraded")
    ledger.labels.append(label_rows(ids[:50], 12), {}, 0)
    weights = lessons(ledger, bundle).groupby(["merchant_id", "is_fraud"]).weight.sum().to_dict()
    assert weights == pytest.approx({("caught", True): 90, ("caught", False): 10, ("missed", True): 40}, 0.01)


def test_audits_outweigh_a_model_that_declines_wrongly(ledger, bundle):
    add(ledger, "wronged", 2700, chance=0.1)
    audited = add(ledger, "wronged", 300, reviewed=True, chance=0.1)
    ledger.labels.append(label_rows(audited, 11, False, "investigator"), {}, 0)
    rows = lessons(ledger, bundle).query("declined")
    assert rows.weight.sum() == pytest.approx(3000, rel=0.01)
    assert np.average(rows.is_fraud, weights=rows.weight) < 0.1


def test_a_challenger_that_forgets_what_the_champion_declines_loses(ledger, bundle):
    add(ledger, "caught", 100)
    add(ledger, "genuine", 3000, probability=0.01, declined=False)
    rows = lessons(ledger, bundle)
    champion, challenger = (
        Prediction(np.where(rows.merchant_id == known, 0.9, 0.01), *np.zeros((2, len(rows))))
        for known in ("caught", "missed")
    )
    scores = Comparison.of(rows, np.full(len(rows), None), Policy()).scores(champion, challenger)
    assert (shortfall_of(scores), scores.frauds) == ("it ranks no better", 40)


def test_a_merchant_does_not_look_clean_because_its_frauds_were_declined(ledger, bundle):
    add(ledger, "breached", 200)
    add(ledger, "doubtful", 200, probability=0.2)
    add(ledger, "cleared", 180)
    ledger.labels.append(label_rows(add(ledger, "cleared", 20), 11, False, "investigator"), {}, 0)
    add(ledger, "unknown", 5, declined=False)
    add(ledger, "unknown", 200, version="bad")
    OutcomeUpdater(ledger, MemoryStore(state := State()), bundle.contract).refresh(20 * DAY, {"bad"})
    (_, *breached), (_, *doubtful), (_, *cleared), (_, *unknown) = (
        np.frombuffer(state["merchant"][name], BUCKET).item()
        for name in ("breached", "doubtful", "cleared", "unknown")
    )
    assert [*breached, *doubtful, *cleared] == pytest.approx([200, 180, 200, 40, 200, 8], abs=12)
    assert unknown == [5, 0]


def by_rule(name, action="decline", reason="certain"):
    """The columns of a payment that the policy would have approved."""
    return {
        "rule": name,
        "action": action,
        "reason": "rule",
        "policy_action": "approve",
        "policy_reason": reason,
    }


CHALLENGED = {
    "action": "challenge",
    "policy_version": "expected-loss>3 costs=1,15,0.1,5 challenge=0.2,0.2,0.4",
}


def declined_by_rule(ledger, rule, merchant, silent, frauds=0, genuine=0, **more):
    columns = by_rule(rule, **more)
    add(ledger, merchant, silent, 0.01, chance=0.1, columns=columns)
    for count, is_fraud in ((frauds, True), (genuine, False)):
        if count:
            ids = add(ledger, merchant, count, 0.01, reviewed=True, chance=0.1, columns=columns)
            ledger.labels.append(label_rows(ids, 11, is_fraud, "investigator"), {}, 0)


def weights_of(ledger, bundle):
    weights = lessons(ledger, bundle).groupby(["merchant_id", "is_fraud"]).weight.sum()
    return weights.drop("missed").to_dict()


def test_a_decline_that_only_a_rule_made_is_learned_by_that_rule_s_audits(ledger, bundle):
    declined_by_rule(ledger, "sharp", "attack", 90, frauds=9, genuine=1, reason="unfamiliar")
    declined_by_rule(ledger, "blunt", "wronged", 90, genuine=10)
    declined_by_rule(ledger, "unaudited", "unknown", 90)
    declined_by_rule(ledger, "sharp-too", "broken", 90, frauds=10, reason="incomplete")
    # Each of 10 verdicts weighs 1 + 90/40, which leaves the silent 90 × 30/40.
    sharp = (9 + (9 + 0.01) / 11) / 11
    assert weights_of(ledger, bundle) == pytest.approx(
        {
            ("attack", True): 9 * 3.25 + 67.5 * sharp,
            ("attack", False): 3.25 + 67.5 * (1 - sharp),
            ("wronged", True): 67.5 * 0.01 / 121,
            ("wronged", False): 100,
        },
        0.01,
    )


def test_a_rule_s_declines_do_not_become_the_frauds_that_it_counts(ledger, bundle):
    declined_by_rule(ledger, "known-frauds", "breached", 180, frauds=20)
    declined_by_rule(ledger, "known-frauds", "innocent", 200)
    add(ledger, "innocent", 5, declined=False)
    OutcomeUpdater(ledger, MemoryStore(state := State()), bundle.contract).refresh(20 * DAY)
    (_, *breached), (_, *innocent) = (
        np.frombuffer(state["merchant"][name], BUCKET).item() for name in ("breached", "innocent")
    )
    assert breached == pytest.approx([200, 20 + 180 * 20 / 21], abs=6)
    assert innocent == [5, 0]


def test_precision_and_recall_stay_the_model_s_beside_a_rule(ledger):
    for count, is_fraud in ((30, True), (10, False)):
        ids = add(ledger, "caught", count, reviewed=True, chance=1)
        ledger.labels.append(label_rows(ids, 11, is_fraud, "investigator"), {}, 0)
    declined_by_rule(ledger, "blunt", "shop", 90, frauds=3, genuine=7)
    add(ledger, "genuine", 820, 0.01, declined=False)
    found = Status.of(ledger, ledger.snapshot(), 100 * DAY).estimates
    # 40 frauds went through, the model declined 30, and the rule's 3 audits stand for 30.
    assert (found.precision, found.recall, found.fraud_rate) == pytest.approx((0.75, 0.3, 0.1), 0.01)


def challenged(ledger, merchant, count, failed, probability=0.25, columns=None):
    ids = add(ledger, merchant, count, probability, declined=False, columns=CHALLENGED | (columns or {}))
    if failed is not None:
        ledger.labels.append(label_rows(ids, 11, failed, "authentication"), {}, 0)
    return ids


def test_a_challenge_s_result_is_weighed_by_bayes_rule_and_gives_way_to_a_chargeback(ledger, bundle):
    challenged(ledger, "failed", 100, True)
    challenged(ledger, "untold", 60, None)
    passed = challenged(ledger, "passed", 100, False)
    ledger.labels.append(label_rows(passed[:10], 13), {}, 0)
    ledger.labels.append(label_rows(passed[:5], 14, False, "authentication"), {}, 0)
    # Frauds that are stopped: 0.25 × 0.6. Customers who give up: 0.75 × 0.2. All customers: 0.75.
    assert weights_of(ledger, bundle) == pytest.approx(
        {
            ("failed", True): 50,
            ("failed", False): 50,
            ("untold", True): 10,
            ("untold", False): 50,
            ("passed", True): 10,
            ("passed", False): 90,
        },
        0.01,
    )
    found = Status.of(ledger, ledger.snapshot(), 100 * DAY)
    assert (found.estimates.payments, found.estimates.reported_frauds) == (300, 50)
    assert found.estimates.fraud_rate == pytest.approx(110 / 300, 0.01)


def test_a_rule_s_challenges_are_learned_by_how_many_fail_them(ledger, bundle):
    for rule, failed in (("attack", 500), ("harmless", 200)):  # three quarters are frauds, and none
        challenged(ledger, rule, failed, True, 0.001, by_rule(rule, "challenge"))
        challenged(ledger, rule, 1000 - failed, False, 0.001, by_rule(rule, "challenge"))
    weights = weights_of(ledger, bundle)
    assert weights["attack", True] == pytest.approx(750 * 0.6, 0.01)
    assert weights["harmless", True] < 1


def test_results_of_challenges_do_not_make_complaints_look_quick(ledger, bundle):
    challenged(ledger, "failed", 500, True)
    complaints = training_set(ledger, ledger.snapshot(), bundle.contract)[2]
    assert complaints.quantile(0.5) / DAY == pytest.approx(2.5, abs=0.3)
