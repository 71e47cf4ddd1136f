"""However a file spells a payment, the same one is read."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dubio.infra.field_mapping import FieldMapping
from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.offline.reading import read_history, read_labels

SCHEMA = Schema(("Is 3DS",), ("channel",))
MOMENT = int(datetime(2026, 12, 29, 2, 56, tzinfo=UTC).timestamp())
TIMES = [
    *(kind(MOMENT * 1000**power) for power in range(4) for kind in (int, str)),
    "2026-12-29T02:56Z",
    "2026-12-29 02:56:00+00",
    "2026-12-29 08:26:00+05:30",
    "2026-12-29T02:56:00Z[UTC]",
    "2026-12-29T03:56+01:00[Europe/Paris]",
    " 2026-12-29T03:56:00 ",
]


def lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize("times", [TIMES, *([time] for time in TIMES)], ids=str)
def test_every_spelling_of_a_time_is_one_moment(read, times):
    as_json = lines(*({"timestamp": time, "amount": 1} for time in times))
    as_csv = "timestamp,amount\n" + "".join(f"{time},1\n" for time in times)
    for text, name in ((as_json, "a.jsonl"), (as_csv, "a.csv")):
        assert set(read(text, name, time_zone="Europe/Paris").transactions.times) == {MOMENT * 1000}


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet", "frame"])
def test_padding_truths_and_numeric_currencies_are_read_alike_in_every_format(write, form):
    frame = pd.DataFrame(
        {
            "transaction_id": [" a ", "b\t", "c", "d"],
            "timestamp": "1",
            "amount": " 40.00 ",
            "currency": ["978", "eur ", "036", "36"],
            "card_id": ["k  ", " k", "k", "  "],
            "merchant_id": " m ",
            "is 3ds": ["True", " f", "N/A", "0.5"],
            "channel": ["WEB  ", "WEB", " WEB", ""],
        }
    )
    source = {
        "csv": lambda: write(frame.to_csv(index=False)),
        "jsonl": lambda: write(frame.to_json(orient="records", lines=True), "a.jsonl"),
        "parquet": lambda: write(frame.to_dict("list")),
        "frame": lambda: frame,
    }[form]()
    rows = read_history([source], schema=SCHEMA).transactions
    assert (rows.ids.tolist(), rows.cards.tolist()) == (list("abcd"), ["k", "k", "k", None])
    assert (set(rows.merchants), set(rows.amounts)) == ({"m"}, {40})
    assert rows.currencies.tolist() == ["EUR", "EUR", "AUD", "AUD"]
    np.testing.assert_array_equal(rows.features.numeric.ravel(), [1, 0, np.nan, 0.5])
    assert rows.features.categorical.ravel().tolist() == ["WEB", "WEB", "WEB", None]


def test_json_lines_may_respell_a_name_from_line_to_line_but_not_within_one(read, refusal):
    spelled = [{"Is 3DS": True}, {"is 3ds": "0"}, {"IS  3DS ": 1.5}]
    text = lines(*({"timestamp": 1, "amount": 1, "features": one} for one in spelled))
    assert read(text, "a.jsonl", SCHEMA).transactions.features.numeric.ravel().tolist() == [1, 0, 1.5]
    assert 'line 1 has more than one field named "a", "A"' in refusal('{"a": 1, "A": 2}', "a.jsonl")


def test_nested_events_are_read_by_their_fields_and_flat_rows_as_they_are(write):
    paths = ["transaction_id=after.id", "timestamp=after.at", "amount=after.total.value", "features=after"]
    event = {"after": {"id": "a", "at": 1, "total": {"value": 2.5}, "channel": "web", "is_fraud": 1}}
    flat = {"transaction_id": "b", "timestamp": 2, "amount": 3, "channel": "atm", "is_fraud": 0}
    history = read_history(
        [write(lines(event, flat), "a.jsonl")], fields=FieldMapping.of(paths, "transaction")
    )
    assert (history.transactions.amounts.tolist(), history.labels.tolist()) == ([2.5, 3], [1, 0])
    assert history.transactions.features.schema == Schema((), ("channel",))
    assert history.transactions.features.categorical.tolist() == [["web"], ["atm"]]


def test_nested_labels_are_read_by_their_fields(write):
    paths = ["label.transaction_id=case.payment", "label.timestamp=case.at", "label.is_fraud='true'"]
    file = write(lines({"case": {"payment": " a ", "at": 5}}), "a.jsonl")
    ((label, _),) = read_labels(file, Roles(), "customer", None, fields=FieldMapping.of(paths, "label"))
    assert (label.transaction_id, label.is_fraud, label.timestamp) == ("a", True, "1970-01-01T00:00:05.000Z")


def test_a_decimal_zero_is_zero(read):
    numbers = pa.array([Decimal(0), Decimal(120)], pa.decimal128(38, 10))
    columns = dict.fromkeys(["transaction_id", "time", "amount", "card_id", "code", "count"], numbers)
    history = read(columns | {"is_fraud": pa.array([0, 1], numbers.type)}, categorical=("code",))
    rows = history.transactions
    assert (
        rows.ids.tolist() == rows.cards.tolist() == rows.features.categorical.ravel().tolist() == ["0", "120"]
    )
    assert rows.amounts.tolist() == rows.features.numeric.ravel().tolist() == [0, 120]
    assert history.labels.tolist() == [0, 1]


@pytest.mark.parametrize("kind", ["uuid", "string_view"])
def test_uuids_and_string_views_are_text(read, kind):
    ids = [UUID(int=7 << 124), UUID(int=2**128 - 1)]
    cells = pa.array([one.bytes if kind == "uuid" else str(one) for one in ids], getattr(pa, kind)())
    columns = dict.fromkeys(["transaction_id", "card_id", "merchant_id", "device"], cells)
    rows = read(columns | {"time": [1, 2], "amount": [1, 2]}).transactions
    for column in (rows.ids, rows.cards, rows.merchants, rows.features.categorical.ravel()):
        assert column.tolist() == [
            "70000000-0000-0000-0000-000000000000",
            "ffffffff-ffff-ffff-ffff-ffffffffffff",
        ]


def test_int96_times_do_not_wrap_around(tmp_path):
    never = 253_402_214_400_000  # 9999-12-31
    times = {name: pa.array([at], pa.timestamp("ms")) for name, at in (("time", 5000), ("label_time", never))}
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table(times | {"amount": [1]}), file, use_deprecated_int96_timestamps=True)
    history = read_history([file])
    assert (history.transactions.times.tolist(), history.label_times.tolist()) == ([5000], [never])


def test_int96_times_of_spark_are_in_utc_whatever_the_time_zone(tmp_path):
    file = tmp_path / "a.parquet"
    table = pa.table({"time": pa.array([MOMENT * 1000], pa.timestamp("ms")), "amount": [1]})
    pq.write_table(table, file, use_deprecated_int96_timestamps=True, store_schema=False)
    paris = Roles(time_zone="Europe/Paris")
    assert read_history([file], paris).transactions.times[0] == (MOMENT - 3600) * 1000
    file.write_bytes(file.read_bytes().replace(b"parquet-cpp-arrow ", b"parquet-mr        "))
    assert read_history([file], paris).transactions.times[0] == MOMENT * 1000


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("Month+Day+Year+Time", "3,4,2026,9:05"),
        ("Day+Month+Year+Hour+Minute", "4.0,Mar,2026,9,5"),
        ("Y+M+D+h+min+s", "2026,3,4,9,5,0"),
        ("Date+Hour+Minute", "2026-03-04,9,5"),
        ("Date+Time+Offset", "2026-03-04,11:05,+02:00"),
    ],
)
def test_a_time_is_joined_from_its_parts(read, names, cells):
    history = read(f"{names.replace('+', ',')},amount\n{cells},1\n", time=names)
    assert history.transactions.times[0] == datetime(2026, 3, 4, 9, 5, tzinfo=UTC).timestamp() * 1000


def test_a_time_that_lacks_a_part_is_refused(refusal):
    text = "Year,Month,Day,amount\n2026,3,4,1\n2026,,4,1\n"
    assert 'line 3, column "Year+Month+Day": "2026-?-4"' in refusal(text, time="Year+Month+Day")


def test_a_joined_card_keeps_no_card_number(read):
    cards = read("time,amount,pan,seq\n1,1,4111111111111111,1\n2,1,,1\n", card="pan+seq").transactions.cards
    assert (cards[0][:5], cards[0][-2:], cards[1]) == ("card-", "+1", None)


def test_a_column_called_id_is_the_id_only_if_it_is_unique(read):
    assert read("id,time,amount\na,1,1\na,2,1\n").roles.id is None
