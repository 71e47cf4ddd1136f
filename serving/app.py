"""The HTTP interface, as a plain ASGI application: a framework would cost as much as the decision."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from typing import Any

import msgspec

from ..infra import health
from ..stream.codecs.messages import LARGEST_MESSAGE
from . import metrics
from .callers import Callers
from .dispatcher import Dispatcher
from .openapi import DEADLINE_HEADER, DECISIONS, LONGEST_DEADLINE, SHORTEST_DEADLINE, description
from .problems import Problem

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

SLOWEST_BODY = 5
"""Seconds."""

_DEADLINE = DEADLINE_HEADER.lower().encode()
_HEADERS = [(b"content-type", b"application/json"), (b"cache-control", b"no-store")]
_MORE_HEADERS = {
    401: [(b"www-authenticate", b"Bearer")],
    408: [(b"connection", b"close")],
    413: [(b"connection", b"close")],
    503: [(b"retry-after", b"1")],
}
_NO_TOKEN = Problem(
    401, "Send a token from `dubio token create NAME --role payments` as `Authorization: Bearer TOKEN`."
)
_ROUTES = f"There are POST {DECISIONS}, GET {DECISIONS}/ID and GET /openapi.json."
_WRONG_PATH, _WRONG_METHOD = Problem(404, _ROUTES), Problem(405, _ROUTES)
_TOO_LARGE = Problem(413, f"A transaction takes {LARGEST_MESSAGE:,} bytes at most.")
_TOO_SLOW = Problem(408, f"The body did not arrive within {SLOWEST_BODY} seconds.")
_NO_DEADLINE = Problem(
    400, f"It is whole milliseconds, from {SHORTEST_DEADLINE} to {LONGEST_DEADLINE:,}.", DEADLINE_HEADER
)


class App:
    """`deadline` is in seconds, for the callers that state none."""

    def __init__(self, dispatcher: Dispatcher, callers: Callers, deadline: float) -> None:
        self._dispatcher, self._callers, self._deadline = dispatcher, callers, deadline
        self._pages = {"/livez": b"{}", "/readyz": b"{}", "/openapi.json": msgspec.json.encode(description())}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        outcome = await self._route(scope["method"], scope["path"], dict(scope["headers"]), receive)
        status = _status_of(outcome)
        body = outcome if isinstance(outcome, bytes) else msgspec.json.encode(outcome)
        sent = [*_HEADERS, (b"content-length", b"%d" % len(body)), *_MORE_HEADERS.get(status, ())]
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})

    async def _route(
        self, method: str, path: str, headers: Mapping[bytes, bytes], receive: Receive
    ) -> bytes | Problem:
        if path == DECISIONS:
            return await self._timed_decision(headers, receive) if method == "POST" else _WRONG_METHOD
        if path not in self._pages and not path.startswith(f"{DECISIONS}/"):
            return _WRONG_PATH
        if method != "GET":
            return _WRONG_METHOD
        if path == "/livez" and (stuck := health.stuck()):
            return Problem(503, str(stuck))
        if path in self._pages:
            return self._pages[path]
        if not await self._is_admitted(headers, self._deadline):
            return _NO_TOKEN
        return await self._dispatcher.look_up(path.removeprefix(f"{DECISIONS}/").strip(), self._deadline)

    async def _timed_decision(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes | Problem:
        begun, seconds = time.monotonic(), self._deadline_in(headers)
        if not await self._is_admitted(headers, seconds or self._deadline):
            outcome: bytes | Problem = _NO_TOKEN
        elif seconds is None:
            outcome = _NO_DEADLINE
        elif isinstance(outcome := await _body(receive), bytes):
            begun = max(begun, time.monotonic() - seconds / 4)  # a slow sender is no sign of a slow Kafka
            outcome = await self._dispatcher.decide(outcome, begun, seconds)
            metrics.SECONDS.observe(taken := time.monotonic() - begun)
            if taken > seconds:
                metrics.LATE.inc()
        metrics.responses(_status_of(outcome)).inc()
        return outcome

    async def _is_admitted(self, headers: Mapping[bytes, bytes], seconds: float) -> bool:
        scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
        return scheme.lower() == "bearer" and await self._callers.admit(secret.strip(), seconds / 4)

    def _deadline_in(self, headers: Mapping[bytes, bytes]) -> float | None:
        if (stated := headers.get(_DEADLINE)) is None:
            return self._deadline
        is_valid = (
            stated.isdigit() and len(stated) < 9 and SHORTEST_DEADLINE <= int(stated) <= LONGEST_DEADLINE
        )
        return int(stated) / 1000 if is_valid else None


def _status_of(outcome: bytes | Problem) -> int:
    return outcome.status if isinstance(outcome, Problem) else 200


async def _body(receive: Receive) -> bytes | Problem:
    body, has_more, given_up_at = b"", True, asyncio.get_running_loop().time() + SLOWEST_BODY
    while has_more:
        try:
            async with asyncio.timeout_at(given_up_at):
                message = await receive()
        except TimeoutError:
            return _TOO_SLOW
        body, has_more = body + message.get("body", b""), message.get("more_body", False)
        if len(body) > LARGEST_MESSAGE:
            return _TOO_LARGE
    # A zero would be taken for a Schema Registry's framing, and a request cannot wait for a registry.
    return body if body[:1] not in b"\0" else Problem(400, "The body is one transaction, as a JSON object.")
