"""Saving a run as it goes, restoring it, and telling whether what was restored can be trusted."""

import contextlib
import gc
import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from cl_bench.errors import Peeked
from cl_bench.files import digest_of
from cl_bench.running.building import Builder
from cl_bench.running.environment import describe_environment
from cl_bench.running.loop import Loop
from cl_bench.running.torch_settings import TorchSettings
from cl_bench.state import archive
from cl_bench.state.capture import Capture, capture
from cl_bench.state.common import CannotSave, Disturbed, Snapshot, storage_bytes
from cl_bench.state.examples import ROWS_SAMPLED, StoredInputs, stored_sizes
from cl_bench.state.randomness import GlobalRandomness
from cl_bench.state.restore import restore
from cl_bench.state.walk import modules_and_generators
from cl_bench.state.whole import Parts, WholeState, faults_as_cannot_save, modules_named_in
from cl_bench.toolkit.networks import blank

_SETTINGS, _PREDICTIONS, _EXAMPLES_PREDICTED = "torch-settings", "predictions", 4
_ROUNDING = 1e-2  # Of the largest prediction, on other hardware or with other packages.
_LARGE_STATE = 40_000_000  # Bytes.


class Saving:
    """Make this as soon as the loop is built."""

    def __init__(self, builder: Builder, loop: Loop) -> None:
        self._builder, self._loop, row, problem = builder, loop, builder.job.row, loop.tasks.problem
        shared = {part.identity: builder.shared_by(part) for part in (row.learner, *row.metrics.values())}
        self._learner = WholeState(archive.LEARNER, loop.wrapper.learner, problem, shared[row.learner.identity])
        self._metrics = {
            key: WholeState(archive.metric_part(key), recorder.metric, problem, shared[key])
            for key, recorder in loop.recorders.items()
        }
        self._shared = list(filter(None, shared.values()))
        self.is_built_in = not self._shared
        self.sizes: dict[str, Any] = {}  # Of the learner when it was last saved, as a record's fields.
        self.has_room = True  # For a second instance. Without it, a state is first tried after a stop.
        self._frozen = _frozen_weights(loop.wrapper.learner)
        self._dropped: Parts = {}  # Of metrics that the suite has dropped for now.
        self._held_back: Parts = {}

    def hold_back_metrics(self) -> None:
        """Before a task that a longer run would not evaluate: the metrics will be saved as they are now."""
        due = [key for key, recorder in self._loop.recorders.items() if not recorder.runs_in_every_task]
        self._held_back = self._save_metrics(due)

    def save(self, predicts: bool, rehearses: bool) -> Parts:
        """Raises CannotSave. If it `rehearses`, the state is also restored into a second instance."""
        loop = self._loop
        with faults_as_cannot_save():
            own, found = self._learner.save()
            self.sizes = self._sizes(found)
            if predicts and self._builder.shared_by(self._builder.job.row.learner):
                own = self._with_predictions(own)
            parts = self._dropped | own | self._save_metrics(list(self._metrics))
            parts[archive.RANDOMNESS] = capture(GlobalRandomness(self._builder.device))
            parts |= {} if self.is_built_in else {_SETTINGS: capture(TorchSettings(self._builder.device))}
            parts |= {archive.UNFINISHED_TASK: capture(loop)} if loop.position.batch else {}
            parts |= {archive.COMPILING: capture(loop.wrapper.compiled)} if loop.wrapper.compiled else {}
        if (rehearses or loop.wrapper.compiled) and self.has_room:
            try:
                with faults_as_cannot_save():
                    self._rehearse(parts, found)
            except CannotSave as error:
                if not isinstance(error.__cause__, MemoryError | torch.OutOfMemoryError):
                    raise
                self.has_room = False
            if found.snapshot.size > _LARGE_STATE:
                gc.collect()
        prefix = archive.BEFORE_TASK if loop.position.batch else ""
        return parts | {prefix + name: part for name, part in self._held_back.items()}

    def restore(self, parts: Mapping[str, Snapshot], t: int) -> None:
        """To where it was in or after task `t`. Raises CannotSave if that fails, or cannot be trusted."""
        loop, device, owners = self._loop, self._builder.device, [self._learner, *self._metrics.values()]
        loop.enter(t)
        with faults_as_cannot_save():
            self._builder.import_late_modules(modules_named_in(parts))
            for owner in owners:
                owner.load(parts)
            others: dict[str, Any] = {archive.COMPILING: loop.wrapper.compiled, archive.UNFINISHED_TASK: loop}
            others |= {_SETTINGS: TorchSettings(device), archive.RANDOMNESS: GlobalRandomness(device)}
            for name, holder in others.items():
                if holder and name in parts:
                    restore(holder, parts[name], device)
            for owner in owners:
                owner.require_nothing_lost(parts)
            if _PREDICTIONS in parts:
                here = self._with_predictions(self._learner.save()[0])[_PREDICTIONS]
                if not _predict_alike(parts[_PREDICTIONS], here):
                    raise CannotSave("a learner that has loaded its saved state predicts otherwise")
        listed = tuple(owner.name for owner in owners)
        metrics = {name: part for name, part in parts.items() if name.startswith(archive.metric_part(""))}
        self._dropped = {name: part for name, part in metrics.items() if not name.startswith(listed)}
        early = (name for name in parts if name.startswith(archive.BEFORE_TASK))
        self._held_back = {name.removeprefix(archive.BEFORE_TASK): parts[name] for name in early}

    def _save_metrics(self, identities: list[str]) -> Parts:
        parts: Parts = {}
        for key in identities:
            try:
                with faults_as_cannot_save():
                    parts |= {name: part.copy() for name, part in self._metrics[key].save()[0].items()}
            except CannotSave as error:
                raise CannotSave(f"in metric {self._loop.recorders[key].log.name!r}, {error}") from error
        return parts

    def _rehearse(self, parts: Parts, found: Capture) -> None:
        builder, loop = self._builder, self._loop
        with builder.another(apart=any(each.changes(found.paths) for each in self._shared)) as other:
            second = other.loop_over(loop.tasks, other.recorders(loop.tasks.problem))
            Saving(other, second).restore(parts, loop.position.t)
            if Capture(second.wrapper.learner).snapshot != parts[archive.LEARNER]:
                raise CannotSave("its state is not the same after saving and loading")
            if loop.wrapper.compiled and (lost := loop.wrapper.compiled.lost_in(second.wrapper.learner)):
                raise CannotSave(f"saving leaves out {lost}, on which its compiled step depends")

    def _with_predictions(self, own: Parts) -> Parts:
        """Saves come by the clock, so the learner must be left exactly as it was, even if predicting changes it."""
        own, wrapper = {name: part.copy() for name, part in own.items()}, self._loop.wrapper
        task = self._loop.tasks[self._loop.position.t]
        x = (task.test_x if len(task.test_x) else task.train_x)[:_EXAMPLES_PREDICTED]
        try:
            with wrapper.observed():
                predicted = wrapper.predict(x).tolist()
        except Peeked:
            raise
        except Exception:  # It is the run's to meet, if the run ever asks the same.
            predicted = []
        if not self._is_as(own):
            with contextlib.suppress(Exception):
                self._learner.load(own)
            if not self._is_as(own):
                raise Disturbed("predicting changes something that cannot be put back")
        noted = {"blocks": [], "values": predicted, "on": digest_of(describe_environment(self._builder.device))}
        return own | {_PREDICTIONS: Snapshot(json.dumps(noted).encode(), [])}

    def _is_as(self, own: Parts) -> bool:
        try:
            return self._learner.save()[0] == own
        except CannotSave:
            return False

    def _sizes(self, found: Capture) -> dict[str, Any]:
        snapshot, lengths = found.snapshot, {length for _, length in self._frozen}
        blocks = Counter((snapshot.digest(i), len(b)) for i, b in enumerate(snapshot.blocks) if len(b) in lengths)
        frozen = sum(length * count for (_, length), count in (blocks & self._frozen).items())
        return stored_sizes(found, self._inputs()) | {"frozen_bytes": frozen}

    def _inputs(self) -> StoredInputs:
        tasks, augmentation = self._loop.tasks, self._loop.wrapper.augmentation
        latest = (tasks[t].train_x[:ROWS_SAMPLED] for t in range(self._loop.position.t, 0, -1))
        x = next(filter(len, latest), blank(tasks.problem))
        augmented = augmentation.of_plain(x, augmentation.draws((), len(x))) if augmentation else x
        return StoredInputs(tasks.problem, x, augmented, getattr(tasks.stream, "came_as_bytes", False))


def _frozen_weights(learner: Any) -> Counter[tuple[str, int]]:
    """The digest and the length of each block of memory that holds some."""
    weights = {weight for module in modules_and_generators([learner])[0] for weight in module.parameters()}
    plain = (weight for weight in weights if type(weight) is torch.nn.Parameter and not weight.is_meta)
    blocks = (storage_bytes(weight) for weight in plain if not weight.requires_grad and not weight.is_sparse)
    return Counter((digest_of(block.cpu().numpy().data), len(block)) for block in blocks)


def _predict_alike(first: Snapshot, second: Snapshot) -> bool:
    there, here = json.loads(first.tree), json.loads(second.tree)
    ours, theirs = torch.tensor(here["values"]), torch.tensor(there["values"])
    if here["on"] == there["on"] or ours.shape != theirs.shape or not ours.numel():
        return here["values"] == there["values"]
    return torch.allclose(ours, theirs, atol=_ROUNDING * float(theirs.nan_to_num(0, 0, 0).abs().max()))
