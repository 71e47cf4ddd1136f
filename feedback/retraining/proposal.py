"""A promotion that waits for a second person, kept beside the registry's log."""

from contextlib import suppress

import msgspec

from ... import clock
from ...documents import Document, read_document, write_document
from .registry import Record, Registry

_FILE = "proposal.json"


class Proposal(Document, frozen=True, kw_only=True):
    """One account's wish to promote a version. There is one at a time."""

    version: str
    account_id: int
    by: str
    why: str
    based_on: int
    """The log's revision. At any other the proposal has lapsed, so it is approved once at most."""
    time: int = msgspec.field(default_factory=clock.now)


def pending(registry: Registry, record: Record) -> Proposal | None:
    with suppress(FileNotFoundError):
        if (proposal := read_document(registry.folder / _FILE, Proposal)).based_on == record.revision:
            return proposal
    return None


def propose(registry: Registry, proposal: Proposal) -> None:
    write_document(registry.folder / _FILE, proposal)


def reject(registry: Registry) -> None:
    (registry.folder / _FILE).unlink(missing_ok=True)
