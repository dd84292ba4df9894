"""The notebooks' `methods` parameter: built-in methods, and a researcher's own."""

from collections.abc import Mapping
from typing import Any

from ensemblelab.core.errors import InputError
from ensemblelab.paper.figures import METHOD_COLOURS
from ensemblelab.paper.parameters import Names, names_in, parsed


def estimator_named(name: str) -> Any:
    """Makes an estimator, from a built-in method's name or from `FILE.py:NAME`."""
    # These are imported only now, so that the paper's tables need no `tool`.
    from ensemblelab.tool.methods.catalogue import named_method
    from ensemblelab.tool.scores.task import CLASSIFICATION

    return named_method(CLASSIFICATION, name)[1].new()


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
