"""`dubio dead-letters`, on real Kafka."""

import json
import time
from dataclasses import replace

import pytest
from msgspec import structs

from dubio.cli.app import main
from dubio.infra.kafka import clients
from dubio.infra.kafka.reading import received
from dubio.infra.kafka.topics import Topic
from dubio.models.storage import save_bundle
from dubio.stream.dead_letters.letter import DeadLetter
from dubio.stream.redaction.records import Redaction
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rollout.announcements import Announcer
from tests.deployment import decisions, read, scorer, send, server_flags, wait_until_decided

LONG_ID = "TX-20250302-100083"  # its digits pass the Luhn check
LABEL = b'{"transaction_id": "t-1", "is_fraud": true, "source": "chargeback", "timestamp": 1738411200}'


def payment(name, card_age=30, **fields):
    message = {"transaction_id": name, "timestamp": "2025-02-01T12:00:00Z", "amount": 20, "card_id": "c-1"}
    return b"c-1", json.dumps(message | {"features": {"card_age": card_age}} | fields).encode()


def refuse(settings, records, cause="invalid", **options):
    """As a service would have that ran another model."""
    letters = [
        DeadLetter(structs.replace(received(record), **options), cause, "Refused.").outgoing(
            Redaction(Tokens())
        )
        for record in records
    ]
    topic = Topic.DEAD_LETTERS.named(settings)
    clients.deliver(clients.producer(settings), topic, [(one.key, one.value, one.headers) for one in letters])


@pytest.fixture
def run(settings, capsys):
    def command(*arguments, as_json=True):
        capsys.readouterr()
        flags = [*map(str, arguments), *server_flags(settings), *["--json"] * as_json]
        assert main(["dead-letters", *flags]) == 0
        return json.loads(capsys.readouterr().out) if as_json else capsys.readouterr().out

    return command


def resent(settings, topic=Topic.TRANSACTIONS):
    return [record for record in read(settings, topic) if "dubio-retry-of" in dict(record.headers() or ())]


def test_letters_are_counted_filtered_and_shown_as_harmless_text(settings, run):
    assert run("list") == {"letters": 0, "counts": [], "latest": []}
    hostile = "\x1b[2J\x9b\u202e[bold]4111 1111 1111 1111"
    straddling = b"x" * 286 + b"5555555555554444"
    send(settings, (b"c-1", straddling), (b"c-1", hostile.encode()), payment(LONG_ID), payment(hostile[:9]))
    records = read(settings, Topic.TRANSACTIONS)
    refuse(settings, records[:2], "malformed")
    refuse(settings, records[2:])

    found, topic = run("list", "--limit", 3), Topic.TRANSACTIONS.named(settings)
    assert [tuple(count.values()) for count in found["counts"]] == [
        (topic, "malformed", 2),
        (topic, "invalid", 2),
    ]
    assert [letter["offset"] for letter in found["latest"]] == ["3", "2", "1"]
    assert run("list", "--cause", "invalid", "--topic", "transactions")["letters"] == 2
    assert run("list", "--topic", "labels")["letters"] == 0
    assert [one["transaction_id"] for one in run("list", "--transaction-id", LONG_ID)["latest"]] == [LONG_ID]
    assert found["latest"][0]["value"] == payment(hostile[:9])[1].decode()

    send(settings, (None, b"no headers"), (hostile.encode(), straddling), topic=Topic.DEAD_LETTERS)
    text = run("list", as_json=False)
    assert r"\x1b[2J\x9b\u202e[bold]•••• 1111" in text
    assert "no headers" in text
    assert text.replace("\n", "").isprintable()
    assert "4111 1111" not in text
    assert "555555" not in text


