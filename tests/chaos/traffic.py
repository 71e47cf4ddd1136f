"""Simulated payments with all that real traffic brings, and a payment system that sends them."""

import json
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np

from dubio.demo.simulator import simulate
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.models.data.profiles import CARD, Statistic
from dubio.models.training.recipes import choose_recipe
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from tests.deployment import DECISIONS
from tests.repeatable import train_repeatable

DAYS = 30
"""Short of a card's memory, so that the checker need not know how payments age."""
DAY = 86_400_000
FIELDS = ("transaction_id", "timestamp", "amount", "currency", "card_id", "merchant_id")
UNREAD = (
    *(Statistic((name,), "count") for name in ("merchant_id", "device_id", "ip")),
    *(Statistic((name,), "uniques", of=CARD) for name in ("device_id", "ip")),
    Statistic(("ip",), "frauds"),
)
"""Profiles that span partitions."""
BROKEN = (
    None,
    b"",
    b"\xff\xfe",
    b'{"transaction_id": "cut',
    b"[]",
    b'{"amount": 1}',
    b"[" * 5000,
    b"x" * 70_000,
)


class Message(NamedTuple):
    topic: Topic
    key: bytes | None
    value: bytes | None
    originals: int
    """How many distinct transactions there are, up to and with this message."""


def card_model(folder, recipe="default"):
    """It reads only cards, or routes could not be compared: all else follows the timing of other writers."""
    simulate(cards=300, days=DAYS).to_parquet(file := folder / "history.parquet")
    period, chosen = Period(read_history([file]), 0), choose_recipe(recipe, "emcd", 3, 8, "none")
    return train_repeatable(period, chosen, folder / "model", unread=UNREAD, currency="EUR")


def _simulated(transactions, seed):
    """Each as a message has it, and whether it is a fraud."""
    payments = simulate(cards=transactions // DAYS + 1, days=DAYS, seed=seed)[:transactions]
    assert len(payments) == transactions
    lines = payments.drop(columns="fraud_type").to_json(orient="records", lines=True, date_format="iso")
    times = payments.timestamp.dt.as_unit("ms").astype("int64").tolist()
    for row, line in enumerate(lines.splitlines()):
        features = json.loads(line)
        is_fraud = bool(features.pop("is_fraud"))
        payment = {name: features.pop(name) for name in FIELDS} | {"features": features}
        yield payment | {"transaction_id": str(row), "timestamp": times[row]}, is_fraud


def valid_payments(transactions, seed):
    return [payment for payment, _ in _simulated(transactions, seed)]


def messages(transactions, seed):
    """So many distinct valid transactions, numbered from 0, among repeats, labels and broken messages."""
    rng, placed = np.random.default_rng(seed), []
    for row, ((payment, is_fraud), quirk, extra) in enumerate(
        zip(_simulated(transactions, seed), *rng.random((2, transactions)), strict=True)
    ):
        moment = payment["timestamp"]
        key = _vary(payment, quirk)
        placed.append((row, Topic.TRANSACTIONS, key, value := json.dumps(payment).encode()))

        label = {
            "transaction_id": str(row),
            "is_fraud": is_fraud,
            "source": "chargeback",
            "timestamp": moment,
        }
        if extra < 0.01 and key:
            other = Topic.TRANSACTIONS, key, value
        elif extra < 0.012 and key:
            other = Topic.TRANSACTIONS, key, json.dumps(payment | {"amount": 999}).encode()
        elif extra < 0.03:
            other = Topic.TRANSACTIONS if extra < 0.022 else Topic.LABELS, key, BROKEN[row % len(BROKEN)]
        elif extra < 0.05:
            other = Topic.LABELS, str(row).encode(), json.dumps(label).encode()
        else:
            continue
        placed.append((row + int(rng.integers(3000)) + 0.5, *other))
    placed.sort(key=lambda entry: entry[0])
    return [Message(*record, min(int(place) + 1, transactions)) for place, *record in placed]


def _vary(payment, quirk):
    """Changes some payments, and gives the key."""
    if quirk < 0.002:  # under a wrong key or none, and so on a card of its own
        payment["card_id"] = f"stray-{payment['transaction_id']}"
        return b"wrong" if quirk < 0.001 else None
    if quirk < 0.003:
        payment["timestamp"] += 100 * 365 * DAY
    elif quirk < 0.01:
        payment["timestamp"] -= 2 * DAY
    elif quirk < 0.015:
        payment["amount"] = 0 if quirk < 0.012 else -abs(payment["amount"])
    elif quirk < 0.12:
        payment["card_id"] = "tireless"
    return payment["card_id"].encode()


class PaymentSystem:
    """Sends at `rate` messages a second, and reads the decisions as they become visible."""

    def __init__(self, settings, messages, rate):
        self._settings, self.messages, self.rate, self.sent = settings, messages, rate, 0
        self._decided = np.zeros(messages[-1].originals, bool)

    def send(self, stop, compression="zstd"):
        failures = []
        config = {"compression.type": compression, "linger.ms": 150, "delivery.report.only.error": True}
        producer = clients.producer(
            self._settings, config | {"on_delivery": lambda error, _: failures.append(error)}
        )
        topics, due, last = {topic: topic.named(self._settings) for topic in Topic}, 0, time.monotonic()
        while self.sent < len(self.messages) and not stop.wait(0.02):
            due, last = due + self.rate * ((now := time.monotonic()) - last), now
            for topic, key, value, _ in self.messages[self.sent : int(due)]:
                clients.send(producer, topics[topic], key, value)
                self.sent += 1
            producer.poll(0)
        assert (producer.flush(0 if stop.is_set() else 300), failures) == (0, []) or stop.is_set()

    def listen(self, stop):
        with closing(clients.consumer(self._settings, "payments", {"fetch.wait.max.ms": 200})) as reader:
            reader.assign(
                clients.partitions(self._settings, *(one.named(self._settings) for one in DECISIONS))
            )
            while not stop.is_set():
                records = [record for record in reader.consume(10_000, 0.1) if not record.error()]
                self._decided[[int(json.loads(record.value())["transaction_id"]) for record in records]] = (
                    True
                )

    def all_decided(self, sent):
        """Whether each transaction among the first messages has a decision."""
        return self._decided[: self.messages[min(sent, len(self.messages)) - 1].originals].all()
