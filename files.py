"""Where files lie, atomic writes, and the check of a stored file's format version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Protocol, Self, runtime_checkable

from .errors import InputError


class _Status(Protocol):
    @property
    def st_size(self) -> int: ...
    @property
    def st_mtime(self) -> float: ...


@runtime_checkable
class Location(Protocol):
    """A file or a folder, on disk or on S3: what `Path` and `infra.objects.S3Path` have in common."""

    @property
    def name(self) -> str: ...
    @property
    def stem(self) -> str: ...
    def __hash__(self) -> int: ...
    def __truediv__(self, name: str, /) -> Self: ...
    def absolute(self) -> Self: ...
    def exists(self) -> bool: ...
    def stat(self) -> _Status: ...
    def glob(self, pattern: str) -> Iterator[Self]: ...
    def read_bytes(self) -> bytes: ...
    def write_bytes(self, data: bytes, /) -> object: ...
    def unlink(self, missing_ok: bool = False) -> None: ...


def write_whole(file: Location, content: bytes) -> None:
    """Replace the file whole, or not at all. Its folder is made if need be."""
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as opened:
            opened.write(content)
    else:
        file.write_bytes(content)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing that replaces `path` whole, or not at all."""
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_format(path: Location, written_as: int, readable: int) -> None:
    if written_as > readable:
        raise InputError(f"{path} has format {written_as}; this Dubio reads up to {readable}. Upgrade it.")


def with_tuples(value: Any) -> Any:
    """JSON gives lists where the frozen dataclasses hold tuples."""
    if isinstance(value, dict):
        return {key: with_tuples(item) for key, item in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value
