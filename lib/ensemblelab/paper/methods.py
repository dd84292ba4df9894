"""The notebooks' `methods` parameter: built-in methods, and a researcher's own."""

import inspect
import runpy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from ensemblelab.core.arrays import Array, Floats, softmax
from ensemblelab.core.errors import InputError
from ensemblelab.core.probabilities import are_probabilities
from ensemblelab.paper.figures import METHOD_COLOURS
from ensemblelab.paper.parameters import Names, names_in, parsed


class FixedRule(BaseEstimator):
    """A plain function as a method that learns nothing. It turns the members' logits into one row for each example."""

    def __init__(self, function: Callable[[Floats], Floats], name: str) -> None:
        self.function = function
        self.name = name

    def fit(self, X: Floats, y: Array) -> Self:
        return self

    def predict_proba(self, X: Floats) -> Floats:
        logits = np.asarray(self.function(X), float)
        if logits.shape != X[:, 0].shape or np.isnan(logits).any() or are_probabilities(logits):
            raise InputError(
                f"{self.name} gets logits of shape (examples, members, classes), here {X.shape}. It must return logits "
                f"of shape (examples, classes), without NaN, and not probabilities; its result has {logits.shape}."
            )
        return softmax(logits)


def estimator_named(name: str) -> Any:
    """Makes an estimator, from a built-in method's name or from `FILE.py:NAME`.

    The file is run. NAME is a function of the logits, an estimator, or something that makes one without arguments.
    """
    # These are imported only now, so that the paper's tables need no `tool`.
    from ensemblelab.tool.methods.catalogue import custom_method, find_method
    from ensemblelab.tool.scores.task import CLASSIFICATION

    file, _, variable = name.rpartition(":")
    if not file:
        return find_method(CLASSIFICATION, name).new()
    if not Path(file).is_file():
        raise InputError(f"The method {name} needs the file {Path(file).absolute()}, which does not exist.")
    found = runpy.run_path(file).get(variable)
    if found is None:
        raise InputError(f"{file} defines nothing called {variable!r}.")
    if callable(found):
        try:
            inspect.signature(found).bind()
        except TypeError:  # it needs an argument
            found = FixedRule(found, name)
        else:
            found = found()
    return custom_method(CLASSIFICATION, found).new()


def with_methods(parameter: Names | Mapping[str, str], own: Mapping[str, Any]) -> dict[str, Any]:
    """A notebook's own methods, then those that its `methods` parameter names. A mapping gives each a label."""
    labelled = parsed(parameter)
    if not isinstance(labelled, Mapping):
        labelled = {name: name for name in names_in(labelled) if name not in own}
    methods = dict(own)
    for label, name in labelled.items():
        if label in own:
            raise InputError(f"The notebook has its own method called {label!r}. Give {name} another label.")
        methods[str(label)] = estimator_named(str(name))
        if name in METHOD_COLOURS:  # a built-in method keeps its colour under any label
            METHOD_COLOURS[str(label)] = METHOD_COLOURS[name]
    return methods
