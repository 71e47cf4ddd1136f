"""The support set: a bank's latest verified frauds, as classes that new payments are compared with."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...arrays import Bools, Ints, Texts
from ..data.features import Features
from .encoders import Perceptron
from .learner import Learner
from .prototypes import Background, Prototypes
from .screening import Screen

EXTRA_REVIEWS = 0.008
"""The usual share of traffic: under 1% even where the next hours differ from those it was fitted to."""

MOST_TYPES, CASES_OF_A_TYPE = 12, 16
MOST_UNTYPED = 192
CASES_IN_A_CLUSTER = 16
"""On average. Smaller clusters fit what their cases share by chance, and catch less."""
NAMED_CASES = 3
LEAST_SCORE = 0.05
"""However many reviews are left, a payment must resemble a class this much."""
LATEST, LATEST_SLACK = 0.25, 1.25
"""Cases are recent, so drifting traffic resembles them ever more. Its latest part may overspend this much."""


class Resemblance(NamedTuple):
    """A payment's match with the support set: the fraud type and the ids of the nearest cases."""

    fraud_type: str | None
    cases: list[str]
    """The nearest first."""


@dataclass(frozen=True)
class Cases:
    """Verified frauds, the latest first."""

    ids: Texts
    fraud_types: Texts
    embeddings: Tensor


@dataclass(frozen=True, kw_only=True)
class Support:
    """A support set: verified frauds in classes, their prototypes, and the threshold for a match."""

    model_version: str
    """Embeddings mean nothing to another model's learner."""
    cases: Cases
    classes: Tensor  # (cases,)
    prototypes: Prototypes
    threshold: float
    """On the logit of the relation score."""
    _screens: dict[Learner, Screen] = field(default_factory=dict, init=False, repr=False, compare=False)

    def resemblances(self, learner: Learner, features: Features) -> dict[int, Resemblance]:
        """For each row that resembles a class."""
        if not (rows := self._candidates(learner, features)):
            return {}
        embeddings = learner.embed(features[np.array(rows)])
        logits, likeliest = learner.relate(embeddings, self.prototypes).max(1)
        found = {}
        for row in np.flatnonzero(logits > self.threshold).tolist():
            members = np.flatnonzero(self.classes == likeliest[row])
            distances = (self.cases.embeddings[members] - embeddings[row]).square().sum(1)
            nearest = members[distances.argsort(stable=True)[:NAMED_CASES].numpy()]
            found[rows[row]] = Resemblance(
                self.cases.fraud_types[nearest[0]], self.cases.ids[nearest].tolist()
            )
        return found

    def _candidates(self, learner: Learner, features: Features) -> list[int]:
        if learner not in self._screens:
            if not isinstance(learner.encoder, Perceptron):
                return list(range(len(features)))
            self._screens[learner] = Screen(learner, learner.encoder, self.prototypes)
        return self._screens[learner].passing(features, self.threshold)


def worth_keeping(fraud_types: Texts) -> Ints:
    """Of frauds with the latest first, the places of those that a support set holds."""
    by_type: dict[str | None, list[int]] = {None: []}
    for place, name in enumerate(fraud_types.tolist()):
        by_type.setdefault(name, []).append(place)
    untyped, *typed = by_type.values()
    kept = [untyped[:MOST_UNTYPED], *(one[:CASES_OF_A_TYPE] for one in typed[:MOST_TYPES])]
    return np.array(sorted(place for places in kept for place in places), np.int64)


def gather_support(
    learner: Learner,
    model_version: str,
    cases: Cases,
    missed: Bools,
    traffic: Tensor,
    approved: Bools,
    share: float,
) -> Support:
    """Build a support set whose threshold would have sent at most `share` of `traffic` to review.

    The traffic is in time order, and only its `approved` rows can be sent. `missed` marks such cases.
    """
    background = Background(traffic)
    classes = torch.from_numpy(_classes(cases, traffic.mean(0)))
    pooled = torch.stack(
        [cases.embeddings[classes == each].mean(0) for each in range(int(classes.max()) + 1)]
    )
    prototypes = background.prototypes(pooled)
    prototypes = replace(prototypes, directions=prototypes.directions * _needs(classes, missed)[:, None])

    logits = learner.relate(traffic, prototypes).amax(1).masked_fill(~torch.tensor(approved), -math.inf)
    threshold = max(
        math.log(LEAST_SCORE / (1 - LEAST_SCORE)),
        _exceeded_by(share, logits),
        _exceeded_by(LATEST_SLACK * share, logits[-math.ceil(LATEST * len(logits)) :]),
    )
    return Support(
        model_version=model_version, cases=cases, classes=classes, prototypes=prototypes, threshold=threshold
    )


def _needs(classes: Tensor, missed: Bools) -> Tensor:
    """Up to 1 for each class. One that the policy mostly stops by itself leaves the reviews to the others."""
    shares = (classes.bincount(torch.tensor(missed).float()) + 0.5) / (classes.bincount() + 0.5)
    return (shares / shares.max()).sqrt()


def _exceeded_by(share: float, logits: Tensor) -> float:
    return float(logits.sort(descending=True).values[min(int(share * len(logits)), len(logits) - 1)])


def _classes(cases: Cases, centre: Tensor) -> Ints:
    """One for each type, and clusters of the cases without one."""
    from sklearn.cluster import AgglomerativeClustering  # slow to import, and scoring never needs it

    untyped = np.equal(cases.fraud_types, np.array(None))
    classes = np.zeros(len(untyped), np.int64)
    if (clusters := math.ceil(untyped.sum() / CASES_IN_A_CLUSTER)) > 1:
        directions = functional.normalize(cases.embeddings[torch.tensor(untyped)] - centre)
        classes[untyped] = AgglomerativeClustering(clusters).fit_predict(directions.numpy())
    classes[~untyped] = clusters + np.unique(cases.fraud_types[~untyped], return_inverse=True)[1]
    return classes
