"""The layout on disk of a federation's folder and of a bank's kit."""

import re
from dataclasses import dataclass
from pathlib import Path

import msgspec

from ...documents import Document, read_document
from ...errors import InputError
from .messages import Terms


class Address(msgspec.Struct, frozen=True):
    """The coordinator's host and port, validated."""

    host: str
    port: int

    def __post_init__(self) -> None:
        # It becomes part of a URL, in which FLARE would obey options such as "no TLS".
        if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?", self.host):
            raise InputError(
                f'"{self.host}" is neither a host name nor an IPv4 address. Give one, without scheme or port.'
            )
        if not 1 <= self.port <= 65535:
            raise InputError(f"{self.port} is not a port. Give one from 1 to 65535.")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Enrolment(msgspec.Struct, frozen=True):
    """The identity and expiry of a certificate that the federation has issued."""

    identity: str
    """The name in the certificate. Each certificate has its own, so that an earlier one admits nobody."""
    expires: int


class Roster(Document, frozen=True):
    """A federation's membership list, with its address and terms: `federation.json`."""

    address: Address
    terms: Terms
    coordinator: Enrolment
    banks: dict[str, Enrolment] = msgspec.field(default_factory=dict)

    @property
    def identities(self) -> dict[str, str]:
        return {bank: enrolment.identity for bank, enrolment in self.banks.items()}


class Invitation(Document, frozen=True):
    """A kit's `kit.json`: the bank's name, the coordinator's address, and whether updates are encrypted."""

    bank: str
    address: Address
    encrypted: bool


@dataclass(frozen=True)
class Credentials:
    """The files of one end of mutual TLS."""

    root: Path
    certificate: Path
    key: Path


@dataclass(frozen=True)
class Federation:
    """The paths in a federation's folder, which the founder and the coordinator use."""

    folder: Path

    @property
    def roster_file(self) -> Path:
        return self.folder / "federation.json"

    @property
    def charter(self) -> Path:
        return self.folder / "charter"

    @property
    def rounds(self) -> Path:
        return self.folder / "rounds"

    @property
    def credentials(self) -> Credentials:
        return Credentials(*(self.folder / n for n in ("root.crt", "coordinator.crt", "coordinator.key")))

    @property
    def adding_key(self) -> Path:
        """The CKKS context that can add ciphertexts but not decrypt them."""
        return self.folder / "adding.tenseal"

    @property
    def secrets(self) -> Path:
        """The folder of private keys that only enrolment needs. Keep it off the coordinator's machine."""
        return self.folder / "secrets"

    @property
    def authority(self) -> Credentials:
        return Credentials(self.credentials.root, self.credentials.root, self.secrets / "root.key")

    @property
    def secret_key(self) -> Path:
        return self.secrets / "secret.tenseal"

    @property
    def sharing_key(self) -> Path:
        return self.secrets / "sharing.key"

    def sum_file(self, day: int) -> Path:
        return self.folder / "sums" / f"{day}.sum"

    def summed_days(self) -> list[int]:
        return sorted(int(file.stem) for file in self.folder.glob("sums/*.sum") if file.stem.isdecimal())

    def roster(self) -> Roster:
        if not self.roster_file.is_file():
            raise InputError(f"{self.folder} holds no federation. Found one with `dubio federation init`.")
        return read_document(self.roster_file, Roster)


@dataclass(frozen=True)
class Kit:
    """The paths in a bank's start-up kit: certificates, keys and the charter.

    Nothing in it is run, and nothing in it sets a bank's policy.
    """

    folder: Path

    @property
    def invitation_file(self) -> Path:
        return self.folder / "kit.json"

    @property
    def charter(self) -> Path:
        return self.folder / "charter"

    @property
    def credentials(self) -> Credentials:
        return Credentials(*(self.folder / name for name in ("root.crt", "bank.crt", "bank.key")))

    @property
    def secret_key(self) -> Path:
        return self.folder / "secret.tenseal"

    @property
    def sharing_key(self) -> Path:
        return self.folder / "sharing.key"

    def invitation(self) -> Invitation:
        if not self.invitation_file.is_file():
            raise InputError(
                f"{self.folder} is not a bank's kit. Name the folder that `dubio federation enrol` wrote."
            )
        return read_document(self.invitation_file, Invitation)
