import json
import shutil
from contextlib import closing
from dataclasses import replace
from threading import Event

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    PartitionMetadata,
    TopicMetadata,
)

from dubio.cli.app import main
from dubio.infra import findings
from dubio.infra.kafka import clients
from dubio.infra.kafka.checks import ABORT_INTERVAL, broker_faults, topic_faults
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.objects import S3Path
from dubio.infra.redis import redis_faults
from dubio.infra.settings import Settings
from dubio.models.storage import save_bundle
from dubio.stream.kafka.positions import GROUP
from dubio.stream.rollout.announcements import Announcer
from tests.conftest import wait_until
from tests.deployment import server_flags


@pytest.fixture
def doctor(capsys):
    def run(settings, *arguments):
        """The messages, by check and status."""
        status = main(["doctor", *map(str, arguments), *server_flags(settings), "--json"])
        result, found = json.loads(capsys.readouterr().out), {}
        for finding in result["findings"]:
            key = finding["check"], finding["status"]
            found[key] = found.get(key, "") + finding["message"]
        assert (status, result["ok"]) == ((1, False) if failed(found) else (0, True))
        return found

    return run


def failed(found):
    return {check for check, status in found if status == "failed"}


def test_a_sound_deployment_passes_and_its_single_copies_are_a_warning(doctor, settings, model):
    found = doctor(settings, model)
    checks = ("broker", "producer", "topics", "offsets", "redis", "model", "device")
    unused = {("feed", "skipped"), ("database", "skipped")}
    assert found.keys() == {(check, "ok") for check in checks} | {("topics", "warning")} | unused
    assert "3 replicas" in found["topics", "warning"]


def test_when_everything_is_wrong_each_is_named(doctor, tmp_path, monkeypatch):
    monkeypatch.setattr(clients, "_GREETINGS", (0.3,))
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    first, second = (f"{LOOPBACK}:{port}" for port in free_ports(2))
    redis, database = f"redis://:s3cret@{second}", f"postgresql://ana:s3cret@{second}/cases"
    found = doctor(Settings(bootstrap=first, redis=redis, database=database), tmp_path, "--device=cuda")
    assert failed(found) == {"broker", "redis", "model", "device", "database"}
    assert first in found["broker", "failed"]
    assert second in found["redis", "failed"]
    assert "dubio train" in found["model", "failed"]
    assert "device cpu" in found["device", "failed"]
    assert ("topics", "skipped") in found
    assert "s3cret" not in str(found)


def test_a_setting_that_only_a_transactional_producer_refuses_fails(doctor, settings):
    found = doctor(replace(settings, kafka=("socket.timeout.ms=60000",)))
    assert failed(found) == {"producer"}
    assert "socket.timeout.ms" in found["producer", "failed"]


def test_a_check_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(findings, "PATIENCE", 0.01)
    released = Event()
    (finding,) = findings.Check("redis", released.wait).result()
    released.set()
    assert (finding.check, finding.status) == ("redis", "failed")


def test_missing_topics_are_named_and_not_made(doctor, settings):
    mistyped = replace(settings, prefix=settings.prefix + "x")
    assert f"{mistyped.prefix}transactions" in doctor(mistyped)["topics", "failed"]
    assert not [name for name in clients.cluster(settings).topics if name.startswith(mistyped.prefix)]


def test_a_compacted_transactions_topic_fails_and_a_short_one_warns(doctor, settings):
    def alter(key, value):
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        topic = ConfigResource("topic", Topic.TRANSACTIONS.named(settings), incremental_configs=[entry])
        admin.incremental_alter_configs([topic])[topic].result()
        wait_until(lambda: admin.describe_configs([topic])[topic].result()[key].value == value)

    admin = clients.admin(settings)
    alter("retention.ms", str(7 * 86_400_000))
    assert "transactions: kept 7 days" in doctor(settings)["topics", "warning"]
    alter("cleanup.policy", "compact")
    assert "cleanup.policy=delete" in doctor(settings)["topics", "failed"]


