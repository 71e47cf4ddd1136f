"""`dubio replay` on IEEE-CIS: what retraining, a review budget and step-up save, and how fast it runs.

The model and the ledger come from `train`; `gap` and `test` are replayed; `test` is measured. IEEE-CIS names
no cards, so blocking is measured on the test week of the Handbook set.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_table


def dubio(*arguments):
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-m", "dubio", *map(str, arguments)])
    return json.loads(printed), time.perf_counter() - started


def blocking(options):
    arguments = [model_for("handbook", options), *SETS["handbook"][1].arguments(options.data), "--json"]
    flags = ["--retrain-every", "never", "--extra-reviews", 0, "--block-cards", "never,30d"]
    for summary in dubio("replay", *arguments, *flags)[0]["scenarios"]:
        (listed,) = summary["rules"] or [{}]
        yield {"scenario": summary["name"], "cost": summary["cost"]} | {
            f"list: {key}": listed.get(key, 0) for key in ("hits", "frauds", "changed", "earned", "cost")
        }


class Bench:
    def __init__(self, options):
        files = [options.data / "ieee-cis" / f"{part}.parquet" for part in ("train", "gap", "test")]
        start = pd.read_parquet(files[1], columns=["TransactionDT"]).TransactionDT.min()
        self.arguments, self.out = (
            [model_for("ieee-cis", options), *files, "--from", start, "--json"],
            options.out,
        )
        self.test = pd.read_parquet(files[2], columns=["TransactionID", "TransactionAmt", "isFraud"])

    def dubio(self, command, *flags):
        return dubio(command, *self.arguments, *flags)

    def replay(self, name, *flags):
        """For each scenario, its summary and its figures on `test`, worked out here from the decisions."""
        result, _ = self.dubio("replay", *flags, "--extra-reviews", 0, "--out", self.out / name)
        decisions = pd.read_parquet(self.out / name / "decisions.parquet")
        for summary in result["scenarios"]:
            rows = decisions[decisions.scenario == summary["name"]].set_index("transaction_id")
            rows = rows.loc[self.test.TransactionID.astype(str)]
            fraud, amounts = self.test.isFraud.to_numpy() == 1, self.test.TransactionAmt.to_numpy()
            if_wrong = np.where(fraud, amounts + 15, 0.1 * amounts + 5)
            challenged = (rows.action == "challenge").to_numpy()
            wrong = (np.where(challenged, rows.final_action, rows.action) == "decline") != fraud
            fees = challenged.sum() * summary["challenges"]["assumed"]["fee"] if challenged.any() else 0
            yield (
                summary,
                {
                    "AP": average_precision_score(fraud, rows.fraud_probability),
                    "reviewed": f"{(rows.route == 'review').mean():.2%}",
                    "cost": if_wrong[wrong].sum() + fees,
                    "cost if held": if_wrong[wrong & (rows.route != "review").to_numpy()].sum() + fees,
                    "challenged": f"{challenged.mean():.2%}",
                    "frauds through": (wrong & fraud).sum(),
                    "genuine stopped": (wrong & ~fraud).sum(),
                },
            )

    def retraining(self, delays):
        for delay in delays:
            ((summary, test),) = self.replay(delay, "--retrain-every", "14d", "--label-delay", delay)
            models = f"{summary['promotions']} of {len(summary['retrainings'])}"
            yield {"labels": delay, "new models": models, "AP": test["AP"]}

    def frozen(self, delays):
        for delay in delays:
            ((_, test),) = self.replay(f"frozen-{delay}", "--retrain-every", "never", "--label-delay", delay)
            yield {"labels": delay} | test

    def budget(self):
        flags = ["--retrain-every", "never", "--policy", "entropy,expected-loss", "--review-budget", "0,1%"]
        return [
            {"scenario": s["name"]} | {key: t[key] for key in ("reviewed", "cost", "cost if held")}
            for s, t in self.replay("budget", *flags)
        ]

    def step_up(self):
        for name, flags in (("none", []), ("default", ["--challenge"])):
            ((_, test),) = self.replay(f"step-up-{name}", "--retrain-every", "never", *flags)
            yield {"step-up": name} | test

    def speed(self, turns=3):
        """Medians of runs that take turns, for a shared machine's speed drifts."""
        frozen = ["replay", "--retrain-every", "never", "--out", self.out / "speed"]
        commands = {
            "predict": ["predict", "--out", self.out / "predicted.parquet"],
            "replay --extra-reviews 0": [*frozen, "--extra-reviews", 0],
            "replay": frozen,
        }
        taken = np.median([[self.dubio(*one)[1] for one in commands.values()] for _ in range(turns)], axis=0)
        return [
            {"command": name, "seconds": seconds, "ratio of speeds": taken[0] / seconds}
            for name, seconds in zip(commands, taken, strict=True)
        ]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--out", type=Path, default=Path("build/replay"))
    arguments.add_argument(
        "--parts", nargs="+", default=["speed", "budget", "step-up", "blocking", "frozen", "retraining"]
    )
    arguments.add_argument("--delays", nargs="+", default=["1d", "7d", "30d", "realistic"])
    options = arguments.parse_args()
    bench = Bench(options)
    parts = {
        "speed": bench.speed,
        "budget": bench.budget,
        "step-up": bench.step_up,
        "blocking": lambda: blocking(options),
        "frozen": lambda: bench.frozen(options.delays),
        "retraining": lambda: bench.retraining(options.delays),
    }
    for part in options.parts:
        print_table(list(parts[part]()))


if __name__ == "__main__":
    main()
