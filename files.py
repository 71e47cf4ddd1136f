"""Atomic file writes, and the check of a stored file's format version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .errors import InputError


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


def require_format(path: Path, written_as: int, readable: int) -> None:
    if written_as > readable:
        raise InputError(f"{path} has format {written_as}; this Dubio reads up to {readable}. Upgrade it.")


def with_tuples(value: Any) -> Any:
    """JSON gives lists where the frozen dataclasses hold tuples."""
    if isinstance(value, dict):
        return {key: with_tuples(item) for key, item in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list) else value
