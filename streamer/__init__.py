"""Streaming traffic forecasts and bandwidth grants. The names below load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamer.api import BacktestResult, Forecast, Forecaster, backtest
    from streamer.records import InputError

__all__ = ["BacktestResult", "Forecast", "Forecaster", "InputError", "backtest"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("streamer.records" if name == "InputError" else "streamer.api"), name)
