"""The failures that Dubio explains in a sentence instead of a traceback."""

from collections.abc import Collection
from typing import TypeVar

_T = TypeVar("_T")


class DubioError(Exception):
    """A failure whose message names the cause and the way out."""


class InputError(DubioError, ValueError):
    """A file, a bundle or a setting is not usable. Commands exit with 2."""


class ServiceError(DubioError):
    """Kafka or Redis cannot be had, or is in a state that is unsafe to go on from. Commands exit with 1."""


class OutageError(ServiceError):
    """A server or the disk is away, and may come back. A service that is already running waits for it."""


def one_of(choices: Collection[_T], given: object, name: str) -> _T:
    """`given`, with the type of the choices."""
    for choice in choices:
        if choice == given:
            return choice
    raise InputError(f'{name} is one of {", ".join(map(str, choices))}; "{given}" is not.')
