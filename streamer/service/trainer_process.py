"""The trainer's process, which a worker starts with a socket and a priority. The only one to import torch.

Jobs and results are pickles on a private socket pair, each after its length. Nothing else is ever unpickled.
"""

import os
import pickle
import queue
import socket
import struct
import sys
import threading
import traceback
from contextlib import suppress

LENGTH = struct.Struct("<Q")


def main(descriptor: int, priority: str) -> None:
    if priority == "idle":
        os.nice(19)
        with suppress(AttributeError, OSError):  # Where Linux allows it, others then take the core at once.
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    parent = socket.socket(fileno=descriptor)
    jobs: queue.Queue[bytes] = queue.Queue()
    threading.Thread(target=_receive, args=(parent, jobs), daemon=True).start()

    from streamer.learning import learn

    while True:
        try:
            reply = pickle.dumps(learn(pickle.loads(jobs.get())), pickle.HIGHEST_PROTOCOL)
        except Exception:
            reply = pickle.dumps(traceback.format_exc())
        with suppress(ConnectionError):
            parent.sendall(LENGTH.pack(len(reply)) + reply)


def _receive(parent: socket.socket, jobs: "queue.Queue[bytes]") -> None:
    """The socket closes however the parent ends, and this process then ends too, even in mid-job."""
    try:
        stream = parent.makefile("rb")
        while header := stream.read(LENGTH.size):
            jobs.put(stream.read(*LENGTH.unpack(header)))
    finally:
        os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
