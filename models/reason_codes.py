"""Reason codes: what a cardholder may be told of a decision, and which code each feature counts towards."""

import re
from enum import StrEnum
from typing import Self

import numpy as np

from ..arrays import Floats, Texts
from .bundle import Contract
from .data.normalisation import words_of
from .data.profiles import CARD, MERCHANT, Source, Statistic

MOST_CODES = 3


class ReasonCode(StrEnum):
    """One of a decision's `reason_codes`. A code is never renamed, removed or given another meaning."""

    BLOCKED_CARD = "blocked-card", "Blocked card", "The card is blocked because fraud was reported on it."
    LISTED = "listed", "On a list", "A detail of this payment is subject to a security restriction."
    RULE = "rule", "Rule", "The payment was picked out by one of our security rules."
    SYSTEM_FAULT = "system-fault", "Broken feed", "A technical fault kept us from checking the payment fully."
    MISSING_DETAILS = "missing-details", "Missing details", "The payment came without some of its details."
    UNFAMILIAR_DETAILS = (
        "unfamiliar-details",
        "Unfamiliar details",
        "The payment came with details that we could not assess automatically.",
    )
    SIMILAR_TO_FRAUD = "similar-to-fraud", "Similar to fraud", "The payment resembled recent cases of fraud."
    SPOT_CHECK = "spot-check", "Spot check", "The payment was picked at random for a routine check."
    PRECAUTION = "precaution", "Precaution", "No one detail stood out. We acted as a precaution."

    AMOUNT = "amount", "Amount", "The amount, or the recent spending, was unusual."
    TIME = "time", "Time", "The payment was made at an unusual time."
    CARD_ACTIVITY = "card-activity", "Card's pace", "The recent use of the card was unusual."
    NEW_MERCHANT = "new-merchant", "New merchant", "The choice of merchant was unusual for this card."
    TRAVEL = "travel", "Travel", "The place of the payment did not fit that of earlier payments."
    CARD_HISTORY = "card-history", "Card's fraud history", "Earlier payments on this card raised concern."
    MERCHANT_HISTORY = (
        "merchant-history",
        "Merchant's fraud history",
        "We are taking extra care with payments at this merchant at present.",
    )
    LINKED_HISTORY = (
        "linked-history",
        "Linked fraud history",
        "Earlier payments that share details with this one raised concern.",
    )
    MERCHANT_ACTIVITY = (
        "merchant-activity",
        "Merchant's activity",
        "The pattern of payments at this merchant was unusual.",
    )
    LINKED_ACTIVITY = (
        "linked-activity",
        "Linked activity",
        "There was unusual activity in payments that share details with this one.",
    )
    SHARED_DETAILS = (
        "shared-details",
        "Shared details",
        "Details of this payment were used in an unusual combination with others.",
    )
    VERIFICATION = (
        "verification",
        "Verification",
        "The way the payment was verified gave too little assurance.",
    )
    DEVICE = "device", "Device", "The device or connection used for the payment was unusual."
    ACCOUNT_AGE = "account-age", "Account's age", "The age of the card or account called for extra care."
    CONTACT_DETAILS = "contact-details", "Contact details", "The contact details given were unusual."
    LOCATION = "location", "Location", "The place or address of the payment was unusual."
    MERCHANT_TYPE = "merchant-type", "Merchant type", "We take extra care with this kind of purchase."
    CHANNEL = "channel", "Channel", "We take extra care with payments made in this way."
    CARD_TYPE = "card-type", "Card type", "We take extra care with such payments on this kind of card."
    OTHER_DETAILS = "other-details", "Other details", "A combination of the payment's details was unusual."

    caption: str
    """Its name in the console."""
    sentence: str
    """What customer service can say. It gives away no threshold, and nothing of another customer."""

    def __new__(cls, text: str, caption: str, sentence: str) -> Self:
        code = str.__new__(cls, text)
        code._value_, code.caption, code.sentence = text, caption, sentence
        return code


CODES = tuple(ReasonCode)
"""In the order of the columns of `strongest`."""
_SPELLED = np.array([code.value for code in CODES], object)

