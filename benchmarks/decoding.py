"""What a field mapping costs the decoder: `python -m benchmarks.decoding`."""

import json
import time

import numpy as np

from benchmarks.tables import print_table
from dubio.infra.settings import InputSettings
from dubio.models.data.features import Schema
from dubio.stream.codecs.json import Decoder
from dubio.stream.redaction.tokens import Tokens
from tests.stream.batches import record

BATCH, ROUNDS = 5000, 9
SCHEMAS = {
    f"{numbers + categories} features": Schema(
        tuple(f"V{n}" for n in range(numbers)), tuple(f"C{n}" for n in range(categories))
    )
    for numbers, categories in ((3, 3), (28, 0), (370, 30))
}
MAPPING = InputSettings(
    field=(
        "transaction_id=after.id",
        "timestamp=after.at",
        "amount=after.total.value",
        "currency=after.total.currency",
        "card_id=after.card.token",
        "merchant_id=after.merchant.id",
        "features=after.risk",
    ),
    minor_units=True,
)


def plain_events(schema):
    rng = np.random.default_rng(0)
    for serial in range(BATCH):
        values = [*rng.normal(size=len(schema.numeric)).round(4).tolist(), *["web"] * len(schema.categorical)]
        yield {
            "transaction_id": f"t-{serial}",
            "timestamp": "2026-03-01T12:00:00.250Z",
            "amount": 42.5,
            "currency": "EUR",
            "card_id": f"c-{serial}",
            "merchant_id": f"m-{serial % 500}",
            "features": dict(zip(schema.names, values, strict=True)),
        }


def nested(plain):
    row = {
        "id": plain["transaction_id"],
        "at": plain["timestamp"],
        "total": {"value": round(100 * plain["amount"]), "currency": plain["currency"]},
        "card": {"token": plain["card_id"], "brand": "visa"},
        "merchant": {"id": plain["merchant_id"]},
        "risk": plain["features"],
    }
    return {"before": None, "after": row, "op": "c"}


def records(events, spell=lambda event: event):
    return [record(json.dumps(spell(event)).encode(), event["card_id"].encode()) for event in events]


def rates(contenders):
    """Records a second of the processor's time, in each one's quickest round. They take turns."""
    spent = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, decode in contenders.items():
            start = time.process_time()
            assert len(decode().transactions) == BATCH
            spent[name].append(time.process_time() - start)
    return {name: BATCH / min(seconds) for name, seconds in spent.items()}


def measure(name):
    schema, events = SCHEMAS[name], list(plain_events(SCHEMAS[name]))
    plain, mapped = Decoder(schema), Decoder(schema, Tokens(MAPPING))
    flat, own = records(events), records(events, nested)
    found = rates({"plain": lambda: plain.decode(flat), "mapped": lambda: mapped.decode(own)})
    return {
        "events": name,
        "plain, a second": f"{found['plain']:,.0f}",
        "mapped, a second": f"{found['mapped']:,.0f}",
        "mapped over plain": f"{found['mapped'] / found['plain']:.2f}",
    }


if __name__ == "__main__":
    print_table(list(map(measure, SCHEMAS)))
