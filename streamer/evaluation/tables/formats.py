"""Each kind of file, and a DataFrame, to `Cells`. Libraries do the parsing; this module finds the header."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO, Any

import fastexcel
import orjson
import polars as pl

from streamer.evaluation.tables.cells import Cells, fold, is_number, quote, quote_all
from streamer.evaluation.tables.options import TableOptions
from streamer.evaluation.tables.times import looks_like_time
from streamer.records import InputError

HEAD_ROWS = 100  # the header must lie within these
_HEAD_BYTES = 4 << 20
_SEPARATORS = "\t;|, "  # in order of preference, where two fit equally well
_BARE_RETURN = re.compile(rb"\r[^\n]")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

Row = Sequence[str]


def read_cells(path: Path, options: TableOptions) -> Cells:
    """The file's name gives its kind. Any other name is text with separators."""
    name = path.name.lower()
    try:
        if name.endswith((".csv", ".tsv", ".txt")) and options.encoding == "utf-8" and path.is_file():
            with path.open("rb") as file:
                start = _start(file)
            if start.strip() and not _BARE_RETURN.search(start, 0, 65536):
                return _delimited(path, start, options)  # polars maps the file, which spares a copy
        data = path.read_bytes()
        if name.endswith(".gz"):
            data, name = gzip.decompress(data), name.removesuffix(".gz")
        if not data or data.isspace() or data == b"\xef\xbb\xbf":
            raise InputError("the file is empty")
        if name.endswith((".parquet", ".pq")):
            return frame_cells(pl.read_parquet(data))
        if name.endswith(_WORKBOOKS):
            return _workbook(data, options)
        if options.encoding != "utf-8":
            data = data.decode(options.encoding).encode()
        data = data.removeprefix(b"\xef\xbb\xbf")
        if _BARE_RETURN.search(data, 0, 65536):
            data = re.sub(rb"\r*\n|\r", b"\n", data)
        if name.endswith((".jsonl", ".ndjson", ".json")):
            return _json(data)
        return _delimited(data, _start(io.BytesIO(data)), options)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
            raise InputError(
                f"the file is not {options.encoding} text. Give its encoding, such as "
                "--encoding gbk, --encoding cp1252 or --encoding utf-16"
            ) from None
        raise _damaged(error) from None
    except (gzip.BadGzipFile, EOFError, zlib.error, fastexcel.FastExcelError, csv.Error) as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> InputError:
    cause = str(error).partition("\n")[0][:200]
    return InputError(f"the file is damaged, or is not of the kind that its name says: {cause!r}")


