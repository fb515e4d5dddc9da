"""Layer normalisation."""

from torch import nn

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.update_rule import UpdateRule


class LayerNorm(UpdateRule):
    """Backpropagation with each hidden layer normalised before its activation, with a learned scale and shift.

    Source: Lyle et al. (2023), "Understanding Plasticity in Neural Networks".

    A convolution is normalised over all its channels and positions, with a scale and shift for each channel.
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
        optimizer: Optimizer = "adam",
        lr: Rate = 1e-3,
    ) -> None:
        plain, net = cl_bench.network(problem, seed, hidden, activation, init, channels), nn.Sequential()
        for module in plain[:-1]:
            net.append(module)
            if isinstance(module, nn.Linear):
                net.append(nn.LayerNorm(module.out_features, device=problem.device))
            elif isinstance(module, nn.Conv2d):
                net.append(nn.GroupNorm(1, module.out_channels, device=problem.device))
        super().__init__(problem, net.append(plain[-1]), activation, optimizer, lr, engine="torch")
