"""Encoding the Kafka records that one batch produces: decisions, dead letters and `scored` chunks."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import compress, repeat
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ... import clock
from ...infra.kafka.topics import Topic
from ...infra.records import Fields, Record
from ..batches import Decisions, Transactions
from ..decider import Scored
from ..redaction.records import Redaction
from ..redaction.security_codes import without_secrets
from .arrivals import Arrivals
from .messages import Decision, Transaction
from .scored import SUPPLEMENT, chunks, scored_table, with_supplements
from .served import with_served_decisions, with_served_features

ROUTES = {"approved": Topic.APPROVED, "declined": Topic.DECLINED, "review": Topic.REVIEW}
"""Those that every deployment has."""
ALL_ROUTES = ROUTES | {"challenge": Topic.CHALLENGE}

_encode = msgspec.json.Encoder().encode


class Outputs(NamedTuple):
    """What a batch writes to Kafka."""

    chunks: list[Fields]
    decisions: list[Fields]
    """One for each live transaction, in their order."""
    dead_letters: list[Fields]


def outputs(
    arrivals: Arrivals,
    scored: Scored,
    derived_names: tuple[str, ...],
    review_window: int,
    position: dict[str, str],
) -> Outputs:
    """The chunks of `scored` carry `position` as their headers, which say how far the scorer had read."""
    now = clock.now()
    decisions = scored.decisions.table(np.full(len(scored.decisions), now), review_window)
    records = decision_records(arrivals, scored.decisions, now, review_window)
    if arrivals.served:
        scored = with_served_features(scored, arrivals.served, derived_names)
        records = _with_adopted(records, arrivals)
    return Outputs(
        list(_scored_records(arrivals, scored, derived_names, decisions, position)),
        list(records),
        [letter.outgoing(arrivals.redaction) for letter in arrivals.dead_letters],
    )


def _with_adopted(own: Iterator[Fields], arrivals: Arrivals) -> Iterator[Fields]:
    keys = arrivals.decision_keys()
    for row in arrivals.live.nonzero()[0].tolist():
        served = arrivals.served.get(row)
        yield (
            (ALL_ROUTES[served.decided.route], keys[row], bytes(served.decision), None)
            if served
            else next(own)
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
        more = {
            "partition": pa.array(arrivals.partitions.astype(np.int32)),
            "offset": pa.array(arrivals.offsets),
            SUPPLEMENT: pa.array(np.zeros(len(arrivals.offsets), bool)),
        }
        table = scored_table(
            arrivals.transactions, arrivals.undecided, scored, derived_names, decisions, more
        )
        table = with_served_decisions(table, arrivals.served) if arrivals.served else table
        for chunk in chunks(with_supplements(table, arrivals.supplements)):
            yield Record(Topic.SCORED, None, chunk, position)


def decision_records(
    arrivals: Arrivals, decided: Decisions, decided_at: int, review_window: int
) -> Iterator[Fields]:
    """The JSON of the decision on each undecided transaction. Only a review costs a step of Python."""
    columns = _as_lists(decided.columns(np.full(len(decided), decided_at), review_window))
    decisions, (origins,) = list(map(Decision, *columns.values())), arrivals.undecided.nonzero()
    for row in decided.reviewed.nonzero()[0].tolist():
        sent = arrivals.redaction.value(arrivals.records[origins[row]].value or b"")
        _add_payment(decisions[row], decided.transactions, row, sent, arrivals.redaction)
    for row, resemblance in decided.resemblances.items():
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


def _as_lists(columns: dict[str, NDArray[Any]]) -> dict[str, list[Any]]:
    """With times as text. One that many rows share is spelled once."""
    times = {name: one.view(np.int64).tolist() for name, one in columns.items() if one.dtype.kind == "M"}
    distinct = [time for time in set().union(*times.values()) if time >= clock.EARLIEST]
    stamp = dict(zip(distinct, clock.rfc3339(np.array(distinct, np.int64)), strict=True)).get
    return {
        name: list(map(stamp, times[name])) if name in times else one.tolist()
        for name, one in columns.items()
    }
