import gzip
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from dubio.errors import InputError
from dubio.models.data.features import Schema
from dubio.offline.reading import read_history
from dubio.offline.spelling import Spelling

HEADER = "transaction_id,timestamp,amount,card_id,distance,shop,is_fraud\n"
FIRST = "007,2026-03-01T12:00:00Z,1234.5,c-1,1.125,Café,0\n"
SECOND = "008,2026-03-14T00:00:00Z,-7.25,c-2,,Fuel,1\n"
CLEAN = HEADER + FIRST + SECOND
MESSAGES = """\
{"transaction_id": "007", "timestamp": "2026-03-01T13:00:00+01:00", "amount": 1234.5, "card_id": "c-1", \
"features": {"distance": 1.125, "shop": "Café"}, "is_fraud": false}

{"transaction_id": "008", "timestamp": 1773446400, "amount": -7.25, "card_id": "c-2", \
"features": {"shop": "Fuel"}, "is_fraud": true}
"""
COLUMNS = {
    "transaction_id": ["007", "008"],
    "timestamp": [datetime(2026, 3, 1, 12, tzinfo=UTC), datetime(2026, 3, 14, tzinfo=UTC)],
    "amount": [1234.5, -7.25],
    "card_id": ["c-1", "c-2"],
    "is_fraud": [False, True],
}
FORMS = {
    "clean.csv": CLEAN,
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "decimal-commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "thousands.csv": CLEAN.replace(",", ";").replace(".", ",").replace("1234,5", "1.234,50\u00a0€"),
    "dollars.csv": CLEAN.replace("1234.5", '"$1,234.50"').replace("-7.25", "-$7.25"),
    "title.csv": '\nCard payments, "March\n,,,,,,\n\n' + CLEAN,
    "empty-rows.csv": HEADER + "\n" + FIRST + ",,,,,,\n  \n" + SECOND + "\n",
    "spaces.csv": CLEAN.replace(",", " , ").replace("amount", "AMOUNT"),
    "out-of-order.csv": HEADER + SECOND + FIRST,
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "messages.jsonl": MESSAGES,
    "flat.jsonl.gz": gzip.compress(MESSAGES.replace('"features": {', "").replace("},", ",").encode()),
    "flat.parquet": COLUMNS | {"distance": [1.125, None], "shop": ["Café", "Fuel"]},
    "nested.parquet": COLUMNS | {"features": [{"distance": 1.125, "shop": "Café"}, {"shop": "Fuel"}]},
}


def dated(first, second):
    return CLEAN.replace("2026-03-01T12:00:00Z", first).replace("2026-03-14T00:00:00Z", second)


