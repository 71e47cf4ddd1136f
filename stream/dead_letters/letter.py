"""Dead letters: records that cannot be processed, kept with the cause."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from prometheus_client import Counter

from ...infra.kafka.topics import Topic
from ...infra.records import Received, Record
from ..codecs.messages import BACKFILL_HEADER, DECISION_HEADER, LONGEST_ID, NATIVE_HEADER, SUPPLEMENT_HEADER
from ..redaction.records import Redaction

Cause = Literal[
    "tombstone", "oversize", "malformed", "invalid", "duplicate", "conflicting-duplicate", "second-answer"
]

# Together well under Kafka's default limit of 1 MB: a dead letter that the broker refused would stop
# its partition for ever.
KEPT_OF_KEY = 64 * 1024
KEPT_OF_VALUE = 768 * 1024
KEPT_OF_DETAIL = 1000
PASSED_ON = (BACKFILL_HEADER, NATIVE_HEADER, SUPPLEMENT_HEADER)
"""The headers that a letter keeps for its retry."""
RECODED_HEADER = "recoded"
DUPLICATES = ("duplicate", "conflicting-duplicate", "second-answer")
"""The causes of the letters whose transactions have a decision."""

_SENT = Counter("dubio_dead_letters", "Dead letters, by the topic that they came from.", ["topic", "cause"])


class Refusal(Exception):  # noqa: N818
    """Raised for a record that must become a dead letter."""

    def __init__(self, cause: Cause, detail: str) -> None:
        self.cause, self.detail = cause, detail


@dataclass(frozen=True)
class DeadLetter:
    """A refused record and the reason, ready to be sent to the dead-letter topic."""

    record: Received
    cause: Cause
    detail: str

    def outgoing(self, redaction: Redaction) -> Record:
        """The redacted record to send.

        Its `size` header is that of the value before it is cut, so that a reader can tell whether it is
        whole.
        """
        key, sent, framed = self.record.key, self.record.value, self.record.framed
        value, name = sent and redaction.value(sent), redaction.transaction_id(sent)
        # Avro cannot be redacted in place. If it has to be, the letter holds the event as JSON.
        is_recoded = framed is not None and value != sent
        value = framed if framed and not is_recoded else value
        headers = {
            "cause": self.cause,
            "detail": redaction.tokens.text(self.detail)[:KEPT_OF_DETAIL],
            "topic": self.record.topic,
            "partition": str(self.record.partition),
            "offset": str(self.record.offset),
            "sent_at": str(self.record.sent_at),
            "size": str(len(value or b"")),
        }
        headers |= {mark: "1" for mark in PASSED_ON if self.record.is_marked(mark)}
        if self.cause == "second-answer":
            headers[DECISION_HEADER] = self.record.headers[DECISION_HEADER]
        headers |= {RECODED_HEADER: "json"} if is_recoded else {}
        headers |= {"transaction_id": name[:LONGEST_ID]} if name else {}
        key = key and redaction.key(key, name)[:KEPT_OF_KEY]
        return Record(Topic.DEAD_LETTERS, key, value and value[:KEPT_OF_VALUE], headers)


def count_dead_letters(origin: Topic, letters: Iterable[DeadLetter]) -> None:
    for letter in letters:
        _SENT.labels(origin.value, letter.cause).inc()


def start_counting_dead_letters(*origins: Topic) -> None:
    """Create the counters at 0, for Prometheus sees no increase in a series that begins at 1."""
    for origin in origins:
        for cause in get_args(Cause):
            _SENT.labels(origin.value, cause)
