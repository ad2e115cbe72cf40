"""Which columns hold the times, the names and the values, and whether the table is long or wide."""

from typing import NamedTuple

import polars as pl

from streamer.evaluation.tables.cells import Cells, is_number, quote, quote_all, trim
from streamer.evaluation.tables.numbers import MISSING_WORDS
from streamer.evaluation.tables.options import TableOptions
from streamer.evaluation.tables.times import looks_like_time
from streamer.records import InputError

_PACKET_SIZES = ("size", "length", "len", "bytes", "frame.len")
_SAMPLE_ROWS = 200


class Columns(NamedTuple):
    """Positions in `Cells`. With no `series`, each of `values` is a series, named by its header."""

    time: list[int]
    series: list[int]
    values: list[int]


def choose_columns(cells: Cells, options: TableOptions, notes: list[str]) -> Columns:
    time = _named(cells, options.time, "--time") if options.time else _time_columns(cells, notes)
    others = [k for k in range(len(cells.names)) if k not in time]
    unnamed = options.wide or options.series == "none"
    series = [] if unnamed else _named(cells, options.series or "series", options.series and "--series")
    value = [] if options.wide else _named(cells, options.value or "value", options.value and "--value")
    if options.packets and not value:
        value = [k for name in _PACKET_SIZES for k in _named(cells, name)][:1]
    if len(value) > 1 or len({*time, *series, *value}) < len(time + series + value):
        raise InputError("--value takes one column, and --time, --series and --value take different ones")
    if value:
        if not (series or unnamed or options.packets):
            _refuse_hidden_series(cells, [k for k in others if k not in value])
        return Columns(time, series, value)
    if series or options.packets:
        raise InputError(f"no column is named 'value'. Name one with --value. {cells.listing()}")
    return Columns(time, [], _wide_columns(cells, time, others, options, notes))


def time_cells(cells: Cells, columns: Columns) -> pl.Series:
    """The time column, or a column of dates joined to one of clock times or of hours."""
    if len(columns.time) == 1:
        return cells.column(columns.time[0])
    date, *rest = (trim(cells.column(k).cast(pl.String)) for k in columns.time)
    date = date.str.replace(r"[ T]00:00:00(\.0+)?$", "")
    for part in rest:
        date = date + " " + part.str.strip_prefix("1899-12-31 ")  # a workbook's date for a bare clock time
    return date


def _named(cells: Cells, name: str, required_by: str | None = None) -> list[int]:
    found = [cells.find(name)]
    if found == [None]:
        found = [cells.find(part) for part in name.split("+")]
    if None in found and required_by:
        raise InputError(f"{required_by}: no column is named {quote(name)}. {cells.listing()}")
    return [] if None in found else [k for k in found if k is not None]


def _sample(cells: Cells, position: int) -> list[str]:
    """Some cells from the whole length of a column, without the blank ones."""
    column = cells.column(position)
    column = column.drop_nulls() if column.null_count() > len(column) // 2 else column
    texts = column.gather_every(len(column) // _SAMPLE_ROWS + 1).cast(pl.String, strict=False).drop_nulls()
    return [text for text in texts.to_list() if text.strip().lower() not in MISSING_WORDS]


def _holds_times(cells: Cells, position: int, numbers_too: bool) -> bool:
    sample = _sample(cells, position)
    return 2 * sum(looks_like_time(text) and (numbers_too or not is_number(text)) for text in sample) > len(
        sample
    )


def _time_columns(cells: Cells, notes: list[str]) -> list[int]:
    time, date = _named(cells, "time"), _named(cells, "date")
    if time and not (date and not _holds_times(cells, time[0], numbers_too=True)):
        return time
    if date and (clock := time or _named(cells, "hour")):
        found = date + clock
    else:
        found = [k for k in range(min(len(cells.names), 50)) if _holds_times(cells, k, numbers_too=False)]
        found = found or _named(cells, "timestamp")
        if len(found) != 1:
            raise InputError(f"no column is named 'time'. Name the times with --time. {cells.listing()}")
    notes.append(f"Times come from {quote_all([cells.names[k] for k in found])}.")
    return found


def _refuse_hidden_series(cells: Cells, others: list[int]) -> None:
    """A column of a few repeated words probably names series, which must not be merged unasked."""
    for position in others:
        words = trim(cells.column(position).head(10_000).cast(pl.String, strict=False).drop_nulls())
        repeated = words.filter(words.is_duplicated()).unique().to_list()
        if sum(bool(word) and not is_number(word) and not looks_like_time(word) for word in repeated) > 1:
            raise InputError(
                f"no column is named 'series', but {quote(cells.names[position])} may name some. "
                f"Give --series COL, or --series none for a single series. {cells.listing()}"
            )


def _wide_columns(
    cells: Cells, time: list[int], others: list[int], options: TableOptions, notes: list[str]
) -> list[int]:
    numeric: list[int] = []
    words: list[int] = []
    for position in (k for k in others if cells.names[k]):
        if cells.column(position).dtype.is_numeric():
            numeric.append(position)
        elif sample := _sample(cells, position):
            starts_as_number = (is_number(text.split()[0]) and not looks_like_time(text) for text in sample)
            (numeric if any(starts_as_number) or any(map(is_number, sample)) else words).append(position)
    times = cells.body[:10_000, time].drop_nulls()
    if not numeric or (not options.wide and words and times.n_unique() < 0.75 * len(times)):
        raise InputError(
            "no columns are named 'series' and 'value'. Name them with --series and --value, or give "
            f"--wide if each column of numbers is a series. {cells.listing()}"
        )
    notes.append(f"Each column of numbers is a series: {quote_all([cells.names[k] for k in numeric])}.")
    if words:
        notes.append(f"Columns of text were left out: {quote_all([cells.names[k] for k in words])}.")
    return numeric
