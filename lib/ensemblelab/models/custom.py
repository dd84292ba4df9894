"""A user's own network, from the function that makes it."""

import hashlib
import inspect
import json
import pkgutil
import runpy
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ensemblelab.core.errors import InputError
from ensemblelab.core.recipes import Architecture
from ensemblelab.pytorch.calling import scores_in


class Custom(nn.Module):
    """It gives the network images as it expects them, and takes float32 logits from whatever it returns."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.grey_as_colour = network, False

    def forward(self, x: Tensor) -> Tensor:
        if self.grey_as_colour:
            x = x.expand(-1, 3, -1, -1)
        # With its channels last, an image would break `.view()`, and on a CPU would corrupt memory in the gradient of
        # a strided 1×1 convolution (oneDNN issue 6035). A grey image counts as contiguous in either layout, so only a
        # copy makes sure.
        output = self.network(x.clone(memory_format=torch.contiguous_format))
        return scores_in("The network", output).float()


def source_checksum(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def source_paths(spec: Architecture, library: Path) -> tuple[Path, Path]:
    """Return the file that defines a user's network, and the library's copy of it."""
    return Path(spec.factory.rpartition(":")[0]), library / "work" / f"{spec.source}.py"


def with_trained_source(spec: Architecture, library: Path) -> Architecture:
    """Point a network at its file as that was in training: the original if it is unchanged, or else the copy."""
    if not spec.source:
        return spec
    original, copy = source_paths(spec, library)
    for file in original, copy:
        if file.is_file() and source_checksum(file) == spec.source:
            return replace(spec, factory=f"{file}:{spec.factory.rpartition(':')[2]}")
    return spec  # an edit may have left this network as it was, which its scores will show


def find_factory(path: str) -> Callable[..., nn.Module]:
    file, _, name = path.rpartition(":")
    return runpy.run_path(file)[name] if file.endswith(".py") else pkgutil.resolve_name(path)


def arguments_for(
    factory: Callable[..., nn.Module], channels: int, classes: int, size: tuple[int, int]
) -> dict[str, Any]:
    """Return what the function asks for of the data's shape. torchvision and timm take `num_classes` in **kwargs."""
    known: dict[str, Any] = dict.fromkeys(("num_classes", "n_classes", "classes"), classes)
    known |= dict.fromkeys(("in_channels", "in_chans", "channels"), channels)
    known |= dict.fromkeys(("image_size", "img_size"), size[0] if size[0] == size[1] else size)
    parameters = inspect.signature(factory).parameters
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    asked = {name: value for name, value in known.items() if name in parameters}
    if takes_any and not {"n_classes", "classes"} & set(asked):
        asked["num_classes"] = classes
    return asked


def custom_network(spec: Architecture, channels: int, classes: int, size: tuple[int, int]) -> Custom:
    try:
        factory = find_factory(spec.factory)
        made = factory(**arguments_for(factory, channels, classes, size) | json.loads(spec.arguments))
        if not isinstance(made, nn.Module):
            raise TypeError(f"it returned {type(made).__name__}, not an nn.Module")
        network, images = Custom(made).eval(), torch.zeros(2, channels, *size)
        try:
            logits = network(images)
        except (RuntimeError, AssertionError):  # it may have been made for colour images, or for another size
            network.grey_as_colour = channels == 1 and getattr(made, "in_chans", 3) == 3
            if hasattr(made, "set_input_size"):  # timm's transformers, whose functions do not name `img_size`
                made.set_input_size(img_size=size)  # type: ignore[operator]
            logits = network(images)
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"The network {spec.factory} cannot be used: {type(error).__name__}: {error}") from error
    if logits.shape != (2, classes):
        raise InputError(
            f"{spec.factory} maps 2 images to the shape {tuple(logits.shape)}; it should be {(2, classes)}."
        )
    return network.train()
