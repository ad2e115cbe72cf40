from contextlib import ExitStack

import pytest

from benchmarks.harness.worker import Deployment
from streamer.engine import EngineSettings, compile_kernels


@pytest.fixture(scope="session")
def compiled():
    """Once, here, rather than in several workers at a time."""
    for pipeline in ("pon", "cell"):
        compile_kernels(EngineSettings(pipeline=pipeline))


@pytest.fixture
def deploy(kafka, compiled):
    """Makes deployments that end with the test. They do not train unless they are told to."""
    with ExitStack() as stack:
        made = []

        def make(pipeline="pon", bootstrap=kafka, **settings):
            defaults = {"engine__training": False, "service__fetch_wait": "20ms"}
            made.append(stack.enter_context(Deployment(bootstrap, pipeline, **defaults | settings)))
            return made[-1]

        yield make
        for deployment in made:
            for worker in deployment.workers:
                print(worker.log())  # pytest shows it when the test has failed
                assert "Traceback" not in worker.log()
