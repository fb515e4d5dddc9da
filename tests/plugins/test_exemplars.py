"""The herded store, PyCIL's protocol, and the methods that keep one network under it."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import cl_bench
from cl_bench.data.tasks import Tasks
from cl_bench.errors import BrokenContract
from cl_bench.records.model import Protocol
from cl_bench.running.loop import Loop
from cl_bench.running.timing import time_training
from cl_bench.running.wrapper import LearnerWrapper
from cl_bench.toolkit.schedules import read_schedule
from cl_bench_plugins.learners.common.exemplars import STEPS
from cl_bench_plugins.learners.herded_replay import HerdedReplay
from cl_bench_plugins.learners.lucir import Lucir
from cl_bench_plugins.learners.podnet import pod_spatial
from cl_bench_plugins.learners.weight_aligning import WeightAligning
from support import FIXTURES, records, run_here, stop_at_every_chance, values

RESNET = {"use": "resnet-32", "width": 4, "blocks": 1}
CONVNET = {"use": "convnet", "channels": [3, 3, 3], "hidden": [8]}
IN_ORDER = ((0, 1), (2, 3), (4, 5))
ICARL = {"shuffled": True, "form": "pycil", "temperature": 2, "optimizer": "sgd", "lr": 0.1, "momentum": 0.9}
ICARL |= {"weight_decay": 2e-4, "schedule": STEPS | {"milestones": [80, 120]}}
METHODS = {"herded-replay": {}, "weight-aligning": {}, "bic": {"sweeps": 2}, "lucir": {}, "podnet": {"proxies": 2}}
METHODS |= {"icarl": ICARL}
FIRST = {"epochs": 200, "out_of": 160, "weight_decay": 0.05, "schedule": STEPS | {"milestones": [120], "out_of": 200}}
COMPARED = {
    "herded-replay": {"buffer": 18, "first_task": FIRST},
    "weight-aligning": {"buffer": 18, "first_task": FIRST},
    "icarl": {"buffer": 18, "first_task": FIRST},
    "bic": {"buffer": 18, "held_out": 0.25},
    "lucir": {"per_class": 12},
    "podnet": {"per_class": 12},
}


class Clumps(cl_bench.Stream):
    """Each class of a task has `size` images, which lie about two centres."""

    problem = cl_bench.Problem("classification", (3, 8, 8), 6)

    def __init__(self, classes=IN_ORDER, size=12, batch_size=128):
        self.classes, self.size, self.batch_size, self.length = classes, size, batch_size, len(classes)

    def task(self, t):
        rng, count = np.random.default_rng(t), len(self.classes[t - 1])
        centres = np.tile(rng.integers(2, size=(2 * count, 3, 2, 2)).repeat(4, 2).repeat(4, 3), (self.size, 1, 1, 1))
        x = torch.tensor(215 * centres + rng.integers(40, size=centres.shape))[: count * self.size] / 255
        y = torch.tensor(self.classes[t - 1]).repeat(self.size)
        return cl_bench.Task(x, y, x, y)

    def task_classes(self, t):
        return self.classes[t - 1]


PROBE = torch.cat([Clumps().task(t).test_x[:1] for t in (1, 2, 3)])


def loop_of(name, stream=None, protocol=None, **settings):
    tasks = Tasks(stream or Clumps(), 1, torch.device("cpu"), protocol=Protocol(**{"epochs": 2} | (protocol or {})))
    settings = {"network": RESNET, "buffer": 18} | METHODS[name] | settings
    learner = cl_bench.make_learner(name, tasks.problem, 1, **settings)
    return Loop(tasks, LearnerWrapper(learner, tasks.problem), {}, boundaries=True)


def trained(name, tasks=3, **settings):
    loop = loop_of(name, **settings)
    for t in range(1, tasks + 1):
        assert loop.run_task(t, evaluated=False)
    return loop


def predicted(loop, x=PROBE):
    with loop.wrapper.observed():
        return loop.wrapper.predict(x)


def steps_of(loop):
    """A list that fills with the stage, the inputs, the labels and the first learning rate of each batch."""
    learner, steps = loop.wrapper.learner, []
    batches, descend = learner.batches, learner.descend

    class Noted:
        def __init__(self, task):
            self.batches = batches(task)

        def __len__(self):
            return len(self.batches)

        def __iter__(self):
            for x, y in self.batches:
                steps.append([learner.stage, x, y])
                yield x, y

    def noting_descend(loss):
        descend(loss)
        steps[-1][3:] = steps[-1][3:] or [learner.optimizer.param_groups[0]["lr"]]

    learner.batches, learner.descend = Noted, noting_descend
    return steps


def as_set(x):
    return {tuple(image.flatten().tolist()) for image in x}


def fill(net):
    """Weights that do not depend on torch's initialisers."""
    rng = np.random.default_rng(0)
    for weights in (p for p in net.parameters() if p.dim() > 1):
        weights.data = torch.tensor(rng.normal(size=weights.shape) / weights[0].numel() ** 0.5).float()


