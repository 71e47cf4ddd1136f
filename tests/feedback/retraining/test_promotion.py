"""A model that a person promotes is tried first, and any new one is watched."""

import json
import os
import pwd
from dataclasses import replace

import numpy as np
import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.loop import Loop, Plan
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.retraining.triggers import Triggers
from dubio.models.policy.policy import Policy, StepUp
from dubio.models.storage import save_bundle
from dubio.stream.feed.reporting import broken_inputs
from dubio.stream.profiles.profile import State
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet
from dubio.stream.state.stores import MemoryStore
from tests.deployment import server_flags
from tests.feedback.ledgers import as_scored, label_rows


def shifted(bundle, logits):
    """The same ranking at other odds, as from a feed with another fraud rate."""
    calibration = bundle.model.calibration
    model = replace(bundle.model, calibration=replace(calibration, shift=calibration.shift + logits))
    return replace(bundle, model=model, distilled=None)


def of_another_feed(bundle):
    schema = bundle.contract.schema
    schema = replace(schema, numeric=tuple(f"other_{name}" for name in schema.numeric))
    return replace(bundle, contract=replace(bundle.contract, schema=schema))


def serve(ledger, bundle, history, rows=slice(-3000, None)):
    table = as_scored(history, bundle, live_from=len(history) - 3000)[rows]
    ledger.scored.append(table, {}, int(table["timestamp"][-1].value))
    return table


@pytest.fixture
def promote(settings, bundle, history, tmp_path, capsys):
    Registry(settings.registry).adopt(bundle, "")
    Registry(settings.registry).keep_policy(Policy(10, "expected-loss"))
    serve(Ledger(settings.ledger), bundle, history)

    def run(candidate, *flags):
        save_bundle(candidate, tmp_path / "candidate")
        status = main(["models", "promote", str(tmp_path / "candidate"), *flags, *server_flags(settings)])
        return status, *capsys.readouterr(), Registry(settings.registry).read()

    return run


def test_a_model_that_does_not_fit_the_traffic_is_promoted_only_by_force(promote, bundle):
    dollars = replace(bundle, contract=replace(bundle.contract, currency="USD"))
    for candidate, objection in [
        (shifted(bundle, -12), "it declines only"),
        (of_another_feed(bundle), "so it cannot be tried: other_"),
        (dollars, "its amounts are in USD"),
        (shifted(bundle, 8), "it declines"),
    ]:
        status, shown, said, record = promote(candidate)
        assert (status, record.succession) == (2, [bundle.version])
        assert objection in said
        assert "On the latest 3,000 payments" in shown
    status, _, _, record = promote(candidate, "--force")
    assert (status, len(record.succession), record.events[-1].forced) == (0, 2, True)


def test_a_fitting_model_is_promoted_with_its_moves_and_the_true_login(
    promote, settings, bundle, monkeypatch
):
    monkeypatch.setenv("LOGNAME", "someone-else")
    status, shown, _, record = promote(shifted(bundle, 0.2), "--by", "ana", "--json")
    trial, event = json.loads(shown)["trial"], record.events[-1]
    assert (status, event.by, event.login, event.forced) == (0, "ana", pwd.getpwuid(os.getuid())[0], False)
    decided = Ledger(settings.ledger).latest_decisions(3000)
    p, amounts = decided.fraud_probability, decided.amount.clip(lower=0)
    cheaper = (p * (amounts + 15) > (1 - p) * (amounts / 10 + 5)).sum()
    assert trial["declines"]["champion"] == pytest.approx(cheaper, abs=3)
    assert sum(sum(moved.values()) for moved in trial["moves"].values()) == 3000
    assert trial["moves"]["approved"]["approved"] > 2700


@pytest.fixture
def registry(tmp_path, bundle):
    (registry := Registry(tmp_path / "models")).adopt(bundle, "")
    return registry


def take_over(registry, bundle, forced=False):
    registry.promote(version := registry.add(bundle), "ana", "", forced=forced)
    return registry.load(version)


def champion_after_a_tick(ledger, registry, **plan):
    plan = Plan(triggers=Triggers(every=None), **plan)
    loop = Loop(plan, ledger, registry, lambda: MemoryStore(State()), None)
    loop.tick(ledger.now)
    return loop.champion.version


