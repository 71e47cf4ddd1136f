"""The two ends of a connection, on CellNet, FLARE's network layer: mutual TLS, streaming and reconnection."""

import logging
import ssl
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from nvflare.apis.signal import Signal
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import CellChannel, CellChannelTopic, Encoding, MessagePropKey
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey as Header
from nvflare.fuel.f3.drivers import net_utils
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming.stream_const import STREAM_CHANNEL, StreamHeaderKey

from ....errors import ServiceError
from ..folders import Address, Credentials
from ..messages import printable
from .certificates import COORDINATOR, identify, tls_context

SERVER = "server"
"""CellNet's name for the cell that listens."""

ROUTE = {"channel": "dubio", "topic": "question"}

_POLL = 0.1

_flares_context = net_utils.get_ssl_context

_log = logging.getLogger("dubio.federation")


class CoordinatorCell:
    """The coordinator's end of the connections to the banks.

    It sends requests and answers none, and it forwards nothing from one bank to another.
    """

    def __init__(self, address: Address, credentials: Credentials, enrolled: Mapping[str, str]) -> None:
        identify(credentials)
        self.enrolled = enrolled
        """Each bank's identity, by its name. It may be replaced at any time."""
        self._closed = False
        self._cell = _cell(SERVER, "server", address, credentials, self._cell_of)
        self._cell.core_cell.set_cell_connected_cb(lambda peer: self._note(peer.get_fqcn()))
        self._cell.start()

    def connected(self) -> list[str]:
        return [bank for bank, identity in self.enrolled.items() if self._cell.is_cell_connected(identity)]

    def ask(self, banks: Collection[str], message: bytes, patience: float) -> dict[str, bytes]:
        # CellNet's own timeout starts anew at each stage of a call, and runs on after a bank has gone.
        deadline, enrolled = time.monotonic() + patience, self.enrolled
        give_up = {bank: Signal() for bank in banks if bank in enrolled}
        with ThreadPoolExecutor(len(banks)) as pool:
            calls = {b: pool.submit(self._call, enrolled[b], message, patience, give_up[b]) for b in give_up}
            while wait(calls.values(), _POLL).not_done:
                awaited = self.connected() if time.monotonic() < deadline and not self._closed else []
                for bank in give_up.keys() - awaited:
                    give_up[bank].trigger(True)
        if self._closed:  # the banks are not to blame for the silence
            raise ServiceError("The coordinator has stopped.")
        return {bank: answer for bank, call in calls.items() if (answer := call.result())}

    def close(self) -> None:
        self._closed = True
        self._cell.stop()

    def _call(self, identity: str, message: bytes, patience: float, give_up: Signal) -> bytes | None:
        try:
            reply = self._cell.send_request(
                **ROUTE,
                target=identity,
                request=Message({}, message),
                timeout=patience,
                optional=True,
                abort_signal=give_up,
            )
            return _content(reply)
        except Exception as error:  # CellNet raises many kinds for a stream that breaks off
            _log.warning("The call to %s failed: %s", identity, printable(str(error)))
            return None

    def _cell_of(self, identity: str) -> str | None:
        return identity if identity in self.enrolled.values() else None

    def _note(self, identity: str) -> None:
        if not self._cell_of(identity):
            _log.warning("%s has connected, and is ignored while it is not enrolled.", identity)


class BankCell:
    """A bank's end of the connection to the coordinator.

    It connects out and listens on no port. All that it does for the coordinator is call `answer`.
    """

    def __init__(
        self, identity: str, address: Address, credentials: Credentials, answer: Callable[[bytes], bytes]
    ) -> None:
        def hear(_: object = None) -> None:
            self.last_heard = time.monotonic()

        def respond(request: Message) -> Message:
            hear()
            return Message({}, answer(_content(request) or b""))

        self.last_heard = time.monotonic()
        self._cell = _cell(identity, "client", address, credentials, {COORDINATOR: SERVER}.get)
        self._cell.core_cell.set_cell_connected_cb(hear)
        self._cell.register_request_cb(**ROUTE, cb=respond)
        self._cell.start()

    def is_connected(self) -> bool:
        return bool(self._cell.is_cell_connected(SERVER))

    def close(self) -> None:
        self._cell.stop()


def _cell(
    name: str, side: str, address: Address, credentials: Credentials, cell_of: Callable[[str], str | None]
) -> Cell:
    """`cell_of` gives the cell that a certificate's holder may speak as."""

    def screen(message: Message) -> Message | None:
        """Sees each message before CellNet decodes or forwards it, and stops it by returning anything."""
        holder, origin = message.get_prop(MessagePropKey.COMMON_NAME), message.get_header(Header.ORIGIN)
        if cell_of(holder) != origin or message.get_header(Header.DESTINATION) != name:
            return Message()
        if not _is_bytes_or_goodbye(message):
            what = printable(f"{message.get_header(Header.CHANNEL)}/{message.get_header(Header.TOPIC)}")
            _log.warning("Refused %s from %s: Dubio takes no jobs, commands or objects.", what, holder)
            return Message()
        return None

    # It reports each retry and each broken stream as an error. The two ends say what matters themselves.
    logging.getLogger("nvflare").setLevel(logging.CRITICAL)
    net_utils.get_ssl_context = _context  # CellNet takes files, and has no place for a context
    tls = {
        "connection_security": "mtls",
        "ca_cert": str(credentials.root),
        f"{side}_cert": str(credentials.certificate),
        f"{side}_key": str(credentials.key),
    }
    cell = Cell(
        name, f"https://{address}", secure=True, credentials=tls, auth_identity_map={SERVER: COORDINATOR}
    )
    cell.core_cell.add_incoming_filter("*", "*", screen)
    return cell


def _context(params: dict[str, Any], ssl_server: bool) -> ssl.SSLContext:
    """Trusts the federation's root alone. For a client, FLARE's would trust the system's authorities too."""
    if ssl_server:
        listening: ssl.SSLContext = _flares_context(params, ssl_server)
        return listening
    return tls_context(Credentials(*(Path(params[key]) for key in ("ca_cert", "client_cert", "client_key"))))


def _is_bytes_or_goodbye(message: Message) -> bool:
    header = message.get_header
    route = header(Header.CHANNEL), header(Header.TOPIC)
    encodings = header(Header.PAYLOAD_ENCODING), header(StreamHeaderKey.PAYLOAD_ENCODING)
    return (
        (route[0] == STREAM_CHANNEL or route == (CellChannel.CELLNET, CellChannelTopic.Bye))
        and all(encoding in (None, Encoding.NONE, Encoding.BYTES) for encoding in encodings)
        and not header(Header.CONN_URL)  # an invitation to connect somewhere else
    )


def _content(message: Message) -> bytes | None:
    return bytes(message.payload) if isinstance(message.payload, bytes | bytearray | memoryview) else None
