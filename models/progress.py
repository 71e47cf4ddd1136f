"""How long work tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of the stage, the units done and the units in all."""


def silently(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller who does not care."""
