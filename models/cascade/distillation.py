"""Knowledge distillation: training a small student to predict the ensemble's output and its own error."""

import math
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...arrays import Floats
from ..data.features import Features
from ..ensemble.model import Model, Predictor
from ..ensemble.uncertainty import Estimate
from ..hardware import CPU, Hardware, seeded
from ..progress import Progress, silently
from ..training.augmentation import hidden_cells, swaps
from .early_exit import StageCalibration
from .student import DistilledModel, Guesser, Student, StudentCalibration

FEWEST_ROWS, MOST_ROWS = 1000, 120_000
"""Fewer could not show that a student can be trusted. Of more, the latest are taken."""
MOST_CALIBRATION_ROWS = 20_000
TARGET_PASSES, REFERENCE_PASSES = 128, 1024
"""The most passes, of all members together, for a training target and for a row of the calibration set."""
REFERENCE_ERRORS = 2
"""Where the calibration set's answers lack passes, they are raised by this many standard errors."""
SUSPECT_SHARE = 0.3
"""The share of augmented rows drawn by fraud probability: at its own rate, fraud is too rare to learn."""
DIRECTIONS, DIRECTION_ROWS = 64, 4096
EPOCHS, BATCH_SIZE, LEARNING_RATE = 8, 512, 1e-2
ERROR_WEIGHT = 0.3
LEAST_PROBABILITY, LEAST_INFORMATION = 1e-7, 1e-7


def distil(
    model: Model,
    features: Features,
    amounts: Floats,
    *,
    seed: int = 0,
    hardware: Hardware = CPU,
    progress: Progress = silently,
) -> DistilledModel | None:
    """Distil the model on ordinary traffic in time order.

    The latest rows are held out as the calibration set. It needs no labels.
    """
    if len(features) < FEWEST_ROWS:
        return None
    progress("Distilling", 0, 3)
    features, rng = features[-MOST_ROWS:], np.random.default_rng(seed)
    if optional := features.schema.optional:
        hidden = hidden_cells(optional, features.numeric.shape, rng)
        features = replace(features, numeric=np.where(hidden, np.nan, features.numeric))
    held_out = min(len(features) // 3, MOST_CALIBRATION_ROWS)
    real, unseen = features[:-held_out], features[-held_out:]
    teacher, batcher = Predictor(model, hardware), model.batcher(hardware)

    with seeded(seed, hardware.device):
        student = _untrained_student(model, real[rng.permutation(len(real))[:DIRECTION_ROWS]]).to(
            hardware.device
        )
        teacher_estimate = teacher.estimate(real, TARGET_PASSES)
        progress("Distilling", 1, 3)
        blends = _blends(real, teacher_estimate.probability, rng)
        targets = _targets(Estimate.join([teacher_estimate, teacher.estimate(blends, TARGET_PASSES)])).to(
            hardware.device
        )
        progress("Distilling", 2, 3)
        sketches = (
            batcher.each(rows, lambda x, codes, _: student.sketch(x, codes)) for rows in (real, blends)
        )
        _train(student, torch.cat([*chain(*sketches)]), targets)

    answers = teacher.estimate(unseen, REFERENCE_PASSES).shifted(REFERENCE_ERRORS)
    student_calibration = StudentCalibration(
        Guesser(student, batcher).estimate(unseen).stacked,
        np.stack([answers.probability, answers.mutual_information]),
        amounts[-held_out:],
    )
    stage_calibration = StageCalibration.of(teacher, unseen, student_calibration.amounts)
    progress("Distilling", 3, 3)
    return DistilledModel(student.cpu(), student_calibration, stage_calibration)


@torch.no_grad()
def _untrained_student(model: Model, sample: Features) -> Student:
    """A student whose sketch keeps the directions in which the members' first layers vary most.

    They hold most of what the ensemble knows of each feature and category, even of those that are too
    rare for the student to meet.
    """
    on_inputs, on_codes = model.ensemble.first_weights()
    whole = Student(model.ensemble.offsets, on_inputs, on_codes, on_inputs.new_zeros(on_inputs.shape[1]))
    batcher = model.batcher(CPU)
    layers = torch.cat(batcher.each(sample, lambda inputs, codes, _: whole.sketch(inputs, codes)))
    _, sizes, directions = torch.pca_lowrank(layers, min(DIRECTIONS, *layers.shape))
    # Halfway to equal variances: the small directions can be heard, and their noise is not blown up.
    deviations = (sizes / math.sqrt(len(layers))).clamp(min=1e-6)
    directions *= 2 / (deviations.clamp(min=1e-3 * deviations[0]) * deviations[0]).sqrt()
    return Student(whole.offsets, on_inputs @ directions, on_codes @ directions, layers.mean(0) @ directions)


def _blends(real: Features, probability: Floats, rng: np.random.Generator) -> Features:
    """Augmented rows: later payments will fall between the real ones, and the ensemble can label any row."""
    suspicion = probability + LEAST_PROBABILITY
    chances = (1 - SUSPECT_SHARE) / len(real) + SUSPECT_SHARE * suspicion / suspicion.sum()
    real, donors = (real[rows] for rows in rng.choice(len(real), (2, len(real)), p=chances))
    return real.blended(donors, swaps((len(real), len(real.schema.names)), rng))


def _targets(teacher_estimate: Estimate) -> Tensor:
    odds = torch.from_numpy(teacher_estimate.probability).logit(LEAST_PROBABILITY)
    information = torch.from_numpy(teacher_estimate.mutual_information).clamp(min=LEAST_INFORMATION).log()
    return torch.stack([odds, information], dim=1).float()


def _train(student: Student, sketches: Tensor, targets: Tensor) -> None:
    """Fit the guesses by their absolute error, and their usual errors by a Laplace likelihood."""
    with torch.no_grad():
        *_, last_bias = student.head.parameters()
        last_bias[:2] = targets.mean(0)
    optimizer = torch.optim.Adam(student.parameters(), fused=True)
    batches = torch.cat([torch.randperm(len(targets)) for _ in range(EPOCHS)]).to(targets.device)
    steps = math.ceil(len(batches) / BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, steps, pct_start=0.1)
    for rows in batches.tensor_split(steps):
        guesses, log_errors = student.head(sketches[rows]).chunk(2, dim=1)
        errors = functional.l1_loss(guesses, targets[rows], reduction="none")
        surprise = errors.detach() * log_errors.clamp(min=-20).neg().exp() + log_errors
        optimizer.zero_grad()
        (errors + ERROR_WEIGHT * surprise).mean().backward()
        optimizer.step()
        schedule.step()
