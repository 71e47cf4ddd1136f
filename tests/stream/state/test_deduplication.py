import json
import random
from dataclasses import replace
from functools import partial
from itertools import count, pairwise

import pytest
from msgspec import structs

from dubio.clock import DAY
from dubio.models.data.features import Schema
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.messages import BACKFILL_HEADER
from dubio.stream.kafka.batch_size import Pace
from dubio.stream.state.claims import ClaimsInMemory, differences, fingerprints
from dubio.stream.state.deduplication import deduplicate
from dubio.stream.state.stores import MemoryStore, RedisStore
from tests.stream.batches import record

DECODER = Decoder(Schema(("distance",), ("channel",)))
PAYMENT = {"transaction_id": "t", "timestamp": 1_772_366_400, "amount": 5, "card_id": "c"}
PAYMENT |= {"features": {"distance": 1.5, "channel": "shop"}}
BACKFILL = {BACKFILL_HEADER: "1"}


def sent(offset, headers=None, **changes):
    return record(json.dumps(PAYMENT | changes).encode(), headers=headers, offset=offset)


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.server)])
def new_store(request):
    if request.param == "memory":
        return lambda: MemoryStore({})
    settings, numbers = request.getfixturevalue("settings"), count()
    return lambda: RedisStore(replace(settings, prefix=f"{settings.prefix}{next(numbers)}."))


@pytest.fixture
def causes(new_store):
    def causes(*batches):
        """Of the dead letters, by offset."""
        claim, found = partial(new_store().claim, lifetime=DAY), {}
        for batch in batches:
            deduplicate(DECODER.decode(batch), "", claim)  # an attempt that was aborted
            arrivals = deduplicate(DECODER.decode(batch), "", claim)
            found |= {letter.record.offset: letter.cause for letter in arrivals.dead_letters}
            assert [one.offset for one in arrivals.records] == arrivals.offsets.tolist()
            assert len(arrivals.transactions) + len(arrivals.dead_letters) == len(batch)
        return found

    return causes


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "duplicate"),
        ({"timestamp": "2026-03-01T13:00:00+01:00", "amount": 5.0, "attempt": 2}, "duplicate"),
        ({"features": {"channel": "shop", "distance": 1.5}}, "duplicate"),
        ({"amount": -5}, "conflicting-duplicate"),
        ({"timestamp": 1_772_366_400.001}, "conflicting-duplicate"),
        ({"currency": "USD"}, "conflicting-duplicate"),
        ({"card_id": None, "merchant_id": "c"}, "conflicting-duplicate"),
        ({"features": {"distance": -1.5, "channel": "shop"}}, "conflicting-duplicate"),
        ({"features": {"distance": 1.5, "channel": "online"}}, "conflicting-duplicate"),
    ],
)
def test_a_repeat_is_compared_with_the_first_by_what_it_says(causes, changes, cause):
    assert causes([sent(0), sent(1, **changes)], [sent(2, **changes)]) == {1: cause, 2: cause}


def test_the_correction_of_an_invalid_message_is_no_repeat(causes):
    assert causes([sent(0, features={"distance": "far"})], [sent(1)]) == {0: "invalid"}


def test_backfill_counts_once_but_does_not_take_the_place_of_a_decision(causes):
    records = [sent(0, BACKFILL), sent(1, BACKFILL), sent(2), sent(3, BACKFILL), sent(4)]
    assert causes(*([one] for one in records)) == dict.fromkeys([1, 3, 4], "duplicate")


def test_repeats_are_those_of_a_plain_search_on_any_partition_wherever_batches_end(causes):
    rng = random.Random(0)
    for _ in range(20):
        ids = {offset: rng.choice("abcdefgh") for offset in sorted(rng.sample(range(10**7), 15))}
        records = [structs.replace(sent(o, transaction_id=ids[o]), partition=rng.randrange(3)) for o in ids]
        batches = (
            records[start:end] for start, end in pairwise([0, *sorted(rng.sample(range(1, 15), 3)), None])
        )
        repeats = [offset for offset in ids if any(ids[o] == ids[offset] for o in ids if o < offset)]
        assert causes(*batches) == dict.fromkeys(repeats, "duplicate")


def test_a_retry_is_no_conflict_for_a_model_with_other_features():
    other, prints = (
        Decoder(Schema((), ("channel",))),
        lambda d, r: int(fingerprints(d.decode([r]).transactions)[0]),
    )
    assert differences(prints(DECODER, sent(0)), prints(other, sent(1))) == (False, False)
    assert differences(prints(DECODER, sent(0)), prints(other, sent(1, amount=6))) == (True, False)


def test_without_redis_an_id_is_remembered_for_a_day_and_then_forgotten():
    now = [0.0]
    claim = partial(ClaimsInMemory(lambda: now[0]).claim, lifetime=Pace().claim_lifetime)
    for offset, (hours, repeats) in enumerate([(0, 0), (24, 1), (29, 0)]):
        now[0] = hours * 3600
        assert len(deduplicate(DECODER.decode([sent(offset)]), "", claim).dead_letters) == repeats
