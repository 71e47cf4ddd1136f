"""A Schema Registry, through confluent-kafka's own client: reading events in Confluent's framing."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import urlsplit

import msgspec
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.error import SchemaRegistryError

from ..errors import InputError, OutageError, ServiceError
from .findings import Finding
from .secret_files import read_text
from .settings import Settings

PATIENCE = 5
"""Seconds for one request."""
_NO_SUCH_SCHEMA = 40403
"""The registry's own code. A bare 404 may come from a proxy in front of a registry that is away."""
_REFUSED_SCHEMA = (409, 422)

_as_json = msgspec.json.Encoder(decimal_format="number").encode

for _name in ("httpx", "httpx2"):  # they log each request, with any password in its URL
    logging.getLogger(_name).setLevel(logging.WARNING)


class UnreadableError(Exception):
    """A framed value that no later attempt could read either."""


class SchemaRegistry:
    """A client that remembers the schemas it has met. It raises `OutageError` while the registry is away."""

    def __init__(self, settings: Settings) -> None:
        config: dict[str, object] = {"url": settings.schema_registry, "timeout": PATIENCE, "max.retries": 0}
        if file := settings.schema_registry_config:
            lines = (line.strip() for line in read_text(file, "--schema-registry-config").splitlines())
            pairs = (line.partition("=") for line in lines if line and not line.startswith("#"))
            config |= {key.strip(): value.strip() for key, _, value in pairs}
        try:
            self.address = urlsplit(settings.schema_registry).netloc.rpartition("@")[2]
            self._client = SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError):
            # Without the library's words, which quote the URL and the settings.
            raise InputError(
                "The Schema Registry's client refuses its settings. --schema-registry takes an http:// or "
                "https:// URL, and --schema-registry-config the keys of confluent-kafka's client."
            ) from None
        self._avro = AvroDeserializer(self._client)
        self._kind = lru_cache(1024)(self._fetch_kind)

    def as_json(self, framed: bytes) -> bytes:
        """An event as JSON. Avro's decimals become numbers, and its times RFC 3339 text."""
        kind = self._kind(schema_id := int.from_bytes(framed[1:5]))
        if kind == "JSON":
            return framed[5:]
        if kind != "AVRO":
            raise UnreadableError(f"Its schema {schema_id} is {kind}; Dubio reads Avro and JSON Schema.")
        try:
            return _as_json(self._avro(framed))
        except Exception as error:  # fastavro raises whatever the bytes happen to cause
            if _is_of_the_registry(error):  # as it fetches the schemas that this one refers to
                raise self._outage(error) from None
            raise UnreadableError(f"It is no Avro of the schema {schema_id} that it names.") from None

    def register(self, topic: str, avro_schema: str) -> int:
        """The id of this schema for a topic's values."""
        with self._asking():
            try:
                return self._client.register_schema(f"{topic}-value", Schema(avro_schema, "AVRO"))
            except SchemaRegistryError as error:
                if error.http_status_code in _REFUSED_SCHEMA:
                    raise ServiceError(f"The Schema Registry refuses {topic}-value: {error}") from None
                raise

    def check(self) -> list[Finding]:
        """For `dubio doctor`."""
        with self._asking():
            self._client.get_subjects()
        return [Finding("schema-registry", "ok", f"It answers at {self.address}.")]

    def _fetch_kind(self, schema_id: int) -> str:
        if schema_id >= 2**31:  # a registry would answer with a bare 404, as if it were away
            raise UnreadableError("It is no JSON, and names a schema that no registry can have.")
        with self._asking():
            try:
                return self._client.get_schema(schema_id).schema_type or "AVRO"
            except SchemaRegistryError as error:
                if error.error_code == _NO_SUCH_SCHEMA:
                    raise UnreadableError(
                        f"It names the schema {schema_id}, which {self.address} does not have. "
                        "Is --schema-registry the one that its producer uses?"
                    ) from None
                raise

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (UnreadableError, ServiceError):
            raise
        except Exception as error:  # the client lets its HTTP library's errors through
            raise self._outage(error) from None

    def _outage(self, error: Exception) -> OutageError:
        is_answer = isinstance(error, SchemaRegistryError)
        cause = f"HTTP status {getattr(error, 'http_status_code', '')}" if is_answer else type(error).__name__
        return OutageError(f"The Schema Registry at {self.address} gives no schemas ({cause}).")


def _is_of_the_registry(error: Exception) -> bool:
    return type(error).__module__.startswith(("httpx", "confluent_kafka.schema_registry.error"))
