"""A PON port's upstream, packet by packet: finite buffers, fibre delay, overhead, reports and grants.

The native DBA serves reported queues. Once a cycle it asks a lender how to spend the capacity that it would
leave idle. It knows nothing of forecasts. Times are in seconds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from sim import kernels
from sim.kernels import Array
from sim.packets import LARGEST_PACKET, MEAN_PACKET, Packets

_SECONDS_PER_KM = 5e-6
_FEC_PAYLOAD = 216 / 248
_FORESIGHT_ROUNDS = 4


class SetupError(ValueError):
    """The port or its traffic cannot be simulated. The message is fit to show."""


class Line(NamedTuple):
    name: str
    bits_per_second: float
    unit: int
    burst_overhead: int  # line bytes: guard, preamble, header and report
    frame_overhead: int
    splits_frames: bool
    largest_grant: float  # units


XGS_PON = Line("xgs-pon", 9.95328e9, 16, 272, 8, True, np.inf)
EPON_10G = Line("10g-epon", 10e9, 20, 1_334, 20, False, 65_535)


@dataclass(frozen=True)
class Pon:
    """A port. All ONUs are at one distance, as ranging makes them seem.

    `fixed`, on XGS-PON, plans each cycle at once, a round trip ahead, and is max-min fair under overload.
    `ipact`, on 10G-EPON, answers each report as it comes, up to an equal share of `cycle`, its longest.
    """

    onus: int = 32
    dba: Literal["fixed", "ipact"] = "fixed"
    cycle: float = 0.002
    distance_km: float = 20
    buffer: int = 10_000_000  # bytes in each ONU

    def __post_init__(self) -> None:
        unsplit = 0 if self.line.splits_frames else LARGEST_PACKET + self.line.frame_overhead
        if self.capacity / self.onus < unsplit + self.line.unit:
            raise SetupError(f"a cycle of {self.cycle * 1e3:g} ms is too short for {self.onus} ONUs")

    @property
    def line(self) -> Line:
        return EPON_10G if self.dba == "ipact" else XGS_PON

    @property
    def rate(self) -> float:
        """Bytes a second after FEC."""
        return self.line.bits_per_second / 8 * _FEC_PAYLOAD

    @property
    def guard(self) -> float:
        return self.line.burst_overhead * 8 / self.line.bits_per_second

    @property
    def flight(self) -> float:
        return self.distance_km * _SECONDS_PER_KM

    @property
    def capacity(self) -> float:
        """Bytes that one cycle can grant."""
        return (self.cycle - self.onus * self.guard) * self.rate // self.line.unit * self.line.unit

    @property
    def limit(self) -> float:
        """Bytes that one burst can carry."""
        share = self.capacity / (self.onus if self.dba == "ipact" else 1)
        return min(share // self.line.unit, self.line.largest_grant) * self.line.unit

    @property
    def usable_bits_per_second(self) -> float:
        """The traffic that makes a load of 1: what is left after FEC and burst and frame overhead."""
        return self.capacity / self.cycle * 8 * MEAN_PACKET / (MEAN_PACKET + self.line.frame_overhead)


class Poll(NamedTuple):
    """What the OLT knows when it plans a cycle. The arrays are by ONU, and are reused."""

    now: float
    room: float  # bytes that may be lent, of those that the native DBA would leave idle
    start: Array  # when each ONU's last burst left it
    end: Array  # when this cycle's is expected to
    requested: Array  # bytes
    recent: Array  # bytes a second that arrived between the last two reports
    needed: Array  # bytes of credit that would have emptied the queue in the newest report's burst
    unheard: Array  # bursts granted since that one


class Outcome(NamedTuple):
    """Delay runs from a packet's arrival at the ONU to its last bit at the OLT."""

    mean_delay_ms: float
    p99_delay_ms: float
    loss: float  # share of packets
    unused_grant: float  # share of granted bytes
    fairness: float  # Jain's index of the ONUs' mean delays


Lender = Callable[[Poll], Array]  # bytes of credit for each ONU


