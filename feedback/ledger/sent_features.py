"""Reading the features that were sent with the ledger's payments, as any model wants them.

A feature lies in a column of its own if the model that scored the row read it, and else in `kept`. One that
came with a later backfill lies in the same way in the table of supplements.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import clock
from ...arrays import FLOAT32_MAX, Floats, Ints
from ...models.data.normalisation import category, fold
from ...stream.codecs.scored import DATE_IN_ZONE, FEATURE, FILLED_WITH, KEPT, SUPPLEMENT
from ...stream.codecs.values import date_in, number_in
from ...stream.dead_letters.letter import Refusal
from .storage.parts import File, take
from .table import ALL, Table

_AT_ONCE = 8192
"""Rows whose `kept` features are Python objects at one time."""

_folded = lru_cache(4096)(fold)
_object_in = msgspec.json.Decoder(dict[str, Any]).decode


def is_feature(column: pa.Field) -> bool:
    return bool(column.name.startswith(FEATURE))


def without_supplements(rows: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The payments among `scored` rows, and the supplements with the columns that they fill."""
    if SUPPLEMENT not in rows.column_names:
        return rows, rows[:0]
    filled = ["transaction_id", "timestamp", KEPT, *(one.name for one in rows.schema if is_feature(one))]
    marks, rows = rows[SUPPLEMENT], rows.drop_columns(SUPPLEMENT)
    if not pc.any(marks).as_py():
        return rows, rows[:0].select(filled)
    return rows.filter(pc.invert(marks)), rows.select(filled).filter(marks)


def read_rows(file: File, rows: Ints, columns: pa.Schema) -> pa.Table:
    """With those of the `columns` that their file has, and with all features among them."""
    stored = file.schema
    there = set(stored) & set(columns)
    own = [column.name for column in there]
    if not (others := [column for column in columns if is_feature(column) and column not in there]):
        return take(file, own, rows)

    spellings = {_folded(_name(column)): column.name for column in stored if is_feature(column)}
    sources = {one.name: spellings[key] for one in others if (key := _folded(_name(one))) in spellings}
    needed = {*own, *sources.values(), "timestamp", KEPT, "currency", "original_currency"}
    table = take(file, [name for name in stored.names if name in needed], rows)
    found = {name: table[name] for name in own}
    for column in others:
        if column.name in sources:
            found[column.name] = _converted(table[sources[column.name]], column, table["timestamp"])
        elif FILLED_WITH in (column.metadata or {}):
            paid_in = [table[n] for n in ("original_currency", "currency") if n in table.column_names]
            usual = pa.repeat(column.metadata[FILLED_WITH].decode(), len(table))
            found[column.name] = pc.coalesce(*paid_in, usual)
    return pa.table(found | _from_kept(table, [one for one in others if one.name not in found]))


def supplemented(table: pa.Table, supplements: Table) -> pa.Table:
    """With the gaps in its features filled by later backfills. What was sent first stands."""
    times = table["timestamp"].cast(pa.int64()).to_numpy()
    ids = payment_keys(table)
    for part in supplements.parts(times.min(initial=clock.LATEST), times.max(initial=0)):
        if not (gaps := [one for one in table.schema if is_feature(one) and table[one.name].null_count]):
            break
        found = supplements.within(part, ALL)
        keys = payment_keys(take(found.file, ["transaction_id", "timestamp"], found.rows))
        if not (rows := pc.is_in(keys, ids.combine_chunks()).to_numpy()).any():
            continue
        more, keys = read_rows(found.file, found.rows[rows], pa.schema(gaps)), keys.filter(rows)
        for column in gaps:
            if (stated := more[column.name].is_valid()).to_numpy().any():
                places = pc.index_in(ids, keys.filter(stated).combine_chunks())
                filled = pc.coalesce(table[column.name], more[column.name].filter(stated).take(places))
                table = table.set_column(table.column_names.index(column.name), column, filled)
    return table


def kept_objects(kept: pa.ChunkedArray) -> list[dict[str, Any]]:
    return [_object_in(text) if text else {} for text in kept.to_pylist()]


def payment_keys(rows: pa.Table) -> pa.ChunkedArray:
    """With the time, for two histories may both number their rows from 1."""
    times = rows["timestamp"].cast(pa.int64()).cast(pa.string())
    return pc.binary_join_element_wise(times, pc.utf8_trim_whitespace(rows["transaction_id"]), " ")


def _name(column: pa.Field) -> str:
    return str(column.name.removeprefix(FEATURE))


def _from_kept(table: pa.Table, columns: Sequence[pa.Field]) -> dict[str, pa.ChunkedArray]:
    if not columns or KEPT not in table.column_names or table[KEPT].null_count == len(table):
        return {one.name: pa.chunked_array([pa.nulls(len(table), one.type)]) for one in columns}
    chunks: dict[str, list[pa.Array]] = {column.name: [] for column in columns}
    for start in range(0, len(table), _AT_ONCE):
        some = table.slice(start, _AT_ONCE)
        objects = [
            dict(zip(map(_folded, one), one.values(), strict=True)) for one in kept_objects(some[KEPT])
        ]
        for column in columns:
            key = _folded(_name(column))
            chunks[column.name].append(_decoded([one.get(key) for one in objects], column, some["timestamp"]))
    return {one.name: pa.chunked_array(chunks[one.name], one.type) for one in columns}


def _converted(stored: pa.ChunkedArray, column: pa.Field, timestamps: pa.ChunkedArray) -> Any:
    """A column that another model read, under another spelling or as the other kind."""
    if stored.type == column.type:
        return stored
    if stored.type != pa.string():  # by way of text, a float32 becomes 0.1 and not 0.10000000149011612
        stored = stored.cast(pa.string()).cast(pa.float64())
    return _decoded(stored.to_pylist(), column, timestamps)


def _decoded(values: Sequence[Any], column: pa.Field, timestamps: pa.ChunkedArray) -> pa.Array:
    """As the scorer would read them. A value that it would refuse is missing."""
    if column.type == pa.string():
        return pa.array(map(category, values), pa.string())
    zone = (column.metadata or {}).get(DATE_IN_ZONE)
    read = _date_reader(ZoneInfo(zone.decode())) if zone else _number
    numbers: Floats = np.array(list(map(read, values)), np.float64)
    if zone:
        numbers = clock.ages(timestamps.cast(pa.int64()).to_numpy(), numbers)
    return pa.array(numbers.astype(np.float32), from_pandas=True).cast(column.type)


def _number(value: str | float | None) -> float | None:
    if isinstance(value, str):
        value = number_in(value, may_be_truth=True)
    return None if value is None or isinstance(value, str) or abs(value) > FLOAT32_MAX else value


def _date_reader(zone: ZoneInfo) -> Callable[[str | float | None], float | None]:
    def read(value: str | float | None) -> float | None:
        with suppress(Refusal):
            return None if isinstance(value, bool) else date_in(value, "", zone)
        return None

    return read
