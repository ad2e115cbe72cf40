"""Memory and latency over a long run with default settings, while a new ONU replaces an old one each second.

python -m benchmarks.soak [--quick]      20 minutes, or 3
"""

import sys
from typing import Any

import numpy as np
import psutil

from benchmarks.harness.broker import Broker
from benchmarks.harness.probe import Probe
from benchmarks.harness.table import print_table
from benchmarks.harness.worker import Deployment, Scrape

SPANS = 10


def measure(quick: bool) -> dict[str, list[Any]]:
    return soak(180 if quick else 1200)


def soak(seconds: float) -> dict[str, list[Any]]:
    """Each column has an entry for each tenth of the run."""
    readings = []
    with Broker() as broker, Deployment(broker.bootstrap) as deployment:
        worker = deployment.start().ready()
        serving = psutil.Process(worker.process.pid)

        def take_reading() -> None:
            state = sum(path.stat().st_size for path in broker.folder.glob(f"log/{deployment.state}-*/*.log"))
            memory = [each.memory_info().rss for each in (serving, *serving.children()[:1])]
            readings.append((worker.get("/metrics")[1], memory[0], memory[-1], state))

        trial = Probe(broker.bootstrap, deployment.input, deployment.output, churn=True).run(
            seconds, take_reading
        )
    spans = np.array_split(trial.milliseconds, SPANS)
    texts, serving_bytes, trainer_bytes, state_bytes = zip(
        *(readings[len(readings) * end // SPANS - 1] for end in range(1, SPANS + 1)), strict=True
    )
    return {
        "minute": [round(seconds * end / SPANS / 60, 1) for end in range(1, SPANS + 1)],
        "p50 ms": [round(float(np.percentile(span, 50)), 2) for span in spans],
        "p99 ms": [round(float(np.percentile(span, 99)), 2) for span in spans],
        "series": [round(Scrape(text)("series")) for text in texts],
        "evicted": [round(Scrape(text)("evicted_series_total")) for text in texts],
        "serving MB": [round(size / 1e6, 1) for size in serving_bytes],
        "trainer MB": [round(size / 1e6) for size in trainer_bytes],
        "state topic MB": [round(size / 1e6) for size in state_bytes],
    }


if __name__ == "__main__":
    columns = measure("--quick" in sys.argv)
    print_table(list(columns), zip(*columns.values(), strict=True))
