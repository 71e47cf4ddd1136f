"""What retraining, the gate and the merchant features make of declines that no label follows."""

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.feedback.labels.weights import training_set
from dubio.feedback.retraining.comparison import Comparison, shortfall_of
from dubio.feedback.updaters.outcomes import OutcomeUpdater
from dubio.models.ensemble.uncertainty import Prediction
from dubio.models.policy.policy import Policy
from dubio.stream.profiles.outcome_tables import BUCKET
from dubio.stream.profiles.profile import State
from dubio.stream.state.stores import MemoryStore
from tests.feedback.ledgers import label_rows, scored_rows


def add(ledger, name, count, probability=0.9, declined=True, version="v", reason=None, **more):
    """Payments of day 10, at a merchant of this name."""
    ids = [f"{name}-{ledger.scored.mark.entries + n}" for n in range(count)]
    columns = {"fraud_probability": probability, "model_version": version, "merchant_id": name}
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
