"""The decisions of the last day in Redis, for a retry over HTTP: compressed, in blocks of offsets.

A claim says which record holds an id, and so where its decision lies.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

import msgspec
import pyarrow as pa

from ..profiles.packing import Changes
from .claims import Claim, topic_tag

ANSWERS = "answers"
"""The name of their table, whose checkpoints are also those of the claims."""
BLOCK = 64

_ZSTD = pa.Codec("zstd", 1)
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(dict[int, bytes]).decode


def stored_answers(topic_id: str, decisions: Iterable[tuple[int, int, bytes]], lifetime: int) -> Changes:
    """From partitions, offsets and decisions. Each block gains a frame: two lengths, and the data."""
    blocks, tag = defaultdict[tuple[int, int], dict[int, bytes]](dict), topic_tag(topic_id)
    for partition, offset, decision in decisions:
        blocks[partition, offset // BLOCK][offset] = decision
    frames = list(map(_frame, blocks.values()))
    nothing = [b""] * len(frames)
    return Changes(
        [f"{tag}:{partition}:{block}" for partition, block in blocks], nothing, nothing, frames, lifetime
    )


def block_of(claim: Claim) -> str:
    tag, partition, offset = claim.place
    return f"{tag}:{partition}:{offset // BLOCK}"


def answer_in(frames: bytes, claim: Claim) -> bytes | None:
    return next(filter(None, (answers.get(claim.place[-1]) for answers in _unframed(frames))), None)


def without_answers(frames: bytes, offsets: Container[int]) -> bytes:
    kept = ({at: one for at, one in answers.items() if at not in offsets} for answers in _unframed(frames))
    return b"".join(map(_frame, kept))


def _frame(answers: dict[int, bytes]) -> bytes:
    packed: bytes = _ZSTD.compress(plain := _pack(answers), asbytes=True)
    return len(plain).to_bytes(4) + len(packed).to_bytes(4) + packed


def _unframed(frames: bytes) -> Iterator[dict[int, bytes]]:
    start = 0
    while start < len(frames):
        plain, packed = (int.from_bytes(frames[at : at + 4]) for at in (start, start + 4))
        start += 8 + packed
        yield _unpack(_ZSTD.decompress(frames[start - packed : start], plain))
