from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.data.categories import Vocabulary
from dubio.models.data.examples import Examples
from dubio.models.data.features import Features, Schema
from dubio.models.data.profiles import over
from dubio.models.ensemble.model import Predictor
from dubio.models.federated.averaging import Update, average, faults
from dubio.models.federated.bank_profile import Conventions
from dubio.models.federated.columns import Columns
from dubio.models.federated.local_training import LocalTraining
from dubio.models.federated.spec import found_charter
from tests.models.conftest import draw

ATTACK = -3, 3, -3
"""Where the other bank has no genuine row to say otherwise."""


def bank(charter, seed, *, attacked):
    features, is_fraud, _ = draw(8000, seed)
    if attacked:
        features.numeric[:150], is_fraud[:150] = ATTACK, True
    return LocalTraining(charter, Examples(features, is_fraud, np.ones(8000), np.full(8000, None)), seed)


def test_a_bank_grows_wary_of_a_fraud_that_only_another_has_seen(charter):
    def suspicions(*others):
        banks, weights = [bank(charter, 2, attacked=False), *others], charter.weights
        for _ in range(3):
            updates = [local_training.contribution(weights) for local_training in banks]
            assert faults(dict(enumerate(updates)), weights) == {}
            weights = average(updates)
        rows = draw(100, 4)[0]
        rows.numeric[:] = ATTACK
        models = banks[0].shared_model(weights), banks[0].adapted_model(weights)
        return [np.median(Predictor(model).predict(rows).probability) for model in models]

    (shared, adapted), (_, alone) = suspicions(bank(charter, 3, attacked=True)), suspicions()
    assert shared > adapted > 10 * alone


def test_a_category_is_averaged_among_the_banks_that_have_it(charter):
    layout, start = charter.layout, charter.weights

    def update(categories, step):
        model = layout.model(start, Vocabulary([categories]))
        model.ensemble.embeddings.data[2:] += step
        return Update(layout.weights(start, model, layout.learner(start), momentum=0), labels=1)

    def moved(weights):
        before, after = (layout.model(w, Vocabulary([["web", "atm", "app"]])) for w in (start, weights))
        return (after.ensemble.embeddings - before.ensemble.embeddings)[2:].mean((1, 2)).tolist()

    result = average([update(["atm", "web"], 1), update(["web"], 3)])
    assert moved(result) == pytest.approx([2, 1, 0], abs=0.01)

    nobody = layout.weights(
        result, layout.model(result, Vocabulary([[]])), layout.learner(result), momentum=0
    )
    assert moved(nobody) == pytest.approx([2, 1, 0], abs=0.01)


def test_each_round_takes_a_share_of_the_last_step_again(charter):
    layout, weights, name = charter.layout, charter.weights, "ensemble.biases.0"
    for _ in range(3):
        model = layout.model(weights, Vocabulary([[]]))
        model.ensemble.biases[0].data += 1
        weights = layout.weights(weights, model, layout.learner(weights), momentum=0.5)
    np.testing.assert_allclose(weights[name] - charter.weights[name], 1 + 1.5 + 1.75)


def test_the_order_of_a_banks_columns_changes_no_score(charter, contract, future):
    features, vocabulary, rng = future[0][:200], Vocabulary([["web"]]), np.random.default_rng(0)
    schema = Schema(("sometimes", "signal", "noise"), ("channel",))
    turned = Features(schema, features.numeric[:, [2, 0, 1]], features.categorical)
    columns = Columns(charter, replace(contract, schema=schema))
    weights = {name: w + rng.random(w.shape, np.float32) / 100 for name, w in charter.weights.items()}
    own, layout = columns.inward(weights), columns.charter.layout

    np.testing.assert_allclose(
        Predictor(layout.model(own, vocabulary)).predict(turned).probability,
        Predictor(charter.layout.model(weights, vocabulary)).predict(features).probability,
        rtol=1e-4,
    )
    torch.testing.assert_close(
        layout.learner(own).embed(turned), charter.layout.learner(weights).embed(features)
    )
    np.testing.assert_equal(columns.outward(own), weights)


def test_banks_with_different_extra_profiles_share_a_model_that_reads_neither(contract, description):
    common, recent = over(("channel",), "count", "30d 1h")
    (frauds,) = over(("channel",), "frauds")
    contracts = [contract.declaring(each) for each in ([common, recent], [frauds, recent, common], [common])]
    descriptions = {
        str(place): replace(
            description,
            conventions=Conventions.of(own),
            scales=description.scales | dict.fromkeys(own.derived, description.scales["noise"]),
        )
        for place, own in enumerate(contracts)
    }
    charter, rng = found_charter(descriptions, members=2), np.random.default_rng(0)
    assert charter.layout.description.conventions.derived == contracts[2].derived
    features, is_fraud, _ = draw(4000, 0)
    profiles = {name: rng.normal(size=4000).astype(np.float32) for name in contracts[1].derived}

    def inputs(own):
        numeric = np.column_stack([features.numeric, *map(profiles.get, own.derived)])
        return Features(Schema(own.schema.numeric + own.derived, ("channel",)), numeric, features.categorical)

    updates, vocabulary = [], Vocabulary([["web"]])
    for own in contracts[:2]:
        charter.require_match(own)
        columns, rows = (
            Columns(charter, own),
            Examples(inputs(own), is_fraud, np.ones(4000), np.full(4000, None)),
        )
        update = LocalTraining(columns.charter, rows, 0).contribution(columns.charter.weights)
        updates.append(Update(columns.outward(update.weights), update.labels))
    weights = average(updates)

    shared = Predictor(charter.layout.model(weights, vocabulary)).predict(inputs(contracts[2])[:200])
    local = columns.charter.layout.model(columns.inward(weights), vocabulary)
    found = Predictor(local).predict(inputs(contracts[1])[:200])
    np.testing.assert_allclose(found.probability, shared.probability, rtol=1e-4)
    assert not np.array_equal(weights["ensemble.weights.0"], charter.weights["ensemble.weights.0"])


def test_adapting_trains_some_members_and_leaves_the_others_as_shared(charter):
    local_training, rows = bank(charter, 2, attacked=False), draw(50, 4)[0]
    models = local_training.shared_model(charter.weights), local_training.adapted_model(charter.weights)
    shared, adapted = (Predictor(model, passes=0).logits(rows) for model in models)
    assert [torch.equal(*pair) for pair in zip(shared, adapted, strict=True)] == [False, True]


def test_rows_may_be_weighed_in_single_precision(charter):
    features, is_fraud, _ = draw(4000, 0)
    weights = np.tile(np.float32([1.1, 1.9]), 2000)
    local_training = LocalTraining(
        charter, Examples(features, is_fraud, weights, np.full(4000, None)), seed=0
    )
    assert local_training.contribution(charter.weights).labels == 6000
