"""A linear head on frozen features: a logistic regression, whose penalty cross-validation chooses.

It is fitted here, and not by LogisticRegressionCV, which gives no out-of-fold scores and would make training depend on
scikit-learn.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

PENALTIES = 300.0, 100.0, 30.0, 10.0, 3.0, 1.0  # on the summed loss, so each is 1 / C of scikit-learn
CURVATURE = 0.01  # about what one image's loss has along its logits, once it is classified well
TOLERANCE = 1e-3  # on the summed loss


class Probe(NamedTuple):
    """A fitted head, with what its cross-validation found."""

    weight: Tensor  # (classes, features), for the features as they come
    bias: Tensor
    penalty: float
    out_of_fold: Tensor  # (images, classes): the logits of heads that did not learn from that image
    loss: float  # their cross-entropy

    def head(self, width: int) -> nn.Linear:
        """Return it as a layer on this many features, of which it ignores any beyond its own."""
        layer = nn.Linear(width, len(self.bias)).requires_grad_(False)
        layer.load_state_dict({"weight": F.pad(self.weight, (0, width - self.weight.shape[1])), "bias": self.bias})
        return layer


def principal_axes(features: Tensor) -> Tensor:
    """Return orthonormal columns that span the rows, from the smaller of the two Gram matrices."""
    if len(features) >= features.shape[1]:
        return torch.linalg.eigh(features.T @ features).eigenvectors
    variances, directions = torch.linalg.eigh(features @ features.T)
    is_real = variances > 1e-6 * variances.max()  # the others are rounding errors
    return F.normalize(features.T @ directions[:, is_real], dim=0)


def logistic_regressions(inputs: Tensor, targets: Tensor, penalties: Tensor, start: Tensor) -> Tensor:
    """Fit several heads at once, so that the inputs are read once for them all, and return their weights.

    The images are the last axis, on which products and softmaxes are quickest. `inputs` are (inputs, images), and the
    weights (heads, classes, inputs). `targets` (heads, classes, images) are one-hot, or zero where a head must not
    learn from an image. `penalties` has one for each input.
    """
    # Along principal axes the loss is nearly separable. Scaled to a like curvature, they need far fewer steps.
    scale = (penalties + CURVATURE * inputs.square().sum(1)).rsqrt()
    scaled = (start / scale).requires_grad_()
    optimiser = torch.optim.LBFGS(
        [scaled], max_iter=200, tolerance_change=TOLERANCE, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        weights = scaled * scale
        log_probabilities = (weights @ inputs).log_softmax(1)
        value = (penalties * weights.square()).sum() / 2 - (targets * log_probabilities).sum()
        value.backward()
        return value

    optimiser.step(loss)
    return scaled.detach() * scale


def fit_probe(features: Tensor, labels: Tensor, folds: Tensor, classes: int, learnt: int) -> Probe:
    """Fit a logistic regression to the first `learnt` rows, with the penalty that cross-validation chooses."""
    mean, std = features[:learnt].mean(0), features[:learnt].std(0)
    std = std.clamp(min=0.01 * std.mean().item() + 1e-12)  # a unit that is nearly dead here may not be on new images
    standardised = (features - mean) / std
    axes = principal_axes(standardised)
    inputs = torch.cat([(standardised @ axes).T, torch.ones(1, len(labels))])  # the last weight is the bias
    is_penalised = F.pad(torch.ones(axes.shape[1]), (0, 1))

    # There is a head without each fold, and then one that learns from them all.
    rows, heads = torch.arange(len(labels)), torch.arange(int(folds.max()) + 2)
    learns = (folds != heads[:, None]) & (rows < learnt)
    targets = F.one_hot(labels, classes).T.float() * learns[:, None]
    weights, fits = torch.zeros(len(heads), classes, len(inputs)), []
    for penalty in PENALTIES:  # each fit starts from the one before
        weights = logistic_regressions(inputs, targets, penalty * is_penalised, weights)
        out_of_fold = (weights @ inputs)[folds, :, rows]
        fits.append((F.cross_entropy(out_of_fold, labels).item(), penalty, out_of_fold, weights[-1]))
        if min(fits) is not fits[-1]:
            break  # it has begun to overfit, and weaker penalties are the slowest to fit
    loss, penalty, out_of_fold, final = min(fits)
    weight = final[:, :-1] @ axes.T / std
    return Probe(weight, final[:, -1] - weight @ mean, penalty, out_of_fold, loss)


def best_probe(features: Tensor, widths: set[int], labels: Tensor, folds: Tensor, classes: int, learnt: int) -> Probe:
    """Fit a head to each of these numbers of leading features, and return the one that cross-validates best.

    A backbone's inner stages help with materials and shapes, and only distract where the classes are kinds of animal.
    """
    probes = [fit_probe(features[:, :width], labels, folds, classes, learnt) for width in sorted(widths)]
    return min(probes, key=lambda probe: probe.loss)
