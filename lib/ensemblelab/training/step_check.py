"""The fastest form of the step that agrees with eager steps, on this device and for this network."""

import gc
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.core.data import DeviceData
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.step import Speed, Stepper
from ensemblelab.models.building import build_any
from ensemblelab.training.devices import is_out_of_memory

# Factors on the recipe's rate. They are small so that rounding does not compound, and unequal to expose a frozen rate.
TRIAL_RATES = 0.01, 0.05, 0.02
# A tensor may differ from that of eager float32 steps by this share, and by twice its own noise: the share by which
# eager steps in the run's precision differ.
TOLERANCES = {"losses": 0.01, "updates": 0.05, "batch statistics": 0.02}
# Adam's first updates are the signs of the gradients, and rounding can flip one that is near 0. Among n entries, two
# flips are an error of just under 3 / √n, which matters for a bias of ten entries.
SIGN_FLIPS = 3

DROPOUT = nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d

Trial = dict[tuple[str, str], Tensor]  # by a key of TOLERANCES, and the tensor's name


class Disagreement(ArithmeticError):
    """A fast step computed something else than the eager step."""


@contextmanager
def undone(stepper: Stepper) -> Iterator[None]:
    """Let the steps inside this block leave no trace in the network or the optimiser."""
    saved = [tensor.clone() for tensor in stepper.tensors()]
    yield
    for tensor, value in zip(stepper.tensors(), saved, strict=True):
        tensor.copy_(value)


def dropout_layers(network: nn.Module) -> list[Any]:
    return [layer for layer in network.modules() if isinstance(layer, DROPOUT)]


def build_without_dropout(*arguments: Any) -> nn.Sequential:
    """Build a network's twin for the check. Dropout draws other numbers once it is compiled."""
    network = build_any(*arguments)
    for layer in dropout_layers(network):
        layer.p = 0.0
    return network


def trial(stepper: Stepper, plan: NDArray[np.int64], seed: int = 0) -> Trial:
    """Return what a few steps at each size of the images do to each tensor. The stepper is left as it was."""
    recipe, network = stepper.recipe, stepper.network
    tensors: Trial = {("updates", name): weight.detach() for name, weight in network.named_parameters()}
    for name, buffer in network.named_buffers():
        if buffer.is_floating_point():  # not a batch norm's counter
            tensors["batch statistics", name] = buffer
    start = {key: tensor.clone() for key, tensor in tensors.items()}
    losses = []
    with undone(stepper):
        stepper.seed(seed)
        for scale in sorted(set(recipe.scales)):
            stepper.begin_epoch(plan, recipe.rate * np.resize(TRIAL_RATES, len(plan)), scale)
            for _ in plan[: len(TRIAL_RATES)]:
                stepper.step()
                losses.append(stepper.total_loss.clone())
        changes = {key: tensor.float() - start[key].float() for key, tensor in tensors.items()}
    return {("losses", "the first steps"): torch.stack(losses), **changes}


def relative_error(found: Tensor, exact: Tensor) -> float:
    return ((found - exact).norm() / exact.norm().clamp(min=1e-12)).item()


class EagerReference:
    """Eager steps in float32, and how far rounding and a network's own randomness move a correct step from them.

    Each tensor is judged alone. In one norm over all the updates, a deep ResNet's last layer would hide the others.
    """

    def __init__(self, recipe: Recipe, data: DeviceData, plan: NDArray[np.int64], bf16: bool) -> None:
        self.plan = plan
        # cuDNN's search for the fastest kernels takes long, so it is left out for a precision that will not train. It
        # must stay on for the run's own precision, since cuDNN keeps its first choice for a shape, searched or not.
        with torch.backends.cudnn.flags(enabled=True, benchmark=False) if bf16 else nullcontext():
            self.exact = trial(Stepper(recipe, data, len(plan), Speed(), build_without_dropout), plan)
        rounded = trial(Stepper(recipe, data, len(plan), Speed(bf16), build_without_dropout), plan, seed=1)
        self.allowed = {}
        for (kind, name), exact in self.exact.items():
            allowed = TOLERANCES[kind] + 2 * relative_error(rounded[kind, name], exact)
            if kind == "updates":
                allowed += SIGN_FLIPS / math.sqrt(exact.numel())
            self.allowed[kind, name] = allowed

    def check(self, stepper: Stepper) -> None:
        for (kind, name), found in trial(stepper, self.plan).items():
            error = relative_error(found, self.exact[kind, name])
            if not error <= self.allowed[kind, name]:  # written so that NaN fails
                raise Disagreement(f"the {kind} of {name} differ from those of eager steps by {error:.0%}")


def checked_stepper(recipe: Recipe, data: DeviceData, speed: Speed, reference: EagerReference) -> Stepper:
    """Return a stepper with these speed-ups, or raise an error if they fail or disagree with the reference."""
    gc.collect()  # a graph that failed must be gone before the next one is captured on its stream
    stepper = Stepper(recipe, data, len(reference.plan), speed, build_without_dropout)
    reference.check(stepper)
    if not dropout_layers(stepper.network):
        return stepper  # the twin is the network itself
    del stepper
    gc.collect()
    return Stepper(recipe, data, len(reference.plan), speed, build_any)


def fastest_stepper(recipe: Recipe, data: DeviceData, plan: NDArray[np.int64], speed: Speed) -> Stepper:
    """Return a stepper with as many of the speed-ups as work and agree with eager steps. `plan` is one epoch's."""
    eager = replace(speed, compile=False, graph=False)
    if speed != eager:
        reference = EagerReference(recipe, data, plan, speed.bf16)
        forms = dict.fromkeys([speed, replace(speed, compile=False), replace(speed, graph=False), eager])  # each once
        for tried, following in pairwise(forms):
            try:
                return checked_stepper(recipe, data, tried, reference)
            except Exception as error:  # the compiler and CUDA have many kinds
                if is_out_of_memory(error):
                    raise
                first_line = str(error).strip().partition("\n")[0]
                cause = f"{type(error).__name__}: {first_line}"
                warnings.warn(f"{recipe.name} failed with {tried} ({cause}); going on with {following}", stacklevel=2)
    return Stepper(recipe, data, len(plan), eager, build_any)
