"""Any network that a recipe can name: one of the built-in families, a user's own, or a pretrained backbone."""

import json
from collections.abc import Sequence

from torch import nn

from ensemblelab.core.networks import Normalise, build
from ensemblelab.core.recipes import Architecture
from ensemblelab.models.backbones import Backbone
from ensemblelab.models.custom import custom_network


def build_any(
    spec: Architecture, mean: Sequence[float], std: Sequence[float], classes: int, size: tuple[int, int]
) -> nn.Sequential:
    """Return an untrained network, with the same inputs and outputs as those of `networks.build`."""
    if spec.is_pretrained:  # the backbone has its own normalisation; its weights are not loaded here
        backbone = Backbone(**json.loads(spec.arguments))
        return nn.Sequential(backbone, nn.Linear(backbone.width, classes))
    if spec.family == "custom":
        return nn.Sequential(Normalise(mean, std), custom_network(spec, len(mean), classes, size))
    return build(spec, mean, std, classes)
