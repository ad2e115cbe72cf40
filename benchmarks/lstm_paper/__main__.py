"""The LSTM paper's tables and pictures in docs/papers.md. No figure depends on the machine's speed.

python -m benchmarks.lstm_paper [--steps N] [--pictures FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from scipy import stats

from benchmarks.harness.picture import picture
from benchmarks.harness.table import print_table
from benchmarks.lstm_paper.experiment import SPLIT, Scores, Traffic, engine_medians, linear_ar
from benchmarks.lstm_paper.networks import Network, forecast
from streamer.records import Array

Name = Network | str

SEEDS = 5
SWISH, PROPOSED = Network("LSTM", "Swish"), Network("LSTM", "Swish", 0.7)
PUBLISHED: dict[Name, str] = {  # RMSE, MAE and 5% accuracy, from the paper's tables I and II
    Network("BP", "sigmoid"): "0.092 / 0.081 / 19%",
    Network("RNN", "tanh"): "0.088 / 0.071 / 21%",
    Network("LSTM", "sigmoid"): "0.507 / 0.489 / 0%",
    Network("LSTM", "tanh"): "0.135 / 0.107 / 15%",
    Network("LSTM", "ReLU"): "0.098 / 0.079 / 19%",
    PROPOSED: "0.013 / 0.013 / 96%",
}
SWEEP = [SWISH._replace(bias=bias) for bias in (0, 0.2, 0.4, 0.6, 0.7, 0.8, 1)]
FLOOR = "noise floor"


def all_forecasts(traffic: Traffic, steps: int) -> dict[Name, Array]:
    """Scaled forecasts [seed, time] of the test part."""
    scaled = traffic.scale(traffic.sent)
    networks = {name for name in (*PUBLISHED, *SWEEP) if isinstance(name, Network)}
    return {network: forecast(network, scaled, SPLIT, steps) for network in networks} | {
        "last value": scaled[:, SPLIT - 1 : -1],
        "linear AR": np.array([linear_ar(series) for series in scaled]),
        "foregrant": traffic.scale(np.array([engine_medians(series) for series in traffic.sent])),
        FLOOR: traffic.scale(traffic.expected[:, SPLIT:]),
    }


def against_swish(scores: dict[Name, Scores], name: Name) -> tuple[float, float]:
    """The percentage by which RMSE exceeds that of plain Swish, paired by seed, and its 95% margin."""
    excess = 100 * (scores[name].rmse / scores[SWISH].rmse - 1)
    return excess.mean(), stats.t.ppf(0.975, len(excess) - 1) * stats.sem(excess)


def print_scores(scores: dict[Name, Scores]) -> None:
    def row(name: Name) -> list[object]:
        rmse, mae, scaled, in_bytes = (score.mean() for score in scores[name])
        excess = "" if name == SWISH else "{:+.1f}% ± {:.1f}".format(*against_swish(scores, name))
        published = PUBLISHED.get(name, "")
        return [name, f"{rmse:.4f}", excess, f"{mae:.4f}", f"{scaled:.1%}", f"{in_bytes:.1%}", published]

    header = ["forecaster", "RMSE", "against Swish", "MAE", "5% accuracy, scaled", "in bytes", "the paper's"]
    names: list[Name] = [*PUBLISHED, SWISH, *(name for name in scores if isinstance(name, str))]
    print_table(header, map(row, names))
    sweep = [["RMSE", *(f"{scores[network].rmse.mean():.4f}" for network in SWEEP)]]
    print_table(["bias", *(f"{network.bias:g}" for network in SWEEP)], sweep)


def draw(path: Path, truth: Array, forecasts: dict[Name, Array], scores: dict[Name, Scores]) -> None:
    shown = 150
    with picture(path, 2) as (course, sweep):
        milliseconds = 2 * np.arange(shown)
        course.plot(milliseconds, truth[0, :shown], color="#aaaaaa", linewidth=0.8, label="traffic")
        course.plot(milliseconds, forecasts[PROPOSED][0, :shown], label=str(PROPOSED))
        course.plot(milliseconds, forecasts[FLOOR][0, :shown], label="mean given the true ON time")
        course.set(title="the first seed's test part", xlabel="ms", ylabel="scaled bytes")
        excess, margin = np.array([against_swish(scores, network) for network in SWEEP]).T
        sweep.errorbar([network.bias for network in SWEEP], excess, margin, fmt="o-", capsize=3)
        sweep.axhline(0, color="black", linewidth=0.8)
        sweep.set(title="the bias, with 95% intervals", xlabel="bias", ylabel="RMSE against no bias, %")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500, help="of training, for each network")
    parser.add_argument("--pictures", type=Path, help="a folder to write the plot to")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be 1 or more")
    torch.set_num_threads(1)
    traffic = Traffic(SEEDS)
    forecasts = all_forecasts(traffic, arguments.steps)
    scores = {name: traffic.score(each) for name, each in forecasts.items()}
    print_scores(scores)
    if arguments.pictures:
        draw(arguments.pictures / "lstm.png", traffic.scale(traffic.sent[:, SPLIT:]), forecasts, scores)


if __name__ == "__main__":
    main()
