"""A score library in memory: where every table and figure starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab import store
from ensemblelab.errors import InputError

DATA = Path(__file__).parent / "data"


@dataclass(frozen=True)
class ScoreLibrary:
    index: store.Index
    members: dict[str, store.Member]

    @property
    def names(self) -> list[str]:
        return list(self.members)

    @property
    def profile(self) -> str:
        return self.index.profile

    def labels(self, split: str) -> NDArray[np.int64]:
        if split not in self.index.labels:
            raise InputError(
                f"The {self.profile} library has no split {split!r}; it has {', '.join(self.index.labels)}."
            )
        return self.index.labels[split]

    def member(self, name: str) -> store.Member:
        if name not in self.members:
            raise InputError(f"The {self.profile} library has no member {name!r}. Is it the right library?")
        return self.members[name]

    def record(self, name: str) -> dict[str, Any]:
        return self.member(name).record

    def logits(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.float64]:
        """(examples, members, classes)"""
        chosen = self.names if names is None else names
        if lacking := [name for name in chosen if split not in self.member(name).logits]:
            raise InputError(f"{lacking[0]} of the {self.profile} library was not scored on {split!r}.")
        return np.stack([self.members[name].logits[split] for name in chosen], axis=1).astype(np.float64)

    def right(self, split: str, names: Sequence[str] | None = None) -> NDArray[np.bool_]:
        """(examples, members): whether each member classifies each example correctly."""
        return np.asarray(self.logits(split, names).argmax(2) == self.labels(split)[:, None])


def is_complete(folder: Path) -> bool:
    has_index = (folder / store.INDEX).exists()
    return has_index and all(store.member_path(folder, name).exists() for name in store.read_index(folder).members)


def load_library(folder: str | Path | None = None, shipped: str | None = None) -> ScoreLibrary:
    """The library in `folder`, checked, or else the `shipped` one: by default `paper` once it is whole, or `quick`."""
    if not folder:
        whole = is_complete(DATA / "paper") or not (DATA / "quick").exists()
        folder = DATA / (shipped or ("paper" if whole else "quick"))
    index = store.read_index(Path(folder))
    return ScoreLibrary(index, {name: store.read_member(Path(folder), name, index) for name in index.members})
