"""Frozen pretrained networks from timm, and a cache of the features that they give."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic
from ensemblelab.core.store import checksum

BATCH = 25  # images that are resized at a time
CHUNK = 250  # images in one file of the cache, and so the most that a kill loses
Progress = Callable[[int], None]  # is told how many images each batch had


def ignore(images: int) -> None:
    """Show no progress."""


class Backbone(nn.Module):
    """A timm model that maps images (n, channels, height, width) in [0, 1] to features (n, width).

    The images are resized to `pixels` a side, and normalised as they were in the model's pretraining.
    """

    mean: Tensor
    std: Tensor
    model: Any  # timm adds attributes that nn.Module does not declare

    def __init__(self, backbone: str, pixels: int, pretrained: bool = False) -> None:
        import timm

        super().__init__()
        try:
            self.model = timm.create_model(backbone, pretrained=pretrained, num_classes=0)
        except Exception as error:  # a download can break in httpx, the hub's client or safetensors
            raise InputError(f"timm could not load the backbone {backbone}: {error}") from None
        self.pixels = pixels
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(self.model.pretrained_cfg[statistic]).view(1, 3, 1, 1))
        try:
            if hasattr(self.model, "set_input_size"):  # a transformer, whose position embeddings are for one size
                self.model.set_input_size(img_size=(pixels, pixels))
            self.requires_grad_(False).eval()
            self.width = self(torch.zeros(1, 3, pixels, pixels)).shape[1]
        except (RuntimeError, AssertionError, ValueError) as error:  # such as LeViT, which has only the one size
            own_size = self.model.pretrained_cfg["input_size"][-1]
            raise InputError(f"{backbone} was made for {own_size} pixels, and fails on {pixels}: {error}") from None
        self.train().eval()  # LeViT keeps what it computed from its weights until then, and they may yet be loaded

    def forward(self, images: Tensor) -> Tensor:
        shrinks = max(images.shape[2:]) > self.pixels
        resized = F.interpolate(images, (self.pixels, self.pixels), mode="bicubic", antialias=shrinks).clamp(0, 1)
        return self.model((resized - self.mean) / self.std)  # a grey image is broadcast to three channels


@torch.inference_mode()
def extract(backbone: Backbone, images: NDArray[np.uint8], on_batch: Progress = ignore) -> NDArray[np.float32]:
    """Return the features of images (n, height, width, channels)."""
    pixels = torch.from_numpy(images.copy()).to(backbone.mean.device).permute(0, 3, 1, 2)
    features = []
    for batch in pixels.split(BATCH):
        features.append(backbone(batch / 255))
        on_batch(len(batch))
    return torch.cat(features).cpu().numpy()


def cache_folder(backbone: Backbone, cache: Path) -> Path:
    """Name the backbone's folder by a checksum of its weights, as each file is by its images, so none is stale."""
    weights = checksum(*(tensor.cpu().numpy() for tensor in backbone.state_dict().values()))
    return cache / f"{weights}-{backbone.pixels}"


def chunks(images: NDArray[np.uint8], folder: Path) -> Iterator[tuple[NDArray[np.uint8], Path]]:
    """Yield each chunk of the images, with the file for its features."""
    for start in range(0, len(images), CHUNK):
        chunk = images[start : start + CHUNK]
        yield chunk, folder / f"{checksum(np.array(chunk.shape), chunk)}.npy"


def uncached_images(backbone: Backbone, splits: Iterable[NDArray[np.uint8]], cache: Path) -> int:
    folder = cache_folder(backbone, cache)
    return sum(len(chunk) for images in splits for chunk, path in chunks(images, folder) if not path.exists())


def cached_features(
    backbone: Backbone, images: NDArray[np.uint8], cache: Path, on_batch: Progress = ignore
) -> Iterator[NDArray[np.float32]]:
    """Yield the features, a chunk at a time. `on_batch` hears only of those that are computed."""
    for chunk, path in chunks(images, cache_folder(backbone, cache)):
        try:
            features = np.load(path)
        except (OSError, ValueError, EOFError):  # not there yet, or cut short
            features = extract(backbone, chunk, on_batch)
            with atomic(path) as scratch:
                np.save(scratch, features)
        yield features
