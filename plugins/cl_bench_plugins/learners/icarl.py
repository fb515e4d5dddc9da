"""iCaRL."""

import math
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.exemplars import FirstTask, classes_of, start_training
from cl_bench_plugins.learners.common.growth import all_outputs
from cl_bench_plugins.learners.common.layers import in_eval_mode
from cl_bench_plugins.learners.common.nearest_mean import Means, means_of, nearness
from cl_bench_plugins.learners.common.parameters import LossOver, Positive, Schedule
from cl_bench_plugins.learners.common.refusals import refuse_setting, require_classes
from cl_bench_plugins.learners.common.task_store import Batches
from cl_bench_plugins.learners.common.teachers import ClassesSeen, distillation, frozen_copy


class Icarl(cl_bench.GradientLearner):
    """It keeps the examples that best give each class's mean features, and predicts the class of the nearest mean.

    Source: Rebuffi et al. (2017), "iCaRL: Incremental Classifier and Representation Learning", algorithms 1 to 5.

    The classes so far share `buffer` examples evenly, unless each has `per_class`. The loss is a binary cross-entropy
    on each of their outputs. An earlier class's target is sigmoid(old output / `temperature`), from the network as it
    was at the end of the last task.

    van de Ven et al. (2022) have `per_class: 100` and `temperature: 2`. Buzzega et al. (2020) take the `mean` over
    outputs and not their sum, and have no `unit_features`.

    With `shuffled`, it trains as `herded-replay` does: on a task's examples and the store shuffled together, with a new
    optimiser and schedule for each task, and with `first_task`. `form: pycil` has PyCIL's loss, which is the
    cross-entropy among the classes so far plus distillation on the earlier ones, and PyCIL's herding, which aims at the
    mean as it is and not at length 1. PyCIL has `temperature: 2`.

    Departure: without `shuffled`, it takes the stream's batches and adds stored examples to each, in the proportion
    that they would have had in the last task. A class that comes again then has its examples chosen anew.
    """

    version = 1
    example_attributes = ("exemplars",)
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        buffer: PositiveInt = 2000,
        per_class: PositiveInt | None = None,
        temperature: Positive = 1.0,
        over_outputs: Literal["sum", "mean"] = "sum",
        unit_features: bool = True,
        form: Literal["paper", "pycil"] = "paper",
        shuffled: bool = False,
        first_task: FirstTask | None = None,
        schedule: Schedule = "constant",
        loss_over: LossOver = "all",
        **training: Any,
    ) -> None:
        require_classes(problem)
        refuse_setting("loss_over", loss_over, "its own rule says which classes are in the loss")
        if form == "pycil" and over_outputs != "sum":
            raise cl_bench.InputError("over_outputs is for the binary losses of form: paper")
        self.first_task = first_task or FirstTask()
        if self.first_task != FirstTask() and not shuffled:
            raise cl_bench.InputError("first_task needs shuffled: true")
        self.store = cl_bench.HerdedStore(buffer, per_class)
        self.store.quota(problem.outputs)
        super().__init__(problem, seed, schedule=schedule, **training)
        self.temperature, self.over_outputs, self.unit_features = temperature, over_outputs, unit_features
        self.form, self.shuffled, self.schedule = form, shuffled, schedule
        self.teacher: nn.Module | None = None if shuffled else frozen_copy(self.net)
        self.classes, self.rng = ClassesSeen(problem), np.random.default_rng(seed)
        self.exemplars = self.store.exemplars
        self.means: Means = {}  # From a task's end until the network next changes.
        self.share = self.owed = 0.0  # Stored examples for each new one, and the fraction of one that is left over.
        self.passes_left = 0
        if shuffled:
            self.learn_task, self.augments = self.learn_pass, False
            self.use_schedule(self.first_task.schedule or schedule)

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        super().on_task_start(task)
        if self.shuffled:
            self.classes.add(torch.tensor(classes_of(task), device=self.problem.device))
            self.teacher = frozen_copy(self.net) if self.exemplars else None
            own = FirstTask() if self.exemplars else self.first_task
            self.passes_left, batches = own.passes(task), len(task.batches(extra=self.store.examples()))
            start_training(
                self, batches, self.passes_left, own.schedule or self.schedule, weight_decay=own.weight_decay
            )

    def learn_pass(self, task: cl_bench.TrainingTask) -> bool:
        for x, y in task.batches(extra=self.store.examples()):
            self.descend(self.loss(x, y))
        self.passes_left -= 1
        return self.passes_left > 0

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.classes.add(y)
        count, self.owed = divmod(self.owed + self.share * len(x), 1)
        if count:
            stored = [(label, row) for label, images in self.exemplars.items() for row in range(len(images))]
            drawn = [stored[i] for i in self.rng.choice(len(stored), int(count), replace=count > len(stored))]
            x = torch.cat([x, torch.stack([self.exemplars[label][row] for label, row in drawn])])
            y = torch.cat([y, y.new_tensor([label for label, _ in drawn])])
        super().learn(x, y)

    def descend(self, loss: torch.Tensor) -> None:
        self.means = {}
        super().descend(loss)

    def on_network_change(self) -> None:
        self.means = {}

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        so_far = self.classes.earlier | self.classes.present
        taught = all_outputs(self.teacher(x), self.problem) if self.exemplars and self.teacher is not None else None
        outputs = all_outputs(self.net(x), self.problem)
        if self.form == "pycil":
            loss, old = self.problem.loss(outputs.masked_fill(~so_far, -math.inf), y), so_far & ~self.classes.present
            return loss if taught is None else loss + distillation(outputs[:, old], taught[:, old], self.temperature)
        targets = functional.one_hot(y, self.problem.outputs).float()
        if taught is not None:
            targets = targets.where(self.classes.present, (taught / self.temperature).sigmoid())
        loss = functional.binary_cross_entropy_with_logits(outputs[:, so_far], targets[:, so_far])
        return loss * so_far.sum() if self.over_outputs == "sum" else loss

    @torch.no_grad()
    def review_task(self, batches: Batches) -> None:
        if self.shuffled:  # The next task has no use for either.
            self.teacher = None
            self.optimizer.state.clear()
        else:
            self.teacher = frozen_copy(self.net)
            self.exemplars |= {label: x[:0] for label, x in self.exemplars.items() if self.classes.present[label]}
        self.classes.end_task()
        with in_eval_mode(self.net):
            offered = self.store.add(batches, self.embed, unit_mean=self.unit_features and self.form == "paper")
            self.means = means_of(self.store, self.embed, self.unit_features)
        self.share = len(self.store) / offered

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        """Until it has stored a class, the network's own outputs."""
        if not self.exemplars:
            return all_outputs(self.net(x), self.problem)
        means = self.means or means_of(self.store, self.embed, self.unit_features)
        return nearness(self.embed(x), means, self.problem.outputs)

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        features = self.activations(x)[-2].flatten(1).float()
        return functional.normalize(features) if self.unit_features else features

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        raise cl_bench.NotApplicable("no final layer")
