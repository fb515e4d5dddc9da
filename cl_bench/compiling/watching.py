"""What a step does in Python that no tensor operation shows, and the line where it does so."""

import contextlib
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from cl_bench.registry.ownership import is_plugin_code

_WORLD = {"time", "datetime", "posix", "nt", "io", "_io", "_socket", "_sqlite3", "_posixsubprocess"}
_WORLDLY_NAMES = {"print", "input", "start_new_thread", "start_joinable_thread"}
_READS = {"tolist", "numpy", "data_ptr", "untyped_storage", "_to_dlpack"}
_LIBRARIES = ("torch", "torchvision", "numpy", "cl_bench")


def place_of(frame: FrameType | None) -> str:
    """The innermost line of the learner's own code, or else of any code that is not torch's or the harness's."""
    frames = [each for each in _outwards(frame) if _package(each) not in (*_LIBRARIES, *sys.stdlib_module_names)]
    found = next((each for each in frames if is_plugin_code(each.f_globals)), next(iter(frames), None))
    return f", at {Path(found.f_code.co_filename).name}:{found.f_lineno}" if found else ""


def here() -> str:
    return place_of(inspect.currentframe())


def is_in_optimizer() -> bool:
    """Whether the nearest code that is neither torch's plumbing nor the harness's is a torch optimiser's."""
    for frame in _outwards(inspect.currentframe()):
        if str(frame.f_globals.get("__name__")).startswith("torch.optim."):
            return True
        if _package(frame) not in _LIBRARIES:
            break
    return False


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """A garbage collection runs others' finalisers and callbacks at any line, and they would pass for the step's."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def noticing(notice: Callable[[str], None]) -> Iterator[None]:
    """Tells of each call to the clock, a file or the like, and of each tensor that is handed to other code."""

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call":
            return
        owner, name = getattr(function, "__self__", None), function.__name__
        module = getattr(function, "__module__", None) or (owner if isinstance(owner, type) else type(owner)).__module__
        if isinstance(owner, torch.Tensor):
            if name in _READS and _package(frame) != "cl_bench" and (name != "data_ptr" or _package(frame) != "torch"):
                notice(f"it reads a tensor's values with {name}(){place_of(frame)}")
        elif isinstance(owner, torch.Generator):
            if _package(frame) != "cl_bench":
                notice(f"it calls a generator's {name}(){place_of(frame)}")
        elif (module in _WORLD or name in _WORLDLY_NAMES) and _is_the_learners(frame):
            notice(f"it calls {name}(){place_of(frame)}")

    previous = sys.getprofile()
    sys.setprofile(on_call)
    try:
        yield
    finally:
        sys.setprofile(previous if callable(previous) else None)


@contextlib.contextmanager
def line_by_line(has_changed: Callable[[], bool], found: list[str]) -> Iterator[None]:
    """Asks after each line of the learner's code, until the answer is yes. `found` then has that line."""
    last = ""

    def on_line(frame: FrameType, event: str, argument: Any) -> Any:
        nonlocal last
        if found or _package(frame) in (*_LIBRARIES, *sys.stdlib_module_names):
            return None
        if last and has_changed():
            found.append(last)
        last = place_of(frame.f_back if event == "return" else frame) or last
        return on_line

    previous = sys.gettrace()
    sys.settrace(on_line)
    try:
        yield
    finally:
        sys.settrace(previous)


def _is_the_learners(frame: FrameType) -> bool:
    """What torch does for itself, or an import does, happens once in a process and says nothing about the step."""
    frames = list(_outwards(frame))
    if any(_package(each) == "importlib" for each in frames):
        return False
    nearest = next((each for each in frames if _package(each) not in sys.stdlib_module_names), frame)
    return _package(nearest) not in ("torch", "cl_bench") or ".tensorboard" in nearest.f_globals["__name__"]


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """As far as the call that began the step."""
    while frame and frame.f_code.co_name != "_recorded_call":
        yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]
