"""From what a user calls a metric (our name, a scikit-learn scorer or its name, or a function) to a Metric."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError, listed
from ensemblelab.tool.metrics.definitions import METRICS, Metric, in_order
from ensemblelab.tool.metrics.functions import Function, described, from_function, name_of
from ensemblelab.tool.scores.classes import Classes, exact
from ensemblelab.tool.scores.task import CLASSIFICATION, Task, task_named

MetricChoice = str | Callable[..., float] | Metric | None


class EstimatorClasses(Classes):
    """The classes of an estimator, which has no `Options` to state their order. As in scikit-learn, 1 is positive."""

    @classmethod
    def of(cls, labels: Array) -> "EstimatorClasses":
        text = any(isinstance(label, str) for label in labels)
        names = list(map(str, labels))
        if not text:
            names = list(map(exact, names))
        return cls(names, positive="1" if len(names) == 2 and "1" in names else None, text=text)

    def lowest_first(self, purpose: str) -> list[int]:
        try:
            return super().lowest_first(purpose)
        except InputError:
            raise InputError(
                f"{purpose} depends on the order of the classes ({listed(self.names)}). Number them, with 1 for a "
                "positive class, or pass a scorer that says it, such as make_scorer(f1_score, pos_label=...)."
            ) from None


def find_metric(
    task: str, metric: MetricChoice, greater_is_better: bool | None, classes: Classes, labels: Array
) -> Metric:
    """Return a metric that takes the classes' numbers, as `labels` has them. A function sees the user's own labels."""
    task = task_named(task)
    if isinstance(metric, Metric):
        return metric
    if not callable(metric):
        return named(task, metric or task.default_metric, classes, labels)
    # We have a faster equal of some of scikit-learn's functions, which keeps the function's name.
    ours = {id(known.function): known for known in METRICS[task].values()}.get(id(metric))
    if ours is None:
        return from_function(described(metric, greater_is_better), task, classes, labels)
    own = classes.labels.tolist()
    if classes.positive is None and len(own) == 2 and 1 in own:  # the function's own default, pos_label=1
        classes = replace(classes, positive=classes.names[own.index(1)])
    direction = ours.greater_is_better if greater_is_better is None else greater_is_better
    return for_classes(
        replace(ours, name=name_of(metric), alias_of=ours.name, greater_is_better=direction), task, classes
    )


def named(task: Task, name: str, classes: Classes, labels: Array) -> Metric:
    """Look a name up among our metrics, which are faster and which methods can be fitted to, or else scikit-learn's."""
    name = name.strip().lower().replace("_", "-")
    for metric in METRICS[task].values():
        if name == metric.name or name in metric.aliases:
            return for_classes(metric, task, classes)
    name = name.replace("-", "_")
    if name not in get_scorer_names():
        choices = ", ".join(METRICS[task])
        raise InputError(
            f"There is no {task} metric {name!r}. Choose from: {choices}; or a scikit-learn scorer's name."
        )
    scorer = Function(get_scorer(name), name)
    return from_function(scorer, task, classes, labels, renumber=classes.positive is not None)


def for_classes(metric: Metric, task: Task, classes: Classes) -> Metric:
    """Tell the metric the positive class, or the order of the classes, where it depends on that."""
    if task != CLASSIFICATION:
        return metric
    count = len(classes.names)
    if metric.key == "f1" and count > 2:
        raise InputError(f"f1 is for two classes, and there are {count}. Choose macro-f1 or weighted-f1.")
    depends_on_order = metric.has_positive if count == 2 else metric.ordinal
    return in_order(metric, np.array(classes.lowest_first(metric.name))) if depends_on_order else metric
