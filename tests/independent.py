"""Answers that come from SciPy alone."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax


def scipy_weights(logits, labels, simplex=False):
    """The Super Learner's weights, by a general solver."""
    members, truth = logits.shape[1], np.eye(logits.shape[2])[labels]

    def loss(weights):
        logs = log_softmax(weights @ logits, 1)
        return -(logs * truth).sum(1).mean(), np.einsum("nmk,nk->m", logits, np.exp(logs) - truth) / len(labels)

    on_simplex = {"bounds": [(0, 1)] * members, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    options = on_simplex | {"tol": 1e-14} if simplex else {"method": "BFGS", "tol": 1e-8}
    return minimize(loss, np.full(members, 1 / members), jac=True, **options).x
