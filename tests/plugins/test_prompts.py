"""L2P, DualPrompt and CODA-Prompt.

fixtures/prompts.json has what other code gave for the weights and batches below: each step's loss and lengths of
gradients, and the scores after a task. It came from

- LAMDA-CL/LAMDA-PILOT at 5240714: models/l2p.py, dualprompt.py and coda_prompt.py, on the ViTs of backbone/. Voting was
  off, and L2P's prompts had a position embedding of zero. DualPrompt had one image at a time, since there it mixes up
  the prefixes of a batch.
- GT-RIPL/CODA-Prompt at 6417d4f: models/zoo.py and utils/schedulers.py, stepped as in learners/default.py.
"""

import json
import zlib

import numpy as np
import pytest
import torch

import cl_bench
import tiny
from cl_bench_plugins.learners.coda_prompt import CodaPrompt, Components
from cl_bench_plugins.learners.dual_prompt import DualPrompt
from cl_bench_plugins.learners.l2p import L2p
from support import FIXTURES, stop_at_every_chance, values

PROBLEM = cl_bench.Problem("classification", (3, 8, 8), 5)
REFERENCE = json.loads((FIXTURES / "prompts.json").read_text())
every_method = pytest.mark.parametrize("cls", [L2p, DualPrompt, CodaPrompt])


def drawn(name, *shape):
    return torch.from_numpy(np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)).float()


X = drawn("test", 4, 3, 8, 8)


def made(cls, **settings):
    learner = cls(PROBLEM, 0, **{"network": tiny.VIT} | settings)
    for name, weight in [*learner.net.body.named_parameters(), *learner.head.named_parameters("head")]:
        weight.data = 0.2 * drawn(name, *weight.shape) + ("norm" in name and "weight" in name)
    return learner


def begin(learner, t, count=2, epochs=1, classes=None):
    if t:
        learner.on_boundary()
    seen = classes or list(range(2 * t + 2))
    learner.on_task_start(cl_bench.TrainingTask(t + 1, count, classes or seen[-2:], seen, 4, epochs, 4, epochs))


def batch(t, i=0, size=4):
    return drawn(f"x{t}{i}", size, 3, 8, 8), (torch.arange(size) + i) % 2 + 2 * t


def step(learner, x, y, *weights):
    """The loss, and the length of the gradient of each of these weights and of the head."""
    loss = learner.loss(x, y)
    gradients = torch.autograd.grad(loss, [*weights, *learner.head.parameters()])
    learner.learn(x, y)
    lengths = [float(gradient.norm()) for gradient in gradients]
    return [loss.item(), *lengths[:-2], float(np.hypot(*lengths[-2:]))]


def agrees(name, steps, scores):
    known = REFERENCE[name]
    np.testing.assert_allclose(steps, np.column_stack([known["losses"], known["gradients"]]), rtol=1e-4, atol=1e-5)
    for found, expected in zip(scores, known["scores"], strict=True):
        torch.testing.assert_close(found[:, : len(expected[0])], torch.tensor(expected), rtol=0, atol=1e-4)
        assert found[:, len(expected[0]) :].isneginf().all()


def test_l2p_takes_pilots_steps():
    learner, steps, scores = made(L2p, pool=5, length=3, top=2, pull=0.1, lr=0.01, clip=None), [], []
    learner.prompts.data, learner.keys.data = drawn("prompts", 5, 3, 32), drawn("keys", 5, 32)
    for t in (0, 1):
        begin(learner, t)
        steps += [step(learner, *batch(t, i), learner.prompts, learner.keys) for i in range(3)]
        scores.append(learner.predict(X))
    agrees("l2p", steps, scores)


def test_dual_prompt_takes_pilots_steps():
    learner, steps = made(DualPrompt, shared_length=2, expert_length=3, pull=0.1, lr=0.01, clip=None), []
    learner.shared.data, learner.experts[0].data = drawn("shared", 2, 2, 2, 32), drawn("expert", 3, 2, 3, 32)
    for t in (0, 1):
        begin(learner, t)
        learner.keys[t].data = drawn(f"key-a{t}", 32)
        steps += [step(learner, *batch(t, i, 1), learner.shared, learner.experts[t], learner.keys[t]) for i in range(3)]
    agrees("dual-prompt", steps, [learner.predict(X)])


