"""Simulated federated learning, compared with each bank training alone and with all rows pooled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from ...arrays import Floats
from ...feedback.federation.rounds import Rules
from ...models.bundle import Bundle, Contract
from ...models.data.examples import Examples
from ...models.ensemble.model import Model, Predictor
from ...models.federated.averaging import Weights
from ...models.federated.bank_profile import Conventions
from ...models.federated.local_training import LocalTraining
from ...models.federated.spec import Charter
from ...models.hardware import CPU, Hardware
from ...models.progress import Progress, silently
from ...models.training.fit import calibrated, fit
from ...models.training.recipes import DEFAULT, Recipe
from ..examples import training_rows
from ..outcomes import require_labels, warn_of_hindsight
from ..period import Period
from ..training import train
from .consortium import charter_of, rounds
from .holdings import Holdings, deal
from .results import Precisions, Results, average_precision
from .split import Split

PATIENCE = 8
"""Early stopping: the most rounds without an improvement on the validation rows."""
CLOSING = 0.25
"""Extra rounds that also train on the validation rows, as a share of the chosen rounds.

The freshest rows are the most valuable.
"""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The settings of a simulated federation."""

    recipe: Recipe = DEFAULT
    most_rounds: int = 60
    rules: Rules = field(default_factory=Rules)
    hardware: Hardware = CPU


def simulate(
    past: Period,
    test: Period,
    contract: Contract,
    split: Split,
    setup: Setup,
    pooled: Bundle | None = None,
    progress: Progress = silently,
) -> Results:
    """Train and test in all three ways. `pooled`, if given, is what `train` made of all of `past`."""
    require_labels(test.rows)
    banks, seed, hardware = deal(past, test, contract, split), setup.rules.seed, setup.hardware
    tests = {name: bank.test for name, bank in banks.items()}
    federated, by_round, chosen = _federate(banks, Conventions.of(contract), setup, progress)

    alone: dict[str, Model] = {}
    for name, bank in banks.items():
        progress("Each bank alone", len(alone), len(banks))
        alone[name], _ = fit(
            bank.past.features, bank.past.is_fraud, setup.recipe, seed=seed, hardware=hardware
        )
    progress("Each bank alone", len(alone), len(banks))

    recipe = replace(setup.recipe, few_shot=None)
    pooled = pooled or train(past, contract, recipe, seed=seed, hardware=hardware, progress=progress)[0]
    warn_of_hindsight(int(test.rows.transactions.times[0]), pooled)
    # With the features of all rows, as one bank would compute them.
    rows, everyone = training_rows(replace(test, until=None), contract)
    owners = split.owners(rows)
    pooled_tests = {name: everyone[owners == name] for name in banks}
    return Results(
        trained_on={name: bank.past.is_fraud for name, bank in banks.items()},
        is_fraud={name: rows.is_fraud for name, rows in tests.items()},
        scores={
            "alone": _scores(alone, tests, hardware),
            "federated": _scores(federated, tests, hardware),
            "pooled": _scores(dict.fromkeys(banks, pooled.model), pooled_tests, hardware),
        },
        by_round=by_round,
        chosen_round=chosen,
    )


def _federate(
    banks: Mapping[str, Holdings], conventions: Conventions, setup: Setup, progress: Progress
) -> tuple[dict[str, Model], list[Precisions], int]:
    """Each bank's model, the shared model's precision by round, and the round that was chosen."""
    progress("Rounds", 0, setup.most_rounds)
    early = {name: bank.early for name, bank in banks.items()}
    charter = charter_of(early, conventions, setup.recipe.members, setup.rules.seed)
    trainings = _local_trainings(charter, early, setup)
    by_round, chosen, weights = _choose_round(trainings, charter.weights, banks, setup, progress)
    calibrations = {
        name: calibrated(
            local_training.adapted_model(weights), banks[name].validation, setup.hardware
        ).calibration
        for name, local_training in trainings.items()
    }

    del trainings  # two sets of them would double the memory
    trainings = _local_trainings(charter, {name: bank.past for name, bank in banks.items()}, setup)
    results, closing = rounds(trainings, weights, setup.rules), math.ceil(CLOSING * chosen)
    for number in range(1, closing + 1):
        weights = next(results)
        progress("Rounds on all rows", number, closing)
    models = {
        name: replace(local_training.adapted_model(weights), calibration=calibrations[name])
        for name, local_training in trainings.items()
    }
    return models, by_round, chosen


def _local_trainings(
    charter: Charter, rows: Mapping[str, Examples], setup: Setup
) -> dict[str, LocalTraining]:
    seeded = enumerate(rows, setup.rules.seed)
    return {
        name: LocalTraining(charter, rows[name], seed, setup.hardware, setup.recipe) for seed, name in seeded
    }


def _choose_round(
    trainings: Mapping[str, LocalTraining],
    start: Weights,
    banks: Mapping[str, Holdings],
    setup: Setup,
    progress: Progress,
) -> tuple[list[Precisions], int, Weights]:
    validation = {name: bank.validation for name, bank in banks.items()}
    test = {name: bank.test for name, bank in banks.items()}
    by_round, best, chosen, result = [], -1.0, 0, start
    for number, weights in enumerate(islice(rounds(trainings, start, setup.rules), setup.most_rounds), 1):
        models = {
            name: replace(local_training.shared_model(weights), passes=0)
            for name, local_training in trainings.items()
        }
        validated, tested = (_precision(models, rows, setup.hardware) for rows in (validation, test))
        by_round.append((validated, tested))
        progress("Rounds", number, setup.most_rounds)
        if (validated or 0) > best:
            best, chosen, result = validated or 0, number, weights
        elif number - chosen >= PATIENCE:
            break
    progress("Rounds", len(by_round), len(by_round))
    return by_round, chosen, result


def _precision(models: Mapping[str, Model], rows: Mapping[str, Examples], hardware: Hardware) -> float | None:
    return average_precision(
        {name: own.is_fraud for name, own in rows.items()}, _scores(models, rows, hardware)
    )


def _scores(
    models: Mapping[str, Model], rows: Mapping[str, Examples], hardware: Hardware
) -> dict[str, Floats]:
    return {name: Predictor(models[name], hardware).predict(rows[name].features).probability for name in rows}
