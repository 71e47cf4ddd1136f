"""Reasons, features, profiles and times in an investigator's words."""

import calendar
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ....clock import DAY, HOUR, MINUTE, SECOND
from ....models.data.profiles import MEASURES, SHARED, Statistic
from ....models.explanation import Push
from ....models.metrics.formats import percent
from ....models.policy.reasons import Reason
from ....models.reason_codes import ReasonCode
from ....stream.currencies import from_minor_units
from ....stream.fallback import is_fallback
from ....stream.profiles.derivation import PROFILES
from ....stream.rules.definitions import FRAUD_CARDS
from ..evidence.explanation import Findings

REASONS = {reason.value: reason.caption for reason in Reason if "review" in reason.routes}
SENTENCES = {code.value: code.sentence for code in ReasonCode}
DONE = {"approve": "approved", "decline": "declined", "challenge": "challenged", "review": "sent to review"}
WIDE_RATIO, WIDE_SPREAD = 4, 0.25
"""Between the members' probabilities."""

_FEATURES = {
    "card_id": "Card",
    "merchant_id": "Merchant",
    "device_id": "Device",
    "ip": "IP address",
    "resembled_type": "Resembles the fraud type",
    "resembles": "Resembles the fraud",
    "timestamp": "Date",
    "hour_of_day": "Time of day (UTC)",
    "day_of_week": "Day of the week",
}
_PREPOSITIONS = {"card": "on", "device": "on", "merchant": "at", "IP address": "from"}
_UNITS = {"m": "minute", "h": "hour", "d": "day"}


def _plain(number: float) -> str:
    if 1000 <= abs(number) < 1e9:
        return f"{number:,.0f}"
    return f"{number:.4g}" if abs(number) >= 10 else f"{number:.2g}"


def _seconds(number: float) -> str:
    return duration(number * SECOND)


def _counted(number: float, unit: str) -> str:
    return f"{number:,.0f} {unit}{'s' * (round(number) != 1)}"


class Words(NamedTuple):
    """How the console names a measure and writes its values."""

    caption: str
    """`{here}` becomes "on this device", `{members}` "cards", and `{column}` the first one that it reads."""
    spell: Callable[[float], str] = _plain
    missing: str = "unknown"
    """For a count, "none" would pass for 0."""


_MONEY = "{:,.2f}".format
WORDS = {
    "count": Words("Earlier payments {here}"),
    "total_amount": Words("Total amount {here}", _MONEY),
    "mean_amount": Words("Mean amount {here}", _MONEY, "none"),
    "amount_spread": Words(
        "Spread of amounts {here}", lambda logs: f"a factor of {math.exp(logs):.1f}", "none"
    ),
    "amount_over_usual": Words("Amount against the usual {here}", lambda ratio: f"{_plain(ratio)}×", "none"),
    "seconds_since_last": Words("Time since the last payment {here}", _seconds, "none"),
    "seconds_since_first": Words("Time since the first payment {here}", _seconds, "none"),
    "merchant_is_new": Words("Merchant is new to the card", lambda is_new: "yes" if is_new else "no"),
    "uniques": Words("Different {members} {here}"),
    "km_from_last": Words("Distance from the last payment {here}, by {column}", "{:,.0f} km".format, "none"),
    "kmh_from_last": Words("Speed since the last payment {here}, by {column}", "{:,.0f} km/h".format, "none"),
    "frauds": Words("Frauds {here} (known, or declined as fraud)"),
    "known_frauds": Words("Labelled frauds {here}"),
    "fraud_risk": Words("Fraud risk {here} (from known and declined frauds)", percent),
    "daily_payments": Words("Payments a day {here}"),
    "fraud_share": Words("Share of fraud {here}", percent),
    "latest_fraud_share": Words("Latest share of fraud {here}", percent),
    "days_since_first_fraud": Words(
        "Time since the first recent fraud {here}", lambda days: _counted(days, "day") if days else "no fraud"
    ),
}
"""By the measures of `models/data/profiles.py`."""
WORDS |= {
    SHARED + name: words._replace(caption=f"{words.caption.partition(' (')[0]}, at all banks")
    for name, words in WORDS.items()
    if SHARED + name in MEASURES
}

UNKNOWN_PROFILES = (
    "Some profiles were unknown, such as the earlier frauds of its merchant or device, so the score rests on "
    "less than usual. If this goes on, have somebody check that labels arrive, and that the feedback service "
    "and Redis are running."
)
IN_THE_LEDGER = (
    "A payment reaches the ledger a few seconds after its decision, and stays for the feedback service's "
    "--retention."
)
WITHOUT_MODEL = "Dubio was overloaded, so the model did not score it."


