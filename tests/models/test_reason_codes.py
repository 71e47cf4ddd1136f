import re
from pathlib import Path

import pytest

from dubio.models.data.profiles import CARD, MERCHANT, Statistic
from dubio.models.reason_codes import ReasonCode, code_of_name, code_of_statistic

RELEASED = """blocked-card listed rule system-fault missing-details unfamiliar-details similar-to-fraud
spot-check precaution amount time card-activity new-merchant travel card-history merchant-history
linked-history merchant-activity linked-activity shared-details verification device account-age
contact-details location merchant-type channel card-type other-details"""


def test_the_codes_are_stable():
    assert list(ReasonCode) == RELEASED.split()


def test_the_reference_has_every_code_with_its_sentence():
    page = (Path(__file__).parents[2] / "docs/reference/reason-codes.md").read_text()
    documented = re.findall(r"^\|`([a-z-]+)`\|[^|]+\|([^|]+)\|$", page, re.MULTILINE)
    assert documented == [(code.value, code.sentence) for code in ReasonCode]


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("location", "distance_from_home ip_country billingZip addr1 merch_lat"),
        ("device", "DeviceInfo ip_address device_age userAgent"),
        ("verification", "cvv2_result AVS is3ds threeDS email_verified"),
        ("contact-details", "R_emaildomain email_address"),
        ("account-age", "card_age days_since_signup"),
        ("merchant-type", "MCC merchant_category category"),
        ("channel", "channel pos_entry_mode cardPresent"),
        ("amount", "amount TransactionAmt"),
        ("time", "hour_of_day day_of_week is_weekend"),
        ("other-details", "V12 shipping_speed purpose customer_age latency"),
    ],
)
def test_a_feature_counts_towards_what_its_words_tell(code, names):
    assert {name: code_of_name(name) for name in names.split()} == dict.fromkeys(names.split(), code)


@pytest.mark.parametrize(
    ("code", "statistic"),
    [
        ("card-activity", Statistic(CARD, "count", "1h")),
        ("card-activity", Statistic(CARD, "uniques", "1h", MERCHANT)),
        ("amount", Statistic(CARD, "mean_amount")),
        ("new-merchant", Statistic(CARD, "merchant_is_new")),
        ("travel", Statistic(CARD, "kmh_from_last", of=("lat", "lon"))),
        ("card-history", Statistic((*CARD, "mcc"), "frauds")),
        ("merchant-history", Statistic(MERCHANT, "fraud_share")),
        ("merchant-activity", Statistic(MERCHANT, "daily_payments")),
        ("linked-history", Statistic(("ip",), "fraud_risk")),
        ("linked-activity", Statistic(("ip",), "total_amount")),
        ("shared-details", Statistic(("device_id",), "uniques", "1d", CARD)),
    ],
)
def test_a_profile_counts_towards_its_measure_and_entity(code, statistic):
    assert code_of_statistic(statistic) == code
