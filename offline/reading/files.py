"""Loading a file as a `Sheet`, whatever its format."""

import gzip
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..spelling import Spelling, codec
from .delimited import read_delimited
from .json_lines import Reshape, read_json_lines
from .limits import LARGEST_CELL, LESS, cell_sizes, large_cell
from .sheet import Sheet, quoted
from .text_files import is_gzipped
from .typed import read_parquet


def load(
    path: Path, has_role: Callable[[str], bool], spelling: Spelling, reshape: Reshape | None = None
) -> Sheet:
    """One file. `has_role` knows the column names by which a CSV's header is found."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if suffix in {".zip", ".7z", ".rar", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".lz4"}:
        raise InputError(f"{path}: {suffix} files are not read. Unpack it first; only gzip is read as it is.")
    if suffix in {".xls", ".xlsx", ".ods"}:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, Parquet or JSON Lines.")
    is_json = suffix in {".jsonl", ".ndjson", ".json"}
    try:
        if suffix in {".parquet", ".pq"}:
            sheet = read_parquet(path, spelling)
        elif is_json:
            sheet = read_json_lines(path, spelling, reshape)
        else:
            _require_no_other_format(path, spelling)
            sheet = read_delimited(path, has_role, spelling)
        _require_small_cells(sheet)
    except MemoryError:
        raise InputError(f"{path} does not fit in the memory that this process may have. {LESS}") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not {'UTF-8' if is_json else spelling.encoding.upper()} text. Save it as UTF-8, or "
            "name a CSV's encoding with --encoding: from a Western Windows, it is usually cp1252 or utf-16."
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException):
        # The libraries' own words are left out, for they quote rows, card numbers and all.
        raise InputError(f"{path} is damaged, or is not what its name says. Export it again.") from None
    return sheet


def _require_no_other_format(path: Path, spelling: Spelling) -> None:
    """A file's name says what it is, and one that is misnamed would fail as a CSV for some other reason."""
    with (gzip.open if is_gzipped(path) else open)(path, "rb") as file:
        start = file.read(1024)
    if start.startswith(b"PAR1\x15"):
        raise InputError(f"{path} holds Parquet, and its name says CSV. Name it .parquet.")
    if re.match(r'\s*(\[\s*)?\{\s*"[^"]*"\s*:', start.decode(codec(spelling.encoding), "replace")):
        raise InputError(
            f"{path} holds JSON, and its name says CSV. Name it .jsonl, with one object on each line."
        )


def _require_small_cells(sheet: Sheet) -> None:
    for name, column in zip(sheet.names, sheet.table.columns, strict=True):
        sizes = pa.chunked_array([cell_sizes(chunk).cast(pa.int64()) for chunk in column.chunks], pa.int64())
        if (row := pc.index(pc.greater(sizes, LARGEST_CELL), True).as_py()) >= 0:
            raise large_cell(f"{sheet.source}, {sheet.locate(row)}, column {quoted(name)}")
