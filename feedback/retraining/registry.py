"""The model registry: every model that has served or may, and the record of who chose which and why."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

import msgspec
from filelock import FileLock

from ... import clock
from ...documents import Document, decode_document, encode_document, read_document, write_document
from ...errors import InputError
from ...files import Location, write_whole
from ...infra.objects import ConflictError, S3Path
from ...models.bundle import Bundle
from ...models.policy.actions import Stop
from ...models.policy.policy import DEFAULT_POLICY, Audit, Policy
from ...models.storage import MANIFEST, load_bundle, save_by_version
from ...stream.redaction.card_numbers import mask
from ..ledger.ledger import Snapshot
from ..review import errors

ATTEMPTS = 50
"""To append an event on S3. Each failure is another writer's success."""

Kind = Literal["promoted", "waiting", "rejected", "postponed", "failed", "rolled-back", "lifted"]


class StaleError(errors.ConflictError):
    """A change was decided on before another was made."""


class Scores(msgspec.Struct, frozen=True, omit_defaults=True):
    """The gate's scores of champion and challenger: average precision, and the cost of their actions."""

    champion: float
    challenger: float
    frauds: int
    least_gain: float = 0
    """The lower end of the 95% interval of the difference."""
    champion_cost: float = 0
    challenger_cost: float = 0
    declines: float = 0
    challenges: float = 0
    """The shares of those rows that the challenger declined, and sent to step-up."""

    def share(self, action: Stop) -> float:
        return self.declines if action == "decline" else self.challenges


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One entry in the registry's history: a promotion, a rollback, or the result of a retraining."""

    kind: Kind
    version: str | None = None
    """For a rollback, the version that serves again."""
    by: str
    login: str | None = None
    """Of the account that ran the command, whoever `by` names; `console:NAME` for one of the console's."""
    why: str
    forced: bool = False
    """Whether a person promoted it over the objections of its trial."""
    time: int = msgspec.field(default_factory=clock.now)
    snapshot: Snapshot | None = None
    """For a retraining, what it learned from; for an automatic rollback, what showed the surge."""
    scores: Scores | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.why, self.kind.capitalize(), self.version)))


class Record(Document, frozen=True):
    """The registry's event log, `registry.json`, from which the current champion is derived."""

    FORMAT: ClassVar[int] = 2
    """Format 1 lacks logins, `forced`, and the scores beyond average precision."""

    events: list[Event] = msgspec.field(default_factory=list)

    @property
    def succession(self) -> list[str]:
        """The champion last, and before it those that rollbacks would return to."""
        versions: list[str] = []
        for event in self.events:
            if event.kind == "promoted" and event.version:
                versions.append(event.version)
            elif event.kind == "rolled-back":
                versions.pop()
        return versions

    @property
    def champion(self) -> str | None:
        return next(reversed(self.succession), None)

    @property
    def changes(self) -> list[Event]:
        """The events that chose the champion, or who may choose the next."""
        return [event for event in self.events if event.kind in ("promoted", "rolled-back", "lifted")]

    @property
    def revision(self) -> int:
        """Unlike the champion's version, it never returns to an earlier value."""
        return len(self.changes)

    def require_revision(self, seen: int | None) -> None:
        if seen is not None and seen != self.revision:
            last = f", last by {self.changes[-1].by} ({self.changes[-1].kind})" if self.changes else ""
            raise StaleError(
                f"This request changed nothing, for the models have changed since you looked{last}. "
                f"{self.champion or 'No model'} serves now."
            )

    @property
    def is_held(self) -> bool:
        """Whether a rollback stands, so that only a person may promote."""
        holds = [event.kind for event in self.events if event.kind in ("rolled-back", "lifted")]
        return holds[-1:] == ["rolled-back"]

    @property
    def withdrawn(self) -> set[str]:
        """The versions that were rolled back, and have not returned."""
        served = {event.version for event in self.events if event.kind == "promoted" and event.version}
        return served - set(self.succession)

    def justified(self, version: str, action: Stop) -> float:
        """The share of payments that labels have shown this version right to stop so; 0 without a gate."""
        won = [event.scores for event in self.events if event.version == version and event.scores]
        return max((scores.share(action) for scores in won), default=0)


class _Policy(Document, frozen=True):
    policy: Policy


