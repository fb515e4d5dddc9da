"""Experience replay."""

import torch
from pydantic import NonNegativeInt, PositiveInt

import cl_bench
from cl_bench_plugins.learners.parameters import Activation, Channels, Hidden, Init, Optimizer, Rate
from cl_bench_plugins.learners.reservoir import Reservoir
from cl_bench_plugins.learners.update_rule import UpdateRule


class ExperienceReplay(UpdateRule):
    """One step on each batch together with `replay` examples from a reservoir of `buffer`.

    Source: Chaudhry et al. (2019), "On Tiny Episodic Memories in Continual Learning".

    A batch enters the reservoir after it is learned. With `buffer: null`, every example is kept.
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
        lr: Rate = 0.03,
        buffer: PositiveInt | None = 500,
        replay: NonNegativeInt = 10,
    ) -> None:
        net = cl_bench.network(problem, seed, hidden, activation, init, channels)
        super().__init__(problem, net, activation, optimizer, lr, engine="torch")
        self.memory, self.replay = Reservoir(buffer, seed), replay

    @property
    def replays(self) -> bool:
        return self.replay > 0 and len(self.memory) > 0

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        old_x, old_y = self.memory.sample(self.replay) if self.replays else (x[:0], y[:0])
        super().learn(torch.cat([x, old_x]), torch.cat([y, old_y]))
        self.memory.add(x, y)


class ReplayAll(ExperienceReplay):
    """A reference: a network that keeps every example, and replays `replay` of them with each batch.

    It shows what is left of a problem when memory is free. Its store grows without limit.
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
        lr: Rate = 0.03,
        replay: NonNegativeInt = 100,
    ) -> None:
        super().__init__(problem, seed, hidden, channels, activation, init, optimizer, lr, None, replay)
