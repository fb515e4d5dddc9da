"""Everything runs and resumes on $CLBENCH_TEST_DEVICE. `test_devices.py` and `report.py` run this."""

import contextlib
import os
import runpy

import pytest
import timm
import torch

import cl_bench
import tiny
from cl_bench.compiling import inductor
from cl_bench.data.augmentation import Augmentation
from cl_bench.data.tasks import Tasks
from cl_bench.records.model import Protocol
from cl_bench.registry.catalog import Catalog
from cl_bench.registry.parameters import signature_of
from cl_bench.running.environment import describe_environment, fixed_environment
from cl_bench.running.loop import Loop
from cl_bench.running.wrapper import LearnerWrapper
from devices import driver
from devices.driver import advance, is_refused, last_values, loaded_on_cpu, on_cpu
from devices.inputs import DIGITS, VIT, photographs
from support import FIXTURES, SMALL_SCR
from teaching import ON_A_VIT, OWN_LOOP
from tiny_text import text_benchmark

DEVICE = os.environ["CLBENCH_TEST_DEVICE"]
if DEVICE == "simulated":
    from devices import simulated

    simulated.register()

SMALL = {"hidden": [6], "epochs": 2, "steps": 3, "features": 20, "projection": 20, "support": 4, "buffer": 12}
SMALL |= {"samples": 3, "period": 2, "maturity": 1, "replacement_rate": 0.2}
OWN_SETTINGS = {
    "avalanche": {"strategy": "Replay", "experience_size": 10},
    **{name: {"network": "mlp"} for name in OWN_LOOP},
    **{name: {"network": tiny.VIT} for name in ON_A_VIT},
    "bic": {"network": "mlp", "buffer": 20, "sweeps": 2},
    "podnet": {"network": "mlp", "channels": [2], "proxies": 2},
    "memo": {"network": {"use": "resnet-32", "width": 2, "blocks": 1}},
    "maml": {"keep": 0.8, "parts": 2, "support": 2, "queries": 2, "buffer": 20, "inner_steps": 1},
}
NETWORKS = {
    "mlp": {"channels": [2]},
    "convnet": {},
    "resnet-18": {"width": 2},
    "resnet-32": {"width": 2, "blocks": 1},
    "timm": {"model": "test_resnet"},
}
CATALOG = Catalog()
not_on_the_cpu = pytest.mark.skipif(DEVICE == "cpu", reason="it is about a second device")


def job_of(row, stream=DIGITS, metrics=("forward",), protocol=None, compile=False):
    return driver.job_of(DEVICE, row, stream, metrics, protocol, compile)


def runs_and_resumes(job):
    whole, cut = advance(job, 3), advance(job, 3, advance(job, 1))
    assert last_values(cut) == last_values(whole) != {}
    assert cut.state == whole.state
    return whole


@not_on_the_cpu
def test_the_device_is_strict():
    values = torch.ones(3, device=DEVICE)
    for mistake in (
        lambda: values + torch.ones(3),
        lambda: torch.cat([values, torch.ones(3)]),
        lambda: torch.ones(3)[values.long()],
        lambda: torch.rand(3, device=DEVICE, generator=torch.Generator()),
        values.numpy,
    ):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


@pytest.mark.parametrize("name", CATALOG.names("learner"))
def test_a_learner_runs_resumes_and_loads_on_the_cpu(name):
    known = signature_of(CATALOG.find("learner", name).load(), "learner").parameters
    row = {"use": name, "boundaries": True, **{key: value for key, value in SMALL.items() if key in known}}
    row |= OWN_SETTINGS.get(name, {})
    if isinstance(row.get("network"), dict):
        row.pop("hidden", None)
    metrics = ["forward", "backward", "online", "dead-units"]
    jobs = [job_of(row, DIGITS, metrics, protocol) for protocol in ({}, {"task_labels": True})]
    jobs = [next(job for job in jobs if not is_refused(job)), job_of(row, SMALL_SCR, metrics)]
    for job in (job for job in jobs if not is_refused(job)):
        learner, x = loaded_on_cpu(job, runs_and_resumes(job))
        assert learner.predict(x).is_cpu


