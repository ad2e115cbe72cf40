"""Self-similar traffic: each ONU is the sum of sources with Pareto ON and OFF periods.

While ON, a source sends Poisson packets of uniformly random size. Sources start in their steady state, so
there is no warm-up. Times are in seconds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.packets import LARGEST_PACKET, MEAN_PACKET, SMALLEST_PACKET, Packets

_CHUNK = 32  # bins drawn at once: enough to spread numpy's overhead, too few to stall a paced sender


class Pareto(NamedTuple):
    minimum: float
    shape: float

    @property
    def mean(self) -> float:
        return self.minimum * self.shape / (self.shape - 1)

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        return self.minimum * (1 + rng.pareto(self.shape, count))

    def draw_remaining(self, rng: np.random.Generator, count: int) -> NDArray[np.float64]:
        """What is left of the period that is under way at a random moment."""
        tail = 1 + rng.pareto(self.shape - 1, count)
        return self.minimum * np.where(rng.random(count) < 1 / self.shape, tail, rng.random(count))


@dataclass(frozen=True)
class OnOff:
    """One port's traffic. Vary it with `dataclasses.replace`."""

    onus: int = 32
    sources: int = 4  # for each ONU
    on: Pareto = Pareto(0.004, 1.4)  # noqa: RUF009
    off: Pareto = Pareto(0.020, 1.2)  # noqa: RUF009
    bits_per_second: float = 6e9  # the whole port's mean

    def stream(self, interval: float = 0.002, seed: int = 0) -> Iterator[NDArray[np.int64]]:
        """Bytes [onu] in each bin, without end."""
        for size, _ in self.chunks(interval, seed):
            yield from size

    def chunks(
        self, interval: float = 0.002, seed: int = 0
    ) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float64]]]:
        """The bins of `stream`, a few at a time: bytes [bin, onu], and their mean given the true ON time.

        Packets are counted, not made: their sizes are summed by the normal approximation.
        """
        rng = np.random.default_rng(seed)
        sources = _Sources(self, rng)
        on_share = self.on.mean / (self.on.mean + self.off.mean)
        packet_rate = self.bits_per_second / 8 / MEAN_PACKET / (self.onus * self.sources * on_share)
        spread = (LARGEST_PACKET - SMALLEST_PACKET) / np.sqrt(12)
        while True:
            onu, start, end = sources.advance(_CHUNK * interval)
            on_bins = _cover(onu, start / interval, end / interval, self.onus)
            expected = on_bins * interval * packet_rate
            count = rng.poisson(expected)
            size = count * MEAN_PACKET + np.sqrt(count) * spread * rng.standard_normal(count.shape)
            size = size.clip(count * SMALLEST_PACKET, count * LARGEST_PACKET)
            yield size.round().astype(np.int64), expected * MEAN_PACKET

    def bins(self, count: int, interval: float = 0.002, seed: int = 0) -> NDArray[np.int64]:
        """The first bins of `stream`, as bytes [bin, onu]."""
        return np.array(list(islice(self.stream(interval, seed), count)))

    def packets(self, seconds: float, seed: int = 0) -> Packets:
        """Every packet of a run.

        Heavy tails keep a short run far from its long-run mean, so the rate while ON is chosen to make this
        run offer `bits_per_second`. A seed gives the same periods at every rate.
        """
        rng = np.random.default_rng(seed)
        onu, start, end = _Sources(self, rng).advance(seconds)
        length = end - start
        count = rng.poisson(self.bits_per_second * seconds / 8 / MEAN_PACKET * length / length.sum())
        return Packets.scatter(self.onus, seconds, onu, start, length, count, rng)


PRESETS = {
    "bursty": OnOff(),
    # The Swish-LSTM paper's: 32 sources and 8 Gb/s. They are ON 98% of the time, so it is nearly flat.
    "paper": OnOff(onus=1, sources=32, on=Pareto(1.0, 1.4), off=Pareto(0.01, 1.2), bits_per_second=8e9),
}


class _Sources:
    """Whether each source is ON, and for how much longer."""

    def __init__(self, traffic: OnOff, rng: np.random.Generator) -> None:
        self._traffic, self._rng = traffic, rng
        on, off, count = traffic.on, traffic.off, traffic.onus * traffic.sources
        self._on = rng.random(count) < on.mean / (on.mean + off.mean)
        self._left = np.where(self._on, on.draw_remaining(rng, count), off.draw_remaining(rng, count))

    def advance(self, seconds: float) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
        """The ONU, start and end of each ON period in the next `seconds`, counted from now."""
        source, start, periods = np.arange(len(self._on)), np.zeros(len(self._on)), []
        while len(source):
            on, end = self._on[source], self._left[source]
            periods.append((source[on] // self._traffic.sources, start[on], np.minimum(end[on], seconds)))
            source, start = source[end < seconds], end[end < seconds]
            self._on[source] ^= True
            if_on = self._traffic.on.draw(self._rng, len(source))
            if_off = self._traffic.off.draw(self._rng, len(source))
            self._left[source] += np.where(self._on[source], if_on, if_off)
        self._left -= seconds
        onu, start, end = (np.concatenate(column) for column in zip(*periods, strict=True))
        return onu, start, end


def _cover(
    onu: NDArray[np.int64], start: NDArray[np.float64], end: NDArray[np.float64], onus: int
) -> NDArray[np.float64]:
    """How much of each bin of a chunk the periods cover, summed as [bin, onu]. Times are in bins."""
    change = np.zeros((_CHUNK + 2, onus))
    for edge, sign in ((start, 1), (end, -1)):
        whole = edge.astype(np.int64)
        np.add.at(change, (whole, onu), sign * (1 - (edge - whole)))
        np.add.at(change, (whole + 1, onu), sign * (edge - whole))
    return change.cumsum(axis=0)[:_CHUNK].clip(min=0)
