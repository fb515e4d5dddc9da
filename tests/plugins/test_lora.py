"""The toolkit's LoRA, a network's `lora`, and the LoRA methods."""

import copy
from unittest import mock

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close

import cl_bench
from cl_bench_plugins.learners.common import squared_gradients
from cl_bench_plugins.learners.ewc import Ewc
from cl_bench_plugins.learners.inf_lora import InfLora, extended, free_directions
from cl_bench_plugins.learners.lora import SequentialLora
from cl_bench_plugins.learners.lwf import Lwf
from cl_bench_plugins.learners.mag_max import MagMax
from cl_bench_plugins.learners.o_lora import OLora
from cl_bench_plugins.learners.sd_lora import SdLora
from cl_bench_plugins.learners.task_arithmetic import TaskArithmetic
from filled_vit import (
    ONE_BLOCK,
    PROBLEM,
    STREAM,
    TEST_X,
    VIT,
    batches_of,
    drawn,
    filled_vit,
    finish,
    follow_reference,
    start,
    teach,
)
from support import examples, run_here, stop_at_every_chance, values
from tiny_text import write_bert

METHODS = {"lora": SequentialLora, "o-lora": OLora, "inf-lora": InfLora, "sd-lora": SdLora}
TOKENS = torch.tensor([[2, 7, 8, 9, 3, 0, 0], [2, 11, 3, 0, 0, 0, 0], [2, 5, 6, 7, 8, 9, 3], [2, 20, 21, 3, 0, 0, 0]])


def build(cls, **settings):
    return cls(PROBLEM, 0, **{"network": filled_vit, "rank": 2, "lr": 0.02} | settings)


