"""Dates as UTC epoch seconds. A time without a zone is taken as UTC."""

import math
from datetime import date, timedelta

import polars as pl

from recoeval.io.tables.cells import (
    CellError,
    as_labels,
    as_numbers,
    blank_where,
    choose,
    is_nested,
    refuse,
)

_FIX = "write dates as 2024-01-31, with a time if wanted, or as epoch seconds"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR_FIRST = r"^(?P<year>\d{4})(?:[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?))?)?"
_COMPACT = r"^(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)"
_SPELLED_OUT = (
    _WEEKDAY + r"(?:(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[ -])?(?P<month>[a-z]{3})[a-z]*\.?,?[ -]"
    r"(?P<year>\d{4})",
    _WEEKDAY + r"(?P<month>[a-z]{3})[a-z]*\.? (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?P<year>\d{4})",
    r"^(?P<month>\d\d?) (?P<day>\d\d?), (?P<year>\d{4})",
)
# C's ctime and Unix's date put the year after the clock: Tue Oct 17 09:40:11 -0700 2017.
_CLOCK_BEFORE_YEAR = r"^(.*[a-z] \d\d?) (\d\d?:\d\d.*) (\d{4})$"
_YEAR_LAST = r"^(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4})"
# Epoch seconds reach 1e11 in the year 5138, and milliseconds reached it in 1973.
_EPOCH_UNITS = ((1e17, 1e9), (1e14, 1e6), (1e11, 1e3))
# Spreadsheets count days from 1899-12-30. These are the years 1927 to 2119, and 1980 to 2049; the
# narrow span is for times, which may also be a counter.
_SPREADSHEET_DAYS = (10_000, 80_000)
_RECENT_DAYS = (29_221, 54_789)
_DAY_OF_1970 = 25_569
_DAY, _LEAST_EPOCH, _FARTHEST = 86_400, 10**8, 3 * 10**10


def as_seconds(column: pl.Series, decimal_comma: bool = False) -> pl.Series:
    """Convert to epoch seconds, with null for a missing value. Small numbers stay as they are."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us") / 1e6
    numbers = _numbers(column, decimal_comma)
    if numbers is None:
        return _from_text(as_labels(column), years_only=False)
    known = numbers.drop_nulls()
    if len(known) and known.is_between(1e8, _EPOCH_UNITS[-1][0], closed="none").all():
        return numbers
    if len(known) and known.is_between(*_RECENT_DAYS).all():
        return _from_day_numbers(numbers)
    if len(known) and (known == known.round()).all():
        is_year, is_day = known.is_between(1800, 2200), known.is_between(18000101, 22001231)
        if is_year.all() or is_day.all():
            try:
                return _from_text(numbers.cast(pl.Int64).cast(pl.String), years_only=False)
            except CellError:
                return numbers
    seconds = numbers
    for least, per_second in reversed(_EPOCH_UNITS):
        if (is_finer := numbers.abs() >= least).any():
            seconds = choose(is_finer, numbers / per_second, seconds)
    return seconds


def may_lie_within(
    column: pl.Expr, kind: pl.DataType, since: float | None, until: float | None
) -> pl.Expr:
    """False only for a time that `as_seconds` would surely put outside the window.

    Typed columns are compared as they are stored, so that Parquet's statistics can answer.
    """
    first = math.floor(max(-_FARTHEST, -math.inf if since is None else since - 1))
    last = math.ceil(min(_FARTHEST, math.inf if until is None else until + 1))

    def day(seconds: int) -> date:
        return date(1970, 1, 1) + timedelta(seconds=seconds)

    if kind == pl.String:
        # A zone moves a time by less than a day.
        start, stop = (pl.lit(day(end).isoformat()) for end in (first - _DAY, last + 2 * _DAY))
        is_iso, number = column.str.contains(r"^\d{4}-\d\d-\d\d"), column.cast(int, strict=False)
        as_number = may_lie_within(number, pl.Int64(), since, until)
        return pl.when(is_iso).then(column.is_between(start, stop)).otherwise(as_number)
    if kind == pl.Date:
        return column.is_null() | column.is_between(day(first), day(last))
    if isinstance(kind, pl.Datetime):
        per_second = {"ms": 10**3, "us": 10**6, "ns": 10**9}[kind.time_unit]
        ends = (max(-(2**63) + 1, min(2**63 - 1, end * per_second)) for end in (first, last))
        start, stop = (pl.lit(end, pl.Int64).cast(kind) for end in ends)
        return column.is_null() | column.is_between(start, stop)
    if not kind.is_numeric():
        return pl.repeat(True, column.len())
    # What a small number means depends on the whole column.
    inside = column.is_null() | (column < _LEAST_EPOCH)
    ceiling = 2**63 - 1
    for least, unit in (*_EPOCH_UNITS, (0, 1)):
        low, high = max(int(least), first * int(unit)), min(ceiling, last * int(unit))
        inside |= column.is_between(low, high) if low <= high else False
        ceiling = int(least)
    return inside | column.is_nan() if kind.is_float() else inside


def _from_day_numbers(days: pl.Series) -> pl.Series:
    return ((days - _DAY_OF_1970) * 86_400).round()


def count_day_numbers(column: pl.Series, seconds_or_years: pl.Series, decimal_comma: bool) -> int:
    """How many cells were read as a spreadsheet's day numbers, given what they were read as."""
    if column.dtype.is_temporal():
        return 0
    if column.dtype == pl.String and decimal_comma:
        column = column.str.replace(",", ".", literal=True)
    numbers = column.cast(pl.Float64, strict=False) if not is_nested(column) else seconds_or_years
    return int((numbers.is_between(*_SPREADSHEET_DAYS) & (numbers != seconds_or_years)).sum())


