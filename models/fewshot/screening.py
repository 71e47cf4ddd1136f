"""Screening: which payments can resemble a class at all, for a quarter of the work of embedding them.

A row's alignments are linear in its embedding, so the classes' directions fold into the encoder's last
layers. The rest of a relation score comes from a unit vector, and so has an upper bound. About one row in a
hundred passes, and is then scored in full.
"""

import numpy as np
import torch
from torch.nn import functional

from ...arrays import Floats
from ..data.features import Features
from ..hardware import local_weights
from ..products import product, relu
from .encoders import Perceptron
from .learner import ROWS_AT_ONCE, Learner
from .prototypes import Prototypes

ROUNDING = 0.01
"""Of a logit. It is far more than folding can change."""


class Screen:
    """An upper bound on the relation scores of one learner with one set of prototypes."""

    @torch.no_grad()
    def __init__(self, learner: Learner, encoder: Perceptron, prototypes: Prototypes) -> None:
        self._inputs, relation, directions = learner.encoded, learner.relation, prototypes.directions
        straight = directions @ encoder.straight.weight * encoder.input_weights
        self._on_inputs = local_weights(torch.cat([encoder.first.weight, straight]).T)
        self._biases = torch.cat([encoder.first.bias, prototypes.alignment(encoder.second.bias)]).numpy()
        self._on_hidden = local_weights((directions @ encoder.second.weight).T)

        # Each hidden unit gets from the query as much as can raise the score.
        (output,) = relation.output.weight.detach()
        from_query = relation.on_query.bias + output.sign() * relation.on_query.weight.norm(dim=1)
        self._offsets = (from_query + relation.on_prototype(functional.normalize(prototypes.means))).numpy()
        self._on_alignment, self._output = relation.on_alignment.detach().numpy(), output.numpy()
        self._slope, self._bias = float(relation.slope), float(relation.output.bias) + ROUNDING

    def passing(self, features: Features, threshold: float) -> list[int]:
        """The rows whose logit may exceed the threshold for some class."""
        passing = []
        for start in range(0, len(features), ROWS_AT_ONCE):
            ceilings = self._ceilings(self._inputs(features[start : start + ROWS_AT_ONCE]))
            passing += (start + (ceilings > threshold - self._bias).nonzero()[0]).tolist()
        return sorted(set(passing))

    def _ceilings(self, inputs: Floats) -> Floats:
        """(rows, inputs) -> (rows, classes), but for the bias."""
        first, units = product(inputs, self._on_inputs) + self._biases, Perceptron.HIDDEN
        alignments = first[:, units:] + product(relu(first[:, :units]), self._on_hidden)
        hidden = relu(self._offsets + self._on_alignment * alignments[:, :, None])
        ceilings: Floats = self._slope * alignments + np.einsum("rch,h->rc", hidden, self._output)
        return ceilings
