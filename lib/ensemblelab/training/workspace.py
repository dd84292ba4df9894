"""An output folder while training writes to it: what is finished, checkpoints, weights and locks."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray

from ensemblelab.ensembles.resampling import samme
from ensemblelab.errors import InputError
from ensemblelab.files import atomic
from ensemblelab.scores import store
from ensemblelab.training.datasets import Dataset, sample_weights
from ensemblelab.training.profiles import PROFILES
from ensemblelab.training.recipes import Recipe

CHECKPOINT_VERSION = 1


def weights_path(folder: Path, member: str) -> Path:
    return folder / "work" / f"{member}.weights.npz"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    index: store.Index

    @classmethod
    def create(cls, folder: Path, profile: str, recipes: Sequence[Recipe], data: Dataset) -> "Workspace":
        members = {member: recipe.digest for recipe in recipes for member in recipe.members}
        splits = sorted({split for recipe in recipes for split in recipe.splits})
        labels = {split: data.labels[data.splits[split]] for split in splits}
        index = store.Index(profile, data.name, data.classes, members, labels)
        (folder / "work").mkdir(parents=True, exist_ok=True)
        with cls(folder, index).lock("library"):
            if (folder / store.INDEX).exists():
                index = joined(folder, store.read_index(folder), index, data)
            store.write_index(folder, index)
        return cls(folder, index)

    def lock(self, name: str) -> BaseFileLock:
        return FileLock(self.folder / "work" / f"{name}.lock")

    def sample(self, recipe: Recipe, data: Dataset) -> NDArray[np.float32]:
        """The weight of each training image. A boosting round gets it from the rounds before."""
        if not recipe.sample.after:
            return sample_weights(recipe, data)
        earlier = [store.read_member(self.folder, name, self.index).logits["pool"] for name in recipe.sample.after]
        rounds = samme(np.stack(earlier, axis=1).argmax(2), self.index.labels["pool"], len(data.classes))
        return (rounds.next_weights * recipe.sample.images).astype(np.float32)

    def has(self, member: str, recipe: Recipe, data: Dataset) -> bool:
        """Whether the member is stored, whole, from this very recipe, data and sample."""
        try:
            record = store.read_member(self.folder, member, self.index).record
            return bool(record["fingerprint"] == fingerprint(recipe, data, self.sample(recipe, data)))
        except InputError:
            return False

    def finished(self, recipe: Recipe, data: Dataset) -> bool:
        return all(self.has(member, recipe, data) for member in recipe.members)

    def checkpoints(self, run: str) -> tuple[Path, Path]:
        return self.folder / "work" / f"{run}.checkpoint.npz", self.folder / "work" / f"{run}.previous.npz"

    def save_checkpoint(self, run: str, key: str, curve: NDArray[np.float64], tensors: Sequence[np.ndarray]) -> None:
        latest, previous = self.checkpoints(run)
        with atomic(latest) as scratch:
            np.savez(scratch, *tensors, version=CHECKPOINT_VERSION, fingerprint=key, curve=curve)
            with suppress(FileNotFoundError):
                latest.replace(previous)

    def load_checkpoint(self, run: str, key: str) -> tuple[NDArray[np.float64], list[np.ndarray]] | None:
        """The newest readable checkpoint that has this fingerprint."""
        for path in filter(Path.exists, self.checkpoints(run)):
            try:
                with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
                    version, theirs = saved["version"].item(), saved["fingerprint"].item()
                    if (version, theirs) == (CHECKPOINT_VERSION, key):
                        return saved["curve"], [saved[name] for name in saved.files if name.startswith("arr_")]
            except Exception:  # zipfile, zlib and NumPy raise a dozen kinds between them
                warnings.warn(f"{path} is damaged; {run} resumes from an earlier point", stacklevel=2)
                continue
            if version != CHECKPOINT_VERSION:
                raise InputError(f"{path} is a version {version} checkpoint. Upgrade ensemblelab, or delete it.")
        return None


def fingerprint(recipe: Recipe, data: Dataset, sample: NDArray[np.float32]) -> str:
    return f"{recipe.digest}-{data.checksum}-{store.checksum(sample)}"


def joined(folder: Path, held: store.Index, new: store.Index, data: Dataset) -> store.Index:
    """The new index, with the members that were stored in the folder before and are not trained again."""
    if held.profile != new.profile:
        raise InputError(f"{folder} holds the {held.profile!r} library. Give {new.profile!r} another --out folder.")
    if held.dataset != new.dataset:
        raise InputError(f"{folder} holds scores on {held.dataset}. Give {new.dataset} another --out folder.")
    labels = {split: data.labels[data.splits[split]] for split in held.labels if split in data.splits} | new.labels
    others = {name: digest for name, digest in held.members.items() if name not in new.members}
    is_due = {name for recipe in PROFILES.get(held.profile, list)() for name in recipe.members}
    kept = {name: digest for name, digest in others.items() if name in is_due or stored_on(data, folder, name, held)}
    order = [name for name in held.members | new.members if name in kept or name in new.members]
    return replace(new, members={name: (kept | new.members)[name] for name in order}, labels=labels)


def stored_on(data: Dataset, folder: Path, member: str, index: store.Index) -> bool:
    with suppress(InputError):
        return data.checksum in store.read_member(folder, member, index).record["fingerprint"]
    return False
