"""Features of traffic with a daily and weekly shape.

Eight profiles each average earlier days in their own way. The network is told what each expects at the
target and how each has done lately. No calendar is used, so any weekend or holiday is found from the data.
"""

import numpy as np

from streamer.models.compiled import kernel
from streamer.records import Array

F = np.float32
_DAYS = 28
_LIKE, _ALL, _RECENT, _WEEKLY, _SAME_DAY, _SAME_HOURS, _YESTERDAY, _LIKE_RECENT = range(8)
_PROFILES = 8
WIDTHS = (1, 48, 32, 32)


@kernel
def _squash(x: float) -> float:
    return F(2) * F(x) / (F(3) + abs(F(x)))


@kernel
def _weekday_likeness(values: Array, known: Array, day: int, start: int, span: int) -> Array:
    """[days back modulo 7, position]: 1 where that weekday runs like the position's own, less elsewhere."""
    week = 7 * day
    shape, count = np.zeros(2 * week, F), np.full(week, F(1e-6))
    for first in range(0, len(values), week):
        part, seen = values[first : first + week], known[first : first + week]
        for i in range(len(part)):
            shape[i] += part[i]
            count[i] += seen[i]
    for i in range(week):
        shape[i] = shape[i + week] = shape[i] / count[i] if count[i] > 0.5 else np.nan
    reach = max(1, day // 4)
    mismatch, sums = np.empty((6, week), F), np.zeros(2 * week + 1)
    for back in range(1, 7):
        other = shape[week - back * day :]
        for i in range(week):
            gap = shape[i] - other[i]
            sums[i + 1] = sums[i] + (gap * gap if gap == gap else 0.0)
        for i in range(week):
            sums[week + i + 1] = sums[week] + sums[i + 1]
        for i in range(week):
            first = i - reach if i >= reach else i - reach + week
            mismatch[back - 1, i] = sums[first + 2 * reach + 1] - sums[first]
    noise = F(1e-30)
    for i in range(week):
        least = mismatch[0, i]
        for back in range(1, 6):
            least = min(least, mismatch[back, i])
        noise += F(1.5) * least / F(week)
    likeness = np.ones((7, span), F)
    for back in range(1, 7):
        phase = start % week
        for i in range(span):
            ratio = min(noise / mismatch[back - 1, phase], F(1))
            likeness[back, i] = ratio * ratio
            phase = phase + 1 if phase + 1 < week else 0
    return likeness


@kernel
def _resemblance(values: Array, known: Array, day: int, memory: float, levelled: float) -> Array:
    """A weight for each earlier day, by how it matched the last hours once `levelled` of its offset is gone."""
    end = len(values)
    fade = np.empty(day + 1, F)
    fade[day], factor = 1, F(np.exp(-1 / memory))
    for i in range(day, 0, -1):
        fade[i - 1] = fade[i] * factor
    now, now_known = values[end - day - 1 :], known[end - day - 1 :]
    distance, closest = np.full(_DAYS + 1, np.inf, F), F(np.inf)
    for back in range(1, min(_DAYS, (end - day - 1) // day) + 1):
        first = end - day - 1 - back * day
        then, then_known = values[first:], known[first:]
        total, offset, square = F(0), F(0), F(0)
        for i in range(day + 1):
            weight, gap = fade[i] * now_known[i] * then_known[i], now[i] - then[i]
            total += weight
            offset += weight * gap
            square += weight * gap * gap
        if total > 0.3 * memory:
            distance[back] = max(square / total - levelled * (offset / total) ** 2, 0) + 1e-30
            closest = min(closest, distance[back])
    for back in range(_DAYS + 1):
        distance[back] = (closest / distance[back]) ** 2 if distance[back] < np.inf else 0
    return distance


@kernel
def _profiles(values: Array, known: Array, day: int, past: int, span: int, level: float) -> Array:
    """[profile, position] over `past` known positions and those to come. The last row is the spread of days."""
    end, start = len(values), len(values) - past
    likeness = _weekday_likeness(values, known, day, start, span)
    same_day = _resemblance(values, known, day, max(day / 2, 1.0), 0.3)
    same_hours = _resemblance(values, known, day, max(day / 8, 1.0), 0.7)
    sums, totals = np.zeros((_PROFILES + 1, span), F), np.zeros((_PROFILES, span), F)
    high, low = np.zeros(span, F), np.full(span, np.inf, F)
    weights, even = np.empty(_PROFILES, F), np.ones(span, F)
    for back in range(1, _DAYS + 1):
        first, last = max(0, back * day - start), min(span, past + back * day)
        if first >= last:
            break
        origin = start - back * day + first
        then, seen = values[origin:end], known[origin:end]
        weights[_LIKE], weights[_LIKE_RECENT] = 0.95**back, 0.75**back
        weights[_ALL], weights[_RECENT], weights[_YESTERDAY] = 0.98**back, 0.75**back, 0.1**back
        weights[_SAME_DAY], weights[_SAME_HOURS] = same_day[back] + 1e-6, same_hours[back] + 1e-6
        weights[_WEEKLY] = back % 7 == 0
        for p in range(_PROFILES):
            if weights[p] > 1e-9:
                alike = likeness[back % 7, first:] if p in (_LIKE, _LIKE_RECENT) else even[first:]
                added, total, common = sums[p, first:], totals[p, first:], weights[p]
                for i in range(last - first):
                    weight = common * (alike[i] + F(1e-4)) * seen[i]
                    added[i] += weight * then[i]
                    total[i] += weight
        squares, alike, common = sums[_PROFILES, first:], likeness[back % 7, first:], weights[_LIKE]
        for i in range(last - first):
            squares[i] += common * (alike[i] + F(1e-4)) * seen[i] * then[i] * then[i]
        if back % 7 == 0:
            for i in range(last - first):
                if seen[i]:
                    high[first + i], low[first + i] = (
                        max(high[first + i], then[i]),
                        min(low[first + i], then[i]),
                    )
    for i in range(span):
        if totals[_WEEKLY, i] > 2.5:  # without its extremes, one holiday does not mark the weeks after it
            sums[_WEEKLY, i] -= (high[i] + low[i]) * F(1 + 1e-4)
            totals[_WEEKLY, i] -= F(2 + 2e-4)
        usual = sums[_LIKE, i] / totals[_LIKE, i] if totals[_LIKE, i] > 0 else F(level)
        spread = sums[_PROFILES, i] / totals[_LIKE, i] - usual * usual
        sums[_PROFILES, i] = np.sqrt(spread) if spread > 0 else 0
        for p in range(_PROFILES):
            sums[p, i] = sums[p, i] / totals[p, i] if totals[p, i] > 0 else usual
    return sums


@kernel
def _faded_mean(values: Array, known: Array, memory: float) -> float:
    """The mean of the known values, each counting less than the one after it."""
    factor, weight, total, added = F(1 - 1 / memory), F(1), F(1e-12), F(0)
    for i in range(len(values) - 1, -1, -1):
        if known[i]:
            total += weight
            added += weight * values[i]
            weight *= factor
            if weight < 0.03:
                break
    return added / total


@kernel
def _lagged(misses: Array, known: Array, lag: int) -> tuple[float, float]:
    """The correlation of `misses` at `lag`, and the mean error left when it is used."""
    later, later_known = misses[lag:], known[lag:]
    count, product, square, error = F(1e-6), F(0), F(1e-30), F(0)
    for i in range(len(later)):
        both = known[i] * later_known[i]
        count += both
        product += both * misses[i] * later[i]
        square += both * (misses[i] * misses[i] + later[i] * later[i])
    correlation = F(2) * product / square
    for i in range(len(later)):
        error += known[i] * later_known[i] * abs(later[i] - correlation * misses[i])
    return correlation, error / count


@kernel
def fill(
    contexts: Array, day: int, steps: Array, inputs: Array, signals: Array, anchors: Array, placing: Array
) -> None:
    """See `features.describe`."""
    end = contexts.shape[1]
    past = min(max(7 * day, 48), max(336, 2 * day), end)
    span, lately = past + steps.max() + 1, max(day // 2, 4)
    values, known = np.empty(end, F), np.empty(end, F)
    misses, moves = np.empty((_PROFILES, past), F), np.zeros(past, F)
    now, before, short = np.empty(_PROFILES, F), np.empty(_PROFILES, F), np.empty(_PROFILES, F)
    daily, weekly = np.empty(_PROFILES, F), np.empty(_PROFILES, F)
    errors = np.empty((3, _PROFILES), F)
    for n in range(len(contexts)):
        context, shown = contexts[n], inputs[n]
        newest, size, count = -1, F(0), F(0)
        for i in range(end):
            if context[i] == context[i]:
                newest, size, count = i, max(size, context[i]), count + F(1)
        for i in range(end):
            known[i] = context[i] == context[i]
            values[i] = context[i] / size if context[i] > 0 else 0
        level = _faded_mean(values, known, max(day, 4))
        profiles = _profiles(values, known, day, past, span, level)
        recent, seen = values[end - past :], known[end - past :]
        seen_count, stale = seen.sum() + F(1e-6), end - 1 - newest
        latest = max(past - 1 - stale, 1)

        for p in range(_PROFILES):
            miss, profile = misses[p], profiles[p]
            bias = F(0)
            for i in range(past):
                miss[i] = (recent[i] - profile[i]) * seen[i]
                bias += miss[i] / seen_count
            weekly[p], now[p] = bias, miss[latest]
            before[p] = miss[latest - 1] if seen[latest - 1] else miss[latest]
            short[p], daily[p] = _faded_mean(miss, seen, 3), _faded_mean(miss, seen, lately)
            error, change, day_error = F(0), F(0), F(0)
            for i in range(past - 1):
                error += abs(miss[i + 1])
                moves[i + 1] = abs(miss[i + 1] - miss[i]) * seen[i] * seen[i + 1]
                change += moves[i + 1]
            for i in range(past - 2 * lately, past):
                day_error += abs(miss[i]) + moves[i]
            errors[0, p], errors[1, p] = error / seen_count, change / seen_count
            errors[2, p] = day_error / F(4 * lately)

        miss = misses[_LIKE]
        skew, square, amplitude, zeros = F(0), F(1e-30), F(0), F(0)
        for i in range(past):
            miss[i] -= weekly[_LIKE] * seen[i]
            skew += miss[i] * abs(miss[i])
            square += miss[i] * miss[i]
            amplitude += abs(profiles[_LIKE, i] - level) / F(past)
            zeros += seen[i] * F(recent[i] == 0)
        least = F(1e-5) + F(0.1) / (seen_count * seen_count + F(1))
        correlation, unit = _lagged(miss, seen, 1)
        unit = max(unit, abs(now[_LIKE] - before[_LIKE]) / F(12)) + least
        for p in range(_PROFILES):
            shown[p], shown[8 + p] = _squash(now[p] / unit), _squash(daily[p] / unit)
            for kind in range(3):
                reference = errors[kind, _LIKE] if p else unit
                contrast = np.log((errors[kind, p] + least) / (reference + least))
                shown[16 + 8 * kind + p] = _squash(contrast * (8 if p else 2))
        shown[40], shown[41] = correlation, _lagged(miss, seen, 2)[0]
        shown[42], shown[43] = 2 * skew / square, _squash(np.sqrt(square / seen_count) / unit - 1)
        shown[44], shown[45] = _squash(day * 4 / (count + 1)), zeros / seen_count
        shown[46], shown[47] = _squash(amplitude / unit / 2), _squash((now[_LIKE] - before[_LIKE]) / unit)

        for k in range(len(steps)):
            lead, target = steps[k] + stale, past - 1 + steps[k]
            correlation, error = _lagged(miss, seen, min(lead, past // 3))
            wide = max(error + least, unit, abs(now[_LIKE] - daily[_LIKE]) / F(12))
            usual = profiles[_LIKE, target]
            base = usual + daily[_LIKE]
            signal, anchor = signals[n, k], anchors[n, k]
            for p in range(_PROFILES):
                anchor[p], anchor[8 + p] = profiles[p, target] + daily[p] - base, now[p] - daily[p]
            anchor[0] = daily[_LIKE] - weekly[_LIKE]
            for j, p in enumerate((_LIKE, _ALL, _SAME_DAY, _SAME_HOURS)):
                anchor[16 + j], anchor[20 + j] = short[p] - daily[p], now[p] - before[p]
            anchor[24], anchor[25], anchor[26] = weekly[_LIKE], daily[_ALL], daily[_SAME_DAY]
            anchor[27] = (profiles[_LIKE, target - 1] + profiles[_LIKE, target + 1]) / 2 - usual
            rise = (usual - profiles[_LIKE, latest]) / (amplitude + wide)
            anchor[28], anchor[29] = short[_LIKE] * rise / 2, _squash((level - usual) / wide) * wide
            anchor[30], anchor[31] = F(0.2) * (values[max(newest, 0)] - base), daily[_RECENT]
            for j in range(32):
                anchor[j] = min(max(anchor[j] / wide, F(-40)), F(40))
            for j in range(17):
                signal[j] = _squash(anchor[j])
            signal[17], signal[18], signal[19] = _squash(anchor[20]), _squash(anchor[27]), _squash(anchor[30])
            signal[20], signal[21], signal[22] = lead == 1, 2 / (lead + 1), _squash(4 * lead / day)
            signal[23], signal[24] = correlation, _squash(2 * np.log(wide / unit))
            signal[25], signal[26] = _squash((usual - level) / (amplitude + wide)), _squash(rise)
            signal[27] = _squash(2 * profiles[_PROFILES, target] / wide - 2)
            signal[28] = _squash(2 * profiles[_PROFILES, latest] / wide - 2)
            signal[29], signal[30] = _squash(base / wide / 3), _squash(stale)
            signal[31] = _squash((profiles[_LIKE, target + 1] - profiles[_LIKE, target - 1]) / wide / 2)
            placing[n, k, 0], placing[n, k, 1] = base * size, wide * size
