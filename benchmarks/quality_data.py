"""Real data sets that install with scikit-learn and statsmodels, and real models' out-of-fold predictions on them."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Table = tuple[np.ndarray, np.ndarray]
MOST_ROWS = 6000


def statsmodels(name: str, target: str, without: tuple[str, ...] = (), cut: list[float] | None = None) -> Table:
    import statsmodels.api as sm

    table = getattr(sm.datasets, name).load_pandas().data.dropna()
    y = table[target].to_numpy(float)
    x = pd.get_dummies(table.drop(columns=[target, *without])).to_numpy(float)
    return x, y if cut is None else np.digitize(y, cut)


# Each kind of task, and in it each data set. The recommendation's rule was tuned on TUNING alone.
TUNING: dict[str, dict[str, Callable[[], Table]]] = {
    "binary": {
        "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
        "affairs, any": lambda: statsmodels("fair", "affairs", cut=[1e-9]),
    },
    "multiclass": {"digits": lambda: datasets.load_digits(return_X_y=True)},
    "ordinal": {"marriage rating": lambda: statsmodels("fair", "rate_marriage", cut=[1.5, 2.5, 3.5, 4.5])},
    "regression": {
        "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
        "affairs, time": lambda: statsmodels("fair", "affairs"),
    },
}
HELD_OUT: dict[str, dict[str, Callable[[], Table]]] = {
    "binary": {
        "1996 vote": lambda: statsmodels("anes96", "vote", ("PID",)),
        "frequent patients": lambda: statsmodels("randhie", "mdvis", cut=[7.5]),
        "travel mode": lambda: statsmodels("modechoice", "choice", ("individual",), cut=[0.5]),
    },
    "multiclass": {"wine": lambda: datasets.load_wine(return_X_y=True)},
    "ordinal": {
        "party identification": lambda: statsmodels("anes96", "PID", ("vote",), cut=[0.5, 1.5, 2.5, 3.5, 4.5, 5.5]),
        "visits, graded": lambda: statsmodels("randhie", "mdvis", cut=[0.5, 2.5, 7.5]),
    },
    "regression": {
        "visits": lambda: statsmodels("randhie", "mdvis"),
        "investment": lambda: statsmodels("grunfeld", "invest"),
        "school results": lambda: statsmodels("star98", "NABOVE", ("NBELOW",)),
    },
}


def members(numeric: bool, seed: int) -> list[Any]:
    def scaled(model: Any) -> Any:
        model = make_pipeline(StandardScaler(), model)
        return TransformedTargetRegressor(model, transformer=StandardScaler()) if numeric else model

    forest = {"n_estimators": 50, "min_samples_leaf": 3, "random_state": seed}
    boosting = {"max_iter": 50, "max_leaf_nodes": 8, "random_state": seed}
    network = {"hidden_layer_sizes": (32,), "max_iter": 60, "learning_rate_init": 5e-3, "random_state": seed}
    if numeric:
        return [
            scaled(linear_model.Ridge()),
            ensemble.RandomForestRegressor(max_features=0.4, **forest),
            ensemble.ExtraTreesRegressor(**forest),
            ensemble.HistGradientBoostingRegressor(**boosting),
            scaled(neighbors.KNeighborsRegressor(15)),
            scaled(neural_network.MLPRegressor(**network)),
            scaled(svm.SVR()),
        ]
    return [
        scaled(linear_model.LogisticRegression(max_iter=300)),
        ensemble.RandomForestClassifier(**forest),
        ensemble.ExtraTreesClassifier(**forest),
        ensemble.HistGradientBoostingClassifier(**boosting),
        scaled(neighbors.KNeighborsClassifier(15)),
        scaled(neural_network.MLPClassifier(**network)),
        naive_bayes.GaussianNB(),
    ]


def predictions(table: Table, numeric: bool, seed: int) -> dict[str, np.ndarray]:
    """Five-fold predictions on half of the rows, and the refitted members' predictions on the other half."""
    rows = np.random.default_rng(seed).permutation(len(table[1]))[:MOST_ROWS]
    x, y = table[0][rows], table[1][rows].astype(float if numeric else int)
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.5, random_state=seed, stratify=None if numeric else y)
    method = "predict" if numeric else "predict_proba"
    with warnings.catch_warnings(action="ignore"):
        crossed = [cross_val_predict(model, x, y, method=method) for model in members(numeric, seed)]
        tested = [getattr(model.fit(x, y), method)(x_test) for model in members(numeric, seed)]
    return {"x": np.stack(crossed, 1), "y": y, "x_test": np.stack(tested, 1), "y_test": y_test}
