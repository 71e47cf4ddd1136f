import numpy as np
import pyarrow as pa
import pytest

from dubio.errors import InputError
from dubio.models.data.roles import Roles
from dubio.offline.reading import parse_bound, parse_duration
from dubio.offline.spelling import Spelling

MARCH_14_NOON = 1773489600000


@pytest.mark.parametrize(
    "cell",
    [
        "2026-03-14 12:00:00",
        "2026-03-14T12:00:00.000999999Z",
        "2026-03-14T07:00:00-05:00",
        "2026-03-14 13:00:00 +0100",
        "2026-03-14 12:00:00 UTC",
        "2026/3/14 12:00",
        "14.03.2026 12:00",
        "14/03/2026 12:00:00",
        "3/14/2026 12:00 PM",
        "14-Mar-2026 12:00",
        '"March 14, 2026 12:00"',
        "1773489600",
        "1773489600000",
    ],
)
def test_spellings_of_a_time_agree(read, cell):
    assert read(f"timestamp,amount\n{cell},1\n").transactions.times.tolist() == [MARCH_14_NOON]


def test_time_without_an_offset_is_utc_even_beside_one_with(read):
    rows = read("timestamp,amount\n2026-03-14T14:00+02:00,1\n2026-03-14T12:00,1\n").transactions
    assert rows.times.tolist() == [MARCH_14_NOON] * 2


def test_stored_time_zone_does_not_move_a_time(read):
    stored = pa.array([MARCH_14_NOON * 10**6 + 999], pa.timestamp("ns", "Asia/Tokyo"))
    assert read({"timestamp": stored, "amount": [1]}).transactions.times.tolist() == [MARCH_14_NOON]


def test_one_day_above_twelve_settles_the_whole_column(read):
    rows = read("timestamp,amount\n02/01/1970,1\n13/01/1970,1\n").transactions
    assert rows.times.tolist() == [86_400_000, 12 * 86_400_000]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("03/04/2026", "day or the month first. Give the order of day, month and year with --date-order"),
        ("03/04/26", "--date-order"),
        ("2026-02-30", "not a date"),
        ("2026-03-14 12:00 EST", "not a date"),
        ("12:00:00", "not a date"),
        ("20260314", "--date-order ymd"),
        ("46095.5", "looks like a date"),
        ("1969-12-31", "1970 to 9999"),
        ("-5", "1970 to 9999"),
        ("1773489600000000000000", "1970 to 9999"),
    ],
)
def test_doubtful_time_is_refused(refusal, cell, cause):
    message = refusal(f"timestamp,amount\n{cell},1\n")
    assert message.startswith(f'march.csv, line 2, column "timestamp": "{cell}"')
    assert cause in message


@pytest.mark.parametrize(("order", "day"), [("dmy", 1), ("mdy", 31)])
def test_stated_order_settles_day_and_month(read, order, day):
    rows = read("timestamp,amount\n02/01/1970,1\n", spelling={"date_order": order}).transactions
    assert rows.times.tolist() == [day * 86_400_000]


def test_one_odd_cell_does_not_turn_packed_dates_into_seconds(refusal):
    content = "timestamp,amount\n20260304,1\n20260305,1\n20261345,1\n"
    assert "--date-order" in refusal(content)
    assert '"20261345" is not a date' in refusal(content, spelling={"date_order": "ymd"})
    assert "--date-order" in refusal("timestamp,amount\n04032026,1\n05032026,1\n06032026,1\n")


def test_dates_in_the_stated_order_are_no_features(read):
    history = read("timestamp,amount,a,b\n04.03.26,1,05.03.26,05032026\n", spelling={"date_order": "dmy"})
    assert history.roles.ignore == ("a", "b")


def test_label_time_that_stands_for_never_needs_no_zone(read):
    content = "timestamp,amount,label_time\n2026-03-14,1,9999-12-31 23:59:59\n"
    assert read(content, spelling={"time_zone": "America/New_York"}).label_times == [253402300799000]


def test_date_against_the_stated_order_is_refused(refusal):
    assert "not a date" in refusal("timestamp,amount\n14/03/2026,1\n", spelling={"date_order": "mdy"})


def test_stated_zone_moves_only_the_times_that_have_none(read):
    berlin, hour = {"time_zone": "Europe/Berlin"}, 3_600_000
    for zone, expected in ((None, MARCH_14_NOON - hour), ("UTC", MARCH_14_NOON)):
        stored = {"timestamp": pa.array([MARCH_14_NOON], pa.timestamp("ms", zone)), "amount": [1]}
        assert read(stored, spelling=berlin).transactions.times.tolist() == [expected]
    assert read("time,amount\n1773489600,1\n", spelling=berlin).transactions.times.tolist() == [MARCH_14_NOON]
    assert parse_bound("2026-03-14 13:00", Roles(), Spelling(**berlin)) == MARCH_14_NOON


def test_hour_that_the_clocks_repeat_is_warned_of_and_one_that_they_skip_is_refused(read, refusal, caplog):
    berlin = {"time_zone": "Europe/Berlin"}
    rows = read("timestamp,amount,label_time\n2026-10-25 02:30,1,\n", spelling=berlin).transactions
    assert rows.times.astype("datetime64[ms]") == np.datetime64("2026-10-25T00:30")
    assert 'line 2, column "timestamp": this time came twice' in caplog.text
    assert "clocks skipped it" in refusal("timestamp,amount\n2026-03-29 02:30,1\n", spelling=berlin)


def test_number_among_dates_is_refused(refusal):
    assert '"46095" is not a date' in refusal("timestamp,amount\n2026-03-14,1\n46095,1\n")


def test_label_times_share_the_unit_and_may_be_empty(read):
    history = read("step,amount,label_time\n1,1,3\n2,1,\n", time_unit=3600)
    assert history.transactions.times.tolist() == [3_600_000, 7_200_000]
    np.testing.assert_array_equal(history.label_times, [10_800_000, np.nan])


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        ("2026-03-14T13:00+01:00", None, MARCH_14_NOON),
        ("1970-01-02", 3600, 86_400_000),
        ("86400", None, 86_400_000),
        ("1.5", 3600, 5_400_000),
    ],
)
def test_bound_is_a_date_or_a_number_in_the_columns_units(text, unit, expected):
    assert parse_bound(text, Roles(time_unit=unit)) == expected


@pytest.mark.parametrize("text", ["", "soon", "nan", "-1", "03/04/2026"])
def test_unreadable_bound_is_refused(text):
    with pytest.raises(InputError, match="Give a date"):
        parse_bound(text, Roles())


def test_durations_are_milliseconds():
    assert [parse_duration(text) for text in ("7d", "36h", "90m", "0")] == [604800000, 129600000, 5400000, 0]


@pytest.mark.parametrize("text", ["", "7", "-1d", "1M", "a week"])
def test_unreadable_duration_is_refused(text):
    with pytest.raises(InputError, match="as in 7d"):
        parse_duration(text)
