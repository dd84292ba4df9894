"""Which runs a training command means, given its data and what its output folder already holds."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ensemblelab.core import store
from ensemblelab.core.data import Dataset
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.profiles import POOL, PROFILES
from ensemblelab.core.recipes import PAPER_IMAGES, Recipe, Sample
from ensemblelab.images.datasets import Loader
from ensemblelab.training.conflicts import stored_records

FEWEST_STEPS = 4  # in an epoch; a small data set gets smaller batches


class Runs(NamedTuple):
    """A library's name, and its recipes as they stand before the data are known."""

    profile: str
    recipes: list[Recipe]
    keys: Mapping[str, Collection[str]] = {}  # those that a recipe file states, for each run

    def states(self, recipe: Recipe, key: str) -> bool:
        return key in self.keys.get(recipe.name, ())

    @property
    def largest_side(self) -> int | None:
        """Return the most pixels that any run of the library looks at, if all are pretrained and so resize images."""
        networks = [recipe.architecture for recipe in profile_recipes(self.profile) or self.recipes]
        if not all(network.is_pretrained for network in networks):
            return None
        return max(json.loads(network.arguments)["pixels"] for network in networks)


def held_index(out: Path | None) -> store.Index | None:
    """Return the index of the library that the output folder already holds, if any."""
    if out is None or not (out / store.INDEX).exists():
        return None
    return store.read_index(out)


def profile_recipes(profile: str) -> list[Recipe]:
    """Return a profile's recipes. A library that is named after a recipe file has none."""
    return PROFILES[profile]() if profile in PROFILES else []


def default_profile(out: Path | None, on_gpu: bool) -> str:
    """Choose the profile when none is named. A folder goes on with its own, on any machine."""
    held = held_index(out)
    if held and held.profile in PROFILES:
        return held.profile
    return "paper" if on_gpu else "short"


def profile_runs(profile: str, on_cifar10: bool) -> Runs:
    recipes = PROFILES[profile]()
    if profile == "pretrained" and not on_cifar10:
        # Only CIFAR-10 is so large that the heads learn from a part of it.
        recipes = [replace(recipe, sample=Sample()) for recipe in recipes]
    return Runs(profile, recipes)


def runs_from_file(path: Path, out: Path | None) -> Runs:
    """Read a recipe file. If the output folder holds a library, the file's runs become further members of it."""
    from ensemblelab.training.recipe_file import read_recipe_file  # only recipe files need pydantic

    recipes, keys = read_recipe_file(path)
    held = held_index(out)
    if held is None:
        profile = f"own-{path.stem}" if path.stem in PROFILES else path.stem
        return Runs(profile, recipes, keys)
    taken = member_names(recipes) & member_names(profile_recipes(held.profile))
    if taken:
        raise InputError(f"The {held.profile} library in {out} has its own {listed(sorted(taken))}. Rename your run.")
    return Runs(held.profile, recipes, keys)


def member_names(recipes: Sequence[Recipe]) -> set[str]:
    return {name for recipe in recipes for name in recipe.members}


def loader_for(load: Loader, runs: Runs, out: Path) -> Loader:
    """Settle how the images are read and split. A folder with finished runs goes on as it began."""
    held = held_index(out)
    stored = stored_records(out, held.members) if held else {}
    records = [record for record in stored.values() if "recipe" in record]
    from_scratch = [recipe.name for recipe in runs.recipes if not recipe.architecture.is_pretrained]
    are_out_of_fold = [record.get("out_of_fold", False) for record in records]
    if from_scratch and any(are_out_of_fold):
        raise InputError(
            f"The validation scores in {out} are out of fold, which {listed(from_scratch)} cannot give. To mix trained "
            "and pretrained networks, make a new library from one recipe file, or from images with a val folder."
        )
    # Members that do not say how their images were read had them decoded as drafts.
    draft = any("reading" not in record or record["reading"].get("draft") for record in records)
    cross_validates = not from_scratch and all(are_out_of_fold)
    return replace(load, largest_side=runs.largest_side, cross_validates=cross_validates, draft=draft)


def runs_for(runs: Runs, data: Dataset, out: Path, flip: bool | None, usually_flips: bool) -> list[Recipe]:
    """Fit the recipes to the data, and settle whether each mirrors its images.

    `flip` is the user's flag, which decides. Without it, a run follows its recipe file, or else goes on as it began.
    A new run is mirrored if the data set usually is, or if all of the folder's runs are.
    """
    recipes = [adapted(recipe, data, runs.states(recipe, "images")) for recipe in runs.recipes]
    if flip is not None:
        return recipes if flip else list(map(unmirrored, recipes))

    begun = flips_so_far(recipes, out)
    mirrors_new_runs = usually_flips or set(begun.values()) == {True}
    settled = []
    for recipe in recipes:
        if runs.states(recipe, "flip") or begun.get(recipe.name, mirrors_new_runs):
            settled.append(recipe)
        else:
            settled.append(unmirrored(recipe))
    return settled


def unmirrored(recipe: Recipe) -> Recipe:
    return replace(recipe, flip="never")


def flips_so_far(recipes: Sequence[Recipe], out: Path) -> dict[str, bool]:
    """Return, for each run that the folder has begun or finished, whether it mirrors its images."""
    held = held_index(out)
    digests = held.members if held else {}
    flips = {}
    for name, record in stored_records(out, digests).items():
        if "recipe" in record:  # scores that were added from elsewhere have none
            flips[name] = record["recipe"].get("flip") != "never"
    # Of an unfinished run the folder has only the digest, which shows which of the two forms it began in.
    for recipe in recipes:
        for form in recipe, unmirrored(recipe):
            if digests.get(recipe.name) == form.digest:
                flips[recipe.name] = form.flip != "never"
    return flips


def adapted(recipe: Recipe, data: Dataset, states_images: bool = False) -> Recipe:
    """Fit a recipe to the number and the size of the images. On CIFAR-10 it stays as it is."""
    asked, available = recipe.sample.images, data.splits["train"].stop
    if asked == PAPER_IMAGES and not states_images:  # the default, which stands for all the training images
        images = available
    elif asked == POOL:
        images = data.splits["pool"].stop
    else:
        images = min(asked, available)
    batch = min(recipe.batch, max(2, images // FEWEST_STEPS))
    # The warm-up is counted in steps, so it shrinks with the epoch.
    epoch_share = min(1, (images // batch) / max(1, asked // recipe.batch))
    side = min(data.shape.size)
    return replace(
        recipe,
        sample=replace(recipe.sample, images=images),
        batch=batch,
        schedule=replace(recipe.schedule, warmup=math.ceil(recipe.schedule.warmup * epoch_share)),
        shift=min(recipe.shift, side // 7),  # 28 pixels can still shift by 4, but 8 by only 1
        cutout=min(recipe.cutout, side // 2),
    )
