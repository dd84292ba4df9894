"""The trained members of a library, and an ensemble of them, as one torch module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ensemblelab.core.arrays import Floats
from ensemblelab.core.errors import InputError, listed
from ensemblelab.models.weights import load_network
from ensemblelab.pytorch import EnsembleModule, to_module

if TYPE_CHECKING:
    from ensemblelab.tool.compare.ensemble import Ensemble

PASS_THE_ENSEMBLE = "export(folder, ensemble) exports any method exactly."


class EnsembleNetwork(nn.Module):
    """Figure 2 of the paper: images (n, channels, height, width) in [0, 1] -> the ensemble's logits (n, classes)."""

    def __init__(self, members: Sequence[nn.Module], weights: Floats) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.combine = nn.Conv1d(len(members), 1, kernel_size=1, bias=False)
        self.combine.weight = nn.Parameter(torch.tensor(weights, dtype=torch.float32).view(1, -1, 1))

    def forward(self, images: Tensor) -> Tensor:
        scores = torch.stack([member(images) for member in self.members], dim=1)  # (n, members, classes)
        return self.combine(scores)[:, 0]


def weighted_network(folder: Path, members: Sequence[str], weights: ArrayLike, on_logits: bool) -> EnsembleNetwork:
    if isinstance(weights, Mapping):
        raise InputError(f"An Ensemble's `weights` only summarise it. {PASS_THE_ENSEMBLE}")
    if not on_logits:
        raise InputError(
            "Bare numbers do not say which method they came from. If they weigh logits, as a SuperLearner's do, pass "
            f"on_logits=True. Otherwise, {PASS_THE_ENSEMBLE}"
        )
    numbers = np.asarray(weights, dtype=np.float64)
    if numbers.shape != (len(members),) or not np.isfinite(numbers).all():
        raise InputError(f"{len(members)} members need as many finite weights; got {numbers}. {PASS_THE_ENSEMBLE}")
    return EnsembleNetwork([load_network(folder, name) for name in members], numbers).eval()


def ensemble_module(folder: Path, ensemble: Ensemble, decisions: bool, skip: bool) -> EnsembleModule:
    used = [member for member, needed in zip(ensemble.schema.members, ensemble.needed, strict=True) if needed]
    if others := [member.name for member in used if member.kind not in ("logits", "log-probabilities")]:
        raise InputError(f"The networks return logits, but {listed(others)} had other scores. Fit on the library.")
    networks = {member.name: load_network(folder, member.name) for member in used}
    return to_module(ensemble, networks, decisions=decisions, skip=skip)


def export(
    folder: str | Path,
    members: Ensemble | Sequence[str],
    weights: ArrayLike | None = None,
    *,
    on_logits: bool = False,
    decisions: bool = False,
    skip: bool = True,
) -> nn.Module:
    """Return a trained library's ensemble as a module, which takes images (n, channels, height, width) in [0, 1].

    Parameters
    ----------
    folder : str or Path
        One that `ensemblelab train` wrote, with its `work` folder.
    members : Ensemble or sequence of str
        An ensemble fitted on that library, by any method; or names, to go with `weights`.
    weights : array-like of shape (members,), optional
        For a weighted sum of logits, such as a fitted SuperLearner's.
    on_logits : bool
        It must be true with `weights`, to state that they are meant so.
    decisions, skip : bool
        For an ensemble, as in `ensemblelab.pytorch.to_module`.

    Returns
    -------
    torch.nn.Module
        It returns an ensemble's probabilities; or, from names and weights, logits.
    """
    is_ensemble = hasattr(members, "schema")
    if is_ensemble == (weights is not None):
        raise InputError("Give an Ensemble alone, such as compare(folder).ensemble, or names with their weights.")
    if weights is None:
        return ensemble_module(Path(folder), members, decisions, skip)  # type: ignore[arg-type]
    return weighted_network(Path(folder), list(members), weights, on_logits)  # type: ignore[arg-type]
