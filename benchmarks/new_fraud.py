"""A kind of fraud that training never saw: how much of it ten verified examples catch, with no retraining.

Each trial takes ten consecutive frauds of the kind into a support set, beside the other frauds so far, and
is measured on all that follows them. The threshold is fitted again as often as the feedback service would.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.reference_sets import SETS, model_for
from benchmarks.tables import print_table
from dubio.clock import DAY, LATEST
from dubio.demo.simulator import simulate
from dubio.demo.stories import FRAUD
from dubio.feedback.updaters.support_set import RENEWAL, TRAFFIC_ROWS
from dubio.models.fewshot.support import EXTRA_REVIEWS, Cases, gather_support, worth_keeping
from dubio.models.policy.policy import Policy
from dubio.models.storage import load_bundle
from dubio.models.training.recipes import choose_recipe
from dubio.offline.period import Period
from dubio.offline.prediction import score_period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of, train
from dubio.stream.decider import Decider
from dubio.stream.profiles.derivation import model_inputs

SHOTS, TRIALS = 10, 5
HIDDEN_PRODUCTS = ("H", "R", "S")


class Trials:
    def __init__(self, bundle, later):
        scored = list(score_period(later, Decider(bundle, Policy())))
        self.stopped = np.concatenate(
            [batch.decisions.reviewed | batch.decisions.declined for batch in scored]
        )
        derived = np.concatenate([batch.derived for batch in scored])[-len(self.stopped) :]
        inputs = model_inputs(later.rows.transactions, derived, bundle.contract)
        self.rows, self.learner = later.rows, bundle.learner
        self.embeddings, self.inputs = self.learner.embed(inputs), self.learner.inputs(inputs)

    def of(self, kind, is_of_kind):
        own = np.flatnonzero(is_of_kind)
        tens = own[own > TRAFFIC_ROWS][: SHOTS * TRIALS].reshape(TRIALS, SHOTS)
        results = pd.DataFrame(self.trial(examples, is_of_kind) for examples in tens)
        return {"left out": kind, "frauds": len(own)} | {name: spread(results[name]) for name in results}

    def trial(self, examples, is_of_kind):
        start, stopped = examples[-1] + 1, self.stopped
        others = np.flatnonzero(((self.rows.labels == 1) & ~is_of_kind)[:start])
        known = np.union1d(examples, others)[::-1]
        types = np.where(is_of_kind[known], "the new kind", self.rows.fraud_types[known])
        nearness = np.where(stopped, -1e9, -torch.cdist(self.inputs, self.inputs[examples]).amin(1).numpy())
        methods = {
            "with its type": partial(self.resembles, known, types),
            "no types": partial(self.resembles, known, np.full(len(known), None)),
            "nearest neighbour": lambda seen, rows: (
                nearness[rows] > np.quantile(nearness[seen], 1 - EXTRA_REVIEWS)
            ),
        }
        result, step = {"frozen": stopped[start:][is_of_kind[start:]].mean()}, int(RENEWAL * TRAFFIC_ROWS)
        for name, method in methods.items():
            stretches = (
                (np.setdiff1d(np.arange(first - TRAFFIC_ROWS, first), known), slice(first, first + step))
                for first in range(start, len(stopped), step)
            )
            extra = np.concatenate([method(*stretch) for stretch in stretches]) & ~stopped[start:]
            result |= {
                name: (stopped[start:] | extra)[is_of_kind[start:]].mean(),
                f"{name}: extra": extra.mean(),
            }
        return result

    def resembles(self, known, types, seen, rows):
        kept, embeddings, approved = worth_keeping(types), self.embeddings, ~self.stopped
        cases = Cases(self.rows.transactions.ids[known[kept]], types[kept], embeddings[known[kept]])
        support = gather_support(
            self.learner, "", cases, approved[known[kept]], embeddings[seen], approved[seen], EXTRA_REVIEWS
        )
        return self.learner.relate(embeddings[rows], support.prototypes).amax(1) > support.threshold


def spread(shares):
    places = 2 if shares.max() < 0.02 else 0
    return f"{shares.mean():.{places}%} ({100 * shares.min():.{places}f}–{100 * shares.max():.{places}f})"


def simulated(recipe, seed):
    payments = simulate(cards=1500, days=70, seed=seed)
    for kind in FRAUD:
        too_early = (payments.fraud_type == kind) & (payments.timestamp < "2025-02-07")
        history = read_history([payments[~too_early]])
        start = history.transactions.times[0]
        bundle, _ = train(Period.of(history, until=start + 30 * DAY), contract_of(history), recipe)
        later = Period.of(history, since=start + 37 * DAY)
        yield Trials(bundle, later).of(kind, later.rows.fraud_types == kind)


def real(recipe, options):
    """One model, with the default model's profiles, which has seen no fraud of any of the three products."""

    def products(history):
        features = history.transactions.features
        codes = features.categorical[:, features.schema.categorical.index("ProductCD")]
        return np.where(history.labels == 1, codes, None)

    contract = load_bundle(model_for("ieee-cis", options)).contract
    past, later = (split.read(options.data, contract) for split in SETS["ieee-cis"])
    past = replace(past, history=past.history[~np.isin(products(past.history), HIDDEN_PRODUCTS)])
    hidden = np.isin(products(later.history), HIDDEN_PRODUCTS) & (np.arange(len(later.history)) < later.start)
    later = replace(later, history=later.history[~hidden], start=later.start - hidden.sum())
    # Nor do the profiles ever hear of them, so that ten cases are all that is known.
    untold = np.where(np.isin(products(later.history), HIDDEN_PRODUCTS), LATEST, later.history.label_times)
    trials = Trials(train(past, contract, recipe)[0], replace(later, simulated_label_times=untold))
    return [trials.of(product, products(later.rows) == product) for product in HIDDEN_PRODUCTS]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the data sets; else the simulator")
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="reused if they are there")
    parser.add_argument("--members", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the simulator")
    options = parser.parse_args()
    recipe = choose_recipe(members=options.members)
    print_table(list(real(recipe, options) if options.data else simulated(recipe, options.seed)))


if __name__ == "__main__":
    main()
