"""The relation module: how far a query belongs with a class's pooled support."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .encoders import DIMENSIONS
from .prototypes import Prototypes

HIDDEN = 16


class Relation(nn.Module):
    """One hidden layer on the query joined with a prototype and their alignment, beside a straight path.

    The layer is kept in parts, so that the joined vector of each pair is never built.
    """

    def __init__(self) -> None:
        super().__init__()
        self.on_query, self.on_prototype = nn.Linear(DIMENSIONS, HIDDEN), nn.Linear(DIMENSIONS, HIDDEN)
        self.on_alignment = nn.Parameter(torch.randn(HIDDEN) / 2)
        self.output = nn.Linear(HIDDEN, 1)
        # It starts as the alignment alone, with even odds at 2.5 standard deviations.
        self.slope = nn.Parameter(torch.tensor([2.0]))
        nn.init.zeros_(self.output.weight)
        nn.init.constant_(self.output.bias, -5)

    def forward(self, queries: Tensor, prototypes: Prototypes) -> Tensor:
        """The logits of the relation scores: (rows, dimensions) -> (rows, classes)."""
        alignment = prototypes.alignment(queries)
        hidden = (
            self.on_query(functional.normalize(queries - prototypes.centre))[:, None]
            + self.on_prototype(functional.normalize(prototypes.means))
            + self.on_alignment * alignment[:, :, None]
        )
        logits: Tensor = self.slope * alignment + self.output(hidden.relu_()).squeeze(2)
        return logits