@pytest.mark.parametrize(
    ("name", "settings"),
    [("coda-pilot", {"lr": 0.01}), ("coda-authors", {"orthogonality": 10, "optimizer": "sgd", "lr": 0.1})],
)
def test_coda_prompt_takes_the_steps_of_pilot_and_of_its_authors(name, settings, monkeypatch):
    """The penalty's first gradient is mere rounding, which Adam would magnify."""
    learner, steps, scores = made(CodaPrompt, pool=6, length=4, **settings), [], []
    draws = (f"{part}{t}" for t in (0, 1) for part in ("prompts", "keys", "attention"))
    monkeypatch.setattr(torch, "randn", lambda *shape, generator: drawn(next(draws), *shape))
    for t in (0, 1):
        begin(learner, t, epochs=4)
        for epoch in (1, 2, 3, 4):
            learner.on_epoch(epoch)
            steps.append(step(learner, *batch(t), learner.prompts.new, learner.keys.new, learner.attention.new))
        scores.append(learner.predict(X))
    agrees(name, steps, scores)


@every_method
def test_the_vit_stays_and_only_the_tasks_rows_of_the_head_move(cls):
    learner = made(cls)
    body, head = [weight.clone() for weight in learner.net.body.state_dict().values()], learner.head.weight.clone()
    begin(learner, 0, classes=[4, 1])
    learner.learn(X, torch.tensor([4, 1, 1, 4]))
    assert all(map(torch.equal, body, learner.net.body.state_dict().values()))
    assert (learner.head.weight != head).any(1).tolist() == [False, True, False, False, True]
    assert learner.predict(X)[0].isfinite().tolist() == [False, True, False, False, True]


@every_method
def test_an_image_is_predicted_alike_in_any_batch_and_its_query_is_computed_once(cls):
    learner, passes = made(cls, lr=0.1), []
    for t in (0, 1):
        begin(learner, t)
        learner.learn(*batch(t))
        learner.on_task_end()
    torch.testing.assert_close(learner.predict(X), torch.cat([learner.predict(x[None]) for x in X]))
    learner.net.body.patch_embed.register_forward_hook(lambda *_: passes.append(1))
    learner.predict(X)
    assert len(passes) == 1


@every_method
def test_it_trains_and_predicts_under_bfloat16(cls):
    learner = made(cls)
    with torch.autocast("cpu", cache_enabled=False):
        begin(learner, 0)
        learner.learn(*batch(0))
        lowered = learner.predict(X)
    torch.testing.assert_close(lowered.float(), learner.predict(X), rtol=0, atol=0.2)


def test_l2p_chooses_the_nearest_keys():
    learner = made(L2p, pool=3, top=2)
    learner.keys.data = torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    matches, chosen = learner.choose(torch.tensor([[1.0, 0]]))
    assert (matches.sum(), chosen.tolist()) == (1, [[0, 1]])


@pytest.mark.parametrize("pull", [0, 1])
def test_only_the_pull_moves_l2ps_keys(pull):
    learner = made(L2p, pull=pull)
    before = learner.keys.clone()
    begin(learner, 0)
    learner.learn(*batch(0))
    assert torch.equal(learner.keys, before) == (not pull)


@pytest.mark.parametrize(("settings", "rates"), [({}, [0.03 * 4 / 256]), ({"lr": 0.1, "head_lr": 0.2}, [0.1, 0.2])])
def test_the_rate_follows_the_batch_unless_it_is_given(settings, rates):
    learner = made(L2p, **settings)
    for t in (0, 1):
        begin(learner, t)
        assert [group["lr"] for group in learner.optimizer.param_groups] == rates


def test_an_empty_prefix_gives_the_plain_block():
    net, empty = made(DualPrompt).net, torch.empty(len(X), 0, 32)
    torch.testing.assert_close(cl_bench.vit_features(net, X, prefixes={2: (empty, empty)}), net.body(X))


def test_an_expert_starts_as_the_last_one_which_then_never_changes():
    learner = made(DualPrompt, weight_decay=0.1)
    begin(learner, 0, count=None)
    learner.learn(*batch(0))
    expert, key = learner.experts[0].clone(), learner.keys[0].clone()
    begin(learner, 1, count=None)
    assert torch.equal(learner.experts[1], expert)
    learner.learn(*batch(1))
    assert [torch.equal(each, expert) for each in learner.experts] == [True, False]
    assert [torch.equal(each, key) for each in learner.keys] == [True, False]


