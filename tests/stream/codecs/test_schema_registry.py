"""Events in Confluent's framing, written by Confluent's serializers against a real registry."""

import json
import signal
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from dubio.cli.app import main
from dubio.errors import OutageError, ServiceError
from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.kafka.reading import received
from dubio.infra.kafka.topics import Topic, create_topics
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.settings import Settings
from dubio.models.data.features import Schema
from dubio.stream.codecs.avro_decisions import SCHEMA, DecisionFormat
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.messages import Decision
from dubio.stream.redaction.tokens import Tokens
from tests import deployment
from tests.conftest import required, wait_until
from tests.stream.batches import VISA, VISA_TOKEN, record
from tests.stream.codecs.registry import runner_jar, schema_registry

FIELDS = (
    "transaction_id=id",
    "timestamp=at",
    "amount=total.value",
    "currency=total.currency",
    "card_id=card",
    "features=risk",
    "features.mcc=merchant.category",
    "label.transaction_id=payment",
    "label.timestamp=at",
    "label.is_fraud='true'",
    "label.source='chargeback'",
)
EXPONENTS = {"EUR": 2, "JPY": 0, "KWD": 3}
RATES = "date,currency,rate\n2026-01-01,JPY,0.006\n2026-01-01,KWD,3\n"
MICROS = {"type": "long", "logicalType": "timestamp-micros"}


def avro(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in types.items()]}


def payment_schema(value="long", **more):
    risk = avro(
        "Risk", entry_mode="int", card_present="boolean", channel=["null", "string"], is_3ds="boolean"
    )
    total, merchant = avro("Money", value=value, currency="string"), avro("Merchant", category="int")
    return avro(
        "Payment", id="string", at=MICROS, total=total, card="string", risk=risk, merchant=merchant, **more
    )


def payment(serial):
    """An event, and its plain twin."""
    currency, is_web = list(EXPONENTS)[serial % 3], serial % 4 == 0
    value, time = 4000 + 137 * serial, datetime(2026, 12, 1, 12, serial, tzinfo=UTC)
    risk = {"entry_mode": 1 if is_web else 5, "card_present": not is_web, "is_3ds": False}
    event = {
        "id": f"t{serial}",
        "at": time,
        "total": {"value": value, "currency": currency},
        "card": f"c{serial % 5}",
    }
    event |= {"risk": risk | {"channel": "web " if is_web else None}, "merchant": {"category": 5999}}
    features = {"entry_mode": f"0{risk['entry_mode']}", "card_present": not is_web, "is_3ds": 0, "mcc": 5999}
    twin = {"transaction_id": event["id"], "timestamp": time.isoformat(), "card_id": event["card"]}
    twin |= {"amount": value / 10 ** EXPONENTS[currency], "currency": currency}
    return event, twin | {"features": features | ({"channel": "WEB"} if is_web else {})}


@pytest.fixture(scope="module")
def registry(native_programs, tmp_path_factory):
    with required():
        jar = runner_jar()
    with schema_registry(jar, tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="module")
def client(registry):
    return SchemaRegistryClient({"url": registry[0]})


@pytest.fixture
def framed(client, request):
    def framed(schema, event, serializer=AvroSerializer, subject=""):
        context = SerializationContext(request.node.originalname + subject, MessageField.VALUE)
        options = {"schema_registry_client": client, "schema_str": json.dumps(schema)}
        return serializer(**options, conf={"subject.name.strategy.type": "TOPIC"})(event, context)

    return framed


