"""The feed monitor's result for a batch, and what follows from it for each transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Ints, Texts
from ...models.data.features import Features, Rows
from ...models.data.validation import Novelty
from ...models.policy.reasons import Reason
from .symptoms import AMOUNT, Kind, Symptom, Symptoms


@dataclass(frozen=True)
class Findings:
    """For each row of a batch, its unusual symptoms and the feed incidents that affect it."""

    symptoms: Symptoms
    unusual: Bools  # (rows, symptoms): those that a row shows, unless they have become normal
    broken: Bools  # (rows, symptoms): those that it shows during their incident
    excessive: Bools
    """The amount is far beyond any seen."""
    weekly: Ints
    """The number of payments in the latest week of traffic."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(parts[0].symptoms, *map(np.concatenate, zip(*(p._columns for p in parts), strict=True)))

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, slice) and rows == slice(None):
            return self  # with what it has cached
        return type(self)(self.symptoms, *(column[rows] for column in self._columns))

    @property
    def _columns(self) -> tuple[NDArray[Any], ...]:
        return self.unusual, self.broken, self.excessive, self.weekly

    @cached_property
    def incidents(self) -> list[Symptom]:
        """The incidents that affect any of these rows."""
        places = np.flatnonzero(self.broken.any(0)) if np.count_nonzero(self.broken) else ()
        return [self.symptoms.all[place] for place in places]

    @cached_property
    def degraded(self) -> Texts:
        """For each row a list of the inputs that cannot be trusted, or None."""
        lists = np.empty(len(self.broken), object)
        if self.incidents:
            names = list(dict.fromkeys(symptom.input for symptom in self.incidents))
            touched = np.column_stack(
                [self._showing(s for s in self.incidents if s.input == n) for n in names]
            )
            patterns, pattern_of_row = np.unique(touched, axis=0, return_inverse=True)
            spelled = ([names[at] for at in np.flatnonzero(pattern)] or None for pattern in patterns)
            lists = np.fromiter(spelled, object, len(patterns))[pattern_of_row]
        return lists

    @cached_property
    def withheld(self) -> dict[str, Bools]:
        """By input, the rows that are decided without it."""
        if not self.incidents:
            return {}
        distrusted = [symptom for symptom in self.incidents if not symptom.keeps_face_value]
        return {
            name: self._showing(symptom for symptom in distrusted if symptom.input == name)
            for name in dict.fromkeys(symptom.input for symptom in distrusted)
        }

    @property
    def unpriced(self) -> Bools:
        """The rows whose amounts must not enter their cards' means, which they would distort for weeks."""
        return self.withheld.get(AMOUNT, np.zeros(len(self.broken), bool))

    def doubts(self, received: Features, novelty: Novelty) -> dict[Reason, Bools]:
        """By reason, the rows whose inputs are incomplete, out of distribution or dated in the future."""
        symptoms, odd = self.symptoms, self.unusual.copy() if self.withheld else self.unusual
        for name, without in self.withheld.items():
            odd &= ~np.outer(without, [symptom.input == name for symptom in symptoms.all])

        incomplete, far, out_of_place, late, all_unknown = symptoms.summarised(odd)
        unfamiliar = out_of_place | all_unknown | self.excessive
        if len(rows := far.nonzero()[0]):
            counted = np.where(odd[rows][:, symptoms.of_kind(Kind.FAR)], received.numeric[rows], np.nan)
            unfamiliar[rows] |= novelty.unfamiliar(replace(received[rows], numeric=counted))
        return {Reason.INCOMPLETE: incomplete, Reason.UNFAMILIAR: unfamiliar, Reason.FUTURE_DATED: late}

    def _showing(self, symptoms: Iterable[Symptom]) -> Bools:
        places = [self.symptoms.place[symptom] for symptom in symptoms]
        rows: Bools = np.logical_or.reduce(self.broken[:, places], axis=1)
        return rows
