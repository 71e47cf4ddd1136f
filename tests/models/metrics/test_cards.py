import numpy as np
import pandas as pd

from dubio.models.metrics.cards import card_codes, daily_card_precision


def precision(rows, top):
    days, cards, scores, frauds = map(np.array, zip(*rows, strict=True))
    return daily_card_precision(frauds == 1, scores, days, card_codes(cards), top=top).tolist()


def test_a_card_counts_once_by_its_highest_score_and_any_of_its_frauds():
    rows = [(0, "a", 0.9, 0), (0, "a", 0.8, 0), (0, "a", 0.1, 1), (0, "b", 0.7, 1), (0, "c", 0.6, 0)]
    assert precision(rows, top=2) == [1]


def test_only_a_caught_card_is_left_out_of_later_days():
    monday = [(0, "caught", 0.9, 1), (0, "cleared", 0.8, 0), (0, "missed", 0.1, 1)]
    tuesday = [(1, "caught", 0.9, 0), (1, "cleared", 0.8, 1), (1, "missed", 0.7, 1), (1, "new", 0.6, 0)]
    assert precision(tuesday + monday, top=2) == [0.5, 1]


def test_the_share_is_of_the_top_even_with_fewer_cards():
    assert precision([(0, "a", 0.9, 1)], top=4) == [0.25]


def test_rows_without_a_card_are_left_out():
    assert precision([(0, None, 0.9, 0), (0, "a", 0.5, 1), (1, None, 0.9, 1)], top=1) == [1]
    assert precision([(0, None, 0.9, 1)], top=1) == []


def test_card_precision_agrees_with_a_plain_loop_over_days():
    rng = np.random.default_rng(0)
    frauds = rng.random(2000) < 0.05
    rows = pd.DataFrame({"day": rng.integers(7, size=2000), "card": rng.integers(150, size=2000).astype(str)})
    rows = rows.assign(score=rng.normal(frauds), fraud=frauds)
    expected, caught = [], set()
    for _, day in rows.groupby("day"):
        checked = day[~day["card"].isin(caught)].groupby("card").max().nlargest(10, "score")
        expected.append(checked["fraud"].sum() / 10)
        caught |= set(checked.index[checked["fraud"]])
    assert precision(rows.itertuples(index=False), top=10) == expected
