"""A column of times, in any spelling, to microseconds since 1970."""

import calendar
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from streamer.evaluation.tables.cells import distinct, first, quote, trim
from streamer.evaluation.tables.options import TableOptions
from streamer.records import Array, InputError
from streamer.settings import DAY, SECOND

_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?"
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:[-/.年년]\s?|\s+)"
    r"(?P<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?:[-/.,月월]\s?|\s+)(?P<c>\d{1,4})[.日일]?"
)
_CLOCK = (
    r"(?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?P<utc>z|utc|gmt)?\s?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?(?:\s(?:utc|dst))?"
_TIME = rf"(?i)^{_DATE}(?:(?:t|_|,?\s+){_CLOCK}\s*{_ZONE})?$"
_DIGITS = (
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T _]?([0-2]\d):?([0-5]\d)?:?([0-5]\d)?(Z|[-+]\d{4})?)?$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[-+]\d\d:?\d\d)?")
_MONTHS = {
    name[:length].lower(): str(number)
    for number, name in enumerate(calendar.month_name)
    for length in (3, 4, 9)
    if name
}
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_EPOCH_SECONDS = (315_532_800, 4_102_444_800)  # 1980 to 2100: a number in this range gives its unit away
_YEARS = (-2_208_988_800 * SECOND, 7_258_118_400 * SECOND)  # 1900 to 2200
_SPREADSHEET_1970 = 25_569


class Clock(NamedTuple):
    """What a column says. `reading` is null where a cell is no time, and is UTC unless `local`."""

    reading: pl.Series  # Int64 microseconds
    local: Array  # bool


def looks_like_time(cell: str) -> bool:
    """Whether one cell is a date, or a count since 1970, for finding the header and the time column."""
    cell = cell.strip()
    return bool(
        re.match(_TIME, cell) or re.match(_DIGITS, cell) or re.fullmatch(r"1\d{9}(\d{3}){0,3}(\.\d+)?", cell)
    )


def read_clock(column: pl.Series, options: TableOptions) -> Clock:
    clock = _read(column, options)
    low, high = clock.reading.min(), clock.reading.max()
    if isinstance(low, int) and isinstance(high, int) and not _YEARS[0] <= low <= high <= _YEARS[1]:
        return clock._replace(reading=clock.reading.set(~clock.reading.is_between(*_YEARS), None))
    return clock


