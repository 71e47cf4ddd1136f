"""Reading and filtering the dead-letter topic, for an operator."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ... import clock
from ...infra.kafka.reading import read_to_end, received
from ...infra.kafka.topics import Topic, require_topics
from ...infra.records import Received
from ...infra.settings import Settings
from ..codecs.messages import LONGEST_ID
from ..redaction.escaping import displayed, printable


@dataclass(frozen=True)
class Letter:
    """A record read from the dead-letter topic.

    Anyone may have written it, so an absent header reads as empty.
    """

    record: Received

    def __getitem__(self, header: str) -> str:
        return self.record.headers.get(header, "")

    @property
    def place(self) -> str:
        """Where the refused record lies in its topic. Two letters of one record share it."""
        return f"{self['partition']}:{self['offset']}"

    @property
    def order(self) -> tuple[int, int, int]:
        return self.record.sent_at, self.record.partition, self.record.offset

    def described(self) -> dict[str, str | None]:
        """Its fields, masked and escaped for display."""
        names = ("topic", "partition", "offset", "cause", "detail", "transaction_id", "size")
        texts = {name: self.record.headers.get(name) for name in names}
        fields = texts | {"key": self.record.key, "value": self.record.value}
        shown = {name: None if field is None else displayed(field) for name, field in fields.items()}
        if name := self["transaction_id"]:
            shown["transaction_id"] = printable(name[:LONGEST_ID])
        return {"time": clock.stamp(self.order[0])} | shown


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A filter on dead letters. A field that is None matches all."""

    cause: str | None = None
    topic: str | None = None
    transaction_id: str | None = None

    def admits(self, letter: Letter, settings: Settings) -> bool:
        return (
            self.cause in (None, letter["cause"])
            and self.topic
            in (None, letter["topic"], *(t for t in Topic if t.named(settings) == letter["topic"]))
            and self.transaction_id in (None, letter["transaction_id"])
        )


def read_letters(settings: Settings) -> Iterator[list[Letter]]:
    require_topics(settings, Topic.DEAD_LETTERS)
    for records in read_to_end(settings, Topic.DEAD_LETTERS.named(settings)):
        yield [Letter(received(record)) for record in records]


def survey(
    settings: Settings, selection: Selection, limit: int
) -> tuple[Counter[tuple[str, str]], list[Letter]]:
    """The number of letters by topic and cause, and the latest, newest first."""
    counts = Counter[tuple[str, str]]()

    def counted() -> Iterator[Letter]:
        for letters in read_letters(settings):
            chosen = [letter for letter in letters if selection.admits(letter, settings)]
            counts.update((letter["topic"], letter["cause"]) for letter in chosen)
            yield from chosen

    return counts, heapq.nlargest(limit, counted(), key=lambda letter: letter.order)