def frame_cells(frame: Any) -> Cells:
    """A polars or pandas DataFrame. Nested fields become columns such as `tags.host`."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "reset_index") and hasattr(frame, "iloc"):
        return _pandas(frame)
    if not isinstance(frame, pl.DataFrame):
        raise InputError(f"expected a path, or a pandas or polars DataFrame, not {type(frame).__name__}")
    while nested := [name for name, kind in frame.schema.items() if kind == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    frame = frame.drop("__index_level_0__") if frame.schema.get("__index_level_0__") == pl.Int64 else frame
    flat = [column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Object]
    return Cells([column.name for column in flat], pl.DataFrame(flat))


def _pandas(frame: Any) -> Cells:
    """Column by column, because polars' own conversion needs pyarrow."""
    unnamed_numbers = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    frame = frame.to_frame("value" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    frame = frame.reset_index(drop=unnamed_numbers, allow_duplicates=True)
    columns = {}
    for position, (_, column) in enumerate(frame.items()):
        if getattr(column.dtype, "tz", None):
            converted = pl.Series(column.to_numpy("datetime64[us]")).dt.replace_time_zone("UTC")
        elif column.dtype.kind in "Mm":
            converted = pl.Series(column.to_numpy(f"{column.dtype.kind}8[us]"))
        elif column.dtype.kind in "iuf":
            converted = pl.Series(column.to_numpy(float if column.hasnans else None), nan_to_null=True)
        else:
            converted = pl.Series(
                column.astype("string").to_numpy(object, na_value="").tolist(), dtype=pl.String
            )
        columns[str(position)] = converted
    return Cells([str(name) for name in frame.columns], pl.DataFrame(columns))


def _json(data: bytes) -> Cells:
    data.decode()  # polars would report a wrong encoding as wrong JSON
    data = re.sub(rb'(":\s*)NaN(?=\s*[,}])', rb"\1null", data) if b"NaN" in data else data  # Python writes it
    is_array = re.match(rb"\s*\[", data)
    try:
        frame = (pl.read_json if is_array else pl.read_ndjson)(io.BytesIO(data), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        for number, line in enumerate([] if is_array else data.splitlines(), 1):
            try:
                orjson.loads(line.strip() or b"{}")
            except orjson.JSONDecodeError as error:
                raise InputError(f"line {number} is damaged, or is not JSON Lines: {error.msg}") from None
        raise
    if all(frame.schema.get(name) == pl.List for name in ("series", "value")):  # the service's own frames
        frame = frame.explode("series", "value")
    return replace(frame_cells(frame), unit="record")


def _workbook(data: bytes, options: TableOptions) -> Cells:
    book = fastexcel.read_excel(data)
    names = [name for name in book.sheet_names if not options.sheet or fold(name) == fold(options.sheet)]
    if not names:
        raise InputError(f"no sheet is named {options.sheet!r}. The sheets are {quote_all(book.sheet_names)}")
    tables = {}
    for name in names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        head = sheet.head(HEAD_ROWS).fill_null("").rows()
        if len(names) == 1 or _first_data(head) < len(head):
            header = _header(head, options)
            tables[name] = _under_header(head, header, sheet.slice(header + 1))
    wanted = options.value or "value"
    fitting = [name for name, cells in tables.items() if cells.find(wanted) is not None] or list(tables)
    if len(fitting) != 1:
        raise InputError(f"choose a sheet with --sheet: {quote_all(fitting or names, most=40)}")
    return tables[fitting[0]]


def _start(file: IO[bytes]) -> bytes:
    """Whole lines from the top, enough to find the header in."""
    return (file.read(_HEAD_BYTES) + file.readline()).removeprefix(b"\xef\xbb\xbf")


def _delimited(source: Path | bytes, start: bytes, options: TableOptions) -> Cells:
    lines = list(islice(io.StringIO(start.decode(), newline="\n"), HEAD_ROWS))
    separator = options.separator or max(_SEPARATORS, key=lambda each: _fit(lines[:40], each))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head, line_numbers = zip(*((row, reader.line_num) for row in reader), strict=True)
    header = _header(head, options)
    width, rows_above = (len(head[header]), line_numbers[header]) if header >= 0 else (len(head[0]), 0)
    try:
        body = pl.read_csv(
            source,
            glob=False,
            has_header=False,
            skip_lines=rows_above,
            separator=separator,
            schema={str(position): pl.String for position in range(width + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )
    except pl.exceptions.ComputeError:
        data = source.read_bytes() if isinstance(source, Path) else source
        data.decode()
        odd = (number for number, line in enumerate(io.BytesIO(data), 1) if line.count(b'"') % 2)
        raise InputError(f"line {next(odd, rows_above + 1)}: a quotation mark is not closed") from None
    cells = replace(
        _under_header(head, header, body.drop(str(width))),
        rows_above=rows_above,
        unit="line",
        separator=separator,
    )
    surplus = body[str(width)]
    if surplus.count() and (overfull := surplus.str.strip_chars().fill_null("") != "").any():
        for row in overfull.arg_true().head(HEAD_ROWS):
            if any(looks_like_time(cell or "") for cell in body.row(row)):
                raise InputError(
                    f"{cells.place(row)} has more fields than the header's {width}, starting at "
                    f"{quote(surplus[row])}. A name or a number that holds {separator!r} needs quotes"
                )
    return cells


def _fit(lines: list[str], separator: str) -> tuple[bool, int, int]:
    """The right separator cuts whole times out of the lines, and cuts most lines into equally many cells."""
    try:
        rows = [row for row in csv.reader(lines, delimiter=separator, skipinitialspace=True) if len(row) > 1]
    except csv.Error:  # one field of a very wide line
        rows = []
    alike = max(Counter(map(len, rows)).values(), default=0)
    with_time = sum(any(map(looks_like_time, row[:50])) for row in rows)
    return separator != " " and 2 * alike > min(len(lines), 4), with_time, alike


def _first_data(head: Sequence[Row]) -> int:
    """The first of two rows running that hold a time and a number. One alone may be an export's details."""
    holds = [
        any(map(looks_like_time, row[:50])) and any(map(is_number, row[:50])) and sum(map(bool, row)) > 1
        for row in head
    ]
    pairs = [this and following for this, following in zip(holds, [*holds[1:], True], strict=False)]
    return pairs.index(True) if any(pairs) else len(head)


def _header(head: Sequence[Row], options: TableOptions) -> int:
    """The row above the data with the most of the wanted names, then the most names; -1 if there is none."""
    wanted = {
        fold(part)
        for name in (options.time or "time", options.series or "series", options.value or "value")
        for part in (name, *name.split("+"))
    }
    ranks = {}
    for position, row in enumerate(head[: _first_data(head) + 1]):
        names = [fold(cell) for cell in row if cell.strip()]
        dates = [name for name in names[:50] if looks_like_time(name) and not name.isdigit()]
        if names and not is_number(names[0]) and not dates and not looks_like_time(names[0]):
            ranks[position] = (len(names) > 1, len(wanted.intersection(names)), len(names))
    return max(ranks, key=ranks.__getitem__, default=-1)


def _under_header(head: Sequence[Row], header: int, body: pl.DataFrame) -> Cells:
    """With no header, columns are named 1, 2 and so on."""
    if header < 0:
        return Cells([str(position + 1) for position in range(body.width)], body)
    titles = sum(any(cell.strip() for cell in row) for row in head[:header])
    return Cells([cell.strip() for cell in head[header]], body, header + 1, titles)
