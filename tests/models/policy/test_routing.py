"""Budgets and caps, on made-up scores of ten weeks."""

from dataclasses import fields, replace

import numpy as np
import pytest

from dubio.models.policy.actions import Action
from dubio.models.policy.policy import DEFAULT_POLICY, USUAL_AUDIT, Policy, StepUp
from dubio.models.policy.routing import Evidence, Router
from tests.models.policy.test_policy import traffic

WEEK = 30_000
ROWS = 10 * WEEK
BURST = slice(3 * WEEK, 3 * WEEK + WEEK // 7)
"""A day."""


def evidence(scores=None, **marked):
    scores = scores or traffic(1, ROWS)
    flags = {name: np.zeros(ROWS, bool) for name in ("cleared", "odd", "degraded", "excessive", "resembling")}
    flags["odd"] |= scores.forced
    for name, rows in marked.items():
        flags[name][rows] = True
    draws = np.random.default_rng(2).random(ROWS)
    return Evidence(
        ruled=np.full(ROWS, -1),
        prediction=scores.prediction,
        amounts=scores.amounts,
        draws=draws,
        weekly=np.full(ROWS, WEEK),
        **flags,
    )


def scaled(rows, *, fraud=1.0, amounts=1.0):
    scores = traffic(1, ROWS)
    scores.probability[rows] **= fraud
    scores.amounts[rows] *= amounts
    return scores


def route(policy, given):
    return Router(policy, traffic(0)).route(given, {})


def weekly(rows):
    """The share in every window of a week."""
    totals = np.append(0, rows.cumsum())
    return (totals[WEEK:] - totals[:-WEEK]) / WEEK


BURSTS = {
    "none": evidence,
    "odd payments": lambda: evidence(odd=BURST),
    "an incident of two weeks": lambda: evidence(degraded=slice(WEEK, 3 * WEEK)),
    "an attack": lambda: evidence(scaled(BURST, fraud=0.1)),
    "huge amounts": lambda: evidence(scaled(BURST, amounts=1000)),
    "traffic unlike training's": lambda: evidence(scaled(slice(None), fraud=0.7)),
    "calmer traffic than training's": lambda: evidence(scaled(slice(None), amounts=0.7)),
}


@pytest.mark.parametrize("burst", BURSTS)
def test_a_budget_holds_within_a_tenth_over_any_week(burst):
    spent = weekly(route(replace(DEFAULT_POLICY, audit=USUAL_AUDIT), BURSTS[burst]()).reviewed)
    assert 0.009 <= spent.min() <= spent.max() <= 0.011


def test_a_burst_of_odd_payments_takes_the_largest_and_does_not_starve_the_doubts():
    given = evidence(odd=slice(BURST.start, BURST.stop, 4))
    calm, burst = route(DEFAULT_POLICY, evidence()), route(DEFAULT_POLICY, given)
    week = slice(BURST.start, BURST.start + WEEK)
    assert burst.uncertain[week].sum() > 0.88 * calm.uncertain[week].sum()
    assert np.median(given.amounts[BURST][burst.sampled[BURST]]) > np.quantile(given.amounts, 0.9)


def test_lone_odd_payments_are_all_reviewed():
    given = evidence()
    assert route(DEFAULT_POLICY, given).reviewed[given.odd].mean() > 0.99


def test_a_budget_of_nothing_reviews_nothing():
    assert not route(replace(DEFAULT_POLICY, budget=0, audit=USUAL_AUDIT), evidence(odd=BURST)).reviewed.any()


def test_resemblance_takes_at_most_twice_its_usual_share():
    routing = route(replace(DEFAULT_POLICY, extra_reviews=0.008), evidence(resembling=slice(None)))
    assert weekly(routing.resembling)[WEEK:] == pytest.approx(0.016, rel=0.1)


def test_the_recorded_chances_of_audits_stay_true_when_the_budget_holds_them_back():
    policy = replace(DEFAULT_POLICY, audit=USUAL_AUDIT)
    routing = route(policy, evidence(scaled(slice(WEEK, None), fraud=0.05)))
    drawn = routing.review_chances < 1
    assert (
        routing.review_chances[drawn & routing.declined].min()
        < Router(policy, traffic(0)).policy.audit.declines / 2
    )
    assert routing.reviewed[drawn].sum() == pytest.approx(routing.review_chances[drawn].sum(), rel=0.1)


def test_a_decision_spells_the_threshold_that_routed_it():
    given = evidence(scaled(BURST, fraud=0.1))
    routing = route(DEFAULT_POLICY, given)
    thresholds = np.array([float(version.split()[0].split(">")[1]) for version in routing.policy_versions])
    assert len(set(thresholds)) > 5
    doubts = DEFAULT_POLICY.doubt(given.prediction, given.amounts)
    assert (routing.reviewed == (doubts > thresholds))[~given.odd].all()


@pytest.mark.parametrize("policy", [DEFAULT_POLICY, Policy()])
def test_a_cap_on_declines_holds_and_keeps_those_that_save_the_most(policy):
    given = evidence(scaled(BURST, fraud=0.1))
    free, capped = route(policy, given), route(replace(policy, max_declines=0.004), given)
    assert weekly(capped.declined).max() <= 0.004 < weekly(free.declined).max()
    assert (capped.capped == (free.declined & ~capped.declined)).all()
    savings = policy.saving(given.prediction, given.amounts)[BURST]
    assert np.median(savings[capped.declined[BURST]]) > 2 * np.median(savings[capped.capped[BURST]])


def test_with_step_up_a_decline_beyond_the_cap_is_challenged_and_not_approved():
    given, policy = evidence(scaled(BURST, fraud=0.1)), replace(DEFAULT_POLICY, step_up=StepUp())
    free, capped = route(policy, given), route(replace(policy, max_declines=0.001), given)
    assert set(capped.actions[free.declined & ~capped.declined]) == {Action.CHALLENGE}
    assert not capped.capped.any()


def test_a_flood_of_excessive_amounts_is_declined_without_using_up_the_cap():
    policy, flood = replace(DEFAULT_POLICY, max_declines=0.5), slice(0, None, 2)
    routing = route(policy, evidence(excessive=flood))
    assert routing.declined[flood].all()
    assert not routing.capped.any()


def test_nothing_depends_on_where_batches_end():
    router = Router(replace(DEFAULT_POLICY, audit=USUAL_AUDIT, max_declines=0.004), traffic(0))
    given, debts, parts = evidence(scaled(BURST, fraud=0.1), odd=slice(WEEK, WEEK + 500)), {}, []
    for rows in np.split(np.arange(ROWS), np.sort(np.random.default_rng(0).integers(0, ROWS, 200))):
        parts.append(
            router.route(Evidence(**{f.name: getattr(given, f.name)[rows] for f in fields(given)}), debts)
        )
        debts = parts[-1].debts
    whole = router.route(given, {})
    for name in ("declined", "reviewed", "policy_versions"):
        assert (np.concatenate([getattr(part, name) for part in parts]) == getattr(whole, name)).all()
