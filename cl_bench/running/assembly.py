"""Building a run's parts from its job, and saving and restoring them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from cl_bench.errors import InputError, one_line
from cl_bench.interfaces.problem import Problem
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.components import CodeChanged, constructor
from cl_bench.running.environment import fixed_environment
from cl_bench.running.job import Job
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Gauge
from cl_bench.running.randomness import GlobalRandomness, preserved, seed_globals
from cl_bench.running.subject import Subject
from cl_bench.running.tasks import Tasks
from cl_bench.state import archive
from cl_bench.state.capture import capture
from cl_bench.state.common import CannotSave, Snapshot
from cl_bench.state.restore import restore


@functools.lru_cache(maxsize=1)
def _catalog(plugins: tuple[Path, ...], debug: bool) -> Catalog:
    return Catalog(plugins, debug)


def reload_plugins() -> None:
    """For a process that outlives a command, and may find a plugin edited."""
    _catalog.cache_clear()


class Assembly:
    """Each part is built with the global generators freshly seeded, so none depends on what was built before it."""

    def __init__(self, job: Job) -> None:
        self.job, self.device = job, torch.device(job.device)
        self._catalog = _catalog(job.plugins, job.debug)
        # Importing comes first, since it may change the settings that `environment` fixes.
        self._stream = constructor(job.row.stream, "stream", self._catalog)
        self._metrics = {
            metric.identity: (name, constructor(metric, "metric", self._catalog))
            for name, metric in job.row.metrics.items()
        }

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        with contextlib.suppress(Exception):  # If it cannot be imported, `learner` will say so.
            self._catalog.find("learner", self.job.row.learner.use).load()
        with fixed_environment(self.device, self.job.data_dir):
            yield

    def tasks(self) -> Tasks:
        seed_globals(self.device, self.job.seed, 0, 1)
        return Tasks(self._stream(self.job.seed), self.job.seed, self.device, self.job.row.stream.split_off)

    def gauges(self, problem: Problem) -> dict[str, Gauge]:
        return {key: Gauge(name, self._metric(key), problem) for key, (name, _) in self._metrics.items()}

    def learner(self, problem: Problem) -> Any:
        build = constructor(self.job.row.learner, "learner", self._catalog)
        seed_globals(self.device, self.job.seed)
        learner = build(problem, self.job.seed)
        if self.job.row.boundaries and hasattr(learner, "expect_boundaries"):
            learner.expect_boundaries()
        return learner

    def loop(self) -> Loop:
        tasks = self.tasks()
        return self.loop_over(tasks, self.gauges(tasks.problem))

    def loop_over(self, tasks: Tasks, gauges: dict[str, Gauge]) -> Loop:
        def subject() -> Subject:
            return Subject(self.learner(tasks.problem), tasks.problem)

        def untrained() -> Subject:
            with preserved(self.device), torch.enable_grad():
                return subject()

        return Loop(tasks, subject(), gauges, self.job.row.boundaries, untrained)

    def save_learner(self, loop: Loop) -> dict[str, Snapshot]:
        learner = self._proven(loop.subject.learner, lambda: self.learner(loop.tasks.problem))
        return {archive.LEARNER: learner, archive.RANDOMNESS: capture(GlobalRandomness(self.device))}

    def save_metrics(self, gauges: Mapping[str, Gauge]) -> dict[str, Snapshot]:
        parts = {}
        for identity, gauge in gauges.items():
            try:
                parts[archive.metric_part(identity)] = self._proven(
                    gauge.metric, functools.partial(self._metric, identity)
                )
            except CannotSave as error:
                raise CannotSave(f"in metric {gauge.log.name!r}, {error}") from error
        return parts

    def load(self, loop: Loop, parts: Mapping[str, Snapshot]) -> None:
        restore(loop.subject.learner, parts[archive.LEARNER], self.device)
        for identity, gauge in loop.gauges.items():
            if archive.metric_part(identity) in parts:
                restore(gauge.metric, parts[archive.metric_part(identity)], self.device)
        restore(GlobalRandomness(self.device), parts[archive.RANDOMNESS], self.device)

    def _metric(self, identity: str) -> Any:
        seed_globals(self.device, self.job.seed, 0, 2)
        return self._metrics[identity][1]()

    def _proven(self, owner: Any, construct: Callable[[], Any]) -> Snapshot:
        """A snapshot that has been shown to load into a new instance and give the same snapshot again."""
        with preserved(self.device):
            try:
                snapshot, twin = capture(owner), construct()
                restore(twin, snapshot, self.device)
                is_same = capture(twin) == snapshot
            except CannotSave:
                raise
            except Exception as error:
                raise CannotSave(f"saving and loading it raised {one_line(error)}") from error
        if not is_same:
            raise CannotSave("its state is not the same after saving and loading")
        return snapshot


def load_learner(job: Job, state: bytes) -> Any:
    reload_plugins()
    try:
        assembly = Assembly(job)
        with assembly.environment():
            learner = assembly.learner(assembly.tasks().problem)
        restore(learner, archive.unpack(state)[archive.LEARNER], assembly.device)
    except (CannotSave, CodeChanged) as error:
        raise InputError(f"cannot load {job.row.label}: {error}") from error
    return learner
