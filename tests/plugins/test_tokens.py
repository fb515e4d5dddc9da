"""Streams of token ids, and the network that reads them."""

import itertools
import json
import shutil
from dataclasses import replace

import pytest
import torch

import cl_bench
from cl_bench_plugins.encoders import hub
from cl_bench_plugins.networks import hugging_face
from support import FIXTURES, records, run_here, stop_at_every_chance, values
from tiny_text import WORDS, text_benchmark, write_bert

COMMIT = "a" * 40
OWN = FIXTURES / "own_inputs.py"


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return text_benchmark(tmp_path_factory.mktemp("text"))


def stream_of(text, **changes):
    settings = text[0] | changes
    return cl_bench.make_stream(settings.pop("use"), 1, **settings)


def network_of(text, **changes):
    return cl_bench.make_network(text[1] | changes, stream_of(text).problem, 1).eval()


def run(folder, text, learners, network=None, **more):
    defaults = {"network": text[1] | (network or {}), "lr": 0.001, "head_lr": 0.05}
    suite = {"stream": text[0], "metrics": ["average-accuracy"], "plugins": [], "defaults": defaults}
    return run_here(folder, learners, **suite | more)


@pytest.mark.parametrize("use", ["class-split", "class-pairs", "label-permuted"])
def test_texts_become_padded_ids_and_those_cut_short_are_counted(text, tmp_path, use):
    (tmp_path / "train.csv").write_text("text,label\nw0 w1,a\nw2 w3 w4 w5,b\nw6 w7 w294,b\n")
    (tmp_path / "test.csv").write_text("text,label\nw8,a\nw9 w9 w9 w9 w9,b\n")
    stream = stream_of(text, use=use, path=tmp_path / "train.csv", test_path=tmp_path / "test.csv", max_tokens=5)
    x = stream.task(1).train_x
    assert (x.dtype, stream.problem.tokenizer) == (torch.int64, text[0]["tokenizer"])
    assert sorted(x.tolist()) == [[2, 5, 6, 3, 0], [2, 7, 8, 9, 3], [2, 11, 12, 299, 3]]
    assert "2 of 5 texts were cut short: max_tokens is 5." in stream.data_warnings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"encoder": "mlp"}, "and not both"),
        ({"normalize": True}, "cannot be normalised"),
        ({"max_tokens": 2}, "at least 3"),
        ({"max_tokens": 33}, "at most 32"),
        ({"tokenizer": "./nowhere"}, "no folder at ./nowhere"),
        ({"dataset": "mnist", "path": None}, "tokenizer is for text"),
        ({"dataset": "mnist", "path": None, "tokenizer": None}, "max_tokens is for a stream with a tokenizer"),
    ],
)
def test_wrong_settings_of_a_stream_are_refused(text, changes, message):
    with pytest.raises(cl_bench.InputError, match=message):
        stream_of(text, **changes)


@pytest.mark.parametrize("pooling", ["mean", "cls", "max", "last"])
def test_a_texts_features_are_those_that_it_has_alone_and_unpadded(text, pooling, monkeypatch):
    monkeypatch.setattr(hugging_face, "_CALL_ON_A_CPU", 8)
    net, x = network_of(text, pooling=pooling), stream_of(text).task(1).train_x
    rules = {"mean": lambda h: h.mean(0), "cls": lambda h: h[0], "max": lambda h: h.amax(0), "last": lambda h: h[-1]}
    alone = torch.stack([rules[pooling](net.body(row[row != 0][None])[0][0]) for row in x])
    shapes = []
    net.body.register_forward_hook(lambda _, __, output: shapes.append(output[0].shape[:2]))
    torch.testing.assert_close(net(x), net.head(alone))
    assert 1 < len(shapes) < len(x)
    assert (x != 0).sum() < sum(rows * length for rows, length in shapes) < len(x) * (x != 0).sum(1).max()
    assert net(x[:0]).shape == (0, 4)


def test_groups_are_the_cheapest_of_all():
    lengths = [2, 2, 3, 5, 5, 6, 20, 21, 60]

    def cost(cuts):
        return sum(7 + (stop - start) * lengths[stop - 1] for start, stop in itertools.pairwise(cuts))

    every = ([0, *inner, 9] for count in range(9) for inner in itertools.combinations(range(1, 9), count))
    assert cost(hugging_face.cuts(lengths, 7)) == min(map(cost, every))


