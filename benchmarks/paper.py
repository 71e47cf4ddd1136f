"""The uncertainty paper's experiment on IEEE-CIS: a balanced sample, split 70/30 at random.

It writes the report of MCD, ensemble and EMCD, and violin plots of one network over repeated splits. A
random split lets a model see the future, so these figures compare with the paper's and with nothing else.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.metrics import accuracy_score, precision_score, recall_score
from sklearn.model_selection import train_test_split

from benchmarks.tables import print_table
from dubio.cli.output import progress_bars
from dubio.models.data.features import Features, Schema
from dubio.models.ensemble.model import Predictor
from dubio.models.hardware import Hardware
from dubio.models.policy.policy import Policy
from dubio.models.training.fit import fit
from dubio.models.training.recipes import choose_recipe
from dubio.offline.evaluation import PAPER_THRESHOLD, Outcomes, evaluate
from dubio.offline.outcomes import with_combination
from dubio.offline.reading import read_history
from dubio.offline.report.evaluation import write_report


class Experiment:
    def __init__(self, files, hardware, progress):
        history = read_history(files)
        frauds, genuine = (np.flatnonzero(history.labels == label) for label in (1, 0))
        genuine = np.random.default_rng(0).choice(genuine, len(frauds), replace=False)
        sample = history[np.concatenate([frauds, genuine])]
        self.transactions, self.is_fraud = sample.transactions, sample.labels == 1
        own = self.transactions.features
        self.features = Features(
            Schema((*own.schema.numeric, "amount"), own.schema.categorical),
            np.column_stack([own.numeric, self.transactions.amounts.astype(np.float32)]),
            own.categorical,
        )
        self.hardware, self.progress = hardware, progress

    def split(self, seed):
        rows = np.arange(len(self.is_fraud))
        return train_test_split(rows, test_size=0.3, stratify=self.is_fraud, random_state=seed)

    def train(self, recipe, rows, name, seed=0):
        def progress(_, done, total):
            self.progress(name, done, total)

        options = {"seed": seed, "hardware": self.hardware, "progress": progress}
        return fit(self.features[rows], self.is_fraud[rows], recipe, **options)[0]

    def three_methods(self):
        """Their outcomes on one split, and the widths of the ensemble's most accurate member."""
        train, test = self.split(0)
        features, is_fraud, transactions = self.features[test], self.is_fraud[test], self.transactions[test]
        lone = self.train(choose_recipe("paper", "mcd"), train, "MCD")
        many = self.train(choose_recipe("paper", "emcd"), train, "Ensemble")
        ensemble = Predictor(many, self.hardware, passes=0)
        emcd = Predictor(many, self.hardware).predict(features)
        methods = {
            "single network": Predictor(lone, self.hardware, passes=0).predict(features).probability,
            "MCD": Predictor(lone, self.hardware).predict(features).probability,
            "ensemble": ensemble.predict(features).probability,
            "EMCD": emcd.probability,
        }
        outcomes = Outcomes(
            is_fraud=is_fraud,
            amounts=transactions.amounts,
            times=transactions.times,
            cards=transactions.cards,
            **vars(emcd),
            reviewed=Policy().reviews(emcd, transactions.amounts),
            declined=Policy().declines(emcd, transactions.amounts),
            challenged=np.zeros(len(is_fraud), bool),
            reasons=np.where(Policy().reviews(emcd, transactions.amounts), "uncertain", "certain").astype(
                object
            ),
            methods=with_combination(methods),
        )
        right = ((ensemble.logits(features) > 0) == torch.tensor(is_fraud)).sum(1)
        return outcomes, many.ensemble.architecture.widths[right.argmax()]

    def one_network(self, widths, seed):
        train, test = self.split(seed)
        recipe = replace(choose_recipe("paper", "ensemble", members=1), widths=[(w, w) for w in widths])
        model = self.train(recipe, train, "One network", seed)
        truth, said = self.is_fraud[test], Predictor(model).predict(self.features[test]).probability > 0.5
        return {
            "accuracy": accuracy_score(truth, said),
            "sensitivity": recall_score(truth, said),
            "specificity": recall_score(~truth, ~said),
            "precision": precision_score(truth, said),
        }


def draw_violins(spread, path):
    figure = Figure((6.4, 3.4), dpi=130, layout="constrained")
    axes = figure.subplots()
    axes.violinplot(list(spread.values()), showmeans=True)
    axes.set_xticks(range(1, len(spread) + 1), spread)
    axes.set_title(f"One network over {len(spread['accuracy'])} random splits", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("history", type=Path, nargs="+", help="the IEEE-CIS files")
    parser.add_argument("--out", type=Path, default=Path("build/paper"))
    parser.add_argument("--repeats", type=int, default=100, help="splits for the violins; the paper has 100")
    options = parser.parse_args()

    with progress_bars() as progress:
        experiment = Experiment(options.history, Hardware.choose(), progress)
        outcomes, widths = experiment.three_methods()
    evaluation = evaluate(outcomes, Policy(PAPER_THRESHOLD, "entropy", budget=None))
    facts = {"Sample": f"{len(experiment.is_fraud):,} rows, half of them fraud", "Split": "70/30, at random"}
    write_report(evaluation, options.out, title="The uncertainty paper's experiment", facts=facts)
    print(f"{facts['Sample']}; {len(experiment.features.schema.names)} features; best widths {widths}\n")
    print_table(
        [
            {"method": name, "accuracy": 1 - method.wrong.mean()}
            | {key: method.measures()[key] for key in ("uacc", "usen", "uspe", "upre", "ece")}
            for name, method in evaluation.methods.items()
        ]
    )

    with progress_bars() as experiment.progress:
        runs = [experiment.one_network(widths, seed) for seed in range(1, options.repeats + 1)]
    spread = {measure: [run[measure] for run in runs] for measure in runs[0]}
    draw_violins(spread, options.out / "violins.png")
    print_table([{"measure": m, "mean": np.mean(v), "deviation": np.std(v)} for m, v in spread.items()])


if __name__ == "__main__":
    main()
