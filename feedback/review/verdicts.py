"""Investigators' verdicts. Each is a label; only one before the deadline is also the final decision."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import func, insert, select, update

from ... import clock
from ...infra.kafka.topics import Topic
from ...infra.records import Record
from ...stream.codecs.messages import Action, Label
from ...stream.redaction.card_numbers import mask
from . import cases, claims, outbox
from .auth import audit
from .auth.accounts import Account
from .cases import Case
from .db.database import Turn
from .db.tables import accounts, verdicts
from .db.tables import cases as case_table
from .errors import ConflictError, MissingError
from .queue import MOST_AT_ONCE

Kind = Literal["final", "late", "correction"]


@dataclass(frozen=True)
class Verdict:
    """An investigator's finding on a case: fraud or genuine."""

    id: int
    case_id: int
    by: str
    kind: Kind
    is_fraud: bool
    fraud_type: str | None
    note: str
    at: int

    @property
    def finding(self) -> str:
        return "fraud" if self.is_fraud else "genuine"


class Said(NamedTuple):
    """The part of a verdict that can be recovered from its label on Kafka."""

    transaction_id: str
    is_fraud: bool
    fraud_type: str | None
    time: int


def give(
    turn: Turn,
    account: Account,
    case_id: int,
    is_fraud: bool,
    *,
    fraud_type: str | None = None,
    note: str = "",
    corrects: int | None = None,
) -> Verdict:
    """Record a verdict, publish it as a label, and settle the case if it is still open.

    To overrule a verdict, `corrects` must name the case's latest, so that nobody overrules one unseen.
    """
    case, standing = cases.get(turn, case_id), latest(turn, [case_id]).get(case_id)
    fraud_type = (mask(fraud_type or "").strip() or None) if is_fraud else None
    said = {"is_fraud": is_fraud, "fraud_type": fraud_type, "note": mask(note.strip())}
    if standing and vars(standing).items() >= (said | {"by": account.name}).items():
        return standing  # sent twice
    if standing and corrects != standing.id:
        raise ConflictError(
            f"{standing.by} has already found this payment {standing.finding}. "
            f"To overrule that, correct verdict {standing.id}."
        )
    if corrects and not standing:
        raise ConflictError(f"Case {case_id} has no verdict to correct.")
    claims.require_free(case, account)

    kind: Kind = "correction" if standing else "final" if _settles(turn, case, is_fraud) else "late"
    # The latest label counts, so a correction must be later whatever this machine's clock says.
    at = max(turn.now, standing.at + 1 if standing else 0)
    turn.sql.execute(
        insert(verdicts).values(case_id=case_id, account_id=account.id, kind=kind, at=at, **said)
    )
    verdict = latest(turn, [case_id])[case_id]
    outbox.post(turn, [_label(case, verdict)])
    claims.release_if_done(turn, case)
    action = {"final": "found", "late": "found, after the deadline,", "correction": "corrected to"}[kind]
    detail = ": ".join(filter(None, (fraud_type, verdict.note)))
    audit.record(turn, account.name, f"{action} {verdict.finding}", detail, case_id)
    return verdict


def give_all(
    turn: Turn, account: Account, case_ids: Sequence[int], is_fraud: bool, fraud_type: str | None, note: str
) -> tuple[list[Verdict], dict[int, str]]:
    """One verdict on many cases. Returns also, by case, why any were left as they were."""
    given, refused = [], {}
    for case_id in dict.fromkeys(case_ids):
        try:
            given.append(give(turn, account, case_id, is_fraud, fraud_type=fraud_type, note=note))
        except (ConflictError, MissingError) as refusal:
            refused[case_id] = str(refusal)
    return given, refused


def cases_between(turn: Turn, first: int, last: int) -> list[Case]:
    """Those of the verdicts with these ids, both included. The ids of one `give_all` are consecutive."""
    query = select(verdicts.c.case_id).where(verdicts.c.id.between(first, last)).limit(MOST_AT_ONCE)
    return cases.numbered(turn, turn.sql.scalars(query).all())


