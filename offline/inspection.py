"""Data profiling for `dubio inspect`: how a history was read, and what to know before training on it."""

import logging
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from ..clock import rfc3339
from ..models.bundle import Contract
from ..models.data.leakage import Leak, find_leaks
from ..stream.batches import Transactions
from .history import IGNORED, History
from .reading.sheet import listed

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Feature:
    """The summary of one feature column."""

    name: str
    type: Literal["numeric", "categorical"]
    missing: float
    """As a share of the rows."""
    distinct: int


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The summary of a history: its counts, column roles, features and suspected label leaks."""

    rows: int
    first_time: str
    last_time: str
    labelled: int
    frauds: int
    fraud_rate: float | None
    """Among the labelled rows."""
    amounts: dict[str, float]
    currencies: list[str]
    converted_from: list[str]
    cards: int
    merchants: int
    roles: dict[str, str]
    features: list[Feature]
    ages: list[str]
    """The features that are dates, which a model reads as their age in days at the payment."""
    left_out: dict[str, str]
    leaks: list[Leak]

    @classmethod
    def of(cls, history: History) -> Self:
        rows = _as_billed(history)
        originals = [] if rows.original_currencies is None else rows.original_currencies.tolist()
        labelled, frauds = int(np.isfinite(history.labels).sum()), int((history.labels == 1).sum())
        first, last = rfc3339(rows.times[[0, -1]])
        least, median, most = np.quantile(rows.amounts, [0, 0.5, 1]).tolist()
        return cls(
            rows=len(rows),
            first_time=first,
            last_time=last,
            labelled=labelled,
            frauds=frauds,
            fraud_rate=frauds / labelled if labelled else None,
            amounts={"least": least, "median": median, "most": most},
            currencies=sorted(set(rows.currencies.tolist()) - {None}),
            converted_from=sorted(set(originals) - {None}),
            cards=pd.Series(rows.cards).nunique(),
            merchants=pd.Series(rows.merchants).nunique(),
            roles={role: name for role, name in asdict(history.roles).items() if isinstance(name, str)},
            features=_features(history),
            ages=list(history.roles.dates),
            left_out=dict(history.left_out),
            leaks=leaks_of(history),
        )


def _as_billed(history: History) -> Transactions:
    """The rows as training would convert them, where the file shows the model's currency."""
    rows, stated = history.transactions, history.stated_currencies
    if rows.billing_currencies is None or rows.original_amounts is not None or len(stated) != 1:
        return rows
    contract = Contract(
        roles=history.roles, schema=rows.features.schema, derived=(), currency=stated[0], label_delay=0
    )
    return history.converted(contract).transactions


def leaks_of(history: History) -> list[Leak]:
    labelled = np.isfinite(history.labels)
    rows = slice(None) if labelled.all() else labelled  # a slice copies nothing
    return find_leaks(history.transactions.features[rows], history.labels[rows] == 1)


def warn_of_columns(history: History) -> None:
    """Warn of the columns that are left out, and of those that leak the label."""
    warn_of_left_out(history)
    warn_of_leaks(leaks_of(history), int((history.labels == 1).sum()))


def warn_of_left_out(history: History) -> None:
    by_reason = defaultdict(list)
    for name, reason in history.left_out.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        if reason != IGNORED:
            _log.warning("Left out %s: %s.", listed(names), reason)


def warn_of_leaks(leaks: list[Leak], frauds: int) -> None:
    for leak in leaks:
        _log.warning(
            "%s gives the label away: alone, it picks out %d of the %d frauds, and %d genuine rows. "
            "Unless it is known at the time of payment, leave it out with --ignore.",
            listed([leak.column]),
            leak.frauds,
            frauds,
            leak.genuine,
        )


def _features(history: History) -> list[Feature]:
    features = history.transactions.features
    columns = map(pd.Series, [*features.numeric.T, *features.categorical.T])
    return [
        Feature(
            name,
            "numeric" if name in features.schema.numeric else "categorical",
            float(column.isna().mean()),
            column.nunique(),
        )
        for name, column in zip(features.schema.names, columns, strict=True)
    ]
