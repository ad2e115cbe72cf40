"""The simulated PON's compiled loops: queues, reports, scheduling and bursts. `sim.pon` drives them.

Times are in seconds, at the OLT unless said otherwise. Reports and grants count each frame's overhead.
A cycle's bursts are played as soon as they are scheduled, so the DBA must read reports only through `poll`,
which hides those that are still on the fibre.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[Any]

PORT = np.dtype(
    [
        ("ipact", "?"),
        ("splits", "?"),  # whether a frame may be split between bursts
        ("rate", "f8"),  # bytes a second, after FEC
        ("guard", "f8"),  # time before each burst's data
        ("flight", "f8"),  # one way
        ("cycle", "f8"),
        ("capacity", "f8"),  # bytes that one cycle can grant
        ("limit", "f8"),  # bytes that one burst can carry
        ("unit", "i8"),
        ("frame_overhead", "i8"),
        ("buffer", "i8"),
        ("cycles", "i8"),  # played so far
        ("free_at", "f8"),  # when the last burst ends
        ("granted", "i8"),
        ("used", "i8"),
    ],
    align=True,
)
ONU = np.dtype(
    [
        ("head", "i8"),  # the next packet to send
        ("next", "i8"),  # the next packet to arrive
        ("stop", "i8"),
        ("head_sent", "i8"),  # bytes of a split packet that have gone
        ("queued", "i8"),
        ("frames", "i8"),
        ("native", "f8"),  # the native DBA's part of the coming burst
        ("answered", "f8"),  # the reported bytes that it is for
        ("grant", "i8"),
        ("start", "f8"),
    ]
)
REPORT = np.dtype(
    [
        ("at", "f8"),
        ("queue", "i8"),
        ("received", "i8"),  # so far, up to and with this report's burst
        ("answered", "f8"),  # so far
        ("needed", "f8"),  # the credit that would have emptied the queue in this report's burst
    ]
)
WAITING, DROPPED = -1.0, -2.0  # in place of a packet's delay


@njit(cache=True)
def poll(ports: Array, onus: Array, reports: Array, view: Array) -> tuple[float, float]:
    """Run the native DBA for the next cycle.

    Fills in `view`, whose rows are the arrays of `sim.pon.Poll`. Returns the time and the bytes left spare.
    """
    port, depth = ports[0], len(reports)
    start, end, requested, recent, needed, unheard = view[0], view[1], view[2], view[3], view[4], view[5]
    newest = reports[port.cycles % depth]
    now = newest[0].at if port.ipact else port.cycles * port.cycle - 2 * port.flight
    for i in range(len(onus)):
        index = port.cycles
        while reports[index % depth, i].at > now and index > port.cycles - depth + 2:
            index -= 1
        report, before = reports[index % depth, i], reports[(index - 1) % depth, i]
        span = report.at - before.at
        # Under IPACT each report is answered singly, so the last one heard is the best guess of the next.
        outstanding = 0.0 if port.ipact else newest[i].answered - report.answered
        requested[i] = min(max(0.0, report.queue - outstanding), port.limit)
        recent[i] = max(0, report.queue + report.received - before.queue - before.received) / span
        needed[i], unheard[i] = report.needed, port.cycles - index
        # A fixed cycle's DBA has planned the last burst, so it knows its time even before it hears of it.
        start[i] = (report.at + unheard[i] * span if port.ipact else newest[i].at) - port.flight
        end[i] = start[i] + (span if port.ipact else port.cycle)
    if port.ipact:
        for i in range(len(onus)):
            onus[i].native = _round_up(min(newest[i].queue, port.limit), port.unit)
        # Spare is the time that the line would stand idle, waiting for a round trip.
        room = (2 * port.flight - (len(onus) - 1) * port.guard) * port.rate - requested.sum()
        return now, max(0.0, room)
    for i in range(len(onus)):
        onus[i].answered = requested[i]
        if requested[i]:  # with a header more, in case the last burst split a frame after the report
            requested[i] = _round_up(requested[i] + port.frame_overhead, port.unit)
    level = _fair_level(requested, port.capacity) // port.unit * port.unit
    for i in range(len(onus)):
        onus[i].native = requested[i] = min(requested[i], level)
        onus[i].answered = min(onus[i].answered, level)
    return now, port.capacity - requested.sum()


@njit(cache=True)
def _round_up(size: float, unit: int) -> float:
    return np.ceil(size / unit) * unit


@njit(cache=True)
def _fair_level(requests: Array, capacity: float) -> float:
    """The cap on all requests that makes them fit, which is max-min fair."""
    if requests.sum() > capacity:
        for served, request in enumerate(np.sort(requests)):
            if request * (len(requests) - served) > capacity:
                return capacity / (len(requests) - served)
            capacity -= request
    return capacity + requests.sum()


@njit(cache=True)
def schedule(ports: Array, onus: Array, reports: Array, credit: Array, room: float) -> None:
    """Add credit, scaled down if it exceeds `room`, and give each burst its time."""
    port = ports[0]
    scale = room / credit.sum() if credit.sum() > room else 1.0
    free_at = port.free_at if port.ipact else port.cycles * port.cycle
    for i in range(len(onus)):
        onu = onus[i]
        onu.grant = min(onu.native + credit[i] * scale, port.limit) // port.unit * port.unit
        onu.start = free_at
        if port.ipact:
            onu.start = max(free_at, reports[port.cycles % len(reports), i].at + 2 * port.flight)
        free_at = onu.start + port.guard + onu.grant / port.rate


@njit(cache=True)
def transmit(ports: Array, onus: Array, reports: Array, time: Array, size: Array, delay: Array) -> None:
    """Play the scheduled bursts. Each ends with a report of what still waits."""
    port = ports[0]
    before, after = reports[port.cycles % len(reports)], reports[(port.cycles + 1) % len(reports)]
    for i in range(len(onus)):
        onu, report = onus[i], after[i]
        used = _burst(port, onu, time, size, delay)
        port.free_at = report.at = onu.start + port.guard + onu.grant / port.rate
        _admit(port, onu, time, size, delay, report.at - port.flight)
        report.queue = onu.queued + onu.frames * port.frame_overhead
        report.received = before[i].received + used
        report.answered = before[i].answered + onu.answered
        report.needed = used + report.queue - onu.native
        port.granted += onu.grant
        port.used += used
    port.cycles += 1


@njit(cache=True)
def _burst(port: Any, onu: Any, time: Array, size: Array, delay: Array) -> int:
    """Send first in, first out, also packets that arrive during the burst. Returns the bytes used."""
    opens, byte_time = onu.start + port.guard - port.flight, 1 / port.rate  # at the ONU
    position = used = 0
    while position < onu.grant:
        _admit(port, onu, time, size, delay, opens + position * byte_time)
        if onu.frames == 0:
            if onu.next == onu.stop:
                break
            position = max(position + 1, int(np.ceil((time[onu.next] - opens) * port.rate)))
            continue
        while delay[onu.head] == DROPPED:
            onu.head += 1
        rest, space = size[onu.head] - onu.head_sent, onu.grant - position - port.frame_overhead
        if space < (1 if port.splits else rest):
            break
        part = min(rest, space)
        position += port.frame_overhead + part
        used += port.frame_overhead + part
        onu.queued -= part
        onu.head_sent += part
        if part == rest:
            delay[onu.head] = opens + position * byte_time + port.flight - time[onu.head]
            onu.head += 1
            onu.head_sent = 0
            onu.frames -= 1
    return used


@njit(cache=True, inline="always")
def _admit(port: Any, onu: Any, time: Array, size: Array, delay: Array, until: float) -> None:
    while onu.next < onu.stop and time[onu.next] <= until:
        if onu.queued + size[onu.next] > port.buffer:
            delay[onu.next] = DROPPED
        else:
            onu.queued += size[onu.next]
            onu.frames += 1
        onu.next += 1


@njit(cache=True)
def foresee(ports: Array, onus: Array, time: Array, size: Array, lacking: Array) -> None:
    """Read the future: the credit that would empty each queue in the bursts as now scheduled."""
    port = ports[0]
    for i in range(len(onus)):
        onu = onus[i]
        closes = onu.start + port.guard + onu.grant / port.rate - port.flight
        need, packet = onu.queued + onu.frames * port.frame_overhead, onu.next
        while packet < onu.stop and time[packet] <= closes:
            need += size[packet] + port.frame_overhead
            packet += 1
        lacking[i] = max(0.0, _round_up(min(need, port.limit), port.unit) - onu.native)


@njit(cache=True)
def count(
    ports: Array, onus: Array, time: Array, size: Array, delay: Array, until: float, cursors: Array
) -> Array:
    """Bytes [accepted or sent, onu] from `cursors`, which move on, up to a time that has passed."""
    port, totals = ports[0], np.zeros(cursors.shape)
    for i in range(len(onus)):
        _admit(port, onus[i], time, size, delay, until)
        for row in range(2):
            packet = cursors[row, i]
            while packet < onus[i].stop and time[packet] < until:
                if delay[packet] != DROPPED:
                    sent = delay[packet] != WAITING and time[packet] + delay[packet] - port.flight <= until
                    if row and not sent:
                        break
                    totals[row, i] += size[packet]
                packet += 1
            cursors[row, i] = packet
    return totals
