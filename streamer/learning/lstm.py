"""One lesson for the Swish-LSTM: a few steps on the sliding window, kept only if they help."""

import os

import numpy as np

from streamer.learning.descent import CHUNK, descend, evaluate
from streamer.learning.examples import examples, joined
from streamer.models.lessons import Job
from streamer.models.lstm.features import Layout
from streamer.models.lstm.network import pretrained_path
from streamer.records import Array

_LANES, _MOST_STEPS = 64, 24


def improve(job: Job, windows: Array, parameters: Array) -> Array:
    """Better parameters, or the same. Those that have come to do worse than the pretrained ones start over."""
    timescale, settings, rng = job.timescale, job.settings.lstm, np.random.default_rng(job.seed)
    layout = Layout.of(timescale)
    first = np.maximum(np.isfinite(windows).argmax(axis=1), timescale.context - 1)
    data = joined(
        examples(timescale, window, range(start, len(window)), rng)
        for window, start in zip(windows, first, strict=True)
    )
    loss = evaluate(parameters, layout, settings, data)
    pretrained = np.load(pretrained_path(timescale))
    pretrained_loss = evaluate(pretrained, layout, settings, data)
    if not loss <= 1.1 * pretrained_loss:
        parameters, loss = pretrained, pretrained_loss
    steps = int(
        np.clip(float(os.environ.get("EP", 2)) * len(data.inputs) // (_LANES * CHUNK), 1, _MOST_STEPS)
    )
    rates = np.linspace(float(os.environ.get("LR", 5e-4)), 0, steps, endpoint=False)
    trained = descend(parameters, layout, settings, data, rates, _LANES, job.seed)
    return trained if evaluate(trained, layout, settings, data) <= 1.01 * loss else parameters
