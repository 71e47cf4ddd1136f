"""The coordinator's proxy for banks that it reaches over a network."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import msgspec

from .messages import Answer, Question, Terms, printable
from .packing import Adding
from .rounds import CollectedUpdates

GONE = "its connection was lost"

PATIENCE = 60.0
"""Seconds for an answer that takes no training."""


class Line(Protocol):
    """The transport from the coordinator to its banks."""

    def connected(self) -> list[str]:
        """The enrolled banks that can be asked now."""

    def ask(self, banks: Collection[str], message: bytes, patience: float) -> dict[str, bytes]:
        """Ask all at once, and return the answers that come within so many seconds."""


@dataclass(frozen=True)
class RemoteBanks:
    """The `Banks` of `play_round`, reached over a `Line`."""

    line: Line
    terms: Terms
    adding: Adding
    deadline: float
    """Seconds for a bank to train, or to judge a result."""

    def greet(self, patience: float) -> dict[str, str | None]:
        """The banks that answer, each with its objection to the terms, if it has one."""
        answers = self.ask(self.line.connected(), Question("hello", self.terms), patience)
        return {bank: answer.refusal for bank, answer in answers.items()}

    def ready(self) -> list[str]:
        return list(self.poll(Question("ready", self.terms)))

    def gather(self, banks: Sequence[str], number: int, weights: bytes) -> CollectedUpdates[bytes]:
        answers = self.ask(banks, Question("contribute", self.terms, number, weights))
        gone = dict.fromkeys(set(banks) - answers.keys() - set(self.line.connected()), GONE)
        refused = {bank: answer.refusal for bank, answer in answers.items() if answer.refusal}
        counted = self.adding.collect_updates({b: a for b, a in answers.items() if b not in refused}, weights)
        return replace(counted, dropped=gone | refused | counted.dropped)

    def offer(self, number: int, weights: bytes) -> None:
        wanting = self.poll(Question("wants", self.terms, number))
        self.ask(wanting, Question("receive", self.terms, number, weights))

    def poll(self, question: Question) -> dict[str, Answer]:
        """The yeses of all connected banks to a question that takes no work."""
        answers = self.ask(self.line.connected(), question, min(PATIENCE, self.deadline))
        return {bank: answer for bank, answer in answers.items() if answer.yes}

    def ask(
        self, banks: Collection[str], question: Question, patience: float | None = None
    ) -> dict[str, Answer]:
        if not banks:
            return {}
        messages = self.line.ask(banks, msgspec.msgpack.encode(question), patience or self.deadline)
        return {bank: _answer(message) for bank, message in messages.items()}


def _answer(message: bytes) -> Answer:
    try:
        answer = msgspec.msgpack.decode(message, type=Answer)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Answer(refusal="its answer cannot be read")
    return Answer(refusal=printable(answer.refusal)) if answer.refusal else answer
