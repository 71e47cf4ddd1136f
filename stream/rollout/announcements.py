"""The `models` topic: the model, policy, support set, rules and lists to run.

The latest under each key counts.
"""

import logging
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
from confluent_kafka import Consumer, KafkaError, Message

from ...errors import InputError, OutageError, ServiceError
from ...files import Location
from ...infra.kafka import clients
from ...infra.kafka.reading import is_record
from ...infra.kafka.topic_watch import TopicChangedError, TopicWatch
from ...infra.kafka.topics import Topic
from ...infra.objects import locate
from ...infra.settings import Settings
from ...models.bundle import Bundle
from ...models.fewshot.storage import save_support
from ...models.fewshot.support import Support
from ...models.policy.policy import Policy
from ...models.storage import load_bundle, manifest_hash
from ..erasures import Erasure, Erasures
from ..rules.definitions import ListDefinition, Rule

FORMAT = 1
KEPT_SUPPORTS = 10
"""How many support-set files are kept, for a scorer that is a few announcements behind."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelLocation:
    """An announced model: its version, its folder and the hash of its manifest."""

    version: str
    place: Location
    hash: str

    @classmethod
    def of(cls, folder: Location, version: str) -> Self:
        return cls(version, folder.absolute(), manifest_hash(folder))

    def load(self) -> Bundle:
        bundle = load_bundle(self.place)
        if (bundle.version, manifest_hash(self.place)) != (self.version, self.hash):
            raise InputError(f"{self.place} does not hold the version {self.version} that was announced.")
        bundle.require_sound()
        return bundle


@dataclass(frozen=True)
class SupportFile:
    """An announced support set of the few-shot learner."""

    place: Location
    """The file, which is named by its hash."""


@dataclass(frozen=True)
class RuleVersion:
    """The announced rules."""

    version: int
    rules: tuple[Rule, ...]


@dataclass(frozen=True)
class ListFile:
    """An announced list, and the file of its `Members`."""

    definition: ListDefinition
    place: Location


@dataclass(frozen=True)
class ListFiles:
    """All announced lists. They change far more often than the rules, and so are announced apart."""

    files: tuple[ListFile, ...] = ()


class Announcer:
    """Publishes to the `models` topic. It skips what is unchanged, and returns when Kafka has the record."""

    def __init__(self, settings: Settings) -> None:
        self._producer, self._topic = clients.producer(settings), Topic.MODELS.named(settings)
        self._version: str | None = None
        self._policy: Policy | None = None
        self._support: Support | Literal["unsaid"] | None = "unsaid"
        self._rules: RuleVersion | None = None
        self._lists: ListFiles | None = None

    def bundle(self, folder: Location, version: str) -> None:
        if version != self._version:
            self._publish("bundle", ModelLocation.of(folder, version))
            self._version = version

    def policy(self, policy: Policy) -> None:
        if policy != self._policy:
            self._publish("policy", policy)
            self._policy = policy

    def support(self, folder: Location, support: Support | None) -> None:
        """Announce a support set as a file: it changes often, and a starting scorer reads the whole topic."""
        if support is self._support:
            return
        latest = save_support(support, folder.absolute()) if support else None
        self._publish("support", latest and SupportFile(latest))
        self._support = support
        earlier = sorted(
            set(folder.absolute().glob("*.safetensors")) - {latest}, key=lambda file: -file.stat().st_mtime
        )
        for file in earlier[KEPT_SUPPORTS - 1 :] if support else earlier:
            file.unlink()

    def rules(self, rules: RuleVersion) -> None:
        if rules != self._rules:
            self._publish("rules", rules)
            self._rules = rules

    def lists(self, lists: ListFiles) -> None:
        if lists != self._lists:
            self._publish("lists", lists)
            self._lists = lists

    def erasure(self, erasure: Erasure, part: int) -> None:
        self._publish(f"erased:{erasure.digest}:{part:04}", erasure)

    def claims_in_redis(self, are_there: bool) -> None:
        """Once ids are claimed in Redis, a scorer that cannot reach it must not go on without."""
        self._publish("claims", {"store": "redis"} if are_there else None)

    def offer(self, folder: Location, version: str) -> None:
        """A scorer's own model, for a feedback service that has none yet. No scorer follows this."""
        self._publish("offered", ModelLocation.of(folder, version))

    def _publish(self, key: str, value: object) -> None:
        fields = value and {"format": FORMAT} | msgspec.to_builtins(value, enc_hook=str)
        message = msgspec.json.encode(fields) if fields else None
        clients.deliver(self._producer, self._topic, [(key.encode(), message, None)])


