"""Reading and writing the versioned JSON files of the registry and of a federation."""

from typing import ClassVar, TypeVar

import msgspec

from .errors import InputError
from .files import Location, require_format, write_whole


class Document(msgspec.Struct, frozen=True):
    """The base class of a JSON file that records the version of its format."""

    FORMAT: ClassVar[int] = 1
    """A subclass states its own version once its layout changes."""


T = TypeVar("T", bound=Document)


def read_document(file: Location, kind: type[T]) -> T:
    return decode_document(file.read_bytes(), file, kind)


def decode_document(stored: bytes, file: Location, kind: type[T]) -> T:
    try:
        content = msgspec.json.decode(stored, type=dict)
        require_format(file, int(content["format"]), kind.FORMAT)
        return msgspec.convert(content, kind, str_keys=True)
    except InputError:
        raise
    except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}. Restore it from a copy.") from error


def write_document(file: Location, document: Document) -> None:
    write_whole(file, encode_document(document))


def encode_document(document: Document) -> bytes:
    content = msgspec.json.encode({"format": document.FORMAT} | msgspec.to_builtins(document))
    return msgspec.json.format(content, indent=1)
