"""`dubio federation`"""

from collections.abc import Callable

from cyclopts import App

from .bank import bank
from .coordinator import coordinator, rollback
from .enrolment import describe, enrol, init, remove, renew
from .simulation import simulate
from .status import status

COMMANDS: list[Callable[..., None]] = [
    describe,
    init,
    enrol,
    coordinator,
    bank,
    status,
    renew,
    remove,
    rollback,
    simulate,
]

federation = App(name="federation", help="Learn from other banks' fraud without sharing a transaction.")

for position, command in enumerate(COMMANDS):
    federation.command(command, sort_key=position)
