"""Confluent's framing, turned into JSON at the edge so that all that follows reads one encoding."""

from functools import cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...infra.records import Received
from ...infra.settings import InputSettings, Settings
from ..dead_letters.letter import Refusal
from .messages import LARGEST_MESSAGE, is_framed

if TYPE_CHECKING:
    from ...infra.schema_registry import SchemaRegistry


def registry_of(settings: InputSettings) -> "SchemaRegistry | None":
    """One for the process, so that the schemas it has met outlast an outage."""
    return _registry(settings) if isinstance(settings, Settings) and settings.schema_registry else None


def unframed(record: Received, registry: "SchemaRegistry | None", largest: int = LARGEST_MESSAGE) -> Received:
    """The record with JSON for its value. One that is not framed, or too large to be read, stays as it is."""
    if not record.value or not is_framed(record.value) or len(record.value) > largest:
        return record
    if registry is None:
        raise Refusal(
            "malformed",
            "It is no JSON, and starts as an Avro or JSON Schema event does in Confluent's framing. "
            "Give the registry's URL in --schema-registry.",
        )
    from ...infra.schema_registry import UnreadableError

    try:
        return replace(record, value=registry.as_json(record.value), framed=record.value)
    except UnreadableError as error:
        raise Refusal("malformed", str(error)) from None


@cache
def _registry(settings: Settings) -> "SchemaRegistry":
    from ...infra.schema_registry import SchemaRegistry  # slow to import, and most deployments have none

    return SchemaRegistry(settings)