def compared(name):
    """Yields the loop after each task of four passes. A batch holds a whole pass, so that its order does not matter."""
    loop = loop_of(name, protocol={"epochs": 4}, **COMPARED[name])
    net = loop.wrapper.learner.net
    fill(net)
    first = net.head.weight.detach().clone().unflatten(0, (6, -1))
    for t in (1, 2, 3):
        net.head.weight.data.unflatten(0, (6, -1))[2 * t - 2 :] = first[2 * t - 2 :]  # As where the head grows.
        loop.run_task(t, evaluated=False)
        yield loop


def outputs_to_compare(name, loop):
    if name != "bic":
        return predicted(loop)
    with loop.wrapper.observed(), torch.no_grad():
        return loop.wrapper.learner.net(PROBE)  # Before the correction, in which PyCIL departs from the authors.


@pytest.mark.parametrize("name", COMPARED)
def test_after_each_task_it_predicts_as_the_reference_code_does(name):
    """The fixture names each repository, commit and file. They trained from these weights on these images."""
    reference = json.loads((FIXTURES / "exemplar-references.json").read_text())[name]
    for expected, loop in zip(map(torch.tensor, reference["outputs"]), compared(name), strict=False):
        torch.testing.assert_close(outputs_to_compare(name, loop)[:, : expected.shape[1]], expected, atol=2e-4, rtol=0)
        assert predicted(loop)[:, expected.shape[1] :].isneginf().all()


def test_herding_takes_what_brings_the_mean_nearest_and_cuts_earlier_classes_down():
    store, x = cl_bench.HerdedStore(4), torch.tensor([[0.0], [1], [4], [6], [10]])  # Their mean is 4.2.
    assert (store.examples(), store.add([], torch.clone)) == (None, 0)
    assert store.add([(x[:2], torch.full((2,), 7)), (x[2:], torch.full((3,), 7))], torch.clone) == 5
    assert store.exemplars[7].flatten().tolist() == [4, 6, 1, 10]
    store.add([(x[:1], torch.tensor([2]))], torch.clone)
    assert [part.flatten().tolist() for part in store.examples()] == [[4, 6, 0], [7, 7, 2]]
    store.add([(torch.tensor([[11.0]]), torch.tensor([7]))], torch.clone)  # With 4 and 6, the mean is 7.
    assert (store.exemplars[7].flatten().tolist(), len(store)) == ([6, 11], 3)


def test_a_store_gives_each_class_so_many_or_says_that_it_is_too_small():
    batches, store = [(torch.rand(9, 2), torch.arange(9) % 3)], cl_bench.HerdedStore(1, per_class=2)
    store.add(batches, torch.clone)
    assert store.examples()[1].tolist() == [0, 0, 1, 1, 2, 2]
    with pytest.raises(cl_bench.InputError, match="a buffer of 2 cannot hold one example of each of 3 classes"):
        cl_bench.HerdedStore(2).add(batches, torch.clone)
    with pytest.raises(ValueError, match="cannot take an iterator"):
        store.add(iter(batches), torch.clone)


