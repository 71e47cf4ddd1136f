"""The results of a simulated federation. Each test row is scored by the bank that owns it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats
from ...models.metrics.detection import Ranking

Precisions = tuple[float | None, float | None]
"""The shared model's average precision before any adaptation, on the validation and the test rows."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """The test scores of each bank alone, federated and pooled, and the precision after each round."""

    trained_on: dict[str, Bools]
    """By bank, which of its training rows are frauds."""
    is_fraud: dict[str, Bools]
    scores: dict[str, dict[str, Floats]]
    """For alone, federated and pooled: by bank."""
    by_round: list[Precisions]
    chosen_round: int

    def summary(self) -> dict[str, Any]:
        overall = self._precisions(self.is_fraud)
        alone, federated, pooled = (overall[way]["average_precision"] or 0 for way in self.scores)
        banks = [
            {"name": name, "rows": len(frauds), "frauds": int(frauds.sum())} | self._precisions([name])
            for name, frauds in self.trained_on.items()
        ]
        rounds = [
            {"round": number, "validation_average_precision": validation, "average_precision": test}
            for number, (validation, test) in enumerate(self.by_round, 1)
        ]
        gap_closed = (federated - alone) / (pooled - alone) if pooled > alone else None
        return overall | {
            "gap_closed": gap_closed,
            "chosen_round": self.chosen_round,
            "banks": banks,
            "rounds": rounds,
        }

    def _precisions(self, banks: Iterable[str]) -> dict[str, Any]:
        is_fraud = {name: self.is_fraud[name] for name in banks}
        return {
            way: {"average_precision": average_precision(is_fraud, by)} for way, by in self.scores.items()
        }


def average_precision(is_fraud: Mapping[str, Bools], scores: Mapping[str, Floats]) -> float | None:
    """Of these banks' rows together."""
    ranking = Ranking(np.concatenate(list(is_fraud.values())), np.concatenate([scores[n] for n in is_fraud]))
    return ranking.curve().average_precision()
