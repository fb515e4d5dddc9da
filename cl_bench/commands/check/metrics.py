"""The checks of a metric, which measures a small learner that has every optional member."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import functional

from cl_bench.commands.check import saving
from cl_bench.commands.check.candidate import Advice, Candidate, Doubt, Mistake, reason, unless_refused
from cl_bench.commands.check.clusters import BATCH_SIZE, CPU, PROBLEMS, SEED, Clusters, in_words
from cl_bench.errors import NotApplicable
from cl_bench.interfaces.learner import Learner
from cl_bench.interfaces.metric import FinalLayer, Metric, Support
from cl_bench.interfaces.problem import Problem
from cl_bench.running.loop import Loop
from cl_bench.running.measuring import Log, Recorder, RunContext
from cl_bench.running.wrapper import LearnerWrapper
from cl_bench.state.randomness import seed_globals
from cl_bench.toolkit.mlp import network

ADVICE = Advice(
    crash=(
        "a bug at that line, or a task or kind of problem that it cannot measure.",
        "raise cl_bench.NotApplicable(reason) where it does not apply. --debug shows the traceback.",
    ),
    contract=(
        "it returns a tensor of several values or nothing, or asks for more than it has declared or may see.",
        "return a number or a dict of numbers, declare what it needs, and ask only for tasks 1 to context.t.",
    ),
    not_finite=(
        "a mean of nothing, as in the first task, or 0 / 0. A run would end there as diverged.",
        "raise cl_bench.NotApplicable(reason) where there is no value.",
    ),
)
_TASKS = 7  # Enough for a metric that looks several tasks back.
_BATCHES, _MOST_BATCHES = 6, 1000


class _Measured(Learner):
    support_size = 8

    def __init__(self, problem: Problem) -> None:
        self.net, self.loss = network(problem, SEED, hidden=[8]), problem.loss

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        gradients = torch.autograd.grad(self.loss(self.net(x), y), list(self.net.parameters()))
        for parameter, gradient in zip(self.net.parameters(), gradients, strict=True):
            parameter.data -= 0.1 * gradient

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x)

    def predict_with_support(self, x: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> torch.Tensor:
        return self.net(x)

    def features(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"hidden-1": self.net[:-1](x)}

    def final_layer(self, x: torch.Tensor, support: Support | None) -> FinalLayer:
        h = self.net[:-1](x)
        return tuple(self.net[-1].parameters()), lambda weight, bias: functional.linear(h, weight, bias)


class _GuardedRecorder(Recorder):
    """Looks at the learner before and after each call to the metric."""

    learner: Learner

    def watch(self, context: RunContext) -> None:
        with self._guarding("watch"):
            super().watch(context)

    def measure(self, context: RunContext, batch: int = 0) -> None:
        watches = type(self.metric).watch is not Metric.watch and not self.metric.every_task
        before = saving.states(self.metric) if watches else {}
        with self._guarding("measure"):
            super().measure(context, batch)
        if watches and (names := saving.changed(before, self.metric)):
            raise Mistake(
                f"it has watch, yet measure changed self.{names[0]}",
                "it keeps notes in measure, which only some tasks call. A run that is stopped and continued calls it "
                "in one task more.",
                "change attributes only in watch.",
            )

    @contextlib.contextmanager
    def _guarding(self, method: str) -> Iterator[None]:
        before, settings = saving.states(self.learner), _torch_settings()
        yield
        if names := saving.changed(before, self.learner):
            raise Mistake(
                f"{method} changed the learner's `{names[0]}`",
                "it reaches the learner through a private member of the context, and trains it or leaves gradients.",
                "use only the members of cl_bench.Context, which give copies.",
            )
        for setting, value in _torch_settings().items():
            if value != settings[setting]:
                setting(settings[setting])
                raise Mistake(
                    f"{method} left torch.{setting.__name__}({value!r}) in force, which the learner then runs under",
                    "it changes one of torch's global settings.",
                    "put it back before returning, or use a `with` block such as torch.no_grad().",
                )


def _torch_settings() -> dict[Callable[[Any], object], object]:
    return {
        torch.set_grad_enabled: torch.is_grad_enabled(),
        torch.set_default_dtype: torch.get_default_dtype(),
        torch.set_num_threads: torch.get_num_threads(),
        torch.set_float32_matmul_precision: torch.get_float32_matmul_precision(),
    }


def check_metric(candidate: Candidate) -> None:
    with unless_refused():
        candidate.build()
    logs: dict[Problem, Log] = {}

    def measure(problem: Problem) -> None:
        try:
            logs[problem] = _measurements(candidate, problem, guarded=True)
        except NotApplicable as error:  # From `better` or `unit`.
            candidate.report.declined.append(f"{problem.kind}: {reason(error)}.")

    for problem in {problem.kind: problem for problem in reversed(PROBLEMS)}.values():
        where = in_words(problem)
        if candidate.passes("measuring changes nothing", measure, problem, where=where) and problem in logs:
            candidate.passes("saving and loading", _check_resuming, candidate, problem, logs[problem], where=where)
    if not candidate.report.has("failure"):
        candidate.passes("it gives a value", _check_measured, list(logs.values()))


def _measurements(candidate: Candidate, problem: Problem, guarded: bool = False, resuming: bool = False) -> Log:
    seed_globals(CPU, SEED)
    wrapper = LearnerWrapper(_Measured(problem), problem)
    recorder = (_GuardedRecorder if guarded else Recorder)("the metric", candidate.build(), problem)
    if isinstance(recorder, _GuardedRecorder):
        recorder.learner = wrapper.learner
    period = recorder.when if isinstance(recorder.when, int) else (recorder.metric.every_examples or 0) // BATCH_SIZE
    tasks = Clusters(problem, BATCH_SIZE * min(max(_BATCHES, period), _MOST_BATCHES)).tasks()
    loop = Loop(
        tasks, wrapper, {"": recorder}, boundaries=False, untrained=lambda: LearnerWrapper(_Measured(problem), problem)
    )
    for t in range(1, _TASKS + 1):
        loop.run_task(t, evaluated=True)
        if resuming:
            recorder.metric = saving.resumed(recorder.metric, candidate.build, problem)
    return recorder.log


def _check_resuming(candidate: Candidate, problem: Problem, log: Log) -> None:
    if _measurements(candidate, problem).points != log.points:
        raise Doubt(
            "two runs with one seed gave different values, so a resumed run could not be compared",
            "a generator without a seed, the clock, or state that instances share.",
            "unless it measures time, draw on torch's global generator, and make all state in the constructor.",
        )
    if _measurements(candidate, problem, resuming=True).points != log.points:
        seen = "a metric that was saved and loaded after each task gave other values than one that was not"
        raise saving.lost_in_saving(seen)


def _check_measured(logs: list[Log]) -> None:
    if not any(log.points for log in logs):
        reasons = dict.fromkeys(why for log in logs for why in log.not_applicable)
        raise Doubt(
            f"it gave no value in {_TASKS} tasks ({'; '.join(reasons) or 'it declines every problem'})",
            "it needs a longer run or another kind of problem, so little of it was checked.",
            "check it with parameters that need less.",
        )
