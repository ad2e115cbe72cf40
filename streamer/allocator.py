"""Quantiles, backlog and limits in; grants out. Knows nothing of models, clocks or Kafka.

A PON port's capacity is poured through these stages in turn, until it runs out:

1. each ONU's fixed rate, or a small minimum;
2. what it is expected to need, up to its assured rate;
3. its backlog;
4. its q10 forecast, which is nearly sure to be used;
5. q50, q90 and q99, with all ONUs at the same quantile, so that the last byte of each grant is equally
   likely to be used. That leaves the fewest bytes waiting, on average;
6. whatever is left, by weight.

A stage from 1 to 4 that does not fit is shared by weighted max-min fairness. No ONU passes its maximum rate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
from numba import njit
from pydantic import Field, model_validator

from streamer.records import LEVELS, Array, InputError
from streamer.settings import Duration, Section, format_duration


class _Line(NamedTuple):
    mbps: float
    unit: int  # bytes
    burst_overhead: int  # line bytes: guard, preamble, header and queue report
    largest_grant: float  # units in one burst


_LINES = {"xgs-pon": _Line(9_953.28, 16, 272, np.inf), "10g-epon": _Line(10_000.0, 20, 1_334, 65_535)}
_FEC_PAYLOAD = 216 / 248
_DEFAULT_CYCLE = 2_000

_FIXED, _ASSURED, _MAXIMUM, _WEIGHT = range(4)  # rows of a port's limits
_Q50 = LEVELS.index(0.5)
_FAIR_STAGES = 4
_STAGES = _FAIR_STAGES + len(LEVELS) - 1


class OnuLimits(Section):
    """One ONU's contract."""

    fixed_mbps: float = Field(0, ge=0, description="Granted whether or not it is used.")
    assured_mbps: float = Field(0, ge=0, description="Granted whenever it is needed; counts the fixed rate.")
    max_mbps: float | None = Field(None, gt=0, description="Never exceeded.")
    weight: float = Field(1, ge=1e-6, le=1e6, description="Share under overload, and of spare capacity.")

    @property
    def guaranteed_mbps(self) -> float:
        return max(self.fixed_mbps, self.assured_mbps)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if 0 < self.assured_mbps < self.fixed_mbps:
            raise ValueError("assured_mbps counts the fixed rate, so it cannot be below fixed_mbps")
        if self.max_mbps is not None and self.max_mbps < self.guaranteed_mbps:
            raise ValueError("max_mbps is below the fixed or assured rate")
        return self


class GrantSettings(Section):
    """How forecasts become grants. Only `quantile` applies to cells."""

    quantile: float = Field(0.9, ge=LEVELS[0], le=LEVELS[-1], description="The quantile granted to a cell.")
    technology: Literal["xgs-pon", "10g-epon"] = Field(
        "xgs-pon", description="Sets the line rate, grant unit and burst overhead."
    )
    capacity_mbps: float | None = Field(
        None, gt=0, le=1e6, description="Rate after FEC and before burst overhead, if not the technology's."
    )
    cycle: Duration | None = Field(
        None, description="Time between an ONU's bursts: by default the interval, but at most 2ms."
    )
    burst_overhead_bytes: int | None = Field(
        None, ge=0, description="Line bytes lost to each burst, if not the technology's."
    )
    minimum_bytes: int = Field(128, ge=0, description="Granted to every ONU in every interval, even if idle.")
    onus_per_port: int = Field(64, ge=1, description="How many ONUs the guarantees must hold for.")
    onu: OnuLimits = Field(OnuLimits(), description="Limits of every ONU that `ports` does not name.")
    ports: dict[str, dict[str, OnuLimits]] = Field({}, description="Limits by group, then by series.")


