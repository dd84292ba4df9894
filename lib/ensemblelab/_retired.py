"""Released names that the package itself no longer uses. `_moves` leads their old imports here."""

from typing import Any

import numpy as np

from ensemblelab.readers.sheet import Sheet
from ensemblelab.readers.tables import Context, Source, from_table
from ensemblelab.scores.arrays import Array
from ensemblelab.scores.task import task_named

STATE = "weights", "temperatures", "intercept", "quantiles"
READING_COLOURS = {"as-published": "#222222", "corrected": "#C2410C"}
SHARPEN = 100


def state_of(model: Any) -> dict[str, Any]:
    return dict(model.state())


def restore(model: Any, state: dict[str, Any], classes: int) -> Any:
    first = state["labels"][0] if "labels" in state else state
    return model.restore(state, len(np.asarray(first["weights"])), classes)


def plain_average(task: str) -> str:
    return task_named(task).plain_average


def errors_of(task: str, labels: Array, predicted: Array) -> float:
    return task_named(task).error(labels, predicted)


def from_sheet(name: str, sheet: Sheet, context: Context) -> Source:
    return from_table(name, sheet, context)[0]
