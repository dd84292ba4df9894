"""What one process does: train waves of runs on one device, each run on a stream of its own."""

import gc
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from filelock import Timeout

from ensemblelab.core.data import Dataset, DeviceData, cifar10
from ensemblelab.core.errors import InputError
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.step import Speed, best_speed
from ensemblelab.display.progress import duration, tell
from ensemblelab.models.footprint import work
from ensemblelab.training.devices import describe, find_devices, is_out_of_memory
from ensemblelab.training.probe_run import ProbeRun
from ensemblelab.training.run import Run, score_from_weights
from ensemblelab.training.workspace import Workspace, lock

Wave = Sequence[Recipe]  # runs that train at the same time
Assignment = Sequence[Wave]  # waves that must follow one another
Failures = dict[str, str]  # run -> reason
OUT_OF_MEMORY = "out of memory; try a smaller --at-once, or a smaller batch"
MARGIN = 1.15  # on a measured pace, before a run is judged to finish in time
LAYERS_PER_PRIORITY = 40  # ResNet 110's stream outranks those of ResNet 44 and 56, and theirs all the others
Result = TypeVar("Result")


@dataclass(frozen=True)
class Settings:
    """What a worker is told besides its runs. It travels to other processes and to Slurm jobs."""

    data: Path
    load: Callable[[Path], Dataset] = cifar10
    threads: int = 1
    deadline: float = math.inf  # seconds since the epoch
    checkpoint_seconds: float = 20
    compile: bool = True
    graph: bool = True
    device: str = ""  # as --device
    work_ahead: float = 0  # for the forecast: the `work` of all the runs to train, for each device
    only_in_time: bool = False  # start only the runs that will finish before the deadline
    in_this_process: bool = False  # and not in a worker


@cache
def device_data(load: Callable[[Path], Dataset], root: Path, device: str, copy: bool) -> DeviceData:
    return DeviceData(load(root), torch.device(device), copy)


@cache
def announced_speed(device: torch.device, allow_compile: bool, allow_graph: bool, silent: bool) -> Speed:
    speed = best_speed(device, allow_compile, allow_graph)
    if not silent:
        tell(f"Device: {device}, {describe(device)}; {speed}.")
    return speed


def select(device: torch.device) -> None:
    """Make this the current GPU. Every thread starts on the first one."""
    if device.type == "cuda":
        torch.cuda.set_device(device)


