"""Made-up scores, for tests only."""

import numpy as np
import pandas as pd
from scipy.special import softmax

PETS = ["bird", "cat", "dog"]


def library(seed=0, examples=400, members=4, classes=3, signal=1.5):
    """Correlated members of unequal skill and scale."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=examples)
    common = signal * np.eye(classes)[labels] + random.normal(size=(examples, classes))
    noise = random.normal(size=(examples, members, classes)) * random.uniform(0.4, 1.6, (members, 1))
    return (common[:, None] + noise) * random.uniform(0.5, 3, (members, 1)), labels


def pet_tables(seed=0, examples=60):
    """Two members' probabilities and the labels, as DataFrames with ids."""
    logits, labels = library(seed, examples, members=2)
    ids = [f"img{n:03}" for n in range(examples)]
    tables = [pd.DataFrame(softmax(member, 1).round(6), columns=PETS) for member in logits.swapaxes(0, 1)]
    for table in tables:
        table.insert(0, "id", ids)
    return *tables, pd.DataFrame({"id": ids, "label": np.array(PETS)[labels]})


def counts(seed=0, examples=1000, members=4):
    """Skewed counts, and members that predict their mean."""
    random = np.random.default_rng(seed)
    mean = np.exp(random.normal(0.8, 0.6, examples))
    noise = random.normal(size=(examples, members)) * random.uniform(0.1, 0.5, members)
    return mean[:, None] * np.exp(noise), 1.0 * random.poisson(mean * random.gamma(0.8, 1.25, examples))


def grades(seed=0, examples=2000, shares=(0.08, 0.17, 0.25, 0.5)):
    """Ordered, unequal classes, and roughly calibrated members that are unsure of them."""
    random = np.random.default_rng(seed)
    ranks = np.arange(len(shares))
    labels = random.choice(ranks, examples, p=shares)
    signs = (labels + 1.5 * random.normal(size=examples))[:, None] + 0.5 * random.normal(size=(examples, 3))
    return np.log(shares) - (signs[..., None] - ranks) ** 2 / 5, labels
