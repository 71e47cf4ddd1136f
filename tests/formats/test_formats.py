"""What each release stored still opens, and means the same. Never rewrite a sample: add a folder.

The samples come from the simulator. `expected.json` holds what the release that wrote them made of them.
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from redis import Redis

from dubio import clock
from dubio.errors import InputError
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.infra.kafka.topics import Topic
from dubio.models.cascade.cascade import Cascade
from dubio.models.data.features import Features
from dubio.models.ensemble.calibration import Calibration
from dubio.models.policy.policy import Audit, Policy
from dubio.models.storage import load_bundle
from dubio.stream.codecs.scored import input_columns, read_chunk, read_inputs
from dubio.stream.decider import Decider
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.rollout.announcements import Listener
from dubio.stream.state.stores import RedisStore
from tests.deployment import send


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


@pytest.fixture
def expected(sample):
    return json.loads((sample / "expected.json").read_text())


def test_a_stored_model_scores_stored_rows_on_stored_state_as_it_did(sample, expected, settings):
    registry = Registry(sample / "models")
    bundle = registry.load(registry.read().champion)
    rows = read_chunk((sample / "scored.arrows").read_bytes())
    batch, derived = read_inputs(rows.select(input_columns(bundle.contract).names), bundle.contract)
    keys = json.loads((sample / "redis.json").read_text())
    Redis.from_url(settings.redis).mset(
        {settings.prefix + key: bytes.fromhex(value) for key, value in keys.items()}
    )
    state, checkpoints = RedisStore(settings).read(profiles_of(bundle.contract).wanted(batch), ["card"], [0])

    # Its calibration is NaN. `uncalibrated.json` has the scores that its release gives without that.
    with pytest.raises(InputError, match="gives no scores"):
        Decider(bundle, Policy())
    bundle = replace(bundle, model=replace(bundle.model, calibration=Calibration()))
    scored = Decider(bundle, Policy()).decide(
        batch, np.full(len(batch), clock.now()), np.ones(len(batch), bool), state
    )
    assert checkpoints == {"card": {0: expected["checkpoint"]}}
    np.testing.assert_array_equal(scored.derived, derived)
    scores = json.loads((sample / "uncalibrated.json").read_text())
    np.testing.assert_allclose(scored.decisions.prediction.probability, scores, rtol=1e-4, equal_nan=False)
    unlabelled = Decider(bundle, Policy()).decide(batch, batch.times, np.ones(len(batch), bool), {}).decisions
    assert not unlabelled.degraded.any()
    assert "degraded" not in unlabelled.reasons


def test_a_stored_model_with_entities_reads_its_stored_profiles_as_it_did(settings):
    bundle = load_bundle(folder := Path(__file__).with_name("bundle-6"))
    stored, rows = json.loads(folder.with_suffix(".json").read_text()), folder.with_suffix(".arrows")
    batch, derived = read_inputs(read_chunk(rows.read_bytes()), bundle.contract)
    Redis.from_url(settings.redis).mset(
        {settings.prefix + key: bytes.fromhex(value) for key, value in stored["redis"].items()}
    )
    state, _ = RedisStore(settings).read(profiles_of(bundle.contract).wanted(batch))
    scored = Decider(bundle, Policy(), exact=True).decide(
        batch, batch.times, np.ones(len(batch), bool), state
    )
    np.testing.assert_allclose(scored.derived, derived, rtol=1e-6)
    np.testing.assert_allclose(scored.decisions.prediction.probability, stored["probability"], rtol=1e-4)


def test_a_stored_ledger_and_registry_open_whole(sample, expected):
    ledger, record = Ledger(sample / "ledger"), Registry(sample / "models").read()
    facts = ledger.facts(ledger.snapshot())
    assert dict(zip(facts.transaction_id, facts.source, strict=True)) == expected["sources"]
    assert ledger.scored.mark.offsets == {0: expected["checkpoint"]}
    assert [[event.kind, event.by] for event in record.events] == expected["events"]


def test_stored_announcements_are_heard(sample, expected, settings):
    messages = json.loads((sample / "announcements.json").read_text())
    send(settings, *((key, json.dumps(value)) for key, value in messages.items()), topic=Topic.MODELS)
    listener = Listener(settings)
    listener.close()
    assert listener.policy == Policy(12.5, "expected-loss", audit=Audit(0.001, 0.05))
    assert listener.bundle.version == Registry(sample / "models").read().champion


def test_a_stored_student_answers_as_it_did():
    bundle = load_bundle(Path(__file__).with_name("bundle-3"))
    stored = json.loads(Path(__file__).with_name("bundle-3.json").read_text())
    numeric, amounts = np.array(stored["numeric"], np.float32), np.ones(len(stored["numeric"]))
    features = Features(bundle.contract.schema, numeric, np.array(stored["categorical"], object))
    found = Cascade(bundle.model, bundle.distilled).answer(
        features, amounts, Policy(), doubted=amounts < 0, sample_hashes=amounts
    )
    assert found.passes.tolist() == stored["passes"]
    np.testing.assert_allclose(found.prediction.probability, stored["probability"], rtol=1e-4)
