"""A trained model, and running it on features."""

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import torch
from torch import Tensor

from ...arrays import Bools, Ints
from ..data.categories import Vocabulary
from ..data.encoding import Encoder
from ..data.features import Features
from ..hardware import CPU, Hardware
from ..training.recipes import Method
from .batching import Batcher
from .calibration import Calibration
from .mc_dropout import Sampler
from .network import Ensemble
from .uncertainty import Estimate, Prediction, RunningMoments

FEWEST_REPEATS = 15
"""Passes after each member's first, in all, before a row may stop."""
STAGE_GROWTH = 2

Doubts = Callable[[Estimate, int, Ints], Bools]
"""Which of some rows need more passes, given their estimate, the passes behind it and the rows' numbers."""


@dataclass(frozen=True, kw_only=True)
class Model:
    """A trained deep ensemble with its feature encoding, dropout settings and calibration."""

    vocabulary: Vocabulary
    encoder: Encoder
    ensemble: Ensemble
    passes: int
    """Dropout passes of each member; 0 runs each once, without dropout."""
    seed: int
    """Of the dropout masks."""
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def members(self) -> int:
        return self.ensemble.architecture.members

    @property
    def method(self) -> Method:
        return "ensemble" if not self.passes else "mcd" if self.members == 1 else "emcd"

    def batcher(self, hardware: Hardware) -> Batcher:
        return Batcher(self.vocabulary, self.encoder, hardware)


class Predictor:
    """Runs a model on its hardware, with all passes or with early exit.

    `members` and `passes` run a variant of it, for comparison.
    """

    def __init__(
        self, model: Model, hardware: Hardware = CPU, *, members: int | None = None, passes: int | None = None
    ) -> None:
        members, passes = members or model.members, model.passes if passes is None else passes
        self._members, self._each = members, max(passes, 1)
        self.passes = self._members * self._each
        """Forward passes behind an exact prediction."""
        self.stages = [members * each for each in _stages(members, self._each)]
        """The passes after which a row may stop. The last has them all."""
        self._calibration, self._hardware = model.calibration, hardware
        self._batcher = model.batcher(hardware)
        ensemble = deepcopy(model.ensemble).to(hardware.device).requires_grad_(False)
        self._sampler = Sampler(ensemble, members, passes, model.seed, hardware)

    def predict(self, features: Features) -> Prediction:
        """The exact prediction, by every pass of every member."""
        return self.estimate(features, self.passes).prediction

    def estimate(self, features: Features, passes: int) -> Estimate:
        """An estimate from about this many passes, of all members together."""
        each = min(math.ceil(passes / self._members), self._each)

        def of_chunk(inputs: Tensor, codes: Tensor, _: slice) -> Estimate:
            return self._moments(self._sampler.first_layer(inputs, codes), range(each)).estimate(
                self._each - each
            )

        return Estimate.join(self._batcher.each(features, of_chunk))

    def settle(self, features: Features, in_doubt: Doubts) -> tuple[Prediction, Ints]:
        """Predict with early exit: a row gets passes until it is not in doubt.

        Also returns how many each took.
        """
        prediction, taken = Prediction(*np.empty((3, len(features)))), np.empty(len(features), np.int64)

        def by_stages(inputs: Tensor, codes: Tensor, chunk: slice) -> None:
            rows, first = np.arange(chunk.start, chunk.stop), self._sampler.first_layer(inputs, codes)
            moments = self._moments(first, range(self.stages[0] // self._members))
            for passes, next_stage in pairwise([*self.stages, 0]):
                estimate = moments.estimate(self._each - moments.passes)
                prediction[rows], taken[rows] = estimate.prediction, passes
                if not next_stage or not (unsettled := in_doubt(estimate, passes, rows)).any():
                    return
                kept = self._hardware.take(np.flatnonzero(unsettled))
                rows, first = rows[unsettled], first[:, kept]
                moments = moments[kept] + self._moments(
                    first, range(moments.passes, next_stage // self._members)
                )

        self._batcher.each(features, by_stages)
        return prediction, taken

    def logits(self, features: Features) -> Tensor:
        """Every pass's logit, (passes, rows). Unlike `predict`, this takes memory in their number."""

        def of_chunk(inputs: Tensor, codes: Tensor, _: slice) -> Tensor:
            first = self._sampler.first_layer(inputs, codes)
            return self._logits(first, range(self._each)).flatten(0, 1).cpu()

        return torch.cat(self._batcher.each(features, of_chunk), dim=1)

    def _moments(self, first: Tensor, passes: range) -> RunningMoments:
        at_once = max(1, self._batcher.tile // (self._members * first.shape[1]))
        blocks = (passes[start : start + at_once] for start in range(0, len(passes), at_once))
        return reduce(add, (RunningMoments.of(self._logits(first, block).sigmoid_()) for block in blocks))

    def _logits(self, first: Tensor, passes: range) -> Tensor:
        return self._calibration(self._sampler.logits(first, passes, self._batcher.tile))


def _stages(members: int, most: int) -> Iterator[int]:
    """Passes of each member. The first are enough to tell their spread."""
    each = 1 + math.ceil(FEWEST_REPEATS / members)
    while each < most:
        yield each
        each *= STAGE_GROWTH
    yield most
