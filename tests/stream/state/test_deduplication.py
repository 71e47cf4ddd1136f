import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubio.models.data.features import Schema
from dubio.stream.codecs.json import Decoder
from dubio.stream.codecs.messages import BACKFILL_HEADER
from dubio.stream.state.deduplication import DeduplicationWindow, deduplicate
from tests.stream.batches import record

DECODER = Decoder(Schema(("distance",), ("channel",)))
PAYMENT = {"transaction_id": "t", "timestamp": 1_772_366_400, "amount": 5, "card_id": "c"}
PAYMENT |= {"features": {"distance": 1.5, "channel": "shop"}}
BACKFILL = {BACKFILL_HEADER: "1"}


def sent(offset, headers=None, **changes):
    return record(json.dumps(PAYMENT | changes).encode(), headers=headers, offset=offset)


def causes(*batches, size=100):
    """Of the dead letters, by offset."""
    window, found = DeduplicationWindow(size, 0), {}
    for batch in batches:
        deduplicate(DECODER.decode(batch), {1: window})  # an attempt that was aborted
        arrivals, sightings = deduplicate(DECODER.decode(batch), {1: window})
        window.remember(sightings.get(1), batch[-1].offset + 1)
        found |= {letter.record.offset: letter.cause for letter in arrivals.dead_letters}
        assert [one.offset for one in arrivals.records] == arrivals.offsets.tolist()
        assert len(arrivals.transactions) + len(arrivals.dead_letters) == len(batch)
    return found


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
def test_a_repeat_is_compared_with_the_first_by_what_it_says(changes, cause):
    assert causes([sent(0), sent(1, **changes)], [sent(2, **changes)]) == {1: cause, 2: cause}


def test_the_correction_of_an_invalid_message_is_no_repeat():
    assert causes([sent(0, features={"distance": "far"})], [sent(1)]) == {0: "invalid"}


def test_backfill_counts_once_but_does_not_take_the_place_of_a_decision():
    records = [sent(0, BACKFILL), sent(1, BACKFILL), sent(2), sent(3, BACKFILL), sent(4)]
    assert causes(records) == causes(*([one] for one in records)) == dict.fromkeys([1, 3, 4], "duplicate")


@given(
    st.dictionaries(st.integers(0, 80), st.sampled_from("abcdefgh"), min_size=1),
    st.sets(st.integers(0, 40)),
    st.integers(0, 12),
)
def test_repeats_are_those_of_a_plain_search_wherever_batches_end(ids, cuts, size):
    records = [sent(offset, transaction_id=ids[offset]) for offset in sorted(ids)]
    batches = filter(None, (records[start:end] for start, end in pairwise([0, *sorted(cuts), None])))
    expected = {
        offset: "duplicate"
        for offset, name in ids.items()
        if any(ids.get(earlier) == name for earlier in range(offset - size, offset))
    }
    assert causes(*batches, size=size) == expected
