"""What `dubio rules` and `dubio lists` share: the database, confirming a change, and reporting it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from cyclopts import Parameter

from ..errors import InputError, ServiceError
from ..infra.settings import Settings
from .authorship import login

if TYPE_CHECKING:
    from ..feedback.review.auth.accounts import Account
    from ..feedback.review.db.database import Database
    from ..feedback.rules.changes import Outcome
    from ..feedback.rules.rulebook import Difference

Yes = Annotated[
    bool, Parameter(help="Go on although the back-test says that it stops good payments, or passes frauds.")
]

NOT_RUNNING = (
    "`dubio feedback` is not running on this database, so no change reaches the scorers until it is."
)

_T = TypeVar("_T")


@contextmanager
def opened(servers: Settings) -> Iterator[tuple["Database", "Account"]]:
    from sqlalchemy.exc import DBAPIError

    from ..feedback.review.auth.accounts import operator
    from ..feedback.review.db.database import Database, cause

    with closing(Database(servers)) as database:
        try:
            yield database, operator(login())
        except DBAPIError as error:
            raise ServiceError(f"The database {database.name} fails: {cause(error)}") from error


def confirming(attempt: Callable[[bool], _T], yes: bool) -> _T:
    """`attempt` is told whether the change is confirmed. On a terminal, the person is asked."""
    from ..feedback.rules.changes import UnconfirmedError

    try:
        return attempt(yes)
    except UnconfirmedError as doubt:
        if sys.stdin and sys.stdin.isatty():
            print(f"{doubt} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
            if sys.stdin.readline().strip().lower() in ("y", "yes"):
                return attempt(True)
            raise InputError("Nothing was changed.") from None
        raise InputError(f'{doubt} Nothing was changed. Try mode = "shadow", or give --yes.') from None


def warn_unless_published(database: "Database") -> None:
    from ..feedback.rules import status

    with database.reading() as turn:
        if not status.read(turn).is_fresh(turn.now):
            print(NOT_RUNNING, file=sys.stderr)


def by_kind(differences: list["Difference"]) -> dict[str, list[str]]:
    return {kind: [d.name for d in differences if d.kind == kind] for kind in ("added", "changed", "deleted")}


def told(outcome: "Outcome") -> tuple[dict[str, Any], list[str]]:
    """As JSON, and in sentences."""
    import msgspec

    from ..feedback.rules.versions import Proposal

    result, changes = outcome.result, ", ".join(map(str, outcome.differences))
    content: dict[str, Any]
    if isinstance(result, Proposal):
        content = {"version": result.based_on, "pending": result.id}
        sentence = f"Change {result.id} waits for a second approver: {changes}."
    else:
        content = {"version": result.number, "pending": None}
        sentence = f"Version {result.number}: {changes or 'no rule has changed'}."
    backtests = {"backtests": msgspec.to_builtins(outcome.backtests)}
    tested = [
        f"{name} would have hit {one.hit.payments:,} of {one.payments:,} payments in the ledger."
        for name, one in outcome.backtests.items()
    ]
    return content | by_kind(outcome.differences) | backtests, [*tested, sentence]
