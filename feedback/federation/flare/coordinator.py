"""The federation's coordinator: it runs rounds on a schedule, and checks which banks are connected."""

import errno
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from threading import Event

from .... import clock
from ....errors import InputError, ServiceError
from ....models.federated.sharing import NOTHING_SHARED, Sharing
from ....models.federated.spec import load_charter
from ..daily_sums import DailySums
from ..folders import Address, Federation, Roster
from ..packing import Adding, Plain
from ..remote import RemoteBanks
from ..round_log import open_round_log
from ..rounds import RoundLog, Rules, play_round
from ..sealing import LEAST_ENCRYPTED
from ..status import ROLL_CALL, note_attendance
from .cells import CoordinatorCell

RECONNECTING = 20.0
"""Seconds for all banks to find a coordinator that has started. They try every 10."""

_log = logging.getLogger("dubio.federation")


@dataclass(frozen=True, kw_only=True)
class Timetable:
    """The interval between rounds, and the banks' deadline within one."""

    every: float
    """Seconds from the end of one round to the start of the next."""
    deadline: float
    """Seconds for a bank to train, or to judge a result."""


def coordinate(
    federation: Federation, rules: Rules, timetable: Timetable, listen: str | None, stop: Event
) -> None:
    """Run the coordinator until `stop` is set. A round in progress is then abandoned."""
    roster = federation.roster()
    adding, sharing = _adding(federation, roster, rules), _sharing(federation, roster)
    address = Address(listen or roster.address.host, roster.address.port)
    with open_round_log(federation.rounds) as round_log, ThreadPoolExecutor(1) as player:
        _require_free(address)
        with closing(CoordinatorCell(address, federation.credentials, roster.identities)) as cell:
            _log.info("Listening on %s. The next round is number %d.", address, len(round_log.rounds) + 1)
            banks = RemoteBanks(cell, roster.terms, adding, timetable.deadline)
            sums = DailySums(federation, banks, sharing, rules.least_banks) if sharing else None

            playing = player.submit(_play, cell, banks, sums, round_log, rules, timetable.every, stop)
            playing.add_done_callback(lambda _: stop.set())
            try:
                _call_the_roll(federation, cell, banks, min(timetable.every, ROLL_CALL), stop)
                if playing.done():
                    playing.result()  # raises what ended it, such as a full disk
            finally:
                stop.set()
                note_attendance(federation, None)


def _play(
    cell: CoordinatorCell,
    banks: RemoteBanks,
    sums: DailySums | None,
    round_log: RoundLog[bytes],
    rules: Rules,
    every: float,
    stop: Event,
) -> None:
    # Counted from the last round, or else a coordinator that is restarted often would never play.
    waited = (clock.now() - round_log.rounds[-1].time) / clock.SECOND if round_log.rounds else every
    pause = min(
        RECONNECTING if rules.is_founding(round_log.rounds) else max(every - waited, RECONNECTING), every
    )
    while not stop.wait(pause):
        # The sums come first, and founding waits for them, so that the rounds learn what they mean.
        is_summed, played = not sums or sums.exchange(cell.enrolled), None
        if (is_summed or not rules.is_founding(round_log.rounds)) and (
            played := play_round(banks, round_log, rules)
        ):
            _log.info("%s", played)
        pause = every
        if rules.is_founding(round_log.rounds):
            pause = 0 if played and played.outcome == "averaged" else min(every, RECONNECTING)
        elif sums and not is_summed and banks.deadline < every and not stop.wait(banks.deadline):
            sums.exchange(cell.enrolled)  # by the next round, the day's sum could be overdue
            pause -= banks.deadline


def _call_the_roll(
    federation: Federation, cell: CoordinatorCell, banks: RemoteBanks, every: float, stop: Event
) -> None:
    present: dict[str, str | None] = {}
    while not stop.is_set():
        try:
            cell.enrolled = federation.roster().identities
        except InputError as error:  # as while the founder's new one is being copied in
            _log.warning("Going on with the banks enrolled so far. %s", error)
        before, present = present, banks.greet(ROLL_CALL)
        _log_changes(before, present)
        note_attendance(federation, present)
        stop.wait(every)


def _adding(federation: Federation, roster: Roster, rules: Rules) -> Adding:
    if not roster.terms.key:
        return Plain()
    if rules.least_banks < LEAST_ENCRYPTED:
        raise InputError(
            f"With --least-banks {rules.least_banks}, a bank could work out another's encrypted update from "
            f"the average. Give {LEAST_ENCRYPTED} or more."
        )
    if federation.secret_key.exists():
        _log.warning("This coordinator could read every update with %s. Move it away.", federation.secret_key)
    from .encryption import AddingKey

    return AddingKey(federation.adding_key)


def _sharing(federation: Federation, roster: Roster) -> Sharing:
    if not roster.terms.sharing_key:
        return NOTHING_SHARED
    if federation.sharing_key.exists():
        _log.warning("This coordinator could look up any id with %s. Move it away.", federation.sharing_key)
    return load_charter(federation.charter).sharing


def _require_free(address: Address) -> None:
    """Fail if the address cannot be listened on, where CellNet would retry for ever."""
    try:
        socket.create_server((address.host, address.port)).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ServiceError(f"{address} is taken. Stop what listens there.") from error
        raise InputError(
            f"This machine cannot listen on {address}. Name one of its own addresses with --listen."
        ) from error


def _log_changes(before: dict[str, str | None], present: dict[str, str | None]) -> None:
    for bank in sorted(before.keys() - present.keys()):
        _log.info("%s is absent.", bank)
    for bank, objection in present.items() - before.items():
        if objection:
            _log.warning("%s is refused: %s.", bank, objection)
        else:
            _log.info("%s is connected.", bank)
