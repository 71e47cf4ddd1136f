from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from dubio.models.attribution import Attributor
from dubio.models.data.profiles import Source
from dubio.models.fewshot.support import Resemblance
from dubio.models.policy.policy import Audit, Policy, StepUp
from dubio.models.reason_codes import CODES
from dubio.offline.examples import derive_period
from dubio.offline.period import Period
from dubio.stream.decider import Decider
from dubio.stream.profiles.derivation import model_inputs
from dubio.stream.rules.definitions import FRAUD_CARDS, ListDefinition, Rule
from dubio.stream.rules.lists import Members
from dubio.stream.rules.ruleset import NO_RULES, RuleSet

STEP_UP = Policy(1, "expected-loss", step_up=StepUp(0.5))
SURE = Policy(1)  # declines from a half up, and is never uncertain


@pytest.fixture(scope="module")
def latest(history, bundle):
    period = Period(history, len(history) - 3000)
    derived = derive_period(period, bundle.contract, period.starting_state(bundle.contract))
    return period.rows.transactions, derived


@pytest.fixture
def judge(latest, bundle):
    def judge(policy, rules=NO_RULES, rows=slice(None), support=None, **changed):
        batch, derived = replace(latest[0][rows], **changed), latest[1][rows]
        decider = Decider(bundle, policy).replaced(bundle, policy, support, rules)
        return decider.judge(batch, latest[0].times[rows], derived)

    return judge


@pytest.fixture
def plain(judge):
    """One row that is approved with nothing to say."""
    return np.flatnonzero(judge(SURE).routes == 0)[-1:]


@pytest.mark.parametrize("policy", [Policy(0.95, audit=Audit(0.01, 0.1)), STEP_UP])
def test_all_but_plain_approvals_have_one_to_three_codes(judge, policy):
    decisions = judge(policy)
    assert len(set(decisions.routes)) >= 3
    for route, codes in zip(decisions.routes, decisions.reason_codes, strict=True):
        assert codes is None if route == 0 else 1 <= len(set(codes)) == len(codes) <= 3


def test_a_payment_has_the_same_codes_alone_as_in_a_batch(judge):
    decisions = judge(STEP_UP)
    rows = np.flatnonzero(decisions.actions > 0)[:20]
    assert [judge(STEP_UP, rows=[row]).reason_codes[0] for row in rows] == list(decisions.reason_codes[rows])
    assert len(set(map(tuple, decisions.reason_codes[rows]))) > 3


def test_rules_and_lists_give_their_own_code_and_cost_no_attribution(judge, latest, monkeypatch):
    monkeypatch.delattr(Attributor, "log_odds")
    batch, shops = latest[0], ListDefinition(name="shops", field="merchant_id", then="decline")
    card, shop = batch.cards[0], batch.merchants[1]
    rules = [
        Rule(name="big", when="amount > 30", then="decline"),
        Rule(name="small", when="amount <= 30", then="approve"),
    ]
    lists = {FRAUD_CARDS: Members().plus([card]), shops: Members().plus([shop])}
    decisions = judge(SURE, RuleSet(rules, lists))
    found = {
        (rule, *(codes or ())) for rule, codes in zip(decisions.rules, decisions.reason_codes, strict=True)
    }
    assert found == {("fraud-cards", "blocked-card"), ("shops", "listed"), ("big", "rule"), ("small",)}


def test_an_audit_is_all_that_is_said_of_an_approval_and_the_last_of_a_decline(judge):
    usual, audited = judge(SURE), judge(replace(SURE, audit=Audit(approvals=1, declines=1)))
    assert {tuple(codes) for codes in audited.reason_codes[(usual.routes == 0) & ~audited.declined]} == {
        ("spot-check",)
    }
    expected = [[*codes, "spot-check"][:3] for codes in usual.reason_codes[usual.routes == 1]]
    assert expected
    assert list(audited.reason_codes[usual.routes == 1]) == expected


def test_a_review_by_rule_also_says_why_the_model_declined(judge):
    usual, referred = (
        judge(SURE),
        judge(SURE, RuleSet([Rule(name="all", when="amount > -1e9", then="review")])),
    )
    expected = [["rule", *codes][:3] for codes in usual.reason_codes[usual.routes == 1]]
    assert expected
    assert list(referred.reason_codes[usual.routes == 1]) == expected


@pytest.mark.parametrize(
    ("changed", "codes"),
    [
        ({"merchants": np.array([None])}, ["missing-details"]),
        ({"currencies": np.array(["JPY"], object)}, ["unfamiliar-details"]),
        ({"amounts": np.array([1e12])}, ["amount", "unfamiliar-details"]),
        ({"times": np.array([4_000_000_000_000])}, ["system-fault"]),
    ],
)
def test_a_doubt_about_the_data_comes_first(judge, plain, changed, codes):
    assert judge(SURE, rows=plain, **changed).reason_codes[0][: len(codes)] == codes


def test_a_resemblance_is_named(judge, plain, bundle):
    support = SimpleNamespace(
        model_version=bundle.version, resemblances=lambda *_: {0: Resemblance(None, ["t"])}
    )
    assert judge(SURE, rows=plain, support=support).reason_codes[0] == ["similar-to-fraud"]


def test_a_decision_that_nothing_pushed_is_a_precaution(judge, monkeypatch):
    monkeypatch.setattr("dubio.models.attribution.LEAST_STRENGTH", np.inf)
    decisions = judge(SURE)
    assert {tuple(codes) for codes in decisions.reason_codes[decisions.routes == 1]} == {("precaution",)}


def test_unknown_outcomes_are_no_history_of_fraud(latest, bundle):
    contract, (batch, derived) = bundle.contract, latest
    outcomes = np.isin(contract.derived, [s.name for s in contract.profiled if s.source is Source.OUTCOMES])
    known, unknown = (
        Attributor(bundle).strengths(model_inputs(batch, one, contract))[:, CODES.index("merchant-history")]
        for one in (derived, np.where(outcomes, np.float32("nan"), derived))
    )
    assert known.any()
    assert not unknown.any()
