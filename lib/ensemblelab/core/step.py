"""One optimisation step, written so that a CUDA graph can hold all of it.

These networks are small, so a GPU spends most of an ordinary step waiting for Python to launch kernels. A CUDA graph
records the step's kernels once and replays them with one call. For that, a step must read its batch and its learning
rate from the device, and never hand a value back.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.core.data import DeviceData, as_input, resize
from ensemblelab.core.networks import build
from ensemblelab.core.optimisers import make_optimiser
from ensemblelab.core.recipes import Recipe

COMPILED_BLOCKS = 1024  # kinds of block that may be compiled; past torch's own limit of 8, it runs them eagerly
SCORING_FACTOR = 8  # on a GPU, a batch that is only scored is this many times a training batch
CPU_SCORING_BATCH = 125  # small enough for its activations to stay in a processor's cache
GENERATOR_LOCK = threading.Lock()  # runs that share a GPU also share its default random generator


@dataclass(frozen=True)
class Speed:
    """The speed-ups that a step uses."""

    bf16: bool = False
    compile: bool = False
    graph: bool = False

    def __str__(self) -> str:
        forms = []
        if self.compile:
            forms.append("torch.compile")
        if self.graph:
            forms.append("CUDA graphs")
        return f"{'bf16' if self.bf16 else 'float32'}, {' and '.join(forms) or 'eager steps'}"


def best_speed(device: torch.device, allow_compile: bool = True, allow_graph: bool = True) -> Speed:
    if device.type == "cuda":
        bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return Speed(bf16, allow_compile and can_compile(device), allow_graph)
    # On a CPU, emulated bf16 is several times slower than float32, and compiling slows a ResNet down.
    return Speed(bf16=device.type == "cpu" and torch.cpu._is_avx512_bf16_supported())


def can_compile(device: torch.device) -> bool:
    try:
        torch.compile(lambda x: x.relu() + 1)(torch.ones(8, device=device))
    except Exception as error:  # no Triton, no C compiler, or an old GPU: each raises its own type
        warnings.warn(f"torch.compile is unavailable ({type(error).__name__}); training without it", stacklevel=2)
        return False
    return True


def apply(block: nn.Module, x: Tensor) -> Tensor:
    return block(x)


@cache
def compiled_apply() -> Callable[[nn.Module, Tensor], Tensor]:
    """Return one compiled function for every block. Blocks of equal shape share a compilation, so depth is free."""
    compiled = torch.compile(apply, dynamic=False)
    limits = {"recompile_limit": COMPILED_BLOCKS, "accumulated_recompile_limit": COMPILED_BLOCKS}

    def apply_compiled(block: nn.Module, x: Tensor) -> Tensor:
        # These settings belong to a thread, so they are made at each call. Without the second, torch would trace the
        # backward pass under autocast too, and the float32 last layer would get bf16 gradients.
        with torch._dynamo.config.patch(limits), torch._functorch.config.patch(backward_pass_autocast="off"):
            return compiled(block, x)

    return apply_compiled


def precision(device: torch.device, bf16: bool) -> AbstractContextManager[Any]:
    """Return the context for a forward pass. A graph cannot hold autocast's cache of converted weights."""
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False) if bf16 else nullcontext()


