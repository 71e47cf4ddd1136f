"""Records that are not what their topic holds, kept with their cause."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import msgspec
from confluent_kafka import Message
from prometheus_client import Counter

from ..infra.topics import Topic
from .messages import BACKFILL_HEADER, LONGEST_ID, Id
from .records import Record

Cause = Literal["tombstone", "oversize", "malformed", "invalid", "duplicate", "conflicting-duplicate"]

# Together well under Kafka's default limit of 1 MB: a dead letter that the broker refused would stop
# its partition for ever.
KEPT_OF_KEY = 64 * 1024
KEPT_OF_VALUE = 768 * 1024
KEPT_OF_DETAIL = 1000

_SENT = Counter("dubio_dead_letters", "Dead letters, by the topic that they came from.", ["topic", "cause"])


class Refusal(Exception):  # noqa: N818
    def __init__(self, cause: Cause, detail: str) -> None:
        self.cause, self.detail = cause, detail


class _Identified(msgspec.Struct):
    transaction_id: Id


@dataclass(frozen=True)
class DeadLetter:
    record: Message
    cause: Cause
    detail: str
    is_backfill: bool = False

    @property
    def key(self) -> bytes | None:
        return (key := self.record.key()) and key[:KEPT_OF_KEY]

    @property
    def value(self) -> bytes | None:
        return (value := self.record.value()) and value[:KEPT_OF_VALUE]

    @property
    def headers(self) -> dict[str, str]:
        headers = {
            "cause": self.cause,
            "detail": self.detail[:KEPT_OF_DETAIL],
            "topic": str(self.record.topic()),
            "partition": str(self.record.partition()),
            "offset": str(self.record.offset()),
            "size": str(len(self.record.value() or b"")),
        }
        if self.is_backfill:
            headers[BACKFILL_HEADER] = "1"
        try:
            identified = msgspec.json.decode(self.record.value() or b"", type=_Identified)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return headers
        return headers | {"transaction_id": str(identified.transaction_id)[:LONGEST_ID]}

    def outgoing(self) -> Record:
        return Record(Topic.DEAD_LETTERS, self.key, self.value, self.headers)


def count(origin: Topic, letters: Iterable[DeadLetter]) -> None:
    for letter in letters:
        _SENT.labels(origin.value, letter.cause).inc()


def start_counting(*origins: Topic) -> None:
    """At 0, for Prometheus sees no increase in a series that begins at 1."""
    for origin in origins:
        for cause in get_args(Cause):
            _SENT.labels(origin.value, cause)
