"""How self-similar a series is."""

import numpy as np
from numpy.typing import ArrayLike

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
