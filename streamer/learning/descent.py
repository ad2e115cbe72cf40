"""The Swish-LSTM under autograd, and gradient descent on its pinball loss."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor

from streamer.learning.examples import Examples
from streamer.models.lstm.features import Layout
from streamer.models.lstm.network import LstmSettings, Weights, cell, split, swish
from streamer.records import LEVELS, Array

CHUNK = 16  # positions that a gradient flows back through
_State = tuple[Tensor, Tensor]


def forward(
    weights: Weights, settings: LstmSettings, inputs: Tensor, signals: Tensor, anchors: Tensor, state: _State
) -> tuple[Tensor, _State]:
    """Quantiles [time, series, step, level] in the network's units, and the state after the last time."""
    seen, mixed = inputs.shape[-1], anchors.shape[-1]
    output, memory = state
    from_inputs, from_output = weights.gates[:seen], weights.gates[seen:]
    outputs = []
    for gates in (inputs @ from_inputs + weights.gate_bias).unbind():
        forget, admit, emit, candidate = torch.addmm(gates, output, from_output).chunk(4, dim=1)
        output, memory = cell(forget, admit, emit, candidate, memory, settings.beta, settings.bias)
        outputs.append(output)
    shared = torch.stack(outputs) @ weights.from_state + weights.hidden_bias
    hidden = swish(signals @ weights.from_signals + shared[:, :, None], settings.beta)
    head = hidden @ weights.outputs + weights.output_bias
    shares, offsets = head.split([mixed, len(LEVELS)], dim=-1)
    return (shares * anchors).sum(-1, keepdim=True) + offsets, (output, memory)


def _losses(
    flat: Tensor, layout: Layout, settings: LstmSettings, data: Examples, lanes: int, seed: int
) -> Iterator[Tensor]:
    """Endless losses of lanes that start at random and walk on, carrying their state as serving does."""
    tensors = Examples(*map(torch.from_numpy, data))
    levels, size = torch.tensor(LEVELS), len(data.inputs)
    places = (
        torch.from_numpy(np.random.default_rng(seed).integers(size, size=lanes))
        + torch.arange(CHUNK)[:, None]
    )
    state = (torch.zeros(lanes, layout.units), torch.zeros(lanes, layout.units))
    while True:
        taken = (places % size).flatten()
        batch = Examples(*(part.index_select(0, taken).unflatten(0, places.shape) for part in tensors))
        quantiles, state = forward(split(flat, layout), settings, *batch[:3], state)
        # Serving cuts quantiles off at zero. A faint slope below it lets an idle series say exactly zero.
        zero = batch.zero[..., None]
        miss = batch.target[..., None] - zero - torch.nn.functional.leaky_relu(quantiles - zero, 0.02)
        pinball = miss * (levels - (miss < 0).float())
        yield (pinball.sum(-1) * batch.weight).sum() / (batch.weight.sum() + 1)
        state, places = (state[0].detach(), state[1].detach()), places + CHUNK


def evaluate(parameters: Array, layout: Layout, settings: LstmSettings, data: Examples) -> float:
    """The loss on a sample of `data` that is the same for any parameters."""
    with torch.no_grad():
        losses = _losses(torch.tensor(parameters[0]), layout, settings, data, lanes=128, seed=0)
        next(losses)  # the state settles
        return float(next(losses))


def descend(
    parameters: Array,
    layout: Layout,
    settings: LstmSettings,
    data: Examples,
    rates: Iterable[float],
    lanes: int,
    seed: int,
) -> Array:
    """New parameters after one step of Adam at each of `rates`. Its second moment carries over between calls."""
    flat, square = torch.tensor(parameters[0], requires_grad=True), torch.tensor(parameters[1])
    momentum = torch.zeros_like(square)
    losses = _losses(flat, layout, settings, data, lanes, seed)
    with torch.no_grad():
        next(losses)  # the state settles
    for count, (rate, loss) in enumerate(zip(rates, losses, strict=False), start=1):
        (gradient,) = torch.autograd.grad(loss, flat)
        with torch.no_grad():
            gradient /= gradient.norm().clamp(min=1)
            momentum.lerp_(gradient, max(0.1, 1 / count))
            square.lerp_(gradient.square(), 0.01)
            flat -= rate * momentum / (square.sqrt() + 1e-7)
    return torch.stack([flat.detach(), square]).numpy()
