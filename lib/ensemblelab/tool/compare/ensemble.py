"""A fitted ensemble, and its predictions."""

import html
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.combiners import REJECTED, Vote, one_blas_thread
from ensemblelab.core.errors import EnsembleWarning, InputError, printable
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.tool.compare.budgets import Costs, describe_cost
from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.diagnostics import trusted_members
from ensemblelab.tool.compare.new_scores import check_new_scores
from ensemblelab.tool.compare.output import Output
from ensemblelab.tool.compare.per_example import member_spread
from ensemblelab.tool.compare.recommendation import Contest
from ensemblelab.tool.compare.request import PerRow, Request, prepare
from ensemblelab.tool.compare.score_ranges import ScoreRange, score_ranges
from ensemblelab.tool.compare.storage import document_text, read_document
from ensemblelab.tool.compare.submission import prediction_table, read_sample
from ensemblelab.tool.methods.catalogue import (
    DEFAULT_METHOD,
    MethodChoice,
    find_method,
    named_method,
)
from ensemblelab.tool.methods.fitting import Examples, Fit, Prediction
from ensemblelab.tool.methods.state import restored, state_of
from ensemblelab.tool.methods.thresholds import Rule, restore_rule
from ensemblelab.tool.methods.wrappers import OnSubset
from ensemblelab.tool.metrics.choice import MetricChoice
from ensemblelab.tool.metrics.definitions import Metric, Takes
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.read.reading import read
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem, library_in, library_problem

RECOMMENDED = "recommended"


def options_for(method: Any, options: Options) -> Options:
    """Ignore a column of folds for any method but the recommendation, so that a fault in it stops nothing."""
    return options if method == RECOMMENDED else replace(options, fold_column=False)


def warn_of(notes: Sequence[str], stacklevel: int = 3) -> None:
    for note in notes:
        warnings.warn(note, EnsembleWarning, stacklevel=stacklevel)


def predict_with(model: Any, rule: Rule | None, scores: Floats) -> Prediction:
    """Apply a fitted method. A vote by majority or unanimity decides on REJECTED where it gives no class."""
    values, decisions = Fit(model, rule).predict(scores)
    if isinstance(model.estimator_ if isinstance(model, OnSubset) else model, Vote):
        is_rejected = model.predict(MemberScores(scores)) == REJECTED
        decisions = np.where(is_rejected, REJECTED, values.argmax(1) if decisions is None else decisions)
    return Prediction(values, decisions)


