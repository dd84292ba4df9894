"""Reading the notebooks' parameters, and finding members in a library whatever they are called."""

import ast
import fnmatch
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.library import ScoreLibrary, load_library

Names = str | Sequence[str]  # a list, or one text with commas between
REPEATS = {f"resnet110-run{n}" for n in (1, 2, 3)}  # the runs that the shipped `paper` library lacks


def parsed(parameter: Any) -> Any:
    """A list, tuple or mapping, where papermill has handed over its text. Anything else is left as it is."""
    if str(parameter).startswith(("[", "(", "{")):
        with suppress(ValueError, SyntaxError):  # a pattern may start with a bracket too
            return ast.literal_eval(parameter)
    return parameter


def names_in(parameter: Names) -> list[str]:
    """The distinct names in a parameter, in their order."""
    parameter = parsed(parameter)
    names = parameter if isinstance(parameter, list | tuple) else str(parameter).split(",")
    stripped = [str(name).strip() for name in names]  # papermill turns a name such as 7 into a number
    return list(dict.fromkeys(filter(None, stripped)))


def chosen_library(parameter: str) -> ScoreLibrary:
    """The library that a `scores` parameter names: a folder, or else a shipped one. By default it is `paper`."""
    return load_library(parameter, shipped="paper", partial=True)


def awaited(library: ScoreLibrary) -> set[str]:
    """The members that the tables do without: the repeats of ResNet 110, while a `paper` library lacks them."""
    is_ours = (library.profile, library.index.dataset) == ("paper", "CIFAR-10")
    return REPEATS - set(library.names) if is_ours else set()


def chosen_members(parameter: Names, library: ScoreLibrary, default: Sequence[str]) -> list[str]:
    """The members that a `members` parameter names or matches, as `googlenet-*` does, or else the notebook's own."""
    patterns = parsed(parameter)
    if isinstance(patterns, Mapping):  # `reproduce` gives every notebook the columns that were meant for 02 and 03
        patterns = [name for group in patterns.values() for name in names_in(group)]
    names = []
    for pattern in names_in(patterns):
        # A member that is still to be trained matches only by its very name, and is then reported as missing.
        matches = [pattern] if pattern in library.index.members else fnmatch.filter(library.names, pattern)
        if not matches:
            raise InputError(f"The {library.profile} library has no {pattern}. It has {listed(library.names, 99)}.")
        names += matches
    return names_in(names) or list(default)


def chosen_groups(
    parameter: Names | Mapping[str, Names], library: ScoreLibrary, default: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """The members of each column of a table. The parameter maps titles to members, or lists those of one column."""
    parameter = parsed(parameter)
    if not parameter:
        return {title: list(names) for title, names in default.items()}
    groups = parameter if isinstance(parameter, Mapping) else {"Chosen members": parameter}
    chosen = {str(title): chosen_members(names, library, []) for title, names in groups.items()}
    if empty := [title for title, names in chosen.items() if not names]:
        raise InputError(f"The column {empty[0]!r} has no members.")
    return chosen


def finished_runs(library: ScoreLibrary) -> list[str]:
    """The members that are not checkpoints of a run."""
    # A checkpoint has the recipe of its run, under the run's name. A member that was added has no recipe.
    return [name for name in library.names if library.record(name).get("recipe", {}).get("name", name) == name]


def seed_groups(library: ScoreLibrary) -> dict[str, list[str]]:
    """The sets of two or more runs that differ only in their seed, each under its first name less the number."""
    runs_of_recipe = defaultdict(list)
    for name in finished_runs(library):
        if recipe := library.record(name).get("recipe"):
            shared = {key: recipe[key] for key in recipe if key not in ("name", "seed", "checkpoints", "taken_at")}
            runs_of_recipe[repr(shared)].append(name)
    groups: dict[str, list[str]] = {}
    for runs in runs_of_recipe.values():
        if len(runs) > 1:
            title = re.sub(r"(?<=.)(-run)?\d$", "", runs[0])  # resnet8-run0 gives resnet8, and bag0 gives bag
            if title in groups:  # two recipes whose names differ only in their numbers
                title = runs[0]
            groups[title] = runs
    return groups
