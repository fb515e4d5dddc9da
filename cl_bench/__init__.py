"""cl-bench: a benchmark suite for continual learning.

The names in ``__all__`` are the whole public API. Each is imported on first use, so that commands which only list
plugins or read records never pay for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cl_bench.errors import InputError as InputError
from cl_bench.errors import NotApplicable as NotApplicable
from cl_bench.hooks import hookimpl as hookimpl

if TYPE_CHECKING:
    from cl_bench.api import load as load
    from cl_bench.api import make_learner as make_learner
    from cl_bench.api import make_network as make_network
    from cl_bench.api import make_stream as make_stream
    from cl_bench.api import network_identity as network_identity
    from cl_bench.api import read as read
    from cl_bench.api import run as run
    from cl_bench.board.results import Results as Results
    from cl_bench.commands.check.api import check as check
    from cl_bench.data.augmentation import make_transforms as make_transforms
    from cl_bench.interfaces.data import data_dir as data_dir
    from cl_bench.interfaces.learner import Learner as Learner
    from cl_bench.interfaces.metric import Context as Context
    from cl_bench.interfaces.metric import Metric as Metric
    from cl_bench.interfaces.problem import Problem as Problem
    from cl_bench.interfaces.stream import Stream as Stream
    from cl_bench.interfaces.stream import Task as Task
    from cl_bench.interfaces.tracker import TrackedRun as TrackedRun
    from cl_bench.interfaces.tracker import Tracker as Tracker
    from cl_bench.interfaces.training import TrainingTask as TrainingTask
    from cl_bench.interfaces.training import log as log
    from cl_bench.registry.networks import NetworkSetting as NetworkSetting
    from cl_bench.state.randomness import own_randomness as own_randomness
    from cl_bench.toolkit.dense import quick_dense_layers as quick_dense_layers
    from cl_bench.toolkit.gradient_learner import GradientLearner as GradientLearner
    from cl_bench.toolkit.herding import HerdedStore as HerdedStore
    from cl_bench.toolkit.layers import Adapter as Adapter
    from cl_bench.toolkit.layers import CosineHead as CosineHead
    from cl_bench.toolkit.lora import Lora as Lora
    from cl_bench.toolkit.mlp import initial_bound as initial_bound
    from cl_bench.toolkit.mlp import network as network
    from cl_bench.toolkit.reservoir import Reservoir as Reservoir
    from cl_bench.toolkit.vit import require_vit as require_vit
    from cl_bench.toolkit.vit import vit_features as vit_features

_EXPORTS = {
    "api": ["load", "make_learner", "make_network", "make_stream", "network_identity", "read", "run"],
    "board.results": ["Results"],
    "commands.check.api": ["check"],
    "data.augmentation": ["make_transforms"],
    "interfaces.data": ["data_dir"],
    "interfaces.learner": ["Learner"],
    "interfaces.metric": ["Context", "Metric"],
    "interfaces.problem": ["Problem"],
    "interfaces.stream": ["Stream", "Task"],
    "interfaces.tracker": ["TrackedRun", "Tracker"],
    "interfaces.training": ["TrainingTask", "log"],
    "registry.networks": ["NetworkSetting"],
    "state.randomness": ["own_randomness"],
    "toolkit.dense": ["quick_dense_layers"],
    "toolkit.gradient_learner": ["GradientLearner"],
    "toolkit.herding": ["HerdedStore"],
    "toolkit.layers": ["Adapter", "CosineHead"],
    "toolkit.lora": ["Lora"],
    "toolkit.mlp": ["initial_bound", "network"],
    "toolkit.reservoir": ["Reservoir"],
    "toolkit.vit": ["require_vit", "vit_features"],
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"cl_bench.{module}"), name))
    raise AttributeError(f"module 'cl_bench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["InputError", "NotApplicable", "hookimpl", *(name for names in _EXPORTS.values() for name in names)]


if not TYPE_CHECKING:  # A type checker cannot work this list out, and goes by the `as` of each import instead.
    __all__ = __dir__()
