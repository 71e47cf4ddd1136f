from collections import Counter

import numpy as np
import pytest

from dubio.errors import InputError
from dubio.feedback.federation.rounds import FAILED, LocalBanks, RoundLog, Rules, play_round
from tests.feedback.federation.banks import START, Shifting, fail, shift_of


@pytest.fixture
def minutes():
    return RoundLog(START)


def test_each_round_starts_from_the_last_and_every_bank_gets_its_result(minutes):
    banks = {"a": Shifting(1, 300), "b": Shifting(-1, 100), "idle": Shifting(9, ready=False)}
    first, second = (play_round(LocalBanks(banks), minutes, Rules()) for _ in range(2))

    assert (first.number, first.outcome, first.shares) == (1, "averaged", {"a": 0.75, "b": 0.25})
    assert minutes.rounds == [first, second]
    assert banks["idle"].asked == []
    for bank in banks.values():
        assert {number: shift_of(result) for number, result in bank.received.items()} == {1: 0.5, 2: 1}


def test_too_few_ready_banks_are_not_asked_and_use_no_number(minutes):
    banks = {"a": Shifting(), "b": Shifting(ready=False)}
    assert play_round(LocalBanks(banks), minutes, Rules()) is None
    assert (minutes.rounds, banks["a"].asked, banks["a"].received) == ([], [], {})


def test_too_few_sound_updates_change_nothing_and_use_up_the_number(minutes):
    banks = {"a": Shifting(), "b": Shifting(np.nan)}
    assert play_round(LocalBanks(banks), minutes, Rules()).outcome == "too-few"
    assert (shift_of(minutes.weights), banks["a"].received) == (0, {})

    banks["b"].shift = 3
    play_round(LocalBanks(banks), minutes, Rules())
    assert (banks["a"].asked, shift_of(banks["a"].received[2])) == ([1, 2], 2)


def test_faulty_banks_are_left_out_by_name_and_still_get_the_result(minutes):
    banks = {"a": Shifting(1), "b": Shifting(2), "nan": Shifting(np.nan), "raises": Shifting()}
    banks["raises"].contribute = fail
    played = play_round(LocalBanks(banks), minutes, Rules())
    assert played.dropped == {"nan": '"layer" holds NaN or infinity', "raises": FAILED}
    assert [shift_of(bank.received[1]) for bank in banks.values()] == [1.5] * 4


@pytest.mark.parametrize("step", ["is_ready", "wants", "receive"])
def test_a_bank_that_raises_holds_up_no_other(minutes, step):
    banks = {"a": Shifting(), "b": Shifting(), "c": Shifting()}
    setattr(banks["a"], step, fail)
    play_round(LocalBanks(banks), minutes, Rules())
    assert shift_of(banks["c"].received[1]) == 1


def test_a_bank_that_was_away_gets_the_latest_result_without_a_round(minutes):
    for _ in range(2):
        play_round(LocalBanks({"a": Shifting(), "b": Shifting()}), minutes, Rules())
    assert play_round(LocalBanks({"c": (back := Shifting())}), minutes, Rules()) is None
    assert {number: shift_of(result) for number, result in back.received.items()} == {2: 2}


def test_only_the_sampled_banks_train(minutes):
    banks = {name: Shifting() for name in "abcdef"}
    played = play_round(LocalBanks(banks), minutes, Rules(fraction=0.5))
    assert (played.ready, len(played.sampled)) == (list("abcdef"), 3)
    assert [name for name, bank in banks.items() if bank.asked] == played.sampled


@pytest.mark.parametrize(("fraction", "ready", "size"), [(0.5, 7, 4), (0.28, 25, 7), (0.01, 9, 2), (1, 3, 3)])
def test_the_sample_is_rounded_up_and_never_too_small(fraction, ready, size):
    assert len(set(Rules(fraction=fraction).sample([str(n) for n in range(ready)], 1))) == size


def test_sampling_is_fair_and_follows_the_seed():
    def samples(seed, ready):
        return [Rules(fraction=0.5, seed=seed).sample(ready, number) for number in range(400)]

    assert samples(0, "abcd") == samples(0, "dcba") != samples(1, "abcd")
    turns = Counter(bank for sample in samples(0, "abcd") for bank in sample)
    assert turns == pytest.approx(dict.fromkeys("abcd", 200), abs=40)


@pytest.mark.parametrize("rule", [{"fraction": 0}, {"fraction": np.nan}, {"least_banks": 0}, {"seed": -1}])
def test_senseless_rules_are_refused(rule):
    with pytest.raises(InputError, match=next(iter(rule)).replace("_", "-")):
        Rules(**rule)


def test_no_result_is_offered_before_the_founding_rounds_are_played():
    banks, round_log = LocalBanks({"a": (bank := Shifting(0.1)), "b": Shifting(0.1)}), RoundLog(START)
    for _ in range(4):
        play_round(banks, round_log, Rules(founding_rounds=3))
    assert (bank.asked, list(bank.received)) == ([1, 2, 3, 4], [3, 4])
