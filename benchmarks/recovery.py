"""Time until fresh grants after a handover or a kill, and whether random faults lose or repeat a sample.

    python -m benchmarks.recovery [--quick]

Two ports of 64 ONUs run at 2 ms on two partitions. Workers have the default settings.
"""

import random
import signal
import sys
import time
from collections import Counter
from statistics import median
from typing import Any

import orjson

from benchmarks.harness.broker import Broker
from benchmarks.harness.clients import open_reader
from benchmarks.harness.feeder import Feeder
from benchmarks.harness.state import stored_engines, undisturbed_engines
from benchmarks.harness.table import print_table
from benchmarks.harness.traffic import INTERVAL, port_frames
from benchmarks.harness.waiting import wait_for
from benchmarks.harness.worker import Deployment, Worker

PARTITIONS = 2
SESSION_TIMEOUT = 6
FRESH = 10 * INTERVAL  # Advice is fresh when it is based on one of the last ten frames sent.


def _two_workers(deployment: Deployment) -> list[Worker]:
    while len(deployment.running()) < 2:
        deployment.start()
    workers = deployment.running()
    wait_for(lambda: all(worker.scrape()("partitions") == 1 for worker in workers), "a partition each")
    return workers


def _seconds_until_fresh(deployment: Deployment, feeder: Feeder, number: int) -> float:
    """From the signal until both ports have fresh advice from the worker that is left."""
    leaving, staying = _two_workers(deployment)
    time.sleep(random.uniform(2, 7))  # Anywhere between two snapshots.
    consumer, _ = open_reader(deployment.bootstrap, deployment.output, from_end=True)
    began, last_frame, fresh = time.monotonic(), None, set()
    leaving.process.send_signal(number)
    while len(fresh) < PARTITIONS:
        if time.monotonic() - began > 120:
            raise TimeoutError(f"no fresh advice:\n{staying.log()}")
        if last_frame is None and time.monotonic() - began > 0.1:
            last_frame = feeder.newest_time  # A worker that was told to stop reads no further than this.
        if (message := consumer.poll(0.01)) and last_frame:
            answer = orjson.loads(message.value())
            if answer["based_on"] > max(last_frame, feeder.newest_time - FRESH):
                fresh.add(answer["group"])
    seconds = time.monotonic() - began
    consumer.close()
    leaving.process.wait(60)
    return seconds


def _inflict(fault: str, deployment: Deployment, broker: Broker, chance: random.Random) -> None:
    worker = chance.choice(deployment.running())
    if fault == "kill":
        worker.stop(signal.SIGKILL)
    elif fault == "stop":
        worker.stop()
    elif fault == "freeze":
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT + 2)
        worker.process.send_signal(signal.SIGCONT)
    elif fault == "broker restart":
        broker.kill()
        broker.start()
    if len(deployment.running()) < (3 if fault == "join" else 2):
        deployment.start()


def _random_faults(broker: Broker, count: int) -> dict[str, Any]:
    chance = random.Random(0)
    faults = (["kill", "stop", "freeze", "join", "broker restart"] * count)[:count]
    chance.shuffle(faults)
    with Deployment(broker.bootstrap, topics__partitions=PARTITIONS) as deployment:
        _two_workers(deployment)
        with Feeder(deployment, port_frames(PARTITIONS), PARTITIONS, INTERVAL / 1e6) as feeder:
            for fault in faults:
                time.sleep(chance.uniform(0.5, 8))
                _inflict(fault, deployment, broker, chance)
        feeder.wait_until_applied()
        for worker in deployment.running():
            worker.stop()
        stored, undisturbed = (
            [engine.counts() for _, engine in sorted(engines.items())]
            for engines in (stored_engines(deployment), undisturbed_engines(deployment))
        )
    return {
        "faults": ", ".join(f"{number} {fault}" for fault, number in sorted(Counter(faults).items())),
        "samples sent": 64 * feeder.records,
        "samples applied": sum(counts["samples"] for counts in stored),
        "applied twice": sum(counts["duplicate"] for counts in stored),
        "count and hash as in an undisturbed run": stored == undisturbed,
    }


def measure(quick: bool) -> dict[str, Any]:
    with Broker() as broker:
        with Deployment(broker.bootstrap, topics__partitions=PARTITIONS) as deployment:
            _two_workers(deployment)
            with Feeder(deployment, port_frames(PARTITIONS), PARTITIONS, INTERVAL / 1e6) as feeder:
                handover, kill = (
                    [_seconds_until_fresh(deployment, feeder, number) for _ in range(1 if quick else 5)]
                    for number in (signal.SIGTERM, signal.SIGKILL)
                )
        return {"handover": handover, "kill": kill, "random": _random_faults(broker, 5 if quick else 20)}


def main(quick: bool) -> None:
    result = measure(quick)
    print_table(
        ["fresh grants after", "median s", "worst s", "target s"],
        [
            [f"a {name}", f"{median(result[name]):.2f}", f"{max(result[name]):.2f}", target]
            for name, target in (("handover", 2), ("kill", SESSION_TIMEOUT + 2))
        ],
    )
    print_table(["random faults in one run", ""], result["random"].items())


if __name__ == "__main__":
    main("--quick" in sys.argv)