_WORDS = {
    ReasonCode.VERIFICATION: r"cv[vcn]|avs|(is)?3 ?ds|3 ?d secure|three ?ds|eci|otp|pin|sca"
    r"|verif\w+|authenticat\w+",
    ReasonCode.LOCATION: r"country|city|region|province|zip ?(code)?|post(al)? ?code|lat|latitude|lon|lng"
    r"|longitude|geo\w*|location|dist|distance|foreign|abroad|international|domestic|cross border",
    ReasonCode.DEVICE: r"device\w*|browser|os|user ?agent|ip|proxy|vpn|isp|asn|screen|fingerprint",
    ReasonCode.CONTACT_DETAILS: r"e ?mail\w*|phone",
    ReasonCode.ACCOUNT_AGE: r"(account|acct|card) (age|opened|created|issued)|tenure|sign ?up|registered"
    r"|registration|(age of|since) (account|card)",
    ReasonCode.MERCHANT_TYPE: r"mcc|(merchant|merch) (category|type|group)|industry|product\w*|^category$",
    ReasonCode.CHANNEL: r"channel|entry mode|pos|online|e ?com(merce)?|contactless|chip|wallet|recurring|atm"
    r"|card (not )?present|cnp|moto|(payment|transaction|txn) (method|type)",
    ReasonCode.CARD_TYPE: r"card (type|brand|network|scheme|level|tier)|bin|iin|issuer|prepaid|funding",
    ReasonCode.CARD_ACTIVITY: r"velocity|attempts|(txn|tx|transaction|payment)s? (count|frequency)",
    ReasonCode.AMOUNT: r"amount|amt|price|spend|spending",
    ReasonCode.TIME: r"^(local |is )?(hour|weekday|weekend|night)$|(hour|time) of day|day of week",
}
"""What the words of a feature's name tell. The first that matches counts: `ip_country` is a location."""
_NAMES = [
    *((code, re.compile(rf"\b({words})\b")) for code, words in _WORDS.items()),
    (ReasonCode.LOCATION, re.compile(r"\baddr(ess)?\b")),  # last, for IP and email addresses are no places
]


def strongest(strengths: Floats) -> Texts:
    """For each row a list of its strongest codes, among those above 0: (rows, codes) -> (rows,)."""
    places = np.argsort(-strengths, axis=1, kind="stable")[:, :MOST_CODES]
    rows = zip(_SPELLED[places].tolist(), (strengths > 0).sum(1).tolist(), strict=True)
    return np.fromiter((codes[:count] for codes, count in rows), object, len(places))


def codes_of(contract: Contract) -> dict[str, ReasonCode]:
    """The code that each of a model's inputs counts towards, by its name."""
    named = {name: code_of_name(name) for name in (*contract.schema.names, *contract.derived)}
    return named | {one.name: code_of_statistic(one) for one in contract.profiled}


def code_of_name(name: str) -> ReasonCode:
    """
    >>> [code_of_name(name).value for name in ("billingZip", "cvv2_result", "V12")]
    ['location', 'verification', 'other-details']
    """
    words = re.sub(r"(?<=[a-z])\d+\b", "", words_of(name))
    return next((code for code, pattern in _NAMES if pattern.search(words)), ReasonCode.OTHER_DETAILS)


def code_of_statistic(statistic: Statistic) -> ReasonCode:
    """By its measure and its entity. The card together with other columns is still about the card."""
    of_card, of_merchant = CARD[0] in statistic.entity, statistic.entity == MERCHANT
    if statistic.source is Source.TRAVEL:
        return ReasonCode.TRAVEL
    if statistic.measure == "merchant_is_new":
        return ReasonCode.NEW_MERCHANT
    if statistic.source is Source.OUTCOMES and "daily_payments" not in statistic.measure:
        if of_merchant:
            return ReasonCode.MERCHANT_HISTORY
        return ReasonCode.CARD_HISTORY if of_card else ReasonCode.LINKED_HISTORY
    if statistic.measure == "amount_over_usual" or (of_card and "amount" in statistic.measure):
        return ReasonCode.AMOUNT
    if of_card:
        return ReasonCode.CARD_ACTIVITY
    if of_merchant:
        return ReasonCode.MERCHANT_ACTIVITY
    return ReasonCode.SHARED_DETAILS if statistic.source is Source.UNIQUES else ReasonCode.LINKED_ACTIVITY
