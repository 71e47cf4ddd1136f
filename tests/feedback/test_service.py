"""The whole loop as processes, on real Kafka and Redis."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from itertools import groupby, takewhile
from threading import Thread

import numpy as np
import pandas as pd
import pytest
from confluent_kafka import TopicPartition
from redis import Redis

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.models.data.profiles import OF_CARDS, OF_MERCHANTS, Statistic
from dubio.models.storage import save_bundle
from dubio.models.training.recipes import choose_recipe
from dubio.offline.period import Period
from dubio.offline.publishing import in_time_order, label_events, publish, transaction_events
from dubio.offline.reading import parse_bound
from dubio.offline.training import contract_of, train
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.profiles.outcome_tables import EVERYONE
from dubio.stream.rollout.announcements import Announcer
from tests import repeatable
from tests.conftest import wait_until
from tests.deployment import decisions, feedback, read, scored, scorer, send, server_flags, wait_until_decided
from tests.models.later_bundles import with_unknown_profile

pytestmark = pytest.mark.long

GO_LIVE = "2025-02-01"
SMALL = choose_recipe("quick", members=2, passes=2, few_shot="none")


@pytest.fixture
def january(history):
    return Period.of(history, until=parse_bound(GO_LIVE, history.roles))


@pytest.fixture
def dubio(settings, capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments), *server_flags(settings), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def wait_for_ledger(settings, *services, rows, labels):
    def is_complete():
        assert all(process.poll() is None for process in services), "a service has exited"
        with ledger.held():
            return ledger.scored.mark.entries >= rows and ledger.labels.mark.entries >= labels

    ledger = Ledger(settings.ledger)
    wait_until(settings.ledger.is_dir)
    wait_until(is_complete)


def test_labels_retrain_the_model_which_is_swapped_under_load_and_rolled_back(
    settings, dubio, attack_file, model, bundle
):
    def serving():
        return max(decisions(settings), key=lambda decision: decision["decided_at"])["model_version"]

    def load():
        late = pd.read_parquet(attack_file).tail(1).to_json(orient="records", date_format="iso")
        (row,), fields = json.loads(late), ("timestamp", "amount", "card_id", "merchant_id")
        while loaded:
            sent.append(f"load-{len(sent)}")
            send(
                settings,
                (
                    row["card_id"],
                    json.dumps({f: row[f] for f in fields} | {"transaction_id": sent[-1], "features": row}),
                ),
            )
            time.sleep(0.05)

    dubio("backfill", attack_file, "--until", GO_LIVE)
    sent, loaded = [], True
    with scorer(settings, model) as scoring:
        count = dubio("produce", attack_file, "--from", GO_LIVE, "--with-labels", "--label-delay", "1d")[
            "transactions"
        ]
        wait_until_decided(settings, scoring)
        (traffic := Thread(target=load)).start()
        try:
            with feedback(settings, "--retrain-every", "10d") as service:
                wait_until(
                    lambda: (
                        service.poll() is not None
                        or any(e.snapshot for e in Registry(settings.registry).read().events)
                    )
                )
                winner = dubio("models", "list")["champion"]
                assert winner != bundle.version
                wait_until(lambda: serving() == winner)
            assert service.returncode == 0
            assert dubio("models", "rollback", "--by", "ana", "--why", "a drill") == {
                "champion": bundle.version,
                "held": True,
            }
            wait_until(lambda: serving() == bundle.version)
        finally:
            loaded = False
            traffic.join()
        wait_until_decided(settings, scoring)

    found = sorted(decisions(settings), key=lambda decision: decision["decided_at"])
    assert len({decision["transaction_id"] for decision in found}) == len(found) == count + len(sent)
    assert [version for version, _ in groupby(d["model_version"] for d in found)] == [
        bundle.version,
        winner,
        bundle.version,
    ]
    _, won, rolled_back = dubio("models", "list")["events"]
    assert won["scores"]["challenger"] > won["scores"]["champion"]
    assert (rolled_back["kind"], rolled_back["by"], rolled_back["why"]) == ("rolled-back", "ana", "a drill")

    exported = dubio("labels", "export", "--version", winner, "--out", settings.home / "set.parquet")
    assert exported["rows"] == pytest.approx(Registry(settings.registry).load(winner).origin.rows, rel=0.01)
    assert dubio("labels", "status")["latency"]["chargeback"]["median"] == 1


def test_replay_and_the_live_path_give_the_same_decisions(
    settings, dubio, history_file, history, january, tmp_path, monkeypatch
):
    # Without counts of reported frauds, which a replay renews at its steps, and the service at once.
    model = repeatable.train_repeatable(january, SMALL, tmp_path / "model", OF_MERCHANTS)
    monkeypatch.setenv("DUBIO_PRECISION", "fp32")
    # A budget's threshold depends on the order in which the partitions are read.
    shared = ["--review-budget", "none", "--audit-approvals", "2%", "--retrain-every", "never"]
    shared += ["--extra-reviews", "0"]  # live, a support set is renewed within the day; in a replay, after it
    shared += ["--block-cards", "never"]  # a day is sent at once, so its labels race with its payments
    # No investigators, as in the live run; and past the first day whose labels only the feedback service has.
    span, end = ["--from", GO_LIVE, "--until", "2025-02-12"], int(pd.Timestamp("2025-02-12").value // 10**6)
    replay = [
        "replay",
        str(model),
        str(history_file),
        *span,
        "--capacity",
        "0",
        "--out",
        str(tmp_path),
    ]
    assert main([*replay, *shared]) == 0
    expected = pd.read_parquet(tmp_path / "decisions.parquet")

    so_far = dubio("backfill", history_file, "--until", GO_LIVE)
    rows, labels = so_far["transactions"], so_far["labels"]
    future = history[rows:]
    events = in_time_order(transaction_events(future.transactions), label_events(future, 7 * DAY))
    with scorer(settings, model) as scoring, feedback(settings, *shared) as service:
        wait_for_ledger(settings, scoring, service, rows=rows, labels=labels)
        wait_until(lambda: b"policy" in [record.key() for record in read(settings, Topic.MODELS)])
        for _, day in groupby(
            takewhile(lambda event: event.time < end, events), lambda event: event.time // DAY
        ):
            time.sleep(1)  # real days are long enough for the service to act on them
            sent = publish(settings, day, 0)
            rows, labels = rows + sent[Topic.TRANSACTIONS], labels + sent[Topic.LABELS]
            wait_for_ledger(settings, scoring, service, rows=rows, labels=labels)

        redis, key = Redis.from_url(settings.redis), f"{settings.prefix}dubio:1:merchant:{EVERYONE}"
        redis.delete(*redis.keys(f"{key}*"))
        wait_until(lambda: redis.exists(key))  # the service notices, and counts them again

    live = pd.DataFrame(decisions(settings)).sort_values("transaction_id")
    for field in ("transaction_id", "route", "action", "reason", "model_version", "policy_version"):
        np.testing.assert_array_equal(live[field], expected[field], field)
    np.testing.assert_allclose(live.fraud_probability, expected.fraud_probability, atol=1e-5)
    assert {"audit", "uncertain", "certain"} <= set(live.reason)


DIES_WHILE_WRITING = """
import os, signal, sys
from itertools import count
from pathlib import Path
from dubio.cli.app import main

