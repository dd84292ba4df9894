"""What one process does: train waves of runs on one device, each run on a stream of its own."""

import gc
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from ensemblelab.errors import InputError
from ensemblelab.training.batches import DeviceData
from ensemblelab.training.costs import work
from ensemblelab.training.datasets import Dataset
from ensemblelab.training.hardware import Speed, best_speed, describe, find_devices, is_out_of_memory
from ensemblelab.training.loop import Run, tell
from ensemblelab.training.recipes import Recipe
from ensemblelab.training.sources import cifar10
from ensemblelab.training.workspace import Workspace

Wave = Sequence[Recipe]  # runs that train at the same time
Assignment = Sequence[Wave]  # waves that must follow one another
Failures = dict[str, str]  # run -> reason
OUT_OF_MEMORY = "out of memory; try a smaller --at-once, or a smaller batch"


@dataclass(frozen=True)
class Settings:
    data: Path
    load: Callable[[Path], Dataset] = cifar10
    threads: int = 1
    deadline: float = math.inf  # seconds since the epoch
    checkpoint_seconds: float = 20
    compile: bool = True
    graph: bool = True
    device: str = ""  # as --device
    work_ahead: float = 0  # for the forecast: the `work` of all the runs to train, for each device


@cache
def device_data(load: Callable[[Path], Dataset], root: Path, device: str) -> DeviceData:
    data = DeviceData(load(root), torch.device(device))
    if data.device.type == "cuda":
        torch.cuda.synchronize()  # other streams are about to read it
    return data


@cache
def announced_speed(device: torch.device, allow_compile: bool, allow_graph: bool, silent: bool) -> Speed:
    speed = best_speed(device, allow_compile, allow_graph)
    if not silent:
        tell(f"Device: {device}, {describe(device)}; {speed}.")
    return speed


def select(device: torch.device) -> None:
    """Every thread starts on the first GPU."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def release(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()


def train_task(task: Assignment, workspace: Workspace, settings: Settings, device: str = "", slot: int = 0) -> Failures:
    try:
        device = device or find_devices(settings.device)[0]
    except InputError as error:
        return {recipe.name: str(error) for wave in task for recipe in wave}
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
            for recipe in missing if len(missing) > 1 else ():
                if failures.get(recipe.name) == OUT_OF_MEMORY:
                    tell(f"{recipe.name}: out of memory beside other runs; trying it alone")
                    del failures[recipe.name]
                    release(data.device)
                    failures |= train_wave([recipe], data, workspace, settings, slot)
        release(data.device)
    return failures


def train_wave(wave: Wave, data: DeviceData, workspace: Workspace, settings: Settings, slot: int) -> Failures:
    """A thread and a stream for each run. A run warms up, captures and trains in its one thread, because cuDNN
    remembers its choices by thread. All are built first, in turn: a capture fails while other work is being queued.
    """
    on_gpu, shape = data.device.type == "cuda", data.source.shape
    speed = announced_speed(data.device, settings.compile, settings.graph, slot > 0 and not on_gpu)
    building, built, stop = threading.Lock(), threading.Barrier(len(wave) or 1), threading.Event()
    failures: Failures = {}

    def forecast(run: Run) -> None:
        message = f"{run.recipe.name}: about {duration(run.seconds_left)} to go"
        if settings.work_ahead and run.recipe is wave[0]:
            share = sum(work(recipe, shape) for recipe in wave if recipe.name not in failures) / settings.work_ahead
            if 0 < share < 0.9:
                message += (
                    f"; at this pace, about {duration(run.pace * run.recipe.pixel_epochs / share)} for all the runs"
                )
        tell(message)

    def serve(position: int, recipe: Recipe) -> None:
        try:
            select(data.device)
            with torch.cuda.stream(torch.cuda.Stream()) if on_gpu else nullcontext():
                try:
                    with building:
                        run = None if stop.is_set() else Run(recipe, data, workspace, speed)
                finally:
                    built.wait()
                if run:
                    run.stop = stop
                    if run.train(settings.deadline, settings.checkpoint_seconds, slot * len(wave) + position, forecast):
                        tell(f"{recipe.name}: finished, validation accuracy {run.curve[-1][2]:.4f}")
        except Exception as error:
            failures[recipe.name] = explain(error)

    if len(wave) == 1:
        serve(0, wave[0])
        return failures
    with ThreadPoolExecutor(len(wave) or 1) as pool:
        try:
            list(pool.map(serve, range(len(wave)), wave))
        finally:
            stop.set()
            built.abort()
    return failures


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def explain(error: Exception) -> str:
    return OUT_OF_MEMORY if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
