"""What a back-test and the live figures make of a rule's hits."""

import json

import msgspec
import numpy as np
import pyarrow as pa
import pytest

from dubio.clock import DAY
from dubio.feedback.rules import backtest
from dubio.feedback.rules.backtester import Backtester
from dubio.stream.batches import NAMES
from dubio.stream.rules.definitions import Rule
from dubio.stream.rules.ruleset import RuleSet
from tests.feedback.ledgers import label_rows, scored_rows


def rule(when="amount < 2", then="decline", name="small", **more):
    return Rule(name=name, when=when, then=then, **more)


def write(ledger, days, amounts, first=0, now=30, **more):
    days, amounts = np.broadcast_arrays(days, amounts)
    ids = first + np.arange(len(days))
    ledger.scored.append(scored_rows(ids, days, amount=amounts.astype(float), **more), {}, now * DAY)
    return ids


def test_hits_are_told_apart_by_what_the_model_and_other_rules_do(ledger):
    actions = {"action": ["approve", "decline", "decline", "approve", "approve", "approve", "approve"]}
    actions["policy_action"] = [None, None, "approve", None, None, None, None]  # a rule that has since gone
    write(ledger, [1, 1, 1, 2, 2, 2, 2], [1, 1, 1, 0.5, 0.25, -3, 9], **actions)
    others = [
        rule("amount = 0.5", "approve", "allowed"),
        rule("amount = 0.25", "review", "looked-at"),
        rule("amount = 1", "approve", "only-shadow", mode="shadow"),
        rule("amount < 100", "approve"),  # the version that the tested one replaces
    ]
    tested = Backtester(ledger).test(rule(), RuleSet(others))
    assert (tested.payments, tested.hit.payments, tested.hit.amount) == (7, 6, 3.75)
    assert (tested.added.payments, tested.by_model, tested.by_rules) == (4, 1, 1)
    assert tested.overlaps == {"allowed": 1, "looked-at": 1}
    assert [(day.day, day.payments, day.hits) for day in tested.days] == [
        ("1970-01-02", 3, 3),
        ("1970-01-03", 4, 3),
    ]
    before = {one.transaction_id: one.before for one in tested.examples}
    assert before == {
        "0": "approve",
        "1": "decline",
        "2": "approve",
        "3": "approve",
        "4": "review",
        "5": "approve",
    }
    assert (tested.hit.unknown, tested.hit.precision) == (6, None)
    assert "Nothing is known yet of whether its hits are frauds." in tested.notes
    assert json.loads(json.dumps(msgspec.to_builtins(tested), allow_nan=False))["needs_confirmation"] is False


def test_an_empty_ledger_says_that_nothing_is_known(ledger):
    tested = Backtester(ledger).test(rule("count(ip, '1h') > 2"))
    assert (tested.payments, tested.needs_confirmation, len(tested.notes)) == (0, False, 1)
    assert Backtester(ledger).performance() == {}
    assert Backtester(ledger).surge() is None


def test_backfill_is_counted_apart_from_decisions(ledger):
    write(ledger, [1, 2, 3], 1, backfill=[True] * 3)
    assert Backtester(ledger).test(rule()).hit.payments == 3
    write(ledger, [4], 1, first=3)
    tested = Backtester(ledger).test(rule())
    assert (tested.payments, tested.hit.payments, tested.in_backfill.payments) == (1, 1, 3)


@pytest.mark.parametrize(("share", "most_weighed"), [(0.05, 10**5), (0.5, 1500), (1, 10**5)])
def test_precision_is_right_though_most_chargebacks_are_still_to_come(
    ledger, share, most_weighed, monkeypatch
):
    monkeypatch.setattr(backtest, "MOST_WEIGHED", most_weighed)
    rng = np.random.default_rng(0)
    days = np.append(rng.uniform(0, 90, 3000), rng.uniform(80, 90, 5000))
    ids = write(ledger, days, np.repeat([50, 1], [3000, 5000]), now=90)
    known_at = days + rng.exponential(10, len(days))
    reported = ((ids < 3000) | (rng.random(len(days)) < share)) & (known_at < 90)
    ledger.labels.append(label_rows(ids[reported], known_at[reported]), {}, 90 * DAY)

    hit = Backtester(ledger).test(rule()).hit
    assert hit.payments == 5000
    assert hit.labelled_frauds < 0.5 * share * 5000
    assert hit.precision == pytest.approx(share, rel=0.15)
    assert hit.frauds + hit.genuine + hit.unknown == pytest.approx(5000, abs=0.2)


def test_audits_speak_for_a_rules_declines_and_shadow_hits_count(ledger):
    audited = np.arange(200) < 10
    ruled = {
        "rule": ["small"] * 200,
        "rule_hits": pa.array([["small", "shadow"]] * 50 + [["small"]] * 150, NAMES),
    }
    ids = write(ledger, 20, np.full(200, 1.5), declined=True, reviewed=audited, chance=0.05, **ruled)
    ledger.labels.append(label_rows(ids[audited], 20, ids[audited] < 8, "investigator"), {}, 30 * DAY)

    found = Backtester(ledger).performance()
    hit = found["small"].hit
    assert (hit.payments, hit.amount, hit.labelled_frauds, hit.frauds, hit.genuine) == (200, 300, 8, 160, 40)
    assert (hit.precision, hit.fraud_amount, found["small"].decided) == pytest.approx((0.8, 240, 200))
    assert (found["shadow"].hit.frauds, found["shadow"].hit.genuine, found["shadow"].decided) == (40, 10, 0)
    assert Backtester(ledger).performance(since=21 * DAY) == {}


@pytest.mark.parametrize(
    ("when", "then", "verdicts", "concern"),
    [
        ("amount = 1", "decline", 20, None),
        ("amount = 1", "decline", 0, "little is known"),
        ("amount < 10", "decline", 20, "ordinary traffic"),
        ("amount = 500", "approve", 0, "more frauds"),
        ("amount > 5 AND amount < 100", "approve", 0, "whatever the model"),
        ("amount = 5", "approve", 0, None),
    ],
)
def test_only_a_rule_that_may_do_harm_needs_confirmation(ledger, when, then, verdicts, concern):
    """An attack of 400 payments of 1 ends a month in which 2% are of 5, and those of 500 are declined."""
    amounts = np.select([np.arange(10_000) % 50 == 0, np.arange(10_000) % 999 == 1], [5, 500], 20)
    ids = write(ledger, np.linspace(1, 30, 10_000), amounts, declined=amounts == 500)
    attack = write(ledger, 30, np.ones(400), first=10_000)
    frauds = np.append(ids[amounts == 500][:3], attack[:verdicts])
    ledger.labels.append(label_rows(frauds, 30, source="investigator"), {}, 30 * DAY)

    tested = Backtester(ledger).test(rule(when, then))
    assert tested.needs_confirmation == bool(concern)
    assert [concern in one for one in tested.concerns] == [True] * bool(concern)
