"""A user's own runs, from a TOML file. docs/recipes.toml is an example."""

import difflib
import json
import os
import tomllib
import zlib
from dataclasses import Field, fields, replace
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import pydantic

from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.networks import FAMILIES
from ensemblelab.core.profiles import repeated
from ensemblelab.core.recipes import Architecture, Recipe, Sample, Schedule, pretrained_backbone
from ensemblelab.core.store import MEMBER_NAME
from ensemblelab.models.custom import source_checksum

RATES = {"adam": 1e-3, "muon": 0.02}  # where an optimiser's usual rate is not the recipe's default


def settings_of(part: type) -> dict[str, Field[Any]]:
    return {field.name: field for field in fields(part) if "bounds" in field.metadata}


def file_type(field: Field[Any]) -> Any:
    """Return the type that a setting has in TOML, with its bounds. A tuple is written as a list."""
    bounds = pydantic.Field(**field.metadata["bounds"])
    if get_origin(field.type) is not tuple:
        return Annotated[field.type, bounds]
    item: Any = Annotated[get_args(field.type)[0], bounds]
    return Annotated[list[item], pydantic.Field(min_length=len(field.default)), pydantic.AfterValidator(tuple)]  # type: ignore[arg-type]


KEYS: dict[str, Any] = {
    "name": (Annotated[str, pydantic.Field(pattern=MEMBER_NAME)], ...),
    "network": (str, ...),
    "arguments": (dict[str, Any], {}),
    "repeat": (pydantic.PositiveInt, 1),
    **{
        name: (file_type(field), field.default)
        for part in (Architecture, Schedule, Sample, Recipe)
        for name, field in settings_of(part).items()
    },
}
# One [[run]], with the [defaults] filled in. Its settings are the fields of a Recipe and of its parts.
Entry = pydantic.create_model("Entry", __config__=pydantic.ConfigDict(strict=True, allow_inf_nan=False), **KEYS)


def stated(entry: Any, part: type) -> dict[str, Any]:
    """Return the settings of this part of a recipe that the file gives."""
    return {name: getattr(entry, name) for name in settings_of(part) if name in entry.model_fields_set}


def built_in_network(entry: Any) -> Architecture:
    family = FAMILIES[entry.network]
    default, least = family.default_depth, family.least_depth
    depth = entry.depth or default
    is_possible = depth >= least if least else depth == default
    if not is_possible or entry.arguments:
        depths = f"{least} or more" if least else default
        raise InputError(f"The run {entry.name}: {entry.network} takes a depth of {depths}, and no arguments.")
    return replace(Architecture(entry.network, **stated(entry, Architecture)), depth=depth)


def own_network(entry: Any, folder: Path) -> Architecture:
    """Find the user's function in a module, or in a file that is in the current folder or beside the recipes."""
    module, _, function = entry.network.rpartition(":" if ":" in entry.network else ".")
    if not module:
        known = listed([*FAMILIES, "pretrained"])
        raise InputError(f"The run {entry.name}: network is {known} or MODULE:FUNCTION; got {entry.network!r}.")
    if ours := stated(entry, Architecture):
        raise InputError(f"The run {entry.name}: {listed(ours)} is for built-in networks. Put it in arguments.")
    factory, source = entry.network, ""
    for file in (parent / f"{module.removesuffix('.py')}.py" for parent in (Path(), folder)):
        if file.is_file():
            factory = f"{os.path.relpath(file)}:{function}"
            source = source_checksum(file)
    return Architecture("custom", factory=factory, arguments=json.dumps(entry.arguments, default=str), source=source)


def pretrained_run(entry: Any) -> Recipe:
    """Return a backbone's recipe. Its head is fitted to convergence, so of the settings only `images` counts."""
    kinds = {key: type(value) for key, value in ({"stages": [], "bf16": False} | entry.arguments).items()}
    if kinds != {"backbone": str, "pixels": int, "stages": list, "bf16": bool} or entry.arguments["pixels"] < 1:
        needed, more = '{backbone = "TIMM_NAME", pixels = N}', "stages = [-3, -2] and bf16 = true"
        raise InputError(f"The run {entry.name} needs arguments = {needed}, which may also have {more}.")
    network = pretrained_backbone(**entry.arguments)
    return Recipe(entry.name, network, sample=Sample(entry.images), splits=("validation", "test"), flip="never")


def recipes_of(entry: Any, folder: Path) -> list[Recipe]:
    if entry.network == "pretrained":
        return [pretrained_run(entry)]
    settings, schedule = stated(entry, Recipe), stated(entry, Schedule)
    # Runs that state no seed still differ from each other, and keep their seed when the file is reordered.
    settings.setdefault("seed", zlib.crc32(entry.name.encode()) % 1_000_000)
    settings.setdefault("rate", RATES.get(entry.optimiser, Recipe.rate))
    schedule["drops"] = tuple(sorted(entry.drops))
    recipe = Recipe(
        entry.name,
        built_in_network(entry) if entry.network in FAMILIES else own_network(entry, folder),
        schedule=Schedule(cosine=not (entry.drops or entry.hold), **schedule),
        sample=Sample(**stated(entry, Sample)),
        **settings,
    )
    return repeated(recipe, entry.repeat) if entry.repeat > 1 else [recipe]


def unknown_key(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, 1)
    if close:
        return f"there is no key {key!r}. Did you mean {close[0]!r}?"
    return f"there is no key {key!r}. The keys are {', '.join(known)}."


def read_recipe_file(path: Path) -> tuple[list[Recipe], dict[str, set[str]]]:
    """Return a file's recipes, and the keys that it states for each."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read as TOML: {error}") from None
    if stray := sorted(set(document) - {"defaults", "run"}):
        raise InputError(f"{path}: {unknown_key(stray[0], ['defaults', 'run'])}")
    defaults, runs = document.get("defaults", {}), document.get("run")
    if not (runs and isinstance(runs, list) and all(isinstance(table, dict) for table in (defaults, *runs))):
        raise InputError(f"{path} needs a [[run]] table for each run, and may have one [defaults] table.")
    recipes: list[Recipe] = []
    keys: dict[str, set[str]] = {}
    for number, run in enumerate(runs, start=1):
        place = f"{path}, run {run.get('name', number)}"
        table = defaults | run
        if stray := sorted(set(table) - set(KEYS)):
            raise InputError(f"{place}: {unknown_key(stray[0], list(KEYS))}")
        try:
            repeats = recipes_of(Entry.model_validate(table), path.parent)
        except pydantic.ValidationError as error:
            raise InputError(f"{place}, {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        recipes += repeats
        keys |= {recipe.name: set(table) for recipe in repeats}
    # Members are files, whose names may ignore case. "library" is the name of the folder's own lock.
    names = [member.casefold() for recipe in recipes for member in recipe.members]
    if twice := sorted({name for name in names if names.count(name) > 1 or name == "library"}):
        raise InputError(f"{path}: the name {listed(twice)} is taken. Give each run its own.")
    return recipes, keys
