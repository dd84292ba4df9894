"""One optimisation step, written so that a CUDA graph can hold all of it."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.training.batches import DeviceData, as_input, resize
from ensemblelab.training.hardware import Speed, is_out_of_memory
from ensemblelab.training.muon import Muon
from ensemblelab.training.networks import build
from ensemblelab.training.recipes import Recipe

ONE_AT_A_TIME = threading.Lock()


def apply(block: nn.Module, x: Tensor) -> Tensor:
    return block(x)


@cache
def compiled_apply() -> Callable[[nn.Module, Tensor], Tensor]:
    """One compiled function for every block: blocks of equal shape hit the same cache entry."""
    torch._dynamo.config.recompile_limit = 128
    return torch.compile(apply, dynamic=False)


def make_optimiser(
    recipe: Recipe, network: nn.Module, rate: float | Tensor, bf16: bool = False, **options: Any
) -> torch.optim.Optimizer:
    """A `rate` that is a tensor stays on its device, where each step reads it."""
    options |= {"lr": recipe.rate, "weight_decay": recipe.weight_decay}
    capturable = isinstance(rate, Tensor) and rate.is_cuda
    optimiser: torch.optim.Optimizer
    if recipe.optimiser == "muon":
        share = recipe.adam_rate / recipe.rate
        optimiser = Muon(
            network, adam_share=share, momentum=recipe.momentum, bf16=bf16, capturable=capturable, **options
        )
    elif recipe.optimiser == "adam":
        optimiser = torch.optim.Adam(network.parameters(), capturable=capturable, **options)
    else:
        nesterov = recipe.optimiser == "nesterov"
        optimiser = torch.optim.SGD(network.parameters(), momentum=recipe.momentum, nesterov=nesterov, **options)
    optimiser.param_groups[0]["lr"] = rate
    return optimiser


class Stepper:
    """A network and its optimiser. A step reads its batch and rate from the device, never from the host."""

    def __init__(self, recipe: Recipe, data: DeviceData, steps: int, speed: Speed) -> None:
        self.recipe, self.data, self.speed = recipe, data, speed
        device = data.device
        torch.default_generator.manual_seed(recipe.seed)  # not a GPU's, which other runs are using
        self.generator = torch.Generator(device) if device.type == "cuda" else None
        _, classes, size = data.source.shape
        self.network = build(recipe.architecture, *data.source.statistics, classes, size).to(device)
        if recipe.architecture.family != "custom" and device.type != "mps":
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.apply = compiled_apply() if speed.compile else apply
        self.plan = torch.zeros(steps, 6, recipe.batch, dtype=torch.long, device=device)
        self.rates = torch.zeros(steps, device=device)
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)
        self.rate, self.total_loss = torch.zeros((), device=device), torch.zeros((), device=device)
        self.optimiser = make_optimiser(recipe, self.network, self.rate, speed.bf16, fused=device.type != "mps")
        self.scale = 1.0
        self.graphs: dict[float, torch.cuda.CUDAGraph] = {}  # one for each scale of the images
        with self._own_randomness():
            self._warm_up()

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Dropout draws from a GPU's default generator. Point that at this run's state, which a graph then keeps."""
        if self.generator is None:
            yield
            return
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        with ONE_AT_A_TIME:
            shared = default.graphsafe_get_state()
            default.graphsafe_set_state(self.generator)
            try:
                yield
            finally:
                default.graphsafe_set_state(shared)

    def seed(self, seed: int) -> None:
        """For dropout."""
        if self.data.device.type == "mps":
            torch.mps.manual_seed(seed)
        (self.generator or torch.default_generator).manual_seed(seed)

    def _warm_up(self) -> None:
        """Compile, allocate the optimiser's state and capture the graph; then undo what those steps did."""
        initial = {key: value.clone() for key, value in self.network.state_dict().items()}
        for scale in sorted(set(self.recipe.scales)):
            self.scale = scale
            for _ in range(3 if self.speed.graph else 1):
                self.cursor.zero_()
                self._step()
            if self.speed.graph:
                self.graphs[scale] = torch.cuda.CUDAGraph()
                self.optimiser.zero_grad()
                with torch.cuda.graph(self.graphs[scale], stream=torch.cuda.current_stream()):
                    self._step()
        self.network.load_state_dict(initial)
        for tensor in self._optimiser_state():
            tensor.zero_()

    def _autocast(self) -> AbstractContextManager[Any]:
        kind = self.data.device.type
        return torch.autocast(kind, torch.bfloat16, cache_enabled=False) if self.speed.bf16 else nullcontext()

    def step(self) -> None:
        if self.scale in self.graphs:
            self.graphs[self.scale].replay()
        else:
            with self._own_randomness():
                self._step()

    def _step(self) -> None:
        x, labels = self.data.batch(self.plan.index_select(0, self.cursor)[0], self.recipe.cutout)
        x = resize(x, self.scale)
        self.rate.copy_(self.rates.index_select(0, self.cursor)[0])
        self.cursor += 1
        with self._autocast():
            for block in self.network:
                x = self.apply(block, x)
        loss = F.cross_entropy(x, labels)
        self.optimiser.zero_grad()
        loss.backward()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip)
        self.optimiser.step()
        self.total_loss += loss.detach()

    def begin_epoch(self, plan: NDArray[np.int64], rates: NDArray[np.float64], scale: float = 1.0) -> None:
        self.scale = scale
        self.plan.copy_(torch.from_numpy(plan))
        self.rates.copy_(torch.from_numpy(rates).float())  # MPS has no float64
        self.cursor.zero_()
        self.total_loss.zero_()

    @torch.no_grad()
    def logits(self, split: str, scale: float = 1.0) -> Tensor:
        images = self.data.split(split)
        parts = images.split(self.recipe.batch if images.is_cuda else 125)  # within the memory that a step needs
        self.network.eval()
        with self._autocast():
            logits = [self.network(resize(as_input(part), scale)) for part in parts]
        self.network.train()
        return torch.cat(logits)

    def _optimiser_state(self) -> list[Tensor]:
        return [tensor for p in self.network.parameters() for _, tensor in sorted(self.optimiser.state[p].items())]

    def tensors(self) -> list[Tensor]:
        """All that a checkpoint holds. Restore by copying into these: a graph has their addresses."""
        return [*self.network.state_dict().values(), *self._optimiser_state()]


def working_stepper(recipe: Recipe, data: DeviceData, steps: int, speed: Speed) -> Stepper:
    """With as many of the speed-ups as this network allows."""
    options = speed.fallbacks()
    for tried, following in pairwise(options):
        try:
            return Stepper(recipe, data, steps, tried)
        except Exception as error:  # the compiler and CUDA have many kinds
            if is_out_of_memory(error):
                raise
            cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
            warnings.warn(f"{recipe.name} failed with {tried} ({cause}); going on with {following}", stacklevel=2)
    return Stepper(recipe, data, steps, options[-1])
