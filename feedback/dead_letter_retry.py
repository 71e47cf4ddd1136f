"""Retrying dead letters: sending them back to their topics, never causing a second decision or a loop.

A resent record names the refused one in a header. So the topic itself tells what has been retried, and no
crash can come between sending a record and noting it.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import KafkaException

from ..errors import InputError, ServiceError
from ..infra.kafka.reading import read_to_end, received
from ..infra.kafka.topics import Topic, require_topics
from ..infra.records import Received, Record
from ..infra.settings import Settings
from ..models.bundle import Bundle
from ..models.storage import load_bundle
from ..stream.codecs.framing import registry_of, unframed
from ..stream.codecs.json import Decoder
from ..stream.codecs.messages import is_framed
from ..stream.dead_letters.letter import DUPLICATES, PASSED_ON, RECODED_HEADER, Refusal
from ..stream.dead_letters.reading import Letter, Selection, read_letters
from ..stream.kafka.sink import Sink
from ..stream.redaction.records import Redaction
from ..stream.redaction.tokens import TOKEN, Tokens
from ..stream.rollout.announcements import Listener
from .labels.decoding import decode_labels

RETRY_HEADER = "dubio-retry-of"
"""The partition and offset of the refused record, such as `3:1042`."""

WHY_LEFT = {
    "other-topic": "came from neither transactions nor labels",
    "duplicate": "repeat a transaction that has its decision",
    "not-whole": "have no value, or one that was cut",
    "recoded": "came as Avro, and are kept as JSON because they held a card number or a security code",
    "still-refused": "would be refused again",
    "retried": "have been retried",
    "came-back": "are of a retry that was refused too; --again sends them once more",
    "superseded": "are of a transaction that has a later letter, or a record that is decided or about to be",
    "over-limit": "are beyond --limit",
}

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """The result of a retry: how many dead letters were sent, and why the others were left."""

    sent: Counter[str] = field(default_factory=Counter)  # by topic
    left: Counter[str] = field(default_factory=Counter)  # by the keys of `WHY_LEFT`
    model_version: str | None = None  # that judged the transactions


class _Candidate(NamedTuple):
    order: tuple[int, int, int]
    topic: Topic
    place: str
    transaction_id: str | None  # None for a label: a transaction may have any number of those


def serving_model(settings: Settings) -> Bundle:
    """Load the model that is announced on the `models` topic, or else the one that a scorer has offered."""
    require_topics(settings, Topic.MODELS)
    listener = Listener(settings)
    listener.close()
    if not (whereabouts := listener.bundle or listener.offered):
        raise InputError("No model is announced, and no scorer has offered one. Name it with --model.")
    try:
        return whereabouts.load()
    except (InputError, OSError) as error:
        raise InputError(
            f"The serving model cannot be read here. Name a copy with --model. {error}"
        ) from error


class Retry:
    """One retry of the selected dead letters.

    It holds only the place and id of each letter, and reads the values again to send them.
    """

    def __init__(self, settings: Settings, selection: Selection, model: Path | None = None) -> None:
        self._settings, self._selection, self._model = settings, selection, model
        self._topics = {topic.named(settings): topic for topic in (Topic.TRANSACTIONS, Topic.LABELS)}
        self._decoder: Callable[[], Decoder] = cache(self._new_decoder)
        self._outcome, self._tokens = Outcome(), Tokens(settings)

    def run(
        self, *, limit: int | None = None, look_back: int | None = None, again: bool, dry_run: bool
    ) -> Outcome:
        """`look_back`: how long before the first letter to look for other records of its transaction."""
        require_topics(self._settings, Topic.DEAD_LETTERS, *self._topics.values())
        # Before anything is read: it fences any other run, whose records we could otherwise miss.
        with _explained():
            sink = None if dry_run else Sink(self._settings, "retry")
        candidates, undecided = self._candidates()
        chosen: list[_Candidate] = []
        for topic in self._topics.values():
            if own := sorted(one for one in candidates if one.topic is topic):
                since = 0 if look_back is None else own[0].order[0] - look_back
                chosen += self._safe(own, topic, since, undecided, again)
        chosen.sort()
        if limit is not None and len(chosen) > limit:
            self._outcome.left["over-limit"] = len(chosen) - limit
            del chosen[limit:]
        if sink and chosen:
            self._send(sink, {one.order for one in chosen})
        self._outcome.sent.update(one.topic.value for one in chosen)
        return self._outcome

    def _candidates(self) -> tuple[list[_Candidate], set[str]]:
        """The chosen letters that would be accepted; and the places of all transactions that were refused."""
        candidates, undecided = [], set[str]()
        for letters in read_letters(self._settings):
            whole: dict[Topic, list[Letter]] = {topic: [] for topic in self._topics.values()}
            for letter in letters:
                topic, value = self._topics.get(letter["topic"]), letter.record.value
                if topic is Topic.TRANSACTIONS and letter["cause"] not in DUPLICATES:
                    undecided.add(letter.place)
                if not self._selection.admits(letter, self._settings):
                    continue
                if topic is None:
                    self._outcome.left["other-topic"] += 1
                elif letter["cause"] in DUPLICATES:
                    self._outcome.left["duplicate"] += 1
                elif value is None or letter["size"] != str(len(value)):
                    self._outcome.left["not-whole"] += 1
                elif letter[RECODED_HEADER]:
                    self._outcome.left["recoded"] += 1
                else:
                    whole[topic].append(letter)
            for topic, some in whole.items():
                candidates += self._accepted(topic, some) if some else []
        return candidates, undecided

    def _accepted(self, topic: Topic, letters: list[Letter]) -> list[_Candidate]:
        records = [letter.record for letter in letters]
        is_label = topic is Topic.LABELS
        refusals = (
            decode_labels(records, self._settings)[1]
            if is_label
            else self._decoder().decode(records).dead_letters
        )
        refused = {_place(refusal.record) for refusal in refusals}
        self._outcome.left.update("still-refused" for _ in refused)
        return [
            _Candidate(letter.order, topic, letter.place, None if is_label else self._id_of(letter.record))
            for letter in letters
            if _place(letter.record) not in refused
        ]

    def _safe(
        self, candidates: list[_Candidate], topic: Topic, since: int, undecided: set[str], again: bool
    ) -> Iterator[_Candidate]:
        """The candidates that are not retried or superseded; of several for a transaction, the latest."""
        _log.info("Looking through %s for earlier retries and other versions.", topic.named(self._settings))
        ids = {one.transaction_id for one in candidates if one.transaction_id}
        retried, retries, taken = set[str](), set[str](), set[str | None]()
        for records in read_to_end(self._settings, topic.named(self._settings), since, at_once=2000):
            for record in map(received, records):
                if original := record.headers.get(RETRY_HEADER):
                    retried.add(original)
                    retries.add(_place(record))
                if ids and (name := self._id_of(record)) in ids and _place(record) not in undecided:
                    taken.add(name)
        for one in reversed(candidates):
            if one.place in retried:
                self._outcome.left["retried"] += 1
            elif one.transaction_id in taken:
                self._outcome.left["superseded"] += 1
            elif one.place in retries and not again:
                self._outcome.left["came-back"] += 1
            else:
                retried.add(one.place)
                yield one
            if one.transaction_id:
                taken.add(one.transaction_id)

    def _send(self, sink: Sink, chosen: set[tuple[int, int, int]]) -> None:
        """Send in short Kafka transactions, because an open one blocks the scorers."""
        for letters in read_letters(self._settings):
            if not (letters := [letter for letter in letters if letter.order in chosen]):
                continue
            records = list(map(self._resent, letters))
            with _explained():
                if not sink.commit(records, partitions=map(_partition, letters, records)):
                    raise ServiceError(sink.trouble)

    def _resent(self, letter: Letter) -> Record:
        headers = {RETRY_HEADER: letter.place}
        headers |= {name: letter[name] for name in PASSED_ON if name in letter.record.headers}
        # The letters of Dubio 0.1 hold card numbers.
        topic, key = self._topics[letter["topic"]], letter.record.key
        redaction = (
            Redaction(self._tokens, fields=self._settings.label_fields)
            if topic is Topic.LABELS
            else self._decoder().redaction
        )
        key = key and redaction.key(key, letter["transaction_id"])
        value = letter.record.value or b""
        return Record(topic, key, value if is_framed(value) else redaction.value(value), headers)

    def _id_of(self, record: Received) -> str | None:
        with suppress(Refusal):
            return self._decoder().redaction.transaction_id(
                unframed(record, registry_of(self._settings)).value
            )
        return None

    def _new_decoder(self) -> Decoder:
        bundle = load_bundle(self._model) if self._model else serving_model(self._settings)
        self._outcome.model_version = bundle.version
        return Decoder.of(bundle.contract, self._tokens)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (KafkaException, ServiceError) as failure:
        reason = failure.args[0].str() if isinstance(failure, KafkaException) else str(failure).rstrip(".")
        raise ServiceError(
            f"Kafka stops this retry, as it does when another has started: {reason}. "
            "Run it again; what has been sent is not sent twice."
        ) from failure


def _partition(letter: Letter, resent: Record) -> int:
    """The original partition if the key is a card token, which hashes differently from its number.

    Otherwise -1, with which the key decides.
    """
    has_token = TOKEN.search((resent.key or b"").decode(errors="replace"))
    return int(letter["partition"]) if has_token and letter["partition"].isdecimal() else -1


def _place(record: Received) -> str:
    return f"{record.partition}:{record.offset}"
