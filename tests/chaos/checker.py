"""Reads a deployment's topics and stores, and counts what breaks the promise.

It works out what is owed from the `transactions` and `labels` topics, in plain Python. Of Dubio it uses only
the names of topics and a Kafka client.
"""

import json
import struct
from collections import Counter, defaultdict
from zlib import crc32

import pyarrow as pa
from deltalake import DeltaTable

from dubio.infra.kafka.topics import Topic
from dubio.infra.objects import storage_options
from tests.deployment import DECISIONS, read, scored
from tests.repeatable import daily_totals, stored_totals, table

DAY = 86_400_000
FINAL = ("investigator", "deadline")
CARD_MEMORY = 1000
SURELY_REMEMBERED = 240
"""Of a value's 256 latest members. Among the oldest, those of one second may be kept in any order."""


class Owed:
    def __init__(self, settings):
        self.transactions, self.labels, self.dead_letters = set(), Counter(), set()
        payments, counted, addresses, said = defaultdict(list), [], {}, defaultdict(dict)
        for record in read(settings, Topic.TRANSACTIONS):
            sent = _object(record, "transaction_id", "timestamp", "amount")
            if not sent or sent["transaction_id"] in self.transactions:
                self.dead_letters.add(_place(record))
                continue
            self.transactions.add(sent["transaction_id"])
            if sent["amount"] >= 0:
                addresses[sent["transaction_id"]] = sent["features"]["ip"]
            if sent["amount"] >= 0 and sent["timestamp"] <= record.timestamp()[1] + DAY:
                counted.append(sent | sent["features"])
                fields = sent["timestamp"], sent["amount"], crc32(sent["merchant_id"].encode())
                payments[sent["card_id"]].append(struct.pack("<qfI", *fields))
        self.cards = {card: b"".join(own[-CARD_MEMORY:]) for card, own in payments.items()}
        # The values of different entities differ, so the tables of one kind are checked as one.
        self.traffic = daily_totals(
            (one[name], one["timestamp"], one["amount"])
            for one in counted
            for name in ("merchant_id", "device_id", "ip")
        )
        self.uniques = _latest_members(
            (one[name], one["timestamp"] // 1000, crc32(one["card_id"].encode()))
            for one in counted
            for name in ("device_id", "ip")
            if one[name]
        )

        for record in read(settings, Topic.LABELS):
            if label := _object(record, "transaction_id", "source"):
                self.labels[label["transaction_id"], label["source"]] += 1
                said[label["transaction_id"]][label["source"]] = label["is_fraud"]
            else:
                self.dead_letters.add(_place(record))
        frauds = (name for name, by in said.items() if by.get("chargeback", by.get("investigator")))
        self.frauds = Counter(filter(None, map(addresses.get, frauds)))


def check(settings, undisturbed, verdicts):
    """For each thing promised: how many are `owed`, and how many are `lost`, `doubled` or `wrong`.

    `verdicts` are the transactions on which the console has acknowledged one.
    """
    owed, (first, final, routes) = Owed(settings), _decisions(settings)
    usual_routes = _decisions(undisturbed)[2]
    letters = (dict(record.headers()) for record in read(settings, Topic.DEAD_LETTERS))
    places = Counter((one["topic"].decode(), int(one["partition"]), int(one["offset"])) for one in letters)
    rows, labels = ledger_table(settings, "scored"), ledger_table(settings, "labels")
    pairs = zip(labels["transaction_id"].to_pylist(), labels["source"].to_pylist(), strict=True)
    return {
        "first decisions": _once_each(owed.transactions, first)
        | {"wrong": _differences(usual_routes, routes)},
        "final decisions": _once_each(owed.transactions, final),
        "dead letters": _once_each(owed.dead_letters, places),
        "card states": _alike(owed.cards, table(settings, "card")),
        "days of traffic": _alike(owed.traffic, stored_totals(table(settings, "traffic.??????????"))),
        "distinct cards": _alike(owed.uniques, _latest_members(_pairs(settings, "uniques"))),
        "known frauds": _alike(owed.frauds, _reported(settings)),
        "ledger rows": _once_each(owed.transactions, Counter(rows["transaction_id"].to_pylist()))
        | {"wrong": _differences(_features(scored(undisturbed)), _features(rows))},
        "ledger labels": _once_each(owed.labels.keys(), Counter(pairs)),
        "verdicts": _verdicts(verdicts | _investigated(settings), owed.labels),
    }


def breaches(findings):
    return {
        (thing, kind): count
        for thing, counts in findings.items()
        for kind, count in counts.items()
        if count and kind != "owed"
    }


def _once_each(owed, found):
    return {
        "owed": len(owed),
        "lost": len(owed - found.keys()),
        "doubled": sum(count - (name in owed) for name, count in found.items()),
    }


def _alike(expected, found):
    return {"owed": len(expected), "wrong": _differences(expected, found)}


def _differences(expected, found):
    return sum(expected.get(name) != found.get(name) for name in expected.keys() | found.keys())


def _decisions(settings):
    first, final, routes = Counter(), Counter(), {}
    for record in read(settings, *DECISIONS):
        decision = json.loads(record.value())
        name = decision["transaction_id"]
        if decision["decided_by"] not in FINAL:
            first[name] += 1
            routes[name] = " ".join(decision[field] for field in ("route", "action", "reason"))
        if decision["route"] != "review":
            final[name] += 1
    return first, final, routes


def _investigated(settings):
    values = (record.value() for record in read(settings, Topic.APPROVED, Topic.DECLINED))
    return {json.loads(value)["transaction_id"] for value in values if b'"investigator"' in value}


def _verdicts(investigated, labels):
    """A verdict is a label, and also a final decision unless the deadline came first."""
    given = Counter({name: count for (name, source), count in labels.items() if source == "investigator"})
    return _once_each(investigated | given.keys(), given)


def _pairs(settings, kind):
    """Each value of the tables of this kind, with each of its pairs of numbers."""
    values = table(settings, f"{kind}.??????????").items()
    return ((value, *pair) for value, packed in values for pair in struct.iter_unpack("<II", packed))


def _latest_members(sightings):
    latest = defaultdict(dict)
    for value, second, member in sightings:
        latest[value][member] = max(second, latest[value].get(member, 0))
    return {
        value: sorted((second, member) for member, second in own.items())[-SURELY_REMEMBERED:]
        for value, own in latest.items()
    }


def _reported(settings):
    frauds = Counter()
    for value, _, count in _pairs(settings, "reports"):
        frauds[value] += count
    del frauds[""]
    return frauds


def ledger_table(settings, name):
    """As any other program would read it."""
    folder = (settings.ledger / name).absolute()
    return pa.table(DeltaTable(str(folder), storage_options=storage_options(folder)).scan())


def _features(rows):
    derived = rows.select([name for name in rows.column_names if name.startswith("derived.")])
    values = derived.to_pandas().fillna(-1).to_numpy()
    return dict(zip(rows["transaction_id"].to_pylist(), (row.tobytes() for row in values), strict=True))


def _object(record, *fields):
    try:
        message = json.loads(record.value() or b"")
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) and message.keys() >= set(fields) else None


def _place(record):
    return record.topic(), record.partition(), record.offset()
