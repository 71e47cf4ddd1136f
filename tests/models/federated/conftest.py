import numpy as np
import pytest

from dubio.models.bundle import Contract
from dubio.models.data.encoding import PiecewiseEncoder
from dubio.models.data.roles import Roles
from dubio.models.federated.bank_profile import Conventions, Description
from dubio.models.federated.spec import found_charter
from dubio.models.fewshot.learner import tail_encoding
from tests.models.conftest import SCHEMA


@pytest.fixture(scope="session")
def contract():
    return Contract(roles=Roles(), schema=SCHEMA, derived=(), currency="EUR", label_delay=0)


@pytest.fixture(scope="session")
def description(contract, past):
    features, is_fraud, _ = past
    encoding = PiecewiseEncoder.fit(features.numeric, None, is_fraud, np.random.default_rng(0))
    return Description.of(Conventions.of(contract), encoding, tail_encoding(features), 5)


@pytest.fixture(scope="session")
def charter(description):
    return found_charter({"a": description}, members=2)
