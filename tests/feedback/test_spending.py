from dataclasses import replace

import numpy as np
import pytest

from dubio.feedback.spending import Spending
from dubio.models.budget import within_budget
from dubio.models.policy import Policy
from dubio.models.traffic import Traffic
from tests.feedback.ledgers import scored_rows

BUDGET, BATCH = 0.05, 500


def reviews_by_batch(ledger, bundle, broken):
    """Of 60 batches with evenly spread entropies, where the 11th has so many incomplete rows."""
    bits, rng = np.linspace(0, 1, BATCH), np.random.default_rng(0)
    bundle = replace(bundle, usual=Traffic(bits / 2, bits, bits, bits, bits < 0))
    spending = Spending(Policy(0, budget=BUDGET), ledger)
    for batch in range(60):
        policy, bits = within_budget(spending.policy_for(bundle), bundle.usual), rng.permutation(bits)
        forced = np.arange(BATCH) < broken * (batch == 10)
        reviewed = forced | (bits > policy.threshold)
        scores = dict.fromkeys(["fraud_probability", "entropy", "mutual_information"], bits)
        reasons = np.select([forced, reviewed], ["incomplete", "uncertain"], "certain")
        own = {"reason": reasons, "model_version": [bundle.version] * BATCH}
        ledger.scored.append(scored_rows(range(BATCH), 0, reviewed=reviewed, **own, **scores), {}, now=0)
        yield reviewed.sum()


def test_a_burst_of_forced_reviews_is_made_up_for_while_the_most_doubtful_are_still_reviewed(ledger, bundle):
    reviews = np.array(list(reviews_by_batch(ledger, bundle, broken=300)))
    assert reviews[:10] == pytest.approx(BUDGET * BATCH, abs=1)
    assert BUDGET * BATCH / 3 - 1 <= reviews.min() < BUDGET * BATCH / 2
    assert reviews.mean() == pytest.approx(BUDGET * BATCH, rel=0.02)
