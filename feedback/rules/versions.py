"""The versions of the rulebook: who changed what and why, and the optional second approver.

Pages and commands make a change through `changes.submit`, which checks and back-tests it first.
"""

from dataclasses import dataclass

from sqlalchemy import delete, insert, select, update

from ...errors import InputError
from ...stream.redaction.card_numbers import mask
from ...stream.redaction.security_codes import hide
from ...stream.rules.checks import check_counters, check_limits
from ...stream.rules.definitions import FRAUD_CARDS, LONGEST_NOTE, ListDefinition
from ..review.auth import audit
from ..review.auth.accounts import Account
from ..review.db.database import Turn
from ..review.db.tables import desk, lists, rule_proposals, rule_versions
from ..review.errors import ConflictError, ForbiddenError, MissingError
from .rulebook import Difference, Rulebook


@dataclass(frozen=True)
class Version:
    """The rulebook after one change. Number 0 is the empty one that every deployment starts with."""

    number: int = 0
    at: int = 0
    author: str = ""
    why: str = ""
    approver: str | None = None
    rulebook: Rulebook = Rulebook()  # noqa: RUF009


@dataclass(frozen=True)
class Proposal:
    """A change that waits for a second approver."""

    id: int
    at: int
    author: str
    why: str
    based_on: int
    rulebook: Rulebook


def current(turn: Turn) -> Version:
    return next(iter(history(turn, 1)), Version())


def get(turn: Turn, number: int) -> Version:
    found = next(iter(history(turn, 1, before=number + 1)), Version()) if 0 <= number < 2**62 else Version()
    if found.number != number:
        raise MissingError(f"There is no version {number} of the rules.")
    return found


def history(turn: Turn, count: int, *, before: int | None = None) -> list[Version]:
    """The latest first."""
    query = select(rule_versions).order_by(rule_versions.c.number.desc()).limit(count)
    if before is not None:
        query = query.where(rule_versions.c.number < before)
    rows = turn.sql.execute(query).mappings()
    return [Version(**{**row, "rulebook": Rulebook.decode(row["rulebook"])}) for row in rows]


def differences(turn: Turn, of: Version | Proposal) -> list[Difference]:
    """What it changed, or would change."""
    base = of.based_on if isinstance(of, Proposal) else max(of.number - 1, 0)
    return of.rulebook.differences(get(turn, base).rulebook)


def definitions(turn: Turn, rulebook: Rulebook | None = None) -> list[ListDefinition]:
    """Every list by name, with the action that this rulebook gives it, or else the current one."""
    deciding = {one.name: one for one in (*(rulebook or current(turn).rulebook).deciding, FRAUD_CARDS)}
    query = select(lists.c.name, lists.c.field).where(lists.c.name.is_not(None)).order_by(lists.c.name)
    return [
        ListDefinition(name=name, field=field, then=deciding[name].then if name in deciding else None)
        for name, field in turn.sql.execute(query)
    ]


def change(turn: Turn, by: Account, rulebook: Rulebook, why: str, *, based_on: int) -> Version | Proposal:
    """Make an edit of version `based_on` the next version, or propose it if that needs approval.

    Changes that others have made meanwhile are kept, and one of the same rule is a `ConflictError`.
    If nothing changes, the current version is returned.
    """
    by.require("analyst")
    latest, rulebook, why = current(turn), rebased(turn, rulebook, based_on), reason(why)
    if rulebook == latest.rulebook:
        return latest
    _require_whole(turn, rulebook)
    changes = rulebook.differences(latest.rulebook)
    if not (needs_approval(turn) and any(one.affects_decisions for one in changes)):
        return _enact(turn, rulebook, by.name, why)
    row = {"at": turn.now, "author": by.name, "why": why, "based_on": latest.number}
    new = insert(rule_proposals).values(rulebook=rulebook.encode(), **row).returning(rule_proposals.c.id)
    number = turn.sql.execute(new).scalar_one()
    audit.record(turn, by.name, "proposed a change of the rules", f"{number}: {_told(changes, why)}")
    return proposal(turn, number)


