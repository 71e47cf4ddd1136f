"""Who may ask for decisions: the holders of tokens with the role `payments`."""

import asyncio
import logging
import time
from threading import Event

from sqlalchemy.exc import DBAPIError

from .. import clock
from ..feedback.review.auth import credentials
from ..feedback.review.db.database import Database, cause
from . import metrics

REFRESH, SOONEST = 1.0, 0.2
"""Seconds between two readings of the tokens, and the least where an unknown one asks for a reading."""

_log = logging.getLogger(__name__)


class Callers:
    """The tokens' hashes, in memory. While the database is away, the last ones stand."""

    def __init__(self, database: Database) -> None:
        self._database, self._is_away = database, False
        self._expiries, self._asked_at = self._read(), 0.0

    def __bool__(self) -> bool:
        return bool(self._expiries)

    async def admit(self, secret: str, patience: float) -> bool:
        """An unknown token may have just been made, and is looked up for so many seconds."""
        digest = credentials.digest(secret)
        if digest not in self._expiries and not self._is_away and time.monotonic() > self._asked_at + SOONEST:
            self._asked_at = time.monotonic()
            await asyncio.wait(
                [asyncio.get_running_loop().run_in_executor(None, self._refresh)], timeout=patience
            )
        return self._expiries.get(digest, 0) > clock.now()

    def keep_refreshing(self, stop: Event) -> None:
        while not stop.wait(REFRESH):
            self._refresh()

    def _refresh(self) -> None:
        was_away = self._is_away
        try:
            self._expiries, self._is_away = self._read(), False
        except DBAPIError as error:
            self._is_away = True
            if not was_away:
                _log.warning(
                    "The tokens that are known stay valid while the database is away: %s", cause(error)
                )
        metrics.AWAY.labels("database").set(self._is_away)

    def _read(self) -> dict[str, int]:
        with self._database.reading() as turn:
            return credentials.tokens_with_role(turn, "payments")
