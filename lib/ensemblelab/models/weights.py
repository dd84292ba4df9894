"""A member's trained weights: their file, and the network that they make."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ensemblelab.core import store
from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, remove_scratch
from ensemblelab.core.networks import SIZE
from ensemblelab.core.recipes import Architecture
from ensemblelab.models.building import build_any

VERSION = 1


def weights_path(folder: Path, member: str) -> Path:
    return folder / "work" / f"{member}.weights.npz"


def sample_path(folder: Path) -> Path:
    """Return the file that holds a few of the test images, on which an exported model is checked."""
    return folder / "work" / "sample.npy"


def write_weights(folder: Path, member: str, fingerprint: str, state: Mapping[str, Tensor]) -> None:
    arrays = {key: value.cpu().numpy() for key, value in state.items()}
    remove_scratch(weights_path(folder, member))  # the run's lock keeps other writers away
    with atomic(weights_path(folder, member)) as scratch:
        np.savez(scratch, allow_pickle=False, version=VERSION, fingerprint=fingerprint, **arrays)


def read_weights(folder: Path, member: str, fingerprint: str) -> dict[str, Tensor]:
    """Return the state that the run with this fingerprint wrote."""
    path, remedy = weights_path(folder, member), "The same `ensemblelab train` command trains it again."
    if not path.exists():
        raise InputError(
            f"{path} is missing. Only `ensemblelab train` writes weights: repeat it with --replace --only RUN."
        )
    with store.open_npz(path, remedy) as saved:
        arrays = dict(saved)
        version, origin = arrays.pop("version"), arrays.pop("fingerprint")
    if version != VERSION:
        raise InputError(f"{path} holds weights of version {version}. Upgrade ensemblelab.")
    if origin != fingerprint:
        raise store.Damaged(f"{path} is not from the run that made the scores of {member}. {remedy}")
    return {key: torch.from_numpy(array) for key, array in arrays.items()}


def load_network(folder: Path, member: str) -> nn.Module:
    """Load a trained member, in evaluation mode. It maps images (n, channels, height, width) in [0, 1] to logits."""
    index = store.read_index(folder)
    if member not in index.members:
        raise InputError(f"The library in {folder} has no member {member!r}.")
    record = store.read_member(folder, member, index).record
    if "recipe" not in record:
        raise InputError(f"{member} was scored elsewhere, so {folder} has no network for it.")
    state = read_weights(folder, member, record["fingerprint"])
    statistics = state["0.mean"].ravel().tolist(), state["0.std"].ravel().tolist()
    spec, size = Architecture(**record["recipe"]["architecture"]), tuple(record.get("image_size", SIZE))
    network = build_any(spec, *statistics, len(index.classes), size)
    network.load_state_dict(state)
    return network.eval()
