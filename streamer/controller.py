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
        self._held = advice
        return "accepted"

    def advised(self, now: int) -> bool:
        """Whether there is unexpired advice. While there is none, `merge` adds nothing."""
        return self._current(now) is not None

    def merge(
        self,
        now: int,
        window: tuple[int, int],
        native: ArrayLike,
        capacity: float,
        recent: ArrayLike | None = None,
        limit: ArrayLike = np.inf,
    ) -> Array:
        """Bytes to grant each ONU in one cycle: never less than `native`, and credit only within `capacity`.

        window: when the packets arrive that this cycle is first to carry, from the last bursts to these.
        native: what the DBA grants on its own, for the queues just reported.
        recent: bytes a second that reached each ONU between its last two reports.
        limit: bytes that credit may not take an ONU's grant beyond.
        """
        native = np.asarray(native, np.float64)
        (start, end), advice, room = window, self._current(now), capacity - native.sum()
        if advice is None or start >= advice.end or room <= 0:
            return native
        tiers = _over_window(advice, start, end)
        if recent is not None:
            # Reports are fresher than the advice, so their surprise moves the forecast. A fall counts only
            # if it is wholly news: while both cover the same moments, the lower one may have missed a start.
            surprise = np.asarray(recent) * ((end - start) / 1e6) - tiers[_MEDIAN]
            rise = np.maximum(surprise, 0)
            news = start - (end - start) >= advice.start
            tiers[:-1] += surprise if news else rise
            tiers[-1] += rise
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
        return _Held(start, start + len(steps) * interval, interval, tiers)


def _over_window(advice: _Held, start: int, end: int) -> Array:
    """Bytes [tier, onu]: each step by its overlap with the window. The first covers earlier times too."""
    first, last = (start - advice.start) / advice.interval, (end - advice.start) / advice.interval
    total = advice.tiers[0] * max(0.0, min(last, 1) - first)
    for step in range(max(1, int(first)), min(len(advice.tiers), int(np.ceil(last)))):
        total += advice.tiers[step] * (min(last, step + 1) - max(first, step))
    return total


def _fill(tiers: Array, room: float) -> Array:
    """Raise all ONUs through the tiers together until `room` is spent."""
    below, spent = np.zeros(tiers.shape[1]), 0.0
    for tier, total in zip(tiers, tiers.sum(axis=1).tolist(), strict=True):
        if total > room:
            return below + (tier - below) * ((room - spent) / (total - spent))
        below, spent = tier, total
    return below
