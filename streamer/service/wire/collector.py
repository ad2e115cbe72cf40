"""Samples from a collector's records: the mapping, then the counters if the value is cumulative."""

import logging
import math
from typing import Any

from streamer.records import LARGEST_VALUE, Frame, InputError, Sample, Saved
from streamer.service.wire.counters import Counters
from streamer.service.wire.mapping import Mapping, Reading, cut_time_advice
from streamer.service.wire.settings import InputSettings
from streamer.service.wire.values import show
from streamer.settings import SECOND

log = logging.getLogger(__name__)


class CollectorReader:
    def __init__(self, settings: InputSettings, interval: int) -> None:
        self._scale, self._interval, self._shift = settings.scale, interval, settings.time_shift(interval)
        self._mapping = Mapping(settings, interval)
        self._counters = None if settings.kind == "amount" else Counters(settings, interval)
        # Saved readings mean something only while these stay the same.
        self._meaning = repr((interval, settings.kind, settings.value, settings.group, settings.series))
        self._whole_seconds: list[int] = []  # the last different timestamps, while all are whole seconds
        self._first_record = True

    def read(self, record: Any, source: Any) -> list[Frame | Sample]:
        readings = self._mapping.read(record)
        whole_seconds = self._check_resolution(readings)
        for reading in readings:  # the engine would refuse only these, and take the rest of the record
            for number in (None if self._counters else reading.value, reading.backlog):
                if number is not None and not 0 <= number * self._scale <= LARGEST_VALUE:
                    raise InputError(f"{show(reading.series)} reads {number}, outside 0 to {LARGEST_VALUE:g}")
        if self._counters:
            samples = self._counters.spread(readings, source)
        else:
            samples = [
                Sample(
                    group, time + self._shift, series, math.nan if value is None else value, backlog, source
                )
                for time, group, series, value, backlog in readings
            ]
        if self._first_record and not readings:
            log.warning("%s", self._mapping.describe_mismatch(record))
        self._whole_seconds, self._first_record = whole_seconds, False
        scale = self._scale
        return [
            Sample(group, time, series, value * scale, None if backlog is None else backlog * scale, source)
            for group, time, series, value, backlog, _ in samples
        ]

    def _check_resolution(self, readings: list[Reading]) -> list[int]:
        """Refuses a third whole second in a row where intervals are much shorter than a second."""
        if self._interval > SECOND // 4:
            return []
        seen = self._whole_seconds
        for reading in readings:
            if reading.time % SECOND:
                seen = []
            elif reading.time not in seen:
                seen = [*seen, reading.time]
        if len(seen) > 2:
            raise InputError(f"timestamps are cut to whole seconds; {cut_time_advice(self._interval)}")
        return seen

    def save(self) -> Saved:
        meta, arrays = self._counters.save() if self._counters else ({}, {})
        return Saved(meta | {"meaning": self._meaning, "whole_seconds": self._whole_seconds}, arrays)

    def restore(self, saved: Saved) -> None:
        if saved.meta.get("meaning") != self._meaning:
            if saved.arrays:
                log.warning("the input settings have changed, so each counter starts from its next reading")
            return
        whole_seconds = saved.meta.get("whole_seconds")
        if type(whole_seconds) is not list:
            raise InputError("the saved decoder is inconsistent: it has no list of timestamps")
        if self._counters:
            self._counters.restore(saved)
        self._whole_seconds = whole_seconds
