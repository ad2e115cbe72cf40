"""Latency as a controller would see it: one process sends a frame every 2 ms, and another reads the answers.

A frame's latency runs from when it was due, not from when it was sent, until the first answer based on
it or on a later frame. So neither a stalled sender nor a superseded frame can hide a delay.
"""

import gc
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Producer

from benchmarks.harness.broker import client_config
from benchmarks.harness.clients import open_reader
from benchmarks.harness.traffic import INTERVAL, START, as_record, port_frames
from streamer.records import Array

RATE = 10**6 // INTERVAL
_TIME = re.compile(rb'"(?:based_on|time)":(\d+)')
_PATIENCE = 120


class Trial(NamedTuple):
    milliseconds: Array  # [frame]
    answered: float  # The share of frames with an answer of their own.
    answer_bytes: int

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.milliseconds, percent))


class Probe:
    """Successive trials continue one port's stream. With `churn`, one ONU is replaced each second."""

    def __init__(self, bootstrap: str, source: str, target: str, churn: bool = False) -> None:
        self._bootstrap, self._source, self._target, self._churn = bootstrap, source, target, churn
        self._sent = 0

    def run(self, seconds: float, each_second: Callable[[], object] = lambda: None) -> Trial:
        steps = range(self._sent, self._sent + round(seconds * RATE))
        self._sent = steps.stop
        context = multiprocessing.get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
            reading = manager.Event()
            arrivals = pool.submit(_read, self._bootstrap, self._target, steps, reading)
            began = pool.submit(_send, self._bootstrap, self._source, steps, self._churn, reading)
            while wait([began], timeout=1).not_done:
                each_second()
            due = began.result() + np.arange(len(steps)) / RATE
            arrived, size = arrivals.result()
        covered = np.minimum.accumulate(arrived[::-1])[::-1]
        return Trial(1e3 * (covered - due), float(np.isfinite(arrived).mean()), size)


def _send(bootstrap: str, topic: str, steps: range, churn: bool, reading: Any) -> float:
    producer = Producer(client_config(bootstrap, linger_ms=0, acks=1, socket_nagle_disable=True))
    producer.list_topics(topic, 30)
    intervals = port_frames(first=steps.start)
    (frame,) = next(intervals)
    reading.wait(_PATIENCE)
    gc.disable()
    began = time.monotonic() + 0.2
    for count, step in enumerate(steps):
        if churn:
            oldest, onus = step // RATE, len(frame.series)
            frame = frame._replace(series=[f"onu{oldest + (seat - oldest) % onus}" for seat in range(onus)])
        key, value, partition = as_record(frame)
        (frame,) = next(intervals)
        producer.poll(0)
        time.sleep(max(0, began + count / RATE - time.monotonic()))
        producer.produce(topic, value, key, partition)
    producer.flush(_PATIENCE)
    return began


def _read(bootstrap: str, topic: str, steps: range, reading: Any) -> tuple[Array, int]:
    consumer, _ = open_reader(bootstrap, topic, from_end=True)
    consumer.poll(0.5)
    reading.set()
    gc.disable()
    arrived, size, count = np.full(len(steps), np.inf), 0, 0
    while np.isinf(arrived[-1]):
        message = consumer.poll(_PATIENCE)
        now = time.monotonic()
        if message is None or not (found := _TIME.search(message.value())):
            raise RuntimeError(f"no answer came on {topic}")
        if (step := (int(found[1]) - START) // INTERVAL) in steps:
            arrived[step - steps.start] = min(now, arrived[step - steps.start])
            size, count = size + len(message), count + 1
    consumer.close()
    return arrived, size // count
