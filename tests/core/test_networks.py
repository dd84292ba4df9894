import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ensemblelab as el
from ensemblelab.core.data import Shape
from ensemblelab.core.networks import FAMILIES, WideBlock, build
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Architecture
from ensemblelab.models.footprint import footprint

PAPER = {recipe.name: recipe for recipe in PROFILES["paper"]()}


def measure(architecture):
    return footprint(architecture, Shape())


@pytest.mark.parametrize(
    ("run", "parameters"),
    [
        ("resnet8-run0", 75_290),
        ("resnet32", 464_154),
        ("resnet44", 658_586),
        ("resnet56", 853_018),
        ("resnet110-run0", 1_727_962),
        ("nin", 966_986),
        ("vgg16", 33_638_218),
    ],
)
def test_parameter_counts(run, parameters):
    assert measure(PAPER[run].architecture).parameters == parameters


def test_googlenet_has_torchvisions_channels():
    from torchvision.models import GoogLeNet

    # torchvision's has batch norm for biases, and 3×3 kernels in the 5×5 paths.
    layers = GoogLeNet(10, aux_logits=False, init_weights=False).named_modules()
    expected = 1024 * 10 + 10
    for name, layer in layers:
        if isinstance(layer, torch.nn.Conv2d):
            area = 25 if "branch3.1" in name else layer.kernel_size[0] ** 2
            expected += (layer.in_channels * area + 1) * layer.out_channels
    assert measure(PAPER["googlenet-run0"].architecture).parameters == expected


def test_flops_and_the_wide_network():
    multiply_adds = 9 * (1024 * (3 * 16 + 2 * 16 * 16) + 256 * (16 * 32 + 32 * 32) + 64 * (32 * 64 + 64 * 64)) + 640
    assert measure(PAPER["resnet8-run0"].architecture).flops == 2 * multiply_adds
    assert round(measure(Architecture("wide-resnet", 28, 10)).parameters, -5) == 36_500_000


@pytest.mark.parametrize("profile", ["paper", "short", "quick", "smoke"])
def test_each_profile_has_the_papers_members(profile):
    recipes = PROFILES[profile]()
    assert len(recipes) == len({recipe.seed for recipe in recipes}) == 18
    assert sorted(member for recipe in recipes for member in recipe.members) == sorted(el.load_library().names)
    for architecture in {recipe.architecture for recipe in recipes}:
        with torch.device("meta"):
            assert build(architecture)(torch.rand(2, 3, 32, 32)).shape == (2, 10)


def test_the_papers_schedules():
    tenths, slow = (PAPER[run].schedule.factors(200 * 351).reshape(200, 351) for run in ("vgg16", "googlenet-run0"))
    np.testing.assert_allclose(tenths[[2, 90, 91, 181, 182]], np.outer([1, 1, 0.1, 0.1, 0.01], np.ones(351)))
    np.testing.assert_allclose(slow[2:, 0], 0.96 ** (np.arange(2, 200) // 8))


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
