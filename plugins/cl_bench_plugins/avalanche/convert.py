"""A stream as an Avalanche benchmark, and a benchmark as a stream."""

from collections.abc import Sequence
from typing import Any

import torch

import cl_bench
from cl_bench_plugins.avalanche.datasets import dataset_of
from cl_bench_plugins.avalanche.library import avalanche, quietly


def to_benchmark(stream: cl_bench.Stream, tasks: int | None = None) -> Any:
    """The stream's first `tasks` tasks, by default all, as an Avalanche scenario that holds them in memory.

    It has a `train_stream`, and a `test_stream` if the stream holds examples out. Every task label is 0.
    """
    length = getattr(stream, "length", None)
    tasks = length if tasks is None else tasks
    if tasks is None:
        raise cl_bench.InputError("the stream is endless, so say how many tasks to take: to_benchmark(stream, tasks)")
    if not 1 <= tasks <= (length or tasks):
        raise cl_bench.InputError(f"tasks must be {f'from 1 to {length}' if length else 'at least 1'}, not {tasks}")
    has_classes = stream.problem.kind == "classification"
    scenarios = avalanche().benchmarks.scenarios

    def dataset(x: Any, y: Any) -> Any:
        input_type, target_type = stream.problem.input_dtype, torch.int64 if has_classes else torch.float32
        return dataset_of(torch.as_tensor(x, dtype=input_type), torch.as_tensor(y, dtype=target_type))

    chosen = [stream.task(t) for t in range(1, tasks + 1)]
    datasets = {"train": [dataset(task.train_x, task.train_y) for task in chosen]}
    if any(len(task.test_x) for task in chosen):
        datasets["test"] = [dataset(task.test_x, task.test_y) for task in chosen]
    benchmark = scenarios.task_aware.with_task_labels(scenarios.benchmark_from_datasets(**datasets))
    if has_classes:
        benchmark = scenarios.supervised.with_classes_timeline(benchmark)
    for experiences in benchmark.streams.values():
        experiences.benchmark = benchmark
    return benchmark


class BenchmarkStream(cl_bench.Stream):
    """An Avalanche benchmark, with a task for each training experience. Task labels are dropped.

    `train_size` and `test_size` cap a task's examples. Without `shuffle`, they come in the experience's own order.
    Labels are kept, unless one is negative. Then the classes are numbered from 0 in the order of their labels.
    """

    def __init__(
        self,
        benchmark: Any,
        seed: int,
        batch_size: int = 10,
        train_size: int | None = None,
        test_size: int | None = None,
        shuffle: bool = True,
    ) -> None:
        self.seed, self.batch_size, self.shuffle = seed, batch_size, shuffle
        self.train_size, self.test_size = train_size, test_size
        if "train" not in getattr(benchmark, "streams", ()):
            raise cl_bench.InputError(f"expected an Avalanche benchmark with a train_stream, not {benchmark!r:.80}")
        with quietly(), cl_bench.own_randomness(seed):
            self.train, self.test = list(benchmark.streams["train"]), list(benchmark.streams.get("test", ()))
            self.length = len(self.train)
            if len(self.test) not in (0, 1, self.length):
                raise cl_bench.InputError(
                    f"the benchmark has {self.length} training experiences but {len(self.test)} test experiences. "
                    "It needs one for each, one for all, or none."
                )
            self.problem, self._labels = _problem_of([*self.train, *self.test])
        if self._labels and self._labels[0] < 0 and 0 in self._labels:
            self.data_warnings = [
                f"The label {self._labels[0]} is taken for a class. If it marks examples that have no label, leave "
                "them out of the benchmark."
            ]

    def task(self, t: int) -> cl_bench.Task:
        if not 1 <= t <= len(self.train):
            raise IndexError(f"the benchmark's tasks are 1 to {self.length}, not {t}")
        with quietly():
            train = self._examples(self.train[t - 1].dataset.train(), self.train_size, t, 0)
            shared = min(t, len(self.test))
            held_out = self.test[shared - 1].dataset.eval() if self.test else ()
            return cl_bench.Task(*train, *self._examples(held_out, self.test_size, shared, 1))

    def _examples(self, dataset: Sequence, limit: int | None, *key: int) -> tuple[torch.Tensor, torch.Tensor]:
        with cl_bench.own_randomness(self.seed, *key):  # Transforms draw on the global generators too.
            order = torch.randperm(len(dataset)).tolist() if self.shuffle else range(len(dataset))
            rows = [dataset[index][:2] for index in order[:limit]]
        x, y = torch.utils.data.default_collate(rows) if rows else (torch.empty(0), torch.empty(0))
        x = x.float().reshape(len(rows), *self.problem.input_shape)
        if self.problem.kind == "classification":
            return x, self._classes(y.long().reshape(len(rows)))
        return x, y.float().reshape(len(rows), self.problem.outputs)

    def _classes(self, y: torch.Tensor) -> torch.Tensor:
        is_renumbered = bool(self._labels) and self._labels[0] < 0
        labels = torch.tensor(self._labels) if is_renumbered else torch.arange(self.problem.outputs)
        if len(strays := y[~torch.isin(y, labels)]):
            raise cl_bench.InputError(
                f"an example has the label {int(strays[0])}, which the benchmark does not list among its classes. "
                "Its datasets' `targets` must be the labels that they return, after any transform."
            )
        return torch.searchsorted(labels, y.contiguous())


def _problem_of(experiences: list[Any]) -> tuple[cl_bench.Problem, list[int]]:
    """With the labels that occur, in order."""
    example = next((experience.dataset[0] for experience in experiences if len(experience.dataset)), None)
    if example is None:
        raise cl_bench.InputError("the benchmark has no examples")
    try:
        x, y = torch.as_tensor(example[0]), torch.as_tensor(example[1])
    except (RuntimeError, TypeError, ValueError) as error:
        raise cl_bench.InputError(
            f"the benchmark's examples must be tensors or numbers, not ({type(example[0]).__name__}, "
            f"{type(example[1]).__name__}). Give it a transform, such as torchvision's ToTensor."
        ) from error
    if y.is_floating_point():
        return cl_bench.Problem("regression", tuple(x.shape), y.numel()), []
    labels = sorted({int(label) for experience in experiences for label in _labels(experience)})
    return cl_bench.Problem("classification", tuple(x.shape), len(labels) if labels[0] < 0 else labels[-1] + 1), labels


def _labels(experience: Any) -> Any:
    """From the quickest source that the experience has."""
    if hasattr(experience, "classes_in_this_experience"):
        return experience.classes_in_this_experience
    dataset = experience.dataset
    return dataset.targets if hasattr(dataset, "targets") else [dataset[index][1] for index in range(len(dataset))]
