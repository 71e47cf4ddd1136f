"""Reading JSON Lines, flat, shaped like the `transactions` message, or as `--field` says."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...errors import InputError
from ...infra.field_mapping import FEATURES, LABEL_FIELDS, FieldMapping, value_at
from ...models.data.normalisation import fold
from ..spelling import Spelling
from .limits import require_few_columns, require_room
from .sheet import Sheet, listed
from .text_files import blocks

# Fractions stay as written, so that they go the same way as a CSV's.
_JSON = json.JSONDecoder(parse_float=str, parse_constant=lambda word: None if word == "NaN" else word)

Record = dict[str, Any]
Reshape = Callable[[Record], Record]


def mapped_transaction(fields: FieldMapping, is_label: Callable[[str], bool], record: Record) -> Record:
    """An event in the shape that `--field` gives, as a message with its label columns; any other as it is."""
    paths = [*fields.paths.values(), *fields.features.values()]
    if all(value_at(record, path) is None for path in paths):
        return record if paths else record | dict(fields.constants)
    message = fields.transaction(record)
    if not {"timestamp", "amount"} <= message.keys():
        return record
    beside_id = value_at(record, fields.path("transaction_id")[:-1])
    holders = (record, beside_id) if isinstance(beside_id, dict) else (record,)
    labels = {name: value for holder in holders for name, value in holder.items() if is_label(name)}
    features = {name: value for name, value in message[FEATURES].items() if name not in labels}
    return message | labels | {FEATURES: features}


def mapped_label(fields: FieldMapping, record: Record) -> Record:
    """Likewise for a label."""
    if fields.value(record, "transaction_id") is None:
        return record
    found = {name: fields.value(record, name) for name in LABEL_FIELDS}
    if "timestamp" in fields.paths:
        found["label_time"] = found.pop("timestamp")
    return record | {name: it for name, it in found.items() if it is not None or name in fields.paths}


def read_json_lines(path: Path, spelling: Spelling, reshape: Reshape | None = None) -> Sheet:
    """Line by line, since Arrow's reader refuses a field that is 123 on one line and "123" on the next."""
    lines: list[int] = []
    tables: list[pa.Table] = []
    declared: set[str] = set()
    types: defaultdict[str, set[type]] = defaultdict(set)
    spellings: dict[str, str] = {}
    text = 0
    for first, block in blocks(path, "utf-8"):
        batch = dict(_json_records(path, enumerate(block.split("\n"), first), declared, reshape))
        written = {name: None for record in batch.values() for name in record}
        usual = {name: spellings.setdefault(fold(name), name) for name in written}
        if any(name != first_seen for name, first_seen in usual.items()):
            batch = {
                line: _respelled(record, usual, f"{path}, line {line}") for line, record in batch.items()
            }
        names = dict.fromkeys(usual.values())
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
    path: Path, lines: Iterable[tuple[int, str]], declared: set[str], reshape: Reshape | None
) -> Iterator[tuple[int, Record]]:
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
        record = reshape(record) if reshape else record
        features = record.pop(FEATURES, None) or {}
        if not isinstance(features, dict) or features.keys() & record.keys():
            raise InputError(
                f'{path}, line {number}: "features" is not an object, or repeats a field beside it. '
                "Give each feature a name of its own."
            )
        declared.update(features)
        yield number, record | features


def _respelled(record: Record, usual: dict[str, str], place: str) -> Record:
    """With each name as the file first spelled it."""
    respelled = {usual[name]: value for name, value in record.items()}
    if len(respelled) < len(record):
        names = [usual[name] for name in record]
        twice = [name for name in record if names.count(usual[name]) > 1]
        raise InputError(f"{place} has more than one field named {listed(twice)}. Rename one.")
    return respelled


def _json_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return str(value).lower()
