"""What a run costs, in arithmetic and in memory, before it starts."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from ensemblelab.core.data import Shape
from ensemblelab.core.recipes import Architecture, Recipe
from ensemblelab.core.step import SCORING_FACTOR
from ensemblelab.models.building import build_any


class Footprint(NamedTuple):
    """The size of a network, and of its work on one image."""

    parameters: int
    flops: int  # to classify one image: two per multiply-add, in convolutions and dense layers
    activations: int  # bytes that the backward pass keeps of one image, in float32
    largest_activation: int


@cache
@torch.random.fork_rng(devices=[])
def footprint(spec: Architecture, shape: Shape) -> Footprint:
    mean, std = (0.5,) * shape.channels, (0.25,) * shape.channels  # any values would do
    return footprint_of(build_any(spec, mean, std, shape.classes, shape.size), shape)


def footprint_of(network: nn.Module, shape: Shape) -> Footprint:
    """Measure a network by passing one image through it."""
    weights = {parameter.untyped_storage().data_ptr() for parameter in network.parameters()}
    kept = {}  # the bytes at each address that autograd saves, so that a tensor saved twice counts once

    def keep(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with FlopCounterMode(display=False) as counter, torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
        network.eval()(torch.zeros(1, shape.channels, *shape.size))
    activations = [size for address, size in kept.items() if address not in weights]
    parameters = sum(p.numel() for p in network.parameters())
    return Footprint(parameters, counter.get_total_flops(), sum(activations), max(activations, default=0))


def work(recipe: Recipe, shape: Shape) -> float:
    """Return a number in proportion to the run's arithmetic."""
    return max(1, footprint(recipe.architecture, shape).flops) * recipe.sample.images * recipe.pixel_epochs


def gib_needed(recipe: Recipe, shape: Shape) -> float:
    """Estimate a run's GPU memory in float32. Each size of the images has a graph, and so memory, of its own."""
    parameters, _, activations, largest = footprint(recipe.architecture, shape)
    batches = sum(scale**2 for scale in set(recipe.scales)) * recipe.batch * activations
    copies = 5  # weights, gradients, two moments, and a snapshot
    training = 1.75 * batches + copies * 4 * parameters  # with room for gradients and cuDNN's workspace
    scoring = 3 * largest * SCORING_FACTOR * recipe.batch  # a layer's input and output, and a shortcut
    return 0.5 + (training + scoring) / 2**30  # half a GiB is for the allocator's rounding and cuBLAS