@pytest.mark.parametrize("name", CATALOG.names("network"))
def test_a_network_runs_and_resumes(name, tmp_path):
    if name == "hugging-face":
        stream, network = text_benchmark(tmp_path)
        stream |= {"classes_per_task": 1}
    else:
        stream, network = DIGITS | {"size": 7, "train_size": 10}, {"use": name, **NETWORKS[name]}
    runs_and_resumes(job_of({"use": "backprop", "network": network}, stream))


@pytest.mark.parametrize("protocol", [{}, {"precision": "bfloat16"}])
def test_a_vit_with_dropout_runs_and_resumes(protocol):
    runs_and_resumes(job_of({"use": "backprop", "network": VIT}, DIGITS | {"train_size": 10}, protocol=protocol))


@not_on_the_cpu
def test_an_operation_with_no_deterministic_form_is_named_with_what_to_do():
    def step():
        torch.nn.functional.adaptive_avg_pool2d(torch.ones(1, 5, 5, device=DEVICE).requires_grad_(), 2).sum().backward()

    with (
        pytest.raises(RuntimeError, match=r"adaptive_avg_pool2d_backward\w* has no deterministic form.*warn_only=True"),
        fixed_environment(torch.device(DEVICE), None),
    ):
        step()
    with fixed_environment(torch.device(DEVICE), None), pytest.warns(match="deterministic"):
        torch.use_deterministic_algorithms(True, warn_only=True)
        step()
        assert describe_environment(torch.device(DEVICE))["deterministic"] == "off"


@pytest.mark.parametrize("name", CATALOG.names("metric"))
@pytest.mark.parametrize("learner", [{"use": "backprop", "hidden": [6]}, {"use": "query-only", "support": 4}])
def test_a_metric_runs_and_resumes(name, learner):
    runs_and_resumes(job_of(learner, metrics=dict.fromkeys(["forward", name])))


@pytest.mark.parametrize(
    "protocol",
    [
        {"epochs": 2, "drop_last": True},
        {"steps": 7},
        {"task_labels": True},
        {"classes": "seen"},
        {"augment": [{"use": "RandomCrop", "size": 7, "padding": 1}]},
        {
            "augment": [
                {"use": "RandomResizedCrop", "size": 7},
                "RandomVerticalFlip",
                {"use": "RandomRotation", "degrees": 9},
            ]
        },
        {"precision": "bfloat16"},
    ],
)
@pytest.mark.parametrize("is_large", [False, True])
def test_a_protocol_runs_resumes_and_agrees_with_the_cpu(protocol, is_large, monkeypatch):
    if is_large:
        driver.send_tasks_in_blocks(monkeypatch)
    row, metrics = {"use": "der-plus-plus", "buffer": 12, "hidden": [6]}, ["forward", "weight-magnitude", "online"]
    job = job_of(row, DIGITS | {"normalize": True}, metrics, protocol)
    whole, expected = runs_and_resumes(job), advance(on_cpu(job), 3)
    key, slack = ("weight-magnitude", ""), 1e-2 if "precision" in protocol else 1e-5
    assert last_values(whole)[key] == pytest.approx(last_values(expected)[key], rel=slack)
    noted = [whole.environment.get(key) for key in ("device", "tf32", "deterministic")]
    assert noted == (["cpu", None, None] if DEVICE == "cpu" else [DEVICE, "off", "on"])


@pytest.mark.parametrize("learner", ["Given", "Replays", "OwnLoop"])
def test_crops_of_originals_come_from_workers_to_the_device(learner):
    toys = runpy.run_path(str(FIXTURES / "original_toys.py"))

    def seen(device, workers):
        protocol = Protocol(augment=[{"use": "RandomResizedCrop", "size": 4}])
        tasks = Tasks(toys["WithOriginals"](1), 1, torch.device(device), protocol=protocol, workers=workers)
        wrapper = LearnerWrapper(toys[learner](tasks.problem, 1), tasks.problem)
        Loop(tasks, wrapper, {}, boundaries=True).run_task(1, evaluated=False)
        return torch.cat(wrapper.learner.seen)

    found = seen(DEVICE, 2)
    assert found.device.type == torch.device(DEVICE).type
    assert torch.allclose(found.cpu(), seen("cpu", 0), atol=1e-4)


