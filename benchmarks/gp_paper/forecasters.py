"""The paper's three methods. Each is fitted to one window of hours, and then forecasts from any later one."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from benchmarks.gp_paper.solvers import HORIZON, PAPER_KERNEL, fixed_filter
from streamer.learning.gp import maximise_likelihood
from streamer.records import Array

WEEK = 168
WINDOW = 4 * WEEK
Forecast = Callable[[Array], Array]  # a window, NaN where missing, to its next HORIZON values


def likeliest_theta(window: Array) -> Array:
    scaled = (window - np.nanmean(window)) / np.nanstd(window)
    return maximise_likelihood(PAPER_KERNEL, PAPER_KERNEL.start, scaled, steps=100)


def paper_gp(window: Array) -> Forecast:
    """As published: its kernel on the raw values, by maximum likelihood."""
    predict = fixed_filter(likeliest_theta(window), WINDOW)
    return lambda later: predict(later)[0]


def seasonal_arima(window: Array) -> Forecast:
    """SARIMA(1,0,1)(0,1,1) with a season of a day, fitted by statsforecast.

    The change since yesterday is then a known ARMA process, whose best forecast is one linear filter. That
    gives what the library's `forward` does, in a small part of the time.
    """
    from statsforecast.models import ARIMA  # of the `bench` extra, which the other methods do without
    from statsmodels.tsa.arima_process import arma_acf

    fit = ARIMA(order=(1, 0, 1), season_length=24, seasonal_order=(0, 1, 1)).fit(_filled(window)).model_
    ar, ma, daily_ma = (fit["coef"][name] for name in ("ar1", "ma1", "sma1"))
    n = WINDOW - 24
    by_lag = arma_acf([1, -ar], np.convolve([1, ma], [1, *[0] * 23, daily_ma]), n + HORIZON)
    filters = linalg.solve_toeplitz(by_lag[:n], linalg.toeplitz(by_lag[n:0:-1], by_lag[n:]))

    def forecast(later: Array) -> Array:
        filled = _filled(later)
        return filled[n : n + HORIZON] + (filled[24:] - filled[:n]) @ filters

    return forecast


def sinusoids(window: Array) -> Forecast:
    """The mean and the strongest harmonics of the week. The paper picks them by hand; here BIC does."""
    power = 2 * np.abs(np.fft.rfft(_filled(window))) ** 2 / WINDOW**2
    harmonics = np.arange(0, WINDOW // 2, WINDOW // WEEK)[1:]
    harmonics = harmonics[np.argsort(-power[harmonics])]
    left = np.maximum(_filled(window).var() - power[harmonics].cumsum(), 1e-12 * power[0])
    criterion = WINDOW * np.log(left) + 3 * np.log(WINDOW) * np.arange(len(harmonics))
    kept = np.isin(np.arange(len(power)), [0, *harmonics[: criterion.argmin() + 1]])
    return lambda later: np.fft.irfft(np.fft.rfft(_filled(later)) * kept)[:HORIZON]


def rolling(fit: Callable[[Array], Forecast], values: Array, origins: Array) -> Array:
    """Forecasts [origin, step] of one series, refitted once a week. An origin is the first hour not seen."""
    forecasts, due = [], 0
    for origin in origins:
        window = values[origin - WINDOW : origin]
        if origin >= due:
            forecast, due = fit(window), origin + WEEK
        forecasts.append(forecast(window))
    return np.maximum(forecasts, 0)


def _filled(window: Array) -> Array:
    known = np.flatnonzero(~np.isnan(window))
    return np.interp(np.arange(len(window)), known, window[known])
