"""The engine behind the service, the backtest and the simulation."""

from streamer.engine.core import Engine
from streamer.engine.settings import EngineSettings
from streamer.engine.warm_up import compile_kernels

__all__ = ["Engine", "EngineSettings", "compile_kernels"]
