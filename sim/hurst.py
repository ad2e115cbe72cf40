"""How self-similar a series is. `python -m sim.hurst` prints the estimate for each preset."""

import numpy as np
from numpy.typing import ArrayLike

from sim.onoff import PRESETS

_FEWEST_BLOCKS = 32


def hurst(series: ArrayLike, smallest_block: int = 32) -> float:
    """The Hurst exponent by aggregated variance: the variance of means of m bins falls as m^(2H − 2).

    0.5 means no long memory. Blocks start above the scale of single bursts, which would pass for memory.
    """
    values = np.asarray(series, np.float64)
    largest = len(values) // _FEWEST_BLOCKS
    if largest < 4 * smallest_block:
        raise ValueError(f"the estimate needs at least {4 * smallest_block * _FEWEST_BLOCKS} bins")
    blocks = np.unique(np.geomspace(smallest_block, largest, 12).astype(int))
    variances = [values[: len(values) // m * m].reshape(-1, m).mean(axis=1).var(ddof=1) for m in blocks]
    return float(1 + np.polyfit(np.log(blocks), np.log(variances), 1)[0] / 2)


def _print_presets() -> None:
    print("| preset | Hurst exponent, mean of 5 seeds | range | the same bins, shuffled |\n|---|---|---|---|")
    for name, traffic in PRESETS.items():
        runs = [traffic.bins(100_000, seed=seed).sum(axis=1) for seed in range(5)]
        found = [hurst(run) for run in runs]
        shuffled = [hurst(np.random.default_rng(0).permutation(run)) for run in runs]
        print(
            f"| {name} | {np.mean(found):.2f} | {min(found):.2f}–{max(found):.2f} | {np.mean(shuffled):.2f} |"
        )


if __name__ == "__main__":
    _print_presets()
