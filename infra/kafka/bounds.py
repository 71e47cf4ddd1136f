"""Looking up the offsets at which topics begin and end, and those of a given time."""

from confluent_kafka import TopicPartition
from confluent_kafka.admin import ListOffsetsResultInfo, OffsetSpec  # type: ignore[attr-defined]

from ..settings import Settings
from . import clients
from .cursor import Position
from .reading import EARLIEST, LATEST, list_offsets
from .topic_watch import TopicWatch


class Bounds:
    """Offset lookups for some topics.

    Like a `Cursor`, it raises `TopicChangedError` when a topic grows or is recreated.
    """

    def __init__(self, settings: Settings, *topics: str) -> None:
        self.watch, self._admin = TopicWatch(settings, *topics), clients.admin(settings)

    def ends(self) -> dict[str, Position]:
        """The positions after all records, also those of transactions that are still open."""
        return self._positions(self._list(LATEST))

    def at(self, time: int) -> dict[str, Position]:
        """The positions of the first records that Kafka received at this time or later."""
        ends = self._list(LATEST)
        return self._positions(ends | self._first_from(time))

    def complete_from(self, now: int) -> int:
        """A time from which retention has removed nothing."""
        if not (cut := [place for place, first in self._list(EARLIEST).items() if first.offset > 0]):
            return 0
        oldest = self._first_from(0)
        return max(oldest[place].timestamp if place in oldest else now for place in cut)

    def _first_from(self, time: int) -> dict[TopicPartition, ListOffsetsResultInfo]:
        found = self._list(OffsetSpec.for_timestamp(time))
        return {place: first for place, first in found.items() if first.offset >= 0}

    def _list(self, which: OffsetSpec) -> dict[TopicPartition, ListOffsetsResultInfo]:
        places = [TopicPartition(one.topic, one.partition) for one in self.watch.partitions()]
        found = list_offsets(self._admin, places, which)
        self.watch.confirm()
        return found

    def _positions(self, found: dict[TopicPartition, ListOffsetsResultInfo]) -> dict[str, Position]:
        return {
            name: Position(
                layout.id, {p.partition: one.offset for p, one in found.items() if p.topic == name}
            )
            for name, layout in self.watch.layouts.items()
        }
