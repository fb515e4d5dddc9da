"""Small built-in gradient learners, and three tasks of two classes that are taught to them by hand."""

import torch

import cl_bench
from cl_bench.data.problem import ProblemUnderProtocol
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.parameters import signature_of
from cl_bench_plugins.learners.common.exemplars import ExemplarLearner
from cl_bench_plugins.learners.common.pretrained import VIT_B

PROBLEM = cl_bench.Problem("classification", (5,), 6)
LEARNERS = {entry.name: entry.load() for entry in Catalog().registrations("learner")}
# Those with a loop of their own, or for pretrained networks, have their own tests.
OWN_LOOP = {name for name, cls in LEARNERS.items() if issubclass(cls, ExemplarLearner)}
ON_A_VIT = {name for name, cls in LEARNERS.items() if signature_of(cls, "learner").defaults.get("network") == VIT_B}
GRADIENT_LEARNERS = {
    name: cls
    for name, cls in LEARNERS.items()
    if issubclass(cls, cl_bench.GradientLearner) and name not in OWN_LOOP | ON_A_VIT
}
_SETTINGS = {
    "gdumb": {"epochs": 3, "batch": 4},
    "generative-classifier": {"vae_hidden": [4], "samples": 2},
    "generative-replay": {"vae_hidden": [4], "latent": 2},
    "hare-and-tortoise": {"period": 3, "decay": 0.5},
    "linear-probe": {"epochs": 2},
    "maml": {"keep": 1, "parts": 2, "support": 2, "queries": 2, "inner_steps": 1},
    "scr": {"view": []},
    "redo": {"period": 3},
    "trac": {"lr": 1000},  # It starts at 1e-8 of its steps.
    "swr": {"period": 3},
}


def build(name, cls=None, **settings):
    problem = PROBLEM
    if name in ("xdg", "separate-networks"):
        problem = ProblemUnderProtocol("classification", (5,), 6, outside=torch.zeros(6, 6, dtype=torch.bool))
    usual = {} if name in ("generative-classifier", "linear-probe") else {"hidden": [8, 8]}
    usual |= {"gated": 0.2} if name == "xdg" else _SETTINGS.get(name, {})
    return (cls or LEARNERS[name])(problem, 1, **usual | settings)


def task_number(t):
    classes = list(range(2 * t))
    return cl_bench.TrainingTask(t, 3, classes[-2:], classes, examples=16, epochs=1, batch_size=4, steps=4)


def batches_of(t):
    x = torch.rand(4, 4, 5, generator=torch.Generator().manual_seed(t))
    return [(each, torch.arange(4) % 2 + 2 * (t - 1)) for each in x]


def teach(learner, *tasks, before=lambda: None, midway=lambda: None):
    """In the harness's order."""

    def tell(method, *arguments):
        return getattr(learner, method, lambda *_: None)(*arguments)

    for t in tasks:
        with cl_bench.own_randomness(t):
            if t > 1:
                tell("on_boundary")
            tell("on_task_start", task_number(t))
            tell("set_task", t)
            before()
            for number, (x, y) in enumerate(batches_of(t)):
                if number == 2:
                    midway()
                learner.learn(x, y)
            tell("review_task", batches_of(t))
            tell("on_task_end")
            while tell("train_more"):
                pass


def weights_of(learner):
    return torch.cat([parameter.detach().flatten() for parameter in learner.net.parameters()])
