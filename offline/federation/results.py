"""The results of a simulated federation. Each test row is scored by the bank that owns it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Bools, Floats
from ...models.metrics.detection import Ranking
from .adoption import Adoption


@dataclass(frozen=True, kw_only=True)
class Results:
    """The test scores of each bank alone, federated and pooled, and the precision after each round."""

    trained_on: dict[str, Bools]
    """By bank, which of its training rows are frauds."""
    is_fraud: dict[str, Bools]
    scores: dict[str, dict[str, Floats]]
    """By bank: alone, federated, ungated (each blend, whatever its gate said) and pooled."""
    adoptions: dict[str, Adoption]
    by_round: list[float | None]
    """The shared model's average precision on the validation rows, before any adaptation."""
    chosen_round: int

    def summary(self) -> dict[str, Any]:
        overall = self._precisions(self.is_fraud)
        alone, federated, pooled = (
            overall[way]["average_precision"] or 0 for way in ("alone", "federated", "pooled")
        )
        banks = [
            {"name": name, "rows": len(frauds), "frauds": int(frauds.sum())}
            | self._precisions([name])
            | self._ruling(name)
            for name, frauds in self.trained_on.items()
        ]
        rounds = [
            {"round": number, "validation_average_precision": validation}
            for number, validation in enumerate(self.by_round, 1)
        ]
        gap_closed = (federated - alone) / (pooled - alone) if pooled > alone else None
        return overall | {
            "gap_closed": gap_closed,
            "chosen_round": self.chosen_round,
            "banks": banks,
            "rounds": rounds,
        }

    def _ruling(self, bank: str) -> dict[str, Any]:
        adoption = self.adoptions[bank]
        return {
            "own_members": adoption.own_members,
            "promoted": adoption.is_promoted,
            "gate": adoption.finding,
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
