"""Incident detection: sliding-window counts of each symptom, with thresholds to open and to close."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Floats, Ints
from ...compiled import Matrix, Out, Vector, compiled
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
    opening: Vector[np.float64]
    closing: Vector[np.float64]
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

    latest: NDArray[np.uint8]  # (WINDOW, symptoms), packed to bits, for every batch copies it
    counts: Ints  # (symptoms,): of the rows that show each, within its own length
    open: Bools  # (symptoms,)

    @classmethod
    def empty(cls, symptoms: int) -> Self:
        latest = np.packbits(np.zeros((WINDOW, symptoms), bool), axis=1)
        return cls(latest, np.zeros(symptoms, np.int64), np.zeros(symptoms, bool))

    def follow(self, shown: Bools, counted: Bools, limits: Limits, is_open: Bools) -> Self:
        """The window after the `counted` rows. `is_open`, which is like `shown`, is filled in."""
        line = np.concatenate([self.latest, np.packbits(shown.compress(counted, 0), axis=1)])
        after = type(self)(line[-WINDOW:], self.counts.copy(), self.open.copy())
        _slide(line, shown, counted, *limits, after.counts, after.open, is_open)
        return after


@compiled
def _slide(
    line: Matrix[np.uint8],
    shown: Matrix[np.bool_],
    counted: Vector[np.bool_],
    lengths: Vector[np.int64],
    opening: Vector[np.float64],
    closing: Vector[np.float64],
    counts: Out[Vector[np.int64]],
    is_open: Out[Vector[np.bool_]],
    open_at_row: Out[Matrix[np.bool_]],
) -> None:
    end = WINDOW - 1
    for row in range(len(shown)):
        if counted[row]:
            end += 1
            for at in range(len(counts)):
                leaving = line[end - lengths[at], at >> 3] >> (7 - (at & 7)) & 1
                counts[at] = count = counts[at] + shown[row, at] - leaving
                is_open[at] = (count >= opening[at]) | (is_open[at] & (count >= closing[at]))
        for at in range(len(counts)):
            open_at_row[row, at] = is_open[at]
