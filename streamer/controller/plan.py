"""A record of the grant topic, checked and laid out for one port's ONUs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamer.records import LARGEST_VALUE, LEVEL_NAMES, Array

_TIERS = (*LEVEL_NAMES, "grant")


class Plan(NamedTuple):
    start: int
    end: int
    interval: int
    tiers: Array  # bytes [step, tier, onu]: the quantiles, then the grant

    def between(self, first: Array, last: Array) -> Array:
        """Bytes [tier, onu] between two times, counted in steps. The first step covers earlier times too."""
        total = self.tiers[0] * (np.minimum(last, 1) - np.minimum(first, 1))
        for step in range(1, len(self.tiers)):
            total += self.tiers[step] * np.maximum(np.minimum(last, step + 1) - np.maximum(first, step), 0)
        return total


def read_plan(record: Mapping[str, Any], series: list[str]) -> Plan:
    """An ONU of `series` that the record does not name gets zeros."""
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
    if names != series:
        column = {name: index for index, name in enumerate(names)}
        with_zeros = np.pad(tiers, ((0, 0), (0, 0), (0, 1)))
        tiers = with_zeros[..., [column.get(name, -1) for name in series]]
    return Plan(start, start + len(steps) * interval, interval, tiers)
