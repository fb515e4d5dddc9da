"""Building a run's parts from its job."""

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from cl_bench.activity import modified_at
from cl_bench.data.frozen import FrozenNetwork
from cl_bench.data.lazy import LazyInputs
from cl_bench.data.tasks import Tasks
from cl_bench.errors import BrokenContract, NeedsBoundaries
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Task
from cl_bench.records.model import Component
from cl_bench.records.variants import changed_defaults
from cl_bench.registry import sources
from cl_bench.registry.catalog import CODE_KINDS, Catalog, Kind, Registration
from cl_bench.registry.components import constructor, defaults_of
from cl_bench.registry.imports import imports_of
from cl_bench.registry.networks import is_on_frozen_features, is_pretrained, name_and_parameters, using
from cl_bench.running.environment import describe_environment, fixed_environment
from cl_bench.running.files_used import files_used
from cl_bench.running.job import Job
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Recorder
from cl_bench.running.peeking import Watch, data_read_by
from cl_bench.running.wrapper import LearnerWrapper, build_learner
from cl_bench.state.outside import SharedState, fingerprint
from cl_bench.state.randomness import preserved, seed_globals
from cl_bench.state.walk import parts_of
from cl_bench.toolkit.networks import build, recipe, require_tokens_taken

_LAZY_SAMPLE = 3


def warm_up(job: Job | None, modules: Iterable[str]) -> None:
    """Imports, before a fork, the built-in code that runs will need. A fault is the run's to meet."""
    catalog, names = Catalog(needed=set()), {part.use for part in job.row.components} if job else set()
    for found in (found for kind in CODE_KINDS for found in catalog.registrations(kind) if found.name in names):
        with contextlib.suppress(Exception):
            found.load()
    for name in modules:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    describe_environment(torch.device("cpu"))


def catalog_for(job: Job) -> Catalog:
    """No other row's plugin is imported, since it may change anything as it is."""
    return Catalog(job.plugins, job.debug, needed={part.package for part in job.row.components})


def require_fit_for_tokens(learner: Any, problem: Problem) -> None:
    if problem.tokenizer:
        require_tokens_taken(problem, "it", learner, parts_of([learner])[0])


