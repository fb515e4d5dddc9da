"""The small stream on which learners and metrics are checked."""

import math

import torch

from cl_bench.data.tasks import Tasks
from cl_bench.interfaces.problem import Problem
from cl_bench.interfaces.stream import Stream, Task
from cl_bench.records.model import Protocol

CPU = torch.device("cpu")
SEED = 1
BATCH_SIZE = 10
EXAMPLES = 113
_HELD_OUT = 24
_CLUSTERS = 5

# No two sizes are equal, so that a mixed-up dimension shows. One output is here for the sake of `squeeze`.
PROBLEMS = (
    Problem("classification", (1, 8, 8), _CLUSTERS),
    Problem("classification", (7,), 2),
    Problem("regression", (6,), 3),
    Problem("regression", (6,), 1),
)
# For a learner that takes nothing but full-size images.
LARGER_PROBLEMS = (Problem("classification", (1, 28, 28), 10), Problem("classification", (3, 32, 32), 10))


class Clusters(Stream):
    """Points in [0, 1] around a few centres, each with its class or value.

    With `drift`, the first task has only some of the clusters and the second has the others. With `disjoint`, each of
    three tasks has its own. The last batch of a task is short unless `examples` says otherwise.
    """

    def __init__(
        self,
        problem: Problem,
        examples: int = EXAMPLES,
        batch_size: int = BATCH_SIZE,
        drift: bool = True,
        disjoint: bool = False,
        length: int = 3,
    ) -> None:
        self.problem, self.examples, self.batch_size, self.drift = problem, examples, batch_size, drift
        self.disjoint, self.length = disjoint, length
        count = problem.outputs if problem.kind == "classification" else _CLUSTERS
        generator = torch.Generator().manual_seed(0)
        self.centres = torch.rand(count, *problem.input_shape, generator=generator).round()
        self.values = torch.linspace(-1, 1, count)[:, None] * torch.linspace(1, 0.5, problem.outputs)

    def task(self, t: int) -> Task:
        generator, present = torch.Generator().manual_seed(t), self.task_classes(t)
        cluster = torch.randint(present.start, present.stop, (self.examples + _HELD_OUT,), generator=generator)
        x = 0.7 * self.centres[cluster] + 0.3 * torch.rand(len(cluster), *self.problem.input_shape, generator=generator)
        y = cluster if self.problem.kind == "classification" else self.values[cluster] + 0.1 * x.flatten(1)[:, :1]
        return Task(x[_HELD_OUT:], y[_HELD_OUT:], x[:_HELD_OUT], y[:_HELD_OUT])

    def task_classes(self, t: int) -> range:
        count = len(self.centres)
        if self.disjoint:
            return range(*(math.ceil(count * thirds / 3) for thirds in (t - 1, t)))
        return {1: range((count + 1) // 2), 2: range((count + 1) // 2, count)}.get(t * self.drift, range(count))

    def tasks(self, protocol: Protocol | None = None) -> Tasks:
        return Tasks(self, SEED, CPU, protocol=protocol)


def in_words(problem: Problem) -> str:
    inputs = f"inputs of shape {problem.input_shape}"
    if problem.kind == "classification":
        return f"classification with {inputs} and {problem.outputs} classes"
    return f"regression with {inputs} and {problem.outputs} output{'s' * (problem.outputs > 1)}"
