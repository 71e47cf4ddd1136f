"""Bringing the database up to what Kafka holds, before anything is settled or sent.

The database stores how far it accounts for each topic that the relay writes. Beyond that may lie records
that it does not know to be sent: after a crash, a restore, the loss of the database, or a time in which
another tool settled the reviews. Those are read back. Kafka's final decision stands, and what Kafka
already holds is taken out of the outbox.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from threading import Event

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Message
from sqlalchemy import select, update

from ...clock import HOUR
from ...infra import health
from ...infra.kafka.bounds import Bounds
from ...infra.kafka.cursor import BEGINNING, Cursor, Position
from ...infra.kafka.reading import headers_of, received
from ...infra.kafka.topics import Topic
from ...infra.records import Received
from ...infra.settings import Settings
from ...stream.codecs.avro_decisions import DecisionFormat
from ...stream.codecs.messages import Settler
from ...stream.codecs.values import milliseconds
from ...stream.dead_letters.letter import Refusal
from ..labels.decoding import decode_labels
from . import cases, outbox, verdicts
from .db.database import Turn
from .db.tables import cases as case_table
from .db.tables import desk
from .messages import Outcome, decision_in
from .progress import Progress

GROUP = "dubio-feedback"
FINAL = Topic.APPROVED, Topic.DECLINED
AT_ONCE = 10_000
CLOCK_SKEW = HOUR
"""Allowed between the scorers and the brokers."""

_log = logging.getLogger(__name__)


class Final(msgspec.Struct):
    """The fields of a final decision on Kafka that are needed to settle its case."""

    transaction_id: str
    route: Outcome
    decided_by: Settler
    decided_at: datetime


_decode_final = msgspec.json.Decoder(Final).decode


class Reconciliation:
    """Reads back the topics that the relay writes, and updates the cases and the outbox to match.

    Create it after the relay, which fences earlier relays: only then does Kafka hold all that they sent.
    """

    def __init__(self, settings: Settings, progress: Progress, stop: Event, skip_lost: bool) -> None:
        self._settings, self._progress, self._stop, self._skip_lost = settings, progress, stop, skip_lost
        self._format = DecisionFormat(settings)
        # Decisions first, for they tell whether a verdict came in time.
        self._duties: dict[str, tuple[Callable[[bytes], object], Callable[[Turn, list[Message]], None]]] = {
            **{topic.named(settings): (self._final_in, self._adopt_decisions) for topic in FINAL},
            Topic.LABELS.named(settings): (lambda value: b"investigator" in value, _adopt_verdicts),
            Topic.DEAD_LETTERS.named(settings): (lambda _: True, _forget_dead_letters),
        }
        self._bounds = Bounds(settings, *self._duties)
        self._ends = self._bounds.ends()

    def prepare(self, has_run_before: bool) -> None:
        """Before any case is opened: find out where to begin, if the database has never said."""
        with self._progress.reading() as turn:
            is_new = turn.sql.scalar(select(desk.c.cases_from)) is None
            latest = turn.sql.scalar(select(case_table.c.opened_at).order_by(case_table.c.id.desc()).limit(1))
            # It knows of all that was sent before its latest case, except for what waits in its outbox.
            known_until = min(latest or 0, outbox.waiting_since(turn) or turn.now)
        if is_new:
            self._prepare_new(has_run_before)
        elif not any(map(self._progress.position, self._duties)):
            starts = self._bounds.at(max(known_until - CLOCK_SKEW, 0))
            with self._progress.writing() as turn:
                self._progress.store(turn, starts)

    def catch_up(self) -> None:
        """Adopt what Kafka holds beyond the stored offsets. Call this once every review has its case."""
        for name, (is_wanted, adopt) in self._duties.items():
            start = self._progress.position(name) or BEGINNING
            for records, reached in self._read(name, start, is_wanted):
                with self._progress.writing() as turn:
                    for first in range(0, len(records), cases.AT_ONCE):
                        adopt(turn, records[first : first + cases.AT_ONCE])
                    self._progress.store(turn, {name: reached})

    def check(self) -> None:
        """Raise if one of the topics has changed, as when it is deleted or made again."""
        self._bounds.watch.check()

    def advance(self) -> None:
        """Checkpoint the topics' end offsets.

        Call this only after catching up and between two sends, when the database accounts for all of them.
        """
        ends = self._bounds.ends()
        with self._progress.writing() as turn:
            self._progress.store(turn, ends)

    def _prepare_new(self, has_run_before: bool) -> None:
        """An overdue review gets no case if it may have been settled in a way that Kafka does not show."""
        names = [topic.named(self._settings) for topic in FINAL]
        has_finals = any(found for name in names for found, _ in self._read(name, BEGINNING, self._final_in))
        if self._stop.is_set():
            return
        with self._progress.reading() as turn:
            now = turn.now
        finals_from = Bounds(self._settings, *names).complete_from(now) if has_finals else None
        cases_from = now if has_finals or has_run_before else 0
        starts = {
            name: end._replace(offsets=dict.fromkeys(end.offsets, OFFSET_BEGINNING)) if has_finals else end
            for name, end in self._ends.items()
        }
        with self._progress.writing() as turn:
            turn.sql.execute(update(desk).values(cases_from=cases_from, finals_from=finals_from))
            self._progress.store(turn, starts)

    def _read(
        self, name: str, start: Position, is_wanted: Callable[[bytes], object]
    ) -> Iterator[tuple[list[Message], Position]]:
        if start.reaches(self._ends[name]) or self._stop.is_set():
            return
        with closing(Cursor(self._settings, GROUP, {name: start}, skip_lost=self._skip_lost)) as cursor:
            wanted: list[Message] = []
            for records in cursor.read_to({name: self._ends[name]}, AT_ONCE, self._stop):
                wanted += [record for record in records if is_wanted(record.value() or b"")]
                health.alive("cases")
                if len(wanted) >= cases.AT_ONCE:
                    yield wanted, cursor.positions[name]
                    wanted = []
            yield wanted, cursor.positions[name]

    def _final_in(self, message: bytes) -> tuple[str, cases.Settlement] | None:
        # Nearly all are the model's, and a search is far quicker than a refusal.
        if b"investigator" in message or b"deadline" in message:
            with suppress(ValueError, RecursionError, Refusal):
                final = _decode_final(
                    self._format.read(Received(None, message, {}, 0, "", 0, 0)).value or b""
                )
                at = milliseconds(final.decided_at)
                return final.transaction_id, cases.Settlement(at, final.decided_by, final.route)
        return None

    def _adopt_decisions(self, turn: Turn, records: list[Message]) -> None:
        found = (self._final_in(record.value() or b"") for record in reversed(records))
        _settle_as_on_kafka(turn, dict(filter(None, found)))


def _settle_as_on_kafka(turn: Turn, finals: dict[str, cases.Settlement]) -> None:
    unsent = {decision_in(row.value).transaction_id: row.id for row in outbox.waiting(turn, *FINAL)}
    found = cases.of_transactions(turn, list(finals))
    outbox.remove(turn, [unsent[name] for name in found if name in unsent])
    news = {
        case: finals[name]
        for name, case in found.items()
        if case.settled_at is None or (name in unsent and case.settlement != finals[name])
    }
    if news:
        cases.adopt(turn, news)
        verdicts.make_late(turn, [case.id for case in news])
        _log.warning("%d cases take the final decision that Kafka already holds.", len(news))


def _adopt_verdicts(turn: Turn, records: list[Message]) -> None:
    sent = {record.value() for record in records}
    outbox.remove(turn, [row.id for row in outbox.waiting(turn, Topic.LABELS) if row.value in sent])
    said = [
        verdicts.Said(
            one["transaction_id"], one["is_fraud"], one["fraud_type"], milliseconds(one["timestamp"])
        )
        for one in decode_labels(map(received, records))[0].drop_columns("arrived_at").to_pylist()
        if one["source"] == "investigator" and one["is_fraud"] is not None
    ]
    if recovered := verdicts.recover(turn, said):
        _log.warning("%d verdicts are recovered from their labels.", recovered)


def _forget_dead_letters(turn: Turn, records: list[Message]) -> None:
    if waiting := outbox.waiting(turn, Topic.DEAD_LETTERS):
        sent = {_origin(record.value(), headers_of(record)) for record in records}
        outbox.remove(turn, [row.id for row in waiting if _origin(row.value, row.headers) in sent])


def _origin(value: bytes | None, headers: dict[str, str]) -> tuple[object, ...]:
    return value, *map(headers.get, ("topic", "partition", "offset"))
