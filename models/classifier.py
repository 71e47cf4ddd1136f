"""The ensemble as a scikit-learn classifier."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from ..arrays import Floats
from ..errors import InputError
from .data.features import Features, Schema
from .data.normalisation import category
from .devices import Device
from .ensemble.model import Predictor
from .ensemble.uncertainty import Prediction
from .hardware import Hardware
from .training.fit import can_validate, fit
from .training.recipes import DEFAULT, Method, RecipeName, choose_recipe

MOSTLY = 0.8
_NUMBERS = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class DubioClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A deep ensemble with Monte Carlo dropout, for two classes of which fraud sorts last.

    Give the rows in time order: the latest choose the epochs and calibrate the probabilities. NaN is a
    missing value, and a DataFrame's columns that do not hold numbers are categories. Do not use it for a
    model to deploy: it has no card features and no checks on the feed. That is `dubio.train`.

    Parameters
    ----------
    method
        Monte Carlo dropout on one network, a deep ensemble, or both together.
    recipe
        As for `dubio.train`, except that `max_epochs` sets the epochs.
    members
        Networks in the ensemble. The recipe's number unless given.
    passes
        Dropout passes of each member. The recipe's number unless given.
    max_epochs
        Training stops sooner once the latest rows stop gaining.
    random_state
        The same seed, rows and machine give the same model.
    device
        Where the networks run, always in float32.
    """

    def __init__(
        self,
        *,
        method: Method = "emcd",
        recipe: RecipeName = "default",
        members: int | None = None,
        passes: int | None = None,
        max_epochs: int = DEFAULT.epochs,
        random_state: int | np.random.RandomState | None = 0,
        device: Device = "auto",
    ) -> None:
        self.method, self.recipe, self.members, self.passes = method, recipe, members, passes
        self.max_epochs, self.random_state, self.device = max_epochs, random_state, device

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if self.max_epochs < 1:
            raise InputError(f"max_epochs is at least 1; {self.max_epochs} is not.")
        recipe = choose_recipe(self.recipe, self.method, self.members, self.passes)
        labels = validate_data(self, y=y)
        self._is_text = [not pd.api.types.is_numeric_dtype(kind) for kind in getattr(X, "dtypes", ())]
        features = self._features(X, reset=True)
        check_consistent_length(features.numeric, labels)
        check_classification_targets(labels)
        classes = np.unique(labels)
        if len(classes) != 2:
            found = "one class" if len(classes) == 1 else f"{len(classes)} classes"
            raise InputError(f"Only binary classification is supported. y has {found}.")

        is_fraud = labels == classes[1]
        if is_fraud.mean() > MOSTLY:
            warnings.warn(
                f"{classes[1]!r} sorts last and is taken for fraud, yet it is most rows.", stacklevel=2
            )
        if recipe.validation and not can_validate(is_fraud, recipe.validation):
            warnings.warn("The rows are sorted by class, and so cannot calibrate the model.", stacklevel=2)
            recipe = replace(recipe, validation=0)
        seed = int(check_random_state(self.random_state).randint(2**31))
        recipe = replace(recipe, epochs=self.max_epochs)
        self._model = fit(features, is_fraud, recipe, seed=seed, hardware=self._hardware())[0]
        self.classes_ = classes
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The likelier class of each row, however uncertain."""
        likelier = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likelier])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(rows, 2), in the order of `classes_`: the mean over every pass of every member."""
        fraud = self._predict(X).probability.astype(np.float32)
        return np.column_stack([1 - fraud, fraud])

    def predict_entropy(self, X: ArrayLike) -> Floats:
        """(rows,), in bits: all doubt about a row. The policy `entropy` reviews what lies above 0.4."""
        return self._predict(X).entropy

    def predict_mutual_information(self, X: ArrayLike) -> Floats:
        """(rows,), in bits: the part of that doubt which comes from the passes' disagreement."""
        return self._predict(X).mutual_information

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        return tags

    def _predict(self, X: ArrayLike) -> Prediction:
        check_is_fitted(self, "classes_")
        return Predictor(self._model, self._hardware()).predict(self._features(X, reset=False))

    def _hardware(self) -> Hardware:
        return Hardware.choose(self.device, "fp32")

    def _features(self, X: Any, *, reset: bool) -> Features:
        if any(self._is_text):
            frame = pd.DataFrame(validate_data(self, X, reset=reset, skip_check_array=True))
            numbers, texts = frame.loc[:, np.logical_not(self._is_text)], frame.loc[:, self._is_text]
            # The encoder needs a number, and learns nothing from one that never varies.
            numeric = check_array(numbers if numbers.shape[1] else np.zeros((len(frame), 1)), **_NUMBERS)
            cells = texts.astype(object).where(texts.notna(), None).to_numpy()
            categorical = np.vectorize(category, otypes=[object])(cells)
        else:
            numeric = validate_data(self, X, reset=reset, **_NUMBERS)
            categorical = np.empty((len(numeric), 0), object)
        schema = Schema(_names("number", numeric), _names("category", categorical))
        return Features(schema, numeric, categorical)


def _names(kind: str, columns: NDArray[Any]) -> tuple[str, ...]:
    return tuple(f"{kind} {place}" for place in range(columns.shape[1]))
