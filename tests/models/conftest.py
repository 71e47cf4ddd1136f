from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.data.features import Features, Schema
from dubio.models.training.fit import fit
from dubio.models.training.recipes import DEFAULT, PAPER

SCHEMA = Schema(("signal", "noise", "sometimes"), ("channel",))

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def draw(rows, seed):
    """Features, labels, and the true chance of fraud that the labels were drawn from."""
    rng = np.random.default_rng(seed)
    numeric = rng.normal(size=(rows, 3)).astype(np.float32)
    numeric[rng.random(rows) < 0.3, 2] = np.nan
    channel = rng.choice(np.array(["shop", "web", "atm"], dtype=object), rows)
    chance = 1 / (1 + np.exp(6 - 2 * numeric[:, 0] - 2 * (channel == "web")))
    return Features(SCHEMA, numeric, channel[:, None]), rng.random(rows) < chance, chance


@pytest.fixture(scope="session")
def past():
    return draw(20_000, seed=0)


@pytest.fixture(scope="session")
def future():
    return draw(5000, seed=1)


@pytest.fixture(scope="session")
def small():
    """Our recipe, at a size that trains in a second."""
    return replace(DEFAULT, members=3, passes=8, widths=((32, 64), (16, 32)), epochs=4)


@pytest.fixture(scope="session")
def default_model(past, small, made_once):
    return made_once("default-model", lambda: fit(*past[:2], small)[0])


@pytest.fixture(scope="session")
def paper_model(past, made_once):
    recipe = replace(PAPER, members=4, passes=25, epochs=10)
    return made_once("paper-model", lambda: fit(*past[:2], recipe)[0])
