"""Hourly traffic of a fleet of cells, with daily and weekly shape, slow drift, noise and rare surges."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np
from numpy.typing import NDArray

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday
_DRIFT_MEMORY, _DRIFT = 0.98, 0.12  # an AR(1) process in the logarithm: its coefficient and deviation
_SURGE_CHANCE = 0.002


def stream(cells: int, first_hour: int = 0, seed: int = 0) -> Iterator[NDArray[np.float64]]:
    """Megabytes [cell] in each hour, without end. `first_hour` counts from 1970, in UTC.

    Each cell is a mix of offices, busy by day on weekdays, and homes, busy in the evening and at weekends.
    """
    rng = np.random.default_rng(seed)
    size = rng.lognormal(np.log(2_000), 0.7, cells)
    offices = rng.beta(1.2, 1.8, cells)
    shift = rng.normal(0, 0.7, cells)
    noise = rng.uniform(0.04, 0.2, cells)
    drift = rng.normal(0, _DRIFT, cells)
    for hour in count(first_hour):
        weekend = (hour // 24 + _EPOCH_WEEKDAY) % 7 >= 5
        clock = hour % 24 + shift
        work = _peak(clock, 13, 2.0) * (0.25 if weekend else 1.0)
        home = _peak(clock, 20.5, 3.0) + _peak(clock, 12, 2.0) * (0.65 if weekend else 0.35)
        drift = _DRIFT_MEMORY * drift + rng.normal(0, _DRIFT * np.sqrt(1 - _DRIFT_MEMORY**2), cells)
        surge = np.where(rng.random(cells) < _SURGE_CHANCE, rng.uniform(1.5, 3, cells), 1)
        shape = 0.08 + offices * work + (1 - offices) * home
        yield size * shape * surge * np.exp(drift + noise * rng.standard_normal(cells))


def hours(cells: int, length: int, first_hour: int = 0, seed: int = 0) -> NDArray[np.float64]:
    """The first hours of `stream`, as megabytes [hour, cell]."""
    return np.array(list(islice(stream(cells, first_hour, seed), length)))


def _peak(clock: NDArray[np.float64], at: float, sharpness: float) -> NDArray[np.float64]:
    return np.exp(sharpness * (np.cos((clock - at) * np.pi / 12) - 1))
