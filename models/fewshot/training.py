"""Episodic training of the few-shot encoder and the relation module together."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.examples import Examples
from ..hardware import CPU, seeded
from ..progress import Progress, silently
from .encoders import EncoderName
from .episodes import MEMBERS, WAYS, Episode, Episodes
from .learner import Learner, tail_encoding
from .losses import draw_negatives, relation_loss, tuplet_loss
from .prototypes import Background

TUPLET_WEIGHT = 3
BACKGROUND_ROWS, BACKGROUND_EPISODES = 1500, 10
"""The background is measured on so many rows, anew after so many episodes."""


@dataclass(frozen=True, kw_only=True)
class Practice:
    """The hyperparameters of episodic training."""

    episodes: int = 150
    negatives: int = 8
    """The K of the K-tuplet loss."""
    learning_rate: float = 1e-4
    weighting_rate: float = 2.5e-3
    """Of the inputs' weights. Only known types teach these: made-up kinds do not say where fraud shows."""
    restraint: float = 0.01
    """How far each episode draws the weights back to their untrained values.

    Left alone, the learner comes to look only for what the frauds that it knows have in common.
    """


PRACTICES: dict[EncoderName, Practice] = {
    "mlp": Practice(),
    "resnet": Practice(learning_rate=5e-4, restraint=0),
}


def fit_learner(
    examples: Examples,
    name: EncoderName,
    seed: int,
    progress: Progress = silently,
    practice: Practice | None = None,
) -> Learner:
    features = examples.features
    with seeded(seed, CPU.device):
        start = Learner(tail_encoding(features), len(features.schema.categorical), name)
        episodes = Episodes(examples, np.random.default_rng(seed))
        return practise(start, start, episodes, practice or PRACTICES[name], progress)


def practise(
    start: Learner, untrained: Learner, episodes: Episodes, practice: Practice, progress: Progress = silently
) -> Learner:
    """A copy of the learner, after episodic training. The caller seeds torch's global generator."""
    learner = deepcopy(start)
    others = dict(learner.named_parameters())
    weighting = [others.pop(name) for name in others.keys() & {"encoder.log_weights"}]  # a ResNet has none
    groups: list[dict[str, Any]] = [
        {"params": list(others.values())},
        {"params": weighting, "lr": practice.weighting_rate},
    ]
    optimizer = torch.optim.Adam(groups, practice.learning_rate, fused=True)
    for done in range(practice.episodes):
        if done % BACKGROUND_EPISODES == 0:
            background = Background(learner.embed(episodes.traffic(BACKGROUND_ROWS)))
        episode = episodes.draw()
        for weight in weighting:
            weight.requires_grad_(episode.is_typed)
        loss = _loss(learner, episode, background, practice, mining=done >= practice.episodes / 2)
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        for weight, rest in zip(learner.parameters(), untrained.parameters(), strict=True):
            weight.data.lerp_(rest.data, practice.restraint)
        progress("Few-shot learner", done + 1, practice.episodes)
    return learner


def _loss(
    learner: Learner, episode: Episode, background: Background, practice: Practice, mining: bool
) -> Tensor:
    embeddings, members = learner(episode.features), WAYS * MEMBERS
    belongs, rows = torch.from_numpy(episode.belongs), torch.arange(len(embeddings))

    # Each member of a kind is an anchor, and the next one its positive.
    points = functional.normalize(embeddings - embeddings[members:].mean(0))
    anchors = points[:members].view(WAYS, MEMBERS, -1)
    to_positive = (anchors - anchors.roll(1, dims=1)).square().sum(2).flatten()
    to_all, is_negative = 2 - 2 * points[:members] @ points.T, ~belongs.T.repeat_interleave(MEMBERS, 0)
    to_negatives = draw_negatives(to_positive, to_all, is_negative, practice.negatives, mining)

    pooled = embeddings[:members].view(WAYS, MEMBERS, -1)[:, : episode.shots].mean(1)
    is_query = (rows % MEMBERS >= episode.shots) | (rows >= members)
    logits = learner.relation(embeddings[is_query], background.prototypes(pooled))
    return TUPLET_WEIGHT * tuplet_loss(to_positive, to_negatives) + relation_loss(logits, belongs[is_query])
