"""The GP paper's benchmark: its solvers agree, and its rivals are what they are called."""

import numpy as np
import pytest

from benchmarks.gp_paper import forecasters, solvers
from benchmarks.gp_paper.accuracy import mape
from benchmarks.gp_paper.forecasters import WINDOW
from benchmarks.gp_paper.solvers import HORIZON
from sim import cells

SERIES = cells.hours(1, WINDOW + 200)[:, 0]


@pytest.mark.parametrize(("task", "tolerance"), [(solvers.learning, 1e-9), (solvers.inference, 1e-4)])
def test_toeplitz_solvers_agree_with_the_standard_gp(task, tolerance):
    found = solvers.differences(task(solvers.PAPER_KERNEL.start, SERIES[:200]))
    assert np.max(list(found.values())) < tolerance


def test_the_arima_filter_forecasts_as_the_library_does():
    models = pytest.importorskip("statsforecast.models")
    window, later = SERIES[:WINDOW], SERIES[50 : 50 + WINDOW]
    model = models.ARIMA(order=(1, 0, 1), season_length=24, seasonal_order=(0, 1, 1)).fit(window)
    expected = model.forward(later, HORIZON)["mean"]
    np.testing.assert_allclose(forecasters.seasonal_arima(window)(later), expected, rtol=1e-3)


def test_sinusoids_continue_a_periodic_series_and_never_see_the_future():
    angle = 2 * np.pi * np.arange(WINDOW + 50)
    clean = 10 + 3 * np.sin(angle / 24) + np.cos(angle / 168 + 1)
    origin = WINDOW + 7
    spoiled = clean + np.random.default_rng(0).normal(0, 0.1, len(clean))
    spoiled[origin:] = 1e6
    (forecast,) = forecasters.rolling(forecasters.sinusoids, spoiled, np.array([origin]))
    np.testing.assert_allclose(forecast, clean[origin : origin + HORIZON], atol=0.05)


def test_mape_leaves_out_missing_and_idle_hours():
    truth = np.array([100, 0, np.nan, 200]).reshape(4, 1, 1)
    assert mape(np.full_like(truth, 110), truth) == pytest.approx([(10 + 45) / 2])
