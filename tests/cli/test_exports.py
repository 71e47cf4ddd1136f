"""Exports in the layouts that banks and processors have, as `dubio inspect` reads them."""

import json
import shlex
from pathlib import Path

import pytest

from dubio.cli.app import main

FILES = Path(__file__).parents[1] / "cases" / "files"


@pytest.fixture
def inspect(capsys):
    """The result, or the message of a refusal."""

    def run(file, options=""):
        status = main(["inspect", str(FILES / file), *shlex.split(options), "--json"])
        printed = capsys.readouterr()
        assert status in (0, 2)
        return printed.err if status else json.loads(printed.out)

    return run


def features(found):
    return {feature["name"]: feature["type"] for feature in found["features"]}


def test_a_date_and_a_card_may_lie_in_several_columns(inspect):
    found = inspect("date-in-three-columns.csv", "--time Year+Month+Day+Time --card Holder+Card")
    assert (found["first_time"], found["last_time"]) == (
        "2025-03-14T09:10:00.000Z",
        "2026-01-20T23:05:00.000Z",
    )
    assert (found["cards"], found["features"]) == (3, [])


def test_an_empty_label_is_genuine_only_if_that_is_said(inspect, caplog):
    options = '--time "Created (UTC)" --label "Dispute Reason" --fraud-words fraudulent'
    found = inspect("label-empty-means-genuine.csv", f'{options} --genuine-words ""')
    assert (found["labelled"], found["fraud_rate"], found["roles"]["id"]) == (10, 0.2, "id")
    assert "follow their payment" in found["left_out"]["Dispute Date (UTC)"]
    assert "--genuine-words" not in caplog.text
    assert inspect("label-empty-means-genuine.csv", options)["labelled"] == 2
    assert '--genuine-words ""' in caplog.text


def test_a_third_label_word_may_mean_unknown(inspect):
    options = "--label outcome --fraud-words Chargeback --genuine-words Settled"
    assert "--unknown-words" in inspect("third-label-word.csv", options)
    found = inspect("third-label-word.csv", f"{options} --unknown-words Refused")
    assert (found["rows"], found["labelled"], found["frauds"]) == (3, 2, 1)


def test_currencies_are_never_pooled_in_silence(inspect, tmp_path, caplog):
    assert inspect("currency-column-other-name.csv")["currencies"] == ["EUR", "GBP", "IDR", "JPY"]
    text = (FILES / "currency-column-other-name.csv").read_text()
    (file := tmp_path / "other.csv").write_text(text.replace("currency_code", "devise"))
    assert inspect(file)["currencies"] == []
    assert "--currency-column" in caplog.text
    assert len(inspect(file, "--currency-column devise")["currencies"]) == 4


@pytest.mark.parametrize("options", ["", '--amount "Converted Amount"'])
def test_converted_amounts_are_all_in_euros(inspect, options):
    found = inspect("converted-amounts.csv", options)
    assert (found["rows"], found["currencies"]) == (4, ["EUR"])
    assert found["amounts"] == {"least": 10, "median": 10, "most": 90}
    assert features(found)["MCC"] == "categorical"
    assert {"gender", "Customer Email"} <= found["left_out"].keys()


def test_an_amount_is_not_paired_with_the_currencies_of_another(inspect, tmp_path):
    text = (FILES / "converted-amounts.csv").read_text()
    (file := tmp_path / "other.csv").write_text(text.replace("Converted Currency", "Payout in"))
    assert "--currency-column" in inspect(file, '--amount "Converted Amount"')
    assert inspect(file, '--amount "Converted Amount" --currency-column "Payout in"')["currencies"] == ["EUR"]


def test_a_column_of_zones_keeps_local_times_from_being_read_as_utc(inspect):
    options = "--time Date+Time --amount Gross"
    assert "--time-zone" in inspect("zone-column.csv", options)
    found = inspect("zone-column.csv", f"{options} --time-zone America/Los_Angeles")
    assert (found["first_time"], found["last_time"]) == (
        "2026-07-15T01:30:00.000Z",
        "2026-12-16T02:30:00.000Z",
    )


def test_a_step_has_the_length_that_is_given(inspect):
    assert "--time-unit" in inspect("step-in-days.csv")
    assert inspect("step-in-days.csv", "--time-unit days")["last_time"] == "1970-06-29T00:00:00.000Z"


def test_negative_spending_is_refused_until_its_sign_is_given(inspect):
    assert "--spending negative" in inspect("spending-is-negative.csv")
    assert inspect("spending-is-negative.csv", "--spending negative")["amounts"]["least"] > 0
    assert inspect("spending-is-negative.csv", "--spending positive")["amounts"]["most"] < 0


def test_json_lines_under_another_name_are_told_their_name(inspect):
    assert "Name it .jsonl" in inspect("json-lines.txt")


def test_no_address_security_code_or_id_becomes_a_feature(inspect):
    found = inspect("personal-columns.csv")
    assert (found["roles"]["id"], found["features"]) == ("EVENT_ID", [])
    assert found["left_out"].keys() == {"customer_email", "card_cvv", "LABEL_TIMESTAMP"}
