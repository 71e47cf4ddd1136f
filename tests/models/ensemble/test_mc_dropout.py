from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.errors import InputError
from dubio.models.ensemble.mc_dropout import draw_masks
from dubio.models.ensemble.model import Predictor
from dubio.models.hardware import CPU, Hardware
from tests.models.conftest import needs_gpu
from tests.models.plain_loop import plain_loop, separate_networks


def encoded(model, features):
    codes = model.vocabulary.encode(features.categorical)
    return model.encoder(torch.tensor(features.numeric), torch.tensor(codes))


def columns(prediction):
    return np.stack([prediction.probability, prediction.entropy, prediction.mutual_information])


# One row takes all members in one tile; 1,500 take several chunks, and a few passes at a time.
@pytest.mark.parametrize("rows", [1, 40, 1500])
def test_inference_equals_the_plain_loop_given_its_masks(paper_model, future, rows):
    features = future[0][:rows]
    masks = draw_masks(paper_model.ensemble.architecture, paper_model.passes, paper_model.seed)
    networks = separate_networks(paper_model.ensemble)
    expected = plain_loop(networks, encoded(paper_model, features), paper_model.passes, masks)
    np.testing.assert_allclose(
        columns(Predictor(paper_model).predict(features)), np.stack(expected), atol=1e-5
    )


def test_shared_masks_estimate_what_fresh_dropout_does(paper_model, future):
    features = future[0][:100]
    torch.manual_seed(0)
    expected = plain_loop(separate_networks(paper_model.ensemble), encoded(paper_model, features), 4000)
    found = Predictor(paper_model, passes=4000).predict(features)
    assert found.mutual_information.max() > 0.01
    np.testing.assert_allclose(columns(found), np.stack(expected), atol=0.015)


def test_an_ensemble_runs_each_member_once_without_dropout(paper_model, future):
    features = future[0][:100]
    networks = [network.eval() for network in separate_networks(paper_model.ensemble)]
    expected = plain_loop(networks, encoded(paper_model, features), 1)
    predictor = Predictor(paper_model, passes=0)
    assert predictor.passes == 4
    np.testing.assert_allclose(columns(predictor.predict(features)), np.stack(expected), atol=1e-5)


def test_inference_with_embeddings_equals_the_training_network(default_model, future):
    features = future[0][:200]
    codes = torch.tensor(default_model.vocabulary.encode(features.categorical))
    expected = default_model.calibration(
        default_model.ensemble(encoded(default_model, features), codes)
    ).detach()
    np.testing.assert_allclose(Predictor(default_model, passes=0).logits(features), expected, atol=1e-5)


def test_masks_keep_the_stated_share_and_extend_with_more_passes(paper_model):
    architecture = paper_model.ensemble.architecture
    few, many = (draw_masks(architecture, passes, seed=7)[0] for passes in (10, 1000))
    assert torch.equal(few, many[:, :10])
    assert many[:, :, :256].float().mean().item() == pytest.approx(0.7, abs=0.005)
    assert not torch.equal(many[0, :, :256], many[1, :, :256])


def test_a_score_does_not_depend_on_its_batch(default_model, future):
    features, predictor = future[0], Predictor(default_model)
    together = columns(predictor.predict(features))
    alone = np.hstack([columns(predictor.predict(features[row : row + 1])) for row in range(50)])
    np.testing.assert_allclose(alone, together[:, :50], atol=1e-5)


def test_no_rows_give_no_scores(default_model, future):
    assert columns(Predictor(default_model).predict(future[0][:0])).shape == (3, 0)


@pytest.mark.parametrize("recipe", ["default_model", "paper_model"])
def test_extreme_and_absent_values_give_finite_scores(recipe, request, future):
    numeric = np.array([[3.4e38] * 3, [-3.4e38] * 3, [np.nan] * 3], dtype=np.float32)
    features = replace(future[0], numeric=numeric, categorical=np.array([["new"], [None], [None]]))
    scores = columns(Predictor(request.getfixturevalue(recipe)).predict(features))
    assert ((scores >= 0) & (scores <= 1)).all()


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "bf16", 0.01),
        pytest.param("cuda", "fp32", 1e-5, marks=needs_gpu),
        pytest.param("cuda", "bf16", 0.01, marks=needs_gpu),
    ],
)
def test_other_hardware_agrees_with_the_cpu(default_model, future, device, precision, tolerance):
    features = future[0][:500]
    expected = Predictor(default_model, CPU).predict(features).probability
    found = Predictor(default_model, Hardware.choose(device, precision)).predict(features).probability
    np.testing.assert_allclose(found, expected, atol=tolerance)


@pytest.mark.parametrize(
    ("flags", "dtype"), [({"avx512_f": True}, torch.float32), ({"amx_bf16": True}, torch.bfloat16)]
)
def test_bf16_is_chosen_only_where_the_cpu_has_it(monkeypatch, flags, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
    assert Hardware.choose("cpu").dtype == dtype


def test_asking_for_an_absent_gpu_is_an_error(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="finds no GPU for the device cuda"):
        Hardware.choose("cuda")


@pytest.fixture
def unfit_gpu(monkeypatch):
    """PyTorch lists a GPU, and fails as it does at the first kernel on one that it was not built for."""

    def start():
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a working GPU cannot be made to fail")
def test_a_gpu_that_cannot_compute_is_passed_over_unless_it_was_asked_for(unfit_gpu, caplog):
    assert Hardware.choose("auto") == Hardware.choose("cpu")
    assert "no kernel image is available for execution on the device). Using the CPU." in caplog.text
    with pytest.raises(InputError, match=r"no kernel image.*device cpu"):
        Hardware.choose("cuda")
