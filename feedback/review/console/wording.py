"""Reasons, features and times in an investigator's words."""

import calendar
import re

from ....clock import DAY, HOUR, MINUTE, SECOND
from ....models.explanation import Push
from ....models.metrics.formats import percent
from ....models.policy.reasons import Reason
from ..evidence.explanation import Findings

REASONS = {reason.value: reason.caption for reason in Reason if "review" in reason.routes}
WIDE_SPREAD = 0.25
"""Between the members' probabilities."""

_WINDOWS = {"1h": "hour", "1d": "day", "7d": "7 days", "30d": "30 days"}
_BY_WINDOW = {
    "card_count": "Card's payments",
    "card_mean_amount": "Card's mean amount",
    "merchant_daily_payments": "Merchant's payments a day",
    "merchant_fraud_share": "Merchant's share of fraud",
}
_FEATURES = {
    "card_id": "Card",
    "merchant_id": "Merchant",
    "timestamp": "Date",
    "hour_of_day": "Time of day (UTC)",
    "day_of_week": "Day of the week",
    "card_seconds_since_last": "Time since the card's last payment",
    "card_amount_over_usual": "Amount against the card's usual",
    "card_merchant_is_new": "Merchant is new to the card",
    "merchant_latest_fraud_share": "Merchant's latest share of fraud",
    "merchant_days_since_first_fraud": "Days since the merchant's first fraud",
} | {
    f"{name}_{key}": f"{words}, {span}"
    for name, words in _BY_WINDOW.items()
    for key, span in _WINDOWS.items()
}


def why(reason: str, probability: float, policy: str, currency: str | None, findings: Findings | None) -> str:
    """The reason for a decision, in sentences for an investigator."""
    score = f"The model puts the chance of fraud at {percent(probability)}"
    if reason == Reason.UNCERTAIN:
        return f"{score}. {_doubt(policy, findings)}"
    if reason == Reason.INCOMPLETE:
        lacking = listed(findings.missing) if findings and findings.missing else "much of its usual data"
        return f"The payment came without {lacking}. {score}, but had to guess at what is missing."
    if reason == Reason.UNFAMILIAR:
        return f"{_strangeness(currency, findings)} {score}, but has nothing like it to go by."
    if reason == Reason.DEGRADED:
        broken = listed(findings.degraded) if findings and findings.degraded else "some of its data"
        return f"The feed was broken, so {broken} could not be trusted. {score}, but had less to go by."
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


def feature(name: str) -> str:
    """
    >>> feature("card_count_1h"), feature("device_age"), feature("V12")
    ("Card's payments, hour", 'Device age', 'V12')
    """
    return _FEATURES.get(name) or name[:1].upper() + name[1:].replace("_", " ")


def value(name: str, number: float | str | None) -> str:
    """
    >>> value("hour_of_day", 3.5), value("day_of_week", 0), value("age", 1234.56), value("age", None)
    ('03:30', 'Monday', '1,235', 'none')
    """
    if number is None or isinstance(number, str):
        return "none" if number is None else number
    if name == "hour_of_day":
        return "{:02}:{:02}".format(*divmod(int(number * 60), 60))
    if name == "day_of_week":
        return calendar.day_name[int(number) % 7]
    if name == "card_seconds_since_last":
        return duration(number * SECOND)
    if name == "card_merchant_is_new":
        return "yes" if number else "no"
    if re.fullmatch(r"merchant_(latest_)?fraud_share.*", name):
        return percent(number)
    if 1000 <= abs(number) < 1e9:
        return f"{number:,.0f}"
    return f"{number:.4g}" if abs(number) >= 10 else f"{number:.2g}"


def usual(push: Push) -> str:
    """A feature's usual value, with its usual range where that means something."""
    ends = [value(push.feature, end) for end in push.usual_range or ()]
    middle = value(push.feature, push.usual)
    is_a_scale = len(set(ends)) == 2 and push.feature not in ("day_of_week", "card_merchant_is_new")
    return f"{middle} ({' to '.join(ends)})" if is_a_scale else middle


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
    span = f"from {percent(float(members.min()))} to {percent(float(members.max()))}"
    if members.max() - members.min() > WIDE_SPREAD:
        return f"{doubt} Its members disagree, {span}: it has seen little like this."
    return f"{doubt} Its members roughly agree, {span}: payments like this one go both ways."


def _strangeness(currency: str | None, findings: Findings | None) -> str:
    if findings and currency and findings.currency and currency != findings.currency:
        return f"The payment is in {currency}, and no rate converts it to {findings.currency}."
    if findings and findings.outlying:
        return f"The payment lies far outside the usual range in {listed(findings.outlying)}."
    return "The payment has values, a date or a currency unlike any that the model has seen."


def listed(names: list[str]) -> str:
    named = ", ".join(f"“{feature(name)}”" for name in names[:3])
    return f"{named} and {len(names) - 3} more" if len(names) > 3 else named
