"""The federation's own certificate authority."""

import logging
import os
import re
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from nvflare.fuel.f3.cellnet.identity import get_cert_common_name
from nvflare.lighter.utils import (
    Identity,
    generate_cert,
    generate_keys,
    load_crt,
    load_private_key_file,
    serialize_cert,
    serialize_pri_key,
)

from .... import clock
from ....errors import InputError
from ..folders import Credentials, Enrolment

ROOT = "dubio-federation"
COORDINATOR = "coordinator"

ROOT_LIFE = timedelta(days=3650)
LIFE = timedelta(days=360)
NOTICE = timedelta(days=30)
CLOCK_SKEW = timedelta(hours=1)

_log = logging.getLogger("dubio.federation")


def found_authority(authority: Credentials) -> None:
    """Write the key and the self-signed root certificate of a new certificate authority."""
    key, public = generate_keys()
    start = datetime.now(UTC) - CLOCK_SKEW
    root = generate_cert(
        Identity(ROOT), Identity(ROOT), key, public, ROOT_LIFE.days, ca=True, not_valid_before=start
    )
    write_secret(authority.key, serialize_pri_key(key))
    authority.certificate.write_bytes(serialize_cert(root))


def issue(identity: str, holder: Credentials, authority: Credentials, host: str | None = None) -> Enrolment:
    """Write a new key and its certificate."""
    root, now = _read(authority), datetime.now(UTC)
    if (end := root.not_valid_after_utc) <= now:
        raise InputError(f"{authority.certificate} expired on {end:%Y-%m-%d}. Found a new federation.")
    end = min(now + LIFE, end)
    key, public = generate_keys()
    certificate = generate_cert(
        Identity(identity),
        Identity(ROOT),
        load_private_key_file(authority.key),
        public,
        server_default_host=host,
        not_valid_before=now - CLOCK_SKEW,
        not_valid_after=end,
    )
    write_secret(holder.key, serialize_pri_key(key))
    holder.certificate.write_bytes(serialize_cert(certificate))
    holder.root.write_bytes(serialize_cert(root))
    return Enrolment(identity, round(end.timestamp()) * clock.SECOND)


def new_identity(bank: str) -> str:
    return f"{bank}-{secrets.token_hex(4)}"


def identify_bank(credentials: Credentials) -> str:
    """The name in a bank's certificate. Any other is refused, because a cell called "server" would listen."""
    if not re.fullmatch(r"[\w-]+-[0-9a-f]{8}", name := identify(credentials), re.ASCII):
        raise InputError(f"{credentials.certificate} is not a bank's. Ask the founder for a new kit.")
    return name


def identify(credentials: Credentials) -> str:
    """Validate a certificate and return its common name. With an invalid one, FLARE would retry silently."""
    certificate = _read(credentials)
    if certificate.not_valid_before_utc > datetime.now(UTC):
        raise InputError(f"{credentials.certificate} is not valid yet. Is this machine's clock right?")
    end, advice = certificate.not_valid_after_utc, "The founder renews it with `dubio federation renew`."
    if end <= datetime.now(UTC):
        raise InputError(f"{credentials.certificate} expired on {end:%Y-%m-%d}. {advice}")
    if end <= datetime.now(UTC) + NOTICE:
        _log.warning("%s expires on %s. %s", credentials.certificate, end.date(), advice)
    if credentials.key.stat().st_mode & 0o007:
        _log.warning("Other users may read %s. Stop that with chmod 600.", credentials.key)
    return str(get_cert_common_name(certificate))


def tls_context(credentials: Credentials) -> ssl.SSLContext:
    """A client's TLS context. As in FLARE, the server is identified by its certificate, not by its host."""
    for file in (credentials.root, credentials.certificate, credentials.key):
        file.open().close()  # ssl would not say which one is missing
    try:
        context = ssl.create_default_context(cafile=credentials.root)
        context.load_cert_chain(credentials.certificate, credentials.key, password="")
    except ssl.SSLError as error:
        raise InputError(
            f"{credentials.certificate}, {credentials.key.name} or {credentials.root.name} is damaged, "
            "or they do not belong together. Restore them from a copy."
        ) from error
    context.check_hostname = False
    return context


def write_secret(file: Path, content: bytes) -> None:
    """Write a file that no other user can read, not even for a moment."""
    file.unlink(missing_ok=True)
    with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as opened:
        opened.write(content)


def _read(credentials: Credentials) -> x509.Certificate:
    tls_context(credentials)
    certificate: x509.Certificate = load_crt(credentials.certificate)
    try:
        certificate.verify_directly_issued_by(load_crt(credentials.root))
    except (ValueError, InvalidSignature) as error:
        raise InputError(
            f"{credentials.certificate} and {credentials.root.name} are of two federations. "
            "Restore them from a copy."
        ) from error
    return certificate
