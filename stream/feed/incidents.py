"""Incident detection: sliding-window counts of each symptom, with thresholds to open and to close."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from .symptoms import AMOUNT, Kind, Symptom, Symptoms

WINDOW = 160
SHORT_WINDOW = 24
"""The window for too large amounts: short, since each payment is declined until the incident opens."""
NEARLY_ALL = 0.95
MOST_USUAL = 0.6
"""A symptom that is usually commoner than this says nothing, unless it is a gap that every row has."""
SPARSEST = 0.85
"""An input that is usually missing from more rows than this is also missing from whole windows."""


class Limits(NamedTuple):
    """The thresholds of incidents, each of shape (symptoms,).

    One opens when `opening` of the latest `lengths` rows show its symptom.
    """

    lengths: Ints
    opening: Floats
    closing: Floats
    """An incident stays open while at least this many rows show its symptom."""

    @classmethod
    def of(cls, symptoms: Symptoms, usual: Floats) -> Self:
        opening = np.minimum(0.2 + 4 * usual, NEARLY_ALL)
        # Ordinary payments are large or small too, and a fraudster chooses the amount. So these need all.
        opening[symptoms.of_kind(Kind.HIGH, Kind.LOW)] = NEARLY_ALL
        opening[symptoms.place[Symptom(AMOUNT, Kind.ZERO)]] = NEARLY_ALL
        opening[~(usual <= MOST_USUAL) | symptoms.of_kind(Kind.REPEATED, Kind.CROWDED)] = np.inf
        opening[symptoms.of_kind(Kind.MISSING) & (usual > MOST_USUAL) & (usual <= SPARSEST)] = 1
        lengths = np.full(len(usual), WINDOW)
        lengths[symptoms.place[Symptom(AMOUNT, Kind.HIGH)]] = SHORT_WINDOW
        lengths[symptoms.place[Symptom(AMOUNT, Kind.LOW)]] = WINDOW // 2
        closing = np.fmax(opening / 2, np.minimum(1.3 * usual, NEARLY_ALL))
        return cls(lengths, np.floor(opening * lengths), closing * lengths)

    def only(self, symptoms: slice) -> Self:
        return type(self)(self.lengths[symptoms], self.opening[symptoms], self.closing[symptoms])


@dataclass(frozen=True)
class Window:
    """A sliding window of the latest rows' symptoms, and the incidents that are open on it."""

    latest: Bools  # (WINDOW, symptoms)
    open: Bools  # (symptoms,)

    @classmethod
    def empty(cls, symptoms: int) -> Self:
        return cls(np.zeros((WINDOW, symptoms), bool), np.zeros(symptoms, bool))

    def follow(self, shown: Bools, counted: Bools, limits: Limits) -> tuple[Bools, Self]:
        """Which incidents are open at each row, (rows, symptoms), and the window after the `counted` rows."""
        line = np.concatenate([self.latest, shown[counted]])
        rows, is_open = len(line) - WINDOW, np.zeros(shown.shape, bool)
        after = self.open.copy()
        for symptom in np.flatnonzero(self.open | (_most_in_a_window(line) >= limits.opening)).tolist():
            totals, length = line[:, symptom].cumsum(), limits.lengths[symptom]
            counts = totals[WINDOW:] - totals[WINDOW - length : WINDOW - length + rows]
            opens = np.append(self.open[symptom], counts >= limits.opening[symptom])
            settled = np.append(True, counts < limits.closing[symptom]) | opens
            # Between the two limits, an incident stays as it was at the last row that settled it.
            states = opens[np.maximum.accumulate(np.arange(rows + 1) * settled)]
            is_open[:, symptom], after[symptom] = states[counted.cumsum()], states[-1]
        return is_open, type(self)(line[-WINDOW:].copy(), after)


def _most_in_a_window(line: Bools, block: int = 16) -> Ints:
    """An upper bound on each symptom's count.

    Few come near their limit, and this spares the others the exact count.
    """
    padded = np.concatenate([line, np.zeros((-len(line) % block + block, line.shape[1]), bool)])
    totals = padded.view(np.uint8).reshape(-1, block, line.shape[1]).sum(1, np.uint8).cumsum(0, np.int32)
    reach = WINDOW // block + 1
    most: Ints = np.vstack([totals[reach - 1], totals[reach:] - totals[:-reach]]).max(0)
    return most
