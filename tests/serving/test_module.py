import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

import ensemblelab as el
from ensemblelab.core.errors import InputError
from ensemblelab.models.weights import load_network, weights_path
from ensemblelab.pytorch import collect
from ensemblelab.serving.classifier import ImageClassifier
from ensemblelab.training import worker
from ensemblelab.training.workspace import Workspace
from tiny import NIN, RESNET, SETTINGS, digits

DATA = digits()
IMAGES = torch.from_numpy(DATA.images[DATA.splits["test"]]).permute(0, 3, 1, 2) / 255


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, recipes = tmp_path_factory.mktemp("trained"), [replace(RESNET, checkpoints=(70,)), NIN]
    assert worker.train_task([recipes], Workspace.create(folder, "tiny", recipes, DATA), SETTINGS, "cpu") == {}
    return folder


def fit(scores, *arguments, **options):
    with warnings.catch_warnings(action="ignore"):
        return el.Ensemble.fit(scores, *arguments, **options)


def test_a_trained_library_exports_by_any_method(folder):
    library = el.load_library(folder)
    scores, _ = collect({name: load_network(folder, name) for name in library.names}, [IMAGES], progress=False)
    for method in "logistic-stacking", "average-probabilities", "vote", "cascade":
        ensemble = fit(folder, method=method)
        probabilities = ImageClassifier(folder, ensemble).module()(IMAGES).detach()
        np.testing.assert_allclose(probabilities, ensemble.predict(scores).filter(regex="^p_"), atol=1e-4)
        stored = ensemble.predict(folder).filter(regex="^p_").to_numpy()  # which may have been scored in bf16
        assert np.abs(probabilities.numpy() - stored).mean() < 0.005

    names = library.names
    of_probabilities = {name: softmax(library.logits("validation", [name])[:, 0], 1) for name in names}
    in_order = el.Options(order=dict.fromkeys(names, DATA.classes))  # a barely trained network may fit another better
    with pytest.raises(InputError, match="return logits"):
        ImageClassifier(folder, fit(of_probabilities, library.labels("validation"), options=in_order))

    best = fit(folder, method="discrete-super-learner")
    for unused in set(names) - set(best.weights):
        weights_path(folder, unused).unlink()
    assert ImageClassifier(folder, best).module().names == list(best.weights)
