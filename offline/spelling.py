"""Format options that a file cannot state itself: encoding, decimal mark, date order, zone, label words."""

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from ..errors import InputError, one_of

Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class Spelling:
    """Whatever is left open must be plain from the file, or the file is refused.

    Parameters
    ----------
    encoding
        Of a CSV, such as cp1252 or utf-16.
    decimal
        The decimal mark, where the file does not show it.
    date_order
        Of day, month and year, where the file does not show it.
    time_zone
        Of the times that have no offset, such as Europe/Berlin. The model's unless given, or else UTC.
    fraud_words
        Labels that mean fraud, besides 1, true and yes, separated by commas.
        10.* stands for all that start with 10.
    genuine_words
        Labels that mean genuine, besides 0, false and no. "" stands for an empty label.
    unknown_words
        Labels that mean neither, such as Refused or Pending.
    """

    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_zone: str | None = None
    fraud_words: Names = ()
    genuine_words: Names = ()
    unknown_words: Names = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f'--decimal is "." or ","; "{self.decimal}" is not.')
        if self.date_order is not None:
            one_of(("dmy", "mdy", "ymd"), self.date_order, "--date-order")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f'--encoding takes a name such as cp1252 or utf-16; "{self.encoding}" is none.'
            ) from None
        if self.time_zone and not _is_zone(self.time_zone):
            raise InputError(f'--time-zone takes a name such as Europe/Berlin; "{self.time_zone}" is none.')
        lists = {"fraud": self.fraud_words, "genuine": self.genuine_words, "unknown": self.unknown_words}
        for one, other in combinations(lists, 2):
            if both := words(lists[one]) & words(lists[other]):
                raise InputError(
                    f'"{min(both)}" is in both --{one}-words and --{other}-words. Keep it in one.'
                )


def names(given: tuple[str, ...] | str) -> tuple[str, ...]:
    """
    >>> names(("mcc,zip", "branch")), names("mcc")
    (('mcc', 'zip', 'branch'), ('mcc',))
    """
    return tuple(filter(None, (given if isinstance(given, str) else ",".join(map(str, given))).split(",")))


def words(given: tuple[str, ...] | str) -> set[str]:
    """The empty label counts only where it is given by itself, and not after a stray comma.

    >>> words(("Won,",)), words(("",))
    ({'won'}, {''})
    """
    empty = {""} & set([given] if isinstance(given, str) else given)
    return (set(map(word, names(given))) - {""}) | empty


def word(label: str) -> str:
    """A label as it is compared.

    >>> word(" Chargeback"), word("1.0"), word("NaN")
    ('chargeback', '1', '')
    """
    return re.sub(r"[.,]0+$|^nan$", "", label.strip().lower())


def codec(encoding: str) -> str:
    """The encoding, under the name that also skips a byte-order mark."""
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _is_zone(name: str) -> bool:
    with suppress(KeyError, ValueError, OSError):
        return bool(ZoneInfo(name))
    return False


PLAIN = Spelling()
