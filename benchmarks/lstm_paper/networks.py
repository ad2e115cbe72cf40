"""The paper's BP, RNN and LSTM networks, and the one way in which all of them are trained.

Every tensor's first axis is the seed: each seed has its own traffic, weights and gradient, and they run as
one batch only to save time.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from streamer.models.lstm.network import bounded, cell
from streamer.records import Array

UNITS = 16
LAGS = 16  # BP reads this many samples; a recurrent network starts from zero at least this far back
_STRETCH = 2 * LAGS  # a stretch of samples gives a forecast for each of its second half
_BATCH, _RATE = 16, 0.02
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "ReLU": torch.relu,
}


class Network(NamedTuple):
    kind: Literal["BP", "RNN", "LSTM"]
    activation: Literal["sigmoid", "tanh", "ReLU", "Swish"]
    bias: float = 0.0  # added after Swish

    def __str__(self) -> str:
        return f"{self.kind}, {self.activation}" + (f" + {self.bias:g}" if self.bias else "")

    def initial_weights(self, seeds: int) -> list[Tensor]:
        """The hidden layer's matrix and bias, then the linear output's, drawn as PyTorch's LSTM does."""
        inputs = LAGS if self.kind == "BP" else 1 + UNITS
        width = 4 * UNITS if self.kind == "LSTM" else UNITS
        generator = torch.Generator().manual_seed(0)
        return [
            torch.empty(seeds, *shape).uniform_(-1, 1, generator=generator).div(UNITS**0.5).requires_grad_()
            for shape in ((inputs, width), (1, width), (UNITS, 1), (1, 1))
        ]

    def forward(self, weights: list[Tensor], stretches: Tensor) -> Tensor:
        """Forecasts of `stretches[seed, stretch, LAGS:]`, each from the samples before it."""
        matrix, offset, to_output, output_offset = weights
        seen = stretches[..., :-1]
        if self.kind == "BP":
            lagged = seen.unfold(2, LAGS, 1).flatten(1, 2)
            hidden = _ACTIVATIONS[self.activation](offset.baddbmm(lagged, matrix))
        else:
            output = memory = torch.zeros(*seen.shape[:2], UNITS)
            outputs = []
            for sample in seen.split(1, dim=2):
                output, memory = self._step(offset.baddbmm(torch.cat([sample, output], 2), matrix), memory)
                outputs.append(output)
            hidden = torch.stack(outputs[LAGS - 1 :], 2).flatten(1, 2)
        return output_offset.baddbmm(hidden, to_output).view(*seen.shape[:2], -1)

    def _step(self, sums: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if self.kind == "RNN":
            return _ACTIVATIONS[self.activation](sums), memory
        forget, admit, emit, candidate = sums.chunk(4, dim=2)
        if self.activation == "Swish":
            return cell(forget, admit, emit, candidate, memory, 1.0, self.bias)
        activation = _ACTIVATIONS[self.activation]
        memory = bounded(forget.sigmoid() * memory + admit.sigmoid() * activation(candidate))
        return emit.sigmoid() * activation(memory), memory


def _train(network: Network, series: Array, steps: int) -> list[Tensor]:
    """Adam on the squared error. Every network meets the same batches."""
    weights, seeds = network.initial_weights(len(series)), torch.arange(len(series))[:, None]
    stretches = torch.tensor(series, dtype=torch.float32).unfold(1, _STRETCH, 1)
    optimiser = torch.optim.Adam(weights, _RATE, betas=(0.9, 0.99))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for starts in np.random.default_rng(0).integers(stretches.shape[1], size=(steps, len(series), _BATCH)):
        batch = stretches[seeds, starts]
        optimiser.zero_grad()
        (network.forward(weights, batch) - batch[..., LAGS:]).square().mean((1, 2)).sum().backward()
        optimiser.step()
        schedule.step()
    return weights


def forecast(network: Network, series: Array, split: int, steps: int) -> Array:
    """One-step forecasts of `series[seed, split:]`, after `steps` of training on what comes before.

    A network works on standardised values. Its first and last layers could learn that shift and scale, but
    so slowly that a comparison would measure the optimiser.
    """
    centre, spread = series[:, :split].mean(1, keepdims=True), series[:, :split].std(1, keepdims=True)
    standard, count = (series - centre) / spread, series.shape[1] - split
    weights = _train(network, standard[:, :split], steps)
    padded = np.pad(standard[:, split - LAGS :], [(0, 0), (0, -count % LAGS)])
    with torch.no_grad():
        stretches = torch.tensor(padded, dtype=torch.float32).unfold(1, _STRETCH, LAGS)
        return centre + spread * network.forward(weights, stretches).flatten(1)[:, :count].numpy()
