from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from dubio import clock
from dubio.models.policy.policy import Audit, Policy
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.stream.codecs.scored import chunks
from dubio.stream.decider import Decider
from dubio.stream.profiles.profile import State


@pytest.fixture
def batch(history):
    return history.transactions[-4000:]


@pytest.fixture
def decide(bundle, history):
    state = Period(history, 0).starting_state(bundle.contract)

    def decide(batch, bundle=bundle, state=state):
        sent_at, live = np.full(len(batch), clock.now()), np.ones(len(batch), dtype=bool)
        return Decider(bundle, Policy()).decide(batch, sent_at, live, state)

    return decide


def test_routes_follow_the_entropy(decide, batch):
    table = decide(batch).decisions.table(batch.times, 1000).to_pandas().query("reason != 'unfamiliar'")
    certain = np.where(table.fraud_probability > 0.5, "declined", "approved")
    assert table.route.tolist() == np.where(table.entropy > 0.4, "review", certain).tolist()
    assert table.review_by.notna().tolist() == (table.reason == "uncertain").tolist()
    assert {"approved", "review"} <= set(table.route)


def test_an_unfamiliar_number_does_not_change_the_action(decide, batch, bundle):
    suspicious = replace(bundle, novelty=replace(bundle.novelty, most_excess=0))
    usual, flagged = decide(batch).decisions, decide(batch, suspicious).decisions
    assert (flagged.reasons == "unfamiliar").sum() > (usual.reasons == "unfamiliar").sum()
    assert usual.declined.any()
    assert flagged.declined.tolist() == usual.declined.tolist()


@pytest.mark.parametrize(("column", "value"), [("amounts", -5), ("times", clock.LATEST)])
def test_refunds_and_future_payments_are_not_a_cards_spending(decide, batch, column, value):
    batch = batch[batch.amounts > 0][:5]
    assert all(changes.keys for changes in decide(batch).updates.values())
    updates = decide(replace(batch, **{column: np.full_like(getattr(batch, column), value)})).updates
    assert "card" in updates
    assert not any(changes.keys for changes in updates.values())


def test_missing_merchant_labels_are_warned_of_and_break_nothing(decide, batch, caplog):
    decide(batch)
    assert not caplog.messages
    assert "incomplete" not in decide(batch, state=State()).decisions.reasons
    assert "outcomes of merchants and other entities are unknown" in caplog.text


def test_a_decision_without_labels_says_that_its_profiles_were_unknown(decide, batch):
    assert not any("profiles" in (names or ()) for names in decide(batch).decisions.degraded)
    decisions = decide(batch, state=State()).decisions
    assert decisions.table(batch.times, 0)["degraded"].to_pylist() == [["profiles"]] * len(batch)
    assert "certain" not in decisions.reasons
    assert not decisions.reviewed[decisions.reasons == "degraded"].any()


def test_scored_chunks_fit_a_record_and_lose_no_row():
    table = pa.table({"text": ["x" * 60_000] * 30 + ["y"] * 5000})
    parts = list(chunks(table))
    assert max(map(len, parts)) < 512 * 1024
    assert pa.concat_tables(pa.ipc.open_stream(part).read_all() for part in parts).equals(table)


@pytest.mark.parametrize("policy", [Policy(0.1, audit=Audit(0.05, 0.05)), Policy(2, "expected-loss")])
def test_the_student_only_ever_approves(bundle, history, batch, policy):
    batch = replace(batch, currencies=np.where(np.arange(len(batch)) % 50, None, "JPY"))
    decider = Decider(replace(bundle, contract=replace(bundle.contract, currency="EUR")), policy)
    state = Period(history, 0).starting_state(bundle.contract)
    decisions = decider.decide(batch, batch.times, np.ones(len(batch), bool), state).decisions
    assert set(decisions.reasons[decisions.passes == 0]) == {"certain"}
    assert not decisions.declined[decisions.passes == 0].any()
    assert "unfamiliar" in decisions.reasons


def test_a_new_policy_brings_its_own_margins(bundle, history):
    period, strict = Period(history, len(history) - 4000), Policy(0.02)
    lenient = Decider(bundle, Policy(0.9))
    before = predict(period, lenient)
    after, exact = (
        predict(period, one)
        for one in (lenient.replaced(bundle, strict), Decider(bundle, strict, exact=True))
    )
    assert after["passes"].to_pylist().count(0) < before["passes"].to_pylist().count(0)
    assert np.mean(after["route"].to_numpy() == exact["route"].to_numpy()) >= 0.999
    assert set(exact["passes"].to_pylist()) == {8}
