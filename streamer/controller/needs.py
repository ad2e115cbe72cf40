"""How much credit each ONU will need, given the advice and the queue reports that are newer than it.

What a report adds depends on the traffic. After a rise, an ON/OFF source sends yet more, as it was ON for
only part of the time, but a periodic one falls silent. So the mix is learned: each report also tells how much
credit its burst needed. All ONUs share one regression, in units of each one's own scale.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamer.controller.plan import Plan
from streamer.controller.regression import Regression
from streamer.records import LARGEST_VALUE, LEVELS, Array

_NEED_LEVELS = (0.1, 0.3, 0.5, 0.65, 0.75, 0.83, 0.9, 0.95, 0.99)  # densest where room tends to run out
_LEAST_SCALE, _USUAL_SCALE = 1_000, 100_000  # bytes in a window
_LARGEST_INPUT = 4
_RATES = 3  # how many cycles' reported rates are inputs
_INPUTS = _RATES + 2 * len(LEVELS) + 7
_CYCLES = 32  # how long a forecast waits for its report: longer than any round trip
_EXAMPLES, _BATCH = 16_384, 192
_LESSON_GAP = 1_500  # µs, so that short cycles cost little more learning than 2 ms ones

# An example is the inputs, then these columns. Until its report comes, `_EXCESS` lacks the bytes needed.
_EXCESS, _SCALE = _INPUTS, _INPUTS + 1


class Reports(NamedTuple):
    """Each ONU's newest queue report that has reached the OLT. NaN stands for what is not known."""

    rate: ArrayLike  # bytes a second that arrived since the report before: received, plus the queue's change
    needed: ArrayLike  # bytes received in its burst, plus its queue, less that burst's native grant
    unheard: ArrayLike = 0  # bursts that have been granted since


class Needs:
    """Call `hear` once a cycle. If there is credit to give, call `forecast`, then set `credit`.

    The regression gives each need's excess over the reported rate, so at first that rate is the forecast.
    """

    def __init__(self, onus: int) -> None:
        self.credit, self._last_credit = np.zeros(onus), np.zeros(onus)
        self._rng = np.random.default_rng(0)
        self._regression = Regression(_INPUTS, _NEED_LEVELS, self._rng)
        self._rates = np.zeros((_RATES, onus))  # bytes a µs, newest first
        self._unheard, self._onus = np.zeros(onus, np.intp), np.arange(onus)
        self._waiting = np.zeros((_CYCLES, onus, _SCALE + 1), np.float32)  # a scale of 0 marks no example
        self._examples = np.zeros((_EXAMPLES, _SCALE + 1), np.float32)
        self._cycle = self._count = self._learned_count = self._learned_at = 0

    def hear(self, now: int, reports: Reports) -> None:
        """Learn from the bursts whose reports have come, and begin the next cycle."""
        self._rates[1:] = self._rates[:-1]
        self._rates[0] = _within(reports.rate, 0, LARGEST_VALUE) / 1e6
        self._unheard[:] = _within(reports.unheard, 0, _CYCLES - 1)
        self._complete_examples(reports.needed)
        if self._count > self._learned_count and abs(now - self._learned_at) >= _LESSON_GAP:
            self._learned_at, self._learned_count = now, self._count
            batch = self._examples[self._rng.integers(min(self._count, _EXAMPLES), size=_BATCH)]
            scale = batch[:, _SCALE]
            self._regression.learn(batch[:, :_INPUTS], batch[:, _EXCESS] / scale, scale / scale.sum())
        self._cycle += 1
        self._waiting[self._cycle % _CYCLES, :, _SCALE] = 0
        self._last_credit, self.credit = self.credit, np.zeros(len(self._onus))

    def forecast(self, plan: Plan, first: Array, last: Array, advised: Array, native: Array) -> Array:
        """Bytes [level, onu] in a window. Its edges are counted in steps; `advised` is its quantiles."""
        length = last - first
        recent = self._rates * (length * plan.interval)
        uncovered = _within(last - len(plan.tiers), 0, length)
        advised = advised + self._rates[0] * (uncovered * plan.interval)
        advised_before = plan.between(first - length, first)[:-1]
        scale = np.maximum(advised[-1], recent.max(axis=0)) + _LEAST_SCALE
        surprises = np.concatenate([recent[1:], advised_before, advised]) - recent[0]
        amounts = np.concatenate([surprises, [recent[0], native, self._last_credit]]) * (2 / scale)
        setting = [np.log(scale / _USUAL_SCALE), 2 * first - 1, length - 1, uncovered, self._unheard]
        example = self._waiting[self._cycle % _CYCLES]
        example[:, :_INPUTS] = _within(np.concatenate([amounts, setting]), -_LARGEST_INPUT, _LARGEST_INPUT).T
        example[:, _EXCESS], example[:, _SCALE] = -recent[0], scale
        return recent[0] + np.sort(self._regression.predict(example[:, :_INPUTS])).T * scale

    def _complete_examples(self, needed: ArrayLike) -> None:
        cycles = (self._cycle - self._unheard) % _CYCLES
        examples = self._waiting[cycles, self._onus]
        self._waiting[cycles, self._onus, _SCALE] = 0
        examples[:, _EXCESS] += np.asarray(needed)
        examples = examples[(examples[:, _SCALE] > 0) & np.isfinite(examples[:, _EXCESS])]
        self._examples[np.arange(self._count, self._count + len(examples)) % _EXAMPLES] = examples
        self._count += len(examples)


def _within(values: ArrayLike, least: float, most: ArrayLike) -> Array:
    """Clipped, with NaN as the least."""
    return np.fmin(np.fmax(values, least), most)
