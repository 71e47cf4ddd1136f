"""A record on its way to Kafka."""

from typing import NamedTuple

from ...infra.kafka.topics import Topic


class Record(NamedTuple):
    topic: Topic
    key: bytes | None
    value: bytes | None
    headers: dict[str, str] | None = None


Fields = tuple[Topic, bytes | None, bytes | None, dict[str, str] | None]
"""A record as a plain tuple, which costs less to make."""