def why(
    reason: str,
    probability: float,
    policy: str,
    currency: str | None,
    findings: Findings | None,
    degraded: Sequence[str] = (),
    is_challenge: bool = False,
) -> str:
    """The reason for a decision, in sentences for an investigator."""
    score = f"The model puts the chance of fraud at {percent(probability)}"
    if is_fallback(degraded):
        return f"This payment was decided by its amount alone. {WITHOUT_MODEL}"
    if is_challenge and reason == Reason.UNCERTAIN:
        told = f"{score}. At this amount, a challenge is likely to cost less than approving or declining."
    elif reason != Reason.DEGRADED:
        told = _reasoning(reason, score, policy, currency, findings)
    elif degraded and not broken(degraded):
        told = f"{score}, and decided alone."
    else:
        inputs = listed(broken(degraded)) or "some of its data"
        told = f"The feed was broken, so {inputs} could not be trusted. {score}, but had less to go by."
    return f"{told} {UNKNOWN_PROFILES}" if PROFILES in degraded else told


def ruled(
    name: str, is_list: bool, then: str, reason: str, probability: float | None, own: str | None
) -> str:
    """The reason for a decision that a rule or a list made. `own` is what the policy would have done."""
    who = f"the {'list' if is_list else 'rule'} “{name}”"
    told = f"This payment was {DONE[then]} by {who}."
    if name == FRAUD_CARDS.name:
        told = f"{told} The card had a fraud label, or somebody had blocked it."
    if reason == Reason.AUDIT:
        told = f"{told} It was then drawn at random, to check on that."
    if probability is None:
        return f"{told} {WITHOUT_MODEL}"
    alone = f", and would have {DONE[own]} it" if own and then != "review" else ""
    return f"{told} The model puts the chance of fraud at {percent(probability)}{alone}."


def broken(degraded: Sequence[str]) -> list[str]:
    """Of what decisions name as `degraded`, the inputs that the payment system sends."""
    return [name for name in degraded if name != PROFILES]


def _reasoning(reason: str, score: str, policy: str, currency: str | None, findings: Findings | None) -> str:
    if reason == Reason.UNCERTAIN:
        return f"{score}. {_doubt(policy, findings)}"
    if reason == Reason.INCOMPLETE:
        lacking = listed(findings.missing) if findings and findings.missing else "much of its usual data"
        return f"The payment came without {lacking}. {score}, but had to guess at what is missing."
    if reason == Reason.UNFAMILIAR:
        return f"{_strangeness(currency, findings)} {score}, but has nothing like it to go by."
    sentences: dict[str, str] = {
        Reason.CAPPED: f"{score} and would have declined, but the cap on declines was reached.",
        Reason.FUTURE_DATED: f"The payment is dated more than a day after it arrived. {score}.",
        Reason.RESEMBLES_FRAUD: f"{score} and would have approved, but this is like some recent frauds.",
        Reason.AUDIT: (
            f"{score}, and is sure enough to decide. The payment was drawn at random to check on that."
        ),
        Reason.CERTAIN: f"{score}, and was sure enough to decide alone.",
    }
    return sentences.get(reason, f'{score}. The scorer gives "{reason}" as its reason.')


def feature(name: str, statistic: Statistic | None = None) -> str:
    """A feature's caption. A profile's comes from its `statistic`.

    >>> feature("device_age"), feature("V12"), feature("", Statistic(("card1", "ip"), "count", "7d"))
    ('Device age', 'V12', 'Earlier payments with this card1 and IP address, 7 days')
    """
    if not statistic:
        return _FEATURES.get(name) or name[:1].upper() + name[1:].replace("_", " ")
    *others, last = map(_noun, statistic.entity)
    here = (
        f"with this {', '.join(others)} and {last}"
        if others
        else f"{_PREPOSITIONS.get(last, 'with')} this {last}"
    )
    column = statistic.of[0] if statistic.of else ""
    caption = WORDS[statistic.measure].caption.format(
        here=here, members=_plural(column), column=_noun(column)
    )
    if not MEASURES[statistic.measure].has_window:
        return caption
    window = _counted(int(statistic.window[:-1]), _UNITS[statistic.window[-1]])
    return f"{caption}, {window.removeprefix('1 ')}"


