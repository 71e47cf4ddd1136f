"""What the passes' disagreement adds: the share of the errors' cost that a 1% review budget finds.

Without it, reviews go to the highest expected loss. With it, they go to the highest loss if the log odds were
off by some of their standard deviations over the passes. How many is chosen on the validation rows, which
hold the same novelty as the test rows, and so favour it.
"""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.peers.concrete_dropout import ConcreteDropout
from benchmarks.reference_sets import BEFORE_IEEE_TEST, DAY_108, Split
from benchmarks.tables import print_table
from dubio.clock import DAY, SECOND
from dubio.demo.simulator import simulate
from dubio.models.data.examples import Examples
from dubio.models.ensemble.calibration import Calibration
from dubio.models.ensemble.model import Predictor
from dubio.models.ensemble.uncertainty import RunningMoments
from dubio.models.policy.policy import DEFAULT_BUDGET, DEFAULT_POLICY
from dubio.models.training.fit import fit
from dubio.models.training.recipes import DEFAULT
from dubio.offline.examples import training_rows
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of

RECIPE = replace(DEFAULT, members=3, passes=8, epochs=4, validation=0)
DEVIATIONS = 0.5, 1, 2, 4
HIDDEN_PRODUCT, HIDDEN_KINDS = "R", ("stolen-card", "account-takeover")


@dataclass(frozen=True)
class Setting:
    training: Examples
    later: Examples
    amounts: np.ndarray
    is_test: np.ndarray
    """The other later rows validate."""
    is_familiar: np.ndarray
    scenarios: dict
    """By name, the later rows that each has."""


def ieee(data):
    period = Split("ieee-cis/test.parquet", str(51 * 86_400), earlier=BEFORE_IEEE_TEST).read(data)
    rows, examples = training_rows(period, contract_of(period.history))
    seconds, features = (rows.transactions.times - rows.transactions.times[0]) // SECOND, examples.features
    is_familiar = features.categorical[:, features.schema.categorical.index("ProductCD")] != HIDDEN_PRODUCT
    later, is_test = seconds >= 50 * 86_400, seconds >= int(DAY_108) - 51 * 86_400
    scenarios = {"later months": is_familiar[later], "a new product": later[later]}
    amounts = rows.transactions.amounts[later]
    return Setting(
        examples[~later & is_familiar],
        examples[later],
        amounts,
        is_test[later],
        is_familiar[later],
        scenarios,
    )


def simulated(seed):
    payments = simulate(cards=1500, days=90, seed=seed)
    history = read_history(
        [payments[~(payments.fraud_type.isin(HIDDEN_KINDS) & (payments.timestamp < "2025-02-10"))]]
    )
    rows, examples = training_rows(Period(history, 0), contract_of(history))
    days = (rows.transactions.times - rows.transactions.times[0]) / DAY
    later, is_familiar = days >= 40, ~np.isin(examples.fraud_types, HIDDEN_KINDS)
    amounts, scenarios = rows.transactions.amounts[later], {"new kinds of fraud": later[later]}
    return Setting(
        examples[~later], examples[later], amounts, days[later] >= 55, is_familiar[later], scenarios
    )


def estimators(setting, seed):
    """Each one's passes over the later rows: (passes, rows)."""
    rows, later = setting.training, setting.later.features
    model = fit(rows.features, rows.is_fraud, RECIPE, seed=seed)[0]
    three = {
        "MCD": Predictor(model, members=1).logits(later),
        "ensemble": Predictor(model, passes=0).logits(later),
        "EMCD, the default": Predictor(model).logits(later),
    }
    yield from three.items()
    most = RECIPE.members * RECIPE.passes
    yield "the three combined", torch.cat([one.repeat(most // len(one), 1) for one in three.values()])
    concrete = ConcreteDropout(model).fit(rows, RECIPE, np.random.default_rng(seed))
    print(f"Concrete dropout's rates by layer: {concrete.logits.sigmoid().mean((1, 2, 3)).tolist()}")
    yield "concrete dropout", concrete.passes(later, RECIPE.passes)
    single, seeds = replace(RECIPE, members=1), range(seed + 1, seed + 1 + RECIPE.members)
    members = (fit(rows.features, rows.is_fraud, single, seed=own)[0] for own in seeds)
    yield "a teacher for each member", torch.cat([Predictor(member).logits(later) for member in members])


def found(setting, passes, rows):
    """The share of the errors' cost that is reviewed, by each way of choosing the reviews."""
    passes, amounts, is_fraud = passes[:, rows], setting.amounts[rows], setting.later.is_fraud[rows]
    prediction = RunningMoments.of(passes.sigmoid()[None]).estimate().prediction
    policy, declined = DEFAULT_POLICY, DEFAULT_POLICY.declines(prediction, amounts)
    loss = policy.loss(is_fraud, amounts, declined, np.zeros_like(declined))
    log_odds, spread = (
        torch.tensor(prediction.probability).logit(1e-9),
        passes.std(0) * torch.tensor(1 - 2 * declined),
    )

    def stake(deviations):
        of_approving, of_declining = policy.costs.expected(
            (log_odds + deviations * spread).sigmoid().numpy(), amounts
        )
        return np.where(declined, of_declining, of_approving)

    doubts = {deviations: stake(deviations) for deviations in (0, *DEVIATIONS)}
    doubts["information"] = prediction.mutual_information * policy.costs.of_missed_fraud(amounts)
    reviews = int(DEFAULT_BUDGET * len(loss))
    return {
        way: loss[doubt.argsort()[-reviews:]].sum() / loss.sum() for way, doubt in doubts.items()
    }, loss.sum()


def measure(setting, seed):
    for name, passes in estimators(setting, seed):
        known = ~setting.is_test & setting.is_familiar
        passes = Calibration.fit(passes[:, known], torch.tensor(setting.later.is_fraud[known]))(passes)
        for scenario, rows in setting.scenarios.items():
            chosen = max(DEVIATIONS, key=found(setting, passes, rows & ~setting.is_test)[0].get)
            shares, cost = found(setting, passes, rows & setting.is_test)
            yield {
                "rows": scenario,
                "passes": name,
                "cost of all errors": float(cost),
                "found without": f"{shares[0]:.1%}",
                "with": f"{shares[chosen]:.1%}",
                "deviations": f"{chosen:g}",
                "by mutual information × amount": f"{shares['information']:.1%}",
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder of the data sets; else the simulator")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.manual_seed(options.seed)
    setting = ieee(options.data) if options.data else simulated(options.seed)
    print_table(sorted(measure(setting, options.seed), key=lambda row: row["rows"]))


if __name__ == "__main__":
    main()