def test_a_pass_is_the_task_and_the_store_shuffled_together_and_all_of_it_is_counted():
    loop = trained("herded-replay", 1, stream=Clumps(batch_size=10), network="mlp")
    stored, drawn, steps = loop.wrapper.learner.store.examples()[0], loop.wrapper.examples_drawn, steps_of(loop)
    loop.run_task(2, evaluated=False)
    assert [len(y) for _, _, y, _ in steps] == [10, 10, 10, 10, 2] * 2
    first, second = torch.cat([x for _, x, _, _ in steps]).chunk(2)
    assert as_set(first) == as_set(second) == as_set(stored) | as_set(loop.tasks[2].train_x)
    assert not torch.equal(first, second)
    assert all(y.min() < 2 <= y.max() for _, _, y, _ in steps[:4])
    assert loop.wrapper.examples_drawn - drawn == 2 * 42 + 2 * 24  # Herding reads the task twice.


def test_milestones_are_the_authors_at_their_passes_and_move_with_the_protocols():
    schedule = read_schedule(STEPS)
    assert [n for n in range(1, 170) if schedule.at(n, 170) != schedule.at(n - 1, 170)] == [60, 100, 140]
    assert [schedule.at(n, 6) for n in range(6)] == pytest.approx([1, 1, 1, 0.1, 0.01, 0.001])
    assert schedule.at(0, 1) == 1


@pytest.mark.parametrize(
    ("name", "settings", "later"),
    [
        ("bic", {}, [0.1] * 4 + [0.01] * 2 + [1e-3] * 2 + [1e-4]),
        ("bic", {"correction_epochs": 2}, [0.1, 0.01]),
        ("podnet", {}, [0.05] * 2),
        ("podnet", {"tuning_epochs": 0}, []),
    ],
)
def test_a_later_stage_follows_the_protocols_passes_unless_it_is_set(name, settings, later):
    loop = trained(name, 1, protocol={"epochs": 9}, network=CONVNET, first_task={"epochs": 1}, **settings)
    steps = steps_of(loop)
    loop.run_task(2, evaluated=False)
    assert [stage for stage, *_ in steps].count("main") == 9
    assert [lr for *_, lr in steps[9:]] == pytest.approx(later, rel=1e-6)


@pytest.mark.parametrize("only", [[24], [-1], [0.5], 3])
def test_a_task_gives_only_rows_that_it_has(only):
    loop = loop_of("herded-replay", network="mlp")
    loop.wrapper.learner.batches = lambda task: task.batches(only=only)
    with pytest.raises(BrokenContract, match="only must be a list of whole numbers from 0 to 23"):
        loop.run_task(1, evaluated=False)


def test_a_dry_run_times_few_of_the_passes():
    loop = loop_of("herded-replay", protocol={"epochs": 170}, network="mlp", first_task=FIRST)
    steps = steps_of(loop)
    assert time_training(loop, 0) > 0
    assert len(steps) == 4 + 3


def test_weight_aligning_scales_new_rows_to_the_old_ones_mean_length():
    learner = trained("weight-aligning", 2, stream=Clumps(((5, 0), (3, 1))), network="mlp", hidden=[1]).wrapper.learner
    head = learner.net[-1]
    head.weight.data[:, 0], bias = torch.tensor([2, 6, 9, -6, 9, -4]), head.bias.clone()
    learner.end_stage(None)
    assert head.weight[:, 0].tolist() == [2, 3, 9, -3, 9, -4]
    assert torch.equal(head.bias, bias)


def test_bic_fits_two_numbers_to_examples_that_its_first_stage_never_saw():
    loop = trained("bic", 2, held_out=0.5, penalty=2, sweeps=5)
    learner, steps, teacher = loop.wrapper.learner, steps_of(loop), copy.deepcopy(loop.wrapper.learner)
    assert not loop.run_task(3, False, lambda *_: learner.stage != "main")
    before, (_, x, y, _) = copy.deepcopy(learner.net).eval(), steps[0]
    teacher.net.eval()
    student = copy.deepcopy(learner.net)(x)
    kept = cross_entropy(student[:, :4] / 2, (teacher.predict(x)[:, :4] / 2).softmax(1))
    tried = copy.copy(learner)
    tried.net = copy.deepcopy(learner.net)
    torch.testing.assert_close(tried.loss(x, y), cross_entropy(student, y) / 3 + kept * 2 / 3)

    assert loop.run_task(3, evaluated=False)
    _, held_x, held_y, _ = steps[-1]
    assert (held_y.bincount().tolist(), len(x)) == ([2] * 6, 24 + 16 - 12)
    assert not as_set(held_x) & as_set(torch.cat([x for stage, x, _, _ in steps if stage == "main"]))
    now = learner.net.state_dict()
    assert [name for name, was in before.state_dict().items() if not torch.equal(was, now[name])] == ["correction"]

    def corrected(x):
        z = before(x).detach()
        return torch.cat([z[:, :4], pair[0] * z[:, 4:] + pair[1]], dim=1)

    optimizer = torch.optim.SGD([pair := torch.tensor([1.0, 0.0], requires_grad=True)], lr=0.1, momentum=0.9)
    for lr in (0.1, 0.1, 0.1, 0.01, 1e-3, 1e-4):  # Three sweeps in each of the two passes.
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        (cross_entropy(corrected(held_x), held_y) + 2 * pair[1] ** 2).backward()
        optimizer.step()
    torch.testing.assert_close(predicted(loop), corrected(PROBE))


