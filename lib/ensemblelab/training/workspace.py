"""An output folder while training writes to it: what is finished, checkpoints, weights and locks."""

import math
import shutil
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ensemblelab.core import store
from ensemblelab.core.data import Dataset, sample_weights
from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, remove_scratch
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Recipe
from ensemblelab.core.resampling import samme
from ensemblelab.display.progress import tell
from ensemblelab.images.cache import pixel_keys, prune_cache
from ensemblelab.images.ledger import Ledger
from ensemblelab.models.custom import source_paths
from ensemblelab.models.weights import ensemble_path, read_weights, sample_path, weights_path
from ensemblelab.training.conflicts import OTHER_DATA, Record, find_conflicts, refusal, stored_records

CHECKPOINT_VERSION = 1
SAMPLE_IMAGES = 8
SILENT_SECONDS = 2  # of waiting for a lock


@dataclass(frozen=True)
class Workspace:
    folder: Path
    index: store.Index
    features: Path  # the cache of the pretrained backbones

    @classmethod
    def create(
        cls,
        folder: Path,
        profile: str,
        recipes: Sequence[Recipe],
        data: Dataset,
        chosen: Sequence[Recipe] | None = None,
        replace: bool = False,
    ) -> "Workspace":
        """List the recipes' members in the folder's index, beside all that it already holds.

        Work that is in the way of the `chosen` recipes, by default all, is an error; `replace` discards it.
        """
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file. Give --out a folder.")
        (folder / "work").mkdir(parents=True, exist_ok=True)
        with lock(folder, "library"):
            held = index_so_far(folder, profile, data)
            records = stored_records(folder, held.members)
            conflicts = find_conflicts(records, chosen or recipes, data)
            conflicts |= dict.fromkeys(begun_on_other_data(folder, data), OTHER_DATA)
            if conflicts and not replace:
                raise refusal(folder, conflicts)
            discard(folder, conflicts)
            kept = {name: record for name, record in records.items() if name not in conflicts}
            index = merged_index(folder, profile, recipes, chosen or recipes, data, held, kept)
            store.write_index(folder, index)
            keep_notes(folder, chosen or recipes, data)
        return cls(folder, index, features_folder(folder))

    def sample(self, recipe: Recipe, data: Dataset) -> NDArray[np.float32]:
        """Return the weight of each training image. A boosting round gets it from the rounds before."""
        if not recipe.sample.after:
            return sample_weights(recipe, data)
        earlier = [store.read_member(self.folder, name, self.index).logits["pool"] for name in recipe.sample.after]
        predictions = np.stack(earlier, axis=1).argmax(2)
        rounds = samme(predictions, self.index.labels["pool"], len(data.classes), recipe.sample.shrinkage)
        return (rounds.next_weights * recipe.sample.images).astype(np.float32)

    def has(self, member: str, recipe: Recipe, data: Dataset) -> bool:
        """Tell whether the member is stored, whole, from this very recipe, data and sample.

        Its weights may be absent, since a library travels without them, but not damaged.
        """
        try:
            key = store.read_member(self.folder, member, self.index).record.get("fingerprint")
            if key != fingerprint(recipe, data, self.sample(recipe, data)):
                return False
            if weights_path(self.folder, member).exists():
                read_weights(self.folder, member, key)
        except (store.Damaged, store.Outdated):
            return False
        return True

    def finished(self, recipe: Recipe, data: Dataset) -> bool:
        return all(self.has(member, recipe, data) for member in recipe.members)

    def unscored(self, recipe: Recipe, data: Dataset) -> list[str]:
        """Return the members of a finished run that lack a split, and have the weights to be scored on it."""
        wanted = set(scored_splits(recipe, data))
        with_weights = [member for member in recipe.members if weights_path(self.folder, member).exists()]
        return [name for name in with_weights if wanted - set(store.read_unchecked(self.folder, name).logits)]

    def check_unclaimed(self, recipe: Recipe, data: Dataset) -> None:
        """Refuse to go on if another command has finished another run of this name since the folder was opened."""
        records = {}
        for member in recipe.members:
            with suppress(store.Damaged):
                records[member] = store.read_unchecked(self.folder, member).record
        own = {name: record for name, record in records.items() if record.get("name") == name}
        if conflicts := find_conflicts(own, [recipe], data):
            raise refusal(self.folder, conflicts)

    def checkpoints(self, run: str) -> tuple[Path, Path]:
        return checkpoints(self.folder, run)

    def save_checkpoint(self, run: str, key: str, curve: NDArray[np.float64], tensors: Sequence[np.ndarray]) -> None:
        latest, previous = self.checkpoints(run)
        remove_scratch(latest)  # the run's lock keeps other writers away
        with atomic(latest) as scratch:
            np.savez(scratch, *tensors, version=CHECKPOINT_VERSION, fingerprint=key, curve=curve)
            with suppress(FileNotFoundError):
                latest.replace(previous)

    def load_checkpoint(self, run: str, key: str) -> tuple[NDArray[np.float64], list[np.ndarray]] | None:
        """Return the newest readable checkpoint that has this fingerprint."""
        for path in filter(Path.exists, self.checkpoints(run)):
            try:
                with store.open_npz(path) as saved:
                    version, theirs = saved["version"].item(), saved["fingerprint"].item()
                    if (version, theirs) == (CHECKPOINT_VERSION, key):
                        return saved["curve"], [saved[name] for name in saved.files if name.startswith("arr_")]
            except store.Damaged:
                warnings.warn(f"{path} is damaged; {run} resumes from an earlier point", stacklevel=2)
                continue
            if version != CHECKPOINT_VERSION:
                raise InputError(f"{path} is a version {version} checkpoint. Upgrade ensemblelab, or delete it.")
        return None


