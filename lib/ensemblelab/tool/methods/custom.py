"""Methods of the user's own: estimators and plain functions, which may come from a file."""

import inspect
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from ensemblelab.core.arrays import Array, Floats, softmax
from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import are_probabilities


class FixedRule(BaseEstimator):
    """A plain function as a method that learns nothing. It takes away the members' axis of logits, or of numbers."""

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self.function = function

    def fit(self, X: Floats, y: Array, sample_weight: Floats | None = None) -> Self:
        return self

    def predict(self, X: Floats) -> Floats:
        """Gives the function's own result: numbers, or logits."""
        result, wanted = np.asarray(self.function(X.copy()), float), X[:, 0].shape  # a copy, which it may sort in place
        if result.shape != wanted or np.isnan(result).any() or (X.ndim == 3 and are_probabilities(result)):
            kind = "logits" if X.ndim == 3 else "numbers"
            raise InputError(
                f"{name_of(self.function)} gets {kind} of shape {X.shape}, with the members on axis 1. It must return "
                f"{kind} of shape {wanted}, without NaN, and not probabilities; its result has {result.shape}."
            )
        return result

    def predict_proba(self, X: Floats) -> Floats:
        return softmax(self.predict(X))


def name_of(method: Any) -> str:
    """Names a function or a class as it was defined, and an estimator as it prints."""
    return getattr(method, "__name__", None) or " ".join(str(method).split())


def defined_in_file(name: str) -> Any:
    """Runs the file of `FILE.py:NAME`, and gives what it calls NAME."""
    file, _, variable = name.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"The method {name} needs the file {Path(file).absolute()}, which does not exist.")
    found = runpy.run_path(file).get(variable)
    if found is None:
        raise InputError(f"{file} defines nothing called {variable!r}.")
    return found


def as_estimator(method: Any) -> Any:
    """Takes an estimator, a class or function that makes one without arguments, or a function of the scores."""
    if not callable(method):
        return method
    try:
        inspect.signature(method).bind()
    except TypeError:  # it needs an argument
        return FixedRule(method)
    return method()