def test_records_removed_before_they_were_decided_fail(doctor, settings):
    topic = Topic.TRANSACTIONS.named(settings)
    producer, admin = clients.producer(settings), clients.admin(settings)
    for _ in range(5):
        producer.produce(topic, b"{}", partition=1)
    assert producer.flush(60) == 0
    with closing(clients.consumer(settings, GROUP)) as group:
        clients.committed(group, [TopicPartition(topic, 1)])
        group.commit(offsets=[TopicPartition(topic, 1, 2)], asynchronous=False)

    def remove_before(offset):
        (answer,) = admin.delete_records([TopicPartition(topic, 1, offset)]).values()
        answer.result()

    remove_before(2)
    assert "Waiting: 3." in doctor(settings)["offsets", "ok"]
    remove_before(3)
    assert "from offset 3 to 5, but 2 is next" in doctor(settings)["offsets", "failed"]


def test_storage_on_s3_is_tried_and_left_as_it_was(doctor, settings, s3, monkeypatch):
    found = doctor(settings := s3(settings))
    assert "conditional writes" in found["storage", "ok"]
    assert "dubio move-database" in found["storage", "warning"]
    assert "no bucket" in doctor(replace(settings, storage="s3://absent"))["storage", "failed"]
    monkeypatch.setattr(S3Path, "write_if", lambda file, content, tag: file.write_bytes(content))
    assert "ignores conditional writes" in doctor(settings)["storage", "failed"]
    assert list(settings.shared.glob("**/*")) == []


def test_an_announced_model_that_is_gone_fails(doctor, settings, model, bundle, tmp_path):
    Announcer(settings).bundle(shutil.copytree(model, tmp_path / "copy"), bundle.version)
    assert bundle.version in doctor(settings)["model", "ok"]
    shutil.rmtree(tmp_path / "copy")
    assert "models rollback" in doctor(settings, model)["model", "failed"]


def test_redis_matters_only_to_a_model_with_cards_or_merchants(doctor, settings, model, bundle, tmp_path):
    roles = replace(bundle.contract.roles, card=None, merchant=None)
    save_bundle(
        replace(bundle, contract=replace(bundle.contract.declaring(()), roles=roles)), tmp_path / "bare"
    )
    without = replace(settings, redis=f"redis://{LOOPBACK}:{free_ports(1)[0]}")
    assert failed(doctor(without, model)) == {"redis"}
    assert failed(doctor(without, tmp_path / "bare")) == set()


def test_kafkas_own_defaults_are_warned_of():
    first, second = broker_faults({"offsets.retention.minutes": "10080", ABORT_INTERVAL: "10000"})
    assert "offsets.retention.minutes is 10080" in first
    assert "Set it to 1000" in second


def test_a_broker_that_hides_how_long_it_keeps_offsets_is_warned_of():
    (fault,) = broker_faults({"log.retention.hours": "168"})
    assert "offsets.retention.minutes is not shown" in fault


@pytest.mark.parametrize(
    ("copies", "in_sync", "least", "grave"),
    [
        (3, 3, 2, []),
        (3, 2, 2, [False]),
        (3, 1, 2, [True]),
        (3, 0, 1, [True]),
        (3, 3, 1, [False]),
        (3, 3, 3, [False]),
        (1, 1, 2, [True]),
    ],
)
def test_replicas_are_judged_against_the_least_in_sync(copies, in_sync, least, grave):
    layout, partition = TopicMetadata(), PartitionMetadata()
    partition.replicas, partition.isrs = list(range(copies)), list(range(in_sync))
    partition.leader, layout.partitions = 0 if in_sync else -1, {0: partition}
    faults = topic_faults(Topic.SCORED, layout, {"min.insync.replicas": str(least)})
    assert [is_grave for is_grave, _ in faults] == grave


@pytest.mark.parametrize(
    ("info", "statuses"),
    [
        ({"maxmemory": 100, "used_memory": 50, "maxmemory_policy": "noeviction"}, []),
        ({"maxmemory": 100, "used_memory": 95}, ["warning"]),
        ({"maxmemory": 100, "maxmemory_policy": "volatile-lru"}, ["failed"]),
        ({"maxmemory": 0, "maxmemory_policy": "volatile-lru"}, ["warning"]),
        ({"role": "slave"}, ["failed"]),
        ({"cluster_enabled": 1}, ["failed"]),
    ],
)
def test_a_redis_that_would_lose_or_refuse_cards_is_found(info, statuses):
    assert [finding.status for finding in redis_faults(info)] == statuses
