"""State stores for card and merchant profiles, with checkpoints: the offsets that the cards reflect."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from types import MappingProxyType
from typing import Protocol, cast

from ...infra.kafka.topic_watch import is_other_topic
from ...infra.redis import connect, explained
from ...infra.settings import Settings
from ..batches import Transactions
from ..kafka.positions import Offsets
from ..profiles.card_velocity import PAYMENT
from ..profiles.derivation import State
from ..profiles.merchant_risk import EVERYONE, merge_days
from ..redaction.tokens import Tokens
from .card_migration import move_to_tokens

FORMAT = 1

CARD_LIFETIME = 70 * 24 * 3600
"""Seconds that an unused card is kept: its memory, plus the longest backlog that Kafka can hold."""

OF_ANOTHER_TOPIC = -1
"""Stands for a checkpoint in a topic that has since been deleted and made again."""

Cards = Mapping[str, bytes]
_NONE: Cards = MappingProxyType({})


class Store(Protocol):
    """The interface of a state store, in memory or in Redis."""

    def read(
        self, batch: Transactions, partitions: Collection[int], topic_id: str = ""
    ) -> tuple[State, Offsets]:
        """The state of the batch's cards and merchants, and the checkpoints, all of one moment."""

    def write(
        self, cards: Cards, before: Offsets, after: Offsets, known: Cards = _NONE, topic_id: str = ""
    ) -> bool:
        """Write cards and move checkpoints in one step, if those still stand at `before`.

        Only the change from the `known` state is written: another partition's scorer may have the card too.
        """

    def add_merchant_days(self, counted: Mapping[str, bytes]) -> None:
        """Merge newly counted days into the merchants' state."""

    def labelled_days(self) -> bytes | None:
        """The state of `EVERYONE`, by which a writer notices that the merchants were lost."""

    def replace_card_numbers(self, tokens: Tokens) -> None:
        """Move what an earlier Dubio kept under card numbers, or their hashes, to their tokens."""


class MemoryStore:
    """An in-memory store, for replay and the demo.

    It is lost with the process, and then rebuilt from Kafka like an empty Redis.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._checkpoints: Offsets = {}

    def read(
        self, batch: Transactions, partitions: Collection[int], topic_id: str = ""
    ) -> tuple[State, Offsets]:
        return self._state, {partition: self._checkpoints.get(partition, 0) for partition in partitions}

    def write(
        self, cards: Cards, before: Offsets, after: Offsets, known: Cards = _NONE, topic_id: str = ""
    ) -> bool:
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
    """The Redis store: one packed value for each card and merchant. A batch takes one MGET and one script.

    Beside each `card-checkpoint:PARTITION`, `card-topic:PARTITION` holds the id of its topic. The key
    `tokens:checked` says that no card numbers of Dubio 0.1 are left.
    """

    def __init__(self, settings: Settings) -> None:
        self._redis = connect(settings)
        self._settings, self._has_tokens = settings, False
        self._write = self._redis.register_script(files(__package__).joinpath("write_cards.lua").read_text())

    def read(
        self, batch: Transactions, partitions: Collection[int], topic_id: str = ""
    ) -> tuple[State, Offsets]:
        cards, merchants = batch.card_keys.names, [EVERYONE, *batch.merchant_keys.names]
        keys = self._keys("card", cards) + self._keys("merchant", merchants)
        values = self._get(keys + self._checkpoint_keys(partitions))
        state = State(_found(cards, values), _found(merchants, values[len(cards) :]))
        marks = zip(partitions, values[len(keys) :: 2], values[len(keys) + 1 :: 2], strict=True)
        return state, {p: _checkpoint(offset, its_topic, topic_id) for p, offset, its_topic in marks}

    def write(
        self, cards: Cards, before: Offsets, after: Offsets, known: Cards = _NONE, topic_id: str = ""
    ) -> bool:
        keys = self._checkpoint_keys(after) + self._keys("card", cards)
        moves = [offset for partition, reached in after.items() for offset in (before[partition], reached)]
        changes = [part for name, card in cards.items() for part in _change(known.get(name, b""), card)]
        with explained(self._redis):
            return bool(self._write(keys, [len(after), CARD_LIFETIME, topic_id, *moves, *changes]))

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

    def _checkpoint_keys(self, partitions: Collection[int]) -> list[bytes]:
        pairs = zip(
            *(self._keys(kind, partitions) for kind in ("card-checkpoint", "card-topic")), strict=True
        )
        return [key for pair in pairs for key in pair]

    def _keys(self, kind: str, names: Collection[object]) -> list[bytes]:
        # Merchants come from labels, which only the live deployment hears.
        prefix = (self._settings.live if kind == "merchant" else self._settings).prefix
        start = f"{prefix}dubio:{FORMAT}:{kind}:"
        return [f"{start}{name}".encode() for name in names]

    def _get(self, keys: list[bytes]) -> list[bytes | None]:
        with explained(self._redis):
            return cast(list[bytes | None], self._redis.mget(keys))


def _checkpoint(offset: bytes | None, its_topic: bytes | None, topic_id: str) -> int:
    reached = int(offset or 0)
    return OF_ANOTHER_TOPIC if reached and is_other_topic((its_topic or b"").decode(), topic_id) else reached


def _change(old: bytes, new: bytes) -> tuple[bytes, bytes]:
    """The payments that a card has forgotten at its start, and those that it has gained at its end."""
    forgotten = 0
    while not new.startswith(old[forgotten:]):
        forgotten += PAYMENT.itemsize
    return old[:forgotten], new[len(old) - forgotten :]


def _found(names: list[str], values: list[bytes | None]) -> dict[str, bytes]:
    return {name: value for name, value in zip(names, values, strict=False) if value}
