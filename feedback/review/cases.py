"""Review cases in the database, from their opening to their one final decision."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Select, bindparam, delete, insert, select, update

from ...clock import HOUR, stamp
from ...models.policy.policy import Costs
from ...stream.codecs.messages import Action, Settler
from ...stream.redaction.card_numbers import mask
from . import outbox
from .auth import audit
from .db.database import Turn
from .db.tables import accounts, cases, claims, desk, skips
from .errors import MissingError
from .messages import OUTCOMES, Outcome, decision_in, final_decision, read_review

AT_ONCE = 500
SEARCHED = 150
"""Characters of each id. PostgreSQL bounds the size of an index's rows."""
DEADLINE = "(deadline)"
RECOVERED = "(recovered)"
"""In the audit trail. No account can have these names."""

IS_OPEN = cases.c.settled_at.is_(None)

_log = logging.getLogger(__name__)


class Settlement(NamedTuple):
    """When, by whom and how a case was settled; all None while it is open."""

    settled_at: int | None
    settled_by: Settler | None
    outcome: Outcome | None


@dataclass(frozen=True)
class Case:
    """A payment that was sent to review, with its deadline, its claim and its settlement."""

    id: int
    transaction_id: str
    card_id: str | None
    merchant_id: str | None
    amount: float
    currency: str | None
    paid_at: int
    reason: str
    action: Action
    fraud_probability: float
    expected_loss: float
    """Of letting `action` stand."""
    opened_at: int
    review_by: int
    settled_at: int | None
    settled_by: Settler | None
    outcome: Outcome | None
    lot: str
    claimed_by: str | None
    claimed_until: int | None

    @property
    def settlement(self) -> Settlement:
        return Settlement(self.settled_at, self.settled_by, self.outcome)


def lot_of(card_id: str | None, transaction_id: str) -> str:
    """The key under which cases are claimed together: the card, or the payment if it has none."""
    return f"card {card_id}" if card_id else f"payment {transaction_id}"


def as_searched(name: str) -> str:
    return name.casefold()[:SEARCHED]


def searchable(transaction_id: str, card_id: str | None, merchant_id: str | None) -> str:
    """A case's search text. The ids are masked as they are shown, or a search could reveal hidden digits."""
    shown = transaction_id, *(mask(one) for one in (card_id, merchant_id) if one)
    return "\n".join(["", *map(as_searched, shown), ""])


def case_row(key: bytes | None, message: bytes | None, costs: Costs) -> dict[str, Any]:
    """The row that `open_cases` inserts for a review message. Raises `Refusal` for an invalid one."""
    review = read_review(key, message)
    payment, (paid_at, opened_at, review_by) = review.transaction, review.times
    merchant = None if payment.merchant_id in (None, "") else str(payment.merchant_id)
    amount, currency = payment.amount, payment.currency
    if review.converted_amount is not None:
        amount, currency = review.converted_amount, review.converted_currency
    losses = costs.expected(np.array(review.fraud_probability), np.array(amount))
    loss = float(losses[review.action == "decline"])
    return {
        "transaction_id": review.transaction_id,
        "card_id": review.card_id,
        "merchant_id": merchant,
        "amount": amount,
        "currency": (currency or "").upper() or None,
        "paid_at": paid_at,
        "reason": review.reason,
        "action": review.action,
        "fraud_probability": review.fraud_probability,
        "expected_loss": loss,
        "opened_at": opened_at,
        "review_by": review_by,
        "lot": lot_of(review.card_id, review.transaction_id),
        # An hour nearer its deadline counts as twice the loss. Time moves all alike, so an index keeps this.
        "rank": review_by / HOUR - math.log2(1 + loss),
        "searchable": searchable(review.transaction_id, review.card_id, merchant),
        "key": key,
        "message": message,
    }


