"""A second date in a row becomes an age at the payment, unless it would give the future away."""

import json

import numpy as np
import pandas as pd
import pytest

from dubio.models.data.features import Schema
from dubio.offline.inspection import Inspection
from dubio.offline.publishing import transaction_events
from dubio.offline.reading import read_history

PAID = pd.Series(pd.to_datetime(["2026-03-01 12:00:00", "2026-03-02 18:00:07", "2026-03-03 06:31:00"]))
SIGNED_UP = pd.Series(pd.to_datetime(["2026-02-27 00:00:00", None, "2023-03-03 06:31:00"]))


def frame(**dates):
    return pd.DataFrame({"timestamp": PAID, "amount": 1, **dates})


@pytest.mark.parametrize("form", [lambda dates: dates, lambda dates: dates.dt.strftime("%d.%m.%Y %H:%M")])
def test_a_sign_up_becomes_its_age_in_days(form):
    history = read_history([frame(signup=form(SIGNED_UP))])
    assert (history.roles.dates, history.transactions.features.schema) == (("signup",), Schema(("signup",)))
    np.testing.assert_array_equal(history.transactions.features.numeric.ravel(), [2.5, np.nan, 1096])
    assert Inspection.of(history).ages == ["signup"]


@pytest.mark.parametrize(
    ("name", "dates", "reason"),
    [
        ("settled", PAID + pd.Timedelta(days=2), "100% of its dates follow their payment"),
        ("disputed", [None, None, "2026-04-01"], "100% of its dates follow their payment"),
        ("local", PAID - pd.Timedelta(hours=5), "repeats the payment's time"),
        ("booked", PAID.dt.date, "repeats the payment's time"),
        ("date_of_birth", SIGNED_UP, "who the cardholder is"),
        ("Geburtstag", ["1980-01-01", "1999-05-06", "2001-01-01"], "date of birth"),
        ("opened", ["01/02/2020"] * 3, "--date-order"),
    ],
)
def test_a_date_that_is_no_age_is_left_out_with_the_reason(name, dates, reason):
    history = read_history([frame(**{name: dates})])
    assert (history.roles.dates, history.transactions.features.schema) == ((), Schema())
    assert reason in history.left_out[name]


def test_a_model_reads_only_its_own_dates_as_ages(read):
    text = "time,amount,signup,other\n1970-01-12,1,172800,1970-01-02\n"
    features = read(text, schema=Schema(("signup",)), dates=("signup",)).transactions.features
    assert features.numeric.tolist() == [[9]]
    assert read(text, schema=Schema(("signup",))).transactions.features.numeric.tolist() == [[172800]]


def test_an_age_is_sent_as_its_date():
    history = read_history([frame(signup=SIGNED_UP)])
    sent = [json.loads(one.record.value) for one in transaction_events(history.transactions, history.roles)]
    assert [one["features"].get("signup") for one in sent] == [
        "2026-02-27T00:00:00.000Z",
        None,
        "2023-03-03T06:31:00.000Z",
    ]


def test_a_small_number_counts_days_as_it_does_in_a_message(read):
    text = "time,amount,signup\n2026-03-01T12:00:00Z,1,20503\n2026-03-01T12:00:00Z,1,1771459200\n"
    features = read(text, schema=Schema(("signup",)), dates=("signup",)).transactions.features
    assert features.numeric.tolist() == [[10.5], [10.5]]
