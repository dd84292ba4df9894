"""The Super Learner's negative log-likelihood, on the logit scale and on the probability scale."""

import numpy as np

from ensemblelab.ensembles.newton import Point
from ensemblelab.scores.arrays import Floats, Integers, blocks, class_first, softmax, true_log_probabilities


class LogitLoss:
    """The NLL of softmax(Σ w_j s_j). It never copies the logits, and reads them once for each evaluation."""

    def __init__(self, logits: Floats, labels: Integers) -> None:
        self.logits, self.labels = logits, labels

    def at(self, weights: Floats) -> Point:
        losses, gradient = np.empty(len(self.labels)), np.zeros(len(weights))
        for rows in blocks(self.logits):
            block = self.logits[rows].astype(np.float64, copy=False)
            truth = self.labels[rows], np.arange(len(block))
            shifted = class_first(weights @ block)
            residuals = np.exp(shifted)
            totals = residuals.sum(0)
            losses[rows] = np.log(totals) - shifted[truth]
            residuals /= totals
            residuals[truth] -= 1
            gradient += (block @ np.ascontiguousarray(residuals.T)[:, :, None]).sum(0)[:, 0]
        return Point(weights, float(losses.mean()), gradient / len(losses), -np.expm1(-losses))

    def hessian(self, point: Point, exact: bool) -> Floats:
        """The mean covariance of the members' logits under the ensemble's own probabilities."""
        examples, members, classes = self.logits.shape
        draws = max(400, 20 * members)
        if exact or examples <= 2 * draws:
            chosen, shares = np.arange(examples), np.full(examples, 1 / examples)
        else:  # examples that the ensemble is sure of add almost no curvature, so draw fewer of them
            odds = point.doubt.clip(max=0.5) + 0.1 * point.doubt.mean() + 1e-12
            odds /= odds.sum()
            drawn = np.searchsorted(odds.cumsum(), (np.arange(draws) + 0.5) / draws)
            chosen, counts = np.unique(drawn, return_counts=True)
            shares = counts / (draws * examples * odds[chosen])
        hessian = np.zeros((members, members))
        for part in blocks(np.broadcast_to(0, (len(chosen), members, classes))):
            block = self.logits[chosen[part]].transpose(0, 2, 1).astype(np.float64, order="C")
            probabilities = np.ascontiguousarray(softmax(block @ point.weights))
            block -= probabilities[:, None] @ block
            block *= np.sqrt(probabilities * shares[part, None])[:, :, None]
            flat = block.reshape(-1, members)
            hessian += flat.T @ flat
        return hessian


class MixtureLoss:
    """The NLL of Σ w_j softmax(s_j), which depends only on the probabilities of the true class."""

    def __init__(self, logits: Floats, labels: Integers) -> None:
        logs = true_log_probabilities(logits, labels)
        best = logs.max(1, keepdims=True)
        self.offset, self.relative = float(best.mean()), np.exp((logs - best).clip(min=-100))

    def at(self, weights: Floats) -> Point:
        mixed = self.relative @ weights
        return Point(weights, -np.log(mixed).mean() - self.offset, -(1 / mixed) @ self.relative / len(mixed), 1 - mixed)

    def hessian(self, point: Point, exact: bool) -> Floats:
        scaled = self.relative / (self.relative @ point.weights)[:, None]
        return scaled.T @ scaled / len(scaled)
