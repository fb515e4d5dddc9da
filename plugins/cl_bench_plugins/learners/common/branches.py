"""A network that gains a copy of its backbone, or of its last stage, with each task."""

import copy
from typing import Self

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.layers import head_name, trying
from cl_bench_plugins.learners.common.stages import replace, stages_of


class Branches(nn.ModuleList):
    """Copies of a module, of which only the latest trains. Each is given the same input.

    Their outputs are joined as if they were more examples, so that the pooling that follows treats each alike.
    """

    def grow(self) -> None:
        self.append(copy.deepcopy(self[-1]))
        self[-2].requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        super().train(False)  # The earlier ones keep their batch statistics.
        self.training = self[-1].train(mode).training
        return self

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([branch(x) for branch in self])


class BranchedNetwork(nn.Module):
    """A `head` over the features of all the `branches`, joined. It takes `net` apart, and starts as equal to it.

    A branch is all that comes before the head. If it `shares_trunk`, a branch is the last stage alone.

    Attributes:
        auxiliary: While a task is learned, a second head, which reads the latest branch alone.
    """

    def __init__(self, net: nn.Module, problem: cl_bench.Problem, shares_trunk: bool = False) -> None:
        super().__init__()
        self.clbench_name = getattr(net, "clbench_name", "own")  # What the leaderboard calls it.
        with trying(net, problem) as x, torch.no_grad():
            expected = net(x)
        head = net.get_submodule(head_name(net, problem))
        assert isinstance(head, nn.Linear)
        self.body = _with_last_stage_branched(net) if shares_trunk else Branches([net])
        replace(net, head, nn.Identity())
        self.head, self.width = head, head.in_features
        self.auxiliary: nn.Linear | None = None
        self.is_trunk_frozen = False
        if not any(parameter.requires_grad for parameter in self.branches.parameters()):
            raise cl_bench.NotApplicable("it needs layers to train before the head, and this network has none")
        if not self._can_grow(problem, expected):
            parts = "stages follow one another, and whose " * shares_trunk
            raise cl_bench.NotApplicable(f"it needs a network whose {parts}output is that of one nn.Linear")

    @property
    def branches(self) -> Branches:
        return next(module for module in self.body.modules() if isinstance(module, Branches))

    def features(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat(self.body(x).chunk(len(self.branches)), dim=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.features(x))

    def expand(self, earlier: torch.Tensor, auxiliary_outputs: int) -> None:
        """Adds a branch, copied from the latest, and makes both heads anew."""
        self.branches.grow()
        self.renew_head(earlier)
        self.auxiliary = self._dense(self.width, auxiliary_outputs)

    @torch.no_grad()
    def renew_head(self, earlier: torch.Tensor) -> None:
        """The `earlier` classes keep their weights on the features that they had. All else is drawn afresh."""
        old = self.head
        self.head = self._dense(self.width * len(self.branches), old.out_features)
        self.head.weight[earlier, : old.in_features] = old.weight[earlier]
        if old.bias is not None:
            self.head.bias[earlier] = old.bias[earlier]

    def freeze_trunk(self) -> None:
        in_branches = set(self.branches.parameters())
        for parameter in set(self.body.parameters()) - in_branches:
            parameter.requires_grad_(False)
        self.is_trunk_frozen = True
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.is_trunk_frozen:
            self.body.eval()
            self.branches.train(mode)
        return self

    def _dense(self, inputs: int, outputs: int) -> nn.Linear:
        """As PyCIL's heads start."""
        layer = nn.Linear(inputs, outputs)
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="linear")
        nn.init.zeros_(layer.bias)
        return layer.to(self.head.weight)

    @torch.no_grad()
    def _can_grow(self, problem: cl_bench.Problem, expected: torch.Tensor) -> bool:
        """Whether each of two equal branches gives the head what it had in the whole network."""
        self.branches.append(self.branches[0])
        try:
            with trying(self, problem) as x:
                halves = self.features(x).chunk(2, dim=1)
                return all(torch.allclose(self.head(half), expected, atol=1e-3) for half in halves)
        except (RuntimeError, TypeError):  # Shapes do not fit, or a stage takes more than one argument.
            return False
        finally:
            del self.branches[1]


def _with_last_stage_branched(net: nn.Module) -> nn.Module:
    stage = stages_of(net)[-1]
    for module in list(stage)[1:]:
        replace(net, module, nn.Identity())
    replace(net, stage[0], Branches([stage]))
    return net
