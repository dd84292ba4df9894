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
from ensemblelab.core.recipes import PAPER_IMAGES, Architecture, Recipe, Sample, pretrained_backbone
from ensemblelab.images.datasets import Loader
from ensemblelab.images.ledger import ledger_path
from ensemblelab.training.conflicts import Record, is_of, stored_records
from ensemblelab.training.workspace import begun_on_other_data

FEWEST_STEPS = 4  # in an epoch; a small data set gets smaller batches
# The pretrained profile's sizes suit the named data sets, of 32 pixels. A user's photos reward more pixels and the
# inner stages, and one member makes way, so that they take no longer in all.
FOR_PHOTOS = {
    "mobilenetv3": {"pixels": 224, "stages": [-3, -2]},
    "resnet18": {"stages": [-3, -2]},
    "convnext-tiny": {"pixels": 192, "stages": [-3, -2]},
    "dinov2-base": {"stages": [-7, -4, -1]},
}
NOT_FOR_PHOTOS = ["vit-small"]


class Runs(NamedTuple):
    """A library's name, and its recipes as they stand before the data are known."""

    profile: str
    recipes: list[Recipe]
    keys: Mapping[str, Collection[str]] = {}  # those that a recipe file states, for each run

    def states(self, recipe: Recipe, key: str) -> bool:
        return key in self.keys.get(recipe.name, ())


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


def trained_records(out: Path | None) -> list[Record]:
    """Return the record of each member that was trained into the output folder, and not added from elsewhere."""
    held = held_index(out)
    stored = stored_records(out, held.members) if out and held else {}
    return [record for record in stored.values() if "recipe" in record]


def profile_runs(profile: str, load: Loader, out: Path | None) -> Runs:
    recipes = profile_recipes(profile)
    if profile != "pretrained" or load.dataset == "cifar10":
        return Runs(profile, recipes)
    # Only CIFAR-10 is so large that the heads learn from a part of it.
    recipes = [replace(recipe, sample=Sample()) for recipe in recipes]
    trained = {(record["name"], Architecture(**record["recipe"]["architecture"])) for record in trained_records(out)}
    began_small = any((recipe.name, recipe.architecture) in trained for recipe in recipes)
    if load.is_named or began_small:
        return Runs(profile, recipes)
    return Runs(profile, [for_photos(recipe) for recipe in recipes if recipe.name not in NOT_FOR_PHOTOS])


def for_photos(recipe: Recipe) -> Recipe:
    arguments = json.loads(recipe.architecture.arguments) | FOR_PHOTOS.get(recipe.name, {})
    return replace(recipe, architecture=pretrained_backbone(**arguments, bf16=True))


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


def largest_side(recipes: Sequence[Recipe]) -> int | None:
    """Return the most pixels that any run looks at, if all are pretrained and so resize their images."""
    if not all(recipe.architecture.is_pretrained for recipe in recipes):
        return None
    return max(json.loads(recipe.architecture.arguments)["pixels"] for recipe in recipes)


def loader_for(load: Loader, runs: Runs, out: Path) -> Loader:
    """Settle how the images are read and split. A folder with finished runs goes on as it began."""
    records = trained_records(out)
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
    side = largest_side(profile_runs(runs.profile, load, out).recipes or runs.recipes)
    return replace(load, largest_side=side, cross_validates=cross_validates, draft=draft, library=out.resolve())


def loaded(load: Loader, root: Path, out: Path) -> tuple[Loader, Dataset]:
    """Load the data. A library without a ledger keeps its seeded splits for as long as its images do not change."""
    if held_index(out) and not load.is_named and not ledger_path(out).exists():
        seeded = replace(load, seeded=True)
        data = seeded(root)
        if all(is_of(data, record) for record in trained_records(out)) and not begun_on_other_data(out, data):
            return seeded, data
    return load, load(root)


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
    flips = {record["name"]: record["recipe"].get("flip") != "never" for record in trained_records(out)}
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
