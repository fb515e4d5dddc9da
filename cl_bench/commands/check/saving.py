"""Saving, loading and what is stored, for the checks of learners and of metrics."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from cl_bench.board.numbers import size
from cl_bench.commands.check.candidate import Doubt, Mistake
from cl_bench.commands.check.clusters import CPU
from cl_bench.commands.check.trial import Trial
from cl_bench.interfaces.problem import Problem
from cl_bench.registry.ownership import is_ours
from cl_bench.state.capture import Capture, capture
from cl_bench.state.common import CannotSave, Snapshot, block_key, memory_of
from cl_bench.state.outside import SharedState
from cl_bench.state.randomness import preserved
from cl_bench.state.whole import WholeState

_WASTED_SHARE = 0.25  # Of all that a learner stores.


def resumed(owner: Any, construct: Callable[[], Any], problem: Problem) -> Any:
    """A new instance that has loaded the owner's state."""
    shared = None if is_ours(type(owner)) else SharedState()
    with preserved(CPU), _warned_of():
        blank = WholeState("", second := construct(), problem, shared)
        trained = copy.copy(blank)  # As in a run, it knows what the constructor had made.
        trained.owner = owner
        blank.load(trained.save()[0])
    return second


def require_same_state(owner: Any, second: Any) -> None:
    """The harness asks this too before it trusts a saved state."""
    with _warned_of():
        if capture(second) != capture(owner):
            raise CannotSave("its state is not the same after saving and loading")


def lost_in_saving(seen: str) -> Mistake:
    cause = "some state lies where it is not saved: in a closure, an iterator, a class attribute or a module's global."
    return Mistake(seen, cause, "keep all that changes in plain attributes of self.")


def states(owner: Any) -> dict[str, Snapshot]:
    """Each attribute that can be saved, by name."""
    found = {}
    for name, value in vars(owner).items():
        with contextlib.suppress(CannotSave):
            found[name] = capture(SimpleNamespace(value=value))
    return found


def changed(before: dict[str, Snapshot], owner: Any) -> list[str]:
    return [name for name, state in states(owner).items() if before.get(name) != state]


def check_views(trial: Trial) -> None:
    loop = trial.start()
    trial.finish(loop)
    with _warned_of():
        state = Capture(loop.wrapper.learner)
    views: dict[tuple[str, int, int], dict[str, torch.Tensor | np.ndarray]] = defaultdict(dict)
    for path, values in state.views.items():
        if memory := memory_of(values):
            views[block_key(memory[0])][path] = values
    unused = {key: key[2] - sum(values.nbytes for values in found.values()) for key, found in views.items()}
    wasted = sum(count for count in unused.values() if count > 0)
    stored = sum(map(len, state.snapshot.blocks))
    if wasted > _WASTED_SHARE * stored:
        worst = max(unused, key=unused.__getitem__)
        raise Doubt(
            f"{next(iter(views[worst]))} is a view that holds its whole batch or tensor. Such views keep "
            f"{size(wasted)} that they do not show, of the {size(stored)} that it stores",
            "indexing or slicing, as in x[0], gives a view, which keeps all the memory that it was cut from.",
            "keep a copy, as in x[0].clone().",
        )


@contextlib.contextmanager
def _warned_of() -> Iterator[None]:
    try:
        yield
    except CannotSave as error:
        raise Doubt(
            f"{error}. Its results are right, but a run that is stopped starts again",
            "it holds something other than torch's objects, arrays, generators, containers and plain objects.",
            "hold only those, or write state_dict() and load_state_dict(state).",
        ) from error
