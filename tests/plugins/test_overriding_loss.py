"""Every built-in GradientLearner lowers its `loss`, so a subclass that overrides that trains on its own."""

import pytest
import torch

import cl_bench
import tiny
from cl_bench.data.tasks import Tasks
from cl_bench.records.model import Protocol
from cl_bench.running.loop import Loop
from cl_bench.running.wrapper import LearnerWrapper
from teaching import LEARNERS, ON_A_VIT, OWN_LOOP

CLASSES = {name: cls for name, cls in LEARNERS.items() if issubclass(cls, cl_bench.GradientLearner)}
SETTINGS = {
    "gdumb": {"epochs": 3},
    "generative-classifier": {"vae_hidden": [4], "samples": 2},
    "generative-replay": {"vae_hidden": [4], "latent": 2},
    **{name: {"network": {"use": "resnet-32", "width": 2, "blocks": 1}, "buffer": 20} for name in OWN_LOOP},
    **{name: {"network": tiny.VIT} for name in ON_A_VIT},
    "maml": {"keep": 1, "parts": 2, "support": 2, "queries": 2},
}


def weights_after_two_tasks(name, cls):
    digits = cl_bench.make_stream("class-split", 1, size=7, train_size=30, test_size=10, batch_size=5)
    protocol = Protocol(task_labels=name in ("xdg", "separate-networks"))
    tasks = Tasks(digits, 1, torch.device("cpu"), protocol=protocol)
    learner = cls(tasks.problem, 1, **SETTINGS.get(name, {}))
    loop = Loop(tasks, LearnerWrapper(learner, tasks.problem), {}, boundaries=True)
    for t in (1, 2):
        loop.run_task(t, evaluated=False)
    return torch.cat([parameter.detach().flatten() for parameter in learner.net.parameters()])


def with_penalty(cls, strength):
    class Penalised(cls):
        def loss(self, x, y):
            assert (x.shape[1:], len(x)) == (self.problem.input_shape, len(y))
            return super().loss(x, y) + strength * sum(p.square().sum() for p in self.net.parameters())

    return Penalised


@pytest.mark.parametrize("name", sorted(CLASSES.keys() - {"avalanche"}))
def test_a_penalty_that_is_added_to_loss_is_trained_on(name):
    free, held = (weights_after_two_tasks(name, with_penalty(CLASSES[name], strength)) for strength in (0, 1))
    assert not torch.equal(free, held)


def test_an_avalanche_strategy_refuses_a_loss_that_it_would_not_call():
    with pytest.raises(cl_bench.InputError, match="has its own loss"):
        weights_after_two_tasks("avalanche", with_penalty(CLASSES["avalanche"], 1))


@pytest.mark.parametrize("name", ["der", "der-plus-plus"])
def test_der_stores_the_batchs_own_outputs_whatever_loss_does(name):
    class Mirrored(CLASSES[name]):
        def loss(self, x, y):
            return super().loss(-x, y)

    learner, x = Mirrored(cl_bench.Problem("classification", (3,), 3), 1), torch.eye(3)
    before = learner.predict(x)
    learner.learn(x, torch.arange(3))
    assert torch.equal(learner.memory.columns[-1][:3], before)