def test_a_batch_is_augmented_on_its_device_as_on_the_cpu():
    jitter = {"use": "ColorJitter", "brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
    crops = [{"use": "RandomCrop", "size": 8, "padding": 2}, {"use": "RandomResizedCrop", "size": 8}]
    entries, x = [*crops, "RandomHorizontalFlip", jitter, "RandomGrayscale"], torch.rand(32, 3, 8, 8)
    found, expected = (
        Augmentation(entries, cl_bench.Problem("classification", (3, 8, 8), 2, device), 1)(x.to(device))
        for device in (DEVICE, "cpu")
    )
    assert found.device.type == torch.device(DEVICE).type
    assert torch.allclose(found.cpu(), expected, atol=1e-4)


def test_a_learner_that_holds_a_generator_of_the_device_loads_on_the_cpu():
    job = job_of("DrawsOnItsDevice", SMALL_SCR)
    loaded, _ = loaded_on_cpu(job, runs_and_resumes(job))
    assert loaded.generator.device.type == "cpu"


@pytest.mark.parametrize("name", ["Saved", "Adam", "AddsBeforeItSamples", "DropoutAndNorm"])
def test_a_compiled_step_resumes_and_agrees(name, monkeypatch):
    def interpreted(tape, device):
        graph = inductor._graph(tape)
        return lambda inputs: graph(*inputs)

    if DEVICE == "simulated":  # Inductor makes no code for it.
        monkeypatch.setattr(inductor, "_compile", interpreted)
    compiled = runs_and_resumes(job_of(name, SMALL_SCR, compile=True))
    assert (compiled.engine, compiled.not_compiled) == ("compiled", "")
    assert last_values(compiled) == pytest.approx(last_values(advance(job_of(name, SMALL_SCR), 3)), rel=1e-3)


@pytest.mark.parametrize("use", ["class-split", "rotated"])
def test_a_run_on_a_vits_features_resumes(use, tmp_path):
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "weights.pth")
    encoder = {"use": "timm", "model": "test_vit", "weights": str(tmp_path / "weights.pth")}
    stream = {"use": use, "dataset": "folder", "path": str(photographs(tmp_path / "images")), "size": 16}
    stream |= {"encoder": encoder} | ({"classes_per_task": 1} if use == "class-split" else {})
    runs_and_resumes(job_of({"use": "backprop", "hidden": [6]}, stream))


@not_on_the_cpu
@pytest.mark.parametrize("use", ["class-split", "rotated"])
@pytest.mark.parametrize("fails", [False, True])
def test_an_encoder_works_on_the_device_tells_its_fault_and_leaves(use, fails, tmp_path):
    settings = {"dataset": "folder", "path": photographs(tmp_path / "images"), "size": 8, "encoder": "quarters"}
    stream = cl_bench.make_stream(use, 1, plugin=FIXTURES / "encoders.py", **settings)
    model, device, seen = stream.cache.encoder.model, torch.device(DEVICE), set()

    def note(module, inputs):
        seen.add(inputs[0].device.type)
        if fails:
            raise torch.OutOfMemoryError("out of memory")

    model.register_forward_pre_hook(note)
    fault = pytest.raises(RuntimeError, match=f"the network quarters failed on {DEVICE}: out of memory")
    with fault if fails else contextlib.nullcontext(), fixed_environment(device, None):
        for piece in stream.shared_work():  # Rotated images have none, and are encoded within the run.
            piece(device)
        stream.task(1)
    assert seen == {DEVICE}
    assert all(tensor.is_cpu for tensor in model.state_dict().values())
