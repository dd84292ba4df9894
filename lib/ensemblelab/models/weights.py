"""A member's trained weights: their file, and the network that they make."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ensemblelab.core import store
from ensemblelab.core.arrays import Array
from ensemblelab.core.data import as_input
from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, remove_scratch
from ensemblelab.core.networks import SIZE
from ensemblelab.core.recipes import Architecture
from ensemblelab.models.building import build_any
from ensemblelab.models.custom import with_trained_source

VERSION = 1
DRIFT = 0.1  # of a member's range of logits; training in bf16 or on another device moves them by far less


def weights_path(folder: Path, member: str) -> Path:
    return folder / "work" / f"{member}.weights.npz"


def ensemble_path(folder: Path) -> Path:
    """Return the file that holds the ensemble which `train` announced."""
    return folder / "work" / "ensemble.json"


def sample_path(folder: Path) -> Path:
    """Return the file that holds the first few test images, on which networks and exported models are checked."""
    return folder / "work" / "sample.npy"


def sample_images(folder: Path) -> Array | None:
    try:
        return np.asarray(np.load(sample_path(folder)))
    except (OSError, ValueError, EOFError):  # not there, or cut short
        return None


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
    stored = store.read_member(folder, member, index)
    record = stored.record
    if "recipe" not in record:
        raise InputError(f"{member} was scored elsewhere, so {folder} has no network for it.")
    state = read_weights(folder, member, record["fingerprint"])
    statistics = state["0.mean"].ravel().tolist(), state["0.std"].ravel().tolist()
    spec, size = Architecture(**record["recipe"]["architecture"]), tuple(record.get("image_size", SIZE))
    if "blueprint" in record:
        spec = replace(spec, arguments=json.dumps(json.loads(spec.arguments) | {"blueprint": record["blueprint"]}))
    network = build_any(with_trained_source(spec, folder), *statistics, len(index.classes), size).eval()
    try:
        network.load_state_dict(state)
    except RuntimeError:  # the weights are of other layers
        is_unchanged = False
    else:
        is_unchanged = spec.family != "custom" or scores_as_before(network, folder, stored.logits["test"])
    if not is_unchanged:
        code = spec.factory or spec.arguments
        raise InputError(f"{code} has changed since {member} was trained. Restore its code, or train it again.")
    return network


@torch.no_grad()
def scores_as_before(network: nn.Module, folder: Path, stored: Array) -> bool:
    """Tell whether a user's network still gives its stored test logits. It may import code that has been edited."""
    images = sample_images(folder)
    if images is None:
        return True
    first, second = (network(as_input(torch.from_numpy(images))).numpy() for _ in range(2))
    is_random = (first != second).any()  # as with dropout that stays on; then its scores prove nothing
    return bool(is_random or np.abs(first - stored[: len(images)]).max() <= DRIFT * max(1, np.ptp(stored)))
