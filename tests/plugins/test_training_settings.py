"""Every built-in that takes GradientLearner's settings honours each of them, or says why it cannot."""

import pytest
import torch

import cl_bench
from teaching import GRADIENT_LEARNERS, PROBLEM, batches_of, build, task_number, teach, weights_of

CHANGES = {
    "adamw": ({"optimizer": "adam", "weight_decay": 0.5}, {"optimizer": "adamw"}),
    "head_lr": ({}, {"head_lr": 0.3}),
    "warmup": ({}, {"schedule": {"use": "constant", "warmup": 3}}),
    "cosine": ({"schedule": {"use": "cosine", "length": 1000}}, {"schedule": "cosine"}),
    "seen": ({}, {"loss_over": "seen"}),
    "task": ({"loss_over": "seen"}, {"loss_over": "task"}),
}
REFUSED = {
    "avalanche": ("head_lr", "seen", "task"),
    "generative-classifier": ("head_lr", "seen", "task"),
    "icarl": ("seen", "task"),
    "scr": ("seen", "task"),
}
# These have no such parameter, but for `upgd`, whose own decay is AdamW's already.
LACKING = {"avalanche": ("warmup", "cosine"), "adaptive-upgd": ("adamw",), "upgd": ("adamw",)}


@pytest.mark.parametrize(
    ("name", "change"), [(n, c) for n in sorted(GRADIENT_LEARNERS) for c in CHANGES if c not in LACKING.get(n, ())]
)
def test_a_setting_changes_what_is_learned_or_is_refused(name, change):
    usual, changed = CHANGES[change]
    if change in REFUSED.get(name, ()):
        with pytest.raises(cl_bench.InputError, match=rf"it cannot take {next(iter(changed))}: \w+"):
            build(name, **changed)
        return
    usual = usual | {"momentum": 0.0} if name == "linear-probe" else usual
    learners = [build(name, **usual), build(name, **usual | changed)]
    for learner in learners:
        teach(learner, 1, 2)
    assert weights_of(learners[1]).isfinite().all()
    # TRAC's scale may well be 0 after so few steps.
    assert not torch.equal(*(each.displacement if name == "trac" else weights_of(each) for each in learners))


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["lora", "o-lora", "sd-lora", "mag-max", "task-arithmetic", "slca"])
def test_a_setting_changes_what_a_method_for_pretrained_networks_learns(name, change):
    plain = {"network": "mlp", "optimizer": "adam", "momentum": 0.0, "schedule": "constant", "loss_over": "all"}
    usual, changed = CHANGES[change]
    usual = plain | ({"targets": ["1"]} if "lora" in name else {}) | usual
    learners = [build(name, **usual), build(name, **usual | changed)]
    for learner in learners:
        teach(learner, 1, 2)
    assert not torch.equal(*map(weights_of, learners))


@pytest.mark.parametrize("loss_over", ["all", "task"])
@pytest.mark.parametrize("name", ["backprop", "l2", "continual-backprop"])
def test_adamw_head_lr_and_loss_over_are_torchs_with_a_kernel_or_without(name, loss_over):
    neutral = {"l2": {"strength": 0}, "continual-backprop": {"replacement_rate": 0}}.get(name, {})
    learner = build(name, optimizer="adamw", lr=0.01, head_lr=0.1, weight_decay=0.5, loss_over=loss_over, **neutral)
    assert (learner.engine == "torch") != ((name, loss_over) == ("l2", "all"))  # That kernel only gives the gradient.
    net = cl_bench.network(PROBLEM, 1, [8, 8])
    groups = [{"params": net[:-1].parameters()}, {"params": net[-1].parameters(), "lr": 0.1}]
    optimizer, first = torch.optim.AdamW(groups, lr=0.01, weight_decay=0.5), 2 * (loss_over == "task")
    learner.on_task_start(task_number(2))
    for x, y in batches_of(2):
        learner.learn_block(x, y, 4, False) if hasattr(learner, "learn_block") else learner.learn(x, y)
        optimizer.zero_grad()
        PROBLEM.loss(net(x)[:, first : 4 if first else None], y - first).backward()
        optimizer.step()
    torch.testing.assert_close(learner.net.state_dict(), net.state_dict(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["backprop", "upgd", "gdumb", "separate-networks"])
def test_with_no_rate_for_the_body_only_the_head_learns(name):
    learner, before = build(name, lr=0, head_lr=0.1), []
    teach(learner, 1)
    teach(learner, 2, before=lambda: before.extend(p.detach().clone() for p in learner.net.parameters()))
    assert list(map(torch.equal, before, learner.net.parameters()))[-6:] == [True] * 4 + [False] * 2


def test_a_schedule_spans_the_training_of_a_learner_that_trains_at_the_end():
    learner = build("joint", lr=1, schedule="cosine")
    teach(learner, 1, 2)
    assert learner.optimizer.param_groups[0]["lr"] == pytest.approx(0.03806, rel=1e-3)  # In the last of eight updates.
