"""Measures by card, which is what an investigator checks and a bank blocks."""

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints, Texts


def card_codes(cards: Texts) -> Ints:
    """Each row's card, counted from 0 in order of appearance; -1 where it has none.

    >>> card_codes(np.array(["b", None, "a", "b"])).tolist()
    [0, -1, 1, 0]
    """
    return np.asarray(pd.factorize(cards)[0], np.int64)


def daily_card_precision(is_fraud: Bools, scores: Floats, days: Ints, cards: Ints, *, top: int) -> Floats:
    """For each day with cards, the share of its `top` most suspect cards that had a fraud that day.

    As in the Fraud Detection Handbook, a card counts by its highest score, one that was caught is left out
    from the next day on, and the share is of `top` even on a day with fewer cards.
    """
    rows = np.lexsort((-scores, days))
    rows = rows[cards[rows] >= 0]
    if not len(rows):
        return np.empty(0)
    blocked = np.zeros(cards.max() + 1, dtype=bool)
    shares = []
    for day in np.split(rows, np.flatnonzero(np.diff(days[rows])) + 1):
        ranked = cards[day][~blocked[cards[day]]]
        _, best_places = np.unique(ranked, return_index=True)
        checked = ranked[np.sort(best_places)[:top]]
        caught = np.intersect1d(checked, cards[day][is_fraud[day]])
        blocked[caught] = True
        shares.append(len(caught) / top)
    return np.array(shares)
