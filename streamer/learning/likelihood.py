"""The Gaussian process's cost y' C^-1 y + log|C| and its exact gradient, without an n by n matrix.

One Durbin pass gives the log-determinant and the Gohberg-Semencul form of the inverse,
(L(u) L(u)' - L(w) L(w)') / error, where L(x) is lower triangular Toeplitz. The rest is FFTs.
"""

import numpy as np
from scipy import fft
from scipy.linalg import cholesky, solve_triangular

from streamer.models.compiled import kernel
from streamer.models.gp.kernels import covariance
from streamer.models.gp.toeplitz import durbin
from streamer.records import Array


def cost_and_gradient(factors: Array, theta: Array, values: Array) -> tuple[float, Array]:
    """Of the known `values` alone. m gaps take a further O(m n log n + m^2 n)."""
    n = len(values)
    size = fft.next_fast_len(2 * n - 1, real=True)
    by_lag, slopes = covariance(factors, theta, n + 1)
    predictor, error, cost = durbin(by_lag, n)
    rows, gaps = _operands(predictor, values, size)
    spectra, filled = fft.rfft(rows), rows[4, :n]
    halfway = fft.irfft(spectra[4:, None] * spectra[:2].conj(), size)
    halfway[..., n:] = 0
    solved = fft.irfft(_combined(fft.rfft(halfway), spectra, error), size)
    solved[:, n:] = 0

    if len(gaps):  # the inverse for the known values is the whole one less solved[1:]' solved[1:]
        root = cholesky(solved[1:, gaps], lower=True, check_finite=False)
        solved[1:, :n] = solve_triangular(root, solved[1:, :n], lower=True, check_finite=False)
        solved[0] -= solved[1:, :n] @ filled @ solved[1:]
        cost += 2 * np.log(root.diagonal()).sum()
    cost += solved[0, :n] @ filled

    gradient = fft.irfft(_diagonal_sums(spectra, error, fft.rfft(solved)), size)[: n + 1]
    gradient[0] /= 2  # every other lag has two diagonals
    gradient[n] = 0
    return cost, slopes @ gradient


@kernel
def _operands(predictor: Array, values: Array, size: int) -> tuple[Array, Array]:
    """Rows of u, w, both weighted by position, the values and a unit vector at each gap; and the gaps."""
    n, count = len(values), 0
    gaps = np.empty(n, np.int64)
    for i in range(n):
        gaps[count] = i
        count += np.isnan(values[i])
    rows = np.zeros((5 + count, size))
    for i in range(n):
        rows[0, i], rows[1, i] = -predictor[i - 1] if i else 1.0, predictor[n - 1 - i]
        rows[2, i], rows[3, i] = rows[0, i] * (n - i), rows[1, i] * (n - i)
        rows[4, i] = 0.0 if np.isnan(values[i]) else values[i]
    for gap in range(count):
        rows[5 + gap, gaps[gap]] = 1
    return rows, gaps[:count]


@kernel
def _combined(halves: Array, spectra: Array, error: float) -> Array:
    """The spectra of (L(u) a - L(w) b) / error, from those of each pair (a, b) in `halves`."""
    out = np.empty((len(halves), spectra.shape[1]), np.complex128)
    for row in range(len(halves)):
        for f in range(spectra.shape[1]):
            out[row, f] = (spectra[0, f] * halves[row, 0, f] - spectra[1, f] * halves[row, 1, f]) * (
                1 / error
            )
    return out


@kernel
def _diagonal_sums(spectra: Array, error: float, solved: Array) -> Array:
    """The spectrum of the gradient by lag: twice the sum along each diagonal of C^-1 - alpha alpha'."""
    out = np.empty(spectra.shape[1], np.complex128)
    for f in range(len(out)):
        out[f] = (spectra[2, f] * spectra[0, f].conjugate() - spectra[3, f] * spectra[1, f].conjugate()) * (
            2 / error
        )
    for row in range(len(solved)):
        for f in range(len(out)):
            out[f] -= 2 * (solved[row, f].real ** 2 + solved[row, f].imag ** 2)
    return out
