"""Payments that `dubio serve` has answered, and that no scorer has added to the profiles yet.

Beside a profile lies a log of them, so that the next payment sees them at once. A scorer takes them out in
the script that adds them to the profile. So each counts once, and the profiles keep one writer.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..profiles.engine import Updates
from ..profiles.profile import State

MOST_PENDING = 1000
"""The latest so many of each value are kept."""
MARK = 8
"""The bytes of an answer's token by which a log knows it."""


class Entry(NamedTuple):
    """What one row of a batch adds to one log."""

    row: int
    table: str
    key: str
    content: bytes
    """Its mark, the length of its record, and that record."""


def log_of(table: str) -> str:
    return f"pending.{table}"


def marks_of(tokens: Iterable[bytes]) -> bytes:
    return b"".join(token[:MARK] for token in tokens)


def entries_of(updates: Updates, tokens: Sequence[bytes]) -> Iterator[Entry]:
    """`tokens` has one for each row of the batch."""
    for table, changes in updates.items():
        if changes.arrived:
            names, rows, (owners, records) = changes.arrived
            length, contents = bytes([records.itemsize]), records.view(f"V{records.itemsize}").tolist()
            for row, owner, content in zip(rows.tolist(), owners.tolist(), contents, strict=True):
                yield Entry(row, log_of(table), names[owner], tokens[row][:MARK] + length + content)


def with_logs(wanted: Mapping[str, Sequence[str]], traffic: Iterable[str]) -> dict[str, Sequence[str]]:
    return {**wanted, **{log_of(table): wanted[table] for table in traffic}}


def add_pending(state: State, traffic: Iterable[str]) -> None:
    """Append each log's records to its profile, as a scorer will."""
    for table in traffic:
        for key, log in state[log_of(table)].items():
            entries = np.frombuffer(log, np.uint8).reshape(-1, MARK + 1 + log[MARK])
            state[table][key] = state[table].get(key, b"") + entries[:, MARK + 1 :].tobytes()
