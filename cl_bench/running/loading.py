"""A trained learner, for the user's own program."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from cl_bench.data.frozen import FrozenNetwork
from cl_bench.errors import InputError
from cl_bench.interfaces.metric import Support
from cl_bench.messages import Messages
from cl_bench.records.model import Component, Row
from cl_bench.registry.catalog import Kind
from cl_bench.registry.components import CodeChanged, defaults_of
from cl_bench.registry.networks import catalog_in_use
from cl_bench.running.building import Builder
from cl_bench.running.context import ruled_out
from cl_bench.running.job import Job
from cl_bench.running.wrapper import LearnerWrapper
from cl_bench.state import archive
from cl_bench.state.common import CannotSave, Snapshot
from cl_bench.state.walk import modules_and_generators
from cl_bench.state.whole import WholeState, modules_named_in


def load_learner(job: Job, parts: Mapping[str, Snapshot], t: int) -> Any:
    """It predicts as it did for the board at task `t`."""
    try:
        builder = Builder(dataclasses.replace(job, row=_at_present_versions(job.row)))
        with builder.environment():
            tasks = builder.tasks()
            learner = builder.learner(tasks.problem, will_learn=False)
            tasks.begin(t)
            builder.import_late_modules(modules_named_in(parts))
        WholeState(archive.LEARNER, learner, tasks.problem, None).load(parts)
    except (CannotSave, CodeChanged) as error:
        raise InputError(f"cannot load {job.row.label}: {error}") from error
    for module in modules_and_generators([learner])[0]:
        module.eval()
    unseen = None if tasks.protocol.task_labels else tasks.ruled_out(t)
    is_plain = not (tasks.target_scaling or tasks.frozen) and tasks.problem.precision == torch.float32
    if not is_plain or (unseen is not None and unseen.any()):
        return UnderProtocol(LearnerWrapper(learner, tasks.problem, scaling=tasks.target_scaling), unseen, tasks.frozen)
    return learner


def _at_present_versions(row: Row) -> Row:
    """A user can go back to an earlier version of their own plugin, but not of a built-in one."""

    def present(part: Component, kind: Kind) -> Component:
        part = part.replace(network=part.network and present(part.network, "network"))
        if not part.is_built_in:
            return part
        registration = catalog_in_use().find(kind, part.use, built_in=True)
        if (version := registration.version(defaults_of(registration) | part.settings)) != part.version:
            Messages().say(f"The {kind} {part.use!r} has been mended since {row.label} ran, so its scores may differ.")
        return part.replace(version=version)

    return row.replace(stream=present(row.stream, "stream"), learner=present(row.learner, "learner"))


class UnderProtocol:
    """A learner that predicts in the target's units, at the protocol's precision and among the classes it has seen.

    If it ran on frozen features, it takes the stream's own inputs.

    It stands in front of the learner, whose own calls to `predict` must stay as they were. All else is passed on.
    """

    def __init__(self, wrapper: LearnerWrapper, unseen: torch.Tensor | None, frozen: FrozenNetwork | None) -> None:
        vars(self).update(_wrapper=wrapper, _unseen=unseen, _frozen=frozen)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self._wrapper.learner.learn(self._read(x), self._wrapper.scaled(y))

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return self._predicted(x, None)

    def predict_with_support(self, x: torch.Tensor, support_x: torch.Tensor, support_y: torch.Tensor) -> torch.Tensor:
        return self._predicted(x, (self._read(support_x), support_y))

    def _predicted(self, x: torch.Tensor, support: Support | None) -> torch.Tensor:
        return ruled_out(self._wrapper.predict(self._read(x), support), self._unseen)

    def _read(self, x: torch.Tensor) -> torch.Tensor:
        return self._frozen(x) if self._frozen else x

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._wrapper.learner)

    def __reduce_ex__(self, protocol: Any) -> tuple[type, tuple]:
        return UnderProtocol, (self._wrapper, self._unseen, self._frozen)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._wrapper.learner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._wrapper.learner, name, value)
