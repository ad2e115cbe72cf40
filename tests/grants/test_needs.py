"""What the controller learns from reports."""

import numpy as np
import pytest

from streamer.controller import Controller, Reports
from streamer.controller.regression import Regression
from streamer.records import LEVEL_NAMES

ONUS, CYCLE, BURST = 16, 2_000, 50_000
NAMES = [str(onu) for onu in range(ONUS)]


def bursts(cycles):
    """Bytes [cycle, onu]. In each cycle, a random quarter of the ONUs is busy."""
    return (
        np.random.default_rng(0).permuted(np.tile(np.arange(ONUS) < ONUS // 4, (cycles, 1)), axis=1) * BURST
    )


def play(arrived, forecast, unheard=0, spoil=lambda cycle, reports: reports):
    """The share of the last 100 cycles' bytes that had credit, with room for a third more than arrives."""
    controller, served = Controller("p", NAMES), []
    for cycle in range(1 + unheard, len(arrived)):
        start, heard = cycle * CYCLE, arrived[cycle - 1 - unheard]
        step = {"start": start, "end": start + CYCLE, "grant": np.full(ONUS, BURST / 3)}
        steps = [step | dict.fromkeys(LEVEL_NAMES, forecast[cycle])]
        record = {"v": 1, "group": "p", "based_on": start - CYCLE, "series": NAMES, "steps": steps}
        controller.offer(record, start)
        reports = spoil(cycle, Reports(heard / CYCLE * 1e6, heard, unheard))
        room = arrived[cycle].sum() * 4 / 3
        grants = controller.merge(start, (start, start + CYCLE), np.zeros(ONUS), room, reports)
        assert grants.min() >= 0
        assert grants.sum() <= room + 1e-6
        served.append(np.minimum(grants, arrived[cycle]).sum() / arrived[cycle].sum())
    return np.mean(served[-100:])


@pytest.mark.parametrize("unheard", [0, 1, 5])
def test_it_trusts_advice_that_proves_right(unheard):
    arrived = bursts(300)
    assert play(arrived, arrived, unheard) > 0.95


def test_it_trusts_the_reports_when_advice_proves_wrong():
    arrived = bursts(30).repeat(10, axis=0)
    assert play(arrived, arrived[::-1]) > 0.88  # no policy foresees the 7.5% that follow a change


def test_it_learns_anew_when_the_traffic_changes():
    lasting, brief = bursts(200).repeat(10, axis=0), bursts(1_500)
    assert play(np.concatenate([lasting, brief]), np.concatenate([lasting[::-1], brief])) > 0.9


@pytest.mark.parametrize("field", Reports._fields)
@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e18, 1e18])
def test_a_wild_report_does_no_lasting_harm(field, wild):
    def spoil(cycle, reports):
        return reports._replace(**{field: np.full(ONUS, wild)}) if cycle == 20 else reports

    arrived = bursts(300)
    assert play(arrived, arrived, spoil=spoil) > 0.9


def test_the_regression_finds_weighted_quantiles():
    rng = np.random.default_rng(0)
    regression = Regression(1, (0.1, 0.5, 0.9), rng)
    for _ in range(1_500):
        inputs = rng.uniform(-1, 1, (256, 1)).astype(np.float32)
        truth = abs(inputs[:, 0]) + rng.random(256)
        truth[128:] = 99
        regression.learn(inputs, truth, np.repeat([1 / 128, 0], 128))
    expected = np.add.outer([0.8, 0.2, 0.6], [0.1, 0.5, 0.9])
    assert regression.predict(np.float32([[-0.8], [0.2], [0.6]])) == pytest.approx(expected, abs=0.07)
