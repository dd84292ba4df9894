import numpy as np
import pytest

from ensemblelab.tool.readers.checks.association import Truth, standardised


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_an_order_is_found_in_skill_and_never_in_noise(classes):
    for seed in range(200):
        random = np.random.default_rng(seed)
        ideal = np.eye(classes)[np.arange(300) % classes]
        truth, noise, shift = Truth(standardised(ideal)), random.normal(size=ideal.shape), np.roll(range(classes), 1)
        assert truth.better_order(standardised(noise)) is None
        assert truth.better_order(standardised(noise + 0.3 * ideal)) is None
        assert (shift[truth.better_order(standardised(noise + 3 * ideal)[:, shift])] == np.arange(classes)).all()


def test_an_order_is_found_among_hundreds_of_classes():
    random = np.random.default_rng(0)
    ideal, shuffle = np.eye(300)[np.arange(1200) % 300], random.permutation(300)
    truth, scores = Truth(standardised(ideal)), standardised(8 * ideal + random.normal(size=ideal.shape))
    assert truth.better_order(scores) is None
    assert (shuffle[truth.better_order(scores[:, shuffle])] == np.arange(300)).all()


def test_copies_of_a_row_prove_no_more_than_the_row():
    random = np.random.default_rng(0)
    labels = random.normal(size=(12, 1))
    groups, scores = np.repeat(np.arange(12), 50), labels + random.normal(size=(12, 1))
    assert Truth(standardised(labels[groups])).rises_with(standardised(scores[groups]))
    assert not Truth(standardised(labels[groups]), groups).rises_with(standardised(scores[groups]))
