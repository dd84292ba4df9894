"""How alike the members' mistakes are, and what a vote would achieve if they were independent."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polypow
from scipy.special import bdtr, comb, factorial

from ensemblelab.scores.arrays import Array


def pairwise_diversity(right: Array) -> pd.DataFrame:
    """Kuncheva and Whitaker's measures for each pair of columns of `right` (examples, members). NaN if undefined."""
    rows = []
    for i, j in combinations(range(right.shape[1]), 2):
        neither, second, first, both = np.bincount(2 * right[:, i] + right[:, j], minlength=4) / len(right)
        agree, differ = both * neither, first * second
        spread = np.sqrt((both + first) * (second + neither) * (both + second) * (first + neither))
        q = (agree - differ) / (agree + differ) if agree + differ else np.nan
        rows.append((i, j, q, (agree - differ) / spread if spread else np.nan, first + second, neither))
    return pd.DataFrame(rows, columns=["first", "second", "q", "correlation", "disagreement", "double_fault"])


def independent_majority_error(error: float, members: int) -> float:
    """Hansen and Salamon (1990): the chance that most of these independent members err. A tie counts half."""
    fewer_than_half, at_most_half = (bdtr(wrong, members, error) for wrong in ((members - 1) // 2, members // 2))
    return float(1 - (fewer_than_half + at_most_half) / 2)


def independent_plurality_error(error: float, members: int, classes: int) -> float:
    """The same for a plurality vote, where errors spread evenly over the wrong classes and ties are drawn by lot."""
    terms = (error / (classes - 1)) ** np.arange(members + 1) / factorial(np.arange(members + 1))
    right = 0.0
    for votes in range(1, members + 1):
        for tied in range(min(classes - 1, members // votes - 1) + 1):
            rest, beaten = members - votes * (tied + 1), classes - 1 - tied
            ways = polypow(terms[:votes], beaten)  # a generating function of the votes for the beaten classes
            if rest < len(ways):
                choices = comb(classes - 1, tied)
                true_class = (1 - error) ** votes / factorial(votes)
                right += factorial(members) * true_class * choices * terms[votes] ** tied * ways[rest] / (tied + 1)
    return float(1 - right)
