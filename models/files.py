"""What all stored files have in common: they are written whole or not at all, and have a format."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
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
