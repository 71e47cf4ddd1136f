"""Encoding the Kafka records that one batch produces: decisions, dead letters and `scored` chunks."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, compress, repeat
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ... import clock
from ...infra.kafka.topics import Topic
from ...infra.records import Fields, Record
from ..batches import TIME, Transactions
from ..decider import Scored
from ..redaction.records import Redaction
from ..redaction.security_codes import without_secrets
from .arrivals import Arrivals
from .messages import Decision, Transaction
from .scored import chunks, scored_table, with_supplements

ROUTES = {"approved": Topic.APPROVED, "declined": Topic.DECLINED, "review": Topic.REVIEW}
"""Those that every deployment has."""
ALL_ROUTES = ROUTES | {"challenge": Topic.CHALLENGE}

_encode = msgspec.json.Encoder().encode


def outputs(
    arrivals: Arrivals,
    scored: Scored,
    derived_names: tuple[str, ...],
    review_window: int,
    position: dict[str, str],
) -> Iterator[Fields]:
    """A decision for each live transaction, a dead letter for each other message, and `scored` chunks.

    The chunks carry `position` as their headers, which say how far the scorer had read.
    """
    decisions = scored.decisions.table(np.full(len(scored.decisions), clock.now()), review_window)
    return chain(
        # The bulkiest first, so that the broker takes them in while the rest are encoded.
        _scored_records(arrivals, scored, derived_names, decisions, position),
        _decision_records(arrivals, scored, decisions),
        # Now, for redacting a large one takes long, and must not hold a transaction open.
        [letter.outgoing(arrivals.redaction) for letter in arrivals.dead_letters],
    )


def _scored_records(
    arrivals: Arrivals,
    scored: Scored,
    derived_names: tuple[str, ...],
    decisions: pa.Table,
    position: dict[str, str],
) -> Iterator[Fields]:
    # Even without rows, for the sake of its position.
    if len(arrivals.transactions) or arrivals.dead_letters or arrivals.supplements:
        table = scored_table(arrivals.transactions, arrivals.live, scored, derived_names, decisions)
        table = table.append_column("partition", pa.array(arrivals.partitions, pa.int32()))
        table = table.append_column("offset", pa.array(arrivals.offsets))
        for chunk in chunks(with_supplements(table, arrivals.supplements)):
            yield Record(Topic.SCORED, None, chunk, position)


def _decision_records(arrivals: Arrivals, scored: Scored, table: pa.Table) -> Iterator[Fields]:
    """Column by column, so that only a review costs a step of Python."""
    batch = scored.decisions.transactions
    known = {"transaction_id": batch.ids, "card_id": batch.cards, "reason": scored.decisions.reasons}
    known |= {"policy_version": scored.decisions.policy_versions, "degraded": scored.decisions.degraded}
    known |= {"reason_codes": scored.decisions.reason_codes, "rule_hits": scored.decisions.rule_hits}
    columns = {
        name: known[name].tolist() if name in known else _values(table[name]) for name in table.column_names
    }
    decisions = list(map(Decision, *columns.values()))
    origins = np.flatnonzero(arrivals.live)
    for row in np.flatnonzero(scored.decisions.reviewed).tolist():
        sent = arrivals.redaction.value(arrivals.records[origins[row]].value or b"")
        _add_payment(decisions[row], batch, row, sent, arrivals.redaction)
    for row, resemblance in scored.decisions.resemblances.items():
        decisions[row].resembled_type, decisions[row].resembles = resemblance
    keys = arrivals.decision_keys()[origins].tolist()
    return zip(map(ALL_ROUTES.__getitem__, columns["route"]), keys, map(_encode, decisions), repeat(None))


class _Payment(msgspec.Struct):
    amount: float
    currency: str | None = None
    merchant_id: str | int | None = None


def _add_payment(review: Decision, batch: Transactions, row: int, sent: bytes, redaction: Redaction) -> None:
    """The event as it was sent, if it is a plain transaction, and else the one that was read from it."""
    amount, currency = float(batch.amounts[row]), batch.currencies[row]
    originals, their_currencies = batch.original_amounts, batch.original_currencies
    if originals is not None and their_currencies is not None and not np.isnan(originals[row]):
        review.converted_amount, review.converted_currency = amount, currency
        amount, currency = float(originals[row]), their_currencies[row]
    with suppress(ValueError, RecursionError):
        said = msgspec.json.decode(sent, type=_Payment)
        merchant = None if said.merchant_id in (None, "") else str(said.merchant_id)
        stated = said.amount, (said.currency or "").upper() or None, merchant
        if not redaction.fields and stated == (amount, currency, batch.merchants[row]):
            review.transaction = msgspec.Raw(sent)
            return
    features = without_secrets(batch.features[row : row + 1])
    # By way of text, a float32 becomes 0.1 and not 0.10000000149011612.
    values = [*(float(str(number)) for number in features.numeric[0]), *features.categorical[0]]
    known = compress(zip(features.schema.names, values, strict=True), ~features.missing()[0])
    stamp: Any = review.timestamp
    read = Transaction(
        review.transaction_id, stamp, amount, currency, review.card_id, batch.merchants[row], dict(known)
    )
    review.transaction = msgspec.Raw(redaction.value(_encode(read)))


def _values(column: pa.ChunkedArray) -> list[Any]:
    """A column of one value, such as the model's version, makes one object for all rows."""
    is_constant = len(column) > 1 and column[1:].equals(column[:-1])
    distinct = column[:1] if is_constant else column
    values: list[Any] = (clock.spelled(distinct) if column.type == TIME else distinct).to_numpy().tolist()
    return values * len(column) if is_constant else values
