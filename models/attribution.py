"""Feature attribution by DeepLIFT's rescale rule (Shrikumar et al., 2017), against a model's usual payment.

One pass forward and one back share out the difference between a payment's log odds and the usual payment's.
The baseline comes from the bundle, and all is float32 on the CPU, so every scorer and the console agree.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, Ints
from .bundle import Bundle
from .cascade.student import Student
from .data.categories import MISSING, UNKNOWN
from .data.features import Features
from .ensemble.model import Model
from .hardware import CPU
from .reason_codes import CODES, ReasonCode, codes_of

LEAST_STRENGTH = 0.2
"""In log odds. Features that add less between them are no reason."""

Activations = tuple[Tensor, Tensor]
"""A layer's units before and after its curve, a ReLU or the calibration: (members, rows, units)."""


class Network(NamedTuple):
    """ReLU networks side by side, whose mean calibrated logit is the log odds of fraud."""

    on_inputs: Tensor  # (channels, members × units)
    on_codes: Tensor  # (codes, members × units)
    offsets: Tensor  # (embedded features,): where each one's codes begin
    bias: Tensor  # (members × units,)
    layers: list[tuple[Tensor, Tensor]]  # (members, inputs, outputs) and (members, 1, outputs)
    calibration: Callable[[Tensor], Tensor]

    @classmethod
    def of_ensemble(cls, model: Model) -> Self:
        ensemble = model.ensemble
        (_, bias), *layers = zip(ensemble.weights, ensemble.biases, strict=True)
        return cls(*ensemble.first_weights(), ensemble.offsets, bias.flatten(), layers, model.calibration)

    @classmethod
    def of_student(cls, student: Student) -> Self:
        """Its sketch is linear, and so becomes part of its first layer."""
        first, bias, second, second_bias, last, last_bias = student.head.parameters()
        layers = [(second.T[None], second_bias[None, None]), (last[:1].T[None], last_bias[None, None, :1])]
        on_inputs, on_codes = student.on_inputs @ first.T, student.on_codes @ first.T
        return cls(
            on_inputs, on_codes, student.offsets, bias - first @ student.centre, layers, torch.positive
        )

    def activations(self, first: Tensor) -> list[Activations]:
        """Those of every layer, from the first one's inputs: (rows, members × units)."""
        found, before = [], first.view(len(first), self.members, -1).transpose(0, 1)
        for weights, biases in self.layers:
            found.append((before, after := before.relu()))
            before = torch.baddbmm(biases, after, weights)
        return [*found, (before, self.calibration(before))]

    def multipliers(self, own: list[Activations], usual: list[Activations]) -> Tensor:
        """What a change in each first unit does to the log odds: (rows, members × units).

        It is the gradient, with each curve's slope taken between the usual activation and the row's own.
        """
        *slopes, last = (
            (after - usual_after).div_(before - usual_before).nan_to_num_(0)
            for (before, after), (usual_before, usual_after) in zip(own, usual, strict=True)
        )
        found = last.div_(self.members)
        for (weights, _), slope in zip(self.layers[::-1], slopes[::-1], strict=True):
            found = slope.mul_(found.bmm(weights.mT))
        return found.transpose(0, 1).flatten(1)

    @property
    def members(self) -> int:
        return self.layers[0][0].shape[0]


class Baseline(NamedTuple):
    """The usual payment: typical numbers, categories that tell nothing, and the gaps that most have.

    Training shows each category as unknown at random, so that code stands for the average of them all.
    """

    numeric: Floats  # (numeric,)
    codes: Ints  # (categorical,)

    @classmethod
    def of(cls, bundle: Bundle) -> Self:
        contract, schema = bundle.contract, bundle.contract.schema
        names = *schema.numeric, *contract.derived
        typical = dict(zip(names, bundle.model.encoder.typical.tolist(), strict=False))
        absent = set(contract.roles.keys)
        if bundle.frequencies:
            sent = np.array([*schema.numeric, "amount", *schema.categorical])
            absent.update(sent[bundle.frequencies.missing[: len(sent)] > 0.5])
        # Where a window is usually empty, it has no mean.
        idle = {
            (s.entity, s.window) for s in contract.profiled if s.measure == "count" and not typical[s.name]
        }
        absent |= {
            s.name for s in contract.profiled if s.measure == "mean_amount" and (s.entity, s.window) in idle
        }
        return cls(
            np.array([np.nan if name in absent else typical[name] for name in names], np.float32),
            np.array([MISSING if name in absent else UNKNOWN for name in schema.categorical], np.int64),
        )


