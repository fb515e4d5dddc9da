"""Full attention over a support set."""

import math
from collections.abc import Callable

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.kernels.attaching import Engine, attach_kernel
from cl_bench_plugins.learners.common.chunks import join, split
from cl_bench_plugins.learners.common.in_context import InContextLearner, Support
from cl_bench_plugins.learners.common.parameters import Rate
from cl_bench_plugins.learners.common.support import SupportFrom

TOKENS_AT_ONCE = 2048


class AttentionLayer(nn.Module):
    """`Z + softmax(QK' / sqrt(d)) V` with one head, and no MLP, normalisation, mask or position."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))
        for projection in (self.query, self.key, self.value):
            nn.init.xavier_uniform_(projection.weight, generator=generator)
            nn.init.zeros_(projection.bias)

    def weights(self, z: torch.Tensor) -> torch.Tensor:
        """Equation 2."""
        return (self.query(z) @ self.key(z).mT / math.sqrt(z.shape[-1])).softmax(dim=-1)

    def forward(self, z: torch.Tensor) -> torch.Tensor:
        """Equation 1, added to its input."""
        return z + self.weights(z) @ self.value(z)


class Attention(InContextLearner):
    """Self-attention over the support's tokens `[x_j, y_j]` and the query's token `[x, 0]`.

    Source: the baseline of Bekal, Pujari and Kelly (2025), "Continual Learning with Query-Only Attention",
    equations 1 and 2, tables 4 and 9.

    The prediction is the label slots of the query's token after the last layer. The buffer, `support_from`, the
    queries and the update are those of `query-only`.

    Where the paper and the authors' code differ, it follows the paper. In that code:
    - On slowly changing regression, all their runs start from the same weights. Here each seed has its own, unless
      `init_seed` is given. With two layers, `init_seed: 20` gives theirs.
    - They make no update until the buffer is full, as with `wait_for_full_buffer`.
    - On Permuted MNIST their support is 99 examples, and in evaluation it comes from a task's start, not its end.
    - They take the effective rank in a query projection. Here it is taken in the last value projection.

    With a `network`, x is that network's `embedding` outputs, and it is trained too, as in the paper's later version.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        support: PositiveInt = 100,
        buffer: PositiveInt | None = None,
        layers: PositiveInt = 1,
        lr: Rate = 1e-4,
        queries: PositiveInt = 1,
        query_in_support: bool = False,
        replay_query: bool = False,
        wait_for_full_buffer: bool = False,
        init_seed: NonNegativeInt | None = None,
        support_from: SupportFrom = "latest",
        network: cl_bench.NetworkSetting = None,
        embedding: PositiveInt = 128,
        engine: Engine = "auto",
    ) -> None:
        drawing = query_in_support, replay_query, wait_for_full_buffer, support_from
        super().__init__(problem, seed, support, buffer, queries, *drawing)
        if network:
            self.trained_encoder = cl_bench.make_network(network, problem.with_outputs(embedding), seed)
        width = (embedding if network else problem.inputs) + problem.outputs
        generator = torch.Generator().manual_seed(seed if init_seed is None else init_seed)
        if init_seed is not None:
            # The authors' generator first fills every projection with torch's default weights and biases.
            torch.rand(3 * layers * width * (width + 1), generator=generator)
        self.layers = [AttentionLayer(width, generator) for _ in range(layers)]
        self.net = nn.Sequential(*self.layers).to(problem.device)
        if self.trained_encoder is not None:  # The leaderboard counts the weights of `net`.
            self.net.get_submodule("0").add_module("encoder", self.trained_encoder)
        self.optimizer = torch.optim.Adam([p for p in self.net.parameters() if p.requires_grad], lr=lr)
        attach_kernel(self, "attention", engine)

    def attend(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return self.net(self.tokens(x, support_x, labels))[:, -1, -self.problem.outputs :]

    def tokens(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """`(queries, support + 1, width)`. Each query has its own sequence, since the support attends to it too."""
        support = torch.cat([support_x, labels], dim=1).expand(len(x), -1, -1)
        return torch.cat([support, functional.pad(x, (0, self.problem.outputs))[:, None]], dim=1)

    def infer(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return join((self.attend(chunk, support_x, labels) for chunk in split(x, support_x, TOKENS_AT_ONCE)), len(x))

    def final_layer(self, x: torch.Tensor, support: Support | None) -> tuple[tuple[torch.Tensor, ...], Callable]:
        token, mixture = self.last_layer_inputs(self.flat_inputs(x), *self.flat_support(support))
        return self.value_parameters(), lambda weight, bias: self.read_out(token, mixture, weight, bias)

    def last_layer_inputs(self, x: torch.Tensor, support_x: torch.Tensor, labels: torch.Tensor) -> Support:
        """Each query's token as it enters the last layer, and the mixture of tokens that it attends to there."""
        entering = (
            self.net[:-1](self.tokens(chunk, support_x, labels)) for chunk in split(x, support_x, TOKENS_AT_ONCE)
        )
        both = join((torch.cat([z[:, -1:], self.layers[-1].weights(z)[:, -1:] @ z], dim=1) for z in entering), len(x))
        return both[:, 0], both[:, 1]

    def value_parameters(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.layers[-1].value.weight, self.layers[-1].value.bias

    def read_out(
        self, token: torch.Tensor, mixture: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        """Attention weights sum to 1, so the value projection can follow the mixing."""
        slots = slice(-self.problem.outputs, None)
        return token[:, slots] + functional.linear(mixture, weight[slots], bias[slots])
