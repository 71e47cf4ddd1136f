"""Whatever is sent is accepted or is one dead letter, and what is accepted gets all the way through."""

import json
from collections import Counter
from itertools import chain

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from dubio.feedback.labels.decoding import decode_labels
from dubio.feedback.review.cases import case_row
from dubio.feedback.review.messages import features_in, final_decision
from dubio.infra.kafka.topics import Topic
from dubio.models.policy.policy import Audit, Costs, Policy
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.outputs import outputs
from dubio.stream.codecs.scored import read_chunk
from dubio.stream.decider import REVIEW_WINDOW, Decider
from dubio.stream.profiles.engine import apply
from dubio.stream.profiles.profile import State
from dubio.stream.redaction.records import Redaction
from dubio.stream.redaction.tokens import Tokens
from tests.stream.batches import record

FEATURES = {"merchant_category": "grocery", "channel": "online", "country": "DE", "card_age": 30, "unused": 1}
TRANSACTION = {"transaction_id": "t", "timestamp": "2025-02-01T12:00:00Z", "amount": 42.5, "currency": "EUR"}
TRANSACTION |= {"card_id": "c", "merchant_id": "m", "features": FEATURES, "unknown": None}
LABEL = {"transaction_id": "t", "is_fraud": True, "source": "chargeback", "timestamp": 1_738_411_200}
LABEL |= {"fraud_type": "stolen-card", "unknown": None}
LARGEST_RECORD = 1_000_000

# JSON as text, since `json.dumps` cannot write much of this.
AWKWARD = [
    *("null", "true", '""', "[]", "{}", "0", "-0.0", "-1", "1e-999", "1e999", "NaN", "3.4e38", "-3.4e38"),
    *("3.5e38", "1e11", "100000000000.5", "253402300799999", "253402300799999.9", str(2**63), str(2**64)),
    *("9" * digits for digits in (256, 257, 400, 5000)),
    *("-" + "9" * 256, "0." + "1" * 5000),
    *(r'"\ud800"', r'"\udc00\ud800"', r'"\ud83d\ude00"', r'"\u0000"', r'"a\u0000b"', r'"\u001b[2J"'),
    *(f'"{letter * count}"' for letter in ("x", "ß", "😀", r"\u0001") for count in (16, 256, 257)),
    *(f'"{"x" * count}"' for count in (65_000, 66_000)),
    *("[" * depth + "]" * depth for depth in (29, 30, 31, 32, 990, 20_000)),
    *('{"a":' * depth + "1" + "}" * depth for depth in (30, 31, 990)),
    *('{"a":1,"a":"b"}', r'{"\ud800":1}', "{" + ",".join(f'"f{n}":1' for n in range(2001)) + "}"),
    *('"1970-01-01T00:00:00Z"', '"1970-01-01T00:00:00+23:59"', '"0001-01-01T00:00:00+23:59"'),
    *('"9999-12-31T23:59:59.9999999Z"', '"9999-12-31T23:59:59-23:59"', '"9999-12-31T23:59:59.999Z"'),
    '"2016-12-31T23:59:60Z"',
]
TEXT = st.text(st.characters(exclude_categories=()))
JSON = st.sampled_from(AWKWARD) | st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.datetimes().map(str),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=5,
).map(json.dumps)
KEYS = st.none() | st.binary() | st.sampled_from([b"k" * 65_000, b"k" * 900_000])


def places(message):
    return [*message, *message.get("features", ())]


def spelled(message, changes):
    """With the JSON of some fields or features replaced."""

    def spell(name, value):
        if name in changes:
            return changes[name]
        return spelled(value, changes).decode() if isinstance(value, dict) else json.dumps(value)

    return (
        "{" + ",".join(f'"{name}":{spell(name, value)}' for name, value in message.items()) + "}"
    ).encode()


@st.composite
def mutations(draw, message):
    value = bytearray(spelled(message, {}))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(value)))
        scraps = st.sampled_from([b'"', b"\\", b"\0", b"\xed\xa0\x80", b"e99", b"-", b"9" * 300])
        value[start : start + draw(st.integers(0, 4))] = draw(st.binary(max_size=3) | scraps)
    return bytes(value)


