"""Where card and merchant state is kept, with the offsets of `transactions` that the cards reflect."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Protocol, cast

from ..infra.redis import connect, explained
from ..infra.settings import Settings
from .card_migration import move_to_tokens
from .derivation import State
from .merchants import EVERYONE, merge_days
from .tokens import Tokens
from .transactions import Transactions

FORMAT = 1

CARD_LIFETIME = 70 * 24 * 3600
"""Seconds that an unused card is kept: its memory, plus the longest backlog that Kafka can hold."""

Offsets = dict[int, int]
"""For each partition, the offset of the next record."""
Cards = Mapping[str, bytes]


class Store(Protocol):
    def read(self, batch: Transactions, partitions: Collection[int]) -> tuple[State, Offsets]:
        """The state of the batch's cards and merchants, and the checkpoints, all of one moment."""

    def write(self, cards: Cards, before: Offsets, after: Offsets, strays: Cards | None = None) -> bool:
        """Write cards and move checkpoints in one step, if those still stand at `before`.

        One of the `strays` is written only if it is still as given there, so as not to undo its owner's work.
        """

    def add_merchant_days(self, counted: Mapping[str, bytes]) -> None:
        """Merge newly counted days into the merchants' state."""

    def labelled_days(self) -> bytes | None:
        """The state of `EVERYONE`, by which a writer notices that the merchants were lost."""

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """Move what an earlier Dubio kept under card numbers, or their hashes, to their tokens."""


class MemoryStore:
    """For replay and the demo: lost with the process, and then rebuilt from Kafka like an empty Redis."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._checkpoints: Offsets = {}

    def read(self, batch: Transactions, partitions: Collection[int]) -> tuple[State, Offsets]:
        return self._state, {partition: self._checkpoints.get(partition, 0) for partition in partitions}

    def write(self, cards: Cards, before: Offsets, after: Offsets, strays: Cards | None = None) -> bool:
        self._state.cards.update(cards)
        self._checkpoints.update(after)
        return True

    def add_merchant_days(self, counted: Mapping[str, bytes]) -> None:
        self._state.merchants.update(merge_days(self._state.merchants, counted))

    def labelled_days(self) -> bytes | None:
        return self._state.merchants.get(EVERYONE)

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """Nothing in memory is of an earlier Dubio."""


class RedisStore:
    """One packed value for each card and merchant: a batch takes one MGET and one script."""

    def __init__(self, settings: Settings) -> None:
        self._redis = connect(settings)
        self._settings, self._has_tokens = settings, False
        self._write = self._redis.register_script(files(__package__).joinpath("write_cards.lua").read_text())

    def read(self, batch: Transactions, partitions: Collection[int]) -> tuple[State, Offsets]:
        cards, merchants = batch.card_keys.names, [EVERYONE, *batch.merchant_keys.names]
        keys = self._keys("card", cards) + self._keys("merchant", merchants)
        values = self._get(keys + self._keys("card-checkpoint", partitions))
        state = State(_found(cards, values), _found(merchants, values[len(cards) :]))
        return state, {p: int(value or 0) for p, value in zip(partitions, values[len(keys) :], strict=True)}

    def write(self, cards: Cards, before: Offsets, after: Offsets, strays: Cards | None = None) -> bool:
        strays = {name: was for name, was in (strays or {}).items() if name in cards}
        if strays:
            cards = {name: cards[name] for name in [*strays, *cards]}
        keys = self._keys("card-checkpoint", after) + self._keys("card", cards)
        values: list[int | bytes] = [*after.values(), *cards.values()]
        values += [*(before[partition] for partition in after), *strays.values()]
        with explained(self._redis):
            return bool(self._write(keys, [len(after), CARD_LIFETIME, *values]))

    def add_merchant_days(self, counted: Mapping[str, bytes]) -> None:
        if not counted:
            return
        merchants = list(counted)
        merged = merge_days(_found(merchants, self._get(self._keys("merchant", merchants))), counted)
        with explained(self._redis):
            self._redis.mset(dict(zip(self._keys("merchant", merged), merged.values(), strict=True)))

    def labelled_days(self) -> bytes | None:
        return self._get(self._keys("merchant", [EVERYONE]))[0]

    def replace_card_numbers(self, tokens: Tokens) -> None:
        if not self._has_tokens:
            cards, merchants = (self._keys(kind, [""])[0].decode() for kind in ("card", "merchant"))
            with explained(self._redis):
                move_to_tokens(self._redis, tokens, cards, merchants, *self._keys("tokens", ["checked"]))
            self._has_tokens = True

    def _keys(self, kind: str, names: Collection[object]) -> list[bytes]:
        # Merchants come from labels, which only the live deployment hears.
        prefix = (self._settings.live if kind == "merchant" else self._settings).prefix
        start = f"{prefix}dubio:{FORMAT}:{kind}:"
        return [f"{start}{name}".encode() for name in names]

    def _get(self, keys: list[bytes]) -> list[bytes | None]:
        with explained(self._redis):
            return cast(list[bytes | None], self._redis.mget(keys))


def _found(names: list[str], values: list[bytes | None]) -> dict[str, bytes]:
    return {name: value for name, value in zip(names, values, strict=False) if value}
