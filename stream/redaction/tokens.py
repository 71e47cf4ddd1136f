"""Tokenisation: keyed hashes that stand for card numbers, alike in files and messages."""

import hmac
import logging
import re
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from hashlib import sha256

import numpy as np

from ...arrays import Texts
from ...errors import InputError
from ...infra import card_key
from ...infra.findings import Finding
from ...infra.settings import InputSettings, Settings
from ...models.bundle import Contract
from ..codecs.messages import LONGEST_ID
from . import card_numbers

PREFIX = "card-"
TOKEN = re.compile(rf"{PREFIX}[k-z]{{24}}")
SUSPECT = rf"{card_numbers.ENOUGH_DIGITS.pattern}|{PREFIX}[0-9a-f]{{24}}"
"""A quick filter: it matches every text that has something to replace."""

_UNKEYED = re.compile(rf"{PREFIX}[0-9a-f]{{24}}\b")
"""The plain hash that Dubio 0.1 gave the card numbers in a file. A token is that hash, keyed."""
_LETTERS = str.maketrans("0123456789abcdef", "klmnopqrstuvwxyz")
"""Without digits, no token passes for a card number or a hash, and replacing twice changes nothing."""
_is_suspect = re.compile(SUSPECT).search
_SHORTEST = 11
_CACHED = 2**16

_log = logging.getLogger(__name__)


class Tokens:
    """Replaces card numbers by HMAC tokens.

    Given the `Settings` of a deployment, it makes a card's token only with that deployment's key.
    """

    def __init__(self, settings: InputSettings = InputSettings(), *, publishes: bool = True) -> None:  # noqa: B008
        """Without `publishes`, the key is neither announced to the deployment nor compared with its own."""
        self.settings, self._publishes = settings, publishes
        self._agreed: set[card_key.Subject] = set()
        self.name = lru_cache(_CACHED)(self._name)
        """A merchant's id or a category, which must get the same token everywhere."""
        self.card = lru_cache(_CACHED)(self._card)

    @cached_property
    def fingerprint(self) -> str:
        return hmac.digest(self._key, b"fingerprint", "sha256").hex()[:8]

    def text(self, text: str) -> str:
        """With a token for each card number in it. For text that is only passed on, and never joined."""
        if len(text) < _SHORTEST:
            return text
        if PREFIX in text:
            text = _UNKEYED.sub(lambda found: self._keyed(found[0]), text)
        return card_numbers.substitute(text, self._token)

    def names(self, column: Texts) -> Texts:
        return _replaced(column, set(column.tolist()), self.name)

    def cards(self, column: Texts) -> Texts:
        """Tokenise a column of card ids. Most are distinct, so a cache would not spare the plain ones."""
        long_enough = {card for card in column.tolist() if card and len(card) >= _SHORTEST}
        return _replaced(column, filter(_is_suspect, long_enough), self.card)

    def verify(self) -> None:
        """Check the key against the deployment's: a service then fails at its start, not at a card number."""
        assert isinstance(self.settings, Settings)
        standing = card_key.claims(self.settings.live)
        for subject in self._own():
            if standing[subject]:
                self._require(subject, standing[subject][0])

    def agree_like(self, other: "Tokens") -> None:
        """Fix for the deployment all that another, which does not publish, has come to rely on."""
        for subject in sorted(other._agreed):
            self._agree(subject)

    def admit(self, contract: Contract) -> None:
        if contract.card_key and contract.card_key != self.fingerprint:
            raise InputError(
                f"Some of the model's categories are card tokens under the key {contract.card_key}, and "
                f"the key in {card_key.origin(self.settings)} is {self.fingerprint}. "
                "Give the key that it was trained with, by --card-key-file, or train it again with this one."
            )

    def _name(self, name: str | None) -> str | None:
        if name is None or (replaced := self.text(name)) == name:
            return name
        self._agree("card-key")
        return replaced.strip()[: max(len(name), LONGEST_ID)]

    def _card(self, card: str | None) -> str | None:
        if card is None or len(card) < _SHORTEST:
            return card
        if self.settings.card_ids_are_tokens and not _UNKEYED.fullmatch(card):
            if "card-ids" not in self._agreed and card_numbers.substitute(card, lambda _: "") != card:
                self._agree("card-ids")
            return card
        token = self._name(card)
        if token != card and "card-ids" not in self._agreed and not _UNKEYED.fullmatch(card):
            self._agree("card-ids")
            _log.warning(
                "Card ids that are card numbers are replaced by tokens. If yours are tokens already, say so "
                "with --card-ids-are-tokens."
            )
        return token

    @cached_property
    def _key(self) -> bytes:
        return card_key.card_key(self.settings)

    def _token(self, digits: str) -> str:
        return self._keyed(PREFIX + sha256(digits.encode()).hexdigest()[:24])

    def _keyed(self, unkeyed: str) -> str:
        return PREFIX + hmac.digest(self._key, unkeyed.encode(), "sha256")[:12].hex().translate(_LETTERS)

    def _own(self) -> dict[card_key.Subject, str]:
        kind = "tokens" if self.settings.card_ids_are_tokens else "numbers"
        return {"card-key": self.fingerprint, "card-ids": kind}

    def _agree(self, subject: card_key.Subject) -> None:
        if subject not in self._agreed and self._publishes and isinstance(self.settings, Settings):
            self._require(subject, card_key.claim(self.settings, subject, self._own()[subject]))
        self._agreed.add(subject)

    def _require(self, subject: card_key.Subject, agreed: str) -> None:
        if agreed != self._own()[subject]:
            problem = {
                "card-key": f"This deployment's card tokens have the key {agreed}, and the key in "
                f"{card_key.origin(self.settings)} is {self.fingerprint}. Give every command the same key, "
                f"by --card-key-file, {card_key.VARIABLE} or one --home",
                "card-ids": f"This deployment runs {'with' if agreed == 'tokens' else 'without'} "
                "--card-ids-are-tokens, and this command does not. Give all the same setting",
            }[subject]
            raise InputError(
                f"{problem}, or cards would lose their history. If they must, run `dubio card-key reset`."
            )


def _replaced(column: Texts, suspects: Iterable[str], token_of: Callable[[str], str | None]) -> Texts:
    changed = {name: token for name in suspects if (token := token_of(name)) != name}
    return np.array([changed.get(name, name) for name in column.tolist()], object) if changed else column


def check_key(settings: Settings) -> list[Finding]:
    """`dubio doctor`'s check of the card key.

    It makes none, and a deployment that has met no card number needs none.
    """
    if not any(card_key.claims(settings).values()):
        return []
    if not card_key.is_at_hand(settings):
        message = (
            f"The deployment has a key, and {card_key.origin(settings)} is absent. Give --card-key-file."
        )
        return [Finding("card-key", "failed", message)]
    (tokens := Tokens(settings)).verify()
    return [Finding("card-key", "ok", f"The key {tokens.fingerprint} is the deployment's.")]
