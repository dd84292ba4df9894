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