@pytest.mark.parametrize("change", [lambda bundle: bundle, of_another_feed], ids=["same inputs", "others"])
def test_a_new_model_whose_declines_surge_is_rolled_back_until_a_person_insists(
    change, ledger, registry, bundle, history
):
    new = take_over(registry, change(shifted(bundle, 8)), forced=True)
    features = replace(history.transactions.features, schema=new.contract.schema)
    history = replace(history, transactions=replace(history.transactions, features=features))
    serve(ledger, new, history, slice(-300, None))
    assert champion_after_a_tick(ledger, registry) == bundle.version
    record = registry.read()
    assert (record.is_held, record.withdrawn) == (True, {new.version})
    assert "of 300 payments" in record.events[-1].why

    take_over(registry, new, forced=True)
    assert champion_after_a_tick(ledger, registry) == new.version


def test_an_attack_that_both_models_decline_rolls_nothing_back(ledger, registry, bundle, history):
    new = take_over(registry, shifted(bundle, 0.2))
    table = as_scored(history, new, live_from=len(history) - 2500)[-2500:]
    attack = table.filter(np.array(table["action"]) == "decline")
    copies = attack.take(np.arange(500) % len(attack))
    copies = copies.set_column(0, "transaction_id", [[f"attack-{n}" for n in range(500)]])
    for rows in (table, copies):
        ledger.scored.append(rows, {}, int(history.transactions.times[-1]))
    assert champion_after_a_tick(ledger, registry) == new.version


@pytest.mark.parametrize("then", ["decline", "approve"])
def test_a_rule_neither_rolls_a_sound_model_back_nor_hides_a_surge(then, ledger, registry, bundle, history):
    new = take_over(registry, shifted(bundle, 0.2 if then == "decline" else 8))
    rules = RuleSet([Rule(name="all", when="amount >= 0", then=then)])
    table = as_scored(history, new, len(history) - 300, rules)[-300:]
    assert table["action"].to_pylist().count(then) > 280
    ledger.scored.append(table, {}, int(history.transactions.times[-1]))
    assert champion_after_a_tick(ledger, registry) == (new if then == "decline" else bundle).version


def test_what_an_overloaded_replica_declines_rolls_nothing_back(ledger, registry, bundle, history):
    new = take_over(registry, shifted(bundle, 0.2))
    table = as_scored(history, new, len(history) - 300)[-300:]
    for name, value in {"action": "decline", "reason": "degraded", "degraded": ["model"]}.items():
        table = table.set_column(table.column_names.index(name), name, [[value] * 300])
    ledger.scored.append(table, {}, int(history.transactions.times[-1]))
    assert champion_after_a_tick(ledger, registry) == new.version
    assert broken_inputs(table["degraded"]) == []


def test_a_surge_that_verdicts_bear_out_rolls_nothing_back(ledger, registry, bundle, history):
    new = take_over(registry, shifted(bundle, 8))
    table = serve(ledger, new, history, slice(-300, None))
    declined = table.filter(np.array(table["action"]) == "decline")["transaction_id"].to_pylist()
    ledger.labels.append(label_rows(declined[:20], ledger.now / DAY - 0.001, source="investigator"), {}, 0)
    assert champion_after_a_tick(ledger, registry) == new.version


@pytest.mark.parametrize(("one_fails_in", "stays"), [(None, False), (10, False), (2, True)])
def test_a_surge_of_challenges_is_rolled_back_unless_far_more_fail_than_customers_give_up(
    one_fails_in, stays, ledger, registry, bundle, history
):
    policy = Policy(10, "expected-loss", max_declines=0.001, step_up=StepUp(fee=0.5))
    new = take_over(registry, shifted(bundle, 2))
    table = as_scored(history, new, len(history) - 300, policy=policy)[-300:]
    ledger.scored.append(table, {}, int(history.transactions.times[-1]))
    ids = table.filter(np.array(table["action"]) == "challenge")["transaction_id"].to_pylist()
    if one_fails_in:
        failed = np.arange(len(ids)) % one_fails_in == 0
        ledger.labels.append(label_rows(ids, ledger.now / DAY - 0.001, failed, "authentication"), {}, 0)
    assert champion_after_a_tick(ledger, registry, policy=policy) == (new if stays else bundle).version
    assert stays or "it challenges" in registry.read().events[-1].why


def test_a_model_that_has_served_a_week_is_left_alone(ledger, registry, bundle, history):
    new = take_over(registry, shifted(bundle, 8))
    ledger.scored.append(
        as_scored(history, new, len(history) - 4000)[-4000:], {}, int(history.transactions.times[-1])
    )
    assert champion_after_a_tick(ledger, registry) == new.version
