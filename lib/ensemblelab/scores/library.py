"""A score library in memory: where every table and figure starts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.errors import EnsembleWarning, InputError, listed
from ensemblelab.scores import store
from ensemblelab.scores.classes import Classes
from ensemblelab.scores.problem import MemberSchema, Problem, Provenance, Rows, Schema
from ensemblelab.scores.task import CLASSIFICATION

DATA = Path(__file__).parents[1] / "data"


@dataclass(frozen=True)
class ScoreLibrary:
    """Every member's logits on named splits, with the labels. `load_library` makes one.

    Attributes
    ----------
    names : list of str
        The members.
    profile : str
        The set of recipes that trained them.
    """

    index: store.Index
    members: dict[str, store.StoredMember]

    @property
    def names(self) -> list[str]:
        return list(self.members)

    @property
    def profile(self) -> str:
        return self.index.profile

    def labels(self, split: str) -> NDArray[np.int64]:
        """The class number of each example in this split."""
        if split not in self.index.labels:
            raise InputError(
                f"The {self.profile} library has no split {split!r}; it has {', '.join(self.index.labels)}."
            )
        return self.index.labels[split]

    def member(self, name: str) -> store.StoredMember:
        """One member as it is stored."""
        if name not in self.members:
            raise InputError(f"The {self.profile} library has no member {name!r}. Is it the right library?")
        return self.members[name]

    def record(self, name: str) -> dict[str, Any]:
        """How a member was made: its recipe, curve, cost and hardware."""
        return self.member(name).record

    def logits(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.float64]:
        """(examples, members, classes)"""
        chosen = self.names if names is None else names
        if lacking := [name for name in chosen if split not in self.member(name).logits]:
            raise InputError(f"{lacking[0]} of the {self.profile} library was not scored on {split!r}.")
        return np.stack([self.members[name].logits[split] for name in chosen], axis=1).astype(np.float64)

    def problem(self, split: str, schema: Schema | None = None) -> Problem:
        """One split, ready to combine: of every member, or of those of a fitted ensemble."""
        labels, names = self.labels(split), schema.names if schema else self.names
        if not names:
            raise InputError(f"The {self.profile} library has no finished member yet.")
        if schema and schema.classes.names != self.index.classes:
            raise InputError(f"The {self.profile} library has other classes than the ensemble.")
        schema = schema or Schema(
            CLASSIFICATION, Classes(self.index.classes), [MemberSchema(n, "logits", True) for n in names]
        )
        origin = f"{self.profile} library, {split} split"
        readings = [Provenance(name, origin, "logits", "by position", "", []) for name in names]
        absent = [name for name in self.index.members if name not in self.members]
        notes = [f"Still to be trained, so left out: {listed(absent)}."] if absent and split == "validation" else []
        return Problem(
            schema, self.logits(split, names), labels, Rows(origin, np.arange(len(labels)) + 1), readings, notes
        )

    def right(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """(examples, members): whether each member classifies each example correctly."""
        return np.asarray(self.logits(split, names).argmax(2) == self.labels(split)[:, None])


def is_complete(folder: Path) -> bool:
    has_index = (folder / store.INDEX).exists()
    return has_index and all(store.member_path(folder, name).exists() for name in store.read_index(folder).members)


def complete_profiles() -> list[str]:
    """The shipped libraries of the paper's 26 members that are complete, nearest to the paper's first."""
    return [name for name in ("paper", "short", "quick") if is_complete(DATA / name)]


def default_profile() -> str:
    return next(iter(complete_profiles()), "quick")


def load_library(folder: str | Path | None = None, shipped: str | None = None, partial: bool = False) -> ScoreLibrary:
    """Read and check a score library.

    Parameters
    ----------
    folder : str or Path, optional
        One that `ensemblelab train` wrote.
    shipped : str, optional
        Without `folder`, the name of a shipped library. The default is the first of "paper", "short" and "quick"
        that has all its members.
    partial : bool
        Leave out members that are still to be trained, which are otherwise an error.

    Returns
    -------
    ScoreLibrary

    Examples
    --------
    >>> load_library(shipped="quick").logits("test").shape
    (10000, 26, 10)
    """
    if not folder:
        folder = DATA / (shipped or default_profile())
    folder = Path(folder)
    index = store.read_index(folder)
    if unlisted := sorted({path.stem for path in folder.glob("members/[!.]*.npz")} - set(index.members)):
        message = f"{folder} has files for {listed(unlisted)}, which its index does not list, so they are left out."
        warnings.warn(f"{message} Add members with `ensemblelab train --recipes FILE --out`.", EnsembleWarning, 2)
    names = [name for name in index.members if not partial or store.member_path(folder, name).exists()]
    return ScoreLibrary(index, {name: store.read_member(folder, name, index) for name in names})


def library_in(scores: Any) -> ScoreLibrary | None:
    """The library that `scores` is, or is the folder of."""
    if isinstance(scores, list | tuple) and len(scores) == 1:
        scores = scores[0]
    if isinstance(scores, str | Path) and (Path(scores) / store.INDEX).is_file():
        return load_library(scores, partial=True)
    return scores if isinstance(scores, ScoreLibrary) else None