def records(message):
    changes = st.dictionaries(st.sampled_from(places(message)), JSON, min_size=1, max_size=2)
    values = changes.map(lambda some: spelled(message, some)) | mutations(message) | st.binary() | st.none()
    return st.lists(st.tuples(values, KEYS), max_size=8)


def between_neighbours(message, sent):
    first, last = (json.dumps(message | {"transaction_id": name}).encode() for name in ("first", "last"))
    return [record(first), *(record(*one) for one in sent), record(last)]


def check_letters(letters):
    for letter in letters:
        _, key, value, headers = letter.outgoing(Redaction(Tokens()))
        size = sum(len(part or b"") for part in (key, value, *map(str.encode, headers.values())))
        assert size < LARGEST_RECORD


@pytest.fixture(scope="module")
def decider(bundle):
    """Reviews everything, which is the longest way."""
    return Decider(bundle, Policy(audit=Audit(approvals=1, declines=1)))


def check_transactions(decider, sent):
    contract, batch = decider.bundle.contract, between_neighbours(TRANSACTION, sent)
    decoder = Decoder(contract.schema)
    arrivals = decoder.decode(batch)
    refused = [letter.record for letter in arrivals.dead_letters]
    assert Counter(map(id, arrivals.records + refused)) == Counter(map(id, batch))
    check_letters(arrivals.dead_letters)
    alone, rows = decoder.decode([batch[0], batch[-1]]).transactions, arrivals.transactions
    for name in ("ids", "times", "amounts", "currencies", "cards", "merchants"):
        assert getattr(rows, name)[[0, -1]].tolist() == getattr(alone, name).tolist()
    assert rows.features.numeric[[0, -1]].tobytes() == alone.features.numeric.tobytes()
    assert rows.features.categorical[[0, -1]].tolist() == alone.features.categorical.tolist()

    scored = decider.decide(rows, arrivals.sent_at, arrivals.live, State())
    # What the first batch leaves of its cards must not spoil the next.
    apply(scored.updates, state := State())
    scored = decider.decide(rows, arrivals.sent_at, arrivals.live, state)
    kept, settled = [], []
    for topic, key, value, _ in chain(*outputs(arrivals, scored, contract.derived, REVIEW_WINDOW, {})):
        assert len(key or b"") + len(value or b"") < LARGEST_RECORD
        if topic is Topic.SCORED:
            kept += read_chunk(value)["transaction_id"].to_pylist()
        elif topic is Topic.REVIEW:
            case = case_row(key, value, Costs())
            features_in(value)
            final = final_decision(key, value, case["action"], "deadline", case["review_by"])
            settled.append(json.loads(final.value)["transaction_id"])
    assert kept == settled == rows.ids.tolist()


def check_labels(sent):
    batch = between_neighbours(LABEL, sent)
    table, letters = decode_labels(batch)
    assert (
        len(table) + len({id(letter.record) for letter in letters}) == len(table) + len(letters) == len(batch)
    )
    check_letters(letters)
    rows = table.to_pylist()
    assert [rows[0], rows[-1]] == decode_labels([batch[0], batch[-1]])[0].to_pylist()
    assert (rows[0]["transaction_id"], rows[-1]["transaction_id"]) == ("first", "last")


@given(records(TRANSACTION))
@example(
    [(b"\xef\xbb\xbf" + spelled(TRANSACTION, {}), None), (b" \n" + spelled(TRANSACTION, {}) + b"\n", b"")]
)
def test_any_record_is_one_dead_letter_or_reaches_its_final_decision(decider, sent):
    check_transactions(decider, sent)


@pytest.mark.parametrize("place", places(TRANSACTION))
def test_no_awkward_value_in_a_transaction_is_poison(decider, place):
    check_transactions(decider, [(spelled(TRANSACTION, {place: value}), None) for value in AWKWARD])


@given(records(LABEL))
def test_any_record_is_one_label_or_one_dead_letter(sent):
    check_labels(sent)


@pytest.mark.parametrize("place", places(LABEL))
def test_no_awkward_value_in_a_label_is_poison(place):
    check_labels([(spelled(LABEL, {place: value}), None) for value in AWKWARD])
