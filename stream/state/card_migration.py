"""Moving what Dubio 0.1 kept in Redis under card numbers, or their plain hashes, to their tokens."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any
from zlib import crc32

import numpy as np
from redis import Redis

from ...infra import health
from ...infra.shadow import Shadow
from ..profiles.card_velocity import MOST_PAYMENTS, PAYMENT
from ..profiles.outcome_tables import BUCKET
from ..redaction.tokens import Tokens

_AT_ONCE = 1000

_Moves = dict[bytes, bytes]
"""The new key of each old one."""
_Merge = Callable[[list[bytes]], bytes]

_log = logging.getLogger(__name__)


def move_to_tokens(redis: Redis, tokens: Tokens, cards: str, merchants: str, checked: bytes) -> None:
    """Re-key cards and merchants by their tokens.

    `cards` and `merchants` are the key prefixes. Any number of scorers may do this at once.
    Each start looks again until one finds nothing, for an earlier scorer may still have been at work.
    """
    if redis.exists(checked):
        return
    renamed = {old: new for page in _pages(redis, merchants, tokens.name) for old, new in page.items()}
    # A card knows the merchants that it has paid by the checksums of their ids.
    known_as = {crc32(old[len(merchants) :]): crc32(new[len(merchants) :]) for old, new in renamed.items()}
    moved = len(renamed)
    for page in _pages(redis, cards, tokens.card, unchanged_too=bool(renamed)):
        _move(redis, page, partial(_merged_payments, known_as))
        moved += sum(old != new for old, new in page.items())
    if not isinstance(tokens.settings, Shadow):  # which only reads the merchants
        _move(redis, renamed, _merged_days)
    if moved:
        _log.info("Moved %d cards and merchants in Redis to the tokens of their numbers.", moved)
    else:
        redis.set(checked, 1)


def _pages(
    redis: Redis, start: str, token: Callable[[str], str | None], *, unchanged_too: bool = False
) -> Iterator[_Moves]:
    keys = redis.scan_iter(f"{start}*", 10 * _AT_ONCE)
    while page := list(islice(keys, _AT_ONCE)):
        health.alive("scoring")
        moves = {key: f"{start}{token(key.decode().removeprefix(start))}".encode() for key in page}
        yield {old: new for old, new in moves.items() if unchanged_too or old != new}


def _move(redis: Redis, moves: _Moves, merge: _Merge) -> None:
    """One card may have been kept under its number, in several spellings, and under its hash."""
    keys = list({*moves, *moves.values()})
    sources: dict[bytes, set[bytes]] = {}
    for old, new in moves.items():
        sources.setdefault(new, {new}).add(old)

    def move(transaction: Any) -> None:
        values = dict(zip(keys, transaction.mget(keys), strict=True))
        with redis.pipeline(transaction=False) as asking:
            for key in keys:
                asking.pttl(key)
            lifetimes = dict(zip(keys, asking.execute(), strict=True))
        transaction.multi()
        for new, olds in sources.items():
            if found := [values[old] for old in sorted(olds) if values[old]]:
                lifetime = max(lifetimes[old] for old in olds)
                transaction.delete(*olds)
                transaction.set(new, merge(found), px=lifetime if lifetime > 0 else None)

    if moves:
        redis.transaction(move, *keys)


def _merged_payments(known_as: dict[int, int], states: list[bytes]) -> bytes:
    payments = np.frombuffer(b"".join(states), PAYMENT).copy()
    payments["merchant"] = [known_as.get(merchant, merchant) for merchant in payments["merchant"].tolist()]
    if len(states) > 1:
        payments = payments[np.argsort(payments["time"], kind="stable")]
    return payments[-MOST_PAYMENTS:].tobytes()


def _merged_days(states: list[bytes]) -> bytes:
    """A day that was counted under both names is the same day."""
    days = np.frombuffer(b"".join(states), BUCKET)
    return days[np.unique(days["day"], return_index=True)[1]].tobytes()
