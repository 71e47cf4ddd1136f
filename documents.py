"""Reading and writing the versioned JSON files of the registry and of a federation."""

from pathlib import Path
from typing import ClassVar, TypeVar

import msgspec

from .errors import InputError
from .files import replacing, require_format


class Document(msgspec.Struct, frozen=True):
    """The base class of a JSON file that records the version of its format."""

    FORMAT: ClassVar[int] = 1
    """A subclass states its own version once its layout changes."""


T = TypeVar("T", bound=Document)


def read_document(file: Path, kind: type[T]) -> T:
    try:
        content = msgspec.json.decode(file.read_bytes(), type=dict)
        require_format(file, int(content["format"]), kind.FORMAT)
        return msgspec.convert(content, kind, str_keys=True)
    except InputError:
        raise
    except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}. Restore it from a copy.") from error


def write_document(file: Path, document: Document) -> None:
    content = msgspec.json.encode({"format": document.FORMAT} | msgspec.to_builtins(document))
    with replacing(file) as opened:
        opened.write(msgspec.json.format(content, indent=1))
