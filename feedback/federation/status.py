"""A federation's status: its banks and rounds, read from its folder whether or not the coordinator runs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import msgspec

from ... import clock
from ...clock import DAY, date_of
from ...documents import Document, read_document, write_document
from .folders import Federation
from .round_log import read_rounds
from .rounds import Round

ROLL_CALL = 10.0
"""Seconds between two roll calls at most, and for a bank to answer one."""

STALE = 6 * ROLL_CALL * clock.SECOND


class Attendance(Document, frozen=True):
    """The banks that answered the coordinator's latest heartbeat, and when each was last seen."""

    time: int | None = None
    """None once it has stopped."""
    present: dict[str, str | None] = msgspec.field(default_factory=dict)
    """Each with its objection to the terms, if it has one."""
    seen: dict[str, int] = msgspec.field(default_factory=dict)


class BankStatus(msgspec.Struct, frozen=True, kw_only=True):
    """One enrolled bank's connection state, participation and certificate expiry."""

    name: str
    state: Literal["connected", "refused", "absent"]
    problem: str | None
    seen: int | None
    rounds: int
    """Those whose average it is in."""
    expires: int


class Status(msgspec.Struct, frozen=True, kw_only=True):
    """The report of `dubio federation status`."""

    address: str
    charter: str
    encrypted: bool
    latest_sum: str | None
    """The last day whose counts were added up."""
    running: bool
    expires: int
    banks: list[BankStatus]
    rounds: list[Round]


def note_attendance(federation: Federation, present: Mapping[str, str | None] | None) -> None:
    """Record a roll call; or, with None, that the coordinator stops."""
    seen, now = _attendance(federation).seen, clock.now()
    if present is None:
        write_document(_file(federation), Attendance(seen=seen))
    else:
        write_document(_file(federation), Attendance(now, dict(present), seen | dict.fromkeys(present, now)))


def read_status(federation: Federation) -> Status:
    roster, rounds, attendance = federation.roster(), read_rounds(federation.rounds), _attendance(federation)
    running = attendance.time is not None and clock.now() - attendance.time < STALE
    present = attendance.present if running else {}
    if rounds and rounds[-1].outcome == "open" and not running:
        rounds[-1] = msgspec.structs.replace(rounds[-1], outcome="interrupted")
    banks = [
        BankStatus(
            name=name,
            state="absent" if name not in present else "refused" if present[name] else "connected",
            problem=present.get(name),
            seen=attendance.seen.get(name),
            rounds=sum(name in played.shares for played in rounds),
            expires=enrolment.expires,
        )
        for name, enrolment in sorted(roster.banks.items())
    ]
    return Status(
        address=str(roster.address),
        charter=roster.terms.charter,
        encrypted=roster.terms.key is not None,
        latest_sum=date_of(days[-1] * DAY) if (days := federation.summed_days()) else None,
        running=running,
        expires=roster.coordinator.expires,
        banks=banks,
        rounds=rounds,
    )


def _file(federation: Federation) -> Path:
    return federation.rounds / "attendance.json"


def _attendance(federation: Federation) -> Attendance:
    return read_document(file, Attendance) if (file := _file(federation)).exists() else Attendance()
