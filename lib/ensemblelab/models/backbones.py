"""Frozen pretrained networks from timm, and the features that they give."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from ensemblelab.core.data import as_input
from ensemblelab.core.errors import InputError
from ensemblelab.core.step import best_speed, precision
from ensemblelab.core.store import checksum

INPUT_SETTINGS = "input_size", "fixed_input_size", "mean", "std"  # what building needs of timm's `pretrained_cfg`


class Backbone(nn.Module):
    """A timm model that maps images (n, channels, height, width) in [0, 1] to features (n, width).

    The images are resized to `pixels` a side, and normalised as they were in the model's pretraining. The features are
    those of its last layer, and the mean over the image of each of its inner `stages`. With `bf16`, `hasten` may lower
    the precision. A `blueprint` builds the same model again without its hub or folder.
    """

    mean: Tensor
    std: Tensor
    model: Any  # timm adds attributes that nn.Module does not declare

    def __init__(
        self,
        backbone: str,
        pixels: int,
        stages: Sequence[int] = (),
        bf16: bool = False,
        pretrained: bool = False,
        blueprint: dict[str, Any] | None = None,
    ) -> None:
        import timm

        super().__init__()
        try:
            self.model = timm.create_model(
                **blueprint or {"model_name": backbone, "num_classes": 0}, pretrained=pretrained
            )
        except Exception as error:  # a download can break in httpx, the hub's client or safetensors
            raise InputError(f"timm could not load the backbone {backbone}: {error}") from None
        settings = self.model.pretrained_cfg
        self.blueprint = timm.models.get_model_args(self.model) | {
            "model_name": settings["architecture"],
            "pretrained_cfg": {key: settings[key] for key in INPUT_SETTINGS},
            "num_classes": 0,
        }
        self.pixels, self.stages, self.allows_bf16, self.bf16 = pixels, list(stages), bf16, False
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(settings[statistic]).view(1, 3, 1, 1))
        try:
            if hasattr(self.model, "set_input_size"):  # a transformer, whose position embeddings are for one size
                self.model.set_input_size(img_size=(pixels, pixels))
            self.requires_grad_(False).eval()
            self.width = self(torch.zeros(1, 3, pixels, pixels)).shape[1]
        # LeViT has only the one size, and some models do not give their stages.
        except (RuntimeError, AssertionError, ValueError, AttributeError) as error:
            asked = f"{pixels} with the stages {self.stages}" if stages else pixels
            own_size = settings["input_size"][-1]
            raise InputError(f"{backbone} was made for {own_size} pixels, and fails on {asked}: {error}") from None
        self.last_width = self.model.head_hidden_size if stages else self.width  # these features come first
        self.train().eval()  # LeViT keeps what it computed from its weights until then, and they may yet be loaded

    @property
    def batch(self) -> int:
        """The images to take at a time. On a CPU more would be slower, since they would not stay in its cache."""
        return 8 if self.mean.is_cpu else 32

    def hasten(self) -> None:
        """Compute in bf16 from now on, if that is allowed and the device has it."""
        self.bf16 = self.allows_bf16 and best_speed(self.mean.device, allow_compile=False).bf16

    def forward(self, images: Tensor) -> Tensor:
        shrinks = max(images.shape[2:]) > self.pixels
        resized = F.interpolate(images, (self.pixels, self.pixels), mode="bicubic", antialias=shrinks).clamp(0, 1)
        inputs = (resized - self.mean) / self.std  # a grey image is broadcast to three channels
        with precision(images.device, self.bf16):
            if not self.stages:
                return self.model(inputs).float()
            last, maps = self.model.forward_intermediates(inputs, indices=self.stages)
            means = [each.float().mean((2, 3)) for each in maps]
            return torch.cat([self.model.forward_head(last).float(), *means], 1)

    def checksum(self) -> str:
        """Return a checksum of all that the features depend on. Two architectures may share their weights."""
        settings = json.dumps([self.blueprint, self.pixels, self.stages, self.bf16]).encode()
        return checksum(np.array(settings), *(tensor.cpu().numpy() for tensor in self.state_dict().values()))

    @torch.inference_mode()
    def features(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return the features of images (n, height, width, channels)."""
        pixels = torch.from_numpy(images.copy()).to(self.mean.device)
        return torch.cat([self(as_input(batch)) for batch in pixels.split(self.batch)]).cpu().numpy()
