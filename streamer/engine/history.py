"""Each series' recent warped values, in a ring indexed by slot, with a count of what went in.

A gap is NaN. A late sample fills its gap, and a resent one replaces the first.
"""

import numpy as np

from streamer.models.columns import Column, Columns
from streamer.models.compiled import U, kernel
from streamer.models.timescale import Timescale
from streamer.records import Array

NEVER = -(2**62)
COUNTS = ("samples", "missing", "late", "duplicate", "digest")


class History:
    def __init__(self, timescale: Timescale) -> None:
        self._timescale = timescale
        half, day = timescale.context // 2, max(timescale.day, 1)
        self._stride = half - half % (7 * day if 7 * day <= half else day)
        self.counts = np.zeros(len(COUNTS), np.int64)
        self.state = Columns(
            {},
            values=Column((timescale.window,), np.float32, np.nan),
            last=Column((), np.int64, NEVER),  # the slot of the newest sample
            age=Column((), np.int64),  # samples so far
            peak=Column((), np.float32),  # the largest warped value so far
            key=Column((), np.int64),  # a hash of the series' name
        )

    def record(self, rows: Array, slots: Array, values: Array, warped: Array) -> tuple[Array, Array]:
        """Store samples. Returns the contexts that end at `slots`, and which samples are fresh."""
        contexts = np.empty((len(rows), self._timescale.context), np.float32)
        fresh = np.empty(len(rows), np.bool_)
        ring, last, age, peak, key = self.state.arrays.values()
        _store(ring, last, age, peak, key, self.counts, rows, slots, values, warped, fresh)
        _read(ring, last, rows, slots, self._stride, contexts)
        return contexts, fresh

    def windows(self, rows: Array) -> tuple[Array, Array]:
        """All that is kept of each series, up to its newest sample, and that sample's slot."""
        windows, last = np.empty((len(rows), self._timescale.window), np.float32), self.state["last"]
        _read(self.state["values"], last, rows, last[rows], self._stride, windows)
        return windows, last[rows]

    def holds(self, rows: Array, slot: int) -> Array:
        """Whether each series has a value for a slot that lies within its history."""
        return np.isfinite(self.state["values"][rows, slot % self._timescale.window])

    def forget(self, rows: Array) -> None:
        self.state["values"][rows], self.state["last"][rows] = np.nan, NEVER


@kernel
def _store(
    ring: Array,
    last: Array,
    age: Array,
    peak: Array,
    key: Array,
    counts: Array,
    rows: Array,
    slots: Array,
    values: Array,
    warped: Array,
    fresh: Array,
) -> None:
    size, bits = ring.shape[1], values.view(np.uint64)
    for s in range(len(rows)):
        row, slot = rows[s], slots[s]
        known, ahead = values[s] == values[s], slot - last[row]
        fresh[s] = known and ahead > 0
        if fresh[s]:
            if last[row] != NEVER:
                counts[1] += ahead - 1
            for skipped in range(slot - min(ahead, size) + 1, slot):
                ring[row, skipped % size] = np.nan
            last[row] = slot
            age[row] += 1
        elif known:
            late = ahead <= -size or np.isnan(ring[row, slot % size])
            counts[2 if late else 3] += 1
            age[row] += late
        if known and ahead > -size:
            ring[row, slot % size], peak[row] = warped[s], max(peak[row], warped[s])
            mixed = (U(key[row]) + U(slot) * U(0x9E3779B97F4A7C15)) ^ bits[s]
            mixed = (mixed ^ (mixed >> U(31))) * U(0xD6E8FEB86659FD93)
            counts[0] += 1
            counts[4] = np.int64((U(counts[4]) + (mixed ^ (mixed >> U(32)))) & U(2**63 - 1))


@kernel
def _read(ring: Array, last: Array, rows: Array, slots: Array, stride: int, out: Array) -> None:
    """A long silence is shortened by whole strides, so that what was last known stays in view."""
    size, length = ring.shape[1], out.shape[1]
    for s in range(len(rows)):
        row, silence = rows[s], slots[s] - last[rows[s]]
        if silence > stride:
            silence = (silence - 1) % stride + 1
        first = min(max(length - size - silence, 0), length)
        end = length - max(silence, 0)
        source = (last[row] + silence - length + 1 + first) % size
        unwrapped = min(end - first, size - source)
        for i in range(first):
            out[s, i] = np.nan
        for i in range(unwrapped):
            out[s, U(first + i)] = ring[row, U(source + i)]
        for i in range(end - first - unwrapped):
            out[s, U(first + unwrapped + i)] = ring[row, i]
        for i in range(end, length):
            out[s, i] = np.nan
