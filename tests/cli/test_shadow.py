"""Shadow mode, on real Kafka and Redis."""

import json
import time
from collections import Counter

import pyarrow as pa
import pytest

from dubio.cli.app import main
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic, create_topics
from dubio.infra.redis import connect
from dubio.infra.shadow import Shadow
from dubio.offline.publishing import transaction_events
from dubio.stream.batches import TIME
from dubio.stream.codecs.scored import chunks
from dubio.stream.kafka.positions import GROUP
from tests.conftest import wait_until
from tests.deployment import decisions, read, scorer, send, server_flags, wait_until_decided

APPROVED, DECLINED = ("approved", "approve", "certain"), ("declined", "decline", "certain")
BACKFILL = None, None, None


def review(reason):
    return "review", "approve", reason


@pytest.fixture
def run(settings, capsys):
    def command(*arguments, exits=0):
        capsys.readouterr()
        assert main(["shadow", *arguments, *server_flags(settings)]) == exits
        said = capsys.readouterr()
        return said.err if exits else json.loads(said.out) if "--json" in arguments else said.out

    return command


def write_scored(settings, version, rows):
    """Rows of id, amount, currency, and route with action and reason."""
    names = ("transaction_id", "amount", "currency", "route", "action", "reason")
    same = {"model_version": version, "policy_version": "p", "merchant_id": "m", "review_chance": 0.0}
    table = pa.Table.from_pylist(
        [
            dict(zip(names, (*row[:3], *row[3]), strict=True), backfill=row[3] is BACKFILL, **same)
            for row in rows
        ]
    )
    table = table.set_column(1, "amount", table["amount"].cast(pa.float64()))
    table = table.set_column(10, "review_chance", table["review_chance"].cast(pa.float32()))
    table = table.append_column("timestamp", pa.array([1_738_411_200_000] * len(rows), TIME))
    table = table.append_column("fraud_probability", pa.array([0.5] * len(rows)))
    (chunk,) = chunks(table.replace_schema_metadata({"dubio.format": "1"}))
    send(settings, (None, chunk), topic=Topic.SCORED)


def label(name, is_fraud, source="chargeback", timestamp=1_738_500_000):
    fields = {"transaction_id": name, "is_fraud": is_fraud, "source": source, "timestamp": timestamp}
    return name.encode(), json.dumps(fields).encode()


