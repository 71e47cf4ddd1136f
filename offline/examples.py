"""From a period of a history to the labelled examples that a model learns from."""

import logging

import numpy as np

from ..arrays import Bools, Floats
from ..clock import LATEST
from ..models.bundle import Contract
from ..models.data.examples import Examples
from ..models.data.profiles import Source
from ..models.progress import Progress, silently
from ..stream.currencies import foreign
from ..stream.profiles.derivation import derive, model_inputs
from ..stream.profiles.engine import apply
from ..stream.profiles.profile import State
from .history import History
from .period import Period

_log = logging.getLogger(__name__)


def derive_period(period: Period, contract: Contract, state: State, progress: Progress = silently) -> Floats:
    """The derived features of the period's rows. `state` is brought up to the period's end."""
    parts = []
    for batch, sent_at, live in period.batches(contract, "Deriving features", progress):
        derived, _, updates, _ = derive(batch, sent_at, state, contract)
        apply(updates, state)
        parts.append(derived[live])
    return np.concatenate(parts)


def examples_of(period: Period, contract: Contract, progress: Progress = silently) -> tuple[Bools, Examples]:
    """Which of the period's rows can be learned from, and those as a model takes them."""
    period = period.converted(contract)
    rows = _without_hindsight(period, contract)
    derived = derive_period(period, contract, period.starting_state(contract), progress)
    if not (usable := ~np.isnan(rows.labels) & ~foreign(rows.transactions, contract)).all():
        rows, derived = rows[usable], derived[usable]
    inputs = model_inputs(rows.transactions, derived, contract)
    return usable, Examples(inputs, rows.labels == 1, np.ones(len(rows)), rows.fraud_types)


def training_rows(
    period: Period, contract: Contract, progress: Progress = silently
) -> tuple[History, Examples]:
    """The rows of `examples_of` too, after a warning of those that are left out."""
    period = period.converted(contract)
    (usable, examples), rows = examples_of(period, contract, progress), _without_hindsight(period, contract)
    if late := int((period.rows.label_times > _trained_at(period, contract)).sum()):
        _log.warning("Not using %d labels that came more than --label-delay after --until.", late)
    if unlabelled := int(np.isnan(rows.labels).sum()):
        _log.warning("Not learning from %d rows that have no label.", unlabelled)
    if (unconverted := foreign(rows.transactions, contract)).any():
        _log.warning(
            "Not learning from %d rows in another currency (%s). Convert them to %s with --rates or "
            "--billing-amount.",
            unconverted.sum(),
            ", ".join(sorted(set(rows.transactions.currencies[unconverted].tolist()))[:5]),
            contract.currency,
        )
    names = examples.features.schema.numeric
    outcomes = [names.index(one.name) for one in contract.profiled if one.source is Source.OUTCOMES]
    if outcomes and np.isnan(examples.features.numeric[:, outcomes]).all():
        _log.warning("Outcomes are all unknown: no day of the history had labels one label delay later.")
    return rows if usable.all() else rows[usable], examples


def _without_hindsight(period: Period, contract: Contract) -> History:
    return period.rows if period.until is None else period.rows.known_at(_trained_at(period, contract))


def _trained_at(period: Period, contract: Contract) -> int:
    """A history that is cut short stands for a training one label delay after the cut."""
    return LATEST if period.until is None else period.until + contract.label_delay
