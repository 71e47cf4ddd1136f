"""A bank meets a kind of fraud that no bank has seen, while the other banks know other kinds.

Each of four simulated banks has only one kind in its history. Later it meets stolen cards or card testing,
and a learner gets some consecutive cases. It catches a later case by ranking it among the top 1% of payments.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import torch

from benchmarks.peers.meta_learners import PEERS
from benchmarks.tables import print_table
from dubio.demo.simulator import simulate
from dubio.feedback.federation.rounds import Rules
from dubio.feedback.updaters.support_set import TRAFFIC_ROWS
from dubio.models.data.examples import Examples
from dubio.models.federated.averaging import Update
from dubio.models.federated.bank_profile import Conventions
from dubio.models.federated.layout import arrays_of
from dubio.models.federated.local_training import PRACTICE
from dubio.models.fewshot.episodes import Episodes
from dubio.models.fewshot.prototypes import Background
from dubio.models.fewshot.training import PRACTICES, fit_learner, practise
from dubio.offline.examples import examples_of
from dubio.offline.federation.consortium import charter_of, rounds
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of

KNOWN = "account-takeover", "compromised-merchant", "card-list", "night-orders"
NEW = "stolen-card", "card-testing"
SHOTS, TRIALS, REVIEWED = (1, 5, 10), 7, 0.01
THINNING = 5
"""One genuine payment in so many is scored."""
ROUNDS = PRACTICES["mlp"].episodes // PRACTICE.episodes
"""So that a bank trains on as many episodes as it would alone."""


@dataclass(frozen=True)
class Bank:
    past: Examples
    later: Examples
    """With the new kinds as its only frauds."""
    conventions: Conventions

    @classmethod
    def knowing(cls, kind, seed):
        payments = simulate(cards=1000, days=80, seed=seed, rare_fraud=kind == "night-orders")
        is_past = payments.timestamp < "2025-02-15"
        kept = (payments.is_fraud == 0) | np.where(
            is_past, payments.fraud_type == kind, payments.fraud_type.isin(NEW)
        )
        history = read_history([payments[kept]])
        examples = examples_of(Period(history, 0), contract := contract_of(history))[1]
        start = int((is_past & kept).sum())
        return cls(examples[:start], examples[start:], Conventions.of(contract))


class Dubio:
    """A learner, called like its peers."""

    def __init__(self, learner):
        self._learner, self.inputs = learner, learner.inputs

    def __call__(self, traffic, rows):
        encoder, relate = self._learner.encoder, self._learner.relate
        background, queries = Background(encoder(traffic)), encoder(rows)
        return lambda cases: relate(queries, background.prototypes(encoder(cases).mean(0, keepdim=True)))[
            :, 0
        ]


class LearnerOnly:
    """A `LocalTraining` without the ensemble, which these measures do not use."""

    def __init__(self, charter, examples, seed):
        self.charter, self.rows = charter, len(examples.features)
        self.episodes = Episodes(examples, np.random.default_rng(seed))
        self.untrained = charter.layout.learner(charter.weights)

    def learner(self, weights):
        return practise(self.charter.layout.learner(weights), self.untrained, self.episodes, PRACTICE)

    def contribution(self, weights):
        return Update(arrays_of("learner", self.learner(weights)), self.rows)


def federated(charter, pasts, seed):
    """Each bank's learner."""
    trainings = {name: LearnerOnly(charter, past, seed) for name, past in pasts.items()}
    start = arrays_of("learner", charter.layout.learner(charter.weights))
    *_, weights = islice(rounds(trainings, start, Rules()), ROUNDS - 1)
    return [training.learner(weights) for training in trainings.values()]


def contenders(banks, seed):
    """Each with a learner for each bank."""
    torch.manual_seed(seed)
    pasts = {kind: bank.past for kind, bank in banks.items()}
    charter, usual = charter_of(pasts, banks[KNOWN[0]].conventions, 1, seed), PRACTICES["mlp"]
    yield "Dubio, federated", map(Dubio, federated(charter, pasts, seed))
    start = Dubio(charter.layout.learner(charter.weights))
    yield "Dubio, the federation's untrained start", [start] * len(banks)
    alone = {
        "alone": ("mlp", usual),
        "alone, with the triplet loss": ("mlp", replace(usual, negatives=1)),
        "alone, with the ResNet-34": ("resnet", PRACTICES["resnet"]),
        "untrained": ("mlp", replace(usual, episodes=0)),
    }
    for name, (encoder, practice) in alone.items():
        learners = (fit_learner(past, encoder, seed, practice=practice) for past in pasts.values())
        yield f"Dubio, {name}", map(Dubio, learners)
    for name, peer in PEERS.items():
        trained = peer(charter.layout.learner(charter.weights)).fit(
            pasts.values(), len(banks) * usual.episodes
        )
        yield name, [trained] * len(banks)


@torch.no_grad()
def caught(learner, bank):
    """The share of later cases, by kind and number of shots, for each trial."""
    later, traffic = bank.later, learner.inputs(bank.past[~bank.past.is_fraud].features[-TRAFFIC_ROWS:])
    kept = later.is_fraud | (np.arange(len(later.is_fraud)) % THINNING == 0)
    rows, types = learner.inputs(later.features[kept]), later.fraud_types[kept]
    scores_from, is_genuine = learner(traffic, rows), ~later.is_fraud[kept]
    for kind in NEW:
        firsts = np.flatnonzero(types == kind)[: TRIALS * max(SHOTS)].reshape(TRIALS, -1)
        # Each row stands for so many payments.
        payments = ((types == kind) + THINNING * is_genuine) * (np.arange(len(rows)) > firsts.max())
        for shots in SHOTS:
            for cases in firsts[:, :shots]:
                order = scores_from(rows[cases]).argsort(descending=True).numpy()
                top = order[payments[order].cumsum() <= REVIEWED * payments.sum()]
                yield f"{kind}, {shots}", (payments[top] == 1).sum() / (payments == 1).sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    shares = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for seed in parser.parse_args().seeds:
        banks = {kind: Bank.knowing(kind, len(KNOWN) * seed + number) for number, kind in enumerate(KNOWN)}
        for name, learners in contenders(banks, seed):
            for learner, bank in zip(learners, banks.values(), strict=True):
                for column, share in caught(learner, bank):
                    shares[name][column][seed].append(share)
    print_table([{"learner": name} | {c: spread(s) for c, s in row.items()} for name, row in shares.items()])


def spread(by_seed):
    means = [100 * np.mean(shares) for shares in by_seed.values()]
    return f"{np.mean(means):.1f}% ({', '.join(f'{mean:.0f}' for mean in means)})"


if __name__ == "__main__":
    main()
