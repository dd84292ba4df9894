"""Made-up members, saved as users save theirs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from ensemblelab import Options
from ensemblelab.core.errors import Question
from ensemblelab.tool.readers.infer.layout import read_validation

RANDOM = np.random.default_rng(7)
N = 120
IDS = np.array([f"r{n:03}" for n in range(N)], object)
SHUFFLE = RANDOM.permutation(N)
YES = RANDOM.permutation(np.arange(N) % 3 == 0).astype(int)
CHANCE, OTHER = expit(3 * YES - 2 + RANDOM.normal(size=(2, N))).round(5)
KINDS = RANDOM.permutation(np.arange(N) % 4)
TREES = np.array(["ash", "elm", "oak", "yew"], object)
LOGITS = (3 * np.eye(4)[KINDS] + RANDOM.normal(size=(N, 4))).round(4)
P = softmax(LOGITS, 1)
PRICE = RANDOM.normal(500, 60, N).round(2)
GUESS = (PRICE + RANDOM.normal(0, 15, N)).round(2)


def save(path, columns=None, rows=slice(None), **more):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame((columns or {}) | more).iloc[rows]
    table.to_parquet(path) if path.endswith(".parquet") else table.to_csv(path, index=False)
    return path


def by_class(scores, prefix="p_", classes=None):
    return {f"{prefix}{name}": column for name, column in zip(classes or range(scores.shape[1]), scores.T, strict=True)}


def read(scores, labels=None, **options):
    return read_validation(scores, labels, Options(**options))


def offered(function, *arguments, **options):
    """The answers that a question offers, each as the arguments of `Options`."""
    with pytest.raises(Question) as asked:
        function(*arguments, **options)
    return list(asked.value.choices.values())


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-5)
