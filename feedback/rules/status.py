"""What the feedback service has announced of the rules, as it tells the console and the commands."""

import msgspec
from msgspec import Struct
from sqlalchemy import select, update

from ...clock import MINUTE, SECOND
from ..review.db.database import Turn
from ..review.db.tables import desk

HEARTBEAT = 15 * SECOND
SILENT_AFTER = MINUTE


class Publication(Struct, frozen=True, kw_only=True):
    """The state of publishing. It is overwritten all the time, so a field may be added but never changed."""

    version: int | None = None
    """Of the rules that scorers have been told of."""
    warming: tuple[str, ...] = ()
    """The rules whose counters are not warm yet. Meanwhile each runs as it did before, if it did."""
    trouble: dict[str, str] = {}
    """By the name of a rule or list, why it does not work as it is written."""
    at: int = 0

    def is_fresh(self, now: int) -> bool:
        """If not, `dubio feedback` is not running, and no change reaches the scorers."""
        return now - self.at < SILENT_AFTER


def read(turn: Turn) -> Publication:
    stored = turn.sql.scalar(select(desk.c.publication))
    return msgspec.json.decode(stored, type=Publication) if stored else Publication()


def write(turn: Turn, publication: Publication) -> None:
    turn.sql.execute(update(desk).values(publication=msgspec.json.encode(publication)))
