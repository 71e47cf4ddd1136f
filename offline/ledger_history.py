"""A deployment's ledger as a history, to train a model anew from all that was sent."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from .. import clock
from ..arrays import Bools, Floats, Ints
from ..errors import InputError
from ..feedback.labels.challenges import may_have_stopped
from ..feedback.labels.weights import complaint_delays
from ..feedback.ledger.feature_gaps import described, feature_gaps, in_any
from ..feedback.ledger.ledger import Ledger, texts
from ..feedback.retraining.registry import Registry
from ..infra.settings import Settings
from ..models.bundle import Contract
from ..models.data.features import Schema
from ..models.data.normalisation import fold
from ..models.policy.reasons import Reason, Trait
from ..stream.batches import Transactions
from ..stream.codecs.scored import FEATURE, input_columns, read_inputs
from ..stream.redaction.tokens import TOKEN, Tokens
from .history import History
from .ledger_columns import ledger_columns
from .options import Reading
from .period import Period
from .reading import parse_bound
from .spelling import names

MATURE = 0.75
"""Silence counts as genuine at the age by which this share of all complaints has come."""
LABELLED_DAY = 0.9
"""A day with this share of its payments labelled, as in a backfill, need not wait for complaints."""
LEAST_COVERAGE = 0.25
"""Of the labelled rows. A feature that fewer have would cost the others, and so must be asked for."""

_ORIGINALS = pa.schema({"original_amount": pa.float64(), "original_currency": pa.string()})

_log = logging.getLogger(__name__)


def champion_contract(settings: Settings) -> Contract | None:
    registry = Registry(settings.registry)
    champion = registry.read().champion
    return registry.load(champion).contract if champion else None


def read_ledger(
    ledger: Ledger,
    reading: Reading,
    champion: Contract | None,
    label_delay: int,
    entities: Sequence[str] = (),
) -> Period:
    """Each sound payment once, with the champion's features and those that were kept beside them."""
    with ledger.held():
        facts = _sound_facts(ledger)
        facts = facts.assign(target=_labels(facts, ledger, label_delay))
        facts = facts.loc[: facts.target.last_valid_index()]
        contract, left_out = ledger_columns(ledger, reading, champion)
        table = ledger.rows(facts.entry.to_numpy(), pa.unify_schemas([input_columns(contract), _ORIGINALS]))
        facts = facts[facts.entry.isin(table["entry"].to_numpy())]  # retention may just have taken some
        gaps = feature_gaps(ledger, table)

    since, until = (
        None if bound in (None, "") else parse_bound(str(bound), contract.roles, reading)
        for bound in (reading.since, reading.until)
    )
    times, labels = facts.time.to_numpy(), facts.target.to_numpy()
    learned = ~np.isnan(labels) & (times >= (since or 0)) & (times < (until or clock.LATEST))
    asked = [
        *names(reading.include),
        *names(reading.categorical),
        *"+".join(names(tuple(entities))).split("+"),
    ]
    too_new = _too_new(table, gaps, learned, [*asked, *(champion.schema.names if champion else ())])
    kinds = contract.schema.numeric, contract.schema.categorical
    numeric, categorical = (tuple(name for name in kind if name not in too_new) for kind in kinds)
    contract = replace(contract, schema=Schema(numeric, categorical))
    gaps = {name: rows & learned for name, rows in gaps.items() if name not in too_new}

    history = _history(facts, table, contract, Tokens(reading))
    period = Period.of(replace(history, left_out=left_out | too_new), since, until)
    return _without_gaps(period, {name: rows for name, rows in gaps.items() if rows.any()}, learned)


def _sound_facts(ledger: Ledger) -> pd.DataFrame:
    """With all labels that have arrived: a backfill's may be dated after its last payment."""
    facts = ledger.facts(ledger.snapshot(clock.LATEST)) if ledger.scored.mark.entries else None
    if facts is None or facts.empty:
        raise InputError(
            f"The ledger in {ledger.folder} holds no payments. Send some with `dubio backfill` while "
            "`dubio score` and `dubio feedback` run, or check --home and --prefix."
        )
    unfit = facts.reason.isin(Reason.having(Trait.UNFIT_TO_TRAIN)) | (facts.time > clock.now() + clock.DAY)
    if unfit.any():
        _log.warning("Left out %d payments of a broken feed, incomplete or dated ahead.", unfit.sum())
    return facts[~unfit].reset_index(drop=True)


