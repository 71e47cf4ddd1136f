"""Redacting raw records: card numbers and security codes go, and all else stays byte for byte.

It works on the text, since a dead letter need not be JSON. JSON stays JSON, so a letter can be retried.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal

import msgspec
import numpy as np

from ...infra.field_mapping import FieldMapping, Path, value_at
from ...models.data.normalisation import fold
from ..codecs.messages import LONGEST_ID, PREFIX, Id, is_framed
from . import security_codes
from .card_numbers import in_avro, is_card_number
from .tokens import SUSPECT, Tokens

_STRING = r'"(?:[^"\\]|\\.?)*+"?'
"""A JSON string, which may lack its closing quote."""
_FIELD = re.compile(
    rf'(?:(?P<name>{_STRING})(?P<colon>\s*+:\s*+))?(?P<value>{_STRING}|[^"{{}}\[\],]++)?', re.DOTALL
)
_NUMBER = re.compile(r"\s*-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?0*[0-9]{1,2})?\s*")
_SUSPECT = re.compile(rf"{SUSPECT}|{security_codes.HINT}|\\|\0|e\+?1[0-9]")
"""Matches lower-case text that may need redacting.

An escape, UTF-16 or an exponent can hide a card number from a plain search.
"""
_WRAPPED = re.compile(r'(?P<start>"(?P<name>[\w -]{3,40})"\s*+:\s*+[{\[])(?P<inner>[^{}\[\]]{0,200}+)')
"""The start of a field whose value is an object or a list."""
_DIGITS = re.compile(r'(?<![^:,\s])("?)[0-9]{3,4}\1(?=\s*+(?:,|$))')
_DEEPEST = 4
"""The most levels of JSON within a string that are followed."""


class Redaction:
    """Redacts the key and value of a Kafka record.

    `numeric` are the features that a model reads as numbers, where it would refuse a token.
    """

    def __init__(
        self, tokens: Tokens, numeric: Collection[str] = (), fields: FieldMapping | None = None
    ) -> None:
        self.tokens, self._numeric, self.fields = tokens, frozenset(numeric), fields or FieldMapping()
        self._kept: set[str] = set()

    def transaction_id(self, value: bytes | None) -> str | None:
        """That of a record, if it can be found."""
        return self._id_at(value, self.fields.path("transaction_id")) or self._id_at(
            value, ("transaction_id",)
        )

    def key(self, key: bytes, transaction_id: str | None) -> bytes:
        """The redacted key. Unless it is the transaction's id, it is taken for a card's."""
        if (text := _as_text(key)) == transaction_id:
            return key
        if text.isprintable():
            return _as_bytes(self.tokens.card(text) or "")
        is_long = len(key) == 8 and is_card_number(str(int.from_bytes(key)))  # by Kafka's LongSerializer
        if number := str(int.from_bytes(key)) if is_long else _card_in_avro(key):
            return key if (token := self.tokens.card(number)) == number else _as_bytes(token or "")
        return self.value(key)

    def value(self, value: bytes) -> bytes:
        if _card_in_avro(value):  # a token would shift its fields, and its security code has no name
            return value[:PREFIX]
        if not _SUSPECT.search((text := _as_text(value)).lower()):
            return value
        self._kept = self._mapped_ids(value)
        text = self._document(text)
        if "\0" in text and (narrow := self._document(plain := text.replace("\0", ""))) != plain:
            text = narrow
        # In broken JSON, a name may have lost its value to a stray quote.
        return _as_bytes(text if _is_json(value) else security_codes.hide(text))

    def _mapped_ids(self, value: bytes) -> set[str]:
        """The ids that stay as they are, in an event whose keys do not say which they are."""
        names = (
            ["transaction_id", "card_id"] if self.tokens.settings.card_ids_are_tokens else ["transaction_id"]
        )
        paths = [self.fields.paths[name] for name in names if name in self.fields.paths]
        return {found for path in paths if (found := self._id_at(value, path))}

    @staticmethod
    def _id_at(value: bytes | None, path: Path) -> str | None:
        found: bytes | msgspec.Raw = msgspec.Raw(value or b"")
        try:
            for key in path:
                found = value_at(msgspec.json.decode(found, type=dict[str, msgspec.Raw]), (key,)) or b""
            return str(msgspec.json.decode(found, type=Id)).strip() or None
        except (ValueError, RecursionError):
            return None

    def _document(self, text: str, depth: int = 0) -> str:
        def field(found: re.Match[str]) -> str:
            if not found[0] or not _SUSPECT.search(found[0].lower()):
                return found[0]
            name, value = found["name"] or "", found["value"] or ""
            start = name and self._string(name, "", depth) + found["colon"]
            redact = self._string if value.startswith('"') else self._bare
            return start + redact(value, _as_decoded(_unquoted(name)), depth)

        return _FIELD.sub(field, _WRAPPED.sub(_without_wrapped_code, text))

    def _string(self, written: str, name: str, depth: int) -> str:
        text = _unquoted(written)
        if name == "transaction_id" and (len(text) > LONGEST_ID or not written.endswith('"')):
            name = ""  # no id, but what follows a lost quote
        if security_codes.is_secret(name, text):
            return "null"
        is_nested = '"' in text and depth < _DEEPEST and name not in ("transaction_id", "card_id")
        redacted = self._document(text, depth + 1) if is_nested else self._text(text, name)
        if redacted == text:
            return written
        quoted = json.dumps(redacted, ensure_ascii=False).encode(errors="backslashreplace").decode()
        return quoted if written.endswith('"') else quoted[:-1]

    def _bare(self, written: str, name: str, depth: int) -> str:
        if not _NUMBER.fullmatch(written):
            return self._text(written, "")
        if security_codes.is_secret(name, written):
            return "null"
        number = Decimal(written)
        if not 1e10 < number.copy_abs() < 1e19 or number != int(number):
            return written
        if (redacted := self._text(digits := str(int(number)), name)) == digits:
            return written
        # All that the model reads of it: about seven digits.
        return f"{np.float32(digits):.8e}" if name in self._numeric else json.dumps(redacted)

    def _text(self, text: str, name: str) -> str:
        if name == "transaction_id" or text.strip() in self._kept:
            return text
        if name == "card_id":
            return self.tokens.card(text) or ""
        if name == "merchant_id":
            return self.tokens.name(text) or ""
        return security_codes.hide(self.tokens.text(text))


def _as_decoded(name: str) -> str:
    """The decoder finds an id whatever the case of its name, and must find the same one after redaction."""
    return folded if (folded := fold(name)) in ("transaction_id", "card_id", "merchant_id") else name


def _card_in_avro(content: bytes) -> str | None:
    return in_avro(content[PREFIX:]) if is_framed(content) and content[PREFIX] != ord("{") else None


def _without_wrapped_code(found: re.Match[str]) -> str:
    is_code = security_codes.is_secret(found["name"], "123")
    return found["start"] + _DIGITS.sub("null", found["inner"]) if is_code else found[0]


def _is_json(value: bytes) -> bool:
    try:
        msgspec.json.decode(value, type=msgspec.Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _unquoted(written: str) -> str:
    if "\\" in written:
        with suppress(ValueError):
            return str(json.loads(written, strict=False))
    return written[1:].removesuffix('"')


def _as_text(content: bytes) -> str:
    return content.decode(errors="surrogateescape")


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
