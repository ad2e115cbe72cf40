"""The demo's stand-in for a network: sends traffic, reads the advice, and times the round trip.

It is a process of its own so that drawing the view cannot delay it. Settings come from the environment.
It writes a JSON report on each line of standard output, and stops when standard input closes.
"""

import asyncio
import gc
import logging
import signal
import sys
import time
from collections import OrderedDict, deque
from contextlib import AsyncExitStack, suppress
from itertools import islice
from typing import Any

import numpy as np
import orjson
import uvloop
from aiokafka import AIOKafkaConsumer, TopicPartition

from sim.onoff import PRESETS
from streamer.config import load_pipelines
from streamer.records import Frame
from streamer.service.replay import Sender
from streamer.service.replay_sources import HOUR, Tick, cell_ticks, next_start, onoff_ticks
from streamer.service.settings import Settings
from streamer.settings import SECOND

CELLS, HISTORY_WEEKS, HOURS_A_SECOND = 12, 3, 6
CHART_POINTS = 120
_REPORT_PERIOD, _OVERDUE, _LONGEST_HOLD = 0.25, 0.03, 2  # seconds
_REMEMBERED = 5_000  # intervals whose advice may still come


class Tally:
    """What one pipeline was sent and what it answered. The chart follows the first group."""

    def __init__(self) -> None:
        self._samples = self._records = 0
        self._state = "waiting"
        self._sent: OrderedDict[int, tuple[float, Tick]] = OrderedDict()
        self._unanswered: deque[tuple[int, float]] = deque()  # each interval, and when it went out
        self._caught_up = asyncio.Event()
        self._latencies: list[float] = []
        self._points: deque[tuple[Any, Any, Any]] = deque(maxlen=CHART_POINTS)
        self._charted: dict[str, Any] | None = None  # that group's newest advice

    async def sending(self, tick: Tick, due: float) -> None:
        """Holds the tick back while advice is overdue. That wait counts as latency.

        The embedded broker hands over one batch for each fetch, so a busy machine that gets a batch for
        each frame never catches up. What was held back goes out in few batches.
        """
        if self._unanswered and time.monotonic() - self._unanswered[0][1] > _OVERDUE:
            self._caught_up.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._caught_up.wait(), _LONGEST_HOLD)
            self._unanswered.clear()
        self._unanswered.append((tick.time, time.monotonic()))
        self._samples += sum(len(item.series) if isinstance(item, Frame) else 1 for item in tick.items)
        self._sent[tick.time] = due, tick
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)

    def answered(self, advice: dict[str, Any], received: float) -> None:
        if advice["based_on"] not in self._sent:
            return
        due, tick = self._sent[advice["based_on"]]
        while self._unanswered and self._unanswered[0][0] <= tick.time:
            self._unanswered.popleft()
        if not self._unanswered:
            self._caught_up.set()
        self._records += 1
        self._latencies.append((received - due) * 1000)
        first = tick.items[0]
        if advice["group"] == (first.group or first.series):
            self._chart(tick.time)
            self._charted, self._state = advice, advice["state"]

    def _chart(self, newest: int) -> None:
        """Add each interval up to `newest` that the last advice forecast."""
        for step in self._charted["steps"] if self._charted else ():
            if step["start"] <= newest and step["start"] in self._sent:
                arrived = self._sent[step["start"]][1].items[0].value
                self._points.append((np.atleast_1d(arrived), step["q10"], step["q90"]))

    def report(self) -> dict[str, Any]:
        """Counts so far, with the latencies and chart points that are new."""
        latencies, self._latencies, points = self._latencies, [], list(self._points)
        self._points.clear()
        return {
            "samples": self._samples,
            "records": self._records,
            "state": self._state,
            "series": self._charted["series"] if self._charted else [],
            "latencies": latencies,
            "points": points,
        }


async def _run(pon: Settings, cell: Settings) -> None:
    tallies = {"pon": Tally(), "cell": Tally()}
    async with AsyncExitStack() as stack:
        ports, cells = [await stack.enter_async_context(Sender(settings)) for settings in (pon, cell)]
        consumer = await stack.enter_async_context(
            AIOKafkaConsumer(
                **pon.kafka.client_options(),
                fetch_max_wait_ms=pon.service.fetch_wait // 1000,
                auto_offset_reset="earliest",
            )
        )
        await _assign(consumer, pon.topics.output)
        history = HISTORY_WEEKS * 168
        hours = cell_ticks(CELLS, next_start(HOUR) - history * HOUR, seed=0)
        await _teach(cells, list(islice(hours, history)), consumer)
        gc.freeze()  # A full collection of the imports would count as the service's latency.

        interval = pon.engine.interval
        start = next_start(interval)
        frames = onoff_ticks(PRESETS["bursty"], 1, start, interval, seed=0)
        jobs = [
            ports.play(frames, interval / SECOND, (start + interval) / SECOND, tallies["pon"].sending),
            cells.play(hours, 1 / HOURS_A_SECOND, None, tallies["cell"].sending),
            _listen(consumer, tallies),
            _report(tallies),
        ]
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()


async def _assign(consumer: AIOKafkaConsumer, topic: str) -> None:
    """Without a consumer group, which takes the embedded broker seconds to form."""
    consumer.assign([TopicPartition(topic, 0)])
    while not (partitions := consumer.partitions_for_topic(topic)):  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    consumer.assign([TopicPartition(topic, number) for number in partitions])


async def _teach(sender: Sender, history: list[Tick], consumer: AIOKafkaConsumer) -> None:
    """Send the cells' past, and wait until the service has caught up with it."""
    await sender.play(history, 0)
    waiting = {item.series for item in history[-1].items}
    async for record in consumer:
        advice = orjson.loads(record.value)
        if advice["based_on"] == history[-1].time:
            waiting.discard(advice["group"])
        if not waiting:
            return


async def _listen(consumer: AIOKafkaConsumer, tallies: dict[str, Tally]) -> None:
    while True:
        batches = await consumer.getmany(timeout_ms=1000)
        received = time.monotonic()
        for records in batches.values():
            for record in records:
                advice = orjson.loads(record.value)
                tallies["cell" if advice["series"] == [advice["group"]] else "pon"].answered(advice, received)


async def _report(tallies: dict[str, Tally]) -> None:
    while True:
        report = {name: tally.report() for name, tally in tallies.items()}
        line = orjson.dumps(report, option=orjson.OPT_SERIALIZE_NUMPY).decode()
        await asyncio.to_thread(print, line, flush=True)
        await asyncio.sleep(_REPORT_PERIOD)


async def _run_until_input_closes() -> None:
    running = asyncio.create_task(_run(*load_pipelines()))
    loop = asyncio.get_running_loop()

    def stop() -> None:
        loop.remove_reader(sys.stdin.fileno())
        running.cancel()

    loop.add_reader(sys.stdin.fileno(), stop)
    with suppress(asyncio.CancelledError):
        await running


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The demo hears Ctrl-C too, and ends its parts in order.
    logging.disable(logging.WARNING)
    uvloop.run(_run_until_input_closes())
