"""What LUCIR and PODNet share: a cosine head, whose old rows are frozen and whose new rows start from features."""

from abc import abstractmethod
from typing import Any, Literal

import torch
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.exemplars import MAIN, ExemplarLearner
from cl_bench_plugins.learners.common.layers import head_name, in_eval_mode, inputs_noted, trying
from cl_bench_plugins.learners.common.nearest_mean import Means, means_of, nearness
from cl_bench_plugins.learners.common.parameters import Rate
from cl_bench_plugins.learners.common.stages import replace


class CosineLearner(ExemplarLearner):
    """A subclass's constructor calls `use_head`.

    Args:
        classifier: What predicts: the `head`, which papers call CNN, or the `nearest-mean` of the stored examples'
            features, which they call NME.
    """

    has_teacher = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        classifier: Literal["head", "nearest-mean"] = "head",
        weight_decay: Rate = 5e-4,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, weight_decay=weight_decay, **training)
        self.classifier, self.head_name = classifier, head_name(self.net, problem)
        if not self.head_name:
            raise cl_bench.NotApplicable("it needs a network that holds its head, and this one is an nn.Linear itself")
        self.means: Means = {}

    def head_of(self, net: nn.Module) -> Any:
        return net.get_submodule(self.head_name)

    def use_head(self, head: cl_bench.CosineHead) -> None:
        """In place of the network's own. The ReLU in front of it goes, so that features can point any way."""
        calls: list[nn.Module] = []
        relus = [module for module in self.net.modules() if isinstance(module, nn.ReLU)]
        hooks = [relu.register_forward_pre_hook(lambda module, _: calls.append(module)) for relu in relus]
        with trying(self.net, self.problem) as x, torch.no_grad():
            features = self.through(self.net, x)[0]
        for hook in hooks:
            hook.remove()
        if calls and calls.count(calls[-1]) == 1 and features.min() >= 0:
            replace(self.net, calls[-1], nn.Identity())
        replace(self.net, self.head_of(self.net), head.to(self.problem.device))
        self.reset_optimizer()

    def through(self, net: nn.Module, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The features and the outputs."""
        with inputs_noted([head := self.head_of(net)]) as inputs:
            outputs = net(x)
        return inputs[head], outputs

    def embed(self, x: torch.Tensor) -> torch.Tensor:
        return self.through(self.net, x)[0]

    def rows_of(self, net: nn.Module) -> torch.Tensor:
        """A view of the head's weights, as (classes, rows of a class, features)."""
        return self.head_of(net).weight.detach().unflatten(0, (self.problem.outputs, -1))

    @abstractmethod
    def first_rows(self, features: torch.Tensor) -> torch.Tensor:
        """A new class's rows, from its features of length 1. They are then multiplied by the old rows' mean length."""

    @torch.no_grad()
    def prepare(self, task: cl_bench.TrainingTask) -> None:
        if not 0 < len(self.earlier) < len(self.seen):
            return
        with in_eval_mode(self.net):
            embedded = [(self.unit_features(x), y) for x, y in task.plain_batches()]
        features, labels = map(torch.cat, zip(*embedded, strict=True))
        rows = self.rows_of(self.net)
        length = rows[self.earlier].norm(dim=2).mean()
        for label in self.seen[len(self.earlier) :].tolist():
            if len(own := features[labels == label]):
                rows[label] = length * self.first_rows(own)

    def descend(self, loss: torch.Tensor) -> None:
        super().descend(loss)
        if self.teacher is not None and self.stage == MAIN:  # Decay and momentum would move rows with no gradient too.
            self.rows_of(self.net)[self.old] = self.rows_of(self.teacher)[self.old]

    def on_task_end(self) -> None:
        if self.classifier == "nearest-mean":
            with in_eval_mode(self.net):
                self.means = means_of(self.store, self.unit_features)

    def predict(self, x: torch.Tensor) -> torch.Tensor:
        return nearness(self.unit_features(x), self.means, self.problem.outputs) if self.means else super().predict(x)

    def final_layer(self, x: torch.Tensor, support: Any) -> Any:
        if self.classifier == "nearest-mean":
            raise cl_bench.NotApplicable("no final layer")
        return super().final_layer(x, support)


def turning(features: torch.Tensor, taught: torch.Tensor) -> torch.Tensor:
    """The mean of 1 - cosine, between each example's features and the teacher's."""
    return 1 - functional.cosine_similarity(features.float(), taught.float()).mean()
