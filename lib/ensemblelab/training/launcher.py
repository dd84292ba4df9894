"""Share a profile's unfinished runs among the local GPUs, the CPU's cores or a Slurm cluster."""

import fnmatch
import math
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ensemblelab.errors import InputError
from ensemblelab.training.costs import Shape, footprint, gib_needed, work
from ensemblelab.training.datasets import Dataset
from ensemblelab.training.hardware import MOST_STREAMS, cores, find_devices, spare_gib
from ensemblelab.training.loop import tell
from ensemblelab.training.recipes import Recipe
from ensemblelab.training.worker import Assignment, Failures, Settings, train_task
from ensemblelab.training.workspace import Workspace

if TYPE_CHECKING:
    from ensemblelab.training.slurm import Slurm


@dataclass(frozen=True)
class TrainingResult:
    failures: Failures
    unfinished: list[str]  # of the whole profile, whether chosen this time or not


def train(
    profile: str,
    recipes: Sequence[Recipe],
    out: Path,
    settings: Settings,
    only: Sequence[str] = (),
    at_once: int | None = None,
    slurm: "Slurm | None" = None,
    data: Dataset | None = None,
) -> TrainingResult:
    """Train what `out` lacks. `only` holds shell patterns for the runs' names. `data` saves loading it again."""
    chosen = choose(recipes, only)
    devices = [] if slurm else find_devices(settings.device)
    data = data or settings.load(settings.data)
    for recipe in chosen:
        if recipe.architecture.family == "custom":
            footprint(recipe.architecture, data.shape)  # a faulty network is named before anything trains
    workspace = Workspace.create(out, profile, recipes, data)
    missing = {recipe.name for recipe in chosen if not workspace.finished(recipe, data)}
    todo = [recipe for recipe in chosen if recipe.name in missing or missing.intersection(recipe.sample.after)]
    at_once = at_once and (at_once if devices == ["cpu"] else min(at_once, MOST_STREAMS))
    if not todo:
        failures: Failures = {}
    elif slurm:
        failures = slurm.run(plan(todo, (at_once or 1) if slurm.gpus else 1), workspace, settings)
    else:
        tasks = plan(todo, 1)
        if devices == ["cpu"]:
            # Sums depend on the thread count, so it must not depend on how much is left to do.
            devices *= at_once or min(cores(), len(recipes))
            settings = replace(settings, threads=max(1, cores() // len(devices)))
        elif devices != ["mps"]:
            spare = min(spare_gib(torch.device(gpu)) for gpu in devices) - 2 * data.images.nbytes / 2**30
            shares = {} if at_once else {r.name: gib_needed(r, data.shape) / max(spare, 0.1) for r in todo}
            tasks = plan(todo, at_once or MOST_STREAMS, len(devices), shares)
        ahead = total_work(todo, data.shape) / min(len(devices), len(tasks))
        failures = run_locally(tasks, devices, workspace, replace(settings, work_ahead=ahead))
    return TrainingResult(failures, [recipe.name for recipe in recipes if not workspace.finished(recipe, data)])


def total_work(recipes: Sequence[Recipe], shape: Shape) -> float:
    """0 if a network cannot even be built. Its worker will name it."""
    try:
        return sum(work(recipe, shape) for recipe in recipes)
    except (RuntimeError, MemoryError):
        return 0


def choose(recipes: Sequence[Recipe], patterns: Sequence[str]) -> list[Recipe]:
    names = [recipe.name for recipe in recipes]
    wanted: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            raise InputError(f"--only {pattern!r} matches no run. The runs are: {', '.join(names)}.")
        wanted.update(matches)
    wanted |= {name for recipe in recipes if recipe.name in wanted for name in recipe.sample.after}
    return [recipe for recipe in recipes if recipe.name in wanted]


def plan(
    recipes: Sequence[Recipe], at_once: int, devices: int = 1, shares: Mapping[str, float] | None = None
) -> list[Assignment]:
    """Boosting rounds form one chain. The rest, deepest first, are dealt into waves of at most `at_once`.

    `shares` are the parts of a device's memory that the runs need. A wave's add up to 1 at most, unless it is one run.
    """
    chain = [[recipe] for recipe in recipes if recipe.sample.kind == "boost"]
    free = sorted((r for r in recipes if r.sample.kind != "boost"), key=lambda r: -r.architecture.depth)
    needs = {recipe.name: (shares or {}).get(recipe.name, 0) for recipe in free}
    waves: list[list[Recipe]] = [[] for _ in range(devices * math.ceil(len(free) / (at_once * devices)))]
    for recipe in free:
        roomy = [w for w in waves if not w or (len(w) < at_once and sum(needs[r.name] for r in (*w, recipe)) <= 1)]
        if roomy:
            min(roomy, key=len).append(recipe)
        else:
            waves.append([recipe])
    tasks: list[Assignment] = [[wave] for wave in waves if wave]
    return [chain, *tasks] if chain else tasks


def exit_with_parent(lifeline: Connection | None = None) -> None:
    """A worker ends as soon as its launcher dies, or closes the lifeline. Otherwise it would keep its runs locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher answers Ctrl-C, once for all
    warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            wait([lifeline or parent.sentinel])
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(tasks: list[Assignment], devices: Sequence[str], workspace: Workspace, settings: Settings) -> Failures:
    """One process for each entry of `devices`. A process that dies is replaced, and costs only its own task."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # the default of 8 would serialise some streams
    spawn = multiprocessing.get_context("spawn")
    queue, failures, (lifeline, our_end) = iter(tasks), Failures(), spawn.Pipe(duplex=False)

    def serve(slot: int) -> None:
        with ProcessPoolExecutor(1, spawn, exit_with_parent, (lifeline,)) as process:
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
