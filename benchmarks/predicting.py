"""The processor time of `Ensemble.predict` on five members, checks included, beside the same arithmetic in NumPy.

python benchmarks/predicting.py [LIB]

LIB is the `lib` folder of another release. It is then timed in turns with this one, and the ratio is printed.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ensemblelab import Ensemble

MEMBERS, FITTED, TURNS = 5, 2000, 3
FORMS = "arrays", "DataFrames", "DataFrames with ids"


def scores_of(rows: int, classes: int, seed: int) -> tuple[Any, Any]:
    """Return probabilities of the shape (members, rows, classes), and the labels."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows)
    return softmax(2 * np.eye(classes)[labels] + random.normal(size=(MEMBERS, rows, classes)), 2), labels


def saved_as(form: str, scores: Any) -> dict[str, Any]:
    members = {}
    for n, own in enumerate(scores):
        frame = pd.DataFrame(own).add_prefix("p_")
        if form.endswith("ids"):
            frame.insert(0, "id", [f"row{row}" for row in range(len(frame))])
        members[f"model{n}"] = own if form == "arrays" else frame
    return members


def arithmetic(scores: Any, weights: Any) -> Any:
    return softmax(np.tensordot(weights, np.log(scores), 1), 1)


def milliseconds(call: Callable[[], Any], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def timings() -> dict[str, dict[str, float]]:
    table = {}
    for classes in 2, 10:
        fitted, labels = scores_of(FITTED, classes, 0)
        for form in FORMS:
            ensemble = Ensemble.fit(saved_as(form, fitted), labels)
            for rows, repeats in (1, 30), (100_000, 2):
                new, _ = scores_of(rows, classes, 1)
                table[f"{rows:,} × {classes}, {form}"] = {
                    "predict": milliseconds(partial(ensemble.predict, saved_as(form, new)), repeats),
                    "NumPy": milliseconds(partial(arithmetic, new, np.ones(MEMBERS)), repeats),
                }
    return table


def timed_in(environment: dict[str, str]) -> pd.DataFrame:
    printed = subprocess.check_output([sys.executable, __file__, "--json"], env=os.environ | environment)
    return pd.DataFrame(json.loads(printed)).T


def beside(other: str) -> pd.DataFrame:
    turns = []
    for _ in range(TURNS):
        turns.append(timed_in({}).assign(other=timed_in({"PYTHONPATH": other})["predict"]))
    best = pd.concat(turns).groupby(level=0, sort=False).min()
    return best.assign(ratio=best["other"] / best["predict"])


if __name__ == "__main__":
    if sys.argv[1:] == ["--json"]:
        print(json.dumps(timings()))
    else:
        result = beside(sys.argv[1]) if sys.argv[1:] else pd.DataFrame(timings()).T
        print(result.rename_axis("milliseconds").to_markdown(floatfmt=".2f"))
