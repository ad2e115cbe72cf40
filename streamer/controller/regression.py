"""Quantile regression that learns as it goes: a small network, by Adam on the pinball loss."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamer.records import Array

_HIDDEN = (32, 32)
_LEAK = np.float32(0.03)  # slope below zero: with none, units die in steady traffic and never learn again
_DECAY = 0.03  # of the weights, times the rate, which bounds them however long it runs
_RATE, _RATE_DECAY_STEPS, _LEAST_RATE = 0.01, 200, 0.001  # it never stops, as traffic changes
_MEAN_GAIN, _SQUARE_GAIN = 0.1, 0.01  # Adam's 1 − β
_TRICKLE = 1e-15  # keeps the moments of an unused weight from decaying to subnormal numbers, which are slow


class Regression:
    """Predicts zero until it has learned."""

    def __init__(self, inputs: int, levels: Sequence[float], rng: np.random.Generator) -> None:
        self._levels, self._steps = np.array(levels, np.float32), 0
        shapes = [(before + 1, after) for before, after in pairwise((inputs, *_HIDDEN, len(levels)))]
        edges = np.cumsum([rows * columns for rows, columns in shapes])
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, edges[-1]), np.float32)
        # Views of the flat arrays. A layer's last row is its bias.
        self._layers, self._slopes = (
            [part.reshape(shape) for part, shape in zip(np.split(flat, edges[:-1]), shapes, strict=True)]
            for flat in (self._weights, self._gradient)
        )
        for layer in self._layers[:-1]:
            layer[:] = rng.normal(0, len(layer) ** -0.5, layer.shape)

    def predict(self, inputs: Array) -> Array:
        """[example, level], from float32 [example, input]. The levels may cross."""
        return self._forward(inputs)[-1]

    def learn(self, inputs: Array, truth: Array, weight: Array) -> None:
        """One step. `truth` and `weight` are by example, and the weights sum to 1."""
        *values, predicted = self._forward(inputs)
        error = ((predicted > truth[:, None]) - self._levels) * weight[:, None]
        for index in reversed(range(len(values))):
            self._slopes[index][:-1] = values[index].T @ error
            self._slopes[index][-1] = error.sum(axis=0)
            if index:
                error = error @ self._layers[index][:-1].T * np.maximum(values[index] > 0, _LEAK)
        self._gradient += _TRICKLE
        self._steps += 1
        rate = max(_RATE * (1 + self._steps / _RATE_DECAY_STEPS) ** -0.5, _LEAST_RATE)
        self._mean += _MEAN_GAIN * (self._gradient - self._mean)
        self._square += max(_SQUARE_GAIN, 1 / self._steps) * (self._gradient**2 - self._square)
        self._weights -= rate * (self._mean / (np.sqrt(self._square) + 1e-8) + _DECAY * self._weights)

    def _forward(self, inputs: Array) -> list[Array]:
        values = [inputs]
        for layer in self._layers:
            value = values[-1] @ layer[:-1] + layer[-1]
            values.append(value if layer is self._layers[-1] else np.maximum(value, _LEAK * value))
        return values
