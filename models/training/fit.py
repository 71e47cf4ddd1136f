"""Training from scratch: from labelled rows in time order to a calibrated model."""

import logging
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ...arrays import Bools
from ...errors import InputError
from ..data.categories import Vocabulary
from ..data.encoding import ENCODERS
from ..data.examples import Examples, TrainingBatch
from ..data.features import Features
from ..ensemble.calibration import Calibration, log_loss
from ..ensemble.model import Model, Predictor
from ..ensemble.network import Architecture, Ensemble
from ..ensemble.uncertainty import Prediction, RunningMoments
from ..hardware import CPU, Hardware, seeded
from ..progress import Progress, silently
from .augmentation import TAUGHT_APART, blends
from .optimiser import Optimiser
from .recipes import Recipe

FEW_FRAUDS = 100
LONGER_FOR_TWO = 1.25
"""The factor on the epochs of a model that learns to score both with some features and without."""
VALIDATION_PASSES = 8
"""Of each member, at most: enough to calibrate their mean."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Validation:
    """Held-out results: how a model that had seen only the earlier rows did on the latest."""

    epochs: int
    calibration: Calibration
    loss: float
    prediction: Prediction
    is_fraud: Bools
    model: Model
    """That model, not calibrated."""


def fit(
    features: Features,
    is_fraud: Bools,
    recipe: Recipe,
    *,
    seed: int = 0,
    validate_from: int | None = None,
    hardware: Hardware = CPU,
    progress: Progress = silently,
) -> tuple[Model, Validation | None]:
    """Train on rows in time order.

    A recipe with validation first holds out the latest rows to choose the epochs and the calibration,
    then starts again on all rows: the freshest ones are too valuable to leave out. `validate_from`
    is the first of them, if the recipe is not to choose it.
    """
    _require_both_classes(is_fraud)
    if recipe.validation and any(group.share >= TAUGHT_APART for group in features.schema.optional):
        recipe = replace(recipe, epochs=int(recipe.epochs * LONGER_FOR_TWO))
    with seeded(seed, hardware.device):
        validation = None
        if recipe.validation:
            start = validate_from or validation_start(is_fraud, recipe.validation)
            validation = _validate(features, is_fraud, start, recipe, seed, hardware, progress)
        epochs = validation.epochs if validation else recipe.epochs
        progress("Training", 0, epochs)
        trainer = Trainer(features, is_fraud, recipe, seed, hardware.device)
        for epoch in range(1, epochs + 1):
            trainer.run_epoch()
            progress("Training", epoch, epochs)
    calibration = validation.calibration if validation else Calibration()
    return replace(trainer.model(), calibration=calibration), validation


def raw_logits(model: Model, features: Features, hardware: Hardware) -> Tensor:
    """What a calibration is fitted to: (passes, rows)."""
    uncalibrated = replace(model, calibration=Calibration())
    passes = min(model.passes, VALIDATION_PASSES)
    return Predictor(uncalibrated, hardware, passes=passes).logits(features).clone()


def calibrated(model: Model, held_out: Examples, hardware: Hardware) -> Model:
    if not held_out.is_fraud.any():
        return model
    logits, weights = raw_logits(model, held_out.features, hardware), torch.tensor(held_out.weights).float()
    return replace(model, calibration=Calibration.fit(logits, torch.tensor(held_out.is_fraud), weights))


def can_validate(is_fraud: Bools, share: float) -> bool:
    return not is_fraud[: _latest_frauds(is_fraud, share)].all()


def validation_start(is_fraud: Bools, share: float) -> int:
    """Where the latest `share` of the frauds begins, so that both sides have some however they bunch."""
    if not can_validate(is_fraud, share):
        raise InputError(
            "Nearly all frauds come before the first genuine transaction, so no later rows can validate "
            "the model. Check the time column, or name another."
        )
    return _latest_frauds(is_fraud, share)


class Trainer:
    """Trains a new model epoch by epoch: it fits the encoder, and samples each epoch's rows.

    The caller seeds torch's global generator.
    """

    def __init__(
        self, features: Features, is_fraud: Bools, recipe: Recipe, seed: int, device: torch.device
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._frauds, self._genuine = np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud)
        wanted = len(self._frauds) * (recipe.genuine_per_fraud or len(is_fraud))
        self._genuine_drawn = min(wanted, len(self._genuine))
        rows = int((len(self._frauds) + self._genuine_drawn) * (1 + recipe.taught))
        self._draws = max(1, min(recipe.least_steps * recipe.batch_size // rows, recipe.least_steps))

        vocabulary = Vocabulary.fit(features.categorical, recipe.least_category_count)
        real = TrainingBatch.of(features, is_fraud, vocabulary)
        start = self._untrained(real, vocabulary, recipe, seed)
        enrichment = len(self._genuine) / self._genuine_drawn
        weights = np.where(is_fraud, 1, 1 / enrichment)
        augmented = blends(real, weights, recipe, self._rng) if recipe.taught else real
        self._optimiser = Optimiser(start, real, augmented, enrichment, recipe, self._rng, device)

    def run_epoch(self) -> None:
        for _ in range(self._draws):
            genuine = self._rng.choice(self._genuine, self._genuine_drawn, replace=False)
            self._optimiser.run(np.concatenate([self._frauds, genuine]))

    def model(self) -> Model:
        return self._optimiser.model()

    def _untrained(self, real: TrainingBatch, vocabulary: Vocabulary, recipe: Recipe, seed: int) -> Model:
        widths = recipe.draw_widths(self._rng)
        for row, group in enumerate(real.optional):  # so that the encoder has a flag for each group's gaps
            real.numeric[row, group.columns] = np.nan
        encoder = ENCODERS[recipe.encoder].fit(real.numeric, real.codes, real.targets == 1, self._rng)
        architecture = Architecture(
            inputs=encoder.channels,
            categories=vocabulary.sizes if recipe.embedding else (),
            embedding=recipe.embedding,
            widths=widths,
            dropout=recipe.dropout,
        )
        ensemble = Ensemble(architecture)
        ensemble.multiply_odds(len(self._frauds) / len(self._genuine))
        return Model(
            vocabulary=vocabulary, encoder=encoder, ensemble=ensemble, passes=recipe.passes, seed=seed
        )


def _validate(
    features: Features,
    is_fraud: Bools,
    start: int,
    recipe: Recipe,
    seed: int,
    hardware: Hardware,
    progress: Progress,
) -> Validation:
    progress("Validating", 0, recipe.epochs)
    trainer = Trainer(features[:start], is_fraud[:start], recipe, seed, hardware.device)
    truth = torch.tensor(is_fraud[start:])
    tried: list[Validation] = []
    for epoch in range(1, recipe.epochs + 1):
        trainer.run_epoch()
        logits = raw_logits(model := trainer.model(), features[start:], hardware)
        calibration = Calibration.fit(logits, truth)
        loss = log_loss(calibration(logits), truth).item()
        prediction = RunningMoments.of(calibration(logits).sigmoid()[None]).estimate().prediction
        tried.append(Validation(epoch, calibration, loss, prediction, is_fraud[start:], model))
        progress("Validating", epoch, recipe.epochs)
        # Judged after calibration, for overconfidence sets in well before the ranking stops improving.
        best = min(tried, key=lambda validation: validation.loss)
        tried = [best]
        if epoch - best.epochs >= recipe.patience:
            break
    progress("Validating", epoch, epoch)
    return best


def _latest_frauds(is_fraud: Bools, share: float) -> int:
    frauds = np.flatnonzero(is_fraud)
    return int(frauds[int(len(frauds) * (1 - share))])


def _require_both_classes(is_fraud: Bools) -> None:
    frauds, genuine = int(is_fraud.sum()), int((~is_fraud).sum())
    if min(frauds, genuine) < 2:
        raise InputError(
            f"Training needs at least 2 frauds and 2 genuine transactions, and has {frauds:,} and "
            f"{genuine:,}. Give it more history, or check the label column and the period."
        )
    if frauds < FEW_FRAUDS:
        _log.warning("Only %d frauds to learn from: do not trust this model with real decisions.", frauds)
