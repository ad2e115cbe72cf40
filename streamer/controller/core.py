"""Which advice is in force, and how it spends the capacity that the DBA leaves idle."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from streamer.controller.needs import Needs, Reports
from streamer.controller.plan import Plan, read_plan
from streamer.records import Array, InputError

Receipt = Literal["accepted", "other_group", "not_newer", "expired", "future"]

_LENT_WHILE_HELD = 0.5  # more adds to a held ONU's loss; less forgoes the others' gain


class Controller:
    """One PON port. `series` names its ONUs, in the order of the arrays that `merge` takes and gives.

    `skew` is how far the telemetry's clock may run ahead of the OLT's. Advice from further in the future is
    refused, so that it cannot shut out the records that follow.

    Set `ipact` if the cycle stretches to fit its bursts. Credit then slows an ONU that is held at its limit,
    so only part of the room is lent while there is one.
    """

    def __init__(self, group: str, series: Sequence[str], skew: int = 2_000, ipact: bool = False) -> None:
        self.group, self.series, self._skew, self._ipact = group, list(series), skew, ipact
        self._plan: Plan | None = None
        self._needs = Needs(len(self.series))

    def offer(self, record: Mapping[str, Any], now: int) -> Receipt:
        """Take a decoded record of the grant topic, in any order. A malformed one raises `InputError`."""
        try:
            if record["group"] != self.group:
                return "other_group"
            plan = read_plan(record, self.series)
        except (LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"not a grant record: {error!r}") from error
        if plan.start > now + self._skew:
            return "future"
        if plan.end <= now:
            return "expired"
        if (held := self._current(now)) and plan.start <= held.start:
            return "not_newer"
        self._plan = plan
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
        reports: Reports | None = None,
        limit: ArrayLike = np.inf,
    ) -> Array:
        """Bytes to grant each ONU in one cycle: never less than `native`, and credit only within `capacity`.

        window: the times of the last burst and of the coming one, for each ONU or one for all.
        native: what the DBA grants on its own, for the queues just reported.
        reports: they correct the advice. Give them in every cycle, and call once a cycle, or never give them.
        limit: bytes that credit may not take an ONU's grant beyond.
        """
        native = np.asarray(native, np.float64)
        if reports is not None:
            self._needs.hear(now, reports)
        plan, room = self._current(now), capacity - native.sum()
        if plan is None or not room > 0:
            return native
        edges = np.empty((2, len(self.series)))
        edges[0], edges[1] = window
        first, last = (edges - plan.start) / plan.interval
        if not 0 <= (length := last - first).min() <= length.max() < np.inf:
            raise InputError("a window needs finite times, and may not end before it starts")
        if first.min() >= len(plan.tiers):
            return native
        advised = plan.between(first, last)
        grant = advised[-1]
        if reports is None:
            tiers = np.minimum(advised, grant)
        else:
            # The grant still leads under overload, where it is fair, and shares what no quantile asks for.
            needs = self._needs.forecast(plan, first, last, advised[:-1], native)
            tiers = np.concatenate([np.minimum(needs[:1], grant), needs, np.maximum(needs[-1:], grant)])
        headroom = np.maximum(limit - native, 0)
        if self._ipact and not headroom.all():
            room *= _LENT_WHILE_HELD
        self._needs.credit = credit = _fill(np.minimum(np.maximum(tiers, 0), headroom), room)
        return native + credit

    def _current(self, now: int) -> Plan | None:
        plan = self._plan
        return plan if plan and plan.start - self._skew <= now < plan.end else None


def _fill(tiers: Array, room: float) -> Array:
    """Raise all ONUs through the tiers together until `room` is spent."""
    below, spent = np.zeros(tiers.shape[1]), 0.0
    for tier, total in zip(tiers, tiers.sum(axis=1).tolist(), strict=True):
        if total > room:
            return below + (tier - below) * ((room - spent) / (total - spent))
        below, spent = tier, total
    return below
