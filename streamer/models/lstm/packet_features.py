"""Features of packet traffic: recent values, their spread, and what came one likely period ago."""

import numpy as np

from streamer.models.compiled import kernel
from streamer.records import Array

F = np.float32
_LAGS = 64  # periods up to this are found
_SHOWN = 20  # newest values that the cell sees one by one
_MEMORY = 512
# A tracker: the mean distance between values `_LAGS - i` apart, then these.
_COUNT, _MEAN, _ACTIVE, _SPREAD, _DUTY, _QUIET = range(_LAGS, _LAGS + 6)
WIDTHS = (_LAGS + 8, _SHOWN + 12, 8, 4)


@kernel
def _track(tracker: Array, values: Array) -> None:
    """Take in the newest value. Each move is bounded, so that a spike leaves little trace."""
    value = values[_LAGS]
    mean, spread = tracker[_MEAN], tracker[_SPREAD]
    tracker[_COUNT] = min(tracker[_COUNT] + F(1), F(_MEMORY))
    rate = F(1) / tracker[_COUNT]
    bound = F(8) * max(spread, F(0.1) * mean) if mean + spread > 0 else value
    tracker[_MEAN] = mean + rate * min(value - mean, bound)
    tracker[_DUTY] += rate * (F(value > 0) - tracker[_DUTY])
    tracker[_QUIET] = F(0) if value > 0 else tracker[_QUIET] + F(1)
    if value > 0:  # an idle series remembers how large its bursts are
        tracker[_ACTIVE] = min(tracker[_ACTIVE] + F(1), F(_MEMORY))
        distance = min(abs(value - tracker[_MEAN]), bound)
        tracker[_SPREAD] = max(spread + (distance - spread) / tracker[_ACTIVE], F(1e-6) * value)
    elif tracker[_QUIET] > 8 * _MEMORY:  # exactly zero: decaying into denormal floats is slow
        tracker[:_LAGS] = 0
        tracker[_MEAN] = tracker[_DUTY] = 0
    rate = max(rate, F(2 / _MEMORY))
    least = F(1e-6) * bound
    for i in range(_LAGS):
        tracker[i] += rate * (min(abs(value - values[i]), bound) + least - tracker[i])


@kernel
def fill(
    contexts: Array,
    trackers: Array,
    rows: Array,
    fresh: Array,
    steps: Array,
    inputs: Array,
    signals: Array,
    anchors: Array,
    placing: Array,
) -> None:
    """See `features.describe`."""
    values, z = np.empty(_LAGS + 1, F), np.zeros(2 * _LAGS + 1, F)
    weights = np.empty(_LAGS, F)
    for n in range(len(contexts)):
        context, tracker, shown = contexts[n], trackers[rows[n]], inputs[n]
        missing = 0
        for i in range(_LAGS + 1):
            values[i] = context[i]
            missing += context[i] != context[i]
        if missing:
            held = tracker[_MEAN]
            for i in range(_LAGS + 1):
                held = values[i] = context[i] if context[i] == context[i] else held
        if fresh[n]:
            _track(tracker, values)

        mean = tracker[_MEAN]
        # Non-negative floats order as their bits do, and integer extremes vectorise.
        bits, distances = values.view(np.int32), tracker.view(np.int32)
        high, low, closest = np.int32(0), np.int32(2**31 - 1), np.int32(2**31 - 1)
        usual = F(0)
        for i in range(_LAGS):
            high, low = max(high, bits[i + 1]), min(low, bits[i + 1])
            closest = min(closest, distances[i])
            usual += tracker[i]
        highest, lowest = np.int32(high).view(F), np.int32(low).view(F)
        unit = max(tracker[_SPREAD], max(highest - mean, mean - lowest) / F(6))
        scale = F(1) / unit if unit > F(1e-18) else F(0)
        best = np.int32(closest).view(F) + F(1e-4) * usual + F(1e-30)
        long, energy = F(0), F(0)
        for i in range(_LAGS):
            z[i + 1] = (values[i + 1] - mean) * scale
            long += z[i + 1]
            energy += z[i + 1] * z[i + 1]
            likeness = best / (tracker[i] + F(1e-4) * usual + F(1e-30))
            likeness *= likeness
            likeness *= likeness
            weights[i] = likeness * likeness
        short = F(0)
        for i in range(_SHOWN):
            shown[i] = F(0.5) * z[_LAGS - i]
        for i in range(4):
            short += F(0.25) * z[_LAGS - i]
        last, periodic = z[_LAGS], best * F(_LAGS) / (usual + F(1e-30))
        shown[_SHOWN] = long / F(_LAGS)
        shown[_SHOWN + 1] = F(0.5) * np.sqrt(energy / F(_LAGS))
        shown[_SHOWN + 2] = F(0.3) * (highest - mean) * scale
        shown[_SHOWN + 3] = F(0.3) * (lowest - mean) * scale
        shown[_SHOWN + 4] = F(0.5) * min(mean * scale, F(6))
        shown[_SHOWN + 5] = tracker[_SPREAD] * scale
        shown[_SHOWN + 6] = np.sqrt(tracker[_DUTY])
        shown[_SHOWN + 7] = tracker[_QUIET] / (tracker[_QUIET] + F(32))
        shown[_SHOWN + 8] = min(periodic, F(2))
        shown[_SHOWN + 9] = min(tracker[_LAGS - 1] * F(_LAGS) / (usual + F(1e-30)), F(2))
        shown[_SHOWN + 10] = F(missing) / F(_LAGS) + F(context[_LAGS] != context[_LAGS])
        shown[_SHOWN + 11] = F(2) * min(abs(last - z[_LAGS - 1]), F(1))

        for k in range(len(steps)):
            step = min(steps[k], _LAGS)
            before = z[step:]  # before[i] is `_LAGS - i` before the target; zero where that is yet to come
            total, first, second, earlier, later = F(1e-12), F(0), F(0), F(0), F(0)
            shifted = z[step - 1 :]
            for i in range(_LAGS):
                weight = weights[i] if i <= _LAGS - step else F(0)
                total += weight
                first += weight * before[i]
                second += weight * before[i] * before[i]
                earlier += weight * shifted[i]
                later += weight * before[i + 1]
            echo = first / total
            signal, anchor = signals[n, k], anchors[n, k]
            anchor[0], anchor[1], anchor[2], anchor[3] = last, short, echo, long / F(_LAGS)
            signal[0], signal[1] = F(0.5) * last, F(0.5) * echo
            signal[2] = np.sqrt(max(second / total - echo * echo, F(0)))
            signal[3], signal[4] = F(0.5) * earlier / total, F(0.5) * later / total
            signal[5], signal[6], signal[7] = F(step == 1), F(2) / F(step + 1), F(1) / np.sqrt(total + F(1))
            placing[n, k, 0], placing[n, k, 1] = mean, unit
