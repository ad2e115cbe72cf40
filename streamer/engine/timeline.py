"""One group's sense of time: which interval a frame is, and whether to believe it.

A frame a few slots ahead is taken at once. One further ahead is held until another frame bears it out, so
that a single wild timestamp neither freezes the group nor pushes its history out. Frames older than the
history are refused, unless several run on from each other: then the source's clock was set back.
"""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from streamer.engine.checks import Refusal
from streamer.engine.history import NEVER
from streamer.records import Frame
from streamer.settings import format_duration

NEAR = 4  # slots
_RUN = 3  # frames that follow each other, to be believed
_MOST_HELD = 32
_NUMBERS = ("advised", "newest", "newest_time", "phase", "run", "settled", "stray")


class Verdict(Enum):
    NEWEST = "learn from it, and advise"
    BEHIND = "only learn from it"
    PREVIEW = "only advise"
    HELD = "neither, for now"
    RESTART = "set the history aside, and judge it again"


class Rules(NamedTuple):
    interval: int
    window: int  # slots of history


class Timeline:
    __slots__ = (*_NUMBERS, "held")

    def __init__(self) -> None:
        self.newest = self.advised = self.stray = NEVER  # slots: applied, answered, and last far behind
        self.newest_time = self.phase = 0
        self.run = 0  # frames far behind that have followed each other
        self.settled = 0  # frames taken since the first, or since the last jump
        self.held: list[Frame] = []

    def slot(self, time: int, rules: Rules) -> int:
        """The nearest on a grid that starts at the group's first frame, and follows its clock's drift."""
        return (time - self.phase + rules.interval // 2) // rules.interval

    def leaps(self, time: int, rules: Rules) -> bool:
        return self.slot(time, rules) > self.newest + NEAR

    def release(self, time: int, rules: Rules) -> tuple[list[tuple[int, Frame]], list[Frame]]:
        """The held frames that a frame at `time` bears out, with their slots, and those that are wild."""
        slot, waiting, self.held = self.slot(time, rules), sorted(self.held, key=lambda frame: frame.time), []
        jumps, crowded = self.leaps(time, rules), len(waiting) >= _MOST_HELD
        borne_out, wild = [], []
        for frame in waiting:
            lead = self.slot(frame.time, rules) - slot
            if abs(lead) > rules.window or (lead == 0 and not jumps):  # the real one has come
                wild.append(frame)
            elif lead < 0 or (jumps and (0 < lead <= NEAR or crowded)):
                borne_out.append((slot + lead, frame))
                self.newest, self.newest_time, self.settled = slot + lead, frame.time, 0
            else:
                self.held.append(frame)
        return borne_out, wild

    def judge(self, frame: Frame, has_values: bool, rules: Rules) -> tuple[int, Verdict]:
        first = self.newest == NEVER
        if first:
            self.phase = frame.time % rules.interval
        slot = self.slot(frame.time, rules)
        ahead, follows = slot - self.newest, 0 < slot - self.advised <= NEAR
        if ahead <= 0:
            return slot, self._behind(frame, slot, rules) if has_values else Verdict.BEHIND
        plausible = first or follows or ahead <= rules.window
        if not has_values and not plausible:
            raise self._wild(frame, f"{ahead} intervals after")
        repeated, self.advised = slot == self.advised, slot
        if not has_values:
            return slot, Verdict.BEHIND if repeated else Verdict.PREVIEW
        if first or ahead <= NEAR or (follows and not self.held):
            self.newest, self.newest_time, self.run = slot, frame.time, 0
            self.settled = min(self.settled + 1, _RUN)
            self.phase += (frame.time - self.phase - slot * rules.interval) // 8
            return slot, Verdict.NEWEST
        self.held.append(frame._replace(value=frame.value.copy()))
        return slot, Verdict.PREVIEW if plausible and not repeated else Verdict.HELD

    def _behind(self, frame: Frame, slot: int, rules: Rules) -> Verdict:
        behind, apart = self.newest - slot, abs(frame.time - self.newest_time)
        if not behind and apart * 20 > rules.interval:
            raise Refusal(
                "wrong_interval",
                f"group {frame.group!r} has two frames {format_duration(apart)} apart, "
                f"but interval is {format_duration(rules.interval)}",
            )
        if behind <= NEAR or (slot == self.stray and behind < rules.window):
            return Verdict.BEHIND
        if slot != self.stray:
            self.run, self.stray = self.run + 1 if 0 < slot - self.stray <= 2 * NEAR else 1, slot
        if behind < rules.window:
            # If the newest time rests on a frame or two, this run may be the true one. Advice must not wait.
            return Verdict.NEWEST if self.run >= _RUN and self.settled < _RUN - 1 else Verdict.BEHIND
        if self.run < _RUN:
            raise self._wild(frame, f"{behind} intervals before")
        return Verdict.RESTART

    def _wild(self, frame: Frame, distance: str) -> Refusal:
        return Refusal("wild_time", f"the time is {distance} the newest of group {frame.group!r}")

    def save(self) -> list[Any]:
        held = [
            [time, list(series), value.tolist(), None if backlog is None else backlog.tolist()]
            for _, time, series, value, backlog, _ in self.held
        ]
        return [held, *(getattr(self, name) for name in _NUMBERS)]

    def restore(self, group: str, saved: list[Any]) -> None:
        held, *numbers = saved
        for name, number in zip(_NUMBERS, numbers, strict=True):
            setattr(self, name, int(number))
        self.held = [
            Frame(group, int(time), series, np.array(value, float), backlog and np.array(backlog, float))
            for time, series, value, backlog in held
        ]