@dataclass(frozen=True, repr=False)
class Ensemble:
    """A fitted method, with the members and classes that new scores must match.

    Attributes
    ----------
    method : str
    schema : Layout
    model : estimator
    rule : optional
        Turns probabilities into the decisions that the metric scores best.
    metric : str, optional
        The one that `fit` was given, which also decides what a submission gets.
    weights : dict
        By name, of the members that it uses.

    Examples
    --------
    >>> scores = {"low": [0.1, 0.6, 0.2, 0.7, 0.4, 0.3], "high": [0.3, 0.8, 0.7, 0.9, 0.6, 0.8]}
    >>> ensemble = Ensemble.fit(scores, [0, 1, 0, 1, 0, 1], method="average-probabilities")
    >>> ensemble.predict({"low": [0.2, 0.7], "high": [0.4, 0.9]})["prediction"].tolist()
    [0, 1]
    """

    method: str
    schema: Layout
    model: Any
    rule: Rule | None = None
    metric: str | None = None
    wants_decisions: bool | None = None  # whether the metric scores them; unknown without one
    custom: bool = False  # whether the model is the user's own estimator
    ranges: Sequence[ScoreRange] = ()  # of each member's scores in the fit; files before version 4 have none

    @classmethod
    def fit(
        cls,
        scores: Any,
        labels: Any = None,
        method: Any = DEFAULT_METHOD,
        *,
        metric: MetricChoice = None,
        greater_is_better: bool | None = None,
        methods: MethodChoice = None,
        folds: Any = None,
        groups: PerRow = None,
        sample_weight: PerRow = None,
        max_members: int | None = None,
        costs: Costs | None = None,
        budget: float | None = None,
        trust: Sequence[str] = (),
        names: Sequence[str] | None = None,
        time: PerRow = None,
        classes: Sequence[Any] | None = None,
        positive: Any = None,
        kind: str | Mapping[str, str] | None = None,
        task: str | None = None,
        options: Options = Options(),  # noqa: B008
        seed: int = 0,
        progress: bool = False,
    ) -> "Ensemble":
        """Fit one method to all the rows.

        Parameters
        ----------
        scores, labels
            In any form that `compare` takes.
        method : str or estimator
            As `compare` names it, or "recommended" for whatever `compare` recommends.

        Other parameters are those of `compare`. `methods`, `folds`, `time` and `seed` serve only "recommended".
        """
        options = options_for(method, options)
        return cls.of_request(prepare(**locals()), method)

    @classmethod
    def of_request(cls, request: Request, method: Any) -> "Ensemble":
        """Fit a method or the recommendation to scores that have been read, unless a guard has a question."""
        if request.question:
            raise InputError(request.question)
        warn_of(request.warnings, stacklevel=4)
        problem, metric, budget = request.problem, request.metric, request.budget
        with one_blas_thread():
            if method == RECOMMENDED:
                validation = CrossValidation(problem, metric, budget, request.folds, request.seed, details=False)
                winner = Contest(validation, request.methods, request.progress).winner
                ensemble = cls.of_fit(problem, winner.name, winner.fit, winner.method.custom)
                warn_of(winner.warnings, stacklevel=4)
            else:
                name, chosen = named_method(problem.schema.task, method, metric)
                fit = budget.fit(chosen, metric, Examples.of(problem))
                ensemble = cls.of_fit(problem, name, fit, chosen.custom)
        return ensemble.labelled(request.stated_metric)

    @classmethod
    def of_fit(cls, problem: Problem, method: str, fit: Fit, custom: bool = False) -> "Ensemble":
        ensemble = cls(method, problem.schema, fit.model, fit.rule, custom=custom)
        return replace(ensemble, ranges=score_ranges(problem, ensemble.needed))

    def labelled(self, metric: Metric | None) -> "Ensemble":
        """Return a copy that notes the user's metric, if they gave one."""
        if metric is None:
            return self
        return replace(self, metric=metric.key, wants_decisions=metric.takes == Takes.DECISIONS)

    @property
    def needed(self) -> Array:
        """A mask of the members that a prediction depends on."""
        return np.asarray(getattr(self.model, "needed", np.ones(len(self.schema.members), bool)))

    @property
    def cost(self) -> str:
        """A sentence on a cascade's order, its mean cost and its worst case. It is empty for any other method."""
        return describe_cost(self.model, self.schema.names)

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each member in use, by name. Where a member has one for each class, this is their mean."""
        values = np.asarray(getattr(self.model, "weights_", np.full(len(self.needed), np.nan)))
        if values.ndim > 2 and values.shape[-1] == values.shape[-2] and self.method == "logistic-stacking":
            values = values.diagonal(0, -2, -1)  # the weight of each class's score on that same class
        if self.cost:
            values = values[:, -1]  # a cascade's last stage, in which all its members have a say
        means = values.reshape(len(values), -1).mean(1)
        return {name: float(w) for name, w, used in zip(self.schema.names, means, self.needed, strict=True) if used}

    def _weights_table(self) -> tuple[str, pd.DataFrame]:
        """Return a heading with the method, and each member's weight as text."""
        weights, shown = self.weights, {}
        for name in self.schema.names:
            if name not in weights:
                shown[name] = "not used"
            else:  # a method such as the median has no weights
                shown[name] = "used" if np.isnan(weights[name]) else f"{weights[name]:.3f}"
        heading = f"Ensemble: {self.method}, {self.schema.task.describe(len(self.schema.classes.names))}"
        return heading, pd.DataFrame({"weight": shown})

    def __repr__(self) -> str:
        heading, table = self._weights_table()
        return printable(f"{heading}\n{table.to_string()}\n{self.cost}".strip())

    def _repr_html_(self) -> str:
        heading, table = self._weights_table()
        return f"<p>{html.escape(heading)}</p>{table.to_html()}<p>{html.escape(self.cost)}</p>"

    def save(self, path: str | Path, *, replace: bool = False) -> None:
        """Write ensemble.json. An untouched earlier result is replaced, but any other file only with `replace`."""
        if self.custom:
            raise InputError(
                f"{self.method} is your own estimator, which ensemble.json cannot hold. Use joblib.dump, and load it "
                "with the same releases of ensemblelab and scikit-learn: a pickle belongs to one release."
            )
        fitted = {**state_of(self.model), "ranges": self.ranges}
        if self.wants_decisions is not None:
            fitted["output"] = "decision" if self.wants_decisions else "value"
        if self.rule:
            fitted["rule"] = self.rule.state()
        text = document_text(self.method, self.metric, self.schema, fitted)
        Output.claim(path, [".json"], replace=replace).write_text(text)

    @classmethod
    def load(cls, path: str | Path) -> "Ensemble":
        """Read ensemble.json, of any version."""
        document = read_document(Path(path))
        schema = document.to_layout()
        try:
            model = find_method(schema.task, document.method).new()
            model = OnSubset(model, document.subset) if document.subset else model
            restored(model, document.model_dump(), len(schema.members), len(document.classes))
            rule = None if document.rule is None else restore_rule(schema.task, document.rule, len(document.classes))
        except InputError as error:
            raise InputError(f"{path}: {str(error).rstrip('.')}. Fit again.") from None
        wants_decisions = None if document.output is None else document.output == "decision"
        return cls(document.method, schema, model, rule, document.metric, wants_decisions, ranges=document.ranges)

    def read(self, scores: Any, options: Options = Options(), *, trust: Sequence[str] = ()) -> Problem:  # noqa: B008
        """Read and check new scores, in any form that `compare` takes. Members of weight 0 may be left out."""
        if library := library_in(scores):
            problem = library_problem(library, "test", self.schema)
        else:
            problem = read(scores, self.schema, options, needed=self.needed.tolist())
        is_trusted = np.isin(self.schema.names, trusted_members(trust, self.schema.names))
        if self.ranges:
            check_new_scores(problem, self.ranges, np.flatnonzero(self.needed & ~is_trusted).tolist())
        warn_of(problem.notes)
        return problem

    @property
    def classes_(self) -> Array:
        """The classes or labels, in the order of the columns of `predict_proba`."""
        return self.schema.classes.labels

    def predict_proba(self, scores: Any, options: Options = Options(), *, trust: Sequence[str] = ()) -> Floats:  # noqa: B008
        """Return the probabilities of `predict` as an array, with a column for each of `classes_`."""
        if self.schema.task.numeric:
            raise InputError("This ensemble predicts numbers, which have no probabilities. Use predict.")
        return Fit(self.model).predict(self.read(scores, options, trust=trust).scores).values

    def predict(
        self,
        scores: Any,
        like: Any = None,
        options: Options = Options(),  # noqa: B008
        *,
        positive: Any = None,
        trust: Sequence[str] = (),
        spread: bool = False,
    ) -> pd.DataFrame:
        """Return the ids, then the predicted class and each class's probability (or each label's, or the number).

        The table has the index of the pandas objects that it was given. A row that a vote rejects has no class.

        Parameters
        ----------
        scores
            New scores, in any form that `compare` takes, or what `read` made of them.
        like : file or DataFrame, optional
            A sample submission, whose columns, ids and order the result takes.
        options : Options
        positive : optional
            The class that one column, of the scores or the sample, is about, if the fit was not told.
        trust : sequence of str
            Members whose new scores are right, although they are grossly unlike those of the fit.
        spread : bool
            Whether to add a column that says how far the members in use disagree.
        """
        if spread and like is not None:
            raise InputError("A submission has only its sample's columns. Pass --spread or --like, but not both.")
        if positive is not None:
            options = replace(options, positive=positive)
        problem = scores if isinstance(scores, Problem) else self.read(scores, options, trust=trust)
        prediction = predict_with(self.model, self.rule, problem.scores)
        if like is not None:
            schema = self.schema.with_positive(options.positive)
            sample = read_sample(like, problem.rows, options)
            return sample.filled(replace(problem, schema=schema), prediction, self.wants_decisions)
        table = prediction_table(self.schema, problem.rows, prediction)
        if spread:
            table["spread"] = member_spread(self.schema.task, problem.scores[:, self.needed])
        return table