class Attributor:
    """Attributes scores to features, and to the reason codes that the features count towards.

    It reads the student if there is one, whose reasons are as faithful as the ensemble's and far cheaper.
    """

    @torch.no_grad()
    def __init__(self, bundle: Bundle) -> None:
        model, contract, distilled = bundle.model, bundle.contract, bundle.distilled
        self.baseline = Baseline.of(bundle)
        self._batcher, self._sources = model.batcher(CPU), model.encoder.sources
        self._network = network = (
            Network.of_student(distilled.student) if distilled else Network.of_ensemble(model)
        )

        numeric, codes = (torch.from_numpy(part[None]) for part in self.baseline)
        self._usual_inputs, self._usual_embedded = model.encoder(numeric, codes), self._embedded(codes)
        self._usual_first = (
            network.bias + self._usual_inputs @ network.on_inputs + self._usual_embedded.sum(1)
        )
        self._usual = network.activations(self._usual_first)

        names = *contract.schema.numeric, *contract.derived, *contract.schema.categorical
        self._places = np.array(list(map(CODES.index, map(codes_of(contract).__getitem__, names))))
        self._is_profile = np.isin(names[: numeric.shape[1]], [one.name for one in contract.profiled])

    def log_odds(self, payments: Features) -> Floats:
        """What each value adds to the usual payment's log odds: (rows, features), for one row or more."""
        return np.hstack(self._batcher.each(payments, self._of_chunk)).T

    def places(self, payments: Features) -> Ints:
        """The code that each value counts towards, as its place in `CODES`: (rows, features).

        A gap in a profile takes the general one, for unknown frauds are no history of fraud.
        """
        places = self._places[None].repeat(len(payments), 0)
        gaps = np.isnan(payments.numeric) & self._is_profile
        places[:, : gaps.shape[1]][gaps] = CODES.index(ReasonCode.OTHER_DETAILS)
        return places

    def strengths(self, payments: Features) -> Floats:
        """The log odds that each of `CODES` adds, or 0 where that is too little to name: (rows, codes)."""
        cells = self.places(payments) + len(CODES) * np.arange(len(payments))[:, None]
        sums = np.bincount(cells.ravel(), self.log_odds(payments).ravel(), len(payments) * len(CODES))
        return np.where(sums >= LEAST_STRENGTH, sums, 0).reshape(-1, len(CODES))

    def _of_chunk(self, inputs: Tensor, codes: Tensor, _: slice) -> Floats:
        network, changes = self._network, inputs.sub_(self._usual_inputs)
        first = torch.addmm(self._usual_first, changes, network.on_inputs)
        if embedded := len(network.offsets):
            category_changes = self._embedded(codes).sub_(self._usual_embedded)
            first += category_changes.sum(1)
        multipliers = network.multipliers(network.activations(first), self._usual)

        found = torch.zeros(len(self._places), len(inputs))
        found.index_add_(0, self._sources, (network.on_inputs @ multipliers.T).mul_(changes.T))
        if embedded:
            found[-embedded:] += category_changes.mul_(multipliers[:, None]).sum(2).T
        return found.numpy()

    def _embedded(self, codes: Tensor) -> Tensor:
        """What each category adds to the first layer: (rows, embedded features, members × units)."""
        offsets = self._network.offsets
        return torch.embedding(self._network.on_codes, codes[:, : len(offsets)] + offsets)
