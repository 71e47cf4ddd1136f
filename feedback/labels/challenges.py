"""What the result of a challenge says of its payment.

One that passed went through, and so is like any approval: its chargeback may still come. One that failed
never gets a chargeback, and may have been a customer who gave up. Bayes' rule tells how likely either is.
"""

from dataclasses import astuple

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats
from ...clock import DAY
from ...models.policy.policy import StepUp

AUTHENTICATION = "authentication"
"""The `source` of such a result."""


def may_have_stopped(facts: pd.DataFrame) -> Bools:
    """The payments without a label that failed a challenge, or had one whose result was not sent."""
    untold = facts.challenged & (facts.source != AUTHENTICATION)
    rows: Bools = (facts.label.isna() & ~facts.declined & (facts.failed | untold)).to_numpy()
    return rows


def chance_of_fraud(facts: pd.DataFrame, prior: Floats) -> Floats:
    """For each payment, were it among those that `may_have_stopped`."""
    abandonment, passing = _terms(facts)
    fraud, genuine = prior * (1 - passing), (1 - prior) * np.where(facts.failed, abandonment, 1)
    chance: Floats = np.divide(fraud, fraud + genuine, out=prior.astype(float), where=fraud + genuine > 0)
    return chance


def priors(facts: pd.DataFrame) -> Floats:
    """The model's probabilities. But a rule may know better, and shows so by how many fail its challenges."""
    own: Floats = facts.fraud_probability.to_numpy(np.float64, copy=True)
    by_rule = (facts.challenged & (facts.overruled_by != "")).to_numpy()
    if by_rule.any():
        rows = facts[by_rule]
        counts = pd.DataFrame({"failed": rows.failed * rows.stands_for, "all": rows.stands_for})
        alike = counts.groupby([rows.overruled_by, rows.time // (7 * DAY)]).transform("sum")
        abandonment, passing = _terms(rows)
        # The share that fails is fraud × (1 - passing) + (1 - fraud) × abandonment.
        excess, span = alike.failed / (alike["all"] + 1) - abandonment, 1 - passing - abandonment
        fraud = np.divide(excess.to_numpy(), span, out=np.zeros(len(rows)), where=span > 0)
        own[by_rule] = fraud.clip(own[by_rule], 1)
    return own


def _terms(facts: pd.DataFrame) -> tuple[Floats, Floats]:
    """Abandonment and fraud passing by each row's policy. The usual ones, if Dubio asked for no challenge."""
    places, spelled = pd.factorize(facts.step_up)
    terms = [StepUp(*map(float, one.split(","))) if one else StepUp() for one in (*spelled, "")]
    _, abandonment, passing = np.array([astuple(one) for one in terms], float)[places].T
    return abandonment, passing