@dataclass(frozen=True, slots=True)
class PonPort:
    """One port with its present members. `limits` [row, series] and `capacity` are in grant units."""

    limits: Array
    capacity: float
    unit: int
    no_backlog: Array

    def grant(self, quantiles: Array, backlog: Array | None) -> Array:
        """Bytes [series, step], from quantiles [series, step, level] and the queues before step 1."""
        grant = np.empty(quantiles.shape[:2], np.int64)
        queues = self.no_backlog if backlog is None else backlog
        _allocate(quantiles, queues, self.limits, self.capacity, self.unit, grant)
        return grant


class PonAllocator:
    """Turns rates into grant units for one interval, and refuses guarantees that cannot be kept."""

    def __init__(self, settings: GrantSettings, interval_us: int) -> None:
        self._settings = settings
        line = _LINES[settings.technology]
        bursts = interval_us / (settings.cycle or min(interval_us, _DEFAULT_CYCLE))
        overhead = settings.burst_overhead_bytes
        self._unit = line.unit
        self._units_per_mbps = interval_us / 8 / line.unit
        self._gross = (settings.capacity_mbps or line.mbps * _FEC_PAYLOAD) * self._units_per_mbps
        self._overhead = (line.burst_overhead if overhead is None else overhead) * _FEC_PAYLOAD
        self._overhead *= bursts / line.unit
        self._largest = min(line.largest_grant * bursts, self._gross)
        self._check("a port", [], interval_us)
        for group, named in settings.ports.items():
            self._check(f"port {group!r}", list(named.values()), interval_us)

    def port(self, group: str, series: Sequence[str]) -> PonPort:
        limits = np.repeat(self._in_units(self._settings.onu)[:, None], len(series), axis=1)
        if named := self._settings.ports.get(group):
            for index, name in enumerate(series):
                if name in named:
                    limits[:, index] = self._in_units(named[name])
        return PonPort(limits, self._capacity(len(series)), self._unit, np.zeros(len(series)))

    def _capacity(self, onus: int) -> float:
        return max(0.0, float(np.floor(self._gross - onus * self._overhead)))

    def _in_units(self, onu: OnuLimits) -> Array:
        """Guarantees round up and the maximum rounds down; where they meet, the maximum holds."""
        maximum = np.floor(min((onu.max_mbps or np.inf) * self._units_per_mbps, self._largest))
        fixed = np.ceil(max(onu.fixed_mbps * self._units_per_mbps, self._settings.minimum_bytes / self._unit))
        assured = max(fixed, np.ceil(onu.assured_mbps * self._units_per_mbps))
        return np.array([min(fixed, maximum), min(assured, maximum), maximum, onu.weight])

    def _check(self, port: str, named: list[OnuLimits], interval_us: int) -> None:
        default = self._settings.onu
        others = max(0, self._settings.onus_per_port - len(named))
        for onu in (*named, default):
            if onu.guaranteed_mbps * self._units_per_mbps > self._largest:
                raise InputError(
                    f"grants: an ONU of {port} is guaranteed {onu.guaranteed_mbps:g} Mb/s, "
                    f"but can be granted at most {self._largest / self._units_per_mbps:.0f} Mb/s"
                )
            if self._in_units(onu)[_MAXIMUM] < 1:
                raise InputError(
                    f"grants: an ONU of {port} is limited to less than one grant unit "
                    f"({self._unit} bytes) in {format_duration(interval_us)}"
                )
        promised = others * self._in_units(default)[_ASSURED]
        promised += sum(self._in_units(onu)[_ASSURED] for onu in named)
        capacity = self._capacity(len(named) + others)
        if promised > capacity:
            raise InputError(
                f"grants: the {len(named) + others} ONUs of {port} are guaranteed "
                f"{promised / self._units_per_mbps:.0f} Mb/s, but it carries "
                f"{capacity / self._units_per_mbps:.0f} Mb/s after overhead; "
                "lower their fixed or assured rates, or onus_per_port"
            )


