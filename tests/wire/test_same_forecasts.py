"""One traffic as native frames, Telegraf counters and gNMIc counters, through a broker and the service."""

import json
from contextlib import ExitStack

from benchmarks.harness.clients import Record, read_json, send
from benchmarks.harness.worker import Deployment
from sim.onoff import OnOff

T, INTERVAL, COUNT = 1_767_225_600_000_000, 2000, 150
ONUS = ["onu1", "onu2", "onu3", "onu4"]
TRAFFIC = OnOff(onus=len(ONUS), bits_per_second=2e9).bins(COUNT, seed=1).tolist()


def readings(modulus):
    """Each poll's time and counts. The counters start just short of a wrap."""
    counts = [modulus - 1000] * len(ONUS)
    for index, row in enumerate([[0] * len(ONUS), *TRAFFIC]):
        counts = [(count + arrived) % modulus for count, arrived in zip(counts, row, strict=True)]
        yield T + index * INTERVAL, list(zip(ONUS, counts, strict=True))


def native():
    for index, row in enumerate(TRAFFIC):
        yield {"group": "olt1", "time": T + index * INTERVAL, "series": ONUS, "value": row}


def telegraf():
    """A message for each ONU, from 32-bit counters."""
    for time, counts in readings(2**32):
        for onu, count in counts:
            tags, fields = {"host": "olt1", "ifName": onu}, {"ifInOctets": count}
            yield {"name": "interface", "tags": tags, "fields": fields, "timestamp": time}


def gnmic():
    """A message for each poll, with 64-bit counters as text."""
    for time, counts in readings(2**64):
        yield [
            {
                "name": "sub1",
                "timestamp": time * 1000,
                "tags": {"source": "olt1", "interface_name": onu},
                "values": {"/interfaces/interface/state/counters/in-octets": str(count)},
            }
            for onu, count in counts
        ]


FORMATS = {
    native: {},
    telegraf: {"input__time_unit": "us", "input__value": "fields.ifInOctets", "input__kind": "counter32"},
    gnmic: {},
}
# Training adopts its results at moments that depend on the machine, and so would any timeout.
STEADY = {
    "engine__training": False,
    "service__publish": "every",
    "service__gather_timeout": "1h",
    "service__session_timeout": "5min",
}


def test_three_formats_give_the_same_advice(kafka):
    with ExitStack() as stack:
        services = {}
        for records, settings in FORMATS.items():
            service = Deployment(kafka, "pon", input__format=records.__name__, **settings, **STEADY)
            services[records] = stack.enter_context(service)
            service.start()
        advice = []
        for records, service in services.items():
            (worker,) = service.workers
            worker.ready()
            send(kafka, service.input, [Record("olt1", json.dumps(record).encode()) for record in records()])
            worker.until("advice_total", COUNT)
            assert worker.scrape()("rejected_records_total") == 0
            advice.append({record["based_on"]: record for record in read_json(kafka, service.output)})
    assert sorted(advice[0]) == [T + index * INTERVAL for index in range(COUNT)]
    assert advice[0] == advice[1] == advice[2]
