import json
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubio.feedback.labels.decoding import decode_labels
from dubio.infra.kafka.reading import received
from dubio.models.data.features import Schema
from dubio.stream.codecs.json import Decoder
from tests.stream.batches import record

NOON = 1_772_366_400_250  # 2026-03-01T12:00:00.250Z
GOOD = {"transaction_id": "t-1", "timestamp": "2026-03-01T12:00:00.250Z", "amount": 42.5}

decode = Decoder(Schema(("V1", "a b"), ("code",))).decode


def message(**fields):
    return json.dumps(GOOD | fields).encode()


def only(**fields):
    return decode([record(message(**fields))]).transactions


def only_letter(arrivals):
    (letter,) = arrivals.dead_letters
    return letter.outgoing(arrivals.redaction)


def test_a_transaction_becomes_columns():
    batch = only(
        transaction_id=123, card_id=9, merchant_id="", currency="eur", extra=1, features={"a b": 2, "x": []}
    )
    assert [column.item() for column in (batch.ids, batch.cards, batch.merchants)] == ["123", "9", None]
    assert (batch.amounts.item(), batch.currencies.item()) == (42.5, "EUR")
    np.testing.assert_array_equal(batch.features.numeric, [[np.nan, 2]])


def consumed(value, headers):
    """What the Kafka client hands over."""
    fields = {"key": b"key", "value": value, "timestamp": (2, 0), "topic": "t", "partition": 0, "offset": 0}
    return Mock(headers=headers, **{f"{name}.return_value": field for name, field in fields.items()})


def test_a_header_that_the_client_cannot_read_costs_no_decision():
    unreadable = consumed(message(), Mock(side_effect=SystemError))
    assert decode([received(unreadable)]).live.tolist() == [True]
    unreadable.headers.assert_called_once()


@pytest.mark.parametrize(
    ("value", "holds"),
    [(v, True) for v in (b"1", b"true", b"", None)]
    + [(v, False) for v in (b"false", b"False", b"0", b'"no"', b"\0")],
)
def test_a_header_that_says_no_marks_nothing(value, holds):
    sent = [(name, value) for name in ("dubio-backfill", "dubio-assumed-time", "dubio-presumed")]
    headers = received(consumed(b"", lambda: sent)).headers
    arrivals = decode([record(message(), headers=headers), record(b"", headers=headers)])
    assert arrivals.live.tolist() == [not holds]
    assert ("dubio-backfill" in only_letter(arrivals).headers) == holds
    (label,) = decode_labels([record(message(is_fraud=False, source="customer"), headers=headers)])[
        0
    ].to_pylist()
    assert label["time_assumed"] == label["presumed"] == holds


def test_a_label_with_an_overlong_integer_id_is_refused():
    (letter,) = decode_labels([record(message(transaction_id=10**256, is_fraud=True, source="customer"))])[1]
    assert "at most 256" in letter.detail


@pytest.mark.parametrize("features", [None, {}, {"V1": None, "code": None}, {"code": ""}])
def test_absent_and_null_features_are_missing(features):
    assert only(features=features).features.missing().all()


@pytest.mark.parametrize("code", [150, 150.0, "150"])
def test_a_code_is_one_category_however_it_is_typed(code):
    assert only(features={"code": code}).features.categorical.item() == "150"


@pytest.mark.parametrize(
    ("timestamp", "time"),
    [
        ("2026-03-01T12:00:00.250", NOON),
        ("2026-03-01T13:00:00.250+01:00", NOON),
        ("2026-03-01 12:00:00.250999Z", NOON),
        (NOON / 1000, NOON),
        (NOON, NOON),
        (86_400, 86_400_000),
        ("1970-01-02T00:00:00Z", 86_400_000),
    ],
)
def test_every_spelling_of_a_time_is_read(timestamp, time):
    assert only(timestamp=timestamp).times.item() == time


@pytest.mark.parametrize(
    ("value", "cause", "detail"),
    [
        (None, "tombstone", "no value"),
        (b"", "malformed", "truncated"),
        (b'{"transaction_id": "t-1"', "malformed", "truncated"),
        (message() + message(), "malformed", "trailing"),
        (message(amount=float("nan")), "malformed", "invalid character"),
        (message(note="?").replace(b"?", b"\xff"), "malformed", "utf-8"),
        (message(note="?").replace(b'"?"', b"[" * 30_000 + b"]" * 30_000), "malformed", "30001 deep"),
        (message(note="?").replace(b'"?"', b'{"a":' * 32 + b"0" + b"}" * 32), "malformed", "33 deep"),
        (message(features=dict.fromkeys(range(2001))), "oversize", "2001 features"),
        (message(note="x" * 70_000), "oversize", "65536"),
        (b"[]", "invalid", "Expected `object`"),
        (b'{"timestamp": 1, "amount": 1}', "invalid", "transaction_id"),
        (message(transaction_id=""), "invalid", "transaction_id"),
        *(
            (message(**{name: 10**256}), "invalid", "at most 256")
            for name in ("transaction_id", "card_id", "merchant_id")
        ),
        (message(amount="42,5"), "invalid", "amount"),
        (message(amount=True), "invalid", "amount"),
        (message(amount=1e39), "invalid", "amount"),
        (message(features={"V1": -1e39}), "invalid", "features.V1"),
        (message(features={"V1": "high"}), "invalid", "features.V1"),
        (message(features={"code": [1]}), "invalid", "features.code"),
        (message(timestamp="yesterday"), "invalid", "timestamp"),
        (message(timestamp="0001-01-01T00:00:00+10:00"), "invalid", "timestamp"),
        (message(timestamp=1e30), "invalid", "timestamp"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_set_aside_with_its_cause(value, cause, detail):
    arrivals = decode([record(message(amount=1)), record(value), record(message(amount=2))])
    letter = only_letter(arrivals)
    assert (letter.value, letter.headers["cause"]) == (value, cause)
    assert detail in letter.headers["detail"]
    assert arrivals.transactions.amounts.tolist() == [1, 2]


def test_a_message_at_the_limits_is_accepted_whatever_its_texts_hold():
    nested = json.loads("[" * 31 + "]" * 31)
    assert len(only(features=dict.fromkeys(range(2000)), note='\\"[{:' * 3000, nested=nested)) == 1


def test_a_dead_letter_says_where_it_came_from_and_whose_it_is():
    letter = only_letter(decode([record(message(amount="much"))]))
    expected = {"topic": "transactions", "partition": "1", "offset": "7", "transaction_id": "t-1"}
    assert letter.headers.items() >= expected.items()


def test_a_huge_key_counts_towards_the_size_and_is_cut():
    letter = only_letter(decode([record(message(), key=b"k" * 900_000)]))
    assert (letter.headers["cause"], len(letter.key)) == ("oversize", 65_536)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)
FIELDS = st.dictionaries(st.sampled_from([*GOOD, "card_id", "currency", "features"]), JSON, max_size=2)


@given(st.lists(st.binary() | FIELDS.map(lambda fields: message(**fields))))
def test_every_record_becomes_a_row_or_a_dead_letter(values):
    arrivals = decode(map(record, values))
    assert len(arrivals.transactions) + len(
        [letter.outgoing(arrivals.redaction) for letter in arrivals.dead_letters]
    ) == len(values)
    assert np.isfinite(arrivals.transactions.amounts).all()
