from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dubio.clock import DAY
from dubio.errors import InputError
from dubio.models.policy.policy import Policy
from dubio.models.training.recipes import QUICK
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.offline.reading import parse_bound, read_history
from dubio.offline.training import contract_of, train
from dubio.stream.decider import Decider

TINY = replace(QUICK, few_shot=None, members=1, passes=2, widths=((16, 16),), epochs=1, least_steps=10)


def flipped(history, rows):
    return replace(history, labels=np.where(rows, 1 - history.labels, history.labels))


def scores(history, bundle, since, until):
    return predict(Period.of(history, since, until), Decider(bundle, Policy()))[
        "fraud_probability"
    ].to_pylist()


def test_changing_labels_that_have_not_arrived_changes_no_score(history):
    today = parse_bound("2025-02-10", history.roles)

    noon = today + DAY // 2

    def todays_scores(history):
        bundle, _ = train(Period.of(history, until=today - 7 * DAY), contract_of(history), TINY)
        return scores(history, bundle, today, noon)

    times, expected = history.transactions.times, todays_scores(history)
    assert todays_scores(flipped(history, times >= noon - 7 * DAY)) == expected
    withheld = np.where(times >= noon - 7 * DAY, np.nan, history.labels)
    assert todays_scores(replace(history, labels=withheld)) == expected


def test_changing_labels_that_have_just_arrived_does_change_scores(history, bundle):
    today = parse_bound("2025-02-10", history.roles)
    changed = flipped(history, history.transactions.times // DAY == today // DAY - 8)
    assert scores(changed, bundle, today, today + DAY) != scores(history, bundle, today, today + DAY)


def test_a_label_counts_only_from_its_stated_time(history, bundle):
    today = parse_bound("2025-02-10", history.roles)
    slow = np.arange(len(history)) % 2 == 0
    history = replace(history, label_times=np.where(slow, today + DAY, np.nan))
    assert scores(flipped(history, slow), bundle, today, today + DAY) == scores(
        history, bundle, today, today + DAY
    )


@pytest.mark.parametrize("genuine_are_dated", [False, True])
def test_training_uses_no_label_that_came_too_long_after_the_cut(history, genuine_are_dated):
    cut, times = parse_bound("2025-02-01", history.roles), history.transactions.times
    label_times = np.where((history.labels == 1) | genuine_are_dated, times + 20 * DAY, np.nan)
    history, late = replace(history, label_times=label_times), label_times > cut + 7 * DAY
    ours, other = (
        train(Period.of(told, until=cut), contract_of(told), TINY)[0]
        for told in (history, flipped(history, late))
    )
    assert ours.origin.frauds == history.labels[~late].sum()
    assert ours.origin.rows == ((times < cut) & ~(late & genuine_are_dated)).sum()
    assert scores(history, ours, cut, cut + DAY) == scores(history, other, cut, cut + DAY)


def test_later_transactions_change_no_score(history, bundle):
    today = parse_bound("2025-02-10", history.roles)
    first = scores(history, bundle, today, today + DAY // 2)
    assert scores(history, bundle, today, None)[: len(first)] == pytest.approx(first, abs=1e-5)


def test_rows_without_a_label_or_in_another_currency_are_not_learned_from(history, caplog):
    place = np.arange(len(history))
    currencies = np.where(place < 50, "USD", history.transactions.currencies)
    history = replace(
        history,
        labels=np.where(place >= len(history) - 100, np.nan, history.labels),
        transactions=replace(history.transactions, currencies=currencies),
    )
    with pytest.raises(InputError, match="amounts in EUR, USD"):
        contract_of(history)
    bundle, _ = train(Period(history, 0), contract_of(history, "eur"), TINY)
    assert bundle.origin.rows == len(history) - 150
    assert "100 rows that have no label" in caplog.text
    assert "50 rows in another currency" in caplog.text


def test_a_model_of_warm_rows_does_not_take_a_cold_start_for_fraud():
    """Fraud is an amount far above the card's usual one, which a card's first few payments cannot tell."""
    rng, count = np.random.default_rng(0), 60_000
    cards, is_fraud = rng.integers(600, size=count), rng.random(count) < 0.01
    amounts = (5 + cards / 6) * rng.uniform(0.05, 1.95, count) * np.where(is_fraud, 5, 1)
    seconds = 1_700_000_000 + np.sort(rng.integers(50 * 86_400, size=count))
    table = {"timestamp": seconds, "card_id": cards, "amount": amounts.round(2), "is_fraud": is_fraud}
    history = read_history([pd.DataFrame(table)])
    past, day = Period(history[:51_000], 37_000), history[55_000:56_200]
    recipe = replace(QUICK, few_shot=None, members=1, passes=2)
    bundle, _ = train(past, contract_of(history, "EUR"), recipe)
    genuine = np.array(scores(day, bundle, None, None))[day.labels == 0]
    assert (genuine > 0.3).mean() < 0.005
