"""Varied synthetic traffic, from which the network learns its starting weights. No real trace goes in.

Each call draws one series of a random kind. NaN marks a missing sample.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

Series = NDArray[Any]


def _between(rng: Generator, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _wander(rng: Generator, length: int, memory: float, tail: float = 30) -> Series:
    """Unit noise that forgets over `memory` samples."""
    keep, lead = np.exp(-1 / memory), min(int(3 * memory), 2000)
    shocks = rng.standard_t(tail, length + lead) * np.sqrt((tail - 2) / tail)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks)[lead:]


def _with_gaps(rng: Generator, values: Series, longest: float) -> Series:
    if rng.random() < 0.25:
        values[rng.random(len(values)) < _between(rng, 0.001, 0.1)] = np.nan
    for _ in range(rng.poisson(0.3)):
        start = rng.integers(len(values))
        values[start : start + int(_between(rng, 1, longest))] = np.nan
    return values


def _on_time(rng: Generator, length: int, on: float, off: float) -> Series:
    """The share of each interval that a Pareto source is on. `on` and `off` are the least durations."""
    pairs = int(2 * length / (on + off)) + 2
    lengths = np.array([off, on]) * (1 + rng.pareto(rng.uniform(1.1, [1.8, 2.2]), (pairs, 2)))
    edges, sent = np.cumsum(lengths), np.cumsum(lengths * [0, 1])
    return np.diff(np.interp(np.arange(length + 1) + rng.uniform(0, length), edges, sent))


def _packets(rng: Generator, rate: Series) -> Series:
    """Bytes in Poisson packets of random size, `rate` an interval."""
    count = rng.poisson(rate)
    small, large = rng.uniform(60, 200), rng.uniform(500, 1500)
    if rng.random() < 0.5:
        return np.maximum(
            count * (small + large) / 2 + np.sqrt(count) * rng.normal(0, large / 4, len(count)), 0
        )
    big = rng.binomial(count, rng.uniform(0.05, 1))
    return big * large + (count - big) * small


def _on_off(rng: Generator, length: int) -> Series:
    on = _between(rng, 0.5, 10)
    off = on * _between(rng, 0.3, 20) if rng.random() < 0.9 else on / 100
    sources = round(_between(rng, 0.7, 8 if rng.random() < 0.9 else 32))
    peaks = rng.lognormal(0, rng.choice([0, 0, 0.7]), sources) * _between(rng, 2, 1000)
    rate = sum(peak * _on_time(rng, length, on, off) for peak in peaks)
    return _packets(rng, np.maximum(rate, 0))


def _periodic(rng: Generator, length: int) -> Series:
    """Voice, video or polling: a jittered burst each period, sent at a finite rate."""
    period = round(_between(rng, 2, 60)) if rng.random() < 0.3 else _between(rng, 2, 60)
    count = int(length / period) + 2
    jitter = _between(rng, 0.01, 2) * _wander(rng, count, _between(rng, 0.1, 10), 4)
    starts = period * (np.arange(count) - rng.random()) + jitter
    sizes = _between(rng, 80, 50_000) * np.exp(
        _between(rng, 0.01, 0.7) * _wander(rng, count, _between(rng, 0.1, 30), 4)
    )
    if rng.random() < 0.3:
        sizes[:: rng.integers(2, 30)] *= rng.uniform(1.5, 5)
    if rng.random() < 0.3:
        sizes *= _on_time(rng, count, _between(rng, 2, 100), _between(rng, 1, 50)) > 0.5
    pieces = rng.integers(1, 9)
    times = starts[:, None] + np.arange(pieces) / pieces * _between(rng, 0.03, max(period / 2, 1))
    return np.histogram(
        times, length, (0, length), weights=np.repeat(sizes[:, None] / pieces, pieces, axis=1)
    )[0]


def _trains(rng: Generator, length: int) -> Series:
    """Transfers that come and go, each a train of equal packets at its own pace."""
    values, size, pace = np.zeros(length), rng.uniform(500, 1500), _between(rng, 0.4, 5)
    for _ in range(int(length * _between(rng, 0.001, 0.1)) + 1):
        gaps = pace * rng.lognormal(0, 0.3) * rng.gamma(8, 1 / 8, min(int(2 * (1 + rng.pareto(1.2))), 500))
        times = (rng.uniform(0, length) + np.cumsum(gaps)).astype(int)
        np.add.at(values, times[times < length], size)
    return values


def _background(rng: Generator, length: int) -> Series:
    drift = np.exp(rng.uniform(0, 1.2) * _wander(rng, length, _between(rng, 1, 500)))
    return _packets(rng, _between(rng, 0.002, rng.choice([1, 2000])) * drift)


def packet_series(rng: Generator, length: int) -> Series:
    """Bytes in each 2 ms from one to three kinds of source, now and then with a change of kind."""
    kinds = (_on_off, _periodic, _trains, _background)
    chosen = rng.choice(len(kinds), rng.choice([1, 1, 2, 3]), p=[0.35, 0.3, 0.15, 0.2])
    values = np.sum([kinds[kind](rng, length) for kind in chosen], axis=0, dtype=float)
    if rng.random() < 0.15:
        values = np.minimum(values, values.max() * rng.uniform(0.3, 0.9))
    if rng.random() < 0.1:
        start = rng.integers(length)
        values[start:] = kinds[rng.integers(len(kinds))](rng, length)[start:]
    return _with_gaps(rng, values, 100)


def _day_shape(rng: Generator, phase: Series) -> Series:
    """From 0 to 1: a plateau of waking or office hours, with bumps."""
    hour = (24 * phase + 24) % 24
    rise, fall = rng.uniform(3, 8), rng.uniform(12, 21)
    shape = (
        1
        / (1 + np.exp((rise - hour) / rng.uniform(0.4, 1.8)))
        / (1 + np.exp((hour - fall) / rng.uniform(0.5, 2.5)))
    )
    for _ in range(rng.integers(1, 5)):
        bump = np.exp((np.cos(2 * np.pi * (phase - rng.uniform(0.2, 0.9))) - 1) * _between(rng, 2, 40))
        shape += rng.uniform(0, 0.7) * bump
    return shape / shape.max()


def _repeating(rng: Generator, length: int, period: int, memory: float) -> Series:
    """Unit noise that forgets over `memory` samples, and comes again each period."""
    spectrum = np.fft.rfft(rng.standard_t(6, period)) / np.hypot(
        1, 2 * np.pi * memory * np.fft.rfftfreq(period)
    )
    cycle = np.fft.irfft(spectrum, period)
    return np.resize((cycle - cycle.mean()) / (cycle.std() + 1e-9), length)


def _crowds(rng: Generator, length: int, day: int, memory: float, tail: float) -> Series:
    """Unit noise from two crowds that take turns, so that how long it lasts depends on the time of day."""
    turn = rng.uniform(0, 1.1) * _repeating(rng, length, day, day / 24 * _between(rng, 1.5, 12))
    one, other = (_wander(rng, length, memory * rng.lognormal(0, 0.5), tail) for _ in range(2))
    return np.cos(turn) * one + np.sin(turn) * other


def _habits(rng: Generator, length: int, day: int, size: float) -> Series:
    """The log of a factor that is peculiar to each time of day and of the week. A part fades with days."""
    daily, weekly = (_repeating(rng, length, n * day, day / 24 * _between(rng, 0.2, 3)) for n in (1, 7))
    days, keep = length // day + 31, np.exp(-1 / _between(rng, 1, 20))
    shocks = _wander(rng, days * day, day / 24 * _between(rng, 0.5, 5)).reshape(days, day)
    fading = lfilter([np.sqrt(1 - keep**2)], [1, -keep], shocks, axis=0).ravel()[-length:]
    return size * (rng.random(3) * [0.6, 0.5, 0.6]) @ [daily, weekly, fading]


def _days_off(rng: Generator, days: int) -> tuple[Series, Series]:
    """For each day, how far it is a day off, and its level: weekends, holidays and longer breaks."""
    week = np.array([0, 0, 0, 0, rng.uniform(0, 0.25), rng.uniform(0.5, 1), 1])
    off, level = week[(np.arange(days) + rng.integers(7)) % 7], np.ones(days)
    off[rng.random(days) < 0.025] = 1
    for _ in range(rng.poisson(days / 50)):
        start, length, ramp = rng.integers(days), rng.uniform(3, 25), rng.uniform(0.5, 10)
        depth = np.clip(
            np.minimum(np.arange(days) - start, start + length + ramp - np.arange(days)) / ramp, 0, 1
        )
        off = np.maximum(off, np.minimum(depth * rng.uniform(0, 1.5), 1))
        level *= np.exp(depth * rng.normal(-0.4, 0.45))
    return off, level


def seasonal_series(rng: Generator, length: int, day: int) -> Series:
    """Counters of anything from a near-idle cell to a backbone link, with `day` samples a day."""
    time = np.arange(length) / day + rng.random()
    date, phase, hours = time.astype(int), time % 1, day / 24
    phase += _between(rng, 0.0005, 0.01) * _wander(rng, length, hours * 8)  # early and late days
    working = _day_shape(rng, phase)
    change = rng.uniform(0, 0.8) * rng.random()
    resting = ((1 - change) * working + change * _day_shape(rng, phase)) * np.exp(
        rng.normal(-0.3, 0.6) * rng.random()
    )
    off, level = _days_off(rng, date[-1] + 1)
    noise = _between(rng, 0.005, 0.1) if rng.random() < 0.45 else _between(rng, 0.1, 0.9)
    off_level = np.exp(rng.normal(0, min(noise + 0.02, 0.12) * rng.random(), 7))[date % 7]
    busy = (working + (resting - working) * off[date]) * off_level
    busy *= np.exp(_between(rng, 0.01, 0.15) * _wander(rng, len(off), 0.3, 5))[date]
    busy *= (level * np.exp(_between(rng, 0.01, 0.3) * _wander(rng, len(off), _between(rng, 2, 30))))[date]
    for _ in range(rng.poisson(noise**0.5)):  # users move in or away, as when a neighbouring cell changes
        start, theirs = rng.integers(length), _day_shape(rng, phase) * _between(rng, 0.1, 2)
        busy[start:] = busy[start:] * rng.uniform(0.4, 1.2) + theirs[start:] * (rng.random() < 0.6)
    for _ in range(rng.poisson(length / day * _between(rng, 0.01, 0.3))):  # events of some hours
        start = rng.integers(length)
        busy[start : start + int(hours * _between(rng, 2, 14))] *= 1 + rng.exponential(noise + 0.02)
    floor = _between(rng, 0.003 if noise > 0.3 else 0.03, 1) if rng.random() < 0.93 else 30
    nights = level ** rng.uniform(0, 1) * np.exp(rng.normal(-0.1, 0.1) * off)
    mean = floor * np.interp(time, np.arange(len(off)) + 0.6, nights) + busy

    tail = _between(rng, 3, 30)
    drift = _between(rng, 0.01, 0.25) * _wander(rng, length, hours * _between(rng, 48, 1500))
    swell = (
        noise
        * _between(rng, 0.2, 3)
        / (1 + noise)
        * _crowds(rng, length, day, hours * _between(rng, 0.7, 12), tail)
    )
    if rng.random() < 0.4:
        swell = np.convolve(swell, [0.3, 0.5, 0.2], "same")
    for _ in range(rng.poisson(0.4)):
        drift[rng.integers(length) :] += rng.standard_t(3) * 0.25
    mean *= np.exp(np.clip(drift + swell + _habits(rng, length, day, noise / (1 + noise) + 0.02), -8, 8))
    relative = noise * np.minimum((mean / mean.mean()) ** -rng.uniform(0, 0.6), 3)
    relative *= np.exp(rng.uniform(0, 0.3) * _wander(rng, length, hours * 50))
    relative *= np.exp(rng.uniform(0, 0.25) * _repeating(rng, length, day, 3 * hours))
    shocks, root = _crowds(rng, length, day, _between(rng, 0.15, 2), tail), rng.choice([2, 3, 3, 5, 50])
    values = mean * np.clip(1 + relative * shocks / root, 0, 20 ** (1 / root)) ** root
    bursts = (rng.random(length) < _between(rng, 0.001, 0.08)) * rng.exponential(
        noise * rng.uniform(0, 4), length
    )
    values += lfilter([1], [1, -rng.uniform(0, 0.6)], bursts) * np.sqrt(mean * mean.mean())
    if rng.random() < 0.1:
        values = np.minimum(values, np.quantile(values, rng.uniform(0.7, 0.99)))
    if rng.random() < 0.35:  # control channels, or a counter's own offset
        values += values.mean() * _between(rng, 0.03, 5)
    if rng.random() < 0.08:
        values = np.floor(values / values.mean() * _between(rng, 0.3, 20))
    for _ in range(rng.poisson(0.2)):
        start = rng.integers(length)
        values[start : start + int(hours * _between(rng, 1, 100))] = 0
    return _with_gaps(rng, values, 100 * hours)
