"""Combine models' scores, and reproduce Ju, Bibaut and van der Laan's study of CNN ensembles."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that training needs neither scikit-learn nor pandas, and `--help` is quick.
_HOMES = {
    "Average": "ensembles.averaging",
    "BayesOptimal": "ensembles.selection",
    "ClassWeights": "ensembles.stacking",
    "ConvolutionStack": "ensembles.convolution",
    "DiscreteSuperLearner": "ensembles.selection",
    "Ensemble": "fitted",
    "EnsembleWarning": "errors",
    "GreedySelection": "ensembles.selection",
    "InputError": "errors",
    "LogisticStacking": "ensembles.stacking",
    "Options": "readers.options",
    "PerLabel": "ensembles.multilabel",
    "RankAverage": "ensembles.averaging",
    "RegressionEnsemble": "ensembles.regression",
    "SuperLearner": "ensembles.super_learner",
    "TemperatureScaling": "ensembles.calibration",
    "Vote": "ensembles.voting",
    "compare": "comparison",
    "load_library": "library",
    "to_logits": "readers.kinds",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ensemblelab' has no attribute {name!r}")
    return getattr(import_module(f"ensemblelab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
