import json
from functools import partial
from io import BytesIO

import fastavro
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubio.errors import InputError
from dubio.feedback.labels.decoding import decode_labels
from dubio.feedback.review.messages import features_in
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.settings import InputSettings, Settings
from dubio.infra.shadow import Shadow
from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.models.policy.policy import Audit, Policy
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.outputs import outputs
from dubio.stream.decider import Decider
from dubio.stream.profiles.profile import State
from dubio.stream.redaction.tokens import Tokens
from tests.stream.batches import VISA, VISA_TOKEN, record

SCHEMA = Schema(("distance", "IP Age"), ("mcc", "channel"))
NOON = 1_772_366_400_000
FIELDS = (
    "transaction_id=after.id",
    "timestamp=after.at",
    "amount=after.total.value",
    "currency=after.total.currency",
    "card_id=after.card.id",
    "features=after.risk",
    "features.mcc=after.merchant.category",
)
PLAIN = {"transaction_id": "t", "timestamp": NOON, "amount": 12.5, "currency": "EUR", "card_id": "c"}
PLAIN["features"] = {"distance": 3.5, "IP Age": 2, "mcc": 5411, "channel": "web"}


def change(value=1250, currency="EUR", **row):
    usual = {
        "id": "t",
        "at": NOON * 1000,
        "total": {"value": value, "currency": currency},
        "card": {"id": "c"},
    }
    usual |= {"risk": {"distance": "3.50", "ip age": 2, "channel": "web "}, "merchant": {"category": 5411}}
    return {"before": None, "after": usual | row, "op": "c"}


def decoder(*fields, schema=SCHEMA, roles=Roles(), currency="EUR", **settings):  # noqa: B008
    return Decoder(schema, Tokens(InputSettings(field=fields, **settings)), roles, currency)


def records(*events, **options):
    return [record(json.dumps(event).encode(), **options) for event in events]


def rows(arrivals):
    batch = arrivals.transactions
    columns = batch.ids, batch.times, batch.amounts, batch.currencies, batch.cards
    columns += np.nan_to_num(batch.features.numeric, nan=-1), batch.features.categorical
    return list(zip(*(column.tolist() for column in columns), strict=True))


ROW = ("t", NOON, 12.5, "EUR", "c", [3.5, 2], ["5411", "web"])


def test_a_nested_event_reads_as_its_plain_twin_before_and_after_its_shape_is_learned():
    mapped = decoder(*FIELDS, minor_units=True)
    assert rows(decoder().decode(records(PLAIN))) == [ROW]
    for _ in range(3):
        assert rows(mapped.decode(records(*[change()] * 300))) == [ROW] * 300
    assert mapped.unread_fields() == ["before", "op"]


@pytest.mark.parametrize(
    ("currency", "amount"),
    [("EUR", 12.5), ("jpy", 1250), ("KWD", 1.25), (414, 1.25), ("CLF", 0.125), (None, 12.5)],
)
def test_minor_units_follow_the_currencys_exponent(currency, amount):
    found = decoder(*FIELDS, minor_units=True).decode(records(change(currency=currency)))
    assert found.transactions.amounts.tolist() == [amount]


@pytest.mark.parametrize(
    ("event", "model_currency", "detail"),
    [
        (change(12.5), "EUR", "whole number"),
        (change(currency=None), None, "Expected a currency"),
        (change("AOI="), "EUR", "at `$.after.total.value`"),
        ({"before": {"id": "t"}, "after": None, "op": "d"}, "EUR", "missing required field"),
        (change(id="  "), "EUR", "only spaces"),
        (change(at=int(VISA)), "EUR", "years 1970 to 9999"),
        (change(risk={"Distance": 1, "DISTANCE": 2}), "EUR", "two spellings"),
    ],
)
def test_an_event_without_one_reading_is_refused_alone(event, model_currency, detail):
    mapped = decoder(*FIELDS, minor_units=True, currency=model_currency)
    found = mapped.decode(records(change(), event, change()))
    (letter,) = found.dead_letters
    assert detail in letter.detail
    assert rows(found) == [ROW, ROW]
    assert len(found.records) == 2


def test_dubios_own_messages_keep_their_shape_and_units_under_any_mapping():
    marked = records(PLAIN, headers={"dubio-native": "1"})
    assert rows(decoder(*FIELDS, minor_units=True).decode([*marked, *records(PLAIN)])) == [ROW, ROW]
    assert rows(decoder("currency='JPY'", "features=risk", minor_units=True).decode(marked)) == [ROW]


