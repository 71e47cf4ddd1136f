"""What replacing card numbers costs the scorer: `python -m benchmarks.tokens`."""

import json
import os
import secrets
import time

from benchmarks.tables import print_table
from dubio.models.data.features import Schema
from dubio.stream.codecs.json import Decoder
from dubio.stream.redaction.card_numbers import is_card_number
from tests.stream.batches import record

BATCH, ROUNDS = 10_000, 7
SCHEMA = Schema(("distance", "device_age", "card_age"), ("category", "channel", "country"))


def card_number(serial):
    return next(filter(is_card_number, (f"41111{serial:010}{check}" for check in range(10))))


CARDS = {
    "short ids": lambda serial: f"c-{serial}",
    "a vault's tokens, each new": lambda serial: secrets.token_hex(16),
    "card numbers, each seen lately": lambda serial: card_number(serial % BATCH),
    "card numbers, each new": card_number,
}


def batch(card, start):
    features = dict(zip(SCHEMA.names, (3.25, 120.5, 400, "groceries", "online", "DE"), strict=True))
    payment = {
        "timestamp": "2026-03-01T12:00:00.250Z",
        "amount": 42.5,
        "currency": "EUR",
        "features": features,
    }
    for serial in range(start, start + BATCH):
        ids = {"transaction_id": f"t-{serial}", "card_id": card(serial), "merchant_id": f"m-{serial % 500}"}
        yield record(json.dumps(ids | payment).encode(), ids["card_id"].encode())


def microseconds(work, batches):
    """Of the processor, for each record, in the quickest round."""
    spent = []
    for records in batches:
        start = time.process_time()
        work(records)
        spent.append(time.process_time() - start)
    return f"{min(spent) / BATCH * 1e6:.1f}"


def measure(name):
    decoder = Decoder(SCHEMA)
    batches = [list(batch(CARDS[name], number * BATCH)) for number in range(ROUNDS)]
    return {
        "card ids": name,
        "µs to decode": microseconds(decoder.decode, batches),
        "µs more for a review": microseconds(
            lambda some: [decoder.redaction.value(one.value) for one in some], batches[:3]
        ),
    }


if __name__ == "__main__":
    os.environ["DUBIO_CARD_KEY"] = secrets.token_hex(32)
    print_table(list(map(measure, CARDS)))
