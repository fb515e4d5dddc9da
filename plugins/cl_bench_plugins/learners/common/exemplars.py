"""PyCIL's protocol: passes over a task and a herded store together, in one stage or several."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from pydantic import ConfigDict, PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.layers import in_eval_mode, layers_in_order
from cl_bench_plugins.learners.common.parameters import Decay, LossOver, Optimizer, Rate, Schedule
from cl_bench_plugins.learners.common.refusals import require_classes
from cl_bench_plugins.learners.common.teachers import distillation, frozen_copy

MAIN = "main"  # The stage with which each task begins.


def falling_at(*milestones: int, out_of: int) -> dict[str, Any]:
    """A schedule that divides the rate by ten after these passes, or as far through another number of them."""
    return {"use": "step", "unit": "epoch", "milestones": list(milestones), "out_of": out_of}


STEPS = falling_at(60, 100, 140, out_of=170)
COSINE = {"use": "cosine", "unit": "epoch"}


@dataclasses.dataclass(frozen=True)
class FirstTask:
    """What the first task has in place of the protocol's passes, and of the row's settings.

    With `out_of`, its `epochs` are for a protocol of so many passes, and move in proportion to the real one's.
    """

    __pydantic_config__ = ConfigDict(extra="forbid")

    epochs: PositiveInt | None = None
    out_of: PositiveInt | None = None
    weight_decay: Rate | None = None
    schedule: Schedule | None = None

    def __post_init__(self) -> None:
        if self.out_of and not self.epochs:
            raise cl_bench.InputError("first_task's out_of needs epochs, as in {epochs: 200, out_of: 170}")

    def passes(self, task: cl_bench.TrainingTask) -> int:
        if self.epochs and self.out_of:
            return max(1, round(self.epochs * task.epochs / self.out_of))
        return self.epochs or task.epochs


def classes_of(task: cl_bench.TrainingTask) -> list[int]:
    """From its examples, where the stream does not say."""
    return task.classes or torch.cat([y for _, y in task.plain_batches()]).unique().tolist()


def start_training(
    learner: cl_bench.GradientLearner, batches: int, epochs: int, schedule: Schedule, **settings: float | None
) -> None:
    """A new optimiser over what is now trainable, and a schedule over so many passes of so many batches."""
    learner.use_schedule(schedule)
    learner.reset_optimizer()
    learner.span_schedule(epochs * batches, epochs)
    for group in learner.optimizer.param_groups:
        group.update({name: value for name, value in settings.items() if value is not None})


class ExemplarLearner(cl_bench.GradientLearner):
    """Each pass goes over the task's examples and the store, shuffled together. The store is herded at the task's end.

    A subclass changes `loss`, and may change `prepare`, `end_stage`, `batches`, `make_pass` and `embed`.

    Args:
        buffer: The examples that the classes so far share evenly.
        per_class: So many for each class, in place of `buffer`.
        first_task: The first task's own `epochs`, `weight_decay` and `schedule`, where they differ. PyCIL's is
            `{epochs: 200, out_of: 170, weight_decay: 5e-4, schedule: {use: step, unit: epoch, milestones: [60, 120,
            170], out_of: 200}}`. With `out_of`, those passes move in proportion to the protocol's.

    Attributes:
        store: The herded examples.
        seen: The labels so far, in the order in which they came.
        earlier: Those of them that came before this task.
        new: This task's labels, even those that have come before.
        old: The rest of `seen`.
        teacher: If the class `has_teacher`, the network as the last task left it. None while no class is old.
        stage: The name of the stage that it is in.
    """

    augments = False  # A task's batches come augmented.
    has_teacher: ClassVar[bool] = False

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 2000,
        per_class: PositiveInt | None = None,
        first_task: FirstTask | None = None,
        network: str | Mapping[str, Any] | Callable[[cl_bench.Problem, int], nn.Module] = "resnet-32",
        optimizer: Optimizer = "sgd",
        lr: Rate = 0.1,
        momentum: Decay = 0.9,
        weight_decay: Rate = 2e-4,
        schedule: Schedule = STEPS,
        loss_over: LossOver = "seen",
        **training: Any,
    ) -> None:
        require_classes(problem)
        self.store = cl_bench.HerdedStore(buffer, per_class)
        self.store.quota(problem.outputs)
        super().__init__(
            problem,
            seed,
            network=network,
            optimizer=optimizer,
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            schedule=schedule,
            loss_over=loss_over,
            renew_optimizer=False,
            **training,
        )
        layers_in_order(self.net, problem)  # Herding needs a head, whose lack should not show only after a task.
        self.schedule, self.first_task = schedule, first_task or FirstTask()
        self.use_schedule(self.first_task.schedule or schedule)
        self.seen, self.earlier, self.new, self.old = (self._labels([]) for _ in range(4))
        self.teacher: nn.Module | None = None
        self.stage, self.passes_made, self.passes_due = MAIN, 0, 0

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        self.earlier, before = self.seen, self.seen.tolist()
        new = classes_of(task)
        seen = list(dict.fromkeys([*before, *new]))
        self.seen, self.new, self.old = map(self._labels, (seen, new, [c for c in before if c not in new]))
        self.teacher = frozen_copy(self.net) if self.has_teacher and len(self.old) else None
        self.prepare(task)
        super().on_task_start(dataclasses.replace(task, classes=new, seen_classes=seen))
        own = FirstTask() if before else self.first_task
        self.begin_stage(MAIN, task, own.passes(task), weight_decay=own.weight_decay, schedule=own.schedule)

    def prepare(self, task: cl_bench.TrainingTask) -> None:
        """Changes `net` for a task. `seen`, `new`, `old` and `teacher` are set already."""

    def begin_stage(
        self,
        name: str,
        task: cl_bench.TrainingTask,
        epochs: int | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        """Passes with a new optimiser, over what is now trainable in `net`. None is the protocol's, or the row's."""
        self.stage, self.passes_made, self.passes_due = name, 0, epochs or task.epochs
        batches = len(self.batches(task))
        start_training(self, batches, self.passes_due, schedule or self.schedule, lr=lr, weight_decay=weight_decay)

    def batches(self, task: cl_bench.TrainingTask) -> Any:
        """A pass of the present stage."""
        return task.batches(extra=self.store.examples())

    def make_pass(self, task: cl_bench.TrainingTask) -> None:
        for x, y in self.batches(task):
            self.descend(self.loss(x, y))

    def learn_task(self, task: cl_bench.TrainingTask) -> bool:
        """Makes one pass, and asks to be called again until the last stage has ended."""
        self.make_pass(task)
        self.passes_made += 1
        if self.passes_made == self.passes_due:
            self.end_stage(task)
        if self.passes_made < self.passes_due:
            return True
        self.herd(task)
        self.teacher = None
        self.optimizer.state.clear()  # The next task has no use for either.
        return False

    def on_epoch(self, epoch: int) -> None:
        super().on_epoch(self.passes_made + 1)  # Each stage counts its own.

    def end_stage(self, task: cl_bench.TrainingTask) -> None:
        """After the last pass of `stage`. The task ends with herding, unless this calls `begin_stage`."""

    def herd(self, task: cl_bench.TrainingTask) -> None:
        with in_eval_mode(self.net):
            self.store.add(task.plain_batches(), self.unit_features)

    def unit_features(self, x: torch.Tensor) -> torch.Tensor:
        return functional.normalize(self.embed(x).float())

    def distilling_loss(
        self, taught: torch.Tensor, outputs: torch.Tensor, y: torch.Tensor, temperature: float
    ) -> torch.Tensor:
        """(1 - rho) x cross-entropy + rho x distillation on the old classes, where rho is their share of those seen."""
        rho = len(self.old) / len(self.seen)
        kept = distillation(outputs[:, self.old], taught[:, self.old], temperature)
        return (1 - rho) * self.problem.loss(outputs, y) + rho * kept

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        """The features that the head reads."""
        return self.activations(x)[-2].flatten(1)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.among_seen(self.net(x))

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        parameters, outputs = super().final_layer(x, support)
        return parameters, lambda *values: self.among_seen(outputs(*values))

    def among_seen(self, outputs: torch.Tensor) -> torch.Tensor:
        """Rules out the classes that are still to come, once any has come."""
        if not len(self.seen):
            return outputs
        return outputs + outputs.new_full(outputs.shape[1:], -math.inf).index_fill(0, self.seen, 0)

    def _labels(self, labels: list[int]) -> torch.Tensor:
        return torch.tensor(labels, dtype=torch.int64, device=self.problem.device)
