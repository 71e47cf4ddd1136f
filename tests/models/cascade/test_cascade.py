from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.cascade.cascade import Cascade
from dubio.models.cascade.distillation import distil
from dubio.models.cascade.early_exit import StageCalibration, StageExitRule
from dubio.models.cascade.student import StudentCalibration
from dubio.models.ensemble.mc_dropout import Sampler
from dubio.models.ensemble.model import Predictor
from dubio.models.ensemble.uncertainty import Estimate, RunningMoments
from dubio.models.hardware import CPU, Hardware
from dubio.models.policy.policy import Costs, Policy
from tests.models.conftest import needs_gpu

AMOUNTS = np.random.default_rng(0).lognormal(4, 1.5, 20_000)
POLICIES = [
    Policy(),
    Policy(0.05),
    Policy(1),
    Policy(0.002, "mutual-information"),
    Policy(10, "expected-loss"),
    Policy(1e9, "expected-loss", Costs(decline_share=0.001, decline_fee=1)),
]


@pytest.fixture(scope="module")
def model(default_model):
    return replace(default_model, passes=200)


@pytest.fixture(scope="module")
def distilled(model, past):
    return distil(model, past[0], AMOUNTS)


@pytest.fixture(scope="module")
def cascade(model, distilled):
    return Cascade(model, distilled)


@pytest.fixture(scope="module")
def exact(model, future):
    return Predictor(model).predict(future[0])


def answer(cascade, features, policy=POLICIES[0], doubted=False, sample_hashes=1.0):
    rows = len(features)
    return cascade.answer(
        features,
        AMOUNTS[:rows],
        policy,
        doubted=np.full(rows, doubted),
        sample_hashes=np.full(rows, sample_hashes),
    )


def routes(policy, prediction):
    amounts = AMOUNTS[: len(prediction.probability)]
    return 2 * policy.reviews(prediction, amounts) + policy.declines(prediction, amounts)


# One cascade serves them all in turn, so a margin that outlived its policy would fail here.
@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.version)
def test_routes_are_those_of_all_passes_for_a_fraction_of_the_work(cascade, future, exact, policy):
    found = answer(cascade, future[0], policy)
    assert (routes(policy, found.prediction) == routes(policy, exact)).mean() >= 0.999
    assert found.passes.mean() < 600 / 10
    assert 0.2 < (found.passes == 0).mean() < 0.99
    assert not routes(policy, found.prediction)[found.passes == 0].any()


def test_a_policy_that_reviews_everything_leaves_the_student_nothing(cascade, future):
    assert answer(cascade, future[0], Policy(0)).passes.min() > 0


def test_doubted_rows_skip_the_student(cascade, future):
    assert answer(cascade, future[0], doubted=True).passes.min() > 0


def test_rows_near_the_threshold_get_the_most_passes(cascade, future, exact):
    passes, distance = answer(cascade, future[0], doubted=True).passes, abs(exact.entropy - 0.4)
    assert passes[distance.argmin()] == 600
    assert set(passes[exact.entropy < 0.05]) == {18}


