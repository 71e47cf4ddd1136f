"""Telling the sender of a refused event how it could be read."""

import re
from contextlib import suppress

import msgspec

from ..dead_letters.letter import Refusal

_keys_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def with_advice(refusal: Refusal, value: bytes | None, example: str) -> Refusal:
    """If a required field was not found, with the event's envelope and the option that reads it.

    `example` is a field's name in --field.
    """
    if not re.match("Object missing required field", refusal.detail):
        return refusal
    if envelope := envelope_of(value or b""):
        kind, path = envelope
        example += f"={path}.{example.removeprefix('label.')}"
        advice = f"It is in {kind}. Say where its fields lie with --field, as in --field {example}."
    else:
        advice = "If the field lies elsewhere, name its path with --field."
    return Refusal(refusal.cause, f"{refusal.detail}. {advice}")


def envelope_of(value: bytes) -> tuple[str, str] | None:
    """The well-known envelope that an event is in, and the path of the row inside it.

    >>> envelope_of(b'{"schema": {}, "payload": {"op": "c", "after": {}}}')
    ("Kafka Connect's envelope, as a Debezium change event", 'payload.after')
    """
    with suppress(ValueError, RecursionError):
        keys = _keys_of(value)
        if keys.keys() >= {"op", "after"}:
            return "a Debezium change event", "after"
        if keys.keys() >= {"schema", "payload"}:
            if inner := envelope_of(bytes(keys["payload"])):
                return f"Kafka Connect's envelope, as {inner[0]}", f"payload.{inner[1]}"
            return "Kafka Connect's envelope", "payload"
    return None
