"""Weights under a Gaussian prior whose width is not tuned, but weighed by the labels.

Learning m free weights on n examples costs about (m − 1) / 2n nats, which is often more than they gain. So the
shrunk Super Learner gives them a prior around an average. It makes a fit for each of several *widths* of that prior,
and averages the fits by their *evidence*, the probability that each gives to the labels.
"""

import numpy as np
from scipy.linalg.lapack import dgesv

from ensemblelab.core.arrays import Floats, Integers, shares_of, softmax
from ensemblelab.core.newton import Objective, Point
from ensemblelab.tool.methods.other_predictors import TINY

CLOSE = 1  # nat. A Newton step that would gain less is trusted, and taken without another look at the examples.
HOPELESS = 3  # nats. A width whose evidence promises to trail by this much hardly counts, and its fit ends early.
CLEAR_GAIN = 7  # the nats that justify moving the centre itself, by a repair. On a few examples, less may be luck.
MOST_STEPS, MOST_HALVINGS = 50, 50


def posterior_mean(
    loss: Objective,
    examples: float,
    centre: Floats,
    precisions: Floats,
    start: Floats | None = None,
    close: float = CLOSE,
) -> tuple[Floats, int]:
    """Finds the most probable weights under each prior, and averages them by Laplace's approximation of the evidence.

    The loss is a mean NLL over this many independent examples. The priors share a centre, and their precisions,
    (widths, weights, weights), go from narrow to wide. Each fit starts from the last one's loss and Hessian, which
    often leaves it nothing to compute. The second result is the place of the likeliest prior.
    """

    def cost(point: Point, precision: Floats) -> float:
        """Gives the negative log of the likelihood times the prior, but for the prior's constant."""
        offset = point.weights - centre
        return float(examples * point.loss + offset @ precision @ offset / 2)

    point = loss.at(centre if start is None else start)
    curvature = examples * loss.hessian(point, exact=True)
    modes = []
    log_evidence: list[float] = []
    for precision, log_determinant in zip(precisions, np.linalg.slogdet(precisions)[1], strict=True):
        for _ in range(MOST_STEPS):
            gradient = examples * point.gradient + precision @ (point.weights - centre)
            factors, _, step, _ = dgesv(curvature + precision, gradient)  # the factors give the determinant too
            gain, before = gradient @ step / 2, cost(point, precision)
            evidence = gain - before + (log_determinant - np.log(np.abs(factors.diagonal())).sum()) / 2
            if gain < close or evidence < max(log_evidence, default=-np.inf) - HOPELESS:
                break
            trials = (loss.at(point.weights - step / 2**halvings) for halvings in range(MOST_HALVINGS))
            better = next((trial for trial in trials if cost(trial, precision) < before), None)
            if better is None:  # rounding hides what is left to gain
                step, evidence = 0 * step, evidence - gain
                break
            point, curvature = better, examples * loss.hessian(better, exact=True)
        modes.append(point.weights - step)
        log_evidence.append(evidence)
    return softmax(np.array(log_evidence)) @ modes, int(np.argmax(log_evidence))


def effective_examples(losses: Floats, sample_weight: Floats | None, groups: Integers | None) -> float:
    """Counts the independent, unweighted examples that would compare the members as precisely as these do.

    `losses` is (examples, members). Uneven weights lower the count, and so do groups whose rows all favour the same
    members. Groups whose rows are merely all easy, or all hard, do not.
    """
    if sample_weight is None and groups is None:
        return len(losses)
    row_shares = shares_of(sample_weight, len(losses))
    relative = losses / (row_shares @ losses + TINY)  # so that a hopeless member does not drown the others
    contrasts = relative - relative.mean(1, keepdims=True)
    parts = contrasts.T * row_shares  # (members, examples): the independent terms of each member's mean
    if groups is not None:
        parts = np.array([np.bincount(groups, part) for part in parts])
    # One member, or one group, leaves nothing to measure. The two small terms then give the number of rows.
    return min(len(losses), (row_shares @ (contrasts**2).sum(1) + 1e-10) / ((parts**2).sum() + 1e-20))
