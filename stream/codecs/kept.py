"""The features that a message carries and the model does not read, as one JSON object for the ledger.

A later model can then be trained and tried on them. What nobody may store is left out, and so is whatever
could never be a feature. No value makes its message invalid.
"""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Raw

from ...models.data.normalisation import category, fold
from ...models.data.roles import Roles
from ..redaction import security_codes
from ..redaction.card_numbers import is_card_number
from ..redaction.personal_data import is_email_address, is_personal_value, may_be_personal
from ..redaction.tokens import PREFIX, SUSPECT, Tokens
from .messages import LONGEST_ID

LARGEST = 16 * 1024
"""Bytes for one payment. Beyond them, the features whose names come last are left out."""
UNFIT_NAME = re.compile(r'["\\\x00-\x1f]|.{200}')

_SHORTEST_CARD_NUMBER = 1e10
_CREDENTIAL = re.compile(
    r"(pass(word|wd|phrase|code)|secret|api.?key|(access|auth|session|refresh).?token|cookie|\botp|cryptogram"
    r"|expiry|exp(iry|iration)?.?(date|month|year))\W*$",
    re.IGNORECASE,
)
_SUSPECT = rf"{SUSPECT}|{PREFIX}|@|[^ -~]|^ | $|^$|(?i:{security_codes.HINT})"
_CACHED = 2**16
_WORTH_A_SEARCH = 64
"""Rows. Arrow compiles its pattern anew for each search."""
_encoder, _decode = msgspec.json.Encoder(), msgspec.json.Decoder().decode


class Keeper:
    """Redacts and encodes the unread features of events, but for those that `roles` ignore."""

    def __init__(self, tokens: Tokens, roles: Roles) -> None:
        self._tokens = tokens
        unwanted = (*roles.ignore, roles.label, roles.label_time, roles.fraud_type)
        self._unwanted = {fold(name) for name in unwanted if name}
        self.wants = lru_cache(4096)(self._wants)
        self._short_text = lru_cache(_CACHED)(self._redacted)

    def of_columns(self, columns: Mapping[str, Sequence[Raw | str | None]]) -> list[str | None]:
        """An object for each event, or None if it would be empty. There must be a column, of wanted names."""
        names = tuple(sorted(columns))
        rows = list(map(_row_type(names), *(self._column(name, columns[name]) for name in names)))
        lines = _encoder.encode_lines(rows).split(b"\n")[:-1]
        return [None if line == b"{}" else _bounded(line) for line in lines]

    def of_event(self, features: Mapping[str, Raw]) -> str | None:
        """The same for one event, whose names may be its own."""
        values = {
            name: self._value(name, _parsed(features[name])) for name in sorted(features) if self.wants(name)
        }
        stated = {name: value for name, value in values.items() if value is not None}
        return _bounded(_encoder.encode(stated)) if stated else None

    def _wants(self, name: str) -> bool:
        is_fit = name.strip() and not UNFIT_NAME.search(name) and self._tokens.text(name) == name
        return bool(is_fit) and fold(name) not in self._unwanted and not _CREDENTIAL.search(name)

    def _column(self, name: str, written: Sequence[Any]) -> list[Any]:
        """A column of small numbers, or of texts, takes few steps of Python."""
        try:
            values: list[Any] = _decode(_encoder.encode(written))
        except ValueError:
            values = list(map(_parsed, written))
        if not _is_sensitive(name):
            kinds = set(map(type, values)) - {type(None)}
            if kinds <= {int, float, bool}:
                if max(map(abs, filter(None, values)), default=0) < _SHORTEST_CARD_NUMBER:
                    return values
            elif kinds == {str}:
                for row in _suspects(values):
                    values[row] = self._text(values[row])
                return values
        return [self._value(name, value) for value in values]

    def _value(self, name: str, value: object) -> str | float | None:
        if not isinstance(value, str | int | float) or len(text := category(value) or "") > LONGEST_ID:
            return None
        if _is_sensitive(name) and (security_codes.is_secret(name, text) or is_personal_value(name, text)):
            return None
        if isinstance(value, str):
            return self._text(value)
        if _SHORTEST_CARD_NUMBER < abs(value) < 1e19 and is_card_number(digits := str(int(abs(value)))):
            return self._tokens.name(digits)
        return value

    def _text(self, text: str) -> str | None:
        return self._short_text(text) if len(text) <= LONGEST_ID else None

    def _redacted(self, text: str) -> str | None:
        if not (text := text.strip()) or is_email_address(text):
            return None
        return security_codes.hide(self._tokens.name(text) or "")


def _suspects(texts: list[str | None]) -> list[int]:
    """The rows that may need redacting or trimming. Ids are mostly distinct, so no cache would spare them."""
    if len(texts) < _WORTH_A_SEARCH:
        return [row for row, text in enumerate(texts) if text is not None]
    column = pa.array(texts, pa.string())
    is_long = pc.greater(pc.binary_length(column), LONGEST_ID)
    rows: list[int] = pc.indices_nonzero(
        pc.or_(is_long, pc.match_substring_regex(column, _SUSPECT))
    ).to_pylist()
    return rows


@lru_cache(4096)
def _is_sensitive(name: str) -> bool:
    return may_be_personal(name) or security_codes.secret_values(name[-100:]) is not None


@lru_cache(16)
def _row_type(names: tuple[str, ...]) -> Any:
    spellings = {f"f{at}": name for at, name in enumerate(names)}
    fields = [(field, Any, None) for field in spellings]
    return msgspec.defstruct("Kept", fields, rename=spellings, omit_defaults=True, gc=False)


def _parsed(written: Raw | None) -> object:
    try:
        return None if written is None else _decode(written)
    except ValueError:  # a number beyond all range
        return None


def _bounded(line: bytes) -> str:
    if len(line) <= LARGEST:
        return line.decode()
    fitting, size = {}, 1
    for name, value in _decode(line).items():
        if (size := size + len(_encoder.encode({name: value})) - 1) > LARGEST:
            break
        fitting[name] = value
    return _encoder.encode(fitting).decode()