def test_features_may_lie_beside_the_fields_and_a_currency_may_be_constant():
    flat = {name: value for name, value in PLAIN.items() if name not in ("features", "currency")}
    assert rows(decoder("features=.", "currency='eur'").decode(records(flat | PLAIN["features"]))) == [ROW]


KEYS = st.sampled_from(["distance", "Distance", "IP Age", "ip  age", "mcc", "MCC", "other", 'o"dd'])
VALUES = st.sampled_from([1, 2.5, "3", " 04 ", "", "null", "nan", "true", "F", True, None, "x", [1], 1e39])


@given(st.lists(st.dictionaries(KEYS, VALUES, max_size=4), min_size=1, max_size=8))
def test_what_came_before_never_changes_how_an_event_is_read(features):
    used = decoder()
    for sent in records(*(PLAIN | {"features": some} for some in features * 2)):
        fresh, found = decoder().decode([sent]), used.decode([sent])
        assert (rows(found), len(found.dead_letters)) == (rows(fresh), len(fresh.dead_letters))


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-01T12:00Z",
        "2026-03-01 13:00:00+01",
        "2026-03-01T13:00:00",
        "2026-03-01 13:00:00.000 +01:00",
        "2026-03-01 12:00:00 UTC",
        "2026-03-01T12:00:00.000000000Z",
        "2026-03-01T21:00[Asia/Tokyo]",
        "2026-03-01T13:00+01:00[Europe/Paris]",
        str(NOON),
        NOON // 1000,
        NOON * 10**6,
    ],
)
def test_a_time_without_an_offset_is_in_the_models_zone_and_all_others_agree(time):
    found = decoder(roles=Roles(time_zone="Europe/Berlin")).decode(records(PLAIN | {"timestamp": time}))
    assert found.transactions.times.tolist() == [NOON]


@pytest.mark.parametrize(
    ("date", "age"),
    [
        ("2026-02-19T12:00:00Z", 10),
        ("2026-02-19", 10.5),
        (20503, 10.5),
        (20260219, 10.5),
        ("20260219", 10.5),
        (NOON * 1000, 0),
        (None, -1),
        ("", -1),
    ],
)
def test_a_date_among_the_features_becomes_its_age(date, age):
    dated = decoder(schema=Schema(("joined", "distance")), roles=Roles(dates=("joined",)))
    (row,) = rows(dated.decode(records(PLAIN | {"features": {"joined": date, "distance": 1}})))
    assert row[5] == [age, 1]


@pytest.mark.parametrize(
    ("value", "details"),
    [
        (
            json.dumps({"schema": {}, "payload": PLAIN}),
            ["Kafka Connect's envelope", "--field amount=payload.amount"],
        ),
        (
            json.dumps({"schema": {}, "payload": change()}),
            ["Debezium", "--field amount=payload.after.amount"],
        ),
        (json.dumps(change()), ["Debezium", "--field amount=after.amount"]),
        ("\0\0\0\0\7\2t", ["Confluent's framing", "--schema-registry"]),
    ],
)
def test_a_dead_letter_names_the_envelope_and_the_option_that_reads_it(value, details):
    (letter,) = decoder().decode([record(value.encode())]).dead_letters
    assert all(detail in letter.detail for detail in details)


@pytest.mark.parametrize("date", [1e308, -1e308, 19022026])
def test_a_number_that_is_no_date_is_refused(date):
    dated = decoder(schema=Schema(("joined",)), roles=Roles(dates=("joined",)))
    (letter,) = dated.decode(records(PLAIN | {"features": {"joined": date}})).dead_letters
    assert "Expected a date" in letter.detail


def avro(*values):
    """In Confluent's framing."""
    body = BytesIO(b"\0\0\0\0\7")
    body.seek(5)
    for value in values:
        fastavro.schemaless_writer(body, "long" if isinstance(value, int) else "string", value)
    return body.getvalue()


@pytest.mark.parametrize("card", [VISA, int(VISA)])
def test_avro_without_its_schema_leaves_no_card_number_or_code_in_a_dead_letter(card):
    harmless, reading = avro("t", NOON * 1000, "c"), decoder()
    sent = [record(avro("t", card, "a" * 24, "737"), key=avro(card)), record(harmless)]
    cut, kept = (letter.outgoing(reading.redaction) for letter in reading.decode(sent).dead_letters)
    assert (cut.key, cut.value, kept.value) == (VISA_TOKEN.encode(), b"\0\0\0\0\7", harmless)


def test_an_avro_key_that_holds_the_card_as_a_long_becomes_its_token():
    found = decoder(*FIELDS).decode(records(change(card={"id": int(VISA)}), key=avro(int(VISA))))
    assert found.decision_keys().tolist() == [VISA_TOKEN.encode()]