def _labels(facts: pd.DataFrame, ledger: Ledger, label_delay: int) -> Floats:
    """NaN where not known. The young frauds go too, or the latest rows would be nothing else."""
    complaints = complaint_delays(ledger.delays(ledger.snapshot()))
    wait = max(label_delay, complaints.quantile(MATURE) or 0)
    labels = facts.label.to_numpy(np.float64, na_value=np.nan)
    declined = facts.declined.to_numpy() | may_have_stopped(facts)
    is_mature, is_stated = (facts.time <= ledger.now - wait).to_numpy(), ~np.isnan(labels)
    stated_share = pd.Series(is_stated | declined).groupby(facts.time // clock.DAY).transform("mean")
    is_settled = is_mature | (stated_share >= LABELLED_DAY).to_numpy()
    labels = np.select([is_stated & is_settled, is_mature & ~declined], [labels, 0], np.nan)
    if not (labels == 1).any():
        raise InputError(
            f"The ledger in {ledger.folder} has no fraud among the payments that are {wait / clock.DAY:.0f} "
            "days old, as they must be for silence to count as genuine. Wait for labels, send them with "
            "`dubio labels`, or backfill a labelled history."
        )
    if young := int((~is_settled).sum()):
        _log.warning("Not learning from %d payments younger than %.0f days.", young, wait / clock.DAY)
    if untold := int((is_settled & declined & ~is_stated).sum()):
        _log.warning("%d declined payments have no label, and are not taken for genuine.", untold)
    return labels


def _too_new(
    table: pa.Table, gaps: Mapping[str, Bools], learned: Bools, asked: Sequence[str]
) -> dict[str, str]:
    """Why each such feature is left out. None is ignored, so that the ledger goes on keeping it."""
    wanted, total, reasons = set(map(fold, asked)), int(learned.sum()), {}
    for name in (column.removeprefix(FEATURE) for column in table.column_names if column.startswith(FEATURE)):
        have = int((learned & ~gaps[name]).sum()) if name in gaps else total
        if total and not table[FEATURE + name].is_valid().to_numpy()[learned].any():
            reasons[name] = "no labelled payment has it yet"
        elif have < LEAST_COVERAGE * total and fold(name) not in wanted:
            reasons[name] = (
                f"{total - have:,} of the {total:,} labelled payments predate it. Backfill it, or name it in "
                "--include to learn from the others alone"
            )
    return reasons


def _history(facts: pd.DataFrame, table: pa.Table, contract: Contract, tokens: Tokens) -> History:
    batch, roles = _transactions(table, contract), contract.roles
    heard = np.where(facts.label == 1, facts.known_at, facts.first_heard)
    categories = (one for column in batch.features.categorical.T for one in set(column.tolist()) if one)
    return History(
        transactions=batch,
        labels=facts.target.to_numpy(),
        label_times=np.where(facts.label.isna() | facts.presumed | facts.target.isna(), np.nan, heard),
        fraud_types=texts(facts.fraud_type.astype("string")),
        places=np.arange(len(facts)),
        roles=replace(
            roles,
            card=roles.card or ("card_id" if batch.cards.astype(bool).any() else None),
            merchant=roles.merchant or ("merchant_id" if batch.merchants.astype(bool).any() else None),
            categorical=tuple(name for name in roles.categorical if name in contract.schema.categorical),
            dates=tuple(name for name in roles.dates if name in contract.schema.numeric),
        ),
        tokens=tokens if any(map(TOKEN.search, categories)) else None,
    )


def _transactions(table: pa.Table, contract: Contract) -> Transactions:
    batch, _ = read_inputs(table, contract)
    if table["original_amount"].null_count == len(table):
        return batch
    amounts, currencies = (table[name].to_numpy() for name in _ORIGINALS.names)
    return replace(batch, original_amounts=amounts, original_currencies=currencies)


def _without_gaps(period: Period, gaps: Mapping[str, Bools], learned: Bools) -> Period:
    """Rows that predate a feature only warm the profiles."""
    if not gaps:
        return period
    early = in_any(list(gaps.values()), len(learned))
    usable: Ints = np.flatnonzero(learned & ~early)
    if not len(usable):
        raise InputError(
            f"Every labelled payment predates one of {described(gaps)}. Leave some out with --ignore."
        )
    _log.warning(
        "Not learning from %d of %d labelled payments, which predate %s. Backfill these features, or leave "
        "them out with --ignore.",
        early.sum(),
        learned.sum(),
        described(gaps),
    )
    history, start = period.history, int(usable[0])
    within = (early & (np.arange(len(early)) > start))[: len(history)]
    return replace(
        period, history=replace(history, labels=np.where(within, np.nan, history.labels)), start=start
    )
