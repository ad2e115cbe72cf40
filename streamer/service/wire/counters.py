"""Turns cumulative counters into amounts on the interval grid. What is counted is conserved.

Traffic is taken as even between two readings. A reading just short of an interval's end closes that
interval with an estimate, so that jitter does not delay it by a whole poll; the next one repays the error.
"""

import logging
import math
from collections import OrderedDict
from typing import Any, NamedTuple

import numpy as np

from streamer.records import Array, InputError, Sample, Saved
from streamer.service.wire.mapping import Reading, cut_time_advice
from streamer.service.wire.settings import InputSettings
from streamer.service.wire.values import show
from streamer.settings import SECOND, format_duration

log = logging.getLogger(__name__)

_EARLY = 0.1  # the share of an interval by which a reading may fall short of its end and still close it
_BURST, _SMALL_STEP = 2, 2**20  # a step is plausible up to _BURST times the peak rate, plus _SMALL_STEP
_PEAK_DECAY, _GAP_DECAY = 0.99, 0.8  # at each reading; faster in a gap, which a freak peak can cause
_IDLE_INTERVALS, _IDLE_TIME = 200, 600 * SECOND  # a counter is forgotten once both have passed

Key = tuple[str | None, str]


class _Counter(NamedTuple):
    time: int  # of the last reading
    total: int  # the last reading
    edge: int  # the start of the interval that is still open
    owed: float  # counted up to `time` but not yet given to an interval
    peak: float  # the highest recent rate, a microsecond
    just_reset: bool
    seen: int  # the table's clock at the last reading
    known_from: int  # an interval that starts before this was not counted in full
    overtaken: int = 0  # readings in a row that were stamped before the last


_COLUMN_TYPES = (np.int64, np.uint64, np.int64, np.float64, np.float64, np.bool_, *[np.int64] * 3)