def test_a_schema_that_no_registry_can_have_is_not_waited_for():
    (closed,) = free_ports(1)
    tokens = Tokens(Settings(schema_registry=f"http://{LOOPBACK}:{closed}"), publishes=False)
    (letter,) = Decoder(SCHEMA, tokens).decode([record(b"\0\xff\xfe\xfd\xfc\1")]).dead_letters
    assert letter.cause == "malformed"


def test_a_review_of_a_mapped_event_holds_what_was_read(bundle):
    contract, tokens = bundle.contract, Tokens(InputSettings(field=("features=risk",)))
    event = PLAIN | {"features": None, "risk": {"channel": "online"}}
    arrivals = Decoder.of(contract, tokens).decode(records(event))
    decider = Decider(bundle, Policy(audit=Audit(approvals=1, declines=1)))
    scored = decider.decide(arrivals.transactions, arrivals.sent_at, arrivals.live, State())
    written = outputs(arrivals, scored, contract.derived, 0, {}).decisions
    (review,) = (value for topic, _, value, _ in written if topic is Topic.REVIEW)
    assert features_in(review) == {"channel": "online"}


def test_a_chargeback_with_an_id_of_its_own_labels_the_payment_that_is_mapped():
    own = {"transaction_id": "u", "timestamp": NOON, "is_fraud": True, "source": "chargeback"}
    settings = InputSettings(field=("label.transaction_id=original_id",))
    table, _ = decode_labels(records(own | {"original_id": "t"}, own), settings)
    assert table["transaction_id"].to_pylist() == ["t", "u"]


def test_a_mapped_dead_letter_keeps_its_id_and_loses_its_card_number():
    mapped, luhn_id = decoder(*FIELDS), "4012888888881881"
    (letter,) = mapped.decode(records(change("much", id=luhn_id, card={"id": VISA}))).dead_letters
    sent = letter.outgoing(mapped.redaction)
    row = json.loads(sent.value)["after"]
    assert (row["id"], row["card"]["id"], sent.headers["transaction_id"]) == (luhn_id, VISA_TOKEN, luhn_id)


def test_a_key_that_wraps_the_card_counts_as_the_cards():
    found = decoder(*FIELDS).decode(records(change(card={"id": VISA}), key=f'{{"card": "{VISA}"}}'.encode()))
    assert (found.decision_keys().tolist(), found.miskeyed.tolist()) == ([VISA_TOKEN.encode()], [False])


def test_labels_are_mapped_and_dubios_own_are_still_read():
    fields = "label.transaction_id=after.payment", "label.timestamp=after.at"
    fields += "label.is_fraud='true'", "label.source='chargeback'", "label.fraud_type=after.code"
    theirs = {"after": {"payment": "t  ", "at": NOON * 1000, "code": 10.4}}
    verdict = {"transaction_id": "u", "timestamp": NOON, "is_fraud": False, "source": "investigator"}
    table, (letter,) = decode_labels(records(theirs, verdict, {"after": None}), InputSettings(field=fields))
    assert table.select(["transaction_id", "is_fraud", "source", "fraud_type"]).to_pydict() == {
        "transaction_id": ["t", "u"],
        "is_fraud": [True, False],
        "source": ["chargeback", "investigator"],
        "fraud_type": ["10.4", None],
    }
    assert table["timestamp"].cast("int64").to_pylist() == [NOON, NOON]
    assert "transaction_id" in letter.detail


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(decoder, "amout=total"), "Did you mean amount?"),
        (partial(decoder, "amount=total..value"), "dotted names"),
        (partial(decoder, "amount='5'"), "needs a path"),
        (partial(decoder, "amount=total", "currency=total.code"), "where another field lies"),
        (partial(Settings, decision_format="avro"), "--schema-registry"),
        (lambda: Topic.LABELS.named(Settings(topic_name=("lables=x",))), "is one of transactions"),
        (lambda: Topic.LABELS.named(Settings(topic_name=("labels=scored",))), "one name"),
    ],
)
def test_a_mistaken_setting_is_named(make, message):
    with pytest.raises(InputError) as refusal:
        make()
    assert message in str(refusal.value)


def test_a_shadow_reads_the_users_topic_and_never_writes_to_one():
    live = Settings(
        prefix="eu.", topic_name=("transactions=bank.payments", "decisions.declined=bank.declines")
    )
    shadow = Shadow.of(live, "trial")
    assert [topic.named(live) for topic in (Topic.DECLINED, Topic.LABELS)] == ["bank.declines", "eu.labels"]
    assert Topic.TRANSACTIONS.named(shadow) == "bank.payments"
    assert Topic.DECLINED.named(shadow) == "eu.shadow.trial.decisions.declined"
