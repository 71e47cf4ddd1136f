import json

import numpy as np
import pytest

from dubio.cli.app import main
from dubio.offline.federation.holdings import deal
from dubio.offline.federation.split import Split
from dubio.offline.period import Period
from dubio.offline.training import contract_of
from tests.feedback.federation.merchants import payments

pytestmark = pytest.mark.long


@pytest.fixture
def simulate(history_file):
    def run(*options):
        span = ["--until", "2025-02-01", "--test", history_file, "--test-from", "2025-02-08"]
        return main(["federation", "simulate", *map(str, [history_file, *span, *options])])

    return run


def test_a_simulation_compares_the_three_ways_on_the_same_rows(
    simulate, model, history_file, capsys, tmp_path
):
    options = ["--banks", 2, "--members", 2, "--rounds", 3, "--pooled", model, "--out", tmp_path, "--json"]
    assert simulate("--split-by", "card_id", "--quick", *options) == 0
    result = json.loads(capsys.readouterr().out)
    assert main(["evaluate", str(model), str(history_file), "--from", "2025-02-08", "--exact", "--json"]) == 0
    evaluated = json.loads(capsys.readouterr().out)

    assert result["pooled"]["average_precision"] == pytest.approx(evaluated["average_precision"], abs=1e-3)
    assert min(result[way]["average_precision"] for way in ("alone", "federated")) > 0.3
    validated = [played["validation_average_precision"] for played in result["rounds"]]
    assert (len(validated), result["chosen_round"]) == (3, np.argmax(validated) + 1)
    for bank in result["banks"]:
        assert bank["federated"] == bank["ungated" if bank["promoted"] else "alone"]
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_shared_merchants_let_banks_through_their_gates_and_rows_after_until_warm_a_separate_test_file(
    tmp_path, capsys
):
    table = payments(40, 1000, seed=4, merchants=500, breaches=150)
    table[:36_000].to_parquet(past := tmp_path / "past.parquet")
    table[36_000:].to_parquet(later := tmp_path / "later.parquet")
    options = "--split-by card_id --banks 4 --share merchant_id --label-delay 1d --rounds 2"
    options += f" --quick --members 1 --json --until {table.timestamp.iloc[28_000]:%Y-%m-%d}"
    assert main(["federation", "simulate", str(past), "--test", str(later), *options.split()]) == 0
    result = json.loads(capsys.readouterr().out)
    alone, federated, pooled = (result[way]["average_precision"] for way in ("alone", "federated", "pooled"))
    assert min(federated, pooled) > alone + 0.1 > 0.25  # cold, all three would be near the fraud rate of 0.05


def test_a_later_file_is_warmed_by_each_earlier_row_once(history):
    warmed = Period(history[900:2000], 500).after(history[:1200])
    assert warmed.history.transactions.ids.tolist() == history.transactions.ids[:2000].tolist()
    assert warmed.start == 1400


def test_a_card_belongs_to_one_bank_and_few_values_each_get_their_own(history):
    owners = Split.of(history, "card_id", 4).owners(history)
    cards = history.transactions.cards
    assert len(set(owners)) == 4
    assert len(set(zip(cards, owners, strict=True))) == len(set(cards))
    assert Split.of(history, "channel", 8).names == ("online", "shop")


def test_a_banks_features_come_from_its_own_rows_only(history):
    past, test, contract = Period(history[:15_000], 0), Period(history, 15_000), contract_of(history)
    online = deal(past, test, contract, Split.of(history, "channel", 2))["online"].past.features
    features = history[:15_000].transactions.features
    own = history[:15_000][features.categorical[:, features.schema.categorical.index("channel")] == "online"]
    first_of_card = np.unique(own.transactions.cards, return_index=True)[1]
    assert not online.numeric[first_of_card, online.schema.numeric.index("card_count_30d")].any()


def test_banks_hold_out_the_latest_three_tenths_of_all_frauds(history):
    past, test = Period(history[:15_000], 0), Period(history, 15_000)
    banks = deal(past, test, contract_of(history), Split.of(history, "card_id", 2)).values()
    held_out = sum(bank.validation.is_fraud.sum() for bank in banks)
    assert held_out == pytest.approx(0.3 * (past.rows.labels == 1).sum(), abs=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--split-by", "bank"], '"bank" is not the column'),
        (["--split-by", "card_id", "--banks", 100], "Ask for fewer --banks"),
        (["--split-by", "card_id", "--fraction", 2], "--fraction is 2"),
        (["--split-by", "card_id", "--share", "card_id"], "cards and accounts are never shared"),
        (["--split-by", "card_id", "--share", "merchant_id", "--share-cap", 0], "--share-cap is 0"),
    ],
)
def test_a_simulation_that_cannot_be_played_says_why(simulate, capsys, options, words):
    assert simulate(*options) == 2
    assert words in capsys.readouterr().err


def test_test_rows_from_the_training_period_are_refused(history_file, capsys):
    file = str(history_file)
    assert main(["federation", "simulate", file, "--test", file, "--split-by", "card_id"]) == 2
    assert "start before the training rows end" in capsys.readouterr().err
