from dataclasses import replace

import numpy as np
import pytest

from dubio.clock import DAY, HOUR
from dubio.models.policy.policy import Policy
from dubio.offline.period import Period
from dubio.offline.reading.rates import read_rates
from dubio.stream.currencies import Rates, RatesFile, convert
from dubio.stream.decider import Decider
from tests.stream.batches import payments

RATES = Rates.of([(20 * DAY, "USD", 0.8), (10 * DAY, "USD", 0.5), (0, "JPY", 0.01)])


def paid(*rows):
    """From (day, amount, currency)."""
    batch = payments([("c", int(day * DAY), amount, None) for day, amount, _ in rows])
    return replace(batch, currencies=np.array([currency for *_, currency in rows], object))


def test_a_payment_is_converted_at_the_rate_of_its_date_and_keeps_what_it_was(bundle):
    batch = paid(
        (9.9, 10, "USD"), (10, 10, "USD"), (19.9, -10, "USD"), (99, 10, "USD"), (5, 10, "EUR"), (5, 1, "CHF")
    )
    found = convert(convert(batch, bundle.contract, RATES), bundle.contract, RATES)
    assert found.amounts.tolist() == [10, 5, -5, 8, 10, 1]
    assert found.currencies.tolist() == ["USD", "EUR", "EUR", "EUR", "EUR", "CHF"]
    assert found.original_currencies.tolist() == [None, "USD", "USD", "USD", None, None]
    np.testing.assert_array_equal(found.original_amounts, [np.nan, 10, -10, 10, np.nan, np.nan])


def test_a_rates_date_begins_at_the_models_midnight(bundle):
    contract = replace(bundle.contract, roles=replace(bundle.contract.roles, time_zone="Asia/Tokyo"))
    batch = paid(*((20 - hours * HOUR / DAY, 10, "USD") for hours in (10, 8)))
    assert convert(batch, contract, RATES).amounts.tolist() == [5, 8]


def test_a_billing_amount_in_the_models_currency_outranks_the_rates(bundle):
    batch = paid((30, 10, "USD"), (30, -10, "CHF"), (30, 10, "USD"), (30, 10, "EUR"), (30, 10, "USD"))
    billed = replace(
        batch,
        billing_amounts=np.array([9, 11, 7, 99, np.nan]),
        billing_currencies=np.array([None, "EUR", "GBP", None, None]),
    )
    assert convert(billed, bundle.contract, RATES).amounts.tolist() == [9, -11, 8, 10, 8]


@pytest.fixture
def decide(bundle, history):
    """The latest payments as a burst on one card, in some currency."""
    latest, state = history.transactions[-12:], Period(history, 0).starting_state(bundle.contract)
    burst = replace(
        latest, cards=np.full(12, "burst", object), times=latest.times[0] + 20_000 * np.arange(12)
    )

    def decide(currency, rate):
        sent = replace(burst, amounts=burst.amounts / rate, currencies=np.full(12, currency, object))
        batch = convert(sent, bundle.contract, RATES)
        return Decider(bundle, Policy()).decide(batch, batch.times, np.ones(12, bool), state)

    return decide


def test_a_burst_in_dollars_is_decided_like_the_same_in_euros(decide):
    dollars, euros = decide("USD", 0.8).decisions, decide("EUR", 1).decisions
    np.testing.assert_allclose(dollars.prediction.probability, euros.prediction.probability, rtol=1e-4)
    assert dollars.reasons.tolist() == euros.reasons.tolist()


def test_an_unknown_currency_is_doubted_and_counts_for_its_card_without_its_amount(decide, bundle):
    scored, column = decide("CHF", 1), bundle.contract.derived.index
    assert set(scored.decisions.reasons) == {"unfamiliar"}
    assert scored.derived[:, column("card_count_1h")].tolist() == list(range(12))
    assert np.isnan(scored.derived[:, column("card_mean_amount_1h")]).all()


def test_a_new_rates_file_is_taken_up_and_a_broken_one_is_not(tmp_path, caplog):
    (file := tmp_path / "rates.csv").write_text("date,currency,rate\n2026-01-01,USD,0.9\n")
    rates, seen = RatesFile(file, read_rates), []
    for content in ("date,currency,rate\n2026-01-01,USD,0.95\n", "date,currency,rate\n2026-01-01,USD,much\n"):
        file.write_text(content)
        seen += rates().at(np.array(["USD"], object), np.array([2 * 10**12])).tolist()
    assert seen == [0.95, 0.95]
    assert "earlier rates stay in force" in caplog.text


def test_a_billing_amount_of_zero_converts_nothing_but_zero(bundle):
    batch = paid((30, 10, "USD"), (30, 10, "CHF"), (30, 0, "CHF"))
    found = convert(replace(batch, billing_amounts=np.zeros(3)), bundle.contract, RATES)
    assert (found.amounts.tolist(), found.currencies.tolist()) == ([8, 10, 0], ["EUR", "CHF", "EUR"])
