"""The packets that a port's ONUs are offered in one run. Times are in seconds from its start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

SMALLEST_PACKET, LARGEST_PACKET = 64, 1518
MEAN_PACKET = (SMALLEST_PACKET + LARGEST_PACKET) / 2


@dataclass(frozen=True)
class Packets:
    """ONU i's packets are `first[i]:first[i + 1]`, in order of time."""

    seconds: float
    first: NDArray[np.int64]
    time: NDArray[np.float64]
    size: NDArray[np.int16]

    @property
    def onus(self) -> int:
        return len(self.first) - 1

    @classmethod
    def scatter(
        cls,
        onus: int,
        seconds: float,
        onu: NDArray[np.int64],
        start: NDArray[np.float64],
        length: NDArray[np.float64],
        count: NDArray[np.int64],
        rng: np.random.Generator,
    ) -> Self:
        """Put `count` packets of random size at random times in each of the given periods."""
        times = []
        for index in range(onus):
            mine = onu == index
            offset = np.repeat(length[mine], count[mine]) * rng.random(count[mine].sum())
            times.append(np.sort(np.repeat(start[mine], count[mine]) + offset))
        size = rng.integers(SMALLEST_PACKET, LARGEST_PACKET, count.sum(), np.int16, endpoint=True)
        return cls(seconds, np.cumsum([0, *map(len, times)]), np.concatenate(times), size)
