"""`dubio doctor`'s check of the place that holds the ledger and the models."""

from contextlib import suppress
from uuid import uuid4

from ..errors import OutageError
from . import card_key
from .findings import Finding
from .objects import ConflictError, S3Path
from .settings import Settings


def check_storage(settings: Settings) -> list[Finding]:
    """On S3, it writes one small object beside the models, and deletes it."""
    if not isinstance(models := settings.registry, S3Path):
        return []
    list(models.glob("*"))
    found = [_writing(models / f"doctor-{uuid4().hex}")]
    if not settings.database:
        message = (
            "The database is a SQLite file, which other machines cannot share. See `dubio move-database`."
        )
        found.append(Finding("storage", "warning", message))
    if not card_key.is_at_hand(settings):
        message = "No card key is given, and with S3 no service starts without one. Give --card-key-file."
        found.append(Finding("storage", "failed", message))
    return found


def _writing(probe: S3Path) -> Finding:
    try:
        probe.write_if(b"first", None)
    except OutageError as error:
        return Finding(
            "storage", "warning", f"It can be read but not written, which suits only a scorer. {error}"
        )
    try:
        tag = probe.read_tagged()[1]
        probe.write_if(b"second", tag)
        for stale in (None, tag):
            with suppress(ConflictError):
                probe.write_if(b"third", stale)
                message = (
                    "The server ignores conditional writes, so two writers would undo each other's work."
                )
                return Finding("storage", "failed", f"{message} Use one with If-Match and If-None-Match.")
    finally:
        probe.unlink()
    return Finding(
        "storage", "ok", f"s3://{probe.bucket} can be read and written, and keeps conditional writes."
    )
