"""The ensemble that a trained library uses unless it is given another."""

from pathlib import Path

from ensemblelab.core.library import load_library
from ensemblelab.models.weights import ensemble_path
from ensemblelab.tool.compare.ensemble import Ensemble


def fit_recommended(folder: Path) -> Ensemble:
    """Fit the recommendation, without the members that were scored elsewhere, since there are no networks for those."""
    library = load_library(folder, partial=True)
    for name in library.names:
        if "recipe" not in library.record(name):
            del library.members[name], library.index.members[name]
    return Ensemble.fit(library, method="recommended")


def default_ensemble(folder: Path) -> Ensemble:
    """Return the ensemble that `train` announced and stored, or else choose one as it would have."""
    path = ensemble_path(folder)
    return Ensemble.load(path) if path.exists() else fit_recommended(folder)


def described(ensemble: Ensemble) -> str:
    names = ", ".join(ensemble.weights)
    return f"{ensemble.method} of {names}" if len(ensemble.weights) > 1 else f"{names} alone"
