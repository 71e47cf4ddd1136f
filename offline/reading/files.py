"""From a path to a sheet, whatever the file's format."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import InputError
from .delimited import open_text, read_delimited
from .sheet import Sheet

_FEATURES = "features"
_LINES_AT_ONCE = 10_000
# Fractions stay as written, so that they go the same way as a CSV's.
_JSON = json.JSONDecoder(parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)


def load(path: Path, has_role: Callable[[str], bool]) -> Sheet:
    """One file. `has_role` knows the column names by which a CSV's header is found."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if suffix in {".xls", ".xlsx", ".ods", ".zip"}:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, Parquet or JSON Lines.")
    try:
        if suffix in {".parquet", ".pq"}:
            return _read_parquet(path)
        if suffix in {".jsonl", ".ndjson", ".json"}:
            return _read_json_lines(path)
        return read_delimited(path, has_role)
    except UnicodeError:
        raise InputError(f"{path}{_undecodable_line(path)} is not UTF-8 text. Save it as UTF-8.") from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException):
        # The libraries' own words are left out, for they quote rows, card numbers and all.
        raise InputError(f"{path} is damaged, or is not what its name says. Export it again.") from None


def _undecodable_line(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                line.decode()
            except UnicodeDecodeError:
                return f", line {number}"
    return ""


def _read_parquet(path: Path) -> Sheet:
    with path.open("rb") as file:
        table = pq.ParquetFile(file).read()
    declared: list[str] = []
    at = table.schema.get_field_index(_FEATURES)
    if at >= 0 and pa.types.is_struct(table.field(at).type):
        declared = [field.name for field in table.field(at).type]
        features, table = table.column(at).flatten(), table.remove_column(at)
        table = pa.table(table.columns + features, names=table.column_names + declared)
    texts = (pa.string(), pa.large_string())
    quoted = [
        field.name for field in table.schema if field.type in texts or pa.types.is_dictionary(field.type)
    ]
    return Sheet(
        path=path,
        format="parquet",
        table=table,
        locate=lambda row: f"row {row + 1}",
        quoted=frozenset(map(str.strip, quoted)),
        declared=frozenset(map(str.strip, declared)),
    )


def _read_json_lines(path: Path) -> Sheet:
    """Line by line, since Arrow's reader refuses a field that is 123 on one line and "123" on the next."""
    lines: list[int] = []
    tables: list[pa.Table] = []
    declared: set[str] = set()
    types: defaultdict[str, set[type]] = defaultdict(set)
    records = _json_records(path, declared)
    while batch := dict(islice(records, _LINES_AT_ONCE)):
        lines += batch
        columns = {}
        for name in {name: None for record in batch.values() for name in record}:
            values = [record.get(name) for record in batch.values()]
            types[name].update(map(type, values))
            columns[name] = pa.array(map(_json_text, values), pa.string(), size=len(values))
        tables.append(pa.table(columns))
    table = pa.concat_tables(tables, promote_options="default") if tables else pa.table({})
    for at, name in enumerate(table.column_names):
        if types[name] & {dict, list}:
            table = table.set_column(at, name, pa.nulls(len(table), pa.struct([])))
    return Sheet(
        path=path,
        format="jsonl",
        table=table,
        locate=lambda row: f"line {lines[row]}",
        quoted=frozenset(name.strip() for name in types if str in types[name]),
        declared=frozenset(map(str.strip, declared)),
    )


def _json_records(path: Path, declared: set[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and fields, with those of `features` among them and added to `declared`."""
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if line.isspace():
                continue
            try:
                record = _JSON.decode(line)
            except (ValueError, RecursionError):
                record = None
            if not isinstance(record, dict) or not record:
                raise InputError(
                    f"{path}, line {number} is not a JSON object with fields. "
                    "Write one whole transaction on each line."
                )
            features = record.pop(_FEATURES, None) or {}
            if not isinstance(features, dict) or features.keys() & record.keys():
                raise InputError(
                    f'{path}, line {number}: "features" is not an object, or repeats a field beside it. '
                    "Give each feature a name of its own."
                )
            declared.update(features)
            yield number, record | features


def _json_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return str(value).lower()
