"""The OLT's side: keep a port's freshest advice, and merge it with the DBA's own grants.

Needs only numpy. It has no clock: every call is told the time, in microseconds since 1970.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamer.records import LARGEST_VALUE, LEVEL_NAMES, Array, InputError

Receipt = Literal["accepted", "other_group", "not_newer", "expired", "future"]

_TIERS = (*LEVEL_NAMES, "grant")
_MEDIAN = _TIERS.index("q50")


class _Held(NamedTuple):
    start: int
    end: int
    interval: int
    tiers: Array  # bytes [step, tier, onu], none above the grant
    foreseen: Array  # bytes [step, onu]: the highest median of each step and the intervals on either side


class Controller:
    """One PON port. `series` names its ONUs, in the order of the arrays that `merge` takes and gives.

    `skew` is how far the telemetry's clock may run ahead of the OLT's. Advice from further in the future is
    refused, so that it cannot shut out the records that follow.
    """

    def __init__(self, group: str, series: Sequence[str], skew: int = 2_000) -> None:
        self.group, self.series, self._skew = group, list(series), skew
        self._held: _Held | None = None

    def offer(self, record: Mapping[str, Any], now: int) -> Receipt:
        """Take a decoded record of the grant topic, in any order. A malformed one raises `InputError`."""
        try:
            if record["group"] != self.group:
                return "other_group"
            advice = self._read(record)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"not a grant record: {error!r}") from error
        if advice.start > now + self._skew:
            return "future"
        if advice.end <= now:
            return "expired"
        if (held := self._current(now)) and advice.start <= held.start:
            return "not_newer"
        if held and held.start + held.interval == advice.start:
            advice.foreseen[0] = np.maximum(advice.foreseen[0], held.tiers[0, _MEDIAN])
        self._held = advice
        return "accepted"

    def advised(self, now: int) -> bool:
        """Whether there is unexpired advice. While there is none, `merge` adds nothing."""
        return self._current(now) is not None

    def merge(
        self,
        now: int,
        window: tuple[ArrayLike, ArrayLike],
        native: ArrayLike,
        capacity: float,
        recent: ArrayLike | None = None,
        limit: ArrayLike = np.inf,
    ) -> Array:
        """Bytes to grant each ONU in one cycle: never less than `native`, and credit only within `capacity`.

        window: the times of the last burst and of the coming one, for each ONU or one for all.
        native: what the DBA grants on its own, for the queues just reported.
        recent: bytes a second that reached each ONU between its last two reports.
        limit: bytes that credit may not take an ONU's grant beyond.
        """
        native = np.asarray(native, np.float64)
        advice, room = self._current(now), capacity - native.sum()
        if advice is None or room <= 0:
            return native
        first, last = (np.subtract(edge, advice.start) / advice.interval for edge in window)
        if first.min() >= len(advice.tiers):
            return native
        tiers = _over_window(advice.tiers, first, last)
        if recent is not None:
            _correct(tiers, advice, np.multiply(recent, advice.interval / 1e6), first, last)
        return native + _fill(np.maximum(np.minimum(tiers, limit - native), 0), room)

    def _current(self, now: int) -> _Held | None:
        held = self._held
        return held if held and held.start - self._skew <= now < held.end else None

    def _read(self, record: Mapping[str, Any]) -> _Held:
        if record["v"] != 1:
            raise ValueError("only version 1 is known")
        steps, names = record["steps"], list(record["series"])
        start, interval = int(steps[0]["start"]), int(steps[0]["end"]) - int(steps[0]["start"])
        for index, step in enumerate(steps):
            if interval <= 0 or not step["start"] == start + index * interval == step["end"] - interval:
                raise ValueError("its steps are not consecutive intervals")
        if start - record["based_on"] != interval:
            raise ValueError("its first step does not follow based_on")
        tiers = np.array([[step[tier] for tier in _TIERS] for step in steps], np.float64)
        if tiers.shape[2:] != (len(names),) or not 0 <= tiers.min() <= tiers.max() <= 10 * LARGEST_VALUE:
            raise ValueError("each series needs one finite value that is not negative")
        tiers = np.minimum(tiers, tiers[:, -1:])
        if names != self.series:
            # An ONU that the advice does not name takes the last column, which is zeros.
            column = {name: index for index, name in enumerate(names)}
            tiers = np.pad(tiers, ((0, 0), (0, 0), (0, 1)))[
                ..., [column.get(name, -1) for name in self.series]
            ]
        foreseen = tiers[:, _MEDIAN].copy()
        pairs = np.maximum(foreseen[:-1], foreseen[1:])
        foreseen[:-1] = pairs
        foreseen[1:] = np.maximum(foreseen[1:], pairs)
        return _Held(start, start + len(steps) * interval, interval, tiers, foreseen)


def _over_window(steps: Array, first: Array, last: Array) -> Array:
    """Bytes [tier, onu] from `first` to `last`, counted in steps. The first step covers earlier times too."""
    total = steps[0] * (np.minimum(last, 1) - np.minimum(first, 1))
    for step in range(1, len(steps)):
        total += steps[step] * np.maximum(np.minimum(last, step + 1) - np.maximum(first, step), 0)
    return total


def _correct(tiers: Array, advice: _Held, recent: Array, first: Array, last: Array) -> None:
    """Move `tiers` by what the reports, which are fresher, add to the advice. `recent` is bytes in a step.

    A rise counts if it was not foreseen: a periodic burst that has passed is no reason to grant more. A fall
    counts if the reports are wholly newer than the advice; if not, they may have missed a start that it saw.
    Where the window outlasts the advice, the recent rate stands in.
    """
    length = last - first
    covered = np.minimum(length, np.maximum(len(advice.tiers) - first, 0))
    step = np.minimum(np.maximum(first, 0), len(advice.tiers) - 1).astype(np.intp)
    foreseen = advice.foreseen[step, np.arange(tiers.shape[1])]
    rise = np.maximum(recent - foreseen, 0) * covered + recent * (length - covered)
    fall = np.minimum(recent * covered - tiers[_MEDIAN], 0) * (first >= length)
    tiers += rise
    tiers[:-1] += fall


def _fill(tiers: Array, room: float) -> Array:
    """Raise all ONUs through the tiers together until `room` is spent."""
    below, spent = np.zeros(tiers.shape[1]), 0.0
    for tier, total in zip(tiers, tiers.sum(axis=1).tolist(), strict=True):
        if total > room:
            return below + (tier - below) * ((room - spent) / (total - spent))
        below, spent = tier, total
    return below