SETTLED = {
    "windows.csv": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "windows.csv.gz": (gzip.compress(CLEAN.encode("cp1252")), {"encoding": "windows-1252"}),
    "unicode.txt": (("Payments\r\n" + CLEAN.replace(",", "\t")).encode("utf-16"), {"encoding": "utf-16"}),
    "marked.csv": ("\ufeff" + CLEAN, {"encoding": "UTF8"}),
    "day-first.csv": (dated("01/03/26 12:00", "14/03/26"), {"date_order": "dmy"}),
    "month-first.csv": (dated("3/1/26 12:00 PM", "3/14/2026"), {"date_order": "mdy"}),
    "year-first.csv": (dated("26-03-01 12:00", "26-03-14"), {"date_order": "ymd"}),
    "packed.csv": (dated("20260301120000", "20260314"), {"date_order": "ymd"}),
    "packed-apart.csv": (dated("20260301 12:00", "20260314T0000"), {"date_order": "ymd"}),
    "packed-day-first.csv": (dated("01032026 120000", "14032026"), {"date_order": "dmy"}),
    "packed-short.csv": (dated("260301 120000", "260314"), {"date_order": "ymd"}),
    "hours-only.csv": (dated("2026-03-01T12Z", "2026-03-14T00Z"), {"time_zone": "Asia/Tokyo"}),
    "local.csv": (dated("2026-03-01 07:00", "2026-03-13 20:00"), {"time_zone": "America/New_York"}),
    "half-local.csv": (dated("01.03.2026 13:00", "2026-03-14T00:00Z"), {"time_zone": "Europe/Berlin"}),
    "words.csv": (
        CLEAN.replace(",0\n", ",OK\n").replace(",1\n", ",Stolen card\n"),
        {"fraud_words": ("chargeback,stolen card",), "genuine_words": ("ok",)},
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_of_a_file_reads_the_same(read, name):
    assert_is_the_clean_history(read(FORMS[name], name))


@pytest.mark.parametrize("name", SETTLED)
def test_form_that_an_option_settles_reads_the_same(read, name):
    content, options = SETTLED[name]
    assert_is_the_clean_history(read(content, name, spelling=options))


def test_date_and_time_may_be_two_columns(read, refusal):
    content = "Payments\n" + dated("2026-03-01,12:00", "2026-03-14,00:00").replace("timestamp", "Date,Time")
    assert 'name both, as in --time "Date+Time"' in refusal(content)
    assert_is_the_clean_history(read(content, time="date+time"))


def test_packed_time_of_day_is_not_taken_for_seconds(read, refusal):
    content = dated("20260301,120000", "20260314,000000").replace("timestamp", "Date,Time")
    assert 'name both, as in --time "Date+Time"' in refusal(content)
    assert_is_the_clean_history(read(content, time="Date+Time", spelling={"date_order": "ymd"}))


def test_parsed_date_joins_its_time_and_half_of_a_pair_is_refused(read, refusal):
    columns = {"Date": pd.to_datetime(["2026-03-01"] * 2), "Time": ["12:00", "12:00"], "amount": [1, 1]}
    assert read(columns, time="Date+Time").transactions.times.tolist() == [1772366400000] * 2
    assert "row 2" in refusal(columns | {"Time": ["12:00", None]}, time="Date+Time")


def test_dataframes_own_types_are_respected():
    frame = pd.DataFrame(
        {"time": [1, 2], "amount": 1, "mcc": pd.Categorical([5411.0, None]), "tag": [1, "a"]}
    )
    assert read_history([frame]).transactions.features.categorical.tolist() == [["5411", "1"], [None, "a"]]
    with pytest.raises(InputError, match="no point in time"):
        read_history([frame.assign(time=pd.to_timedelta([1, 2], unit="D"))])


def test_dataframe_reads_the_same_whatever_its_index():
    frame = pd.DataFrame(COLUMNS | {"distance": [1.125, None], "shop": pd.Categorical(["Café", "Fuel"])})
    assert_is_the_clean_history(read_history([frame.set_axis(["a", "a"])]))


def test_decimal_mark_does_not_reach_numbers_that_have_a_type(read):
    stored = COLUMNS | {"distance": [Decimal("1.125"), None], "shop": ["Café", "Fuel"]}
    assert_is_the_clean_history(read(stored, spelling={"decimal": ","}))
    assert_is_the_clean_history(read(MESSAGES, "a.jsonl", spelling={"decimal": ","}))


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "base64"},
        {"time_zone": "../Berlin"},
        {"decimal": "comma"},
        {"date_order": "DMY"},
        {"fraud_words": ("x",), "genuine_words": ("X",)},
    ],
)
def test_option_that_means_nothing_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options)).replace("_", "-")):
        Spelling(**options)


def assert_is_the_clean_history(history):
    rows = history.transactions
    assert rows.ids.tolist() == ["007", "008"]
    assert rows.times.tolist() == [1772366400000, 1773446400000]
    assert rows.amounts.tolist() == [1234.5, -7.25]
    assert rows.cards.tolist() == ["c-1", "c-2"]
    assert rows.features.schema == Schema(("distance",), ("shop",))
    assert rows.features.numeric[:, 0] == pytest.approx([1.125, float("nan")], nan_ok=True)
    assert rows.features.categorical.tolist() == [["Café"], ["Fuel"]]
    assert history.labels.tolist() == [0, 1]


