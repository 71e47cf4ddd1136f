"""The one normalisation of names, categories and currency codes, which files and messages share."""

import re
from functools import cache, lru_cache

NORMALISATION = 1
"""The version of these rules. A bundle records the one that it was trained under, and 0 if none."""

TRUE_WORDS, FALSE_WORDS = ("1", "t", "y", "yes"), ("0", "f", "n", "no")
"""Folded. They are synonyms only in a feature that has no other values, for F may also be a code."""
NO_VALUE_WORDS = ("", "null", "nan", "#n/a", r"\n")
"""Folded. Not "NA", which is also Namibia and North America."""
NO_NUMBER_WORDS = (*NO_VALUE_WORDS, "na", "n/a", "none", "-", "?")

_WHOLE_NUMBER = re.compile(r"(-?)([0-9]+)(?:\.0+)?")
_TRUTH_VALUES = {"true": "1", "false": "0"}


def fold(name: str) -> str:
    """The name of a column or a field as it is compared: case and stray spaces do not count."""
    return " ".join(name.split()).casefold()


def words_of(name: str) -> str:
    """A column's name as lower-case words, for telling what it holds.

    >>> words_of("cardHolder_name"), words_of(" IP-address")
    ('card holder name', 'ip address')
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower().strip()


def category(value: str | float | bool | None) -> str | None:
    """A category as text, whether a file or a message held it as text or as a number.

    >>> category(150), category(150.0), category("150.0"), category("007 "), category(True), category(" ")
    ('150', '150', '150', '007', 'true', None)
    """
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or not (text := str(value).strip()):
        return None
    # Exports write whole numbers as 150.0 once their column has a gap.
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdigit() else text


def fold_category(name: str) -> str:
    """A category as it is compared; empty if it stands for no value.

    >>> [fold_category(name) for name in ("Web  Shop", "007", "00", "7.00", "True", "NULL")]
    ['web shop', '7', '0', '7', '1', '']
    """
    text = fold(name)
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1] + (number[2].lstrip("0") or "0")
    return "" if text in NO_VALUE_WORDS else _TRUTH_VALUES.get(text, text)


def truth_value(text: str) -> bool | None:
    """What a word such as true, t, Y or 0 says; None if it is no such word."""
    word = fold_category(text)
    return word in TRUE_WORDS if word in TRUE_WORDS + FALSE_WORDS else None


@lru_cache(1024, typed=True)
def currency_code(written: str | float | None) -> str | None:
    """The alphabetic code in upper case, also for a numeric one. Any other text is kept.

    >>> [currency_code(written) for written in (" eur", 978, "036", "36", "points", "")]
    ['EUR', 'EUR', 'AUD', 'AUD', 'POINTS', None]
    """
    code = category(written)
    return _by_number().get(code.lstrip("0"), code) if code and code.isdigit() else code and code.upper()


@cache
def _by_number() -> dict[str, str]:
    from iso4217 import Currency  # only now, for `models` must load with the numerical libraries alone

    return {str(currency.number): currency.code for currency in Currency}


def is_named_like_an_id(name: str) -> bool:
    """
    >>> [is_named_like_an_id(name) for name in ("DeviceID", "ip_address", "id_01", "paid", "zip")]
    [True, True, False, False, False]
    """
    return bool(re.search(r"\b(id|ip|uuid|token|fingerprint|hash)( ?(addr|address))?$", words_of(name)))
