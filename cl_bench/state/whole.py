"""The whole state of a learner or a metric, and telling whether one that has loaded it is as the saved one was."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cl_bench.errors import Peeked, one_line
from cl_bench.interfaces.problem import Problem
from cl_bench.state.capture import Capture, may_leave_out
from cl_bench.state.common import CannotSave, Disturbed, Snapshot
from cl_bench.state.objects import attributes_of, saves_itself
from cl_bench.state.outside import SharedState, fingerprint
from cl_bench.state.restore import restore

Parts = dict[str, Snapshot]
_ATTRIBUTES, _OUTSIDE = "-attributes", "-outside"


@contextlib.contextmanager
def faults_as_cannot_save() -> Iterator[None]:
    try:
        yield
    except (CannotSave, Disturbed, Peeked):
        raise
    except Exception as error:
        raise CannotSave(f"saving and loading it raised {one_line(error)}") from error


class WholeState:
    """Up to three parts: what the owner saves, what its own `state_dict` leaves out, and notes on all else.

    Make this as soon as the owner is constructed. Built-in code has no `shared`, and is trusted to hide nothing.
    """

    def __init__(self, name: str, owner: Any, problem: Problem, shared: SharedState | None) -> None:
        self.name, self.owner, self._problem, self._shared = name, owner, problem, shared
        self._constants: dict[str, Any] = {}
        self._constructed: dict[str, set[str]] = {}  # By path, the names of each object's attributes.
        with contextlib.suppress(CannotSave), faults_as_cannot_save():  # `save` meets the same fault.
            for path, held in Capture(owner, {}).objects().items():
                self._constructed[path] = set(found := attributes_of(held))
                if saves_itself(held):
                    self._constants |= {f"{path}.{k}": value for k, value in found.items() if type(value) in (int, str)}

    def save(self) -> tuple[Parts, Capture]:
        """The parts share the owner's memory."""
        found = inmost = Capture(self.owner)
        parts = {self.name: found.snapshot}
        if self._shared and any(map(may_leave_out, found.saving_themselves.values())):
            inmost = Capture(self.owner, self._constants)
            parts[self.name + _ATTRIBUTES] = inmost.snapshot
        if problems := found.problems + inmost.problems:
            raise CannotSave.listing(problems)
        notes: dict[str, Any] = {"deleted": dict(self._deleted_in(inmost))}
        if self._shared:
            notes["fingerprints"] = self._shared.changes(inmost.paths) | _held(inmost)
            notes["modules"] = [{"module": name} for name in sorted(self._shared.modules())]  # As a tree names them.
        if self._shared or notes["deleted"]:
            parts[self.name + _OUTSIDE] = Snapshot(json.dumps({"blocks": [], **notes}).encode(), [])
        return parts, found

    def load(self, parts: Mapping[str, Snapshot]) -> None:
        for name in (self.name, self.name + _ATTRIBUTES):
            if name in parts:
                restore(self.owner, parts[name], self._problem.device, self._problem)
        # Restoring keeps the attributes that a snapshot lacks, since a later version of a class may have added them.
        if deleted := self._noted(parts).get("deleted"):
            objects = Capture(self.owner, {}).objects()
            for path, names in deleted.items():
                for name in names:
                    getattr(objects.get(path), "__dict__", {}).pop(name, None)

    def require_nothing_lost(self, parts: Mapping[str, Snapshot]) -> None:
        """After `load`. What was not saved must be here as it was there."""
        if self._shared and (there := self._noted(parts).get("fingerprints")) is not None:
            found = Capture(self.owner, self._constants if self.name + _ATTRIBUTES in parts else None)
            changes = self._shared.changes(found.paths)
            here = changes | _held(found)
            if lost := [place for place in there | changes if there.get(place) != here.get(place)]:
                raise CannotSave(f"it keeps state where it cannot be saved: {', '.join(lost)}")

    def _deleted_in(self, found: Capture) -> Iterator[tuple[str, list[str]]]:
        for path, held in found.objects().items():
            if self._constructed.get(path) and (names := self._constructed[path].difference(attributes_of(held))):
                yield path, sorted(names)

    def _noted(self, parts: Mapping[str, Snapshot]) -> dict[str, Any]:
        return json.loads(parts[name].tree) if (name := self.name + _OUTSIDE) in parts else {}


def modules_named_in(parts: Mapping[str, Snapshot]) -> set[str]:
    return {name.decode() for part in parts.values() for name in re.findall(rb'"module": ?"([\w.]+)"', part.tree)}


def _held(found: Capture) -> dict[str, str]:
    return {f"what {path} holds": fingerprint(value, found.paths) for path, value in found.left.items()}
