"""Whether a Parquet file is within the limits, found without unpacking it whole.

Its size says little, for it stores a repeated value once.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .limits import cell_sizes, require_few_columns, require_modest_expansion, require_room

_TEXT = "BYTE_ARRAY"
_ROWS_AT_ONCE = 8192


def require_within_limits(path: Path, file: BinaryIO) -> None:
    metadata = pq.read_metadata(file)
    require_few_columns(path, metadata.num_columns)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(metadata.num_columns)]
    encoded = sum(chunk.total_uncompressed_size for chunk in chunks)
    require_modest_expansion(path, path.stat().st_size, encoded)

    cells = sum(chunk.num_values for chunk in chunks if chunk.physical_type != "BOOLEAN")
    require_room(path, rows=metadata.num_rows, cells=cells, text=0)
    texts = {chunk.path_in_schema for chunk in chunks if chunk.physical_type == _TEXT}
    # Arrow cannot read these encodings into a dictionary, and so they are unpacked a batch at a time.
    deltas = {chunk.path_in_schema for chunk in chunks if "DELTA" in "".join(chunk.encodings)}
    reader, text = pq.ParquetFile(file, metadata=metadata, read_dictionary=texts - deltas), 0
    for group in range(metadata.num_row_groups):
        for batch in reader.iter_batches(_ROWS_AT_ONCE, [group], sorted(texts), use_threads=False):
            text += sum(_bytes(leaf) for column in batch.columns for leaf in _leaves(column))
            require_room(path, rows=metadata.num_rows, cells=cells, text=text)


def _bytes(cells: pa.Array) -> int:
    return int(pc.sum(cell_sizes(cells), min_count=0).as_py())


def _leaves(cells: pa.Array) -> Iterator[pa.Array]:
    if not pa.types.is_nested(cells.type):
        yield cells
        return
    for child in cells.flatten() if pa.types.is_struct(cells.type) else [cells.values]:
        yield from _leaves(child)
