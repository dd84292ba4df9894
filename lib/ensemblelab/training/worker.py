"""What one process does: train waves of runs on one device, each run on a stream of its own."""

import gc
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from tqdm import tqdm

from ensemblelab.training.batches import DeviceData
from ensemblelab.training.datasets import Dataset, cifar10
from ensemblelab.training.hardware import best_speed
from ensemblelab.training.loop import Run
from ensemblelab.training.recipes import Recipe
from ensemblelab.training.workspace import Workspace

Wave = Sequence[Recipe]  # runs that train at the same time
Assignment = Sequence[Wave]  # waves that must follow one another
Failures = dict[str, str]  # run -> reason


@dataclass(frozen=True)
class Settings:
    data: Path
    load: Callable[[Path], Dataset] = cifar10
    threads: int = 1
    deadline: float = math.inf  # seconds since the epoch
    checkpoint_seconds: float = 20
    compile: bool = True


@cache
def device_data(load: Callable[[Path], Dataset], root: Path, device: str) -> DeviceData:
    data = DeviceData(load(root), torch.device(device))
    if data.device.type == "cuda":
        torch.cuda.synchronize()  # other streams are about to read it
    return data


def select(device: torch.device) -> None:
    """Every thread starts on the first GPU."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def train_task(task: Assignment, workspace: Workspace, settings: Settings, device: str = "", slot: int = 0) -> Failures:
    device = device or ("cuda:0" if torch.cuda.is_available() else "cpu")
    torch.set_num_threads(settings.threads)
    torch.set_flush_denormal(True)  # decayed weights of dead units otherwise slow a CPU severalfold
    torch.backends.cudnn.benchmark = True
    select(torch.device(device))
    data = device_data(settings.load, settings.data, device)
    failures: Failures = {}
    for wave in task:
        if time.time() >= settings.deadline:
            break
        with ExitStack() as locks:
            for name in sorted(recipe.name for recipe in wave):  # one order, so two processes cannot deadlock
                locks.enter_context(workspace.lock(name))
            missing = [recipe for recipe in wave if not workspace.finished(recipe, data.source)]
            failures |= train_wave(missing, data, workspace, settings, slot)
        gc.collect()
        torch.cuda.empty_cache()
    return failures


def train_wave(wave: Wave, data: DeviceData, workspace: Workspace, settings: Settings, slot: int) -> Failures:
    """Build every run first: a graph cannot be captured while another is being replayed."""
    speed = best_speed(data.device, settings.compile)
    failures: Failures = {}
    streams = {recipe.name: torch.cuda.Stream() if speed.graph else None for recipe in wave}
    runs = []
    for recipe in wave:
        try:
            with torch.cuda.stream(streams[recipe.name]):
                runs.append(Run(recipe, data, workspace, speed))
        except Exception as error:
            failures[recipe.name] = explain(error)

    def finish(position: int, run: Run) -> None:
        name = run.recipe.name
        try:
            with torch.cuda.stream(streams[name]):
                if run.train(settings.deadline, settings.checkpoint_seconds, slot * len(wave) + position):
                    tqdm.write(f"{name}: finished, validation accuracy {run.curve[-1][2]:.4f}")
        except Exception as error:
            failures[name] = explain(error)

    if len(runs) == 1:
        finish(0, runs[0])
    else:
        with ThreadPoolExecutor(max(1, len(runs)), initializer=select, initargs=(data.device,)) as pool:
            list(pool.map(finish, range(len(runs)), runs))
    return failures


def explain(error: Exception) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return "out of memory; try a smaller --at-once"
    return f"{type(error).__name__}: {error}"