class CellAllocator:
    """Grants each cell one quantile, interpolated between those forecast. Cells share nothing."""

    def __init__(self, quantile: float) -> None:
        self._mix = np.array([np.interp(quantile, LEVELS, row) for row in np.eye(len(LEVELS))], np.float32)

    def port(self, group: str, series: Sequence[str]) -> Self:
        return self

    def grant(self, quantiles: Array, backlog: Array | None) -> Array:
        return quantiles @ self._mix


Allocator = PonAllocator | CellAllocator
Port = PonPort | CellAllocator


def make_allocator(settings: GrantSettings, pipeline: str, interval_us: int) -> Allocator:
    return PonAllocator(settings, interval_us) if pipeline == "pon" else CellAllocator(settings.quantile)


@njit(cache=True, error_model="numpy")
def _allocate(
    quantiles: Array, backlog: Array, limits: Array, capacity: float, unit: int, out: Array
) -> None:
    onus, steps = out.shape
    per_byte = 1 / unit
    work = np.zeros((_STAGES + 3, onus))  # row 0 is nothing; row s is the grant once stage s is full
    queue, grant = work[-2], work[-1]
    for i in range(onus):
        queue[i] = np.ceil(backlog[i] / unit) if backlog[i] > 0 else 0.0  # also for NaN
    for step in range(steps):
        for i in range(onus):
            fixed, maximum = limits[_FIXED, i], limits[_MAXIMUM, i]
            expected = np.ceil(queue[i] + quantiles[i, step, _Q50] * per_byte)
            work[1, i] = fixed
            work[2, i] = max(fixed, min(limits[_ASSURED, i], expected))
            work[3, i] = max(work[2, i], min(maximum, queue[i]))
            for level in range(len(LEVELS)):
                wanted = min(maximum, queue[i] + quantiles[i, step, level] * per_byte)
                work[_FAIR_STAGES + level, i] = max(work[_FAIR_STAGES + level - 1, i], wanted)
        _pour(work, limits, capacity, grant)
        for i in range(onus):
            whole = np.floor(grant[i])
            out[i, step] = np.int64(whole) * unit
            queue[i] = max(0.0, np.ceil(queue[i] + quantiles[i, step, _Q50] * per_byte - whole))


@njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _pour(stages: Array, limits: Array, capacity: float, grant: Array) -> None:
    """Find the first stage that does not fit, and share it out."""
    onus, below = len(grant), 0.0
    for stage in range(1, _STAGES + 1):
        total = 0.0
        for i in range(onus):
            total += stages[stage, i]
        if total > capacity:
            low, high = stages[stage - 1], stages[stage]
            if stage <= _FAIR_STAGES:
                _share(low, high, limits[_WEIGHT], capacity, grant)
            else:
                part = (capacity - below) / (total - below)
                for i in range(onus):
                    grant[i] = low[i] + part * (high[i] - low[i])
            return
        below = total
    _share(stages[0], limits[_MAXIMUM] - stages[_STAGES], limits[_WEIGHT], capacity - below, grant)
    for i in range(onus):
        grant[i] = min(grant[i] + stages[_STAGES, i], limits[_MAXIMUM, i])


@njit(cache=True, error_model="numpy")
def _share(low: Array, high: Array, weight: Array, total: float, share: Array) -> None:
    """Weighted max-min: `share = clip(level * weight, low, high)` at the level that spends `total`.

    Each round tries the level that ignores the bounds, then settles the side that oversteps them more.
    """
    share[:] = -1.0  # not settled
    while True:
        left, weights = total, 0.0
        for i in range(len(share)):
            if share[i] < 0:
                weights += weight[i]
            else:
                left -= share[i]
        if weights == 0:
            return
        level, excess = left / weights, 0.0
        for i in range(len(share)):
            if share[i] < 0:
                excess += min(max(level * weight[i], low[i]), high[i]) - level * weight[i]
        for i in range(len(share)):
            fair = level * weight[i]
            if share[i] < 0 and (excess == 0 or (fair < low[i] if excess > 0 else fair > high[i])):
                share[i] = min(max(fair, low[i]), high[i])
