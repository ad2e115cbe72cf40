from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from sim.kernels import DROPPED
from sim.onoff import OnOff
from sim.packets import Packets
from sim.pon import Pon, SetupError, Upstream

PORTS = {
    "fixed": Pon(onus=8),
    "short and far": Pon(onus=8, cycle=0.00025, distance_km=100),
    "ipact": Pon(onus=8, dba="ipact"),
}
every_port = pytest.mark.parametrize("pon", PORTS.values(), ids=PORTS)


def poisson(onus, bits_per_second, seconds, shares=None):
    rng = np.random.default_rng(0)
    count = rng.poisson(bits_per_second * seconds / 8 / 791 * np.array(shares or [1 / onus] * onus))
    return Packets.scatter(onus, seconds, np.arange(onus), np.zeros(onus), np.full(onus, seconds), count, rng)


def greedy_lender():
    rng = np.random.default_rng(0)
    return lambda poll: rng.random(len(poll.requested)) ** 4 * 1e6


def overloaded(pon):
    return Upstream(replace(pon, buffer=200_000), OnOff(onus=pon.onus, bits_per_second=7e9).packets(0.2))


@every_port
def test_bytes_are_conserved(pon):
    upstream, lender, readings = overloaded(pon), greedy_lender(), []

    def reading_lender(poll):
        readings.append(upstream.read_counters(poll.now))
        return lender(poll)

    outcome = upstream.run(reading_lender)
    readings.append(upstream.read_counters(np.inf))
    sent, backlog = np.array(readings).transpose(1, 0, 2)
    packets, dropped = upstream.packets, upstream.delay == DROPPED
    assert 0 < outcome.loss == pytest.approx(dropped.mean())
    assert (upstream.delay[~dropped] > pon.flight).all()
    for onu, (first, stop) in enumerate(pairwise(packets.first)):
        assert sent[:, onu].sum() == packets.size[first:stop][~dropped[first:stop]].sum()
    assert backlog.min() == 0 == backlog[-1].max()
    assert 190_000 < backlog.max() <= 200_000 + 2 * 1518  # the counters hold a packet until its last bit


@every_port
def test_bursts_never_overlap_and_each_onu_keeps_order(pon):
    upstream = overloaded(pon)
    upstream.run(greedy_lender())
    packets, kept = upstream.packets, upstream.delay != DROPPED
    onu = np.repeat(np.arange(pon.onus), np.diff(packets.first))[kept]
    done, size = (packets.time + upstream.delay)[kept], packets.size[kept]
    assert (np.diff(done)[np.diff(onu) == 0] > 0).all()
    order = np.argsort(done)
    gap, new_burst = np.diff(done[order]), np.diff(onu[order]) != 0
    # The last part of a split frame may be a single byte.
    least = ((1 if pon.line.splits_frames else size[order][1:]) + pon.line.frame_overhead) / pon.rate
    assert (gap >= least + new_burst * pon.guard - 2e-9).all()


@pytest.mark.parametrize("load", [0.2, 0.5, 0.8])
def test_ipact_matches_polling_theory(load):
    """Gated polling of N queues that report at the end of their turn, with a switch-over time V, waits
    W = (λE[X²] + (3N − ρ)V) / 2(1 − ρ)."""
    pon = Pon(onus=16, dba="ipact", distance_km=0, cycle=0.016)
    packets = poisson(16, load * pon.usable_bits_per_second, 0.5)
    service = (packets.size + 20.0) / pon.rate
    rate = len(service) / packets.seconds
    busy = rate * service.mean()
    rounding = 9.5 / pon.rate * (1 - np.exp(-rate * pon.guard / (1 - busy)))  # of grants, up to whole units
    switch = pon.guard + rounding
    wait = (rate * (service**2).mean() + (3 * 16 - busy) * switch) / (2 * (1 - busy))
    assert Upstream(pon, packets).run().mean_delay_ms == pytest.approx(
        (wait + service.mean()) * 1e3, rel=0.02
    )


@pytest.mark.parametrize(
    ("cycle", "km", "cycles_waited"), [(0.002, 20, 1.5), (0.001, 20, 1.5), (0.00025, 90, 4.5)]
)
def test_a_fixed_cycle_waits_for_a_report_and_its_round_trip(cycle, km, cycles_waited):
    pon = Pon(cycle=cycle, distance_km=km)
    outcome = Upstream(pon, poisson(32, 4e8, 1.0)).run()
    assert outcome.mean_delay_ms == pytest.approx((cycles_waited * cycle + pon.flight) * 1e3, rel=0.01)
    assert outcome.fairness > 0.999


def test_granted_ahead_a_packet_waits_half_a_cycle_of_closed_time():
    pon = Pon()
    outcome = Upstream(pon, poisson(32, 1e8, 2.0)).run(lambda poll: np.full(32, poll.room / 32))
    assert outcome.mean_delay_ms == pytest.approx((31 / 32) ** 2 + 0.1, rel=0.01)
    assert outcome.unused_grant == pytest.approx(1 - 1e8 / pon.usable_bits_per_second, abs=0.001)


def test_overload_is_shared_fairly_at_the_usable_rate():
    pon = Pon(onus=3, buffer=5_000_000)
    upstream = Upstream(pon, poisson(3, pon.usable_bits_per_second, 0.3, [0.1, 0.6, 1.0]))
    upstream.run()
    upstream.read_counters(0.1)
    sent, _ = upstream.read_counters(0.3)
    assert sent * 8 / 0.2 / pon.usable_bits_per_second == pytest.approx([0.1, 0.45, 0.45], abs=0.01)


@every_port
def test_a_poll_shows_nothing_that_light_could_not_have_brought(pon):
    def polls(late_packet_size):
        seen, time = [], np.array([0.001, 0.01037])
        packets = Packets(
            0.02, np.array([0] * pon.onus + [2]), time, np.array([500, late_packet_size], np.int16)
        )

        def lender(poll):
            seen.append((poll.now, poll.room, *poll.requested, *poll.recent, *poll.needed))
            return np.zeros(pon.onus)

        Upstream(pon, packets).run(lender)
        return seen

    first_difference = next(a for a, b in zip(polls(100), polls(1500), strict=False) if a != b)
    assert first_difference[0] >= 0.01037 + pon.flight


@pytest.mark.parametrize(("km", "unheard"), [(20, 0), (300, 1)])
def test_a_poll_tells_what_credit_a_burst_needed(km, unheard):
    packets = Packets(0.02, np.array([0, 1]), np.array([0.0041]), np.array([500], np.int16))
    polls = []

    def lender(poll):
        polls.append((poll.needed[0], poll.unheard[0]))
        return np.full(1, 96.0)

    Upstream(Pon(onus=1, distance_km=km), packets).run(lender)
    assert next(poll for poll in polls if poll[0]) == (500 + 2 * 8, unheard)  # in two parts, with headers


@every_port
def test_the_oracle_beats_blind_lending(pon):
    packets = OnOff(onus=8, bits_per_second=2e9).packets(0.3)
    upstream = Upstream(pon, packets)
    blind = Upstream(pon, packets).run(lambda poll: np.full(8, poll.room / 8))
    assert upstream.run(upstream.foresee).mean_delay_ms < blind.mean_delay_ms


def test_a_cycle_that_overhead_fills_is_refused():
    with pytest.raises(SetupError, match="too short for 256 ONUs"):
        Pon(onus=256, dba="ipact", cycle=0.00025)
