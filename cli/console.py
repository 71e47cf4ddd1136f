"""`dubio console`"""

import logging
from contextlib import closing
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import InputError
from ..infra.sign_in import PASSWORDS_ONLY, SignInSettings
from .options import LOCAL, Json, LogFormat, Port, Servers, start_log
from .output import report
from .stopping import stop_signal

_log = logging.getLogger(__name__)


def console(
    *,
    port: Port = 8400,
    host: str = "127.0.0.1",
    public_url: str | None = None,
    tls_certificate: Path | None = None,
    tls_key: Path | None = None,
    reset: str | None = None,
    sign_in: Annotated[SignInSettings, Parameter(name="*", group="Signing in")] = PASSWORDS_ONLY,
    log_format: LogFormat = "text",
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Serve the investigators' console and its API. `dubio feedback` brings it the cases.

    The first start prints a link to create the admin, unless passwords are off.

    Example: `dubio console --port 8080`

    Parameters
    ----------
    port
        To listen on.
    host
        The interface to listen on. Beyond this machine, use TLS or a proxy that has it.
    public_url
        Where people reach it, if that is through a proxy or by another name.
    tls_certificate
        A PEM file with the certificate and its chain.
    tls_key
        A PEM file with its key.
    reset
        Do not serve, but print a link at which this account chooses a new password.
    """
    stop = stop_signal()
    start_log(log_format)

    from ..feedback.review.auth import accounts
    from ..feedback.review.console.server import serving
    from ..feedback.review.db.database import Database
    from ..infra.http import Site

    if public_url and not public_url.startswith(("http://", "https://")):
        raise InputError("--public-url starts with https:// or http://.")
    if reset and sign_in.no_passwords:
        raise InputError("Passwords are turned off. To reset one, serve and reset without --no-passwords.")
    site = Site(host=host, port=port, public_url=public_url, certificate=tls_certificate, key=tls_key)
    with closing(Database(servers)) as database:
        if reset:
            with database.writing() as turn:
                if not (account := accounts.named(turn, reset)):
                    raise InputError(f'{database.name} has no account called "{reset}".')
                link = f"{site.url(port)}/invitation/{accounts.invite(turn, accounts.OPERATOR, account)}"
            report({"invitation": link}, f"{account.name} chooses a new password at {link}", as_json)
            return
        with serving(servers, database, site, sign_in) as (url, server):
            if site.is_exposed:
                _log.warning(
                    "%s cross the network unencrypted. Give --tls-certificate and --tls-key.",
                    "Passwords" if sign_in.passwords else "Sessions",
                )
            with database.writing() as turn:
                secret = accounts.invite_first_admin(turn) if sign_in.passwords else None
            first = secret and f"{url}/invitation/{secret}"
            welcome = f"\nCreate the admin at this link, which works once: {first}" if first else ""
            report({"url": url, "invitation": first}, f"The console is at {url}{welcome}", as_json)
            while not server.done() and not stop.is_set():
                stop.wait(0.5)
        server.result()
