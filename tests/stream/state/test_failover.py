"""Redis Cluster and Sentinel, through failovers that lose the latest writes."""

import json
import re
from dataclasses import replace
from uuid import uuid4

import pytest

from dubio.clock import DAY
from dubio.errors import InputError, OutageError
from dubio.infra.redis import TAGS, check_redis, connect
from dubio.infra.settings import Settings
from dubio.stream.profiles.packing import Changes
from dubio.stream.rollout.shadows import remove_shadow
from dubio.stream.state.claims import RECORDED, Claim
from dubio.stream.state.pending import Entry
from dubio.stream.state.shards import open_store, shard_of
from tests import deployment, repeatable
from tests.conftest import wait_until
from tests.redis_servers import KINDS, PASSWORD, replicated_redis
from tests.serving.callers import PATIENT, new_token, payment, replica

pytestmark = pytest.mark.long

NAMES = [f"name {{{number}}}" for number in range(200)]


@pytest.fixture(scope="module", params=KINDS)
def started(request, native_programs, tmp_path_factory):
    with replicated_redis(request.param, tmp_path_factory.mktemp(request.param)) as servers:
        yield servers


@pytest.fixture
def redis(started):
    wait_until(started.answers, pause=0.1)
    return started


@pytest.fixture
def settings(settings, redis):
    return replace(settings, redis=redis.url)


@pytest.fixture
def alone(redis):
    """Settings without Kafka."""
    return Settings(redis=redis.url, prefix=f"{uuid4().hex}.")


def bid(holder):
    return Claim(holder.encode() * 16, 0, RECORDED).bid


def adding(letter):
    nothing = [b""] * len(NAMES)
    return {"card": Changes(NAMES, nothing, nothing, [letter] * len(NAMES), 60), "answers": Changes()}


def test_a_failover_leaves_decisions_features_and_profiles_as_offline(
    live_week, redis, settings, repeatable_model
):
    live_week.backfill()
    with deployment.scorer(settings, repeatable_model) as process:
        deployment.wait_until_decided(settings, process)
        redis.cut_off(*(pair := redis.pairs()[0]))
        live_week.produce(until="2025-02-04")
        deployment.wait_until_decided(settings, process)
        assert pair[1].client.dbsize() < pair[0].client.dbsize()
        redis.fail_over(*pair)
        live_week.produce(since="2025-02-04")
        deployment.wait_until_decided(settings, process)
        live_week.produce(until="2025-02-04")  # again, with ids whose claims were lost
        deployment.wait_until_decided(settings, process)
    redis.bring_back(*pair)
    live_week.check()


def test_answers_stand_through_a_failover_and_every_key_expires_or_is_a_checkpoint(redis, settings, model):
    def restored(caller):
        return [caller.get(f"/v1/decisions/{one['transaction_id']}").json() for one in sent] == answers

    sent, token = [payment(f"t-{n:02}", n) for n in range(30)], new_token(settings)
    with (
        replica(settings, model, token, *PATIENT) as first,
        replica(settings, model, token, *PATIENT) as second,
    ):
        redis.cut_off(*(pair := redis.pairs()[0]))
        answers = [first.decide(one) for one in sent[:15]]
        assert [second.decide(one) for one in sent[:15]] == answers
        assert len(repeatable.table(settings, "pending.card")) == 1
        require_expiries(redis, settings)
        with deployment.scorer(settings, model) as scorer:
            deployment.wait_until_decided(settings, scorer)
            answers += [first.decide(one) for one in sent[15:]]
            deployment.wait_until_decided(settings, scorer)
            redis.fail_over(*pair)
            wait_until(lambda: restored(second), pause=0.3)
            deployment.send(settings, *((b"other", json.dumps(one).encode()) for one in sent))
            deployment.wait_until_decided(settings, scorer)
        assert [second.decide(one) for one in sent] == answers
    redis.bring_back(*pair)
    assert sorted(deployment.decisions(settings), key=lambda one: one["transaction_id"]) == answers
    rows = deployment.scored(settings).sort_by("transaction_id")
    assert rows["derived.card_count_1h"].to_pylist() == list(range(30))
    assert (len(repeatable.table(settings, "card")["c-1"]), repeatable.table(settings, "pending.card")) == (
        30 * 16,
        {},
    )
    require_expiries(redis, settings)


def require_expiries(redis, settings):
    """The others are a few for each table and partition."""
    clients = [node.client for node in redis.nodes if node.is_primary()]
    lifetimes = {key.decode(): one.ttl(key) for one in clients for key in one.keys(f"{settings.prefix}*")}
    lasting = re.compile(r".*(-(checkpoint|topic):\d+|:tokens:checked)")
    assert len(lifetimes) > 15
    assert [key for key, seconds in lifetimes.items() if seconds == -1 and not lasting.fullmatch(key)] == []