def test_an_answer_is_that_of_the_passes_it_states(model, cascade, future):
    found = answer(cascade, future[0])
    stages = set(found.passes) - {0}
    assert len(stages) > 3
    for passes in stages:
        rows = found.passes == passes
        expected = Predictor(model, passes=passes // model.members).predict(future[0][rows])
        for name, column in vars(expected).items():
            np.testing.assert_allclose(getattr(found.prediction, name)[rows], column, atol=1e-5)


def test_an_answer_does_not_depend_on_its_batch(cascade, future):
    together, few = answer(cascade, future[0]), answer(cascade, future[0][:150])
    assert few.passes.tolist() == together.passes[:150].tolist()
    np.testing.assert_allclose(few.prediction.probability, together.prediction.probability[:150], atol=1e-5)
    assert len(answer(cascade, future[0][:0]).passes) == 0


def test_exact_runs_every_pass_on_every_row(model, distilled, future, exact):
    found = answer(Cascade(model, distilled, exact=True), future[0])
    assert set(found.passes) == {600}
    np.testing.assert_array_equal(found.prediction.probability, exact.probability)


def test_the_exact_sample_exposes_and_overrules_the_student_of_another_model(model, distilled, future):
    warier = replace(model, calibration=replace(model.calibration, shift=model.calibration.shift + 2))
    cascade, expected = Cascade(warier, distilled), Predictor(warier).predict(future[0])
    unwatched, watched = answer(cascade, future[0]), answer(cascade, future[0], sample_hashes=0.0)
    wrong = (routes(Policy(), unwatched.prediction) != routes(Policy(), expected)).sum()
    assert (unwatched.sample.rows, watched.sample.rows) == (0, 5000)
    assert watched.sample.overruled == wrong > 100
    np.testing.assert_allclose(watched.prediction.probability, expected.probability, atol=1e-5)


def test_a_margin_is_as_wide_as_the_worst_miss_under_its_policy():
    guesses = np.tile([[1e-4], [0], [1], [1]], 1000)  # the usual error is a factor of e
    answers = guesses[:2].copy()
    answers[0, 0] = 0.05
    student_calibration = StudentCalibration(guesses, answers, np.ones(1000))
    assert (
        student_calibration.student_rule(Policy(0.4)).margin == 3
    )  # the least: 5% is 0.29 bits, and approved
    assert (
        student_calibration.student_rule(Policy(0.2)).margin == 6
    )  # 0.2 bits is 3.1%, whose odds are e^5.77 times the guess's


def test_a_student_that_is_sure_and_wrong_gets_no_exit_rule():
    student_calibration = StudentCalibration(
        np.tile([[1e-4], [0], [1e-3], [1]], 1000), np.tile([[0.3], [0]], 1000), np.ones(1000)
    )
    assert student_calibration.student_rule(Policy()) is None


def test_a_stage_that_misled_in_the_rehearsal_needs_a_wider_reach():
    early = np.tile([[0.01], [0], [0.1], [1]], 1000)
    final = early * [[1], [1], [0], [0]]
    final[0, :20] = 0.1  # 0.47 bits; 0.4 is 7.9%, which lies 21 of the early errors away
    stage_calibration = StageCalibration(np.array([30, 60]), np.stack([early, final]), np.ones(1000))
    assert 21 < stage_calibration.rule(Policy()).reaches[30] < 25
    assert stage_calibration.rule(Policy(0.6)).reaches[30] == 3.5


def test_a_dear_stage_is_run_only_for_a_real_chance_of_another_route():
    even = np.log(0.0794 / 0.9206)  # 0.4 bits
    near = Estimate(
        1 / (1 + np.exp(-even + np.array([0.05, 0.2]))), *np.array([[0.01] * 2, [0.1] * 2, [0] * 2])
    )
    doubts = [
        StageExitRule(Policy(), {}).in_doubt(near, passes, np.ones(2)).tolist()
        for passes in (60, 6000, 15_000)
    ]
    assert doubts == [[True, True], [True, False], [False, False]]  # at 0.5 and 2 standard errors


def test_too_few_rows_give_no_student_and_the_ensemble_answers_all(model, past, future):
    assert (distilled := distil(model, past[0][:999], AMOUNTS[:999])) is None
    assert answer(Cascade(model, distilled), future[0]).passes.min() > 0


def test_members_without_dropout_are_distilled_too(paper_model, past, future):
    model = replace(paper_model, passes=0)
    found = answer(Cascade(model, distil(model, past[0][:6000], AMOUNTS[:6000])), future[0])
    assert set(found.passes) == {0, 4}
    same = routes(Policy(), found.prediction) == routes(Policy(), Predictor(model).predict(future[0]))
    assert same.mean() >= 0.999


@pytest.mark.parametrize("field", ["odds", "information"])
def test_the_stated_error_is_how_far_the_remaining_passes_move_an_estimate(field):
    noise = torch.randn(5, 64, 4000, generator=torch.Generator().manual_seed(0))
    votes = (0.3 * noise + torch.linspace(-3, -2, 5)[:, None, None]).sigmoid()
    early, final = (
        RunningMoments.of(votes[:, :32]).estimate(remaining=32),
        RunningMoments.of(votes).estimate(),
    )

    def logarithm(estimate: Estimate):
        odds = estimate.probability / (1 - estimate.probability)
        return np.log(odds if field == "odds" else estimate.mutual_information)

    moves = (logarithm(final) - logarithm(early)) / getattr(early, f"{field}_error")
    assert moves.std() == pytest.approx(1, abs=0.05)
    assert not getattr(final, f"{field}_error").any()


def test_running_out_of_memory_halves_the_batch_and_changes_no_answer(model, future, exact, monkeypatch):
    whole = Sampler.first_layer

    def cramped(sampler, inputs, codes):
        if len(inputs) > 300:
            raise torch.OutOfMemoryError
        return whole(sampler, inputs, codes)

    monkeypatch.setattr(Sampler, "first_layer", cramped)
    found = Predictor(model).predict(future[0][:1100])
    np.testing.assert_allclose(found.probability, exact.probability[:1100], atol=1e-5)


def test_the_arithmetic_that_a_gpu_runs_gives_the_answers_of_numpys(model, distilled, future, monkeypatch):
    def answers():
        features, amounts, never = future[0][:500], future[2][:500], np.zeros(500, bool)
        cascade = Cascade(model, distilled)
        return cascade.answer(features, amounts, Policy(), doubted=never, sample_hashes=np.ones(500))

    by_numpy = answers()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    by_torch = answers()
    assert 0 < np.count_nonzero(by_numpy.passes) < 500
    np.testing.assert_array_equal(by_torch.passes, by_numpy.passes)
    np.testing.assert_allclose(by_torch.prediction.entropy, by_numpy.prediction.entropy, atol=1e-4)


@needs_gpu
def test_a_gpu_that_runs_out_of_memory_still_answers(model, future, exact, caplog):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**28 / torch.cuda.get_device_properties().total_memory)
    try:
        found = Predictor(model, Hardware.choose("cuda", "fp32")).predict(future[0])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "out of memory" in caplog.text
    np.testing.assert_allclose(found.probability, exact.probability, atol=1e-5)


@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("distilled_on", ["cpu", "cuda"])
def test_a_gpu_gives_the_routes_of_the_cpu(model, past, future, exact, precision, distilled_on):
    hardware = Hardware.choose("cuda", precision)
    distilled = distil(model, past[0], AMOUNTS, hardware=hardware if distilled_on == "cuda" else CPU)
    found = answer(Cascade(model, distilled, hardware), future[0])
    assert (routes(Policy(), found.prediction) == routes(Policy(), exact)).mean() >= 0.999
    assert (found.passes == 0).mean() > 0.5


@needs_gpu
def test_a_gpu_is_waited_for_once_whatever_the_members_and_passes(model, future):
    predictor = Predictor(model, Hardware.choose("cuda"))
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchronizing") as waits:
            predictor.predict(future[0])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(waits) == 1
