"""The standard GP beside the product's Toeplitz solvers: how far they agree, and how their times grow."""

import time
import timeit
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from streamer.learning.likelihood import cost_and_gradient
from streamer.models.gp import conjugate, toeplitz
from streamer.models.gp.kernels import GpSettings, Kernel, covariance
from streamer.models.gp.model import fitted
from streamer.records import Array

PAPER_KERNEL = Kernel.of(GpSettings(kernel="paper"), day=24)
HORIZON = 10
STANDARD = "standard"
Solvers = dict[str, Callable[[], tuple]]  # ways to do one piece of work, by name


def dense_cost_and_gradient(factors: Array, theta: Array, values: Array) -> tuple[float, Array]:
    """The paper's equations 4 and 6, by Cholesky."""
    n = len(values)
    by_lag, slopes = covariance(factors, theta, n)
    root = linalg.cholesky(linalg.toeplitz(by_lag).T, lower=True, overwrite_a=True, check_finite=False)
    alpha = linalg.cho_solve((root, True), values, check_finite=False)
    cost = values @ alpha + 2 * np.log(root.diagonal()).sum()
    inverse, _ = linalg.lapack.dpotri(root, lower=True, overwrite_c=True)
    diagonals = np.array([inverse.trace(-lag) - alpha[lag:] @ alpha[: n - lag] for lag in range(n)])
    diagonals[1:] *= 2
    return cost, slopes @ diagonals


def dense_predict(by_lag: Array, window: Array, steps: int) -> tuple[Array, Array]:
    """The paper's equations 7 and 8, by Cholesky, on the window centred and scaled."""
    n, centre = len(window), window.mean()
    root = linalg.cho_factor(linalg.toeplitz(by_lag[:n]).T, lower=True, overwrite_a=True, check_finite=False)
    cross = linalg.toeplitz(by_lag[n : n + steps], by_lag[n:0:-1])
    filters = linalg.cho_solve(root, cross.T, check_finite=False).T
    return centre + filters @ (window - centre), window.var() * (by_lag[0] - (filters * cross).sum(axis=1))


def fixed_filter(theta: Array, size: int) -> Callable[[Array], tuple[Array, Array]]:
    """As the product serves: one O(n^2) pass here, then the mean and variance after any window of `size`."""
    fit = fitted(PAPER_KERNEL, theta, size)

    def predict(window: Array) -> tuple[Array, Array]:
        moments, row = np.empty((1, 2, HORIZON)), np.zeros(1, np.int64)
        context = window.astype(np.float32)[None]
        toeplitz.predict(fit["covariance"][None], fit["predictor"][None], row, context, size, moments)
        return moments[0, 0], moments[0, 1]

    return predict


def learning(theta: Array, window: Array) -> Solvers:
    """The cost and its gradient."""
    given = PAPER_KERNEL.factors, theta, (window - window.mean()) / window.std()
    return {
        STANDARD: partial(dense_cost_and_gradient, *given),
        "Toeplitz": partial(cost_and_gradient, *given),
    }


def inference(theta: Array, window: Array) -> Solvers:
    """The mean and variance of each step."""
    given = covariance(PAPER_KERNEL.factors, theta, len(window) + HORIZON)[0], window, HORIZON
    return {
        STANDARD: partial(dense_predict, *given),
        "PCG": partial(conjugate.predict, *given),
        "fixed filter": partial(fixed_filter(theta, len(window)), window),
    }


def differences(solvers: Solvers) -> dict[str, list[float]]:
    """For each fast solver and result, the largest difference as a share of the standard's largest value."""
    standard = solvers[STANDARD]()
    return {
        name: [np.abs(a - b).max() / np.abs(a).max() for a, b in zip(standard, solve(), strict=True)]
        for name, solve in solvers.items()
        if name != STANDARD
    }


def cpu_seconds(call: Callable[[], object]) -> float:
    """The least of 3 to 100 calls, as many as fit in a third of a second."""
    timer = timeit.Timer(call, timer=time.process_time)
    first = timer.timeit(1)
    return min(first, *timer.repeat(int(np.clip(0.3 / first, 2, 99)), 1))


def exponent(seconds_by_size: dict[int, float]) -> float:
    """p in seconds = c * size ** p, fitted to the three largest sizes, where fixed costs matter least."""
    sizes, seconds = np.log(sorted(seconds_by_size.items())[-3:]).T
    return np.polyfit(sizes, seconds, 1)[0]
