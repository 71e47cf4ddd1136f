"""Deleting settled cases and unused bundles once they are old, in a thread of the feedback service."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from threading import Event

import msgspec
from sqlalchemy import delete, exists, func, select

from ..infra.settings import Settings
from ..stream.rollout.announcements import Listener
from .retraining.registry import Record, Registry
from .review.cases import AT_ONCE, IS_OPEN
from .review.db.database import Database, Turn
from .review.db.tables import cases, skips, verdicts

FIRST_SWEEP, SWEEP_EVERY, BETWEEN_BATCHES = 60, 3600, 0.2
"""Seconds. Between two batches, the database's other writers have their turn."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Retention:
    """How long each is kept after its last use, by the wall clock. None is for ever."""

    cases: int | None
    bundles: int | None


class _Scored(msgspec.Struct):
    model_version: str


def delete_settled(turn: Turn, before: int) -> int:
    """Delete a batch of the cases that were settled, and last judged, before this time."""
    judged_since = exists().where(verdicts.c.case_id == cases.c.id, verdicts.c.at >= before)
    # The newest stays, or SQLite would give its number, which the audit trail names, to the next.
    newest = turn.sql.scalar(select(func.max(cases.c.id)))
    old = select(cases.c.id).where(cases.c.settled_at < before, ~judged_since, cases.c.id != newest)
    ids = list(turn.sql.scalars(old.limit(AT_ONCE)))
    for column in (verdicts.c.case_id, skips.c.case_id, cases.c.id):
        turn.sql.execute(delete(column.table).where(column.in_(ids)))
    return len(ids)


def versions_of_open_cases(turn: Turn) -> set[str]:
    """The console needs these models to explain their cases."""
    versions, decode = set(), msgspec.json.Decoder(_Scored).decode
    for message in turn.sql.scalars(select(cases.c.message).where(IS_OPEN).execution_options(yield_per=500)):
        with suppress(msgspec.DecodeError):
            versions.add(decode(message).model_version)
    return versions


def unused_bundles(registry: Registry, before: int) -> list[str]:
    """Those that no rollback could return to, and that were last written, named or served before then."""
    record = registry.read()
    kept, used = set(record.succession), _last_uses(record)
    return [
        version
        for version, written in registry.stored().items()
        if version not in kept and max(written, used.get(version, 0)) < before
    ]


def _last_uses(record: Record) -> dict[str | None, int]:
    uses: dict[str | None, int] = {}
    serving = None
    for event in record.events:
        uses[event.version] = uses[serving] = event.time
        if event.kind in ("promoted", "rolled-back"):
            serving = event.version
    return uses


def sweep(settings: Settings, database: Database, retention: Retention, stop: Event) -> None:
    """Delete all that is due."""
    deleted = 0
    while retention.cases and not stop.wait(BETWEEN_BATCHES):
        with database.writing() as turn:
            deleted += (batch := delete_settled(turn, turn.now - retention.cases))
        if batch < AT_ONCE:
            break
    if deleted:
        _log.info("Deleted %d settled cases, which were past --case-retention.", deleted)

    registry = Registry(settings.registry)
    with database.reading() as turn:
        now = turn.now
    if retention.bundles and (unused := unused_bundles(registry, now - retention.bundles)):
        for version in set(unused).difference(_needed(settings, database)):
            if registry.remove(version):
                _log.info("Deleted model %s, which was past --model-retention.", version)


def _needed(settings: Settings, database: Database) -> Collection[str]:
    with closing(Listener(settings)) as listener, database.reading() as turn:
        announced = {one.version for one in (listener.bundle, listener.offered) if one}
        return announced | versions_of_open_cases(turn)


@contextmanager
def sweeping(settings: Settings, retention: Retention) -> Iterator[None]:
    """Sweep in the background for the length of a `with` block. A sweep that fails is left to the next."""
    stop = Event()

    def keep_sweeping() -> None:
        pause = FIRST_SWEEP
        while not stop.wait(pause):
            pause = SWEEP_EVERY
            try:
                with closing(Database(settings)) as database:
                    sweep(settings, database, retention, stop)
            except Exception as error:  # the ledger and the deadlines matter more
                _log.error("Old cases and models wait for the next sweep. %s", str(error).partition("\n")[0])

    with ThreadPoolExecutor(1, "retention") as thread:
        thread.submit(keep_sweeping)
        try:
            yield
        finally:
            stop.set()
