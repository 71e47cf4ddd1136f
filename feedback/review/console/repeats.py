"""A form that is sent twice acts once, and the repeat gets the first one's answer, on any console.

This holds for each form with a hidden field `once`, which is random for every page that is shown. Only
a redirect is remembered: any other answer is a refusal or a preview, and so may be asked for again.
"""

import asyncio
import json
import logging
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from hashlib import sha256

from cryptography.fernet import Fernet
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import delete, insert, select, update
from sqlalchemy.exc import OperationalError

from ....clock import MINUTE
from ....errors import ServiceError
from ..db.database import Database, cause
from ..db.tables import submissions
from .parameters import Db

REMEMBERED = 10 * MINUTE
PATIENCE, PAUSE = 60, 0.05
"""Seconds that a repeat waits for the first answer, and between two looks."""

_log = logging.getLogger(__name__)


class RepeatError(Exception):
    """The form has been acted on before."""

    def __init__(self, answer: Response) -> None:
        self.answer = answer


@dataclass(frozen=True)
class Submission:
    """A form as it was sent. The answer may set a secret cookie, so it is encrypted with the form as key."""

    database: Database
    key: bytes

    @property
    def digest(self) -> str:
        return sha256(self.key).hexdigest()

    def claim(self) -> bool:
        """Whether this request is the one to act. Raises `RepeatError` if another has been answered."""
        with self.database.writing() as turn:
            turn.sql.execute(delete(submissions).where(submissions.c.at <= turn.now - REMEMBERED))
            same = select(submissions.c.answer).where(submissions.c.digest == self.digest)
            if not (first := turn.sql.execute(same).first()):
                turn.sql.execute(insert(submissions).values(digest=self.digest, at=turn.now))
                return True
        if first.answer is None:
            return False
        answer = Response(status_code=303)
        for name, value in json.loads(Fernet(self.key).decrypt(first.answer)):
            answer.headers.append(name, value)
        raise RepeatError(answer)

    def settle(self, answer: Response | None) -> None:
        own = submissions.c.digest == self.digest
        try:
            with self.database.writing() as turn:
                if answer and _has_acted(answer):
                    kept = [one for one in answer.headers.items() if one[0] in ("location", "set-cookie")]
                    sealed = Fernet(self.key).encrypt(json.dumps(kept).encode())
                    turn.sql.execute(update(submissions).where(own).values(answer=sealed))
                else:
                    turn.sql.execute(delete(submissions).where(own))
        except OperationalError as error:  # the first request is still owed its answer
            _log.warning("The answer to a form cannot be stored: %s", cause(error))


def once() -> str:
    return secrets.token_hex(16)


async def refuse_repeat(request: Request, database: Db) -> None:
    """A dependency of every route. It precedes the guard, for the first form may have ended the session."""
    if request.method != "POST" or "once" not in (form := await request.form()):
        return
    # With the site, another one cannot make a browser collect the cookies of a form that it has sent itself.
    sent = str(request.url), request.headers.get("Sec-Fetch-Site"), form.multi_items()
    submission = Submission(database, urlsafe_b64encode(sha256(repr(sent).encode()).digest()))
    for _ in range(round(PATIENCE / PAUSE)):
        if await run_in_threadpool(submission.claim):
            request.state.submission = submission
            return
        await asyncio.sleep(PAUSE)
    raise ServiceError("This form was sent before, and has no answer yet. Look whether it was saved.")


async def remember_answer(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """The middleware that completes `refuse_repeat`."""
    answer = None
    try:
        answer = await respond(request)
        return answer
    finally:
        if submission := getattr(request.state, "submission", None):
            await run_in_threadpool(submission.settle, answer)


def _has_acted(answer: Response) -> bool:
    return answer.status_code == 303 and not answer.headers["location"].startswith("/login?")
