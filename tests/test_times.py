import contextlib
import math
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from o2search.errors import O2SearchError
from o2search.times import format_utc, parse_span, parse_time

GW170814 = 1186741861  # 2017-08-14 10:30:43 UTC
MIDNIGHT = GW170814 - (10 * 3600 + 30 * 60 + 43)
LEAP_SECOND = 1167264017


@pytest.mark.parametrize(
    "value",
    [
        GW170814,
        np.float64(GW170814),
        " 1186741861 ",
        "1.186741861e9",
        "2017-08-14T10:30:43",
        "2017-08-14t10:30:43z",
        "2017-08-14 10:30:43.000 UTC",
        "2017-08-14_10:30:43GMT",
        "2017-08-14T12:30:43+02:00",
        "2017-08-14 05:30:43 -0500",
        "2017-08-14 16:00:43 UTC+5:30",
        "2017/08/14 10:30:43",
        "14/08/2017 10:30:43",
        "8/14/2017 10:30:43 am",
        "20170814T103043Z",
        "14 August 2017 10:30:43",
        "14-Aug-2017 10:30:43",
        "Aug 14 2017 10:30:43",
        "Monday, August 14th, 2017 at 10:30:43 UTC",
        datetime(2017, 8, 14, 10, 30, 43),  # noqa: DTZ001
        datetime(2017, 8, 14, 11, 30, 43, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_spellings_of_one_time(value):
    assert parse_time(value) == GW170814


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2017-08-14", 0),
        ("2017/8/14", 0),
        ("14 Aug 2017 UTC", 0),
        ("2017-08-14 12:05 AM", 300),
        ("2017-08-14 1:00pm", 13 * 3600),
    ],
)
def test_the_clock_may_be_short_or_absent(text, seconds):
    assert parse_time(text) == MIDNIGHT + seconds


@pytest.mark.parametrize(
    "value",
    [
        *("20170814", 20170814, "2017", "170814", "201708141030", "1186741861000", "-5"),
        *("nan", "inf", math.nan, -math.inf, "", "GW170814", "yesterday", "10:30:43", "Aug 2017", "Aug 14"),
        *("17-08-14", "2017-02-30", "2017-08-14 25:00", "2017-08-14 10:61", "2017-08-14 13:00 PM"),
        *("2017-08-14 10:30 EST", "2017-08-14 23:59:60", "2016-12-31 23:59:61", "1917-08-14", "9999-12-31"),
    ],
)
def test_doubtful_times_are_refused_by_name(value):
    with pytest.raises(O2SearchError) as refusal:
        parse_time(value)
    assert repr(str(value)) in str(refusal.value)


def test_an_ambiguous_date_is_refused_with_both_readings():
    with pytest.raises(O2SearchError, match=r"ambiguous.*2017-01-02 or 2017-02-01"):
        parse_time("01/02/2017")


def test_fractions_are_exact():
    assert parse_time("1187008882.4453125") == parse_time("2017-08-17 12:41:04.4453125") == 1187008882.4453125
    assert format_utc(1187008882.4453125, 7) == "2017-08-17 12:41:04.4453125"


@pytest.mark.parametrize(
    ("gps", "text"),
    [
        (LEAP_SECOND - 0.5, "2016-12-31 23:59:59.50"),
        (LEAP_SECOND, "2016-12-31 23:59:60.00"),
        (LEAP_SECOND + 0.75, "2016-12-31 23:59:60.75"),
        (LEAP_SECOND + 1, "2017-01-01 00:00:00.00"),
    ],
)
def test_the_leap_second_is_shown_and_read(gps, text):
    assert format_utc(gps) == text
    assert parse_time(text) == gps


def test_the_leap_second_in_another_zone():
    assert parse_time("2017-01-01T00:59:60+01:00") == LEAP_SECOND


def test_rounding_carries():
    assert format_utc(LEAP_SECOND - 0.001) == "2016-12-31 23:59:60.00"
    assert format_utc(MIDNIGHT - 0.4, decimals=0) == "2017-08-14 00:00:00"


def test_spans():
    assert parse_span(None, None) == (-math.inf, math.inf)
    assert parse_span("2017-08-14", None) == (MIDNIGHT, math.inf)
    assert parse_span("0", "2017-08-14") == (0, MIDNIGHT)
    for end in (MIDNIGHT, MIDNIGHT - 1):
        with pytest.raises(O2SearchError, match="must come after"):
            parse_span("2017-08-14", end)


def test_agrees_with_gwpy():
    from astropy.utils import iers
    from gwpy.time import from_gps, to_gps

    times = [*np.random.default_rng(0).integers(6e8, 1.4e9, 40).tolist(), LEAP_SECOND - 1, LEAP_SECOND + 1]
    with iers.conf.set_temp("auto_download", False):
        for gps in times:
            assert format_utc(gps, 0) == f"{from_gps(gps):%Y-%m-%d %H:%M:%S}"
            assert parse_time(format_utc(gps + 0.25)) == float(to_gps(format_utc(gps + 0.25)))


@given(st.floats(6e8, 2e9) | st.floats(LEAP_SECOND - 2, LEAP_SECOND + 2))
def test_formatting_round_trips(gps):
    assert parse_time(format_utc(gps, 9)) == gps


@given(st.integers(10**9, 2 * 10**9), st.integers(-12 * 4, 14 * 4))
def test_the_zone_does_not_change_the_time(unix_time, quarter_hours):
    zone = timezone(timedelta(minutes=15 * quarter_hours))
    local = datetime.fromtimestamp(unix_time, zone)
    assert format_utc(parse_time(local.isoformat()), 0) == f"{local.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


@settings(suppress_health_check=[HealthCheck.too_slow])
@given(st.text() | st.from_regex(r"\d{1,4}[-/]\d\d[-/]\d{1,4}[T ]\d\d:\d\d:\d\d[+-]\d{1,4}", fullmatch=True))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(O2SearchError):
        assert math.isfinite(parse_time(text))