def fraud_type_on(turn: Turn, case: Case) -> str | None:
    """That of the card's latest verdict, if it is from today's work on the card."""
    query = select(verdicts.c.fraud_type).join(case_table).order_by(verdicts.c.id.desc()).limit(1)
    found: str | None = turn.sql.scalar(
        query.where(case_table.c.lot == case.lot, verdicts.c.at > turn.now - clock.DAY)
    )
    return found


def latest(turn: Turn, case_ids: Sequence[int]) -> dict[int, Verdict]:
    """The standing verdict of each of these cases that has one."""
    return {verdict.case_id: verdict for verdict in _all_of(turn, case_ids)}


def make_late(turn: Turn, case_ids: Sequence[int]) -> None:
    """Mark these cases' final verdicts as late, because the cases turn out to have been settled before."""
    settling = verdicts.c.case_id.in_(case_ids) & (verdicts.c.kind == "final")
    turn.sql.execute(update(verdicts).where(settling).values(kind="late"))


def recover(turn: Turn, labels: Sequence[Said]) -> int:
    """Restore from labels the verdicts that settled cases lack, and return how many.

    A label names no investigator, and has no note.
    """
    found = cases.of_transactions(turn, [label.transaction_id for label in labels])
    settled = {name: case for name, case in found.items() if case.settled_at is not None}
    known, rows = defaultdict[int, list[tuple[int, bool]]](list), []
    for verdict in _all_of(turn, [case.id for case in settled.values()]):
        known[verdict.case_id].append((verdict.at, verdict.is_fraud))
    for name, is_fraud, fraud_type, time in labels:
        if not (case := settled.get(name)):
            continue
        at, others = time + _playback_lag(case), known[case.id]
        if (_label_time(case, at), is_fraud) not in [
            (_label_time(case, one), fraud) for one, fraud in others
        ]:
            first = "final" if case.settled_by == "investigator" else "late"
            kind = "correction" if any(one <= at for one, _ in others) else first
            said = {"is_fraud": is_fraud, "fraud_type": fraud_type and mask(fraud_type), "note": ""}
            rows.append({"case_id": case.id, "kind": kind, "at": at} | said)
            others.append((at, is_fraud))
    if rows:
        turn.sql.execute(insert(verdicts), rows)
    return len(rows)


def recent_fraud_types(turn: Turn) -> list[str]:
    types = turn.sql.scalars(select(verdicts.c.fraud_type).order_by(verdicts.c.id.desc()).limit(200))
    return list(dict.fromkeys(filter(None, types)))


def _all_of(turn: Turn, case_ids: Sequence[int]) -> list[Verdict]:
    """In the order that they were given in."""
    own, name = verdicts.c, func.coalesce(accounts.c.name, cases.RECOVERED)
    query = select(own.id, own.case_id, name, own.kind, own.is_fraud, own.fraud_type, own.note, own.at)
    query = query.select_from(verdicts.outerjoin(accounts)).where(own.case_id.in_(case_ids))
    return [Verdict(*row) for row in turn.sql.execute(query.order_by(own.at, own.id))]


def _settles(turn: Turn, case: Case, is_fraud: bool) -> bool:
    if turn.now >= case.review_by:  # whether or not the feedback service has got to it
        cases.expire(turn, [case.id])
    action: Action = "decline" if is_fraud else "approve"
    return bool(cases.settle(turn, case_table.c.id == case.id, action, "investigator"))


def _playback_lag(case: Case) -> int:
    """How far a replayed payment lies behind the wall clock; 0 for a live one.

    The ledger follows event time, so in a replay a label dated today would never count.
    """
    age = case.opened_at - case.paid_at
    return age if age > clock.DAY else 0


def _label_time(case: Case, at: int) -> int:
    return max(at - lag, case.paid_at) if (lag := _playback_lag(case)) else at


def _label(case: Case, verdict: Verdict) -> Record:
    moment = clock.as_datetime(_label_time(case, verdict.at))
    label = Label(case.transaction_id, verdict.is_fraud, "investigator", moment, verdict.fraud_type)
    return Record(Topic.LABELS, case.transaction_id.encode(), msgspec.json.encode(label))
