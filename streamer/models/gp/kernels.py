"""Covariance as a function of lag: a sum of terms, each a product of factors. Knows nothing of solvers.

With lag d and a factor's two hyperparameters (a, b):

    variance            a                                   noise         1 at d = 0, else 0
    periodic            exp(-sin(pi d / b)^2 / a^2)         exponential   exp(-d / a)
    rational quadratic  (1 + d^2 / (2 b a^2))^-b            squared exp.  exp(-d^2 / (2 a^2))

Variances are shares of the window's own variance. `theta[factor, 2]` holds the logarithms.
"""

from typing import Literal, NamedTuple

import numpy as np

from streamer.models.compiled import kernel
from streamer.records import Array
from streamer.settings import Section

VARIANCE, PERIODIC, RATIONAL, SQUARED, EXPONENTIAL, NOISE = range(6)
_RANGES = {VARIANCE: (1e-4, 30), PERIODIC: (0.03, 30), NOISE: (1, 1)}
_LENGTHS, _MIXTURES = (0.3, 1e6), (0.05, 100)


class GpSettings(Section):
    kernel: Literal["default", "paper"] = "default"


class Kernel(NamedTuple):
    factors: Array  # [factor], each one's kind; a variance opens a term
    start: Array  # theta before any fit
    bounds: Array  # [factor, 2, (low, high)], equal where a hyperparameter is not fitted by gradient
    prior: float  # the weight of theta's squared distance from `start`; 0 is pure maximum likelihood

    @classmethod
    def of(cls, settings: GpSettings, day: int) -> "Kernel":
        """`day` is in intervals, and 0 for packet traffic, whose one period is found from the data."""
        hour, week = max(day / 24, 1), 7 * day
        terms: list[tuple]
        if not day:
            terms = [
                (0.3, (EXPONENTIAL, 4, 1)),
                (0.1, (RATIONAL, 16, 0.5)),
                (0.1, (PERIODIC, 0.3, 8), (EXPONENTIAL, 200, 1)),
            ]
        elif settings.kernel == "paper":
            terms = [
                (0.1, (PERIODIC, 0.2, week)),
                (0.5, (PERIODIC, 0.7, day)),
                (0.1, (RATIONAL, 6 * hour, 0.5)),
                (0.05, (SQUARED, hour, 1)),
            ]
        else:
            terms = [
                (0.05, (PERIODIC, 0.1, week), (EXPONENTIAL, 20 * week, 1)),
                (0.6, (PERIODIC, 0.6, day), (EXPONENTIAL, 20 * week, 1)),
                (0.05, (RATIONAL, 24 * hour, 0.5)),
                (0.1, (EXPONENTIAL, 3 * hour, 1)),
            ]
        rows: list = [
            f for share, *rest in [*terms, (0.1, (NOISE, 1, 1))] for f in [(VARIANCE, share, 1), *rest]
        ]
        bounds = [
            [_RANGES.get(kind, _LENGTHS), _MIXTURES if kind == RATIONAL else (b, b)] for kind, _, b in rows
        ]
        prior = 0.0 if day and settings.kernel == "paper" else 0.5
        return cls(
            np.array([row[0] for row in rows]), np.log([row[1:] for row in rows]), np.log(bounds), prior
        )


@kernel
def covariance(factors: Array, theta: Array, lags: int) -> tuple[Array, Array]:
    """The covariance at lags from 0, and its derivative [factor, 2, lag] by theta, but for periods."""
    total, slopes, exponent = np.zeros(lags), np.zeros((len(factors), 2, lags)), np.zeros(lags)
    first = 0
    for f in range(len(factors)):
        a, b, kind = np.exp(theta[f, 0]), np.exp(theta[f, 1]), factors[f]
        sine, cosine, turn_sine, turn_cosine = 0.0, 1.0, np.sin(np.pi / b), np.cos(np.pi / b)
        for d in range(lags):
            if kind == VARIANCE:
                logarithm, slope = theta[f, 0], 1.0
            elif kind == PERIODIC:
                logarithm = -((sine / a) ** 2)
                slope = -2 * logarithm
                sine, cosine = (
                    sine * turn_cosine + cosine * turn_sine,
                    cosine * turn_cosine - sine * turn_sine,
                )
            elif kind == RATIONAL:
                reach = d * d / (2 * b * a * a)
                logarithm, slope = -b * np.log(1 + reach), 2 * b * reach / (1 + reach)
                slopes[f, 1, d] = logarithm + slope / 2
            elif kind == SQUARED:
                logarithm, slope = -0.5 * (d / a) ** 2, (d / a) ** 2
            elif kind == EXPONENTIAL:
                logarithm, slope = -d / a, d / a
            else:
                logarithm, slope = -np.inf if d else 0.0, 0.0
            exponent[d] += logarithm
            slopes[f, 0, d] = slope
        if f + 1 == len(factors) or factors[f + 1] == VARIANCE:
            for d in range(lags):
                term = np.exp(exponent[d]) if exponent[d] > -40 else 0.0
                total[d] += term
                exponent[d] = 0
                for member in range(first, f + 1):
                    slopes[member, 0, d] *= term
                    slopes[member, 1, d] *= term
            first = f + 1
    return total, slopes
