"""A broken feed, a flood and a lasting change, on a week of simulated payments."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.broken_feeds import BREAKS, decide, respelled
from dubio.clock import DAY, LATEST
from dubio.models.policy.policy import DEFAULT_POLICY, Policy
from dubio.models.progress import silently
from dubio.offline.period import Period
from dubio.stream.decider import Decider, Recent
from dubio.stream.feed.monitor import ceiling
from dubio.stream.feed.symptoms import feed_with_gaps

ROWS = 2000


class Feed:
    """The scorer's memory after the earlier payments, and the later ones that a test sends on."""

    def __init__(self, bundle, history, rows):
        start, contract = len(history) - rows, bundle.contract
        self.decider = Decider(bundle, DEFAULT_POLICY)
        self.later, self.is_fraud = history.transactions[start:], history.labels[start:] == 1
        batches = Period(history[:start], start - 500).batches(contract, "", silently)
        _, *self._memory = decide(
            self.decider, batches, Period(history, 0).starting_state(contract), Recent()
        )
        self.sound = self.send(self.later)

    def send(self, *batches, decider=None, restarted=False):
        sent_at = self.later.times[-1] + 60 * DAY
        arriving = [(one, np.full(len(one), sent_at), np.ones(len(one), bool)) for one in batches]
        state, recent = self._memory
        return decide(decider or self.decider, arriving, state, Recent() if restarted else recent)[0]


@pytest.fixture(scope="module")
def feed(bundle, history):
    return Feed(replace(bundle, contract=replace(bundle.contract, currency="EUR")), history, 2 * ROWS)


def with_number(batch, change):
    numeric = batch.features.numeric.copy()
    numeric[:, 0] = change(numeric[:, 0])
    return replace(batch, features=replace(batch.features, numeric=numeric))


def with_categories(batch, value):
    categorical = np.full_like(batch.features.categorical, value)
    return replace(batch, features=replace(batch.features, categorical=categorical))


def filled(column, value):
    return lambda batch: replace(batch, **{column: np.full_like(getattr(batch, column), value)})


FAULTS = {
    "amounts × 100": "amount",
    "amounts ÷ 100": "amount",
    "merchants respelled": "merchant_id",
    "dates a year early": "timestamp",
    "categories respelled": "a category",
    "dates in the future": "timestamp",
    "no cards": "card_id",
    "cards respelled": "card_id",
    "another currency": "currency",
    "a number is lost": "a number",
    "a number is stuck": "a number",
}
SPOIL = BREAKS | {
    "dates in the future": lambda batch: replace(batch, times=batch.times + 365 * DAY),
    "no cards": filled("cards", None),
    "cards respelled": lambda batch: replace(batch, cards=respelled(batch.cards)),
    "another currency": filled("currencies", "JPY"),
    "a number is lost": lambda batch: with_number(batch, lambda values: np.nan),
    "a number is stuck": lambda batch: with_number(batch, lambda values: 999_999),
}


def test_a_sound_feed_has_no_incident(feed):
    assert feed.sound.degraded.isna().all()


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault != "cards respelled"])
def test_a_broken_input_is_one_incident_that_names_it_and_ends_by_itself(feed, fault, caplog):
    schema = feed.later.features.schema
    name = {"a number": schema.numeric[0], "a category": schema.categorical[0]}.get(
        FAULTS[fault], FAULTS[fault]
    )
    with caplog.at_level(logging.WARNING):
        decisions = feed.send(SPOIL[fault](feed.later[:ROWS]), feed.later[ROWS:])
    during, after = decisions[:ROWS], decisions[ROWS + 300 :]
    assert (during.reason == "certain").mean() < 0.1
    assert (during.degraded.explode() == name).sum() > 0.85 * ROWS
    wronged, usually = ((one.action == "decline") & ~feed.is_fraud for one in (decisions, feed.sound))
    assert wronged[:ROWS].mean() < usually[:ROWS].mean() + 0.015
    assert 3 <= (during.route == "review").sum() <= 0.02 * ROWS
    assert after.degraded.isna().all()
    assert wronged[ROWS:].mean() < usually[ROWS:].mean() + 0.015
    opened, ended = ([text for text in caplog.messages if word in text] for word in ("is broken", "is over"))
    assert len(opened) == len(ended) == 1
    assert name in opened[0]


