"""The data set on the device, and batched augmentation there."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ensemblelab.training.datasets import PAD, Dataset


class DeviceData:
    """Every image as bytes, padded with the mean colour. All the runs on a device share one copy."""

    def __init__(self, data: Dataset, device: torch.device) -> None:
        self.source, self.device = data, device
        self.fill = (torch.tensor(data.statistics[0]) * 255).round().to(device, torch.uint8)
        height, width = data.shape.size
        self.padded = self.fill.repeat(len(data.images), height + 2 * PAD, width + 2 * PAD, 1)
        self.images = self.padded[:, PAD:-PAD, PAD:-PAD]
        self.images.copy_(torch.from_numpy(data.images))
        self.labels = torch.from_numpy(data.labels).to(device)
        # A view of every possible crop: (images, top, left, height, width, channels).
        self.crops = self.padded.unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)

    def split(self, name: str) -> Tensor:
        if name == "shifted":
            return torch.from_numpy(self.source.shifted).to(self.device)
        return self.images[self.source.splits[name]]

    def batch(self, plan: Tensor, cutout: int) -> tuple[Tensor, Tensor]:
        """One step of an epoch's plan, (6, batch), as images and labels."""
        rows, top, left, flip, hole_row, hole_column = plan
        images = self.crops[rows, top, left]
        images = torch.where(flip.bool()[:, None, None, None], images.flip(2), images)
        if cutout:
            down, across = (
                (torch.arange(side, device=self.device) + 0.5 - centre[:, None]).abs() < cutout / 2
                for side, centre in zip(images.shape[1:3], (hole_row, hole_column), strict=True)
            )
            images = torch.where((down[:, :, None] & across[:, None, :])[..., None], self.fill, images)
        return as_input(images), self.labels[rows]


def resize(images: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return images
    size = [round(scale * side) for side in images.shape[2:]]
    layout = torch.contiguous_format if images.is_mps else torch.channels_last
    return F.interpolate(images, size, mode="bilinear", antialias=True).contiguous(memory_format=layout)


def as_input(images: Tensor) -> Tensor:
    """Bytes (n, height, width, channels) -> channels-last floats (n, channels, height, width) in [0, 1]."""
    floats = (images.contiguous() / 255).permute(0, 3, 1, 2)
    return floats.contiguous() if floats.is_mps else floats
