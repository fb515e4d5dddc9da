"""Dense layers give the same through oneDNN as through torch's own call."""

import pytest
import torch
from torch import nn

from cl_bench.toolkit.dense import quick_dense_layers


@pytest.mark.parametrize("is_trained", [False, True])
def test_outputs_and_two_orders_of_gradients_are_torchs(is_trained):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(128, 160), nn.ReLU(inplace=True), nn.Linear(160, 128, bias=False), nn.Tanh())
    net[0].requires_grad_(is_trained)
    net[2].requires_grad_(False)
    x = torch.randn(2, 7, 128, requires_grad=True)
    inputs = [x, *(weight for weight in net.parameters() if weight.requires_grad)]

    def results(output):
        gradients = torch.autograd.grad(output.sum(), inputs, create_graph=True)
        return output, gradients, torch.autograd.grad(sum(g.square().sum() for g in gradients), inputs)

    with quick_dense_layers(x.device, 128):
        found = net(x[:, 1:4])
    torch.testing.assert_close(results(found), results(net(x[:, 1:4])), atol=1e-3, rtol=1e-4)
