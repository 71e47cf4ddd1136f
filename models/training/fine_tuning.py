"""Fine-tuning a trained model on new labels, at a cost that follows their number and not the history's."""

from dataclasses import replace

import numpy as np

from ...arrays import Bools, Floats, Ints
from ..data.examples import Examples, TrainingBatch
from ..data.features import Features
from ..ensemble.model import Model
from ..hardware import CPU, Hardware, seeded
from .augmentation import blends
from .optimiser import Optimiser
from .recipes import Recipe

FRESH_SHARE = 0.5
"""The least share of new rows among those drawn. Older ones are replayed so that they are not forgotten."""
SHOWINGS = 6
"""How often each fresh fraud is drawn, on average, unless the recipe fixes its epochs."""
MOST_DRAWS = 2_000_000


def update(
    model: Model, examples: Examples, fresh: Bools, recipe: Recipe, seed: int, hardware: Hardware = CPU
) -> Model:
    """The model after learning by its `recipe` from `examples`, of which the `fresh` ones are new to it.

    It keeps its encoding of numbers and its calibration, and learns the categories that have become common.
    """
    rng, is_fraud, weights = np.random.default_rng(seed), examples.is_fraud, examples.weights.astype(float)
    fresh_frauds, old_frauds = (weights[is_fraud & part].sum() for part in (fresh, ~fresh))
    # Both classes by one factor, which leaves the odds of fraud as they are.
    weights[fresh] *= max(1, FRESH_SHARE / (1 - FRESH_SHARE) * old_frauds / fresh_frauds)
    weights, enrichment = enriched(weights, is_fraud, recipe)
    showings = SHOWINGS if recipe.validation else recipe.epochs
    rows = int(showings * (is_fraud & fresh).sum() * weights.sum() / weights[is_fraud & fresh].sum())

    with seeded(seed, hardware.device):
        start = _with_new_categories(model, examples.features, recipe)
        real = TrainingBatch.of(examples.features, is_fraud, start.vocabulary)
        augmented = blends(real, weights, recipe, rng) if recipe.taught else real
        optimiser = Optimiser(start, real, augmented, enrichment, recipe, rng, hardware.device)
        optimiser.run(draw_evenly(weights, np.clip(rows, recipe.least_tuning_draws, MOST_DRAWS), rng))
    return optimiser.model()


def enriched(weights: Floats, is_fraud: Bools, recipe: Recipe) -> tuple[Floats, float]:
    """Weights that draw the recipe's number of genuine rows for each fraud, and the factor on the frauds'."""
    weights = weights.astype(float)
    if not recipe.genuine_per_fraud:
        return weights, 1
    enrichment = weights[~is_fraud].sum() / weights[is_fraud].sum() / recipe.genuine_per_fraud
    weights[is_fraud] *= enrichment
    return weights, float(enrichment)


def draw_evenly(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Each row as often as its weight says, to within one: independent draws would miss many frauds."""
    reach = weights.cumsum()
    marks = (np.arange(count) + rng.random()) * reach[-1] / count
    rows: Ints = reach[:-1].searchsorted(marks)
    return rows


def _with_new_categories(model: Model, features: Features, recipe: Recipe) -> Model:
    if not model.ensemble.architecture.categories:
        return model
    vocabulary = model.vocabulary.extended(features.categorical, recipe.least_category_count)
    return replace(model, vocabulary=vocabulary, ensemble=model.ensemble.with_codes(vocabulary.sizes))
