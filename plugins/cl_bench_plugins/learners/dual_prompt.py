"""DualPrompt."""

from typing import Any

import torch
from pydantic import PositiveInt
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.parameters import Positive, Rate
from cl_bench_plugins.learners.common.prompting import Blocks, PromptLearner, as_prefixes, cosines


class DualPrompt(PromptLearner):
    """A frozen ViT gets prefixes that all tasks share, and those of one task's expert, which a key picks at test.

    Source: Wang et al. (2022), "DualPrompt: Complementary Prompting for Rehearsal-free Continual Learning", with the
    settings of their code for CIFAR-100.

    A prefix goes before a block's keys and values. `shared_blocks` have one of `shared_length`. Each task has an
    expert, with one of `expert_length` for each of `expert_blocks`, which starts as the last task's. It has a new key
    too. An image's query is its features without prefixes. The loss is the cross-entropy among the task's classes under
    the task's expert, less `pull` times the query's cosine with its key. A test image takes the expert of the nearest
    key. Unless `lr` is given, it is 0.03 times the batch's size over 256. The authors make 5 passes.

    Departure: their code gives a whole test batch the expert that most of its images chose, which tells an image about
    its neighbours' classes. Here each image has its own. Classes not yet seen are ruled out, and tasks not yet begun
    have no key, so the stream may be endless.
    """

    version = 1

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        shared_blocks: Blocks = (0, 1),
        shared_length: PositiveInt = 5,
        expert_blocks: Blocks = (2, 3, 4),
        expert_length: PositiveInt = 5,
        pull: Rate = 1.0,
        clip: Positive | None = 1.0,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, clip=clip, **training)
        self.require_blocks("shared_blocks and expert_blocks", [*shared_blocks, *expert_blocks])
        self.shared_blocks, self.expert_blocks, self.pull = shared_blocks, expert_blocks, pull
        self.shared = self.uniform(len(shared_blocks), 2, shared_length)
        self.experts = nn.ParameterList([self.uniform(len(expert_blocks), 2, expert_length)])
        self.keys = nn.ParameterList([self.uniform()])
        self.net.register_parameter("shared", self.shared)
        self.net.add_module("experts", self.experts)
        self.net.add_module("keys", self.keys)

    def on_task_start(self, task: cl_bench.TrainingTask) -> None:
        if task.number > 1:
            self.experts.requires_grad_(False).append(nn.Parameter(self.experts[-1].clone()))
            self.keys.requires_grad_(False).append(self.uniform())
        super().on_task_start(task)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        features = self.under(x, self.experts[-1].expand(len(x), -1, -1, -1, -1))
        match = cosines(self.query(x), self.keys[-1][None]).mean()
        return self.problem.loss(self.head(features), y) - self.pull * match

    def prompted(self, x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
        nearest = cosines(query, torch.stack([*self.keys])).argmax(1)
        return self.under(x, torch.stack([*self.experts])[nearest])

    def under(self, x: torch.Tensor, experts: torch.Tensor) -> torch.Tensor:
        """Each image's features, under the shared prefixes and its own expert."""
        shared = as_prefixes(self.shared_blocks, self.shared.expand(len(x), -1, -1, -1, -1))
        return cl_bench.vit_features(self.net, x, prefixes=shared | as_prefixes(self.expert_blocks, experts))
