"""Screening: which payments can resemble a class at all, for a quarter of the work of embedding them.

A row's alignments are linear in its embedding, so the classes' directions fold into the encoder's last
layers. The rest of a relation score comes from a unit vector, and so has an upper bound. About one row in a
hundred passes, and is then scored in full.
"""

import numpy as np
import torch
from torch.nn import functional

from ...arrays import Ints
from ..data.features import Features
from .encoders import Perceptron
from .learner import ROWS_AT_ONCE, Learner
from .prototypes import Prototypes

ROUNDING = 0.01
"""Of a logit. It is far more than folding can change."""


class Screen:
    """An upper bound on the relation scores of one learner with one set of prototypes."""

    @torch.no_grad()
    def __init__(self, learner: Learner, encoder: Perceptron, prototypes: Prototypes) -> None:
        self._inputs, relation, directions = learner.inputs, learner.relation, prototypes.directions
        straight = directions @ encoder.straight.weight * encoder.input_weights
        self._on_inputs = torch.cat([encoder.first.weight, straight]).T.contiguous()
        self._biases = torch.cat([encoder.first.bias, prototypes.alignment(encoder.second.bias)])
        self._on_hidden = (directions @ encoder.second.weight).T.contiguous()

        # Each hidden unit gets from the query as much as can raise the score.
        (output,) = relation.output.weight.detach()
        from_query = relation.on_query.bias + output.sign() * relation.on_query.weight.norm(dim=1)
        self._offsets = (from_query + relation.on_prototype(functional.normalize(prototypes.means))).numpy()
        self._on_alignment, self._output = relation.on_alignment.detach().numpy(), output.numpy()
        self._slope, self._bias = float(relation.slope), float(relation.output.bias) + ROUNDING

    def passing(self, features: Features, threshold: float) -> Ints:
        """The rows whose logit may exceed the threshold for some class."""
        starts = range(0, len(features), ROWS_AT_ONCE)
        return np.concatenate(
            [np.empty(0, np.int64), *(self._passing(features, at, threshold) for at in starts)]
        )

    def _passing(self, features: Features, start: int, threshold: float) -> Ints:
        inputs, units = self._inputs(features[start : start + ROWS_AT_ONCE]), Perceptron.HIDDEN
        first = torch.addmm(self._biases, inputs, self._on_inputs).numpy()
        from_hidden = torch.mm(torch.from_numpy(np.maximum(first[:, :units], 0)), self._on_hidden)
        alignments = first[:, units:] + from_hidden.numpy()  # (rows, classes)
        hidden = np.maximum(self._offsets + self._on_alignment * alignments[:, :, None], 0)
        passes = self._slope * alignments + hidden @ self._output > threshold - self._bias
        return start + np.logical_or.reduce(passes, axis=1).nonzero()[0]
