"""Reject inference: imputed labels for declined payments, which never get one by themselves.

A declined fraud is not charged back. Were it left at that, a challenger would forget what the champion
catches, and a breached merchant would look clean. So the probability at which a payment was declined stands
in for its label, and gives way to verdicts on like declines. The term comes from credit scoring.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints
from ...clock import DAY
from ...models.policy.reasons import Reason, Trait
from .delays import Delays

IMPUTED = "model"
"""The `source` of such a label."""
PRIOR_VERDICTS = 30
"""So many verdicts on a week's declines count as much as the model's own probabilities."""
_GOLDEN = (5**0.5 - 1) / 2


def impute_declines(
    weighed: pd.DataFrame, complaints: Delays, at: int, withdrawn: Collection[str] = ()
) -> pd.DataFrame:
    """Give each trusted decline without a label two rows, a fraud and a genuine one, which share its weight.

    Verdicts on declines take weight from these rows as their number grows: in each week, and apart for the
    audited and for those that were reviewed in any case.
    """
    trusted = _trusted(weighed, withdrawn)
    silent = trusted & weighed.label.isna().to_numpy()
    verdicts = (weighed.declined & weighed.reviewed & (weighed.source == "investigator")).to_numpy()
    counts = pd.DataFrame({"silent": silent * weighed.stands_for, "verdicts": verdicts & trusted})
    alike = counts.groupby([weighed.time // (7 * DAY), weighed.review_chance < 1]).transform("sum")
    witnesses = alike.verdicts + PRIOR_VERDICTS

    maturity = complaints.arrived(at - weighed.time.to_numpy())
    of_verdict = 1 + trusted * alike.silent / witnesses
    of_silence = weighed.stands_for * maturity * PRIOR_VERDICTS / witnesses
    labelled = weighed.assign(
        weight=weighed.weight.mask(verdicts, of_verdict),
        share=weighed.share.mask(verdicts, of_verdict * maturity),
    )
    imputed, whole = weighed[silent].assign(source=IMPUTED), of_silence[silent]
    fraud = whole * imputed.fraud_probability
    rows = pd.concat(
        [
            labelled[~silent],
            imputed.assign(is_fraud=True, weight=fraud, share=fraud),
            imputed.assign(is_fraud=False, weight=whole - fraud, share=whole - fraud),
        ]
    )
    return rows.sort_index(kind="stable").reset_index(drop=True)


def outcome_labels(
    facts: pd.DataFrame, owners: Ints, withdrawn: Collection[str] = ()
) -> tuple[Floats, Bools]:
    """The labels that an entity's days count, and which payments they count at all.

    A trusted decline without a label is a fraud by a draw at its probability, so that counts stay whole.
    Labels on its owner's other declines of the day outweigh the model, or its declines would go on
    confirming themselves. Any other decline without a label is left out.
    """
    labels = facts.label.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    declined, trusted = facts.declined.to_numpy(), _trusted(facts, withdrawn)
    silent = declined & np.isnan(labels)

    declines = facts[declined]
    alike = declines.label.groupby([owners[declined], declines.time // DAY])
    chance = (declines.fraud_probability + alike.transform("sum")) / (1 + alike.transform("count"))
    # From the payment's time, and so the same at every recount.
    drawn = (declines.time % DAY * _GOLDEN % 1 < chance).to_numpy()
    # A day counts as labelled by real labels alone.
    has_labels = np.isin(days := facts.time.to_numpy() // DAY, days[~np.isnan(labels)])
    labels[declined] = np.where((silent & has_labels)[declined], drawn, labels[declined])
    return labels, trusted | ~silent


def _trusted(facts: pd.DataFrame, withdrawn: Collection[str]) -> Bools:
    """The declines that were made on sound inputs, by a model that was not rolled back."""
    doubted = facts.reason.isin(Reason.having(Trait.FORCED)) | facts.model_version.isin(withdrawn)
    rows: Bools = (facts.declined & ~doubted).to_numpy()
    return rows
