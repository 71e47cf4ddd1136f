"""The settings of how people sign in to the console: with passwords, through OpenID Connect, or both."""

import os
import ssl
from dataclasses import dataclass
from typing import Literal, get_args
from urllib.parse import urlsplit

from ..errors import InputError
from .secret_files import read_password, read_text
from .settings import File, Pairs

StaffRole = Literal["viewer", "investigator", "analyst", "admin"]
"""Each may do all that those before it may. A viewer only reads."""

SECRET_VARIABLE = "DUBIO_OIDC_CLIENT_SECRET"


@dataclass(frozen=True, kw_only=True)
class SignInSettings:
    """How people sign in.

    Parameters
    ----------
    oidc_issuer
        The URL of an OpenID Connect provider, for single sign-on.
    oidc_client_id
        The console's name at the provider.
    oidc_client_secret_file
        A file that holds the client's secret. Or give the secret itself in DUBIO_OIDC_CLIENT_SECRET.
    oidc_role
        The role of a group's members, as ROLE=GROUP, such as analyst=fraud-analysts. Repeat it for more.
    oidc_groups_claim
        The claim that lists a person's groups. Dots lead into objects, as in realm_access.roles.
    oidc_scopes
        What to ask the provider for, besides openid. Some providers also need groups.
    oidc_ca_file
        A PEM file with the authority that signed the provider's certificate, if that is a private one.
    no_passwords
        People sign in only through the provider.
    """

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret_file: File = None
    oidc_role: Pairs = ()
    oidc_groups_claim: str = "groups"
    oidc_scopes: str = "profile email"
    oidc_ca_file: File = None
    no_passwords: bool = False

    @property
    def passwords(self) -> bool:
        return not self.no_passwords

    @property
    def issuer(self) -> str:
        return self.oidc_issuer.rstrip("/")

    def role_of(self, groups: list[str]) -> StaffRole | None:
        """The highest role that any of these groups has.

        >>> settings = SignInSettings(
        ...     oidc_issuer="https://id", oidc_client_id="dubio", oidc_role=("viewer=all", "admin=CN=Heads")
        ... )
        >>> settings.role_of(["all", "CN=Heads"]), settings.role_of(["guests"])
        ('admin', None)
        """
        roles: tuple[StaffRole, ...] = get_args(StaffRole)
        held = [role for role in roles if any(f"{role}={group}" in self.oidc_role for group in groups)]
        return held[-1] if held else None

    def client_secret(self) -> str:
        if self.oidc_client_secret_file:
            return read_password(self.oidc_client_secret_file, "--oidc-client-secret-file")
        if not (secret := os.environ.get(SECRET_VARIABLE)):
            raise InputError(f"--oidc-issuer needs --oidc-client-secret-file or {SECRET_VARIABLE}.")
        return secret

    def trust(self) -> ssl.SSLContext:
        """The authorities that may vouch for the provider: those of the file, or else the system's."""
        if not (file := self.oidc_ca_file):
            return ssl.create_default_context()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context.load_verify_locations(cadata=read_text(file, "--oidc-ca-file"))
        except (ssl.SSLError, TypeError, ValueError):
            raise InputError(f"--oidc-ca-file {file} holds no certificate in PEM.") from None
        return context

    def __post_init__(self) -> None:
        if not self.oidc_issuer:
            if self.no_passwords or self.oidc_client_id or self.oidc_role:
                raise InputError(
                    "--no-passwords and the other settings of single sign-on need --oidc-issuer."
                )
            return
        if not _is_private(self.oidc_issuer) or "/.well-known/" in self.oidc_issuer:
            raise InputError(
                "--oidc-issuer is a URL like https://id.example.com/realms/bank, without /.well-known/. "
                "Only a provider on this machine may use http://."
            )
        if not self.oidc_client_id or not self.oidc_role:
            raise InputError("--oidc-issuer needs --oidc-client-id, and --oidc-role ROLE=GROUP.")
        for pair in self.oidc_role:
            role, _, group = pair.partition("=")
            if role not in get_args(StaffRole) or not group:
                roles = ", ".join(get_args(StaffRole))
                raise InputError(f'--oidc-role "{pair}" is not ROLE=GROUP. The roles are {roles}.')


def _is_private(url: str) -> bool:
    """Whether what is sent there is hidden from the network."""
    try:
        parts = urlsplit(url)
        _ = parts.port  # refuses one that is no number
    except ValueError:
        return False
    is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "::1", "localhost")
    return is_local or (parts.scheme == "https" and bool(parts.hostname))


PASSWORDS_ONLY = SignInSettings()
