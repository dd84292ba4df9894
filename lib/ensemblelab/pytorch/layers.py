"""The forms and rules of a fitted ensemble, as torch layers. Their arithmetic is that of the NumPy estimators."""

from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ensemblelab.core.errors import InputError

WITHOUT_FLOAT64 = "mps"  # Apple's GPUs


class Layer(nn.Module):
    """A layer keeps its numbers as float64 buffers, so that ties and thresholds fall as they do in NumPy."""

    def __init__(self, **numbers: ArrayLike) -> None:
        super().__init__()
        for name, values in numbers.items():
            self.register_buffer(name, torch.tensor(np.array(values)))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow `to`, `half` and their like, but never below float32, nor in float64 to a device that lacks it."""
        own = next(self.buffers())
        asked = fn(own.new_zeros(1, dtype=torch.float16))  # it stays float16 unless more precision is asked for
        dtype = asked.dtype if asked.dtype in (torch.float32, torch.float64) else own.dtype
        if asked.device.type == WITHOUT_FLOAT64:
            dtype = torch.float32

        def converted(buffer: Tensor) -> Tensor:
            return (buffer.to(dtype) if buffer.is_floating_point() else buffer).to(asked.device)

        return super()._apply(converted, recurse)


def with_numbers(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Copy a form, and any forms within it, with each array and float converted."""
    if isinstance(value, np.ndarray | float):
        return convert(value)
    if isinstance(value, list):
        return [with_numbers(item, convert) for item in value]
    if is_dataclass(value):
        return value.__class__(*[with_numbers(field, convert) for field in vars(value).values()])
    if callable(value):
        raise InputError(f"The form {type(value).__name__} has no torch layer. Fit one of the built-in methods.")
    return value


class FormLayer(Layer):
    """It calls a form or a rule, whose numbers it keeps as buffers."""

    def __init__(self, form: Any) -> None:
        numbers: list[ArrayLike] = []
        with_numbers(form, numbers.append)
        super().__init__(**{f"numbers{n}": values for n, values in enumerate(numbers)})
        self.form = form

    def on_tensors(self) -> Any:
        """Return the form with the buffers as its numbers. It is made anew, since moving a module replaces those."""
        buffers = iter(self._buffers.values())
        return with_numbers(self.form, lambda _: next(buffers))

    def forward(self, scores: Tensor) -> Tensor:
        return self.on_tensors()(scores)


class QuorumLayer(Layer):
    """A vote by majority or unanimity rejects a row unless its winner has more than this share."""

    share: Tensor

    def forward(self, shares: Tensor) -> Tensor:
        return torch.where(shares.amax(1) > self.share, shares.argmax(1), -1)
