"""Label-leakage detection: finding the features that give the label away.

An export often holds what was written after the fraud was known: a chargeback's reason, a card's status.
A model would learn that alone, look perfect on history, and catch nothing live.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Texts
from .features import Features

PURITY = 0.95
"""The share of frauds among the rows that a leak picks out, at least."""
SHARE_BY_MARK, SHARE_BY_THRESHOLD = 0.25, 0.9
"""Of all frauds. The far tail of an honest score can be pure too, so a threshold must pick out nearly all."""
FEWEST_ROWS = 5
MOST_CATEGORIES = 100
"""Among more, such as devices, some are used by fraudsters alone, and that is no leak."""


@dataclass(frozen=True)
class Leak:
    """A column that leaks the label, with the counts of frauds and genuine rows that it alone picks out."""

    column: str
    frauds: int
    genuine: int
    """The rows that this column alone picks out."""


def find_leaks(features: Features, is_fraud: Bools) -> list[Leak]:
    frauds = int(is_fraud.sum())
    if frauds < FEWEST_ROWS or is_fraud.mean() > 0.5:
        return []
    rules = [_by_number(values, is_fraud) for values in features.numeric.T]
    rules += [_by_category(values, is_fraud) for values in features.categorical.T]
    leaks = []
    for name, its_rules in zip(features.schema.names, rules, strict=True):
        for picked, share in its_rules:
            hits, rows = int((picked & is_fraud).sum()), int(picked.sum())
            if hits >= max(FEWEST_ROWS, share * frauds, PURITY * rows):
                leaks.append(Leak(name, hits, rows - hits))
                break
    return leaks


def _by_number(values: Floats, is_fraud: Bools) -> Iterator[tuple[Bools, float]]:
    """The rows that each simple rule picks out, with the share of the frauds that would make it a leak."""
    values = np.ascontiguousarray(values)
    missing = np.isnan(values)
    yield missing, SHARE_BY_MARK
    yield ~missing, SHARE_BY_MARK
    if len(of_genuine := values[~is_fraud & ~missing]):
        yield ~missing & (values != np.quantile(of_genuine, 0.5, method="lower")), SHARE_BY_MARK
    if len(of_frauds := values[is_fraud & ~missing]):
        yield values >= np.quantile(of_frauds, 0.05, method="lower"), SHARE_BY_THRESHOLD
        yield values <= np.quantile(of_frauds, 0.95, method="higher"), SHARE_BY_THRESHOLD


def _by_category(values: Texts, is_fraud: Bools) -> Iterator[tuple[Bools, float]]:
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    rows, frauds = np.bincount(codes), np.bincount(codes, is_fraud)
    yield codes != (rows - frauds).argmax(), SHARE_BY_MARK
    if len(rows) <= MOST_CATEGORIES:
        yield ((rows >= FEWEST_ROWS) & (frauds >= PURITY * rows))[codes], SHARE_BY_MARK
