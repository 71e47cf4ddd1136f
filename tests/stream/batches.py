"""Small batches and records, written by hand."""

import numpy as np

from dubio.infra.records import Received
from dubio.models.data.features import Features, Schema
from dubio.stream.batches import Transactions

VISA = "4111111111111111"
VISA_TOKEN = "card-qlqvkwolnnrzulpzlnnysyzz"
"""Under the tests' key, by the shell commands in docs/how-to/card-data.md."""


def payments(rows):
    """A batch from tuples of (card, time in milliseconds, amount, merchant)."""
    cards, times, amounts, merchants = (np.array([row[i] for row in rows], dtype=object) for i in range(4))
    return Transactions(
        ids=np.arange(len(rows)).astype(str).astype(object),
        times=times.astype(np.int64),
        amounts=amounts.astype(float),
        currencies=np.full(len(rows), None),
        cards=cards,
        merchants=merchants,
        features=Features(Schema(), np.empty((len(rows), 0), np.float32), np.empty((len(rows), 0), object)),
    )


def record(value, key=b"key", headers=None, sent_at=1_800_000_000_000, offset=7):
    return Received(key, value, headers or {}, sent_at, "transactions", 1, offset)
