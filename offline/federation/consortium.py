"""Simulated banks in one process, which run the live system's federated rounds on rows from a file."""

from collections.abc import Iterator, Mapping

import numpy as np

from ...errors import DubioError
from ...feedback.federation.rounds import LocalBanks, RoundLog, Rules, play_round
from ...models.data.categories import Vocabulary
from ...models.data.encoding import PiecewiseEncoder
from ...models.data.examples import Examples
from ...models.federated.averaging import Update, Weights
from ...models.federated.bank_profile import Conventions, Description
from ...models.federated.local_training import LocalTraining
from ...models.federated.sharing import NOTHING_SHARED, Sharing
from ...models.federated.spec import Charter, found_charter
from ...models.fewshot.learner import tail_encoding
from ...models.training.recipes import DEFAULT


def charter_of(
    banks: Mapping[str, Examples],
    conventions: Conventions,
    members: int,
    seed: int,
    sharing: Sharing = NOTHING_SHARED,
) -> Charter:
    """The federation's spec, from the profile that each bank would publish of a model of these rows."""
    rng, descriptions = np.random.default_rng(seed), {}
    for name, examples in banks.items():
        own = len(conventions.numeric + conventions.derived)  # a founder has no shared feature yet
        numeric = examples.features.numeric[:, :own]
        encoding = PiecewiseEncoder.fit(numeric, np.empty(0, np.int64), examples.is_fraud, rng)
        categories = sum(Vocabulary.fit(examples.features.categorical, DEFAULT.least_category_count).sizes)
        descriptions[name] = Description.of(
            conventions, encoding, tail_encoding(examples.features), categories
        )
    return found_charter(descriptions, members=members, seed=seed, sharing=sharing)


def rounds(trainings: Mapping[str, LocalTraining], weights: Weights, rules: Rules) -> Iterator[Weights]:
    """The averaged weights after each round."""
    banks = LocalBanks({name: SimulatedBank(local_training) for name, local_training in trainings.items()})
    round_log = RoundLog(weights)
    while (played := play_round(banks, round_log, rules)) and played.outcome == "averaged":
        yield round_log.weights
    raise DubioError(f"The federation cannot go on. {played}")


class SimulatedBank:
    """A bank in the same process.

    It is always ready, and the caller decides which round's result to adapt.
    """

    def __init__(self, local_training: LocalTraining) -> None:
        self._local_training = local_training

    def is_ready(self) -> bool:
        return True

    def contribute(self, number: int, weights: Weights) -> Update:
        return self._local_training.contribution(weights)

    def wants(self, number: int) -> bool:
        return False

    def receive(self, number: int, weights: Weights) -> None:
        raise AssertionError("It wants none.")