def test_a_number_in_another_unit_is_named_on_the_rows_that_have_it(feed):
    sent = with_number(feed.later[:ROWS], lambda values: values * 1000)
    changed = sent.features.numeric[:, 0] > 0
    assert feed.send(sent).degraded[changed].notna().mean() > 0.85


def test_a_feed_that_is_broken_when_the_scorer_starts_is_not_taken_for_usual(feed):
    decisions = feed.send(with_number(feed.later[:ROWS], lambda values: 0), restarted=True)
    assert (decisions.degraded.explode() == feed.later.features.schema.numeric[0]).sum() > 0.85 * ROWS


def test_losing_a_feature_that_most_payments_never_had_is_an_incident(feed):
    bundle = feed.decider.bundle
    missing = np.append(0.75, bundle.frequencies.missing[1:])
    sparse = replace(bundle, frequencies=replace(bundle.frequencies, missing=missing), version="sparse")
    rng, decider = np.random.default_rng(0), Decider(sparse, DEFAULT_POLICY)
    usual = with_number(feed.later[:ROWS], lambda values: np.where(rng.random(ROWS) < 0.75, np.nan, values))
    decisions = feed.send(
        usual, SPOIL["a number is lost"](feed.later[ROWS:]), decider=decider, restarted=True
    )
    assert decisions.degraded[:ROWS].isna().all()
    assert decisions.degraded[ROWS:].notna().mean() > 0.85


def test_amounts_that_one_sender_of_two_has_shrunk_are_named(feed):
    batch, shrunk = feed.later[:ROWS], np.random.default_rng(0).random(ROWS) < 0.5
    decisions = feed.send(replace(batch, amounts=np.where(shrunk, batch.amounts / 100, batch.amounts)))
    assert (decisions.reason[shrunk] == "certain").mean() < 0.2
    assert (decisions.degraded[shrunk].explode() == "amount").mean() > 0.8


def test_a_huge_amount_is_declined_in_a_unit_that_makes_it_look_ordinary(feed):
    batch, huge = feed.later[:600], (np.arange(600) % 50 == 49) & (np.arange(600) > 300)
    # The unit is judged by the second largest of the latest amounts, so the others must be ordinary.
    amounts = np.where(huge, 20 * ceiling(feed.decider.bundle), batch.amounts.clip(max=200))
    assert set(feed.send(replace(batch, amounts=amounts / 100)).action[huge]) == {"decline"}


def test_retraining_does_not_make_inflation_an_incident_again(feed):
    days = [replace(part := feed.later[:300], times=part.times + day * DAY) for day in range(32)]
    live = np.ones(300, bool)
    arriving = [(replace(day, amounts=day.amounts * 8), day.times, live) for day in days]
    _, state, recent = decide(feed.decider, arriving, *feed._memory)
    retrained = Decider(replace(feed.decider.bundle, version="retrained"), DEFAULT_POLICY)
    after = retrained.decide(arriving[-1][0][:1], days[-1].times[:1], live[:1], state, recent).recent
    assert after.feed.baseline.growth[-1] == recent.feed.baseline.growth[-1] > 1


def test_a_number_that_drifts_a_little_past_its_range_is_no_incident(feed):
    novelty, drifted = feed.decider.bundle.novelty, np.arange(ROWS) % 2 == 0
    beyond = 1.4 * novelty.sizes[0] * np.sinh(novelty.highs[0])
    sent = with_number(feed.later[:ROWS], lambda values: np.where(drifted, beyond, values))
    assert feed.send(sent).degraded.isna().all()


def test_a_number_that_is_a_few_times_its_size_all_night_is_no_incident(feed):
    size = feed.decider.bundle.novelty.sizes[0]
    assert feed.send(with_number(feed.later[:ROWS], lambda values: 3 * size)).degraded.isna().all()


def test_respelled_cards_are_named_until_they_have_a_history_again(feed):
    decisions = feed.send(SPOIL["cards respelled"](feed.later))
    assert (decisions.degraded[:300].explode() == "card_id").sum() > 100
    assert decisions.degraded[-1000:].isna().all()


