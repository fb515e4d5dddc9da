"""A very small ViT and three tasks of two classes, whose numbers do not depend on torch's or timm's initialisers."""

import json
import zlib
from dataclasses import dataclass

import numpy as np
import torch

import cl_bench
from support import FIXTURES

PROBLEM = cl_bench.Problem("classification", (3, 8, 8), 6)
OPTIONS = {"patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2}
VIT = {"use": "timm", "model": "vit_tiny_patch16_224", "size": 8, "options": OPTIONS}
ONE_BLOCK = VIT | {"options": OPTIONS | {"depth": 1}}
EPOCHS = 3
STREAM = {"use": "class-split", "size": 7, "train_size": 12, "test_size": 6, "batch_size": 6, "classes_per_task": 5}


def drawn(name, *shape):
    return torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)).float()


def filled_vit(problem=PROBLEM, seed=0):
    net = cl_bench.make_network(VIT, problem, seed)
    for name, weight in net.named_parameters():
        weight.data = 0.2 * drawn(name, *weight.shape) + ("norm" in name and name.endswith("weight"))
    return net


def batches_of(t):
    return [(drawn(f"x {t} {b}", 4, 3, 8, 8), torch.arange(4) % 2 + 2 * (t - 1)) for b in range(2)]


TEST_X = drawn("test", 2, 3, 8, 8)


@dataclass(frozen=True)
class Task(cl_bench.TrainingTask):
    def plain_batches(self):
        return batches_of(self.number)


def start(learner, t, count=3):
    """Each A that is drawn at random is then filled too."""
    if t > 1:
        learner.on_boundary()
    classes = list(range(2 * t))
    learner.on_task_start(Task(t, count, classes[-2:], classes, 8, EPOCHS, batch_size=4, steps=2 * EPOCHS))
    for place, pair in enumerate(learner.lora.pairs if hasattr(learner, "lora") else ()):
        if pair.a.requires_grad and not pair.b.any():
            pair.a.data = 0.2 * drawn(f"a {t} {place}", *pair.a.shape)


def finish(learner, t):
    """Returns the loss before each step."""
    losses = []
    for epoch in range(1, EPOCHS + 1):
        learner.on_epoch(epoch)
        for x, y in batches_of(t):
            losses.append(learner.loss(x, y).item())
            learner.learn(x, y)
    if hasattr(learner, "review_task"):
        learner.review_task(batches_of(t))
    return losses


def teach(learner, *tasks):
    for t in tasks:
        start(learner, t)
        finish(learner, t)


def follow_reference(cls, name):
    """In each task, the reference's loss at every step, and its logits at the end. The file gives each one's source."""
    reference = json.loads((FIXTURES / "lora-and-merging.json").read_text())[name]
    learner = cls(PROBLEM, 0, network=filled_vit, **reference["settings"])
    for t, wanted in enumerate(reference["tasks"], start=1):
        start(learner, t)
        np.testing.assert_allclose(finish(learner, t), wanted["losses"], atol=1e-4)
        with torch.no_grad():
            logits = learner.predict(TEST_X)
        np.testing.assert_allclose(logits[:, : 2 * t], wanted["logits"], atol=1e-4)
        assert logits[:, 2 * t :].isneginf().all()
    return learner, reference
