"""State stores for profiles and claims. A scorer's table has checkpoints: the offsets that it reflects."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import compress, islice, product
from secrets import token_hex
from typing import NamedTuple, Protocol, cast

from ...clock import SECOND
from ...infra.kafka.topic_watch import is_other_topic
from ...infra.redis import connect, explained
from ...infra.settings import Settings
from ..kafka.positions import Offsets
from ..profiles.engine import Updates, apply
from ..profiles.outcomes import is_of_outcomes
from ..profiles.profile import State
from ..redaction.tokens import Tokens
from .answers import ANSWERS
from .card_migration import move_to_tokens
from .claims import CLAIMS, OF_BACKFILL, ClaimsInMemory, Lost
from .pending import MOST_PENDING, Entry, log_of

FORMAT = 1

OUTCOME_LIFETIME = 400 * 24 * 3600
"""The longest label delay, window and backlog fit in it."""

OF_ANOTHER_TOPIC = -1
"""Stands for a checkpoint in a topic that has since been deleted and made again."""

Checkpoints = dict[str, Offsets]
"""By table."""

_AT_ONCE = 10_000


class Lag(NamedTuple):
    """Tables whose checkpoint in one partition is not Kafka's offset, and the store that mends just those."""

    partition: int
    checkpoint: int
    tables: tuple[str, ...]
    store: "Store"


def lags_of(store: "Store", checkpoints: Checkpoints, committed: Offsets) -> list[Lag]:
    lagging = defaultdict[tuple[int, int], list[str]](list)
    for table, reached in checkpoints.items():
        for place in reached.items() - committed.items():
            lagging[place].append(table)
    return [Lag(*place, tuple(tables), store) for place, tables in sorted(lagging.items())]


class Store(Protocol):
    """The interface of a state store, in memory or in Redis."""

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
        topic_id: str = "",
    ) -> tuple[State, Checkpoints]:
        """The `wanted` keys of each table, and the checkpoints of the `fenced` tables, all of one moment."""

    def read_current(
        self, wanted: Mapping[str, Sequence[str]], fenced: Collection[str], committed: Offsets, topic_id: str
    ) -> tuple[State, list[Lag]]:
        """The same keys, which are as of the `committed` offsets only if nothing lags."""

    def write(
        self, updates: Updates, before: Offsets, after: Offsets, topic_id: str = "", adopted: bytes = b""
    ) -> bool:
        """Add to some tables and move their checkpoints in one step, if those still stand at `before`.

        `adopted` are the marks of the payments among them that were pending.
        """

    def claim(
        self, keys: Sequence[str], bids: Sequence[bytes], lifetime: int, before: Offsets | None = None
    ) -> Lost | None:
        """Claim ids in their order. None, with nothing claimed, if the checkpoints are not at `before`."""

    def put(self, table: str, values: Mapping[str, bytes], lifetime: int = OUTCOME_LIFETIME) -> None:
        """Replace values, in their order, in a table that no scorer writes. An empty one is deleted."""

    def clear(self, table: str) -> None:
        """Delete a table with its checkpoints."""

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """Move what an earlier Dubio kept under card numbers, or their hashes, to their tokens."""


