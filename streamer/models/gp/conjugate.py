"""Preconditioned conjugate gradients on the circulant embedding: O(n log n) a pass, however many the gaps."""

import numpy as np
from scipy import fft

from streamer.records import Array


def solve(covariance: Array, known: Array, right: Array, tolerance: float = 1e-7) -> Array:
    """Solve T[known, known] x = b for each row b of `right[:, n]`. x is zero where nothing is known."""
    n = len(known)
    size, lags = fft.next_fast_len(2 * n - 1, real=True), np.arange(n)
    embedded = 2 * fft.rfft(covariance[:n], size).real - covariance[0]
    # T. Chan's circulant is the nearest to T, and positive definite when T is.
    nearest = 2 * fft.rfft(covariance[:n] * (1 - lags / n)).real - covariance[0]

    def inner(a: Array, b: Array) -> Array:
        return np.einsum("ij,ij->i", a, b)[:, None] + 1e-300

    residual = right * known
    solution, direction, alignment = (
        np.zeros_like(residual),
        np.zeros_like(residual),
        np.ones((len(right), 1)),
    )
    goal = tolerance**2 * inner(residual, residual) + 1e-299
    for _ in range(4 * n):
        if not (inner(residual, residual) > goal).any():
            break
        eased = fft.irfft(fft.rfft(residual) / nearest, n) * known
        previous, alignment = alignment, inner(residual, eased)
        direction = eased + alignment / previous * direction
        moved = fft.irfft(fft.rfft(direction, size) * embedded, size)[:, :n] * known
        length = alignment / inner(direction, moved)
        solution += length * direction
        residual -= length * moved
    return solution


def predict(covariance: Array, window: Array, steps: int) -> tuple[Array, Array]:
    """The mean and variance by step after one window with gaps, as `toeplitz.predict` defines them."""
    n, known = len(window), np.isfinite(window)
    centre, variance = window[known].mean(), window[known].var()
    cross = covariance[np.arange(n, 0, -1) + np.arange(steps)[:, None]]
    filters = solve(covariance, known, cross, tolerance=1e-6)
    mean = centre + filters @ np.where(known, window - centre, 0)
    return mean, variance * (covariance[0] - (filters * cross).sum(axis=1))
