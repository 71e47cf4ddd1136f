"""Outcomes to evaluate, without a model."""

import numpy as np
from scipy import special, stats

from dubio.clock import DAY
from dubio.models.policy.policy import Policy
from dubio.offline.evaluation import Outcomes

BY_ENTROPY = Policy(0.4, "entropy", budget=None)


def bits(probability):
    return stats.entropy([probability, 1 - probability], base=2)


def outcomes_of(is_fraud, probability):
    """Routed at 0.4 bits, over five days and fifty cards."""
    is_fraud, probability = np.array(is_fraud, dtype=bool), np.array(probability, dtype=float)
    rows, entropy = np.arange(len(is_fraud)), bits(probability)
    return Outcomes(
        is_fraud=is_fraud,
        amounts=np.full(len(rows), 25_000.0),
        times=np.linspace(0, 5 * DAY - 1, len(rows)).astype(np.int64),
        cards=(rows % 50).astype(str).astype(object),
        probability=probability,
        entropy=entropy,
        mutual_information=entropy / 10,
        reviewed=entropy > 0.4,
        declined=probability > 0.5,
        challenged=np.zeros(len(rows), bool),
        reasons=np.where(entropy > 0.4, "uncertain", "certain").astype(object),
        methods={"single network": probability**2, "EMCD": probability},
    )


def typical_outcomes():
    rng = np.random.default_rng(0)
    probability = special.expit(rng.normal(-4, 2.5, 1500))
    return outcomes_of(rng.random(1500) < probability, probability)
