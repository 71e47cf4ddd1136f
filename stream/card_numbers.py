"""Card numbers, which must reach neither a topic, a model nor a message."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate

# From 11 digits, for a 12-digit number loses its leading zero when it is stored as an integer.
_SHAPE = re.compile(r"(?<![0-9])(?:[0-9]{11,19}|[0-9]{4}(?:[ -][0-9]{3,6}){2,4})(?![0-9])")
_DIGIT_GROUPS = re.compile(r"[0-9]{3,}(?:[\s-][0-9]{3,})*")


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
    return _DIGIT_GROUPS.sub(lambda run: "<card number>" if any(_numbers_in(run[0])) else run[0], message)


def mask(text: str) -> str:
    """The text with only the last four digits of each card number, and none of the digits beside it.

    No issuer's numbers start with 0, and only airlines', of 15 digits, with 1. So Unix times are spared.

    >>> mask("order 17 on 4111-1111-1111-1111"), mask("4111 1111 1111 1111 123"), mask("1772366400250-0")
    ('order 17 on •••• 1111', '•••• 1111', '1772366400250-0')
    """

    def masked(run: re.Match[str]) -> str:
        cards = [one for one in _numbers_in(run[0]) if re.fullmatch(r"[2-9]\d{11,}|1\d{14}", one)]
        return f"•••• {max(cards, key=len)[-4:]}" if cards else run[0]

    return _DIGIT_GROUPS.sub(masked, text)


def _numbers_in(run: str) -> Iterator[str]:
    """Of any neighbouring groups, for a number is often typed with its expiry date or its code."""
    groups = re.findall("[0-9]+", run)
    for start in range(len(groups)):
        for number in accumulate(groups[start : start + 5]):
            if 11 <= len(number) <= 19 and _passes_luhn(number):
                yield number


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(_digits(number))]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _digits(number: str) -> str:
    return number.replace(" ", "").replace("-", "")
