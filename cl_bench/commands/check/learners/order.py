"""Which checks a learner gets, on which problems."""

import dataclasses
from collections.abc import Iterable

from torch.nn import Module

from cl_bench.commands.check import saving
from cl_bench.commands.check.candidate import (
    RUNS,
    SHAPES,
    USES_TASKS,
    Advice,
    Candidate,
    Doubt,
    Mistake,
    located,
    reason,
    unless_refused,
)
from cl_bench.commands.check.clusters import EXAMPLES, LARGER_PROBLEMS, PROBLEMS
from cl_bench.commands.check.learners import behaviour, blocks, compiling, members, tasks
from cl_bench.commands.check.trial import TASKS, Trial
from cl_bench.errors import BrokenContract, InputError, NotApplicable
from cl_bench.interfaces.problem import Problem
from cl_bench.records.model import Protocol
from cl_bench.registry.boundaries import BOUNDARY_METHODS, learns_only_tasks
from cl_bench.registry.ownership import is_plugin_class
from cl_bench.running.peeking import Watch
from cl_bench.toolkit.gradient_learner import GradientLearner

ADVICE = Advice(
    crash=(
        "a bug at that line, or a size or kind of problem that the code does not expect.",
        "take sizes from `problem`, and raise cl_bench.NotApplicable(reason) in the constructor for a problem that it "
        "cannot take. --debug shows the traceback.",
    ),
    contract=(
        "class numbers in place of scores, a squeezed dimension, a fixed size, or a NumPy array.",
        "return a float tensor of shape (len(x), problem.outputs) from each method that predicts, and plain numbers "
        "from report().",
    ),
    not_finite=(
        "0 / 0 or log(0) for a class or a buffer that is still empty, or a step so large that it diverges.",
        "handle the empty case, or lower the default step. The only infinity allowed is -inf as a class score.",
    ),
)

_FEW_EXAMPLES = 23
_MOST_MODULES = 50  # A deeper network takes long over any batch, so its tasks have few examples.


def check_learner(candidate: Candidate) -> None:
    examined = set()
    for trial in accepted_trials(candidate):
        net = getattr(trial.wrapper().learner, "net", None)
        if isinstance(net, Module) and len(list(net.modules())) > _MOST_MODULES:
            trial = dataclasses.replace(trial, examples=_FEW_EXAMPLES)
        modes = _with_and_without_boundaries(trial)
        takes_tasks = _defines(trial, "on_task_start", "learn_task")
        if takes_tasks and tasks.takes_only_new_classes(modes[-1]):
            candidate.report.declined.append("classes that come again, on which it fails. It is checked without them.")
            if trial.problem.outputs < len(TASKS):
                continue
            modes = [dataclasses.replace(mode, disjoint=True) for mode in modes]
        if not all(candidate.passes(SHAPES, members.check_predictions, mode, where=mode) for mode in modes):
            continue
        trial = modes[0]
        candidate.passes("batches of one", members.check_single_examples, trial, where=trial)
        if trial.problem.kind not in examined:  # The rest would find nothing new on a second shape.
            examined.add(trial.problem.kind)
            for check in (tasks.check_drawing, tasks.check_growing) if takes_tasks else ():
                candidate.passes(USES_TASKS, check, modes[-1], where=modes[-1])
            has_sound_members = candidate.passes("optional members", members.check_optional, trial, where=trial)
            if has_sound_members and all(behaves_soundly(candidate, mode) for mode in modes):
                candidate.passes("an easy problem", behaviour.check_learning, modes, where=trial)
                candidate.passes("stored examples", saving.check_views, trial, where=trial)
                if len(examined) == 1:
                    candidate.passes("the standard protocols", _check_under_protocol, modes[-1])
                    if is_plugin_class(type(trial.wrapper().learner)):
                        candidate.passes(RUNS, compiling.note_compiling, trial, candidate.report, where=trial)


