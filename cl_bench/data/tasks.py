"""A stream as the run loop sees it: checked, and with its latest tasks kept."""

import dataclasses
import functools
import operator
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from cl_bench import heartbeat
from cl_bench.activity import Activity
from cl_bench.data.augmentation import Augmentation
from cl_bench.data.frozen import Features, FrozenNetwork
from cl_bench.data.lazy import BYTES_LEFT_WHOLE, Inputs, LazyInputs, bytes_of, checked_ids, is_lazy
from cl_bench.data.passes import Passes
from cl_bench.data.problem import ProblemUnderProtocol, problem_of
from cl_bench.data.validation import example_ids, split_off
from cl_bench.errors import BadProtocol, BrokenContract, NotApplicable
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Task
from cl_bench.interfaces.training import TrainingTask
from cl_bench.records.model import WARNING, Protocol
from cl_bench.registry.inheritance import overrides_none
from cl_bench.state.randomness import own_randomness

SCENARIOS = ("task-incremental", "domain-incremental", "class-incremental")
_KEPT_TASKS = 8
_KEPT_BYTES = 64 * 2**20


class TargetScaling(NamedTuple):
    offset: torch.Tensor
    scale: torch.Tensor


class Tasks:
    """Whoever gets a task from here must copy it before plugin code can write into it. Its inputs may be lazy."""

    def __init__(
        self,
        stream: Any,
        seed: int,
        device: torch.device,
        validation_share: float = 0.0,
        activity: Activity | None = None,
        protocol: Protocol | None = None,
        workers: int = 0,
        freeze: Callable[[Problem], FrozenNetwork] | None = None,
    ) -> None:
        """With `freeze`, the inputs are the features of the network that it makes, of plain examples."""
        if not isinstance(getattr(stream, "problem", None), Problem):
            raise BrokenContract("the stream's constructor must set `problem` to a cl_bench.Problem")
        self.protocol = protocol or Protocol()
        self._streams_problem = problem = dataclasses.replace(problem_of(stream), device=device)
        self.frozen = freeze(problem) if freeze else None
        if self.frozen:
            problem, self.protocol = self.frozen.problem, self.protocol.replace(augment=[])
        self.problem = _under(self.protocol, problem, stream, seed)
        self.has_task_classes = self.problem.kind == "classification" and hasattr(stream, "task_classes")
        scenario = getattr(stream, "scenario", "")
        self.scenario = scenario if isinstance(scenario, str) and scenario in SCENARIOS else ""
        self.batch_size = _count(stream, "batch_size")
        self.length = None if getattr(stream, "length", None) is None else _count(stream, "length")
        scaling = getattr(stream, "target_scaling", None)
        self.target_scaling = scaling and TargetScaling(*(values.to(device, torch.float32) for values in scaling))
        self.without_held_out: dict[int, str] = (
            {} if validation_share else dict(getattr(stream, "without_held_out", {}))
        )
        self.divergence_hint: str = getattr(stream, "divergence_hint", "")
        warnings = (f"{WARNING}{text}" for text in getattr(stream, "data_warnings", ()))
        self.notes: list[str] = list(filter(None, [getattr(stream, "data_summary", ""), *warnings]))
        self.activity, self._workers = activity or Activity(), workers
        self.stream, self._seed, self._validation_share = stream, seed, validation_share
        self._kept: OrderedDict[int, Task] = OrderedDict()
        self._held_out: dict[int, tuple[Inputs, torch.Tensor]] = {}
        self._held_out_bytes = 0
        self._begun, self._unseen = 0, torch.ones(self.problem.outputs, dtype=torch.bool, device=device)
        self._first_tasks: dict[int, int] = {}  # By class, in the order in which they came.
        self._listed = 0
        self.outside = functools.lru_cache(maxsize=1024)(self._outside)
        if self.protocol.task_labels and self.has_task_classes and self.outside(1).any():
            self.scenario = "task-incremental"
        elif self.protocol.task_labels:
            self.notes.append(
                f"{WARNING}Task labels rule out no class here. They help only a learner that has set_task."
            )

    def __getitem__(self, t: int) -> Task:
        if t not in self._kept:
            # A stream that draws on the global generators is then still a function of the seed and t alone.
            with own_randomness(self._seed, t, 1, device=self.problem.device), self.activity:
                task = task_of(self.stream, t)
            heartbeat.beat()
            if not isinstance(task, Task):
                raise BrokenContract(f"the stream's task({t}) returned a {type(task).__name__}, not a cl_bench.Task")
            train = self._checked(t, "train", task.train_x, task.train_y)
            self._kept[t] = Task(*train, *self._checked(t, "test", task.test_x, task.test_y))
            if self._validation_share:
                with own_randomness(self._seed, t, 1, device=self.problem.device), self.activity:
                    ids = example_ids(self.stream, t, self._kept[t].train_x)
                self._kept[t] = split_off(self._kept[t], ids, self._validation_share, self._seed, t)
                if t > 1 and getattr(self.stream, "holds_out_all_tasks", False):
                    own = self._kept.pop(t)
                    pairs = zip(self.held_out(t - 1), (own.test_x, own.test_y), strict=True)
                    self._kept[t] = Task(own.train_x, own.train_y, *(torch.cat([a[:], b[:]]) for a, b in pairs))
            size = sum(getattr(part, "nbytes", 0) for part in vars(self._kept[t]).values())
            while len(self._kept) > min(_KEPT_TASKS, max(2, _KEPT_BYTES // max(size, 1))):
                self._kept.popitem(last=False)
        self._kept.move_to_end(t)
        return self._kept[t]

    def held_out(self, t: int) -> tuple[Inputs, torch.Tensor]:
        """The first ones asked for are kept: a metric that goes through every task would always miss the latest few."""
        if t in self._held_out:
            return self._held_out[t]
        x, y = self[t].test_x, self[t].test_y
        if self._held_out_bytes < _KEPT_BYTES:
            is_in_memory = isinstance(x, torch.Tensor)
            self._held_out[t] = x.clone() if is_in_memory else x, y.clone()  # A view would keep the whole task.
            # Lazy inputs count as much, since they may hold anything.
            self._held_out_bytes += bytes_of(self.problem, len(y)) + y.nbytes
        return x, y

    def passes(self, t: int) -> Passes:
        return Passes(self[t], self.batch_size, self.protocol, self._seed, t)

    def begin(self, t: int) -> Passes:
        """The classes of the tasks up to this one count as seen from now on."""
        if self.has_task_classes and (self.protocol.task_labels or self.protocol.classes == "seen"):
            by_class = getattr(self.problem, "outside", None)
            if t < self._begun:  # Another run over the same tasks has begun.
                self._begun, self._unseen = 0, torch.ones_like(self._unseen)
                if by_class is not None:
                    by_class.zero_()
            for outside in map(self.outside, range(self._begun + 1, t + 1)):
                self._unseen &= outside
                if by_class is not None:
                    by_class[~outside] = outside
            self._begun = t
            if strays := [y[self.outside(t)[y]] for y in (self[t].train_y, self[t].test_y) if self.outside(t)[y].any()]:
                raise BrokenContract(
                    f"the stream's task {t} has the class {strays[0][0]}, and task_classes({t}) lacks it"
                )
        return self.passes(t)

    def ruled_out(self, t: int) -> torch.Tensor | None:
        """The classes that the protocol does not let compete for task t's examples at test."""
        if self.protocol.task_labels and self.has_task_classes:
            return self.outside(t)
        return self._unseen if self.protocol.classes == "seen" else None

    def for_learner(self, t: int) -> TrainingTask:
        passes, has_classes = self.passes(t), self.has_task_classes
        classes, seen = (self._classes(t), self.seen_classes(t)) if has_classes else (None, None)
        examples = len(self[t].train_y)
        return TrainingTask(t, self.length, classes, seen, examples, passes.count, self.batch_size, passes.batches)

    def seen_classes(self, t: int) -> list[int]:
        while self.has_task_classes and self._listed < t and len(self._first_tasks) < self.problem.outputs:
            self._listed += 1
            for label in self._classes(self._listed):
                self._first_tasks.setdefault(label, self._listed)
        return [label for label, first in self._first_tasks.items() if first <= t]

    def _outside(self, t: int) -> torch.Tensor:
        """Whether each class is outside task t."""
        outside = torch.ones_like(self._unseen)
        outside[self._classes(t)] = False
        return outside

    def _classes(self, t: int) -> list[int]:
        if not self.has_task_classes:
            raise NotApplicable("no task classes")
        with own_randomness(self._seed, t, 1, device=self.problem.device), self.activity:
            classes = [int(label) for label in self.stream.task_classes(t)]
        if not classes or not 0 <= min(classes) <= max(classes) < self.problem.outputs:
            raise BrokenContract(f"the stream's task_classes({t}) must give some of 0 to {self.problem.outputs - 1}")
        return list(dict.fromkeys(classes))

    def _checked(self, t: int, part: str, x: Any, y: Any) -> tuple[Any, torch.Tensor]:
        problem, lazy = self._streams_problem, is_lazy(x)
        has_classes = problem.kind == "classification"
        x, y = x if lazy else torch.as_tensor(x).detach(), torch.as_tensor(y).detach()
        count = len(x) if len(x.shape) else 0
        x_shape, y_shape = (count, *problem.input_shape), (count,) if has_classes else (count, problem.outputs)
        if not count and not y.numel():
            x, y, lazy = torch.empty(x_shape), y.reshape(y_shape), False
        for name, values, shape in ((f"{part}_x", x, x_shape), (f"{part}_y", y, y_shape)):
            if tuple(values.shape) != shape:
                raise BrokenContract(f"the stream's task {t} has {name} of shape {tuple(values.shape)}, not {shape}")
        if has_classes and count and (y.is_floating_point() or y.min() < 0 or y.max() >= problem.outputs):
            raise BrokenContract(
                f"the stream's task {t} must have integers from 0 to {problem.outputs - 1} in {part}_y"
            )
        y = y.to(problem.device, torch.int64 if has_classes else torch.float32).contiguous()
        name = f"{part}_x of the stream's task {t}"
        if lazy or (problem.device.type != "cpu" and x.nbytes > BYTES_LEFT_WHOLE):  # A GPU is sent a block at a time.
            if part == "train" and hasattr(x, "originals") and not getattr(self.stream, "original_shape", None):
                raise BrokenContract(f"{name} has originals, so the stream must set original_shape")
            x = LazyInputs(x, np.arange(count, dtype=np.int64), problem, self.activity, name, self._workers)
        else:
            x = checked_ids(x, problem, name).to(problem.device, problem.input_dtype).contiguous()
        if self.frozen:
            x = LazyInputs(Features(self.frozen, x), np.arange(count), self.problem, self.activity, name)
        return x, y


def task_of(stream: Any, t: int) -> Any:
    return stream.lazy_task(t) if overrides_none(stream, "lazy_task", "task") else stream.task(t)


def _under(protocol: Protocol, problem: Problem, stream: Any, seed: int) -> Problem:
    has_classes = problem.kind == "classification"
    if protocol.classes == "seen" and not has_classes:
        raise BadProtocol("'classes: seen' needs classes, and this stream is a regression")
    if (protocol.task_labels or protocol.classes == "seen") and has_classes and not hasattr(stream, "task_classes"):
        key = "task_labels" if protocol.task_labels else "'classes: seen'"
        raise BadProtocol(f"{key} needs a stream that has task_classes(t), and this one has not")
    precision = getattr(torch, protocol.precision)
    if not (protocol.task_labels or protocol.augment or precision != torch.float32):
        return problem
    classes = problem.outputs * has_classes
    outside = torch.zeros(classes, classes, dtype=torch.bool, device=problem.device) if protocol.task_labels else None
    original_shape = getattr(stream, "original_shape", None)
    augmentation = Augmentation(protocol.augment, problem, seed, original_shape) if protocol.augment else None
    shared = {field.name: getattr(problem, field.name) for field in dataclasses.fields(Problem)}
    return ProblemUnderProtocol(**shared, outside=outside, augmentation=augmentation, autocast=precision)


def _count(stream: Any, attribute: str) -> int:
    value = getattr(stream, attribute, None)
    if value is None or not hasattr(value, "__index__") or value < 1:
        raise BrokenContract(f"the stream's `{attribute}` must be a whole number of at least 1, not {value!r}")
    return operator.index(value)
