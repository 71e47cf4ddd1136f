import asyncio
import json
import signal
from contextlib import closing

import pytest

from dubio.infra.kafka.reading import headers_of
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import free_ports
from dubio.infra.records import Received
from dubio.infra.settings import Settings
from dubio.models.data.features import Schema
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.serving.authoriser import Answer, Authoriser
from dubio.serving.dispatcher import Dispatcher
from dubio.serving.problems import OVERLOADED
from dubio.serving.redis_link import RedisLink
from dubio.stream.codecs.json import Decoder
from dubio.stream.currencies import Rates
from dubio.stream.decider import REVIEW_WINDOW, Decider
from dubio.stream.fallback import Fallback
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rules.definitions import FRAUD_CARDS, Rule
from dubio.stream.rules.lists import Members
from dubio.stream.rules.ruleset import RuleSet
from tests import deployment
from tests.conftest import wait_until
from tests.proxy import Proxy
from tests.serving.callers import payment

BRIEF = ("--deadline", "1s")


@pytest.fixture
def authoriser(bundle):
    """One that has never reached Redis."""
    rules = [Rule(name="doubted", when="fraud_probability >= 0 AND amount = 1", then="decline")]
    decider = Decider(bundle, DEFAULT_POLICY, rules=RuleSet(rules, {FRAUD_CARDS: Members().plus(["lost"])}))
    redis = RedisLink(Settings(), 1, lambda: decider)
    return Authoriser(lambda: decider, redis, Tokens(), Rates, Fallback(100), REVIEW_WINDOW)


def test_without_redis_each_replica_answers_once_and_the_topics_keep_the_first(own_redis, model, start):
    server, settings = own_redis
    first, second = (start(*BRIEF, settings=settings) for _ in range(2))
    server.send_signal(signal.SIGSTOP)
    answer, only_here = first.decide(payment("t")), first.decide(payment("u"))
    assert "profiles" in answer["degraded"]
    assert first.decide(payment("t")) == answer
    assert second.decide(payment("t"))["decided_at"] != answer["decided_at"]
    assert second.get("/v1/decisions/u").status_code == 503
    assert first.get("/readyz").status_code == 200

    server.send_signal(signal.SIGCONT)
    wait_until(lambda: second.get("/v1/decisions/u").json() == only_here)
    with deployment.scorer(settings, model) as scorer:
        deployment.wait_until_decided(settings, scorer)
    assert sorted(one["transaction_id"] for one in deployment.decisions(settings)) == ["t", "u"]
    (letter,) = map(headers_of, deployment.read(settings, Topic.DEAD_LETTERS))
    assert letter["cause"] == "second-answer"
    assert json.loads(letter["dubio-decision"])["decision"]["transaction_id"] == "t"


def test_without_kafka_answers_wait_on_disk_and_outlive_their_replica(settings, model, start):
    with closing(Proxy(settings)) as network:
        (port,) = free_ports(1)
        caller = start(*BRIEF, "--metrics-port", port, settings=network.settings)
        answers = [caller.decide(payment("t-0"))]
        network.close()
        answers += [caller.decide(payment(f"t-{n}", n)) for n in range(1, 5)]
        assert deployment.metrics(port)["dubio_server_away", "kafka"] == 1
        caller.process.kill()
        caller.process.wait()
    assert len(deployment.read(settings, Topic.TRANSACTIONS)) == 1

    successor = start(*BRIEF)
    assert successor.decide(payment("t-1", 1)) == answers[1]
    wait_until(lambda: len(list(settings.spool.glob("*.sqlite"))) == 1)
    with deployment.scorer(settings, model) as scorer:
        deployment.wait_until_decided(settings, scorer)
    assert sorted(deployment.decisions(settings), key=lambda one: one["transaction_id"]) == answers
    assert deployment.scored(settings).sort_by("transaction_id")["derived.card_count_1h"].to_pylist() == [
        *range(5)
    ]


def test_without_the_model_rules_and_lists_decide_and_else_the_amount(authoriser):
    sent = [payment("small", amount=1), payment("large", amount=101), payment("lost", card_id="lost")]
    answers = authoriser.answer([json.dumps(one).encode() for one in sent], with_model=False)
    decisions = [json.loads(one.decision) for one in answers]
    assert [(one["action"], one["decided_by"], one.get("reason_codes")) for one in decisions] == [
        ("approve", "fallback", None),
        ("decline", "fallback", ["system-fault"]),
        ("decline", "rule", ["blocked-card"]),
    ]
    assert all(one["degraded"] == ["model", "profiles"] for one in decisions)


def test_an_answer_is_adopted_by_a_model_that_cannot_read_its_features(authoriser):
    (answer,) = authoriser.answer([json.dumps(payment("t")).encode()], with_model=True)
    key, value, header = answer.record
    record = Received(key, value, {"dubio-decision": header.decode()}, 0, "transactions", 0, 0)
    arrivals = Decoder(Schema(numeric=("channel",))).decode([record])
    assert (arrivals.dead_letters, bytes(arrivals.served[0].decision)) == ([], answer.decision)


def test_a_flood_is_shed_and_then_refused_and_never_queued(monkeypatch):
    now, calls = [0.0], []

    class Slow:
        """Takes 4 ms a payment with the model, and 1 ms without."""

        def answer(self, bodies, with_model):
            now[0] += len(bodies) * (0.004 if with_model else 0.001)
            calls.append(now[0])
            return [Answer("", 0, b"model" if with_model else b"fallback") for _ in bodies]

    async def flood():
        dispatcher = Dispatcher(Slow(), type("Recorder", (), {})())
        monkeypatch.setattr("dubio.serving.dispatcher.time", type("Time", (), {"monotonic": lambda: now[0]}))
        for size in [1, 5, *[200] * 30]:
            began = now[0]
            outcomes = await asyncio.gather(*(dispatcher.decide(b"", began, 0.1) for _ in range(size)))
        return outcomes, now[0] - began, await dispatcher.decide(b"", now[0], 0.1)

    outcomes, seconds, afterwards = asyncio.run(flood())
    assert set(outcomes) == {b"model", b"fallback", OVERLOADED}
    assert seconds < 0.05
    assert afterwards == b"model"
