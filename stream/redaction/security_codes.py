"""Removing security codes, PINs and track data, which nobody may store. Their fields' names identify them."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...models.data.features import Features
from ...models.data.normalisation import words_of

_CODE = (
    r"cv[vcnd]2?|cv2|ccv2?|cav2|csc|(?:card|amex).?cid|security.?code|card.?(?:code|verification)"
    r"|verification.?value|pin"
)
_STRIPE = r"track.?(?:[12]|data)|mag(?:netic)?.?stripe|pin.?block"
_LONGEST_NAME = 100

HINT = r"cv[vcnd2]|ccv|cav2|csc|cid|security|card.?code|verif|pin|track|stripe"
"""A quick filter: it matches every lower-case text that holds the name of such a field."""
_IN_TEXT = re.compile(rf"(?<![a-z])((?:{_CODE})\W{{1,4}})[0-9]{{3,4}}(?![0-9])", re.IGNORECASE)
_REST_OF_A_TRACK = re.compile(r"(card-[k-z]{24}(?:=|\^[^^]{0,26}\^))[0-9]{7,}")
"""The track data that follows the token of its card number."""


def is_secret(name: str, value: str) -> bool:
    """Whether a field holds a code itself, and not the result of checking one, a flag or a count.

    >>> is_secret("cardCVV", "123"), is_secret("cvv_result", "M"), is_secret("has_cvv", "1")
    (True, False, False)
    """
    return bool((pattern := secret_values(name[-_LONGEST_NAME:])) and re.fullmatch(pattern, value.strip()))


@lru_cache(4096)
def secret_values(name: str) -> str | None:
    """The pattern of the values that are secret under this name, if any are."""
    words = words_of(name)
    if re.search(rf"\b(?:{_STRIPE})\b", words):
        return r".{8,}"
    if re.search(rf"(?:\b|card)(?:{_CODE})(?: ?(?:code|value|number|no))?$", words):
        return r"(?:[2-9]|[0-9]{2,4})(?:\.0)?"  # as an integer, a code has lost its leading zeros
    return r"[0-9]{3,4}(?:\.0)?" if re.search(rf"\b(?:{_CODE})\b", words) and "pin" not in words else None


def hide(text: str) -> str:
    """
    >>> hide("CVV: 123, cvv=M")
    'CVV: ***, cvv=M'
    """
    return _IN_TEXT.sub(r"\1***", _REST_OF_A_TRACK.sub(r"\1***", text))


def without_secrets(features: Features) -> Features:
    """The features with security codes blanked.

    A model that an earlier Dubio trained on them still reads them, but nothing stores them.
    """
    if not any(map(secret_values, features.schema.names)):
        return features
    numeric, categorical = features.numeric.copy(), features.categorical.copy()
    for name, column in zip(features.schema.names, [*numeric.T, *categorical.T], strict=True):
        if secret_values(name):
            secret = [is_secret(name, str(value)) for value in column.tolist()]
            column[np.array(secret, bool)] = None if column.dtype == object else np.nan
    return replace(features, numeric=numeric, categorical=categorical)
