"""Reordering weights between a bank's column order and the charter's. Only the first layers differ."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ...arrays import Ints
from ..bundle import Contract
from ..data.encoding import PiecewiseEncoder
from ..fewshot.learner import SIGNS
from .averaging import Weights
from .bank_profile import Conventions, Scale
from .layout import EMBEDDING, Layout
from .spec import Charter

_UNREAD = Scale(median=0, size=1, spread=None, has_gaps=False, edges=(), tail_edges=())
"""For a profile that only this bank has. It encodes as zero, so its weights do not matter."""


class Columns:
    """Permutes first-layer weights into a bank's column order (`inward`) and back (`outward`)."""

    def __init__(self, charter: Charter, contract: Contract) -> None:
        shared, conventions = charter.layout, Conventions.of(contract)
        agreed = shared.description.scales
        scales = {name: agreed.get(name, _UNREAD) for name in conventions.numeric + conventions.derived}
        own = replace(shared, description=replace(shared.description, conventions=conventions, scales=scales))
        ensemble = _places(*(_inputs(each, each.encoding, EMBEDDING) for each in (own, shared)))
        learner = _places(*(_inputs(each, each.tail_encoding, SIGNS) for each in (own, shared)))
        self._orders = {
            "ensemble.weights.0": (ensemble, 1),
            "momentum.ensemble.weights.0": (ensemble, 1),
            "learner.encoder.log_weights": (learner, 0),
            "learner.encoder.straight.weight": (learner, 1),
            "learner.encoder.first.weight": (learner, 1),
        }
        self.charter = replace(charter, layout=own, weights=self.inward(charter.weights))
        """In the bank's order."""

    def inward(self, weights: Weights) -> Weights:
        return weights | {
            name: weights[name].take(order, axis) for name, (order, axis) in self._orders.items()
        }

    def outward(self, weights: Weights) -> Weights:
        orders = self._orders.items()
        return weights | {
            name: weights[name].take(order.argsort()[(order < 0).sum() :], axis)
            for name, (order, axis) in orders
        }


def _inputs(layout: Layout, encoding: PiecewiseEncoder, per_category: int) -> list[Hashable]:
    """A name for each input of a first layer."""
    names, categorical = list(layout.description.scales), layout.description.conventions.categorical
    ramps = zip(encoding.owners.tolist(), encoding.starts.tolist(), strict=True)
    return [
        *((names[owner], "ramp", start) for owner, start in ramps),
        *((name, "tail") for name in names),
        *((names[feature], "gap") for feature in encoding.flagged.tolist()),
        *((name, "category", channel) for name in categorical for channel in range(per_category)),
    ]


def _places(names: list[Hashable], among: list[Hashable]) -> Ints:
    place = {name: place for place, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names], np.int64)
