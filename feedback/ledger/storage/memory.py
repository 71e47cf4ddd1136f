"""A table in memory, for a ledger that only one replay writes and reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import numpy as np
import pyarrow as pa

from .parts import Batch, Mark, Part, Shape, State, layout_of, numbers

_T = TypeVar("_T")
_R = TypeVar("_R")


class Rows:
    """A `File` of one row group."""

    def __init__(self, rows: pa.Table, order: str) -> None:
        self._rows, self.schema, ordered = rows, rows.schema, numbers(rows[order])
        self.starts, self.lows, self.highs = np.array([0, len(rows)]), ordered[:1], ordered[-1:]

    def read(self, names: Sequence[str], groups: Sequence[int]) -> pa.Table:
        return self._rows.select(names)


class InMemory:
    """A `Storage` whose files are Arrow tables."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self._state = shape, State()
        self._files: dict[str, Rows] = {}

    def state(self) -> State:
        return self._state

    def pinned(self, *, to_write: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def commit(self, before: State, mark: Mark, added: Iterable[Batch], removed: Sequence[Part]) -> None:
        version, parts = before.version + 1, []
        for number, batch in enumerate(added):
            rows = batch.rows.replace_schema_metadata().combine_chunks()
            path = f"{layout_of(rows.schema)}-{version}-{number}"
            self._files[path] = Rows(rows, self.shape.order)
            parts.append(batch.described(path, rows.get_total_buffer_size()))
        for part in removed:
            del self._files[part.path]
        self._state = before.after(version, mark, parts, removed)

    def open(self, part: Part) -> Rows:
        return self._files[part.path]

    def each(self, read: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        return map(read, items)

    def vacuum(self, *, at_once: bool = False) -> None:
        """A removed file is gone at once."""
