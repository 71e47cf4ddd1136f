"""A Delta table's Parquet files, in a folder or on S3.

Dubio's columns come and go with its models, and one name may be text under one model and a number under the
next. A Delta table has one type for a name, in whatever letter case. So a column that would clash is stored
as `NAME~2`, and its file says what Dubio calls it.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ....arrays import Ints
from ....errors import InputError, OutageError
from ....files import Location
from ....infra.objects import S3Path
from ....stream.batches import TIME
from .parts import Shape

SMALL = 2**17
"""Bytes. Such a file is fetched whole."""

_RENAMED = b"dubio.renamed"
_STORED_TIME = pa.timestamp("us", "UTC")
_DISTINCT = {"transaction_id", "entry", "key", "draw", "timestamp"}


def storable(schema: pa.Schema) -> pa.Schema:
    """In the types that Delta Lake has."""

    def stored(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_timestamp(kind):
            return _STORED_TIME
        if pa.types.is_list(kind):
            return pa.list_(stored(kind.value_type))
        if pa.types.is_unsigned_integer(kind):
            return pa.int64()
        return pa.string() if pa.types.is_null(kind) or pa.types.is_large_string(kind) else kind

    return pa.schema((one.name, stored(one.type)) for one in schema)


def stored_names(schema: pa.Schema, table: pa.Schema) -> list[str]:
    """For each of these columns, the name under which it fits into the table.

    >>> stored_names(pa.schema({"x": "int64", "Y": "int64"}), pa.schema({"x": "string", "y": "int64"}))
    ['x~2', 'Y~2']
    """
    taken, names = {one.name.lower(): (one.name, one.type) for one in table}, list[str]()
    for column in schema:
        for number in count(1):
            name = column.name if number == 1 else f"{column.name}~{number}"
            own = name, column.type
            if taken.setdefault(name.lower(), own) == own and name not in names:
                names.append(name)
                break
    return names


def encoded(rows: pa.Table, names: Sequence[str], shape: Shape) -> bytes:
    renamed = {new: old for old, new in zip(rows.column_names, names, strict=True) if new != old}
    rows = rows.rename_columns(list(names)).replace_schema_metadata()
    content = pa.BufferOutputStream()
    with pq.ParquetWriter(
        content,
        rows.schema,
        compression="zstd",
        use_dictionary=[name for name in names if name not in _DISTINCT],
        write_statistics=[shape.order, "timestamp"],
        column_encoding=dict.fromkeys({"entry", "key"} & set(names), "DELTA_BINARY_PACKED"),
        store_schema=False,
    ) as writer:
        writer.write_table(rows, shape.row_group)
        writer.add_key_value_metadata({_RENAMED: msgspec.json.encode(renamed)})
    return bytes(content.getvalue())


class Footer(NamedTuple):
    """What is worth remembering of a file between two reads."""

    metadata: pq.FileMetaData
    schema: pa.Schema
    stored_as: Mapping[str, str]
    starts: Ints
    lows: Ints
    highs: Ints
    content: bytes | None

    @classmethod
    def of(cls, file: Location, size: int, order: str) -> "Footer":
        with _explained(file):
            content = file.read_bytes() if size <= SMALL else None
            with pq.ParquetFile(_source(file, size, content)) as opened:
                metadata, stored = opened.metadata, opened.schema_arrow
                place = opened.reader.column_paths.index([order])
        renamed = msgspec.json.decode((metadata.metadata or {}).get(_RENAMED, b"{}"))
        schema = pa.schema(
            (renamed.get(one.name, one.name), TIME if one.type == _STORED_TIME else one.type)
            for one in stored
        )
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        spans = [group.column(place).statistics for group in groups]
        lows, highs = np.array([(span.min_raw, span.max_raw) for span in spans], np.int64).T
        starts = np.cumsum([0, *(group.num_rows for group in groups)])
        stored_as = dict(zip(schema.names, stored.names, strict=True))
        return cls(metadata, schema, stored_as, starts, lows, highs, content)


class ParquetFile:
    """A `File`, for one thread."""

    def __init__(self, file: Location, size: int, footer: Footer) -> None:
        self._file, self._size, self._footer = file, size, footer
        self.schema, self.starts, self.lows, self.highs = footer.schema, *footer[3:6]

    def read(self, names: Sequence[str], groups: Sequence[int]) -> pa.Table:
        stored = [self._footer.stored_as[name] for name in names]
        with _explained(self._file):
            rows = self._opened.read_row_groups(list(groups), stored, use_threads=False)
        columns = [rows[name] for name in stored]
        columns = [one.cast(TIME) if one.type == _STORED_TIME else one for one in columns]
        return pa.Table.from_arrays(columns, list(names))

    @cached_property
    def _opened(self) -> pq.ParquetFile:
        source = _source(self._file, self._size, self._footer.content)
        return pq.ParquetFile(source, metadata=self._footer.metadata, pre_buffer=isinstance(source, _Ranges))


class _Ranges(io.RawIOBase):
    """An object on S3 as a file, of which only what is read is fetched."""

    def __init__(self, file: S3Path, size: int) -> None:
        self._file, self._size, self._place = file, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        self._place = offset + (0, self._place, self._size)[whence]
        return self._place

    def read(self, size: int = -1, /) -> bytes:
        start, self._place = self._place, self._size if size < 0 else min(self._place + size, self._size)
        return self._file.read_range(start, self._place) if start < self._place else b""


def _source(file: Location, size: int, content: bytes | None) -> "pa.BufferReader | _Ranges | Path":
    if content is not None:
        return pa.BufferReader(content)
    return _Ranges(file, size) if isinstance(file, S3Path) else Path(str(file))


@contextmanager
def _explained(file: Location) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise OutageError(
            f"{file} is gone, as after an erasure or in a very long query. Try again. If it is still missed, "
            "restore the ledger from a copy."
        ) from None
    except (pa.ArrowInvalid, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(f"{file} is damaged. Restore it from a copy.") from error
