"""Seeded input for the service."""

from collections.abc import Iterable, Iterator
from itertools import count, islice

import orjson

from benchmarks.harness.clients import Record
from sim.cells import hours as cell_hours
from sim.onoff import OnOff
from streamer.records import Frame

START = 1_767_225_600_000_000
INTERVAL, HOUR = 2_000, 3_600 * 10**6


def port_frames(ports: int = 1, onus: int = 64, first: int = 0, cycle: int = 5_000) -> Iterator[list[Frame]]:
    """For ever, one interval's frames at a time. The traffic repeats after `cycle` intervals."""
    names = [f"onu{number}" for number in range(onus)]
    source = OnOff(onus=onus)
    values = [source.bins(cycle, INTERVAL / 1e6, port) for port in range(ports)]
    for step in count(first):
        yield [
            Frame(f"olt1/pon{port}", START + step * INTERVAL, names, values[port][step % cycle])
            for port in range(ports)
        ]


def take(intervals: Iterator[list[Frame]], steps: int) -> list[Frame]:
    return [frame for frames in islice(intervals, steps) for frame in frames]


def as_record(frame: Frame, partitions: int = 1) -> Record:
    """Port N goes to partition N modulo `partitions`."""
    fields = {"group": frame.group, "time": frame.time, "series": frame.series, "value": frame.value.tolist()}
    return Record(frame.group, orjson.dumps(fields), partition_of(frame, partitions))


def as_records(frames: Iterable[Frame], partitions: int = 1) -> Iterator[Record]:
    return (as_record(frame, partitions) for frame in frames)


def partition_of(frame: Frame, partitions: int) -> int:
    return int(frame.group.rpartition("pon")[2]) % partitions


def as_samples(frames: Iterable[Frame]) -> Iterator[Record]:
    """One record for each ONU."""
    for frame in frames:
        for name, value in zip(frame.series, frame.value.tolist(), strict=True):
            fields = {"group": frame.group, "series": name, "time": frame.time, "value": value}
            yield Record(frame.group, orjson.dumps(fields))


def cell_records(cells: int, hours: int) -> Iterator[Record]:
    for hour, values in enumerate(cell_hours(cells, hours, START // HOUR, 0).round(4).tolist()):
        for cell, value in enumerate(values):
            yield cell_record(f"cell{cell}", hour, value)


def cell_record(name: str, hour: int, value: float) -> Record:
    return Record(name, orjson.dumps({"series": name, "time": START + hour * HOUR, "value": value}))
