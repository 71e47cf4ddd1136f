"""The feedback service's part in reviews: it opens cases, enforces deadlines, and runs the outbox relay."""

import logging
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from threading import Event
from typing import Any

from confluent_kafka import Message
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from ...clock import SECOND
from ...errors import OutageError
from ...infra import health
from ...infra.kafka.bounds import Bounds
from ...infra.kafka.cursor import BEGINNING, Cursor
from ...infra.kafka.reading import received
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ...models.policy.policy import Costs
from ...stream.codecs.avro_decisions import DecisionFormat
from ...stream.dead_letters.letter import DeadLetter, Refusal, count_dead_letters
from ...stream.redaction.records import Redaction
from ...stream.redaction.tokens import Tokens
from ...stream.rollout.announcements import announced_erasures
from .. import metrics
from . import cases, outbox
from .db.card_migration import replace_card_numbers
from .db.database import Database, cause
from .db.tables import desk
from .messages import redacted
from .progress import Progress
from .reconciliation import GROUP, Reconciliation
from .relay import Relay

IDLE = 0.1
CHECKPOINT_INTERVAL = 10
"""Seconds. It bounds what the next start has to read back."""

_log = logging.getLogger(__name__)


@contextmanager
def consuming_cases(
    settings: Settings, costs: Costs, *, has_run_before: bool = False, skip_lost: bool = False
) -> Iterator[Future[None]]:
    """Run a `CaseConsumer` in its own thread, so that no deadline waits for the ledger.

    The future ends early only if the consumer fails.
    """
    stop = Event()

    def serve(database: Database) -> None:
        try:
            with closing(CaseConsumer(settings, database, costs, stop, skip_lost)) as case_consumer:
                case_consumer.catch_up(has_run_before)
                while not stop.is_set():
                    case_consumer.work()
                    health.working("cases")
        except DBAPIError as error:
            raise OutageError(f"The database {database.name} fails: {cause(error)}") from error

    with closing(Database(settings)) as database, ThreadPoolExecutor(1, "cases") as thread:
        _log.info("Keeping the cases in %s.", database.name)
        try:
            yield thread.submit(health.persevere, "cases", partial(serve, database), stop)
        finally:
            stop.set()


class CaseConsumer:
    """The consumer of `decisions.review`, which opens a case for each review and expires overdue ones.

    Its offsets are stored with the cases, in one database transaction.
    """

    def __init__(
        self, settings: Settings, database: Database, costs: Costs, stop: Event, skip_lost: bool = False
    ) -> None:
        self._settings, self._database, self._costs, self._stop = settings, database, costs, stop
        self._progress, self._redaction = Progress(settings, database), Redaction(Tokens(settings))
        self._format, self._erasures = DecisionFormat(settings), announced_erasures(settings)
        self._relay = Relay(settings, self._progress)
        self._reconciliation = Reconciliation(settings, self._progress, stop, skip_lost)
        self._topic = Topic.REVIEW.named(settings)
        self._stored = {self._topic: self._progress.position(self._topic) or BEGINNING}
        self._cursor = Cursor(settings, GROUP, self._stored, skip_lost=skip_lost)
        self._is_busy, self._next_checkpoint = False, 0.0

    def catch_up(self, has_run_before: bool) -> None:
        """Before any `work`: open a case for each review so far, and learn which are settled."""
        self._reconciliation.prepare(has_run_before)
        ends = Bounds(self._settings, self._topic).ends()
        for records in self._cursor.read_to(ends, cases.AT_ONCE, self._stop):
            self._open(records)
            health.alive("cases")
        self._reconciliation.catch_up()
        if not self._stop.is_set():
            replace_card_numbers(self._database, self._redaction)

    def work(self) -> None:
        """One step: open new cases, expire overdue ones, relay the outbox, and checkpoint if due."""
        self._reconciliation.check()
        self._open(self._cursor.read(cases.AT_ONCE, 0 if self._is_busy else IDLE))
        with self._progress.reading() as turn:
            overdue, waiting_since = cases.overdue(turn), outbox.waiting_since(turn)
            metrics.BACKLOG.set(turn.sql.scalar(select(desk.c.open_cases)) or 0)
            metrics.OUTBOX_WAIT.set((turn.now - (waiting_since or turn.now)) / SECOND)
        if overdue:
            with self._progress.writing() as turn:
                cases.expire(turn, overdue)
        self._is_busy = bool(overdue) or waiting_since is not None
        if self._is_busy:
            self._relay.send()
        if time.monotonic() > self._next_checkpoint:
            self._reconciliation.advance()
            self._next_checkpoint = time.monotonic() + CHECKPOINT_INTERVAL

    def close(self) -> None:
        self._cursor.close()

    def _open(self, records: list[Message]) -> None:
        if self._cursor.positions == self._stored:
            return
        rows, letters = [], []
        for record in map(received, records):
            try:
                record = self._format.read(record)
                review = redacted(record.key, record.value, self._redaction)
                rows.append(cases.case_row(*review, self._costs))
            except Refusal as refusal:
                letters.append(DeadLetter(record, refusal.cause, refusal.detail))
        rows = [row for row in rows if not self._erasures.cover_case(row["transaction_id"], row["opened_at"])]
        with self._progress.writing() as turn:
            since = turn.sql.execute(select(desk.c.cases_from, desk.c.finals_from)).one()
            cases.open_cases(turn, [row for row in rows if _gets_a_case(row, *since)])
            outbox.post(turn, (letter.outgoing(self._redaction) for letter in letters))
            self._progress.store(turn, self._cursor.positions)
        self._stored = dict(self._cursor.positions)
        count_dead_letters(Topic.REVIEW, letters)


def _gets_a_case(review: Mapping[str, Any], cases_from: int, finals_from: int | None) -> bool:
    """True unless the review ended before this database was made and Kafka cannot show if it was settled."""
    is_on_record = finals_from is not None and review["opened_at"] >= finals_from
    return bool(review["review_by"] >= cases_from or is_on_record)
