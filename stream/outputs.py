"""The records that one batch leaves on Kafka."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..infra.topics import Topic
from . import clock
from .decider import Scored
from .decisions import TIME, spelled
from .decoding import Arrivals
from .messages import Decision
from .records import Record
from .scored import chunks, scored_table

ROUTES = {"approved": Topic.APPROVED, "declined": Topic.DECLINED, "review": Topic.REVIEW}

_encode = msgspec.json.Encoder().encode


def outputs(
    arrivals: Arrivals, scored: Scored, derived_names: tuple[str, ...], review_window: int
) -> Iterator[Record]:
    """A decision for each live transaction, a dead letter for each other message, and `scored` chunks."""
    decisions = scored.decisions.table(np.full(len(scored.decisions), clock.now()), review_window)
    rows = zip(np.flatnonzero(arrivals.live), *map(_values, decisions.columns), strict=True)
    for place, (row, *fields) in enumerate(rows):
        decision, record = Decision(*fields), arrivals.records[row]
        if decision.route == "review":
            decision.transaction = msgspec.Raw(record.value() or b"")
            if resemblance := scored.decisions.resemblances.get(place):
                decision.resembled_type, decision.resembles = resemblance
        key = record.key() or (decision.card_id or decision.transaction_id).encode()
        yield Record(ROUTES[decision.route], key, _encode(decision))

    yield from (letter.outgoing() for letter in arrivals.dead_letters)

    if len(arrivals.transactions):
        table = scored_table(arrivals.transactions, arrivals.live, scored, derived_names, decisions)
        partitions = pa.array([record.partition() for record in arrivals.records], pa.int32())
        for chunk in chunks(table.append_column("partition", partitions)):
            yield Record(Topic.SCORED, None, chunk)


def _values(column: pa.ChunkedArray) -> list[Any]:
    return list((spelled(column) if column.type == TIME else column).to_numpy().tolist())