@pytest.mark.parametrize("written", [{"pooling_mode_cls_token": True, "include_prompt": True}, {"pooling_mode": "cls"}])
def test_a_cached_model_is_pinned_and_pools_as_it_was_trained_to(text, tmp_path, monkeypatch, written):
    repository = tmp_path / f"models--someone--tiny{len(written)}"
    snapshot = shutil.copytree(text[1]["path"], repository / "snapshots" / COMMIT)
    modules = [{"path": "", "type": "models.Transformer"}, {"path": "1_Pooling", "type": "models.Pooling"}]
    for file, content in {snapshot / "modules.json": modules, snapshot / "1_Pooling/config.json": written}.items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(content))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    name = f"someone/tiny{len(written)}"
    stream = stream_of(text, tokenizer=name)
    assert type(stream).pin_settings({"tokenizer": name}) == {"tokenizer": f"{name}@{COMMIT}"}
    assert (stream.problem.tokenizer, stream.problem.tokenizer_revision) == (name, COMMIT)
    assert hugging_face.HuggingFace.pin_settings({"model": name}) == {"revision": COMMIT}
    assert cl_bench.make_network("hugging-face", stream.problem, 1, model=name).pooling == "cls"
    with pytest.raises(cl_bench.InputError, match="give `pooling`"):
        hub.optional_file(name, COMMIT, "unknown.json", "give `pooling`")


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("roberta", {"intermediate_size": 8, "max_position_embeddings": 34}),
        ("distilbert", {"hidden_dim": 8}),
        ("t5", {"d_ff": 8, "d_kv": 4}),
    ],
)
def test_other_encoders_take_a_lora_and_keep_texts_apart(text, tmp_path, kind, sizes):
    from transformers import AutoConfig, AutoModel

    sizes = sizes | {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "pad_token_id": 0}
    folder = shutil.copytree(text[1]["path"], tmp_path / kind)
    AutoModel.from_config(AutoConfig.for_model(kind, vocab_size=300, **sizes)).save_pretrained(folder)
    net, x = network_of(text, path=str(folder), lora={"rank": 2}), stream_of(text).task(1).test_x
    torch.testing.assert_close(net(x), torch.cat([net(row[None]) for row in x]))
    net(x).square().sum().backward()
    assert all(parameter.grad is not None for parameter in net.parameters() if parameter.requires_grad)


def test_a_tokenizer_goes_by_its_vocabulary_and_not_its_name(text, tmp_path):
    problem = stream_of(text).problem
    same, other = write_bert(tmp_path / "same"), write_bert(tmp_path / "other", WORDS[::-1])
    assert cl_bench.make_network(text[1], replace(problem, tokenizer=str(same)), 1).pooling == "mean"
    with pytest.raises(cl_bench.NotApplicable, match=r"another vocabulary.*Give the stream tokenizer: .*bert"):
        cl_bench.make_network(text[1], replace(problem, tokenizer=str(other)), 1)
    with pytest.raises(cl_bench.NotApplicable, match="takes token ids"):
        cl_bench.make_network(text[1], replace(problem, tokenizer=None), 1)


def test_weights_that_do_not_fill_the_model_are_refused(text, tmp_path):
    config = shutil.copytree(text[1]["path"], tmp_path / "deeper") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 3}))
    with pytest.raises(cl_bench.InputError, match=r"lack encoder\.layer\.2"):
        network_of(text, path=str(config.parent))


def test_frozen_and_lora_train_only_what_they_say(text):
    def trained(net):
        return sum(parameter.numel() for parameter in net.parameters() if parameter.requires_grad)

    frozen, head = network_of(text, frozen=True).train(), 16 * 4 + 4
    assert not getattr(frozen.body, "use_kernels", False)
    assert (trained(frozen), frozen.body.training) == (head, False)
    assert trained(network_of(text, lora={"rank": 3})) == head + 2 * 2 * (2 * 3 * 16)


@pytest.mark.parametrize("learner", ["backprop", "knn", "query-only", "generative-classifier", "generative-replay"])
def test_tokens_are_refused_by_what_needs_vectors(text, learner):
    given = {"network": text[1]} if learner == "generative-replay" else {}
    with pytest.raises(cl_bench.NotApplicable, match=r"needs vectors.*`encoder`"):
        cl_bench.make_learner(learner, stream_of(text).problem, 1, **given)


def test_a_learner_of_ones_own_gets_tokens_only_if_it_can_take_them(text, tmp_path):
    with pytest.raises(cl_bench.InputError, match="takes_tokens = True"):
        run(tmp_path, text, ["averages"], plugins=[OWN])
    run(tmp_path, text, ["counts-words"], plugins=[OWN])
    assert records(tmp_path / "out")["counts-words", 1].tasks == 2


@pytest.mark.parametrize("name", ["attention", "query-only"])
def test_learners_with_a_support_set_read_it_through_the_network(text, name):
    stream = stream_of(text)
    learner, task = cl_bench.make_learner(name, stream.problem, 1, network=text[1], support=6), stream.task(1)
    assert learner.predict(task.test_x).dtype == torch.float32
    for x, y in zip(task.train_x[:8].split(4), task.train_y[:8].split(4), strict=True):
        learner.learn(x, y)
    assert torch.equal(learner.buffer.latest(6)[0], task.train_x[2:8])
    assert learner.predict(task.test_x).isfinite().all()


def test_replay_remembers_what_fine_tuning_forgets(text, tmp_path):
    found = values(run(tmp_path, text, ["backprop", "replay"], protocol={"epochs": 6}))
    assert found["replay", 1, "average-accuracy", 2, 0] > 0.9 > 0.6 > found["backprop", 1, "average-accuracy", 2, 0]


def test_methods_train_a_lora_on_tokens_and_resume_exactly(text, tmp_path, monkeypatch):
    learners = ["der-plus-plus", "ewc", "si", "lwf", "joint"]
    more = {"network": {"lora": {"rank": 2}}, "protocol": {"precision": "bfloat16"}}
    whole = run(tmp_path / "whole", text, learners, **more)
    assert [(record.failure, record.cannot_resume) for record in records(tmp_path / "whole/out").values()] == [
        (None, None)
    ] * len(learners)
    stop_at_every_chance(monkeypatch, within_tasks=True)
    assert values(run(tmp_path / "stopped", text, learners[:2], **more)).items() <= values(whole).items()
    x = stream_of(text).task(1).test_x
    for name in learners[:2]:
        assert torch.equal(
            *(cl_bench.load(tmp_path / each / "out", "b", name, 1).predict(x) for each in ("whole", "stopped"))
        )
