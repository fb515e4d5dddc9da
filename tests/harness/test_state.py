"""Saving and restoring a learner that has written no saving code."""

import argparse
import copy
import json
import random
import tempfile
import threading
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydantic
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from cl_bench.records.states import States
from cl_bench.state import archive
from cl_bench.state.capture import capture
from cl_bench.state.common import CannotSave, Snapshot
from cl_bench.state.restore import restore

CPU = torch.device("cpu")
Pair = namedtuple("Pair", "left right")


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


def reloaded(original, fresh=None):
    fresh = fresh or Holder()
    with tempfile.TemporaryDirectory() as folder:
        states = States(Path(folder))
        restore(fresh, archive.read(archive.write({"part": capture(original)}, states, ""), states)["part"], CPU)
    assert capture(fresh) == capture(original)
    return fresh


plain = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.complex_numbers()
nested = st.recursive(
    plain,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=12,
)


def test_a_layer_takes_the_place_of_the_constructors_none():
    def without_layers():
        net = torch.nn.Module()
        net.head = net.scale = None
        return net

    net = without_layers()
    net.head, net.scale = torch.nn.Linear(2, 3), torch.nn.Parameter(torch.ones(1))
    restored = reloaded(Holder(net=net), Holder(net=without_layers())).net
    assert (restored.head.out_features, restored.scale.item()) == (3, 1)


@given(nested, nested)
def test_plain_values_come_back_whatever_was_there(value, earlier):
    assert repr(reloaded(Holder(value=value), Holder(value=earlier)).value) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        deque([1, 2], maxlen=2),
        defaultdict(list, {1: [2]}),
        Counter("aab"),
        OrderedDict(b=1, a=2),
        {(1, 2): {3}},
        Pair(1, frozenset([2])),
        SimpleNamespace(a=range(3)),
        np.float32(0.1),
        np.arange(6).reshape(2, 3).T[::-1],
        np.zeros((0, 3)),
        np.array(2.5),
        np.broadcast_to(np.arange(2), (2, 2)),
        torch.arange(6).view(2, 3).T,
        torch.ones(2, dtype=torch.bfloat16),
        torch.zeros(0, 2),
        torch.tensor(True),
        torch.Size([2]),
        [torch.ones(3), torch.arange(20_000.0), torch.zeros(2), np.arange(20_000)],
        pytest.param([torch.tanh, torch.nn.functional.gelu, torch.nn.Linear, torch.float16, CPU], id="names"),
        torchvision.transforms.InterpolationMode.BICUBIC,
    ],
    ids=repr,
)
def test_containers_and_arrays_keep_their_type_and_content(value):
    restored = reloaded(Holder(value=value)).value
    assert (type(restored), repr(restored)) == (type(value), repr(value))


@pytest.mark.parametrize("is_constructed", [True, False])
@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (lambda: random.Random(1), lambda g: g.gauss()),
        (lambda: np.random.default_rng(1), lambda g: (g.random(), g.spawn(1)[0].random())),
        (lambda: np.random.Generator(np.random.Philox(1)), lambda g: g.random()),
        (lambda: np.random.RandomState(1), lambda g: g.randn()),
        (lambda: torch.Generator().manual_seed(1), lambda g: torch.randn(1, generator=g).item()),
    ],
)
def test_generators_continue(make, draw, is_constructed):
    original = Holder(generator=make())
    draw(original.generator)
    restored = reloaded(original, Holder(generator=make() if is_constructed else None))
    assert draw(restored.generator) == draw(original.generator)


def test_what_was_shared_stays_shared_and_what_was_not_stays_apart():
    start = torch.zeros(4)
    fresh = Holder(a=start, b=start, c=start.detach())
    whole = torch.arange(4.0)
    restored = reloaded(
        Holder(a=whole, b=whole + 1, c=whole + 2, view=whole[2:], array=whole.numpy(), same=whole), fresh
    )
    restored.a += 10
    assert restored.same is restored.a
    assert (restored.view.tolist(), restored.array.tolist()) == ([12, 13], [10, 11, 12, 13])
    assert (restored.b.tolist(), restored.c.tolist()) == ([1, 2, 3, 4], [2, 3, 4, 5])


def test_a_closure_of_the_constructor_sees_the_restored_state():
    def make():
        history, total = [], torch.zeros(1)
        return Holder(history=history, total=total, read=lambda: (list(history), total.item()))

    original = make()
    original.history.append(1), original.total.add_(2)
    assert reloaded(original, make()).read() == ([1], 2)


class Growing:
    """It makes modules and optimisers as it goes, accumulates gradients, and counts inside a module."""

    def __init__(self):
        torch.manual_seed(0)
        self.body, self.heads, self.teacher = torch.nn.LSTM(2, 3), torch.nn.ModuleList(), None
        self.body.calls = 0
        self.optimizer = torch.optim.SGD(self.body.parameters(), lr=0.1)

    def learn(self):
        torch.manual_seed(self.body.calls)
        if self.body.calls % 3 == 0:
            self.heads.append(torch.nn.Linear(3, 1))
            self.teacher = copy.deepcopy(self.heads[-1]).requires_grad_(False).eval()
            self.optimizer = torch.optim.Adam([*self.body.parameters(), *self.heads.parameters()], lr=0.1)
        self.body.calls += 1
        h = self.body(torch.randn(4, 2))[0]
        self.loss = (self.heads[-1](h) - self.teacher(h) - 1).square().mean()
        self.loss.backward()
        if self.body.calls % 2 == 0:
            self.optimizer.step(), self.optimizer.zero_grad()
        return self.loss.item()


