"""Share a profile's unfinished runs among the local GPUs, the CPU's cores or a Slurm cluster."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ensemblelab.core.data import Dataset
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.store import member_path
from ensemblelab.display.progress import tell
from ensemblelab.models.footprint import footprint
from ensemblelab.models.weights import weights_path
from ensemblelab.training.devices import MOST_STREAMS, cores, find_devices, threads_each
from ensemblelab.training.planning import choose, from_scratch, plan, plan_for_devices, total_work
from ensemblelab.training.processes import run_processes
from ensemblelab.training.renewal import promote, runs_to_renew, successor_of
from ensemblelab.training.worker import Failures, Settings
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