def test_codas_components_start_orthonormal_and_the_querys_length_changes_no_weight():
    learner, query = made(CodaPrompt), drawn("query", 3, 32)
    begin(learner, 0, count=10)
    for part in (learner.prompts, learner.keys, learner.attention):
        torch.testing.assert_close(part() @ part().mT, torch.eye(10).expand(5, 10, 10))
    torch.testing.assert_close(learner.weights(3 * query), learner.weights(query))


def test_components_beyond_the_width_are_left_as_drawn():
    part, vectors = Components(1, 2, torch.device("cpu")), torch.tensor([[[2.0, 0], [1, 1], [3, 4]]])
    part.grow(vectors)
    torch.testing.assert_close(part(), torch.tensor([[[1, 0], [0, 1], [0.6, 0.8]]]))


@pytest.mark.parametrize("count", [None, 101])
def test_coda_prompt_needs_per_task_if_its_pool_cannot_be_shared_out(count):
    with pytest.raises(cl_bench.NotApplicable, match="Give per_task"):
        begin(made(CodaPrompt), 0, count)
    begin(learner := made(CodaPrompt, per_task=2), 0, count)
    assert learner.keys().shape == (5, 2, 32)


@pytest.mark.parametrize(
    ("cls", "settings", "error", "words"),
    [
        (L2p, {"network": "convnet"}, cl_bench.NotApplicable, "one of timm's ViTs"),
        (L2p, {"network": tiny.VIT | {"lora": {"rank": 2}}}, cl_bench.InputError, "cannot train a part of it"),
        (L2p, {"pool": 3}, cl_bench.InputError, "top 4 prompts of a pool of 3"),
        (DualPrompt, {"expert_blocks": [1, 2]}, cl_bench.InputError, "named twice"),
        (DualPrompt, {"expert_blocks": [5]}, cl_bench.NotApplicable, "this ViT's last is 4"),
        (CodaPrompt, {"blocks": [5]}, cl_bench.NotApplicable, "this ViT's last is 4"),
        (CodaPrompt, {"length": 3}, cl_bench.InputError, "must be even"),
    ],
)
def test_it_refuses_with_the_cause(cls, settings, error, words):
    with pytest.raises(error, match=words):
        made(cls, **settings)


@pytest.mark.parametrize(("settings", "expected"), [({}, (0, 0.01)), ({"init_range": [-1, 1]}, (-1, 1))])
def test_l2ps_prompts_start_within_their_range(settings, expected):
    problem = cl_bench.Problem("classification", (3, 8, 8), 4)
    prompts = cl_bench.make_learner("l2p", problem, 1, network=tiny.VIT, **settings).prompts.detach()
    assert tuple(map(float, prompts.aminmax())) == pytest.approx(expected, abs=expected[1] / 50)


def test_a_run_resumes_exactly_within_a_task(tmp_path, monkeypatch):
    stream = {"use": "class-split", "size": 7, "train_size": 6, "test_size": 10, "batch_size": 6}
    shallow = {"network": tiny.VIT | {"options": tiny.VIT["options"] | {"depth": 2}}}
    rows = [
        shallow | {"use": "l2p"},
        shallow | {"use": "dual-prompt", "shared_blocks": [0], "expert_blocks": [1]},
        shallow | {"use": "coda-prompt", "blocks": [0, 1]},
    ]
    metrics = ["pooled-accuracy", "online"]
    benchmark = {"name": "b", "stream": stream, "protocol": {"epochs": 3}, "metrics": metrics, "learners": rows}
    suite = {"name": "s", "seeds": [1], "benchmarks": [benchmark]}
    whole = cl_bench.run(suite, out=tmp_path / "whole", tasks=2, debug=True)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    cut = cl_bench.run(suite, out=tmp_path / "cut", tasks=2, debug=True)
    assert values(cut) == values(whole) != {}
    for row in rows:
        first, second = (cl_bench.load(tmp_path / out, "b", row["use"], 1).net for out in ("whole", "cut"))
        torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
