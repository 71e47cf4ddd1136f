"""Batching the requests that are waiting, and seeing each answered by its deadline.

All runs on the event loop, so a batch is simply what came while the last one was decided. Nothing queues:
what the model has no time for is decided without it, and what even that has no time for is refused.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

from .authoriser import Answer, Authoriser, Outgoing
from .problems import BEING_DECIDED, OVERLOADED, UNRECORDED, Problem
from .recorder import Recorder

MODEL_SHARE, DECIDING_SHARE, KAFKA_SHARE = 0.3, 0.4, 0.6
"""Of a deadline, the share by which the model must end, all deciding must, and Kafka is given up.

The rest is for the disk, and for the time that a request has spent unseen in its socket.
"""
LARGEST_BATCH = 128
REST = 0.002
"""Seconds between two batches. An answer takes several turns of the loop to leave, and each turn would else
wait for a whole batch."""
POLL = 0.004
"""Seconds before asking again about an id that somebody else is deciding or recording."""
CONFIRMATION = 0.02
"""Seconds for which recorded answers are gathered, before Redis is told of them."""

_log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Request:
    body: bytes
    arrived_at: float
    seconds: float
    outcome: asyncio.Future[Answer | Problem]

    def due(self, share: float) -> float:
        return self.arrived_at + share * self.seconds


class Cost:
    """The seconds that a batch takes, as moving averages of a fixed part and of a part for each row."""

    def __init__(self) -> None:
        self._first, self._each = 0.002, 0.0001

    def rows_within(self, seconds: float) -> int:
        return (
            0 if seconds < self._first else min(1 + int((seconds - self._first) / self._each), LARGEST_BATCH)
        )

    def observe(self, rows: int, seconds: float) -> None:
        """One stall says little of the next batch, so a sample counts as three times the estimate at most."""
        if rows == 1:
            self._first += (min(seconds, 3 * self._first) - self._first) / 8
        else:
            each = max((seconds - self._first) / (rows - 1), seconds / rows / 4)
            self._each += (min(each, 3 * self._each) - self._each) / 8

    def relax(self) -> None:
        """What is never tried is never measured."""
        self._first *= 0.98


class Dispatcher:
    """Make it on the event loop."""

    def __init__(self, authoriser: Authoriser, recorder: Recorder) -> None:
        self._authoriser, self._recorder, self._loop = authoriser, recorder, asyncio.get_running_loop()
        self._waiting: list[_Request] = []
        self._rested_at = 0.0
        self._with_model, self._without = Cost(), Cost()
        self._recording: dict[bytes, Answer] = {}
        self._overdue: set[bytes] = set()
        self._unconfirmed: list[tuple[Answer, Outgoing]] = []
        recorder.on_recorded = lambda tokens: self._loop.call_soon_threadsafe(self._recorded, tokens)

    async def decide(self, body: bytes, arrived_at: float, seconds: float) -> bytes | Problem:
        """The decision, once it is recorded. `arrived_at` is by `time.monotonic`."""
        given_up_at = arrived_at + KAFKA_SHARE * seconds
        while True:
            request = _Request(body, time.monotonic(), seconds, self._loop.create_future())
            self._waiting.append(request)
            if len(self._waiting) == 1:
                self._loop.call_later(max(self._rested_at - self._loop.time(), 0), self._decide_waiting)
            outcome = await request.outcome
            if time.monotonic() >= arrived_at + _patience_with(outcome) * seconds:
                break
            await asyncio.sleep(POLL)
        if isinstance(outcome, Problem):
            return outcome
        if outcome.record:
            recording = self._record(outcome := self._recording.get(outcome.token, outcome))
            timer = self._loop.call_later(max(given_up_at - time.monotonic(), 0), self._keep, outcome.token)
            await asyncio.shield(recording)
            timer.cancel()
        return UNRECORDED if outcome.record else outcome.decision

    async def look_up(self, transaction_id: str, seconds: float) -> bytes | Problem:
        """Another replica tells Redis a moment after its caller that an answer is recorded."""
        given_up_at = time.monotonic() + KAFKA_SHARE * seconds
        while (found := self._authoriser.look_up(transaction_id)) is BEING_DECIDED:
            if time.monotonic() > given_up_at:
                break
            await asyncio.sleep(POLL)
        return found

    def _decide_waiting(self) -> None:
        waiting, self._waiting = sorted(self._waiting, key=lambda one: one.due(1)), []
        try:
            shed = self._decide(waiting, self._with_model, MODEL_SHARE)
            for request in self._decide(shed, self._without, DECIDING_SHARE):
                _settle(request, OVERLOADED)
        except Exception:
            _log.exception("A batch of requests cannot be decided.")
            for request in waiting:
                _settle(request, Problem(500, "Dubio has failed. Its log says how."))
        self._rested_at = self._loop.time() + REST

    def _decide(self, waiting: list[_Request], cost: Cost, share: float) -> list[_Request]:
        """Decide as many as there is time for, and give back the others."""
        with_model, left, start = cost is self._with_model, [], 0
        while start < len(waiting):
            begun = time.monotonic()
            rows = cost.rows_within(waiting[start].due(share) - begun)
            if not rows and (with_model or start):  # however short its deadline, the first gets an answer
                left.append(waiting[start])
                start += 1
                continue
            batch = waiting[start : (start := start + (rows or LARGEST_BATCH))]
            outcomes = self._authoriser.answer([one.body for one in batch], with_model=with_model)
            cost.observe(len(batch), time.monotonic() - begun)
            for request, outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Answer) and outcome.record and not outcome.is_foreign:
                    self._record(outcome)  # now, so that Kafka works while the next batch is decided
                _settle(request, outcome)
        if waiting and len(left) == len(waiting):
            cost.relax()
        return left

    def _record(self, answer: Answer) -> asyncio.Future[None]:
        """A future that ends when Kafka or the disk has the answer, or neither can take it."""
        if answer.recording is None:
            assert answer.record
            answer.recording, self._recording[answer.token] = self._loop.create_future(), answer
            if self._recorder.is_away:
                self._keep(answer.token)
            else:
                self._recorder.send(answer.token, answer.record)
        return answer.recording

    def _keep(self, token: bytes) -> None:
        if not self._overdue:
            self._loop.call_soon(self._keep_overdue)  # many then share one flush of the disk
        self._overdue.add(token)

    def _keep_overdue(self) -> None:
        answers = [self._recording[token] for token in self._overdue if token in self._recording]
        self._overdue.clear()
        records = {one.token: one.record for one in answers if one.record}
        if records:
            self._recorded(list(records), is_safe=self._recorder.keep(records))

    def _recorded(self, tokens: list[bytes], is_safe: bool = True) -> None:
        for answer in filter(None, (self._recording.pop(token, None) for token in tokens)):
            assert answer.recording and answer.record  # noqa: PT018
            answer.recording.set_result(None)
            answer.recording = None
            if is_safe:
                if not self._unconfirmed:
                    self._loop.call_later(CONFIRMATION, self._confirm)
                self._unconfirmed.append((answer, answer.record))
                answer.record = None

    def _confirm(self) -> None:
        recorded, self._unconfirmed = self._unconfirmed, []
        self._authoriser.confirm(recorded)


def _patience_with(outcome: Answer | Problem) -> float:
    """The share of a deadline for which to wait for whoever else is deciding or recording this id."""
    if outcome is BEING_DECIDED:
        return KAFKA_SHARE
    # Half of the time is left for recording it here, in case the other replica has died.
    return KAFKA_SHARE / 2 if isinstance(outcome, Answer) and outcome.is_foreign and outcome.record else 0


def _settle(request: _Request, outcome: Answer | Problem) -> None:
    if not request.outcome.done():  # it is cancelled if the server stops without it
        request.outcome.set_result(outcome)