def as_years(column: pl.Series, decimal_comma: bool = False, dated: bool = False) -> pl.Series:
    """The year of each date, for which day and month need not be told apart. Year 0 is missing.

    A few day numbers among years could be typing errors, unless the column is known to be `dated`.
    """
    numbers = _numbers(column, decimal_comma)
    if numbers is None:
        is_native = column.dtype in (pl.Date, pl.Datetime)
        return _year_of(as_seconds(column) if is_native else _from_text(as_labels(column), True))
    numbers = blank_where(numbers == 0, numbers)
    is_day = numbers.is_between(*_SPREADSHEET_DAYS)
    if dated or is_day.sum() * 2 > numbers.count():
        numbers = choose(is_day, _year_of(_from_day_numbers(numbers)), numbers)
    is_year = numbers.abs() < _SPREADSHEET_DAYS[0]
    refuse(
        numbers.is_between(_SPREADSHEET_DAYS[0], 1e7) | (is_year & (numbers != numbers.round())),
        column,
        "is not a year; it may be a spreadsheet's day number",
        _FIX,
    )
    return choose(is_year, numbers, _year_of(as_seconds(blank_where(is_year, numbers))))


def _year_of(seconds: pl.Series) -> pl.Series:
    moments = (seconds * 1e3).cast(pl.Int64, strict=False).cast(pl.Datetime("ms"))
    return moments.dt.year().cast(pl.Float64)


def _numbers(column: pl.Series, decimal_comma: bool) -> pl.Series | None:
    if column.dtype.is_temporal():
        return None
    try:
        as_numbers(column.head(100), decimal_comma)
        numbers = as_numbers(column, decimal_comma).fill_nan(None)
    except CellError:
        return None
    refuse(numbers.is_infinite(), numbers, "is not a date", _FIX)
    return numbers


def _from_text(original: pl.Series, years_only: bool) -> pl.Series:
    if (seconds := _from_plain_iso(original)) is not None:
        return seconds
    text = original.str.to_lowercase().str.replace_all(r"\s+", " ")
    text = blank_where(text.str.contains(r"^(0000(-00-00.*)?|0|none)$"), text)
    text = text.str.replace(_CLOCK_BEFORE_YEAR, "$1 $3 $2")
    seconds = pl.Series(dtype=pl.Float64).extend_constant(None, len(text))
    for pattern in (_YEAR_FIRST, _COMPACT, *_SPELLED_OUT, _YEAR_LAST):
        if seconds.null_count() == text.null_count():
            break
        parts = text.str.extract_groups(pattern + _CLOCK).struct.unnest()
        if pattern == _YEAR_LAST:
            parts = _day_and_month_settled(parts, original, years_only)
        seconds = seconds.fill_null(_from_parts(parts))
    epochs = blank_where(~text.str.contains(r"^\d{9,19}(\.\d+)?$"), text).cast(pl.Float64)
    seconds = seconds.fill_null(as_seconds(epochs))
    # A spreadsheet that converts only some dates such as 01/02/2024 has swapped day and month.
    if seconds.null_count() > text.null_count() and (
        years_only or not text.str.contains(_YEAR_LAST).any()
    ):
        days = text.cast(pl.Float64, strict=False)
        is_day = days.is_between(*(_SPREADSHEET_DAYS if years_only else _RECENT_DAYS))
        seconds = seconds.fill_null(_from_day_numbers(blank_where(~is_day, days)))
    refuse(seconds.is_null() & text.is_not_null(), original, "is not a date", _FIX)
    return seconds


def _from_plain_iso(text: pl.Series) -> pl.Series | None:
    """The quick way, for a long log in one of the commonest forms."""
    for form in ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ", "%F"):
        if text.head(1).str.to_datetime(form, time_unit="us", strict=False).null_count() == 0:
            moments = text.str.to_datetime(form, time_unit="us", strict=False)
            if moments.null_count() == text.null_count() and text.str.contains(r"^\d{4}-").all():
                return moments.dt.epoch("us") / 1e6
    return None


def _day_and_month_settled(parts: pl.DataFrame, text: pl.Series, years_only: bool) -> pl.DataFrame:
    """Decide whether the day or the month is first. One value above 12 settles the whole column."""
    first, second = (parts[name].cast(pl.Int32, strict=False) for name in ("day", "month"))
    if years_only:
        swap = second > 12
        return parts.with_columns(
            day=choose(swap, second, first), month=choose(swap, first, second)
        )
    if (first > 12).any():
        refuse(second > 12, text, "has the month first, but other rows have the day first", _FIX)
        return parts
    if not (second > 12).any():
        refuse(first != second, text, "could have the day or the month first", _FIX)
    return parts.with_columns(day=second, month=first)


def _from_parts(parts: pl.DataFrame) -> pl.Series:
    def whole(name: str, absent: int) -> pl.Expr:
        return pl.col(name).fill_null(str(absent)).cast(pl.Int64, strict=False)

    months = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
    parts = parts.with_columns(pl.col("month").cast(pl.String).replace(months))
    date = pl.format("{}-{}-{}", "year", whole("month", 1), whole("day", 1))
    days = date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("d").cast(pl.Int64)
    hour, minute = whole("hour", 0), whole("minute", 0)
    second = pl.col("second").fill_null("0").str.replace(",", ".").cast(pl.Float64, strict=False)
    valid = (hour <= 24) & (minute < 60) & (second < 61)
    afternoon = (pl.col("half") == "pm").cast(pl.Int64)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * afternoon)
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone = sign * (whole("zone_hour", 0) * 60 + whole("zone_minute", 0))
    micros = (days * 1440 + hour * 60 + minute - zone) * 60_000_000
    micros += (second * 1e6).round().cast(pl.Int64)
    return parts.select(pl.when(valid).then(micros)).to_series() / 1e6
