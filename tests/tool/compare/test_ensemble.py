"""What a fitted ensemble shows of itself."""

import numpy as np
import pandas as pd
import pytest

from ensemblelab import Ensemble, InputError

SCORES = {"<b>low</b>": [0.1, 0.6, 0.2, 0.7, 0.4, 0.3], "high\x1b": [0.3, 0.8, 0.7, 0.9, 0.6, 0.8]}
LABELS = ["no", "yes"] * 3


def test_probabilities_come_as_an_array_in_the_order_of_the_classes():
    ensemble = Ensemble.fit(SCORES, LABELS, "average-probabilities")
    mean = np.mean(list(SCORES.values()), 0)
    assert ensemble.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(ensemble.predict_proba(pd.DataFrame(SCORES)), np.c_[1 - mean, mean])


def test_a_regression_has_no_probabilities():
    with pytest.raises(InputError, match="Use predict"):
        Ensemble.fit(SCORES, np.arange(6) / 7, "average").predict_proba(SCORES)


def test_printing_shows_the_method_and_the_weights_with_names_as_text():
    ensemble = Ensemble.fit(SCORES, LABELS, "average-probabilities")
    heading, _, low, high = repr(ensemble).splitlines()
    assert "average-probabilities" in heading
    assert (low.split(), high.split()) == (["<b>low</b>", "0.500"], ["high\\x1b", "0.500"])
    assert "&lt;b&gt;low" in ensemble._repr_html_() and "<b>" not in ensemble._repr_html_()


def test_printing_names_the_members_that_are_not_used():
    assert repr(Ensemble.fit(SCORES, LABELS, "discrete-super-learner")).count("not used") == 1
