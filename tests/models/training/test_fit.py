from dataclasses import astuple, replace

import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from dubio.errors import InputError
from dubio.models.ensemble.calibration import Calibration
from dubio.models.ensemble.model import Predictor
from dubio.models.ensemble.network import Architecture, Ensemble
from dubio.models.hardware import Hardware
from dubio.models.training.fit import fit
from dubio.models.training.recipes import choose_recipe
from tests.models.conftest import needs_gpu


@pytest.mark.parametrize("recipe", ["default_model", "paper_model"])
def test_a_model_ranks_nearly_as_well_as_the_truth(recipe, request, future):
    features, is_fraud, chance = future
    found = Predictor(request.getfixturevalue(recipe)).predict(features).probability
    assert average_precision_score(is_fraud, found) > 0.9 * average_precision_score(is_fraud, chance)


def test_probabilities_hold_although_genuine_rows_were_left_out(past, future, small):
    recipe = replace(small, genuine_per_fraud=3, least_steps=0, validation=0, epochs=60)
    model, _ = fit(*past[:2], recipe)
    found = Predictor(model, passes=0).predict(future[0]).probability
    assert found.mean() == pytest.approx(future[2].mean(), rel=0.2)


def test_calibration_recovers_a_planted_distortion():
    torch.manual_seed(0)
    truth = torch.randn(100_000) * 2 - 3
    calibration = Calibration.fit(((truth - 1) / 0.5)[None], torch.rand(len(truth)) < truth.sigmoid())
    assert astuple(calibration) == pytest.approx((0.5, 0.5, 1), abs=0.1)


def test_the_seed_alone_decides_the_model(past, future, small):
    def scores(seed):
        torch.rand(1)
        model, _ = fit(past[0][:3000], past[1][:3000], replace(small, epochs=1, least_steps=5), seed=seed)
        return Predictor(model).predict(future[0][:50]).probability.tolist()

    assert scores(1) == scores(1) != scores(2)


def test_training_drops_its_share_of_units_and_keeps_their_mean():
    torch.manual_seed(0)
    ensemble = Ensemble(Architecture(inputs=1, categories=(), embedding=0, widths=((1,),) * 3, dropout=0.3))
    for weight in ensemble.weights:
        weight.data.fill_(1)
    logits = ensemble.train()(torch.ones(33_333, 1), torch.empty(33_333, 0)).detach()
    assert ((logits == 0).float().mean().item(), logits.mean().item()) == pytest.approx((0.3, 1), abs=0.01)


def test_validation_takes_the_latest_rows_and_does_not_learn_from_them(past, small):
    features, is_fraud, _ = past
    recipe = replace(small, epochs=1)
    _, validation = fit(features, is_fraud, recipe)
    held_out = len(validation.is_fraud)
    assert validation.is_fraud.tolist() == is_fraud[-held_out:].tolist()
    assert held_out / len(is_fraud) == pytest.approx(0.15, abs=0.04)

    shuffled = is_fraud.copy()
    np.random.default_rng(0).shuffle(shuffled[-held_out + 1 :])
    _, blind = fit(features, shuffled, recipe)
    assert (
        np.corrcoef(*(v.prediction.probability.argsort().argsort() for v in (validation, blind)))[0, 1] > 0.99
    )


def test_training_stops_early_when_there_is_only_noise_to_learn(past, small):
    noise = np.random.default_rng(0).random(2000) < 0.1
    stages = []
    fit(past[0][:2000], noise, replace(small, epochs=30), progress=lambda *stage: stages.append(stage))
    assert max(done for stage, done, _ in stages if stage == "Validating") < 15


def test_padding_stays_silent_through_training(paper_model):
    ensemble = paper_model.ensemble
    widths = [member[0] for member in ensemble.architecture.widths]
    narrowest = int(np.argmin(widths))
    assert widths[narrowest] < max(widths)
    assert not ensemble.weights[0][narrowest, :, widths[narrowest] :].any()
    assert not ensemble.weights[1][narrowest, widths[narrowest] :].any()


@needs_gpu
def test_a_model_trained_on_a_gpu_scores_on_the_cpu(past, future, small):
    model, _ = fit(*past[:2], small, hardware=Hardware.choose("cuda"))
    found = Predictor(model).predict(future[0]).probability
    assert average_precision_score(future[1], found) > 0.9 * average_precision_score(future[1], future[2])


def test_one_class_gets_a_sentence(past, small):
    with pytest.raises(InputError, match=r"at least 2 frauds.* has 0 and 100"):
        fit(past[0][:100], np.zeros(100, dtype=bool), small)


def test_the_paper_recipe_is_its_table_ii():
    emcd, ensemble, mcd = (choose_recipe("paper", method) for method in ("emcd", "ensemble", "mcd"))
    assert [(r.members, r.passes) for r in (emcd, ensemble, mcd)] == [(30, 1000), (30, 0), (1, 1000)]
    assert (emcd.dropout, emcd.epochs, emcd.learning_rate) == (0.3, 50, 0.001)
    rng = np.random.default_rng(0)
    assert mcd.draw_widths(rng) == ((256, 64, 16),)
    widths = np.array(emcd.draw_widths(rng))
    assert ((widths >= [256, 64, 16]) & (widths <= [385, 256, 32])).all()
    assert len(set(widths[:, 0])) > 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mcd", "members": 5}, "MCD is one network"),
        ({"method": "ensemble", "passes": 10}, "runs each member once"),
        ({"members": 0}, "number of members goes from 1"),
        ({"passes": 10**9}, "number of passes goes from 1"),
    ],
)
def test_contradictory_sizes_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        choose_recipe(**options)
