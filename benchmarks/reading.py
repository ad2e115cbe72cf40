"""The table reader against polars alone on large CSV files: `python -m benchmarks.reading`."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import polars as pl

from streamer.evaluation.tables import read_trace

SHAPES = {"10,000 cells, hourly": (10_000, 3_600_000), "64 ONUs, 2 ms": (64, 2), "one link, 2 ms": (1, 2)}


def write_table(path: Path, rows: int, series: int, interval_ms: int) -> None:
    position = np.arange(rows)
    pl.DataFrame(
        {
            "series": pl.Series([f"series{k:05}" for k in range(series)]).gather(position % series),
            "time": pl.Series(1_767_225_600_000 + position // series * interval_ms).cast(pl.Datetime("ms")),
            "value": np.random.default_rng(0).lognormal(7, 1, rows).round(2),
        }
    ).write_csv(path, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ")


def cpu_seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`, over all threads."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return min(times)


def read_with_times(path: Path) -> pl.DataFrame:
    """Quicker than `try_parse_dates`, because it is told the format."""
    return pl.read_csv(path).with_columns(pl.col("time").str.to_datetime("%Y-%m-%dT%H:%M:%S%.3fZ"))


@click.command()
@click.option("--rows", default=10_000_000, show_default=True)
@click.option("--repeats", default=3, show_default=True)
def main(rows: int, repeats: int) -> None:
    print(f"| {rows:,} rows, CPU seconds | polars, times as text | polars, times parsed | reader | ratios |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, shape in SHAPES.items():
            write_table(path, rows, *shape)
            readers = (pl.read_csv, read_with_times, read_trace)
            text, parsed, ours = (cpu_seconds(partial(read, path), repeats) for read in readers)
            ratios = f"{ours / text:.1f}, {ours / parsed:.1f}"
            print(f"| {name} | {text:.2f} | {parsed:.2f} | {ours:.2f} | {ratios} |")


if __name__ == "__main__":
    main()