def scored_splits(recipe: Recipe, data: Dataset) -> tuple[str, ...]:
    """Return the recipe's splits, and "shifted". Naming that one in a recipe would change stored runs' digests."""
    if recipe.architecture.is_pretrained:  # each split is dear, so these score only their own
        return tuple(split for split in recipe.splits if split != "mirrored" or recipe.flip != "never")
    if "shifted" in recipe.splits or "shifted" not in data.splits:
        return recipe.splits
    return *recipe.splits, "shifted"


def lock(folder: Path, name: str, deadline: float = math.inf) -> AbstractContextManager[object]:
    """Take the lock of a run or of the library. If another command still has it at the deadline, raise Timeout."""
    file_lock = FileLock(folder / "work" / f"{name}.lock")
    try:
        return file_lock.acquire(SILENT_SECONDS)
    except Timeout:
        tell(f"{name}: waiting for another command that is training in {folder}")
        return file_lock.acquire(max(0, deadline - time.time()))


def features_folder(folder: Path) -> Path:
    return folder.resolve() / "work" / "features"


def keep_notes(folder: Path, recipes: Sequence[Recipe], data: Dataset) -> None:
    """Store what later commands need of the data and of users' networks, and forget the features of other images."""
    if data.places is not None:
        Ledger.read(folder).write_with(data, folder)
    with atomic(sample_path(folder)) as scratch:
        np.save(scratch, data.images_of("test")[:SAMPLE_IMAGES])
    for recipe in recipes:
        if recipe.architecture.source:
            shutil.copyfile(*source_paths(recipe.architecture, folder))
    if caches := list(features_folder(folder).glob("*/")):
        keys = {*pixel_keys(data.images), *pixel_keys(data.images[data.splits["test"], :, ::-1])}  # and mirrored
        for cache in caches:
            prune_cache(cache, keys)


def checkpoints(folder: Path, run: str) -> tuple[Path, Path]:
    """Return a run's latest checkpoint, and the one before."""
    return folder / "work" / f"{run}.checkpoint.npz", folder / "work" / f"{run}.previous.npz"


def fingerprint(recipe: Recipe, data: Dataset, sample: NDArray[np.float32]) -> str:
    return f"{recipe.digest}-{data.checksum}-{store.checksum(sample)}"


def index_so_far(folder: Path, profile: str, data: Dataset) -> store.Index:
    """Return the folder's index, or an empty one. A folder holds one profile, on one data set."""
    if not (folder / store.INDEX).exists():
        return store.Index(profile, data.name, data.classes, {}, {})
    held = store.read_index(folder)
    if held.profile != profile:
        raise InputError(f"{folder} already holds the {held.profile!r} library. Give {profile!r} another --out folder.")
    # Photos that the library knows are its data set, even if their folder has been renamed.
    if held.dataset != data.name and not Ledger.read(folder).count_learnt(pixel_keys(data.images)):
        raise InputError(f"{folder} already holds scores on {held.dataset}. Give {data.name} another --out folder.")
    return held


def begun_on_other_data(folder: Path, data: Dataset) -> list[str]:
    """Return the unfinished runs whose checkpoints come from other images than these."""
    runs = []
    for path in sorted(folder.glob("work/[!.]*.checkpoint.npz")):
        # A damaged checkpoint is reported when its run resumes.
        with suppress(store.Damaged), store.open_npz(path) as saved:
            if data.checksum not in saved["fingerprint"].item():
                runs.append(path.name.removesuffix(".checkpoint.npz"))
    return runs


def discard(folder: Path, names: Iterable[str]) -> None:
    """Delete the scores, weights and checkpoints that have these names, and the ensemble that may be made of them."""
    for name in names:
        ensemble_path(folder).unlink(missing_ok=True)
        for path in store.member_path(folder, name), weights_path(folder, name), *checkpoints(folder, name):
            path.unlink(missing_ok=True)


def merged_index(
    folder: Path,
    profile: str,
    recipes: Sequence[Recipe],
    chosen: Sequence[Recipe],
    data: Dataset,
    held: store.Index,
    stored: Mapping[str, Record],
) -> store.Index:
    """Make an index of the stored members, the recipes' members, and those that the folder's profile still owes."""
    planned = {member: recipe.digest for recipe in recipes for member in recipe.members}
    owed = {member for recipe in PROFILES.get(profile, list)() for member in recipe.members}
    staying = owed | set(planned) | set(store.member_names(folder))
    members = {name: digest for name, digest in held.members.items() if name in staying}
    members |= planned | {name: record["recipe_digest"] for name, record in stored.items()}
    splits = {split for recipe in recipes for split in scored_splits(recipe, data)}
    splits.update(*(record["labels"] for record in stored.values()))
    labels = {split: data.labels_of(split) for split in sorted(splits)}
    ids = {}
    if data.files is not None:
        ids = {split: data.files[data.splits[split]] for split in labels}
    # What neither this command's --only nor an earlier one asked for is not awaited.
    asked_for = {member for recipe in chosen for member in recipe.members} | set(held.members).difference(held.skipped)
    skipped = [name for name in members if name not in asked_for and name not in stored]
    return store.Index(profile, data.name, data.classes, members, labels, ids, skipped)