def test_the_comparison_equals_a_count_by_hand(settings, run):
    shadow = Shadow.of(settings, "wider")
    topics = create_topics(shadow, 1)
    assert "There are: wider." in run("compare", "widr", exits=2)
    assert "decided nothing" in run("compare", "wider", exits=2)
    write_scored(shadow, "new", [("early", 1, "EUR", APPROVED), ("old", 1, "EUR", BACKFILL)])
    write_scored(settings, "old", [("late", 1, "EUR", APPROVED), ("old", 1, "EUR", BACKFILL)])
    assert "no transaction in common" in run("compare", "wider", exits=2)

    both = [
        ("agreed", 1, "EUR", APPROVED, APPROVED),
        ("audited", 2, "EUR", review("audit"), APPROVED),
        ("forced", 4, "EUR", APPROVED, review("incomplete")),
        ("doubted", 8, "EUR", APPROVED, review("uncertain")),
        ("caught", 16, None, review("audit"), DECLINED),
        ("foreign", 5000, "JPY", APPROVED, DECLINED),
        ("wronged", 32, "EUR", DECLINED, APPROVED),
        ("withdrawn", 64, "EUR", DECLINED, DECLINED),
    ]
    write_scored(settings, "old", [(*row[:3], row[3]) for row in both] + [("agreed", 1, "EUR", DECLINED)])
    write_scored(shadow, "new", [(*row[:3], row[4]) for row in both] + [("audited", 2, "EUR", DECLINED)])
    send(settings, (None, b"no chunk"), topic=Topic.SCORED)
    assert "None of these transactions has a label" in run("compare", "wider")
    send(
        settings,
        *(label("caught", True), label("caught", False, "investigator", 1_738_600_000)),
        *(label("withdrawn", True), label("withdrawn", None, timestamp=1_738_600_000)),
        *(label("doubted", True), label("wronged", False, "customer"), label("late", True), (None, b"{")),
        topic=Topic.LABELS,
    )

    found = run("compare", "wider", "--json")
    assert [found[name] for name in ("both", "only_live", "only_shadow", "labelled")] == [8, 1, 1, 3]
    assert found["routes"] == {
        "approved": {"approved": 1, "review": 2, "declined": 1},
        "review": {"approved": 1, "review": 0, "declined": 1},
        "declined": {"approved": 1, "review": 0, "declined": 1},
    }
    assert (found["same_route"], found["same_action"]) == (2 / 8, 5 / 8)
    assert found["other_route"] == {"model": 4, "audit": 1, "forced": 1, "resembles-fraud": 0}
    volumes = "declines_alone frauds_stopped frauds_missed frauds_missed_but_reviewed genuine_declined"
    for side, version, declines, expected in (
        (found["live"], "old", 2, [(1, 32), (0, 0), (2, 24), (1, 16), (1, 32)]),
        (found["shadow"], "new", 3, [(2, 16), (1, 16), (1, 8), (1, 8), (0, 0)]),
    ):
        assert (side["models"], side["review_rate"], side["decline_rate"]) == (
            {version: 8},
            2 / 8,
            declines / 8,
        )
        assert [tuple(side[name].values()) for name in volumes.split()] == expected
    text = run("compare", "wider")
    assert "1 routes differ only by an audit draw" in text
    assert "2 (24.00 EUR)" in text
    assert "labels come late" in text

    time.sleep(0.1)
    assert "decided nothing" in run("compare", "wider", "--last", "0.1s", exits=2)
    assert run("remove", "wider", "--json") == {"topics": len(topics), "redis_keys": 0}


def test_a_shadow_comes_and_goes_without_touching_the_live_deployment(settings, run, model, history):
    shadow, redis = Shadow.of(settings, "wary"), connect(settings)

    def live_state():
        observer = clients.consumer(settings, GROUP)
        offsets = clients.committed(
            observer, clients.partitions(settings, Topic.TRANSACTIONS.named(settings))
        )
        observer.close()
        keys = {key: redis.dump(key) for key in redis.scan_iter(f"{settings.prefix}dubio:*")}
        return Counter(one.topic() for one in read(settings, *Topic)), [one.offset for one in offsets], keys

    events = transaction_events(history.transactions[:300])
    send(settings, *((event.record.key, event.record.value) for event in events), (b"c-1", b"{"))
    before = live_state()
    with scorer(settings, model, "--shadow", "wary", "--policy", "entropy", "--threshold", 0.001) as process:
        wait_until(lambda: clients.cluster(settings).topics.keys() >= {one.named(shadow) for one in Topic})
        wait_until_decided(shadow, process)
        assert "is running" in run("remove", "wary", exits=2)
    assert live_state() == before
    assert len(read(shadow, Topic.DEAD_LETTERS)) == 1
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)

    found = run("compare", "wary", "--json")
    live, own = (
        {one["transaction_id"]: one["route"] for one in decisions(side)} for side in (settings, shadow)
    )
    table = {
        (one, other): count for one, row in found["routes"].items() for other, count in row.items() if count
    }
    assert table == Counter((live[name], own[name]) for name in live)
    assert found["both"] == 300
    assert found["shadow"]["review_rate"] > found["live"]["review_rate"]

    before = live_state()
    assert run("remove", "wary", "--json")["redis_keys"] > 0
    assert live_state() == before
    assert before[2]
    assert not list(redis.scan_iter(f"{shadow.prefix}*"))
    wait_until(lambda: not any(name.startswith(shadow.prefix) for name in clients.cluster(settings).topics))
    assert "There is no shadow" in run("remove", "wary", exits=2)
