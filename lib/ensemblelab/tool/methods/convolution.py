"""Meta-learners made of 1×1 convolutions (sections 3.1 and 4.5), trained by back-propagation.

The members are the channels and the classes are the positions, so one small network serves every class.
"""

from itertools import pairwise

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from ensemblelab.core.arrays import Floats, Integers, part_of
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import InputError
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.methods.other_predictors import Network, channels
from ensemblelab.tool.methods.stacking import cross_entropy

PATIENCE = 10  # steps without a lower held-out loss


def backward(
    kernels: list[Floats], x: Floats, labels: Integers, sample_weight: Floats | None = None
) -> tuple[float, list[Floats]]:
    """Gives the mean NLL of x, (examples × classes, members), and its gradient for each kernel."""
    *layers, output = Network(kernels).activations(x)
    loss, residuals = cross_entropy(output.reshape(len(labels), -1), labels, sample_weight)
    delta = residuals.reshape(-1, 1) / len(labels)  # (examples × classes, the layer's outputs)
    gradients: list[Floats] = [layers[-1].T @ delta]
    above = kernels[-1]
    for depth in reversed(range(len(kernels) - 1)):
        delta = delta @ above.T
        delta *= layers[depth + 1] > 0
        gradients.append(np.vstack([layers[depth].T @ delta, np.ones(len(delta)) @ delta]))
        above = kernels[depth][:-1]
    return loss / len(labels), gradients[::-1]


class ConvolutionStack(Combiner):
    """A small network across the members. With no hidden layer, this is the free Super Learner's model.

    Parameters
    ----------
    hidden : tuple of int
        The widths of the ReLU layers before the linear one.
    steps : int
        The most steps of L-BFGS.
    random_state : int
        Seeds the starting point, and the choice of held-out examples.
    holdout : float
        The share of examples to keep out of the fit. The step of least NLL on them is the one kept.

    Attributes
    ----------
    weights_ : ndarray
        The first layer's kernel.
    """

    def __init__(
        self, hidden: tuple[int, ...] = (), steps: int = 200, random_state: int = 0, holdout: float = 0.0
    ) -> None:
        self.hidden = hidden
        self.steps = steps
        self.random_state = random_state
        self.holdout = holdout

    def _shapes(self, members: int) -> list[tuple[int, int]]:
        widths = [members, *self.hidden]
        return [*((inputs + 1, outputs) for inputs, outputs in pairwise(widths)), (widths[-1], 1)]

    def _fit(self, logits: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        if not 0 <= self.holdout < 1:
            raise InputError(f"holdout must be at least 0 and below 1; got {self.holdout!r}.")
        random, shapes = np.random.default_rng(self.random_state), self._shapes(logits.shape[1])
        start = [random.normal(scale=shape[0] ** -0.5, size=shape).ravel() for shape in shapes]
        ends = np.cumsum([part.size for part in start])[:-1]
        held = random.permutation(len(labels)) < int(self.holdout * len(labels))
        fitting, watched = (
            (channels(np.asarray(logits[rows])), labels[rows], part_of(sample_weight, rows)) for rows in (~held, held)
        )
        history: list[tuple[float, Floats]] = []

        def unpack(flat: Floats) -> list[Floats]:
            return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes, strict=True)]

        def objective(flat: Floats) -> tuple[float, Floats]:
            loss, gradients = backward(unpack(flat), *fitting)
            return loss, np.concatenate([gradient.ravel() for gradient in gradients])

        def watch(intermediate_result: OptimizeResult) -> None:
            history.append((backward(unpack(intermediate_result.x), *watched)[0], intermediate_result.x.copy()))
            if len(history) - np.argmin([loss for loss, _ in history]) > PATIENCE:
                raise StopIteration

        options = {"maxiter": self.steps, "ftol": 1e-14, "gtol": 1e-8, "maxcor": 30}
        callback = watch if held.any() else None
        result = minimize(
            objective, np.concatenate(start), jac=True, method="L-BFGS-B", callback=callback, options=options
        )
        best = min(history, key=lambda step: step[0])[1] if history else result.x
        self.loss_ = float(objective(best)[0])
        self.kernels_ = unpack(best)
        self.weights_ = self.kernels_[0][:-1] if self.hidden else self.kernels_[0][:, 0]

    @property
    def form(self) -> Network:
        return Network(self.kernels_)
