import numpy as np
import pytest

from dubio.models.data.examples import Examples
from dubio.models.fewshot.training import Practice, fit_learner


@pytest.fixture(scope="session")
def examples(past):
    features, is_fraud, _ = past
    return Examples(features, is_fraud, np.ones(len(features)), np.full(len(features), None))


@pytest.fixture(scope="session")
def learner(examples):
    return fit_learner(examples, "mlp", seed=0, practice=Practice(episodes=40))