class Builder:
    """Each part is built with the global generators freshly seeded, so none depends on what was built before it."""

    def __init__(self, job: Job) -> None:
        self.job, self.device = job, torch.device(job.device)
        sys.path += [folder for folder in map(str, job.import_folders) if folder not in sys.path]
        self._catalog = catalog_for(job)
        self._registrations: dict[str, Registration] = {}  # By identity, as are the next two.
        self._constructors: dict[str, Callable[..., Any]] = {}
        self._shared: dict[str, SharedState] = {}
        self._frozen: FrozenNetwork | None = None
        self._watch = Watch(job.row.learner.files, job.row.stream.files, self._streams_reads)
        # Importing comes first, since it may change the settings that `environment` fixes.
        self._import(job.row.stream, "stream")
        if job.row.stream.network:
            self._import(job.row.stream.network, "network")
        for metric in job.row.metrics.values():
            self._import(metric, "metric")

    @contextlib.contextmanager
    def environment(self) -> Iterator[None]:
        with contextlib.suppress(Exception):  # If it cannot be imported, `learner` will say so.
            self._import(self.job.row.learner, "learner")
        with (
            fixed_environment(self.device, self.job.data_dir, self.job.threads),
            sources.noting_new_folders(),
            using(self._catalog),
        ):
            try:
                yield
            finally:
                if self.job.debug:  # The next run in this process imports the plugins again.
                    self._mark_code()

    def tasks(self) -> Tasks:
        stream = self.job.row.stream
        activity = self._registrations[stream.identity].activity
        seed_globals(self.device, self.job.seed, 0, 1)
        with activity:
            built = self._constructors[stream.identity](self.job.seed)
        job, freeze = self.job, self._frozen_network if self._is_on_frozen_features() else None
        return Tasks(built, job.seed, self.device, stream.split_off, activity, stream.protocol, job.workers, freeze)

    def recorders(self, problem: Problem) -> dict[str, Recorder]:
        return {
            metric.identity: Recorder(
                name, self._metric(metric.identity), problem, self._registrations[metric.identity].activity
            )
            for name, metric in self.job.row.metrics.items()
        }

    def learner(self, problem: Problem, will_learn: bool = True) -> Any:
        row = self.job.row
        provider = self._import(row.learner, "learner").provider
        others = (self._registrations[part.identity].provider for part in (row.stream, *row.metrics.values()))
        if not provider.is_built_in and provider not in others:  # A stream's own file may well load its data.
            self._watch.judge(provider.activity, on_import=True, any_data=not provider.kinds & {"stream", "metric"})
        construct = self._constructors[row.learner.identity]
        learner = build_learner(construct, problem, self.job.seed, row.boundaries, self._watch)
        require_fit_for_tokens(learner, problem)
        if will_learn and not row.boundaries and getattr(learner, "needs_boundaries", False) is True:
            raise NeedsBoundaries("with these settings it must be told where tasks end. Take out boundaries: false.")
        return learner

    def loop(self) -> Loop:
        tasks = self.tasks()
        return self.loop_over(tasks, self.recorders(tasks.problem))

    def loop_over(self, tasks: Tasks, recorders: dict[str, Recorder]) -> Loop:
        def untrained() -> LearnerWrapper:
            is_shared = bool(self._shared[self.job.row.learner.identity].changes())
            with torch.enable_grad(), self.another(apart=is_shared) as other:
                return other._wrapper(other.learner(tasks.problem), tasks)

        wrapper = self._wrapper(self.learner(tasks.problem), tasks)
        if self.job.row.compiled:
            wrapper.compile(tasks.batch_size, self._shared[self.job.row.learner.identity].by_name)
        return Loop(tasks, wrapper, recorders, self.job.row.boundaries, untrained)

    def shared_by(self, component: Component) -> SharedState | None:
        """The class attributes and globals of a learner's or a metric's code. None if all that code is built in."""
        is_built_in = component.is_built_in and (not component.network or component.network.is_built_in)
        return None if is_built_in else self._shared[component.identity]

    def import_late_modules(self, names: Iterable[str]) -> None:
        """Those packages among these that a plugin's source imports only as it runs. A saved state names no other."""
        if packages := {name.partition(".")[0] for name in names if name not in sys.modules}:
            files = {name: file for found in self._registrations.values() for name, file in found.modules().items()}
            imported = {*files, *(name for file in files.values() for name in imports_of(file).names)}
            for name in sorted(name for name in imported if name.partition(".")[0] in packages):
                for module in (name.rpartition(".")[0], name):  # It may be a class or a function.
                    with contextlib.suppress(ImportError, ValueError), self._watch:
                        importlib.import_module(module)

    @contextlib.contextmanager
    def another(self, apart: bool) -> Iterator["Builder"]:
        """What builds a second instance. `apart`, it has its own copy of the plugins' code, as a new process would."""
        with preserved(self.device):
            if not apart:
                yield self
                return
            self._mark_code()
            with sources.plugins_set_aside():
                other = Builder(self.job)
                other._import(self.job.row.learner, "learner")
                other._watch = self._watch
                yield other

    def files_used(self) -> dict[str, dict[str, str]]:
        """Each component's `reads`, by its identity."""
        if learner := self._registrations.get(self.job.row.learner.identity):
            learner.activity.include(self._watch.activity)
            # A network that the learner asks for by itself is in no identity, so it counts among the learner's files.
            named = getattr(self.job.row.learner.network, "use", None)
            for network in self._watch.activity.networks.values():
                if network.name != named and not network.provider.is_built_in:
                    learner.activity.include(network.activity)
                    learner.activity.executed |= {str(file): modified_at(file) for file in network.modules().values()}
        known = [found for kind in CODE_KINDS for found in self._catalog.registrations(kind)]
        parts = [part for part in self.job.row.components if part.identity in self._registrations]
        return {
            part.identity: files_used(part, self._registrations[part.identity], known, self.job.planned_at)
            for part in parts
        }

    def other_defaults(self) -> dict[str, set[str]]:
        """By each component's identity, the defaults that are not here what they were where the run was planned."""
        parts = [part for part in self.job.row.components if part.identity in self._registrations]
        return {
            part.identity: set(changed_defaults(part, defaults_of(self._registrations[part.identity])))
            for part in parts
        }

    def require_pure_stream(self, tasks: Tasks, *numbers: int) -> None:
        """A run that resumes builds its stream again, and goes straight to a later task, as to the last of these."""
        is_pure = True
        if not self.job.row.stream.is_built_in:
            with preserved(self.device), contextlib.suppress(Exception):  # It is the run's to meet, if it gets so far.
                in_order = [_fingerprint(tasks[t], together=True) for t in numbers][-1]
                is_pure = _fingerprint(self.tasks()[numbers[-1]], together=False) == in_order
        if not is_pure:
            raise BrokenContract(
                f"its task {numbers[-1]} differs when the stream is built again, so learners would not get the same "
                "data. task(t) must depend only on the parameters, the seed and t. clbench check says more."
            )

    def _import(self, component: Component, kind: Kind) -> Registration:
        key = component.identity
        if key not in self._registrations:
            self._constructors[key] = constructor(component, kind, self._catalog)
            self._registrations[key] = self._catalog.find(kind, component.use, component.is_built_in)
            self._registrations[key].files_named.update(component.files)
            if kind in ("learner", "metric"):  # A stream is a pure function, so all that it can keep is a cache.
                networks = [self._import(component.network, "network").load()] if component.network else []
                self._shared[key] = SharedState(self._registrations[key].load(), *networks)
        return self._registrations[key]

    def _is_on_frozen_features(self) -> bool:
        learner = self.job.row.learner
        if not learner.network:
            return False
        return is_on_frozen_features(self._import(learner, "learner").load(), learner.settings)

    def _frozen_network(self, problem: Problem) -> FrozenNetwork:
        """It is built with seed 0, so that all seeds share its features."""
        if not self._frozen and (network := self.job.row.learner.network):
            with self._watch:
                make = recipe(*name_and_parameters(self.job.row.learner.settings["network"]), self._catalog)
                is_trained = is_pretrained(self._import(network, "network").load(), network)
                self._frozen = FrozenNetwork(build(make, problem, 0), problem, network, is_trained)
        assert self._frozen
        return self._frozen

    def _metric(self, identity: str) -> Any:
        seed_globals(self.device, self.job.seed, 0, 2)
        with self._registrations[identity].activity:
            return self._constructors[identity]()

    def _wrapper(self, learner: Any, tasks: Tasks) -> LearnerWrapper:
        shared = self._shared[self.job.row.learner.identity]
        return LearnerWrapper(learner, tasks.problem, self._watch, shared.values, tasks.target_scaling)

    def _streams_reads(self, among: list[Path]) -> set[Path]:
        stream = self._registrations[self.job.row.stream.identity]
        on_import = set() if stream.provider.is_built_in else data_read_by(stream.provider.activity, among)
        return data_read_by(stream.activity, among) | on_import

    def _mark_code(self) -> None:
        for key, shared in self._shared.items():
            sources.import_again(
                [*shared.modules(), *self._registrations[key].modules()], self._watch.activity.executed
            )


def _fingerprint(task: Task, together: bool) -> str:
    """Of lazy inputs, only the first few are read, in one block or one by one."""

    def sampled(x: Any) -> Any:
        if not isinstance(x, LazyInputs):
            return x
        return x[:_LAZY_SAMPLE] if together else torch.cat([x[row : row + 1] for row in range(_LAZY_SAMPLE)])

    return fingerprint([sampled(part) for part in vars(task).values()], {})
