"""The outbox relay. A crash between sending rows and deleting them is repaired by reconciliation.py."""

from ...errors import OutageError
from ...infra.kafka.topics import Topic
from ...infra.records import Record
from ...infra.settings import Settings
from ...stream.codecs.avro_decisions import DecisionFormat
from ...stream.kafka.sink import Sink
from .. import metrics
from . import outbox
from .messages import decision_in
from .progress import Progress

AT_ONCE = 500


class Relay:
    """The transactional producer that moves records from the outbox to Kafka.

    It fences any earlier relay. After an error, only a reconciliation can tell what has been sent.
    """

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._progress, self._sink = progress, Sink(settings, "relay")
        self._format = DecisionFormat(settings)

    def send(self) -> None:
        """Send one batch from the outbox, and delete its rows."""
        # As a write, so that a database which is set back to before these rows is noticed.
        with self._progress.writing() as turn:
            rows = outbox.waiting(turn, *Topic, most=AT_ONCE)
        records = [Record(Topic(row.topic), row.key, row.value, row.headers) for row in rows]
        if self._sink.commit(self._format.written(records)):
            for record in records:
                if record.topic in (Topic.APPROVED, Topic.DECLINED):
                    metrics.FINAL_DECISIONS.labels(decision_in(record.value or b"").decided_by).inc()
            self._forget([row.id for row in rows])
        else:
            raise OutageError(self._sink.trouble or "Kafka aborts the relay's transaction.")

    def _forget(self, ids: list[int]) -> None:
        with self._progress.writing() as turn:
            outbox.remove(turn, ids)
