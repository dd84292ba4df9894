"""Share a profile's unfinished runs among the local GPUs, the CPU's cores or a Slurm cluster."""

import fnmatch
import math
import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from ensemblelab.errors import InputError
from ensemblelab.training.hardware import cores, runs_at_once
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
) -> TrainingResult:
    """Train what `out` lacks. `only` holds shell patterns for the runs' names."""
    chosen = choose(recipes, only)
    data = settings.load(settings.data)
    workspace = Workspace.create(out, profile, recipes, data)
    missing = {recipe.name for recipe in chosen if not workspace.finished(recipe, data)}
    todo = [recipe for recipe in chosen if recipe.name in missing or missing.intersection(recipe.sample.after)]
    if not todo:
        failures: Failures = {}
    elif slurm:
        failures = slurm.run(plan(todo, (at_once or 1) if slurm.gpus else 1), workspace, settings)
    elif gpus := [f"cuda:{n}" for n in range(torch.cuda.device_count())]:
        fit = at_once or min(runs_at_once(torch.device(gpu)) for gpu in gpus)
        failures = run_locally(plan(todo, fit, len(gpus)), gpus, workspace, settings)
    else:
        # Sums depend on the thread count, so it must not depend on how much is left to do.
        workers = at_once or min(cores(), len(recipes))
        settings = replace(settings, threads=max(1, cores() // workers))
        failures = run_locally(plan(todo, 1), ["cpu"] * workers, workspace, settings)
    return TrainingResult(failures, [recipe.name for recipe in recipes if not workspace.finished(recipe, data)])


def choose(recipes: Sequence[Recipe], patterns: Sequence[str]) -> list[Recipe]:
    names = [recipe.name for recipe in recipes]
    wanted: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (matches := fnmatch.filter(names, pattern)):
            raise InputError(f"--only {pattern!r} matches no run. The runs are: {', '.join(names)}.")
        wanted.update(matches)
    wanted |= {name for recipe in recipes if recipe.name in wanted for name in recipe.sample.after}
    return [recipe for recipe in recipes if recipe.name in wanted]


def plan(recipes: Sequence[Recipe], at_once: int, devices: int = 1) -> list[Assignment]:
    """Boosting rounds form one chain. The rest, deepest first, are dealt into waves of at most `at_once`."""
    chain = [[recipe] for recipe in recipes if recipe.sample.kind == "boost"]
    free = sorted((r for r in recipes if r.sample.kind != "boost"), key=lambda r: -r.architecture.depth)
    waves = min(len(free), devices * math.ceil(len(free) / (at_once * devices)))
    tasks: list[Assignment] = [[free[first::waves]] for first in range(waves)]
    return [chain, *tasks] if chain else tasks


def exit_with_parent() -> None:
    """A worker that outlived a killed launcher would keep its runs locked."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(tasks: list[Assignment], devices: Sequence[str], workspace: Workspace, settings: Settings) -> Failures:
    """One process for each entry of `devices`. A process that dies is replaced, and costs only its own task."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # the default of 8 would serialise some streams
    queue, failures, stop = iter(tasks), Failures(), threading.Event()

    def serve(slot: int) -> None:
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, spawn, exit_with_parent) as process:
            while not stop.is_set() and (task := next(queue, None)):
                try:
                    failures.update(process.submit(train_task, task, workspace, settings, devices[slot], slot).result())
                except BrokenProcessPool:
                    names = (recipe.name for wave in task for recipe in wave)
                    failures.update(dict.fromkeys(names, "its process was killed, perhaps for lack of memory"))
                    return serve(slot)

    with ThreadPoolExecutor(len(devices)) as pool:
        try:
            list(pool.map(serve, range(len(devices))))
        finally:
            stop.set()
    return failures
