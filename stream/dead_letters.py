"""Records that are not what their topic holds, kept with their cause."""

from dataclasses import dataclass
from typing import Literal

import msgspec
from confluent_kafka import Message

from ..infra.topics import Topic
from .messages import LONGEST_ID, Id
from .records import Record

Cause = Literal["tombstone", "oversize", "malformed", "invalid"]

# Together well under Kafka's default limit of 1 MB: a dead letter that the broker refused would stop
# its partition for ever.
KEPT_OF_KEY = 64 * 1024
KEPT_OF_VALUE = 768 * 1024
KEPT_OF_DETAIL = 1000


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
        try:
            identified = msgspec.json.decode(self.record.value() or b"", type=_Identified)
        except (ValueError, msgspec.DecodeError, RecursionError):
            return headers
        return headers | {"transaction_id": str(identified.transaction_id)[:LONGEST_ID]}

    def outgoing(self) -> Record:
        return Record(Topic.DEAD_LETTERS, self.key, self.value, self.headers)