def test_avro_gets_the_decisions_of_its_plain_twin_across_a_schema_change_and_an_outage(
    settings, issuer_model, registry, client, framed, tmp_path
):
    (url, server), (port,) = registry, free_ports(1)
    (rates := tmp_path / "rates.csv").write_text(RATES)
    plain = replace(settings, rates=rates)
    own = replace(plain, prefix=f"{settings.prefix}own.", field=FIELDS, minor_units=True)
    own = replace(own, schema_registry=url, decision_format="avro")
    own = replace(own, topic_name=(f"transactions={settings.prefix}bank.payments",))
    create_topics(own, 1)
    events, twins = zip(*map(payment, range(36)), strict=True)
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 0}
    later = payment_schema(decimal, note=["null", "string"])
    values = [framed(payment_schema(), event) for event in events[:18]]
    for event in events[18:]:
        event["total"]["value"] = Decimal(event["total"]["value"])
        values.append(framed(later, event | {"note": "new"}))
    keys = [event["card"].encode() for event in events]
    chargeback = framed(
        avro("Dispute", payment="string", at=MICROS), {"payment": "t0", "at": events[1]["at"]}, subject="l"
    )

    def obstacles():
        try:
            return urlopen(f"http://{LOOPBACK}:{port}/readyz").read()
        except HTTPError as unready:
            return unready.read()

    flags = "--exact", "--precision=fp32", "--policy=entropy", "--audit-approvals=1", "--review-window=1s"
    deployment.send(plain, *((b"one partition", json.dumps(twin).encode()) for twin in twins))
    with (
        deployment.scorer(plain, issuer_model, *flags) as plain_scorer,
        deployment.scorer(own, issuer_model, *flags, "--metrics-port", port) as scorer,
    ):
        deployment.send(own, *zip(keys[:18], values[:18], strict=True))
        deployment.wait_until_decided(own, scorer)
        server.send_signal(signal.SIGSTOP)
        try:
            deployment.send(own, *zip(keys[18:], values[18:], strict=True))
            wait_until(lambda: b"Schema Registry" in obstacles(), pause=0.2)
            assert len(deployment.read(own, *deployment.DECISIONS)) == 18
        finally:
            server.send_signal(signal.SIGCONT)
        deployment.wait_until_decided(own, scorer)
        deployment.wait_until_decided(plain, plain_scorer)

    def decisions():
        read = AvroDeserializer(client)
        return [read(one.value()) for one in deployment.read(own, *deployment.DECISIONS)]

    def gist(some):
        names = "transaction_id", "card_id", "route", "action", "reason", "converted_amount"
        return sorted((*map(one.get, names), round(one["fraud_probability"], 5)) for one in some)

    first = decisions()
    assert gist(first) == gist(deployment.decisions(plain))
    assert len(first) == 36
    assert len({one["fraud_probability"] for one in first}) > 30
    assert deployment.read(own, Topic.DEAD_LETTERS) == []
    (yen,) = (one for one in first if one["transaction_id"] == "t1")
    assert (yen["converted_amount"], yen["converted_currency"]) == (pytest.approx(4137 * 0.006), "EUR")
    assert json.loads(yen["transaction"]).items() >= {"amount": 4137, "currency": "JPY"}.items()

    reviews = sorted(one["transaction_id"] for one in first if one["route"] == "review")
    deployment.send(own, (b"t0", chargeback), topic=Topic.LABELS)
    for _ in range(2):  # the second has lost its database, and must find the final decisions on Kafka
        with deployment.feedback(own, "--metrics-port", port):
            wait_until(
                lambda: len(decisions()) >= 36 + len(reviews) and Ledger(own.ledger).labels.mark.entries
            )
            wait_until(lambda: is_ready(port), pause=0.2)
        for file in own.home.glob("*cases.sqlite*"):
            file.unlink()
    assert sorted(one["transaction_id"] for one in decisions() if one["decided_by"] == "deadline") == reviews
    assert Ledger(own.ledger).standing_of(["t0", "t1"], 0).query("is_fraud").transaction_id.tolist() == ["t0"]

    with pytest.raises(ServiceError, match="--schema-registry"):
        DecisionFormat(plain).read(received(deployment.read(own, Topic.REVIEW)[0]))


def is_ready(port):
    try:
        return urlopen(f"http://{LOOPBACK}:{port}/readyz").status == 200
    except OSError:
        return False


def test_events_refused_for_want_of_the_registry_are_decided_once_on_a_retry(
    settings, issuer_model, registry, framed, capsys
):
    deployment.send(settings, *((b"c", framed(payment_schema(), payment(serial)[0])) for serial in (0, 3)))
    mended = replace(settings, field=FIELDS, minor_units=True, schema_registry=registry[0])
    with deployment.scorer(settings, issuer_model) as scorer:
        deployment.wait_until_decided(settings, scorer)
    assert main(["dead-letters", "retry", "--json", *deployment.server_flags(mended)]) == 0
    assert json.loads(capsys.readouterr().out)["sent"] == {"transactions": 2}
    with deployment.scorer(mended, issuer_model):
        wait_until(lambda: len(deployment.decisions(settings)) >= 2, 60)
    assert sorted(one["transaction_id"] for one in deployment.decisions(settings)) == ["t0", "t3"]


def decoder(url):
    return Decoder(
        Schema(), Tokens(Settings(field=FIELDS, minor_units=True, schema_registry=url), publishes=False)
    )


def test_json_schemas_framing_is_read(registry, framed):
    event = payment(2)[0] | {"at": "2026-12-01T12:00:00Z"}
    value = framed(
        {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Payment", "type": "object"},
        event,
        JSONSerializer,
    )
    assert decoder(registry[0]).decode([record(value)]).transactions.amounts.tolist() == [4.274]


def test_only_what_no_registry_could_read_is_a_dead_letter(registry, framed):
    good = framed(payment_schema(), payment(0)[0])
    found = decoder(registry[0]).decode(map(record, [b"\0\0\0\x7f\x7f" + good[5:], good[:12], good]))
    assert [letter.detail[:17] for letter in found.dead_letters] == ["It names the sche", "It is no Avro of "]
    assert found.transactions.ids.tolist() == ["t0"]

    (closed,) = free_ports(1)
    for url in (f"http://ana:secret@{LOOPBACK}:{closed}", registry[0].replace("ccompat", "mistyped")):
        with pytest.raises(OutageError, match="gives no schemas") as outage:
            decoder(url).decode([record(good)])
        assert "secret" not in str(outage.value)


def test_a_card_number_in_refused_avro_reaches_no_dead_letter(registry, framed):
    reading, schema = decoder(registry[0]), avro("Odd", id="string", card="long")
    harmless, with_card = (framed(schema, {"id": "t", "card": card}) for card in (7, int(VISA)))
    letters = reading.decode([record(harmless), record(with_card)]).dead_letters
    kept, recoded = (letter.outgoing(reading.redaction) for letter in letters)
    assert (kept.value, kept.headers["transaction_id"]) == (harmless, "t")
    assert (json.loads(recoded.value), recoded.headers["recoded"]) == (
        {"id": "t", "card": VISA_TOKEN},
        "json",
    )


def test_the_avro_schema_has_every_field_of_a_decision():
    assert sorted(field["name"] for field in SCHEMA["fields"]) == sorted(Decision.__struct_fields__)
