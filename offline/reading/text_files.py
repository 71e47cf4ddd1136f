"""Reading text from a file that may be gzipped, in blocks of bounded size."""

import gzip
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from ...errors import InputError
from ..spelling import codec
from .limits import LONGEST_LINE, require_modest_expansion


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_text(path: Path, encoding: str) -> TextIO:
    """Every kind of line end reads as a line feed."""
    opener = gzip.open if is_gzipped(path) else open
    return opener(path, "rt", encoding=codec(encoding))


def blocks(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first. A file is refused where it passes a limit."""
    line, unpacked = 1, 0
    with open_text(path, encoding) as file:
        while block := file.read(LONGEST_LINE):
            # Only the line that was cut can be too long.
            begun = len(block) - block.rfind("\n") - 1
            rest = file.readline(LONGEST_LINE - begun + 1)
            last = line + block.count("\n")
            if begun + len(rest.removesuffix("\n")) > LONGEST_LINE:
                raise InputError(
                    f"{path}, line {last} has more than {LONGEST_LINE:,} characters, the most that a line "
                    "may have. Shorten its cells, and write one transaction on each line."
                )
            unpacked += len(block) + len(rest)
            if is_gzipped(path):
                require_modest_expansion(path, os.lseek(file.fileno(), 0, os.SEEK_CUR), unpacked)
            yield line, block + rest
            line = last + 1
