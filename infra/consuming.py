"""What a consumer hands over: records, their headers, and notices."""

import logging
from operator import methodcaller

from confluent_kafka import KafkaError, Message

from ..errors import ServiceError

BOUNDED = {
    "queued.max.messages.kbytes": 32 * 1024,
    # A fetch is unpacked whole, and may grow a hundredfold.
    "fetch.max.bytes": 2 * 2**20,
}
"""Settings that bound a consumer's memory."""

_PASSING = {
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._TRANSPORT,
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    # A broker that has just started may not know its topics yet.
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
}
_DENIALS = {"false", "f", "0", "no", "n", "off", "null", "none", "\0"}
_headers = methodcaller("headers")
"""Once warm, a plain call would skip the check that turns the library's stray error into a `SystemError`."""

_log = logging.getLogger(__name__)


def is_record(message: Message) -> bool:
    """False for a notice that can be lived with. One that may mean skipped records is raised."""
    if (error := message.error()) is None:
        return True
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise ServiceError(
            f"Partition {message.partition()} of {message.topic()} no longer holds the next record to "
            "read: retention has removed it. To go on without what is lost, reset the group's offsets "
            "with kafka-consumer-groups."
        )
    if error.code() not in _PASSING:
        raise ServiceError(f"Reading {message.topic() or 'Kafka'} fails: {error.str()}")
    _log.warning("Kafka: %s", error.str())
    return False


def headers_of(record: Message) -> dict[str, str]:
    """Empty if a name is not UTF-8. Ask only once, for confluent-kafka then crashes on a half-made list."""
    try:
        headers = _headers(record)
    except SystemError:
        return {}
    return {name: (value or b"").decode(errors="replace") for name, value in headers} if headers else {}


def is_marked(headers: dict[str, str], name: str) -> bool:
    """Whether the header is there, and does not say no. A converter may have quoted it, or made it a byte.

    >>> [is_marked({"old": value}, "old") for value in ("1", "", "False", '"no"')], is_marked({}, "old")
    ([True, True, False, False], False)
    """
    return name in headers and headers[name].strip(' "').lower() not in _DENIALS
