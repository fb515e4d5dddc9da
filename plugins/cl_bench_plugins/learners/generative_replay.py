"""Deep generative replay."""

import math
from typing import Any, ClassVar

import torch
from pydantic import PositiveInt

import cl_bench
from cl_bench_plugins.learners.common.growth import all_outputs
from cl_bench_plugins.learners.common.layers import generator_for
from cl_bench_plugins.learners.common.parameters import Hidden, Rate
from cl_bench_plugins.learners.common.teachers import ClassesSeen, frozen_copy
from cl_bench_plugins.learners.common.vae import Vae


class GenerativeReplay(cl_bench.GradientLearner):
    """A VAE learns the inputs. From the second task, its old self dreams a batch, which the old network labels.

    Source: Shin et al. (2017), "Continual Learning with Deep Generative Replay", in the form of van de Ven, Tuytelaars
    and Tolias (2022), with a VAE in place of a GAN.

    In task t, the network and the VAE each minimise 1 / t of the loss on the batch, and the rest of that on as many
    dreamt inputs. Under task labels, each earlier task labels them among its own classes, and those losses are
    averaged. The VAE has its own Adam, and needs inputs from 0 to 1. Its log-variance has no bias, unless
    `variance_bias` is true.
    """

    takes_tokens = False
    version = 1
    former_defaults: ClassVar = {"variance_bias": True}
    needs_boundaries = True

    def __init__(
        self,
        problem: cl_bench.Problem,
        seed: int,
        *,
        vae_hidden: Hidden = (400, 400),
        latent: PositiveInt = 100,
        vae_lr: Rate = 1e-3,
        variance_bias: bool = False,
        **training: Any,
    ) -> None:
        super().__init__(problem, seed, **training)
        with cl_bench.own_randomness(seed):
            self.vae = Vae(problem.inputs, vae_hidden, latent, variance_bias).to(problem.device)
        self.vae_optimizer = torch.optim.Adam(self.vae.parameters(), lr=vae_lr)
        self.old_net, self.old_vae = frozen_copy(self.net), frozen_copy(self.vae)
        self.classes, self.generator = ClassesSeen(problem), generator_for(seed, problem.device)

    def learn(self, x: torch.Tensor, y: torch.Tensor) -> None:
        self.classes.add(y)
        x, t = self.problem.augment(x), len(self.classes.tasks) + 1
        loss, vae_loss = self.loss(x, y), self.vae.loss(x, self.generator)
        if t > 1:
            dreamt = self.old_vae.decode(self.old_vae.noise(len(x), self.generator)).view(x.shape)
            outputs = self.net(dreamt)
            replayed = torch.stack([self.problem.loss(outputs, labels) for labels in self.labels_for(dreamt)]).mean()
            loss = loss / t + (1 - 1 / t) * replayed
            vae_loss = vae_loss / t + (1 - 1 / t) * self.vae.loss(dreamt, self.generator)
        self.descend(loss)
        vae_loss.backward()
        self.vae_optimizer.step()
        self.vae_optimizer.zero_grad()

    def labels_for(self, dreamt: torch.Tensor) -> list[torch.Tensor]:
        old = all_outputs(self.old_net(dreamt), self.problem)
        if self.problem.kind == "regression":
            return [old]
        if not self.problem.task_labels:
            return [old.argmax(1)]
        return [old.masked_fill(~classes, -math.inf).argmax(1) for classes in self.classes.tasks]

    def on_task_end(self) -> None:
        self.old_net = frozen_copy(self.net)
        self.old_vae.load_state_dict(self.vae.state_dict())
        self.classes.end_task()
