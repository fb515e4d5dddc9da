"""Finding a network's stages, and watching what they give."""

import contextlib
import itertools
from collections.abc import Iterator

import torch
from torch import nn

import cl_bench
from cl_bench_plugins.learners.common.layers import Layer


def stages_of(net: nn.Module) -> list[nn.Sequential]:
    """Its stages in order, each as a new Sequential of the network's own modules. The stem and head are in none.

    They are its `stages`, or `layer1`, `layer2` and so on, or `blocks`, wherever in it those first appear. A network
    that is itself a Sequential has a stage for each hidden layer, with what follows that layer.
    """
    for module in net.modules():
        parts = dict(module.named_children())
        numbered = [parts[name] for name in itertools.takewhile(parts.get, map("layer{}".format, itertools.count(1)))]
        for found in (parts.get("stages"), numbered, parts.get("blocks")):
            if isinstance(found, list | nn.Sequential | nn.ModuleList) and len(found):
                return [nn.Sequential(*(each if type(each) is nn.Sequential else [each])) for each in found]
    modules = list(net) if isinstance(net, nn.Sequential) else []
    starts = [place for place, module in enumerate(modules) if isinstance(module, Layer)]
    if len(starts) < 2:
        raise cl_bench.NotApplicable(
            "it needs a network in stages: one with `stages`, `blocks` or `layer1`, or a Sequential with a hidden layer"
        )
    return [
        nn.Sequential(*(module for module in modules[start:end] if not isinstance(module, nn.Flatten)))
        for start, end in itertools.pairwise(starts)
    ]


@contextlib.contextmanager
def stage_outputs(net: nn.Module) -> Iterator[list[torch.Tensor]]:
    """Gives a list that fills with each stage's output as the network runs."""
    outputs: list[torch.Tensor] = []
    with contextlib.ExitStack() as hooks:
        for stage in stages_of(net):
            hooks.enter_context(stage[-1].register_forward_hook(lambda _, __, output: outputs.append(output)))
        yield outputs


def remove_final_relu(net: nn.Module, part: nn.Module) -> None:
    """Takes the last ReLU of a stage or a block out of the network. One that has none stays as it is."""
    if relus := [module for module in part.modules() if isinstance(module, nn.ReLU)]:
        replace(net, relus[-1], nn.Identity())


def replace(net: nn.Module, old: nn.Module, new: nn.Module) -> None:
    """Puts `new` wherever the network has `old`."""
    for name, module in list(net.named_modules(remove_duplicate=False)):
        if module is old:
            net.set_submodule(name, new)
