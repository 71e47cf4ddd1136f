"""Histories in several currencies and in minor units, and what a model remembers of its files."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

import dubio
from dubio.cli.app import main
from dubio.errors import InputError
from dubio.offline.examples import training_rows
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.offline.publishing import transaction_events
from dubio.offline.reading.rates import read_rates
from dubio.offline.training import contract_of

RATES = "date,currency,rate\n2026-03-01,USD,0.5\n2026-03-03,usd,0.25\n"
PAYMENTS = pd.DataFrame(
    {
        "timestamp": pd.date_range("2026-03-01 12:00", periods=5),
        "amount": [10.0, 40, 40, 1000, 7],
        "currency": ["EUR", "USD", "USD", "JPY", "CHF"],
        "billing_amount": [10, None, None, 6, None],
        "billing_currency": ["EUR", None, None, "EUR", None],
        "is_fraud": 0,
    }
)


@pytest.fixture
def rates(tmp_path):
    (file := tmp_path / "rates.csv").write_text(RATES)
    return file


def test_training_converts_by_billing_amounts_and_by_the_rate_of_the_day(rates, caplog):
    period = Period.read([PAYMENTS], Reading(rates=rates))
    contract = contract_of(period.history)
    assert (contract.currency, contract.schema.categorical) == ("EUR", ("original_currency",))
    rows, examples = training_rows(period, contract)
    assert rows.transactions.amounts.tolist() == [10, 20, 10, 6]
    assert examples.features.categorical.ravel().tolist() == ["EUR", "USD", "USD", "JPY"]
    assert "1 rows in another currency (CHF). Convert them to EUR with --rates" in caplog.text


def test_several_currencies_without_a_billing_one_need_the_models_to_be_named():
    history = Period.read([PAYMENTS.filter(regex="^(?!billing)")], Reading()).history
    with pytest.raises(InputError, match="--currency"):
        contract_of(history)
    assert contract_of(history, "usd").roles.filled == ()


def test_converted_payments_are_sent_as_they_were_paid_and_billed(rates, caplog):
    contract = contract_of(Period.read([PAYMENTS], Reading()).history)
    rows = Period.read([PAYMENTS], Reading(rates=rates), contract).rows
    assert (rows.transactions.amounts.tolist(), caplog.text) == ([10, 20, 10, 6, 7], "")
    events = list(transaction_events(rows.transactions, rows.roles))
    sent = pd.DataFrame(json.loads(event.record.value) for event in events)
    assert sent[["amount", "currency"]].equals(PAYMENTS[["amount", "currency"]])
    np.testing.assert_array_equal(sent.billing_amount, [10, 20, 10, 6, np.nan])
    assert sent.features.tolist() == [{}] * 5
    assert all(event.record.headers == {"dubio-native": "1"} for event in events)


def test_minor_units_follow_each_currencys_exponent_unless_a_file_has_fractions(caplog):
    cents = pd.DataFrame({"time": [1, 2, 3], "amount": 1250, "currency": ["EUR", "JPY", "KWD"]})
    euros = pd.DataFrame({"time": [4, 5], "amount": [1250, 0.5], "currency": "EUR"})
    with caplog.at_level(logging.INFO, "dubio"):
        rows = Period.read([cents, euros], Reading(minor_units=True)).rows.transactions
    assert rows.amounts.tolist() == [12.5, 1250, 1.25, 1250, 0.5]
    assert caplog.text.count("--minor-units does not apply") == 1


def test_minor_units_need_a_currency():
    cents, reading = pd.DataFrame({"time": [1], "amount": 1250}), Reading(minor_units=True)
    with pytest.raises(InputError, match="--currency-column"):
        Period.read([cents], reading)
    assert Period.read([cents], reading, currency="kwd").rows.transactions.amounts == 1.25


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2026-03-01,USD,0.6", "line 4.*differs from an earlier rate"),
        ("2026-03-05,USD,0", "line 4.*not above zero"),
        ("2026-03-05,USD,inf", "line 4.*too large"),
        ("2026-03-05,USD,", "line 4.*not a number"),
        ("2026-03-05,,1", "line 4.*no currency"),
        ("2026-03-05,EUR/USD,1", "line 4.*no currency"),
        ("soon,USD,1", "line 4.*not a date"),
        ("03/04/2026,USD,1", r"line 4.*month first\. Write a row as in"),
    ],
)
def test_a_doubtful_rate_is_refused(rates, row, message):
    rates.write_text(f"{RATES}{row}\n")
    with pytest.raises(InputError, match=message):
        read_rates(rates)


def test_a_model_remembers_the_unit_of_its_times():
    steps = pd.DataFrame({"step": [2], "amount": 1, "is_fraud": 0})
    contract = contract_of(Period.read([steps], Reading(time_unit="days")).history)
    assert Period.read([steps], Reading(), contract).rows.transactions.times == 2 * 86_400_000


def test_a_saved_model_scores_its_export_without_options_as_it_does_the_plain_twin(history_file, tmp_path):
    plain = pd.read_parquet(history_file)[-4000:].reset_index(drop=True)
    plain = plain.assign(
        timestamp=plain.timestamp.dt.floor("s"), currency="EUR", card_id=plain.card_id + "+0"
    )
    plain = plain.assign(signup=plain.timestamp.dt.floor("D") - pd.to_timedelta(plain.index % 90, "D"))
    plain = plain.assign(billing_amount=plain.amount, billing_currency="EUR")
    plain.loc[::5, ["amount", "currency"]] = 12345, "JPY"
    local = plain.timestamp.dt.tz_convert("Asia/Tokyo")
    export = plain.drop(columns=["timestamp", "amount", "billing_amount", "card_id"]).assign(
        Date=local.dt.strftime("%Y-%m-%d"),
        Time=local.dt.strftime("%H:%M:%S"),
        Gross=-plain.amount,
        Billed=-plain.billing_amount,
        Holder=plain.card_id.str.removesuffix("+0"),
        Card=0,
    )
    export.to_parquet(file := tmp_path / "export.parquet")
    options = "--time Date+Time --time-zone Asia/Tokyo --card Holder+Card --amount Gross --spending negative"
    options += " --billing-amount Billed --members 1 --passes 2 --few-shot none"
    assert main(["train", str(file), *options.split(), "--out", str(tmp_path / "model")]) == 0

    model = dubio.load(tmp_path / "model")
    assert "signup" in model.features
    assert "original_currency" not in model.features
    columns = ["card_id", "timestamp", "fraud_probability", "reason"]
    pd.testing.assert_frame_equal(model.score(export)[columns], model.score(plain)[columns])