def test_what_a_failover_loses_is_noticed_and_only_that_is_written_again(redis, alone):
    store = open_store(alone)
    store.put("days.x", dict.fromkeys([*NAMES, ""], b"old"))
    assert store.write(adding(b"a"), {0: 0}, {0: 1})
    redis.cut_off(*(pair := redis.pairs()[0]))
    store.put("days.x", dict.fromkeys([*NAMES, ""], b"new"))
    assert store.claim(NAMES, [bid("a")] * len(NAMES), DAY, {0: 1}) == {}
    redis.fail_over(*pair)
    redis.bring_back(*pair)
    wait_until(redis.answers)

    assert store.read({"days.x": [""]})[0] == {"days.x": {"": b"old"}}
    # Its checkpoints would allow this write, but the claims before it are gone.
    assert not store.write(adding(b"b"), {0: 1}, {0: 2})
    assert store.read({}, ["card"], [0])[1] == {"card": {0: 1}}
    _, (lag,) = store.read_current({}, ["card", "answers"], {0: 2}, "")
    assert lag[:3] == (0, 1, ("card", "answers"))
    with_answer = Claim(b"a" * 16, 0, RECORDED, b"t" * 16, b"the answer")
    assert lag.store.claim(NAMES, [with_answer.bid] * len(NAMES), DAY, {0: 1}) == {}
    assert lag.store.write(adding(b"b"), {0: 1}, {0: 2})
    state, lags = store.read_current({"card": NAMES}, ["card"], {0: 2}, "")
    assert (state, lags) == ({"card": dict.fromkeys(NAMES, b"ab")}, [])
    holders = store.claim(NAMES, [bid("b")] * len(NAMES), DAY)
    assert {row: Claim.of(one) for row, one in holders.items()} == dict.fromkeys(
        range(len(NAMES)), with_answer
    )


def test_only_the_winner_of_an_id_adds_to_the_pending_log(alone):
    store = open_store(alone, patience=10)
    assert store.claim(["taken"], [bid("a")], DAY) == {}
    pending = [Entry(row, "pending.card", "c", content) for row, content in enumerate([b"won", b"lost"])]
    assert list(store.claim(["free", "taken"], [bid("b")] * 2, DAY, pending=pending)) == [1]
    assert store.read({"pending.card": ["c"]})[0] == {"pending.card": {"c": b"won"}}


def test_a_table_and_a_shadow_are_removed_from_every_shard(redis, settings):
    store = open_store(shadow := replace(settings, prefix=f"{settings.prefix}shadow.wider."))
    for table in ("card", "other"):
        store.put(table, dict.fromkeys(NAMES, b"x"))
    store.clear("card")
    assert [len(repeatable.table(shadow, table)) for table in ("card", "other")] == [0, len(NAMES)]
    assert all(primary.client.keys(f"{shadow.prefix}*") for primary, _ in redis.pairs())
    assert remove_shadow(settings, "wider") == (0, len(NAMES))


def test_doctor_names_each_primary_and_a_mistake_is_explained_without_the_password(redis, alone):
    primaries = [f"127.0.0.1:{primary.port}" for primary, _ in redis.pairs()]
    assert {(one.status, one.message) for one in check_redis(alone)} == {
        ("ok", f"Redis answers at {primary}.") for primary in primaries
    }
    with pytest.raises(OutageError, match="refuses the user name or password") as refusal:
        connect(replace(alone, redis=redis.url.replace(PASSWORD, "s3cret")))
    assert "s3cret" not in str(refusal.value)
    if "cluster" in redis.url:
        with pytest.raises(OutageError, match=r"start --redis with redis\+cluster://"):
            open_store(replace(alone, redis=f"redis://:{PASSWORD}@{primaries[0]}"), 10).read({"card": NAMES})
    else:
        with pytest.raises(OutageError, match='no primary called "fraudulent"'):
            connect(replace(alone, redis=f"{redis.url}ulent"))


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:s3cret@127.0.0.1:1",
        "redis+cluster://:s3cret@127.0.0.1:1/3",
        "redis+cluster://:s3cret@127.0.0.1:1,",
        "redis+cluster://ana:1/s3cret@127.0.0.1:1",
    ],
)
def test_a_mistaken_url_is_refused_without_being_shown(url):
    with pytest.raises(InputError, match="is not a URL") as refusal:
        connect(Settings(redis=url))
    assert "s3cret" not in str(refusal.value)


def test_keys_stay_in_the_shards_where_they_were_stored():
    assert TAGS == [
        "10",
        "3",
        "61",
        "43",
        "11",
        "2",
        "60",
        "42",
        "12",
        "1",
        "63",
        "41",
        "13",
        "0",
        "62",
        "40",
    ]
    assert shard_of("123456789") == 0xCBF43926 % 16  # the check value of CRC-32
