"""Decisions as Avro in Confluent's framing, for `--decision-format avro`. Within Dubio they stay JSON."""

import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from ...errors import ServiceError
from ...infra.kafka.topics import Topic
from ...infra.records import Fields, Received
from ...infra.settings import Settings
from .framing import registry_of, unframed
from .messages import LARGEST_MESSAGE, PREFIX, is_framed

TOPICS = (Topic.APPROVED, Topic.DECLINED, Topic.REVIEW)

_TIME, _TEXTS = {"type": "long", "logicalType": "timestamp-millis"}, {"type": "array", "items": "string"}
_TYPES: dict[str, Any] = {
    "transaction_id": "string",
    "card_id": ["null", "string"],
    "timestamp": _TIME,
    # Text and not enums, so that a new value breaks no reader.
    **dict.fromkeys(["route", "action", "reason", "decided_by"], "string"),
    "decided_at": _TIME,
    "review_by": ["null", _TIME],
    **dict.fromkeys(["fraud_probability", "entropy", "mutual_information"], "double"),
    "passes": "long",
    **dict.fromkeys(["model_version", "policy_version"], "string"),
    "degraded": ["null", _TEXTS],
    "transaction": ["null", "string"],  # as JSON
    "resembles": ["null", _TEXTS],
    "resembled_type": ["null", "string"],
    "converted_amount": ["null", "double"],
    "converted_currency": ["null", "string"],
    "rule": ["null", "string"],
    "reason_codes": ["null", _TEXTS],
    "rule_hits": ["null", _TEXTS],
}
SCHEMA = {
    "type": "record",
    "name": "dubio.Decision",
    "fields": [
        {"name": name, "type": kind} | ({"default": None} if isinstance(kind, list) else {})
        for name, kind in _TYPES.items()
    ],
}
_PARSED = fastavro.parse_schema(SCHEMA)
_START = fastavro.parse_schema(SCHEMA | {"fields": SCHEMA["fields"][:5]})
"""Up to `action`, which every version of the schema begins with."""
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class DecisionFormat:
    """Writes the decision topics in a deployment's format, and reads them in either."""

    def __init__(self, settings: Settings, topics: Iterable[Topic] = TOPICS) -> None:
        """It registers the subjects of `topics`. That of challenges is left to whoever turns step-up on."""
        self._registry, self._prefixes = registry_of(settings), dict[Topic, bytes]()
        if self._registry and settings.decision_format == "avro":
            ids = {
                topic: self._registry.register(topic.named(settings), json.dumps(SCHEMA)) for topic in topics
            }
            self._prefixes = {topic: number.to_bytes(PREFIX) for topic, number in ids.items()}
            self._prefixes.setdefault(
                Topic.CHALLENGE, next(iter(self._prefixes.values()))
            )  # one schema, one id

    def written(self, records: Iterable[Fields]) -> Iterable[Fields]:
        """The records, with the decisions among them in the format. It asks the registry nothing."""
        return map(self._written, records) if self._prefixes else records

    def read(self, record: Received) -> Received:
        """A decision with JSON for its value. Raises `Refusal` if its framing cannot be read."""
        if not record.value or not is_framed(record.value):
            return record
        if not self._registry and _is_decision(record.value):
            raise ServiceError(
                "The decisions on Kafka are Avro. Give this command the scorers' --schema-registry "
                "and --decision-format."
            )
        record = unframed(record, self._registry, 3 * LARGEST_MESSAGE)
        with suppress(ValueError, KeyError):
            fields = _fields_of(record.value or b"")
            fields["transaction"] = msgspec.Raw(msgspec.json.decode(fields["transaction"], type=str))
            return msgspec.structs.replace(record, value=msgspec.json.encode(fields))
        return record

    def _written(self, record: Fields) -> Fields:
        topic, key, value, headers = record
        if topic not in self._prefixes or not value:
            return record
        raw = _fields_of(value)
        sent = bytes(raw.pop("transaction", b"null")).decode()
        fields = {name: msgspec.json.decode(one) for name, one in raw.items()}
        for name in ("timestamp", "decided_at", "review_by"):
            fields[name] = fields[name] and datetime.fromisoformat(fields[name])
        fields["transaction"] = None if sent == "null" else sent
        fastavro.schemaless_writer(body := BytesIO(), _PARSED, fields)
        return topic, key, self._prefixes[topic] + body.getvalue(), headers


def _is_decision(framed: bytes) -> bool:
    with suppress(Exception):  # fastavro raises whatever the bytes happen to cause
        decision: Any = fastavro.schemaless_reader(BytesIO(framed[PREFIX:]), _START, None)
        return decision["action"] in ("approve", "decline", "challenge")
    return False
