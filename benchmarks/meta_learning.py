"""The federated meta-learning paper's measures and ablations, for the few-shot learner as a classifier.

A row's score is its highest relation to a class of the support set: the latest frauds that the learner
trained on, clustered. The threshold is the one with the best F1 on the validation rows.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import islice
from time import perf_counter

import numpy as np
import torch
from sklearn import metrics

from benchmarks.reference_sets import SETS, parser
from benchmarks.tables import print_table
from dubio.feedback.federation.rounds import Rules
from dubio.feedback.updaters.support_set import TRAFFIC_ROWS
from dubio.models.federated.averaging import Update
from dubio.models.federated.bank_profile import Conventions
from dubio.models.federated.layout import arrays_of
from dubio.models.federated.local_training import PRACTICE
from dubio.models.fewshot.episodes import Episodes
from dubio.models.fewshot.support import Cases, gather_support, worth_keeping
from dubio.models.fewshot.training import PRACTICES, fit_learner, practise
from dubio.models.training.fit import validation_start
from dubio.models.training.recipes import DEFAULT
from dubio.offline.examples import examples_of
from dubio.offline.federation.consortium import charter_of, rounds
from dubio.offline.federation.holdings import Holdings, deal
from dubio.offline.federation.split import Split
from dubio.offline.training import contract_of

BANKS = 8
SPLIT_BY = {"ieee-cis": "card1", "ulb": "V1"}


def scores(learner, bank):
    """By method, for the validation rows and the test rows."""
    frauds, traffic = bank.early[bank.early.is_fraud][::-1], bank.early[~bank.early.is_fraud][-TRAFFIC_ROWS:]
    frauds = frauds[worth_keeping(frauds.fraud_types)]
    cases = Cases(frauds.fraud_types, frauds.fraud_types, learner.embed(frauds.features))
    approved = np.zeros(len(traffic.features), bool)
    prototypes = gather_support(learner, "", cases, learner.embed(traffic.features), approved, 0).prototypes
    found = defaultdict(list)
    for rows in (bank.validation, bank.test):
        embeddings = learner.embed(rows.features)
        centred = embeddings - prototypes.centre
        found["relation"].append(learner.relate(embeddings, prototypes).amax(1))
        # The traffic's centre is the genuine class's prototype.
        found["prototype"].append(centred.norm(dim=1) - torch.cdist(centred, prototypes.means).amin(1))
    return found


def measures(banks, found):
    """`found`: for each bank, the scores of its validation and test rows."""
    validation, test = (np.concatenate(part) for part in zip(*found, strict=True))
    known, truth = (
        np.concatenate([getattr(b, part).is_fraud for b in banks]) for part in ("validation", "test")
    )
    precision, recall, thresholds = metrics.precision_recall_curve(known, validation)
    flagged = test >= thresholds[(precision * recall / (precision + recall + 1e-12))[:-1].argmax()]
    return {
        "accuracy": metrics.accuracy_score(truth, flagged),
        "precision": metrics.precision_score(truth, flagged, zero_division=0),
        "recall": metrics.recall_score(truth, flagged),
        "F1": metrics.f1_score(truth, flagged),
        "AP": metrics.average_precision_score(truth, test),
    }


class LearnerOnly:
    """A `LocalTraining` without the ensemble, which these measures do not use."""

    def __init__(self, charter, bank, seed):
        self.charter, self.rows = charter, len(bank.early.features)
        self.episodes = Episodes(bank.early, np.random.default_rng(seed))
        self.untrained = charter.layout.learner(charter.weights)

    def learner(self, weights):
        return practise(self.charter.layout.learner(weights), self.untrained, self.episodes, PRACTICE)

    def contribution(self, weights):
        return Update(arrays_of("learner", self.learner(weights)), self.rows)


def federated(banks, conventions, seed):
    """After as many episodes at each bank as it would have had alone."""
    charter = charter_of({name: bank.early for name, bank in banks.items()}, conventions, 1, seed)
    studies = {name: LearnerOnly(charter, bank, seed) for name, bank in banks.items()}
    start = arrays_of("learner", charter.layout.learner(charter.weights))
    torch.manual_seed(seed)
    *_, weights = islice(rounds(studies, start, Rules()), PRACTICES["mlp"].episodes // PRACTICE.episodes - 1)
    return [local_training.learner(weights) for local_training in studies.values()]


def variants(whole, banks, conventions, seed):
    usual = PRACTICES["mlp"]
    for name, encoder, practice in (
        ("default: MLP, K-tuplet, relation", "mlp", usual),
        ("triplet (K = 1)", "mlp", replace(usual, negatives=1)),
        ("ResNet-34", "resnet", PRACTICES["resnet"]),
        ("no episodes", "mlp", replace(usual, episodes=0)),
    ):
        learner, started = fit_learner(whole.early, encoder, seed, practice=practice), perf_counter()
        found = scores(learner, whole)
        speed = {
            "rows/s": (len(whole.validation.features) + len(whole.test.features)) / (perf_counter() - started)
        }
        yield name, measures([whole], [found["relation"]]) | speed
        if practice is usual:
            yield "nearest prototype", measures([whole], [found["prototype"]])
    alone = [fit_learner(bank.early, "mlp", seed) for bank in banks.values()]
    for name, learners in (("alone", alone), ("federated", federated(banks, conventions, seed))):
        found = [scores(*pair)["relation"] for pair in zip(learners, banks.values(), strict=True)]
        yield f"{BANKS} banks, {name}", measures(banks.values(), found)


def summary(runs):
    cells = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    speed = cells.pop("rows/s", None)
    spreads = {
        name: f"{c.mean():.{4 if name == 'accuracy' else 3}f} ± {c.std():.3f}" for name, c in cells.items()
    }
    return spreads | {"rows/s": None if speed is None else float(np.median(speed).round(-2))}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    for name in filter(SPLIT_BY.get, options.sets):
        past = SETS[name][0].read(options.data)
        contract = contract_of(past.history)
        test = SETS[name][1].read(options.data, contract)
        examples = examples_of(past, contract)[1]
        start = validation_start(examples.is_fraud, DEFAULT.validation)
        whole = Holdings(examples, start, examples_of(test, contract)[1])
        banks = deal(past, test, contract, Split.of(past.rows, SPLIT_BY[name], BANKS))
        runs = defaultdict(list)
        for seed in range(options.seeds):
            for variant, result in variants(whole, banks, Conventions.of(contract), seed):
                runs[variant].append(result)
        print_table([{name: variant} | summary(results) for variant, results in runs.items()])


if __name__ == "__main__":
    main()
