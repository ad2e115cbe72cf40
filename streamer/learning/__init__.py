"""History in, parameters out. The only importer of torch, which loads when a network is first trained."""

import time
from importlib import import_module

from threadpoolctl import threadpool_limits

from streamer.models.lessons import Job, Update


def learn(job: Job) -> Update:
    """Run each lesson with `improve` of the module that is named after its model. Keeps no state."""
    lessons, seconds = {}, {}
    for name, lesson in job.lessons.items():
        improve = import_module(f"{__name__}.{name}").improve
        started = time.perf_counter()
        with threadpool_limits(1):
            lessons[name] = lesson._replace(parameters=improve(job, job.windows[name], lesson.parameters))
        seconds[name] = time.perf_counter() - started
    return Update(lessons, seconds)
