"""Single samples in, their groups' frames out.

A frame closes when every series that the group expects has reported, when a later frame closes, or on
`flush`. A sample that comes after that opens a frame of its own, so it is still learned from.
"""

from dataclasses import dataclass, field
from math import nan
from typing import Any

import numpy as np

from streamer.engine.checks import Refusal, Sources
from streamer.records import Frame, Sample

_MOST_OPEN = 6
_PATIENCE = 4  # frames in a row without a series, after which it is no longer listed
_Open = dict[str, Sample]


@dataclass(slots=True)
class _Group:
    # The listed series, and the frames that each has missed: -1 once it has reported since the last one.
    misses: dict[str, int] = field(default_factory=dict)
    open: dict[int, _Open] = field(default_factory=dict)  # by time, in the order of their opening
    expected: int = 0  # series that have missed none, and are waited for; 0 until a frame has closed
    closed: int = 0  # the time of the frame that closed last


class Gatherer:
    def __init__(self, interval: int, most_series: int) -> None:
        self._interval, self._most_series = interval, most_series
        self._groups: dict[str, _Group] = {}
        self.waiting: dict[str, None] = {}  # the groups with an open frame, in order

    def add(self, name: str, sample: Sample) -> list[Frame]:
        """The frames that this sample closes."""
        group = self._groups.get(name) or self._groups.setdefault(name, _Group())
        time = sample.time if sample.time in group.open else self._frame_time(group, sample.time)
        samples, frames = group.open.get(time), []
        missed = group.misses.get(sample.series)
        if missed is None and len(group.misses) >= self._most_series:
            raise Refusal("too_many_series", f"group {name!r} is at max_group_series = {self._most_series}")
        if samples is None or sample.series in samples:
            if samples is not None:
                frames = self._close(name, time)
            elif len(group.open) >= _MOST_OPEN or not group.expected:
                frames = self._close(name, next(iter(group.open))) if group.open else []
            samples = group.open[time] = {}
            self.waiting[name] = None
        group.expected += group.expected and group.misses.get(sample.series, 1) > 0
        samples[sample.series], group.misses[sample.series] = sample, -1
        if len(samples) >= group.expected > 0 and all(
            s in samples for s, n in group.misses.items() if n <= 0
        ):
            frames += self._close(name, time)
        return frames

    def flush(self) -> list[Frame]:
        return [
            frame for name in list(self.waiting) for frame in self._close(name, max(self._groups[name].open))
        ]

    def forget(self, name: str) -> None:
        if name not in self.waiting:
            self._groups.pop(name, None)

    def _frame_time(self, group: _Group, time: int) -> int:
        """Samples stamped within half an interval of a frame are of that frame."""
        return next(
            (near for near in (*group.open, group.closed) if 2 * abs(near - time) < self._interval), time
        )

    def _close(self, name: str, until: int) -> list[Frame]:
        group, frames = self._groups[name], []
        for time in sorted(time for time in group.open if time <= until):
            samples = group.open.pop(time)
            misses = {s: n + (time > group.closed) for s, n in group.misses.items()}
            misses |= {s: min(misses.get(s, 0), 0) for s in samples}
            group.misses = {s: n for s, n in misses.items() if n <= _PATIENCE}
            group.expected, group.closed = sum(n <= 0 for n in group.misses.values()), time
            listed = [samples.get(series) for series in group.misses]
            values = np.array([s.value if s else nan for s in listed], float)
            backlogs = np.array([s.backlog if s else None for s in listed], float)
            backlog = None if np.isnan(backlogs).all() else backlogs
            sources = Sources(sample.source for sample in samples.values())
            frames.append(Frame(name, time, list(group.misses), values, backlog, sources))
        if not group.open:
            del self.waiting[name]
        return frames

    def save(self) -> dict[str, Any]:
        saved = {}
        for name, group in self._groups.items():
            frames = [[time, [s[2:5] for s in samples.values()]] for time, samples in group.open.items()]
            saved[name] = [dict(group.misses), frames, group.expected, group.closed]
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        for name, (misses, frames, expected, closed) in saved.items():
            group = self._groups[name] = _Group(
                {s: int(n) for s, n in misses.items()}, {}, int(expected), int(closed)
            )
            for time, samples in frames:
                numbers = np.array([sample[1:] for sample in samples], float).tolist()
                group.open[int(time)] = {
                    str(series): Sample(name, int(time), str(series), value, backlog)
                    for (series, *_), (value, backlog) in zip(samples, numbers, strict=True)
                }
                self.waiting[name] = None
