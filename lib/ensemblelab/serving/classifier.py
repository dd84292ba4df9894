"""A trained library in use: from image files to predictions."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from ensemblelab.core import store
from ensemblelab.core.arrays import Array
from ensemblelab.core.data import as_input
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.networks import SIZE
from ensemblelab.images.cache import pixel_keys
from ensemblelab.images.files import BATCH, ImageFormat
from ensemblelab.images.finding import by_name, find_images, name_key, note, only_image
from ensemblelab.images.ledger import Ledger
from ensemblelab.models.backbones import Backbone
from ensemblelab.models.weights import load_network
from ensemblelab.pytorch import EnsembleModule, to_module
from ensemblelab.serving.recommended import default_ensemble
from ensemblelab.tool.compare.ensemble import Ensemble
from ensemblelab.tool.compare.submission import read_sample
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.rows import Rows

NO_ROWS = Rows("the photos", np.arange(0))


class ImageClassifier:
    """A library that `ensemblelab train` wrote, as one classifier.

    Parameters
    ----------
    folder : str or Path
        The library, with its `work` folder.
    ensemble : Ensemble or path, optional
        One that was fitted on this library, by any method. The default is the one that `train` announced.
    device : str, optional
        Where `predict` computes. The default is a CUDA GPU if there is one, and otherwise the CPU.

    Attributes
    ----------
    classes : list of str
    ensemble : Ensemble
    """

    def __init__(
        self, folder: str | Path, ensemble: Ensemble | str | Path | None = None, device: str | None = None
    ) -> None:
        self.folder, self.device = Path(folder), device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.classes = store.read_index(self.folder).classes
        if isinstance(ensemble, str | Path):
            ensemble = Ensemble.load(ensemble)
        self.ensemble = ensemble or default_ensemble(self.folder)
        if self.ensemble.schema.classes.names != self.classes:
            raise InputError(f"The ensemble has other classes than {folder}. Make it with `ensemblelab fit {folder}`.")
        used = [member for member in self.ensemble.schema.members if member.name in self.ensemble.weights]
        if others := [member.name for member in used if member.kind not in ("logits", "log-probabilities")]:
            raise InputError(f"The networks return logits, but {listed(others)} had other scores. Fit on the library.")

    def module(self, *, decisions: bool = False, skip: bool = True) -> EnsembleModule:
        """Load the ensemble as a torch module, from images (n, channels, height, width) in [0, 1] to probabilities.

        It is on the CPU, in float32. `decisions` and `skip` are as in `ensemblelab.pytorch.to_module`.
        """
        return to_module(self.ensemble, self._load_networks(), decisions=decisions, skip=skip)

    def predict(
        self,
        photos: str | Path | Iterable[str | Path],
        like: Any = None,
        options: Options = Options(),  # noqa: B008
        *,
        spread: bool = False,
    ) -> pd.DataFrame:
        """Return a row for each photo: its id, the predicted class, and each class's probability.

        Parameters
        ----------
        photos : path or iterable of path
            Image files, and folders of them. An id is the path below the folder that was given.
        like : file or DataFrame, optional
            A sample submission, whose ids name the photos, with or without their folders and suffixes.
        options, spread
            As in `Ensemble.predict`.
        """
        paths, ids = find_images(list(map(Path, [photos] if isinstance(photos, str | os.PathLike) else photos)))
        if like is not None:
            like = read_sample(like, NO_ROWS, options)
            paths, ids = photos_named(like.rows, paths)
        logits = self._scores(paths, skip=not spread)  # the spread needs every member's answer
        rows = Rows(NO_ROWS.origin, np.arange(len(paths)), ids=np.array(ids, dtype=object))
        problem = Problem(self.ensemble.schema, logits, np.empty(0), rows, [])
        return self.ensemble.predict(problem, like, options, spread=spread)

    @cached_property
    def format(self) -> ImageFormat:
        """How the training images were read."""
        name = next(iter(self.ensemble.weights))
        record = store.read_unchecked(self.folder, name).record
        if "reading" not in record:  # such a member shows at least the channels, in its normalisation
            channels = self._networks[name].get_buffer("0.mean").numel()
            record["reading"] = {"channels": channels, "draft": "licence" in record}
        return ImageFormat(tuple(record.get("image_size", SIZE)), **record["reading"])

    def _load_networks(self) -> dict[str, nn.Module]:
        return {name: load_network(self.folder, name) for name in self.ensemble.weights}

    @cached_property
    def _networks(self) -> dict[str, nn.Module]:
        """The networks that `predict` keeps, on the device and as fast as they were in training."""
        networks = self._load_networks()
        for network in networks.values():
            for backbone in backbones_in(network.to(self.device)):
                backbone.hasten()
        return networks

    @torch.inference_mode()
    def _scores(self, paths: Sequence[Path], skip: bool) -> Array:
        """Return the members' logits (images, members, classes), holding only one batch of images at a time."""
        # Only decoding finds a file that was cut short. A draft of one pixel is the quickest way to decode.
        for _ in self.format._replace(size=(1, 1), draft=True).batches(paths, "Checking"):
            pass
        module = to_module(self.ensemble, self._networks, skip=skip)
        batch = min((backbone.batch for backbone in backbones_in(module)), default=BATCH)
        logits, keys = [], []
        for _, images in self.format.batches(paths, "Classifying"):
            keys += pixel_keys(images)
            for part in torch.from_numpy(images).to(self.device).split(batch):
                logits.append(module.member_scores(as_input(part)).cpu())
        if learnt := Ledger.read(self.folder).count_learnt(keys):
            note(f"{learnt:,} of these {len(keys):,} photos were used in training, so they flatter the model.")
        return torch.cat(logits).numpy()


def backbones_in(network: nn.Module) -> list[Backbone]:
    return [part for part in network.modules() if isinstance(part, Backbone)]


def photos_named(sample: Rows, paths: list[Path]) -> tuple[list[Path], list[str]]:
    """Return the photo for each id of a sample submission, and those ids."""
    if sample.ids is None:
        raise InputError(f"{sample.origin} needs a column that names the photos.")
    names, ids = by_name(path.absolute() for path in paths), sample.ids.tolist()
    named = [only_image(names[name_key(name)], name, sample.origin) for name in ids]
    if len(named) < len(paths):
        note(f"Left out {len(paths) - len(named):,} photos that {sample.origin} does not name.")
    return named, ids
