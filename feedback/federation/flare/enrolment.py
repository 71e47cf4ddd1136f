"""Creating a federation, and enrolling, renewing and removing its banks."""

import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from msgspec.structs import replace

from ....documents import write_document
from ....errors import InputError
from ....models.federated.spec import Charter, save_charter
from ..folders import Address, Enrolment, Federation, Invitation, Kit, Roster
from ..messages import Terms
from ..packing import Packing, Plain
from ..round_log import begin_round_log
from ..sealing import KEY_BYTES, SharingKey
from .certificates import COORDINATOR, found_authority, issue, new_identity, write_secret


def found(federation: Federation, charter: Charter, address: Address, encrypt: bool) -> Roster:
    """Create a federation's folder, with its certificate authority, keys, charter and round log."""
    if address.host == "0.0.0.0":
        raise InputError(
            f"No bank can connect to {address.host}. Give --host the name or address by which they reach the "
            "coordinator; `dubio federation coordinator --listen` says where it listens."
        )
    if encrypt:  # now, so that a missing package leaves no half-made folder
        from .encryption import SecretKey, fingerprint, make_keys
    _make_empty(federation.folder)
    federation.secrets.mkdir(mode=0o700)
    packing: Packing = Plain()
    if encrypt:
        secret, adding = make_keys()
        write_secret(federation.secret_key, secret)
        federation.adding_key.write_bytes(adding)
        packing = SecretKey(federation.secret_key, charter.weights)
    save_charter(charter, federation.charter)
    begin_round_log(federation.rounds, packing.pack(charter.weights))
    found_authority(federation.authority)
    coordinator = issue(COORDINATOR, federation.credentials, federation.authority, address.host)
    terms = Terms(charter.fingerprint, fingerprint(federation.secret_key) if encrypt else None)
    if charter.sharing:
        write_secret(federation.sharing_key, secrets.token_bytes(KEY_BYTES))
        key = SharingKey(federation.sharing_key, charter.sharing, encrypted=encrypt)
        terms = replace(terms, sharing_key=key.fingerprint)
    write_document(federation.roster_file, roster := Roster(address, terms, coordinator))
    return roster


def enrol(federation: Federation, bank: str, kit: Kit) -> Enrolment:
    """Add a bank to the roster, and write its kit."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,49}", bank):
        raise InputError(
            f'"{bank}" cannot name a bank. Use up to 50 letters, digits, dashes and underscores.'
        )
    with _amending(federation, issuing=True) as roster:
        if bank in roster.banks:
            raise InputError(f'"{bank}" is enrolled already. For a new kit, use `dubio federation renew`.')
        return _equip(federation, roster, bank, kit)


def renew_bank(federation: Federation, bank: str, kit: Kit) -> Enrolment:
    """Write a new kit for a bank. From then on, its earlier kit is refused."""
    with _amending(federation, issuing=True) as roster:
        _require_enrolled(roster, bank)
        return _equip(federation, roster, bank, kit)


def renew_coordinator(federation: Federation) -> Enrolment:
    with _amending(federation, issuing=True) as roster:
        enrolment = issue(COORDINATOR, federation.credentials, federation.authority, roster.address.host)
        write_document(federation.roster_file, replace(roster, coordinator=enrolment))
        return enrolment


def remove(federation: Federation, bank: str) -> None:
    with _amending(federation, issuing=False) as roster:
        _require_enrolled(roster, bank)
        others = {name: enrolment for name, enrolment in roster.banks.items() if name != bank}
        write_document(federation.roster_file, replace(roster, banks=others))


def _equip(federation: Federation, roster: Roster, bank: str, kit: Kit) -> Enrolment:
    if not (kit.invitation_file.exists() and kit.invitation().bank == bank):
        _make_empty(kit.folder)
    shutil.copytree(federation.charter, kit.charter, dirs_exist_ok=True)
    if roster.terms.key:
        write_secret(kit.secret_key, federation.secret_key.read_bytes())
    if roster.terms.sharing_key:
        write_secret(kit.sharing_key, federation.sharing_key.read_bytes())
    enrolment = issue(new_identity(bank), kit.credentials, federation.authority)
    write_document(kit.invitation_file, Invitation(bank, roster.address, encrypted=bool(roster.terms.key)))
    write_document(federation.roster_file, replace(roster, banks=roster.banks | {bank: enrolment}))
    return enrolment


@contextmanager
def _amending(federation: Federation, issuing: bool) -> Iterator[Roster]:
    federation.roster()  # before a lock file lands in a folder that is no federation's
    if issuing and not federation.authority.key.exists():
        raise InputError(
            f"{federation.authority.key} is missing. Run this where the founder keeps the secrets."
        )
    with FileLock(federation.folder / "federation.lock"):
        yield federation.roster()


def _require_enrolled(roster: Roster, bank: str) -> None:
    if bank not in roster.banks:
        raise InputError(f'"{bank}" is not enrolled. See `dubio federation status`.')


def _make_empty(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. Name a new folder.")
