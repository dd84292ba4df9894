"""The stored work that a training command would destroy, and how it differs from what was asked for."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ensemblelab.core import store
from ensemblelab.core.data import Dataset
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.recipes import Recipe

Record = Mapping[str, Any]
OTHER_DATA = "the images, their labels or their splits differ"


def stored_records(folder: Path, expected: Mapping[str, str]) -> dict[str, Record]:
    """Return the record of each whole member file. A damaged file that the index expects will be trained again."""
    records: dict[str, Record] = {}
    for name in store.member_names(folder):
        try:
            record = store.read_unchecked(folder, name).record
        except store.Damaged:
            if name not in expected:
                path = store.member_path(folder, name)
                raise InputError(f"{path} is not a library's member. Move it, or choose another --out.") from None
            continue
        if record.get("name") == name:
            records[name] = record
    return records


def is_of(data: Dataset, record: Record) -> bool:
    """Tell whether a member was scored on these data. One that was made elsewhere has only its labels to show."""
    same_labels = all(
        split in data.splits and store.label_checksum(data.labels_of(split)) == checksum
        for split, checksum in record["labels"].items()
    )
    return same_labels and data.checksum in record.get("fingerprint", data.checksum)


def differences(stored: Record, asked: Record) -> Iterator[str]:
    """Yield each setting in which two recipes differ. One that a recipe leaves out has its default."""
    for key in {**stored, **asked}:
        old, new = stored.get(key, "the default"), asked.get(key, "the default")
        if isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new)
        elif old != new and key == "source":
            yield "the network's file was edited"
        elif old != new:
            yield f"{key} was {old} and is now {new}"


def find_conflicts(records: Mapping[str, Record], recipes: Sequence[Recipe], data: Dataset) -> dict[str, str]:
    """Return each stored member that cannot stay if these recipes train on these data, with the cause."""
    recipe_of = {member: recipe for recipe in recipes for member in recipe.members}
    conflicts = {}
    for name, record in records.items():
        if not is_of(data, record):
            conflicts[name] = OTHER_DATA
        elif name in recipe_of and "recipe" not in record:
            conflicts[name] = "its scores were added from elsewhere"
        elif name in recipe_of and record["recipe_digest"] != recipe_of[name].digest:
            asked = json.loads(json.dumps(recipe_of[name].as_dict()))  # with lists for tuples, as it would be stored
            conflicts[name] = listed(differences(record["recipe"], asked)) or "the recipe differs"
    return conflicts


def refusal(folder: Path, conflicts: Mapping[str, str]) -> InputError:
    by_cause: dict[str, list[str]] = {}
    for name, cause in conflicts.items():
        by_cause.setdefault(cause, []).append(name)
    found = listed((f"{listed(names, 4)} ({cause})" for cause, names in by_cause.items()), 3)
    return InputError(
        f"{folder} already holds work that this command would replace: {found}. "
        "Pass --replace to train anew in its place, or give another --out folder."
    )
