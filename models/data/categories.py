"""Categories as integer codes, and as hashed patterns of signs that are the same at every bank."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from hashlib import sha256, shake_128
from itertools import cycle
from operator import getitem
from typing import Self

import numpy as np

from ...arrays import Floats, Ints, Texts
from .normalisation import FALSE_WORDS, TRUE_WORDS, fold_category

MISSING, UNKNOWN, FIRST_KNOWN = 0, 1, 2

MOST_CATEGORIES = 20_000
"""The most categories of one feature. Rarer ones count as unknown, which bounds the size of a model."""
_MOST_REMEMBERED, _LONGEST_REMEMBERED = 2 * MOST_CATEGORIES, 256
_AS_SIGNS = bytes.maketrans(b"01", np.array([-1, 1], np.int8).tobytes())


class Vocabulary:
    """The categories that training saw often enough, for each categorical feature.

    A category may name a person, so a model keeps only its salted digest. The digest is that of the
    folded category, so that all its spellings get one code.
    """

    def __init__(self, categories: Sequence[Sequence[str]]) -> None:
        self.categories: tuple[tuple[str, ...], ...] | None = tuple(map(tuple, categories))
        """None once it has been stored."""
        self.salt = sha256(json.dumps(self.categories).encode()).hexdigest()[:32]
        self._know([[_digest(self.salt, name) for name in _folded(known)] for known in categories])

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
        """With the categories that are common in these rows too. No known category's code changes."""
        return self.including(_common(categorical, least_count))

    def including(self, categories: Sequence[Sequence[str]]) -> Self:
        # Twice, for a third value ends the synonyms of a yes-or-no feature, and they then need codes.
        return self._with(categories)._with(categories)

    def _with(self, categories: Sequence[Sequence[str]]) -> Self:
        common = (
            [_digest(self.salt, fold_category(name)) for name in names if codes[name] == UNKNOWN]
            for codes, names in zip(self._codes, categories, strict=True)
        )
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

    def codes_of(self, feature: int, names: Sequence[str]) -> list[int]:
        return [self._codes[feature][name] for name in names]

    def encode(self, categorical: Texts) -> Ints:
        """(rows, features) of text -> (rows, features) of codes.

        >>> values = np.array([["web"], ["WEB "], [None], ["app"]])
        >>> Vocabulary([["atm", "web"]]).encode(values).ravel().tolist()
        [3, 3, 0, 1]
        """
        codes = map(getitem, cycle(self._codes), categorical.ravel().tolist())
        return np.fromiter(codes, np.int64, categorical.size).reshape(categorical.shape)


def signatures(names: Sequence[str | None], size: int, spell: Callable[[str], str] = str) -> Floats:
    """Feature hashing: (names, size) of ±1. Two different names agree in about half their places.

    >>> signatures(["web", "shop", "web"], 4).tolist()
    [[-1.0, 1.0, 1.0, 1.0], [-1.0, -1.0, -1.0, 1.0], [-1.0, 1.0, 1.0, 1.0]]
    """
    signs = b"".join(map(_signs(size, spell).__getitem__, names))
    return np.frombuffer(signs, np.int8).reshape(-1, size).astype(np.float32)


class _Signs(dict[str | None, bytes]):
    """The signatures of the names that have been met, with a byte for each sign."""

    def __init__(self, size: int, spell: Callable[[str], str]) -> None:
        self._size, self._spell = size, spell

    def __missing__(self, name: str | None) -> bytes:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        digest = shake_128(self._spell(name or "").encode()).digest(-(-self._size // 8))
        signs = f"{int.from_bytes(digest):0{8 * len(digest)}b}"[: self._size].encode().translate(_AS_SIGNS)
        if len(name or "") <= _LONGEST_REMEMBERED:
            self[name] = signs
        return signs


_signs = lru_cache(4)(_Signs)


class _Codes(dict[str | None, int]):
    """One feature's codes by category. It caches the values that it has met, so that few are hashed."""

    def __init__(self, digests: Sequence[str], salt: str) -> None:
        self.by_digest = {digest: code for code, digest in enumerate(digests, start=FIRST_KNOWN)}
        self._salt = salt
        truths = [[_digest(salt, word) for word in words] for words in (TRUE_WORDS, FALSE_WORDS)]
        known = [[self.by_digest[one] for one in synonyms if one in self.by_digest] for synonyms in truths]
        if sum(map(len, known)) == len(digests) and max(map(len, known)) == 1:  # a yes-or-no feature
            for synonyms, codes in zip(truths, known, strict=True):
                self.by_digest |= {synonym: code for synonym in synonyms for code in codes}

    def __missing__(self, name: str | None) -> int:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        code = MISSING if name is None else self._look_up(name)
        if len(name or "") <= _LONGEST_REMEMBERED:
            self[name] = code
        return code

    def _look_up(self, name: str) -> int:
        # As it is written first, for an older model may tell two spellings apart.
        if code := self.by_digest.get(_digest(self._salt, name)):
            return code
        folded = fold_category(name)
        return self.by_digest.get(_digest(self._salt, folded), UNKNOWN) if folded else MISSING


def _common(categorical: Texts, least_count: int) -> list[list[str]]:
    """For each feature its common categories, each in its commonest spelling."""
    features = []
    for column in categorical.T:
        spellings, counts = dict[str, str](), Counter[str]()
        for name, count in Counter(filter(None, column)).most_common():
            if folded := fold_category(name):
                counts[spellings.setdefault(folded, name)] += count
        features.append(sorted(name for name, n in counts.most_common(MOST_CATEGORIES) if n >= least_count))
    return features


def _folded(names: Sequence[str]) -> list[str]:
    """Names that would then be alike or empty, which only an older model has, stay as they are."""
    counts = Counter(folded := list(map(fold_category, names)))
    return [new if new and counts[new] == 1 else name for name, new in zip(names, folded, strict=True)]


def _digest(salt: str, name: str) -> str:
    return sha256(f"{salt}{name}".encode(errors="surrogatepass")).hexdigest()[:16]
