"""Two workers against one, and the size of a large deployment, extrapolated from small ones.

python -m benchmarks.scaling [--quick]
"""

import math
import sys

from benchmarks.harness.broker import Broker
from benchmarks.harness.load import drain, hold
from benchmarks.harness.table import print_table
from benchmarks.harness.traffic import INTERVAL, as_records, cell_records, port_frames, take

BUSIEST = 0.6  # Of a serving core. The rest is for bursts, and for catching up after a handover.
PORTS, CELLS = 1_000, 100_000


def measure(quick: bool) -> dict[str, float]:
    scale = 1 if quick else 4
    frames = take(port_frames(16, cycle=2_000), 3_000 * scale)
    with Broker() as broker:
        one, two = (
            drain(
                broker.bootstrap,
                as_records(frames, 2),
                workers,
                topics__partitions=2,
                service__publish="every",
            )
            for workers in (1, 2)
        )
        ports = hold(broker.bootstrap, 8, 5 * scale)
        few, many = (
            drain(broker.bootstrap, cell_records(cells, 2 * scale), pipeline="cell", service__publish="every")
            for cells in (2_000, 20_000)
        )
    return {
        "one_worker": one.samples / one.seconds,
        "one_worker_per_core": one.per_core,
        "two_workers": two.samples / two.seconds,
        "two_workers_per_core": two.per_core,
        "cores_per_port": 64 * 1e6 / INTERVAL / ports.per_core,
        "frames_answered": 64 * ports.answers / ports.samples,
        "port_worker_mb": ports.megabytes,
        "cpu_seconds_per_cell": 1 / many.per_core,
        "cells_mb": many.megabytes + (many.megabytes - few.megabytes) * (CELLS - 20_000) / 18_000,
    }


def main(quick: bool) -> None:
    result = measure(quick)
    print_table(
        ["workers", "samples/s", "samples/s per core"],
        [
            [count, f"{result[key]:,.0f}", f"{result[f'{key}_per_core']:,.0f}"]
            for count, key in ((1, "one_worker"), (2, "two_workers"))
        ],
    )
    workers = math.ceil(PORTS / max(1, int(BUSIEST / result["cores_per_port"])))
    print_table(
        ["extrapolated", "workers", "serving CPU", "serving memory"],
        [
            [
                f"{PORTS:,} ports of 64 ONUs, {result['frames_answered']:.0%} of frames answered",
                workers,
                f"{PORTS * result['cores_per_port']:.0f} cores",
                f"{workers * result['port_worker_mb'] / 1e3:.0f} GB",
            ],
            [
                f"{CELLS:,} cells",
                1,
                f"{CELLS * result['cpu_seconds_per_cell']:.0f} s an hour",
                f"{result['cells_mb'] / 1e3:.1f} GB",
            ],
        ],
    )


if __name__ == "__main__":
    main("--quick" in sys.argv)
