"""The scorer as its users meet it, on real Kafka and Redis."""

import json
import subprocess
from collections import Counter
from datetime import datetime, timedelta
from urllib.request import urlopen

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from redis import Redis

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import free_ports
from dubio.offline.publishing import transaction_events
from tests.conftest import PARTITIONS, wait_until
from tests.deployment import DECISIONS, decisions, metrics, read, scored, scorer, send, wait_until_decided

pytestmark = pytest.mark.long


def messages(history, count):
    return [json.loads(event.record.value) for event in transaction_events(history.transactions[:count])]


def test_live_decisions_equal_offline_ones_and_sigterm_stops_cleanly(live_week, settings, repeatable_model):
    live_week.backfill()
    live_week.produce()
    (port,) = free_ports(1)
    with scorer(settings, repeatable_model, "--json", "--metrics-port", port, fresh=True) as process:
        wait_until_decided(settings, process)
        passes = [decision["passes"] for decision in decisions(settings)]
        found = metrics(port)
        assert (found["dubio_answers_total", "student"], found["dubio_passes_total",]) == (
            passes.count(0),
            sum(passes),
        )
        assert found["dubio_exact_disagreements_total",] == 0 < found["dubio_exact_sample_total",]
        process.terminate()
        written = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    live_week.check()
    assert sum(written.get(topic, 0) for topic in DECISIONS) == len(decisions(settings))

    for topic, route in zip(DECISIONS, ("approved", "declined", "review"), strict=True):
        for record in read(settings, topic):
            decision = json.loads(record.value())
            assert (decision["route"], decision["card_id"]) == (route, record.key().decode())
    for row in scored(settings).select(["backfill", "route", "review_chance"]).to_pylist():
        assert row["review_chance"] == (None if row["backfill"] else row["route"] == "review")


def test_bad_messages_become_dead_letters_and_their_neighbours_are_decided(settings, model, history):
    good = messages(history, 8)
    bad = [
        (b'{"transaction_id": "cut', "malformed"),
        (json.dumps(good[0] | {"amount": "ten"}).encode(), "invalid"),
        (b'{"timestamp": 1, "amount": 1}', "invalid"),
        (json.dumps(good[0] | {"amount": float("nan")}).encode(), "malformed"),
        (json.dumps(good[0] | {"features": {"card_age": 1e39}}).encode(), "invalid"),
        (None, "tombstone"),
        (b"x" * 70_000, "oversize"),
        (b"x" * 1_500_000, "oversize"),  # compressed, it passes the broker's limit
    ]
    values = [value for one, (other, _) in zip(good, bad, strict=True) for value in (other, json.dumps(one))]
    send(settings, *((b"one-partition", value) for value in values))
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)

    assert sorted(d["transaction_id"] for d in decisions(settings)) == [m["transaction_id"] for m in good]
    letters = read(settings, Topic.DEAD_LETTERS)
    headers = [{name: value.decode() for name, value in letter.headers()} for letter in letters]
    assert [(h["cause"], h["offset"]) for h in headers] == [(c, str(2 * i)) for i, (_, c) in enumerate(bad)]
    assert [letter.value() for letter in letters] == [value and value[: 768 * 1024] for value, _ in bad]


def test_a_repeat_counts_once_across_a_restart_and_a_rebuild_of_its_card(settings, model, history):
    first, second, third = (
        one | {"card_id": "c", "timestamp": 10**9, "amount": 5} for one in messages(history, 3)
    )
    for values in ([first, first], [first | {"amount": 6}, second], [second, third]):
        send(settings, *((b"c", json.dumps(value)) for value in values))
        with scorer(settings, model) as process:
            wait_until_decided(settings, process)
        if second == values[1]:
            redis = Redis.from_url(settings.redis)
            redis.delete(*redis.keys(f"{settings.prefix}dubio:1:card*"))

    assert len(decisions(settings)) == 3
    assert scored(settings).sort_by("transaction_id")["derived.card_count_1h"].to_pylist() == [0, 1, 2]
    causes = [dict(letter.headers())["cause"] for letter in read(settings, Topic.DEAD_LETTERS)]
    assert causes == [b"duplicate", b"conflicting-duplicate", b"duplicate"]


