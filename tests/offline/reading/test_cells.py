from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from dubio.models.data.features import Schema
from tests.stream.batches import VISA, VISA_TOKEN


def column(name, *cells):
    """A CSV with these cells beside a time and an amount."""
    return f"time,amount,{name}\n" + "".join(f"{row},1.5,{cell}\n" for row, cell in enumerate(cells))


def test_a_column_of_packed_dates_is_no_feature_however_late_it_starts(read):
    columns = {"time": range(10_503), "amount": [1.5] * 10_503}
    columns["opened"] = [None] * 10_500 + [1012024, 2012024, 3012024]
    assert list(read(columns, spelling={"date_order": "dmy"}).left_out) == ["opened"]


def test_label_time_may_be_in_two_columns(read):
    content = "Report\ntime,amount,is_fraud,Day,Hour\n0,1.5,1,1970-01-02,01:00\n"
    assert read(content, label_time="Day+Hour").label_times.tolist() == [25 * 3_600_000]


def test_labels_are_read_in_every_usual_spelling(read):
    labels = read(column("is_fraud", "1", "0.0", "TRUE", "false", "Yes", "no", "")).labels
    np.testing.assert_array_equal(labels, [1, 0, 1, 0, 1, 0, np.nan])


@pytest.mark.parametrize("word", ["maybe", "2", "0.5"])
def test_unknown_label_is_refused(refusal, word):
    assert f'line 3, column "is_fraud": "{word}" is not a label' in refusal(column("is_fraud", "1", word))


@pytest.mark.parametrize(("mark", "amount"), [(",", 1234), (".", 1.234)])
def test_stated_decimal_mark_settles_a_number(read, mark, amount):
    assert read("time;amount\n1;1.234\n", spelling={"decimal": mark}).transactions.amounts.tolist() == [
        amount
    ]


def test_stated_mark_reaches_the_text_of_json_lines(read):
    content = '{"time": 1, "amount": "1,234"}\n{"time": 2, "amount": "1.234,50"}'
    assert read(content, "a.jsonl", spelling={"decimal": ","}).transactions.amounts.tolist() == [
        1.234,
        1234.5,
    ]


def test_stray_comma_among_fraud_words_does_not_label_the_unknown(read):
    labels = read(column("is_fraud", "cb", ""), spelling={"fraud_words": ("cb, ",)}).labels
    np.testing.assert_array_equal(labels, [1, np.nan])


def test_number_against_the_stated_mark_is_refused(refusal):
    assert '"12.5" is not a number' in refusal("time;amount\n1;12.5\n", spelling={"decimal": ","})


@pytest.mark.parametrize(
    "written", ["(7.10)", "7.10-", "($7.10)", "$(7.10)", "(7,10 €)", "7,10 €-", "7,10- €"]
)
def test_accountants_negatives_are_numbers(read, written):
    rows = read(f"time;amount;balance\n1;{written};{written}\n2;3;4\n").transactions
    assert rows.amounts.tolist() == [-7.1, 3]
    assert rows.features.schema == Schema(numeric=("balance",), categorical=())
    np.testing.assert_allclose(rows.features.numeric[:, 0], [-7.1, 4])


@pytest.mark.parametrize("written", ["(7.10", "7.10)", "(-7.10)", "-7.10-", "(7.10-)"])
def test_half_or_double_negative_is_refused(refusal, written):
    assert f'"{written}" is not a number' in refusal(f"time;amount\n1;{written}\n")


def test_only_frauds_have_a_fraud_type(read):
    history = read("time,amount,is_fraud,fraud_type\n1,1,0,0\n2,1,1,3\n")
    assert history.fraud_types.tolist() == [None, "3"]


def test_ids_stay_as_written(read):
    ids = ["007", "7", "123456789012345678901234567890", "1e5"]
    assert read(column("transaction_id", *ids)).transactions.ids.tolist() == ids


@pytest.mark.parametrize(
    "cells", [[123, None], [123.0, float("nan")], [Decimal("123.00"), None], ["123", ""]]
)
def test_id_stored_as_a_number_is_its_digits(read, cells):
    rows = read({"time": [1, 2], "amount": [1, 1], "card_id": cells}).transactions
    assert rows.cards.tolist() == ["123", None]


@pytest.mark.parametrize(
    "content", [column("card_id", "4.11111E+15"), {"time": [1], "amount": [1], "card_id": [4.11111e17]}]
)
def test_id_that_lost_digits_is_refused_without_showing_it(refusal, content):
    message = refusal(content)
    assert "last digits are lost" in message
    assert "111" not in message


def test_empty_transaction_id_is_refused(refusal):
    assert "line 3" in refusal(column("transaction_id", "a", ""))


