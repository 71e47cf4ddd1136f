"""The findings of `dubio doctor`, and running its checks concurrently."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from confluent_kafka import KafkaException

from ..errors import DubioError
from .detached import detached

PATIENCE = 10.0
"""Seconds for a check, from its start."""

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Finding:
    """One result of a health check."""

    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str
    """What is so, and how to mend it if it is amiss."""


class Check(Generic[_Result]):
    """A health check with a deadline.

    It starts at once, in a thread that cannot keep the process alive: a name lookup has no timeout.
    """

    def __init__(self, name: str, work: Callable[[], _Result]) -> None:
        self._name, self._deadline = name, time.monotonic() + PATIENCE
        self._outcome = detached(work)

    def result(self) -> _Result | list[Finding]:
        """What the work returned, or else its failure."""
        try:
            return self._outcome.result(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            message = f"No answer within {PATIENCE:.0f} seconds. Check the address, DNS and firewalls."
        except KafkaException as error:
            message = f"Kafka does not tell: {error.args[0].str()}. Check this user's ACLs, and the brokers."
        except (DubioError, OSError) as error:
            message = str(error)
        return [Finding(self._name, "failed", message)]
