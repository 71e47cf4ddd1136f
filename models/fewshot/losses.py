"""The few-shot learner's tuplet and relation losses. Distances are squared, and so lie between 0 and 4."""

import torch
from torch import Tensor

MARGIN = 0.5


def tuplet_loss(to_positive: Tensor, to_negatives: Tensor) -> Tensor:
    """The K-tuplet loss of distances (anchors,) and (anchors, K). With K = 1 it is the triplet loss."""
    return (to_positive[:, None] - to_negatives + MARGIN).relu().mean()


def draw_negatives(
    to_positive: Tensor, to_all: Tensor, is_negative: Tensor, count: int, mining: bool
) -> Tensor:
    """Distances to `count` random negatives of each anchor: (anchors, rows) -> (anchors, count).

    `mining` takes the semi-hard ones first: those beyond the positive, but by less than the margin.
    """
    lead = to_all - to_positive[:, None]
    priority = torch.rand_like(to_all) + 2 * is_negative + (mining & (lead > 0) & (lead < MARGIN))
    return to_all.gather(1, priority.topk(count).indices)


def relation_loss(logits: Tensor, belongs: Tensor) -> Tensor:
    """The squared error of the relation scores, summed over classes: both are (queries, classes)."""
    return (logits.sigmoid() - belongs.float()).square().sum(1).mean()
