"""Frozen features are computed once, and change neither a result nor a saved state."""

import torch
from torch import nn

from cl_bench.running.pieces import in_fitting_pieces
from cl_bench.state.capture import capture
from cl_bench_plugins.learners.common import frozen_features
from cl_bench_plugins.learners.common.frozen_features import FrozenFeatures

X = torch.rand(6, 1, 4, 4, generator=torch.Generator().manual_seed(0))


class Counted:
    def __init__(self):
        self.calls = 0

    def __call__(self, x):
        self.calls += 1
        return x.flatten(1)[:, :3] * 2


def test_a_batch_is_computed_once_and_the_caller_may_overwrite_what_it_gets():
    frozen, function = FrozenFeatures(), Counted()
    for _ in range(3):
        found = frozen("f", X.clone(), function)
        assert torch.equal(found, Counted()(X))
        found.zero_()
    assert function.calls == 1


def test_another_name_order_pixel_or_precision_is_computed_anew():
    frozen, function, nudged = FrozenFeatures(), Counted(), X.clone()
    nudged[3, 0, 3, 3] = nudged[3, 0, 3, 3].nextafter(torch.tensor(2.0))
    for name, x in [("f", X), ("g", X), ("f", X.flip(0)), ("f", X.flip(3)), ("f", -X), ("f", nudged)]:
        frozen(name, x, function)
    with torch.autocast("cpu"):
        frozen("f", X, function)
    assert function.calls == 7


def test_nothing_is_saved():
    frozen = FrozenFeatures()
    before = capture([frozen])
    frozen("f", X, Counted())
    assert capture([frozen]) == before


def test_nothing_is_kept_while_it_is_paused_or_full(monkeypatch):
    monkeypatch.setattr(frozen_features, "_MOST_BYTES", Counted()(X).nbytes)
    frozen, function, calls = FrozenFeatures(), Counted(), []
    for frozen.is_paused in (True, False):
        for name in "fgfg":
            frozen(name, X, function)
        calls.append(function.calls)
    assert calls == [4, 7]


def test_the_harness_cuts_a_test_set_alike_each_time(monkeypatch):
    monkeypatch.setattr("cl_bench.running.pieces._LARGEST_ACTIVATION", 50 * 8 * 16 * 4)
    frozen, net, x = FrozenFeatures(), nn.Conv2d(1, 8, 1), X.repeat(25, 1, 1, 1)
    for _ in range(2):
        pieces = in_fitting_pieces(lambda piece: frozen("f", piece, net), x, net.modules)
        assert [len(piece) for piece in pieces] == [31, 50, 50, 19]
