"""Accuracy all along the stream."""

import functools
import math
from collections.abc import Iterable
from statistics import fmean

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.metrics.scores import HeldOutScore
from cl_bench_plugins.metrics.so_far import pooled


class AnytimeAccuracy(HeldOutScore):
    """The accuracy on the classes seen so far, after each `every` examples, whose mean over the stream is the score.

    Source: Koh et al. (2022), "Online Continual Learning on Class Incremental Blurry Task Configuration with Anytime
    Inference": A_AUC.

    Examples are counted across tasks and passes, and it measures after the batch that completes each count. A class is
    seen once one of its examples has been learned, and only seen classes compete. Their held-out examples, in all the
    tasks so far, are taken together. For regression it is the squared error on all of those.

    The score is the mean of all its values, whatever the benchmark's `score` and `evaluate` say. `clbench export` has
    the curve. It tests often, so on a large network raise `every`, or lower the stream's `test_size`.

    Departure: where a batch ends exactly on a count, the code of Moon et al. (2023) waits for the next batch.
    """

    version = 1
    every_task = True
    needs_held_out = False  # A task that has none is scored on the others'.

    def __init__(self, every: PositiveInt = 1000, task_labels: bool = False, top: PositiveInt = 1) -> None:
        super().__init__(task_labels, top)
        self.every_examples = every
        self.earlier: list[int] = []  # The classes of the finished tasks.

    def watches(self, batches: int) -> Iterable[int]:
        return [batches]

    def watch(self, context: cl_bench.Context) -> None:
        if context.problem.kind == "classification":
            self.earlier = self.seen(context)

    def measure(self, context: cl_bench.Context) -> float:
        if context.problem.kind != "classification":
            return pooled(self, context)
        is_seen = torch.zeros(context.problem.outputs, dtype=torch.bool, device=context.problem.device)
        is_seen[self.seen(context)] = True
        counts = {j: count for j in range(1, context.t + 1) if (count := int(is_seen[context.task(j).test_y].sum()))}
        if not counts:
            raise cl_bench.NotApplicable("nothing held out")
        score = functools.partial(self.score_among, is_seen, context.problem)
        scores = [context.held_out_score(j, task_labels=self.task_labels, score=score) for j in counts]
        return fmean(scores, list(counts.values()))

    def seen(self, context: cl_bench.Context) -> list[int]:
        return sorted({*self.earlier, *context.task(context.t, context.examples).train_y.unique().tolist()})

    def score_among(
        self, is_seen: torch.Tensor, problem: cl_bench.Problem, prediction: torch.Tensor, y: torch.Tensor
    ) -> float:
        return self.score_of(problem, prediction[is_seen[y]].masked_fill(~is_seen, -math.inf), y[is_seen[y]])
