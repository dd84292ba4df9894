"""Replacing a library's runs. The new ones train in a folder of their own, so the old model works meanwhile."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ensemblelab.core import store
from ensemblelab.core.data import Dataset
from ensemblelab.core.recipes import Recipe
from ensemblelab.models.weights import ensemble_path, weights_path
from ensemblelab.training.conflicts import OTHER_DATA, find_conflicts, stored_records
from ensemblelab.training.workspace import Workspace, checkpoints, features_folder, index_so_far


def runs_to_renew(folder: Path, profile: str, recipes: Sequence[Recipe], data: Dataset) -> list[str]:
    """Name the runs that would take the place of finished work: all of them, if the data have changed."""
    conflicts = find_conflicts(stored_records(folder, index_so_far(folder, profile, data).members), recipes, data)
    has_other_data = OTHER_DATA in conflicts.values()
    return [recipe.name for recipe in recipes if has_other_data or conflicts.keys() & recipe.members]


def successor_of(folder: Path, profile: str, recipes: Sequence[Recipe], data: Dataset) -> Workspace:
    """Open the folder for the new runs, which shares the library's cache of features."""
    successor = Workspace.create(folder / "work" / "next", profile, recipes, data, replace=True)
    return replace(successor, features=features_folder(folder))


def promote(successor: Workspace, folder: Path, recipes: Sequence[Recipe]) -> None:
    """Move the finished runs into the library. If that is cut short, the same command completes it."""
    ensemble_path(folder).unlink(missing_ok=True)
    for member in (member for recipe in recipes for member in recipe.members):
        for path in checkpoints(folder, member):
            path.unlink(missing_ok=True)
        for place in weights_path, store.member_path:
            place(folder, member).parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # it was moved the time before
                place(successor.folder, member).replace(place(folder, member))
    shutil.rmtree(successor.folder, ignore_errors=True)
