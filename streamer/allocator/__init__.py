"""Quantiles, backlog and limits in; grants out. Knows nothing of models, clocks or Kafka."""

from streamer.allocator.cell import CellAllocator
from streamer.allocator.pon import PonAllocator, PonPort
from streamer.allocator.settings import GrantSettings, OnuLimits

__all__ = ["GrantSettings", "OnuLimits", "PonAllocator", "PonPort", "make_allocator"]


def make_allocator(settings: GrantSettings, pipeline: str, interval_us: int) -> PonAllocator | CellAllocator:
    return PonAllocator(settings, interval_us) if pipeline == "pon" else CellAllocator(settings.quantile)
