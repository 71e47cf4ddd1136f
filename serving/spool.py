"""Answers that wait on disk for Kafka, as a card network's stand-in keeps its advices."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Lock
from uuid import uuid4

from filelock import FileLock

from ..files import require_format
from .authoriser import Outgoing

FORMAT = 1


class Spool:
    """One SQLite file, which belongs to the process that holds its lock. Threads may share it."""

    def __init__(self, path: Path) -> None:
        """Raises filelock's `Timeout` if a running replica has it."""
        self._path, self._lock, self._turn = path, FileLock(f"{path}.lock", thread_local=False), Lock()
        self._lock.acquire(blocking=False)
        with ExitStack() as on_failure:
            on_failure.callback(self._lock.release)
            path.touch(0o600)
            self._sql = on_failure.enter_context(closing(sqlite3.connect(path, check_same_thread=False)))
            require_format(path, self._sql.execute("PRAGMA user_version").fetchone()[0], FORMAT)
            self._sql.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
                PRAGMA secure_delete = ON; PRAGMA user_version = {FORMAT};
                CREATE TABLE IF NOT EXISTS answers (token BLOB UNIQUE, key BLOB, value BLOB, header BLOB);
            """)
            self.waiting: int = self._sql.execute("SELECT count(*) FROM answers").fetchone()[0]
            on_failure.pop_all()

    @classmethod
    def new_in(cls, folder: Path) -> "Spool":
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return cls(folder / f"{uuid4().hex}.sqlite")

    def add(self, answers: Iterable[tuple[bytes, Outgoing]]) -> None:
        """They are on the disk when this returns."""
        with self._writing():
            rows = ((token, *record) for token, record in answers)
            added = self._sql.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", rows).rowcount
        self._count(added)

    def oldest(self, most: int) -> dict[bytes, Outgoing]:
        with self._turn:
            rows = self._sql.execute("SELECT * FROM answers ORDER BY rowid LIMIT ?", [most]).fetchall()
        return {token: Outgoing(*record) for token, *record in rows}

    def remove(self, tokens: Iterable[bytes]) -> None:
        with self._writing():
            removed = self._sql.executemany("DELETE FROM answers WHERE token = ?", zip(tokens)).rowcount
        self._count(-removed)
        if removed and not self.waiting:  # so that no payment stays behind, where no erasure reaches
            with self._turn:
                self._sql.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """An empty one is deleted."""
        is_empty = not self.waiting
        self._sql.close()
        if is_empty:
            self._path.unlink()
        self._lock.release()
        if is_empty:
            Path(self._lock.lock_file).unlink(missing_ok=True)

    def _count(self, more: int) -> None:
        with self._turn:
            self.waiting += more

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._turn, self._sql:
            yield
