"""Share a profile's unfinished runs among the local GPUs, the CPU's cores or a Slurm cluster."""

import fnmatch
import math
import multiprocessing
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.context import BaseContext
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ensemblelab.core.data import Dataset, Shape
from ensemblelab.core.errors import InputError
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.store import member_path
from ensemblelab.display.progress import tell
from ensemblelab.models.footprint import footprint, gib_needed, work
from ensemblelab.models.weights import weights_path
from ensemblelab.training.devices import MOST_STREAMS, cores, find_devices, spare_gib, threads_each
from ensemblelab.training.renewal import promote, runs_to_renew, successor_of
from ensemblelab.training.worker import Assignment, Failures, Settings, train_task
from ensemblelab.training.workspace import Workspace, discard

if TYPE_CHECKING:
    from ensemblelab.training.slurm import Slurm


@dataclass(frozen=True)
class TrainingResult:
    """What a training command leaves undone."""

    failures: Failures
    unfinished: list[str]  # of the whole profile, whether chosen this time or not
    is_old: bool = False  # whether the folder still holds the model that was to be replaced


def train(
    profile: str,
    recipes: Sequence[Recipe],
    out: Path,
    settings: Settings,
    only: Sequence[str] = (),
    at_once: int | None = None,
    slurm: "Slurm | None" = None,
    data: Dataset | None = None,
    may_replace: bool = False,
) -> TrainingResult:
    """Train what `out` lacks.

    `only` holds shell patterns for the runs' names, and `data` saves loading it again. `may_replace` replaces finished
    runs that differ from these, once all their successors are finished, and those named in `only` that lack weights.
    """
    chosen = choose(recipes, only)
    devices = [] if slurm else find_devices(settings.device)
    data = data or settings.load(settings.data)
    for recipe in chosen:
        if recipe.architecture.family == "custom":
            footprint(recipe.architecture, data.shape)  # a faulty network is named before anything trains

    def fill(workspace: Workspace, wanted: Sequence[Recipe]) -> Failures:
        """Train those of the wanted runs that the workspace lacks."""
        todo = pending(wanted, workspace, data)
        for recipe in todo:
            if member_path(workspace.folder, recipe.name).exists() and not workspace.finished(recipe, data):
                tell(f"{recipe.name}: training again, since its stored files are damaged or incomplete.")
        if not todo:
            return {}
        if slurm:
            on_each_gpu = min(at_once or 1, MOST_STREAMS) if slurm.gpus else 1
            return slurm.run(plan(todo, on_each_gpu), workspace, settings)
        if devices != ["cpu"]:
            return train_locally(todo, devices, at_once, workspace, data, settings)
        processes = at_once or cpu_processes(recipes)
        shared = replace(settings, threads=threads_each(processes))
        if processes == 1 and not from_scratch(todo):
            # A worker would import torch and read the photos again, which takes longer than new heads do.
            shared = replace(shared, load=lambda _: data, in_this_process=True)
        return train_locally(todo, devices * processes, at_once, workspace, data, shared)

    if may_replace and (names := runs_to_renew(out, profile, chosen, data)):
        renewed = choose(recipes, names)
        successor = successor_of(out, profile, renewed, data)
        failures = fill(successor, renewed)
        if unfinished := [recipe.name for recipe in renewed if not successor.finished(recipe, data)]:
            return TrainingResult(failures, unfinished, is_old=True)
        promote(successor, out, renewed)
    workspace = Workspace.create(out, profile, recipes, data, chosen, may_replace)
    for recipe in chosen:
        has_weights = all(weights_path(out, member).exists() for member in recipe.members)
        if may_replace and recipe.name in only and not has_weights:
            discard(out, recipe.members)
    failures = fill(workspace, chosen)
    return TrainingResult(failures, [recipe.name for recipe in recipes if not workspace.finished(recipe, data)])