def test_lucirs_ranking_term_and_its_weight_on_features():
    learner = loop_of("lucir", network="mlp").wrapper.learner
    learner.old, learner.new = torch.tensor([3]), torch.tensor([0, 1, 2])
    cosines = torch.tensor([[0.3, 0, 0.5, 0.6, 1, 1], [0, 1, 1, 1, 1, 1]])
    assert learner.ranking_term(cosines, torch.tensor([3, 0])) == pytest.approx(0.3)
    assert learner.ranking_term(cosines, torch.tensor([0, 0])) == 0

    learner.old, learner.new, y = torch.zeros(50, dtype=torch.int64), torch.ones(10, dtype=torch.int64), torch.ones(3)
    learner.teacher = copy.deepcopy(learner.net)
    for parameter in learner.teacher[-3].parameters():  # Its features point the other way, so 1 - cos is 2.
        parameter.data.neg_()
    extra = learner.loss(PROBE, y.long()) - cross_entropy(learner.net(PROBE), y.long())
    assert extra.item() == pytest.approx(2 * 11.18, abs=1e-2)


def test_podnets_losses():
    maps = torch.randn(2, 3, 4, 5, requires_grad=True)
    loss = pod_spatial(maps, -2 * maps.detach())
    assert loss == 0
    assert torch.autograd.grad(loss, maps)[0].isfinite().all()
    nca = loop_of("podnet").wrapper.learner.nca(torch.tensor([[1.0, 0, 0]]), torch.tensor([0]))
    assert nca.item() == pytest.approx(0.5514, abs=1e-4)


@pytest.mark.parametrize(("name", "settings"), [("lucir", {}), ("podnet", {"tuning_epochs": 0})])
def test_a_cosine_heads_old_rows_are_frozen_and_its_final_layer_is_true(name, settings):
    loop = trained(name, 1, stream=Clumps(((4, 1), (0, 5))), network=CONVNET, **settings)
    learner = loop.wrapper.learner
    before = learner.rows_of(learner.net).clone()
    loop.run_task(2, evaluated=False)
    assert [c for c in range(6) if torch.equal(learner.rows_of(learner.net)[c], before[c])] == [1, 4]
    assert learner.embed(PROBE).min() < 0
    parameters, outputs = learner.final_layer(PROBE, None)
    torch.testing.assert_close(outputs(*parameters), predicted(loop))


@pytest.mark.parametrize(("name", "settings"), [("lucir", {"classifier": "nearest-mean"}), ("icarl", {})])
def test_the_nearest_mean_predicts_without_embedding_the_store_again(name, settings):
    loop, sizes = trained(name, 2, network=CONVNET, **settings), []
    learner = loop.wrapper.learner
    means = [normalize(learner.embed(learner.store.exemplars[label])).mean(0) for label in range(4)]
    expected = -torch.cdist(normalize(learner.embed(PROBE)), normalize(torch.stack(means))).square()
    learner.net.register_forward_pre_hook(lambda net, inputs: sizes.append(len(inputs[0])))
    torch.testing.assert_close(predicted(loop)[:, :4], expected)
    assert sum(sizes) <= 2 * len(PROBE)


