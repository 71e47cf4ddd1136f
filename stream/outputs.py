"""The records that one batch leaves on Kafka."""

from collections.abc import Iterator
from itertools import chain, compress, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from confluent_kafka import Message

from ..infra.topics import Topic
from . import clock
from .decider import Scored
from .decisions import TIME
from .decoding import Arrivals
from .messages import Decision
from .records import Fields, Record
from .scored import chunks, scored_table

ROUTES = {"approved": Topic.APPROVED, "declined": Topic.DECLINED, "review": Topic.REVIEW}

_encode = msgspec.json.Encoder().encode


def outputs(
    arrivals: Arrivals, scored: Scored, derived_names: tuple[str, ...], review_window: int
) -> Iterator[Fields]:
    """A decision for each live transaction, a dead letter for each other message, and `scored` chunks."""
    decisions = scored.decisions.table(np.full(len(scored.decisions), clock.now()), review_window)
    return chain(
        # The bulkiest first, so that the broker takes them in while the rest are encoded.
        _scored_records(arrivals, scored, derived_names, decisions),
        _decision_records(list(compress(arrivals.records, arrivals.live.tolist())), scored, decisions),
        (letter.outgoing() for letter in arrivals.dead_letters),
    )


def _scored_records(
    arrivals: Arrivals, scored: Scored, derived_names: tuple[str, ...], decisions: pa.Table
) -> Iterator[Fields]:
    if len(arrivals.transactions):
        table = scored_table(arrivals.transactions, arrivals.live, scored, derived_names, decisions)
        partitions = pa.array([record.partition() for record in arrivals.records], pa.int32())
        for chunk in chunks(table.append_column("partition", partitions)):
            yield Record(Topic.SCORED, None, chunk)


def _decision_records(origins: list[Message], scored: Scored, table: pa.Table) -> Iterator[Fields]:
    """Column by column, so that only a review costs a step of Python."""
    columns = {name: _values(table[name]) for name in table.column_names}
    decisions = list(map(Decision, *columns.values()))
    for row in np.flatnonzero(scored.decisions.reviewed).tolist():
        decisions[row].transaction = msgspec.Raw(origins[row].value() or b"")
    for row, resemblance in scored.decisions.resemblances.items():
        decisions[row].resembled_type, decisions[row].resembles = resemblance
    keys = [
        origin.key() or (decision.card_id or decision.transaction_id).encode()
        for origin, decision in zip(origins, decisions, strict=True)
    ]
    return zip(map(ROUTES.__getitem__, columns["route"]), keys, map(_encode, decisions), repeat(None))


def _values(column: pa.ChunkedArray) -> list[Any]:
    values: list[Any] = (clock.spelled(column) if column.type == TIME else column).to_numpy().tolist()
    return values