def _read(column: pl.Series, options: TableOptions) -> Clock:
    if isinstance(column.dtype, pl.Datetime | pl.Date):
        zoned = getattr(column.dtype, "time_zone", None) is not None
        return Clock(column.dt.epoch("us"), np.full(len(column), not zoned))
    if isinstance(column.dtype, pl.Duration):
        return Clock(column.dt.total_microseconds(), np.zeros(len(column), bool))
    texts = column.cast(pl.String)
    if options.time_format:
        return _read(_formatted(trim(texts), options.time_format), options)
    sample = trim(texts.gather_every(len(texts) // 200 + 1).drop_nulls())
    if options.time_unit or (
        2 * sample.str.replace(",", ".").cast(pl.Float64, strict=False).count() > len(sample)
        and sample.str.contains(_DIGITS).sum() < 0.9 * len(sample)
    ):
        return Clock(_counted(texts, options), np.full(len(column), options.time_unit == "excel"))
    # Polars reads one ISO spelling quickly. Whatever that leaves is taken apart, each distinct text once.
    iso = _ISO.fullmatch(sample[len(sample) // 2]) if len(sample) else None
    if not iso:
        return _spelled(texts, options)
    layout = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{'%#z' if iso[2] else ''}"
    clock = _read(_formatted(texts, layout), options)
    if clock.reading.has_nulls():
        rest = clock.reading.is_null().arg_true()
        others = _spelled(texts.gather(rest), options)
        clock.reading.scatter(rest, others.reading)
        clock.local[rest] = others.local
    return clock


def _formatted(texts: pl.Series, layout: str) -> pl.Series:
    try:
        return texts.str.to_datetime(layout, time_unit="us", strict=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"--time-format {layout!r} cannot be used: {str(error).splitlines()[0]}") from None


def _counted(texts: pl.Series, options: TableOptions) -> pl.Series:
    """Numbers of some unit since 1970. Whole ones stay integers: a float cannot hold nanoseconds."""
    whole = texts.cast(pl.Int64, strict=False)
    numbers = whole if whole.null_count() == texts.null_count() else texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        numbers = trim(texts).str.replace(",", ".").cast(pl.Float64, strict=False)
    unit = options.time_unit or _evident_unit(numbers)
    if unit == "excel":
        return ((numbers - _SPREADSHEET_1970) * 86_400_000.0).round().cast(pl.Int64, strict=False) * 1000
    if unit == "ns" and numbers.dtype == pl.Int64:
        return numbers // 1000
    return (numbers * (_NANOSECONDS[unit] / 1000)).round().cast(pl.Int64, strict=False)


def _evident_unit(numbers: pl.Series) -> str:
    typical = float(np.nanmedian(numbers.drop_nulls().gather_every(len(numbers) // 1000 + 1).to_numpy()))
    for unit, size in _NANOSECONDS.items():
        if _EPOCH_SECONDS[0] <= typical * size / 1e9 <= _EPOCH_SECONDS[1]:
            return unit
    raise InputError(
        f"the times are plain numbers, such as {typical:g}, whose unit cannot be told. "
        "Give --time-unit s, ms, us or ns, or excel for a spreadsheet's day numbers"
    )


def _spelled(column: pl.Series, options: TableOptions) -> Clock:
    texts, positions = distinct(column)
    texts = trim(texts.str.normalize("NFKC")).str.replace(_DIGITS, "$1-$2-$3 $4:$5:$6$7")
    parts = texts.str.replace(r"\s?:+(Z|[-+]\d{4})?$", "$1").str.extract_groups(_TIME).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False).fill_null(0)

    hour, half = number("hour"), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    seconds = hour * 3600 + number("minute") * 60 + number("second")
    offset = (number("hours") * 3600 + number("minutes") * 60) * pl.when(sign="-").then(-1).otherwise(1)
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    valid = (seconds <= 86_400) & (number("minute") < 60) & (number("second") <= 60)  # 24:00 ends a day
    read = parts.select(
        reading=pl.when(valid).then(pl.lit(_days(parts, texts, options)) * DAY + (seconds - offset) * SECOND)
        + fraction,
        local=pl.col("utc").is_null() & pl.col("sign").is_null(),
    )
    return Clock(read["reading"].gather(positions), read["local"].to_numpy()[positions])


def _days(parts: pl.DataFrame, texts: pl.Series, options: TableOptions) -> pl.Series:
    """Days since 1970. One order of day, month and year must fit the whole column better than any other."""

    def in_order(order: str) -> pl.Expr:
        year, month, day = (pl.col("abc"[order.index(letter)]) for letter in "ymd")
        century = pl.when(year.str.len_chars() == 2).then(pl.when(year < "70").then(20).otherwise(19))
        date = pl.concat_str(
            pl.concat_str(century, year, ignore_nulls=True).str.extract(r"^(\d{4})$"),
            month.str.to_lowercase().replace(_MONTHS),
            day.str.extract(r"^(\d\d?)$"),
            separator="-",
        )
        return date.str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)

    orders = [options.date_order] if options.date_order else ["dmy", "mdy"]
    if not options.date_order and parts["c"].n_unique() >= parts["a"].n_unique():
        orders.append("ymd")  # with two digits, a year can come first only if it changes no more than a day
    year_first = pl.col("a").str.contains(r"^\d{4}$")
    readings = parts.select(
        pl.when(year_first).then(in_order("ymd")).otherwise(in_order(order)).alias(order) for order in orders
    )
    best, *others = sorted(readings, key=pl.Series.null_count)
    for other in others:
        if other.null_count() == best.null_count() and not other.equals(best):
            example = texts.filter(other.ne_missing(best)).min()
            unclear = "day, month and year" if "ymd" in (best.name, other.name) else "day and month"
            raise InputError(
                f"{unclear} cannot be told apart in dates such as {quote(example)}. "
                "Give --date-order dmy (day first), mdy (month first) or ymd (year first)"
            )
    return best


def to_utc(
    clock: Clock, owner: Array, zone: str | None, place: Callable[[int], str], notes: list[str]
) -> pl.Series:
    """Each row's instant. Null where a clock change leaves it unknowable. `owner` numbers its series."""
    if not clock.local.any():
        return clock.reading
    if zone is None:
        if not clock.local.all():
            raise InputError(
                f"{place(first(clock.local))}: this time has no offset from UTC, but others do. "
                "Give --timezone for the times without one"
            )
        notes.append("The times name no zone and were read as UTC. If they are local, give --timezone.")
        return clock.reading
    earlier, later = (
        clock.reading.cast(pl.Datetime("us"))
        .dt.replace_time_zone(zone, ambiguous=side, non_existent="null")
        .dt.epoch("us")
        .zip_with(pl.Series(clock.local), clock.reading)
        for side in ("earliest", "latest")
    )
    if earlier.has_nulls():
        raise InputError(
            f"{place(first(earlier.is_null()))}: this time does not exist in {zone}, whose clocks skip it. "
            "Check --timezone"
        )
    twice = earlier != later
    if not twice.any():
        return earlier
    # In an hour that the clock shows twice, only the order of the rows tells which pass is which.
    rows = pl.DataFrame({"owner": owner, "earlier": earlier, "later": later, "twice": twice})
    steps = pl.col("earlier").filter(~pl.col("twice")).diff()
    forward, backward = ((steps * sign >= 0).all().over("owner") for sign in (1, -1))
    time, night = pl.col("earlier"), ["owner", "twice", pl.col("earlier") // (100 * DAY)]
    seen_before = (time <= time.cum_max().shift(1)).over(night)
    seen_after = (time <= time.cum_max(reverse=True).shift(-1)).over(night)
    second_pass = pl.when(forward).then(seen_before).otherwise(seen_after).fill_null(False)
    instant = rows.select(
        pl.when(~pl.col("twice") | forward | backward).then(
            pl.when(second_pass).then("later").otherwise(time)
        )
    ).to_series()
    notes.append(
        f"Rows in the hour that the clock repeats: {twice.sum():,}, placed by their order."
        if not instant.has_nulls()
        else f"Rows in the hour that the clock repeats, left out because the file is not in order of time: "
        f"{instant.null_count():,}."
    )
    return instant
