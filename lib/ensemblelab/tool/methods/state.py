"""What a fitted estimator predicts from, as the plain data that ensemble.json stores.

An estimator that learns more than one weight for each member has the methods `state` and `restore` of its own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ensemblelab.core.arrays import Floats
from ensemblelab.core.errors import InputError

State = Mapping[str, Any]


def state_of(model: Any) -> State:
    """Gives all that a prediction depends on, as lists of numbers."""
    return model.state() if hasattr(model, "state") else {"weights": model.weights_.tolist()}


def restored(model: Any, state: State, members: int, classes: int) -> Any:
    """Gives the estimator a state in place of a fit. One that no fit could have left raises InputError."""
    model.classes_ = np.arange(classes)
    constraint = getattr(model, "constraint", "simplex")  # only the Super Learner's weights need not be shares
    if hasattr(model, "restore"):
        model.restore(state, members, classes)
    elif constraint == "simplex":
        model.weights_ = stored_shares(state, members)
    else:
        model.weights_ = stored(state, "weights", (members,))
        require(constraint != "nonnegative" or model.weights_.min() >= -1e-9, "weights", "non-negative")
    return model


def stored(state: State, field: str, shape: tuple[int | None, ...]) -> Floats:
    """Reads one field of a stored state, as finite numbers of this shape. None admits any length."""
    try:
        array = np.array(state[field], dtype=np.float64)
    except KeyError:
        raise InputError(f"{field} is missing") from None
    except (TypeError, ValueError):
        raise InputError(f"{field} is not a rectangular array of numbers") from None
    lengths_suit = all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=False))
    if array.ndim != len(shape) or not array.size or not lengths_suit:
        raise InputError(f"the {field} do not suit its members and classes: their shape is {array.shape}, not {shape}")
    require(bool(np.isfinite(array).all()), field, "finite")
    return array


def stored_shares(state: State, members: int, field: str = "weights") -> Floats:
    """Reads the stored weights of an average."""
    weights = stored(state, field, (members,))
    require(weights.min() >= -1e-9 and abs(weights.sum() - 1) < 1e-3, field, "non-negative, and sum to 1")
    return weights


def require(holds: bool, field: str, rule: str) -> None:
    """Refuses a stored field that breaks its rule."""
    if not holds:
        raise InputError(f"{field} must be {rule}")
