"""Cross-fitting: measuring an effect on every held-out image, with its error. Notebook 08 has the claims."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from ensemblelab.core.arrays import Array
from ensemblelab.core.intervals import Interval, around
from ensemblelab.core.member_scores import MemberScores

PAPER_TEST_IMAGES = 10_000


def fitting_sets(labels: Array, seed: int | None = None, splits: int = 4) -> Array:
    """Splits the images into three equal parts, several times, and marks each part's images: (fits, images).

    Without a seed nothing is random, and there are four splits. The images of each class go in turn to the cells of a
    3 × 3 grid. The parts are its rows, its columns and its two sets of wrapped diagonals, so that any two cells share
    a part exactly once. A seed gives `splits` random splits instead.
    """
    if seed is None:
        row, column = divmod(labels.argsort(kind="stable").argsort() % 9, 3)
        places = [row, column, row + column, row + 2 * column]
    else:
        # Each row is an order of the images: by class, and at random within a class.
        shuffled = labels + np.random.default_rng(seed).random((splits, len(labels)))
        places = list(shuffled.argsort().argsort())
    return np.array([place % 3 == part for place in places for part in range(3)])


def cross_predict(estimator: Any, logits: Array, labels: Array, fitting: Array) -> Array:
    """Fits a copy of the estimator to each of the `fitting` sets, and predicts every image with it: (fits, images)."""
    scores = MemberScores(logits)  # so that the fits share one softmax, and no fit checks the scores again
    return np.array([clone(estimator).fit(scores[rows], labels[rows]).predict(scores) for rows in fitting])


class Estimate(NamedTuple):
    """A mean over images, with its standard error."""

    effect: float
    error: float
    freedom: int
    image_variance: float  # of one image's value under one fit

    def interval(self, level: float = 0.95) -> Interval:
        return around(self.effect, self.error, self.freedom, level)

    def less_published(self, published: float) -> Interval:
        """Returns this effect minus the paper's, with a 95% interval that allows for the noise of both.

        The paper gives no errors, so its classifiers are taken to disagree as often as ours, or as often as its own
        difference requires. The two samples are treated as independent, though they share the test images.
        """
        paper_variance = max(self.image_variance, abs(published) - published**2) / PAPER_TEST_IMAGES
        return around(self.effect - published, (self.error**2 + paper_variance) ** 0.5, self.freedom, 0.95)


def estimate(values: Array, fitting: Array) -> Estimate:
    """Takes the mean of a value for each image, or for each of the `fitting` sets and each image: (fits, images).

    An image counts only under the fits that did not learn from it. The error covers the choice of the images that are
    scored, and of those that are fitted on.
    """
    values = np.atleast_2d(values).astype(np.float64)
    fits, images = values.shape
    per_image, from_fits = values[0], 0.0
    if fits > 1:
        per_image = values.mean(0, where=~fitting)
        # With V the variance of one fit's effect, thirds of one sample vary by 2V/3, and their mean by V/3.
        from_fits = values.mean(1).var() / 2
    # One more disagreement each way, as in Bonett and Price's interval: classifiers that never differed here still may.
    from_images = (per_image.var(ddof=1) + 2 / images) / images
    variance = from_images + from_fits
    freedom = variance**2 / (from_images**2 / (images - 1) + from_fits**2 / (2 * fits / 3))  # Satterthwaite's
    return Estimate(float(per_image.mean()), float(variance**0.5), round(freedom), float(values.var(1).mean()))
