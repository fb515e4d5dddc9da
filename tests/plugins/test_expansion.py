"""The methods that grow their network, and the ResNets and stages that they build on."""

import copy
import json
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench_plugins.learners.common.stages import remove_final_relu, stage_outputs, stages_of
from cl_bench_plugins.learners.dynamic_expansion import DynamicExpansion, auxiliary_labels
from cl_bench_plugins.learners.foster import Foster, class_weights
from cl_bench_plugins.learners.memo import Memo
from cl_bench_plugins.networks.resnet import Projection
from support import FIXTURES, run_here, stop_at_every_chance, values
from tiny import VIT

METHODS = {"dynamic-expansion": DynamicExpansion, "foster": Foster, "memo": Memo}
PROBLEM = cl_bench.Problem("classification", (3, 8, 8), 7)
ORDER = [1, 4, 0, 6, 2, 5]  # Two in each task. Class 3 never comes.
RESNET = {"use": "resnet-32", "width": 2, "blocks": 1}
PASSES, BATCH = 3, 14


def drawn(seed, *shape):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape).astype(np.float32))


IMAGES = drawn(0, 6, 8, 3, 8, 8) + drawn(1, 6, 1, 3, 1, 1)  # Eight of each class, in the order in which they come.
PROBES = IMAGES[::2, 0] + drawn(2, 3, 3, 8, 8) / 2


class Pass(list):
    """Batches in a fixed order, which tell the learner of each pass as the harness's do."""

    def __iter__(self):
        self.learner.on_epoch(0)
        return super().__iter__()


def start_task(learner, number, places=None):
    places = places or [2 * number - 2, 2 * number - 1]
    classes = [ORDER[place] for place in places]
    own = IMAGES[places].flatten(0, 1), torch.tensor(classes).repeat_interleave(8)

    class Task(cl_bench.TrainingTask):
        def plain_batches(self):
            return [own]

        def batches(self, extra=None):
            x, y = map(torch.cat, zip(own, extra, strict=True)) if extra else own
            count = math.ceil(len(y) / BATCH)
            made = Pass((x[start::count], y[start::count]) for start in range(count))
            made.learner = learner
            return made

    task = Task(number, 3, classes, ORDER[: 2 * number], 16, PASSES, BATCH, 2 * PASSES)
    learner.net.train()
    learner.on_task_start(task)
    return task


def teach(learner, *numbers, places=None):
    for number in numbers:
        with cl_bench.own_randomness(number):
            task = start_task(learner, number, places)
            while learner.learn_task(task):
                pass
            getattr(learner, "on_task_end", lambda: None)()
    return learner


def build(name, **settings):
    return METHODS[name](PROBLEM, 0, **{"network": RESNET, "buffer": 12, "lr": 0.02} | settings)


@torch.no_grad()
def scores(learner):
    learner.net.eval()
    return learner.predict(PROBES)


def is_unchanged(module, before):
    return all(map(torch.equal, module.state_dict().values(), before.state_dict().values()))


@torch.no_grad()
def fill_convolutions(net):
    for seed, layer in enumerate(module for module in net.modules() if isinstance(module, nn.Conv2d)):
        layer.weight.copy_(drawn(10 + seed, *layer.weight.shape) / math.sqrt(layer.weight[0].numel()))


@torch.no_grad()
def fill_head(weight, a=0, nonlinearity=None):
    """In place of the heads' random initialiser. A class's row goes by its place in the order."""
    if nonlinearity == "linear":
        rows = drawn(3, 7, 192)[: len(weight), : weight.shape[1]] / 8
        weight.copy_(rows[np.argsort([*ORDER, 3])] if len(weight) == PROBLEM.outputs else rows)


STEPS = {"use": "step", "unit": "epoch", "milestones": [2]}
AS_IN_PYCIL = {
    "dynamic-expansion": {"schedule": STEPS, "weight_decay": 0.02, "first_task": {"weight_decay": 0.05}},
    "memo": {"schedule": STEPS, "weight_decay": 0.02, "auxiliary": 0.5},
    "memo with a frozen trunk": {"schedule": STEPS, "weight_decay": 0.02, "train_trunk": False},
    "foster": {"beta1": 0.9, "beta2": 0.8, "weight_decay": 0.05, "compression_epochs": 2},
    "foster with the student": {
        **{"beta1": [0.9, 0.7], "beta2": 0.8, "weight_decay": 0.05, "compression_epochs": 2},
        **{"strength": 0.5, "temperature": 3, "predicts": "student"},
    },
}