class MemoryStore:
    """An in-memory store, for replay, the demo and a scorer without Redis.

    It is lost with the process, and then rebuilt from Kafka like an empty Redis.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._checkpoints: Checkpoints = {}
        self._claims = ClaimsInMemory()

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
        topic_id: str = "",
    ) -> tuple[State, Checkpoints]:
        known = {table: self._checkpoints.get(table, {}) for table in fenced}
        return self._state, {table: {p: known[table].get(p, 0) for p in partitions} for table in fenced}

    def read_current(
        self, wanted: Mapping[str, Sequence[str]], fenced: Collection[str], committed: Offsets, topic_id: str
    ) -> tuple[State, list[Lag]]:
        state, checkpoints = self.read(wanted, fenced, committed, topic_id)
        return state, lags_of(self, checkpoints, committed)

    def write(
        self, updates: Updates, before: Offsets, after: Offsets, topic_id: str = "", adopted: bytes = b""
    ) -> bool:
        apply({table: one for table, one in updates.items() if table != ANSWERS}, self._state)
        for table in updates:
            self._checkpoints.setdefault(table, {}).update(after)
        return True

    def claim(
        self, keys: Sequence[str], bids: Sequence[bytes], lifetime: int, before: Offsets | None = None
    ) -> Lost | None:
        return self._claims.claim(keys, bids, lifetime)

    def put(self, table: str, values: Mapping[str, bytes], lifetime: int = OUTCOME_LIFETIME) -> None:
        (stored := self._state.setdefault(table, {})).update(values)
        for key in values.keys() - compress(values, values.values()):
            del stored[key]

    def clear(self, table: str) -> None:
        self._state.pop(table, None)
        self._checkpoints.pop(table, None)

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """Nothing in memory is of an earlier Dubio."""


class RedisStore:
    """The Redis store: one packed value at each `TABLE:KEY`. A batch takes one MGET and two scripts.

    Beside each `TABLE-checkpoint:PARTITION`, `TABLE-topic:PARTITION` holds the id of its topic. The key
    `tokens:checked` says that no card numbers of Dubio 0.1 are left.

    A scorer's claims leave a receipt in `claimed:PARTITION`, without which its next write is refused. Else a
    failover between the two could lose the claims, and the checkpoints would pass over them for good.
    """

    def __init__(self, settings: Settings, patience: float | None = None, tag: str = "") -> None:
        """With a `patience` in seconds, a command is tried once and for no longer. A shard has a `tag`."""
        self._redis, self._tag = connect(settings, patience, tag), tag and f"{{{tag}}}:"
        self._receipt: tuple[bytes, str] | None = None
        self._settings, self._has_tokens = settings, False
        self._write, self._claim = (
            self._redis.register_script(files(__package__).joinpath(name).read_text())
            for name in ("write_profiles.lua", "claim.lua")
        )

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
        topic_id: str = "",
    ) -> tuple[State, Checkpoints]:
        keys = self._checkpoint_keys(fenced, partitions)
        for table, names in wanted.items():
            keys += self._keys(table, names)
        with explained(self._redis):
            values = iter(cast(list[bytes | None], self._redis.mget(keys)) if keys else ())
        checkpoints = {
            table: {p: _checkpoint(next(values), next(values), topic_id) for p in partitions}
            for table in fenced
        }
        state = {}
        for table, names in wanted.items():
            own = list(islice(values, len(names)))
            state[table] = dict(zip(compress(names, own), filter(None, own), strict=True))
        return state, checkpoints

    def read_current(
        self, wanted: Mapping[str, Sequence[str]], fenced: Collection[str], committed: Offsets, topic_id: str
    ) -> tuple[State, list[Lag]]:
        state, checkpoints = self.read(wanted, fenced, committed, topic_id)
        return state, lags_of(self, checkpoints, committed)

    def write(
        self, updates: Updates, before: Offsets, after: Offsets, topic_id: str = "", adopted: bytes = b""
    ) -> bool:
        keys = self._checkpoint_keys(updates, after)
        moves = [offset for partition, reached in after.items() for offset in (before[partition], reached)]
        arguments: list[bytes | str | int] = [len(keys) // 2, topic_id, adopted, *moves * len(updates)]
        for table, (names, replaced, replacements, additions, lifetime, _) in updates.items():
            rewritten = list(compress(range(len(names)), replaced))
            keys += self._keys(table, names)
            arguments += [lifetime, len(names), len(rewritten)]
            arguments += [part for at in rewritten for part in (at, replaced[at], replacements[at])]
            arguments += additions
        for table, changes in updates.items() if adopted else ():
            keys += self._keys(log_of(table), changes.keys) if changes.arrived else ()
        (place, receipt), self._receipt = self._receipt or (self._receipt_key({}), ""), None
        with explained(self._redis):
            return bool(self._write([*keys, place], [*arguments, receipt]))

    def claim(
        self,
        keys: Sequence[str],
        bids: Sequence[bytes],
        lifetime: int,
        before: Offsets | None = None,
        pending: Sequence[Entry] = (),
    ) -> Lost | None:
        """The `pending` entries of the ids that are won are added in the same step."""
        before, start = before or {}, self._start(self._settings)
        names = self._checkpoint_keys([ANSWERS], before)[::2] + self._keys(CLAIMS, keys)
        names += [f"{start}{entry.table}:{entry.key}".encode() for entry in pending]
        arguments: list[bytes | int] = [len(before), len(keys), lifetime // SECOND, OF_BACKFILL // SECOND]
        arguments += [MOST_PENDING, *before.values(), *bids]
        arguments += [part for entry in pending for part in (entry.row, entry.content)]
        place, receipt = self._receipt_key(before), token_hex(8) if before else ""
        with explained(self._redis):
            lost = self._claim([*names, place], [*arguments, receipt])
        if receipt and lost is not None:
            self._receipt = place, receipt
        return None if lost is None else dict(zip(lost[::2], lost[1::2], strict=True))

    def put(self, table: str, values: Mapping[str, bytes], lifetime: int = OUTCOME_LIFETIME) -> None:
        pairs = zip(self._keys(table, values), values.values(), strict=True)
        with explained(self._redis), self._redis.pipeline(transaction=False) as pipeline:
            while some := list(islice(pairs, _AT_ONCE)):
                for key, value in some:
                    if value:
                        pipeline.set(key, value, ex=lifetime)
                    else:
                        pipeline.delete(key)
                pipeline.execute()

    def clear(self, table: str) -> None:
        with explained(self._redis):
            for kind in (f"{table}-checkpoint", table):
                found = self._redis.scan_iter(self._keys(kind, ["*"])[0], _AT_ONCE)
                while some := list(islice(found, _AT_ONCE)):
                    self._redis.unlink(*some)

    def names_with(self, table: str, text: str) -> list[str]:
        """The keys of a table that contain a text. It scans all of Redis."""
        (start,), escaped = self._keys(table, [""]), re.sub(r"[\\*?\[\]]", r"\\\g<0>", text)
        with explained(self._redis):
            found = self._redis.scan_iter(start + f"*{escaped}*".encode(), _AT_ONCE)
            return [key.removeprefix(start).decode() for key in found]

    def replace_card_numbers(self, tokens: Tokens) -> None:
        if not self._has_tokens:
            cards, merchants = (self._keys(kind, [""])[0].decode() for kind in ("card", "merchant"))
            with explained(self._redis):
                move_to_tokens(self._redis, tokens, cards, merchants, *self._keys("tokens", ["checked"]))
            self._has_tokens = True

    def _receipt_key(self, partitions: Iterable[int]) -> bytes:
        return f"{self._start(self._settings)}claimed:{min(partitions, default=0)}".encode()

    def _checkpoint_keys(self, tables: Iterable[str], partitions: Iterable[int]) -> list[bytes]:
        start, marks = self._start(self._settings), product(tables, partitions, ("checkpoint", "topic"))
        return [f"{start}{table}-{kind}:{partition}".encode() for table, partition, kind in marks]

    def _keys(self, table: str, names: Iterable[str]) -> list[bytes]:
        # Outcomes come from labels, which only the live deployment hears.
        start = f"{self._start(self._settings.live if is_of_outcomes(table) else self._settings)}{table}:"
        return [(start + name).encode() for name in names]

    def _start(self, settings: Settings) -> str:
        return f"{settings.prefix}dubio:{FORMAT}:{self._tag}"


def _checkpoint(offset: bytes | None, its_topic: bytes | None, topic_id: str) -> int:
    reached = int(offset or 0)
    return OF_ANOTHER_TOPIC if reached and is_other_topic((its_topic or b"").decode(), topic_id) else reached
