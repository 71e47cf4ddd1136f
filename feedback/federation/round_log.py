"""The coordinator's round log on disk, from which it resumes after a stop or a crash."""

from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from ...documents import Document, read_document, write_document
from ...errors import InputError, ServiceError
from ...files import replacing
from .rounds import Round, RoundLog

KEPT = 5
"""Results to roll back to, beside the starting weights."""


class _Record(Document, frozen=True):
    rounds: list[Round]
    hashes: dict[int, str]
    """The SHA-256 of the weights that are kept, by round; 0 is the start."""


def read_rounds(folder: Path) -> list[Round]:
    return read_document(folder / "minutes.json", _Record).rounds


def begin_round_log(folder: Path, weights: bytes) -> None:
    folder.mkdir()
    write_document(folder / "minutes.json", _Record([], {0: _keep(folder, 0, weights)}))


@contextmanager
def open_round_log(folder: Path) -> Iterator["StoredRoundLog"]:
    """Lock and open the round log. A round that the last writer left open is closed as interrupted."""
    try:
        held = FileLock(folder / "minutes.lock").acquire(blocking=False)
    except Timeout:
        raise ServiceError(f"A coordinator is running on {folder.parent}. Stop it first.") from None
    with held:
        round_log = StoredRoundLog(folder)
        if round_log.rounds and round_log.rounds[-1].outcome == "open":
            round_log.enter(msgspec.structs.replace(round_log.rounds[-1], outcome="interrupted"))
        yield round_log


class StoredRoundLog(RoundLog[bytes]):
    """A `RoundLog` that is saved at each change, with the weights of its latest results for rollback.

    `N.weights` is safetensors or a MessagePack list of ciphertexts. `minutes.json` has its SHA-256.
    """

    def __init__(self, folder: Path) -> None:
        record = read_document(folder / "minutes.json", _Record)
        super().__init__(b"", record.rounds)
        self._folder, self._hashes = folder, record.hashes
        self.weights = self._load(self.latest)

    def enter(self, played: Round, weights: bytes | None = None) -> None:
        if weights is not None:  # first, so that the record never names weights that are not there
            self._hashes[played.number] = _keep(self._folder, played.number, weights)
        super().enter(played, weights)
        self._write()

    def withdraw(self) -> int:
        """Roll back to the result before the latest, or to the start if that is gone. Returns its round."""
        if not (latest := self.latest):
            raise InputError("No round has a result, so there is none to withdraw.")
        earlier = max(number for number in self._hashes if number < latest)
        self.weights = self._load(earlier)
        self.rounds = [
            msgspec.structs.replace(played, outcome="withdrawn")
            if played.outcome == "averaged" and played.number > earlier
            else played
            for played in self.rounds
        ]
        self._write()
        return earlier

    def _write(self) -> None:
        results = [played.number for played in self.rounds if played.outcome == "averaged"]
        self._hashes = {n: digest for n, digest in self._hashes.items() if n in (0, *results[-KEPT:])}
        write_document(self._folder / "minutes.json", _Record(self.rounds, self._hashes))
        for file in set(self._folder.glob("*.weights")) - {_file(self._folder, n) for n in self._hashes}:
            file.unlink()

    def _load(self, number: int) -> bytes:
        weights = (file := _file(self._folder, number)).read_bytes()
        if sha256(weights).hexdigest() != self._hashes.get(number):
            raise InputError(f"{file} is damaged: its hash is not the one recorded. Restore it from a copy.")
        return weights


def _file(folder: Path, number: int) -> Path:
    return folder / f"{number}.weights"


def _keep(folder: Path, number: int, weights: bytes) -> str:
    with replacing(_file(folder, number)) as file:
        file.write(weights)
    return sha256(weights).hexdigest()