def test_an_incident_opens_a_sample_of_cases_even_without_a_budget(feed):
    decisions = feed.send(
        filled("currencies", "JPY")(feed.later[:ROWS]), decider=Decider(feed.decider.bundle, Policy())
    )
    assert 0 < (decisions.route == "review")[200:].mean() < 0.01


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (filled("currencies", "JPY"), "unfamiliar"),
        (filled("cards", None), "incomplete"),
        (lambda batch: with_categories(batch, "null"), "incomplete"),
        (filled("times", LATEST), "future-dated"),
        (BREAKS["dates a year early"], "unfamiliar"),
        (BREAKS["categories respelled"], "unfamiliar"),
    ],
)
def test_one_odd_payment_is_reviewed(feed, spoil, reason):
    odd = feed.send(feed.later[:50], spoil(feed.later[50:51])).iloc[-1]
    assert (odd.route, odd.reason) == ("review", reason)


@pytest.mark.parametrize("fault", ["none", *FAULTS])
def test_a_million_is_never_approved(feed, fault):
    spoiled = SPOIL[fault](feed.later[:600])
    huge = np.arange(600) % 50 == 49
    decisions = feed.send(replace(spoiled, amounts=np.where(huge, 1e6, spoiled.amounts)))
    assert set(decisions.action[huge]) == {"decline"}


@pytest.mark.parametrize("flood", ["new cards", "a few cards", "known cards at once", "half of all cards"])
@pytest.mark.parametrize("restarted", [False, True])
def test_a_flood_of_odd_payments_buys_no_approval(feed, flood, restarted):
    real = feed.later[:ROWS]
    stopped = np.flatnonzero(feed.sound.action[:ROWS] == "decline")
    each = 1 if flood == "half of all cards" else 40
    # Before each payment that would be declined come the flood's, dated a moment earlier.
    places = np.sort(np.append(np.arange(ROWS), np.repeat(stopped if each > 1 else np.arange(ROWS), each)))
    is_real = np.append(places[1:] != places[:-1], True)
    others = np.setdiff1d(real.cards, real.cards[stopped])
    cards = {
        "new cards": np.arange(len(places)).astype(str).astype(object),
        "a few cards": others[np.arange(len(places)) % 3],
    }.get(flood, np.random.default_rng(0).choice(others, len(places)))
    mixed = real[places]
    mixed = replace(
        mixed,
        cards=np.where(is_real, mixed.cards, cards),
        amounts=np.where(is_real, mixed.amounts, 100 * np.median(real.amounts)),
    )
    decisions = feed.send(mixed, restarted=restarted)[is_real]
    assert len(stopped) > 10
    assert set(decisions.action.iloc[stopped]) == {"decline"}


@pytest.mark.parametrize(
    ("change", "becomes_normal"),
    [
        (BREAKS["categories respelled"], True),
        (SPOIL["a number is lost"], True),
        (lambda batch: replace(batch, amounts=batch.amounts * 4), True),
        (BREAKS["amounts × 100"], False),
    ],
)
def test_a_lasting_change_becomes_normal_unless_it_is_another_unit(feed, change, becomes_normal):
    days = [replace(part := feed.later[:300], times=part.times + day * DAY) for day in range(30)]
    decisions = feed.send(*map(change, days))
    assert decisions.degraded[:2000].notna().any()
    last = decisions[-1000:]
    only_unlabelled = (last.reason == "degraded") & (last.degraded.str.join(" ") == "profiles")
    doubted = (last.reason.isin(["degraded", "incomplete", "unfamiliar"]) & ~only_unlabelled).mean()
    assert doubted < 0.03 if becomes_normal else doubted > 0.9


def test_nothing_depends_on_where_batches_end(feed):
    parts = [
        BREAKS["amounts × 100"](feed.later[:500]),
        feed.later[500:800],
        SPOIL["no cards"](feed.later[800:1200]),
    ]
    cuts = np.random.default_rng(0).integers(1, 90, 40).cumsum()
    pieces = [part[rows] for part in parts for rows in np.split(np.arange(len(part)), cuts) if len(rows)]
    exact = Decider(feed.decider.bundle, DEFAULT_POLICY, exact=True)
    columns = ["route", "action", "reason", "degraded", "policy_version"]
    pd.testing.assert_frame_equal(*(feed.send(*one, decider=exact)[columns] for one in (parts, pieces)))


def test_a_category_that_says_null_is_a_gap_in_training_too(bundle, history):
    spoiled = with_categories(history.transactions[:5], "NULL")
    gaps = feed_with_gaps(spoiled, bundle.contract, bundle.model.vocabulary).missing().all(0)
    assert gaps.sum() == len(bundle.contract.schema.categorical)
    assert (spoiled.features.categorical == "NULL").all()