def accepted_trials(candidate: Candidate, examples: int = EXAMPLES) -> list[Trial]:
    """One for each problem that it takes. Those that it declines are noted in its report."""
    if candidate.on_import:
        Watch(own_files=candidate.files).judge(candidate.on_import, on_import=True)
    refusals: dict[Trial, Exception] = {}

    def construct(trial: Trial) -> None:
        try:
            trial.wrapper()
        except (NotApplicable, ValueError, FileNotFoundError) as error:
            refusals[trial] = error

    def accepted(problems: Iterable[Problem], task_labels: bool = False) -> list[Trial]:
        files, protocol = tuple(candidate.files), Protocol(task_labels=task_labels)
        boundaries = learns_only_tasks(candidate.build.func)  # type: ignore[arg-type]
        tried = [Trial(candidate.build, problem, boundaries, files, examples, protocol) for problem in problems]
        built = [trial for trial in tried if candidate.passes(RUNS, construct, trial, where=trial)]
        return [trial for trial in built if trial not in refusals]

    trials = accepted(PROBLEMS)
    if len(refusals) == len(PROBLEMS) and hasattr(candidate.build.func, "set_task"):
        refusals.clear()
        trials = accepted(PROBLEMS, task_labels=True)
    if len(refusals) == len(PROBLEMS):
        trials = accepted(LARGER_PROBLEMS)
    if len(refusals) == len(PROBLEMS) + len(LARGER_PROBLEMS):
        with unless_refused():
            raise next(iter(refusals.values()))
    kinds = {trial.problem.kind for trial in trials}
    for trial, error in refusals.items():
        what = trial if trial.problem.kind in kinds else trial.problem.kind
        candidate.report.declined.append(f"{what}: {reason(error)}.")
    return trials


def _check_under_protocol(trial: Trial) -> None:
    """Only ever a warning, since a learner may be meant for one pass over plain examples."""
    augment = [{"use": "RandomHorizontalFlip"}] * (len(trial.problem.input_shape) == 3)
    protocol = Protocol(epochs=2, task_labels=True, augment=augment)
    trial = dataclasses.replace(trial, protocol=protocol, examples=_FEW_EXAMPLES)
    try:
        behaviour.check_resuming(trial)
        behaviour.check_looking_back(trial)
    except (NotApplicable, InputError, Doubt):
        return
    except Mistake as mistake:
        raise Doubt(f"on {trial}, {mistake.seen}", mistake.cause, mistake.fix) from mistake
    except Exception as error:
        seen = reason(error) if isinstance(error, BrokenContract) else f"it raised {located(error)}"
        cause = "it does not expect several passes, task labels or augmentation."
        raise Doubt(f"on {trial}, {seen}", cause, "mend that, or keep it to benchmarks without them.") from error


def _with_and_without_boundaries(trial: Trial) -> list[Trial]:
    learner, told = trial.wrapper().learner, dataclasses.replace(trial, boundaries=True)
    relies_on_tasks = is_plugin_class(type(learner)) and _defines(trial, "on_task_start")
    if trial.boundaries or relies_on_tasks or getattr(learner, "needs_boundaries", False) is True:
        return [told]
    return [trial, told] if _defines(trial, *BOUNDARY_METHODS) else [trial]


def _defines(trial: Trial, *names: str) -> bool:
    """Whether it has any of these methods, other than GradientLearner's."""
    learner = trial.wrapper().learner
    return any(
        hasattr(learner, name) and getattr(type(learner), name, True) is not getattr(GradientLearner, name, None)
        for name in names
    )


def behaves_soundly(candidate: Candidate, trial: Trial) -> bool:
    """A check that compares two runs means nothing once an earlier one has shown that runs differ anyway."""
    if not candidate.passes("same seed, same result", behaviour.check_repeating, trial, where=trial):
        return False
    resumes = candidate.passes("saving and loading", behaviour.check_resuming, trial, where=trial)
    if not candidate.passes("predicting changes nothing", behaviour.check_looking, trial, where=trial):
        return False
    is_alone = candidate.passes("independent of the batch", behaviour.check_company, trial, where=trial)
    agrees = candidate.passes("learn_block agrees with learn", blocks.check_blocks, trial, where=trial)
    return resumes and is_alone and agrees
