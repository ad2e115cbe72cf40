"""A private Apache Kafka, started by deploy/kafka.sh on free loopback ports."""

import logging
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks.harness.waiting import free_port, wait_for

SCRIPT = Path(__file__).parents[2] / "deploy" / "kafka.sh"
QUICK_START = "-Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


class KafkaUnavailable(RuntimeError):
    """This machine lacks Java, or cannot get Kafka's jars."""


def client_config(bootstrap: str, **more: Any) -> dict[str, Any]:
    """For librdkafka, the client that shares no code with the service's."""
    quiet = {"logger": logging.getLogger("librdkafka"), "log_level": 0, "reconnect.backoff.max.ms": 200}
    return {"bootstrap.servers": bootstrap} | quiet | {key.replace("_", "."): v for key, v in more.items()}


class Broker:
    """Use it in a `with` block. `listeners` adds named ones, each with its security protocol."""

    def __init__(
        self,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        options: Sequence[str] = (),
        java_options: str = "",
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: free_port() for name in protocols}
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self._ports.items()}
        self.bootstrap = self.addresses["PLAINTEXT"]
        self._properties = {
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            **(properties or {}),
        }
        self._options = options
        self._java_options = java_options

    def __enter__(self) -> Self:
        fetched = subprocess.run([SCRIPT, "--fetch"], capture_output=True, text=True)
        if fetched.returncode:
            raise KafkaUnavailable(fetched.stderr.strip().splitlines()[-1])
        self.folder = Path(tempfile.mkdtemp(prefix="foregrant-kafka-"))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        command = [str(SCRIPT), "--data", str(self.folder), *self._options]
        command += [
            "--port",
            str(self._ports["PLAINTEXT"]),
            "--controller-port",
            str(self._ports["CONTROLLER"]),
        ]
        for key, value in self._properties.items():
            command += ["--set", f"{key}={value}"]
        with (self.folder / "output").open("w") as output:
            environment = os.environ | {"KAFKA_JAVA_OPTIONS": self._java_options}
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        wait_for(self._started, "Apache Kafka to start", 180)
        self.admin = AdminClient(client_config(self.bootstrap))

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        self.admin.create_topics([NewTopic(name, partitions, config=dict(config or {}))])[name].result(60)

    def _started(self) -> bool:
        output = (self.folder / "output").read_text()
        if self.process.poll() is not None:
            failure = KafkaUnavailable if "UnsupportedClassVersionError" in output else RuntimeError
            raise failure(f"Apache Kafka did not start: {output[-2000:]}")
        return "Kafka Server started" in output