class Registry:
    """The model registry: a folder with a bundle for each version, and their event log.

    The service and the commands may use it at the same time. In a folder they take turns by a lock. On S3
    the log is replaced only if it is still as it was read, and else the change is considered anew.
    A change that is `based_on` a revision of the log is made only while the log is still at that one.
    """

    def __init__(self, folder: Location) -> None:
        self.folder = folder.absolute()
        self._file = self.folder / "registry.json"

    def read(self) -> Record:
        with suppress(FileNotFoundError):
            return read_document(self._file, Record)
        return Record()

    def policy(self) -> Policy:
        """The policy under which models are compared: the feedback service's, without its audits."""
        file = self.folder / "policy.json"
        return read_document(file, _Policy).policy if file.exists() else DEFAULT_POLICY

    def keep_policy(self, policy: Policy) -> None:
        write_document(self.folder / "policy.json", _Policy(replace(policy, audit=Audit())))

    def add(self, bundle: Bundle) -> str:
        """Keep a copy, which does not serve yet, and return its version."""
        with self._locked():
            return save_by_version(bundle, self.folder)

    def load(self, version: str) -> Bundle:
        return load_bundle(self.folder / version)

    def find(self, start: str) -> str:
        """The one version with this prefix."""
        versions = {event.version for event in self.read().events if event.version}
        found = [version for version in versions if version.startswith(start)]
        if len(found) != 1:
            problem = "starts several versions" if found else "is no version here, nor a model's folder"
            raise InputError(f'"{start}" {problem}. See `dubio models list`.')
        return found[0]

    def adopt(self, bundle: Bundle, why: str) -> None:
        """Make this the first champion, unless there is one."""
        if not self.read().champion:
            event = Event(kind="promoted", version=self.add(bundle), by="feedback", why=why)
            self._append(lambda record: None if record.champion else event)

    def promote(
        self,
        version: str,
        by: str,
        why: str,
        login: str | None = None,
        forced: bool = False,
        based_on: int | None = None,
    ) -> None:
        (bundle := self.load(version)).require_sound()  # a damaged one is refused here
        event = Event(kind="promoted", version=version, by=by, login=login, why=mask(why), forced=forced)
        self._append(lambda record: None if record.champion == version else event, based_on)
        if not (self.folder / version / MANIFEST).exists():  # `remove` came in between
            self.add(bundle)

    def roll_back(self, by: str, why: str, login: str | None = None, based_on: int | None = None) -> None:
        def rollback(record: Record) -> Event:
            if len(succession := record.succession) < 2:
                raise InputError("No earlier model has served, so there is none to roll back to.")
            self.load(succession[-2])
            return Event(kind="rolled-back", version=succession[-2], by=by, login=login, why=mask(why))

        self._append(rollback, based_on)

    def withdraw(self, version: str, why: str, snapshot: Snapshot) -> None:
        """Roll this version back, unless a person has chosen another meanwhile."""

        def rollback(record: Record) -> Event | None:
            if (succession := record.succession)[1:][-1:] != [version]:
                return None
            return Event(
                kind="rolled-back", version=succession[-2], by="feedback", why=why, snapshot=snapshot
            )

        self._append(rollback)

    def lift(self, by: str, why: str, login: str | None = None, based_on: int | None = None) -> None:
        """Lift the hold that a rollback has put on automatic promotion."""

        def lifting(record: Record) -> Event:
            if not record.is_held:
                raise InputError("No rollback holds, so there is none to lift.")
            return Event(kind="lifted", by=by, login=login, why=mask(why))

        self._append(lifting, based_on)

    def settle(self, result: Event, opponent: str, automatic: bool) -> Event:
        """Record a retraining. A winner serves at once only if no person has stepped in meanwhile."""

        def settled(record: Record) -> Event:
            wins = (
                result.kind == "waiting" and automatic and not record.is_held and record.champion == opponent
            )
            return msgspec.structs.replace(result, kind="promoted") if wins else result

        return self._append(settled) or result

    def stored(self) -> dict[str, int]:
        """The versions whose bundles are here, each with the time when it was last written."""
        manifests = self.folder.glob(f"{'[0-9a-f]' * 16}/{MANIFEST}")
        return {Path(str(file)).parent.name: int(file.stat().st_mtime * clock.SECOND) for file in manifests}

    def remove(self, version: str) -> bool:
        """Delete a bundle, unless it serves or a rollback could return to it. Its events stay."""
        if version in self.read().succession:
            return False
        # The manifest goes last, so that an interrupted removal is found again.
        files = sorted((self.folder / version).glob("*"), key=lambda file: file.name == MANIFEST)
        contents = {file: file.read_bytes() for file in files}
        with self._locked():
            for file in files:
                file.unlink()
            if is_promoted := version in self.read().succession:  # in the last moment
                for file, content in contents.items():
                    write_whole(file, content)
            elif isinstance(self.folder, Path):
                (self.folder / version).rmdir()
        return not is_promoted

    def _append(self, decide: Callable[[Record], Event | None], based_on: int | None = None) -> Event | None:
        """Add the event, if any, that follows from the log as it is at the moment of writing."""

        def checked(record: Record) -> Event | None:
            record.require_revision(based_on)
            return decide(record)

        if isinstance(self._file, S3Path):
            return _append_on_s3(self._file, checked)
        with self._locked():
            if event := checked(record := self.read()):
                write_document(self._file, Record([*record.events, event]))
        return event

    def _locked(self) -> AbstractContextManager[object]:
        return FileLock(self.folder / "registry.lock") if isinstance(self.folder, Path) else nullcontext()


def _append_on_s3(file: S3Path, decide: Callable[[Record], Event | None]) -> Event | None:
    attempted: list[Event] = []
    for _ in range(ATTEMPTS):
        record, tag = Record(), None
        with suppress(FileNotFoundError):
            content, tag = file.read_tagged()
            record = decode_document(content, file, Record)
        # A write whose answer was lost is sent again, and then conflicts with itself.
        if attempted and record.events[: len(attempted)] == attempted:
            return attempted[-1]
        if not (event := decide(record)):
            return None
        attempted = [*record.events, event]
        with suppress(ConflictError):
            file.write_if(encode_document(Record(attempted)), tag)
            return event
    raise ConflictError(f"{file} keeps being changed by other writers. Try again.")
