"""Simulated federated learning, compared with each bank training alone and with all rows pooled."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from ...arrays import Floats
from ...feedback.federation.rounds import Rules
from ...models.bundle import Bundle, Contract
from ...models.data.examples import Examples
from ...models.data.features import Features
from ...models.ensemble.model import Model, Predictor
from ...models.federated.averaging import Weights
from ...models.federated.bank_profile import Conventions
from ...models.federated.local_training import LocalTraining
from ...models.federated.sharing import NOTHING_SHARED, Sharing
from ...models.federated.spec import Charter
from ...models.fewshot.training import Practice
from ...models.hardware import CPU, Hardware
from ...models.progress import Progress, silently
from ...models.training.recipes import DEFAULT, Recipe
from ...stream.profiles.derivation import narrowed
from ..examples import training_rows
from ..outcomes import require_labels, warn_of_hindsight
from ..period import Period
from ..training import train
from .adoption import Adoption, Stages, adopt
from .consortium import charter_of, rounds
from .holdings import Holdings, deal
from .results import Results, average_precision
from .split import Split
from .sums import shared_tables

PATIENCE = 8
"""Early stopping: the most rounds without an improvement on the validation rows."""
CLOSING = 0.5
"""Extra rounds that also train on the validation rows, as a share of the chosen rounds.

The freshest rows are the most valuable. With fewer rounds they are not fully learned, and more gain nothing.
"""
NO_EPISODES = Practice(episodes=0)
"""No figure here depends on the few-shot learner."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The settings of a simulated federation."""

    recipe: Recipe = DEFAULT
    most_rounds: int = 60
    rules: Rules = field(default_factory=Rules)
    sharing: Sharing = NOTHING_SHARED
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
    test, seed, hardware = test.after(past.history), setup.rules.seed, setup.hardware
    banks = _deal(past, test, contract, split, setup)
    tests = {name: bank.test.features for name, bank in banks.items()}
    shared, by_round, chosen = _federate(banks, Conventions.of(contract), setup, progress)

    own: dict[str, Stages] = {}
    adoptions: dict[str, Adoption] = {}
    for name, bank in banks.items():
        progress("Each bank alone, and blended", len(own), len(banks))
        own[name] = Stages.alone(bank, contract, setup.recipe, seed, hardware)
        adoptions[name] = adopt(bank, contract, own[name], shared.pop(name), hardware)
    progress("Each bank alone, and blended", len(own), len(banks))
    alone = {name: _scores(own[name].final, narrowed(tests[name], contract), hardware) for name in banks}
    ungated = {
        name: _scores(one.blend, tests[name], hardware) if one.blend else alone[name]
        for name, one in adoptions.items()
    }

    recipe = replace(setup.recipe, few_shot=None)
    pooled = pooled or train(past, contract, recipe, seed=seed, hardware=hardware, progress=progress)[0]
    warn_of_hindsight(int(test.rows.transactions.times[0]), pooled)
    # With the features of all rows, as one bank would compute them.
    rows, everyone = training_rows(replace(test, until=None), contract)
    owners, of_pooled = split.owners(rows), _scores(pooled.model, everyone.features, hardware)
    return Results(
        trained_on={name: bank.past.is_fraud for name, bank in banks.items()},
        is_fraud={name: bank.test.is_fraud for name, bank in banks.items()},
        scores={
            "alone": alone,
            "federated": {name: (ungated if adoptions[name].is_promoted else alone)[name] for name in banks},
            "ungated": ungated,
            "pooled": {name: of_pooled[owners == name] for name in banks},
        },
        adoptions=adoptions,
        by_round=by_round,
        chosen_round=chosen,
    )


def _deal(past: Period, test: Period, contract: Contract, split: Split, setup: Setup) -> dict[str, Holdings]:
    """With the shared features after each bank's own."""
    sharing, least = setup.sharing, setup.rules.least_banks
    if sharing:
        tables = shared_tables(test.history, split, sharing, contract.label_delay, least)
        past, test = replace(past, shared=tables), replace(test, shared=tables)
    return deal(past, test, contract.extended(sharing.statistics()), split)


def _federate(
    banks: Mapping[str, Holdings], conventions: Conventions, setup: Setup, progress: Progress
) -> tuple[dict[str, Stages], list[float | None], int]:
    """Each bank's adapted model, the shared model's precision by round, and the round that was chosen."""
    progress("Rounds", 0, setup.most_rounds)
    early = {name: bank.early for name, bank in banks.items()}
    charter = charter_of(early, conventions, setup.recipe.members, setup.rules.seed, setup.sharing)
    trainings = _local_trainings(charter, early, setup)
    by_round, chosen, weights = _choose_round(trainings, charter.weights, banks, setup, progress)
    adapted = {name: local_training.adapted_model(weights) for name, local_training in trainings.items()}

    del trainings  # two sets of them would double the memory
    trainings = _local_trainings(charter, {name: bank.past for name, bank in banks.items()}, setup)
    results, closing = rounds(trainings, weights, setup.rules), math.ceil(CLOSING * chosen)
    for number in range(1, closing + 1):
        weights = next(results)
        progress("Rounds on all rows", number, closing)
    return (
        {name: Stages(adapted[name], trainings[name].adapted_model(weights)) for name in banks},
        by_round,
        chosen,
    )


def _local_trainings(
    charter: Charter, rows: Mapping[str, Examples], setup: Setup
) -> dict[str, LocalTraining]:
    return {
        name: LocalTraining(charter, rows[name], seed, setup.hardware, setup.recipe, NO_EPISODES)
        for seed, name in enumerate(rows, setup.rules.seed)
    }


def _choose_round(
    trainings: Mapping[str, LocalTraining],
    start: Weights,
    banks: Mapping[str, Holdings],
    setup: Setup,
    progress: Progress,
) -> tuple[list[float | None], int, Weights]:
    is_fraud = {name: bank.validation.is_fraud for name, bank in banks.items()}
    by_round, best, chosen, result = [], -1.0, 0, start
    for number, weights in enumerate(islice(rounds(trainings, start, setup.rules), setup.most_rounds), 1):
        models = {name: replace(trainings[name].shared_model(weights), passes=0) for name in banks}
        scores = {
            name: _scores(models[name], banks[name].validation.features, setup.hardware) for name in banks
        }
        by_round.append(validated := average_precision(is_fraud, scores))
        progress("Rounds", number, setup.most_rounds)
        if (validated or 0) > best:
            best, chosen, result = validated or 0, number, weights
        elif number - chosen >= PATIENCE:
            break
    progress("Rounds", len(by_round), len(by_round))
    return by_round, chosen, result


def _scores(model: Model, features: Features, hardware: Hardware) -> Floats:
    return Predictor(model, hardware).predict(features).probability
