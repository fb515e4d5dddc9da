"""Streaming synaptic intelligence."""

import torch

import cl_bench
from cl_bench_plugins.learners.averages import Average
from cl_bench_plugins.learners.consolidation import Consolidation
from cl_bench_plugins.learners.parameters import Activation, Channels, Decay, Engine, Hidden, Init, Optimizer, Rate


class StreamingSi(Consolidation):
    """Weights are held in place by how much their movement has lowered the loss.

    Source: Zenke, Poole and Ganguli (2017), "Continual Learning Through Synaptic Intelligence".

    Departure: this is the streaming form of Elsayed and Mahmood (2024), which needs no task boundaries. The anchor is
    a running average of the weights, with decay `weight_trace`, and importance has decay `importance_trace`.
    As in their code, the first movement is measured from zero, and importance may be negative.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        hidden: Hidden = (100, 100),
        channels: Channels = (),
        activation: Activation = "relu",
        init: Init = "xavier",
        optimizer: Optimizer = "sgd",
        lr: Rate = 1e-2,
        kappa: Rate = 1.0,
        weight_trace: Decay = 0.999,
        importance_trace: Decay = 0.9,
        engine: Engine = "auto",
    ) -> None:
        super().__init__(
            problem,
            seed,
            hidden,
            channels,
            activation,
            init,
            optimizer,
            lr,
            kappa,
            weight_trace,
            importance_trace,
            engine,
        )
        self.previous, self.movement = torch.zeros_like(self.theta), Average(self.theta, importance_trace)

    def importance(self, g: torch.Tensor) -> torch.Tensor:
        delta = self.previous - self.theta
        self.previous.copy_(self.theta)
        return self.trace.add(g * delta) / (self.movement.add(delta).square() + 1e-3)