def open_cases(turn: Turn, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert one case for each transaction: of several reviews, the first counts."""
    ids = [row["transaction_id"] for row in rows]
    known = set(turn.sql.scalars(select(cases.c.transaction_id).where(cases.c.transaction_id.in_(ids))))
    new = []
    for row in rows:
        if row["transaction_id"] not in known:
            known.add(row["transaction_id"])
            new.append(row)
    if repeats := len(rows) - len(new):
        _log.warning("%d reviews repeat the id of a transaction that has a case, and get none.", repeats)
    if new:
        turn.sql.execute(insert(cases), new)
        turn.sql.execute(update(desk).values(open_cases=desk.c.open_cases + len(new)))


def overdue(turn: Turn) -> list[int]:
    due = select(cases.c.id).where(IS_OPEN, cases.c.review_by <= turn.now)
    return list(turn.sql.scalars(due.order_by(cases.c.review_by).limit(AT_ONCE)))


def expire(turn: Turn, ids: Sequence[int]) -> None:
    """Settle those of these cases that are still open, each by its own `action`."""
    for action, outcome in OUTCOMES.items():
        settled = settle(turn, cases.c.id.in_(ids) & (cases.c.action == action), action, "deadline")
        audit.record_each(turn, DEADLINE, [(outcome, "", one) for one in settled])


def settle(turn: Turn, which: ColumnElement[bool], action: Action, by: Settler) -> list[int]:
    """Close these cases and put their final decisions in the outbox; nothing else makes a final decision.

    Returns the ids of those that were still open.
    """
    closing = update(cases).where(which, IS_OPEN)
    closing = closing.values(settled_at=turn.now, settled_by=by, outcome=OUTCOMES[action])
    rows = turn.sql.execute(closing.returning(cases.c.id, cases.c.key, cases.c.message)).all()
    outbox.post(turn, (final_decision(row.key, row.message, action, by, turn.now) for row in rows))
    ids = [row.id for row in rows]
    _leave_queue(turn, ids)
    return ids


def adopt(turn: Turn, settled: Mapping[Case, Settlement]) -> None:
    """Record final decisions that Kafka already holds, in place of any that these cases have."""
    rows = [{"case": case.id, **settlement._asdict()} for case, settlement in settled.items()]
    turn.sql.execute(update(cases).where(cases.c.id == bindparam("case")), rows)
    _leave_queue(turn, [case.id for case in settled if case.settled_at is None])
    deeds = [
        (outcome or "", f"Kafka holds this final decision, made by {by} at {stamp(at or 0)}.", case.id)
        for case, (at, by, outcome) in settled.items()
    ]
    audit.record_each(turn, RECOVERED, deeds)


def _leave_queue(turn: Turn, ids: Sequence[int]) -> None:
    turn.sql.execute(delete(skips).where(skips.c.case_id.in_(ids)))
    turn.sql.execute(update(desk).values(open_cases=desk.c.open_cases - len(ids)))


def selection(turn: Turn) -> Select[*tuple[Any, ...]]:
    """The base query for cases with their claims, to be narrowed and given to `fetch`."""
    own = [cases.c[field.name] for field in fields(Case) if field.name in cases.c]
    is_held = (claims.c.lot == cases.c.lot) & (claims.c.until > turn.now) & IS_OPEN
    return select(*own, accounts.c.name, claims.c.until).select_from(
        cases.outerjoin(claims, is_held).outerjoin(accounts, accounts.c.id == claims.c.account_id)
    )


def fetch(turn: Turn, query: Select[*tuple[Any, ...]]) -> list[Case]:
    return [Case(*row) for row in turn.sql.execute(query)]


def numbered(turn: Turn, case_ids: Sequence[int]) -> list[Case]:
    return fetch(turn, selection(turn).where(cases.c.id.in_(case_ids)).order_by(cases.c.id))


def get(turn: Turn, case_id: int) -> Case:
    if not (found := numbered(turn, [case_id])):
        raise MissingError(f"There is no case {case_id}.")
    return found[0]


def of_transactions(turn: Turn, ids: Sequence[str]) -> dict[str, Case]:
    found = fetch(turn, selection(turn).where(cases.c.transaction_id.in_(ids)))
    return {case.transaction_id: case for case in found}


def message_of(turn: Turn, case: Case) -> bytes:
    message: bytes = turn.sql.execute(select(cases.c.message).where(cases.c.id == case.id)).scalar_one()
    return message


def model_versions(turn: Turn, case_ids: Sequence[int]) -> dict[int, str]:
    rows = turn.sql.execute(select(cases.c.id, cases.c.message).where(cases.c.id.in_(case_ids)))
    return {number: decision_in(message).model_version for number, message in rows}
