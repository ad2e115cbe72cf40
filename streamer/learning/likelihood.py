"""The Gaussian process's cost y' C^-1 y + log|C| and its exact gradient, without an n by n matrix.

One Durbin pass gives the log-determinant and the Gohberg-Semencul form of the inverse,
(L(u) L(u)' - L(w) L(w)') / error, where L(x) is lower triangular Toeplitz. The rest is FFTs.
"""

import numpy as np
from scipy import fft
from scipy.linalg import cholesky, solve_triangular

from streamer.models.gp.kernels import covariance
from streamer.models.gp.toeplitz import durbin
from streamer.records import Array

_SIGNS = np.array([[1.0], [-1.0]])


def cost_and_gradient(factors: Array, theta: Array, values: Array) -> tuple[float, Array]:
    """Of the known `values` alone. m gaps take a further O(m n log n + m^2 n)."""
    n = len(values)
    size = fft.next_fast_len(2 * n - 1, real=True)
    by_lag, slopes = covariance(factors, theta, n + 1)
    predictor, error, cost = durbin(by_lag, n)
    gaps = np.flatnonzero(np.isnan(values))

    # Rows: u, w, the same weighted by position, the values, and a unit vector at each gap.
    rows = np.zeros((5 + len(gaps), size))
    rows[0, 0], rows[0, 1:n], rows[1, :n], rows[4, :n] = 1, -predictor[:-1], predictor[::-1], values
    rows[2:4, :n] = rows[:2, :n] * np.arange(n, 0, -1)
    rows[4, gaps], rows[5 + np.arange(len(gaps)), gaps] = 0, 1
    spectra = fft.rfft(rows)
    generators = spectra[:2] * (_SIGNS / error)
    halfway = fft.irfft(spectra[4:, None] * spectra[:2].conj(), size)
    halfway[..., n:] = 0
    solved = fft.irfft((fft.rfft(halfway) * generators).sum(axis=1), size)[:, :n]

    if len(gaps):  # the inverse for the known values is the whole one less solved[1:]' solved[1:]
        root = cholesky(solved[1:, gaps], lower=True, check_finite=False)
        solved[1:] = solve_triangular(root, solved[1:], lower=True, check_finite=False)
        solved[0] -= solved[1:] @ rows[4, :n] @ solved[1:]
        cost += 2 * np.log(root.diagonal()).sum()
    cost += solved[0] @ rows[4, :n]

    # The gradient by lag is the sum along each diagonal of C^-1 - alpha alpha'.
    taken = fft.rfft(solved, size)
    diagonals = (spectra[2:4] * generators.conj()).sum(axis=0) - (taken * taken.conj()).sum(axis=0)
    gradient = 2 * fft.irfft(diagonals, size)[: n + 1]
    gradient[0] /= 2
    gradient[n] = 0
    return cost, slopes @ gradient