calls, rename = count(), Path.replace

def die_at_the_rename(self, target):
    if target.suffix == ".parquet" and next(calls) == 2:
        {}
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(self, target)

Path.replace = die_at_the_rename
sys.exit(main())
"""


def test_a_killed_service_loses_nothing_and_counts_nothing_twice(
    settings, dubio, history_file, model, tmp_path
):
    with scorer(settings, model) as scoring:
        produce = ["produce", str(history_file), "--until", "2025-01-08", "--with-labels", "--rate", "150"]
        paced = Thread(target=main, args=[[*produce, *server_flags(settings)]])
        paced.start()
        for last_act in ("pass", "rename(self, target)"):
            with feedback(settings, program=("-c", DIES_WHILE_WRITING.format(last_act))) as service:
                wait_until(lambda: service.poll() is not None or not paced.is_alive())
                while service.poll() is None:  # a slow machine: keep it writing
                    span = "--from", "2025-01-08", "--until", "2025-01-08T00:30:00Z"
                    dubio("produce", history_file, *span, "--with-labels")
                assert service.returncode == -signal.SIGKILL
        paced.join()
        wait_until_decided(settings, scoring)

    (file := tmp_path / "chargebacks.csv").write_text(
        "Transaction ID;Reported\nt-0000001;2025-01-05\nnobody;2025-01-05\n"
    )
    assert dubio("labels", "import", file, "--label-time", "Reported") == {
        "labels": 2,
        "frauds": 2,
        "matched": 1,
        "unmatched": 1,
    }
    send(settings, (b"k", b'{"transaction_id": "t-0000002", "is_fraud": "maybe"}'), topic=Topic.LABELS)
    rows, labels = len(decisions(settings)), len(read(settings, Topic.LABELS)) - 1
    with feedback(settings, "--json", fresh=True) as service:
        wait_for_ledger(settings, service, rows=rows, labels=labels)
        assert main(["feedback", *server_flags(settings)]) == 1  # a second one is refused
        service.terminate()
        assert json.loads(service.communicate(timeout=60)[0]) == {"rows": rows, "labels": labels}

    ledger = Ledger(settings.ledger)
    facts = ledger.facts(ledger.snapshot()).set_index("transaction_id")
    assert (facts.label["t-0000001"], np.isnan(facts.label["t-0000002"])) == (1, True)
    letters = [dict(letter.headers()) for letter in read(settings, Topic.DEAD_LETTERS)]
    assert [one["cause"] for one in letters if one["topic"].endswith(b"labels")] == [b"invalid"]


def test_a_damaged_or_later_bundle_leaves_the_old_one_serving(
    settings, dubio, history_file, model, bundle, tmp_path
):
    other = save_bundle(replace(bundle, origin=replace(bundle.origin, rows=1)), folder := tmp_path / "other")
    tensors = next(folder.glob("*.safetensors"))
    whole = shutil.copy(tensors, tmp_path)
    tensors.write_bytes(b"damaged")
    dubio("models", "promote", model)

    def versions_deciding(hour):
        before = {decision["transaction_id"] for decision in decisions(settings)}
        span = "--from", f"2025-02-01T{hour}:00:00Z", "--until", f"2025-02-01T{hour + 1}:00:00Z"
        dubio("produce", history_file, *span)
        wait_until_decided(settings, scoring)
        return {d["model_version"] for d in decisions(settings) if d["transaction_id"] not in before}

    with scorer(settings, None, stderr=subprocess.PIPE) as scoring:
        assert versions_deciding(10) == {bundle.version}
        Announcer(settings).bundle(folder, other.version)
        assert any("is damaged" in line for line in scoring.stderr)
        assert versions_deciding(11) == {bundle.version}
        later = save_bundle(with_unknown_profile(bundle, measure="median_amount"), tmp_path / "later")
        Announcer(settings).bundle(tmp_path / "later", later.version)
        assert any("does not know the profile" in line for line in scoring.stderr)
        assert versions_deciding(12) == {bundle.version}
        shutil.copy(whole, tensors)
        Announcer(settings).bundle(folder, other.version)
        assert any("replaces" in line for line in scoring.stderr)
        assert versions_deciding(13) == {other.version}


def test_a_new_entity_is_warmed_from_the_ledger_before_its_model_serves(
    settings, dubio, history_file, history, january, repeatable_model, tmp_path
):
    def decide(since, until):
        dubio("produce", history_file, "--from", since, "--until", until)
        wait_until_decided(settings, scoring)

    def announced():
        return [record.value().decode() for record in read(settings, Topic.MODELS) if record.value()]

    contract = contract_of(history).declaring(
        [*OF_CARDS, *(Statistic(("channel",), name) for name in ("count", "frauds"))]
    )
    new = save_bundle(train(january, contract, SMALL)[0], tmp_path / "new")
    (table,) = profiles_of(contract).traffic.keys() - {"card"}

    dubio("backfill", history_file, "--from", "2025-01-24", "--until", GO_LIVE)
    with scorer(settings, repeatable_model, stderr=subprocess.PIPE) as scoring:
        with feedback(settings, "--retrain-every", "never") as service:
            decide(GO_LIVE, "2025-02-02")
            wait_for_ledger(settings, service, rows=len(scored(settings)), labels=0)
        dubio("models", "promote", tmp_path / "new", "--force")
        decide("2025-02-02", "2025-02-03")
        assert not any(new.version in message for message in announced())

        with feedback(settings, "--retrain-every", "never"):
            assert any("replaces" in line and new.version in line for line in scoring.stderr)
            warmed = repeatable.table(settings, table)
        decide("2025-02-03", "2025-02-04")
        scoring.terminate()
        assert "Rebuilding profiles" not in scoring.stderr.read()

    payments = pd.read_parquet(history_file)
    for until, found in (("2025-02-03", warmed), ("2025-02-04", repeatable.table(settings, table))):
        sent = payments[(payments.timestamp >= "2025-01-24") & (payments.timestamp < until)]
        rows = zip(sent.channel, sent.timestamp.dt.as_unit("ms").astype(int), sent.amount, strict=True)
        assert repeatable.stored_totals(found) == repeatable.daily_totals(rows)
    latest = [one for one in decisions(settings) if one["timestamp"] >= "2025-02-03"]
    assert {(one["model_version"], one.get("degraded")) for one in latest} == {(new.version, None)}


def test_a_restart_stops_only_if_retention_took_what_the_ledger_needs(settings, dubio, history_file, model):
    def decide_then_empty_the_topic(day, service=None):
        dubio("produce", history_file, "--from", f"2025-01-0{day}", "--until", f"2025-01-0{day + 1}")
        wait_until_decided(settings, scoring)
        ends = {place.partition: watcher.get_watermark_offsets(place, 30)[1] for place in places}
        if service:
            wait_until(
                lambda: (
                    Ledger(settings.ledger).scored.mark.offsets.items()
                    >= {p: e for p, e in ends.items() if e}.items()
                )
            )
        admin = clients.admin(settings)
        for removal in admin.delete_records(
            [TopicPartition(p.topic, p.partition, -1) for p in places]
        ).values():
            removal.result()

    places, watcher = (
        clients.partitions(settings, Topic.SCORED.named(settings)),
        clients.consumer(settings, "watcher"),
    )
    with closing(watcher), scorer(settings, model) as scoring:
        for day in (1, 2):
            with feedback(settings) as service:
                decide_then_empty_the_topic(day, service)
            assert service.returncode == 0
        for day in (3, 4, 5):
            decide_then_empty_the_topic(day)
    with feedback(settings, stderr=subprocess.PIPE) as service:
        assert "--skip-lost" in service.communicate(timeout=120)[1]
