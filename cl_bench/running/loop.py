"""The protocol: what happens in one task."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import torch

from cl_bench.data.passes import Passes, Position
from cl_bench.data.supply import Supply
from cl_bench.data.tasks import Tasks
from cl_bench.running.context import RunContext
from cl_bench.running.measuring import OWN_LOOP, Evaluation, Recorder, Results
from cl_bench.running.wrapper import LearnerWrapper

Interruption = Callable[[Passes, Position], bool]


class Loop:
    """One run in memory."""

    def __init__(
        self,
        tasks: Tasks,
        wrapper: LearnerWrapper,
        recorders: dict[str, Recorder],
        boundaries: bool,
        untrained: Callable[[], LearnerWrapper] | None = None,
    ) -> None:
        self.tasks, self.wrapper, self.recorders, self.boundaries = tasks, wrapper, recorders, boundaries
        self.untrained = untrained and functools.cache(untrained)
        self.results = Results(recorders)
        self.position = Position()
        self._predictions: list[torch.Tensor] = []

    @property
    def has_own_loop(self) -> bool:
        return self.boundaries and hasattr(self.wrapper.learner, "learn_task")

    def run_task(self, t: int, evaluated: bool, interrupts: Interruption = lambda passes, position: False) -> bool:
        """Returns False if it was interrupted. A later call then goes on from there."""
        wrapper, passes = self.wrapper, self.enter(t)
        position, evaluation = self.position, self._evaluation(evaluated, passes)

        if not position.batch:
            if self.boundaries and t > 1:
                wrapper.tell("on_boundary", at=position)
            self.announce(passes)
            evaluation.at_start()

        if self.has_own_loop:
            if not self._learn_task(passes, interrupts):
                return False
        elif not self._learn_batches(passes, evaluation, interrupts):
            return False

        if passes.batches:
            if self.boundaries and not position.is_told_of_end:
                wrapper.review(self.tasks[t], self.tasks.batch_size, at=position)
                wrapper.tell("on_task_end", at=position)
                position.is_told_of_end = True
            while self.boundaries and wrapper.tell("train_more", at=position):
                position.further_calls += 1
                if interrupts(passes, position):
                    return False
            evaluation.after_batch(position.batch)
        evaluation.at_end()

        self.results.add_curves(t, wrapper.curves.take())
        self.position, self._predictions, wrapper.supply = Position(t), [], None
        return True

    def enter(self, t: int) -> Passes:
        """Makes this the current task, and tells the learner nothing."""
        wrapper, passes = self.wrapper, self.tasks.begin(t)
        self.position = self.position if self.position.batch else Position(t)
        wrapper.supply = Supply(self.tasks, self.position, wrapper, self.has_own_loop, wrapper.augments)
        wrapper.curves.begin(t)
        # A head may grow when it is told of the task, or only as it learns it.
        seen = map(self.tasks.seen_classes, (t - 1, t)) if self.boundaries and wrapper.is_given_tasks else ()
        wrapper.widths = tuple(len(classes) for classes in seen if classes == list(range(len(classes))))
        return passes

    def announce(self, passes: Passes) -> None:
        if self.boundaries and passes.batches and hasattr(self.wrapper.learner, "on_task_start"):
            self.wrapper.tell("on_task_start", self.tasks.for_learner(self.position.t), at=self.position)
        self.wrapper.set_task(self.position.t)

    def _learn_task(self, passes: Passes, interrupts: Interruption) -> bool:
        wrapper, position = self.wrapper, self.position
        wrapper.examples_drawn, position.no_predictions = wrapper.examples_drawn or 0, OWN_LOOP
        if wrapper.compiled:
            wrapper.compiled.history.given_up = f"it {OWN_LOOP}"
        while passes.batches and not position.is_told_of_end:
            if wrapper.tell("learn_task", self.tasks.for_learner(position.t), at=position) is not True:
                break
            position.further_calls += 1
            position.batch = min(max(1, position.passes_drawn * passes.batches_in_each), passes.batches)
            if interrupts(passes, position):
                return False
        position.batch = passes.batches
        return True

    def _learn_batches(self, passes: Passes, evaluation: Evaluation, interrupts: Interruption) -> bool:
        wrapper, position, size = self.wrapper, self.position, self.tasks.batch_size
        is_idle = self.boundaries and getattr(wrapper.learner, "needs_batches", True) is False
        if is_idle and not evaluation.needs_predictions and evaluation.pauses <= {0, passes.batches}:
            position.batch = passes.batches
            return True

        def predicts(epoch: int) -> bool:
            return evaluation.needs_predictions and epoch == 1

        decoded = passes.decoded_blocks(position.batch, wrapper.augmentation, lambda n: wrapper.augments or predicts(n))
        with contextlib.closing(decoded):
            for epoch in passes.after(position.batch):
                if self.boundaries and position.batch == passes.start_of(epoch):
                    wrapper.tell("on_epoch", epoch, at=position)
                blocks = (
                    itertools.islice(decoded, passes.start_of(epoch + 1) - position.batch)
                    if passes.has_originals
                    else passes.blocks(
                        epoch, position.batch, evaluation.pauses, lambda: wrapper.block_length(self.tasks)
                    )
                )
                for block in blocks:
                    predicted = wrapper.train(block.x, block.y, size, predicts(epoch), position, block.augmented)
                    self._predictions += [] if predicted is None else [predicted]
                    position.batch = block.stop
                    if position.batch < passes.batches:
                        evaluation.after_batch(position.batch)
                        if interrupts(passes, position):
                            return False
        if passes.batches and not is_idle:
            wrapper.require_augmentation(position)
        return True

    def measure_finished(self, t: int) -> None:
        """For a learner that has loaded the state that it had at the end of this task."""
        passes = self.enter(t)
        self.position, self.wrapper.task = Position(t, passes.batches), t
        self._evaluation(True, passes).measure(self.recorders.values())

    def state_dict(self) -> dict[str, Any]:
        """What an interrupted task has done so far."""
        position, predictions = dataclasses.asdict(self.position), self._predictions and [torch.cat(self._predictions)]
        results, curves = self.results.of_task(self.position.t), self.wrapper.curves.state_dict()
        return {"place": position, "predictions": predictions, "results": results, "curves": curves}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.position, self._predictions = Position(**state["place"]), state["predictions"]
        self.wrapper.task = self.position.t  # The learner has been told already.
        self.results.add_task(self.position.t, state["results"])
        if "curves" in state:
            self.wrapper.curves.load_state_dict(state["curves"])

    def _evaluation(self, evaluated: bool, passes: Passes) -> Evaluation:
        due = [recorder for recorder in self.recorders.values() if evaluated or recorder.metric.every_task]
        predictions = self._predictions if any(recorder.metric.needs_predictions for recorder in due) else None
        position = self.position
        context = RunContext(
            self.tasks, self.wrapper, position.t, predictions, self.untrained, position.batch, position
        )
        return Evaluation(self.results, due, self.wrapper, context, passes.batches, evaluated, self.has_own_loop)
