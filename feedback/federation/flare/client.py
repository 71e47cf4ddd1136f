"""A bank's federation client: it answers the coordinator, and logs why when it hears nothing."""

import logging
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing, suppress
from threading import Event

from msgspec.structs import replace

from ....infra.settings import Settings
from ....models.federated.spec import Charter, load_charter
from ..bank_counts import BankCounts
from ..folders import Address, Credentials, Kit
from ..messages import Terms
from ..node import Node
from ..packing import Packing, Plain
from ..rounds import Participant
from ..sealing import SharingKey
from ..status import ROLL_CALL
from .cells import BankCell
from .certificates import identify_bank, tls_context

SILENCE = 3 * ROLL_CALL
"""Seconds without a question, after which something is wrong."""

REJECTED = "rejects this bank's certificate. Has it expired, or is it another federation's?"

_log = logging.getLogger("dubio.federation")


def attend(kit: Kit, settings: Settings, participant: Callable[[Charter], Participant], stop: Event) -> None:
    """Answer the coordinator until `stop` is set.

    Training in progress goes on in its thread; the caller may wait for it or not.
    """
    invitation, charter = kit.invitation(), load_charter(kit.charter)
    identity = identify_bank(kit.credentials)
    terms, counts = Terms(charter.fingerprint), None
    packing: Packing = Plain()
    if invitation.encrypted:
        from .encryption import SecretKey

        packing = secret = SecretKey(kit.secret_key, charter.weights)
        terms = replace(terms, key=secret.fingerprint)
    if charter.sharing:
        key = SharingKey(kit.sharing_key, charter.sharing, encrypted=invitation.encrypted)
        terms, counts = replace(terms, sharing_key=key.fingerprint), BankCounts(settings, charter, key)
        entities = ", ".join("+".join(entity) for entity in charter.sharing.entities)
        _log.info("This bank shares its daily payments and confirmed frauds by %s.", entities)
    node = Node(participant(charter), terms, charter.weights, packing, counts)

    how = "encrypted" if invitation.encrypted else "not encrypted beyond TLS"
    _log.info("%s connects to %s. Its updates are %s.", invitation.bank, invitation.address, how)
    with closing(BankCell(identity, invitation.address, kit.credentials, node)) as cell:
        said = None
        while not stop.wait(ROLL_CALL / 2):
            if not cell.is_connected():
                level, state = logging.WARNING, _why_not(invitation.address, kit.credentials)
            elif time.monotonic() - cell.last_heard > SILENCE:
                level, state = logging.WARNING, "asks nothing. Was this bank removed, or its kit renewed?"
            else:
                level, state = logging.INFO, "is connected."
            if state != said:
                _log.log(level, "The coordinator at %s %s", invitation.address, said := state)


def _why_not(address: Address, credentials: Credentials) -> str:
    """Diagnose a failing connection with our own TLS handshake, as CellNet retries without saying why."""
    try:
        with (
            socket.create_connection((address.host, address.port), timeout=2) as plain,
            tls_context(credentials).wrap_socket(plain) as secure,
        ):
            with suppress(TimeoutError):
                secure.recv(1)  # in TLS 1.3, a server rejects a certificate only after the handshake
                return REJECTED
            return "can be reached, and this bank keeps trying."
    except ssl.SSLCertVerificationError as error:
        return f"is not trusted: {error.verify_message}. Is this kit of its federation?"
    except (ssl.SSLError, ConnectionResetError):
        return REJECTED
    except OSError as error:
        return f"cannot be reached: {error.strerror or error}. This bank keeps trying."
