import json
from functools import partial

import pytest

from dubio.infra.settings import InputSettings
from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.kept import LARGEST
from dubio.stream.codecs.messages import BACKFILL_HEADER, NATIVE_HEADER, SUPPLEMENT_HEADER
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.state.claims import ClaimsInMemory
from dubio.stream.state.deduplication import deduplicate
from tests.stream.batches import VISA, VISA_TOKEN, record

SCHEMA = Schema(("distance",), ())
PAYMENT = {"transaction_id": "t", "timestamp": 1_772_366_400, "amount": 5}
BACKFILL = {BACKFILL_HEADER: "1"}


def sent(features, headers=None, offset=0, **changes):
    event = PAYMENT | {"features": features} | changes
    return record(json.dumps(event).encode(), headers=headers, offset=offset)


def kept(message, decoder=None):
    """The same whether the decoder meets these keys for the first time, or has compiled them."""
    decoder = decoder or Decoder(SCHEMA, roles=Roles(ignore=("Old Score",), label="outcome"))
    columns = [decoder.decode([message] * 4).transactions for _ in range(3)]
    assert [len(batch) for batch in columns] == [4, 4, 4]
    (text,) = {text for batch in columns for text in ([None] if batch.kept is None else batch.kept)}
    return text and json.loads(text)


def test_features_that_the_model_does_not_read_are_kept_as_they_were_sent():
    extra = {"device": "d-1", "Age": 3, "ratio": 0.12345678901234, "vpn": False, "cvv_result": "M"}
    assert kept(sent({"distance": 1} | extra, attempt=2)) == extra
    assert kept(sent({"DISTANCE": 1, "gap": None, "blank": " "}, attempt=2)) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("old score", 3),
        ("outcome", 1),
        ("cvv", "123"),
        ("cardCVV2", 123),
        ("track2", f"{VISA}=25121010000"),
        ("userPassword", "hunter2"),
        ("card_expiry", "12/29"),
        ("gender", "f"),
        ("customer_name", "Ann Lee"),
        ("contact", "ann@example.com"),
        ("phone", 4915112345678),
        ("card", {"number": VISA}),
        ("items", [1, 2]),
        ("essay", "x" * 300),
        (VISA, 1),
    ],
)
def test_ignored_sensitive_and_unusable_fields_are_not_kept(name, value):
    assert kept(sent({name: value, "other": 1})) == {"other": 1}


def test_card_numbers_are_kept_as_tokens():
    features = {"a": VISA, "b": int(VISA), "c": f"paid by {VISA}, cvv 123"}
    assert kept(sent(features)) == {"a": VISA_TOKEN, "b": VISA_TOKEN, "c": f"paid by {VISA_TOKEN}, cvv ***"}


def test_no_unread_value_makes_a_payment_invalid():
    value = sent({"a": 1, "b": 2}).value.replace(b": 1,", b": 1e999,")
    assert kept(record(value)) == {"b": 2}


def test_what_is_kept_of_a_payment_is_bounded():
    found = kept(sent({f"f{n:03}": "x" * 200 for n in range(250)}))
    assert LARGEST - 250 < len(json.dumps(found, separators=",:")) <= LARGEST


def test_features_are_kept_from_wherever_the_settings_place_them():
    tokens = Tokens(InputSettings(field=("features=risk", "features.device=client.id")))
    event = PAYMENT | {"risk": {"distance": 1, "ip": "a"}, "client": {"id": "d", "os": "x"}}
    assert kept(record(json.dumps(event).encode()), Decoder(SCHEMA, tokens)) == {"device": "d", "ip": "a"}
    assert kept(sent({"device": "d"}, {NATIVE_HEADER: "1"}), Decoder(SCHEMA, tokens)) == {"device": "d"}


@pytest.mark.parametrize(
    ("again", "supplements", "causes"),
    [
        (sent({"device": "d"}, BACKFILL, 1), 1, ["duplicate"]),
        (sent({"distance": 2}, BACKFILL, 1), 1, ["duplicate"]),
        (sent({"device": "d"}, BACKFILL | {SUPPLEMENT_HEADER: "1"}, 500), 1, []),
        (sent({}, BACKFILL, 1), 0, ["duplicate"]),
        (sent({"device": "d"}, None, 1), 0, ["duplicate"]),
        (sent({"device": "d"}, BACKFILL, 1, amount=6), 0, ["conflicting-duplicate"]),
    ],
)
def test_backfill_of_a_known_payment_adds_features_and_no_payment(again, supplements, causes):
    arrivals = deduplicate(
        Decoder(SCHEMA).decode([sent({}), again]), "", partial(ClaimsInMemory().claim, lifetime=1)
    )
    assert len(arrivals.transactions) == 1
    assert len(arrivals.supplements) == supplements
    assert [letter.cause for letter in arrivals.dead_letters] == causes
