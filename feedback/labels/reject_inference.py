"""Reject inference: imputed labels for declined payments, which never get one by themselves.

A declined fraud is not charged back. Were it left at that, a challenger would forget what the champion
catches, and a breached merchant would look clean. So the probability at which a payment was declined stands
in for its label, and gives way to verdicts on like declines. The term comes from credit scoring.

A decline that only a rule made has a low probability just because the model missed it, so there the audits
of that rule stand in.
"""

from collections.abc import Collection

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints
from ...clock import DAY
from ...models.policy.reasons import Reason, Trait
from .challenges import chance_of_fraud, may_have_stopped
from .delays import Delays

IMPUTED = "model"
"""The `source` of such a label."""
PRIOR_VERDICTS = 30
"""So many verdicts on a week's declines count as much as the imputed probabilities."""
_GOLDEN = (5**0.5 - 1) / 2


def impute_declines(
    weighed: pd.DataFrame, complaints: Delays, at: int, withdrawn: Collection[str] = ()
) -> pd.DataFrame:
    """Give each trusted decline without a label two rows, a fraud and a genuine one, which share its weight.

    Verdicts on declines take weight from these rows as their number grows: in each week, and apart for the
    audited, for those that were reviewed in any case, and for each rule's.
    """
    is_sound, by_rule = _is_sound(weighed, withdrawn), (weighed.overruled_by != "").to_numpy()
    probability, audits = _by_audits(weighed)
    trusted = weighed.declined.to_numpy() & np.where(by_rule, audits > 0, is_sound)
    silent = trusted & weighed.label.isna().to_numpy()
    verdicts = (weighed.declined & weighed.reviewed & (weighed.source == "investigator")).to_numpy()
    counts = pd.DataFrame({"silent": silent * weighed.stands_for, "verdicts": verdicts & trusted})
    groups = [weighed.time // (7 * DAY), weighed.review_chance < 1, weighed.overruled_by]
    alike = counts.groupby(groups).transform("sum")
    witnesses = alike.verdicts + PRIOR_VERDICTS

    maturity = complaints.arrived(at - weighed.time.to_numpy())
    of_verdict = 1 + trusted * alike.silent / witnesses
    of_silence = weighed.stands_for * maturity * PRIOR_VERDICTS / witnesses
    labelled = weighed.assign(
        weight=weighed.weight.mask(verdicts, of_verdict),
        share=weighed.share.mask(verdicts, of_verdict * maturity),
    )
    imputed, whole = weighed[silent].assign(source=IMPUTED), of_silence[silent]
    fraud, blind = whole * probability[silent], may_have_stopped(weighed) & ~is_sound & ~by_rule
    rows = pd.concat(
        [
            impute_challenges(labelled[~silent & ~blind]),
            imputed.assign(is_fraud=True, weight=fraud, share=fraud),
            imputed.assign(is_fraud=False, weight=whole - fraud, share=whole - fraud),
        ]
    )
    return rows.sort_index(kind="stable").reset_index(drop=True)


def impute_challenges(weighed: pd.DataFrame) -> pd.DataFrame:
    """Give each payment that a challenge may have stopped a second row, with the contrary label."""
    if not (stopped := may_have_stopped(weighed)).any():
        return weighed
    rows = weighed.assign(source=weighed.source.mask(stopped, IMPUTED))
    first = rows[stopped]
    second = first.assign(is_fraud=~first.is_fraud, weight=first.contrary, share=first.contrary, stands_for=0)
    return pd.concat([rows, second])


def outcome_labels(
    facts: pd.DataFrame, owners: Ints, withdrawn: Collection[str] = ()
) -> tuple[Floats, Bools]:
    """The labels that an entity's days count, and which payments they count at all.

    A trusted decline without a label is a fraud by a draw at its probability, so that counts stay whole.
    Labels on its owner's other declines of the day outweigh the model, or its declines would go on
    confirming themselves. A rule's decline is trusted only by such a label on one of the same rule's, for a
    rule may read these very counts. Any other decline without a label is left out.
    """
    labels = facts.label.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    declined, challenged = facts.declined.to_numpy(), may_have_stopped(facts)
    silent, trusted = (declined & np.isnan(labels)) | challenged, _is_sound(facts, withdrawn)

    chance, declines = facts.fraud_probability.to_numpy(np.float64, copy=True), facts[declined]
    alike = declines.label.groupby([owners[declined], declines.time // DAY, declines.overruled_by])
    told = alike.transform("count").to_numpy()
    chance[declined] = (chance[declined] + alike.transform("sum")) / (1 + told)
    chance[challenged] = chance_of_fraud(facts[challenged], chance[challenged])
    trusted[declined] = np.where(declines.overruled_by != "", told > 0, trusted[declined])
    # From the payment's time, and so the same at every recount.
    drawn = facts.time.to_numpy() % DAY * _GOLDEN % 1 < chance
    # A day counts as labelled by real labels alone.
    has_labels = np.isin(days := facts.time.to_numpy() // DAY, days[~np.isnan(labels)])
    return np.where(silent & has_labels, drawn, labels), trusted | ~silent


def chance_if_declined(facts: pd.DataFrame) -> Floats:
    """For each decline, the share of its amount that is expected to be fraud; NaN where nothing tells.

    It starts as the model's probability, and gives way to the verdicts on like declines, each weighed by its
    amount: first to all of those, and then to its own week's. Other payments keep their probability.
    """
    chance, declined = facts.fraud_probability.to_numpy(np.float64, copy=True), facts.declined.to_numpy()
    rows = facts[declined]
    is_judged, by_rule = rows.reviewed & rows.label.notna(), rows.overruled_by != ""
    told = pd.DataFrame({"verdicts": 1, "amount": rows.amount, "fraud": rows.amount * rows.label})
    told, kinds = told.where(is_judged, 0), [rows.overruled_by, rows.review_chance < 1]
    ever, weekly = (told.groupby(by).transform("sum") for by in (kinds, [*kinds, rows.time // (7 * DAY)]))
    prior, blended = np.where(by_rule, 1, PRIOR_VERDICTS), rows.fraud_probability
    for alike in (ever, weekly):
        found = (alike.fraud / alike.amount).fillna(0)
        blended = (prior * blended + alike.verdicts * found) / (prior + alike.verdicts)
    chance[declined] = blended.where((ever.verdicts > 0) | (~by_rule & _is_sound(rows, ())))
    return chance


def _by_audits(facts: pd.DataFrame) -> tuple[Floats, Floats]:
    """Each row's probability of fraud and, for a decline that only a rule made, the audits behind that.

    The model counts as one audit among all the rule's, and all of those as one among the week's.
    """
    probability, audits = facts.fraud_probability.to_numpy(np.float64, copy=True), np.zeros(len(facts))
    ruled = (facts.declined & (facts.overruled_by != "")).to_numpy()
    rows = facts[ruled]
    verdicts = rows.label.where(rows.reviewed)
    ever, weekly = (
        verdicts.groupby(rows.overruled_by),
        verdicts.groupby([rows.overruled_by, rows.time // (7 * DAY)]),
    )
    for alike in (ever, weekly):
        probability[ruled] = (probability[ruled] + alike.transform("sum")) / (1 + alike.transform("count"))
    audits[ruled] = ever.transform("count")
    return probability, audits


def _is_sound(facts: pd.DataFrame, withdrawn: Collection[str]) -> Bools:
    """The payments that were scored on sound inputs, by a model that was not rolled back."""
    doubted = facts.reason.isin(Reason.having(Trait.FORCED)) | facts.model_version.isin(withdrawn)
    rows: Bools = ~doubted.to_numpy()
    return rows
