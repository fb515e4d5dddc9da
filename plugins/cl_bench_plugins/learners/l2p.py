"""Learning to Prompt."""

from typing import Any

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.parameters import Positive, Rate
from cl_bench_plugins.learners.common.prompting import PromptLearner, cosines


class L2p(PromptLearner):
    """A frozen ViT gets, as further tokens, those prompts of a pool whose keys best match the image.

    Source: Wang et al. (2022), "Learning to Prompt for Continual Learning", with the settings of their code.

    There are `pool` prompts of `length` tokens, each with a key. An image's query is its features without prompts. It
    takes the `top` prompts whose keys have the largest cosines with that, and the head reads the mean of their outputs.
    The loss is the cross-entropy among the task's classes, less `pull` times the sum of those cosines. Unless `lr` is
    given, it is 0.03 times the batch's size over 256. The authors make 5 passes in batches of 128.

    Prompts and keys start uniform over `init_range`. PILOT has `[-1, 1]`, which forgets far less over short tasks.

    Departure: their code gives a whole batch the prompts that most of its images chose, which at test tells an image
    about its neighbours' classes. Here each image has its own, in training too. Classes not yet seen are ruled out.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        pool: PositiveInt = 10,
        length: PositiveInt = 10,
        top: PositiveInt = 4,
        pull: Rate = 1.0,
        init_range: tuple[float, float] = (0.0, 0.01),
        clip: Positive | None = 1.0,
        renew_optimizer: bool = True,
        **training: Any,
    ) -> None:
        if top > pool:
            raise cl_bench.InputError(f"an image cannot take the top {top} prompts of a pool of {pool}")
        super().__init__(problem, seed, clip=clip, renew_optimizer=renew_optimizer, **training)
        self.top, self.pull = top, pull
        self.prompts, self.keys = (self.uniform(*shape, within=init_range) for shape in ([pool, length], [pool]))
        self.net.register_parameter("prompts", self.prompts)
        self.net.register_parameter("keys", self.keys)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        query = self.query(x)
        matches, _ = self.choose(query)
        return self.problem.loss(self.head(self.prompted(x, query)), y) - self.pull * matches.sum(1).mean()

    def prompted(self, x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        _, chosen = self.choose(query)
        return cl_bench.vit_features(self.net, x, prompts=self.prompts[chosen].flatten(1, 2))

    def choose(self, query: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """For each image, its largest cosines, and the prompts that have them."""
        return cosines(query, self.keys).topk(self.top)
