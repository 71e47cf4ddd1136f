"""Kafka records as plain values, so that what decodes, decides and encodes them needs no Kafka client."""

from typing import NamedTuple

from msgspec import Struct

from .kafka.topics import Topic

_DENIALS = {"false", "f", "0", "no", "n", "off", "null", "none", "\0"}


class Received(Struct, frozen=True, gc=False):
    """A consumed Kafka record, with its topic, partition and offset."""

    key: bytes | None
    value: bytes | None
    headers: dict[str, str]
    sent_at: int
    """By the broker's clock, so that reading a record again gives the same answer."""
    topic: str
    partition: int
    offset: int
    framed: bytes | None = None
    """The value as it came, if that was in Confluent's framing. `value` is then the same as JSON."""

    def is_marked(self, header: str) -> bool:
        """Whether the header is there, and does not say no. A converter may quote it, or make it a byte.

        >>> sent = [{"old": "1"}, {"old": ""}, {"old": "False"}, {"old": '"no"'}, {}]
        >>> [Received(None, None, headers, 0, "", 0, 0).is_marked("old") for headers in sent]
        [True, True, False, False, False]
        """
        return header in self.headers and self.headers[header].strip(' "').lower() not in _DENIALS


class Record(NamedTuple):
    """A Kafka record to be produced."""

    topic: Topic
    key: bytes | None
    value: bytes | None
    headers: dict[str, str] | None = None


Fields = tuple[Topic, bytes | None, bytes | None, dict[str, str] | None]
"""A `Record` as a plain tuple, which costs less to make."""
