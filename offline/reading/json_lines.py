"""Reading JSON Lines, flat or shaped like the `transactions` message."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ..spelling import Spelling
from .limits import require_few_columns, require_room
from .sheet import Sheet
from .text_files import blocks
from .typed import FEATURES

# Fractions stay as written, so that they go the same way as a CSV's.
_JSON = json.JSONDecoder(parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)


def read_json_lines(path: Path, spelling: Spelling) -> Sheet:
    """Line by line, since Arrow's reader refuses a field that is 123 on one line and "123" on the next."""
    lines: list[int] = []
    tables: list[pa.Table] = []
    declared: set[str] = set()
    types: defaultdict[str, set[type]] = defaultdict(set)
    text = 0
    for first, block in blocks(path, "utf-8"):
        batch = dict(_json_records(path, enumerate(block.split("\n"), first), declared))
        names = {name: None for record in batch.values() for name in record}
        lines += batch
        require_few_columns(path, count := len(types.keys() | names))
        require_room(path, rows=len(lines), cells=len(lines) * count, text=text)
        columns = {}
        for name in names:
            values = [record.get(name) for record in batch.values()]
            types[name].update(map(type, values))
            columns[name] = pa.array(map(_json_text, values), pa.string(), size=len(values))
            text += columns[name].buffers()[-1].size
        tables.append(pa.table(columns))
    table = pa.concat_tables(tables, promote_options="default") if tables else pa.table({})
    for at, name in enumerate(table.column_names):
        if types[name] & {dict, list}:
            table = table.set_column(at, name, pa.nulls(len(table), pa.struct([])))
    return Sheet(
        source=str(path),
        format="jsonl",
        table=table,
        locate=lambda row: f"line {lines[row]}",
        quoted=frozenset(name.strip() for name in types if str in types[name]),
        declared=frozenset(map(str.strip, declared)),
        spelling=spelling,
    )


def _json_records(
    path: Path, lines: Iterable[tuple[int, str]], declared: set[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's number and fields, with those of `features` among them and added to `declared`."""
    for number, line in lines:
        if not line.strip():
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
        features = record.pop(FEATURES, None) or {}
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