def value(name: str, number: float | str | None, statistic: Statistic | None = None) -> str:
    """
    >>> value("hour_of_day", 3.5), value("day_of_week", 0), value("age", 1234.56), value("age", None)
    ('03:30', 'Monday', '1,235', 'none')
    """
    if isinstance(number, str):
        return number
    if statistic:
        words = WORDS[statistic.measure]
        return words.missing if number is None else words.spell(number)
    if number is None:
        return "none"
    if name == "hour_of_day":
        return "{:02}:{:02}".format(*divmod(int(number * 60), 60))
    if name == "day_of_week":
        return calendar.day_name[int(number) % 7]
    return _MONEY(number) if name == "amount" else _plain(number)


def usual(push: Push, statistic: Statistic | None = None) -> str:
    """A feature's usual value, with its usual range where that means something.

    >>> usual(Push("age", 5, 30, (20, 60), 0)), usual(Push("age", 5, None, (20, 60), 0))
    ('30 (20 to 60)', 'mostly absent, else 20 to 60')
    """
    ends = [value(push.feature, end, statistic) for end in push.usual_range or ()]
    if ends and push.usual is None:
        return f"mostly absent, else {' to '.join(dict.fromkeys(ends))}"
    middle = value(push.feature, push.usual, statistic)
    kind = statistic.measure if statistic else push.feature
    is_a_scale = len(set(ends)) == 2 and kind not in ("day_of_week", "merchant_is_new")
    return f"{middle} ({' to '.join(ends)})" if is_a_scale else middle


def money(amount: float, currency: str | None = None) -> str:
    """With as many decimals as the currency has."""
    minor_unit = from_minor_units(np.ones(1), np.array([currency], object), "EUR")[0]
    return f"{amount:,.{round(-math.log10(minor_unit))}f}"


def paid(amount: float, currency: str | None) -> str:
    """
    >>> paid(1250.5, "USD"), paid(1250, "JPY"), paid(1.25, "KWD")
    ('1,250.50 USD', '1,250 JPY', '1.250 KWD')
    """
    return f"{money(amount, currency)} {currency or ''}".rstrip()


def duration(milliseconds: float) -> str:
    """
    >>> [duration(seconds * 1000) for seconds in (42, 125, 3600, 11_520, 200_000)]
    ['42 s', '2 min', '1 h', '3 h 12 min', '2.3 days']
    """
    if milliseconds >= 2 * DAY:
        return f"{milliseconds / DAY:,.1f} days"
    if milliseconds < MINUTE:
        return f"{max(milliseconds, 0) // SECOND:.0f} s"
    hours, rest = divmod(int(milliseconds), HOUR)
    return " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (rest // MINUTE, "min")) if count)


def _doubt(policy: str, findings: Findings | None) -> str:
    doubt = {
        "expected-loss": "At this amount, a mistake either way would cost too much.",
        "mutual-information": "Its votes differ too much for it to decide alone.",
    }.get(policy.partition(">")[0], "That is too unclear for it to decide alone.")
    if not findings or len(members := findings.votes.mean(1)) < 2:
        return doubt
    low, high = float(members.min()), float(members.max())
    span = f"from {percent(low)} to {percent(high)}"
    if _disagree(low, high):
        return f"{doubt} Its members disagree, {span}: it has seen little like this."
    return f"{doubt} Its members roughly agree, {span}: payments like this one go both ways."


def _disagree(low: float, high: float) -> bool:
    """
    >>> _disagree(0.107, 0.119), _disagree(0.01, 0.161), _disagree(0.3, 0.9)
    (False, True, True)
    """
    return high - low > WIDE_SPREAD or high > WIDE_RATIO * low


def _strangeness(currency: str | None, findings: Findings | None) -> str:
    if findings and currency and findings.currency and currency != findings.currency:
        return f"The payment is in {currency}, and no rate converts it to {findings.currency}."
    if findings and findings.outlying:
        return f"The payment lies far outside the usual range in {listed(findings.outlying)}."
    return "The payment has values, a date or a currency unlike any that the model has seen."


def listed(names: list[str]) -> str:
    named = ", ".join(f"“{feature(name)}”" for name in names[:3])
    return f"{named} and {len(names) - 3} more" if len(names) > 3 else named


def _noun(column: str) -> str:
    """
    >>> [_noun(column) for column in ("card_id", "DeviceID", "ip_addr", "billing_zip", "id")]
    ['card', 'device', 'IP address', 'billing zip', 'id']
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", column).lower()
    return re.sub(r"\bip( addr(ess)?)?$", "IP address", words.removesuffix(" id"))


def _plural(column: str) -> str:
    noun = _noun(column)
    if noun.endswith("address"):
        return f"{noun}es"
    is_regular = re.search(r"\b(card|merchant|device|account|customer|user|email|token|fingerprint)$", noun)
    return f"{noun}s" if is_regular else f"values of {noun}"
