"""Notebook 10 on other libraries than its own."""

import pandas as pd

from conftest import ROOT
from ensemblelab.paper.notebook import execute

WEIGHTING = ROOT / "notebooks/10_weighting.ipynb"


def test_it_runs_on_other_names_and_the_average_gains_nothing_over_itself(tmp_path):
    """The studies library has none of the paper's members, and no validation split."""
    few = {"sublibraries": 4, "resplits": 2, "sizes": "50,500", "check": "", "output": str(tmp_path)}
    execute(WEIGHTING, {"scores": "studies", "methods": "average-logits", **few})
    gains = pd.read_csv(tmp_path / "weighting_sizes.csv").groupby("method")[["accuracy gain", "calibrated NLL gain"]]
    moved = gains.agg(lambda gain: gain.abs().max() > 0).any(axis=1)
    assert moved.to_dict() == {
        "Super Learner": True,
        "Average of the top k": True,
        "Shrunk Super Learner": True,
        "average-logits": False,
    }


def test_the_first_authors_networks_can_join_the_libraries(author_files, tmp_path):
    few = {"sublibraries": 2, "sizes": "50", "members": "nin,vgg16", "check": "", "output": str(tmp_path)}
    execute(WEIGHTING, {"author": str(author_files), **few})
    assert set(pd.read_csv(tmp_path / "weighting_sizes.csv")["library"]) == {"paper", "author's resnet32"}
