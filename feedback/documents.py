"""The JSON files of the registry and of a federation, each with the version of its format."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ..errors import InputError
from ..models.files import replacing, require_format

FORMAT = 1

T = TypeVar("T")


def read_document(file: Path, kind: type[T]) -> T:
    try:
        content = msgspec.json.decode(file.read_bytes(), type=dict)
        require_format(file, int(content["format"]), FORMAT)
        return msgspec.convert(content, kind, str_keys=True)
    except InputError:
        raise
    except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged: {error}. Restore it from a copy.") from error


def write_document(file: Path, document: msgspec.Struct) -> None:
    content = msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(document))
    with replacing(file) as opened:
        opened.write(msgspec.json.format(content, indent=1))
