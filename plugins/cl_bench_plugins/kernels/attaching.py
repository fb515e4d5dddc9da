"""Giving a learner its kernel. A kernel works on the learner's own attributes, and adds no state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, Literal

import torch

import cl_bench
from cl_bench_plugins.learners.common.buffer import Buffer
from cl_bench_plugins.learners.common.layers import is_plain_mlp

Engine = Literal["auto", "torch"]


@dataclass(frozen=True)
class Kernel:
    covers: Callable[[Any], bool]
    replaces: tuple[str, ...] = ()  # The learner's methods, besides `learn`, for which its module has a function.


def _has_an_mlp(learner: Any) -> bool:
    """And the usual loss."""
    return learner.optimizer_settings()["loss_over"] == "all" and is_plain_mlp(learner.net, learner.activation)


def _takes_plain_steps(learner: Any) -> bool:
    settings = learner.optimizer_settings()
    is_plain = not (settings["momentum"] or settings["weight_decay"] or settings["clip"])
    has_one_rate = settings["head_lr"] is None and not settings["is_scheduled"]
    return is_plain and has_one_rate and settings["optimizer"] != "adamw" and _has_an_mlp(learner)


def _replaces_as_usual(learner: Any) -> bool:
    """The kernel keeps a table of the decay's powers, and draws only as Kaiming."""
    is_usual = learner.decay <= 0.9999 and learner.replacement_init == "kaiming"
    return is_usual and hasattr(learner.layers[0], "init_gain") and _takes_plain_steps(learner)


def _adapts_a_relu_mlp(learner: Any) -> bool:
    return learner.activation == "relu" and _takes_plain_steps(learner)


def _draws_as_usual(learner: Any) -> bool:
    is_plain = not (learner.wait_for_full_buffer or getattr(learner, "query_by_class", False))
    return is_plain and learner.trained_encoder is None and type(learner.buffer) is Buffer


_KERNELS = {  # By module.
    "attention": Kernel(_draws_as_usual, ("infer", "last_layer_inputs")),
    "backprop": Kernel(_takes_plain_steps),
    "continual_backprop": Kernel(_replaces_as_usual),
    "knn": Kernel(lambda learner: True, ("nearest",)),
    "maml": Kernel(_adapts_a_relu_mlp),
    "query_only": Kernel(_draws_as_usual, ("infer", "pair_features")),
    "update_rule": Kernel(_has_an_mlp),
}


def attach_kernel(learner: Any, name: str, engine: Engine) -> None:
    """Called by a learner's constructor. It stays on torch unless the kernel computes just what its own code does.

    So a class that is not built in gets none: a kernel cannot tell what it has changed.
    """
    learner.kernel, learner.engine = None, "torch"
    kernel, problem = _KERNELS[name], learner.problem
    is_built_in = type(learner).__module__.startswith("cl_bench_plugins.learners.")
    is_plain = problem.precision == torch.float32 and not (problem.task_labels or problem.is_augmented)
    is_wanted = engine == "auto" and problem.device.type == "cpu" and not problem.tokenizer
    if is_wanted and is_built_in and is_plain and kernel.covers(learner):
        learner.kernel = import_module(f"cl_bench_plugins.kernels.{name}")
        learner.engine = learner.kernel.ENGINE
        learner.learn_block = partial(learn_block, learner, _parts_of(learner))
        for method in kernel.replaces:
            setattr(learner, method, partial(getattr(learner.kernel, method), learner))


def _parts_of(learner: Any) -> list[Any]:
    if not isinstance(learner, cl_bench.GradientLearner):
        return []
    return [*learner.net.modules(), *((*p.shape, p.requires_grad) for p in learner.net.parameters())]


def learn_block(learner: Any, parts: Any, x: torch.Tensor, y: torch.Tensor, batch_size: int, predict: bool) -> Any:
    if _parts_of(learner) != parts:
        raise cl_bench.InputError("its network has changed, which a kernel cannot follow. Give it engine: torch")
    return learner.kernel.learn_block(learner, x, y, batch_size, predict)
