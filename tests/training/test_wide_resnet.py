"""The wide ResNet's shortcut, which subsamples where the published one has a stride."""

import pytest
import torch
import torch.nn.functional as F

from ensemblelab.training.networks import FAMILIES, WideBlock, build
from ensemblelab.training.recipes import Architecture


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [(8, 8), (7, 9)])
def test_the_shortcut_equals_a_strided_convolution(stride, size):
    torch.manual_seed(0)
    block = WideBlock(4, 8, stride).double()
    x = torch.randn(3, 4, *size, dtype=torch.double, requires_grad=True)
    activated = block.activate(x)
    expected = block.branch(activated) + F.conv2d(activated, block.project.weight, stride=stride)
    found = block(x)
    torch.testing.assert_close(found, expected)
    gradients = [torch.autograd.grad(y.square().sum(), (x, block.project.weight)) for y in (found, expected)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_network_has_the_strided_1x1_convolution_that_corrupts_memory(family):
    network = build(Architecture(family, 22, width=0.25, stride=2))
    convolutions = [layer for layer in network.modules() if isinstance(layer, torch.nn.Conv2d)]
    assert {layer.kernel_size for layer in convolutions if layer.stride != (1, 1)} in ({(3, 3)}, {(5, 5)}, {(7, 7)})
