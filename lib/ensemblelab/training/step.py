"""One optimisation step, written so that a CUDA graph can hold all of it."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.training.batches import DeviceData, as_input, resize
from ensemblelab.training.hardware import Speed
from ensemblelab.training.muon import Muon
from ensemblelab.training.networks import build
from ensemblelab.training.recipes import Recipe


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
    options |= {"lr": rate, "weight_decay": recipe.weight_decay}
    if recipe.optimiser == "muon":
        return Muon(network, adam_share=recipe.adam_rate / recipe.rate, momentum=recipe.momentum, bf16=bf16, **options)
    if recipe.optimiser == "adam":
        return torch.optim.Adam(network.parameters(), capturable=isinstance(rate, Tensor) and rate.is_cuda, **options)
    nesterov = recipe.optimiser == "nesterov"
    return torch.optim.SGD(network.parameters(), momentum=recipe.momentum, nesterov=nesterov, **options)


class Stepper:
    """A network and its optimiser. A step reads its batch and rate from the device, never from the host."""

    def __init__(self, recipe: Recipe, data: DeviceData, steps: int, speed: Speed) -> None:
        self.recipe, self.data, self.speed = recipe, data, speed
        device = data.device
        torch.manual_seed(recipe.seed)
        self.network = build(recipe.architecture, *data.source.statistics).to(device)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.apply = compiled_apply() if speed.compile else apply
        self.plan = torch.zeros(steps, 6, recipe.batch, dtype=torch.long, device=device)
        self.rates = torch.zeros(steps, device=device)
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)
        self.rate, self.total_loss = torch.zeros((), device=device), torch.zeros((), device=device)
        self.optimiser = make_optimiser(recipe, self.network, self.rate, speed.bf16, fused=True)
        self.scale = 1.0
        self.graphs: dict[float, torch.cuda.CUDAGraph] = {}  # one for each scale of the images
        self._warm_up()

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

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.data.device.type, torch.bfloat16, enabled=self.speed.bf16, cache_enabled=False)

    def step(self) -> None:
        if self.scale in self.graphs:
            self.graphs[self.scale].replay()
        else:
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
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip, foreach=True)
        self.optimiser.step()
        self.total_loss += loss.detach()

    def begin_epoch(self, plan: NDArray[np.int64], rates: NDArray[np.float64], scale: float = 1.0) -> None:
        self.scale = scale
        self.plan.copy_(torch.from_numpy(plan))
        self.rates.copy_(torch.from_numpy(rates))
        self.cursor.zero_()
        self.total_loss.zero_()

    @torch.no_grad()
    def logits(self, split: str, scale: float = 1.0) -> Tensor:
        images = self.data.split(split)
        parts = images.split(1000 if images.is_cuda else 125)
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