class Listener:
    """Consumes the `models` topic and holds the latest announcements, including all made before its start.

    When the topic grows or is made again, it is read anew. What was heard stands until it is replaced.
    """

    def __init__(self, settings: Settings) -> None:
        self.bundle: ModelLocation | None = None
        self.offered: ModelLocation | None = None
        self.policy: Policy | None = None
        self.support: SupportFile | None = None
        self.rules: RuleVersion | None = None
        self.lists = ListFiles()
        self.claims_in_redis = False
        self.erasures: dict[bytes, Erasure] = {}
        self._settings, self._topic = settings, Topic.MODELS.named(settings)
        self._heard: dict[bytes | None, tuple[int | None, int]] = {}
        self._consumer = self._connect()
        for _ in range(int(3 * clients.PATIENCE / 0.02)):
            if not self._unread:
                return
            self.listen(0.02)
        raise ServiceError(f"Kafka does not send {self._topic}, which says what model to run.")

    def listen(self, seconds: float) -> None:
        try:
            self._watch.check()
        except TopicChangedError as change:
            _log.warning("%s It is read anew.", change)
            with suppress(OutageError):  # the watch will say so again
                old, self._consumer = self._consumer, self._connect()
                old.close()
        for record in self._consumer.consume(10_000, seconds):
            if (error := record.error()) and error.code() == KafkaError._PARTITION_EOF:
                self._unread.discard(record.partition() or 0)
            elif is_record(record) and self._is_latest(record):
                try:
                    self._hear(record.key(), record.value())
                except (ValueError, msgspec.DecodeError, InputError) as fault:
                    _log.error("Ignoring offset %s of %s: %s", record.offset(), record.topic(), fault)

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> Consumer:
        self._watch = TopicWatch(self._settings, self._topic)
        consumer = clients.consumer(self._settings, "dubio-models", {"enable.partition.eof": True})
        consumer.assign(places := self._watch.partitions())
        self._unread = {place.partition for place in places}
        return consumer

    def _is_latest(self, record: Message) -> bool:
        """Once the topic has grown, a key lies in several partitions, and only the time orders those."""
        partition, sent = self._heard.get(record.key(), (None, -1))
        if is_latest := partition == record.partition() or record.timestamp()[1] >= sent:
            self._heard[record.key()] = record.partition(), record.timestamp()[1]
        return is_latest

    def _hear(self, key: bytes | None, value: bytes | None) -> None:
        match key:
            case b"bundle":
                self.bundle = self._decode(value, ModelLocation)
            case b"offered":
                self.offered = self._decode(value, ModelLocation)
            case b"policy":
                self.policy = self._decode(value, Policy)
            case b"support":
                self.support = self._decode(value, SupportFile)
            case b"claims":
                self.claims_in_redis = value is not None
            case bytes() if key.startswith(b"erased:") and value:
                self.erasures[key] = self._decode(value, Erasure)
            case b"rules":
                self.rules = self._decode(value, RuleVersion)
            case b"lists":
                self.lists = self._decode(value, ListFiles) or ListFiles()

    def _decode(self, value: bytes | None, kind: type) -> Any:
        if value is None:
            return None
        fields = msgspec.json.decode(value, type=dict)
        if fields.get("format") != FORMAT:
            raise InputError(f"its format is not {FORMAT}, which this Dubio reads.")
        return msgspec.convert(fields, kind, dec_hook=lambda _, place: self._locate(place))

    def _locate(self, place: object) -> Location:
        return locate(msgspec.convert(place, str), self._settings.s3)


def announced_erasures(settings: Settings) -> Erasures:
    with closing(Listener(settings.live)) as listener:
        return Erasures(listener.erasures.values())
