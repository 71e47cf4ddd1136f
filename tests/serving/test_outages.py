import asyncio
import json
import signal
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.errors import ServiceError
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
from dubio.stream.codecs.served import served_from
from dubio.stream.currencies import Rates
from dubio.stream.decider import REVIEW_WINDOW, Decider
from dubio.stream.fallback import Fallback
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.profiles.packing import Changes
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rules.definitions import FRAUD_CARDS, Rule
from dubio.stream.rules.lists import Members
from dubio.stream.rules.ruleset import RuleSet
from dubio.stream.state.deduplication import deduplicate, reclaim
from dubio.stream.state.stores import RedisStore
from tests import deployment
from tests.conftest import wait_until
from tests.proxy import Proxy
from tests.serving.callers import payment
from tests.stream.batches import VISA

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

    (damaged := settings.spool / "damaged.sqlite").write_bytes(b"not a database" * 100)
    successor = start(*BRIEF)
    assert successor.decide(payment("t-1", 1)) == answers[1]
    wait_until(lambda: len(list(settings.spool.glob("*.sqlite"))) == 2)
    with deployment.scorer(settings, model) as scorer:
        deployment.wait_until_decided(settings, scorer)
    assert sorted(deployment.decisions(settings), key=lambda one: one["transaction_id"]) == answers
    assert deployment.scored(settings).sort_by("transaction_id")["derived.card_count_1h"].to_pylist() == [
        *range(5)
    ]
    assert (damaged.exists(), successor.get("/readyz").status_code) == (True, 200)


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


@pytest.mark.parametrize(
    "change",
    [
        lambda header: {"format": 2},
        lambda header: header | {"decision": header["decision"] | {"decided_at": "soon"}},
        lambda header: header | {"decision": header["decision"] | {"passes": 2**40}},
        lambda header: header | {"fingerprint": 2**63},
        lambda header: header | {"recorded": {"review_chance": "high"}},
        lambda header: header | {"recorded": {"amount": 0.0}},
    ],
)
def test_a_header_that_no_replica_wrote_is_ignored(authoriser, change):
    (answer,) = authoriser.answer([json.dumps(payment("t")).encode()], with_model=True)
    header = json.loads(answer.record.header)
    assert served_from(json.dumps(header).encode())
    assert served_from(json.dumps(change(header)).encode()) is None
    with pytest.raises(ServiceError, match="Upgrade"):
        served_from(json.dumps(header | {"format": 2}).encode())


def test_an_id_that_looks_like_a_card_number_is_recorded_as_it_was_answered(authoriser, bundle):
    sent = json.dumps(payment(VISA)).replace("transaction_id", "TRANSACTION_ID")
    (answer,) = authoriser.answer([sent.encode()], with_model=True)
    key, value, header = answer.record
    record = Received(key, value, {"dubio-decision": header.decode()}, 0, "transactions", 0, 0)
    assert bytes(Decoder.of(bundle.contract).decode([record]).served[0].decision) == answer.decision


def test_a_counter_that_is_being_warmed_is_all_that_is_unknown(settings, bundle):
    rules = RuleSet([Rule(name="new", when="count(till, '1h') = 0", then="decline")])
    decider = Decider(bundle, DEFAULT_POLICY, rules=rules)
    redis, store = RedisLink(settings, 10, lambda: decider), RedisStore(settings)
    authoriser = Authoriser(lambda: decider, redis, Tokens(), Rates, Fallback(), REVIEW_WINDOW)
    redis._committed, profiles = {0: 5}, profiles_of(decider.contract).traffic.keys()
    own = profiles_of(bundle.contract).traffic.keys()

    def after_warming(tables, name):
        store.write(dict.fromkeys(tables, Changes()), {0: 0}, {0: 5})
        redis.check()
        sent = json.dumps(payment(name, card_id=name, features={"till": name})).encode()
        (answer,) = authoriser.answer([sent], with_model=True)
        served = served_from(answer.record.header)
        known = ~np.isnan(np.frombuffer(served.derived[1], "<f4"))
        return known[bundle.contract.derived.index("card_count_1h")], served.decided.rule

    assert after_warming([], "a") == (False, None)
    assert after_warming(own, "b") == (True, None)
    assert after_warming(profiles - own, "c") == (True, "new")


def test_an_answer_given_while_the_claims_were_lost_gives_way_to_the_recorded_one(settings, bundle):
    decider = Decider(bundle, DEFAULT_POLICY)
    redis, store = RedisLink(settings, 10, lambda: decider), RedisStore(settings)
    redis.check()
    authoriser = Authoriser(lambda: decider, redis, Tokens(), Rates, Fallback(), REVIEW_WINDOW)
    decode, claim = Decoder.of(bundle.contract).decode, partial(store.claim, lifetime=DAY)
    sent = json.dumps(payment("t")).encode()
    (second,) = authoriser.answer([sent], with_model=True)

    committed = Received(b"c-1", sent, {}, 0, "transactions", 0, 0)
    assert reclaim(decode([committed]), "", claim) == [second.token]
    record = Received(
        b"c-1", sent, {"dubio-decision": second.record.header.decode()}, 0, "transactions", 0, 1
    )
    assert [one.cause for one in deduplicate(decode([record]), "", claim).dead_letters] == ["second-answer"]