def release(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.empty_cache()


def train_task(task: Assignment, workspace: Workspace, settings: Settings, device: str = "", slot: int = 0) -> Failures:
    """Train a task's waves in turn, each under the locks of its runs."""
    try:
        device = device or find_devices(settings.device)[0]
    except InputError as error:
        return {recipe.name: str(error) for wave in task for recipe in wave}
    torch.set_num_threads(settings.threads)
    torch.set_flush_denormal(True)  # decayed weights of dead units otherwise slow a CPU severalfold
    select(torch.device(device))
    from_scratch = any(not recipe.architecture.is_pretrained for wave in task for recipe in wave)
    data = device_data(settings.load, settings.data, device, from_scratch)
    failures: Failures = {}
    for wave in task:
        with ExitStack() as locks:
            try:
                for name in sorted(recipe.name for recipe in wave):  # one order, so two processes cannot deadlock
                    locks.enter_context(lock(workspace.folder, name, settings.deadline))
            except Timeout:
                break
            failures |= train_wave(wave, data, workspace, settings, slot)
            for recipe in wave:
                if len(wave) > 1 and failures.get(recipe.name) == OUT_OF_MEMORY:
                    tell(f"{recipe.name}: out of memory beside other runs; trying it alone")
                    del failures[recipe.name]
                    release(data.device)
                    failures |= train_wave([recipe], data, workspace, settings, slot)
        release(data.device)
        is_done = all(recipe.name in failures or workspace.finished(recipe, data.source) for recipe in wave)
        if not is_done or time.time() >= settings.deadline:
            break
    return failures


class RunGroup:
    """Runs that share a device. All are built in one thread, and each then works in its own, on its own stream.

    cuDNN remembers its search for kernels by thread, and a capture fails while other work is being queued. A graph,
    once captured, replays from any thread. A run that fails is noted, and leaves the group.
    """

    def __init__(self, data: DeviceData, workspace: Workspace, speed: Speed) -> None:
        self.data, self.workspace, self.speed = data, workspace, speed
        self.runs: dict[str, Run | ProbeRun] = {}
        self.streams: dict[str, torch.cuda.Stream] = {}
        self.failures: Failures = {}
        self.stop = threading.Event()

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Work on this run's stream, and note any error as its failure."""
        try:
            select(self.data.device)
            with torch.cuda.stream(self.streams[name]) if self.streams else nullcontext():
                yield
        except Exception as error:
            self.failures[name] = explain(error)

    def add(self, recipe: Recipe) -> None:
        """Build a run. One that is finished is only scored on the splits that it lacks."""
        data, workspace = self.data, self.workspace
        torch.backends.cudnn.benchmark = True
        if data.device.type == "cuda":
            # A deep network's step is a long chain of small kernels. Unless those go first, it finishes last, alone on
            # a GPU that it cannot fill.
            urgency = recipe.architecture.depth // LAYERS_PER_PRIORITY
            self.streams[recipe.name] = torch.cuda.Stream(data.device, priority=-urgency)
        with self.working_on(recipe.name):
            if workspace.finished(recipe, data.source):
                for member in workspace.unscored(recipe, data.source):
                    score_from_weights(member, recipe, data, workspace, self.speed)
            else:
                workspace.check_unclaimed(recipe, data.source)
                self.runs[recipe.name] = self.new_run(recipe)

    def new_run(self, recipe: Recipe) -> Run | ProbeRun:
        arguments = recipe, self.data, self.workspace
        run = ProbeRun(*arguments) if recipe.architecture.is_pretrained else Run(*arguments, self.speed)
        run.stop = self.stop
        return run

    def each(self, action: Callable[[Run | ProbeRun], Result]) -> list[Result]:
        """Apply the action to all the runs at once."""
        torch.backends.cudnn.benchmark = not self.speed.graph  # else each thread would search again, only to validate
        results = []

        def apply(name: str) -> None:
            with self.working_on(name):
                results.append(action(self.runs[name]))

        if len(self.runs) == 1:
            apply(*self.runs)
        elif self.runs:
            with ThreadPoolExecutor(len(self.runs)) as pool:
                try:
                    list(pool.map(apply, self.runs))
                except KeyboardInterrupt:
                    self.stop.set()
                    raise
        self.runs = {name: run for name, run in self.runs.items() if name not in self.failures}
        return results

    def add_in_time(self, wave: Wave, deadline: float) -> None:
        """Add, in order, each run with which the group's measured pace still finishes all of them in time."""
        needed = longest_set_up = 0.0
        for recipe in wave:
            start = time.time()
            if start + longest_set_up + needed >= deadline:
                return  # setting up one more would make the others late
            self.add(recipe)
            if recipe.name not in self.runs:
                continue
            with_it = MARGIN * max(self.each(lambda run: run.estimate_seconds()), default=0)
            longest_set_up = max(longest_set_up, time.time() - start)
            if time.time() + with_it < deadline:
                needed = with_it
            else:
                tell(f"{recipe.name}: put off, since it would take about {duration(with_it)}")
                self.runs.pop(recipe.name, None)
                release(self.data.device)


def train_wave(wave: Wave, data: DeviceData, workspace: Workspace, settings: Settings, slot: int) -> Failures:
    """Train runs at the same time. `slot` numbers this worker, so that its progress bars have their own lines."""
    is_repeat = slot > 0 and data.device.type != "cuda"  # every CPU process would announce the same
    if all(recipe.architecture.is_pretrained for recipe in wave):
        speed = Speed()
    else:
        speed = announced_speed(data.device, settings.compile, settings.graph, is_repeat)
    group = RunGroup(data, workspace, speed)
    if settings.only_in_time:
        group.add_in_time(wave, settings.deadline)
    else:
        for recipe in wave:
            group.add(recipe)
    if speed.graph:  # once the graphs replay, nothing should be new to the device
        group.each(lambda run: run.rehearse() if isinstance(run, Run) else None)
    names = list(group.runs)

    def forecast(run: Run) -> None:
        message = f"{run.recipe.name}: about {duration(run.seconds_left)} to go"
        if settings.work_ahead and run.recipe.name == names[0]:
            in_wave = sum(work(recipe, data.source.shape) for recipe in wave if recipe.name in names)
            share = in_wave / settings.work_ahead
            if 0 < share < 0.9:  # a wave that is nearly all the work needs no second forecast
                in_all = run.pace * run.recipe.pixel_epochs / share
                message += f"; at this pace, about {duration(in_all)} for all the runs"
        tell(message)

    def train(run: Run | ProbeRun) -> None:
        position = slot * len(wave) + names.index(run.recipe.name)
        if run.train(settings.deadline, settings.checkpoint_seconds, position, forecast):
            tell(f"{run.recipe.name}: finished, validation accuracy {run.validation_accuracy:.4f}")

    group.each(train)
    return group.failures


def explain(error: Exception) -> str:
    return OUT_OF_MEMORY if is_out_of_memory(error) else f"{type(error).__name__}: {error}"
