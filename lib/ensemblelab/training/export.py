"""Trained members and their ensemble weights as one torch module."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ensemblelab.errors import InputError
from ensemblelab.scores import store
from ensemblelab.training.networks import SIZE, build
from ensemblelab.training.recipes import Architecture
from ensemblelab.training.workspace import CHECKPOINT_VERSION, weights_path


class EnsembleNetwork(nn.Module):
    """Figure 2 of the paper: images (n, channels, height, width) in [0, 1] -> the ensemble's logits (n, classes)."""

    def __init__(self, members: Sequence[nn.Module], weights: ArrayLike) -> None:
        super().__init__()
        kernel = torch.tensor(np.asarray(weights), dtype=torch.float32)
        if kernel.shape != (len(members),):
            raise InputError(f"{len(members)} members need as many weights; got the shape {tuple(kernel.shape)}.")
        self.members = nn.ModuleList(members)
        self.combine = nn.Conv1d(len(members), 1, kernel_size=1, bias=False)
        self.combine.weight = nn.Parameter(kernel.view(1, -1, 1))

    def forward(self, images: Tensor) -> Tensor:
        scores = torch.stack([member(images) for member in self.members], dim=1)  # (n, members, classes)
        return self.combine(scores)[:, 0]


def load_network(folder: Path, name: str) -> nn.Module:
    index, path = store.read_index(folder), weights_path(folder, name)
    record = store.read_member(folder, name, index).record
    if not path.exists():
        raise InputError(f"{path} is missing. Weights exist only in a folder that `ensemblelab train` wrote.")
    try:
        with np.load(path, allow_pickle=False) as saved:
            state = dict(saved)
        origin = state.pop("version"), state.pop("fingerprint")
    except Exception as error:  # zipfile, zlib and NumPy raise a dozen kinds between them
        raise InputError(f"{path} is damaged ({error}). Restore it, or train {name} again.") from None
    if origin != (CHECKPOINT_VERSION, record["fingerprint"]):
        raise InputError(f"{path} is not from the run that made the scores of {name}. Train it again.")
    statistics = state["0.mean"].ravel().tolist(), state["0.std"].ravel().tolist()
    spec, size = Architecture(**record["recipe"]["architecture"]), tuple(record.get("image_size", SIZE))
    network = build(spec, *statistics, len(index.classes), size)
    network.load_state_dict({key: torch.from_numpy(array) for key, array in state.items()})
    return network


def export(folder: str | Path, members: Sequence[str], weights: ArrayLike) -> EnsembleNetwork:
    """Trained members and their weights as one torch module, from images in [0, 1] to logits.

    Parameters
    ----------
    folder : str or Path
        One that `ensemblelab train` wrote, with its `work` folder.
    members : sequence of str
    weights : array-like of shape (members,)
        On the logit scale, such as a fitted SuperLearner's.

    Returns
    -------
    torch.nn.Module
    """
    return EnsembleNetwork([load_network(Path(folder), name) for name in members], weights).eval()
