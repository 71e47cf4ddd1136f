import pytest

from dubio.feedback.review.console import wording
from dubio.models.data.profiles import CARD, MEASURES, MERCHANT, Statistic

DEVICE, PLACE = ("device_id",), ("merch_lat", "merch_long")


@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_has_words(measure):
    statistic = Statistic(CARD, measure, of=PLACE[: MEASURES[measure].columns])
    caption = wording.feature(statistic.name, statistic)
    assert "card" in caption
    assert "_" not in caption
    assert all(wording.value(statistic.name, number, statistic) for number in (None, 0.0, 0.5, 3.0))


@pytest.mark.parametrize(
    ("statistic", "number", "told"),
    [
        (Statistic(DEVICE, "uniques", "1h", CARD), 12, "Different cards on this device, hour: 12"),
        (Statistic(CARD, "uniques", "7d", ("ip",)), 3, "Different IP addresses on this card, 7 days: 3"),
        (Statistic(CARD, "uniques", "1d", ("addr1",)), 2, "Different values of addr1 on this card, day: 2"),
        (
            Statistic(("ip",), "count", "15m"),
            1200,
            "Earlier payments from this IP address, 15 minutes: 1,200",
        ),
        (
            Statistic(("bin", "zip"), "total_amount", "1d"),
            7.5,
            "Total amount with this bin and zip, day: 7.50",
        ),
        (Statistic(DEVICE, "seconds_since_last"), 125, "Time since the last payment on this device: 2 min"),
        (Statistic(MERCHANT, "fraud_share", "7d"), 0.25, "Share of fraud at this merchant, 7 days: 25.0%"),
        (
            Statistic(CARD, "frauds"),
            None,
            "Frauds on this card (known, or declined as fraud), 30 days: unknown",
        ),
        (
            Statistic(CARD, "km_from_last", of=PLACE),
            1234.5678,
            "Distance from the last payment on this card, by merch lat: 1,235 km",
        ),
    ],
)
def test_a_profile_is_told_from_its_declaration(statistic, number, told):
    assert f"{wording.feature('', statistic)}: {wording.value('', number, statistic)}" == told


@pytest.mark.parametrize(
    ("reason", "degraded", "blames_the_feed", "blames_profiles"),
    [
        ("degraded", ["profiles"], False, True),
        ("uncertain", ["profiles"], False, True),
        ("degraded", ["amount", "profiles"], True, True),
        ("degraded", ["amount"], True, False),
        ("degraded", ["model", "profiles"], False, False),
        ("degraded", [], True, False),
    ],
)
def test_unknown_profiles_are_no_broken_feed(reason, degraded, blames_the_feed, blames_profiles):
    why = wording.why(reason, 0.4, "", None, None, degraded)
    assert ("feed was broken" in why, "check that labels arrive" in why) == (blames_the_feed, blames_profiles)
    assert "“Profiles”" not in why
