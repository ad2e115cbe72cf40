"""The floor under the service's latency: aiokafka passing each record on, padded to the size of an answer.

Run as `python -m benchmarks.harness.relay BOOTSTRAP INPUT OUTPUT BYTES`.
"""

import gc
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def relay(bootstrap: str, source: str, target: str, size: int) -> None:
    consumer = AIOKafkaConsumer(
        source,
        bootstrap_servers=bootstrap,
        group_id=source,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
    )
    async with (
        AIOKafkaProducer(bootstrap_servers=bootstrap, acks=1, max_batch_size=2**19) as producer,
        consumer,
    ):
        await producer.partitions_for(target)
        gc.freeze()
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    await producer.send(target, record.value.ljust(size), record.key, partition=0)


if __name__ == "__main__":
    uvloop.run(relay(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])))
