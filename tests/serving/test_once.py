import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd

from dubio.cli.app import main
from dubio.infra.kafka.reading import headers_of
from dubio.infra.kafka.topics import Topic
from dubio.infra.redis import connect
from tests import deployment
from tests.conftest import wait_until
from tests.serving.callers import PATIENT, new_token, payment, replica

RULES = """
[[rule]]
name = "busy-till"
when = "uniques(card_id, till, '1h') >= 12"
then = "decline"

[[rule]]
name = "large"
when = "amount > 40"
then = "review"
"""


def letters(settings):
    return Counter(headers_of(one)["cause"] for one in deployment.read(settings, Topic.DEAD_LETTERS))


def by_id(decisions):
    return sorted(decisions, key=lambda one: one["transaction_id"])


def test_payments_see_each_other_and_are_recorded_as_they_were_answered(settings, model, start, tmp_path):
    (rules := tmp_path / "rules.toml").write_text(RULES)
    replicas = [start(*PATIENT, "--rules", rules) for _ in range(2)]
    sent = [payment(f"t-{n:02}", n, amount=10 + 5 * n) for n in range(10)]
    sent += [payment(f"t-{n}", n, card_id=f"c-{n}") for n in range(10, 24)]
    answers = [replicas[n % 2].decide(one) for n, one in enumerate(sent[:18])]  # no scorer runs yet
    assert replicas[0].decide(sent[1]) == replicas[0].get("/v1/decisions/t-01").json() == answers[1]

    with deployment.scorer(settings, model, "--rules", rules) as scorer:
        deployment.wait_until_decided(settings, scorer)
        answers += [replicas[n % 2].decide(one) for n, one in enumerate(sent[18:])]
        deployment.wait_until_decided(settings, scorer)
    assert by_id(deployment.decisions(settings)) == answers
    assert [one.get("rule") for one in answers] == [None] * 7 + ["large"] * 3 + [None] * 11 + [
        "busy-till"
    ] * 3
    rows = deployment.scored(settings).sort_by("transaction_id").to_pydict()
    assert rows["derived.card_count_1h"] == [*range(10), *[0] * 14]
    assert rows["derived.till_uniques_card_id_1h"] == [0, *[1] * 9, *range(1, 15)]
    for field in ("route", "action", "reason", "fraud_probability", "passes", "policy_version"):
        assert rows[field] == [one[field] for one in answers]
    assert not any(rows["backfill"])
    assert [replicas[(n + 1) % 2].decide(one) for n, one in enumerate(sent[:18])] == answers[:18]
    assert len(deployment.read(settings, Topic.TRANSACTIONS)) == len(sent)
    assert not connect(settings).keys(f"{settings.prefix}dubio:1:pending.*")


def test_an_id_gets_one_decision_through_either_door_under_any_key(settings, model, start):
    first, second = start(*PATIENT), start(*PATIENT)
    with deployment.scorer(settings, model) as scorer, ThreadPoolExecutor(6) as threads:
        copies = [(f"key-{n}".encode(), json.dumps(payment("kafka")).encode()) for n in range(8)]
        deployment.send(settings, *copies)
        deployment.wait_until_decided(settings, scorer)
        assert len({one.partition() for one in deployment.read(settings, Topic.TRANSACTIONS)}) > 1
        (decided,) = deployment.decisions(settings)
        assert first.decide(payment("kafka")) == second.get("/v1/decisions/kafka").json() == decided
        assert first.post("/v1/decisions", json=payment("kafka", amount=21)).status_code == 409

        answers = [decided]
        for sent in (payment(f"race-{n:02}", n) for n in range(20)):
            kafka = threads.submit(deployment.send, settings, (b"any", json.dumps(sent).encode()))
            copies = list(threads.map(lambda caller, sent=sent: caller.decide(sent), [first, second] * 2))
            assert copies == [copies[0]] * 4
            answers.append(copies[0])
            kafka.result()
        deployment.wait_until_decided(settings, scorer)
    assert by_id(deployment.decisions(settings)) == answers
    assert len(deployment.scored(settings)) == len(answers)
    assert set(letters(settings)) == {"duplicate"}


def test_ids_and_answers_outlive_the_loss_of_redis(own_redis, model, start):
    _, settings = own_redis
    caller, other = start(*PATIENT, settings=settings), start(*PATIENT, settings=settings)
    record = json.dumps(payment("kafka")).encode()
    with deployment.scorer(settings, model) as scorer:
        answer = caller.decide(payment("http"))
        deployment.send(settings, *((f"key-{n}".encode(), record) for n in range(4)))
        deployment.wait_until_decided(settings, scorer)
        (redis := connect(settings)).flushall()
        wait_until(lambda: other.get("/v1/decisions/http").status_code == 200 and redis.dbsize() > 5)
        deployment.send(settings, (b"again", record), (b"c-1", json.dumps(payment("next", 1)).encode()))
        deployment.wait_until_decided(settings, scorer)
    assert other.decide(payment("http")) == answer
    assert [one["transaction_id"] for one in by_id(deployment.decisions(settings))] == [
        "http",
        "kafka",
        "next",
    ]
    assert deployment.scored(settings).sort_by("transaction_id")["derived.card_count_1h"][-1].as_py() == 2


def test_a_deployment_without_redis_remembers_ids_across_a_restart(settings, history_file, tmp_path):
    settings, model = replace(settings, redis="none"), tmp_path / "model"
    anonymous = pd.read_parquet(history_file).drop(columns=["card_id", "merchant_id", "device_id", "ip"])
    anonymous.to_parquet(file := tmp_path / "anonymous.parquet")
    flags = "--recipe", "quick", "--members", "1", "--few-shot", "none", "--no-search", "--out", str(model)
    assert main(["train", str(file), *flags]) == 0

    with replica(settings, model, new_token(settings), *PATIENT) as caller:
        answer = caller.decide(payment("http"))
        assert caller.decide(payment("http")) == answer
    assert "degraded" not in answer
    for _ in range(2):
        deployment.send(settings, *((b"c-1", json.dumps(payment(name))) for name in ("http", "kafka")))
        with deployment.scorer(settings, model) as scorer:
            deployment.wait_until_decided(settings, scorer)
    first, second = by_id(deployment.decisions(settings))
    assert (first, second["transaction_id"], letters(settings)) == (answer, "kafka", {"duplicate": 3})
