"""Every model that has served or may, and the record of who chose which and why."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
from filelock import FileLock

from ..errors import InputError
from ..models.bundle import Bundle
from ..models.storage import load_bundle, save_bundle
from ..stream import clock
from .documents import Document, read_document, write_document
from .ledger import Snapshot

Kind = Literal["promoted", "waiting", "rejected", "postponed", "failed", "rolled-back", "lifted"]


class Scores(msgspec.Struct, frozen=True):
    """Average precision on the gate's rows."""

    champion: float
    challenger: float
    frauds: int


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    version: str | None = None
    """For a rollback, the version that serves again."""
    by: str
    why: str
    time: int = msgspec.field(default_factory=clock.now)
    snapshot: Snapshot | None = None
    """For a retraining, what it learned from."""
    scores: Scores | None = None

    def __str__(self) -> str:
        return " ".join(filter(None, (self.why, self.kind.capitalize(), self.version)))


class Record(Document, frozen=True):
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
    def is_held(self) -> bool:
        """Whether a rollback stands, so that only a person may promote."""
        holds = [event.kind for event in self.events if event.kind in ("rolled-back", "lifted")]
        return holds[-1:] == ["rolled-back"]


class Registry:
    """A folder with a bundle for each version. The service and the commands may use it at the same time."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._file, self._lock = self.folder / "registry.json", FileLock(self.folder / "registry.lock")

    def read(self) -> Record:
        return read_document(self._file, Record) if self._file.exists() else Record()

    def add(self, bundle: Bundle) -> str:
        """Keep a copy, which does not serve yet, and return its version."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix="new-", dir=self.folder) as scratch:
            version = save_bundle(bundle, Path(scratch)).version
        with self._lock:
            return save_bundle(bundle, self.folder / version).version

    def load(self, version: str) -> Bundle:
        return load_bundle(self.folder / version)

    def find(self, start: str) -> str:
        """The one version that starts so."""
        versions = {event.version for event in self.read().events if event.version}
        found = [version for version in versions if version.startswith(start)]
        if len(found) != 1:
            problem = "starts several versions" if found else "is no version here, nor a model's folder"
            raise InputError(f'"{start}" {problem}. See `dubio models list`.')
        return found[0]

    def adopt(self, bundle: Bundle, why: str) -> None:
        """Make this the first champion, unless there is one."""
        with self._lock:
            if not self.read().champion:
                self._record(Event(kind="promoted", version=self.add(bundle), by="feedback", why=why))

    def promote(self, version: str, by: str, why: str) -> None:
        self.load(version).require_sound()  # a damaged one is refused here
        with self._lock:
            if self.read().champion != version:
                self._record(Event(kind="promoted", version=version, by=by, why=why))

    def roll_back(self, by: str, why: str) -> None:
        with self._lock:
            if len(succession := self.read().succession) < 2:
                raise InputError("No earlier model has served, so there is none to roll back to.")
            self.load(succession[-2])
            self._record(Event(kind="rolled-back", version=succession[-2], by=by, why=why))

    def lift(self, by: str, why: str) -> None:
        with self._lock:
            if not self.read().is_held:
                raise InputError("No rollback holds, so there is none to lift.")
            self._record(Event(kind="lifted", by=by, why=why))

    def settle(self, result: Event, opponent: str, automatic: bool) -> Event:
        """Record a retraining. A winner serves at once only if no person has stepped in meanwhile."""
        with self._lock:
            record = self.read()
            if result.kind == "waiting" and automatic and not record.is_held and record.champion == opponent:
                result = msgspec.structs.replace(result, kind="promoted")
            self._record(result)
        return result

    def _record(self, event: Event) -> None:
        write_document(self._file, Record([*self.read().events, event]))
