"""Which row of the state each series has, as groups and series come and go."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from typing import Any

import numpy as np

from streamer.engine.checks import Refusal
from streamer.engine.history import NEVER, History
from streamer.engine.timeline import Rules, Timeline
from streamer.models.columns import Columns
from streamer.records import Array, Frame

_ASIDE = "\0aside"  # ends the name of a copy that is set aside
_NO_ROWS = np.empty(0, np.int64)


class Group:
    """`series`, `rows` and `port` are those of the last frame; the next is nearly always the same."""

    __slots__ = ("members", "port", "rows", "seen", "series", "timeline")

    def __init__(self) -> None:
        self.members: dict[str, int] = {}
        self.series: Sequence[str] | None = None
        self.rows: Array = _NO_ROWS
        self.port: Any = None
        self.timeline = Timeline()
        self.seen = -1  # the roster's tick when it last reported

    def all_rows(self) -> Array:
        return np.array(list(self.members.values()))


class Roster:
    """`tick` counts the intervals of the busiest group: a clock that no timestamp can move."""

    def __init__(self, parts: dict[str, Columns], history: History, most_in_frame: int) -> None:
        self.parts, self._history, self._most_in_frame = parts, history, most_in_frame
        self.groups: dict[str, Group] = {}
        self.tick = self.evicted = self.count = 0
        self._none_before = NEVER  # spares a search for each record that is over the limit
        self._free: list[int] = []
        self._live = np.zeros(0, np.bool_)

    def live_rows(self) -> Array:
        return np.flatnonzero(self._live)

    def holds(self, rows: Array, keys: Array) -> Array:
        """Whether each row still has the series of that key."""
        inside = rows < len(self._live)
        held = np.zeros(len(rows), np.bool_)
        held[inside] = self._live[rows[inside]] & (self._history.state["key"][rows[inside]] == keys[inside])
        return held

    def missing_room(self, frame: Frame, limit: int) -> int:
        """How many series must go before this frame's new ones fit. Refuses a frame that never could."""
        if len(frame.series) > self._most_in_frame:
            message = f"the frame has {len(frame.series)} series; max_group_series is {self._most_in_frame}"
            raise Refusal("too_many_series", message)
        names = set(frame.series)
        if len(names) < len(frame.series):
            twice = next(name for name in frame.series if frame.series.count(name) > 1)
            raise Refusal("bad_shape", f"series {twice!r} is in the frame twice")
        new = len(names.difference(self.groups[frame.group].members) if frame.group in self.groups else names)
        return max(self.count + new - limit, 0) if new else 0

    def seat(self, name: str, group: Group, series: Sequence[str]) -> None:
        """Make `series` the group's current ones, with a cleared row for each that is new."""
        self.groups[name] = group
        new = [member for member in series if member not in group.members]
        if new:
            rows = self.allocate(len(new))
            self._history.state["key"][rows] = [_key(name, member) for member in new]
            group.members.update(zip(new, rows.tolist(), strict=True))
        group.series = series[:]
        group.rows = np.array([group.members[member] for member in series], np.int64)

    def allocate(self, count: int) -> Array:
        if count > len(self._free):
            old = len(self._live)
            size = max(2 * old, old + count - len(self._free))
            for part in self.parts.values():
                part.resize(size)
            self._live = np.pad(self._live, (0, size - old))
            self._free[:0] = range(size - 1, old - 1, -1)
        rows = np.array([self._free.pop() for _ in range(count)], np.int64)
        for part in self.parts.values():
            part.clear(rows)
        self._live[rows] = True
        self.count += count
        return rows

    def advance(self, group: Group) -> bool:
        """Note a report. The tick moves, and this says so, if the group has already reported in this one."""
        moves = group.seen == self.tick
        group.seen = self.tick = self.tick + moves
        return moves

    def set_aside(self, name: str, timeline: Timeline) -> None:
        """Copy a group whose time leaps, lest that is a fault that passes. A fuller copy is kept instead."""
        group = self.groups[name]
        if (older := self.groups.get(name + _ASIDE)) is not None:
            if self._known(older) >= self._known(group):
                return
            self.evict(name + _ASIDE, list(older.members))
        copy, copied = self.groups.setdefault(name + _ASIDE, Group()), self.allocate(len(group.members))
        copy.members = dict(zip(group.members, copied.tolist(), strict=True))
        copy.timeline, copy.seen = timeline, self.tick
        for part in self.parts.values():
            part.put(copied, part.take(group.all_rows()))

    def has_copy(self, name: str) -> bool:
        return name + _ASIDE in self.groups

    def resumes(self, frame: Frame, rules: Rules) -> bool:
        """Whether a frame that leaps lands in the time that was set aside, where more history is."""
        copy, group = self.groups.get(frame.group + _ASIDE), self.groups.get(frame.group)
        if copy is None or group is None:
            return False
        leap, ahead = (each.timeline.slot(frame.time, rules) - each.timeline.newest for each in (group, copy))
        return 0 < ahead <= rules.window and ahead < abs(leap) and self._known(copy) >= self._known(group)

    def _known(self, group: Group) -> int:
        return int(np.isfinite(self._history.state["values"][group.all_rows()]).sum())

    def take_back(self, name: str) -> Group:
        return self.groups.setdefault(name, self.groups.pop(name + _ASIDE))

    def idle_series(self, slot: int, idle: int) -> Iterator[tuple[str, list[str]]]:
        """Series that are `idle` slots behind their group.

        A whole group is idle when it is that far behind both `slot` and the tick: groups' clocks may differ.
        """
        last = self._history.state["last"]
        for name, group in self.groups.items():
            newest = group.timeline.newest
            if self.tick - group.seen > idle and (slot - newest > idle or name.endswith(_ASIDE)):
                yield name, list(group.members)
            elif group.series and len(group.members) > len(group.rows):
                listed = set(group.series)
                yield (
                    name,
                    [s for s, row in group.members.items() if s not in listed and newest - last[row] > idle],
                )

    def stalest(self, spared: str, before: int, count: int) -> list[tuple[str, list[str]]]:
        """Groups with nothing since slot `before`, until they add up to `count` series; or none."""
        if before <= self._none_before:
            return []
        found = []
        for name, group in self.groups.items():
            if group.timeline.newest < before and name != spared:
                found.append((name, list(group.members)))
                count -= len(group.members)
                if count <= 0:
                    return found
        self._none_before = (
            min(group.timeline.newest for group in self.groups.values()) if self.groups else NEVER
        )
        return []

    def evict(self, name: str, series: list[str]) -> None:
        group = self.groups[name]
        rows = [group.members.pop(member) for member in series]
        self._live[rows] = False
        self._free += rows
        self.count -= len(rows)
        self.evicted += len(rows)
        if not group.members:
            del self.groups[name]


def _key(group: str, series: str) -> int:
    return int.from_bytes(blake2b(repr((group, series)).encode(), digest_size=7).digest())
