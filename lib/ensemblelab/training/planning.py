"""Which runs train, in which order, and which of them share a device."""

import fnmatch
import math
import re
from collections.abc import Mapping, Sequence

import torch

from ensemblelab.core.data import Dataset, Shape
from ensemblelab.core.errors import InputError
from ensemblelab.core.recipes import Recipe
from ensemblelab.models.footprint import gib_needed, work
from ensemblelab.training.devices import MOST_STREAMS, spare_gib
from ensemblelab.training.worker import Assignment


def from_scratch(recipes: Sequence[Recipe]) -> list[Recipe]:
    return [recipe for recipe in recipes if not recipe.architecture.is_pretrained]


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
