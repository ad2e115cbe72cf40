"""The Swish-LSTM as a forecaster: one network for all series, stepped from each one's carried state."""

import numpy as np

from streamer.models.columns import Column, Columns
from streamer.models.lstm.features import Layout, describe
from streamer.models.lstm.network import LstmSettings, pretrained_path, step
from streamer.models.timescale import Timescale
from streamer.records import Array

_LARGEST_WEIGHT = 100
_SAMPLES_PER_LESSON = 65_536


class SwishLstm:
    def __init__(self, timescale: Timescale, settings: LstmSettings) -> None:
        self._timescale, self._settings = timescale, settings
        self._layout = Layout.of(timescale)
        self._steps = np.arange(1, timescale.horizon + 1)
        self._parameters = np.load(pretrained_path(timescale))
        self._weights = self._parameters[0]
        self.state = Columns(
            {"lstm.beta": settings.beta, "lstm.bias": settings.bias},
            {"parameters": self._parameters},
            tracker=Column((self._layout.tracker,), np.float32),
            carried=Column((2 * self._layout.units,), np.float32),
        )

    def forecast(self, contexts: Array, rows: Array, fresh: Array, out: Array) -> None:
        state, layout, settings = self.state.arrays, self._layout, self._settings
        features = describe(self._timescale, layout, contexts, self._steps, state["tracker"], rows, fresh)
        step(
            self._weights,
            settings.beta,
            settings.bias,
            state["carried"],
            rows,
            fresh,
            *features,
            layout.hidden,
            out,
        )

    def lesson(self, rows: Array, samples: Array) -> tuple[Array, Array]:
        """A new draw of the warm series each time."""
        warm = rows[samples >= self._timescale.warm_up]
        drawn = np.random.default_rng(samples.sum()).permutation(warm)
        return drawn[: _SAMPLES_PER_LESSON // self._timescale.window], self._parameters.copy()

    def adopt(self, rows: Array, kept: Array, parameters: Array) -> bool:
        """The carried state stays: one lesson moves the weights too little for a rebuilt state to differ."""
        sound = parameters.shape == self._parameters.shape and (np.abs(parameters) < _LARGEST_WEIGHT).all()
        if sound:
            self._parameters[:] = parameters
        return bool(sound)