def course_of(case, monkeypatch):
    """For each of three tasks: every step's loss, the scores on three images, and the images that are stored."""
    monkeypatch.setattr(nn.init, "kaiming_uniform_", fill_head)
    settings = {"network": {"use": "resnet-32", "blocks": 1}, "buffer": 12, "lr": 0.02} | AS_IN_PYCIL[case]
    learner, losses = cl_bench.make_learner(case.split()[0], PROBLEM, 0, **settings), []
    fill_convolutions(learner.net)
    descend = learner.descend
    learner.descend = lambda loss: (losses.append(loss.item()), descend(loss))
    for number in (1, 2, 3):
        teach(learner, number)
        stored = torch.cdist(learner.store.examples()[0].flatten(1), IMAGES.flatten(0, 1).flatten(1)).argmin(1)
        found = scores(learner)[:, ORDER[: 2 * number]]
        yield {"losses": losses.copy(), "scores": found.flatten().tolist(), "stored": stored.tolist()}
        losses.clear()


@pytest.mark.parametrize("case", AS_IN_PYCIL)
def test_three_tasks_go_as_they_do_in_pycil(case, monkeypatch):
    """The numbers are from LAMDA-CL/PyCIL at f3509b8: models/der.py, memo.py and foster.py, on its CIFAR ResNet."""
    expected = json.loads((FIXTURES / "pycil-expansion.json").read_text())[case]
    for ours, theirs in zip(course_of(case, monkeypatch), expected, strict=True):
        assert ours["losses"] == pytest.approx(theirs["losses"], abs=2e-3)
        assert ours["scores"] == pytest.approx(theirs["scores"], abs=2e-3)
        assert ours["stored"] == theirs["stored"]


def test_the_auxiliary_head_has_one_label_for_all_old_classes():
    assert auxiliary_labels(torch.tensor([3, 10, 12]), torch.arange(10, 15)).tolist() == [0, 1, 3]
    assert auxiliary_labels(torch.tensor([0, 7, 9]), torch.tensor([7, 0])).tolist() == [2, 1, 0]


def test_fosters_weights_favour_the_class_with_few_examples():
    assert class_weights(torch.tensor([20, 0, 500]), 0.97).tolist() == pytest.approx([1.3734, 1, 0.6266], abs=1e-4)


def test_earlier_backbones_and_their_features_never_change():
    learner = teach(build("dynamic-expansion"), 1, 2)
    before = copy.deepcopy(learner.net).eval()
    net = teach(learner, 3).net.eval()
    assert [is_unchanged(net.branches[i], before.branches[min(i, 1)]) for i in range(3)] == [True, True, False]
    assert torch.equal(net.features(PROBES)[:, :16], before.features(PROBES))
    assert net.auxiliary is None


@pytest.mark.parametrize("train_trunk", [True, False])
def test_memo_copies_only_the_last_stage(train_trunk):
    learner = teach(build("memo", train_trunk=train_trunk), 1)
    before = copy.deepcopy(learner.net)
    net = teach(learner, 2).net
    assert is_unchanged(net.branches[0], before.branches[0])
    assert is_unchanged(net.body.stem, before.body.stem) is not train_trunk
    added = len(list(net.parameters())) - len(list(before.parameters()))
    assert added == len(list(cl_bench.make_network(RESNET, PROBLEM, 0).blocks[-1].parameters()))


def test_memo_with_an_empty_trunk_is_dynamic_expansion():
    memo, whole = (teach(build(name, network="mlp", hidden=[5]), 1, 2, 3) for name in ("memo", "dynamic-expansion"))
    assert torch.equal(scores(memo), scores(whole))


def test_fosters_student_never_grows_and_is_the_same_whichever_model_predicts():
    boosted, small = (teach(build("foster", predicts=which), 1, 2, 3) for which in ("boosted", "student"))
    assert (len(boosted.net.branches), len(small.net.branches), small.student) == (2, 1, None)
    assert is_unchanged(boosted.student, small.net)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(
    "network",
    ["mlp", {"use": "convnet", "channels": [2, 2, 2]}, {"use": "resnet-18", "width": 2}, VIT],
    ids=["mlp", "convnet", "resnet-18", "vit"],
)
def test_it_grows_other_networks_and_takes_a_class_again(name, network):
    learner = teach(teach(build(name, network=network), 1), 2, places=[1, 2])
    assert len(learner.net.branches) == 2
    assert scores(learner).isfinite().all(0).nonzero()[:, 0].tolist() == sorted(ORDER[:3])


