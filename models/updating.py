"""Carrying a trained model on with new labels, at a cost that follows their number and not the history's."""

from dataclasses import replace

import numpy as np

from .arrays import Bools, Floats, Ints
from .descent import Descent
from .examples import Examples
from .features import Features
from .hardware import CPU, Hardware, seeded
from .lessons import Lessons
from .model import Model
from .recipes import DEFAULT
from .teacher import blends

RECIPE = DEFAULT
FRESH_SHARE = 0.5
"""Of the rows drawn, at least. The others are older ones, so that what they taught is not forgotten."""
SHOWINGS = 6
"""How often each fresh fraud is drawn, on average."""
GENUINE_PER_FRAUD = 8
FEWEST_DRAWS, MOST_DRAWS = 60_000, 2_000_000


def update(model: Model, examples: Examples, fresh: Bools, seed: int, hardware: Hardware = CPU) -> Model:
    """The model after learning from `examples`, of which the `fresh` ones are new to it.

    It keeps its encoding of numbers and its calibration, and learns the categories that have become common.
    """
    rng, is_fraud, weights = np.random.default_rng(seed), examples.is_fraud, examples.weights.astype(float)
    fresh_frauds, old_frauds = (weights[is_fraud & part].sum() for part in (fresh, ~fresh))
    # Both classes by one factor, which leaves the odds of fraud as they are.
    weights[fresh] *= max(1, FRESH_SHARE / (1 - FRESH_SHARE) * old_frauds / fresh_frauds)
    frauds = int(
        SHOWINGS * (is_fraud & fresh).sum() * weights[is_fraud].sum() / weights[is_fraud & fresh].sum()
    )
    rows = np.clip(frauds * (1 + GENUINE_PER_FRAUD), FEWEST_DRAWS, MOST_DRAWS)

    weights, enrichment = enriched(weights, is_fraud)
    with seeded(seed, hardware.device):
        start = _with_new_categories(model, examples.features)
        real = Lessons.of(examples.features, is_fraud, start.vocabulary)
        descent = Descent(start, real, blends(real, weights, rng), enrichment, RECIPE, rng, hardware.device)
        descent.run(draw_evenly(weights, rows, rng))
    return descent.model()


def enriched(weights: Floats, is_fraud: Bools) -> tuple[Floats, float]:
    """Weights that draw `GENUINE_PER_FRAUD` genuine rows for each fraud, and the factor on the frauds'."""
    weights = weights.astype(float)
    enrichment = weights[~is_fraud].sum() / weights[is_fraud].sum() / GENUINE_PER_FRAUD
    weights[is_fraud] *= enrichment
    return weights, float(enrichment)


def draw_evenly(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Each row as often as its weight says, to within one: independent draws would miss many frauds."""
    reach = weights.cumsum()
    marks = (np.arange(count) + rng.random()) * reach[-1] / count
    rows: Ints = reach[:-1].searchsorted(marks)
    return rows


def _with_new_categories(model: Model, features: Features) -> Model:
    if not model.ensemble.architecture.categories:
        return model
    vocabulary = model.vocabulary.extended(features.categorical, RECIPE.least_category_count)
    return replace(model, vocabulary=vocabulary, ensemble=model.ensemble.with_codes(vocabulary.sizes))