class Upstream:
    """One run of a port. Afterwards `delay` holds each packet's, or `kernels.DROPPED`."""

    def __init__(self, pon: Pon, packets: Packets) -> None:
        if packets.onus != pon.onus:
            raise SetupError(f"the port has {pon.onus} ONUs, but the traffic has {packets.onus}")
        if not len(packets.size):
            raise SetupError("no packet arrives in this run: make it longer, or raise the load")
        self.pon, self.packets = pon, packets
        self.delay = np.full(len(packets.size), kernels.WAITING, np.float32)
        self._port = np.zeros(1, kernels.PORT)
        self._port["ipact"], self._port["splits"] = pon.dba == "ipact", pon.line.splits_frames
        self._port["unit"], self._port["frame_overhead"] = pon.line.unit, pon.line.frame_overhead
        for name in ("rate", "guard", "flight", "cycle", "capacity", "limit", "buffer"):
            self._port[name] = getattr(pon, name)
        self._onus = np.zeros(pon.onus, kernels.ONU)
        self._onus["head"] = self._onus["next"] = packets.first[:-1]
        self._onus["stop"] = packets.first[1:]
        # A ring, deep enough for the reports in flight and two that have come. It starts with empty ones.
        depth = int(2 * pon.flight / pon.cycle) + 4
        self._reports = np.zeros((depth, pon.onus), kernels.REPORT)
        self._reports["at"] = -2 * pon.flight - pon.cycle * (-np.arange(depth) % depth)[:, None]
        self._cursors = np.array([packets.first[:-1]] * 2)
        self._backlog = np.zeros(pon.onus)

    def run(self, lender: Lender | None = None, share: float = 1.0) -> Outcome:
        """Play all packets, then let the native DBA drain the queues, so that every delay is counted.

        The lender may spend `share` of the idle capacity.
        """
        state = (self._port, self._onus, self._reports)
        view, nothing = np.zeros((6, self.pon.onus)), np.zeros(self.pon.onus)
        rows = tuple(view)
        live = True
        while live or self._onus["frames"].any():
            now, room = kernels.poll(*state, view)
            room *= share
            live = now < self.packets.seconds
            credit = lender(Poll(now, room, *rows)) if lender and live else nothing
            kernels.schedule(*state, credit, room)
            kernels.transmit(*state, self.packets.time, self.packets.size, self.delay)
        return self._outcome()

    def foresee(self, poll: Poll) -> Array:
        """A lender that knows every coming packet. Credit moves the bursts, so it is found by iteration."""
        credit = np.zeros(self.pon.onus)
        for _ in range(_FORESIGHT_ROUNDS):
            kernels.schedule(self._port, self._onus, self._reports, credit, poll.room)
            kernels.foresee(self._port, self._onus, self.packets.time, self.packets.size, credit)
            credit += max(0.0, poll.room - credit.sum()) / len(credit)
        return credit

    def read_counters(self, at: float) -> tuple[Array, Array]:
        """Each ONU's bytes sent since the last reading, and its backlog, at a time up to the poll's `now`."""
        accepted, sent = kernels.count(
            self._port, self._onus, self.packets.time, self.packets.size, self.delay, at, self._cursors
        )
        self._backlog = self._backlog + accepted - sent
        return sent, self._backlog

    def _outcome(self) -> Outcome:
        by_onu = [self.delay[first:stop] for first, stop in pairwise(self.packets.first)]
        means = np.array([d.mean(where=d >= 0, dtype=np.float64) for d in by_onu if (d >= 0).any()])
        delivered = self.delay[self.delay >= 0]
        return Outcome(
            mean_delay_ms=float(delivered.mean(dtype=np.float64)) * 1e3,
            p99_delay_ms=float(np.quantile(delivered, 0.99, overwrite_input=True)) * 1e3,
            loss=1 - len(delivered) / len(self.delay),
            unused_grant=float(1 - self._port["used"][0] / self._port["granted"][0]),
            fairness=float(means.mean() ** 2 / (means**2).mean()),
        )