class Residual(nn.Module):
    def __init__(self, problem, seed):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([nn.Linear(192, 192)]), nn.Linear(192, 7)

    def forward(self, x):
        return self.head(x.flatten(1) + self.blocks[0](x.flatten(1)))


def with_softmax(problem, seed):
    return cl_bench.network(problem, seed, [4]).append(nn.LogSoftmax(1))


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("dynamic-expansion", {"network": "mlp", "hidden": []}, "layers to train before the head"),
        ("foster", {"network": with_softmax}, "output is that of one nn.Linear"),
        ("memo", {"network": "mlp", "hidden": []}, "a network in stages"),
        ("memo", {"network": Residual}, "stages follow one another"),
    ],
)
def test_a_network_that_cannot_grow_is_refused(name, settings, reason):
    with pytest.raises(cl_bench.NotApplicable, match=reason):
        build(name, **settings)


def test_a_run_that_stops_after_every_pass_ends_the_same(tmp_path, monkeypatch):
    stream = {"use": "class-split", "size": 7, "train_size": 12, "test_size": 20, "batch_size": 6, "tasks": 3}
    rows = [{"use": name, "network": RESNET, "buffer": 12} for name in ("dynamic-expansion", "foster")]
    rows += [{"use": "memo", "network": RESNET, "buffer": 12, "train_trunk": False}]
    suite = {"stream": stream, "protocol": {"epochs": 2}, "metrics": ["average-accuracy", "weight-magnitude"]}
    whole = values(run_here(tmp_path / "whole", rows, **suite))
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run_here(tmp_path / "cut", rows, **suite)) == whole
    assert {(row, task) for row, _, _, task, _ in whole} >= {(name, 3) for name in METHODS}


def test_resnet_32_has_the_size_and_the_start_of_pycils():
    net = cl_bench.make_network("resnet-32", PROBLEM, 0)
    assert sum(p.numel() for p in net.parameters()) - 65 * 7 == 463_504
    widening = net.blocks[2][0].conv1
    assert widening.weight.std().item() == pytest.approx(math.sqrt(2 / (9 * 64)), rel=0.03)
    assert cl_bench.initial_bound(widening) == pytest.approx(math.sqrt(6 / (9 * 64)))


def test_a_projection_is_a_strided_convolution():
    layer, x = Projection(3, 6, 1, stride=2, bias=False), drawn(0, 2, 3, 7, 8)
    torch.testing.assert_close(layer(x), functional.conv2d(x, layer.weight, stride=2))


@pytest.mark.parametrize("network", [RESNET, {"use": "resnet-18", "width": 2}], ids=["resnet-32", "resnet-18"])
def test_a_resnets_maps_and_their_gradients_have_channels_last_even_for_grey_images(network):
    net = cl_bench.make_network(network, cl_bench.Problem("classification", (1, 16, 16), 2), 0)
    with stage_outputs(net) as maps:
        gradients = torch.autograd.grad(net(drawn(0, 2, 1, 16, 16)).sum(), maps)
    assert {each.stride(1) for each in (*maps, *gradients)} == {1}


@pytest.mark.parametrize(
    ("network", "widths"),
    [(RESNET, [2, 4, 8]), ({"use": "timm", "model": "test_resnet"}, [32, 48, 192, 96]), ("mlp", [100, 100])],
    ids=["resnet-32", "timm", "mlp"],
)
def test_the_last_stage_can_lose_its_final_relu(network, widths):
    net = cl_bench.make_network(network, PROBLEM, 0).eval()
    remove_final_relu(net, stages_of(net)[-1])
    with stage_outputs(net) as maps:
        net(PROBES)
    assert [each.shape[1] for each in maps] == widths
    assert [bool(each.min() < 0) for each in maps] == [False] * (len(widths) - 1) + [True]


def test_crelu_follows_a_resnets_last_relu_to_the_head():
    net = cl_bench.make_learner("crelu", PROBLEM, 0, network=RESNET).net
    assert [layer.in_features for layer in net.modules() if isinstance(layer, nn.Linear)] == [2 * 8]
