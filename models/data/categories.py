"""Categories as integer codes, and as hashed patterns of signs that are the same at every bank."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import sha256, shake_128
from typing import Self

import numpy as np

from ...arrays import Floats, Ints, Texts

MISSING, UNKNOWN, FIRST_KNOWN = 0, 1, 2

MOST_CATEGORIES = 20_000
"""The most categories of one feature. Rarer ones count as unknown, which bounds the size of a model."""
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 2 * MOST_CATEGORIES, 256


class Vocabulary:
    """The categories that training saw often enough, for each categorical feature.

    A category may name a person, so a model keeps only its salted digest.
    """

    def __init__(self, categories: Sequence[Sequence[str]]) -> None:
        self.categories: tuple[tuple[str, ...], ...] | None = tuple(map(tuple, categories))
        """None once it has been stored."""
        self.salt = sha256(json.dumps(self.categories).encode()).hexdigest()[:32]
        self._know([[_digest(self.salt, name) for name in known] for known in categories])

    @classmethod
    def of_digests(cls, digests: Sequence[Sequence[str]], salt: str) -> Self:
        vocabulary = cls([])
        vocabulary.categories, vocabulary.salt = None, salt
        vocabulary._know(digests)
        return vocabulary

    @classmethod
    def fit(cls, categorical: Texts, least_count: int) -> Self:
        return cls(_common(categorical, least_count))

    def extended(self, categorical: Texts, least_count: int) -> Self:
        """With the categories that are common in these rows too. No code changes."""
        common = ([_digest(self.salt, name) for name in names] for names in _common(categorical, least_count))
        merged = (dict.fromkeys([*old, *new]) for old, new in zip(self.digests, common, strict=True))
        return self.of_digests([list(digests)[:MOST_CATEGORIES] for digests in merged], self.salt)

    def accept(self, spelling: Callable[[str], str]) -> None:
        """Know each category in this spelling too, as an earlier Dubio's long numbers by their tokens."""
        for codes, known in zip(self._codes, self.categories or (), strict=False):
            for code, name in enumerate(known, start=FIRST_KNOWN):
                if (spelled := spelling(name)) != name:
                    codes.by_digest[_digest(self.salt, spelled)] = codes[spelled] = code

    def _know(self, digests: Sequence[Sequence[str]]) -> None:
        self.digests = tuple(map(tuple, digests))
        self._codes = [_Codes(known, self.salt) for known in digests]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(known) + FIRST_KNOWN for known in self.digests)

    def encode(self, categorical: Texts) -> Ints:
        """(rows, features) of text -> (rows, features) of codes.

        >>> Vocabulary([["atm", "web"]]).encode(np.array([["web"], [None], ["app"]])).ravel().tolist()
        [3, 0, 1]
        """
        codes = np.empty(categorical.shape, dtype=np.int64)
        for feature, known in enumerate(self._codes):
            codes[:, feature] = list(map(known.__getitem__, categorical[:, feature].tolist()))
        return codes


def signatures(names: Sequence[str | None], size: int) -> Floats:
    """Feature hashing: (names, size) of ±1. Two different names agree in about half their places.

    >>> signatures(["web", "shop", "web"], 4).tolist()
    [[-1.0, 1.0, 1.0, 1.0], [-1.0, -1.0, -1.0, 1.0], [-1.0, 1.0, 1.0, 1.0]]
    """
    length, places = -(-size // 8), {name: place for place, name in enumerate(set(names))}
    rows = np.fromiter(map(places.__getitem__, names), np.int64, len(names))
    hashes = b"".join(shake_128((name or "").encode()).digest(length) for name in places)
    bits = np.unpackbits(np.frombuffer(hashes, np.uint8).reshape(-1, length), axis=1, count=size)
    return (bits.astype(np.float32) * 2 - 1).take(rows, axis=0)


class _Codes(dict[str | None, int]):
    """One feature's codes by category. It caches the values that it has met, so that few are hashed."""

    def __init__(self, digests: Sequence[str], salt: str) -> None:
        self.by_digest = {digest: code for code, digest in enumerate(digests, start=FIRST_KNOWN)}
        self._salt = salt

    def __missing__(self, name: str | None) -> int:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        code = MISSING if name is None else self.by_digest.get(_digest(self._salt, name), UNKNOWN)
        if len(name or "") <= _LONGEST_REMEMBERED:
            self[name] = code
        return code


def _common(categorical: Texts, least_count: int) -> list[list[str]]:
    commonest = (Counter(filter(None, column)).most_common(MOST_CATEGORIES) for column in categorical.T)
    return [sorted(name for name, count in counts if count >= least_count) for counts in commonest]


def _digest(salt: str, name: str) -> str:
    return sha256(f"{salt}{name}".encode(errors="surrogatepass")).hexdigest()[:16]