def test_only_what_can_be_decided_once_is_retried_and_only_once(settings, run, model, bundle, capsys):
    sent = {
        "good": payment("good"),
        "backfill": payment("backfill"),
        "twice, first": payment("twice", amount=1),
        "twice, second": payment("twice", amount=2),
        "corrected": payment("corrected"),
        "correction": (b"another-partition", payment("corrected", amount=3)[1]),
        "decided": payment("decided"),
        "repeat": payment("decided", amount=4),
        "bad": payment("bad", card_age="old"),
        "tombstone": (b"c-1", None),
        "cut": (b"c-1", payment("cut")[1] + b" " * 800_000),
    }
    send(settings, *sent.values())
    send(settings, (b"t-1", LABEL), (b"t-1", b"{}"), topic=Topic.LABELS)
    send(settings, (None, b"no chunk"), topic=Topic.SCORED)
    by_content = {(one.key(), one.value()): one for one in read(settings, Topic.TRANSACTIONS)}
    records = {name: by_content[content] for name, content in sent.items()}
    del records["correction"], records["decided"]
    refuse(settings, [records.pop("repeat")], "conflicting-duplicate")
    refuse(settings, [records.pop("backfill")], headers={"dubio-backfill": "1"})
    labels = read(settings, Topic.LABELS)
    # The feedback service may write a label's letter twice, if it crashes.
    refuse(settings, [*records.values(), *labels, labels[0], *read(settings, Topic.SCORED)])

    assert main(["dead-letters", "retry", *server_flags(settings)]) == 2
    assert "--model" in capsys.readouterr().err
    Announcer(settings).offer(model, bundle.version)
    left = {
        "other-topic": 1,
        "duplicate": 1,
        "not-whole": 2,
        "still-refused": 2,
        "superseded": 2,
        "retried": 1,
    }
    expected = {"sent": {"transactions": 3, "labels": 1}, "left": left, "model_version": bundle.version}
    assert run("retry", "--dry-run") == expected | {"dry_run": True}
    assert not resent(settings)

    assert run("retry", "--transaction-id", "good")["sent"] == {"transactions": 1}
    assert run("retry", "--topic", "transactions", "--limit", 1)["left"]["over-limit"] == 1
    assert run("retry")["sent"] == {"transactions": 1, "labels": 1}
    assert "Sent nothing, and left 13." in run("retry", as_json=False)
    again = resent(settings)
    assert [(one.key(), one.value()) for one in again] == [
        sent["good"],
        sent["backfill"],
        sent["twice, second"],
    ]
    assert ["dubio-backfill" in dict(one.headers()) for one in again] == [False, True, False]
    assert [(one.key(), one.value()) for one in resent(settings, Topic.LABELS)] == [(b"t-1", LABEL)]


def test_a_retry_that_is_refused_too_waits_for_the_operator(settings, run, model):
    send(settings, payment("t-1"))
    refuse(settings, read(settings, Topic.TRANSACTIONS))
    assert run("retry", "--model", model)["sent"] == {"transactions": 1}
    refuse(settings, resent(settings))
    assert run("retry", "--model", model)["left"] == {"retried": 1, "came-back": 1}
    assert run("retry", "--model", model, "--again")["sent"] == {"transactions": 1}
    assert run("retry", "--model", model, "--again")["left"] == {"retried": 2}


def test_a_run_that_died_in_its_transaction_is_made_good_and_cannot_commit_late(settings, run, model):
    send(settings, payment("t-1"))
    (refused,) = read(settings, Topic.TRANSACTIONS)
    refuse(settings, [refused])
    dead = clients.producer(settings, {"transactional.id": f"{settings.prefix}dubio-retry"})
    dead.init_transactions(30)
    dead.list_topics(refused.topic(), 30)
    dead.begin_transaction()
    clients.send(dead, refused.topic(), *payment("t-1"), {"dubio-retry-of": f"{refused.partition()}:0"})
    assert dead.flush(30) == 0

    assert run("retry", "--model", model)["sent"] == {"transactions": 1}
    with pytest.raises(clients.KafkaException, match=r"(?i)fenced"):
        dead.commit_transaction(30)
    assert len(resent(settings)) == 1


def test_a_model_that_takes_the_feature_decides_the_retried_payment_once(
    settings, run, model, bundle, tmp_path, capsys
):
    schema = bundle.contract.schema
    schema = replace(schema, numeric=tuple(name.replace("card_age", "card_days") for name in schema.numeric))
    save_bundle(replace(bundle, contract=replace(bundle.contract, schema=schema)), tmp_path / "lenient")
    send(settings, payment("t-1", card_age="old"))
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
        assert run("retry")["left"] == {"still-refused": 1}
        capsys.readouterr()
        assert main(["models", "promote", str(tmp_path / "lenient"), "--json", *server_flags(settings)]) == 0
        promoted, probes = json.loads(capsys.readouterr().out)["champion"], 0
        while promoted not in {decision["model_version"] for decision in decisions(settings)}:
            probes += 1
            assert probes < 200, "the scorer does not take the model up"
            send(settings, payment(f"probe-{probes}"))
            time.sleep(0.1)
        assert run("retry")["sent"] == {"transactions": 1}
        send(settings, payment("behind-the-commit-marker"))
        wait_until_decided(settings, process)
    assert [count["cause"] for count in run("list")["counts"]] == ["invalid"]
    assert [decision["transaction_id"] for decision in decisions(settings)].count("t-1") == 1