def test_any_key_and_compression_is_decided_and_the_operator_sees_it(settings, model, history):
    sent, (port,) = messages(history, 4), free_ports(1)
    keys = [None, b"wrong", b"wrong", sent[3]["card_id"]]
    for codec, key, message in zip(("gzip", "snappy", "lz4", "zstd"), keys, sent, strict=True):
        padded = json.dumps(message | {"note": "x" * 1000})  # or it would be sent as it is
        producer = clients.producer(settings, {"compression.type": codec})
        clients.deliver(
            producer, Topic.TRANSACTIONS.named(settings), [(key, padded, None), (key, b"{", None)]
        )
    with scorer(
        settings, model, "--metrics-port", port, "--log-format", "json", stderr=subprocess.PIPE
    ) as process:
        wait_until_decided(settings, process)
        wait_until(lambda: metrics(port).get(("dubio_ready",)))
        found, made = metrics(port), decisions(settings)
        with urlopen(f"http://127.0.0.1:{port}/livez") as answer:
            assert answer.status == 200
        process.terminate()
        log = [json.loads(line) for line in process.stderr]

    assert any(line["level"] == "info" and "Scoring partitions" in line["message"] for line in log)
    assert (found["dubio_miskeyed_total", "none"], found["dubio_miskeyed_total", "wrong"]) == (1, 2)
    assert found["dubio_dead_letters_total", "malformed", "transactions"] == 4
    for (reason, route), count in Counter((one["reason"], one["route"]) for one in made).items():
        assert found["dubio_decisions_total", reason, route] == count
    assert found["dubio_decision_latency_seconds_count",] == len(made) == 4
    assert found["dubio_batch_records_sum",] == 8
    assert found["dubio_model_info", made[0]["model_version"], made[0]["policy_version"]] == 1
    assert [found["dubio_lag_records", str(partition)] for partition in range(PARTITIONS)] == [0, 0, 0]


def test_a_topic_that_refuses_every_batch_stops_the_scorer(settings, model):
    limit = ConfigEntry("max.message.bytes", "100", incremental_operation=AlterConfigOpType.SET)
    topic = ConfigResource("topic", Topic.SCORED.named(settings), incremental_configs=[limit])
    admin = clients.admin(settings)
    admin.incremental_alter_configs([topic])[topic].result()
    send(settings, (None, json.dumps({"transaction_id": 7, "timestamp": 1_738_400_000, "amount": 5})))
    with scorer(settings, model) as process:
        assert process.wait(60) == 1
    assert not decisions(settings)


def test_a_transaction_without_its_features_goes_to_review_whole(settings, model):
    bare = {"transaction_id": 7, "timestamp": 1_738_400_000, "amount": 5, "note": "kept"}
    send(settings, (None, json.dumps(bare)))
    with scorer(settings, model, "--review-window", "30m") as process:
        wait_until_decided(settings, process)

    (record,) = read(settings, Topic.REVIEW)
    review = json.loads(record.value())
    assert (record.key(), review["transaction_id"], review["reason"]) == (b"7", "7", "incomplete")
    assert (review["transaction"], review["timestamp"]) == (bare, "2025-02-01T08:53:20.000Z")
    decided_at, review_by = (datetime.fromisoformat(review[field]) for field in ("decided_at", "review_by"))
    assert review_by - decided_at == timedelta(minutes=30)


def test_kafkas_java_tools_produce_to_it_and_read_its_decisions(settings, model, history, kafka_class_path):
    def tool(name, *arguments, **options):
        command = ["java", "-cp", str(kafka_class_path), f"org.apache.kafka.tools.{name}"]
        command += ["--bootstrap-server", settings.bootstrap, *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=120, **options
        ).stdout

    sent = messages(history, 12)
    lines = "".join(f"{message['card_id']}\t{json.dumps(message)}\n" for message in sent)
    topic = Topic.TRANSACTIONS.named(settings)
    tool("ConsoleProducer", "--topic", topic, "--property", "parse.key=true", input=lines)
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
    flags = ["--from-beginning", "--isolation-level", "read_committed", "--max-messages", "12"]
    printed = tool("consumer.ConsoleConsumer", "--include", f"{settings.prefix}decisions.*", *flags)
    found = [json.loads(line)["transaction_id"] for line in printed.splitlines() if line.startswith("{")]
    assert sorted(found) == [message["transaction_id"] for message in sent]

    send(settings, *((message["card_id"], b"ours") for message in sent))
    places = {(record.key(), record.partition()) for record in read(settings, Topic.TRANSACTIONS)}
    assert len(places) == len({message["card_id"] for message in sent}), "a card lands where Java puts it"
