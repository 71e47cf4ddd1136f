"""Reading files that hold secrets. An error names the file, and never quotes it."""

import codecs
from functools import cache
from pathlib import Path

from ..errors import InputError


def read_text(file: Path, flag: str) -> str:
    """Read anew each time, so that a rotated secret is taken up. A pipe can be read only once."""
    try:
        file = file.expanduser()
        content = file.read_bytes() if file.is_file() else _read_once(file)
        is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_wide else "utf-8-sig").replace("\r\n", "\n")
    except OSError as error:
        raise InputError(f"{flag} {file} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{flag} {file} is not text. Save it as UTF-8.") from None


def read_password(file: Path, flag: str) -> str:
    """The file's one line, spaces included."""
    password = read_text(file, flag).rstrip("\n")
    if not password or "\n" in password or "\0" in password:
        raise InputError(f"{flag} {file} must hold the password alone, on one line.")
    return password


@cache
def _read_once(pipe: Path) -> bytes:
    return pipe.read_bytes()
