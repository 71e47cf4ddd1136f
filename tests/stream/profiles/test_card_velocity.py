from math import nan
from statistics import fmean

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dubio.clock import DAY, HOUR
from dubio.models.data.profiles import OF_CARDS
from dubio.stream.profiles.card_velocity import PAYMENT
from tests.stream.batches import payments
from tests.stream.profiles.streams import followed


def in_batches(rows, size):
    features = followed(OF_CARDS, payments(rows), range(size, len(rows), size), state := {})
    return features, state["card"]


def one_by_one(rows):
    """The definition, as a loop that forgets nothing."""
    for place, (card, time, amount, merchant) in enumerate(rows):
        if card is None:
            yield [nan] * len(OF_CARDS)
            continue
        earlier = [(time - t, a, m) for c, t, a, m in rows[:place] if c == card and a >= 0]
        windows = [[p for p in earlier if 0 <= p[0] < span] for span in (HOUR, DAY, 7 * DAY, 30 * DAY)]
        means = [fmean(p[1] for p in window) if window else nan for window in windows]
        yield [
            *map(len, windows),
            *means,
            min((p[0] / 1000 for p in windows[-1]), default=nan),
            amount / means[-1] if means[-1] else nan,
            nan if merchant is None else all(p[2] != merchant for p in windows[-1]),
        ]


@st.composite
def streams(draw):
    """Payments that arrive up to five days late, with gaps that fall on the windows' edges."""
    rows, now = [], 10 * DAY
    for _ in range(draw(st.integers(1, 40))):
        now += draw(st.sampled_from([0, 1, HOUR - 1, HOUR, DAY, 6 * DAY, 7 * DAY, 23 * DAY, 30 * DAY]))
        time = now - draw(st.sampled_from([0, 0, 0, 1, HOUR, 5 * DAY]))
        card, merchant = draw(st.sampled_from(["a", "a", "b", None])), draw(st.sampled_from(["x", "y", None]))
        rows.append((card, time, draw(st.sampled_from([0, 1.5, 20, 999.25, -20])), merchant))
    return rows


def test_features_of_a_card_worked_by_hand():
    rows = [("c", 0, 100, "shop"), ("c", 2 * DAY, 20, "cafe"), ("c", 2 * DAY + 60_000, 30, "shop")]
    assert in_batches(rows, 3)[0][-1].tolist() == [1, 1, 2, 2, 20, 20, 60, 60, 60, 0.5, 0]


@given(streams(), st.integers(1, 40))
def test_features_equal_their_definition_however_the_stream_is_cut(rows, size):
    features, state = in_batches(rows, size)
    np.testing.assert_allclose(features, list(one_by_one(rows)))
    assert state == in_batches(rows, 1)[1]


def test_a_card_forgets_what_no_window_can_reach():
    _, state = in_batches([("c", day * DAY, 1, None) for day in range(100)], 7)
    assert (np.frombuffer(state["c"], PAYMENT)["time"] // DAY).tolist() == list(range(65, 100))


def test_a_card_used_without_end_keeps_its_latest_thousand():
    rows = [("c", second * 1000, second, None) for second in range(2500)]
    features, state = in_batches(rows, 2500)
    assert features[-1, [0, 4]].tolist() == [1000, fmean(range(1499, 2499))]
    assert len(state["c"]) == 1000 * 16
    np.testing.assert_array_equal(features, in_batches(rows, 300)[0])
