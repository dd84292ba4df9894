"""A row for each labelled example, with those whose labels look wrong first."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.compare.trials import Trial
from ensemblelab.tool.methods.fitting import Prediction
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.task import Task


def member_spread(task: Task, scores: Floats) -> Floats:
    """Measure how far the members disagree on each example, as the standard deviation of their predictions.

    With several classes or labels, it is that of the one on whose probability they disagree most.
    """
    return MemberScores(scores).map(lambda block: task.output(block).std(1).reshape(len(block), -1).max(1))


def named(schema: Layout, labels: Array) -> Any:
    """Put labels, or decisions, in the user's terms. An example with several labels gets their names in one text."""
    if schema.task.numeric:
        return labels
    if schema.task.exclusive:
        return pd.array(schema.classes.labels[labels])  # nullable, so that 1 stays 1 beside a row without a prediction
    names = np.array(schema.classes.names)
    return [", ".join(names[row == 1]) for row in labels]


def outcomes(schema: Layout, labels: Array, prediction: Prediction) -> dict[str, Any]:
    """Return the columns that say what was predicted, and how well the label agrees with it."""
    values, decisions = prediction
    likeliest: Array
    if schema.task.numeric:
        likeliest, agreement = values, {"error": values - labels}
    elif schema.task.exclusive:
        likeliest, agreement = values.argmax(1), {"p_label": values[np.arange(len(labels)), labels]}
    else:
        # One wrong label among many is enough to look at, so the least likely counts. An unknown one is no surprise.
        each = np.select([labels == 1, labels == 0], [values, 1 - values], default=1)
        likeliest, agreement = 1 * (values > 0.5), {"p_label": each.min(1)}
    return {"prediction": named(schema, likeliest if decisions is None else decisions)} | agreement


def examples_of(problem: Problem, held: Integers | slice, prediction: Prediction) -> pd.DataFrame:
    """Tabulate one split, given the prediction for its `held` rows. The other rows' predictions stay blank."""
    schema, positions = problem.schema, np.arange(len(problem.labels))
    predicted = pd.DataFrame(outcomes(schema, problem.labels[held], prediction), positions[held])
    predicted = predicted[~predicted.index.duplicated()]  # repeated folds hold a row out several times
    identity = problem.rows.identity(taken=["label", *predicted, "spread", "split"])
    table = pd.DataFrame(identity | {"label": named(schema, problem.labels)})
    return table.join(predicted).assign(spread=member_spread(schema.task, problem.scores))


def per_example(trial: Trial, test: Problem | None) -> pd.DataFrame:
    """Tabulate every example under the recommendation: out of fold, and by its final fit on any test rows."""
    problem = trial.validation.problem
    table = examples_of(problem, trial.validation.scorer.held, trial.predict())
    if test:
        tested = examples_of(test, slice(None), trial.fit.predict(test.scores))
        if len(tested.columns) == len(table.columns):  # The test rows' id may have another title.
            tested.columns = table.columns
        table = pd.concat([table.assign(split="validation"), tested.assign(split="test")])
    if problem.schema.task.numeric:
        return table.sort_values("error", key=abs, ascending=False, kind="stable", ignore_index=True)
    return table.sort_values("p_label", kind="stable", ignore_index=True)
