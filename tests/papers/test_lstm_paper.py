"""The LSTM paper's benchmark: its networks learn, see no future, and stay above the noise floor."""

import numpy as np
import pytest
import torch

from benchmarks.lstm_paper.experiment import SPLIT, Traffic, linear_ar
from benchmarks.lstm_paper.networks import Network, forecast


@pytest.mark.parametrize(
    "network",
    [
        Network("BP", "sigmoid"),
        Network("RNN", "tanh"),
        Network("LSTM", "ReLU"),
        Network("LSTM", "Swish", 0.7),
    ],
    ids=str,
)
def test_a_forecast_depends_on_the_last_sample_and_on_no_later_one(network):
    torch.set_num_threads(1)
    series = np.random.default_rng(0).random((2, 150))
    changed = series.copy()
    changed[0, 120:] += 1
    before, after = (forecast(network, each, split=100, steps=2) for each in (series, changed))
    np.testing.assert_array_equal(before[0, :21], after[0, :21])
    assert before[0, 21] != after[0, 21]
    np.testing.assert_array_equal(before[1], after[1])


def test_learned_forecasts_lie_between_the_floor_and_the_last_value():
    traffic = Traffic(seeds=1)
    scaled = traffic.scale(traffic.sent)
    assert (scaled[:, :SPLIT].min(), scaled[:, :SPLIT].max()) == (0, 1)
    floor = traffic.score(traffic.scale(traffic.expected[:, SPLIT:])).rmse
    last_value = traffic.score(scaled[:, SPLIT - 1 : -1]).rmse
    for learned in (linear_ar(scaled[0]), forecast(Network("BP", "sigmoid"), scaled, SPLIT, steps=100)):
        assert floor < traffic.score(learned).rmse < 0.9 * last_value
