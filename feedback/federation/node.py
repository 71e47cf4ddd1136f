"""A bank's side of the federation protocol. Whatever leaves a running bank is returned from here."""

import logging
from threading import Lock

import msgspec

from ...clock import DAY, date_of
from ...models.federated.averaging import Weights, fault, weights_fault
from .bank_counts import BankCounts
from .messages import Answer, Question, Terms
from .packing import Packing
from .rounds import FAILED, Participant

BUSY = "it is still at an earlier task"
NOT_READY = "it has too few new labels"
NOT_SHARING = "its charter shares no outcomes"
NOT_UNDERSTOOD = "it does not understand the question; do both run the same release of Dubio?"

_log = logging.getLogger("dubio.federation")


class _RefusalError(Exception):
    """Its text goes to the coordinator."""


class Node:
    """A bank's request handler: it validates the coordinator's questions and puts them to a `Participant`."""

    def __init__(
        self,
        participant: Participant,
        terms: Terms,
        like: Weights,
        packing: Packing,
        counts: BankCounts | None = None,
    ) -> None:
        """`like` has the names and shapes of the federation's weights. `counts` are for one that shares."""
        self._counts = counts
        self._participant, self._terms, self._like, self._packing = participant, terms, like, packing
        self._working = Lock()
        self._last_refusal: str | None = None

    def __call__(self, message: bytes) -> bytes:
        """Answer one encoded question. Any thread may call this, and it never raises."""
        try:
            answer = self._answer(message)
        except _RefusalError as refusal:
            answer = Answer(refusal=str(refusal))
            if answer.refusal not in (self._last_refusal, BUSY):
                _log.warning("This bank declines: %s.", refusal)
                self._last_refusal = answer.refusal
        except Exception:
            _log.exception("The coordinator's question could not be answered.")
            answer = Answer(refusal=FAILED)  # an exception's own text may quote a row
        return msgspec.msgpack.encode(answer)

    def _answer(self, message: bytes) -> Answer:
        try:
            question = msgspec.msgpack.decode(message, type=Question)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise _RefusalError(NOT_UNDERSTOOD) from None
        if mismatch := self._terms.mismatch(question.terms):
            raise _RefusalError(mismatch)
        if question.kind == "hello":
            return Answer(yes=True)
        if not self._working.acquire(blocking=False):
            raise _RefusalError(BUSY)
        try:
            match question.kind:
                case "ready":
                    return Answer(yes=bool(self._participant.is_ready()))
                case "wants":
                    return Answer(yes=bool(self._participant.wants(question.number)))
                case "contribute":
                    return self._contribute(question)
                case "receive":
                    return self._receive(question)
                case "days" | "count" | "sum":
                    return self._share(question)
        finally:
            self._working.release()

    def _contribute(self, question: Question) -> Answer:
        # The bank's own count decides how often it trains, however often a coordinator asks.
        if not self._participant.is_ready():
            raise _RefusalError(NOT_READY)
        start = self._weights(question)
        _log.info("Round %d: training.", question.number)
        update = self._participant.contribute(question.number, {n: a.copy() for n, a in start.items()})
        # Here as well as at the coordinator: NaN encrypts to a finite number.
        if problem := fault(update, start):
            raise _RefusalError(problem)
        _log.info("Round %d: sending an update from %s labels.", question.number, f"{update.labels:,}")
        return Answer(yes=True, labels=int(update.labels), weights=self._packing.pack(update.weights))

    def _receive(self, question: Question) -> Answer:
        if self._participant.wants(question.number):
            _log.info("Round %d: judging its result.", question.number)
            self._participant.receive(question.number, self._weights(question))
        return Answer(yes=True)

    def _share(self, question: Question) -> Answer:
        if not (counts := self._counts):
            raise _RefusalError(NOT_SHARING)
        if question.kind == "days":
            lacking = counts.lacking()
            return Answer(yes=True, lacking=tuple(lacking), countable=tuple(counts.countable(lacking)))
        if question.kind == "count":
            sealed = counts.count(question.day)
            return Answer(yes=bool(sealed), counts=sealed or b"")
        if problem := counts.keep(question.day, question.counts):
            raise _RefusalError(f"the sum of {date_of(question.day * DAY)} is unfit: {problem}")
        return Answer(yes=True)

    def _weights(self, question: Question) -> Weights:
        try:
            weights = self._packing.unpack(question.weights)
        except ValueError:
            raise _RefusalError("it cannot read the coordinator's weights") from None
        if problem := weights_fault(weights, self._like):
            raise _RefusalError(f"the coordinator's weights are unfit: {problem}")
        return weights