def cpu_processes(recipes: Sequence[Recipe]) -> int:
    """Return the number of CPU workers: one for each core, or for each run if there are fewer.

    Finished runs count too, because sums depend on the number of threads, which must not change on resuming.
    Pretrained backbones do not count. They differ so much in cost that each had better get all the cores in turn.
    """
    return max(1, min(cores(), len(from_scratch(recipes))))


def from_scratch(recipes: Sequence[Recipe]) -> list[Recipe]:
    return [recipe for recipe in recipes if not recipe.architecture.is_pretrained]


def pending(recipes: Sequence[Recipe], workspace: Workspace, data: Dataset) -> list[Recipe]:
    """Return the runs that are unfinished, follow an unfinished boosting round, or can be scored on a further split."""
    unfinished = {recipe.name for recipe in recipes if not workspace.finished(recipe, data)}
    todo = []
    for recipe in recipes:
        if unfinished & {recipe.name, *recipe.sample.after} or workspace.unscored(recipe, data):
            todo.append(recipe)
    return todo


def train_locally(
    todo: list[Recipe], devices: list[str], at_once: int | None, workspace: Workspace, data: Dataset, settings: Settings
) -> Failures:
    """Train on this machine. With a deadline, the runs that can finish come first, and the next gets any time left."""
    if settings.deadline == math.inf:
        tasks = plan_for_devices(todo, devices, at_once, data)
        ahead = total_work(todo, data.shape) / min(len(devices), len(tasks))
        return run_processes(tasks, devices, workspace, replace(settings, work_ahead=ahead))
    failures: Failures = {}

    def still_to_do() -> list[Recipe]:
        return [recipe for recipe in pending(todo, workspace, data) if recipe.name not in failures]

    left = todo
    while left and time.time() < settings.deadline:
        tasks = plan_for_devices(left, devices, at_once, data)
        failures |= run_processes(tasks, devices, workspace, replace(settings, only_in_time=True))
        # Even if measuring the pace took all the time, a command that has finished nothing trains for one epoch.
        may_go_on = left == todo or time.time() < settings.deadline
        if still_to_do() == left and may_go_on:
            tell("No further run can finish in time. The next in order trains until then, and keeps its checkpoint.")
            failures |= run_processes(plan(left, 1)[: len(devices)], devices, workspace, settings)
        before, left = left, still_to_do()
        if left == before:
            break
    return failures


def plan_for_devices(
    recipes: Sequence[Recipe], devices: Sequence[str], at_once: int | None, data: Dataset
) -> list[Assignment]:
    """Give a CUDA GPU waves of `at_once` runs, or of as many as it can hold, and other devices one run at a time."""
    if not devices[0].startswith("cuda"):
        return plan(recipes, 1)
    if at_once:
        return plan(recipes, min(at_once, MOST_STREAMS), len(devices))
    images_gib = 2 * data.images.nbytes / 2**30  # with their padding
    spare = min(spare_gib(torch.device(gpu)) for gpu in devices) - images_gib
    spare = max(spare, 0.1)  # on a GPU that looks full, each run is still tried alone
    shares = {recipe.name: gib_needed(recipe, data.shape) / spare for recipe in from_scratch(recipes)}
    return plan(recipes, MOST_STREAMS, len(devices), shares)


def total_work(recipes: Sequence[Recipe], shape: Shape) -> float:
    """Add up the runs' arithmetic. It is 0 if a network cannot even be built, which its worker will report."""
    try:
        return sum(work(recipe, shape) for recipe in from_scratch(recipes))
    except (RuntimeError, MemoryError):
        return 0


def choose(recipes: Sequence[Recipe], patterns: Sequence[str]) -> list[Recipe]:
    """Return the runs whose names match the shell patterns, and the boosting rounds that they build on."""
    names = [recipe.name for recipe in recipes]
    wanted: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = fnmatch.filter(names, pattern)
        if not matches:
            raise InputError(f"--only {pattern!r} matches no run. The runs are: {', '.join(names)}.")
        wanted.update(matches)
    for recipe in recipes:
        if recipe.name in wanted:
            wanted.update(recipe.sample.after)
    return [recipe for recipe in recipes if recipe.name in wanted]


