"""Time short calls beside each other."""

import time
from collections.abc import Callable
from statistics import median

from threadpoolctl import threadpool_limits

_ROUNDS = 9


def side_by_side(calls: dict[str, Callable[[], object]], seconds: float) -> dict[str, float]:
    """Seconds a call, on one thread: the median of rounds in which the calls take turns."""
    samples = {name: [] for name in calls}
    with threadpool_limits(1):
        for _ in range(_ROUNDS):
            for name, call in calls.items():
                call()
                count, started = 0, time.perf_counter()
                while (spent := time.perf_counter() - started) < seconds / _ROUNDS / len(calls) or not count:
                    call()
                    count += 1
                samples[name].append(spent / count)
    return {name: median(times) for name, times in samples.items()}
