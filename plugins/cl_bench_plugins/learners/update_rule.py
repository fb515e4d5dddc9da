"""What methods that change backprop's step have in common."""

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.averages import Adam
from cl_bench_plugins.learners.backprop import Mlp
from cl_bench_plugins.learners.parameters import Activation, Engine, Optimizer


class UpdateRule(Mlp):
    """A network whose parameters are views of one vector, `theta`. A subclass writes `update` in terms of it."""

    kernel_name = "update_rule"

    def __init__(
        self,
        problem: cl_bench.Problem,
        net: nn.Sequential,
        activation: Activation,
        optimizer: Optimizer,
        lr: float,
        engine: Engine,
    ) -> None:
        self.problem, self.net, self.activation, self.lr = problem, net, activation, lr
        self.parameters = list(net.parameters())
        self.theta = torch.cat([_flat(parameter.detach()) for parameter in self.parameters])
        for parameter, view in self.shaped(self.theta).items():
            parameter.data = view
        self.direction = Adam(self.theta) if optimizer == "adam" else nn.Identity()
        self.choose_engine(engine, problem, covered=isinstance(net[0], nn.Flatten))

    def suits_kernel(self) -> bool:
        """The kernel calls `step`, so a subclass may change that and `update`."""
        return type(self).learn is UpdateRule.learn and type(self).predict is UpdateRule.predict

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.step(x, y, self.gradient(self.problem.loss(self.net(x), y)))

    def step(self, x: torch.Tensor, y: torch.Tensor, g: torch.Tensor) -> None:
        """For a rule that needs the batch as well as its gradient."""
        self.update(g)

    def update(self, g: torch.Tensor) -> None:
        """Changes `theta` in place, given the gradient of the batch's loss. This one is the optimiser's plain step."""
        self.theta.sub_(self.direction(g), alpha=self.lr)

    def gradient(self, loss: torch.Tensor) -> torch.Tensor:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return torch.cat([_flat(part) for part in parts])

    def shaped(self, vector: torch.Tensor) -> dict[torch.Tensor, torch.Tensor]:
        """For each parameter, the view of its shape into a vector that is laid out as `theta` is."""
        parts = vector.split([parameter.numel() for parameter in self.parameters])
        return {
            p: part.view(p.shape[::-1]).T if p.dim() == 2 else part.view(p.shape)
            for p, part in zip(self.parameters, parts, strict=True)
        }


def _flat(values: torch.Tensor) -> torch.Tensor:
    """A matrix lies input by input, as the kernels have it."""
    return (values.T if values.dim() == 2 else values).flatten()