def rebased(turn: Turn, rulebook: Rulebook, based_on: int) -> Rulebook:
    return rulebook.rebased(get(turn, based_on).rulebook, current(turn).rulebook)


def pending(turn: Turn) -> list[Proposal]:
    rows = turn.sql.execute(select(rule_proposals).order_by(rule_proposals.c.id)).mappings()
    return [Proposal(**{**row, "rulebook": Rulebook.decode(row["rulebook"])}) for row in rows]


def proposal(turn: Turn, proposal_id: int) -> Proposal:
    if not (found := [one for one in pending(turn) if one.id == proposal_id]):
        raise MissingError(f"No change {proposal_id} waits for approval. Somebody may have settled it.")
    return found[0]


def approve(turn: Turn, by: Account, proposal_id: int) -> Version:
    by.require("analyst")
    proposed = proposal(turn, proposal_id)
    if proposed.author == by.name and needs_approval(turn):
        raise ForbiddenError("Another analyst or admin must approve your change.")
    _require_whole(turn, rulebook := rebased(turn, proposed.rulebook, proposed.based_on))
    turn.sql.execute(delete(rule_proposals).where(rule_proposals.c.id == proposal_id))
    audit.record(turn, by.name, "approved a change of the rules", f"{proposal_id}, by {proposed.author}")
    return _enact(turn, rulebook, proposed.author, proposed.why, by.name)


def reject(turn: Turn, by: Account, proposal_id: int, why: str = "") -> None:
    """Its author may withdraw it in this way."""
    by.require("analyst")
    detail = f"{proposal_id}, by {proposal(turn, proposal_id).author}. {reason(why)}"
    turn.sql.execute(delete(rule_proposals).where(rule_proposals.c.id == proposal_id))
    audit.record(turn, by.name, "rejected a change of the rules", detail.strip())


def needs_approval(turn: Turn) -> bool:
    return bool(turn.sql.scalar(select(desk.c.needs_approval)))


def set_approval(turn: Turn, by: Account, needed: bool) -> None:
    by.require("admin")
    if needed != needs_approval(turn):
        turn.sql.execute(update(desk).values(needs_approval=needed))
        audit.record(turn, by.name, f"turned the second approver {'on' if needed else 'off'}")


def reason(why: str) -> str:
    """As it is stored."""
    if len(why := why.strip()) > LONGEST_NOTE:
        raise InputError(f"A reason has at most {LONGEST_NOTE} characters.")
    return hide(mask(why.encode(errors="replace").decode()))


def _require_whole(turn: Turn, rulebook: Rulebook) -> None:
    """What another writer may have undone since the change was checked."""
    known = definitions(turn, rulebook)
    check_limits(rulebook.rules, known)
    check_counters(rulebook.rules)
    read = {lookup.list for rule in rulebook.rules for lookup in rule.parsed.lookups}
    lacking = read - {one.name for one in known} | {one.name for one in {*rulebook.deciding} - {*known}}
    if lacking:
        raise ConflictError(f'The list "{min(lacking)}" is gone, or has another field. Create it first.')


def _enact(turn: Turn, rulebook: Rulebook, author: str, why: str, approver: str | None = None) -> Version:
    latest = current(turn)
    version = Version(latest.number + 1, turn.now, author, why, approver, rulebook)
    turn.sql.execute(insert(rule_versions), vars(version) | {"rulebook": rulebook.encode()})
    told = _told(rulebook.differences(latest.rulebook), why)
    audit.record(turn, author, "changed the rules", f"version {version.number}: {told}")
    return version


def _told(changes: list[Difference], why: str) -> str:
    return f"{', '.join(map(str, changes)) or 'no rule differs'}. {why}".strip()
