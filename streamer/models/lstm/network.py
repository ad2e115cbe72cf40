"""The Swish-LSTM: its weights, its cell, and the compiled step that serves it.

The cell is that of Zhu, Xu and Li, with Swish plus a bias in both places where an LSTM has tanh. Its
equations run as they stand on tensors in training and on scalars in `step`.
"""

from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload, register_jitable
from pydantic import Field

from streamer.models.compiled import kernel
from streamer.models.lstm.features import Layout
from streamer.models.timescale import Timescale
from streamer.records import LEVELS, Array
from streamer.settings import Section

F = np.float32
_BLOCK = 64  # series per matrix product, so that the work stays in the processor's cache
_LIMIT = 6.0  # Swish is unbounded, so the memory is held within this
_INLINE = {"fastmath": True, "error_model": "numpy", "forceinline": True}


class LstmSettings(Section):
    """activation(x) = x * sigmoid(beta * x) + bias"""

    beta: float = Field(1.0, ge=0, le=100)
    bias: float = Field(0.0, ge=-2, le=2)


class Weights(NamedTuple):
    """Views of one flat vector, be it an array or a tensor."""

    gates: Any  # [inputs + units, 4 * units]: forget, input, output, candidate
    gate_bias: Any
    from_state: Any  # [units, hidden]
    from_signals: Any  # [signals, hidden]
    hidden_bias: Any
    outputs: Any  # [hidden, anchors + levels]: a share of each anchor, an offset for each level
    output_bias: Any


def shapes(layout: Layout) -> list[tuple[int, ...]]:
    gates, hidden, outputs = 4 * layout.units, layout.hidden, layout.anchors + len(LEVELS)
    return [
        (layout.inputs + layout.units, gates),
        (gates,),
        (layout.units, hidden),
        (layout.signals, hidden),
        (hidden,),
        (hidden, outputs),
        (outputs,),
    ]


def split(flat: Any, layout: Layout) -> Weights:
    parts = zip(shapes(layout), accumulate(map(prod, shapes(layout))), strict=True)
    return Weights(*(flat[end - prod(shape) : end].reshape(shape) for shape, end in parts))


def pretrained_path(timescale: Timescale) -> Path:
    """The flat weights that `streamer.learning.pretrain` made."""
    return Path(__file__).with_name("seasonal.npy" if timescale.day else "packets.npy")


def sigmoid(x: Any) -> Any:
    return x.sigmoid()


def bounded(x: Any) -> Any:
    return x.clamp(-_LIMIT, _LIMIT)


@overload(sigmoid, jit_options=_INLINE)
def _compiled_sigmoid(x: Any) -> Any:
    def rational(x: Any) -> Any:
        """Lambert's continued fraction for tanh: within 5e-5, and unlike exp it vectorises."""
        half = min(max(F(0.5) * x, F(-4.97)), F(4.97))
        square = half * half
        above = half * (F(135135) + square * (F(17325) + square * (F(378) + square)))
        below = F(135135) + square * (F(62370) + square * (F(3150) + square * F(28)))
        return F(0.5) + F(0.5) * above / below

    return rational


@overload(bounded, jit_options=_INLINE)
def _compiled_bounded(x: Any) -> Any:
    def clamp(x: Any) -> Any:
        return min(max(x, F(-_LIMIT)), F(_LIMIT))

    return clamp


@register_jitable(**_INLINE)
def swish(x: Any, beta: Any) -> Any:
    return x * sigmoid(beta * x)


@register_jitable(**_INLINE)
def cell(forget: Any, admit: Any, emit: Any, candidate: Any, memory: Any, beta: Any, bias: Any) -> Any:
    """The new (output, memory), from the four gates before their activations."""
    memory = bounded(sigmoid(forget) * memory + sigmoid(admit) * (swish(candidate, beta) + bias))
    return sigmoid(emit) * (swish(memory, beta) + bias), memory


@kernel
def step(
    flat: Array,
    beta: float,
    bias: float,
    states: Array,
    rows: Array,
    fresh: Array,
    inputs: Array,
    signals: Array,
    anchors: Array,
    placing: Array,
    hidden_width: int,
    out: Array,
) -> None:
    """Write warped quantiles to `out[series, step, level]`. `states[row]` is (output, memory); it moves on if fresh.

    The weights come flat, in the order of `Weights`, as one array is quicker to pass than seven.
    """
    count, steps, width = signals.shape
    seen, units, mixed, levels = inputs.shape[1], states.shape[1] // 2, anchors.shape[2], out.shape[2]
    beta, bias, wide = F(beta), F(bias), hidden_width
    a = (seen + units) * 4 * units
    b = a + 4 * units
    c = b + units * wide
    d = c + width * wide
    e = d + wide + wide * (mixed + levels)
    to_gates, gate_bias = flat[:a].reshape(seen + units, 4 * units), flat[a:b]
    from_state, from_signals = flat[b:c].reshape(units, wide), flat[c:d].reshape(width, wide)
    hidden_bias, to_outputs, output_bias = (
        flat[d:],
        flat[d + wide : e].reshape(wide, mixed + levels),
        flat[e:],
    )

    for first in range(0, count, _BLOCK):
        size = min(_BLOCK, count - first)
        joined, outputs, memories = (
            np.empty((size, seen + units), F),
            np.empty((size, units), F),
            np.empty(units, F),
        )
        for n in range(size):
            row = rows[first + n]
            for i in range(seen):
                joined[n, i] = inputs[first + n, i]
            for i in range(units):
                joined[n, seen + i] = states[row, i]
        gates = np.dot(joined, to_gates)
        for n in range(size):
            row = rows[first + n]
            for i in range(4 * units):
                gates[n, i] += gate_bias[i]
            for i in range(units):
                outputs[n, i], memories[i] = cell(
                    gates[n, i],
                    gates[n, units + i],
                    gates[n, 2 * units + i],
                    gates[n, 3 * units + i],
                    states[row, units + i],
                    beta,
                    bias,
                )
            if fresh[first + n]:
                for i in range(units):
                    states[row, i], states[row, units + i] = outputs[n, i], memories[i]

        shared = np.dot(outputs, from_state)
        hidden = np.dot(signals[first : first + size].reshape(size * steps, width), from_signals)
        for n in range(size):
            for k in range(n * steps, (n + 1) * steps):
                for i in range(wide):
                    hidden[k, i] = swish(hidden[k, i] + shared[n, i] + hidden_bias[i], beta)
        head = np.dot(hidden, to_outputs)
        for n in range(size):
            series = first + n
            for k in range(steps):
                centre = F(0)
                for i in range(mixed):
                    centre += (head[n * steps + k, i] + output_bias[i]) * anchors[series, k, i]
                for i in range(levels):
                    offset = head[n * steps + k, mixed + i] + output_bias[mixed + i]
                    out[series, k, i] = placing[series, k, 0] + placing[series, k, 1] * (centre + offset)
