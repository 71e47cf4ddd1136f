"""The tokenisation key for card numbers, and how all processes of a deployment agree on one.

The first process that makes a card's token publishes the key's fingerprint on `models`. That topic has one
partition, so all agree on which claim came first, and a process with another key stops.
"""

import logging
import os
import secrets
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, get_args

from ..errors import InputError
from .kafka import clients
from .kafka.reading import read_to_end
from .kafka.topics import Topic, require_topics
from .secret_files import read_password
from .settings import InputSettings, Settings

VARIABLE = "DUBIO_CARD_KEY"
SHORTEST = 32

Subject = Literal["card-key", "card-ids"]

_log = logging.getLogger(__name__)


def card_key(settings: InputSettings) -> bytes:
    """The key that is given, or else the one in the home folder, which is made if there is none."""
    if not is_at_hand(settings):
        if isinstance(settings, Settings) and settings.s3.is_wanted:
            raise InputError(
                "With --storage on S3 no card key is made, as each machine would make its own. Make one with "
                f"`openssl rand -hex 32`, and give it to every service in --card-key-file or {VARIABLE}."
            )
        _make(_home_key(settings))
    if settings.card_key_file or not (key := os.environ.get(VARIABLE)):
        key = read_password(Path(settings.card_key_file or _home_key(settings)), "--card-key-file")
    if len(key := key.strip()) < SHORTEST:
        raise InputError(
            f"The card key in {origin(settings)} has fewer than {SHORTEST} characters. "
            "Make one with `openssl rand -hex 32`."
        )
    return key.encode()


def is_at_hand(settings: InputSettings) -> bool:
    return bool(settings.card_key_file or os.environ.get(VARIABLE)) or _home_key(settings).exists()


def origin(settings: InputSettings) -> str:
    return str(settings.card_key_file or (VARIABLE if os.environ.get(VARIABLE) else _home_key(settings)))


def claims(settings: Settings) -> dict[str, list[str]]:
    """By subject, what processes of the deployment have said that they use. The first counts."""
    require_topics(settings, Topic.MODELS)
    standing: dict[str, dict[str, None]] = {subject: {} for subject in get_args(Subject)}
    for records in read_to_end(settings, Topic.MODELS.named(settings), at_once=10_000):
        for record in records:
            about, _, claimed = (record.key() or b"").decode(errors="replace").partition(":")
            if about in standing and record.value() is None:
                standing[about].pop(claimed, None)
            elif about in standing:
                standing[about][claimed] = None
    return {subject: list(claimed) for subject, claimed in standing.items()}


def claim(settings: Settings, subject: Subject, own: str) -> str:
    """What the deployment uses, which is `own` if nothing has been claimed. A shadow claims nothing."""
    if not (standing := claims(settings.live)[subject]) and settings.live is settings:
        _publish(settings, subject, {own: b'{"format":1}'})
        standing = claims(settings)[subject]
    return standing[0] if standing else own


def withdraw(settings: Settings, subject: Subject) -> str | None:
    """Withdraw all claims on a subject, and return the one that counted."""
    _publish(settings, subject, dict.fromkeys(standing := claims(settings)[subject]))
    return next(iter(standing), None)


def _publish(settings: Settings, subject: Subject, values: dict[str, bytes | None]) -> None:
    # Each under a key of its own, or compaction would leave the last claim and not the first.
    records = [(f"{subject}:{claimed}".encode(), value, None) for claimed, value in values.items()]
    clients.deliver(clients.producer(settings), Topic.MODELS.named(settings), records)


def _home_key(settings: InputSettings) -> Path:
    return Path(settings.home, "card.key")


def _make(file: Path) -> None:
    """Whole, and only once however many processes try."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=file.parent, prefix=".card-key-") as draft:
            print(secrets.token_hex(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            file.hardlink_to(draft.name)
        _log.info("Made %s, the key of the tokens that replace card numbers. Keep a copy.", file)
    except OSError as error:
        if not file.exists():
            raise InputError(
                f"The card key {file} cannot be made: {error.strerror}. Name a folder that can be written "
                f"with --home, or give a key with --card-key-file or {VARIABLE}."
            ) from None
