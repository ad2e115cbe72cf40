"""The GP's cost and full gradient on 672 samples, the paper's kernel, beside dense SciPy and GPyTorch."""

import gpytorch
import numpy as np
import torch
from gpytorch import kernels
from scipy.linalg import cho_solve, lapack, toeplitz

from benchmarks.harness.table import print_rows
from benchmarks.harness.timing import side_by_side
from sim import cells
from streamer.learning.likelihood import cost_and_gradient
from streamer.models.gp.kernels import GpSettings, Kernel, covariance

SIZE = 672
SHAPE = Kernel.of(GpSettings(kernel="paper"), day=24)


def dense(values):
    """Cholesky and LAPACK's inverse. It shares our kernel, evaluated once a lag, and our chain rule."""
    lags = toeplitz(np.arange(len(values))).ravel()

    def call():
        by_lag, slopes = covariance(SHAPE.factors, SHAPE.start, len(values))
        factor, _ = lapack.dpotrf(toeplitz(by_lag).T, lower=True, overwrite_a=True)
        solved = cho_solve((factor, True), values, check_finite=False)
        cost = values @ solved + 2 * np.log(factor.diagonal()).sum()
        lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
        sums = 2 * (
            np.bincount(lags, lower.T.ravel()) - np.correlate(solved, solved, "full")[len(values) - 1 :]
        )
        sums[0] /= 2
        return cost, slopes @ sums

    return call


def in_gpytorch(values):
    v1, l1, v2, l2, v3, l3, v4, l4, noise, _ = np.exp(SHAPE.start[:, 0]).tolist()
    terms = [
        (v1, kernels.PeriodicKernel().double().initialize(lengthscale=2 * l1**2, period_length=168.0)),
        (v2, kernels.PeriodicKernel().double().initialize(lengthscale=2 * l2**2, period_length=24.0)),
        (v3, kernels.RQKernel().double().initialize(lengthscale=l3, alpha=float(np.exp(SHAPE.start[5, 1])))),
        (v4, kernels.RBFKernel().double().initialize(lengthscale=l4)),
    ]
    for _, term in terms[:2]:
        term.raw_period_length.requires_grad_(False)
    whole = kernels.AdditiveKernel(
        *(kernels.ScaleKernel(k).double().initialize(outputscale=v) for v, k in terms)
    )
    likelihood = gpytorch.likelihoods.GaussianLikelihood().double().initialize(noise=noise)
    times, targets = torch.arange(len(values)).double(), torch.tensor(values)

    def call():
        whole.zero_grad()
        prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(targets), whole(times))
        cost = -2 * likelihood(prior).log_prob(targets) - len(values) * np.log(2 * np.pi)
        cost.backward()
        return cost.item(), None

    return call


def measure(quick):
    torch.set_num_threads(1)
    values = cells.hours(1, SIZE, 0, seed=0)[:, 0]
    values = (values - values.mean()) / values.std()
    calls = {
        "ours": lambda: cost_and_gradient(SHAPE.factors, SHAPE.start, values),
        "SciPy": dense(values),
        "GPyTorch": in_gpytorch(values),
    }
    cost, gradient = calls["ours"]()
    np.testing.assert_allclose([call()[0] for call in calls.values()], cost, rtol=1e-5)
    np.testing.assert_allclose(calls["SciPy"]()[1], gradient, atol=1e-6)
    ms = {name: seconds * 1e3 for name, seconds in side_by_side(calls, 2 if quick else 9).items()}
    return {
        row: {
            "ours": ms["ours"],
            "peer": ms[name],
            "unit": "ms",
            "ratio": ms[name] / ms["ours"],
            "name": name,
        }
        for row, name in (("gp-dense", "SciPy"), ("gp-gpytorch", "GPyTorch"))
    }


if __name__ == "__main__":
    print_rows(measure(quick=False))
