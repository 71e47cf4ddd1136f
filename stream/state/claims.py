"""Claims on transaction ids. Whoever claims an id first decides it, whichever way and partition it came by.

A claim names its holder: a record of Kafka, or an answer of `dubio serve`. Claiming again for the same holder
succeeds, so a batch that was aborted can be decided again. A live payment also takes an id from backfill,
which got no decision and so cannot stand for one.
"""

import struct
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple, Self
from zlib import crc32

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from ...arrays import Bools, Ints, Texts
from ...clock import DAY, HOUR, SECOND
from ...models.data.features import Schema
from ..batches import Transactions

CLAIMS = "id"
"""The name of their table."""
DUPLICATE_WINDOW = DAY
SPARE = 2 * HOUR
"""A claim outlives the window by this, for a repeat that was sent in time and is read late."""
OF_BACKFILL = HOUR
"""The lifetime of a claim for backfill, which may be years of payments at once."""

BACKFILL, RECORDED, UNRECORDED = b"b", b"k", b"w"
"""A claim's states. Only an answer of `dubio serve` is unrecorded, until Kafka or a disk has it."""
HOLDER = 16
"""Bytes."""

_PLACE, _HEAD = struct.Struct("<IIq"), struct.Struct(f"<{HOLDER}sqc")
_BID = np.dtype(
    {
        "names": ["replaces", "topic", "partition", "offset", "fingerprint", "state"],
        "formats": [f"V{HOLDER}", "<u4", "<u4", "<i8", "<i8", "S1"],
    }
)
_SCHEMA, _FEATURES = 0xFF, 0xFFFF_FF00
"""Bits of a fingerprint. The upper half stands for the payment's other fields."""
_pack = msgspec.msgpack.Encoder().encode

Lost = dict[int, bytes]
"""By their places among the bids, the ids that somebody else holds, each with that claim."""


class Claim(NamedTuple):
    """A claim, unpacked."""

    holder: bytes
    """A record's topic, partition and offset, or an answer's token."""
    fingerprint: int
    state: bytes
    token: bytes = b""
    """If `dubio serve` gave the answer."""
    answer: bytes = b""
    """That answer as a `Served`, until the scorers have stored it among all others."""

    @classmethod
    def of(cls, packed: bytes) -> Self:
        (holder, fingerprint, state), rest = _HEAD.unpack_from(packed), packed[_HEAD.size :]
        return cls(holder, fingerprint, state, rest[:HOLDER], rest[HOLDER:])

    @property
    def bid(self) -> bytes:
        """As a store takes it. It may replace the claim of its own token."""
        head = _HEAD.pack(self.holder, self.fingerprint, self.state)
        return (self.token or self.holder) + head + self.token + self.answer

    @property
    def place(self) -> tuple[int, ...]:
        """The `topic_tag`, partition and offset of a record that holds it."""
        return _PLACE.unpack(self.holder)


def holder_at(topic_id: str, partition: int, offset: int) -> bytes:
    return _PLACE.pack(topic_tag(topic_id), partition, offset)


def topic_tag(topic_id: str) -> int:
    return crc32(topic_id.encode())


def keys_of_ids(ids: Iterable[str]) -> list[str]:
    """80 bits of each id's hash: short whatever the id, and no two alike in centuries of payments."""
    return [xxh3_128_hexdigest(one.encode())[:20] for one in ids]


def bids_of_records(topic_id: str, partitions: Ints, offsets: Ints, prints: Ints, live: Bools) -> list[bytes]:
    """Each `Claim.bid` of a batch, without a step of Python for each."""
    bids = np.zeros(len(offsets), _BID)
    bids["topic"], bids["partition"], bids["offset"] = topic_tag(topic_id), partitions, offsets
    bids["fingerprint"], bids["state"] = prints, np.where(live, RECORDED, BACKFILL)
    packed: list[bytes] = bids.view(f"V{_BID.itemsize}").tolist()
    return packed


def fingerprints(batch: Transactions) -> Ints:
    """A hash of each row's decoded values: the order of fields and the spelling of a time do not matter."""
    features = batch.features
    tag, weights = _hashing_of(features.schema)
    payments = _hashes(np.array([batch.currencies, batch.cards, batch.merchants]).T)
    payments += batch.times * weights[0] + _mixed(batch.amounts.view(np.int64)) * weights[1]
    rest = features.numeric.view(np.int32).dot(weights[2:])
    rest += _hashes(features.categorical) if features.schema.categorical else 0
    prints: Ints = _mixed(payments) << 32 | _mixed(rest) & _FEATURES | tag
    return prints


def differences(one: int, other: int) -> tuple[bool, bool]:
    """Whether two fingerprints differ in the payment, and in features that both models read alike."""
    changes = one ^ other
    return bool(changes >> 32), bool(changes & _FEATURES) and not changes & _SCHEMA


class ClaimsInMemory:
    """The rule of claim.lua, for a scorer without Redis. Claims expire in generations."""

    GENERATION = 2 * HOUR

    def __init__(self, seconds: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._generations: dict[int, dict[str, bytes]] = {}
        """By the time at which they end."""

    def claim(self, keys: Sequence[str], bids: Sequence[bytes], lifetime: int) -> Lost:
        now, step = int(self._seconds() * SECOND), self.GENERATION
        self._generations = {end: claims for end, claims in self._generations.items() if end > now}
        live, of_backfill = (
            self._generations.setdefault((now + life) // step * step + step, {})
            for life in (lifetime, OF_BACKFILL)
        )
        homes = {key: claims for claims in self._generations.values() for key in claims.keys() & keys}
        lost = {}
        for place, (key, bid) in enumerate(zip(keys, bids, strict=True)):
            claim = bid[HOLDER:]
            is_backfill = claim[_HEAD.size - 1] == BACKFILL[0]
            if key in homes:
                held = Claim.of(homes[key][key])
                is_own = held.holder in (bid[:HOLDER], claim[:HOLDER])
                if not is_own and (is_backfill or held.state != BACKFILL):
                    lost[place] = homes[key][key]
                    continue
                del homes[key][key]
            homes[key] = of_backfill if is_backfill else live
            homes[key][key] = claim[: _HEAD.size + HOLDER]  # nobody asks here for an answer
        return lost


def _hashes(texts: Texts) -> Ints:
    return np.fromiter(map(xxh3_64_intdigest, map(_pack, texts.tolist())), np.uint64, len(texts)).view(
        np.int64
    )


def _mixed(hashes: Ints) -> Ints:
    """So that the lower half depends on every bit."""
    mixed: Ints = hashes ^ hashes >> 32
    return mixed


@cache
def _hashing_of(schema: Schema) -> tuple[int, Ints]:
    """Both are the same in every process: NumPy keeps PCG64's raw output across its versions."""
    weights = np.random.PCG64(0).random_raw(2 + len(schema.numeric)).view(np.int64) | 1
    return crc32(_pack([schema.numeric, schema.categorical])) & _SCHEMA, weights
