from dataclasses import replace

import numpy as np
import pytest

from dubio.models.data.examples import Examples
from dubio.models.ensemble.calibration import Calibration
from dubio.models.ensemble.model import Predictor
from dubio.models.hardware import CPU, Hardware
from dubio.models.training.fine_tuning import update
from dubio.models.training.recipes import DEFAULT, PAPER
from tests.models.conftest import needs_gpu


def updated(model, features, is_fraud, weights, hardware=CPU, recipe=DEFAULT):
    fresh = np.arange(len(is_fraud)) >= len(is_fraud) // 2
    examples = Examples(features, is_fraud, weights, np.full(len(features), None))
    return update(replace(model, calibration=Calibration()), examples, fresh, recipe, 0, hardware)


def test_a_new_category_is_learned_and_the_old_model_is_left_as_it_was(default_model, past):
    features, is_fraud, _ = past
    attacked = np.arange(len(is_fraud)) >= len(is_fraud) - 200
    features = replace(features, categorical=np.where(attacked[:, None], "app", features.categorical))
    before = Predictor(default_model).predict(features[attacked]).probability
    model = updated(default_model, features, is_fraud | attacked, np.ones(len(is_fraud)))
    assert before.mean() < 0.1
    assert Predictor(model).predict(features[attacked]).probability.mean() > 0.5
    assert Predictor(default_model).predict(features[attacked]).probability.tolist() == before.tolist()


def test_weights_undo_a_selection_by_label(default_model, past, future):
    features, is_fraud, _ = past
    kept = is_fraud | (np.arange(len(is_fraud)) % 10 == 0)
    weights = np.where(is_fraud, 1.0, 10.0)[kept]
    weighed, plain = (
        Predictor(updated(default_model, features[kept], is_fraud[kept], w))
        .predict(future[0])
        .probability.mean()
        for w in (weights, np.ones_like(weights))
    )
    assert weighed == pytest.approx(future[2].mean(), rel=0.25)
    assert plain > 3 * future[2].mean()


def test_a_model_of_the_papers_recipe_can_be_updated(paper_model, past, future):
    model = updated(paper_model, *past[:2], np.ones(len(past[1])), recipe=replace(PAPER, epochs=5))
    assert np.corrcoef(Predictor(model).predict(future[0]).probability, future[2])[0, 1] > 0.8


@needs_gpu
def test_a_model_updated_on_a_gpu_runs_on_the_cpu(default_model, past, future):
    model = updated(default_model, *past[:2], np.ones(len(past[1])), Hardware.choose("cuda"))
    assert np.corrcoef(Predictor(model).predict(future[0]).probability, future[2])[0, 1] > 0.8
