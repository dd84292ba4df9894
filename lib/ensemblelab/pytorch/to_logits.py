"""A member's output becomes logits in the way that its scores did when the ensemble was fitted."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import ZERO, are_probabilities, probability_rows
from ensemblelab.pytorch.calling import moved
from ensemblelab.pytorch.layers import Layer
from ensemblelab.tool.scores.odds import two_classes

if TYPE_CHECKING:
    from ensemblelab.tool.scores.layout import Layout, MemberLayout

SERVED_KINDS = "logits", "log-probabilities", "probabilities", "values"
REMEDY = "Fit on the scores that `collect` gives of these models."


class ToLogits(Layer):
    """It turns one member's output into (n, classes) logits, (n, labels) log-odds or (n,) numbers.

    It mirrors `convert` and `made_finite` of `tool.scores.kinds`, so no row's result depends on another row.
    """

    floor: Tensor  # stands in for −∞, and so for a probability of 0
    ceiling: Tensor

    def __init__(self, member: MemberLayout, schema: Layout) -> None:
        super().__init__(floor=float(member.floor), ceiling=float(member.ceiling))
        self.numeric, self.exclusive = schema.task.numeric, schema.task.exclusive
        self.name, self.kind, self.width = member.name, member.kind, len(schema.classes.names) or 1
        if self.kind not in SERVED_KINDS:
            raise InputError(f"{self.name} was fitted on {self.kind}, which a module cannot serve. {REMEDY}")
        scored = schema.classes.positions_of(member.order, len(member.order))  # each column's class, if noted
        self.columns = np.argsort(scored).tolist() if len(scored) > 1 else None
        lone_class = scored[0] if scored else schema.classes.known_positive
        self.sign = -1 if lone_class == 0 else 1  # of a binary model's one column
        self.is_checked = False

    def forward(self, output: Tensor) -> Tensor:
        output = moved(output, self.floor.device).to(self.floor.dtype)
        if output.ndim == 1:
            output = output[:, None]
        one_for_two = self.exclusive and self.width == 2 and output.shape[1] == 1
        if output.shape[1] != self.width and not one_for_two:
            raise InputError(f"{self.name} returned {output.shape[1]} columns; the ensemble needs {self.width}.")
        exclusive = self.exclusive and not one_for_two  # otherwise each column is a yes-or-no score of its own
        if not self.is_checked and not torch.compiler.is_compiling():
            self.check_kind(output, exclusive)
        if self.numeric:
            return output[:, 0]
        if one_for_two:
            return two_classes(self.sign * self.log_odds(output)[:, 0])
        if self.columns:
            output = output[:, self.columns]
        return self.class_logits(output) if exclusive else self.log_odds(output)

    def class_logits(self, output: Tensor) -> Tensor:
        floor = self.floor
        if self.kind == "probabilities":
            output = output.clamp(0, 1).log()
        elif self.kind == "logits":  # a masked class must be unlikely even in a row whose logits are all low
            floor = floor.minimum(output.amax(1, keepdim=True) + math.log(ZERO))
        return self.finite(output, floor)

    def log_odds(self, output: Tensor) -> Tensor:
        if self.kind == "probabilities":
            output = output.clamp(0, 1).log() - (1 - output).clamp(0, 1).log()
        elif self.kind == "log-probabilities":
            output = output.clamp(max=0) - (1 - output.exp()).clamp(min=0).log()
        return self.finite(output, self.floor)

    def finite(self, logits: Tensor, floor: Tensor) -> Tensor:
        return torch.where(logits == -math.inf, floor, torch.where(logits == math.inf, self.ceiling, logits))

    def check_kind(self, output: Tensor, exclusive: bool) -> None:
        """Refuse a member that is not the fitted one. Only the first batch is checked, since a GPU must wait for it."""
        values = output[~output.isnan().any(1)].numpy(force=True)
        if not len(values):
            return
        if self.kind == "probabilities" and not probability_rows(values, exclusive=False).all():
            raise InputError(f"{self.name} was fitted on probabilities, but returns numbers outside [0, 1]. {REMEDY}")
        if self.kind != "probabilities" and exclusive and are_probabilities(values):
            raise InputError(f"{self.name} was fitted on {self.kind}, but returns probabilities. {REMEDY}")
        self.is_checked = True
