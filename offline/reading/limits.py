"""Size limits on input files. Each reader checks them before it takes the memory or the time."""

import os
import resource
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError

MOST_COLUMNS = 4096
LONGEST_LINE = 2**20
"""In characters, without the line's end."""
LARGEST_CELL = 2**17
"""In bytes. It is also as many characters as the `csv` module takes."""
MOST_EXPANSION = 250
"""The highest compression ratio. Payments shrink some 10 times, and one repeated byte 1,000 times."""

_HARMLESS = 2**24
"""Bytes that any file may unpack to."""
_ROW = 150
_CELL = 4
"""The fewest bytes that a row of a history takes, and a cell besides its text."""
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")

LESS = "Export a shorter period or fewer columns, or use a machine with more memory."


def require_few_columns(path: Path, count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{path} has more than {MOST_COLUMNS:,} columns, the most that a file may have. "
            "Export fewer, with one transaction in each row."
        )


def require_modest_expansion(path: Path, packed: int, unpacked: int) -> None:
    if unpacked > max(_HARMLESS, MOST_EXPANSION * packed):
        raise InputError(
            f"{path} unpacks to more than {MOST_EXPANSION} times its size, the most that a file may. "
            "If it does hold payments, export it without compression."
        )


def require_room(path: Path, *, rows: int, cells: int, text: int) -> None:
    """Refuse what cannot fit. The estimate is low, so that nothing is refused that could be read."""
    if (needed := _ROW * rows + _CELL * cells + text) > (allowed := memory_limit()):
        raise InputError(
            f"{path} needs at least {needed / 2**30:,.1f} GiB of memory, "
            f"and this process may have {allowed / 2**30:,.1f} GiB. {LESS}"
        )


def large_cell(place: str) -> InputError:
    return InputError(
        f"{place}: a cell has more than {LARGEST_CELL:,} bytes, the most that one may have. "
        "Shorten it, or export the file without its column."
    )


def cell_sizes(cells: pa.Array) -> pa.Array:
    """Each cell's bytes; null where it holds no text."""
    if isinstance(cells, pa.ExtensionArray):
        return cell_sizes(cells.storage)
    if cells.type in (pa.string_view(), pa.binary_view()):
        return cell_sizes(cells.cast(pa.large_binary()))
    if pa.types.is_dictionary(cells.type):
        return cell_sizes(cells.dictionary).take(cells.indices)
    of_text = cells.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return pc.binary_length(cells) if of_text else pa.nulls(len(cells), pa.int32())


def memory_limit() -> int:
    """In bytes: the machine's memory, unless the container or the process has a lower limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limits += (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(Path(file).read_text()))
    return min(limit for limit in limits if limit > 0)
