"""The built-in networks, and every method on a network that is not its own."""

import copy
import itertools
import math

import pytest
import torch
from torch import nn

import cl_bench
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.parameters import signature_of
from cl_bench_plugins.learners.common.units import hidden_layers
from support import FIXTURES, run_here, values
from teaching import LEARNERS, ON_A_VIT, OWN_LOOP

RESIDUAL = FIXTURES / "residual.py"
CIFAR, IMAGES = (cl_bench.Problem("classification", (3, side, side), 10) for side in (32, 8))
STREAM = {"use": "class-split", "dataset": "mnist", "size": 7, "train_size": 40, "test_size": 20, "batch_size": 10}
LEFT_OUT = {"separate-networks", "xdg", *OWN_LOOP, *ON_A_VIT}  # The first two need task labels.
TAKE_A_NETWORK = [
    name for name, cls in LEARNERS.items() if signature_of(cls, "learner").shapes_the_mlp and name not in LEFT_OUT
]
# Settings under which each mechanism acts within a few batches.
EAGER = {
    "avalanche": {"experience_size": 10},
    "continual-backprop": {"replacement_rate": 0.3, "maturity": 1},
    "maml": {
        "keep": 1,
        "parts": 2,
        "support": 2,
        "queries": 2,
        "buffer": 20,
        "inner_steps": 1,
        "update_probability": 1,
    },
    "generative-replay": {"vae_hidden": [8], "latent": 2},
    "redo": {"period": 2, "threshold": 0.9},
    "self-normalized-resets": {"threshold": 1},
}
# maml has no features, and the others predict by class means, with no final layer.
EXPECTED_GAPS = [
    (name, metric) for name in ("icarl", "scr") for metric in ("effective-rank", "effective-rank/relative")
]
EXPECTED_GAPS = sorted([*EXPECTED_GAPS, ("maml", "dead-units")])


def teach(learner, *sizes):
    """As one task."""
    batches = [batch(size=size) for size in sizes]
    for x, y in batches:
        learner.learn_block(x, y, 10, False) if hasattr(learner, "learn_block") else learner.learn(x, y)
    if hasattr(learner, "train_more"):
        getattr(learner, "review_task", len)(batches), learner.on_task_end(), learner.train_more()


def batch(problem=IMAGES, size=6):
    generator = torch.Generator().manual_seed(size)
    return torch.rand(size, *problem.input_shape, generator=generator), torch.arange(size) % problem.outputs


def count(net):
    return sum(parameter.numel() for parameter in net.parameters())


@pytest.mark.parametrize(
    ("network", "parameters"),
    [
        ("resnet-18", 11_173_962),
        ({"use": "resnet-18", "width": 20}, 1_094_750),
        ("convnet", 2432 + 18_496 + 73_856 + 513 * 128 + 129 * 128 + 1290),
    ],
)
def test_the_networks_have_the_published_sizes(network, parameters):
    assert count(cl_bench.make_network(network, CIFAR, 0)) == parameters


def test_weights_depend_on_the_seed_alone_and_leave_the_generator_as_it_was():
    state = torch.get_rng_state()
    first, again, other = (cl_bench.make_network("convnet", IMAGES, seed)[0].weight for seed in (1, 1, 2))
    assert (torch.equal(first, again), torch.equal(first, other)) == (True, False)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(cl_bench.make_learner("replay", IMAGES, 1, network="convnet").net[0].weight, first)


def test_a_parameter_that_no_suite_could_give_is_refused():
    with pytest.raises(cl_bench.InputError, match="call the class itself"):
        cl_bench.make_learner("replay", IMAGES, 1, network=lambda problem, seed: nn.Flatten())


