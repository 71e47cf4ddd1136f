"""A day's sketches on the wire, and adding them without the banks' key.

The key shuffles the cells, differently each day, so that the coordinator can neither find an id's cells nor
follow a cell over time. With encryption, each bank also adds a fresh keystream modulo 2³² (Castelluccia,
Mykletun and Tsudik's additively homomorphic stream cipher), and whoever gets the sum subtracts them all.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256, shake_256
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ...models.federated.sharing import Sharing
from ...stream.profiles.sketch import CELLS, PAYMENTS_PER_FRAUD, Sketch, capped

KEY_BYTES, NONCE_BYTES = 32, 16
MOST_BANKS = 2000
"""At the highest cap, their sum still fits in 32 bits."""
LEAST_ENCRYPTED = 3
"""Of two banks, each could subtract its own part from the result, and have the other's."""


class Sealed(msgspec.Struct, frozen=True):
    """The sketches of all shared entities for one day: a bank's, or the sum of several banks'."""

    nonces: list[bytes]
    """One for each bank."""
    counts: bytes
    """(entities, 2, CELLS) of little-endian uint32."""


class SharingKey:
    """The banks' common key, which seals their sketches and opens a sum."""

    def __init__(self, file: Path, sharing: Sharing, *, encrypted: bool) -> None:
        self._key, self._sharing, self._encrypted = file.read_bytes(), sharing, encrypted
        if len(self._key) != KEY_BYTES:
            raise InputError(f"{file} is damaged. Restore it from a copy.")
        self.fingerprint = sha256(self._key).hexdigest()[:16]

    def seal(self, day: int, sketches: Sequence[Sketch]) -> bytes:
        nonce, order = secrets.token_bytes(NONCE_BYTES), self._order(day)
        counts = np.stack([capped(sketch, self._sharing.cap) for sketch in sketches]).take(order, axis=2)
        if self._encrypted:
            counts += self._mask(day, nonce)
        return _encoded([nonce], counts)

    def open(self, day: int, total: bytes) -> list[Sketch]:
        """Raises ValueError for what is no sum of that day, or is more than its banks may have added."""
        nonces, counts = _decoded(total, self._sharing)
        if self._encrypted:
            if len(set(nonces)) < LEAST_ENCRYPTED:
                raise ValueError(f"it is of fewer than {LEAST_ENCRYPTED} banks")
            for nonce in nonces:
                counts -= self._mask(day, nonce)
        payments, frauds, most = counts[:, 0], counts[:, 1], len(nonces) * self._sharing.cap
        if frauds.max() > most or payments.max() > most * PAYMENTS_PER_FRAUD or (frauds > payments).any():
            raise ValueError("it is more than its banks may add")
        return list(counts.take(self._order(day).argsort(), axis=2))

    def _order(self, day: int) -> NDArray[np.intp]:
        return np.frombuffer(self._stream(b"order", day, 8 * CELLS), "<u8").argsort(kind="stable")

    def _mask(self, day: int, nonce: bytes) -> NDArray[np.uint32]:
        size = len(self._sharing.entities) * 2 * CELLS * 4
        return np.frombuffer(self._stream(b"mask" + nonce, day, size), "<u4").reshape(-1, 2, CELLS)

    def _stream(self, purpose: bytes, day: int, size: int) -> bytes:
        return shake_256(self._key + day.to_bytes(8) + purpose).digest(size)


class Adder:
    """The coordinator's running sum of one day. It caps each bank again, if it can read the counts."""

    def __init__(self, sharing: Sharing, *, encrypted: bool) -> None:
        self._sharing, self._encrypted = sharing, encrypted
        self._nonces = list[bytes]()
        self._counts = np.zeros((len(sharing.entities), 2, CELLS), np.uint32)

    def add(self, sealed: bytes) -> None:
        """Raises ValueError for what is not one bank's sketches."""
        nonces, counts = _decoded(sealed, self._sharing)
        if len(nonces) != 1 or nonces[0] in self._nonces:
            raise ValueError("it is not one bank's")
        self._counts += (
            counts if self._encrypted else np.stack([capped(c, self._sharing.cap) for c in counts])
        )
        self._nonces += nonces

    def total(self) -> bytes:
        return _encoded(sorted(self._nonces), self._counts)


def _encoded(nonces: list[bytes], counts: NDArray[np.uint32]) -> bytes:
    return msgspec.msgpack.encode(Sealed(nonces, counts.astype("<u4").tobytes()))


def _decoded(packed: bytes, sharing: Sharing) -> tuple[list[bytes], NDArray[np.uint32]]:
    try:
        sealed = msgspec.msgpack.decode(packed, type=Sealed)
        counts = np.frombuffer(sealed.counts, "<u4").reshape(len(sharing.entities), 2, CELLS)
    except (msgspec.DecodeError, ValueError):
        raise ValueError("it cannot be read") from None
    if not 0 < len(sealed.nonces) <= MOST_BANKS or any(len(one) != NONCE_BYTES for one in sealed.nonces):
        raise ValueError("it cannot be read")
    return sealed.nonces, counts.astype(np.uint32)
