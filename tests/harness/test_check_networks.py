"""A learner that needs a certain kind of network is checked on a small one of that kind."""

import pytest
from torch import nn

import cl_bench
import tiny
from cl_bench.commands.check.api import _unregistered
from cl_bench.commands.check.examine import examine
from cl_bench.registry.catalog import Catalog

SHALLOW = tiny.VIT | {"options": tiny.VIT["options"] | {"depth": 1}}


class NeedsVit(cl_bench.GradientLearner):
    """It learns nothing, and returns too few scores. So the first check finds it out."""

    def __init__(self, problem, seed, **training):
        super().__init__(problem, seed, **training)
        cl_bench.require_vit(self.net, problem)

    def learn(self, x, y):
        pass

    def predict(self, x):
        return self.net(x).argmax(1)


class NamesVitB(NeedsVit):
    def __init__(self, problem, seed, network={"use": "timm", "model": "vit_base_patch16_224.augreg_in21k"}):  # noqa: B006
        super().__init__(problem, seed, network=network)


class NeedsConvolutions(NeedsVit):
    def __init__(self, problem, seed, **training):
        cl_bench.GradientLearner.__init__(self, problem, seed, **training)
        if not any(isinstance(module, nn.MaxPool2d) for module in self.net.modules()):
            raise cl_bench.NotApplicable("it needs pooling")


def report(cls, **parameters):
    return examine(_unregistered(cls), parameters, Catalog(afresh=False))


@pytest.mark.parametrize(
    ("cls", "named"), [(NeedsVit, '"embed_dim": 32'), (NamesVitB, '"embed_dim": 32'), (NeedsConvolutions, "convnet")]
)
def test_a_mistake_is_found_on_a_stand_in_which_the_report_names(cls, named):
    found = report(cls)
    assert [finding.check for finding in found.findings] == ["shapes and types"]
    assert named in found.notes[0]


def test_a_network_that_is_given_is_never_replaced():
    assert not report(NamesVitB, network=SHALLOW).notes
    with pytest.raises(cl_bench.InputError, match="it needs one of timm's ViTs"):
        cl_bench.check(NeedsVit, network="mlp")