def test_dense_init_changes_the_dense_layers_and_leaves_the_convolutions():
    usual, xavier = (cl_bench.make_network("convnet", CIFAR, 1, dense_init=init) for init in ("torch", "xavier"))
    for before, layer in zip(usual, xavier, strict=True):
        if isinstance(layer, nn.Linear):
            bound = (6 / (layer.in_features + layer.out_features)) ** 0.5
            assert float(layer.weight.detach().abs().max()) == pytest.approx(bound, rel=0.01)
            assert cl_bench.initial_bound(layer) == pytest.approx(bound)
            assert not layer.bias.any()
        else:
            torch.testing.assert_close(layer.state_dict(), before.state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_an_outsiders_resnet_trains_under_every_baseline_and_an_entrant_and_resumes_bit_for_bit(tmp_path):
    rows = [{"use": name, "boundaries": True, **EAGER.get(name, {})} for name in TAKE_A_NETWORK]
    metrics = ["forward", "effective-rank", "weight-magnitude", "dead-units"]
    suite = {"stream": STREAM, "metrics": metrics, "plugins": [RESIDUAL], "defaults": {"network": "residual"}}
    everyone = {"learner": [*TAKE_A_NETWORK, "decayed"]}
    run_here(tmp_path / "cut", rows, everyone | {"tasks": 1}, **suite)
    resumed, whole = (run_here(tmp_path / name, rows, everyone | {"tasks": 2}, **suite) for name in ("cut", "whole"))
    assert values(resumed) == values(whole)
    assert len(TAKE_A_NETWORK) > 20
    assert set(whole.leaderboard.network) == {"residual"}
    lacking = whole.leaderboard[whole.leaderboard["mean"].isna()]
    assert sorted(zip(lacking.learner, lacking.metric, strict=True)) == EXPECTED_GAPS
    untrained = cl_bench.make_network(
        "residual", cl_bench.make_stream("class-split", 1, size=7).problem, 1, plugin=RESIDUAL
    )
    for name in everyone["learner"]:
        cut, unbroken = (cl_bench.load(tmp_path / folder / "out", "b", name, 1).net for folder in ("cut", "whole"))
        assert all(map(torch.equal, cut.state_dict().values(), unbroken.state_dict().values())), name
        stems = [module.weight for net in (cut, untrained) for module in net.modules() if isinstance(module, nn.Conv2d)]
        assert not torch.equal(stems[0], stems[-3]), name


@pytest.mark.parametrize("name", TAKE_A_NETWORK)
def test_frozen_parts_stay_as_they_are(name):
    network = {"use": "residual", "frozen": True}
    learner = cl_bench.make_learner(name, IMAGES, 1, plugin=RESIDUAL, network=network, **EAGER.get(name, {}))
    before = {parameter: parameter.clone() for parameter in learner.net.parameters()}
    teach(learner, 10, 11, 12, 13)
    assert [torch.equal(now, was) for now, was in before.items() if not now.requires_grad] == [True, True]
    assert not all(torch.equal(now, was) for now, was in before.items())


def test_clipping_takes_a_foreign_layers_bound_from_its_fan_in_and_leaves_norms_alone():
    learner = cl_bench.make_learner("weight-clipping", IMAGES, 1, plugin=RESIDUAL, network="residual", kappa=0.5)
    learner.learn(*batch())
    assert float(learner.net.first.weight.detach().abs().max()) == pytest.approx(0.5 / math.sqrt(4 * 9))
    assert learner.net.first_norm.weight.min() > 0.99


def test_the_units_of_resnet_18_are_the_channels_on_its_longest_path():
    net = cl_bench.make_network("resnet-18", IMAGES, 0, width=2)
    blocks = [block for stage in net.blocks for block in stage]
    path = [net.stem[0], *(layer for block in blocks for layer in (block.conv1, block.conv2)), net.head]
    found = hidden_layers(net, IMAGES)
    assert [(each.layer, each.following) for each in found] == list(itertools.pairwise(path))
    assert [each.norms for each in found[:3]] == [[net.stem[1]], [blocks[0].bn1], [blocks[0].bn2]]


@pytest.mark.parametrize("name", ["continual-backprop", "redo", "self-normalized-resets"])
def test_a_dead_channel_is_renewed_with_its_norm(name):
    settings = {
        "continual-backprop": {"replacement_rate": 0.25, "maturity": 0, "utility": "contribution"},
        "redo": {"period": 1, "threshold": 0},
        "self-normalized-resets": {"threshold": 1},
    }[name]
    learner = cl_bench.make_learner(name, IMAGES, 1, plugin=RESIDUAL, network="residual", lr=0, **settings)
    net = learner.net
    net.first_norm.bias.data[2] = -100
    before = net.first.weight.clone()
    learner.learn(*batch())
    # The layer before may have lost a unit too, which zeroes a column of this one.
    assert ((net.first.weight != before).flatten(1).float().mean(1) > 0.5).tolist() == [False, False, True, False]
    assert (net.second.weight.abs().sum((0, 2, 3)) == 0).tolist() == [False, False, True, False]
    assert (net.first_norm.bias[2], net.first_norm.running_mean[2], net.first_norm.running_var[2]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("middle", "reason"),
    [
        (lambda: [nn.Conv2d(4, 4, 1, groups=2)], "'0' and '1': one of them is a grouped convolution"),
        (lambda: [nn.ChannelShuffle(2), nn.Conv2d(4, 4, 1)], "mixed or reordered"),
        (lambda: [nn.Linear(8, 8)], "applied at each position"),
        (lambda: [nn.Conv2d(4, 4, 1)] * 2, "used more than once"),
    ],
)
def test_a_method_on_units_says_what_it_cannot_follow(middle, reason):
    def network(problem, seed):
        return nn.Sequential(nn.Conv2d(3, 4, 1), *middle(), nn.Flatten(), nn.Linear(256, 10))

    with pytest.raises(cl_bench.NotApplicable, match=reason):
        Catalog().find("learner", "redo").load()(IMAGES, 1, network=network)


@pytest.mark.parametrize("part", ["whole", "head"])
@pytest.mark.parametrize("name", [name for name in TAKE_A_NETWORK if name != "scr"])  # It trains no head.
def test_a_replaced_net_is_trained_or_refused(name, part):
    learner = cl_bench.make_learner(name, IMAGES, 1, **EAGER.get(name, {}))
    if part == "whole":
        learner.net = copy.deepcopy(learner.net)
    net = learner.net
    net[-1] = copy.deepcopy(net[-1])
    before = net[-1].weight.clone()
    try:
        teach(learner, 20, 20, 20)
    except cl_bench.InputError as error:
        assert ("has been replaced" if name == "avalanche" else "a kernel cannot follow") in str(error)
    else:
        assert learner.net is net
        assert not torch.equal(before, net[-1].weight)
