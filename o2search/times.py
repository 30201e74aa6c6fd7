"""GPS and UTC times, as people type and read them."""

import contextlib
import functools
import math
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import erfa

from o2search.errors import O2SearchError

Time = str | float | datetime

_GPS_EPOCH = datetime(1980, 1, 6, tzinfo=UTC)
_TAI_MINUS_GPS = 19
# From 1999 to 2043. A number outside is far more likely a year, a packed date or milliseconds.
_PLAUSIBLE_GPS = (6e8, 2e9)

_DATE_AND_CLOCK = re.compile(
    r"""
    (?P<date>.+?)
    (?: (?:T|[\s,_+]+) (?:AT\s+)?
        (?P<hour>\d\d?) : (?P<minute>\d\d) (?: : (?P<second>\d\d (?:[.,]\d+)?) )?
        \s* (?P<half_day>[AP]M)?
        \s* (?:Z|UTC?|GMT)?
        \s* (?: (?P<sign>[+-]) (?P<zone_hours>[01]?\d) (?: :? (?P<zone_minutes>[0-5]\d) )? )?
      | \s* (?:Z|UTC?|GMT)
    )?
    """,
    re.VERBOSE,
)
_DATE_FORMATS = (
    "%Y %m %d",
    "%d %m %Y",
    "%m %d %Y",
    *(order.format(month) for month in ("%b", "%B") for order in ("%d {} %Y", "{} %d %Y", "%Y {} %d")),
)
_HOW_TO_WRITE = "write GPS seconds (1186741861.5) or UTC (2017-08-14 10:30:43.5)"


def parse_time(value: Time) -> float:
    """GPS seconds, from a GPS number or a date. A date with no time zone is UTC."""
    text = value.isoformat() if isinstance(value, datetime) else str(value).strip()
    try:
        number = float(text)
    except ValueError:
        return _parse_date_and_clock(text)
    if number != 0 and not _PLAUSIBLE_GPS[0] <= number < _PLAUSIBLE_GPS[1]:
        raise O2SearchError(f"{text!r} is not a GPS time between the years 1999 and 2043; {_HOW_TO_WRITE}")
    return number


def parse_span(start: Time | None, end: Time | None) -> tuple[float, float]:
    """The half-open GPS span between two times; a missing end is infinite."""
    first = -math.inf if start is None else parse_time(start)
    last = math.inf if end is None else parse_time(end)
    if first >= last:
        raise O2SearchError(f"the end ({end}) must come after the start ({start})")
    return first, last


def format_utc(gps: float, decimals: int = 2) -> str:
    """A GPS time as UTC, such as ``2017-08-17 12:41:04.43``. A leap second reads ``23:59:60``."""
    whole, fraction = divmod(round(Fraction(float(gps)) * 10**decimals), 10**decimals)
    leap_seconds = [_whole_gps(midnight) - 1 for midnight in _midnights_after_leap_seconds()]
    utc = _GPS_EPOCH + timedelta(seconds=whole - sum(leap <= whole for leap in leap_seconds))
    text = f"{utc:%Y-%m-%d %H:%M}:{utc.second + (whole in leap_seconds):02d}"
    return f"{text}.{fraction:0{decimals}d}" if decimals else text


@functools.cache
def _midnights_after_leap_seconds() -> list[datetime]:
    return [
        datetime(year, month, 1, tzinfo=UTC)
        for year, month, tai_minus_utc in erfa.leap_seconds.get()
        if tai_minus_utc > _TAI_MINUS_GPS
    ]


def _whole_gps(utc: datetime) -> int:
    leap_count = sum(midnight <= utc for midnight in _midnights_after_leap_seconds())
    return int((utc - _GPS_EPOCH).total_seconds()) + leap_count


def _parse_date_and_clock(text: str) -> float:
    punctuated = re.sub(r"^(\d{4})(\d\d)(\d\d)T(\d\d):?(\d\d):?(\d\d)", r"\1-\2-\3T\4:\5:\6", text.upper())
    parts = _DATE_AND_CLOCK.fullmatch(punctuated)
    days = _readings_of_date(parts["date"]) if parts else []
    if not parts or not days:
        raise O2SearchError(f"{text!r} is not a time; {_HOW_TO_WRITE}")
    if len(days) > 1:
        raise O2SearchError(f"{text!r} is ambiguous; write {days[0]:%Y-%m-%d} or {days[1]:%Y-%m-%d}")
    if not _GPS_EPOCH.year <= days[0].year < 2100:
        raise O2SearchError(f"{text!r} is outside the years 1980 to 2099")

    hour, minute = int(parts["hour"] or 0), int(parts["minute"] or 0)
    if hour > (12 if parts["half_day"] else 23) or minute > 59:
        raise O2SearchError(f"{text!r} is not a time: its hour or minute is out of range")
    if parts["half_day"]:
        hour = hour % 12 + 12 * (parts["half_day"] == "PM")
    zone = timedelta(hours=int(parts["zone_hours"] or 0), minutes=int(parts["zone_minutes"] or 0))
    utc_minute = days[0] + timedelta(hours=hour, minutes=minute) + (zone if parts["sign"] == "-" else -zone)

    second = Fraction((parts["second"] or "0").replace(",", "."))
    minute_length = _whole_gps(utc_minute + timedelta(minutes=1)) - _whole_gps(utc_minute)
    if second >= minute_length:
        raise O2SearchError(f"{text!r} is not a time: that minute has only {minute_length} seconds")
    return float(_whole_gps(utc_minute) + second)


def _readings_of_date(text: str) -> list[datetime]:
    """Every day that the text could mean. No missing part is guessed."""
    text = re.sub(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|(?<=\d)(ST|ND|RD|TH)\b", "", text)
    words = " ".join(re.split(r"[-/.,\s]+", text)).strip().replace("SEPT ", "SEP ")
    days = set()
    for date_format in _DATE_FORMATS:
        with contextlib.suppress(ValueError):
            days.add(datetime.strptime(words, date_format).replace(tzinfo=UTC))
    return sorted(days)
