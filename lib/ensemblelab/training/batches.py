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
        self.padded = self.fill.repeat(len(data.images), 32 + 2 * PAD, 32 + 2 * PAD, 1)
        self.images = self.padded[:, PAD:-PAD, PAD:-PAD]
        self.images.copy_(torch.from_numpy(data.images))
        self.labels = torch.from_numpy(data.labels).to(device)
        # A view of every possible crop: (images, top, left, 32, 32, 3).
        self.crops = self.padded.unfold(1, 32, 1).unfold(2, 32, 1).permute(0, 1, 2, 4, 5, 3)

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
            span = torch.arange(32, device=self.device) + 0.5
            down, across = ((span - centre[:, None]).abs() < cutout / 2 for centre in (hole_row, hole_column))
            images = torch.where((down[:, :, None] & across[:, None, :])[..., None], self.fill, images)
        return as_input(images), self.labels[rows]


def resize(images: Tensor, scale: float) -> Tensor:
    if scale == 1:
        return images
    size = [round(scale * side) for side in images.shape[2:]]
    return F.interpolate(images, size, mode="bilinear", antialias=True).contiguous(memory_format=torch.channels_last)


def as_input(images: Tensor) -> Tensor:
    """Bytes (n, 32, 32, 3) -> channels-last floats (n, 3, 32, 32) in [0, 1]."""
    return (images.contiguous() / 255).permute(0, 3, 1, 2)
