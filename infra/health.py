"""Liveness and readiness of this process's parts, and retrying with backoff through an outage."""

import gc
import logging
import random
import time
from collections.abc import Callable
from threading import Event
from typing import Literal

from confluent_kafka import KafkaException
from prometheus_client import Gauge

from ..errors import OutageError, ServiceError

Part = Literal["kafka", "scoring", "model", "ledger", "cases", "rules"]

SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 4.0
"""Seconds between attempts."""
STUCK_AFTER = 600
"""Seconds in which a part has neither worked nor tried again."""

_WAITING = Gauge("dubio_waiting", "Whether a part of the service waits for something.", ["part"])
_READY = Gauge("dubio_ready", "Whether no part does.")
_READY.set_function(lambda: not obstacles())

_reports: dict[Part, tuple[float, str | None]] = {}
_log = logging.getLogger(__name__)


def working(part: Part) -> None:
    _report(part, None)


def waiting(part: Part, why: str) -> None:
    _report(part, why)


def all_waiting(why: str) -> None:
    for part in list(_reports):
        waiting(part, why)


def alive(part: Part) -> None:
    """A heartbeat: the part's state is unchanged, and it is not stuck."""
    _report(part, obstacles().get(part))


def finished(part: Part) -> None:
    """No more reports are expected of it."""
    working(part)
    del _reports[part]


def obstacles() -> dict[Part, str]:
    """What each waiting part waits for. The service is ready if there is nothing."""
    return {part: why for part, (_, why) in dict(_reports).items() if why}


def stuck() -> dict[Part, str]:
    """The parts that have long been silent.

    The service is live if there are none. Waiting is not being stuck: a restart would not help.
    """
    silences = {part: time.monotonic() - when for part, (when, _) in dict(_reports).items()}
    return {part: f"Silent for {long:.0f} seconds." for part, long in silences.items() if long > STUCK_AFTER}


def persevere(part: Part, attempt: Callable[[], None], stop: Event) -> None:
    """Start `attempt` afresh after each outage, until it returns. It reports `working` as it goes."""
    pause = SHORTEST_PAUSE
    while not stop.is_set():
        try:
            attempt()
            return
        except OutageError as outage:
            why = str(outage)
        except KafkaException as failure:
            why = f"Kafka: {failure.args[0].str()}"
            if failure.args[0].name().endswith("AUTHORIZATION_FAILED"):
                raise ServiceError(f"{why}. Grant this user the ACLs that Dubio needs.") from failure
        pause = min(2 * pause, LONGEST_PAUSE) if part in obstacles() else SHORTEST_PAUSE
        waiting(part, why)
        _log.warning("Waiting to go on with the %s, and nothing is lost. %s", part, why)
        # The exception held on to the attempt's clients. Left alive, a producer would fence its successor.
        gc.collect()
        stop.wait(pause * random.uniform(0.5, 1))


def _report(part: Part, why: str | None) -> None:
    _reports[part] = time.monotonic(), why
    _WAITING.labels(part).set(why is not None)
