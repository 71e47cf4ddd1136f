"""Secure aggregation by homomorphic encryption: CKKS with FLARE's parameters, through TenSEAL."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tenseal
from nvflare.lighter.impl.he import HEBuilder

from ....errors import InputError
from ....models.federated.averaging import Weights, count_fault, shares
from ..messages import Answer
from ..packing import UNREADABLE
from ..rounds import CollectedUpdates

SLOTS = 4096
"""Numbers in one ciphertext: half the degree of FLARE's polynomials."""

WITNESS = 1.0
"""Ends every ciphertext, and so every average. A wrong key gives no error, but it does not give this."""


def make_keys() -> tuple[bytes, bytes]:
    """The banks' secret key, and the coordinator's, which can only add."""
    builder = HEBuilder(poly_modulus_degree=2 * SLOTS)
    builder.initialize(project=None, ctx=None)
    return builder.get_serialized_context(is_client=True), builder.get_serialized_context(is_client=False)


class SecretKey:
    """The banks' shared CKKS key, which encrypts updates and decrypts their average."""

    def __init__(self, file: Path, like: Weights) -> None:
        self._context = _load(file, secret=True)
        self._shapes = {name: like[name].shape for name in sorted(like)}
        self._sizes = [like[name].size for name in self._shapes]
        self.fingerprint = fingerprint(file)

    def pack(self, weights: Weights) -> bytes:
        flat = np.concatenate([weights[name].ravel() for name in self._shapes])
        pieces = ([*flat[at : at + SLOTS - 1].tolist(), WITNESS] for at in range(0, len(flat), SLOTS - 1))
        return msgspec.msgpack.encode([tenseal.ckks_vector(self._context, p).serialize() for p in pieces])

    def unpack(self, packed: bytes) -> Weights:
        try:
            pieces = [np.array(_vector(self._context, piece).decrypt()) for piece in _split(packed)]
        except (RuntimeError, IndexError, msgspec.DecodeError) as error:
            raise ValueError("these are not ciphertexts") from error
        if not all(len(piece) and abs(piece[-1] - WITNESS) < 1e-3 for piece in pieces):
            raise ValueError("these were encrypted with another key")
        flat = np.concatenate([piece[:-1] for piece in pieces], dtype=np.float32)
        arrays = zip(self._shapes.items(), np.split(flat, np.cumsum(self._sizes)[:-1]), strict=True)
        return {name: array.reshape(shape) for (name, shape), array in arrays}


class AddingKey:
    """The coordinator's CKKS context, which averages encrypted updates and cannot decrypt them.

    The only check that it can make of an update is that it can be added to the others.
    """

    def __init__(self, file: Path) -> None:
        self._context = _load(file, secret=False)

    def collect_updates(self, updates: Mapping[str, Answer], start: bytes) -> CollectedUpdates[bytes]:
        like = [_vector(self._context, piece) for piece in _split(start)]
        dropped = {bank: problem for bank, it in updates.items() if (problem := self._fault(it, like))}
        sound = {bank: update for bank, update in sorted(updates.items()) if bank not in dropped}
        labels = {bank: update.labels for bank, update in sound.items()}
        return CollectedUpdates(labels, dropped, lambda: self._average(list(sound.values())))

    def _fault(self, update: Answer, like: list[Any]) -> str | None:
        try:
            # A trial of the average's arithmetic, so that what would break it fails under its bank's name.
            for piece, other in zip(_split(update.weights), like, strict=True):
                _vector(self._context, piece).mul_(0.5).add_(other)
        except (ValueError, RuntimeError, IndexError, msgspec.DecodeError):
            return UNREADABLE
        return count_fault(update.labels)

    def _average(self, updates: list[Answer]) -> bytes:
        parts, averaged = shares([update.labels for update in updates]), []
        for pieces in zip(*(_split(update.weights) for update in updates), strict=True):
            terms = [_vector(self._context, p).mul_(part) for p, part in zip(pieces, parts, strict=True)]
            averaged.append(sum(terms[1:], terms[0]).serialize())
        return msgspec.msgpack.encode(averaged)


def fingerprint(key: Path) -> str:
    return sha256(key.read_bytes()).hexdigest()[:16]


def _load(file: Path, secret: bool) -> Any:
    try:
        context = tenseal.context_from(file.read_bytes())
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{file} is damaged. Restore it from a copy.") from error
    if context.has_secret_key() != secret:
        raise InputError(
            f"{file} is {'the coordinator' if secret else 'a bank'}'s key. Restore the right one."
        )
    return context


def _split(packed: bytes) -> list[memoryview]:
    return msgspec.msgpack.decode(packed, type=list[memoryview])


def _vector(context: Any, piece: memoryview) -> Any:
    return tenseal.ckks_vector_from(context, bytes(piece))
