"""The same promise for a model with a few-shot learner, its support set and a federation.

The sample has no keys or certificates, and its weights are cut to their signs so that it packs small.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from dubio.documents import read_document
from dubio.feedback.federation.bank import Standing
from dubio.feedback.federation.folders import Federation, Kit
from dubio.feedback.federation.packing import Plain
from dubio.feedback.federation.round_log import open_round_log
from dubio.feedback.federation.status import read_status
from dubio.feedback.ledger.ledger import Snapshot
from dubio.models.data.features import Features, Schema
from dubio.models.ensemble.model import Predictor
from dubio.models.federated.bank_profile import read_description
from dubio.models.federated.spec import load_charter
from dubio.models.fewshot.storage import load_support
from dubio.models.storage import load_bundle


@pytest.fixture(params=sorted(Path(__file__).parent.glob("federation-*.tar.xz")), ids=lambda file: file.name)
def sample(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


@pytest.fixture
def rows(expected):
    return Features(
        Schema(), np.array(expected["numeric"], np.float32), np.array(expected["categorical"], object)
    )


def test_a_stored_learner_and_support_set_find_the_same_resemblances(sample, expected, rows):
    (file,) = (sample / "support").iterdir()
    found = load_support(file).resemblances(load_bundle(sample / "model").learner, rows)
    assert {str(row): resemblance.cases for row, resemblance in found.items()} == expected["resembles"] != {}


def test_stored_shared_weights_mean_the_same_models(sample, expected, rows):
    charter = load_charter(sample / "alliance" / "charter")
    assert charter.fingerprint == expected["fingerprint"]
    assert read_description(sample / "north.json") == charter.layout.description
    with open_round_log(sample / "alliance" / "rounds") as minutes:
        weights = Plain().unpack(minutes.weights)
    model = charter.layout.model(weights, load_bundle(sample / "model").model.vocabulary)
    np.testing.assert_allclose(
        Predictor(model).predict(rows).probability, expected["shared_probabilities"], rtol=1e-4
    )
    embeddings = charter.layout.learner(weights).embed(rows)
    np.testing.assert_allclose(embeddings[:, 0], expected["shared_embedding"], atol=1e-5)


def test_a_stored_federation_kit_and_standing_open_whole(sample):
    status = read_status(Federation(sample / "alliance"))
    assert [(bank.name, bank.state, bank.seen is not None) for bank in status.banks] == [
        ("north", "absent", True)
    ]
    assert [(played.outcome, played.dropped) for played in status.rounds] == [("too-few", {"north": "late"})]
    assert str(Kit(sample / "kit").invitation().address) == status.address
    assert read_document(sample / "standing.json", Standing) == Standing(
        spent=Snapshot(5, 6, 7), sent=(2, Snapshot(8, 9, 10)), updates=1, shared_until=4, judged=1
    )