class Counters:
    def __init__(self, settings: InputSettings, interval: int) -> None:
        self._settings, self._interval = settings, interval
        self._modulus = 2**32 if settings.kind == "counter32" else 2**64
        self._idle = max(_IDLE_INTERVALS * interval, _IDLE_TIME)
        self._table: OrderedDict[Key, _Counter] = OrderedDict()  # the longest idle first
        # Moves only by the steps of counters in good order, so a wild timestamp makes nothing look idle.
        self._clock = 0
        self._warned: set[str] = set()

    def spread(self, readings: list[Reading], source: Any) -> list[Sample]:
        """The intervals that these readings complete, oldest first. Changes nothing if it raises."""
        changed: dict[Key, _Counter] = {}
        samples: list[Sample] = []
        for reading in readings:
            if reading.value is None:
                continue  # as a missed poll: the next reading covers it
            key = reading.group, reading.series
            changed[key], amounts = self._step(changed.get(key) or self._table.get(key), reading)
            for start, amount in amounts:
                # A backlog is that of the moment of reading, so it goes with the newest interval only.
                backlog = reading.backlog if start == amounts[-1][0] else None
                samples.append(Sample(reading.group, start, reading.series, amount, backlog, source))
        self._commit(changed)
        return sorted(samples, key=lambda sample: sample.time)

    def _step(self, last: _Counter | None, reading: Reading) -> tuple[_Counter, list[tuple[int, float]]]:
        time, count, interval = reading.time, self._count(reading), self._interval
        fresh = _Counter(time, count, time - time % interval, 0.0, 0.0, False, self._clock, time)
        if last is None:
            return fresh, []
        span, step = time - last.time, (count - last.total) % self._modulus
        far = abs(span) > self._settings.max_spread * interval
        if span < 0:
            # An earlier time with a higher count means a wrong stamp: the last one, if it happens twice.
            # With a lower count it is resent, or else the device and its clock have restarted.
            patience = (0 if far else 1) if 0 < 2 * step < self._modulus else (3 if far else math.inf)
            if last.overtaken < patience:
                return last._replace(overtaken=last.overtaken + (patience < math.inf)), []
        if far:
            self._warn(
                "gap",
                f"readings of {show(reading.series)} are {abs(span) / SECOND:g} s apart, more than "
                f"input.max_spread intervals of {format_duration(interval)}, which leaves a gap. "
                "If the polls are always this slow, set engine.interval to their period",
            )
            return fresh._replace(peak=last.peak), []
        if span == 0 and count != last.total:
            raise InputError(
                f"two readings of {show(reading.series)} differ but have one timestamp. Either input.group "
                f"and input.series do not tell two counters apart, or timestamps are cut short; "
                f"{cut_time_advice(interval)}"
            )
        if span <= 0:
            return fresh._replace(peak=last.peak) if span else last, []

        ends = range(last.edge + interval, time + int(_EARLY * interval) + 1, interval)
        edge = ends[-1] if ends else last.edge
        if self._is_gap(last, count, step, span):
            after = fresh._replace(edge=edge, peak=last.peak * _GAP_DECAY, just_reset=count < last.total)
            return after, [(end - interval, math.nan) for end in ends[-1:]]

        owed, amounts = last.owed, []
        for end in ends:
            amount = max(0.0, owed + step * (end - last.time) / span)
            owed -= amount
            if end - interval >= last.known_from:
                amounts.append((end - interval, amount))
        peak = max(last.peak * _PEAK_DECAY, step / span)
        seen = max(self._clock, last.seen + span)
        return _Counter(time, count, edge, owed + step, peak, False, seen, last.known_from), amounts

    def _is_gap(self, last: _Counter, count: int, step: int, span: int) -> bool:
        """A fall is a wrap only if the traffic that it implies is like this counter's own; else a reset.

        The step after a reset gets the same test, because an agent that answers 0 once would otherwise
        give its whole count as a spike.
        """
        if last.peak * span >= self._modulus:
            return True  # it may have gone all the way round unseen
        doubtful = count < last.total or last.just_reset
        return doubtful and step > _BURST * last.peak * span + _SMALL_STEP

    def _count(self, reading: Reading) -> int:
        count = reading.value
        assert count is not None
        if not 0 <= count < self._modulus or count != int(count):
            raise InputError(
                f"{show(reading.series)} reads {count}, which a {self._settings.kind} cannot: "
                "check input.kind, or add the number to input.sentinels"
            )
        return int(count)

    def _commit(self, changed: dict[Key, _Counter]) -> None:
        table = self._table
        for key, counter in changed.items():
            table[key] = counter
            table.move_to_end(key)
            self._clock = max(self._clock, counter.seen)
        while table and self._clock - next(iter(table.values())).seen > self._idle:
            table.popitem(last=False)
        while len(table) > self._settings.max_counters:
            table.popitem(last=False)
            self._warn("full", "more counters than input.max_counters: the longest idle are forgotten")

    def _warn(self, cause: str, message: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            log.warning("%s (said once)", message)

    def save(self) -> Saved:
        columns = list(zip(*self._table.values(), strict=True)) or [()] * len(_COLUMN_TYPES)
        arrays: dict[str, Array] = {
            name: np.array(column, dtype)
            for name, column, dtype in zip(_Counter._fields, columns, _COLUMN_TYPES, strict=True)
        }
        return Saved({"clock": self._clock, "keys": [list(key) for key in self._table]}, arrays)

    def restore(self, saved: Saved) -> None:
        """Raises InputError on inconsistent content, and then has changed nothing."""
        try:
            columns: list[list[Any]] = [
                saved.arrays[name].astype(dtype, casting="no").reshape(-1).tolist()
                for name, dtype in zip(_Counter._fields, _COLUMN_TYPES, strict=True)
            ]
            rows = zip(saved.meta["keys"], *columns, strict=True)
            table = OrderedDict(((group, series), _Counter(*row)) for (group, series), *row in rows)
            clock = int(saved.meta["clock"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the saved counters are inconsistent: {error!r}") from None
        if any(abs(counter.time - counter.edge) > self._interval for counter in table.values()):
            raise InputError("the saved counters are inconsistent: a reading is outside its interval")
        self._table, self._clock = table, clock
