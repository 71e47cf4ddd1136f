"""The client of an OpenID Connect provider: the authorisation code flow, with PKCE, state and nonce."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App

from ....errors import ServiceError
from ....infra.sign_in import SignInSettings, StaffRole

PATIENCE = 10
"""Seconds to wait for the provider."""
NAME_CLAIMS = "preferred_username", "email", "name", "sub"

_MALFORMED = ValueError, KeyError, TypeError, AttributeError, RuntimeError
"""What Authlib lets through when an answer has the wrong shape."""


@dataclass(frozen=True)
class Attempt:
    """The secrets of a sign-in that has begun. The browser keeps them until it returns from the provider."""

    state: str
    nonce: str
    code_verifier: str


@dataclass(frozen=True)
class Identity:
    """A person for whom the provider vouches."""

    issuer: str
    subject: str
    names: list[str]
    """What their account could be called, the best first."""
    role: StaffRole | None


class Provider:
    """Its description, its keys and the client's secret are read anew each time, so all can be rotated."""

    def __init__(self, settings: SignInSettings) -> None:
        settings.client_secret()  # a missing one stops the console at its start
        self._settings, self._trust = settings, settings.trust()

    async def begin(self, callback: str) -> tuple[str, Attempt]:
        """Where to send the browser, and what it must bring back."""
        with self._failures_explained():
            begun = await self._client().create_authorization_url(callback)
        return begun["url"], Attempt(begun["state"], begun["nonce"], begun["code_verifier"])

    async def identify(self, callback: str, attempt: Attempt, code: str) -> Identity:
        """Redeem the code, and check the ID token's signature, issuer, audience, times and nonce."""
        client, settings = self._client(), self._settings
        with self._failures_explained():
            token = await client.fetch_access_token(callback, code=code, code_verifier=attempt.code_verifier)
            if not (proven := await client.parse_id_token(token, attempt.nonce)):
                raise ValueError("no ID token")
            claims = dict(proven)
            has_groups = groups_in(claims, settings.oidc_groups_claim)
            if not has_groups and "userinfo_endpoint" in client.server_metadata:
                # Authlib checks that the answer is about the subject under `userinfo`.
                claims |= await client.userinfo(token={**token, "userinfo": proven})
        names = [str(claims[claim]) for claim in NAME_CLAIMS if claims.get(claim)]
        role = settings.role_of(groups_in(claims, settings.oidc_groups_claim))
        return Identity(settings.issuer, str(proven["sub"]), names, role)

    def _client(self) -> StarletteOAuth2App:
        settings = self._settings
        return StarletteOAuth2App(
            StarletteIntegration("provider"),
            client_id=settings.oidc_client_id,
            client_secret=settings.client_secret(),
            server_metadata_url=f"{settings.issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.oidc_scopes.split()])),
                "code_challenge_method": "S256",
                "verify": self._trust,
                "timeout": PATIENCE,
            },
        )

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, AuthlibBaseError, *_MALFORMED) as error:
            cause = str(error).partition("\n")[0].rstrip(".: ") or type(error).__name__
            if isinstance(error, _MALFORMED):
                cause = f"its answer is not that of an OpenID Connect provider ({cause})"
            raise ServiceError(f"Signing in through {self._settings.issuer} failed: {cause}.") from error


def groups_in(claims: Mapping[str, Any], claim: str) -> list[str]:
    """
    >>> groups_in({"realm_access": {"roles": ["a", "b"]}}, "realm_access.roles")
    ['a', 'b']
    >>> groups_in({"https://bank.example/groups": "a"}, "https://bank.example/groups")
    ['a']
    """
    found: Any = claims
    for key in [claim] if claim in claims else claim.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return [str(group) for group in (found if isinstance(found, list) else [found]) if group is not None]
