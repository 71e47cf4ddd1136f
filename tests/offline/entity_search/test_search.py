from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dubio.clock import DAY
from dubio.errors import InputError
from dubio.models.training.recipes import QUICK
from dubio.offline.entity_search.search import choose_profiles
from dubio.offline.examples import derive_period
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.replay.simulated_world import RealisticDelay
from dubio.offline.training import contract_of

ROWS, DAYS = 30_000, 90


def payments(*, repeat_offenders):
    """A customer is an issuer and a region together. No column says anything alone."""
    rng = np.random.default_rng(0)
    issuer, region = rng.integers(40, size=(2, ROWS))
    days = np.sort(rng.uniform(0, DAYS, ROWS))
    turned = rng.uniform(0, 12 * DAYS, (40, 40))[issuer, region]
    is_fraud = days > turned if repeat_offenders else rng.random(ROWS) < 0.04
    columns = {"issuer": issuer, "region": region, "till": rng.integers(50, size=ROWS)}
    return pd.DataFrame(
        {"timestamp": 1.7e9 + days * 86_400, "amount": rng.lognormal(3, 1, ROWS), "is_fraud": is_fraud}
        | columns
    )


def chosen(frame, *entities, **options):
    period = Period(read_history([frame]), 0)
    return choose_profiles(period, contract_of(period.history, "EUR"), QUICK, entities, **options)


def test_the_search_finds_the_columns_that_make_a_customer_and_keeps_only_their_outcomes():
    contract, (first, *_) = chosen(payments(repeat_offenders=True))
    assert (sorted(first.entity.split("+")), first.kept) == (["issuer", "region"], ["outcomes"])
    assert first.gain > 0.2
    assert f"{first.entity}_fraud_risk_90d" in contract.derived


def test_the_search_keeps_nothing_where_fraud_is_random():
    contract, choices = chosen(payments(repeat_offenders=False))
    assert (choices, contract.statistics) == ([], ())


def test_a_declared_entity_keeps_its_outcomes_and_without_a_search_everything():
    frame = payments(repeat_offenders=False)
    assert [(one.entity, one.kept) for one in chosen(frame, " Till + ISSUER")[1]] == [
        ("till+issuer", ["outcomes"])
    ]
    assert chosen(frame, "till", search=False)[1][0].kept == ["outcomes", "traffic", "amounts"]


def test_coordinates_give_a_card_its_distance_and_speed():
    frame = payments(repeat_offenders=False)[:200].assign(card_id="c", shop_lat=1.5, shop_lon=2.5)
    assert "card_kmh_from_last_shop_lat" in chosen(frame, "card_id", search=False)[0].derived


@pytest.mark.parametrize(
    ("entity", "message"),
    [
        ("issuer+nowhere", '"nowhere" is no feature'),
        ("issuer+", '"" is no feature'),
        ("gender", "is left out, for who the cardholder is"),
        ("device", "has long numbers. Name it in --categorical"),
    ],
)
def test_an_entity_that_cannot_be_kept_is_refused_with_the_cause(entity, message):
    frame = payments(repeat_offenders=False)[:200].assign(gender="f", device=np.arange(200) + 10**8)
    with pytest.raises(InputError, match=message):
        chosen(frame, entity)


def test_realistic_training_hears_of_some_frauds_at_once_and_of_others_weeks_late():
    period = Period(read_history([payments(repeat_offenders=True)]), 0)
    history = period.history
    times = RealisticDelay().as_profiles_see_them(history, np.random.default_rng(0))
    delays = (times - history.transactions.times)[history.labels == 1] / DAY
    assert np.isnan(times[history.labels == 0]).all()
    assert [(delays < 0.01).mean(), np.isnan(delays).mean()] == pytest.approx([0.05, 0.5], abs=0.03)
    assert np.median(delays[delays > 0.01]) == pytest.approx(20, rel=0.15)

    contract = choose_profiles(period, contract_of(history, "EUR"), QUICK, ["issuer"], search=False)[0]
    column = contract.derived.index("issuer_frauds_90d")
    prompt, late = (
        derive_period(one, contract, one.starting_state(contract))[-1000:, column].mean()
        for one in (period, replace(period, simulated_label_times=times))
    )
    assert late < 0.95 * prompt


def test_commas_separate_entities_as_they_do_the_columns_of_other_options():
    frame = payments(repeat_offenders=False)[:200].assign(**{"a,b": np.arange(200) % 7})
    _, choices = chosen(frame, "till, issuer+region", "a,b", search=False)
    assert [one.entity for one in choices] == ["till", "issuer+region", "a,b"]
