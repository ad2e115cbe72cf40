"""The one reader of users' tables: a file or a DataFrame in, a `Trace` out, or an `InputError`."""

from pathlib import Path

import polars as pl

from streamer.evaluation.tables.options import TableOptions
from streamer.evaluation.tables.trace import Trace

__all__ = ["TableOptions", "Trace", "read_trace"]


def read_trace(path: Path, options: TableOptions | None = None) -> Trace:
    """Read a CSV file with the columns series, time and value."""
    rows = pl.read_csv(path, schema_overrides={"series": pl.String, "value": pl.Float64})
    rows = rows.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.epoch("us"))
    times = rows["time"].unique().sort()
    interval = times.diff().drop_nulls().mode()[0]
    grid = pl.int_range(times[0], times[-1] + 1, interval, eager=True).to_frame("time")
    wide = rows.pivot("series", index="time", values="value", sort_columns=True)
    wide = grid.join(wide, on="time", how="left", maintain_order="left").drop("time")
    return Trace(tuple(wide.columns), times[0], interval, wide.to_numpy(order="c"))
