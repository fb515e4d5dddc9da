"""How a learner behaves. Each check compares runs that a sound learner cannot tell apart.

Results are compared and never state, so a cache or a counter that changes no result is no mistake.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from cl_bench.commands.check import saving
from cl_bench.commands.check.candidate import Doubt, Mistake
from cl_bench.commands.check.clusters import Clusters
from cl_bench.commands.check.trial import (
    TASKS,
    Onlooker,
    Trial,
    by_how_much,
    gaps,
    lent,
    predicted,
    predicts_at_random,
    rounding,
)
from cl_bench.errors import NotApplicable
from cl_bench.interfaces.metric import Support
from cl_bench.running.loop import Loop
from cl_bench.running.wrapper import LearnerWrapper

_EASY_TASKS, _EASY_EXAMPLES = 15, 200
_ROWS_COMPARED = 6


def check_repeating(trial: Trial) -> None:
    first, second = trial.reference, trial.trace(trial.start())
    if not torch.equal(first, second):
        raise Mistake(
            f"two runs with one seed predicted differently, {by_how_much(first, second)}",
            "a generator without a seed, such as np.random.default_rng(), the clock, or state that instances share: "
            "a class attribute, a module's global or a mutable default.",
            "seed each generator from `seed`, and make all state in the constructor.",
        )


def check_resuming(trial: Trial) -> None:
    def resumed(learner: Any) -> Any:
        return saving.resumed(learner, lambda: trial.wrapper().learner, trial.tasks.problem)

    reference = trial.reference  # First, since making it moves the global generators.
    loop = trial.start()
    for t, expected in zip(TASKS, reference.chunk(len(TASKS)), strict=True):
        loop.run_task(t, evaluated=False)
        learner = loop.wrapper.learner
        loop.wrapper = trial.wrapper_of(resumed(learner))
        found = predicted(loop.wrapper, trial.probe)
        if not torch.equal(found, expected):
            raise saving.lost_in_saving(
                f"a run that was saved and loaded after each task differed from one that was not after task {t}, "
                f"{by_how_much(found, expected)}",
            )
    saving.require_same_state(learner, resumed(learner))


def check_looking(trial: Trial) -> None:
    """A run whose learner is measured, against one whose learner is not."""
    loop = trial.start(Onlooker())
    alone, x = trial.finish(loop), trial.strangers
    looks: dict[str, Callable[[Loop], object]] = {
        "predict": lambda loop: loop.wrapper.predict(x),
        "predict_with_support": lambda loop: loop.wrapper.predict(x, lent(loop, 1)),
        "features": lambda loop: loop.wrapper.features(x),
        "final_layer": lambda loop: loop.wrapper.final_layer(x, lent(loop, 1)),
        "report": lambda loop: loop.wrapper.report(),
    }
    looks = {method: look for method, look in looks.items() if hasattr(loop.wrapper.learner, method)}
    if not torch.equal(alone, _looked_at(trial, looks.values())):
        for method, look in looks.items():
            if not torch.equal(alone, found := _looked_at(trial, [look])):
                seen = f"calling {method} between batches changed later predictions {by_how_much(alone, found)}"
                raise _changed_by_looking(seen + _what_it_changes(trial, look))
        raise _changed_by_looking(f"calling {', '.join(looks)} between batches changed later predictions")

    # A first call may build a lazy module, so here only what the learner is asked differs.
    first, second = (_asked_first(trial, inputs) for inputs in (trial.probe, x))
    if not torch.equal(first, second):
        seen = f"what predict was asked before the first batch changed later predictions {by_how_much(first, second)}"
        raise _changed_by_looking(seen)


def check_looking_back(trial: Trial) -> None:
    """Under task labels, measuring an earlier task calls `set_task` twice more."""
    if not hasattr(trial.wrapper().learner, "set_task"):
        return
    found = trial.trace(trial.start(Onlooker(lambda context: context.held_out_score(1))))
    if not torch.equal(found, trial.reference):
        raise Mistake(
            f"predicting an earlier task's examples changed later predictions {by_how_much(found, trial.reference)}",
            "set_task does more than choose a task each time it is called, such as renewing the optimiser.",
            "make what a new task needs only the first time that set_task is given its number.",
        )


def _looked_at(trial: Trial, looks: Iterable[Callable[[Loop], object]]) -> torch.Tensor:
    def look_all(context: object) -> None:
        for look in looks:
            with contextlib.suppress(NotApplicable):
                look(loop)

    loop = trial.start(Onlooker(look_all))
    return trial.finish(loop)


def _asked_first(trial: Trial, x: torch.Tensor) -> torch.Tensor:
    loop = trial.start()
    with contextlib.suppress(Exception):  # It may make its head only once it is given a task.
        predicted(loop.wrapper, x)
    return trial.finish(loop, [1])


def _what_it_changes(trial: Trial, look: Callable[[Loop], object]) -> str:
    loop = trial.start()
    loop.run_task(1, evaluated=False)
    before = saving.states(loop.wrapper.learner)
    with loop.wrapper.observed(), contextlib.suppress(NotApplicable):
        look(loop)
    names = [f"self.{name}" for name in saving.changed(before, loop.wrapper.learner)]
    return f". It changes {', '.join(names)}" if names else ""


def _changed_by_looking(seen: str) -> Mistake:
    return Mistake(
        seen,
        "it updates statistics, adapts the weights, keeps its inputs or fills a cache that learn does not clear. So "
        "held-out data leaks in, or the result depends on how often it is measured.",
        "change the learner only in learn. To adapt in order to predict, work on a copy.",
    )


def check_company(trial: Trial) -> None:
    loop = trial.start()
    trial.finish(loop)
    _check_company(trial, loop.wrapper, None)
    if support := lent(loop, TASKS[-1]):
        _check_company(trial, loop.wrapper, support)


def _check_company(trial: Trial, wrapper: LearnerWrapper, support: Support | None) -> None:
    predict, x = functools.partial(predicted, wrapper, support=support), trial.probe
    rows = x[-_ROWS_COMPARED:].split(1)

    # The first place in a batch of one size gets the same random draws, so this holds for a random predictor too.
    def leading(others: torch.Tensor) -> torch.Tensor:
        return torch.cat([predict(torch.cat([row, others]))[:1] for row in rows])

    def compare(how: str, usual: torch.Tensor, found: torch.Tensor) -> None:
        if (gaps(usual, found) > rounding(usual)).sum() > 1:  # Rounding may tip one example over a tie.
            raise Mistake(
                f"{'predict_with_support' if support else 'predict'} gave an example another prediction {how}, "
                f"{by_how_much(usual, found)}",
                "a mean, a normalisation, a softmax or attention over dimension 0, or batch normalisation that uses "
                "the batch's own statistics. So it learns from the held-out examples.",
                "treat each row of x by itself, with statistics that learn has gathered.",
            )

    compare("beside other examples", leading(x), leading(trial.strangers))
    if not predicts_at_random(wrapper, x, support):
        in_pairs = torch.cat([predict(pair) for pair in x[-_ROWS_COMPARED:].split(2)])
        compare("in a smaller batch", predict(x)[-_ROWS_COMPARED:], in_pairs)


def check_learning(modes: list[Trial]) -> None:
    """It is enough that it learns with boundaries, or without."""
    problem = modes[0].problem
    count = 1 if modes[0].disjoint else _EASY_TASKS
    tasks = Clusters(problem, _EASY_TASKS * _EASY_EXAMPLES // count, drift=False, length=count).tasks(modes[0].protocol)
    x, y = tasks[1].test_x, tasks[1].test_y
    has_classes = problem.kind == "classification"
    goal = (1 + 1 / problem.outputs) / 2 if has_classes else float(y.var(0).mean()) / 2
    for trial in modes:
        loop = trial.start(tasks=tasks)
        for t in range(1, count + 1):
            loop.run_task(t, evaluated=False)
            score = problem.score(predicted(loop.wrapper, x), y)
            if score >= goal if has_classes else score <= goal:
                return
    reached = f"accuracy was {score:.0%}, short of {goal:.0%}"
    raise Doubt(
        f"after {_EASY_TASKS * _EASY_EXAMPLES:,} examples of a few distinct clusters, its "
        + (reached if has_classes else f"mean squared error was {score:.2g}, above {goal:.2g}"),
        "a missing optimizer.step() or zero_grad(), a wrong sign, or defaults that are meant for far longer runs.",
        "look at the update, and at the default step size. A baseline that is not meant to learn needs no fix.",
    )