def test_icarls_means_follow_its_network_within_a_task():
    loop = trained("icarl", 1, network="mlp", shuffled=False)
    learner, task = loop.wrapper.learner, loop.tasks[2]
    learner.learn(task.train_x, task.train_y)
    mean = normalize(learner.embed(learner.exemplars[0]).mean(0), dim=0)
    torch.testing.assert_close(predicted(loop)[:, 0], -(learner.embed(PROBE) - mean).square().sum(1))


@pytest.mark.parametrize("name", METHODS)
def test_it_takes_tiny_tasks_classes_that_come_again_and_bfloat16(name):
    stream = Clumps(((4, 1), (0,), (1, 3), (0, 1, 3, 4)), size=1)
    loop = trained(name, 4, stream=stream, network=CONVNET, protocol={"epochs": 1, "precision": "bfloat16"})
    assert predicted(loop).isfinite().tolist() == [[True, True, False, True, True, False]] * 3
    assert {label: len(x) for label, x in loop.wrapper.learner.store.exemplars.items()} == {1: 3, 4: 2, 0: 2, 3: 2}


@pytest.mark.parametrize("name", ["bic", "podnet"])
def test_inherited_settings_take_effect(name):
    changes = [{}, {"head_lr": 0.5}, {"clip": 0.01}, {"loss_over": "task"}, {"optimizer": "adamw", "momentum": 0}]
    changes += [{"schedule": "constant"}, {"weight_decay": 0.1}]
    usual, *others = (predicted(trained(name, 2, network=CONVNET, **change)) for change in changes)
    assert not any(torch.equal(usual, other) for other in others)


def test_it_finds_a_tasks_classes_where_the_stream_does_not_say():
    silent = type("Silent", (cl_bench.Stream,), {"problem": Clumps.problem, "batch_size": 128, "task": Clumps().task})
    loops = [trained("weight-aligning", 2, stream=stream, network="mlp") for stream in (silent(), Clumps())]
    assert torch.equal(*map(predicted, loops))


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("podnet", {"network": "mlp"}, "needs a convolutional network"),
        ("bic", {"buffer": 11}, "must store two examples of each class"),
        ("herded-replay", {"buffer": 5}, "cannot hold one example of each of 6 classes"),
        ("herded-replay", {"first_task": {"out_of": 170}}, "out_of needs epochs"),
        ("icarl", {"shuffled": False, "first_task": FIRST}, "first_task needs shuffled: true"),
    ],
)
def test_it_refuses_with_the_reason(name, settings, reason):
    with pytest.raises((cl_bench.NotApplicable, ValueError), match=reason):
        loop_of(name, **settings)


@pytest.mark.parametrize(
    ("cls", "layer", "reason"),
    [
        (HerdedReplay, nn.Conv2d(3, 6, 8), "head is an nn.Linear"),
        (Lucir, nn.Linear(8, 2), "an output for each class"),
        (WeightAligning, nn.Linear(8, 2), "an output for each class"),
    ],
)
def test_it_needs_to_find_the_head(cls, layer, reason):
    with pytest.raises(cl_bench.NotApplicable, match=reason):
        cls(Clumps.problem, 1, network=lambda problem, seed: nn.Sequential(layer, nn.Flatten()))


def test_a_run_can_be_stopped_after_any_pass_of_any_stage(tmp_path, monkeypatch):
    learners = [{"use": name, "network": CONVNET, "buffer": 20} | METHODS[name] for name in ("bic", "podnet", "icarl")]
    stream = {"use": "class-split", "size": 7, "train_size": 60, "test_size": 30, "classes_per_task": 5}
    protocol = {"epochs": 2, "augment": ["RandomHorizontalFlip"]}
    suite = {"stream": stream, "metrics": ["average-accuracy", "weight-magnitude"], "protocol": protocol}
    whole = values(run_here(tmp_path / "whole", learners, **suite))
    stop_at_every_chance(monkeypatch, within_tasks=True)
    stages, load = [], Loop.load_state_dict
    monkeypatch.setattr(
        Loop, "load_state_dict", lambda loop, state: (load(loop, state), stages.append(state["place"]["passes_drawn"]))
    )
    assert values(run_here(tmp_path / "stopped", learners, **suite)) == whole
    assert set(stages) == {1, 2, 3}
    first, second = (records(tmp_path / name / "out") for name in ("whole", "stopped"))
    assert all(0 < first[key].examples_drawn == record.examples_drawn for key, record in second.items())