@contextmanager
def host_syncs_forbidden() -> Iterator[None]:
    """Raise an error wherever the host would wait for a CUDA device."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls this mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def place(network: nn.Module, recipe: Recipe, device: torch.device) -> None:
    """Move a network to the device. The built-in ones are faster with their channels last in memory."""
    network.to(device)
    if recipe.architecture.family != "custom" and device.type != "mps":
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@torch.no_grad()
def score(network: nn.Module, images: Tensor, recipe: Recipe, bf16: bool, scale: float = 1.0) -> Tensor:
    """Return the logits of images that are bytes. A GPU gets few large batches, since launching each holds the GIL."""
    batch = SCORING_FACTOR * recipe.batch if images.is_cuda else CPU_SCORING_BATCH
    with precision(images.device, bf16):
        return torch.cat([network(resize(as_input(part), scale)) for part in images.split(batch)])


class Stepper:
    """A new network and its optimiser, with the tensors on the device that steer an epoch of `steps` steps."""

    def __init__(
        self, recipe: Recipe, data: DeviceData, steps: int, speed: Speed, build: Callable[..., nn.Sequential] = build
    ) -> None:
        self.recipe, self.data, self.speed = recipe, data, speed
        device, shape = data.device, data.source.shape

        torch.default_generator.manual_seed(recipe.seed)  # not a GPU's, which other runs are using
        self.network = build(recipe.architecture, *data.source.statistics, shape.classes, shape.size)
        place(self.network, recipe, device)
        self.apply = compiled_apply() if speed.compile else apply
        self.generator = torch.Generator(device) if device.type == "cuda" else None

        # A graph remembers addresses, so these are only ever changed in place.
        self.plan = torch.zeros(steps, 6, recipe.batch, dtype=torch.long, device=device)
        self.rates = torch.zeros(steps, device=device)
        self.cursor = torch.zeros(1, dtype=torch.long, device=device)  # the next step's row of `plan` and `rates`
        self.rate = torch.zeros((), device=device)
        self.total_loss = torch.zeros((), device=device)

        self.optimiser = make_optimiser(recipe, self.network, self.rate, speed.bf16, fused=device.type != "mps")
        self.scale = 1.0  # of the images' sides
        self.graphs: dict[float, torch.cuda.CUDAGraph] = {}  # one for each scale
        with self._own_randomness(), warnings.catch_warnings():
            # On a GPU, Adam warns that a step which could be captured is not.
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            # The compiler advises TensorFloat32 for the last layer, which is in float32 on purpose.
            warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")
            self._warm_up()

    def begin_epoch(self, plan: NDArray[np.int64], rates: NDArray[np.float64], scale: float = 1.0) -> None:
        """Send an epoch's plan and each of its steps' learning rate to the device."""
        self.scale = scale
        self.plan.copy_(torch.from_numpy(plan))
        self.rates.copy_(torch.from_numpy(rates).float())  # MPS has no float64
        self.cursor.zero_()
        self.total_loss.zero_()

    def step(self) -> None:
        """Take the epoch's next step."""
        if self.scale in self.graphs:
            self.graphs[self.scale].replay()
        else:
            with self._own_randomness():
                self._step()

    def _step(self) -> None:
        # Unlike plain indexing, index_select does not read the cursor back to the host.
        x, labels = self.data.batch(self.plan.index_select(0, self.cursor)[0], self.recipe.cutout)
        x = resize(x, self.scale)
        self.rate.copy_(self.rates.index_select(0, self.cursor)[0])
        self.cursor += 1

        with precision(self.data.device, self.speed.bf16):
            for block in self.network:
                x = self.apply(block, x)
        loss = F.cross_entropy(x, labels)

        self.optimiser.zero_grad()
        loss.backward()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip)
        self.optimiser.step()
        self.total_loss += loss.detach()

    def logits(self, split: str, scale: float = 1.0) -> Tensor:
        """Score a split with the network as it now stands."""
        logits = score(self.network.eval(), self.data.split(split), self.recipe, self.speed.bf16, scale)
        self.network.train()
        return logits

    def tensors(self) -> list[Tensor]:
        """Return all that a checkpoint holds. Restore one by copying into these, since a graph has their addresses."""
        return [*self.network.state_dict().values(), *self._optimiser_state()]

    def _optimiser_state(self) -> list[Tensor]:
        tensors = []
        for parameter in self.network.parameters():
            tensors += [tensor for _, tensor in sorted(self.optimiser.state[parameter].items())]
        return tensors

    def seed(self, seed: int) -> None:
        """Seed the random numbers that dropout draws."""
        if self.data.device.type == "mps":
            torch.mps.manual_seed(seed)
        (self.generator or torch.default_generator).manual_seed(seed)

    @contextmanager
    def _own_randomness(self) -> Iterator[None]:
        """Point a GPU's default generator, which dropout uses, at this run's state. A graph then keeps that state."""
        if self.generator is None:
            yield
            return
        default = torch.cuda.default_generators[torch.cuda.current_device()]
        with GENERATOR_LOCK:
            shared = default.graphsafe_get_state()
            default.graphsafe_set_state(self.generator)
            try:
                yield
            finally:
                default.graphsafe_set_state(shared)

    def _warm_up(self) -> None:
        """Compile, allocate the optimiser's state and capture the graphs; then undo what those steps did."""
        initial = {key: value.clone() for key, value in self.network.state_dict().items()}
        for scale in sorted(set(self.recipe.scales)):
            self.scale = scale
            self.cursor.zero_()
            self._step()
            if self.speed.graph:
                self.graphs[scale] = self._capture()
        self.network.load_state_dict(initial)
        for tensor in self._optimiser_state():
            tensor.zero_()

    def _capture(self) -> torch.cuda.CUDAGraph:
        """Record one step as a CUDA graph, on the current stream, which must not be the default one."""
        # A network that reads a value back, as `.item()` does, cannot be captured, and a capture that fails leaves
        # torch 2.11's allocator unusable. So a rehearsal finds such a read first.
        with host_syncs_forbidden():
            self.cursor.zero_()
            self._step()
        graph = torch.cuda.CUDAGraph()
        self.optimiser.zero_grad()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            self._step()
        return graph
