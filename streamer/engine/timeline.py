"""One group's sense of time: which interval a frame is, and whether to believe it.

A frame up to `tolerance` slots ahead is taken at once. One further ahead is held until a later frame bears it
out, so that a single wild timestamp neither freezes the group nor pushes its history out. Frames older than
the history are refused, unless several run on from each other: then the source's clock was set back.
"""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from streamer.engine.checks import Refusal
from streamer.engine.history import NEVER
from streamer.records import Frame
from streamer.settings import format_duration

_RUN_TO_RESTART = 3
_MOST_HELD = 8


class Verdict(Enum):
    NEWEST = "learn from it, and advise"
    BEHIND = "only learn from it"
    PREVIEW = "only advise"
    HELD = "neither, for now"
    RESTART = "forget the history, then as NEWEST"


class Rules(NamedTuple):
    """In slots, but for the interval."""

    interval: int
    tolerance: int
    window: int


class Timeline:
    __slots__ = ("advised", "held", "newest", "newest_time", "phase", "run", "settled", "stray")

    def __init__(self) -> None:
        self.newest = self.advised = self.stray = NEVER  # slots: applied, answered, last refused as too old
        self.newest_time = self.phase = self.run = 0
        self.settled = 0  # 1 once a second frame has borne out the first
        self.held: list[Frame] = []

    def slot(self, time: int, rules: Rules) -> int:
        """The nearest on a grid through the group's first frame."""
        return (time - self.phase + rules.interval // 2) // rules.interval

    def release(self, time: int, rules: Rules) -> tuple[list[Frame], list[Frame]]:
        """The held frames that a frame at `time` bears out, and those that it shows to be wild."""
        held_slot, slot = self.slot(self.held[0].time, rules), self.slot(time, rules)
        held, self.held = self.held, []
        jumps, near_held = slot > self.newest + rules.tolerance, abs(slot - held_slot) <= rules.window
        if slot == held_slot:  # the rest of the same frame, unless the stream has caught up with a wild one
            borne_out, wild = len(held) >= _MOST_HELD, not jumps
        else:
            borne_out, wild = near_held and (jumps or slot > held_slot), not near_held
        if borne_out:
            self.newest, self.newest_time, self.settled = held_slot, held[0].time, 1
            return held, []
        if wild:
            return [], held
        self.held = held
        return [], []

    def judge(self, frame: Frame, has_values: bool, rules: Rules) -> tuple[int, Verdict]:
        if self.newest == NEVER:
            self.phase = frame.time % rules.interval
        slot = self.slot(frame.time, rules)
        ahead = slot - self.newest
        if ahead <= 0:
            return self._behind(frame, slot, rules) if has_values else (slot, Verdict.BEHIND)
        answered, self.advised = self.advised, slot
        if not has_values:
            return slot, Verdict.BEHIND if slot == answered else Verdict.PREVIEW
        near = ahead <= rules.tolerance or (not self.held and 0 < slot - answered <= rules.tolerance)
        if near or self.newest == NEVER:
            self.settled = int(self.newest != NEVER)
            self.newest, self.newest_time, self.run = slot, frame.time, 0
            return slot, Verdict.NEWEST
        self.held.append(frame._replace(value=frame.value.copy()))
        return slot, Verdict.PREVIEW if len(self.held) == 1 and ahead <= rules.window else Verdict.HELD

    def _behind(self, frame: Frame, slot: int, rules: Rules) -> tuple[int, Verdict]:
        behind, apart = self.newest - slot, abs(frame.time - self.newest_time)
        if not behind and apart * 20 > rules.interval:
            raise Refusal(
                "wrong_interval",
                f"group {frame.group!r} has two frames {format_duration(apart)} apart, "
                f"but interval is {format_duration(rules.interval)}",
            )
        if behind > rules.tolerance and slot != self.stray:
            self.run, self.stray = self.run + 1 if 0 < slot - self.stray <= rules.tolerance else 1, slot
        too_old = behind >= rules.window
        if (too_old or not self.settled) and behind > rules.tolerance and self.run >= _RUN_TO_RESTART:
            self.newest = NEVER
            return self.judge(frame, True, rules)[0], Verdict.RESTART
        if too_old:
            raise Refusal(
                "wild_time", f"the time is {behind} intervals before the newest of group {frame.group!r}"
            )
        return slot, Verdict.BEHIND

    def save(self) -> list[Any]:
        """As JSON data, in which NaN is null."""
        held = [
            [frame.time, list(frame.series), _nulled(frame.value), _nulled(frame.backlog)]
            for frame in self.held
        ]
        return [held, *(getattr(self, name) for name in self.__slots__ if name != "held")]

    def restore(self, group: str, saved: list[Any]) -> None:
        held, *numbers = saved
        for name, number in zip((name for name in self.__slots__ if name != "held"), numbers, strict=True):
            setattr(self, name, int(number))
        self.held = [
            Frame(group, int(time), series, np.array(value, float), backlog and np.array(backlog, float))
            for time, series, value, backlog in held
        ]


def _nulled(numbers: Any) -> list[float | None] | None:
    return None if numbers is None else [number if number == number else None for number in numbers.tolist()]
