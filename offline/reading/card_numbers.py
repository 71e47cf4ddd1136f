"""Card numbers, which must reach neither a topic, a model nor a message."""

import hashlib
import re
from collections.abc import Iterable

# From 11 digits, for a 12-digit number loses its leading zero when it is stored as an integer.
_SHAPE = re.compile(r"(?<![0-9])(?:[0-9]{11,19}|[0-9]{4}(?:[ -][0-9]{3,6}){2,4})(?![0-9])")


def among(values: Iterable[str]) -> set[str]:
    """The card numbers among a column's distinct values.

    One long number in ten passes the Luhn check by chance, so they are judged together.
    """
    shaped = {value for value in values if _SHAPE.fullmatch(value)}
    return shaped if 2 * sum(map(_passes_luhn, shaped)) > len(shaped) else set()


def token(number: str) -> str:
    """A stand-in that is the same in every file and on every machine."""
    return "card-" + hashlib.sha256(_digits(number).lstrip("0").encode()).hexdigest()[:24]


def hide(message: str) -> str:
    """The message without the card numbers in it.

    >>> hide("4111 1111 1111 1111 is not a date")
    '<card number> is not a date'
    """
    return _SHAPE.sub(lambda found: "<card number>" if _passes_luhn(found[0]) else found[0], message)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(_digits(number))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _digits(number: str) -> str:
    return number.replace(" ", "").replace("-", "")
