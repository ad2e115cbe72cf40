"""What an operator says about lines and contracts."""

from typing import Literal, Self

from pydantic import Field, model_validator

from streamer.records import LEVELS
from streamer.settings import Duration, Section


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
