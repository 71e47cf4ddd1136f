"""Similar labelled payments and the overview's figures, computed from the ledger in the background."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn import functional

from ....models.bundle import Bundle
from ....models.data.features import Features
from ....models.explanation import likeness
from ....stream.batches import NAMES
from ....stream.codecs.scored import input_columns, scored_inputs
from ....stream.feed.reporting import LATEST_ROWS, broken_inputs
from ...labels.estimates import WINDOW, Status
from ...labels.money import Money
from ...labels.weights import complaint_delays
from ...ledger.ledger import Ledger, Snapshot, texts
from ...retraining.triggers import drift_of
from ...updaters.support_set import OLDEST
from .payments import Archive, Payment

MOST_CONFIRMED = 2000
"""Of frauds, and of genuine payments."""
MOST_SURVEYED = 200_000
"""Payments behind the estimates, and behind the money, besides the frauds and reviews."""
SHOWN = 5
_AT_ONCE = 256


@dataclass(frozen=True)
class Confirmed:
    """A payment with a real label, not a presumed one."""

    payment: Payment
    is_fraud: bool
    fraud_type: str | None


class Precedents:
    """A nearest-neighbour index of the latest labelled payments, in the champion's representation."""

    def __init__(self, ledger: Ledger, snapshot: Snapshot, champion: Bundle) -> None:
        self.champion = champion
        known = ledger.confirmed(snapshot, snapshot.at - OLDEST, MOST_CONFIRMED)
        entries, contract = known.entry.to_numpy(np.int64), champion.contract
        facts = Archive(ledger).at_entries(entries), known.is_fraud.tolist(), texts(known.fraud_type)
        self._confirmed = list(map(Confirmed, *facts))
        inputs = scored_inputs(ledger.rows(entries, input_columns(contract)), contract)
        chunks = range(0, len(inputs), _AT_ONCE)
        self._directions = [self._direction(inputs[start : start + _AT_ONCE]) for start in chunks]

    def like(self, transaction_id: str, inputs: Features) -> list[tuple[Confirmed, float]]:
        """The nearest other payments, each with the cosine to this one."""
        own = self._direction(inputs)[0]
        cosines = torch.cat([torch.zeros(0), *(chunk @ own for chunk in self._directions)])
        nearest = [
            (self._confirmed[n], float(cosines[n])) for n in cosines.argsort(descending=True)[: SHOWN + 1]
        ]
        return [pair for pair in nearest if pair[0].payment.transaction_id != transaction_id][:SHOWN]

    def _direction(self, inputs: Features) -> Tensor:
        return functional.normalize(likeness(self.champion.model, inputs))


@dataclass(frozen=True)
class Survey:
    """The console's cached figures for one snapshot of the ledger."""

    snapshot: Snapshot
    status: Status
    money: Money | None
    hourly_routes: pd.DataFrame
    drift: float | None
    precedents: Precedents | None
    broken_inputs: list[str]
    last_to_decide: str | None
    """The version of the model that made the latest decision."""

    @classmethod
    def of(cls, ledger: Ledger, champion: Bundle | None) -> Self:
        with ledger.held():
            snapshot = ledger.snapshot()
            latest = np.arange(max(snapshot.rows - LATEST_ROWS, 0), snapshot.rows)
            seen, currency = ledger.delays(snapshot), champion.contract.currency if champion else None
            return cls(
                snapshot,
                Status.given(seen, ledger.facts(snapshot, snapshot.at - WINDOW, MOST_SURVEYED), snapshot),
                Money.of(ledger, snapshot, complaint_delays(seen), currency, MOST_SURVEYED),
                ledger.hourly_routes(snapshot, snapshot.at - WINDOW),
                drift_of(champion, ledger) if champion else None,
                Precedents(ledger, snapshot, champion) if champion else None,
                broken_inputs(ledger.rows(latest, pa.schema({"degraded": NAMES}))["degraded"]),
                next(iter(ledger.latest_decisions(1).model_version.dropna()), None),
            )

    def is_of(self, snapshot: Snapshot, champion: str | None) -> bool:
        surveyed = self.precedents.champion.version if self.precedents else None
        return (self.snapshot, surveyed) == (snapshot, champion)
