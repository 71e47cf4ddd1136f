"""Detecting columns of personal data (PII) about the cardholder, and those that hold a security code."""

import pyarrow.compute as pc

from ...stream.redaction.personal_data import is_always_personal, is_personal_value, may_be_personal
from ...stream.redaction.security_codes import secret_values
from .sheet import Column, matches

_SAMPLE = 10_000


def is_personal(column: Column) -> bool:
    """Whether most of its distinct values are, by the rule for messages."""
    if is_always_personal(column.name):
        return True
    values = pc.unique(column.sample(_SAMPLE).text()).drop_null()
    if not may_be_personal(column.name) and not pc.any(pc.match_substring(values, "@")).as_py():
        return False
    return 2 * sum(is_personal_value(column.name, value) for value in values.to_pylist()) > len(values)


def holds_secrets(column: Column) -> bool:
    """Whether a column holds security codes.

    It uses the rule for messages, or the ledger would lack values that the model has learned from.
    """
    if not (pattern := secret_values(column.name)):
        return False
    values = pc.utf8_trim_whitespace(pc.unique(column.text()).drop_null())
    return bool(matches(values, pattern).any())
