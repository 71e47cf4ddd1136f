"""Detecting columns of personal data (PII) about the cardholder, and those that hold a security code."""

import re

import pyarrow.compute as pc

from ...stream.redaction.security_codes import secret_values
from .sheet import Column, matches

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
_EMAIL_ADDRESS = r"\s*[^@\s]+@[^@\s]+\.[^@\s]+\s*"
_FLAG_OR_NUMBER = r"(?i)true|false|yes|no|[tfyn]|-?[\d.,]+"
_SAMPLE = 10_000


def is_personal(column: Column) -> bool:
    """Judged by name and values: `same_address` is only a flag, and `days_since_email` a number."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column.name).lower().strip()
    if _WHATEVER_IT_HOLDS.search(words):
        return True
    values = pc.unique(column.sample(_SAMPLE).text()).drop_null()

    def mostly(pattern: str) -> bool:
        return bool(2 * matches(values, pattern).sum() > len(values))

    if _IF_TEXT.search(words) and len(values) and not mostly(_FLAG_OR_NUMBER):
        return True
    return bool(_IF_LONG_NUMBERS.search(words) and mostly(r".*(\d\D{0,2}){7,}.*")) or mostly(_EMAIL_ADDRESS)


def holds_secrets(column: Column) -> bool:
    """Whether a column holds security codes.

    It uses the rule for messages, or the ledger would lack values that the model has learned from.
    """
    if not (pattern := secret_values(column.name)):
        return False
    values = pc.utf8_trim_whitespace(pc.unique(column.text()).drop_null())
    return bool(matches(values, pattern).any())
