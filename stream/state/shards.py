"""The store on Redis Cluster: shards that each have their own checkpoints, and so may each be behind.

A key's shard follows from its name alone, so that a profile and its pending log share one. No step spans two
shards. That is safe because each shard's checkpoints fence its writes, and a claim can be repeated.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from copy import copy
from typing import Self, TypeVar
from zlib import crc32

from ...infra.redis import SHARDS, TAGS, is_cluster
from ...infra.settings import Settings
from ..kafka.positions import Offsets
from ..profiles.engine import Updates
from ..profiles.outcome_tables import EVERYONE
from ..profiles.packing import Changes
from ..profiles.profile import State
from ..redaction.tokens import Tokens
from .claims import Lost
from .pending import Entry
from .stores import OUTCOME_LIFETIME, Checkpoints, Lag, RedisStore, lags_of

_STAMP = 8
"""The bytes of the time before each copy of `EVERYONE`."""

_T = TypeVar("_T")


def open_store(settings: Settings, patience: float | None = None) -> "RedisStore | ShardedStore":
    """With a `patience` in seconds, a command is tried once and for no longer."""
    return ShardedStore(settings, patience) if is_cluster(settings) else RedisStore(settings, patience)


class ShardedStore:
    """A `RedisStore` for each hash tag, all asked at the same time.

    A table that no scorer writes has no checkpoints. Its writer puts `EVERYONE` last, and sees by that key
    whether anything was lost. So each shard has a copy of it, and a read gives the oldest.
    """

    def __init__(self, settings: Settings, patience: float | None = None) -> None:
        self._shards = [RedisStore(settings, patience, tag) for tag in TAGS]
        self._threads = ThreadPoolExecutor(SHARDS, "redis")
        self._written: Collection[int] = range(SHARDS)

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
        topic_id: str = "",
    ) -> tuple[State, Checkpoints]:
        """Each checkpoint is that of the shard which is furthest behind."""
        state, by_shard = self._read(wanted, fenced, partitions, topic_id)
        lowest = {
            table: {p: min(own[table][p] for own in by_shard.values()) for p in partitions}
            for table in fenced
        }
        return state, lowest

    def read_current(
        self, wanted: Mapping[str, Sequence[str]], fenced: Collection[str], committed: Offsets, topic_id: str
    ) -> tuple[State, list[Lag]]:
        """Shards that lag alike, as those of one primary do, catch up together."""
        state, by_shard = self._read(wanted, fenced, committed, topic_id)
        alike = defaultdict[Lag, list[int]](list)
        for shard, checkpoints in by_shard.items():
            for lag in lags_of(self, checkpoints, committed):
                alike[lag].append(shard)
        return state, [lag._replace(store=self._writing_only(shards)) for lag, shards in alike.items()]

    def write(
        self, updates: Updates, before: Offsets, after: Offsets, topic_id: str = "", adopted: bytes = b""
    ) -> bool:
        """False if any shard refused. The others keep what they took."""
        places = {table: _places_by_shard(changes.keys) for table, changes in updates.items()}

        def write(shard: int) -> bool:
            own = {table: _part(changes, places[table][shard]) for table, changes in updates.items()}
            return self._shards[shard].write(own, before, after, topic_id, adopted)

        return all(self._on(self._written, write).values())

    def claim(
        self,
        keys: Sequence[str],
        bids: Sequence[bytes],
        lifetime: int,
        before: Offsets | None = None,
        pending: Sequence[Entry] = (),
    ) -> Lost | None:
        """None if any shard refused. The `pending` entries of the ids that are won follow afterwards."""
        places = _places_by_shard(keys)
        asked = [shard for shard in range(SHARDS) if places[shard] or not keys]

        def claim(shard: int) -> Lost | None:
            own, fence = places[shard], before if shard in self._written else None
            return self._shards[shard].claim(_picked(keys, own), _picked(bids, own), lifetime, fence)

        lost: Lost = {}
        for shard, held in self._on(asked, claim).items():
            if held is None:
                return None
            lost |= {places[shard][place]: holder for place, holder in held.items()}
        if won := [entry for entry in pending if entry.row not in lost]:
            logs = _places_by_shard(entry.key for entry in won)
            self._on(
                list(logs), lambda n: self._shards[n].claim([], [], lifetime, None, _picked(won, logs[n]))
            )
        return lost

    def put(self, table: str, values: Mapping[str, bytes], lifetime: int = OUTCOME_LIFETIME) -> None:
        parts = defaultdict[int, dict[str, bytes]](dict)
        for name, value in values.items():
            if name == EVERYONE:
                stamped = value and time.time_ns().to_bytes(_STAMP) + value
                for shard in range(SHARDS):
                    parts[shard][name] = stamped
            else:
                parts[shard_of(name)][name] = value
        self._on(parts, lambda shard: self._shards[shard].put(table, parts[shard], lifetime))

    def clear(self, table: str) -> None:
        self._on(range(SHARDS), lambda shard: self._shards[shard].clear(table))

    def names_with(self, table: str, text: str) -> list[str]:
        found = self._on(range(SHARDS), lambda shard: self._shards[shard].names_with(table, text))
        return [name for names in found.values() for name in names]

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """No Dubio that stored them ran on a cluster."""

    def _read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str],
        partitions: Collection[int],
        topic_id: str,
    ) -> tuple[State, dict[int, Checkpoints]]:
        asked = defaultdict[int, dict[str, list[str]]](dict, {n: {} for n in range(SHARDS) if fenced})
        for table, names in wanted.items():
            own = [name for name in names if name != EVERYONE]
            places, everyone = _places_by_shard(own), [EVERYONE] * (len(own) < len(names))
            for shard in list(places) or range(SHARDS * len(everyone)):
                asked[shard][table] = everyone + _picked(own, places[shard])
        found = self._on(asked, lambda n: self._shards[n].read(asked[n], fenced, partitions, topic_id))

        state: State = {table: {} for table in wanted}
        for table, values in state.items():
            parts = [own[table] for own, _ in found.values() if table in own]
            if oldest := min([part.pop(EVERYONE, b"") for part in parts], default=b""):
                values[EVERYONE] = oldest[_STAMP:]
            for part in parts:
                values |= part
        return state, {shard: checkpoints for shard, (_, checkpoints) in found.items()}

    def _writing_only(self, shards: Collection[int]) -> Self:
        """The same store, whose additions leave the other shards alone.

        Claims go to all, for a claim takes back the answer whose block was lost in another shard.
        """
        narrowed = copy(self)
        narrowed._written = shards
        return narrowed

    def _on(self, shards: Collection[int], work: Callable[[int], _T]) -> dict[int, _T]:
        """A failure is raised only once all have ended, so that none is still at work during the recovery."""
        if len(shards) == 1:
            return {shard: work(shard) for shard in shards}
        outcomes = {shard: self._threads.submit(work, shard) for shard in shards}
        wait(outcomes.values())
        return {shard: outcome.result() for shard, outcome in outcomes.items()}


def shard_of(name: str) -> int:
    """Part of the stored format, as `TAGS` is."""
    return crc32(name.encode()) % SHARDS


def _places_by_shard(names: Iterable[str]) -> defaultdict[int, list[int]]:
    places = defaultdict[int, list[int]](list)
    for place, name in enumerate(names):
        places[shard_of(name)].append(place)
    return places


def _picked(values: Sequence[_T], places: Iterable[int]) -> list[_T]:
    return [values[place] for place in places]


def _part(changes: Changes, places: list[int]) -> Changes:
    return changes._replace(
        keys=_picked(changes.keys, places),
        replaced=_picked(changes.replaced, places),
        replacements=_picked(changes.replacements, places),
        additions=_picked(changes.additions, places),
    )
