"""Every built-in GradientLearner follows a network that changes, and resumes exactly, or says why it cannot."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional

import cl_bench
from cl_bench.state.capture import capture
from cl_bench.state.restore import restore
from support import FIXTURES
from teaching import GRADIENT_LEARNERS, PROBLEM, batches_of, build, task_number, teach, weights_of


def widened(layer, rows=0, columns=0):
    """A new layer that begins with the old one's weights."""
    new = nn.Linear(layer.in_features + columns, layer.out_features + rows)
    with torch.no_grad():
        new.weight[: layer.out_features, : layer.in_features] = layer.weight
        new.bias[: layer.out_features] = 0 if layer.bias is None else layer.bias
    return new


class Adapted(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer, self.adapter = layer.requires_grad_(False), nn.Linear(layer.in_features, layer.out_features)

    def forward(self, h):
        return self.layer(h) + self.adapter(h)


class Heads(nn.ModuleList):
    def forward(self, h):
        return torch.cat([head(h) for head in self], dim=1)


def more_rows(net, t):
    net[-1] = widened(net[-1], rows=2) if t > 1 else nn.Linear(net[-1].in_features, 2)


def more_rows_in_place(net, t):
    for parameter in net[-1].parameters():
        parameter.data = (
            torch.cat([parameter.data, torch.ones_like(parameter[:2]) / 9]) if t > 1 else parameter.data[:2]
        )


def more_heads(net, t):
    width = (net[-1][0] if t > 1 else net[-1]).in_features
    net[-1] = Heads([*(net[-1] if t > 1 else ()), nn.Linear(width, 2)])


def new_layer(net, t):
    width = net[-1].in_features
    net.insert(len(net) - 1, nn.Sequential(nn.Linear(width, width), nn.ReLU()))


def adapter(net, t):
    if t == 2:
        net[1] = Adapted(net[1])


def frozen_for_a_task(net, t):
    net[1].requires_grad_(t != 2)


CHANGES = [more_rows, more_rows_in_place, more_heads, new_layer, adapter, frozen_for_a_task]
REFUSED = {
    "reset-at-boundaries": ({more_rows, more_rows_in_place, more_heads, new_layer, adapter}, "lacks the shape"),
    "xdg": ({more_heads, new_layer}, "gates are for the old ones"),
}
# The first two have no stack of layers to change, and Avalanche's strategies follow a network in their own way.
NAMES = sorted(GRADIENT_LEARNERS.keys() - {"generative-classifier", "separate-networks", "linear-probe", "avalanche"})
NAMES.remove("scr")  # It never trains a head.


def growing(name, change, **settings):
    class Growing(GRADIENT_LEARNERS[name]):
        def on_task_start(self, task):
            with cl_bench.own_randomness(task.number):
                change(self.net, task.number)
            super().on_task_start(task)

    return build(name, Growing, **settings)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", NAMES)
def test_what_is_trainable_is_trained_and_the_learner_resumes_exactly(name, change):
    learner, (refused, reason) = growing(name, change), REFUSED.get(name, ((), ""))
    if change in refused:
        with pytest.raises(cl_bench.InputError, match=reason):
            teach(learner, 1, 2, 3)
        return
    teach(learner, 1)
    at_start = {}
    teach(learner, 2, before=lambda: at_start.update({p: p.detach().clone() for p in learner.net.parameters()}))
    for parameter, values in at_start.items():
        assert parameter.isfinite().all()
        if parameter.dim() == 2 and (parameter.requires_grad or name not in ("joint", "gdumb")):
            assert torch.equal(parameter, values) != parameter.requires_grad

    resumed = growing(name, change)
    restore(resumed, capture(learner), PROBLEM.device)
    for each in (learner, resumed):
        teach(each, 3)
    assert torch.equal(weights_of(learner), weights_of(resumed))
    assert learner.predict(batches_of(1)[0][0]).shape[1] == PROBLEM.outputs


@pytest.mark.parametrize("name", [*NAMES, "linear-probe"])
def test_a_copy_that_is_swapped_in_between_two_batches_changes_nothing(name):
    plain = {"optimizer": "sgd", "momentum": 0.0} if name != "adaptive-upgd" else {}
    kept, swapped = build(name, **plain), build(name, **plain)

    def swap():
        swapped.net[-1] = copy.deepcopy(swapped.net[-1])

    teach(kept, 1, 2, 3)
    teach(swapped, 1, 2, 3, midway=swap)
    torch.testing.assert_close(weights_of(swapped), weights_of(kept))


def test_old_rows_keep_their_importance_and_new_ones_have_none():
    learner = growing("ewc", more_rows)
    teach(learner, 1)
    importance, anchor = learner.importances[-2].clone(), learner.anchors[-2].clone()
    learner.on_task_start(task_number(2))
    assert importance.any()
    assert torch.equal(learner.importances[-2], functional.pad(importance, (0, 0, 0, 2)))
    assert torch.equal(learner.anchors[-2], torch.cat([anchor, learner.net[-1].weight[2:]]))


def test_a_layer_that_is_drawn_afresh_is_new():
    learner = build("si")
    teach(learner, 1)
    learner.net[-1] = nn.Linear(learner.net[-1].in_features, PROBLEM.outputs)
    learner.follow_network()
    assert [bool(omega.any()) for omega in learner.omega[::2]] == [True, True, False]


@pytest.mark.parametrize(("name", "state"), [("online-ewc", "importances"), ("l2-init", "initial")])
def test_a_weight_keeps_its_state_while_it_is_frozen(name, state):
    learner = growing(name, frozen_for_a_task)
    teach(learner, 1)
    before = learner.by_weight(getattr(learner, state))[learner.net[1].weight].clone()
    teach(learner, 2)
    learner.on_task_start(task_number(3))
    assert torch.equal(learner.by_weight(getattr(learner, state))[learner.net[1].weight], before)


@pytest.mark.parametrize("name", ["backprop", "l2", "continual-backprop"])
def test_within_a_task_only_a_new_layer_starts_adam_afresh(name):
    learner = build(name, **{"l2": {"strength": 0}, "continual-backprop": {"replacement_rate": 0}}.get(name, {}))
    net = cl_bench.network(PROBLEM, 1, [8, 8])
    optimizer = torch.optim.Adam(net.parameters())
    for number, (x, y) in enumerate(batches_of(1) * 2):
        if number == 3:
            net[-1] = nn.Linear(8, PROBLEM.outputs)
            learner.net[-1] = copy.deepcopy(net[-1])
            optimizer.add_param_group({"params": net[-1].parameters()})
        learner.learn(x, y)
        optimizer.zero_grad()
        PROBLEM.loss(net(x), y).backward()
        optimizer.step()
    torch.testing.assert_close(learner.net.state_dict(), net.state_dict())


def test_old_units_keep_their_ages_when_a_layer_widens():
    learner = build("continual-backprop")
    teach(learner, 1)
    learner.net[3], learner.net[5] = widened(learner.net[3], rows=2), widened(learner.net[5], columns=2)
    learner.learn(*batches_of(2)[0])
    assert [ages.tolist() for ages in learner.ages] == [[5] * 8, [5] * 8 + [1] * 2]


def test_der_holds_a_class_that_it_did_not_store_to_the_lowest_score_that_it_did():
    learner = growing("der", more_rows, replay=16)
    teach(learner, 1)
    learner.on_task_start(task_number(2))
    (old_x, stored), (x, y) = learner.memory.sample(16), batches_of(2)[0]
    targets = torch.cat([stored[:, :2], stored[:, :2].amin(1, keepdim=True).expand(-1, 2)], dim=1)
    expected = PROBLEM.loss(learner.net(x), y) + functional.mse_loss(learner.net(old_x), targets)
    torch.testing.assert_close(learner.loss(x, y), expected)


def test_avalanche_trains_a_head_that_has_grown_and_resumes():
    learner, resumed = growing("avalanche", more_rows), growing("avalanche", more_rows)
    teach(learner, 1)
    at_start = []
    teach(learner, 2, before=lambda: at_start.append(learner.net[-1].weight.detach().clone()))
    assert not torch.equal(learner.net[-1].weight, *at_start)
    restore(resumed, capture(learner), PROBLEM.device)
    for each in (learner, resumed):
        teach(each, 3)
    assert torch.equal(weights_of(learner), weights_of(resumed))


@pytest.mark.parametrize("name", ["ewc", "gdumb", "hare-and-tortoise"])
def test_the_state_of_an_earlier_release_is_not_taken_for_a_change(name):
    assert not cl_bench.load(FIXTURES / "every-learner/format-2/results", "images", name, 1).follow_network()


def test_a_kernel_says_that_it_cannot_follow():
    learner = cl_bench.make_learner("l2", PROBLEM, 1)
    learner.net[1].requires_grad_(False)
    with pytest.raises(cl_bench.InputError, match="engine: torch"):
        learner.learn_block(*batches_of(1)[0], 4, False)