BROKEN = {
    "empty.csv": ("", "is empty"),
    "header.csv": (HEADER, "has no transactions"),
    "header-without-newline.csv": (HEADER.strip(), "has no transactions"),
    "short.csv": (CLEAN + "009,5\n", "line 4 has 2 cells, but the header on line 1 has 7"),
    "long.csv": (CLEAN.replace("Fuel", "Fuel,oil"), "line 3 has 8 cells"),
    "open-quote.csv": ('time,amount,shop\n1,2,"Fuel\n3,4,Books\n', "line 2: a quote"),
    "twice.csv": ("time,amount,Amount \n1,2,3\n", 'more than one column named "amount"'),
    "latin.csv": (
        CLEAN.encode("latin-1"),
        "is not UTF-8 text. Save it as UTF-8, or name a CSV's encoding with --encoding",
    ),
    "late-latin.csv": (
        (HEADER + SECOND * 999 + FIRST).encode("latin-1"),
        "is not UTF-8",
    ),
    "ragged-latin.csv": (
        (HEADER + SECOND * 999 + "Café\n").encode("latin-1"),
        "is not UTF-8",
    ),
    "wide.csv": (CLEAN.encode("utf-16"), "is not UTF-8"),
    "wide-without-mark.csv": ("time,amount\n1,2\n".encode("utf-16-le"), "line 3 has 1 cells"),
    "latin.jsonl": (MESSAGES.encode("latin-1"), "Save it as UTF-8"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-20], "is damaged"),
    "corrupt.parquet": (b"PAR1 and nothing", "is damaged"),
    "cut.jsonl": (MESSAGES[:-9], "line 3 is not a JSON object"),
    "nested-amount.jsonl": ('{"timestamp": 1, "amount": {"value": 5}}', 'column "amount"'),
    "book.xlsx": (b"PK", "Save it as CSV"),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", BROKEN)
def test_broken_file_is_refused_by_name_and_cause(refusal, name):
    content, cause = BROKEN[name]
    message = refusal(content, name)
    assert message.startswith(name)
    assert cause in message


def test_missing_file_and_folder_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_history([tmp_path / "absent.csv"])
    with pytest.raises(InputError, match="is a folder"):
        read_history([tmp_path])


def test_error_counts_lines_as_an_editor_does(refusal):
    assert refusal('Payments\ntime,amount,shop\n\n1,2,"two\nlines"\n,,\n3,12.50 EUR,Fuel\n') == (
        'march.csv, line 7, column "amount": "12.50 EUR" is not a number. '
        "Fix the cell, or name another column with --amount."
    )


def test_files_are_merged_by_time_and_rows_keep_their_places(write):
    first = write("time,amount\n20,1\n10,2\n")
    second = write({"Amount": [3, 4], "TIME": [10, 5]})
    history = read_history([first, second])
    assert history.transactions.amounts.tolist() == [4, 2, 3, 1]
    assert history.places.tolist() == [3, 1, 2, 0]
    assert history.transactions.ids.tolist() == ["5000-0", "10000-0", "10000-1", "20000-0"]


def test_files_whose_columns_differ_are_refused(write):
    paths = [write("time,amount,shop\n1,1,a\n"), write("time,amount\n2,2\n", "april.csv")]
    with pytest.raises(InputError, match=r'april.csv lacks "shop", unlike march.csv'):
        read_history(paths)


def test_control_characters_in_a_repeated_id_are_shown_escaped(write):
    with pytest.raises(InputError, match=r'"a\\u001bb" is already the id'):
        read_history([write("transaction_id,time,amount\na\x1bb,1,1\na\x1bb,2,2\n")])


def test_same_file_twice_is_refused_for_its_repeated_ids(write):
    with pytest.raises(InputError, match=r'"007" is already the id at march.csv, line 2'):
        read_history([write(CLEAN), Path("march.csv")])