def priority(recipe: Recipe) -> int:
    """Rank a run so that the paper's tables complete early: one of each network, then the GoogLeNets, then repeats."""
    if recipe.architecture.family == "googlenet":
        return 1
    is_repeat = re.search(r"-run[1-9]\d*$", recipe.name)
    return 2 if is_repeat else 0


def plan(
    recipes: Sequence[Recipe], at_once: int, devices: int = 1, shares: Mapping[str, float] | None = None
) -> list[Assignment]:
    """Deal the runs into waves of at most `at_once`, by priority and then deepest first.

    Boosting rounds form one chain instead, since each needs the one before.
    `shares` are the parts of a device's memory that the runs need. A wave's add up to 1 at most, unless it is one run.
    """
    chain = [[recipe] for recipe in recipes if recipe.sample.kind == "boost"]
    free = [recipe for recipe in recipes if recipe.sample.kind != "boost"]
    needs = {recipe.name: (shares or {}).get(recipe.name, 0) for recipe in free}
    needs |= {recipe.name: math.inf for recipe in free if recipe.architecture.is_pretrained}  # each fills a device

    def has_room(wave: list[Recipe], recipe: Recipe) -> bool:
        memory = sum(needs[run.name] for run in (*wave, recipe))
        return not wave or (len(wave) < at_once and memory <= 1)

    waves: list[list[Recipe]] = []  # each `devices` of them in a row train at the same time
    for recipe in sorted(free, key=lambda recipe: (priority(recipe), -recipe.architecture.depth)):
        if not any(has_room(wave, recipe) for wave in waves):
            waves += [[] for _ in range(devices)]
        roomy = [number for number, wave in enumerate(waves) if has_room(wave, recipe)]
        earliest_and_emptiest = min(roomy, key=lambda number: (number // devices, len(waves[number])))
        waves[earliest_and_emptiest].append(recipe)
    tasks: list[Assignment] = [[wave] for wave in waves if wave]
    return [chain, *tasks] if chain else tasks


def exit_with_parent(lifeline: Connection | None = None) -> None:
    """End this worker as soon as its launcher dies, or closes the lifeline. Else it would keep its runs locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher answers Ctrl-C, once for all
    warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            wait([lifeline or parent.sentinel])
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def process_context(device: str) -> BaseContext:
    """Choose how workers start. On Linux they are forked, to import torch once, but a GPU's driver forbids that."""
    if device != "cpu" or sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])  # optimisers import the second
    return multiprocessing.get_context("forkserver")


def run_processes(
    tasks: list[Assignment], devices: Sequence[str], workspace: Workspace, settings: Settings
) -> Failures:
    """Train the tasks in one process for each entry of `devices`. One that dies is replaced, and costs one task."""
    if settings.in_this_process:
        failures = {name: why for task in tasks for name, why in train_task(task, workspace, settings).items()}
        torch.set_flush_denormal(False)  # NumPy computes in this thread next
        return failures
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # the default of 8 would serialise some streams
    context = process_context(devices[0])
    lifeline, our_end = context.Pipe(duplex=False)
    queue, failures = iter(tasks), Failures()

    def serve(slot: int) -> None:
        with ProcessPoolExecutor(1, context, exit_with_parent, (lifeline,)) as process:
            while not our_end.closed and (task := next(queue, None)):
                own = settings if task is tasks[0] else replace(settings, work_ahead=0)  # one forecast for all
                try:
                    failures.update(process.submit(train_task, task, workspace, own, devices[slot], slot).result())
                except BrokenProcessPool:
                    names = (recipe.name for wave in task for recipe in wave)
                    failures.update(dict.fromkeys(names, "its process was killed, perhaps for lack of memory"))
                    return serve(slot)

    with lifeline, ThreadPoolExecutor(len(devices)) as pool, our_end:
        list(pool.map(serve, range(min(len(devices), len(tasks)))))
    return failures
