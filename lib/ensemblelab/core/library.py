"""A score library in memory: where every table and figure starts."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ensemblelab.core import store
from ensemblelab.core.arrays import Floats, as_array
from ensemblelab.core.errors import EnsembleWarning, InputError, listed
from ensemblelab.core.probabilities import are_probabilities, probability_rows, to_logits

DATA = Path(__file__).parents[1] / "data"
COMPARED_SPLITS = "validation", "test"


class MissingScores(InputError):
    """A library lacks a member or a split that was asked for."""


@dataclass(frozen=True)
class ScoreLibrary:
    """Every member's logits on named splits, with the labels. `load_library` makes one.

    Attributes
    ----------
    names : list of str
        The finished members.
    unfinished : list of str
        The members that are still to be trained.
    profile : str
        The set of recipes that trained them.
    """

    index: store.Index
    members: dict[str, store.StoredMember]
    folder: Path | None = None  # where `add` writes; None for a shipped library

    def __repr__(self) -> str:
        return f"<The {self.profile} library: {len(self.members)} members, scored on {listed(self.index.labels)}>"

    @property
    def names(self) -> list[str]:
        return list(self.members)

    @property
    def unfinished(self) -> list[str]:
        return [name for name in self.index.members if name not in self.members]

    @property
    def notes(self) -> list[str]:
        """A warning of the members that were to be trained and are not. Those that `--only` skipped need none."""
        due = [name for name in self.unfinished if name not in self.index.skipped]
        return [f"Still to be trained, so left out: {listed(due)}."] if due else []

    @property
    def profile(self) -> str:
        return self.index.profile

    def labels(self, split: str) -> NDArray[np.int64]:
        """Return the class number of each example in this split."""
        if split not in self.index.labels:
            raise MissingScores(
                f"The {self.profile} library has no split {split!r}; it has {', '.join(self.index.labels)}."
            )
        return self.index.labels[split]

    def member(self, name: str) -> store.StoredMember:
        """Return one member as it is stored."""
        self._require([name])
        return self.members[name]

    def _require(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in self.members and name not in self.index.members]:
            raise MissingScores(f"The {self.profile} library has no member {listed(map(repr, unknown))}.")
        if due := [name for name in names if name not in self.members]:
            raise MissingScores(f"The {self.profile} library has not finished training {listed(due)}.")
        if not self.members:
            raise MissingScores(f"The {self.profile} library has no finished member yet.")

    def record(self, name: str) -> dict[str, Any]:
        """Return how a member was made: its recipe, curve, cost and hardware."""
        return self.member(name).record

    def logits(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.float64]:
        """Return the logits of these members, or of all, with the shape (examples, members, classes)."""
        chosen = self.names if names is None else [names] if isinstance(names, str) else names
        self._require(chosen)
        self.labels(split)  # which names the splits that there are, if this is none of them
        if lacking := [name for name in chosen if split not in self.members[name].logits]:
            raise MissingScores(f"The {self.profile} library has no {split!r} scores of {listed(lacking)}.")
        return np.stack([self.members[name].logits[split] for name in chosen], axis=1).astype(np.float64)

    def right(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """Tell whether each member classifies each example correctly, with the shape (examples, members)."""
        return np.asarray(self.logits(split, names).argmax(2) == self.labels(split)[:, None])

    def add(
        self, name: str, scores: Mapping[str, ArrayLike], flops: float | None = None, replace: bool = False
    ) -> "ScoreLibrary":
        """Add a member whose scores were made elsewhere.

        A library that was loaded from a folder stores the member there. A shipped one holds it in memory only.

        Parameters
        ----------
        name : str
        scores : dict of array-like of shape (examples, classes)
            Logits or probabilities for "validation", "test" and any other split, in the order of its labels.
        flops : float, optional
            To classify one example. Budgets and cascades need it.
        replace : bool
            Allow other scores under the name of a member that was added before.

        Returns
        -------
        ScoreLibrary
            This library.

        Examples
        --------
        >>> library = load_library(shipped="short")
        >>> pair = {split: library.logits(split, ["nin", "vgg16"]).mean(1) for split in ("validation", "test")}
        >>> library.add("pair", pair, flops=1.1e9).names[-1]
        'pair'
        """
        if not re.fullmatch(store.MEMBER_NAME, name):
            raise InputError(f"A member's name has letters, digits, '_', '.' and '-'; got {name!r}.")
        if flops is not None and not 0 < flops < math.inf:
            raise InputError(f"flops must be a positive number; got {flops!r}.")
        if lacking := [split for split in COMPARED_SPLITS if split in self.index.labels and split not in scores]:
            raise InputError(f"{name} needs scores for {listed(lacking)}.")
        logits = self._as_logits(scores, name)
        record: dict[str, Any] = {
            "name": name,
            "recipe_digest": store.checksum(*(logits[split] for split in sorted(logits))),
            "labels": {split: store.label_checksum(self.labels(split)) for split in logits},
            "flops": None if flops is None else float(flops),
        }
        self._check_free(name, record["recipe_digest"], replace)
        member = store.StoredMember(record, logits)
        if self.folder:
            store.add_member(self.folder, member)
        self.members[name], self.index.members[name] = member, record["recipe_digest"]
        return self

    def _as_logits(self, scores: Mapping[str, ArrayLike], name: str) -> dict[str, NDArray[np.float16]]:
        """Convert every split of a new member in the same way, so that none gets a second softmax."""
        arrays: dict[str, Floats] = {split: as_array(values).astype(np.float64) for split, values in scores.items()}
        for split, array in arrays.items():
            shape = len(self.labels(split)), len(self.index.classes)
            if array.shape != shape:
                raise InputError(f"The {split} scores of {name} have the shape {array.shape}, and not {shape}.")
        # Scores that all lie in [0, 1] are no logits, even if they were rounded too far to sum to 1.
        convert = any(are_probabilities(a) or are_probabilities(a, exclusive=False) for a in arrays.values())
        logits = {}
        for split, array in arrays.items():
            if convert:
                valid = probability_rows(array)
                if not valid.all():
                    raise InputError(
                        f"{name} has probabilities, but row {valid.argmin() + 1} of its {split} scores does not lie in "
                        "[0, 1] and sum to 1. Give logits for every split, or probabilities with more digits."
                    )
                array = to_logits(array.clip(min=0))
            if not (np.abs(array) <= np.finfo(np.float16).max).all():
                raise InputError(f"The {split} scores of {name} must be finite, and within float16's ±65,504.")
            logits[split] = array.astype(np.float16)
        return logits

    def _check_free(self, name: str, digest: str, replace: bool) -> None:
        """Only a member that was added may be replaced. The folder may have changed since it was loaded."""
        current = load_library(self.folder, partial=True) if self.folder else self
        for other in current.index.members:
            if other.casefold() != name.casefold():
                continue
            if other != name or other not in current.members or "recipe" in current.record(other):
                raise InputError(f"The {self.profile} library has its own {other}. Choose another name.")
            if digest != current.index.members[other] and not replace:
                raise InputError(f"The {self.profile} library has other scores for {name}. Pass replace=True.")

    def save(self, folder: str | Path) -> None:
        """Write the library, with its added members, into a new folder."""
        folder = Path(folder)
        if (folder / store.INDEX).exists() or store.member_names(folder):
            raise InputError(f"{folder} already holds a library. Choose another folder.")
        for member in self.members.values():
            store.write_member(folder, member)
        store.write_index(folder, self.index)


def is_complete(folder: Path) -> bool:
    return all(store.member_path(folder, name).exists() for name in store.read_index(folder).members)


def shipped_folder(name: str | None) -> Path:
    name = name or ("paper" if is_complete(DATA / "paper") else "short")
    shipped = sorted(path.parent.name for path in DATA.glob(f"*/{store.INDEX}"))
    if name not in shipped:
        raise InputError(
            f"No library called {name!r} is shipped; there are {listed(shipped)}. Any other profile is made by "
            f"`ensemblelab train --profile {name}`, and read by load_library('scores/{name}')."
        )
    return DATA / name


def finished_members(folder: Path, index: store.Index) -> dict[str, store.StoredMember]:
    """Read every listed member that has its file. Where training writes, an outdated file is only waiting its turn."""
    members = {}
    for name in index.members:
        try:
            if store.member_path(folder, name).exists():
                members[name] = store.read_member(folder, name, index)
        except store.Outdated:
            if not (folder / "work").is_dir():
                raise
    return members


def load_library(folder: str | Path | None = None, shipped: str | None = None, partial: bool = False) -> ScoreLibrary:
    """Read and check the finished members of a score library.

    Parameters
    ----------
    folder : str or Path, optional
        One that `ensemblelab train` wrote. Where no such folder exists, a shipped library's name will do.
    shipped : str, optional
        Without `folder`, the name of a shipped library. The default is "paper" if all its members are there, and
        otherwise "short".
    partial : bool
        Do not warn of members that are still to be trained.

    Returns
    -------
    ScoreLibrary

    Examples
    --------
    >>> load_library(shipped="short").logits("test").shape
    (10000, 26, 10)
    """
    path = Path(str(folder))  # papermill passes a folder called 2031 as a number
    if not path.exists() and (DATA / path / store.INDEX).exists():
        folder, shipped = None, str(folder)
    if not folder:
        path = shipped_folder(shipped)
    index = store.read_index(path)
    if unlisted := [name for name in store.member_names(path) if name not in index.members]:
        message = f"{path} has files for {listed(unlisted)}, which its index does not list, so they are left out."
        warnings.warn(f"{message} Add members with `ScoreLibrary.add`.", EnsembleWarning, 2)
    library = ScoreLibrary(index, finished_members(path, index), path.resolve() if folder else None)
    if library.notes and not partial:
        warnings.warn(library.notes[0], EnsembleWarning, 2)
    return library