def test_card_numbers_become_tokens_and_tokens_stay(read, caplog):
    cards = read(column("card_id", VISA, "4111 1111 1111 1111", "5555555555554444", "c-9")).transactions.cards
    assert cards[0] == cards[1] == VISA_TOKEN
    assert cards[2].startswith("card-")
    assert cards[3] == "c-9"
    assert "card numbers" in caplog.text
    assert VISA not in caplog.text


def test_long_numeric_tokens_are_not_taken_for_card_numbers(read):
    tokens = [str(9000000000000000 + number) for number in range(20)]
    assert read(column("card_id", *tokens)).transactions.cards.tolist() == tokens


def test_card_numbers_are_never_a_feature_nor_in_a_message(read, refusal):
    assert read(column("pan", VISA)).roles.ignore == ("pan",)
    assert VISA not in refusal(column("is_fraud", VISA))
    assert VISA not in refusal(f"1,2.5,{VISA}\n2,3.5,{VISA}\n")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("time,amount,code,online\n1,1,150.0,True\n", "a.csv"),
        ("time;amount;code;online\n1;1,5;150,0;TRUE\n", "a.csv"),
        ('{"time": 1, "amount": 1, "code": 150, "online": true}', "a.jsonl"),
        ({"time": [1], "amount": [1], "code": [150.0], "online": [True]}, "a.parquet"),
    ],
)
def test_formats_agree_on_how_a_category_is_spelled(read, content, name):
    features = read(content, name, categorical=("code",)).transactions.features
    assert features.categorical.tolist() == [["150", "true"]]


def test_kinds_are_told_from_the_cells(read):
    history = read("time,amount,size,branch,country,opened\n1,1,2.5,007,NA,2020-01-31\n2,1,NA,120,DE,\n")
    assert history.transactions.features.schema == Schema(("size",), ("branch", "country"))
    assert history.transactions.features.numeric.dtype == np.float32
    assert history.transactions.features.categorical[0].tolist() == ["007", "NA"]
    assert history.roles.ignore == ("opened",)
    assert list(history.left_out) == ["opened"]


def test_stored_types_decide_the_kind(read):
    others = {"mcc": ["5411"], "shop": pa.array(["a"]).dictionary_encode(), "tags": [["a"]], "raw": [b"\xff"]}
    history = read({"time": [1], "amount": [Decimal("1.25")], "day": pa.array([1], pa.date32())} | others)
    assert history.transactions.amounts.tolist() == [1.25]
    assert history.transactions.features.schema == Schema((), ("mcc", "shop"))
    assert history.roles.ignore == ("day", "tags", "raw")


def test_nested_value_is_refused_where_the_model_needs_a_number(refusal):
    content = '{"time": 1, "amount": 1, "size": [1]}'
    assert 'column "size"' in refusal(content, "a.jsonl", schema=Schema(("size",)))


def test_stray_word_does_not_turn_numbers_into_categories(read, refusal):
    content = column("size", "1.5", "2.5", "oops", "4.5")
    assert refusal(content) == (
        'march.csv, line 4, column "size": "oops" is not a number. '
        "Fix the cell, or name the column in --categorical or --ignore."
    )
    assert read(content, categorical=("size",)).transactions.features.schema == Schema((), ("size",))


@pytest.mark.parametrize("cell", ["inf", "-1e39"])
def test_number_beyond_float32_is_refused(refusal, cell):
    assert f'"{cell}" is too large' in refusal(column("size", "1", cell))


@pytest.mark.parametrize(
    ("content", "amount"),
    [
        ("time,amount\n1,1.234\n", 1.234),
        ("time;amount;size\n1;1.234;0,5\n", 1234),
        ("time;amount;size\n1;1.234;0.5\n", 1.234),
        ('time,amount,size\n1,"1,234",0.5\n', 1234),
    ],
)
def test_rest_of_the_file_tells_thousands_from_decimals(read, content, amount):
    assert read(content).transactions.amounts.tolist() == [amount]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("time;amount\n1;1.234\n", "Name the decimal mark with --decimal"),
        ('time,amount\n1,"1,234"\n', "thousands or decimals"),
        ("time;amount\n1;1,5\n2;2,5\n3;3.5\n", '"3.5" is not a number'),
        ("time,amount\n1,$5\n2,€5\n", "another currency"),
        ("time,amount\n1,\n", "an empty cell"),
        ("time,amount\n1,\x1b[2J5\n", '"\\u001b[2J5" is not a number'),
    ],
)
def test_doubtful_amount_is_refused(refusal, content, cause):
    assert cause in refusal(content)
