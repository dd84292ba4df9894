"""A user's labelled images, from a folder for each class."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from ensemblelab.core.errors import InputError, listed
from ensemblelab.images.finding import entries, images_under

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
# Such a word within a folder's name, as in training_set, seg_train, TestData or val2017.
SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLITS)})(set|data|images)?(?![a-z])")
Files = dict[str, list[tuple[Path, int]]]  # each split's files, with their labels


def subfolders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]


def split_folders(folder: Path) -> dict[str, Path]:
    """Find the folder of each split. Without any, the folder itself holds the training images."""
    # An archive often unpacks into one more folder, as in pets/PetImages/cats.
    while len(inside := subfolders(folder)) == 1 and inside[0].name.lower() not in SPLITS:
        if not subfolders(inside[0]):
            break
        folder = inside[0]
    exact = {SPLITS[path.name.lower()]: path for path in inside if path.name.lower() in SPLITS}
    alike: dict[str, list[Path]] = {}
    for path in inside:
        if word := SPLIT_WORD.search(path.name.lower()):
            alike.setdefault(SPLITS[word[1]], []).append(path)
    # A name that merely holds the word counts only beside another split's, since a class may be "freight train".
    # A test_set without subfolders is a competition's, and has no labels.
    splits = {}
    for split, paths in alike.items():
        if split in exact:
            splits[split] = exact[split]
        elif len(alike) > 1 and len(paths) == 1 and subfolders(paths[0]):
            splits[split] = paths[0]
    if "train" in splits and subfolders(splits["train"]):
        return splits
    check_are_classes(folder, alike.get("train", []))
    return {"train": folder}  # "train" can be a class


def check_are_classes(folder: Path, named_train: list[Path]) -> None:
    """Refuse to take folders for classes if they could as well be parts of the data, with the classes inside."""
    inner = Counter(path.name for parent in subfolders(folder) for path in subfolders(parent))
    # With cats/train and dogs/train, the outer folders are the classes. So they are with one shared name, as in
    # Tiny ImageNet's CLASS/images.
    shared = [name for name, count in inner.items() if count > 1 and name.lower() not in SPLITS]
    if len(shared) > 1 or any(len(subfolders(path)) > 1 for path in named_train):
        outer = listed(path.name for path in subfolders(folder))
        raise InputError(
            f"The classes in {folder} could be {outer}, or the folders inside those ({listed(inner)}). If the outer "
            "folders are splits, call them train, val and test. If they are classes, put them in a folder called train."
        )


def labelled_files(folder: Path) -> tuple[list[str], Files]:
    """Return the classes, and each split's files with their labels."""
    splits = split_folders(folder)
    for split, parent in splits.items():
        if subfolders(parent) == [parent / parent.name]:  # as in Kaggle's training_set/training_set/cats
            splits[split] = parent / parent.name
    classes = [path.name for path in subfolders(splits["train"])]
    files = {}
    for split, parent in splits.items():
        found = {path: list(images_under(path)) for path in subfolders(parent)}
        if not any(found.values()):
            raise InputError(f"{parent} needs a subfolder of images for each class.")
        if split == "train" and (empty := [path for path in found if not found[path]]):
            raise InputError(f"{listed(empty)} holds no images. Fill that class, or remove it.")
        if unknown := [path for path in found if path.name not in classes]:
            raise InputError(f"{listed(unknown)} is not among the training classes ({listed(classes)}).")
        pairs = [(file, classes.index(path.name)) for path in found for file in found[path]]
        shuffled = np.random.default_rng(0).permutation(len(pairs))  # so that no part of a split is all one class
        files[split] = [pairs[n] for n in shuffled]
    return classes, files
