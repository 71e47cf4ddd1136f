"""From a path to a sheet, whatever the file's format."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from ...errors import InputError
from ..spelling import PLAIN, Spelling
from .delimited import open_text, read_delimited
from .json_lines import read_json_lines
from .sheet import Sheet
from .typed import read_parquet


def load(path: Path, has_role: Callable[[str], bool], spelling: Spelling) -> Sheet:
    """One file. `has_role` knows the column names by which a CSV's header is found."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the files in it, as in {path / '*.csv'}.")
    if suffix in {".xls", ".xlsx", ".ods", ".zip"}:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, Parquet or JSON Lines.")
    is_json = suffix in {".jsonl", ".ndjson", ".json"}
    try:
        if suffix in {".parquet", ".pq"}:
            return read_parquet(path, spelling)
        return read_json_lines(path, spelling) if is_json else read_delimited(path, has_role, spelling)
    except UnicodeError:
        if is_json:
            raise InputError(f"{_undecodable(path, PLAIN)} Save it as UTF-8, as JSON must be.") from None
        raise InputError(
            f"{_undecodable(path, spelling)} Name its encoding with --encoding: "
            "from a Western Windows, it is usually cp1252 or utf-16."
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException):
        # The libraries' own words are left out, for they quote rows, card numbers and all.
        raise InputError(f"{path} is damaged, or is not what its name says. Export it again.") from None


def _undecodable(path: Path, spelling: Spelling) -> str:
    """Where the first bad byte is, as an editor counts."""
    place = ""
    with suppress(UnicodeError), open_text(path, spelling.encoding, errors="replace") as lines:
        found = ((number, line.find("\ufffd") + 1) for number, line in enumerate(lines, 1))
        place = next((f", line {number}, column {column}" for number, column in found if column), "")
    return f"{path}{place} is not {spelling.encoding.upper()} text."
