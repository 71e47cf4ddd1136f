"""Detecting and masking card numbers (PANs), which must reach neither a topic, a model nor a message."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

# From 11 digits, for a 12-digit number loses its leading zero when it is stored as an integer.
_SHAPE = re.compile(r"(?<![0-9])(?:[0-9]{11,19}|[0-9]{4}(?:[ -][0-9]{3,6}){2,4})(?![0-9])")
_DIGIT_GROUPS = re.compile(r"[0-9]{4}(?:\.[0-9]{4,6}){2,}|[0-9]{3,}(?:[\s-][0-9]{3,})*")

_ISSUED = re.compile(
    r"""
      (?:2[2-7] | [3-8][0-9] | 9(?!000)[0-9]) [0-9]{14,17}  # 16 to 19 digits; times start with 1 or 20
    | (?:1[0-9] | 3[47]) [0-9]{13} | 2131[0-9]{11}  # UATP, American Express, early JCB
    | 3[0689][0-9]{12}  # Diners Club
    | 4[0-9]{12}  # early Visa
    | (?:50(?:18|20|38) | 63(?:04|90) | (?:5[678]|67)[0-9]{2}) [0-9]{8,11} | 604[0-9]{8}  # short Maestro
    """,
    re.VERBOSE,
)
ENOUGH_DIGITS = re.compile(r"[0-9]{4}(?:[0-9]{7}|[^0-9][0-9]{3,6}[^0-9][0-9])")
_CANDIDATE = re.compile(
    r"""
      (?<![0-9a-f]) (?P<digest>  # a UUID or a hash, whose runs of digits are chance
          [0-9a-f]{8} (?:-[0-9a-f]{4}){3} -[0-9a-f]{12} | (?=(?:[0-9]*+[a-f]){3}) [0-9a-f]{24,}
      )
    | (?<![0-9]) (?: (?<![0-9]\.) [0-9]{11,} | [0-9]{4} (?:[\s.-][0-9]{1,6}(?![0-9])){2,} )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_AVRO_DIGITS = re.compile(rb"([\x18-\x26])([0-9]{12,})")
_AVRO_LONG = re.compile(rb"[\x80-\xff]{5,9}[\x00-\x7f]")
_VALUES = bytes.maketrans(b"0123456789", bytes(range(10)))
_DOUBLED = bytes.maketrans(b"0123456789", bytes(sum(divmod(2 * digit, 10)) for digit in range(10)))


def among(values: Iterable[str]) -> set[str]:
    """The card numbers among a column's distinct values.

    One long number in ten passes the Luhn check by chance, so they are judged together.
    """
    shaped = {value for value in values if _SHAPE.fullmatch(value)}
    return shaped if 2 * sum(map(_passes_luhn, shaped)) > len(shaped) else set()


def is_card_number(digits: str) -> bool:
    """Whether the digits are a card number, by issuer, length and Luhn check.

    They are judged alone, so that every file and message agrees.

    >>> is_card_number("378282246310005"), is_card_number("20260301120000"), is_card_number("1772366400256")
    (True, False, False)
    """
    return _ISSUED.fullmatch(digits) is not None and _passes_luhn(digits)


def substitute(text: str, stand_in: Callable[[str], str]) -> str:
    """The text with a stand-in for each card number, which is given as digits without leading zeros.

    >>> substitute("4111 1111 1111 1111 123, ;5555555555554444=2512, 0.4111111111111111", lambda n: n[-4:])
    '1111, ;4444=2512, 0.4111111111111111'
    """

    def replaced(found: re.Match[str]) -> str:
        if found["digest"]:
            return found[0]
        numbers = (number.lstrip("0") for number in _readings(found[0]))
        return next((stand_in(number) for number in numbers if is_card_number(number)), found[0])

    if text.isascii() and text.isdigit():  # as in most ids that come this far
        return stand_in(number) if is_card_number(number := text.lstrip("0")) else text
    return _CANDIDATE.sub(replaced, text) if ENOUGH_DIGITS.search(text) else text


def in_avro(body: bytes) -> str | None:
    """The first card number in Avro of an unknown schema, where it may be a string or a long.

    >>> in_avro(b" 41111111111111110"), in_avro(bytes.fromhex("8ec7c7d694c2cd0e")), in_avro(b"\\x02t")
    ('4111111111111111', '4111111111111111', None)
    """
    runs = (run[0] for run in _CANDIDATE.finditer(body.decode("latin-1")) if not run["digest"])
    found = [number.lstrip("0") for run in runs for number in _readings(run)]
    # Only its length tells where a string ends, for the next byte may happen to be a digit.
    found += (digits[: ord(length) // 2].decode() for length, digits in _AVRO_DIGITS.findall(body))
    for varint in _AVRO_LONG.findall(body):
        found.append(str(sum((byte & 0x7F) << 7 * at for at, byte in enumerate(varint)) >> 1))
    return next(filter(is_card_number, found), None)


def _readings(written: str) -> Iterator[str]:
    """The longest first. In groups, a number may have its expiry date or its code beside it."""
    groups = re.findall("[0-9]+", written)
    for start, first in enumerate(groups):
        if len(first) == 4 or len(groups) == 1:
            yield from reversed(list(accumulate(groups[start : start + 5])))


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
    >>> mask("4111.1111.1111.1111")
    '•••• 1111'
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
    digits = number.encode().translate(None, b" -")
    return sum(digits[::-2].translate(_VALUES) + digits[-2::-2].translate(_DOUBLED)) % 10 == 0