def fill(lora):
    for place, pair in enumerate(lora.pairs):
        pair.b.data = 0.3 * drawn(f"b {place}", *pair.b.shape)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A problem, and its network."""
    folder = str(write_bert(tmp_path_factory.mktemp("bert")))
    return cl_bench.Problem("classification", (7,), 6, tokenizer=folder), {"use": "hugging-face", "path": folder}


def test_new_pairs_add_nothing_and_only_they_and_the_head_are_trained():
    plain, net = (cl_bench.make_network(VIT | more, PROBLEM, 1) for more in ({}, {"lora": {"rank": 3}}))
    assert torch.equal(net(TEST_X), plain(TEST_X))
    trained = [tuple(weight.shape) for weight in net.parameters() if weight.requires_grad]
    assert trained == [(3, 16), (16, 3)] * 4 + [(6, 16), (6,)]


@pytest.mark.parametrize("targets", [["query"], ["key"], ["value", "query"]])
def test_merging_changes_no_output_and_only_the_targets_thirds_by_rank_r(targets):
    net = filled_vit()
    weight = net.body.blocks[0].attn.qkv.weight
    before, lora = weight.clone(), cl_bench.Lora(net, 2, targets, scale=3)
    fill(lora)
    wanted = net(TEST_X)
    lora.merge_and_add()
    assert_close(net(TEST_X), wanted)
    ranks = [int(torch.linalg.matrix_rank(third, atol=1e-5)) for third in (weight - before).chunk(3)]
    assert ranks == [2 * (name in targets) for name in ("query", "key", "value")]


def test_frozen_pairs_stay_in_force_and_untrained_ones_are_dropped():
    lora = cl_bench.Lora(net := filled_vit(), 2, ["value", "mlp.fc1"], scale=3)
    lora.freeze_and_add()
    for _ in range(2):
        fill(lora)
        wanted = net(TEST_X)
        lora.freeze_and_add()
        assert_close(net(TEST_X), wanted)
    assert [tuple(pair.old_b.shape) for pair in lora.pairs] == [(16, 4), (64, 4)] * 2


def test_a_model_that_reads_the_weight_and_never_calls_the_layer_gets_its_pairs():
    net = timm.create_model("beit_base_patch16_224", img_size=8, **VIT["options"], init_values=1.0, num_classes=6)
    plain, lora = net(TEST_X), cl_bench.Lora(net, 2)
    fill(lora)
    changed = net(TEST_X)
    assert not torch.equal(changed, plain)
    lora.merge_and_add()
    assert_close(net(TEST_X), changed)
    with pytest.raises(cl_bench.NotApplicable, match="never calls"):
        build(InfLora, network=VIT | {"model": "beit_base_patch16_224"})


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("roberta", ["query", "key", "value"]),
        ("distilbert", ["q_lin", "k_lin", "v_lin"]),
        ("mpnet", ["q", "k", "v"]),
    ],
)
def test_query_key_and_value_are_found_by_any_name(model, names):
    from transformers import AutoConfig, AutoModel

    sizes = {"vocab_size": 30, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    body = AutoModel.from_config(AutoConfig.for_model(model, **sizes))
    for target, name in zip(("query", "key", "value"), names, strict=True):
        net = nn.ModuleDict({"body": copy.deepcopy(body), "head": nn.Linear(8, 2)})
        (layer,) = cl_bench.Lora(net, 2, [target]).layers
        assert [path.rpartition(".")[2] for path, module in net.named_modules() if module is layer] == [name]


def test_batch_statistics_are_frozen():
    net = nn.Sequential(nn.Linear(3, 4), norm := nn.BatchNorm1d(4), nn.Linear(4, 2))
    cl_bench.Lora(net, 2, ["0"], head=net[2])
    net.train()(torch.rand(5, 3))
    assert not norm.running_mean.any()


@pytest.mark.parametrize(
    ("network", "settings", "error", "words"),
    [
        (VIT | {"lora": {}}, {}, cl_bench.NotApplicable, "has one. Give the network lora: null"),
        (VIT | {"frozen": True, "pretrained": False}, {}, cl_bench.NotApplicable, "frozen: false"),
        (VIT | {"frozen": True, "pretrained": False, "lora": {}}, {}, cl_bench.NotApplicable, "frozen: false"),
        (VIT | {"lora": {"rank": 0}}, {}, cl_bench.InputError, "rank"),
        (VIT, {"targets": ["fc3"]}, cl_bench.InputError, "no 'fc3'.*qkv, proj, fc1, fc2$"),
        (VIT, {"targets": ["qkv", "key"]}, cl_bench.InputError, "both the whole"),
        ("mlp", {}, cl_bench.NotApplicable, "no 'query'"),
    ],
)
def test_what_cannot_take_a_lora_is_refused(network, settings, error, words):
    with pytest.raises(error, match=words):
        build(SequentialLora, network=network, **settings)


def test_a_fused_layer_that_is_laid_out_by_head_is_not_cut_in_thirds():
    net = nn.ModuleDict({"attn": timm.models.maxxvit.AttentionCl(8, dim_head=4), "head": nn.Linear(8, 2)})
    with pytest.raises(cl_bench.NotApplicable, match=r"no 'query'.*qkv"):
        cl_bench.Lora(net)


@pytest.mark.parametrize("name", METHODS)
def test_it_follows_its_reference_and_leaves_frozen_weights_alone(name):
    learner, reference = follow_reference(METHODS[name], name)
    now = {key.replace(".base", ""): value for key, value in learner.net.body.state_dict().items()}
    assert all(torch.equal(now[key], value) for key, value in filled_vit().body.state_dict().items())
    if name == "inf-lora":
        assert [basis.shape[1] for basis in learner.bases] == reference["directions"]


@pytest.mark.parametrize("name", METHODS)
def test_a_task_starts_by_adding_nothing_and_moves_only_its_own_rows_of_the_head(name):
    learner = build(METHODS[name], weight_decay=0.5)
    start(learner, 1)
    assert torch.equal(learner.net.eval()(TEST_X), filled_vit()(TEST_X))
    finish(learner, 1)
    before = learner.net.head.weight.clone()
    teach(learner, 2)
    assert (learner.net.head.weight != before).any(1).tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize("name", METHODS)
def test_it_learns_a_regression_on_an_endless_stream(name):
    learner = METHODS[name](cl_bench.Problem("regression", (3,), 1), 0, network="mlp", targets=["3"], lr=0.01)
    x, y = drawn("x", 8, 3), drawn("y", 8, 1)
    with mock.patch.object(cl_bench.TrainingTask, "plain_batches", return_value=[(x, y)]):
        learner.on_task_start(cl_bench.TrainingTask(1, None, None, None, 8, epochs=1, batch_size=8, steps=5))
    before = learner.loss(x, y)
    for _ in range(5):
        learner.learn(x, y)
    assert learner.problem.loss(learner.predict(x), y) < before


@pytest.mark.parametrize(("new", "penalty"), [([3.0, -4.0], 5 * 0.5), ([2.0, -1.0], 0.0)])
def test_o_loras_penalty(new, penalty):
    learner = OLora(cl_bench.Problem("regression", (2,), 1), 0, network="mlp", targets=["1"], rank=1)
    (pair,), x, y = learner.lora.pairs, torch.ones(1, 2), torch.ones(1, 1)
    pair.old_a, pair.old_b, pair.a.data = torch.tensor([[1.0, 2.0]]), torch.zeros(100, 1), torch.tensor([new])
    assert (learner.loss(x, y) - learner.problem.loss(learner.net(x), y)).item() == pytest.approx(penalty)


def test_inf_lora_leaves_a_layers_output_alone_in_the_directions_in_use():
    learner = build(InfLora)
    teach(learner, 1)
    start(learner, 2)
    for basis, (layer,) in zip(learner.bases, learner.groups, strict=True):
        before = layer(basis.T)
        fill(learner.lora)
        assert_close(layer(basis.T), before)
        for pair in layer.pairs:
            assert_close(pair.a @ basis, torch.zeros(2, basis.shape[1]))
            assert_close(pair.a @ pair.a.T, torch.eye(2) / 3)


def test_inf_lora_stops_one_vector_short_in_task_1():
    s, none = torch.tensor([3.0, 2, 1, 0, 0, 0, 0, 0]).double().diag(), torch.zeros(8, 0)
    assert_close(extended(none, s, 0.95, stops_short=True).abs(), torch.eye(8)[:, :2])
    assert [extended(none, s, *given).shape[1] for given in [(0.95, False), (0.1, True), (1, False)]] == [3, 1, 3]
    assert free_directions(torch.eye(8), s)[0].shape == (8, 0)


def test_inf_lora_has_zero_rows_where_no_direction_is_free():
    learner = build(InfLora)
    learner.bases = [torch.eye(16)[:, :15], torch.eye(16)]
    teach(learner, 2)
    assert [pair.a.any(1).tolist() for pair in learner.lora.pairs[::2]] == [[True, False], [False, False]]


def test_inf_loras_threshold_rises_only_on_a_stream_that_ends():
    for count, epsilon in [(4, 0.9), (None, 0.8)]:
        start(learner := build(InfLora, threshold=0.8), 3, count)
        assert learner.epsilon == pytest.approx(epsilon)


def test_inf_loras_statistics_leave_out_padding_and_are_in_float32(bert):
    learner = InfLora(bert[0], 0, network=bert[1])
    assert list(map(len, learner.groups)) == [2, 2]
    alone = learner.second_moments([(row[row > 0][None], None) for row in TOKENS])
    assert_close(learner.second_moments([(TOKENS, None)]), alone, atol=1e-4, rtol=1e-4)
    with torch.autocast("cpu", torch.bfloat16):  # No dense layer comes before the first block's input.
        assert_close(learner.second_moments([(TOKENS, None)])[0], alone[0], atol=1e-4, rtol=1e-4)


def test_sd_lora_keeps_only_the_directions_of_old_pairs_and_trains_their_magnitudes():
    learner = build(SdLora)
    teach(learner, 1)
    other = copy.deepcopy(learner)
    other.lora.pairs[0].a.data *= 5
    for each in (learner, other):
        each.lora.pairs[1].b.data.zero_()
        start(each, 2)
    assert_close(other.predict(TEST_X), learner.predict(TEST_X))
    learner.loss(*batches_of(2)[0]).backward()
    pair = learner.lora.pairs[0]
    assert pair.magnitudes.tolist() == pytest.approx([0.8, 0.8])
    assert pair.magnitudes.grad[0].abs() > 0
    assert not pair.old_a.requires_grad
    assert not pair.old_b.requires_grad


def squares_one_by_one(learner, x):
    sums = [torch.zeros_like(weight) for weight in learner.weights]
    for row in x:
        for log_p in learner.net(row[None]).log_softmax(1)[0]:
            for total, g in zip(sums, torch.autograd.grad(log_p, learner.weights, retain_graph=True), strict=True):
                total += log_p.detach().exp() * g.square()
    return sums


class TokensFirst(nn.Module):
    def __init__(self, problem, seed):
        super().__init__()
        self.layer, self.head = nn.Linear(48, 5), nn.Linear(5, problem.outputs)

    def forward(self, x):
        return self.head(self.layer(x.view(len(x), 4, 48).transpose(0, 1)).tanh().mean(0))


@pytest.mark.parametrize("kind", ["vit", "bert", "tokens first"])
def test_ewcs_fisher_is_exact_and_takes_one_pass_on_a_lora(kind, bert, monkeypatch):
    monkeypatch.setattr("cl_bench_plugins.networks.hugging_face._CALL_ON_A_CPU", 0)  # A call for each length.
    problem, network, x = (*bert, TOKENS) if kind == "bert" else (PROBLEM, VIT, batches_of(1)[0][0])
    learner = Ewc(problem, 0, network=TokensFirst if kind == "tokens first" else network | {"lora": {"rank": 2}})
    learner.net.eval()
    for place, weight in enumerate(learner.weights):
        weight.data = 0.3 * drawn(str(place), *weight.shape)
    with mock.patch.object(squared_gradients, "_over_tokens", wraps=squared_gradients._over_tokens) as at_once:
        found = learner.summed_squares(x, torch.zeros(4, dtype=torch.int64))
    assert at_once.called == (kind != "tokens first")
    assert_close(found, squares_one_by_one(learner, x), rtol=1e-3, atol=1e-8)


def test_a_sampled_fisher_is_the_true_one_on_average():
    problem, x = cl_bench.Problem("classification", (3,), 4), 3 * drawn("x", 1, 3)
    learner = Ewc(problem, 0, hidden=[], fisher="sampled")
    with cl_bench.own_randomness(0):
        found = learner.summed_squares(x.expand(20_000, 3), torch.zeros(20_000, dtype=torch.int64))
    assert_close([total / 20_000 for total in found], squares_one_by_one(learner, x), rtol=0.15, atol=1e-3)


def test_runs_resume_exactly_within_a_task(tmp_path, monkeypatch):
    """With them runs the manual's method, which has only the toolkit."""
    rows = [{"use": name, "network": ONE_BLOCK} for name in [*METHODS, "incremental"]]
    suite = {"stream": STREAM, "metrics": ["weight-magnitude"], "protocol": {"augment": ["RandomHorizontalFlip"]}}
    (tmp_path / "incremental.py").write_text(examples("docs/adapting.md", "python")[0])
    suite |= {"plugins": [tmp_path / "incremental.py"]}
    whole = values(run_here(tmp_path / "whole", rows, **suite))
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run_here(tmp_path / "stopped", rows, **suite)) == whole
    assert {name for name, *_ in whole} == {*METHODS, "incremental"}


@pytest.mark.parametrize("cls", [*METHODS.values(), MagMax, TaskArithmetic, Ewc, Lwf], ids=lambda cls: cls.__name__)
def test_it_learns_text_in_bfloat16(cls, bert, monkeypatch):
    monkeypatch.setattr("filled_vit.batches_of", lambda t: [(TOKENS + 30 * t * (TOKENS > 4), batches_of(t)[0][1])])
    network = bert[1] | ({"lora": {"rank": 2}} if cls in (Ewc, Lwf) else {})
    with cl_bench.own_randomness(0), torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        learner = cls(bert[0], 0, network=network, lr=0.02, loss_over="task")
        before = learner.net.eval().features(TOKENS)
        teach(learner, 1)
        start(learner, 2)
        first, *_, last = finish(learner, 2)
        assert last < first
        assert learner.predict(TOKENS)[:, :4].isfinite().all()
        assert not torch.equal(learner.net.features(TOKENS), before)
