"""Is the recommendation any good? Its test score on real data, beside what people would otherwise do.

    python benchmarks/quality.py [--splits 5] [--cache DIR] [--only tuning|held-out]

Needs statsmodels and autogluon.core, which pins an older pandas: install them and ensemblelab in an environment of
their own. Every contender gets the same out-of-fold predictions (all of them, then 100 and 300), and scikit-learn's
functions do the scoring.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from ensemblelab import Ensemble, Options
from quality_data import HELD_OUT, TUNING, predictions

Data = dict[str, np.ndarray]
Answer = tuple[np.ndarray, np.ndarray | None]  # probabilities or numbers; decisions, if not the most probable classes
OF_VALUES: dict[str, Callable[..., float]] = {  # higher is better
    "nll": lambda y, p: -np.mean(-np.log(p[np.arange(len(y)), y].clip(1e-15))),
    "auc": lambda y, p: sk.roc_auc_score(y, p[:, 1]),
    "average-precision": lambda y, p: sk.average_precision_score(y, p[:, 1]),
    "rmse": lambda y, p: -sk.root_mean_squared_error(y, p),
    "mae": lambda y, p: -sk.mean_absolute_error(y, p),
    "rmsle": lambda y, p: -sk.root_mean_squared_log_error(y, p.clip(min=0)),
}
OF_DECISIONS: dict[str, Callable[..., float]] = {
    "accuracy": sk.accuracy_score,
    "balanced-accuracy": sk.balanced_accuracy_score,
    "f1": sk.f1_score,
    "macro-f1": partial(sk.f1_score, average="macro"),
    "mcc": sk.matthews_corrcoef,
    "qwk": partial(sk.cohen_kappa_score, weights="quadratic"),
}
SHARED = "nll", "accuracy", "balanced-accuracy", "macro-f1", "mcc"
METRICS = {
    "binary": (*SHARED, "auc", "average-precision", "f1"),
    "multiclass": SHARED,
    "ordinal": (*SHARED, "qwk"),
    "regression": ("rmse", "mae", "rmsle"),
}
PARTS = {"tuning": TUNING, "held-out": HELD_OUT}
SIZES = 100, 300  # of the smaller validation sets
AUTOGLUON = {"nll": "log_loss", "auc": "roc_auc", "macro-f1": "f1_macro", "qwk": "quadratic_kappa"}


def score_of(metric: str, labels: np.ndarray, values: np.ndarray, decisions: np.ndarray | None = None) -> float:
    if metric in OF_VALUES:
        return float(OF_VALUES[metric](labels, values))
    return float(OF_DECISIONS[metric](labels, values.argmax(1) if decisions is None else decisions))


def recommended(data: Data, metric: str, max_members: int | None = None) -> Answer:
    numeric = data["x"].ndim == 2
    stated: dict[str, Any] = {"task": "regression"} if numeric else {"kind": "probabilities"}
    options = Options(unpredicted="keep")  # a forest may predict exactly 0 for a count
    stated |= {"metric": metric, "max_members": max_members, "options": options}
    ensemble = Ensemble.fit(data["x"], data["y"], "recommended", **stated)
    table = ensemble.predict(data["x_test"], options=options)
    decided = table["prediction"].to_numpy()
    return (decided, None) if numeric else (table.filter(like="p_").to_numpy(), decided)


def best_member(data: Data, metric: str) -> Answer:
    """With every repair that the recommendation gets, its decision rule included."""
    return recommended(data, metric, max_members=1)


def as_saved(data: Data, metric: str) -> Answer:
    """The best member without any repair. It is not ranked, and only shows how much the repair gives."""
    scores = [score_of(metric, data["y"], member) for member in data["x"].swapaxes(0, 1)]
    return data["x_test"][:, np.argmax(scores)], None


def average(data: Data, metric: str) -> Answer:
    return data["x_test"].mean(1), None


def stacking(data: Data, metric: str) -> Answer:
    """The default final estimators of StackingClassifier and StackingRegressor, on the columns that they get."""
    if data["x"].ndim == 2:
        return RidgeCV().fit(data["x"], data["y"]).predict(data["x_test"]), None
    first = int(data["x"].shape[2] == 2)
    x, x_test = (data[key][:, :, first:].reshape(len(data[key]), -1) for key in ("x", "x_test"))
    return LogisticRegression().fit(x, data["y"]).predict_proba(x_test), None


def autogluon(data: Data, metric: str) -> Answer:
    """With its default 25 rounds and, as its predictor does for two classes, a calibrated decision threshold."""
    from autogluon.core.calibrate import calibrate_decision_threshold
    from autogluon.core.metrics import get_metric, make_scorer
    from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection

    x, y = data["x"], data["y"]
    kind = "regression" if x.ndim == 2 else "binary" if x.shape[2] == 2 else "multiclass"
    if metric == "rmsle":
        scorer = make_scorer(metric, OF_VALUES[metric], optimum=0)
    else:
        scorer = get_metric(AUTOGLUON.get(metric, metric.replace("-", "_")), kind)
    model = EnsembleSelection(25, kind, scorer).fit(list((x[..., 1] if kind == "binary" else x).swapaxes(0, 1)), y)
    fitted, values = (np.tensordot(data[key], model.weights_, (1, 0)) for key in ("x", "x_test"))
    if kind != "binary" or metric not in OF_DECISIONS or metric == "accuracy":
        return values, None
    return values, 1 * (values[:, 1] > calibrate_decision_threshold(y, fitted[:, 1], scorer, verbose=False))


CONTENDERS = recommended, best_member, as_saved, average, stacking, autogluon


def with_few_rows(data: Data, seed: int) -> dict[str, Data]:
    """The data as they are, and with each smaller number of validation rows. The members and test rows stay."""
    sized = {"all": data}
    classes = None if data["x"].ndim == 2 else data["y"]
    for size in SIZES:
        if size < len(data["y"]):
            x, _, y, _ = train_test_split(data["x"], data["y"], train_size=size, random_state=seed, stratify=classes)
            sized[str(size)] = data | {"x": x, "y": y}
    return sized


def cases(cache: Path, splits: int, parts: list[str]) -> Iterator[tuple[dict[str, Any], Data]]:
    cache.mkdir(parents=True, exist_ok=True)
    for part, kind, seed in product(parts, METRICS, range(splits)):
        for name, load in PARTS[part][kind].items():
            path = cache / f"{name}-{seed}.npz"
            if not path.exists():
                np.savez(path, allow_pickle=False, **predictions(load(), kind == "regression", seed))
            for (rows, data), metric in product(with_few_rows(dict(np.load(path)), seed).items(), METRICS[kind]):
                yield {"rows": rows, "part": part, "metric": metric, "data": name, "split": seed}, data


def trial(case: dict[str, Any], data: Data, contender: Callable[[Data, str], Answer]) -> dict[str, Any]:
    start = time.process_time()
    answer = contender(data, case["metric"])
    seconds, score = time.process_time() - start, score_of(case["metric"], data["y_test"], *answer)
    return case | {"contender": contender.__name__, "score": float(f"{score:.9g}"), "seconds": seconds}


def show(title: str, table: pd.DataFrame, digits: str = ".2f") -> None:
    print(title, table.to_markdown(floatfmt=digits), sep="\n\n", end="\n\n")


def summarise(results: pd.DataFrame) -> None:
    keys = ["rows", "part", "metric", "data", "split"]
    for rows, some in results.groupby("rows", sort=False):
        scores = some.pivot_table("score", keys, "contender", sort=False)
        ranks = scores.drop(columns="as_saved").rank(axis=1, ascending=False)
        show(f"Mean rank with {rows} rows", ranks.groupby("metric", sort=False).mean())
        show("The same, in each part", ranks.groupby(["part", "metric"], sort=False).mean())
        show("Over all the metrics", pd.concat([ranks.groupby("part").mean(), ranks.mean().to_frame("both").T]))

        steps = scores[["as_saved", "best_member", "recommended"]].diff(axis=1).iloc[:, 1:]
        percent = 100 * steps.div(scores["as_saved"].abs(), axis=0).set_axis(["repairing", "combining"], axis=1)
        show("Median gain, in % of the best member's score as saved", percent.groupby("metric", sort=False).median())

        leads = scores.drop(columns="recommended").rsub(scores["recommended"], axis=0)
        record = pd.DataFrame({"wins": (leads > 0).sum(), "ties": (leads == 0).sum(), "losses": (leads < 0).sum()})
        seconds = some.pivot_table("seconds", keys, "contender", sort=False).agg(["median", "mean"])
        show("Our record against each, and processor seconds", record.join(seconds.T, how="right"), ".3g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--cache", type=Path, default=Path("data/quality"), help="for the members' predictions")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        every = cases(options.cache, options.splits, [options.only] if options.only else list(PARTS))
        results = pd.DataFrame([trial(case, data, contender) for case, data in every for contender in CONTENDERS])
    results.to_csv(options.cache / "results.csv", index=False)
    summarise(results)


if __name__ == "__main__":
    main()
