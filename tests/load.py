"""HTTP requests on a fixed schedule, at little cost to the machine that also answers them.

Each is timed from when it was due, so a server that holds up its callers hides no delay.
"""

import asyncio
import re
import time
from typing import NamedTuple

import uvloop

_LENGTH = re.compile(rb"content-length: (\d+)\r\n")


class Response(NamedTuple):
    seconds: float
    status: int
    """0 if the connection failed."""
    body: bytes


class _Connection(asyncio.Protocol):
    def __init__(self, idle):
        self._idle, self._received, self._asked = idle, b"", None

    def connection_made(self, transport):
        self._transport = transport

    def ask(self, request, due, report):
        self._asked = due, report
        self._transport.write(request)

    def data_received(self, data):
        self._received += data
        head, end, body = self._received.partition(b"\r\n\r\n")
        if end and len(body) >= int(_LENGTH.search(head + end)[1]):
            self._received = b""
            self._answer(int(head[9:12]), body)
            self._idle.append(self)

    def connection_lost(self, _):
        if self in self._idle:
            self._idle.remove(self)
        self._answer(0, b"")

    def close(self):
        self._transport.close()

    def _answer(self, status, body):
        if self._asked:
            (due, report), self._asked = self._asked, None
            report(Response(time.perf_counter() - due, status, body))


class Caller:
    """Keeps its connections, and opens another whenever all are busy. Make it on the event loop."""

    def __init__(self, port, token):
        self._port, self._idle, self._opening = port, [], set()
        self._head = b"POST /v1/decisions HTTP/1.1\r\nHost: dubio\r\nContent-Type: application/json\r\n"
        self._head += b"Authorization: Bearer %b\r\n" % token.encode()

    def post(self, body, due, report):
        request = b"%bContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body)
        if self._idle:
            self._idle.pop().ask(request, due, report)
        else:
            self._opening.add(task := asyncio.create_task(self._open(request, due, report)))
            task.add_done_callback(self._opening.discard)

    def close(self):
        for connection in self._idle:
            connection.close()

    async def _open(self, request, due, report):
        try:
            _, connection = await asyncio.get_running_loop().create_connection(
                lambda: _Connection(self._idle), "127.0.0.1", self._port
            )
            connection.ask(request, due, report)
        except OSError:
            report(Response(time.perf_counter() - due, 0, b""))


def responses(port, token, bodies, rate):
    """To all these bodies, in the order in which they came."""

    async def run():
        caller, found, began = Caller(port, token), [], time.perf_counter()
        for number, body in enumerate(bodies):
            if (early := (due := began + number / rate) - time.perf_counter()) > 0:
                await asyncio.sleep(max(early, 0.001))
            caller.post(body, min(due, time.perf_counter()), found.append)
        while len(found) < len(bodies):
            assert time.perf_counter() < due + 60, "responses are missing"
            await asyncio.sleep(0.01)
        caller.close()
        return found

    return uvloop.run(run())
