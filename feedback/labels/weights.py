"""Inverse-propensity weights for the ledger's payments, which correct for selective and delayed labels."""

import logging
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from ...models.bundle import Contract
from ...models.data.normalisation import currency_code
from ...models.policy.reasons import Reason, Trait
from ...stream.codecs.scored import input_columns
from ..ledger.feature_gaps import described, feature_gaps, in_any
from ..ledger.ledger import ENOUGH_FOR_DELAYS, Ledger, Snapshot
from ..ledger.rederivation import inputs_of
from .challenges import AUTHENTICATION, chance_of_fraud, may_have_stopped, priors
from .delays import Delays
from .reject_inference import impute_declines

MOST_ROWS = 1_000_000
MOST_CELLS = 60_000_000
"""Of a training set's inputs, which bounds the memory of a retraining."""

_log = logging.getLogger(__name__)


def evidence(
    ledger: Ledger, snapshot: Snapshot, since: int = 0, most: int = MOST_ROWS
) -> tuple[pd.DataFrame, Delays]:
    """The ledger's facts with their weights, and the distribution of complaint delays behind those."""
    complaints = complaint_delays(ledger.delays(snapshot, most=ENOUGH_FOR_DELAYS))
    return weigh(ledger.facts(snapshot, since, most), complaints, snapshot.at), complaints


def training_set(
    ledger: Ledger,
    snapshot: Snapshot,
    contract: Contract,
    *,
    impute: bool = False,
    withdrawn: Collection[str] = (),
) -> tuple[pd.DataFrame, pa.Table, Delays]:
    """The weighed facts that a model of this contract can learn from, their inputs, and the delays.

    `impute` adds the declines that have no label, but for those of the `withdrawn` versions.
    Frauds and reviews are never sampled, so if there are very many, it covers only the latest days.
    Rows that predate one of its features are left out, for their nulls say nothing of the payment.
    """
    columns = input_columns(contract)
    most = min(MOST_ROWS, MOST_CELLS // len(columns))
    rows, complaints = evidence(ledger, snapshot, ledger.start_of_notable(snapshot, 2 * most), most)
    if impute:
        rows = impute_declines(rows, complaints, snapshot.at, withdrawn)
    others = [code for code in rows.currency.dropna().unique() if currency_code(code) != contract.currency]
    foreign = rows.currency.isin(others) & bool(contract.currency)
    rows = rows[(rows.weight > 0) & ~rows.reason.isin(Reason.having(Trait.UNFIT_TO_TRAIN)) & ~foreign]
    inputs = inputs_of(ledger, rows.entry.to_numpy(), contract)
    rows = rows[rows.entry.isin(inputs["entry"].to_numpy())]  # retention may just have taken some
    if gaps := feature_gaps(ledger, inputs):
        early = in_any(list(gaps.values()), len(inputs))
        _log.warning(
            "Not learning from %d of %d rows, which predate %s. `dubio backfill` can add features to them.",
            early.sum(),
            len(early),
            described(gaps),
        )
        rows, inputs = rows[~early], inputs.filter(~early)
    return rows, inputs, complaints


def complaint_delays(delays: pd.DataFrame) -> Delays:
    """How long a fraud takes to be reported from outside, by whichever source is first."""
    is_complaint = delays.is_fraud & ~delays.source.isin(["investigator", AUTHENTICATION])
    first = delays[is_complaint].drop_duplicates("transaction_id")
    return Delays.fit(first.delay.to_numpy(), first.age.to_numpy())


def weigh(facts: pd.DataFrame, complaints: Delays, at: int) -> pd.DataFrame:
    """Add `is_fraud` and two weights.

    By `weight`, the odds of fraud are true among payments alike in age and route, as training needs. By
    `share`, the routes are in their true proportions too, as any measurement needs. A payment that a
    challenge may have stopped is weighed by the chance that `is_fraud` is right, and `contrary` is the rest.
    """
    # By now, this share of the frauds among the payments that went through has been reported.
    maturity = complaints.arrived(at - facts.time.to_numpy())
    investigated = (facts.source == "investigator").to_numpy()
    # A declined payment never tells. The reviewed ones that got a verdict speak for all.
    asked = (facts.declined & facts.reviewed).to_numpy() & (investigated | facts.label.isna())
    answered = investigated[asked].mean() if asked.any() else 1
    chance = np.where(asked & investigated, facts.review_chance * answered, 1)

    silence = np.where(facts.declined, 0, maturity)
    presumed = facts.presumed & complaints.is_known  # a history's word for silence
    weight = facts.stands_for * np.select([facts.label.isna(), presumed], [silence, maturity], 1 / chance)
    # Verdicts come at once and complaints slowly: left so, the young rows would all be reviewed ones.
    share = weight * np.where(investigated, maturity, 1)
    if not complaints.is_known:  # as with a history's word, a challenge's result is all there is to go by
        weight = weight.mask((facts.source == AUTHENTICATION) & ~facts.declined, facts.stands_for)

    stopped = may_have_stopped(facts)
    is_fraud, fraud = (facts.label == 1) | (stopped & facts.failed), chance_of_fraud(facts, priors(facts))
    right = np.where(stopped, np.where(is_fraud, fraud, 1 - fraud), 1)
    return facts.assign(
        is_fraud=is_fraud, weight=weight * right, share=share * right, contrary=share * (1 - right)
    )