def test_a_learner_that_grows_continues_exactly():
    original = Growing()
    for _ in range(5):
        original.learn()
    restored = reloaded(original, Growing())
    assert [restored.learn() for _ in range(5)] == [original.learn() for _ in range(5)]


def test_a_learners_own_methods_take_over():
    class Own:
        def __init__(self, start=0):
            self.numbers = iter(range(start, 9))

        def state_dict(self):
            return {"next": next(copy.copy(self.numbers))}

        def load_state_dict(self, state):
            self.numbers = iter(range(state["next"], 9))

    assert next(reloaded(Own(4), Own()).numbers) == 4
    assert next(reloaded(Holder(part=Own(5)), Holder(part=Own())).part.numbers) == 5


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [iter([])]}, r"self.value\['a'\]\[0\] is a list_iterator"),
        (Holder(folder=Path().glob("*")), "self.value.folder is a "),
        (Fraction(1, 2), "self.value is a Fraction"),
        (np.array([None]), "self.value is a ndarray"),
        (torch.eye(2).to_sparse(), "not an ordinary dense tensor"),
        (lambda x: x, "not what the constructor puts there"),
    ],
)
def test_what_cannot_be_saved_is_named(value, message):
    with pytest.raises(CannotSave, match=message):
        reloaded(Holder(value=value), Holder(value=torch.relu))


def test_all_that_cannot_be_saved_is_listed_at_once_and_a_containers_items_once():
    original = Holder(
        lock=threading.Lock(),
        many=[iter([]) for _ in range(50)],
    )
    with pytest.raises(CannotSave) as refusal:
        capture(original)
    assert [problem.split()[0] for problem in str(refusal.value).split("; ")] == [
        "self.lock",
        "self.many[0]",
    ]


@dataclass(frozen=True, slots=True)
class Frozen:
    rate: float


class Settings(pydantic.BaseModel):
    rate: float


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Capped(deque):
    def __init__(self, *items):
        super().__init__(items, maxlen=2)
        self.offered = len(items)


@pytest.mark.parametrize("is_constructed", [True, False])
@pytest.mark.parametrize(
    ("make", "read"),
    [
        (Frozen, lambda found: found.rate),
        (lambda rate: {Frozen(1): rate}, lambda found: found[Frozen(1)]),
        (lambda rate: argparse.Namespace(rate=rate), lambda found: found.rate),
        (lambda rate: Settings(rate=rate), lambda found: found.model_dump()["rate"]),
        (lambda rate: Dotted(rate=rate), lambda found: found.update(more=0) or found.rate + found.more),
        (lambda rate: Capped(0, 0, rate), lambda found: found[-1] * (found.maxlen == 2) * (found.offered == 3)),
        (lambda rate: Holder(rates=[Holder(rate=rate)]), lambda found: found.rates[0].rate),
    ],
)
def test_plain_objects_come_back(make, read, is_constructed):
    assert read(reloaded(Holder(value=make(0.5)), Holder(value=make(9) if is_constructed else None)).value) == 0.5


def test_a_module_may_hold_a_librarys_config_and_be_copied():
    def make():
        net = torch.nn.Linear(2, 2)
        net.config = torchvision.models.mobilenetv3.InvertedResidualConfig(16, 3, 16, 16, False, "RE", 1, 1, 1.0)
        net.activation, net.precision = torch.nn.functional.gelu, torch.float32
        return Holder(net=net, teacher=None)

    original = make()
    original.teacher = copy.deepcopy(original.net)
    original.teacher.config.kernel = 5
    restored = reloaded(original, make())
    assert (restored.net.config.kernel, restored.teacher.config.kernel) == (3, 5)
    assert (restored.teacher.activation, restored.teacher.precision) == (torch.nn.functional.gelu, torch.float32)


def test_a_hook_added_after_construction_is_noticed():
    original = Holder(net=torch.nn.Identity())
    original.net.register_forward_hook(lambda *_: None)
    with pytest.raises(CannotSave, match="hooks"):
        reloaded(original, Holder(net=torch.nn.Identity()))


def test_an_attribute_added_by_a_later_version_is_kept():
    later = Holder(old=0, new=5)
    restore(later, capture(Holder(old=1)), CPU)
    assert vars(later) == {"old": 1, "new": 5}


def test_a_snapshot_cannot_name_code_to_run():
    tree = json.loads(capture(Holder(value=torch.nn.Identity())).tree)
    tree["root"]["attributes"]["value"] |= {"module": "subprocess", "class": "Popen"}
    with pytest.raises(CannotSave, match="Popen"):
        restore(Holder(), Snapshot(json.dumps(tree).encode(), []), CPU)


def test_nor_a_function_that_would_do_harm_when_the_learner_calls_it():
    tree = json.loads(capture(Holder(value=torch.tanh)).tree)
    tree["root"]["attributes"]["value"] |= {"module": "os", "name": "system", "what": "system"}
    with pytest.raises(CannotSave, match="not what the constructor puts there"):
        restore(Holder(), Snapshot(json.dumps(tree).encode(), []), CPU)
