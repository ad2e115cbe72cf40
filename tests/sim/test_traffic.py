import tracemalloc
from collections import deque
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pytest

from sim import cells
from sim.hurst import hurst
from sim.onoff import PRESETS, OnOff, Pareto
from sim.packets import Packets


def test_a_seed_fixes_the_traffic():
    traffic = OnOff(onus=4)
    assert np.array_equal(traffic.bins(100, seed=1), traffic.bins(200, seed=1)[:100])
    assert not np.array_equal(traffic.bins(100, seed=1), traffic.bins(100, seed=2))
    assert np.array_equal(traffic.packets(0.1, seed=1).time, traffic.packets(0.1, seed=1).time)


def test_sources_start_in_their_steady_state():
    rate = OnOff(onus=4096).bins(200).sum(axis=1) * 8 / 0.002
    assert rate[:5].mean() == pytest.approx(6e9, rel=0.06)
    assert rate[-50:].mean() == pytest.approx(6e9, rel=0.06)


def test_the_papers_preset_is_8_gbps_and_far_flatter_than_the_default():
    paper, bursty = PRESETS["paper"].bins(10_000), PRESETS["bursty"].bins(10_000).sum(axis=1)
    assert paper.mean() * 8 / 0.002 == pytest.approx(8e9, rel=0.03)
    assert paper.std() / paper.mean() < 0.05 < 0.15 < bursty.std() / bursty.mean()


def test_counted_bins_are_distributed_as_binned_packets():
    traffic = OnOff(onus=64, on=Pareto(0.004, 3), off=Pareto(0.02, 3), bits_per_second=2e9)
    counted, made = traffic.bins(2_000), traffic.packets(4.0).to_bins(0.002)
    for statistic in (np.mean, np.std, np.count_nonzero):
        assert statistic(counted) == pytest.approx(statistic(made), rel=0.02)


def test_the_stream_keeps_nothing():
    stream = OnOff(onus=64).stream()
    tracemalloc.start()
    deque(islice(stream, 5_000), maxlen=0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000 * 64 * 8 / 5


def test_packets_offer_the_rate_asked_for_in_order():
    packets = OnOff(bits_per_second=1e9).packets(1.0)
    assert packets.size.sum() * 8 == pytest.approx(1e9, rel=0.01)
    assert (packets.size.min(), packets.size.max()) == (64, 1518)
    assert 0 <= packets.time.min() < packets.time.max() < 1
    assert all((np.diff(packets.time[a:b]) >= 0).all() for a, b in pairwise(packets.first))


def test_bins_survive_being_cut_into_packets():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 9_000, (200, 3)) * (rng.random((200, 3)) < 0.5) * [1, 0, 1]
    packets = Packets.from_bins(bins, 0.002)
    assert np.array_equal(packets.to_bins(0.002), bins)
    assert 0 < packets.size.min() < packets.size.max() <= 1518


def test_heavy_tails_make_the_traffic_self_similar():
    heavy = PRESETS["bursty"]
    light = replace(heavy, on=Pareto(0.004, 5), off=Pareto(0.02, 5))
    assert 0.7 < hurst(heavy.bins(40_000).sum(axis=1)) < 0.95
    assert hurst(light.bins(40_000).sum(axis=1)) < 0.6


def test_hurst_of_white_noise_is_a_half():
    assert hurst(np.random.default_rng(0).random(200_000)) == pytest.approx(0.5, abs=0.04)
    with pytest.raises(ValueError, match="at least"):
        hurst(np.ones(100))


def test_cells_have_daily_and_weekly_shape():
    monday = 4 * 24
    fleet = cells.hours(500, 4 * 168, first_hour=monday)
    week = fleet.sum(axis=1).reshape(4, 7, 24).mean(axis=0)
    assert (fleet > 0).all()
    assert week[:, 20].min() > 3 * week[:, 4].max()
    assert week[:5, 13].min() > week[5:, 13].max()
    assert np.array_equal(fleet[:5], cells.hours(500, 5, first_hour=monday))
