"""The feedback service's part in reviews: it opens cases, keeps their deadlines, and runs the relay."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from threading import Event

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition
from sqlalchemy import delete, insert, select, update
from sqlalchemy.exc import DBAPIError

from ...errors import OutageError, ServiceError
from ...infra import health, kafka
from ...infra.consuming import BOUNDED, is_record
from ...infra.settings import Settings
from ...infra.topics import Topic
from ...models.policy import Costs
from ...stream import dead_letters
from ...stream.clock import SECOND
from ...stream.dead_letters import DeadLetter, Refusal
from ...stream.redaction import Redaction
from ...stream.tokens import Tokens
from .. import metrics
from . import cases, outbox
from .card_migration import replace_card_numbers
from .database import Database, cause
from .relay import Relay, has_sent
from .reviews import redacted
from .tables import desk, places

IDLE = 0.1

_log = logging.getLogger(__name__)


@contextmanager
def clerking(
    settings: Settings, costs: Costs, *, has_run_before: bool = False, skip_lost: bool = False
) -> Iterator[Future[None]]:
    """In a thread of its own, so that no deadline waits for the ledger. It ends early only to fail."""
    stop = Event()
    with closing(Database(settings)) as database, ThreadPoolExecutor(1, "clerk") as thread:
        # Reviews from before this database have been settled by other means, and must not be again.
        has_run_before = has_run_before or has_sent(settings)
        with database.writing() as turn:
            start = turn.now if has_run_before else 0
            turn.sql.execute(update(desk).where(desk.c.cases_from.is_(None)).values(cases_from=start))
        _log.info("Keeping the cases in %s.", database.name)
        try:
            serve = partial(_serve, settings, database, costs, skip_lost, stop)
            yield thread.submit(health.persevere, "cases", serve, stop)
        finally:
            stop.set()


def _serve(settings: Settings, database: Database, costs: Costs, skip_lost: bool, stop: Event) -> None:
    try:
        with closing(Clerk(settings, database, costs, skip_lost)) as clerk:
            while not stop.is_set():
                clerk.work()
                health.working("cases")
    except DBAPIError as error:
        raise OutageError(f"The database {database.name} fails: {cause(error)}") from error


class Clerk:
    """Its place in `decisions.review` is stored with the cases, in one transaction."""

    def __init__(self, settings: Settings, database: Database, costs: Costs, skip_lost: bool = False) -> None:
        self._database, self._costs, self._is_busy = database, costs, False
        self._relay, self._redaction = Relay(settings, database), Redaction(Tokens(settings))
        replace_card_numbers(database, self._redaction)
        with database.reading() as turn:
            self._cases_from = turn.sql.scalar(select(desk.c.cases_from)) or 0
            self._places = {row.partition: row.next_offset for row in turn.sql.execute(select(places))}
        starts = [
            TopicPartition(one.topic, one.partition, self._places.get(one.partition, OFFSET_BEGINNING))
            for one in kafka.partitions(settings, Topic.REVIEW.named(settings))
        ]
        config = {"enable.partition.eof": True, "auto.offset.reset": "earliest" if skip_lost else "error"}
        self._consumer = kafka.consumer(settings, "dubio-feedback", BOUNDED | config)
        self._consumer.assign(starts)

    def work(self) -> None:
        """A little of each duty."""
        self._open(self._consumer.consume(cases.AT_ONCE, 0 if self._is_busy else IDLE))
        with self._database.reading() as turn:
            overdue = cases.overdue(turn)
            metrics.BACKLOG.set(turn.sql.scalar(select(desk.c.open_cases)) or 0)
            metrics.OUTBOX_WAIT.set((turn.now - (outbox.waiting_since(turn) or turn.now)) / SECOND)
        if overdue:
            with self._database.writing() as turn:
                cases.expire(turn, overdue)
        self._is_busy = self._relay.send() > 0

    def close(self) -> None:
        self._consumer.close()

    def _open(self, records: list[Message]) -> None:
        rows, letters, reached = [], [], dict(self._places)
        for record in records:
            error, partition, offset = record.error(), record.partition() or 0, record.offset() or 0
            if error and error.code() == KafkaError._PARTITION_EOF:
                reached[partition] = offset  # past the commit marker, which retention may remove last
            elif error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise ServiceError(
                    f"Partition {partition} of {record.topic()} does not hold the review that is next to get "
                    f"a case: retention has removed it, or {self._database.name} is of another Kafka. To go "
                    "on without what is lost, start once with --skip-lost."
                )
            elif is_record(record):
                reached[partition] = offset + 1
                try:
                    review = redacted(record.key(), record.value(), self._redaction)
                    rows.append(cases.case_row(*review, self._costs))
                except Refusal as refusal:
                    letters.append(DeadLetter(record, refusal.cause, refusal.detail))
        if reached != self._places:
            with self._database.writing() as turn:
                cases.open_cases(turn, [row for row in rows if row["review_by"] >= self._cases_from])
                outbox.post(turn, (letter.outgoing(self._redaction) for letter in letters))
                turn.sql.execute(delete(places))
                turn.sql.execute(insert(places).values(list(reached.items())))
            self._places = reached
            dead_letters.count(Topic.REVIEW, letters)
