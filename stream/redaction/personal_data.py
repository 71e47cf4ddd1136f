"""The rules that tell personal data (PII) about the cardholder, in a file's column or a message's field."""

import re
from functools import lru_cache

from ...models.data.normalisation import words_of

_PERSON = (
    "card|holder|cardholder|customer|cust|client|user|account|owner|member|payer|buyer|sender|recipient"
    "|beneficiary|contact|billing|bill|shipping|ship|first|last|middle|full|given|family|maiden|sur|fore|nick"
)
_WHATEVER_IT_HOLDS = re.compile(r"\b(gender|sex|dob|born|birth ?(date|day|year)?|(date|year)ofbirth)\b")
_IF_TEXT = re.compile(
    rf"""
      ^(name|first|last|(card\ ?)?holder)$ | \b({_PERSON})\ ?name$ | \bname\ on\ card$
    | ^(?!.*\b(ip|mac|merchant|terminal|store|shop)\b) .*
      \b(street|(street|home|billing|shipping)?address)(\ ?line)?(\ ?\d)?$
    | \b(e\ ?)?mail(\ ?address)?$
    """,
    re.VERBOSE,
)
_IF_LONG_NUMBERS = re.compile(
    r"\b((tele)?phone|mobile|msisdn|ssn|iban|passport|national id)( ?(number|no))?$"
)
_EMAIL_ADDRESS = re.compile(r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*")
_FLAG_OR_NUMBER = re.compile(r"(?i)true|false|yes|no|[tfyn]|-?[\d.,]+")
_LONG_NUMBER = re.compile(r"(\d\D{0,2}){7}")


def is_personal_value(name: str, value: str) -> bool:
    """Judged by both: `same_address` is only a flag, and `days_since_email` a number.

    >>> is_personal_value("homeAddress", "1 Elm St"), is_personal_value("same_address", "true")
    (True, False)
    """
    always, if_text, if_long_number = _rules_for(name)
    return bool(
        always
        or (if_text and not _FLAG_OR_NUMBER.fullmatch(value))
        or (if_long_number and _LONG_NUMBER.search(value))
        or is_email_address(value)
    )


def is_email_address(value: str) -> bool:
    """These are personal under any name."""
    return "@" in value and _EMAIL_ADDRESS.fullmatch(value) is not None


def is_always_personal(name: str) -> bool:
    return _rules_for(name)[0]


def may_be_personal(name: str) -> bool:
    """Whether the name makes any value personal that would not be so under another."""
    return any(_rules_for(name))


@lru_cache(4096)
def _rules_for(name: str) -> tuple[bool, ...]:
    words = words_of(name)
    return tuple(bool(rule.search(words)) for rule in (_WHATEVER_IT_HOLDS, _IF_TEXT, _IF_LONG_NUMBERS))
