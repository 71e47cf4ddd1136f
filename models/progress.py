"""Progress callbacks for long-running work."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

_T = TypeVar("_T")

Progress = Callable[[str, int, int], None]
"""Called with the name of the stage, the units done and the units in all."""


def silently(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not care."""


def tracked(units: Collection[_T], stage: str, progress: Progress) -> Iterator[_T]:
    """The units of a stage, with its progress told as they are taken."""
    for done, unit in enumerate(units):
        progress(stage, done, len(units))
        yield unit
    if units:
        progress(stage, len(units), len(units))
