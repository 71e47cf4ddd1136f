"""Files past the limits are refused by their cause, in a process that could not hold them."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dubio.errors import InputError
from dubio.models.data.roles import Roles
from dubio.offline.reading import limits, read_labels
from tests.forks import Forked

MIB = 2**20
HEADER = b"time,amount,note\n"
CAPPED = """
import resource, sys, psutil, dubio.offline.period
from dubio.cli.app import main
cap = psutil.Process().memory_info().vms + 2**31
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
sys.exit(main(["inspect", sys.argv[1]]))
"""


def gzipped(start, piece, mebibytes=4096):
    return gzip.compress(start) + gzip.compress(piece * (MIB // len(piece))) * mebibytes


def parquet(columns, groups=1, **options):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, compression="zstd", store_schema=False, **options) as writer:
        for _ in range(groups):
            writer.write_table(table)
    return sink.getvalue().to_pybytes()


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])


def wide(columns):
    return {"time": 1, "amount": 2} | {
        f"a_feature_with_a_long_name_number_{at}": 3 for at in range(columns - 2)
    }


def as_csv(*records):
    lines = [records[0], *(record.values() for record in records)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def as_jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def as_parquet(*records):
    return parquet(pa.Table.from_pylist(records))


def noted(*notes):
    return [{"time": 1, "amount": 2, "note": note} for note in notes]


LINE, COLUMNS, MEMORY = "has more than 1,048,576 characters", "more than 4,096 columns", "GiB of memory"
EXPANDS = "unpacks to more than 250 times"
TOO_LARGE = {
    "line.csv.gz": (lambda: gzipped(HEADER, b"a"), f"line 2 {LINE}"),
    "line.jsonl.gz": (lambda: gzipped(b"", b"["), f"line 1 {LINE}"),
    "latin-line.csv.gz": (lambda: gzipped(HEADER, b"\xe9"), "is not UTF-8"),
    "rows.csv.gz": (lambda: gzipped(HEADER, b"1,2,Fuel and food\n"), EXPANDS),
    "blank.jsonl.gz": (lambda: gzipped(b"", b" " * 99 + b"\n"), EXPANDS),
    "wide.csv": (lambda: as_csv(*[wide(10_000)] * 5), COLUMNS),
    "wide.jsonl": (lambda: as_jsonl(*({f"field {at}": 1} for at in range(10_000))), COLUMNS),
    "wide.parquet": (lambda: parquet({"features": [wide(10_000)] * 5}), COLUMNS),
    "cell.csv": (lambda: HEADER + b'1,2,"' + b"a" * 50 * MIB + b'"\n', f"line 2 {LINE}"),
    "cell.parquet": (lambda: as_parquet(*noted("a" * 50 * MIB)), EXPANDS),
    "rows.parquet": (lambda: parquet({"amount": np.ones(MIB, np.int8)}, groups=100), MEMORY),
    "text.parquet": (lambda: parquet({"note": repeated("a" * 100_000, MIB)}), MEMORY),
    "nested.parquet": (
        lambda: parquet({"features": pa.StructArray.from_arrays([repeated("a" * 100_000, MIB)], ["note"])}),
        MEMORY,
    ),
    "archive.csv.zip": (lambda: b"PK", "Unpack it first"),
    "archive.tar.gz": (lambda: gzipped(b"", b"\0"), "Unpack it first"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux holds a process to its cap.")
@pytest.mark.parametrize("name", TOO_LARGE)
def test_file_past_a_limit_is_refused_under_a_memory_cap(tmp_path, name):
    content, cause = TOO_LARGE[name]
    (file := tmp_path / name).write_bytes(content())
    with Forked([sys.executable, "-c", CAPPED, str(file)], stderr=subprocess.PIPE) as process:
        try:
            _, said = process.communicate(120)
        finally:
            process.kill()
            file.unlink()
    assert process.returncode == 2, said
    assert said.startswith(f"dubio: {file}")
    assert cause in said


@pytest.mark.parametrize(
    ("name", "form", "place"),
    [("a.csv", as_csv, "line 3"), ("a.jsonl", as_jsonl, "line 2"), ("a.parquet", as_parquet, "row 2")],
)
def test_largest_cell_is_read_and_one_byte_more_is_refused(read, refusal, name, form, place):
    largest = "a" * 131_072
    history = read(form(*noted("b", largest)), name)
    assert len(history.transactions) == 2
    for cell in (largest + "a", largest[1:] + "é"):
        message = refusal(form(*noted("b", cell)), name)
        assert message.startswith(f"{name}, {place}")
        assert "a cell has more than 131,072 bytes" in message


def test_large_cell_of_many_lines_is_not_only_called_an_open_quote(refusal):
    content = HEADER + b'1,2,"' + b"some words\n" * 20_000 + b'"\n'
    assert 'line 2: a quote (") is not closed within 131,072 bytes, the most of a cell' in refusal(content)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_longest_line_is_read_wherever_it_lies_and_one_character_more_is_refused(read, refusal, end):
    short = '{"time": 1, "amount": 2}'
    lines = [*[short] * 50_000, short.ljust(MIB), short]
    assert len(read(end.join(lines), "a.jsonl").transactions) == 50_002
    lines[50_000] += " "
    assert f"line 50001 {LINE}" in refusal(end.join(lines), "a.jsonl")


def test_most_columns_are_read_and_one_more_is_refused(read, refusal):
    most = wide(4096)
    assert read(as_csv(most), ignore=tuple(most)[2:-1]).transactions.features.numeric.tolist() == [[3]]
    assert COLUMNS in refusal(as_csv(wide(4097)))


def test_label_files_have_the_same_limits(write):
    with pytest.raises(InputError, match=LINE):
        read_labels(write(b"transaction_id\n" + b"1" * 2 * MIB), Roles(), "chargeback", 0)


def test_a_containers_memory_limit_counts(refusal, write, monkeypatch):
    monkeypatch.setattr(limits, "_CONTAINER_LIMITS", [write("max\n", "none"), write("100000\n", "some")])
    assert MEMORY in refusal(as_csv(*noted(*"a" * 1000)))


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY", "PLAIN"])
def test_parquet_text_of_any_encoding_or_nesting_is_measured_and_read(read, encoding):
    tags = pa.array([[("a", "b")], None], pa.map_(pa.string(), pa.string()))
    columns = {"time": [1, 2], "amount": [1, 2], "shop": ["Fuel", None], "tags": tags, "items": [["x"], []]}
    content = parquet(columns, groups=2, use_dictionary=False, column_encoding={"shop": encoding})
    shops = read(content, "a.parquet").transactions.features.categorical
    assert shops.tolist() == [["Fuel"], ["Fuel"], [None], [None]]
